//! The journals of one process: a job in a folder, and a scratch for a list that has no job.

use std::sync::Arc;
use std::time::SystemTime;
use std::{env, io};

use politeness::run::{Item, Journal, Keeping, Place};

use super::database::Database;
use super::{Change, Entry, Exporter, Fault, Job, Key, Tally};
use crate::backlog::Backlog;

/// A [`Journal`] that keeps how requests stand in a [`Job`]. What waits is in a nameless file in the
/// temporary folder, since the next run is offered it again.
pub struct FolderJournal {
    job: Arc<Job>,
    backlog: Backlog,
    exporter: Option<Exporter>,
    has_changed: bool,
}

/// A [`Journal`] that keeps nothing past its run. Till then, what waits and what is finished are in
/// nameless files in the temporary folder.
pub struct ScratchJournal {
    /// It is made when it is first needed.
    database: Option<Database>,
    backlog: Backlog,
}

impl FolderJournal {
    /// The journal of `job`.
    pub fn new(job: impl Into<Arc<Job>>) -> Self {
        let backlog = Backlog::new(env::temp_dir());
        Self { job: job.into(), backlog, exporter: None, has_changed: false }
    }

    /// Has `exporter` write `results.jsonl`, which otherwise has the records as they are kept.
    #[must_use]
    pub fn exporting(self, exporter: Exporter) -> Self {
        Self { exporter: Some(exporter), ..self }
    }
}

impl Default for ScratchJournal {
    fn default() -> Self {
        Self { database: None, backlog: Backlog::new(env::temp_dir()) }
    }
}

macro_rules! waits_in_its_backlog {
    () => {
        fn offer(&mut self, site: &str, item: &Item) -> io::Result<()> {
            self.backlog.offer(site, item)
        }

        fn next_site(&mut self) -> io::Result<Option<Arc<str>>> {
            self.backlog.next_site()
        }

        fn take(&mut self, site: &str, item: &mut Item) -> io::Result<bool> {
            self.backlog.take(site, item)
        }

        fn waiting(&self, site: Option<&str>) -> u64 {
            self.backlog.waiting(site)
        }

        fn is_full(&self) -> bool {
            self.backlog.is_full()
        }
    };
}

impl Journal for FolderJournal {
    waits_in_its_backlog!();

    fn keeping(&self) -> Keeping {
        Keeping::ForLater
    }

    fn has_first_format(&self) -> bool {
        self.job.shared.with(|database| Ok(database.has_first_format)).unwrap_or_default()
    }

    fn keep_list(&mut self, number: u64, block: &[u8], is_last: bool) -> io::Result<()> {
        Ok(self.job.in_transaction(|database| database.keep_list(number, block, is_last))?)
    }

    fn record(&mut self, key: Key) -> io::Result<Vec<u8>> {
        Ok(self.job.record(key)?)
    }

    fn entry(&mut self, key: Key) -> io::Result<Option<Entry>> {
        Ok(self.job.get(key)?)
    }

    fn sync(&mut self) -> io::Result<()> {
        Ok(self.job.sync()?)
    }

    fn finish(&mut self, change: Change<'_>, _: Place<'_>) -> io::Result<()> {
        if !std::mem::replace(&mut self.has_changed, true) {
            self.job.in_transaction(|database| database.set_unfinished(true))?;
        }
        Ok(self.job.apply([change])?)
    }

    fn hold(&mut self, site: &str, until: SystemTime) -> io::Result<()> {
        Ok(self.job.hold(site, until)?)
    }

    fn holds(&mut self) -> io::Result<Vec<(String, SystemTime)>> {
        Ok(self.job.holds()?)
    }

    fn note_end(&mut self) -> io::Result<()> {
        Ok(self.job.in_transaction(|database| database.set_unfinished(false))?)
    }

    fn close(&mut self, saw_all: bool) -> io::Result<Tally> {
        if saw_all {
            self.job.forget_earlier_refusals()?;
        }
        Ok(self.job.close_with(self.exporter)?)
    }
}

impl ScratchJournal {
    fn with<T>(&mut self, work: impl FnOnce(&mut Database) -> Result<T, Fault>) -> io::Result<T> {
        let database = match &mut self.database {
            Some(database) => database,
            none => none.insert(Database::scratch().map_err(Fault::of_scratch)?),
        };
        Ok(work(database).map_err(Fault::of_scratch)?)
    }
}

impl Journal for ScratchJournal {
    waits_in_its_backlog!();

    fn keeps_entries(&self) -> bool {
        true
    }

    fn record(&mut self, key: Key) -> io::Result<Vec<u8>> {
        self.with(|database| database.record(key))
    }

    fn entry(&mut self, key: Key) -> io::Result<Option<Entry>> {
        self.with(|database| database.get(key))
    }

    fn finish(&mut self, change: Change<'_>, _: Place<'_>) -> io::Result<()> {
        self.with(|database| database.put(change))
    }
}

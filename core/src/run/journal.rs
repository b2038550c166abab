//! Where a run keeps its work: what waits, and how each request stands.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::Arc;
use std::time::SystemTime;

use super::{Change, Entry, Key, State, Tally};

/// For whom a [`Journal`] keeps what it is told.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keeping {
    /// For nobody: it only holds what waits, and there is no job.
    Nothing,
    /// For later runs, which are offered the same work again and skip what is settled.
    ForLater,
    /// For other workers too. What waits outlasts the run, and any worker may be given it.
    ForOthers,
}

/// A request that waits, in bytes that only its run's source understands.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Item {
    /// What the job knows it by. Only a journal [for others](Keeping::ForOthers) needs and keeps it.
    pub key: Option<Key>,
    /// Such a journal hands out lesser depths first.
    pub depth: u32,
    /// All that is needed to make the request.
    pub bytes: Vec<u8>,
}

/// Where a request that has ended belongs.
#[derive(Clone, Copy, Debug)]
pub struct Place<'a> {
    /// Its site, unless it was [taken](Journal::take) from another.
    pub site: &'a str,
    /// The depth at which its links were followed.
    pub depth: u32,
}

impl Place<'_> {
    /// For a note, or a request that was [taken](Journal::take).
    pub const NOWHERE: Self = Self { site: "", depth: 0 };
}

/// The store of a [`Run`](super::Run).
///
/// Changes become durable in the order in which they were made, each whole or not at all. A crash may
/// lose the last ones, back to the latest [`sync`](Self::sync). After an error, drop the run. A journal
/// [for others](Keeping::ForOthers) keeps only this much of that order: an offer is durable no later
/// than what is finished after it.
///
/// The provided methods are those of a journal that [keeps nothing](Keeping::Nothing).
pub trait Journal: Send {
    /// Puts `item` behind the others of `site`. A journal for others drops one whose key it knows.
    fn offer(&mut self, site: &str, item: &Item) -> io::Result<()>;

    /// A site whose [`waiting`](Self::waiting) has risen from 0. It is named once for each rise, as
    /// long as nothing is taken from it before it has been named.
    fn next_site(&mut self) -> io::Result<Option<Arc<str>>>;

    /// Replaces `item` with the first that waits for `site`, if any does. It is now this run's to
    /// [finish](Self::finish) or [release](Self::release).
    fn take(&mut self, site: &str, item: &mut Item) -> io::Result<bool>;

    /// How many items are there to be taken, for one site or for all.
    fn waiting(&self, site: Option<&str>) -> u64;

    /// Whether no more should be offered for now.
    fn is_full(&self) -> bool {
        false
    }

    /// Whether nothing waits, and nothing will unless this run offers it.
    fn is_over(&self) -> bool {
        self.waiting(None) == 0
    }

    /// For whom it keeps what it is told.
    fn keeping(&self) -> Keeping {
        Keeping::Nothing
    }

    /// Whether it keeps what is [finished](Self::finish), if only until the run ends.
    fn keeps_entries(&self) -> bool {
        self.keeping() != Keeping::Nothing
    }

    /// Whether its job was begun by version 0.1.0, whose [keys](super::Wanted::key) differ.
    fn has_first_format(&self) -> bool {
        false
    }

    /// Keeps a block of the list that is being read, in place of the one with this `number` unless
    /// that starts with it. If it `is_last`, those after it may go.
    fn keep_list(&mut self, _number: u64, _block: &[u8], _is_last: bool) -> io::Result<()> {
        Ok(())
    }

    /// A request's latest record; empty if it has none. A journal for others knows only that of the
    /// latest [`next_settled`](Self::next_settled).
    fn record(&mut self, _key: Key) -> io::Result<Vec<u8>> {
        Ok(Vec::new())
    }

    /// Has a journal for others look out for the record of the request that was last offered or
    /// finished, until this run next finishes it.
    fn watch(&mut self, _key: Key) {}

    /// A [watched](Self::watch) request that has its record, up to the latest
    /// [`next_site`](Self::next_site).
    fn next_settled(&mut self) -> Option<Key> {
        None
    }

    /// How a request stands. A journal for others knows only the state of one that has been taken
    /// and not finished.
    fn entry(&mut self, _key: Key) -> io::Result<Option<Entry>> {
        Ok(None)
    }

    /// Notes a request that is not safe to repeat as [`State::Acting`], with the `record` that stands
    /// unless it is finished. False if another worker has. It may be sent after [`sync`](Self::sync).
    fn claim_act(&mut self, key: Key, record: &[u8]) -> io::Result<bool> {
        let change = Change { key, state: State::Acting, note: &[], record };
        self.finish(change, Place::NOWHERE).map(|()| true)
    }

    /// Returns once every claim so far would outlast a power cut. A journal for others has then told
    /// its server, whose own settings decide the rest.
    fn sync(&mut self) -> io::Result<()> {
        Ok(())
    }

    /// Notes how a request stands. What its record speaks of must be durable no later than this.
    fn finish(&mut self, _change: Change<'_>, _place: Place<'_>) -> io::Result<()> {
        Ok(())
    }

    /// Leaves a request that was taken as it stands.
    fn release(&mut self, _key: Key) {}

    /// Keeps the record of input that cannot be a request, and says whether that is news, as it
    /// always is unless the journal keeps it [for later](Keeping::ForLater). `taken` is its key, if it
    /// had got one.
    fn refuse(&mut self, taken: Option<Key>, record: &[u8]) -> io::Result<bool> {
        let mut key = Key::of([record]);
        // It takes the place of an earlier failure, but not of the note that a POST has been sent.
        let gives_way =
            |it: Entry| matches!(it.state, State::Waiting | State::Failed | State::Refused);
        if let Some(taken) = taken
            && self.entry(taken)?.is_none_or(gives_way)
        {
            key = taken;
        }
        let is_news = self.entry(key)?.is_none_or(|entry| entry.state != State::Refused);
        let change = Change { key, state: State::Refused, note: &[], record };
        self.finish(change, Place::NOWHERE).map(|()| is_news)
    }

    /// The first URL that had this content. If there is none, `url` becomes it.
    fn first(&mut self, content: u128, url: &str) -> io::Result<String> {
        let key = Key(content.to_le_bytes());
        if let Some(first) = self.entry(key)? {
            return Ok(String::from_utf8_lossy(&first.note).into_owned());
        }
        let change = Change { key, state: State::Done, note: url.as_bytes(), record: &[] };
        self.finish(change, Place::NOWHERE).map(|()| url.to_owned())
    }

    /// What was last [noted](Self::note_file) of a file that a list names; empty if nothing was.
    fn file(&mut self, file: Key) -> io::Result<Vec<u8>> {
        let entry = if self.keeping() == Keeping::Nothing { None } else { self.entry(file)? };
        Ok(entry.map(|entry| entry.note).unwrap_or_default())
    }

    /// Notes whose a file is, no later than what is finished after this.
    fn note_file(&mut self, file: Key, note: &[u8]) -> io::Result<()> {
        if self.keeping() == Keeping::Nothing {
            return Ok(());
        }
        let change = Change { key: file, state: State::Done, note, record: &[] };
        self.finish(change, Place::NOWHERE)
    }

    /// Notes that `site` has asked to be left alone `until` then. Of two holds, the longer stands.
    fn hold(&mut self, _site: &str, _until: SystemTime) -> io::Result<()> {
        Ok(())
    }

    /// The [holds](Self::hold) that are not over yet.
    fn holds(&mut self) -> io::Result<Vec<(String, SystemTime)>> {
        Ok(Vec::new())
    }

    /// Tells all workers, present and future, before they get anything that is offered after this.
    fn announce(&mut self, _news: Vec<u8>) {}

    /// What has been [announced](Self::announce) since the last call, up to the latest
    /// [`next_site`](Self::next_site).
    fn news(&mut self) -> Vec<Vec<u8>> {
        Vec::new()
    }

    /// Notes that the run has come to the end of its work, and was not cut short by a stop or a budget.
    fn note_end(&mut self) -> io::Result<()> {
        Ok(())
    }

    /// Ends the run, and says how the whole job stands. If the run `saw_all` its input, refusals
    /// that it has not repeated are forgotten. A journal for others forgets them when the run begins.
    fn close(&mut self, _saw_all: bool) -> io::Result<Tally> {
        Ok(Tally::default())
    }
}

/// A [`Journal`] that holds what waits in memory, and keeps nothing.
#[derive(Debug, Default)]
pub struct MemoryJournal {
    queues: BTreeMap<Arc<str>, VecDeque<Vec<u8>>>,
    risen: VecDeque<Arc<str>>,
    total: u64,
}

impl Journal for MemoryJournal {
    fn offer(&mut self, site: &str, item: &Item) -> io::Result<()> {
        if let Some(queue) = self.queues.get_mut(site) {
            queue.push_back(item.bytes.clone());
        } else {
            let site = Arc::<str>::from(site);
            self.queues.insert(site.clone(), [item.bytes.clone()].into());
            self.risen.push_back(site);
        }
        self.total += 1;
        Ok(())
    }

    fn next_site(&mut self) -> io::Result<Option<Arc<str>>> {
        Ok(self.risen.pop_front())
    }

    fn take(&mut self, site: &str, item: &mut Item) -> io::Result<bool> {
        let Some(queue) = self.queues.get_mut(site) else { return Ok(false) };
        item.bytes = queue.pop_front().unwrap_or_default();
        if queue.is_empty() {
            self.queues.remove(site);
        }
        self.total -= 1;
        Ok(true)
    }

    fn waiting(&self, site: Option<&str>) -> u64 {
        site.map_or(self.total, |site| self.queues.get(site).map_or(0, |queue| queue.len() as u64))
    }
}

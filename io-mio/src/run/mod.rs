//! Lists and crawls with all that the `polite` command has: a job that resumes, saved files, an
//! archive and records.
//!
//! ```no_run
//! use politeness::Request;
//!
//! let client = politeness_mio::Client::new("my-project (me@example.org)")?;
//! let requests = [Request::get("https://example.org/a.pdf")?];
//! for ended in client.fetch(requests).save_to("files")?.job("survey")? {
//!     let ended = ended?;
//!     println!("{} is at {:?}", ended.label.url, ended.saved.path);
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[cfg_attr(not(feature = "render"), path = "no_browser.rs")]
mod browser;
mod crawl;
mod ended;
mod list;
mod setup;

use std::env;
use std::io::{self, Write};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use foldhash::HashMap;
use politeness::run::{
    Event, Folder, Id, Keeping, Label, Need, Paging, Refused, Run, Source, Start, Summary, Task,
};
use politeness::{Config, Failure, Moment, Report, RequestId};
use url::Url;

pub(crate) use self::browser::Browser;
pub use self::crawl::Crawler;
pub use self::ended::Ended;
pub use self::list::{Fetch, Offers, Requests};
use crate::crawl::WatchFolder;
use crate::formats::output::{Destination, OpenJob, Output};
use crate::formats::record;
use crate::formats::stores::Alarm;
use crate::job::Prerequisite;
use crate::{Batch, Client, Interrupt, RetryPolicy, Stopwatch};

type Policy = Option<Arc<dyn RetryPolicy>>;

/// Offers a run some of its input, and says whether more is ready.
type Supply<S> = Box<dyn FnMut(&mut Runner<S>) -> io::Result<bool> + Send>;

/// What differs in driving a list and a crawl.
#[doc(hidden)]
pub trait Driven: Source {
    /// What all workers on a shared job must agree on.
    const COMMAND: &'static str;

    /// Whether entries may share a record, even without a job.
    const HAS_REPEATS: bool = false;

    fn policy(policy: Self::Policy) -> Policy;

    /// Whether a page that is done is to be handed out again when a shorter path to it is found.
    fn revisits(&self) -> bool {
        false
    }

    /// Saves a body that had to be read first, and says why that failed if it did.
    fn save(_ended: &mut Self::Ended, _output: &mut Output) -> io::Result<Option<Failure>> {
        Ok(None)
    }

    /// Writes what is known only when the run is over.
    fn wind_up(&mut self, _output: &mut Output) -> io::Result<()> {
        Ok(())
    }

    fn record(label: &Label, ended: &Self::Ended, output: &Output, record: &mut Vec<u8>);
}

/// A [`Run`] on a [`Client`]: a [`Fetch`] or a [`Crawler`].
///
/// It is an iterator, and fetching slows to the pace at which that is taken from. An error is one of
/// a store, and ends it. Dropping it cancels the rest, which a job leaves to its next run.
pub struct Runner<S: Driven> {
    run: Run<S>,
    batch: Batch,
    config: Config,
    clock: Stopwatch,
    /// The clock is read once for all the tasks between two waits.
    now: Moment,
    wake_at: Option<Moment>,
    supply: Option<Supply<S>>,
    paging: Option<Arc<Paging>>,
    output: Output,
    browser: Option<Browser>,
    alarm: Alarm,
    open: HashMap<RequestId, (Destination, Option<browser::Page>)>,
    /// The job, until it has been checked that its earlier bodies are where this run puts them.
    unchecked: Option<OpenJob>,
    mixed_output: bool,
    /// Syncs the archive, which may be named after the job.
    archive_syncer: Arc<OnceLock<Prerequisite>>,
    records: Option<Box<dyn Write + Send>>,
    needs_records: bool,
    /// Whether the last record has a line's number that its job is not to keep.
    is_numbered: bool,
    /// The record of the last request, and what spoilt it, until the run has been told.
    record: Vec<u8>,
    unstored: Option<Option<Failure>>,
    /// Whether its iterator is to give nothing more.
    is_spent: bool,
    /// Whether the run has come to its end, and was not stopped.
    is_through: bool,
    /// It comes last, so that it is held until the job is let go.
    watch: Option<WatchFolder>,
}

/// What a run has come to.
#[doc(hidden)]
pub enum Step<S: Source> {
    /// It is done only after [`Runner::store`], or the next step.
    Ended(Label, S::Ended),
    Refused(Box<Refused>),
    /// The record of an entry whose request was made for another, or by another run.
    Settled(Vec<u8>),
    Warning(Url, String),
    Wait,
    Done,
}

impl<S: Driven> Runner<S> {
    fn new(client: &Client, config: Config, source: S) -> Self {
        let batch = client.batch();
        let mut options = batch.run_options();
        options.recorder = record::without_outcome;
        options.folder = Folder::Working(env::current_dir().unwrap_or_default());
        Self {
            run: Run::new(source, &config, options),
            batch,
            config,
            clock: Stopwatch::start(),
            now: Moment::START,
            wake_at: None,
            supply: None,
            paging: None,
            output: Output::default(),
            browser: None,
            alarm: Alarm::default(),
            open: HashMap::default(),
            unchecked: None,
            mixed_output: false,
            archive_syncer: Arc::default(),
            records: None,
            needs_records: false,
            is_numbered: false,
            record: Vec::new(),
            unstored: None,
            is_spent: false,
            is_through: false,
            watch: None,
        }
    }

    /// The run, which says what is left and how the job stands.
    pub fn run(&self) -> &Run<S> {
        &self.run
    }

    /// The next request that has ended, if there is to be one.
    fn next_ending(&mut self) -> io::Result<Step<S>> {
        loop {
            let step = self.step()?;
            let record = match &step {
                Step::Ended(..) => &self.record,
                Step::Refused(refused) => &refused.record,
                Step::Settled(record) => record,
                Step::Warning(..) | Step::Done => return Ok(step),
                Step::Wait => {
                    let mut supply = self.supply.take();
                    let is_ready = supply.as_mut().map_or(Ok(false), |supply| supply(self))?;
                    self.supply = supply;
                    self.receive(!is_ready)?;
                    continue;
                }
            };
            self.records.iter_mut().try_for_each(|out| out.write_all(record))?;
            self.batch.flush();
            return Ok(step);
        }
    }

    fn start(&mut self, start: Start<S::Policy>) -> io::Result<()> {
        let Start { id, mut request, path, page, need, policy, .. } = start;
        let need = if self.browser.is_some() && need == Need::Nothing { Need::Read } else { need };
        match self.output.destination(&mut request, path.as_deref(), need) {
            Ok(destination) => {
                let api_page = self.paging.clone().map(|paging| (paging, page == Some(1)));
                let mut policy = S::policy(policy);
                let page = self.browser.as_ref().map(|it| it.prepare(&mut request, &mut policy));
                if destination.is_somewhere() || page.is_some() || self.output.archive.is_some() {
                    self.open.insert(id, (destination, page));
                }
                self.batch.push_as(id, request, policy, api_page);
                Ok(())
            }
            Err(failure) => self.run.handle(self.now, Event::Unstartable(id, failure)),
        }
    }

    fn hear(&mut self, report: Report) -> io::Result<()> {
        let event = match report {
            Report::Sink(id, step) => {
                if let Some((destination, _)) = self.open.get_mut(&id)
                    && !self.output.stream(destination, step)?
                {
                    self.batch.cancel(id);
                }
                return Ok(());
            }
            Report::Finished(id, mut outcome) => {
                let (destination, page) = self.open.remove(&id).unwrap_or_default();
                let missing = page.map(|page| page.finish(&mut outcome)).unwrap_or_default();
                let mut saved = self.output.save(destination, &mut outcome)?;
                saved.missing = missing;
                Event::Finished(id, outcome, saved)
            }
            other => Event::Report(other),
        };
        self.run.handle(self.now, event)
    }
}

/// The steps of the iterators, for the `polite` command.
#[doc(hidden)]
impl<S: Driven> Runner<S> {
    pub fn handle(&mut self, event: Event<'_, S>) -> io::Result<()> {
        self.check_job()?;
        self.run.handle(self.now, event)
    }

    pub fn step(&mut self) -> io::Result<Step<S>> {
        self.check_job()?;
        self.store()?;
        if self.alarm.cause().is_some() && !self.run.is_stopping() {
            self.run.handle(self.now, Event::Stop(None))?;
        }
        loop {
            match self.run.poll(self.now)? {
                Task::Start(start) => self.start(start)?,
                Task::Door(event) => {
                    if let (Some(browser), true) = (&self.browser, self.run.is_stopping()) {
                        browser.stop();
                    }
                    self.batch.relay(event);
                }
                Task::Deliver(label, mut ended) => {
                    self.unstored = Some(S::save(&mut ended, &mut self.output)?);
                    self.record.clear();
                    self.record.shrink_to(1 << 20);
                    if self.needs_records || self.run.keeping() != Keeping::Nothing {
                        S::record(&label, &ended, &self.output, &mut self.record);
                    }
                    self.is_numbered = self.run.numbers_lines() && matches!(label.id, Id::Line(_));
                    return Ok(Step::Ended(label, ended));
                }
                Task::Refused(refused) => return Ok(Step::Refused(refused)),
                Task::Settled(key, label) => {
                    let mut record = Vec::new();
                    record::relabel(
                        &self.run.record(key)?,
                        &label,
                        label.url.is_empty(),
                        &mut record,
                    );
                    if !record.is_empty() {
                        return Ok(Step::Settled(record));
                    }
                }
                Task::Warn(page, warning) => return Ok(Step::Warning(page, warning)),
                Task::Wait(until) => {
                    self.wake_at = until;
                    return Ok(Step::Wait);
                }
                Task::Done => {
                    self.is_through = !self.run.is_stopping();
                    return Ok(Step::Done);
                }
                _ => {}
            }
        }
    }

    /// Has the job take the request that ended last as done, and gives its record.
    pub fn store(&mut self) -> io::Result<&[u8]> {
        if let Some(spoilt) = self.unstored.take() {
            let mut tell = |record: &[u8]| {
                self.run.handle(self.now, Event::Stored { record, spoilt: spoilt.as_ref() })
            };
            if self.is_numbered {
                record::without_id(&mut self.record, tell)
            } else {
                tell(&self.record)
            }?;
        }
        Ok(&self.record)
    }

    /// Takes in what the door has said, and says whether there was anything. It `waits` for that, or
    /// for the [`waker`](Self::waker).
    pub fn receive(&mut self, waits: bool) -> io::Result<bool> {
        self.receive_within((!waits).then_some(Duration::ZERO))
    }

    pub fn receive_within(&mut self, most: Option<Duration>) -> io::Result<bool> {
        let patience = self.wake_at.map(|at| at - Moment::after(self.clock.elapsed()));
        let mut report = self.batch.next(patience.into_iter().chain(most).min());
        self.now = Moment::after(self.clock.elapsed());
        let has_news = report.is_some();
        // Taking more than has come at once would let the door read on, while these wait in memory.
        while let Some(next) = report {
            self.hear(next)?;
            report = self.batch.next_collected();
        }
        Ok(has_news)
    }

    /// Hands the requests that have been started to the door, as each wait does.
    pub fn flush(&mut self) {
        self.batch.flush();
    }

    /// An output with which [`Driven::record`] writes this run's records, at any later time.
    pub fn output_for_records(&self) -> Output {
        self.output.for_records()
    }

    pub fn waker(&self) -> Interrupt {
        self.batch.waker()
    }

    /// Puts the archive and then the job on the disk.
    pub fn close(&mut self) -> io::Result<Summary> {
        if let Some(browser) = self.browser.take() {
            browser.stop();
        }
        let archived = self.output.archive.as_ref().map_or(Ok(()), |archive| archive.sync());
        let flushed = self.records.as_mut().map_or(Ok(()), Write::flush);
        let wound_up = self.run.source_mut().wind_up(&mut self.output);
        let summary = archived.and(flushed).and(wound_up).and(self.run.close())?;
        if let Some(watch) = self.watch.as_ref().filter(|_| self.is_through && summary.left == 0) {
            watch.finish()?;
        }
        Ok(summary)
    }
}

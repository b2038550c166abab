//! Many requests, from their input to their records: read-ahead, paging, resuming, at-most-once POST
//! and stopping.
//!
//! # Theory of operation
//!
//! A [`Run`] is a pure machine like the door, and stands before it. Its driver gives it [`Event`]s,
//! and does each [`Task`] that it then gives. Its work comes from a [`Source`], which is a [`List`]
//! or a crawl, and is kept in a [`Journal`].
//!
//! ```text
//! Offer -> journal -> Start -> door -> Finished -> Deliver -> Stored -> journal
//!             ^                 |Refill                          |the next page, links
//!             +-----------------+--------------------------------+
//! ```
//!
//! A crash may come between any two steps, and lose what the journal had not synced. Three orders
//! make that harmless:
//!
//! - A request that is not safe to repeat is sent only after its claim is synced.
//! - A request is finished in the journal only after the driver has stored its body.
//! - What a page leads to is in the journal no later than the page's own end.

#[cfg(feature = "crawl")]
mod crawling;
mod entry;
mod event;
pub(crate) mod feeder;
mod journal;
mod label;
mod list;
mod pages;
pub mod policy;
mod repeats;
mod results;
mod rows;
mod work;

use std::collections::VecDeque;
use std::sync::Arc;
use std::{fmt, io};

#[cfg(feature = "crawl")]
pub use self::crawling::{Crawling, key_in_crawl, key_in_job};
pub use self::entry::{Change, Entry, Key, State, Tally};
pub use self::event::{
    Event, Left, Need, OnFailure, Options, Recorder, Refused, Start, Stop, Summary, Task,
};
use self::feeder::{Feeder, Step};
pub use self::journal::{Item, Journal, Keeping, MemoryJournal, Place};
pub use self::label::{Id, Label, Missing, Refusal, Saved, Wanted};
pub use self::list::{Fetched, Folder, List, Listed, Reader};
pub use self::results::{Finding, Found, Stored, each_result};
pub use self::rows::{Column, Heading, Role, Row, Rows};
use self::work::{Kept, Prospect, Work};
pub use crate::paging::Paging;
use crate::{
    Answer, Config, Failure, FailureKind, FlowControl, Moment, Outcome, Report, RequestId,
};

/// Where a run's work comes from: a [`List`], or a crawl. It cannot be implemented elsewhere.
pub trait Source: Sized {
    /// An entry of its input.
    type Offer<'a>;
    /// What the driver needs to make one of its requests, beside the request.
    type Policy;
    /// One of its requests that has ended.
    type Ended;
    /// What it wants back when a request ends.
    #[doc(hidden)]
    type Note;

    /// The run has been given a journal.
    #[doc(hidden)]
    fn attach(&mut self, _work: &mut Work<Self>) {}
    #[doc(hidden)]
    fn offer(&mut self, offer: Self::Offer<'_>, work: &mut Work<Self>) -> io::Result<()>;
    /// The input has an entry that is no request.
    #[doc(hidden)]
    fn refuse(&mut self, label: Label, failure: Failure, work: &mut Work<Self>) -> io::Result<()> {
        work.refuse(None, label, failure).map(drop)
    }
    /// Does one thing that needs no news, if there is one.
    #[doc(hidden)]
    fn advance(&mut self, _work: &mut Work<Self>) -> io::Result<bool> {
        Ok(false)
    }
    /// A site that has come to have work, and is not named again until it has had none.
    #[doc(hidden)]
    fn next_site(&mut self, work: &mut Work<Self>) -> io::Result<Option<Arc<str>>>;
    /// Sees to the next item of `site`, and says whether there are more.
    #[doc(hidden)]
    fn take(&mut self, site: &str, work: &mut Work<Self>) -> io::Result<bool>;
    /// Takes in a question, or the end of a request for rules.
    #[doc(hidden)]
    fn hear(&mut self, report: Report, work: &mut Work<Self>) -> io::Result<()>;
    #[doc(hidden)]
    fn finished(
        &mut self,
        note: Self::Note,
        ending: (Outcome, Saved),
        work: &mut Work<Self>,
    ) -> io::Result<()>;
    #[doc(hidden)]
    fn unstartable(
        &mut self,
        note: Self::Note,
        failure: Failure,
        work: &mut Work<Self>,
    ) -> io::Result<()>;
    /// Finishes what was last delivered. `spoilt` is its state if its body could not be saved.
    #[doc(hidden)]
    fn stored(
        &mut self,
        record: &[u8],
        spoilt: Option<State>,
        work: &mut Work<Self>,
    ) -> io::Result<()>;
    /// The run has nothing else to do.
    #[doc(hidden)]
    fn rest(&mut self, work: &mut Work<Self>) -> io::Result<Prospect>;
    /// The work that has not been started, of one site or of all.
    #[doc(hidden)]
    fn ahead(&self, site: Option<&str>, work: &Work<Self>) -> Left;
    /// The work that a run which ended now would leave.
    #[doc(hidden)]
    fn left(&self, work: &Work<Self>) -> u64;
}

/// Takes the work of a [`Source`] through a door.
pub struct Run<S: Source> {
    source: S,
    work: Work<S>,
    /// What the door has said. It waits, so that only one request at a time is being delivered.
    inputs: VecDeque<Input>,
    is_delivering: bool,
    has_begun: bool,
    is_done: bool,
    cancel_at: Option<Moment>,
}

enum Input {
    Finished(RequestId, Outcome, Saved),
    Report(Report),
}

impl<S: Source> Run<S> {
    /// A run through a door that has `config`. It has no job, and holds what waits in memory.
    pub fn new(source: S, config: &Config, options: Options) -> Self {
        Self {
            source,
            work: Work::new(options, config, Kept::new(MemoryJournal::default())),
            inputs: VecDeque::new(),
            is_delivering: false,
            has_begun: false,
            is_done: false,
            cancel_at: None,
        }
    }

    /// Has the run keep its work in `journal`.
    ///
    /// # Errors
    /// If the run has begun.
    pub fn keep_in(&mut self, journal: impl Journal + 'static) -> io::Result<()> {
        if self.has_begun {
            let message = "the run has begun; give it its job before anything is fetched";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        (self.work.keeping, self.work.journal) = (journal.keeping(), Kept::new(journal));
        self.source.attach(&mut self.work);
        Ok(())
    }

    /// Its settings, which may be changed until the first event or poll.
    pub fn options_mut(&mut self) -> &mut Options {
        &mut self.work.options
    }

    /// Takes in one event.
    ///
    /// # Errors
    /// If the journal or another store fails. The run must then be dropped or closed.
    pub fn handle(&mut self, now: Moment, event: Event<'_, S>) -> io::Result<()> {
        self.set_time(now)?;
        let Self { source, work, .. } = self;
        match event {
            Event::Offer(offer) => source.offer(offer, work)?,
            Event::Refuse(label, failure) => source.refuse(label, failure, work)?,
            Event::End => work.input_has_ended = true,
            Event::Finished(id, outcome, saved) => {
                self.inputs.push_back(Input::Finished(id, outcome, saved));
            }
            Event::Report(report) => self.inputs.push_back(Input::Report(report)),
            Event::Unstartable(id, failure) => {
                if let Some(note) = work.open.remove(&id) {
                    source.unstartable(note, failure, work)?;
                }
            }
            Event::Stored { record, spoilt } if std::mem::take(&mut self.is_delivering) => {
                let state = |failure: &Failure| match failure.may_pass() {
                    true => State::Waiting,
                    false => State::Failed,
                };
                if spoilt.is_some() {
                    work.note_failure();
                }
                source.stored(record, spoilt.map(state), work)?;
            }
            Event::Stored { .. } => {}
            Event::Stop(grace) => {
                self.cancel_at = self.cancel_at.or(grace.map(|grace| now + grace));
                work.stop(Stop::Told);
            }
        }
        Ok(())
    }

    /// The next thing to do. Pages are parsed here and the journal may wait for its disk, so call it
    /// off any event loop.
    ///
    /// # Errors
    /// As [`handle`](Self::handle).
    pub fn poll(&mut self, now: Moment) -> io::Result<Task<S>> {
        self.set_time(now)?;
        while !self.is_delivering {
            if let Some(task) = crate::queue::next(&mut self.work.tasks) {
                self.is_delivering = matches!(task, Task::Deliver(..));
                return Ok(task);
            }
            if self.source.advance(&mut self.work)?
                || self.feed()?
                || self.take_in()?
                || self.let_act()?
                || self.cancel_if_due()
            {
                continue;
            }
            let prospect = self.source.rest(&mut self.work)?;
            let is_over = prospect == Prospect::Nothing || self.work.is_stopping();
            self.is_done = is_over && self.work.open.is_empty();
            if self.is_done {
                return Ok(Task::Done);
            } else if prospect != Prospect::Now {
                break;
            }
        }
        Ok(Task::Wait(self.cancel_at))
    }

    /// Whether more of the input should be offered now.
    pub fn wants_more(&self) -> bool {
        let Work { input_has_ended, feeder, journal, .. } = &self.work;
        !(*input_has_ended || self.work.is_stopping())
            && feeder.wants_sites()
            && !journal.lock().is_full()
    }

    /// Whether its input has [ended](Event::End).
    pub fn has_all_input(&self) -> bool {
        self.work.input_has_ended
    }

    /// Whether the run is ending early.
    pub fn is_stopping(&self) -> bool {
        self.work.is_stopping()
    }

    /// For whom its journal keeps what it is told.
    pub fn keeping(&self) -> Keeping {
        self.work.keeping
    }

    /// Whether the job gives its records their line numbers when they are [read](each_result). They
    /// are then to be [stored](Event::Stored) without, since a list may change.
    pub fn numbers_lines(&self) -> bool {
        self.work.numbers_lines
    }

    /// The record for a [`Task::Settled`]; empty if there is none.
    ///
    /// # Errors
    /// If the journal fails.
    pub fn record(&self, key: Key) -> io::Result<Vec<u8>> {
        self.work.journal.lock().record(key)
    }

    /// The work that has not ended.
    pub fn unfinished(&self) -> Left {
        let Left { count, or_more } = self.source.ahead(None, &self.work);
        let is_open_ended = !self.work.input_has_ended || self.keeping() == Keeping::ForOthers;
        Left { count: count + self.work.open.len() as u64, or_more: or_more || is_open_ended }
    }

    /// How much of an input that is held in memory counts against [`Config::window`]. Requests for dead
    /// sites may fill the door, so some room always stays for those that it could ask for next.
    pub fn read_ahead(&self) -> u64 {
        let window = self.work.config.window;
        let inside = self.work.open.len().min(window - window / 8);
        self.source.ahead(None, &self.work).count + inside as u64
    }

    /// How many requests for `site` wait outside the door.
    pub fn waiting_for(&self, site: &str) -> u64 {
        self.source.ahead(Some(site), &self.work).count
    }

    /// How it has gone so far.
    pub fn summary(&self) -> Summary {
        let summary = self.work.summary.clone();
        Summary { left: summary.left + self.source.left(&self.work), ..summary }
    }

    /// Closes the journal, and sums up.
    ///
    /// # Errors
    /// If the journal fails.
    pub fn close(&mut self) -> io::Result<Summary> {
        let mut summary = self.summary();
        let work = &self.work;
        let saw_all = self.is_done && !work.is_stopping();
        if saw_all && summary.left == 0 {
            work.journal.lock().note_end()?;
        }
        let tally = work.journal.lock().close(saw_all)?;
        if work.keeping == Keeping::ForOthers {
            // What waits for other workers, or what they have put off, is work left too.
            let waiting = tally.waiting.saturating_sub(summary.may_pass);
            if saw_all {
                summary.put_off = waiting;
            } else {
                summary.left = summary.left.max(waiting.saturating_sub(summary.put_off));
            }
        }
        summary.job = (work.keeping != Keeping::Nothing).then_some(tally);
        Ok(summary)
    }

    /// Its source.
    pub fn source(&self) -> &S {
        &self.source
    }

    /// Its source, to steer it between polls.
    pub fn source_mut(&mut self) -> &mut S {
        &mut self.source
    }

    fn set_time(&mut self, now: Moment) -> io::Result<()> {
        self.work.now = now;
        if std::mem::replace(&mut self.has_begun, true) { Ok(()) } else { self.begin() }
    }

    /// Tells the door first of all of the waits that sites asked earlier runs for.
    #[cold]
    fn begin(&mut self) -> io::Result<()> {
        let work = &mut self.work;
        work.feeder = Feeder::new(work.options.flow, work.options.unasked);
        let holds = work.journal.lock().holds()?;
        for (site, until) in holds {
            work.tell(crate::Event::Hold { site: site.into(), until });
        }
        if work.options.on_failure == OnFailure::StopAtOnce {
            work.tell(crate::Event::Flow(work.options.flow, FlowControl::StopAtFailure));
        }
        Ok(())
    }

    /// Takes one step in getting work to the door, if there is one.
    fn feed(&mut self) -> io::Result<bool> {
        let Self { source, work, .. } = self;
        while !work.is_stopping()
            && let Some(site) = source.next_site(work)?
        {
            work.feeder.add(site);
        }
        let before = work.open.len();
        let news = match work.feeder.next(before) {
            None => return Ok(false),
            Some(Step::Tell(event)) => Some(event),
            Some(Step::Take(site)) => {
                let more = !work.is_stopping() && source.take(&site, work)?;
                work.feeder.took(work.open.len() - before, more)
            }
        };
        work.tasks.extend(news.map(Task::Door));
        Ok(true)
    }

    /// Takes in one thing that the door has said, if there is one.
    fn take_in(&mut self) -> io::Result<bool> {
        let Self { source, work, .. } = self;
        let (id, outcome, saved) = match crate::queue::next(&mut self.inputs) {
            None => return Ok(false),
            Some(Input::Finished(id, outcome, saved)) => (id, outcome, saved),
            Some(Input::Report(Report::Finished(id, outcome))) => (id, outcome, Saved::default()),
            Some(Input::Report(Report::Refill { site, count })) => {
                work.feeder.refill(site, count);
                return Ok(true);
            }
            Some(Input::Report(report)) => return source.hear(report, work).map(|()| true),
        };
        if let Err(Failure { kind: FailureKind::Stopped, message, .. }) = &outcome.result {
            work.summary.stopped_for.get_or_insert_with(|| message.clone());
        }
        if let Some(note) = work.open.remove(&id) {
            source.finished(note, (outcome, saved), work)?;
        }
        Ok(true)
    }

    /// One wait for the disk serves all the requests that are about to act.
    fn let_act(&mut self) -> io::Result<bool> {
        if self.work.claimed.is_empty() {
            return Ok(false);
        }
        self.work.journal.lock().sync()?;
        for ticket in std::mem::take(&mut self.work.claimed) {
            self.work.answer(ticket, Answer::GoAhead);
        }
        Ok(true)
    }

    fn cancel_if_due(&mut self) -> bool {
        let is_due = self.cancel_at.take_if(|at| *at <= self.work.now).is_some();
        if is_due {
            self.work.tell(crate::Event::Flow(self.work.options.flow, FlowControl::Close));
        }
        is_due
    }
}

impl<S: Source> fmt::Debug for Run<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run").field("summary", &self.summary()).finish_non_exhaustive()
    }
}

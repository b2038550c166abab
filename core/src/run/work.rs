//! What every kind of run does with a request, from its start to its place in the journal.

use std::collections::{BTreeSet, VecDeque};
use std::io;
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::feeder::Feeder;
use super::{
    Id, Journal, Keeping, Key, Label, Need, OnFailure, Options, Refused, Source, Start, State,
    Stop, Summary, Task,
};
use crate::hash::{Map, map};
use crate::{
    Answer, Config, Event, Failure, FailureKind, FlowControl, Moment, Outcome, Request, RequestId,
    Ticket, site_name,
};

/// A run's journal, in which a crawl's stores have a share.
#[derive(Clone)]
pub struct Kept(Arc<Mutex<dyn Journal>>);

impl Kept {
    pub(super) fn new(journal: impl Journal + 'static) -> Self {
        Self(Arc::new(Mutex::new(journal)))
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, dyn Journal + 'static> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// When a source will have more work.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Prospect {
    Now,
    /// Perhaps, after some news.
    Later,
    /// Never, unless a request that is under way leads to more.
    Nothing,
}

impl Prospect {
    pub(super) fn later_unless(is_over: bool) -> Self {
        if is_over { Self::Nothing } else { Self::Later }
    }
}

/// The state of a run, as its source sees it.
pub struct Work<S: Source> {
    pub(super) options: Options,
    pub(super) config: Config,
    pub(super) journal: Kept,
    pub(super) keeping: Keeping,
    /// See [`Run::numbers_lines`](super::Run::numbers_lines).
    pub(super) numbers_lines: bool,
    pub(super) feeder: Feeder,
    pub(super) tasks: VecDeque<Task<S>>,
    pub(super) summary: Summary,
    pub(super) now: Moment,
    pub(super) input_has_ended: bool,
    /// The requests that are with the door.
    pub(super) open: Map<RequestId, S::Note>,
    /// Those that may act once the journal has synced their claims.
    pub(super) claimed: Vec<Ticket>,
    /// The latest sites of which the door has been told a page that worked.
    vouched: BTreeSet<Box<str>>,
}

impl<S: Source> Work<S> {
    pub(super) fn new(options: Options, config: &Config, journal: Kept) -> Self {
        Self {
            feeder: Feeder::new(options.flow, options.unasked),
            options,
            config: config.clone(),
            journal,
            keeping: Keeping::Nothing,
            numbers_lines: false,
            tasks: VecDeque::new(),
            summary: Summary::default(),
            now: Moment::START,
            input_has_ended: false,
            // Its keys are ours, so nobody can choose them to collide.
            open: map(0),
            claimed: Vec::new(),
            vouched: BTreeSet::new(),
        }
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.summary.stop.is_some()
    }

    pub(super) fn tell(&mut self, event: Event) {
        self.tasks.push_back(Task::Door(event));
    }

    /// Tells the door of a request that an earlier run has done, if it is its site's first GET.
    pub(super) fn vouch(&mut self, request: &Request) {
        let site = site_name(&request.url);
        if request.method == http::Method::GET && !self.vouched.contains(site) {
            // The door forgets idle sites too.
            if self.vouched.len() > self.config.idle_sites {
                self.vouched.clear();
            }
            self.vouched.insert(site.into());
            self.tell(Event::Worked(Box::new(request.clone())));
        }
    }

    pub(super) fn answer(&mut self, ticket: Ticket, answer: Answer) {
        self.tell(Event::Answer(ticket, answer));
    }

    /// Gives a request its id and flow, and keeps `note` until it ends.
    pub(super) fn open(&mut self, request: &mut Request, note: S::Note) -> RequestId {
        let id = RequestId(self.options.ids.fetch_add(1, Ordering::Relaxed));
        request.flow = self.options.flow;
        // A job never asks again for what is done.
        request.must_store |= self.keeping != Keeping::Nothing;
        self.open.insert(id, note);
        id
    }

    pub(super) fn start(
        &mut self,
        mut request: Request,
        (path, page): (Option<PathBuf>, Option<u32>),
        need: Need,
        policy: S::Policy,
        note: S::Note,
    ) {
        let id = self.open(&mut request, note);
        self.tasks.push_back(Task::Start(Start { id, request, path, page, need, policy }));
    }

    pub(super) fn stop(&mut self, cause: Stop) {
        self.summary.stop = Some(cause);
        self.tasks.push_front(Task::Door(Event::Flow(self.options.flow, FlowControl::Stop)));
    }

    /// A failure has got its record.
    pub(super) fn note_failure(&mut self) {
        // What the door stopped can be reported first, though this failure is the cause.
        let is_first = matches!(self.summary.stop, None | Some(Stop::Door));
        if is_first && self.options.on_failure != OnFailure::GoOn {
            self.stop(Stop::Failure);
        }
    }

    /// Records the failure of a request that cannot be made. `taken` is its key, if it had got one;
    /// otherwise it is kept under the one that this gives.
    pub(super) fn refuse(
        &mut self,
        taken: Option<Key>,
        label: Label,
        failure: Failure,
    ) -> io::Result<Key> {
        let kept = self.record_to_keep(&label, &failure, false);
        // Without a job, only the repeats of a request ask for its record.
        let is_kept = self.keeping != Keeping::Nothing || taken.is_some();
        if !is_kept || self.journal.lock().refuse(taken, &kept)? {
            self.report(label, failure, false);
        } else if self.options.tells_settled {
            self.answer_with(label, failure, false);
        }
        Ok(Key::of([&kept[..]]))
    }

    /// The job's record of a request that has no outcome.
    pub(super) fn record_to_keep(&self, label: &Label, failure: &Failure, acted: bool) -> Vec<u8> {
        let is_numbered = self.numbers_lines && matches!(label.id, Id::Line(_));
        let unnumbered = is_numbered.then(|| Label { id: Id::None, ..label.clone() });
        (self.options.recorder)(unnumbered.as_ref().unwrap_or(label), failure, acted)
    }

    pub(super) fn report(&mut self, label: Label, failure: Failure, may_have_acted: bool) {
        self.answer_with(label, failure, may_have_acted);
        self.note_failure();
    }

    fn answer_with(&mut self, label: Label, failure: Failure, may_have_acted: bool) {
        let record = (self.options.recorder)(&label, &failure, may_have_acted);
        let refused = Refused { label, failure, may_have_acted, record };
        self.tasks.push_back(Task::Refused(Box::new(refused)));
    }

    /// The state in which `outcome` leaves its request. What it leaves to a later run is noted.
    pub(super) fn state_after(&mut self, outcome: &Outcome) -> io::Result<State> {
        let state = State::after(outcome);
        let Err(failure) = &outcome.result else { return Ok(state) };
        self.note_failure();
        match state {
            _ if self.keeping == Keeping::Nothing => return Ok(state),
            State::Waiting if failure.is_put_off() => self.summary.put_off += 1,
            State::Waiting => self.summary.may_pass += 1,
            _ => {}
        }
        if let Some(at) = failure.retry_at.filter(|_| failure.kind == FailureKind::Deferred) {
            let first = self.summary.first_retry.get_or_insert(at);
            *first = at.min(*first);
            // Stores keep whole milliseconds, and must not cut the wait short.
            let until = at.checked_add(Duration::from_millis(1)).unwrap_or(at);
            self.journal.lock().hold(site_name(&outcome.url), until)?;
        }
        Ok(state)
    }
}

/// The error for an item that no run of this version has written.
pub(super) fn damaged<E>(_: E) -> io::Error {
    let message = "the queue of waiting requests is damaged; check the disk or, for a job in \
                   Redis, start again under another name";
    io::Error::new(io::ErrorKind::InvalidData, message)
}

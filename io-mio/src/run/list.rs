//! A list of requests, as an iterator of how they end.

use std::io;
use std::sync::Arc;

use politeness::crawl::Watch;
use politeness::run::{
    Column, Event, Fetched, Id, Keeping, Label, List, Listed, OnFailure, Paging, Reader, Refusal,
    Role, Wanted,
};
use politeness::{Failure, FailureKind, Request, site_name};

use super::{Browser, Driven, Ended, Policy, Runner, Step};
use crate::client::{Held, Intake};
use crate::formats::list::Entry;
use crate::formats::output::Output;
use crate::formats::requests::{Line, Lines, Sites};
use crate::formats::{Error, Options};
use crate::{Client, Session};

/// The requests of a list, in order of completion. Those that its job has done are skipped.
///
/// If it ends with requests left, such as at a limit, its last item is an error that says so.
pub type Fetch<R = Requests> = Runner<List<R>>;

/// The [`Reader`] of [`Client::fetch`].
pub struct Requests(Held);

impl Reader for Requests {
    type Policy = Policy;

    fn read(&mut self, entry: &[u8]) -> Option<Result<Wanted<Policy>, Refusal>> {
        self.0.take(entry).map(wanted)
    }

    fn peek(&mut self, entry: &[u8]) -> Option<Result<Wanted<Policy>, Refusal>> {
        self.0.get(entry).map(wanted)
    }
}

fn wanted((index, request): (u64, Request)) -> Result<Wanted<Policy>, Refusal> {
    let (id, url) = (Id::Line(index + 1), request.url.to_string());
    let (method, has_extras) = (request.method.clone(), request.has_extras());
    Ok(Wanted::new(request, Label { id, url, method, has_extras, row: None }, None))
}

/// What [`Fetch::offer`] keeps from one entry to the next.
#[doc(hidden)]
#[derive(Default)]
pub struct Offers {
    sites: Sites,
    item: Vec<u8>,
    columns: Arc<[Column]>,
}

impl Client {
    /// Makes many requests as [`fetch_all`](Self::fetch_all) does, and can follow their pages, save
    /// their bodies and keep a job.
    pub fn fetch<I>(&self, requests: I) -> Fetch
    where
        I: IntoIterator<Item = Request, IntoIter: Send + 'static>,
    {
        let config = self.inspect(|door, _| door.config().clone());
        let window = config.window;
        let mut fetch = Runner::new(self, config, List::new(Requests(Held::default())));
        let mut intake = Intake::start(requests.into_iter(), window, fetch.waker());
        fetch.supply = Some(Box::new(move |fetch| {
            if fetch.run.keeping() == Keeping::ForOthers {
                let message = "a job in Redis takes lines, not requests; use Session::fetch";
                return Err(Error::usage(message).into());
            }
            let unfinished = fetch.run.read_ahead();
            fetch.take_from(&mut intake, unfinished, |fetch, request| {
                let url = request.url.clone();
                let entry = fetch.run.source_mut().reader().0.hold(request);
                fetch.handle(Event::Offer(Listed { site: Some(site_name(&url)), entry: &entry }))
            })
        }));
        fetch
    }
}

impl Session {
    /// Does with a [list](crate::formats::list::List) what `polite fetch` does under `options`.
    ///
    /// # Errors
    /// If the options do not fit together, or a job, folder or archive that they name cannot be used.
    pub fn fetch<I>(&self, options: &Options, list: I) -> io::Result<Fetch<Lines>>
    where
        I: IntoIterator<Item = io::Result<Entry>, IntoIter: Send + 'static>,
    {
        let mut fetch = self.lines(options)?;
        let mut intake = Intake::start(list.into_iter(), 4096, fetch.waker());
        let mut offers = Offers::default();
        fetch.supply = Some(Box::new(move |fetch| {
            fetch.take_from(&mut intake, 0, |it, entry| it.offer(&entry?, &mut offers))
        }));
        Ok(fetch)
    }

    /// As [`fetch`](Self::fetch), for a caller that offers the entries itself.
    #[doc(hidden)]
    pub fn lines(&self, options: &Options) -> io::Result<Fetch<Lines>> {
        let paging = options.paging()?;
        let config = self.client.inspect(|door, _| door.config().clone());
        let lines = self.reader(options, &config)?;
        let browser = Browser::start(self, options, true)?;
        let mut fetch = Runner::new(&self.client, config, List::new(lines));
        // A table names its own columns, but JSON Lines do not.
        if let Some(name) = options.list.id_column.clone() {
            fetch.run.source_mut().name_columns(vec![Column { name, role: Role::Id }]);
        }
        if let Some(earlier) = fetch.open_watch(options)? {
            let mut watch = Watch::new(earlier);
            watch.ignore.clone_from(&options.watch.ignore);
            watch.conditional = !options.needs_every_body();
            fetch.run.source_mut().watch(watch);
        }
        fetch = paging.into_iter().fold(fetch, Runner::pages).under(self, options, browser)?;
        let run = fetch.run.options_mut();
        if run.on_failure == OnFailure::Stop && fetch.browser.is_none() {
            run.on_failure = OnFailure::StopAtOnce;
        }
        Ok(fetch)
    }
}

impl Fetch<Lines> {
    #[doc(hidden)]
    pub fn offer(&mut self, entry: &Entry, offers: &mut Offers) -> io::Result<()> {
        let Offers { sites, item, columns } = offers;
        if let Some(cells) = &entry.cells {
            // Its record is kept for the rows that repeat it.
            self.needs_records |= cells.is_repeated;
            if !Arc::ptr_eq(columns, &cells.columns) {
                *columns = cells.columns.clone();
                self.run.source_mut().name_columns(columns.to_vec());
            }
        }
        let line = match Line::of(entry) {
            Ok(line) => line,
            Err(refusal) => {
                let (label, failure) =
                    *self.run.source_mut().reader().screen.without_secrets(refusal);
                return self.handle(Event::Refuse(label, failure));
            }
        };
        line.encode(item);
        let mut offer =
            |site: Option<&str>| self.handle(Event::Offer(Listed { site, entry: item }));
        sites.with_site(&line, |site| offer(Some(site))).unwrap_or_else(|| offer(None))
    }
}

impl<R: Reader<Policy = Policy>> Fetch<R> {
    /// Takes each request for the first page of a paged API, and follows it to the last.
    #[must_use]
    pub fn pages(mut self, paging: impl Into<Paging>) -> Self {
        let paging = paging.into();
        self.output.no_body |= paging.items.is_some();
        self.paging = Some(Arc::new(paging.clone()));
        self.run.source_mut().follow_pages(paging);
        self
    }

    /// Makes the requests again that failed in earlier runs of the job. Say so before the job.
    #[must_use]
    pub fn retry_failed(mut self) -> Self {
        self.run.options_mut().retry_failed = true;
        self
    }

    /// Offers what has been read, and says whether the run has news. So many earlier entries still
    /// count against the intake's room.
    fn take_from<T>(
        &mut self,
        intake: &mut Intake<T>,
        unfinished: u64,
        mut offer: impl FnMut(&mut Self, T) -> io::Result<()>,
    ) -> io::Result<bool> {
        if !self.run.wants_more() {
            return Ok(false);
        }
        let Some(entries) = intake.take(unfinished) else {
            return self.handle(Event::End).map(|()| true);
        };
        let has_news = !entries.is_empty();
        entries.into_iter().try_for_each(|entry| offer(self, entry)).map(|()| has_news)
    }

    fn next_ended(&mut self) -> io::Result<Option<Ended>> {
        loop {
            return match self.next_ending()? {
                // Its record is in the job, whatever becomes of the caller.
                Step::Ended(label, fetched) => {
                    self.store().map(|_| Some(Ended::fetched(label, fetched)))
                }
                Step::Refused(refused) => Ok(Some(Ended::refused(*refused))),
                Step::Settled(record) if let Some(ended) = Ended::shared(&record) => {
                    Ok(Some(ended))
                }
                Step::Settled(_) | Step::Warning(..) | Step::Wait => continue,
                Step::Done => self.conclude().map(|()| None),
            };
        }
    }

    /// Closes a run that is done, and says so if it has left requests.
    #[doc(hidden)]
    pub fn conclude(&mut self) -> io::Result<()> {
        let summary = self.close()?;
        if summary.left == 0 && self.run.has_all_input() {
            return Ok(());
        }
        let cause = self.alarm.cause().map(str::to_owned);
        let cause = cause.or(summary.stopped_for.map(|cause| format!("because {cause}")));
        let cause = cause.unwrap_or("at a failure, or at the limit on pages".into());
        let message = format!("the run stopped {cause}, with requests left");
        Err(io::Error::other(Failure::new(FailureKind::Stopped, message)))
    }

    /// Has it answer every entry: what an earlier run or another worker has done comes from the job.
    #[must_use]
    pub fn answering_all(mut self) -> Self {
        self.run.options_mut().tells_settled = true;
        self
    }
}

impl<R: Reader<Policy = Policy>> Iterator for Fetch<R> {
    type Item = io::Result<Ended>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = (!self.is_spent).then(|| self.next_ended())?;
        self.is_spent = !matches!(next, Ok(Some(_)));
        next.transpose()
    }
}

impl<R: Reader<Policy = Policy>> Driven for List<R> {
    const COMMAND: &'static str = "fetch";
    const HAS_REPEATS: bool = true;

    fn policy(policy: Policy) -> Policy {
        policy
    }

    fn record(label: &Label, ended: &Fetched, output: &Output, out: &mut Vec<u8>) {
        output.record_fetched(label, ended, out);
    }
}

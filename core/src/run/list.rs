//! A list of requests, as a run's source.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use url::Url;

#[cfg(feature = "crawl")]
use super::crawling::{compare, page_key};
use super::pages::{Chain, LaterPage, Lead, Pages};
use super::repeats::Repeats;
use super::rows::Listing;
use super::work::{Prospect, Work, damaged};
use super::{
    Change, Column, Entry, Item, Keeping, Key, Label, Left, Need, Paging, Place, Refusal, Saved,
    Source, State, Stop, Task, Wanted,
};
#[cfg(feature = "crawl")]
use crate::crawl::{self, Watch, Watched};
use crate::paging::Items;
use crate::{Answer, Failure, FailureKind, Outcome, Question, Report, site_name};

/// Makes requests of the entries of a list, which wait as bytes.
pub trait Reader {
    /// What the driver needs to make a request, beside the request.
    type Policy: Clone;

    /// What `entry` asks for, or `None` if these bytes were never an entry.
    fn read(&mut self, entry: &[u8]) -> Option<Result<Wanted<Self::Policy>, Refusal>>;

    /// As [`read`](Self::read), for an entry that will be read again.
    fn peek(&mut self, entry: &[u8]) -> Option<Result<Wanted<Self::Policy>, Refusal>> {
        self.read(entry)
    }

    /// As [`read`](Self::read), for an entry that is about to be stored for other workers. It may be
    /// refused for holding a secret.
    fn read_to_share(&mut self, entry: &[u8]) -> Option<Result<Wanted<Self::Policy>, Refusal>> {
        self.read(entry)
    }
}

/// A list of requests, each of which may be the first page of a paged API.
pub struct List<R: Reader> {
    reader: R,
    pages: Option<Pages>,
    #[cfg(feature = "crawl")]
    watch: Option<Box<Watch>>,
    listing: Listing,
    repeats: Repeats,
    /// The entries whose items have been told, where those of earlier runs are too.
    told: BTreeSet<Key>,
    in_first_format: bool,
    delivered: Option<Delivered<R::Policy>>,
    delivers_all: bool,
    /// An item on its way to or from the journal.
    item: Item,
}

/// An entry of a list, as it is offered.
#[derive(Clone, Copy, Debug)]
pub struct Listed<'a> {
    /// The site of its URL, unless it plainly has none.
    pub site: Option<&'a str>,
    /// What the [`Reader`] is to read.
    pub entry: &'a [u8],
}

/// A request of a list that has ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Fetched {
    /// How.
    pub outcome: Outcome,
    /// Where its body is.
    pub saved: Saved,
    /// Its number among the pages of its entry, from 1, if pages are followed.
    pub page: Option<u32>,
    /// Its items, if [those are wanted](Paging::items) and it has succeeded.
    pub items: Option<Items>,
    /// Whether it is a page that repeats an earlier one. It then has no items.
    pub is_repeat: bool,
    /// How it compares with an earlier run, if the list has a [watch](List::watch).
    #[cfg(feature = "crawl")]
    pub change: Option<crawl::Change>,
    /// If it has changed, a unified diff of its text or else of its links.
    #[cfg(feature = "crawl")]
    pub diff: Option<String>,
}

/// A request that is with the door.
pub struct Open<P> {
    label: Label,
    key: Option<Key>,
    chain: Option<Box<Chain<P>>>,
}

/// A request that waits for its record.
struct Delivered<P> {
    /// Its own, and the one that it has [`held`].
    keys: Option<(Key, Key)>,
    url: Arc<Url>,
    state: State,
    may_have_acted: bool,
    lead: Option<(Box<Lead>, Box<Chain<P>>)>,
}

/// What is to be done about a request.
enum Standing {
    Due,
    /// Nothing: it has just been reported, or a shared job has handed it out twice.
    Handled,
    /// Nothing: this run has made it for another entry.
    Repeated,
    /// Nothing: an earlier run left it so.
    Settled(Entry),
}

impl<R: Reader> List<R> {
    /// A list with nothing in it yet.
    pub fn new(reader: R) -> Self {
        let (listing, repeats, told, item) = Default::default();
        Self {
            reader,
            pages: None,
            #[cfg(feature = "crawl")]
            watch: None,
            listing,
            repeats,
            told,
            in_first_format: false,
            delivered: None,
            delivers_all: false,
            item,
        }
    }

    /// Has it deliver a request that the door has stopped like any other failure, and go on. Such a
    /// request is otherwise work left.
    #[must_use]
    pub fn delivering_all(self) -> Self {
        Self { delivers_all: true, ..self }
    }

    /// Follows the pages of each entry that is started from now on.
    pub fn follow_pages(&mut self, paging: Paging) {
        let heading = self.listing.heading();
        (heading.is_paged, heading.items) = (true, paging.items.clone());
        self.pages = Some(Pages::new(paging));
    }

    /// Has a job keep the columns of the table whose rows are offered from now on.
    pub fn name_columns(&mut self, columns: Vec<Column>) {
        self.listing.heading().columns = columns;
    }

    /// Compares each response with an earlier run's, and keeps its text for the next. The run needs a
    /// job that is kept [for later](Keeping::ForLater), and its bodies pass through memory.
    #[cfg(feature = "crawl")]
    pub fn watch(&mut self, watch: Watch) {
        self.watch = Some(watch.into());
    }

    /// Its reader.
    pub fn reader(&mut self) -> &mut R {
        &mut self.reader
    }

    /// What to tell the user if the run has looked for next pages where no page had anything.
    pub fn complaint(&self) -> Option<String> {
        self.pages.as_ref()?.complaint()
    }

    /// Has the journal keep `entry`, or its `page`, until its site's turn.
    fn queue(
        &mut self,
        (site, key): (&str, Option<Key>),
        entry: &[u8],
        page: Option<LaterPage>,
        work: &Work<Self>,
    ) -> io::Result<()> {
        self.item.key = key;
        LaterPage::encode(page.as_ref(), entry, &mut self.item.bytes);
        work.journal.lock().offer(site, &self.item)
    }

    /// Has the job keep an entry as the next row of its list, and starts or queues it. It must `wait`
    /// for the turn of a site, if one is given.
    fn list(&mut self, entry: &[u8], wait: Option<&str>, work: &mut Work<Self>) -> io::Result<()> {
        let is_shared = work.keeping == Keeping::ForOthers;
        let read = match wait {
            _ if is_shared => self.reader.read_to_share(entry),
            Some(_) => self.reader.peek(entry),
            None => self.reader.read(entry),
        };
        let wanted = match read.ok_or(()).map_err(damaged)? {
            Ok(wanted) => wanted,
            Err(refusal) => return self.refuse(refusal.0, refusal.1, work),
        };
        let key = wanted.key(self.in_first_format);
        let path = wanted.path.as_ref().map(|path| path.to_string_lossy()).unwrap_or_default();
        self.listing.add((key, &wanted.label, &path), &mut *work.journal.lock())?;
        if !is_shared {
            return match wait {
                Some(site) => self.queue((site, None), entry, None, work),
                None => self.begin(wanted, Some(key), (entry, None), work),
            };
        }
        let site = site_name(&wanted.request.url);
        self.queue((site, Some(key)), entry, None, work)?;
        if work.options.tells_settled && !self.wants_items() {
            self.repeats.await_record(key, wanted.label, work);
        }
        // This worker may never be handed it, since it is done or is another's.
        work.tasks.extend(wanted.path.map(|path| Task::Reserve(wanted.request, path)));
        Ok(())
    }

    /// Starts the request of `entry`, or of its `page`, if that is due.
    fn admit(
        &mut self,
        taken: Option<Key>,
        entry: &[u8],
        page: Option<LaterPage>,
        work: &mut Work<Self>,
    ) -> io::Result<()> {
        let wanted = match self.reader.read(entry).ok_or(()).map_err(damaged)? {
            Ok(wanted) => wanted,
            Err(refusal) => return work.refuse(taken, refusal.0, refusal.1).map(drop),
        };
        let has_key = work.keeping != Keeping::Nothing
            || wanted.is_repeated && work.journal.lock().keeps_entries();
        let key = taken.filter(|_| page.is_none());
        let key = key.or_else(|| has_key.then(|| wanted.key(self.in_first_format)));
        self.begin(wanted, key, (entry, page), work)
    }

    /// As [`admit`](Self::admit), for an entry that has been read, with the `key` of its first page.
    fn begin(
        &mut self,
        wanted: Wanted<R::Policy>,
        key: Option<Key>,
        (entry, page): (&[u8], Option<LaterPage>),
        work: &mut Work<Self>,
    ) -> io::Result<()> {
        if let Some(key) = key.filter(|_| work.keeping != Keeping::ForOthers) {
            let tells_all_items = self.wants_items() && work.options.tells_settled;
            if self.repeats.is_open(key) || tells_all_items && !self.told.insert(key) {
                work.summary.repeats += 1;
                return if self.wants_items() {
                    Ok(())
                } else {
                    Repeats::wait(key, &wanted.label, work)
                };
            }
        }
        let Some(pages) = &mut self.pages else {
            if page.is_some() {
                let message = "this job follows pages; give the same command";
                return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
            }
            return self.go_on(wanted, key, None, work);
        };
        let mut chain = pages.chain(wanted.clone(), key, entry);
        let (wanted, key) = match page {
            Some(page) => pages.jump(&mut chain, page, &work.config),
            None => (wanted, key),
        };
        self.go_on(wanted, key, Some(chain), work)
    }

    /// Items come once, however many entries ask for them.
    fn wants_items(&self) -> bool {
        self.pages.as_ref().is_some_and(|pages| pages.paging().items.is_some())
    }

    /// Starts the first request, from `wanted` on through its pages, that no earlier run has settled.
    fn go_on(
        &mut self,
        mut wanted: Wanted<R::Policy>,
        mut key: Option<Key>,
        mut chain: Option<Box<Chain<R::Policy>>>,
        work: &mut Work<Self>,
    ) -> io::Result<()> {
        loop {
            let entry = match self.standing(key, &wanted, work)? {
                Standing::Due => break,
                Standing::Handled => return Ok(()),
                Standing::Settled(entry) => entry,
                Standing::Repeated => {
                    work.summary.repeats += 1;
                    let keys = held(key, chain.as_deref(), work).zip(key);
                    let Some((first, key)) = keys.filter(|_| !self.wants_items()) else {
                        return Ok(());
                    };
                    return Repeats::retell(first, key, &wanted.label, work);
                }
            };
            if entry.state == State::Done {
                work.vouch(&wanted.request);
            }
            let tells = work.options.tells_settled && work.keeping == Keeping::ForLater;
            let settled = tells.then(|| Task::Settled(entry.key, wanted.label.clone()));
            let may_repeat = work.config.may_repeat(&wanted.request);
            let noted = self.pages.as_ref().map(|pages| pages.noted_lead(&entry.note));
            // A page may have failed only for the way in which it was read.
            if may_repeat && matches!(noted, Some(None)) && !entry.note.is_empty() {
                break;
            }
            let (Some(pages), Some(chain), State::Done) =
                (&mut self.pages, &mut chain, entry.state)
            else {
                work.tasks.extend(wanted.path.map(|path| Task::Reserve(wanted.request, path)));
                work.tasks.extend(settled);
                return Ok(());
            };
            let lead = match noted.flatten() {
                Some(lead) if !(lead.is_broken() && may_repeat && work.options.retry_failed) => {
                    lead
                }
                _ if may_repeat => break,
                _ => {
                    let message = "an earlier run sent this without looking there for a next \
                                   page; mark it idempotent to send it again";
                    let failure = Failure::new(FailureKind::InvalidRequest, message);
                    return work.refuse(None, wanted.label, failure).map(drop);
                }
            };
            work.tasks.extend(wanted.path.map(|path| Task::Reserve(wanted.request, path)));
            work.tasks.extend(settled);
            let Some(next) = pages.turn(lead, chain, work)? else { return Ok(()) };
            // The run that read this page may have asked for the next.
            chain.doubt();
            (wanted, key) = next;
        }
        if work.is_stopping() {
            work.summary.left += 1;
            return Ok(());
        }
        let Wanted { mut request, label, path, policy, is_row, .. } = wanted;
        if let Some(held) = held(key, chain.as_deref(), work) {
            self.repeats.open(held);
        }
        request.asks.about_to_act |= work.keeping != Keeping::Nothing;
        request.asks.judge |= self.pages.is_some();
        let need = self.pages.as_ref().map_or(Need::Nothing, Pages::need);
        #[cfg(feature = "crawl")]
        let need = match self.watch.as_mut().zip(key) {
            // A 304 has no body for a file, or for the next page to be found in.
            Some(_) if path.is_some() || chain.is_some() => Need::Read,
            Some((watch, key)) => {
                watch.prepare(page_key(key), &mut request).map(|()| Need::Read)?
            }
            None => need,
        };
        let page = chain.as_ref().map(|chain| chain.page());
        work.start(request, (path, is_row, page), need, policy, Open { label, key, chain });
        Ok(())
    }

    /// Asks the job about a request. One that an earlier run died while sending is reported here.
    fn standing(
        &mut self,
        key: Option<Key>,
        wanted: &Wanted<R::Policy>,
        work: &mut Work<Self>,
    ) -> io::Result<Standing> {
        let Some(key) = key else { return Ok(Standing::Due) };
        let entry = work.journal.lock().entry(key)?;
        if work.keeping == Keeping::ForOthers && self.repeats.is_open(key) {
            return Ok(Standing::Handled);
        } else if entry.as_ref().is_some_and(|entry| entry.is_new) {
            return Ok(Standing::Repeated);
        }
        let Some(entry) = entry else { return Ok(Standing::Due) };
        if entry.state.is_due(work.options.retry_failed, work.config.may_repeat(&wanted.request)) {
            return Ok(Standing::Due);
        } else if entry.state != State::Acting {
            work.journal.lock().release(key);
            return Ok(Standing::Settled(entry));
        }
        let record = &work.record_to_keep(&wanted.label, &doubt(), true);
        let change = Change { key, state: State::Acted, note: &[], record };
        work.journal.lock().finish(change, place(&wanted.request.url))?;
        // An entry that waits for it is answered from the job.
        if !self.repeats.is_awaited(key) {
            work.report(wanted.label.clone(), doubt(), true);
        } else {
            work.journal.lock().watch(key);
            work.note_failure();
        }
        Ok(Standing::Handled)
    }
}

impl<R: Reader> Source for List<R> {
    type Offer<'a> = Listed<'a>;
    type Policy = R::Policy;
    type Ended = Fetched;
    type Note = Open<R::Policy>;

    fn attach(&mut self, work: &mut Work<Self>) {
        self.in_first_format = work.journal.lock().has_first_format();
        work.numbers_lines = work.keeping != Keeping::Nothing && !self.in_first_format;
    }

    fn offer(
        &mut self,
        Listed { site, entry }: Self::Offer<'_>,
        work: &mut Work<Self>,
    ) -> io::Result<()> {
        let must_wait = |site: &&str| {
            !work.feeder.has_room(work.open.len()) || work.journal.lock().waiting(Some(site)) > 0
        };
        match site.filter(must_wait) {
            wait if work.keeping != Keeping::Nothing => self.list(entry, wait, work),
            Some(site) => self.queue((site, None), entry, None, work),
            None => self.admit(None, entry, None, work),
        }
    }

    fn refuse(&mut self, label: Label, failure: Failure, work: &mut Work<Self>) -> io::Result<()> {
        let key = work.refuse(None, label.clone(), failure)?;
        if work.keeping == Keeping::Nothing {
            return Ok(());
        }
        self.listing.add((key, &label, ""), &mut *work.journal.lock())
    }

    fn advance(&mut self, work: &mut Work<Self>) -> io::Result<bool> {
        // Before anything else is done, so that no record is kept without its row.
        if self.listing.is_due(work.input_has_ended) {
            self.listing.save(work.input_has_ended, &mut *work.journal.lock())?;
        }
        self.repeats.advance(work)
    }

    fn next_site(&mut self, work: &mut Work<Self>) -> io::Result<Option<Arc<str>>> {
        self.repeats.next_site(work)
    }

    fn take(&mut self, site: &str, work: &mut Work<Self>) -> io::Result<bool> {
        let mut journal = work.journal.lock();
        if !journal.take(site, &mut self.item)? {
            return Ok(false);
        }
        let more = journal.waiting(Some(site)) > 0;
        drop(journal);
        let item = std::mem::take(&mut self.item);
        let (page, entry) = LaterPage::decode(&item.bytes)?;
        self.admit(item.key, entry, page, work)?;
        self.item.bytes = item.bytes;
        Ok(more)
    }

    fn hear(&mut self, report: Report, work: &mut Work<Self>) -> io::Result<()> {
        let Report::Ask(id, ticket, question) = report else { return Ok(()) };
        let Some(Open { label, key, chain }) = work.open.get(&id) else { return Ok(()) };
        let answer = match (question, key, &self.pages) {
            (Question::AboutToAct, Some(key), _) => {
                let record = work.record_to_keep(label, &doubt(), true);
                if work.journal.lock().claim_act(*key, &record)? {
                    work.claimed.push(ticket);
                    return Ok(());
                }
                Answer::HookFailed("another worker has sent it; the job has its record".into())
            }
            (Question::Judge { response, .. }, _, Some(pages)) => {
                let is_first = chain.as_ref().is_none_or(|chain| chain.page() == 1);
                Answer::Verdict(pages.paging().judge(&response, is_first))
            }
            _ => Answer::HookFailed("nobody is there to answer a question about this".into()),
        };
        work.answer(ticket, answer);
        Ok(())
    }

    fn finished(
        &mut self,
        Open { mut label, key, mut chain }: Self::Note,
        (mut outcome, saved): (Outcome, Saved),
        work: &mut Work<Self>,
    ) -> io::Result<()> {
        let held = held(key, chain.as_deref(), work);
        if let Err(failure) = &mut outcome.result
            && matches!(failure.kind, FailureKind::Stopped | FailureKind::Cancelled)
            && !self.delivers_all
        {
            work.summary.stop.get_or_insert(Stop::Door);
            // Counted as work left, a request that may have acted would look safe to make again.
            if !outcome.may_have_acted {
                work.summary.left += 1;
                let Some((key, held)) = key.zip(held) else { return Ok(()) };
                self.repeats.close(held);
                return withdraw_claim(key, &outcome.url, work);
            }
            failure.kind = FailureKind::Cancelled;
        }
        // A shared job hands out the first entry that any worker has offered for a request.
        if let Some(Label { id, url, row, .. }) = key.and_then(|key| self.repeats.take_awaited(key))
        {
            label = Label { id, url, row, ..label };
        }
        let page = chain.as_ref().map(|chain| chain.page());
        let pages = self.pages.as_mut().zip(chain.as_mut());
        let (lead, items) =
            pages.map(|(it, chain)| it.read(chain, &mut outcome, &work.config)).unzip();
        let is_repeat = lead.as_ref().is_some_and(|lead| lead.is_repeat);
        let lead = lead.map(Box::new).zip(chain);
        let (url, state) = (outcome.url.clone(), work.state_after(&outcome)?);
        let may_have_acted = outcome.may_have_acted;
        self.delivered = Some(Delivered { keys: key.zip(held), url, state, may_have_acted, lead });
        #[cfg(feature = "crawl")]
        let Watched { change, diff, .. } = match self.watch.as_mut().zip(key) {
            Some((watch, key)) => compare(watch, key, &outcome, work)?,
            None => Watched::default(),
        };
        let fetched = Fetched {
            outcome,
            saved,
            page,
            items: items.flatten(),
            is_repeat,
            #[cfg(feature = "crawl")]
            change,
            #[cfg(feature = "crawl")]
            diff,
        };
        work.tasks.push_back(Task::Deliver(label, fetched));
        Ok(())
    }

    fn unstartable(
        &mut self,
        Open { mut label, key, chain }: Self::Note,
        failure: Failure,
        work: &mut Work<Self>,
    ) -> io::Result<()> {
        let Some((key, held)) = key.zip(held(key, chain.as_deref(), work)) else {
            return work.refuse(None, label, failure).map(drop);
        };
        self.repeats.close(held);
        while let Some(awaited) = self.repeats.take_awaited(key) {
            label = awaited;
            if self.repeats.is_awaited(key) {
                work.report(label.clone(), failure.clone(), false);
            }
        }
        work.refuse(Some(key), label, failure).map(drop)
    }

    fn stored(
        &mut self,
        record: &[u8],
        spoilt: Option<State>,
        work: &mut Work<Self>,
    ) -> io::Result<()> {
        let Some(Delivered { keys, url, state, may_have_acted, lead }) = self.delivered.take()
        else {
            return Ok(());
        };
        let mut note = Vec::new();
        let mut next = None;
        if let (Some(pages), Some((lead, mut chain)), None) = (&mut self.pages, lead, spoilt) {
            note = serde_json::to_vec(&lead)?;
            next = pages.turn(*lead, &mut chain, work)?.map(|(wanted, key)| (wanted, key, chain));
        }
        // A later run finds the next page by the note. Other workers need it queued.
        if let Some((wanted, key, chain)) = next.take_if(|_| work.keeping == Keeping::ForOthers) {
            let (site, page) = (site_name(&wanted.request.url), chain.later_page(&wanted.request));
            self.queue((site, key), chain.entry(), page, work)?;
        }
        if let Some((key, held)) = keys {
            self.repeats.close(held);
            let state = match spoilt {
                Some(_) if may_have_acted => State::Acted,
                _ => spoilt.unwrap_or(state),
            };
            let change = Change { key, state, note: &note, record };
            let mut journal = work.journal.lock();
            journal.finish(change, place(&url))?;
            if self.repeats.is_awaited(key) {
                journal.watch(key);
            }
        }
        next.map_or(Ok(()), |(wanted, key, chain)| self.go_on(wanted, key, Some(chain), work))
    }

    fn rest(&mut self, work: &mut Work<Self>) -> io::Result<Prospect> {
        // Asking for sites may have brought news of repeats.
        if self.repeats.advance(work)? {
            return Ok(Prospect::Now);
        }
        Ok(Prospect::later_unless(work.input_has_ended && work.journal.lock().is_over()))
    }

    fn ahead(&self, site: Option<&str>, work: &Work<Self>) -> Left {
        Left { count: work.journal.lock().waiting(site), or_more: self.pages.is_some() }
    }

    fn left(&self, work: &Work<Self>) -> u64 {
        self.ahead(None, work).count
    }
}

/// The key that is open while the request with this `key` is. Repeats wait for all the pages of an
/// entry, but a shared job hands out each page by itself.
fn held<S: Source, P>(key: Option<Key>, chain: Option<&Chain<P>>, work: &Work<S>) -> Option<Key> {
    chain.filter(|_| work.keeping != Keeping::ForOthers).map_or(key, Chain::first_key)
}

fn place(url: &Url) -> Place<'_> {
    Place { site: site_name(url), depth: 0 }
}

/// A request was stopped, and has certainly not acted.
fn withdraw_claim<S: Source>(key: Key, url: &Url, work: &Work<S>) -> io::Result<()> {
    let mut journal = work.journal.lock();
    if journal.entry(key)?.is_some_and(|entry| entry.state == State::Acting) {
        journal
            .finish(Change { key, state: State::Waiting, note: &[], record: &[] }, place(url))?;
    }
    Ok(())
}

/// The end of a request whose run died while sending it.
fn doubt() -> Failure {
    let message = "it may have been sent: its run ended before an answer was saved. \
                   It is not sent again unless it is marked idempotent";
    Failure::new(FailureKind::Cancelled, message)
}

//! A crawl, as a run's source.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use url::{Position, Url};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::work::{Kept, Prospect, Work, damaged};
use super::{Change, Id, Item, Keeping, Key, Label, Left, Need, Place, Saved, Source, State, Task};
use crate::crawl::{
    self, Budget, Contents, Crawl, Document, Handover, Note, Notes, Watch, Watched,
};
use crate::{Answer, Delivery, Event, Failure, Outcome, Question, Report, RequestId};

/// The second half of a note's key, which tells it from all else in a job.
const TAG: [u8; 8] = *b"crawled1";

/// A [`Crawl`] whose requests a run makes, and whose notes its journal keeps.
pub struct Crawling {
    crawl: Crawl,
    /// The labels of the start URLs that have no record yet, by [`place_of`].
    labels: BTreeMap<u64, StartLabel>,
    unsaved: Unsaved,
    /// What a shared journal has handed out, and is not finished.
    taken: BTreeSet<Key>,
    delivered: Option<Delivered>,
}

/// Most labels have only a line's number to add to their URL, and there may be millions.
enum StartLabel {
    Line(u64),
    Whole(Box<Label>),
}

impl StartLabel {
    fn new(label: Label, url: &Url) -> Self {
        match label.id {
            Id::Line(number) if label.url == url.as_str() && !label.has_extras => {
                Self::Line(number)
            }
            _ => Self::Whole(label.into()),
        }
    }
}

/// A document that waits for its record.
struct Delivered {
    key: crawl::Key,
    url: Arc<Url>,
    depth: u32,
    state: State,
}

/// Notes wait here, so that a page's own is saved together with its record, and after all others.
#[derive(Clone, Default)]
struct Unsaved(Arc<Mutex<BTreeMap<Key, Vec<u8>>>>);

impl Unsaved {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<Key, Vec<u8>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct JournalNotes(Kept, Unsaved);

impl Notes for JournalNotes {
    fn get(&mut self, key: crawl::Key) -> io::Result<Option<Note>> {
        let key = key_in_job(key);
        let note = match self.1.lock().get(&key) {
            Some(note) => Some(note.clone()),
            None => self.0.lock().entry(key)?.map(|entry| entry.note),
        };
        Ok(note.map(|note| serde_json::from_slice(&note)).transpose()?)
    }

    fn put(&mut self, key: crawl::Key, note: &Note) -> io::Result<()> {
        self.1.lock().insert(key_in_job(key), serde_json::to_vec(note)?);
        Ok(())
    }
}

impl Contents for Kept {
    fn first(&mut self, content: u128, url: &str) -> io::Result<Option<String>> {
        self.lock().first(content, url).map(Some)
    }
}

/// The key under which a job that is [kept for later](Keeping::ForLater) has a crawl's note.
#[doc(hidden)]
pub fn key_in_job(key: crawl::Key) -> Key {
    Key((u128::from(u64::from_le_bytes(TAG)) << 64 | u128::from(key.0)).to_le_bytes())
}

/// The reverse of [`key_in_job`].
#[doc(hidden)]
pub fn key_in_crawl(key: Key) -> Option<crawl::Key> {
    key.0.ends_with(&TAG).then_some(page_key(key))
}

/// A job for others has only URLs, and so needs no tag.
fn shared_key(key: crawl::Key) -> Key {
    Key(u128::from(key.0).to_le_bytes())
}

/// The half of a key that a crawl or a watch knows a page by.
pub(super) fn page_key(key: Key) -> crawl::Key {
    crawl::Key(u128::from_le_bytes(key.0) as u64)
}

/// Compares the `outcome` of a list's request, and has the job keep the note for the next run.
pub(super) fn compare<S: Source>(
    watch: &mut Watch,
    key: Key,
    outcome: &Outcome,
    work: &Work<S>,
) -> io::Result<Watched> {
    let watched = watch.compare(page_key(key), outcome, &work.config.robots_agent)?;
    if let Some(note) = &watched.note {
        let (key, note) = (key_in_job(page_key(key)), &serde_json::to_vec(note)?);
        let change = Change { key, state: State::Done, note, record: &[] };
        work.journal.lock().finish(change, Place::NOWHERE)?;
    }
    Ok(watched)
}

fn place_of(url: &Url) -> u64 {
    let place = &url[Position::BeforeHost..Position::AfterQuery];
    xxh3_64_with_seed(place.as_bytes(), xxh3_64(url.scheme().as_bytes()))
}

impl Crawling {
    /// Its start URLs decide its scope, so nothing is fetched until the run's input has ended.
    pub fn new(crawl: Crawl) -> Self {
        let (labels, unsaved, taken) = Default::default();
        Self { crawl, labels, unsaved, taken, delivered: None }
    }

    /// The crawl.
    pub fn crawl(&self) -> &Crawl {
        &self.crawl
    }

    /// The crawl, to steer it. Polling it is for the run.
    pub fn crawl_mut(&mut self) -> &mut Crawl {
        &mut self.crawl
    }

    fn perform(&mut self, task: crawl::Task, work: &mut Work<Self>) -> io::Result<()> {
        for request in self.crawl.worked.drain(..) {
            work.vouch(&request);
        }
        match task {
            crawl::Task::Fetch(id, request) => {
                // A body that is too large to be seen first goes straight to its file.
                let is_large = matches!(request.delivery, Delivery::File { .. });
                let need = if is_large { Need::Nothing } else { Need::ReadFirst };
                work.start(request, (None, None), need, (), id);
            }
            crawl::Task::Rules(id, mut request) => {
                let id = work.open(&mut request, id);
                work.tell(Event::WantedRules(id, request));
            }
            crawl::Task::Deliver(document) => {
                let Document { key, ref url, depth, ref outcome, .. } = document;
                let given = if depth == 0 { self.labels.remove(&place_of(url)) } else { None };
                let plain = |id| Label { id, url: url.to_string(), ..Label::default() };
                let label = match given {
                    Some(StartLabel::Whole(label)) => *label,
                    Some(StartLabel::Line(number)) => plain(Id::Line(number)),
                    None => plain(Id::None),
                };
                let (url, state) = (outcome.url.clone(), work.state_after(outcome)?);
                self.delivered = Some(Delivered { key, url, depth, state });
                work.tasks.push_back(Task::Deliver(label, document));
            }
            crawl::Task::HandOver(handover) => self.hand_over(handover, work)?,
            crawl::Task::Wait | crawl::Task::Done => {}
        }
        Ok(())
    }

    fn hand_over(&mut self, handover: Handover, work: &Work<Self>) -> io::Result<()> {
        if work.keeping != Keeping::ForOthers {
            let message = "the crawl has no other workers to split with; give it a job in Redis";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        let mut journal = work.journal.lock();
        match handover {
            Handover::Found { key, depth, entry } => {
                let item =
                    Item { key: Some(shared_key(key)), depth, bytes: serde_json::to_vec(&entry)? };
                journal.offer(self.crawl.site(&entry.url), &item)?;
            }
            Handover::Relocated { from, to } => journal.announce(serde_json::to_vec(&(from, to))?),
            Handover::Ended { key, depth } if self.taken.remove(&shared_key(key)) => {
                let change =
                    Change { key: shared_key(key), state: State::Done, note: &[], record: &[] };
                journal.finish(change, Place { site: "", depth })?;
            }
            Handover::Ended { .. } => {}
        }
        Ok(())
    }

    /// Gives the crawl what a shared journal has for this worker.
    fn adopt(&mut self, work: &Work<Self>) -> io::Result<()> {
        let (mut journal, mut item) = (work.journal.lock(), Item::default());
        loop {
            // The pages that this worker has already may link to where a start URL has moved.
            let site = journal.next_site()?;
            for news in journal.news() {
                let (from, to): (Url, Url) = serde_json::from_slice(&news).map_err(damaged)?;
                self.crawl.relocate(&from, &to);
            }
            let Some(site) = site else { return Ok(()) };
            while journal.take(&site, &mut item)? {
                self.taken.extend(item.key);
                let entry: crawl::Entry = serde_json::from_slice(&item.bytes).map_err(damaged)?;
                if let Some(key) = item.key {
                    self.crawl.agree(&entry.url, page_key(key));
                }
                self.crawl.adopt(entry, item.depth)?;
            }
        }
    }

    fn save_notes(&self, work: &Work<Self>) -> io::Result<()> {
        let unsaved = std::mem::take(&mut *self.unsaved.lock());
        unsaved.iter().try_for_each(|(&key, note)| {
            let change = Change { key, state: State::Done, note, record: &[] };
            work.journal.lock().finish(change, Place::NOWHERE)
        })
    }
}

impl Source for Crawling {
    /// A start URL, and the label for its record.
    type Offer<'a> = (Url, Label);
    type Policy = ();
    type Ended = Document;
    /// The crawl's own id for the request.
    type Note = RequestId;

    fn attach(&mut self, work: &mut Work<Self>) {
        let (options, stores) = self.crawl.parts();
        let notes = JournalNotes(work.journal.clone(), self.unsaved.clone());
        match work.keeping {
            Keeping::Nothing => return,
            Keeping::ForLater => {
                stores.notes = Some(Box::new(notes));
                options.keep_text = true;
            }
            Keeping::ForOthers => options.split = true,
        }
        stores.contents = Box::new(work.journal.clone());
    }

    fn offer(&mut self, (url, label): Self::Offer<'_>, _: &mut Work<Self>) -> io::Result<()> {
        self.labels.entry(place_of(&url)).or_insert_with(|| StartLabel::new(label, &url));
        self.crawl.add(url).map(drop)
    }

    fn advance(&mut self, work: &mut Work<Self>) -> io::Result<bool> {
        if !work.input_has_ended {
            return Ok(false);
        } else if work.is_stopping() {
            self.crawl.stop();
        }
        let Some(task) = self.crawl.next_task(work.now)? else { return Ok(false) };
        self.perform(task, work).map(|()| true)
    }

    fn next_site(&mut self, work: &mut Work<Self>) -> io::Result<Option<Arc<str>>> {
        if !work.input_has_ended {
            return Ok(None);
        }
        if work.keeping == Keeping::ForOthers {
            self.adopt(work)?;
        }
        self.crawl.next_site()
    }

    fn take(&mut self, site: &str, work: &mut Work<Self>) -> io::Result<bool> {
        let more = self.crawl.take_from(site)?;
        // At once, so that the request is counted against what the door asked for.
        while let Some(task) = self.crawl.queued_task() {
            self.perform(task, work)?;
        }
        Ok(more)
    }

    fn hear(&mut self, report: Report, work: &mut Work<Self>) -> io::Result<()> {
        match report {
            Report::Rules(id, rules) if let Some(id) = work.open.remove(&id) => {
                self.crawl.rules(id, rules);
            }
            Report::Ask(id, ticket, question) if let Some(&id) = work.open.get(&id) => {
                let answer = match question {
                    Question::Follow(target) => Answer::Follow(self.crawl.redirect(id, &target)?),
                    _ => Answer::HookFailed("a crawl cannot answer this question".into()),
                };
                work.answer(ticket, answer);
            }
            _ => {}
        }
        Ok(())
    }

    fn finished(
        &mut self,
        id: RequestId,
        (outcome, saved): (Outcome, Saved),
        _: &mut Work<Self>,
    ) -> io::Result<()> {
        self.crawl.note_saved(id, saved);
        self.crawl.finished(id, outcome);
        Ok(())
    }

    /// A crawl's paths are of our making, so no other would do better.
    fn unstartable(
        &mut self,
        _: RequestId,
        failure: Failure,
        _: &mut Work<Self>,
    ) -> io::Result<()> {
        Err(io::Error::other(failure))
    }

    fn stored(
        &mut self,
        record: &[u8],
        spoilt: Option<State>,
        work: &mut Work<Self>,
    ) -> io::Result<()> {
        let Some(Delivered { key, url, depth, state }) = self.delivered.take() else {
            return Ok(());
        };
        if spoilt.is_some() {
            self.crawl.note_unsaved(key)?;
        }
        let key =
            if work.keeping == Keeping::ForOthers { shared_key(key) } else { key_in_job(key) };
        let note = self.unsaved.lock().remove(&key).unwrap_or_default();
        self.taken.remove(&key);
        self.save_notes(work)?;
        let change = Change { key, state: spoilt.unwrap_or(state), note: &note, record };
        work.journal.lock().finish(change, Place { site: self.crawl.site(&url), depth })
    }

    fn rest(&mut self, work: &mut Work<Self>) -> io::Result<Prospect> {
        self.save_notes(work)?;
        let is_idle = work.input_has_ended && work.open.is_empty() && work.feeder.sites() == 0;
        if !is_idle {
            return Ok(Prospect::Later);
        } else if self.crawl.queue_unlinked()? {
            return Ok(Prospect::Now);
        }
        let mut journal = work.journal.lock();
        if self.taken.is_empty() {
            return Ok(Prospect::later_unless(journal.is_over()));
        }
        // A budget is spent. If it is these sites' time, other sites still have theirs.
        let goes_on = self.crawl.summary().budget == Some(Budget::Time);
        if goes_on {
            std::mem::take(&mut self.taken).into_iter().for_each(|key| journal.release(key));
        }
        Ok(Prospect::later_unless(!goes_on))
    }

    fn ahead(&self, site: Option<&str>, _: &Work<Self>) -> Left {
        let queued = site.map_or(self.crawl.queued(), |site| self.crawl.queued_for(site));
        let allowance = self.crawl.allowance();
        Left { count: queued.min(allowance), or_more: queued < allowance }
    }

    fn left(&self, work: &Work<Self>) -> u64 {
        match work.keeping {
            Keeping::ForOthers => self.taken.len() as u64,
            _ => self.crawl.summary().left,
        }
    }
}

//! Whether an entry's request is to be made, by what the journal knows of it, and its start.

use std::io;

use super::{List, Open, Reader, doubt, place};
#[cfg(feature = "crawl")]
use crate::run::crawling::page_key;
use crate::run::pages::{Chain, LaterPage, Pages};
use crate::run::repeats::Repeats;
use crate::run::work::{Work, damaged};
use crate::run::{Change, Entry, Keeping, Key, Need, Source, State, Task, Wanted};
use crate::{Failure, FailureKind};

/// What is to be done about a request.
enum Standing {
    Due,
    /// Nothing: it has just been reported.
    Reported,
    /// Nothing: this run has made it for another entry.
    Repeated,
    /// Nothing: an earlier run left it so.
    Settled(Entry),
}

impl<R: Reader> List<R> {
    /// Starts the request of `entry`, or of its `page`, if that is due.
    pub(super) fn admit(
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
    pub(super) fn begin(
        &mut self,
        mut wanted: Wanted<R::Policy>,
        mut key: Option<Key>,
        (entry, page): (&[u8], Option<LaterPage>),
        work: &mut Work<Self>,
    ) -> io::Result<()> {
        let mut chain = self.pages.as_ref().map(|pages| pages.chain(wanted.clone(), key, entry));
        if let Some(page) = page {
            let Some((pages, chain)) = self.pages.as_mut().zip(chain.as_mut()) else {
                let message = "this job follows pages; give the same command";
                return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
            };
            (wanted, key) = pages.jump(chain, page, &work.config);
        }
        match key {
            Some(key) if self.is_seen_to(key, &wanted, work)? => Ok(()),
            _ => self.go_on(wanted, key, chain, work),
        }
    }

    /// Whether the request is under way already, or its items have been told. The entry then gets its
    /// record from that one.
    fn is_seen_to(
        &mut self,
        key: Key,
        wanted: &Wanted<R::Policy>,
        work: &mut Work<Self>,
    ) -> io::Result<bool> {
        let is_open = self.repeats.is_open(key);
        // A shared job drops repeats when they are offered, but may hand out one item twice.
        if work.keeping == Keeping::ForOthers {
            return Ok(is_open);
        }
        let tells_all_items = self.wants_items() && work.options.tells_settled;
        let is_repeat = is_open || tells_all_items && !self.told.insert(key);
        work.summary.repeats += u64::from(is_repeat);
        if is_repeat && !self.wants_items() {
            Repeats::wait(key, &wanted.label, work)?;
        }
        Ok(is_repeat)
    }

    /// Starts the first request, from `wanted` on through its pages, that no earlier run has settled.
    pub(super) fn go_on(
        &mut self,
        mut wanted: Wanted<R::Policy>,
        mut key: Option<Key>,
        mut chain: Option<Box<Chain<R::Policy>>>,
        work: &mut Work<Self>,
    ) -> io::Result<()> {
        loop {
            let entry = match self.standing(key, &wanted, work)? {
                Standing::Due => break,
                Standing::Reported => return Ok(()),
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
            let may_repeat = work.config.may_repeat(&wanted.request);
            let noted = self.pages.as_ref().map(|pages| pages.noted_lead(&entry.note));
            // A page may have failed only for the way in which it was read.
            if may_repeat && matches!(noted, Some(None)) && !entry.note.is_empty() {
                break;
            }
            let Some(noted) = noted.filter(|_| entry.state == State::Done) else {
                return self.skip(wanted, &entry, work);
            };
            let lead = match noted {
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
            self.skip(wanted, &entry, work)?;
            let Some((pages, chain)) = self.pages.as_mut().zip(chain.as_mut()) else {
                return Ok(());
            };
            let Some(next) = pages.turn(lead, chain, work)? else { return Ok(()) };
            // The run that read this page may have asked for the next.
            chain.doubt();
            (wanted, key) = next;
        }
        self.start(wanted, key, chain, work)
    }

    /// Leaves a request as an earlier run has settled it.
    fn skip(
        &mut self,
        wanted: Wanted<R::Policy>,
        entry: &Entry,
        work: &mut Work<Self>,
    ) -> io::Result<()> {
        // Version 0.1.0 noted no files.
        if let Some(claim) = self.files.reserve(&wanted, work)
            && self.in_first_format
            && entry.state == State::Done
        {
            claim.note_saved(work)?;
        }
        if work.options.tells_settled && work.keeping == Keeping::ForLater {
            work.tasks.push_back(Task::Settled(entry.key, wanted.label));
        }
        Ok(())
    }

    fn start(
        &mut self,
        wanted: Wanted<R::Policy>,
        key: Option<Key>,
        chain: Option<Box<Chain<R::Policy>>>,
        work: &mut Work<Self>,
    ) -> io::Result<()> {
        if work.is_stopping() {
            work.summary.left += 1;
            return Ok(());
        }
        let claimed = self.files.claim(&wanted, &self.reader, work)?;
        let Wanted { mut request, label, path, policy, .. } = wanted;
        let held = held(key, chain.as_deref(), work);
        let mut open = Open { label, key, held, chain, file: None };
        match claimed {
            Ok(file) => open.file = file,
            Err(failure) => return self.turn_away(open, failure, work),
        }
        if let Some(held) = held {
            self.repeats.open(held);
        }
        request.asks.about_to_act |= work.keeping != Keeping::Nothing;
        request.asks.judge |= self.pages.is_some();
        let need = self.pages.as_ref().map_or(Need::Nothing, Pages::need);
        #[cfg(feature = "crawl")]
        let need = match self.watch.as_mut().zip(key) {
            // A 304 has no body for a file, or for the next page to be found in.
            Some(_) if path.is_some() || open.chain.is_some() => Need::Read,
            Some((watch, key)) => {
                watch.prepare(page_key(key), &mut request).map(|()| Need::Read)?
            }
            None => need,
        };
        let page = open.chain.as_ref().map(|chain| chain.page());
        work.start(request, (path, page), need, policy, Box::new(open));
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
        let Some(entry) = entry else { return Ok(Standing::Due) };
        if entry.is_new {
            return Ok(Standing::Repeated);
        } else if entry
            .state
            .is_due(work.options.retry_failed, work.config.may_repeat(&wanted.request))
        {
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
        Ok(Standing::Reported)
    }
}

/// The key that is open while the request with this `key` is. Repeats wait for all the pages of an
/// entry, but a shared job hands out each page by itself.
fn held<S: Source, P>(key: Option<Key>, chain: Option<&Chain<P>>, work: &Work<S>) -> Option<Key> {
    chain.filter(|_| work.keeping != Keeping::ForOthers).map_or(key, Chain::first_key)
}

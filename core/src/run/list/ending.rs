//! A request's end: from its outcome to its place in the journal, and on to its next page.

use std::io;
use std::sync::Arc;

use url::Url;

use super::{Claim, List, Open, Reader, place};
#[cfg(feature = "crawl")]
use crate::crawl::{self, Watched};
use crate::paging::Items;
#[cfg(feature = "crawl")]
use crate::run::crawling::compare;
use crate::run::pages::{Chain, Lead};
use crate::run::work::Work;
use crate::run::{Change, Keeping, Key, Label, Saved, Source, State, Stop, Task};
use crate::{Failure, FailureKind, Outcome, site_name};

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
    /// Its items, if [those are wanted](crate::run::Paging::items) and it has succeeded.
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

/// A request that waits for its record.
pub(super) struct Delivered<P> {
    /// Its own, and the one that its repeats wait for.
    keys: Option<(Key, Key)>,
    url: Arc<Url>,
    state: State,
    may_have_acted: bool,
    lead: Option<(Box<Lead>, Box<Chain<P>>)>,
    file: Option<Claim>,
}

impl<R: Reader> List<R> {
    /// Hands a request that has ended to the driver, unless it was only stopped.
    pub(super) fn deliver(
        &mut self,
        Open { mut label, key, held, mut chain, file }: Open<R::Policy>,
        (mut outcome, saved): (Outcome, Saved),
        work: &mut Work<Self>,
    ) -> io::Result<()> {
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
        let keys = key.zip(held);
        self.delivered = Some(Delivered { keys, url, state, may_have_acted, lead, file });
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

    /// Records the failure of a request whose body has no place to go.
    pub(super) fn turn_away(
        &mut self,
        Open { mut label, key, held, .. }: Open<R::Policy>,
        failure: Failure,
        work: &mut Work<Self>,
    ) -> io::Result<()> {
        let Some((key, held)) = key.zip(held) else {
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

    /// Finishes what was last delivered, and goes on to its next page.
    pub(super) fn settle(
        &mut self,
        record: &[u8],
        spoilt: Option<State>,
        work: &mut Work<Self>,
    ) -> io::Result<()> {
        let Some(Delivered { keys, url, state, may_have_acted, lead, file }) =
            self.delivered.take()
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
            if let Some(file) = file.filter(|_| state == State::Done) {
                file.note_saved(work)?;
            }
            let change = Change { key, state, note: &note, record };
            let mut journal = work.journal.lock();
            journal.finish(change, place(&url))?;
            if self.repeats.is_awaited(key) {
                journal.watch(key);
            }
        }
        next.map_or(Ok(()), |(wanted, key, chain)| self.go_on(wanted, key, Some(chain), work))
    }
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

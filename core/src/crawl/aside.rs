//! URLs that are set aside: parked for their shape, left for their twins, or listed as skipped.

use std::io;
use std::sync::Arc;

use super::admit::Found;
use super::frontier::SiteId;
use super::note::Version;
use super::shapes::{Lead, Lot, Trial, Wait, Worth};
use super::{Crawl, Entry, Handover, Key, Mark, Skip, Skipped, Stage};
use crate::hosts::twin_of;
use crate::site_name;

/// The lane of the URLs that have been skipped, some of which were fetched later.
const SKIPPED: &str = " skipped";

impl Crawl {
    /// Gives the next of the URLs that are left out, each once, if
    /// [`Options::list_skipped`](super::Options::list_skipped) is on. Ask when the crawl is over.
    ///
    /// # Errors
    /// If a store fails.
    pub fn skipped(&mut self) -> io::Result<Option<Skipped>> {
        while let Some(Entry { url, referrer, .. }) = self.stores.queue.pop(SKIPPED, 0)? {
            let key = self.keys.key(&url);
            if let Some(Mark { stage: Stage::Skipped(reason), .. }) = self.stores.seen.get(key)?
                && self.listed.insert(key)
            {
                return Ok(Some(Skipped { url, referrer, reason }));
            }
        }
        Ok(None)
    }

    pub(super) fn skip(
        &mut self,
        key: Key,
        old: Option<Mark>,
        entry: &Entry,
        depth: u32,
        reason: Skip,
    ) -> io::Result<()> {
        if !old.is_some_and(|old| matches!(old.stage, Stage::Skipped(_))) {
            self.list_skipped(entry)?;
        }
        self.mark(key, old, depth, Stage::Skipped(reason))
    }

    pub(super) fn list_skipped(&mut self, entry: &Entry) -> io::Result<()> {
        match self.options.list_skipped {
            true => self.stores.queue.push(SKIPPED, 0, entry.clone()),
            false => Ok(()),
        }
    }

    /// Keeps a queued URL in a lot. One that is only put off still counts as queued.
    pub(super) fn set_aside(
        &mut self,
        key: Key,
        mark: Mark,
        entry: Entry,
        wait: Wait,
    ) -> io::Result<()> {
        let (Wait::Parked(lot) | Wait::PutOff(lot)) = wait;
        if let Wait::Parked(_) = wait {
            self.skip(key, Some(mark), &entry, mark.depth, Skip::Variants)?;
            self.hand_over(|| Handover::Ended { key, depth: mark.depth });
        }
        self.stores.queue.push(&lane_of(lot), 0, entry)
    }

    /// Goes on with what was put off on the sites that have run out of work, or else forgets them.
    pub(super) fn see_to_idle_sites(&mut self) -> io::Result<()> {
        while let Some((site, origins)) = self.frontier.forgotten.pop() {
            self.forget_origins(origins);
            // A worker's sites run out of work all the time, and are handed more.
            let Some(shapes) = self.shapes.as_mut().filter(|_| !self.options.split) else {
                continue;
            };
            let Some(lane) = shapes.next_lot(&site).map(lane_of) else {
                let last_parked = shapes.last_parked(&site);
                shapes.forget(&site);
                for entry in last_parked {
                    if let Some(Mark { depth, stage: Stage::Skipped(Skip::Variants) }) =
                        self.stores.seen.get(self.keys.key(&entry.url))?
                    {
                        self.offer(entry, depth, Ok(Lead::Sure))?;
                    }
                }
                continue;
            };
            while let Some(entry) = self.stores.queue.pop(&lane, 0)? {
                let mark = self.stores.seen.get(self.keys.key(&entry.url))?;
                self.push(entry, mark.map_or(0, |mark| mark.depth))?;
            }
        }
        Ok(())
    }

    /// Takes in what was learnt from the `version` of a page that is not read again.
    pub(super) fn recall(&mut self, trial: Option<&Trial>, version: &Version) {
        if let (Some(shapes), Some(trial), Some(learnt)) =
            (&mut self.shapes, trial, &version.learnt)
        {
            shapes.recall(trial, learnt);
        }
    }

    /// Ends the `trial` of `entry`, if there is one, and queues what that gives hope for.
    pub(super) fn end_trial(
        &mut self,
        site: SiteId,
        trial: Option<Trial>,
        entry: &Entry,
        worth: Option<Worth>,
    ) -> io::Result<()> {
        let (Some(shapes), Some(trial)) = (&mut self.shapes, trial) else { return Ok(()) };
        shapes.end(trial, entry, worth);
        let lots = std::mem::take(&mut shapes.reopened);
        self.pace_trials(site);
        for lane in lots.into_iter().map(lane_of) {
            while let Some(entry) = self.stores.queue.pop(&lane, 0)? {
                let key = self.keys.key(&entry.url);
                if let mark @ Some(Mark { depth, stage: Stage::Skipped(Skip::Variants) }) =
                    self.stores.seen.get(key)?
                {
                    // A shared store has it as ended, so this worker must see to it.
                    self.queue_here(Found { key, mark, entry, depth })?;
                }
            }
        }
        Ok(())
    }

    /// Keeps a site from asking for more of a shape at once than its sample has room for.
    pub(super) fn pace_trials(&mut self, site: SiteId) {
        let must_wait =
            self.shapes.as_mut().is_some_and(|it| it.must_wait(self.frontier.name(site)));
        self.frontier.hold_back(site, must_wait);
    }

    /// Whether the crawl has the same URL with `www.` added or taken off, which stands for `entry`.
    pub(super) fn yields_to_twin(&mut self, entry: &Entry, depth: u32) -> io::Result<bool> {
        let Some(key) = self.keys.twin_key(&entry.url) else { return Ok(false) };
        let mark = self.stores.seen.get(key)?.filter(|it| !matches!(it.stage, Stage::Skipped(_)));
        let Some(mark) = mark.filter(|_| !self.no_twins.contains(&key)) else { return Ok(false) };
        if let Some(twin) = (depth < mark.depth).then(|| twin(entry)).flatten() {
            self.shorten(Found { key, mark: Some(mark), entry: twin, depth })?;
        }
        Ok(true)
    }

    /// The URL of `entry` has given no page of its own, and so cannot stand for its twin.
    pub(super) fn disown_twin(&mut self, key: Key, entry: &Entry) -> io::Result<()> {
        let Some(twin_key) = self.keys.twin_key(&entry.url) else { return Ok(()) };
        self.no_twins.insert(key);
        if let Some(Mark { depth, stage: Stage::Skipped(Skip::Twin) }) =
            self.stores.seen.get(twin_key)?
            && let Some(twin) = twin(entry)
        {
            self.offer(twin, depth, Ok(Lead::Fair))?;
        }
        Ok(())
    }
}

fn lane_of(lot: Lot) -> String {
    format!(" {:x}", lot.0)
}

fn twin(entry: &Entry) -> Option<Entry> {
    let mut url = entry.url.clone();
    Arc::make_mut(&mut url).set_host(Some(&twin_of(site_name(&entry.url)))).ok()?;
    Some(Entry { url, ..entry.clone() })
}

//! Asking for more work, site by site, so that the door holds only a window of a long list and
//! still keeps every site busy.

use std::collections::VecDeque;
use std::time::Duration;

use super::Politeness;
use super::audit::{Audit, agree};

use super::budget::Turn;
use super::fetch::Slot;
use super::site::SiteKey;
use crate::{Flow, Moment, Report, Wait};

/// A site that wants more within this time keeps the size of its refills, or gets twice as much if
/// it had to wait for the last.
const QUICK: Duration = Duration::from_millis(100);
/// Refills grow only up to a share of this, since few requests stay in the processor's caches.
const ALL_REFILLS: usize = 512;
/// The bounds of that share. The lower one is for a quick site among many slow ones.
const MIN_SHARE: usize = 8;
const MAX_SHARE: usize = 64;
/// The most requests in flight that a site's supply is sized for.
const MAX_WIDTH: usize = 256;

/// How far into a site's backlog its probes are sought.
const LOOK_AHEAD: usize = 16_384;

/// How many windows of requests may wait beside the window, for sites that are stalled.
pub(crate) const STALLED_WINDOWS: usize = 4;
/// A site that a server's word or its own failures hold up for longer than this is stalled.
const LONG_WAIT: Duration = Duration::from_secs(3);

#[derive(Debug, Default)]
pub(super) struct Backlogs {
    /// Sites that want more, in the order in which they ran low.
    running_low: VecDeque<SiteKey>,
    /// Requests that have been asked for and may be on their way.
    promised: usize,
    /// Backlogs, over all sites.
    open: usize,
    /// The requests of stalled sites, which must not keep those of healthy ones out.
    stalled: usize,
}

/// A site's supply of work.
#[derive(Debug, Default)]
pub(super) struct Supply {
    /// Its fetches that have had no turn yet.
    pub fresh: usize,
    /// Each flow with a backlog here, and the number that it has been asked for.
    backlogs: Vec<(Flow, usize)>,
    /// It is among [`Backlogs::running_low`].
    is_low: bool,
    /// It has had nothing to do since it last asked.
    ran_out: bool,
    /// Its part of [`Backlogs::stalled`].
    stalled: usize,
    refill_size: usize,
    last_refill: Option<Moment>,
}

impl Supply {
    pub fn has_backlog(&self) -> bool {
        !self.backlogs.is_empty()
    }

    /// Whether it has asked for requests that have not come yet.
    pub fn is_promised(&self) -> bool {
        self.backlogs.iter().any(|(_, promised)| *promised > 0)
    }

    pub fn is_spent(&self) -> bool {
        !self.has_backlog() && !self.is_low
    }
}

impl Backlogs {
    pub fn is_empty(&self) -> bool {
        self.open == 0
    }
}

impl Politeness {
    pub(super) fn on_backlog(&mut self, flow: Flow, name: &str, more: bool) {
        let site =
            if more { Some(self.sites.site(&self.config, name)) } else { self.sites.find(name) };
        if let Some(site) = site {
            self.set_backlog(site, flow, more);
        }
    }

    fn set_backlog(&mut self, site: SiteKey, flow: Flow, more: bool) {
        let backlogs = &mut self.sites[site].supply.backlogs;
        if let Some(index) = backlogs.iter().position(|(owner, _)| *owner == flow) {
            self.backlogs.promised -= backlogs.remove(index).1;
            self.backlogs.open -= 1;
        }
        if more {
            backlogs.reserve_exact(1);
            backlogs.push((flow, 0));
            self.backlogs.open += 1;
        } else if backlogs.is_empty() {
            self.forget_unreachable_robots(site);
        }
        self.touch(site);
    }

    pub(super) fn drop_backlogs(&mut self, flow: Flow) {
        if self.backlogs.is_empty() {
            return;
        }
        let has_backlog = |&site: &SiteKey| {
            self.sites[site].supply.backlogs.iter().any(|(owner, _)| *owner == flow)
        };
        for site in self.sites.keys().filter(has_backlog).collect::<Vec<_>>() {
            self.set_backlog(site, flow, false);
        }
    }

    pub(super) fn audit_backlogs(&self) -> Audit {
        let (mut open, mut promised, mut low, mut stalled) = (0, 0, 0, 0);
        for site in self.sites.keys() {
            let supply = &self.sites[site].supply;
            open += supply.backlogs.len();
            promised += supply.backlogs.iter().map(|(_, count)| count).sum::<usize>();
            low += usize::from(supply.is_low);
            stalled += supply.stalled;
        }
        agree("stalled requests", self.backlogs.stalled, stalled)?;
        agree("backlogs", self.backlogs.open, open)?;
        agree("promised requests", self.backlogs.promised, promised)?;
        agree("sites that run low", self.backlogs.running_low.len(), low)
    }

    /// Stops counting a fetch towards its site's supply.
    pub(super) fn spend_freshness(&mut self, slot: Slot) {
        let fetch = &mut self.fetches[slot];
        if std::mem::take(&mut fetch.fresh) {
            let site = fetch.site;
            self.sites[site].supply.fresh -= 1;
            self.touch(site);
        }
    }

    pub(super) fn note_low_supply(&mut self, site: SiteKey) {
        let is_quiet = self.sites[site].in_flight == 0;
        let supply = &mut self.sites[site].supply;
        supply.ran_out |= is_quiet && supply.fresh == 0;
        let askable = supply.backlogs.iter().any(|(_, promised)| *promised == 0);
        if askable
            && supply.fresh <= supply.refill_size / 2
            && !std::mem::replace(&mut supply.is_low, true)
        {
            self.backlogs.running_low.push_back(site);
        }
    }

    /// Notes whether a site's requests will wait for long, now that its next has this `turn`.
    pub(super) fn note_stall(&mut self, key: SiteKey, turn: Turn) {
        let (site, soon) = (&mut self.sites[key], self.now.mono + LONG_WAIT);
        // The user's own pace is the same for all sites, so more of them would only take more memory.
        let is_held = matches!(turn, Turn::At(at, why) if at > soon && !matches!(why, Wait::Pause | Wait::Rate));
        let is_stalled = is_held
            || site.lingers
            || site.hangs
            || site.place.is_some()
            || site.last_retry.is_some_and(|(until, _)| until > soon);
        // Those that await an explanation are outside the window already.
        let inside = site.fetches.saturating_sub(site.unexplained.len());
        let stalled = if is_stalled { inside.min(site.supply.fresh.max(1)) } else { 0 };
        self.backlogs.stalled += stalled;
        self.backlogs.stalled -= std::mem::replace(&mut site.supply.stalled, stalled);
    }

    /// How many more requests may be asked for.
    fn room(&self) -> usize {
        let window = self.config.window.max(1);
        let beside = self.backlogs.stalled.min(window.saturating_mul(STALLED_WINDOWS));
        let inside = self.fetches.in_window() + self.backlogs.promised;
        window.saturating_sub(inside.saturating_sub(beside))
    }

    /// Asks for much more of a site at once, so that its probes can be chosen from far apart.
    pub(super) fn look_ahead(&mut self, key: SiteKey) {
        let mut room = self.room();
        let site = &mut self.sites[key];
        for (flow, promised) in &mut site.supply.backlogs {
            let count = room.min(LOOK_AHEAD);
            if count > 0 {
                room -= count;
                *promised += count;
                self.backlogs.promised += count;
                let refill = Report::Refill { site: site.name.clone(), count };
                self.actions.push_back(crate::Action::Report(*flow, refill));
            }
        }
    }

    /// Asks for one request past a full window, for a site whose fetches wait for its next answer. The
    /// window may be full of verdicts that in turn wait for them.
    pub(super) fn refill_past_window(&mut self, key: SiteKey) {
        let has_room = self.room() > 0;
        let site = &mut self.sites[key];
        if has_room || site.supply.fresh > 0 || site.supply.is_promised() {
            return;
        }
        for (flow, promised) in &mut site.supply.backlogs {
            *promised = 1;
            self.backlogs.promised += 1;
            let refill = Report::Refill { site: site.name.clone(), count: 1 };
            self.actions.push_back(crate::Action::Report(*flow, refill));
        }
    }

    /// Asks for more for one site that runs low, if the window has room.
    pub(super) fn refill(&mut self) -> bool {
        let has_room = self.room() > 0;
        let Some(key) = self.backlogs.running_low.pop_front_if(|_| has_room) else { return false };
        let site = &mut self.sites[key];
        let least = 2 * site.profile.limits.per_host().min(MAX_WIDTH);
        let most = (ALL_REFILLS / self.backlogs.open.max(1)).clamp(MIN_SHARE, MAX_SHARE);
        let supply = &mut site.supply;
        let quick = supply
            .last_refill
            .replace(self.now.mono)
            .is_some_and(|last| self.now.mono - last < QUICK);
        supply.refill_size = match (quick, std::mem::take(&mut supply.ran_out)) {
            (true, true) => (supply.refill_size * 2).min(most),
            (true, false) => supply.refill_size,
            (false, _) => supply.refill_size / 2,
        }
        .max(least);
        supply.is_low = false;
        for (flow, promised) in supply.backlogs.iter_mut().filter(|(_, promised)| *promised == 0) {
            *promised = supply.refill_size;
            self.backlogs.promised += supply.refill_size;
            let refill = Report::Refill { site: site.name.clone(), count: supply.refill_size };
            self.actions.push_back(crate::Action::Report(*flow, refill));
        }
        self.touch(key);
        true
    }
}

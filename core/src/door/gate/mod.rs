//! The one gate: finds the site whose turn has come, and makes its [`Permit`].
//!
//! Whatever may change a site's turn touches the site. A touched site is reviewed once, and is then
//! either permitted, put in the ordered set of turns, or left until it is touched again.

mod lane;
mod lingering;
mod notices;
mod permit;
mod slots;
mod turns;
mod twins;

use std::time::Duration;

pub use permit::{Permit, PermitId};

pub(super) use lane::{Lane, Track, Tracks};
pub(super) use slots::{Reached, Seat, Slots};
pub(super) use turns::Gate;

use super::Politeness;
use super::address::Whereabouts;
use super::budget::Turn;
use super::fetch::{Notice, Purpose, Slot, State};
use super::site::SiteKey;
use crate::{Action, Order, Outgoing, Wait};

/// The pauses before one request.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pauses {
    /// Since the last answer from its host.
    pub host: (Duration, Wait),
    /// Since the last answer from any host that shares its budget.
    pub budget: (Duration, Wait),
}

pub(super) enum Progress {
    Permit(Permit, Outgoing),
    Moved,
    Still,
}

impl Politeness {
    /// Has a site reviewed before the next sleep.
    pub(super) fn touch(&mut self, site: SiteKey) {
        self.gate.touch(site);
    }

    /// Touches a site, its twin, and the one that is next in line for its budget.
    pub(super) fn touch_budget(&mut self, site: SiteKey) {
        if let Some(twin) = self.sites[site].twin {
            self.touch(twin);
        }
        if let Some(&first) = self.sites.with_budget(site).1.line.front() {
            self.touch(first);
        }
        self.touch(site);
    }

    /// Takes back the permits on a site's budget whose connections are still being made.
    pub(super) fn withdraw_unwritten(&mut self, site: SiteKey) {
        let unwritten = self.sites.with_budget(site).1.unwritten.iter();
        self.actions.extend(unwritten.map(|&permit| Action::Order(Order::Withdraw(permit))));
        self.touch_budget(site);
    }

    /// Has the site that waits for a budget reviewed ahead of all that are due, while what the store
    /// said of it is fresh.
    pub(super) fn hurry(&mut self, key: SiteKey) {
        self.touch(key);
        let site = self.sites.with_budget(key).1.line.front().copied().unwrap_or(key);
        if !self.sites[site].queue.is_empty() {
            self.gate.hurry(site);
        }
    }

    /// Reviews one site.
    pub(super) fn work_gate(&mut self) -> Progress {
        let (now, open) = (self.now.mono, self.open_lanes());
        let Some(site) = self.gate.next_site(now, open, |lane| self.slots.held_by(lane)) else {
            return Progress::Still;
        };
        self.hear_of_others(site);
        let next = self.next_in_queue(site);
        if self.review_unexplained(site, next.is_some()) {
            self.review_notice(site, None, Turn::Blocked);
            self.schedule(site, Turn::Blocked, None);
            return Progress::Moved;
        }
        let turn = self.turn(site, next);
        let turn = self.turn_at_address(site, next, turn);
        let next = next.map(|slot| (slot, self.lane(slot)));
        self.review_notice(site, next, turn);
        match next {
            Some((slot, lane)) if turn.has_come(now) && open.has(lane) => {
                self.schedule(site, Turn::Blocked, None);
                self.serve(site, slot, lane)
            }
            _ => {
                self.schedule(site, turn, next.map(|(_, lane)| lane));
                self.note_low_supply(site);
                self.note_stall(site, turn);
                self.review_share(site, next.map(|_| turn));
                self.note_idleness(site);
                Progress::Moved
            }
        }
    }

    /// The first fetch in a site's queue that only has to wait for its turn.
    fn next_in_queue(&mut self, site: SiteKey) -> Option<Slot> {
        loop {
            self.pick_probe(site);
            let &ticket = self.sites[site].queue.front()?;
            if self.fetches.holder(ticket).is_none() {
                self.sites[site].queue.pop_front();
            } else if self.may_stay_queued(ticket.slot) {
                return Some(ticket.slot);
            }
        }
    }

    /// When `next` may go, as far as its site and its budget decide. Keeps the site in its budget's line for as long as only that holds it up.
    fn turn(&mut self, key: SiteKey, next: Option<Slot>) -> Turn {
        let now = self.now.mono;
        let Some(slot) = next else {
            self.drop_lookup(key);
            self.leave_line(key);
            return Turn::Blocked;
        };
        // Most reviews come while a site's slots are taken, and nothing else matters then.
        let budget = self.sites.with_budget(key).1;
        if !budget.shared && budget.is_full() {
            return Turn::Blocked;
        }
        let Pauses { host, budget: common } = self.pauses(slot);
        let waits_for_caller = self.fetches[slot].notice == Notice::Given;
        let shared = self.shared_turn(slot);
        let goes_alone = self.tests_a_password(slot);
        let is_doubted = self.network.doubts(key) && self.fetches[slot].purpose != Purpose::Check;
        let is_held_up = waits_for_caller
            || is_doubted
            || self.awaits_backlog(key)
            || self.sites[key].whereabouts == Whereabouts::Sought;
        let origin = self.origin_turn(slot).max(self.turn_for_rules(slot));
        let twin = self.turn_beside_twin(key, host);
        let (site, budget) = self.sites.with_budget(key);
        let own = if is_held_up || (goes_alone && site.in_flight > 0) {
            Turn::Blocked
        } else {
            site.pace.turn(host.0, host.1).max(site.health.turn()).max(origin).max(twin)
        };
        if budget.shared {
            if !own.has_come(now) {
                // Or the whole line would be announced for this one turn.
                if !waits_for_caller {
                    self.leave_line(key);
                }
                return own;
            }
            if !std::mem::replace(&mut site.in_line, true) {
                budget.line.push_back(key);
            }
            if budget.line.front() != Some(&key) {
                return Turn::Blocked;
            }
        }
        own.max(budget.turn(common.0, common.1, now)).max(shared)
    }

    /// Makes way for the next in line. A site further back leaves when it has come to the front.
    fn leave_line(&mut self, key: SiteKey) {
        let (site, budget) = self.sites.with_budget(key);
        if budget.line.pop_front_if(|first| *first == key).is_some() {
            site.in_line = false;
            self.touch_budget(key);
        }
    }

    pub(super) fn pauses(&self, slot: Slot) -> Pauses {
        let fetch = &self.fetches[slot];
        let site = &self.sites[fetch.site];
        let users = (site.profile.pause(&fetch.settings), Wait::Pause);
        let adaptive = if site.profile.limits.adaptive == Some(true) {
            site.strain.pause()
        } else {
            Duration::ZERO
        };
        let longer = |a: (Duration, Wait), b: (Duration, Wait)| if b.0 > a.0 { b } else { a };
        let asked = longer(users, (site.crawl_delay, Wait::CrawlDelay));
        let host =
            longer(asked, (adaptive.max(site.pause_after_refusals(slot, asked.0)), Wait::Adaptive));
        Pauses { host, budget: if self.sites[site.budget].one_site { host } else { users } }
    }

    fn schedule(&mut self, site: SiteKey, turn: Turn, lane: Option<Lane>) {
        let turn = (turn, lane.unwrap_or_default());
        if let Some((due, reason)) = self.gate.schedule(site, turn, self.now.mono) {
            self.tell_of_wait(site, due, reason);
        }
    }

    fn serve(&mut self, key: SiteKey, slot: Slot, lane: Lane) -> Progress {
        if !self.knows_address(slot, lane) || !self.clears_store(key, slot) {
            self.touch(key);
            return Progress::Moved;
        }
        if self.needs_notice(slot) {
            self.give_notice(key, slot);
            self.touch(key);
            return Progress::Moved;
        }

        self.gate.noticed.remove(&key);
        let permit = Permit::new(self.gate.grant(), self.fetches[slot].purpose.id());
        let pauses = self.pauses(slot);
        let (origin, birth) = (self.fetches[slot].origin, self.fetches[slot].birth);
        if let Some(health) = &mut self.sites[origin].health {
            health.take(permit.id(), birth);
        }
        self.network.take();
        let (site, budget) = self.sites.with_budget(key);
        site.queue.pop_front();
        site.in_flight += 1;
        site.moved_at = self.now.mono;
        site.pace.take(pauses.host.0);
        site.health.take(permit.id(), birth);
        budget.take(permit.id(), pauses.budget.0, self.now.mono);
        self.share_permit(slot, permit.id(), pauses.host.0);
        self.leave_line(key);
        self.fetches[slot].sent = self.enter(slot, State::Flying(permit.id())).serial;
        let request = self.launch(slot, permit.id(), pauses.host.0, lane);
        Progress::Permit(permit, request)
    }
}

//! Sharing each budget with other processes, through a [store](crate::share).
//!
//! A request under a pause or a rate needs its site's turn from the store; any other needs only
//! recent word that there is no hold. With the turn comes the site's recent past, and from there
//! the door's own arithmetic applies. The turn is kept until the head of the answer (under a rate
//! alone, until the write), and for further requests if they follow closely and nobody else waits.
//! So a process that is alone with a site loses no time to the store.

use std::time::Duration;

use bytes::Bytes;

use super::budget::Turn;
use super::job::Slot;
use super::site::{BudgetKey, SiteKey};
use super::{PermitId, Politeness, Timer};
use crate::share::{Call, CallId, Error, Facts, LEASE, Reply, Robots, Standing};
use crate::{Action, Failure, FailureKind, Moment, Ticket, Wait, log};

/// A site that is in use asks the store for news this often, and sends nothing on news twice as old.
const REFRESH: Duration = Duration::from_millis(250);
/// A turn that is only being held is renewed this often. A store that failed is retried as often.
const RENEW: Duration = Duration::from_secs(1);
/// A call that is not answered in this time has failed.
const PATIENCE: Duration = Duration::from_millis(2500);
/// We count on a turn for less than its lease, since the store's clock may run faster than ours.
const VALID: Duration = LEASE.saturating_sub(Duration::from_millis(500));
/// The bounds on how often a waiter asks.
const POLL: (Duration, Duration) = (Duration::from_millis(2), Duration::from_millis(500));

/// The door's dealings with the store as a whole.
#[derive(Debug)]
pub(super) struct Sharing {
    caller: u64,
    calls: u64,
    /// Calls on whose answer a request is about to go. Each sets a slot aside.
    pub reserved: usize,
    /// While the store is out, the last call that was made before its latest failure.
    outage: Option<u64>,
    /// After an outage, when all turns that the store may have forgotten are over.
    fence: Option<Moment>,
}

impl Sharing {
    pub fn new(caller: u64) -> Self {
        Self { caller, calls: 0, reserved: 0, outage: None, fence: None }
    }
}

/// One budget's dealings with the store.
#[derive(Debug)]
pub(super) struct Share {
    /// The member on whose behalf it last dealt, unless that has been forgotten.
    site: Option<SiteKey>,
    claim: Claim,
    pending: Option<Pending>,
    /// The store has us down as its holder or in its line.
    listed: bool,
    /// When the store last answered.
    heard: Option<Moment>,
    /// After a failure, when it may be called again.
    retry_at: Moment,
    knows: u64,
    /// The latest answer that another process is known to have had.
    foreign_answer: Option<Moment>,
    /// Permits that need the turn kept, and whether until their head or only until their write.
    open: Vec<(PermitId, bool)>,
    own_answer: Option<Moment>,
    own_send: Option<Moment>,
    /// The store has yet to hear of these two, and of a hold.
    untold: (bool, bool),
    timer: Option<Moment>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Claim {
    None,
    Waiting {
        since: Moment,
        /// The wait that will follow the turn's coming, within which a slow look costs nothing.
        gap: Duration,
    },
    Holding {
        /// When the call that last got or renewed it was made.
        asked: Moment,
        /// Until when some request wants it.
        keep_until: Moment,
        used: bool,
        contended: bool,
    },
}

#[derive(Clone, Copy, Debug)]
struct Pending {
    serial: u64,
    asked: Moment,
    wants_turn: bool,
    reserves: bool,
    /// The request for robots.txt that the answer may spare.
    robots: Option<Ticket>,
}

impl Share {
    fn new() -> Self {
        Self {
            site: None,
            claim: Claim::None,
            pending: None,
            listed: false,
            heard: None,
            retry_at: Moment::START,
            knows: 0,
            foreign_answer: None,
            open: Vec::new(),
            own_answer: None,
            own_send: None,
            untold: (false, false),
            timer: None,
        }
    }

    /// Whether `site` must be remembered for the sake of these dealings.
    pub fn needs(&self, site: SiteKey) -> bool {
        self.site == Some(site) && self.timer.is_some()
    }

    pub fn forget(&mut self, site: SiteKey) {
        self.site.take_if(|member| *member == site);
    }

    fn wants_turn(&self) -> bool {
        self.claim != Claim::None || !self.open.is_empty()
    }

    /// When the store should next be called, if no call is pending.
    fn next_call(&self) -> Option<Moment> {
        let heard = self.heard.unwrap_or(Moment::START);
        let due = match self.claim {
            _ if self.untold.1 => Moment::START,
            Claim::Holding { asked, .. } => asked + RENEW,
            Claim::Waiting { since, gap } => {
                heard + (gap / 4).max((heard - since) / 8).clamp(POLL.0, POLL.1)
            }
            Claim::None if self.untold.0 => Moment::START,
            Claim::None => return None,
        };
        Some(due.max(self.retry_at))
    }
}

impl Politeness {
    fn share(&mut self, site: SiteKey) -> Option<&mut Share> {
        self.sharing.as_ref()?;
        let share =
            self.sites.with_budget(site).1.share.get_or_insert_with(|| Box::new(Share::new()));
        share.site.get_or_insert(site);
        Some(share)
    }

    /// Makes `site` the one that its budget deals for.
    fn deal_for(&mut self, site: SiteKey) {
        if let Some(before) = self
            .share(site)
            .and_then(|share| share.site.replace(site))
            .filter(|&before| before != site)
        {
            self.touch(before);
        }
    }

    /// Counts a site's pauses from other processes' answers as well.
    pub(super) fn hear_of_others(&mut self, key: SiteKey) {
        let Some(sharing) = &self.sharing else { return };
        let (site, budget) = self.sites.with_budget(key);
        let answer =
            budget.share.as_ref().and_then(|share| share.foreign_answer).max(sharing.fence);
        site.pace.hear(answer);
        budget.pace.hear(answer);
    }

    /// The pause or interval before a job's request, unless it has neither and so needs no turn.
    fn gap(&self, slot: Slot) -> Option<Duration> {
        let site = &self.sites[self.jobs[slot].site];
        let intervals = self.sites[site.budget].intervals();
        Some(intervals.fold(self.pauses(slot).host.0, Duration::max)).filter(|gap| !gap.is_zero())
    }

    /// Whether what the store last said lets a job go.
    fn is_cleared(&self, slot: Slot, share: &Share) -> bool {
        let has_turn = matches!(share.claim, Claim::Holding { asked, used, contended, .. }
            if self.now.mono < asked + PATIENCE && !(used && contended));
        self.sharing.as_ref().is_some_and(|sharing| sharing.outage.is_none())
            && share.heard.is_some_and(|heard| self.now.mono - heard < REFRESH * 2)
            && (has_turn || self.gap(slot).is_none())
            && !self.may_find_robots_txt(slot)
    }

    /// When a job may go, or else call the store, as far as sharing is concerned.
    pub(super) fn shared_turn(&self, slot: Slot) -> Turn {
        let Some(share) = &self.sites[self.sites[self.jobs[slot].site].budget].share else {
            return Turn::FREE;
        };
        match share.claim {
            _ if self.is_cleared(slot, share) => Turn::FREE,
            Claim::Waiting { .. } | Claim::Holding { used: true, contended: true, .. } => {
                Turn::Blocked
            }
            _ if share
                .pending
                .is_some_and(|pending| pending.wants_turn || self.gap(slot).is_none()) =>
            {
                Turn::Blocked
            }
            _ => Turn::At(share.retry_at, Wait::Shared),
        }
    }

    /// Whether a job whose turn has come here may go. If not, the store is called.
    pub(super) fn clears_store(&mut self, key: SiteKey, slot: Slot) -> bool {
        let now = self.now.mono;
        self.deal_for(key);
        let Some(share) = &self.sites[self.sites[key].budget].share else { return true };
        if self.is_cleared(slot, share) {
            if share.pending.is_none() && share.heard.is_some_and(|heard| now - heard >= REFRESH) {
                self.call(key, false, None);
            }
            return true;
        }
        let gap = self.gap(slot);
        if let Some(share) = self.share(key).filter(|share| share.claim == Claim::None) {
            share.claim = gap.map_or(Claim::None, |gap| Claim::Waiting { since: now, gap });
        }
        self.call(key, true, None);
        false
    }

    pub(super) fn share_permit(&mut self, slot: Slot, permit: PermitId, pause: Duration) {
        let now = self.now.mono;
        if self.sharing.is_some()
            && self.gap(slot).is_some()
            && let Some(share) = self.share(self.jobs[slot].site)
            && let Claim::Holding { keep_until, used, .. } = &mut share.claim
        {
            (*keep_until, *used) = (now + RENEW, true);
            share.open.push((permit, !pause.is_zero()));
        }
    }

    /// A permit's request was written.
    pub(super) fn share_write(&mut self, site: SiteKey, permit: PermitId) {
        let now = self.now.mono;
        if let Some(share) =
            self.share(site).filter(|share| share.open.iter().any(|open| open.0 == permit))
        {
            (share.own_send, share.untold.0) = (Some(now), true);
            share.open.retain(|&open| open != (permit, false));
        }
    }

    /// A permit's try has a head, or has ended without one.
    pub(super) fn share_answer(&mut self, key: SiteKey, permit: PermitId) {
        let answer = self.sites[key].pace.last_answer().min(Some(self.now.mono));
        if let Some(share) =
            self.share(key).filter(|share| share.open.iter().any(|open| open.0 == permit))
        {
            (share.own_answer, share.untold.0) = (answer, true);
            share.open.retain(|open| open.0 != permit);
            self.touch(key);
        }
    }

    /// The site has told us to stay away.
    pub(super) fn share_hold(&mut self, site: SiteKey) {
        if let Some(share) = self.share(site) {
            share.untold.1 = true;
            self.touch(site);
        }
    }

    pub(super) fn share_robots_txt(&mut self, site: SiteKey, origin: String, file: Bytes) {
        // It may have been fetched without a turn, and yet name a Crawl-delay that counts from now.
        let now = self.now.mono;
        if let Some(share) = self.share(site) {
            (share.own_answer, share.untold.0) = (Some(now), true);
            self.call(site, false, Some(Robots::Keep(origin, file)));
            self.tend_share(site);
        }
    }

    /// After a site's review, notes how long it wants the turn: its next request may go at `next`.
    pub(super) fn review_share(&mut self, key: SiteKey, next: Option<Turn>) {
        let now = self.now.mono;
        let (site, budget) = self.sites.with_budget(key);
        let (first, is_held) = (budget.line.front().copied(), budget.held().0 > now + REFRESH);
        let Some(share) = &mut budget.share else { return };
        if first.or(share.site).is_none_or(|member| member == key) {
            match (&mut share.claim, next) {
                (Claim::Waiting { .. }, None) => share.claim = Claim::None,
                (Claim::Waiting { .. }, _) if is_held => share.claim = Claim::None,
                (Claim::Holding { keep_until, used, .. }, Some(Turn::At(due, _))) => {
                    let worth_keeping = !is_held && (!*used || due <= now + REFRESH);
                    *keep_until = if worth_keeping { due.max(now) + RENEW } else { now };
                }
                (Claim::Holding { keep_until, used, .. }, None)
                    if !(*used && site.supply.has_backlog()) =>
                {
                    *keep_until = now
                }
                _ => {}
            }
            self.deal_for(key);
        }
        self.tend_share(key);
    }

    pub(super) fn on_share_timer(&mut self, budget: BudgetKey) {
        if let Some(share) = &mut self.sites[budget].share {
            share.timer = None;
            share.site.into_iter().for_each(|site| self.tend_share(site));
        }
    }

    /// Does what is due with the store, and sets the timer for what comes next.
    fn tend_share(&mut self, key: SiteKey) {
        let now = self.now.mono;
        let Some(share) = self.share(key) else { return };
        if share.pending.is_some_and(|pending| pending.asked + PATIENCE <= now) {
            self.on_store_failure(
                key,
                &Error::Away(format!("no answer in {} s", PATIENCE.as_secs_f32())),
            );
        }
        let Some(share) = self.share(key) else { return };
        let (mut lapsed, mut gives_up) = (false, false);
        if let Claim::Holding { asked, keep_until, used, contended } = share.claim {
            gives_up = share.open.is_empty() && (keep_until <= now || (used && contended));
            lapsed = asked + VALID <= now;
            if gives_up || lapsed {
                share.claim = Claim::None;
            }
        }
        if share.claim == Claim::None && !share.open.is_empty() {
            // A request is still out, so the others must wait for it if they can be told.
            share.claim = Claim::Waiting { since: now, gap: RENEW };
        }
        let may_call = share.retry_at <= now;
        let must_leave =
            !share.wants_turn() && share.pending.map_or(share.listed, |pending| pending.wants_turn);
        let is_due = (share.pending.is_none() || share.untold.1)
            && share.next_call().is_some_and(|due| due <= now);
        if is_due || (must_leave && may_call) {
            self.call(key, false, None);
        }
        if lapsed {
            self.withdraw_unwritten(key);
        } else if gives_up {
            self.touch_budget(key);
        }
        self.set_share_timer(key);
    }

    fn set_share_timer(&mut self, key: SiteKey) {
        let budget = self.sites[key].budget;
        let Some(share) = self.share(key) else { return };
        let call = share.pending.map(|pending| pending.asked + PATIENCE).or(share.next_call());
        let end = match share.claim {
            Claim::Holding { asked, keep_until, .. } if share.open.is_empty() => {
                Some(keep_until.min(asked + VALID))
            }
            Claim::Holding { asked, .. } => Some(asked + VALID),
            _ => None,
        };
        let due = call.into_iter().chain(end).min();
        let (before, site) = (std::mem::replace(&mut share.timer, due), share.site.unwrap_or(key));
        if before != due {
            before.map(|before| self.timers.remove(&(before, Timer::Share(budget))));
            self.timers.extend(due.map(|due| (due, Timer::Share(budget))));
        }
        if due.is_none() && self.sites[site].jobs == 0 {
            self.sites.note_idleness(site);
        }
    }

    /// Tells the store all that it has not heard, in place of any call that is pending.
    fn call(&mut self, key: SiteKey, reserves: bool, keep: Option<Robots>) {
        let now = self.now.mono;
        let finder = self.sites[key].queue.front().copied().filter(|&ticket| {
            keep.is_none()
                && self.jobs.holder(ticket).is_some()
                && self.may_find_robots_txt(ticket.slot)
        });
        let robots = keep.or(finder.map(|ticket| {
            Robots::Find(super::robots::origin_name(&self.jobs[ticket.slot].request.url))
        }));
        let budget_key = self.sites[key].budget;
        let budget = &mut self.sites[budget_key];
        let (rates, (held_until, reason)) = (budget.rates_left(now), budget.held());
        let (Some(sharing), Some(share)) = (&mut self.sharing, &mut budget.share) else { return };
        let mut facts = Facts::default();
        if std::mem::take(&mut share.untold.0) {
            facts = Facts {
                answered: share.own_answer.map(|at| now - at),
                sent: share.own_send.map(|at| now - at),
                rates,
                hold: None,
            };
        }
        facts.hold =
            Some((held_until - now, reason)).filter(|_| std::mem::take(&mut share.untold.1));
        sharing.calls += 1;
        let pending = Pending {
            serial: sharing.calls,
            asked: now,
            wants_turn: share.wants_turn(),
            reserves,
            robots: finder,
        };
        let superseded = share.pending.replace(pending);
        sharing.reserved = sharing.reserved + usize::from(reserves)
            - usize::from(superseded.is_some_and(|old| old.reserves));
        let call = Call {
            site: budget.name.clone(),
            caller: sharing.caller,
            wants_turn: pending.wants_turn,
            knows: share.knows,
            facts,
            robots,
        };
        self.actions.push_back(Action::Share(
            CallId { serial: pending.serial, budget: budget_key.0 },
            Box::new(call),
        ));
    }

    pub(super) fn on_shared(&mut self, id: CallId, reply: Result<Reply, Error>) {
        let share = self.sites.budget(id.budget).and_then(|budget| budget.share.as_ref());
        let asker = share
            .filter(|share| share.pending.is_some_and(|pending| pending.serial == id.serial))
            .and_then(|share| share.site);
        match (asker, reply) {
            (Some(site), Ok(reply)) => self.on_reply(site, reply),
            (Some(site), Err(error)) => self.on_store_failure(site, &error),
            (None, Err(error)) => return self.begin_outage(&error),
            (None, Ok(_)) => return,
        }
        asker.into_iter().for_each(|site| self.tend_share(site));
    }

    fn end_call(&mut self, key: SiteKey) -> Option<Pending> {
        let pending = self.share(key)?.pending.take()?;
        self.sharing.as_mut()?.reserved -= usize::from(pending.reserves);
        Some(pending)
    }

    fn on_reply(&mut self, key: SiteKey, reply: Reply) {
        let now = self.now.mono;
        let Some(pending) = self.end_call(key) else { return };
        self.end_outage(pending.serial);
        let budget = self.sites.with_budget(key).1;
        let Facts { answered, sent, rates, hold } = reply.facts;
        if let Some((left, reason)) = hold {
            budget.hold(now + left, reason);
        }
        if let Some(ago) = sent {
            budget.hear_rates(now.earlier_by(ago), &rates, now);
        }
        let Some(share) = &mut budget.share else { return };
        let is_news = share.knows != reply.version && (sent.is_some() || answered.is_some());
        share.foreign_answer = share
            .foreign_answer
            .max(answered.into_iter().chain(sent).min().map(|ago| now.earlier_by(ago)));
        (share.heard, share.knows, share.listed) = (Some(now), reply.version, pending.wants_turn);
        let before = share.claim;
        share.claim = match (reply.standing, before) {
            (_, Claim::None)
            | (Standing::Bystander, _)
            | (Standing::Waiter, Claim::Waiting { .. }) => before,
            (Standing::Waiter, _) => Claim::Waiting { since: now, gap: Duration::ZERO },
            (Standing::Holder { contended }, Claim::Holding { keep_until, used, .. }) => {
                Claim::Holding { asked: pending.asked, keep_until, used, contended }
            }
            (Standing::Holder { contended }, Claim::Waiting { .. }) => Claim::Holding {
                asked: pending.asked,
                keep_until: now + RENEW,
                used: !share.open.is_empty(),
                contended,
            },
        };
        if let (Claim::Waiting { since, .. }, Standing::Waiter) = (share.claim, reply.standing) {
            self.tell_of_wait(key, now + (now - since), Wait::Shared);
        }
        if is_news || hold.is_some() || reply.standing == Standing::Waiter {
            self.withdraw_unwritten(key);
        }
        if let Some(ticket) = pending.robots.filter(|&ticket| self.jobs.holder(ticket).is_some()) {
            self.on_shared_robots_txt(
                ticket.slot,
                reply.robots,
                reply.standing != Standing::Waiter,
            );
        }
        self.hurry(key);
    }

    fn on_store_failure(&mut self, key: SiteKey, error: &Error) {
        let now = self.now.mono;
        self.end_call(key);
        let is_held = self.sites.with_budget(key).1.held().0 > now;
        if let Some(share) = self.share(key) {
            (share.retry_at, share.listed) = (now + RENEW, false);
            share.untold = (share.own_answer.or(share.own_send).is_some(), is_held);
        }
        self.begin_outage(error);
        self.touch_budget(key);
    }

    fn begin_outage(&mut self, error: &Error) {
        if let Error::Broken(cause) = error {
            self.end_waiting_jobs(&Failure::new(FailureKind::Stopped, cause));
        }
        let Some(sharing) = &mut self.sharing else { return };
        if sharing.outage.replace(sharing.calls).is_none() {
            if let Error::Away(cause) = error {
                self.warn(format!("the store of shared turns cannot be reached ({cause}); nothing is sent until it is back"));
            }
            for site in
                self.sites.keys().filter(|&site| self.sites[site].in_flight > 0).collect::<Vec<_>>()
            {
                self.withdraw_unwritten(site);
            }
        }
    }

    fn end_outage(&mut self, answered_call: u64) {
        let Some(sharing) = &mut self.sharing else { return };
        if sharing.outage.take_if(|last_doubtful| *last_doubtful < answered_call).is_some() {
            sharing.fence = Some(self.now.mono + LEASE);
            let message =
                "the store of shared turns is back; each site waits a full pause first".to_owned();
            self.log(log::Level::Notice, || log::Entry::Warning { message });
        }
    }
}

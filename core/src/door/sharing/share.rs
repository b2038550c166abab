//! One budget's dealings with the store: when its turn is wanted, kept and given up.

use std::time::Duration;

use super::{PATIENCE, Pending, REFRESH};
use crate::door::PermitId;
use crate::door::budget::Turn;
use crate::door::site::SiteKey;
use crate::share::{Facts, LEASE, Reply, Standing};
use crate::{Moment, Wait};

/// A turn that is only being held is renewed this often. A store that failed is retried as often.
const RENEW: Duration = Duration::from_secs(1);
/// We count on a turn for less than its lease, since the store's clock may run faster than ours.
const VALID: Duration = LEASE.saturating_sub(Duration::from_millis(500));
/// The bounds on the time between a waiter's calls.
const MIN_POLL: Duration = Duration::from_millis(2);
const MAX_POLL: Duration = Duration::from_millis(500);

#[derive(Debug, Default)]
pub(in crate::door) struct Share {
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
    /// The version of the store's facts that we have.
    knows: u64,
    /// The latest answer that another process is known to have had.
    foreign_answer: Option<Moment>,
    /// Permits that need the turn kept.
    open: Vec<(PermitId, Until)>,
    own_answer: Option<Moment>,
    own_send: Option<Moment>,
    /// The store has yet to hear of those two.
    has_untold_traffic: bool,
    has_untold_hold: bool,
    /// The pending call carries some of that.
    is_telling: bool,
    /// A permit may still be unwritten, so that word of a hold could withdraw it.
    connecting: bool,
    timer: Option<Moment>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Claim {
    #[default]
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

/// How long a permit needs the turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Until {
    /// Under a rate alone.
    Write,
    /// Under a pause.
    Head,
}

/// How a turn that we held has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Loss {
    GivenUp,
    /// It was not renewed in time, so permits that rest on it are no longer good.
    Lapsed,
}

impl Share {
    pub fn site(&self) -> Option<SiteKey> {
        self.site
    }

    /// Makes `site` the member that it deals for.
    pub(super) fn deal_for(&mut self, site: SiteKey) {
        self.site = Some(site);
    }

    /// Whether `site` must be remembered for the sake of these dealings.
    pub fn needs(&self, site: SiteKey) -> bool {
        self.site == Some(site) && self.timer.is_some()
    }

    pub fn forget(&mut self, site: SiteKey) {
        self.site.take_if(|member| *member == site);
    }

    pub fn pending(&self) -> Option<Pending> {
        self.pending
    }

    pub fn timer(&self) -> Option<Moment> {
        self.timer
    }

    pub(super) fn foreign_answer(&self) -> Option<Moment> {
        self.foreign_answer
    }

    pub(super) fn knows(&self) -> u64 {
        self.knows
    }

    pub(super) fn wants_turn(&self) -> bool {
        self.claim != Claim::None || !self.open.is_empty()
    }

    pub(super) fn waiting_since(&self) -> Option<Moment> {
        match self.claim {
            Claim::Waiting { since, .. } => Some(since),
            _ => None,
        }
    }

    /// Whether what the store last said lets a request go.
    pub(super) fn clears(&self, needs_turn: bool, now: Moment) -> bool {
        let has_turn = matches!(self.claim, Claim::Holding { asked, used, contended, .. }
            if now < asked + PATIENCE && !(used && contended));
        self.heard.is_some_and(|heard| now - heard < REFRESH * 2) && (has_turn || !needs_turn)
    }

    /// When the store may be called for a request that is not cleared.
    pub(super) fn turn_to_call(&self, needs_turn: bool) -> Turn {
        match self.claim {
            Claim::Waiting { .. } | Claim::Holding { used: true, contended: true, .. } => {
                Turn::Blocked
            }
            _ if self.pending.is_some_and(|call| call.wants_turn || !needs_turn) => Turn::Blocked,
            _ => Turn::At(self.retry_at, Wait::Shared),
        }
    }

    pub(super) fn wants_news(&self, now: Moment) -> bool {
        self.pending.is_none() && self.heard.is_some_and(|heard| now - heard >= REFRESH)
    }

    /// A request wants the turn, and will then wait for up to `gap`.
    pub(super) fn want(&mut self, gap: Duration, now: Moment) {
        if self.claim == Claim::None {
            self.claim = Claim::Waiting { since: now, gap };
        }
    }

    /// A permit was made that needs the turn `until` then, if at all. Returns whether the timer may change.
    pub(super) fn permitted(
        &mut self,
        permit: PermitId,
        until: Option<Until>,
        now: Moment,
    ) -> bool {
        if let (Some(until), Claim::Holding { keep_until, used, .. }) = (until, &mut self.claim) {
            (*keep_until, *used) = (now + RENEW, true);
            self.open.push((permit, until));
        }
        !std::mem::replace(&mut self.connecting, true)
    }

    fn is_open(&self, permit: PermitId) -> bool {
        self.open.iter().any(|&(open, _)| open == permit)
    }

    pub(super) fn written(&mut self, permit: PermitId, now: Moment) {
        if self.is_open(permit) {
            (self.own_send, self.has_untold_traffic) = (Some(now), true);
            self.open.retain(|&open| open != (permit, Until::Write));
        }
    }

    /// A try has a head, or has ended without one. Returns whether it had kept the turn.
    pub(super) fn answered(&mut self, permit: PermitId, last_answer: Option<Moment>) -> bool {
        let was_open = self.is_open(permit);
        if was_open {
            self.note_answer(last_answer);
            self.open.retain(|&(open, _)| open != permit);
        }
        was_open
    }

    pub(super) fn note_answer(&mut self, at: Option<Moment>) {
        (self.own_answer, self.has_untold_traffic) = (at, true);
    }

    pub(super) fn note_hold(&mut self) {
        self.has_untold_hold = true;
    }

    /// Decides how long the turn is wanted, given that the site's next request may go at `next`.
    pub(super) fn review(
        &mut self,
        next: Option<Turn>,
        held_until: Moment,
        has_backlog: bool,
        now: Moment,
    ) {
        let is_held = held_until > now + REFRESH;
        match (&mut self.claim, next) {
            (Claim::Waiting { .. }, _) if is_held || next.is_none() => self.claim = Claim::None,
            (Claim::Holding { keep_until, used, .. }, Some(Turn::At(due, _))) => {
                let worth_keeping = !is_held && (!*used || due <= now + REFRESH);
                *keep_until = if worth_keeping { due.max(now) + RENEW } else { now };
            }
            (Claim::Holding { keep_until, used, .. }, None) if !(*used && has_backlog) => {
                *keep_until = now
            }
            _ => {}
        }
    }

    /// Ends a turn that is no longer wanted, or no longer good.
    pub(super) fn expire(&mut self, now: Moment) -> Option<Loss> {
        let loss = match self.claim {
            Claim::Holding { asked, .. } if asked + VALID <= now => Some(Loss::Lapsed),
            Claim::Holding { keep_until, used, contended, .. }
                if self.open.is_empty() && (keep_until <= now || (used && contended)) =>
            {
                Some(Loss::GivenUp)
            }
            _ => None,
        };
        if loss.is_some() {
            self.claim = Claim::None;
        }
        if !self.open.is_empty() {
            // A request is still out, so the others must wait for it if they can be told.
            self.want(RENEW, now);
        }
        loss
    }

    /// Whether the store has something to be told or asked by now.
    pub(super) fn must_call(&self, now: Moment) -> bool {
        let is_listed = self.pending.map_or(self.listed, |pending| pending.wants_turn);
        // If that call fails and a later one does not, the next holder would never hear what it told.
        let must_leave =
            is_listed && !self.wants_turn() && !self.is_telling && self.retry_at <= now;
        let may_call = self.pending.is_none() || self.has_untold_hold;
        must_leave || (may_call && self.next_call().is_some_and(|due| due <= now))
    }

    /// When the store should next be called, if no call is pending.
    fn next_call(&self) -> Option<Moment> {
        let heard = self.heard.unwrap_or(Moment::START);
        let due = match self.claim {
            _ if self.has_untold_hold => Moment::START,
            Claim::Holding { asked, .. } => asked + RENEW,
            Claim::Waiting { since, gap } => {
                heard + (gap / 4).max((heard - since) / 8).clamp(MIN_POLL, MAX_POLL)
            }
            Claim::None if self.has_untold_traffic => Moment::START,
            Claim::None if self.connecting => heard + REFRESH,
            Claim::None => return None,
        };
        let due = if self.connecting { due.min(heard + REFRESH) } else { due };
        Some(due.max(self.retry_at))
    }

    /// Begins `call`. Returns what the store has not heard yet, of our traffic and of the budget's
    /// `rates` and `hold`.
    pub(super) fn begin_call(
        &mut self,
        call: Pending,
        rates: Vec<(Duration, Duration)>,
        hold: (Duration, Wait),
    ) -> Facts {
        debug_assert!(self.pending.is_none(), "the last call has not been counted out");
        self.pending = Some(call);
        self.is_telling = self.has_untold_traffic || self.has_untold_hold;
        let mut facts = Facts::default();
        if std::mem::take(&mut self.has_untold_traffic) {
            facts.answered = self.own_answer.map(|at| call.asked - at);
            facts.sent = self.own_send.map(|at| call.asked - at);
            facts.rates = rates;
        }
        if std::mem::take(&mut self.has_untold_hold) {
            facts.hold = Some(hold);
        }
        facts
    }

    pub(super) fn put_off_call(&mut self, time: Duration) {
        if let Some(call) = &mut self.pending {
            call.deadline = call.deadline + time;
        }
    }

    pub(super) fn end_call(&mut self) -> Option<Pending> {
        self.is_telling = false;
        self.pending.take()
    }

    /// Takes in the `reply` to `call`. Returns whether unwritten permits must be taken back.
    pub(super) fn hear(&mut self, call: &Pending, reply: &Reply, now: Moment) -> bool {
        let Facts { answered, sent, hold, .. } = reply.facts;
        let others_last = answered.into_iter().chain(sent).min().map(|ago| now.earlier_by(ago));
        // What others have sent matters only to permits under a pause or a rate.
        let is_news = self.knows != reply.version && others_last.is_some() && !self.open.is_empty();
        self.foreign_answer = self.foreign_answer.max(others_last);
        // An answer that lay unread while we did not run is old news.
        let asked = call.asked;
        self.heard = Some(if now - asked > PATIENCE { asked } else { now });
        (self.knows, self.listed) = (reply.version, call.wants_turn);
        self.claim = match (reply.standing, self.claim) {
            (_, Claim::None)
            | (Standing::Bystander, _)
            | (Standing::Waiter, Claim::Waiting { .. }) => self.claim,
            (Standing::Waiter, _) => Claim::Waiting { since: now, gap: Duration::ZERO },
            (Standing::Holder { contended }, Claim::Holding { keep_until, used, .. }) => {
                Claim::Holding { asked, keep_until, used, contended }
            }
            (Standing::Holder { contended }, Claim::Waiting { .. }) => {
                let used = !self.open.is_empty();
                Claim::Holding { asked, keep_until: now + RENEW, used, contended }
            }
        };
        is_news || hold.is_some() || reply.standing == Standing::Waiter
    }

    /// A call has failed, so the store may have forgotten all that it was told.
    pub(super) fn fail(&mut self, held_until: Moment, now: Moment) {
        (self.retry_at, self.listed) = (now + RENEW, false);
        self.has_untold_traffic = self.own_answer.or(self.own_send).is_some();
        self.has_untold_hold = held_until > now;
    }

    /// Thousands of connections may hang at once. While one that `lingers` has the turn, its renewals
    /// bring news enough.
    pub(super) fn timer_fired(&mut self, has_unwritten_permit: bool, lingers: bool) {
        let is_renewed = lingers && matches!(self.claim, Claim::Holding { .. });
        (self.timer, self.connecting) = (None, has_unwritten_permit && !is_renewed);
    }

    /// Moves the [timer](Self::timer) to the next call or the end of the turn.
    pub(super) fn reset_timer(&mut self) {
        let call = self.pending.map(|pending| pending.deadline).or(self.next_call());
        let end = match self.claim {
            Claim::Holding { asked, keep_until, .. } if self.open.is_empty() => {
                Some(keep_until.min(asked + VALID))
            }
            Claim::Holding { asked, .. } => Some(asked + VALID),
            _ => None,
        };
        self.timer = call.into_iter().chain(end).min();
    }
}

#[cfg(test)]
mod tests;

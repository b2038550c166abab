//! The arithmetic of turns: pauses, rates, slots, holds and quotas.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::PermitId;
use super::address::Terms;
use super::site::{Profile, SiteKey};
use crate::{Moment, Rate, Wait};

/// When a request may go. Of two turns, the greater is the one that satisfies both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Turn {
    At(Moment, Wait),
    /// Not before some try has got further.
    Blocked,
}

impl Turn {
    pub const FREE: Self = Self::At(Moment::START, Wait::Event);

    pub fn has_come(self, now: Moment) -> bool {
        matches!(self, Self::At(at, _) if at <= now)
    }
}

/// Keeps a pause. It runs from the first byte of the last answer, which proves that the request
/// had arrived; so under a pause, one request at most awaits its answer.
#[derive(Debug)]
pub(super) struct Pace {
    last_answer: Option<Moment>,
    /// Permits whose tries have had no byte of an answer, written or not.
    unanswered: usize,
    /// The pause of the last permit. While that try is unanswered, nothing may overtake it.
    last_pause: Duration,
}

impl Pace {
    pub fn after(last_answer: Option<Moment>) -> Self {
        Self { last_answer, unanswered: 0, last_pause: Duration::ZERO }
    }

    pub fn turn(&self, pause: Duration, reason: Wait) -> Turn {
        if self.unanswered > 0 && !(pause.is_zero() && self.last_pause.is_zero()) {
            return Turn::Blocked;
        }
        self.last_answer.map_or(Turn::FREE, |answer| Turn::At(answer + pause, reason))
    }

    pub fn take(&mut self, pause: Duration) {
        self.unanswered += 1;
        self.last_pause = pause;
    }

    /// A try was answered or closed `at` this moment, or ended without touching the site.
    pub fn settle(&mut self, at: Option<Moment>) {
        self.unanswered -= 1;
        self.last_answer = self.last_answer.max(at);
    }

    /// Takes in an answer that another process got.
    pub fn hear(&mut self, answer: Option<Moment>) {
        self.last_answer = self.last_answer.max(answer);
    }

    pub fn unanswered(&self) -> usize {
        self.unanswered
    }

    pub fn last_answer(&self) -> Option<Moment> {
        self.last_answer
    }

    pub fn rested_at(&self, pause: Duration) -> Moment {
        self.last_answer.map_or(Moment::START, |answer| answer + pause.max(self.last_pause))
    }
}

/// A token bucket, kept as the moment at which it will be full again.
#[derive(Clone, Copy, Debug, Default)]
struct Bucket {
    full_at: Moment,
}

impl Bucket {
    /// A rate is charged at the write, which a slow handshake can put off. So a token is kept back
    /// for each of the `unwritten` permits.
    fn turn(self, rate: &Rate, unwritten: usize) -> Turn {
        let reserved = u32::try_from(unwritten).unwrap_or(u32::MAX);
        let Some(spare) = (rate.burst.get() - 1).checked_sub(reserved) else {
            return Turn::Blocked;
        };
        Turn::At(self.full_at.earlier_by(rate.interval().saturating_mul(spare)), Wait::Rate)
    }

    fn charge(&mut self, rate: &Rate, now: Moment) {
        self.full_at = self.full_at.max(now) + rate.interval();
    }
}

/// What a server said is left of its quota, less what has been permitted since.
#[derive(Clone, Copy, Debug)]
struct Quota {
    left: i64,
    renewed_at: Moment,
    heard_at: Moment,
    /// Nothing was left even then.
    was_spent: bool,
}

/// The limits that one host, or one group of hosts, draws on.
#[derive(Debug)]
pub(super) struct Budget {
    pub name: Arc<str>,
    pub shared: bool,
    pub one_site: bool,
    pub members: usize,
    /// If shared, the members that are ready by their own lights. Only the first has a timer, so a
    /// turn costs the same however many hosts share it.
    pub line: VecDeque<SiteKey>,
    pub in_flight: usize,
    pub unwritten: Vec<PermitId>,
    pub pace: Pace,
    pub share: Option<Box<super::sharing::Share>>,
    profile: Arc<Profile>,
    buckets: Vec<Bucket>,
    hold: (Moment, Wait),
    quota: Option<Box<Quota>>,
}

impl Budget {
    pub fn new(
        name: Arc<str>,
        shared: bool,
        profile: Arc<Profile>,
        last_answer: Option<Moment>,
    ) -> Self {
        Self {
            name,
            shared,
            one_site: false,
            members: 0,
            line: VecDeque::new(),
            in_flight: 0,
            unwritten: Vec::new(),
            pace: Pace::after(last_answer),
            share: None,
            buckets: vec![Bucket::default(); profile.limits.rates().len()],
            profile,
            hold: (Moment::START, Wait::Event),
            quota: None,
        }
    }

    pub fn per_host(&self) -> usize {
        self.profile.limits.per_host()
    }

    pub fn is_full(&self) -> bool {
        self.in_flight >= self.per_host()
    }

    /// The most that it allows at any time, under this `pause`.
    pub fn terms(&self, pause: Duration) -> Terms {
        let rate = self.profile.limits.rates().iter().min_by_key(|rate| rate.interval());
        Terms {
            in_flight: self.per_host(),
            interval: match rate {
                Some(rate) if pause.is_zero() || rate.burst.get() == 1 => {
                    rate.interval().max(pause)
                }
                _ => pause,
            },
            burst: rate.filter(|_| pause.is_zero()).map_or(1, |rate| rate.burst.get()),
        }
    }

    pub fn turn(&self, pause: Duration, reason: Wait, now: Moment) -> Turn {
        let limits = &self.profile.limits;
        if self.is_full() {
            return Turn::Blocked;
        }
        let rates = limits.rates().iter().zip(&self.buckets);
        let rates = rates.map(|(rate, bucket)| bucket.turn(rate, self.unwritten.len()));
        let limiter =
            limits.limiter.iter().map(|limiter| match limiter.next_turn(&self.name, now) {
                Some(at) => Turn::At(at, Wait::Limiter),
                None if self.in_flight > 0 => Turn::Blocked,
                // No request of ours will end and wake us, so ask again.
                None => Turn::At(now + Duration::from_millis(100), Wait::Limiter),
            });
        let (until, why) = self.held();
        rates
            .chain(limiter)
            .fold(self.pace.turn(pause, reason).max(Turn::At(until, why)), Turn::max)
    }

    pub fn intervals(&self) -> impl Iterator<Item = Duration> {
        self.profile.limits.rates().iter().map(Rate::interval)
    }

    /// The time from one request to the next in the long run, and what decides it.
    pub fn spacing(
        &self,
        (pause, reason): (Duration, Wait),
        latency: Duration,
    ) -> (Duration, Wait) {
        let slots = u32::try_from(self.profile.limits.per_host()).unwrap_or(u32::MAX);
        let own = match pause {
            Duration::ZERO => (latency / slots, Wait::Event),
            _ => (pause.saturating_add(latency), reason),
        };
        self.intervals().map(|interval| (interval, Wait::Rate)).fold(own, Ord::max)
    }

    /// Each rate's interval, and the time until its bucket is full.
    pub fn rates_left(&self, now: Moment) -> Vec<(Duration, Duration)> {
        self.intervals()
            .zip(&self.buckets)
            .map(|(interval, bucket)| (interval, bucket.full_at - now))
            .collect()
    }

    /// Takes in another process's last write, and its `rates_left`. A bucket that it did not keep
    /// may have been empty then.
    pub fn hear_rates(&mut self, sent: Moment, left: &[(Duration, Duration)], now: Moment) {
        for (rate, bucket) in self.profile.limits.rates().iter().zip(&mut self.buckets) {
            let kept = left.iter().find(|(interval, _)| *interval == rate.interval());
            let full_at = kept
                .map_or(sent + rate.interval().saturating_mul(rate.burst.get()), |&(_, left)| {
                    now + left
                });
            bucket.full_at = bucket.full_at.max(full_at);
        }
    }

    /// Until when the server has told us to stay away, and how.
    pub fn held(&self) -> (Moment, Wait) {
        match &self.quota {
            Some(quota) if quota.left <= 0 => self.hold.max((quota.renewed_at, Wait::Quota)),
            _ => self.hold,
        }
    }

    pub fn hold(&mut self, until: Moment, reason: Wait) {
        self.hold = self.hold.max((until, reason));
    }

    /// Takes in a quota from the answer to a permit of `granted`. Returns whether more has been
    /// permitted than it allows.
    pub fn hear_quota(
        &mut self,
        remaining: u32,
        renewed_at: Moment,
        granted: Moment,
        now: Moment,
    ) -> bool {
        let (mut left, mut renewed_at) =
            (i64::from(remaining) - self.pace.unanswered as i64, renewed_at);
        // An answer that overlapped the last one may be the older of the two. A spent quota has
        // let nothing go since, so it shows an overlap even where the clock cannot.
        let overlapped = |known: &Quota| granted < known.heard_at || known.was_spent;
        if let Some(known) =
            self.quota.as_ref().filter(|known| overlapped(known) && now < known.renewed_at)
        {
            (left, renewed_at) = (left.min(known.left), renewed_at.max(known.renewed_at));
        }
        self.quota =
            Some(Box::new(Quota { left, renewed_at, heard_at: now, was_spent: left <= 0 }));
        left < 0
    }

    pub fn take(&mut self, permit: PermitId, pause: Duration, now: Moment) {
        self.in_flight += 1;
        self.unwritten.push(permit);
        self.pace.take(pause);
        if let Some(quota) = &mut self.quota {
            quota.left -= 1;
        }
        if let Some(limiter) = &self.profile.limits.limiter {
            limiter.taken(&self.name, now);
        }
    }

    pub fn written(&mut self, permit: PermitId, now: Moment) {
        self.unwritten.retain(|&other| other != permit);
        for (rate, bucket) in self.profile.limits.rates().iter().zip(&mut self.buckets) {
            bucket.charge(rate, now);
        }
    }

    /// A permit ended with nothing written.
    pub fn unused(&mut self, permit: PermitId) {
        self.unwritten.retain(|&other| other != permit);
        if let Some(quota) = &mut self.quota {
            quota.left += 1;
        }
    }

    pub fn release(&mut self, now: Moment) {
        self.in_flight -= 1;
        if let Some(limiter) = &self.profile.limits.limiter {
            limiter.released(&self.name, now);
        }
    }

    /// When forgetting this budget can no longer let a request go early.
    pub fn rested_at(&self) -> Moment {
        let buckets = self.buckets.iter().map(|bucket| bucket.full_at);
        buckets.fold(self.pace.rested_at(Duration::ZERO).max(self.held().0), Moment::max)
    }
}

//! How a site is doing: resting one that keeps failing, and the adaptive pause.
//!
//! ```text
//! Up --five requests in a row fail--> Resting --the last probe fails--> Down
//!  ^                                   |   ^                              |
//!  +------- any good answer -----------+   +--- one more probe, later ----+
//! ```

use std::fmt::Display;
use std::time::Duration;

use super::budget::Turn;
use super::job::Slot;
use super::site::SiteKey;
use super::{PermitId, Politeness};
use crate::{Failure, FailureKind, Moment, Now, Settings, Wait};

/// The number of different requests that must fail in a row before a site is rested.
const FAILURES_TO_REST: usize = 5;
/// The number of rests, each as long as that step of the back-off and each followed by one probe.
const PROBES: u32 = 4;
/// The adaptive pause after a first error, and the most that it can be.
const STRAIN: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(60));

#[derive(Debug, Default)]
pub(super) struct Health {
    /// The jobs that have failed since the last good answer.
    failing: Vec<u64>,
    rest: Option<Box<Rest>>,
    /// A moving average of the time to the first byte.
    latency: Duration,
    /// Doubles with each error and fades with each good answer.
    strain: Duration,
}

#[derive(Debug)]
struct Rest {
    until: Moment,
    failed_probes: u32,
    /// A probe has been put at the front of the queue.
    picked: bool,
    probe: Option<PermitId>,
    last_error: String,
}

impl Health {
    pub fn turn(&self) -> Turn {
        match &self.rest {
            None => Turn::FREE,
            Some(rest) if rest.probe.is_some() => Turn::Blocked,
            Some(rest) => Turn::At(rest.until, Wait::Rest),
        }
    }

    /// The failure for any request to the site, while it is down.
    pub fn down(&self, now: Now) -> Option<Failure> {
        let rest = self
            .rest
            .as_ref()
            .filter(|rest| rest.failed_probes >= PROBES && now.mono < rest.until)?;
        let message = format!(
            "the site kept failing after {PROBES} rests ({}); try again later",
            rest.last_error
        );
        Some(Failure {
            retry_at: Some(now.wall_at(rest.until)),
            ..Failure::new(FailureKind::SiteDown, message)
        })
    }

    pub fn take(&mut self, permit: PermitId) {
        if let Some(rest) = &mut self.rest {
            rest.probe = Some(permit);
        }
    }

    pub fn release(&mut self, permit: PermitId) {
        if let Some(rest) = &mut self.rest {
            rest.probe.take_if(|probe| *probe == permit);
        }
    }

    pub fn measure(&mut self, latency: Duration) {
        // Quick to see a site slow down, and slow to trust that it has recovered.
        let parts = match self.latency {
            Duration::ZERO => 1,
            average if latency > average => 2,
            _ => 4,
        };
        self.latency = (self.latency * (parts - 1) + latency) / parts;
    }

    /// A pause that leaves the site idle for twice as long as it works for us, and longer after errors.
    pub fn pause(&self) -> Duration {
        (self.latency * 2).max(self.strain).min(STRAIN.1)
    }

    pub fn latency(&self) -> Duration {
        self.latency
    }

    pub fn rested_at(&self) -> Moment {
        self.rest.as_ref().map_or(Moment::START, |rest| rest.until)
    }

    fn recover(&mut self) {
        self.failing.clear();
        self.rest = None;
        self.strain = self.strain * 3 / 4;
    }

    /// Notes a transient failure, and returns whether a rest begins.
    fn suffer(&mut self, ailment: &Ailment, settings: &Settings, now: Moment) -> bool {
        self.strain = (self.strain.max(ailment.pause) * 2).clamp(STRAIN.0, STRAIN.1);
        let failed_probes = match &self.rest {
            Some(rest) if rest.probe == Some(ailment.permit) => rest.failed_probes + 1,
            // It was already in flight when the rest began.
            Some(_) => return false,
            None => {
                if !self.failing.contains(&ailment.job) {
                    self.failing.push(ailment.job);
                }
                if self.failing.len() < FAILURES_TO_REST {
                    return false;
                }
                0
            }
        };
        let until = match ailment.not_before {
            _ if failed_probes >= PROBES => {
                now + settings.max_backoff().max(settings.backoff(PROBES))
            }
            Some((until, Wait::RetryAfter)) => until,
            _ => now + settings.backoff(failed_probes + 1),
        };
        let last_error = ailment.error.to_string();
        self.rest =
            Some(Box::new(Rest { until, failed_probes, picked: false, probe: None, last_error }));
        true
    }
}

struct Ailment<'a> {
    job: u64,
    permit: PermitId,
    error: &'a dyn Display,
    not_before: Option<(Moment, Wait)>,
    pause: Duration,
}

/// A transient failure, and the hold that came with it.
type Illness<'a> = (&'a dyn Display, Option<(Moment, Wait)>);

impl Politeness {
    /// Notes how a try went: with this `illness`, or with a sign of life.
    pub(super) fn note_health(&mut self, slot: Slot, permit: PermitId, illness: Option<Illness>) {
        let job = &self.jobs[slot];
        let key = job.site;
        let site = &mut self.sites[key];
        let Some((error, not_before)) = illness else {
            site.health.recover();
            return self.touch(key);
        };
        site.tally.failed_tries += 1;
        let ailment = Ailment {
            job: job.birth,
            permit,
            error,
            not_before,
            pause: site.profile.pause(&job.settings).min(STRAIN.1),
        };
        if site.health.suffer(&ailment, &job.settings, self.now.mono) {
            self.withdraw_unwritten(key);
        }
    }

    /// When a rest is over, brings the last in the queue to the front. The first ones have just
    /// failed, and a few broken pages in a row should not condemn a whole site.
    pub(super) fn pick_probe(&mut self, key: SiteKey) {
        let site = &mut self.sites[key];
        if let Some(rest) = &mut site.health.rest
            && rest.until <= self.now.mono
            && !std::mem::replace(&mut rest.picked, true)
            && let Some(last) = site.queue.pop_back()
        {
            site.queue.push_front(last);
        }
    }
}

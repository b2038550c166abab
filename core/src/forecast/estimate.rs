//! The time that a run has left, from each site's pace and the work that waits for it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::time::Duration;

use crate::hosts::twin_of;
use crate::{Moment, SiteStatus, Wait};

/// How long the known work will take if nothing more fails. Bursts are not counted on.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Estimate {
    /// The time until the last site is done.
    pub time: Duration,
    /// How many sites have work left.
    pub sites: usize,
    /// The sites that will end last, the last first.
    pub slowest: Vec<Straggler>,
}

/// A site with work left.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Straggler {
    /// How it stands.
    pub status: SiteStatus,
    /// Its requests, inside the door and outside.
    pub left: u64,
    /// The time until it is done.
    pub time: Duration,
    /// What it is waiting for, and how much longer, if that is more than its usual pace.
    pub hold: Option<(Duration, Wait)>,
}

fn times(each: Duration, count: u64) -> Duration {
    each.saturating_mul(u32::try_from(count).unwrap_or(u32::MAX))
}

impl Estimate {
    /// Takes each site with the number of its requests that wait outside the door, and the door's
    /// [slots](crate::Config::slots). Keeps the `slowest` few.
    pub fn new(
        sites: impl IntoIterator<Item = (SiteStatus, u64)>,
        concurrency: NonZeroUsize,
        now: Moment,
        slowest: usize,
    ) -> Self {
        let mut groups = BTreeMap::<_, Duration>::new();
        let mut addresses = BTreeMap::<_, Duration>::new();
        let mut in_slots = Duration::ZERO;
        let mut busy = Vec::new();
        for (mut status, outside) in sites {
            let left = status.unfinished as u64 + outside;
            if left == 0 {
                continue;
            }
            if let Some((name, spacing)) = &status.group {
                let time = groups.entry(name.clone()).or_default();
                *time = time.saturating_add(times(*spacing, left));
            }
            if let Some(spacing) = status.address_spacing {
                let time = addresses.entry(status.address).or_default();
                *time = time.saturating_add(times(spacing, left));
            }
            in_slots = in_slots.saturating_add(times(status.latency, left));
            // What has taken long is likely to take as long again, and so are those behind it.
            if status.waited > status.spacing.0.max(status.latency) {
                status.spacing = (status.waited, Wait::Event);
            }
            let turn = status.next_turn.map(|(at, reason)| (at - now, reason));
            let first = turn.map_or(status.latency.max(status.waited), |(wait, _)| wait);
            let time = first.saturating_add(times(status.spacing.0, left - 1));
            let usual = [
                Wait::Event,
                Wait::Pause,
                Wait::CrawlDelay,
                Wait::Adaptive,
                Wait::Rate,
                Wait::Address,
            ];
            let hold = turn.filter(|(wait, reason)| !wait.is_zero() && !usual.contains(reason));
            busy.push(Straggler { status, left, time, hold });
        }
        let paces = busy.iter().map(|it| (it.status.site.clone(), (it.status.pause, it.left)));
        let paces = BTreeMap::from_iter(paces);
        for site in &mut busy {
            // The two names take turns at the shorter of their pauses, until one has no more work.
            if let Some(&(pause, left)) = paces.get(&*twin_of(&site.status.site)) {
                let turns = site.left + left.min(site.left);
                site.time = site.time.max(times(pause.min(site.status.pause), turns));
            }
            let group = site.status.group.as_ref().map(|(name, _)| groups[name]);
            site.time = site.time.max(group.unwrap_or_default());
            let address =
                site.status.address_spacing.map(|each| (each, addresses[&site.status.address]));
            if let Some((each, all)) = address.filter(|(_, all)| *all > site.time) {
                (site.time, site.status.spacing) = (all, (each, Wait::Address));
            }
        }
        let sites = busy.len();
        // By whole seconds, so that equals do not swap places from one moment to the next.
        let rank = |site: &Straggler| (Reverse(site.time.as_secs()), site.status.site.clone());
        let last = busy.iter().map(|site| site.time).max().unwrap_or_default();
        if sites > slowest {
            busy.select_nth_unstable_by_key(slowest, rank);
            busy.truncate(slowest);
        }
        busy.sort_by_key(rank);
        let slots = u32::try_from(concurrency.get()).unwrap_or(u32::MAX);
        Self { time: last.max(in_slots / slots), sites, slowest: busy }
    }
}

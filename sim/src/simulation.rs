//! What all the actors of one run share: the record and the dice.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::time::{Duration, SystemTime};

use fastrand::Rng;

use crate::{Fault, Seen, Trace, Weather, World};

/// What a run leaves behind.
#[derive(Clone, Debug, PartialEq)]
pub struct Recording {
    /// What was seen.
    pub trace: Trace,
    /// How often each fault struck.
    pub fired: BTreeMap<Fault, u64>,
}

/// What a fault strikes.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "turmoil"), allow(dead_code))]
pub enum Target<'a> {
    Request(u64),
    Connection(u64),
    Exchange(u64),
    Host(&'a str),
    Machine(IpAddr),
    Caller,
    Fetcher,
    Cache,
    Job,
    Store,
}

impl fmt::Display for Target<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Request(id) => write!(f, "r{id}"),
            Self::Connection(id) => write!(f, "c{id}"),
            Self::Exchange(id) => write!(f, "x{id}"),
            Self::Host(name) => f.write_str(name),
            Self::Machine(address) => address.fmt(f),
            Self::Caller => f.write_str("caller"),
            Self::Fetcher => f.write_str("sender"),
            Self::Cache => f.write_str("cache"),
            Self::Job => f.write_str("job"),
            Self::Store => f.write_str("store"),
        }
    }
}

/// The wall time at which every run starts.
pub fn epoch() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000)
}

/// More events than this in one instant are a loop that makes no progress.
const MOST_AT_ONCE: usize = 200_000;

pub struct Simulation {
    pub run: Recording,
    pub rng: Rng,
    pub weather: Weather,
    /// The time of whoever is acting.
    pub now: Duration,
    serial: u64,
}

impl Simulation {
    pub fn new(world: &World) -> Self {
        let mut trace = Trace::new(world.terms.clone());
        if let Some(outage) = &world.web.outage {
            trace.record(outage.start, Seen::CutOff(outage.end));
        }
        Self {
            run: Recording { trace, fired: BTreeMap::new() },
            rng: Rng::with_seed(!world.seed),
            weather: world.weather.clone(),
            now: Duration::ZERO,
            serial: 0,
        }
    }

    pub fn see(&mut self, seen: Seen) {
        let earlier = self.run.trace.events.iter().nth_back(MOST_AT_ONCE);
        assert!(earlier.is_none_or(|(time, _)| *time < self.now), "time stands still: {seen}");
        self.run.trace.record(self.now, seen);
    }

    /// Whether `fault` strikes at this opportunity. If so, the caller must make it happen.
    pub fn strikes(&mut self, fault: Fault, target: Target) -> bool {
        let odds = self.weather.odds.get(&fault).filter(|_| self.now < self.weather.until);
        let strikes = odds.is_some_and(|odds| self.rng.f32() < *odds);
        if strikes {
            *self.run.fired.entry(fault).or_default() += 1;
            self.see(Seen::Struck(target.to_string(), fault.describe()));
        }
        strikes
    }

    /// A time of up to so many ticks if `fault` strikes, or else none.
    pub fn delay(&mut self, fault: Fault, target: Target, most: u64) -> Duration {
        if self.strikes(fault, target) {
            crate::world::ticks(&mut self.rng, 0, most)
        } else {
            Duration::ZERO
        }
    }

    /// A number that nothing else in the run has.
    pub fn serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }
}

/// Things to do, by time and then in the order in which they were added.
pub struct Agenda<T> {
    items: BTreeMap<(Duration, u64), T>,
    added: u64,
}

impl<T> Agenda<T> {
    pub fn new() -> Self {
        Self { items: BTreeMap::new(), added: 0 }
    }

    pub fn add(&mut self, time: Duration, item: T) {
        self.added += 1;
        self.items.insert((time, self.added), item);
    }

    pub fn next_time(&self) -> Option<Duration> {
        self.items.first_key_value().map(|((time, _), _)| *time)
    }

    pub fn pop_due(&mut self, now: Duration) -> Option<T> {
        self.items.first_entry().filter(|first| first.key().0 <= now).map(|first| first.remove())
    }
}

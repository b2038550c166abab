//! The store of shared turns, and its faults.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use politeness::Moment;
use politeness::share::{Call, Error, MemoryTurns, Reply, Stamp, StoreClock, TurnStore};

use super::clock::Clock;
use crate::simulation::{Simulation, Target, epoch};
use crate::world::{TICK, pick, ticks};
use crate::{Fault, Seen};

/// The next moment at which the store may be called. Hosts run one after another through each
/// tick, so only by all calling at one point of it do they keep the store's time from going back.
pub fn next_opening(now: Duration) -> Duration {
    TICK * (now.as_millis() / TICK.as_millis() + 1) as u32 + Duration::from_millis(1)
}

pub struct Store {
    turns: MemoryTurns,
    /// What the store's clock shows.
    stamp: Arc<Mutex<Stamp>>,
    clock: Clock,
    /// Every call that it remembers, from which a restart rebuilds it.
    journal: Vec<(Stamp, Call)>,
    restarted: Option<Moment>,
    /// The true time at which it last lost turns: by a restart, or by a clock that was set forward.
    lost: Option<Duration>,
    /// What its clock would show at the start of the run, as it is now set.
    setting: Duration,
    /// The restart that each caller knows of, and what it knows of the clock.
    callers: BTreeMap<u64, (Option<Moment>, StoreClock)>,
    away_until: Duration,
}

impl Store {
    pub fn new(sim: &mut Simulation) -> Self {
        let stamp = Stamp { epoch: 0, now: Moment::START, wall: epoch(), restarted: None };
        let stamp = Arc::new(Mutex::new(stamp));
        Self {
            turns: empty(stamp.clone()),
            stamp,
            clock: Clock::unsteady(sim),
            journal: Vec::new(),
            restarted: None,
            lost: None,
            setting: Duration::from_secs(1_800_000_000),
            callers: BTreeMap::new(),
            away_until: Duration::ZERO,
        }
    }

    /// The answer to a call, unless that is lost.
    pub fn answer(
        &mut self,
        sim: &mut Simulation,
        process: u64,
        call: Call,
    ) -> Option<Result<Reply, Error>> {
        if sim.strikes(Fault::StoreClockJump, Target::Store) {
            sim.see(Seen::SharingFaltered);
            let far = pick(&mut sim.rng, &[10, 100, 36_000]);
            let setting = self.setting + ticks(&mut sim.rng, 0, 2 * far) - TICK * far as u32;
            if setting > std::mem::replace(&mut self.setting, setting) {
                self.lost = Some(sim.now);
            }
        }
        // Callers compare it with a clock that has the same drift, since a real one has next to none.
        let steady = self.clock.at(sim.now) - Moment::START;
        let time = self.setting + steady;
        let now = Moment::after(time);
        if sim.strikes(Fault::StoreOutage, Target::Store) {
            self.away_until = sim.now + ticks(&mut sim.rng, 1, 30);
        } else if sim.strikes(Fault::StoreRestart, Target::Store) {
            sim.see(Seen::SharingFaltered);
            self.lost = Some(sim.now);
            self.restart(sim.rng.usize(..=self.journal.len()), now);
        }
        let stamp = (sim.now >= self.away_until).then(|| {
            let is_new = !self.callers.contains_key(&call.caller);
            if let Some(lost) = self.lost.filter(|_| is_new) {
                sim.see(Seen::Newcomer(process, lost));
            }
            let (told, clock) = self.callers.entry(call.caller).or_default();
            if std::mem::replace(told, self.restarted) != self.restarted {
                clock.set_start(self.restarted.filter(|&start| start <= now));
                is_new.then_some(())?;
            }
            clock.stamp(time, steady..=steady)
        });
        let Some(stamp) = stamp.flatten() else {
            sim.see(Seen::SharingFaltered);
            return Some(Err(Error::Away("the connection was reset, or the clock set".into())));
        };
        let reply = self.apply(stamp, call);
        if sim.strikes(Fault::LostStoreReply, Target::Store) {
            sim.see(Seen::SharingFaltered);
            return None;
        }
        Some(reply)
    }

    /// Comes back with only the first `kept` calls.
    fn restart(&mut self, kept: usize, now: Moment) {
        (self.turns, self.restarted) = (empty(self.stamp.clone()), Some(now));
        for (stamp, call) in std::mem::take(&mut self.journal).into_iter().take(kept) {
            _ = self.apply(stamp, call);
        }
    }

    fn apply(&mut self, stamp: Stamp, call: Call) -> Result<Reply, Error> {
        *self.stamp.lock().expect("one thread") = stamp;
        let mut replies = self.turns.exchange(std::slice::from_ref(&call))?;
        self.journal.push((stamp, call));
        Ok(replies.remove(0))
    }
}

fn empty(stamp: Arc<Mutex<Stamp>>) -> MemoryTurns {
    MemoryTurns::new(move || *stamp.lock().expect("one thread"))
}

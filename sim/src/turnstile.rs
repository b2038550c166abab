//! A limiter of the caller's own, which notes each call that it gets.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use politeness::{Limiter, Moment};

use crate::world::TICK;
use crate::{OwnLimit, Seen};

/// It names no turn that is further off than this, so the door has to ask again by itself.
const FORESIGHT: Duration = TICK.saturating_mul(5);

#[derive(Debug)]
pub struct Turnstile {
    limit: OwnLimit,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    /// Each site's next turn, and the slots that it holds.
    sites: BTreeMap<String, (Moment, usize)>,
    calls: Vec<Seen>,
}

impl Turnstile {
    pub fn new(limit: OwnLimit) -> Self {
        Self { limit, state: Mutex::default() }
    }

    /// The calls since this was last asked.
    pub fn calls(&self) -> Vec<Seen> {
        std::mem::take(&mut self.state().calls)
    }

    pub fn is_idle(&self) -> bool {
        self.state().sites.values().all(|(_, held)| *held == 0)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("nothing panics under the lock")
    }
}

impl Limiter for Turnstile {
    fn next_turn(&self, site: &str, now: Moment) -> Option<Moment> {
        let (turn, held) = self.state().sites.get(site).copied().unwrap_or((now, 0));
        (held < self.limit.slots && turn <= now + FORESIGHT).then_some(turn)
    }

    fn taken(&self, site: &str, now: Moment) {
        let mut state = self.state();
        let (turn, held) = state.sites.entry(site.into()).or_insert((now, 0));
        (*turn, *held) = (now + self.limit.gap, *held + 1);
        state.calls.push(Seen::Taken(site.into()));
    }

    fn released(&self, site: &str, _: Moment) {
        let mut state = self.state();
        state.sites.entry(site.into()).and_modify(|(_, held)| *held = held.saturating_sub(1));
        state.calls.push(Seen::Released(site.into()));
    }
}

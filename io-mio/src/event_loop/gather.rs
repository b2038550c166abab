//! Lets work for another thread pile up a little, since waking that thread costs more than one item does.

use std::time::Duration;

use politeness::Moment;

/// How much may gather, and for how long. Nothing waits unless more is on its way.
#[derive(Clone, Copy)]
pub(super) struct Linger {
    pub items: usize,
    pub bytes: usize,
    pub time: Duration,
}

pub(super) struct Gathered<T> {
    linger: Linger,
    items: Vec<T>,
    bytes: usize,
    due: Option<Moment>,
}

/// The end of a round of the loop.
#[derive(Clone, Copy)]
pub(super) struct Round {
    pub now: Moment,
    /// Tries are in flight.
    pub expects_more: bool,
}

impl<T> Gathered<T> {
    pub fn new(linger: Linger) -> Self {
        Self { linger, items: Vec::new(), bytes: 0, due: None }
    }

    pub fn push(&mut self, item: T, bytes: usize) {
        self.items.push(item);
        self.bytes += bytes;
    }

    /// Has what is here leave at the end of this round.
    pub fn hurry(&mut self) {
        self.due = Some(Moment::START);
    }

    /// When the loop must come back for what is left here.
    pub fn due(&self) -> Option<Moment> {
        self.due
    }

    /// The items and their bytes, if it is time for them to leave. The caller empties the `Vec`.
    pub fn ripe(&mut self, round: Round) -> Option<(&mut Vec<T>, usize)> {
        let due = self.due.take().unwrap_or(round.now + self.linger.time);
        if self.items.is_empty() {
            return None;
        }
        let has_room = self.items.len() < self.linger.items && self.bytes < self.linger.bytes;
        if round.expects_more && has_room && round.now < due {
            self.due = Some(due);
            return None;
        }
        Some((&mut self.items, std::mem::take(&mut self.bytes)))
    }
}

//! Time as a value: the core is told what time it is and never looks.

use std::ops::{Add, Sub};
use std::time::{Duration, SystemTime};

/// A point on the driver's monotonic clock. Arithmetic saturates, so no wait can overflow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Moment(u64);

impl Moment {
    /// When the clock started.
    pub const START: Self = Self(0);

    /// The moment that lies `elapsed` after [`Moment::START`].
    pub fn after(elapsed: Duration) -> Self {
        Self(u64::try_from(elapsed.as_nanos()).unwrap_or(u64::MAX))
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, wait: Duration) -> Self {
        Self(self.0.saturating_add(Self::after(wait).0))
    }
}

impl Sub for Moment {
    type Output = Duration;

    /// The time since `earlier`, or zero if that is not earlier.
    fn sub(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

/// The present, on both clocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Now {
    /// Governs every wait.
    pub mono: Moment,
    /// Serves only HTTP dates, ages and reports, so it may jump.
    pub wall: SystemTime,
}

impl Now {
    /// The present for a clock that started at `start` and has run for `elapsed`.
    pub fn since(start: SystemTime, elapsed: Duration) -> Self {
        Self { mono: Moment::after(elapsed), wall: start + elapsed }
    }

    /// What the wall clock will show at `later`, if it does not jump.
    pub fn wall_at(self, later: Moment) -> SystemTime {
        self.wall.checked_add(later - self.mono).unwrap_or(self.wall)
    }
}

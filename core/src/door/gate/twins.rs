//! `www.example.org` and `example.org` are nearly always one server, so they keep one pause.
//!
//! That makes them no group: other processes, and the holds that are stored, know each by its own name.

use std::time::Duration;

use crate::Wait;
use crate::door::Politeness;
use crate::door::budget::Turn;
use crate::door::site::SiteKey;

/// How much longer a site waits after its own answer while its twin has work, so that they alternate.
const PRECEDENCE: Duration = Duration::from_millis(1);

impl Politeness {
    /// When a site that has this pause may go, as far as its twin decides. The shorter of their pauses
    /// lies between them, or the name with the longer one would never have a turn.
    pub(super) fn turn_beside_twin(&self, key: SiteKey, (pause, reason): (Duration, Wait)) -> Turn {
        let site = &self.sites[key];
        let Some(twin) = site.twin.map(|twin| &self.sites[twin]) else { return Turn::FREE };
        let common = pause.min(twin.profile.pause(&twin.profile.settings).max(twin.crawl_delay));
        if common.is_zero() {
            return Turn::FREE;
        }
        let precedence = if twin.queue.is_empty() { Duration::ZERO } else { PRECEDENCE };
        twin.pace.turn(common, reason).max(site.pace.turn(common + precedence, reason))
    }
}

//! Turns for the doors of one process.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use bytes::Bytes;

use super::{Call, Error, Ledger, Reply, Robots, Stamp, Summary, TurnStore};

/// A [`TurnStore`] in memory. Clones share it. It never prunes.
#[derive(Clone)]
pub struct MemoryTurns {
    clock: Arc<dyn Fn() -> Stamp + Send + Sync>,
    sites: Arc<Mutex<BTreeMap<String, Site>>>,
}

#[derive(Default)]
struct Site {
    ledger: Ledger,
    robots: BTreeMap<String, (Bytes, SystemTime)>,
}

impl MemoryTurns {
    /// An empty store that reads the time from `clock`.
    pub fn new(clock: impl Fn() -> Stamp + Send + Sync + 'static) -> Self {
        Self { clock: Arc::new(clock), sites: Arc::default() }
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<String, Site>> {
        self.sites.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl TurnStore for MemoryTurns {
    fn exchange(&mut self, calls: &[Call]) -> Result<Vec<Reply>, Error> {
        let mut sites = self.lock();
        let stamp = (self.clock)();
        let answer = |call: &Call| {
            let site = sites.entry(call.site.to_string()).or_default();
            let mut reply = site.ledger.answer(stamp, call);
            match &call.robots {
                Some(Robots::Find(origin)) => {
                    reply.robots = site
                        .robots
                        .get(origin)
                        .and_then(|(file, kept)| stamp.dated(file.clone(), *kept));
                }
                Some(Robots::Keep(origin, file)) => {
                    site.robots.insert(origin.clone(), (file.clone(), stamp.wall));
                }
                None => {}
            }
            reply
        };
        Ok(calls.iter().map(answer).collect())
    }

    fn sites(&mut self) -> Result<Vec<(String, Summary)>, Error> {
        let stamp = (self.clock)();
        Ok(self
            .lock()
            .iter()
            .map(|(name, site)| (name.clone(), site.ledger.clone().summary(stamp)))
            .collect())
    }

    fn forget(&mut self, site: &str) -> Result<bool, Error> {
        Ok(self.lock().remove(site).is_some())
    }
}

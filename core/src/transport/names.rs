//! From names to addresses: pins, a bounded cache, and lookups shared between tries.

use std::collections::VecDeque;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use url::Host;

use super::table::Key;
use super::{LookupId, NetAction, Pin};
use crate::Moment;
use crate::hash::{self, Map};

/// The system resolver does not tell an answer's own time to live.
const TIME_TO_LIVE: Duration = Duration::from_secs(60);
const MOST_NAMES: usize = 16_384;

pub(super) struct Names {
    pins: Map<(String, u16), Vec<IpAddr>>,
    known: Map<Arc<str>, Answer>,
    /// Every answer lives equally long, so the oldest is also the first to expire.
    by_age: VecDeque<(Moment, Arc<str>)>,
    joinable: Map<Arc<str>, LookupId>,
    pending: Map<LookupId, Lookup>,
    serial: u64,
}

struct Answer {
    addresses: Vec<IpAddr>,
    until: Moment,
}

struct Lookup {
    name: Arc<str>,
    waiting: Vec<Key>,
}

impl Names {
    pub fn new(pins: Vec<Pin>, seed: u64) -> Self {
        let mut pinned: Map<_, Vec<_>> = hash::map(seed);
        for Pin { host, port, addresses } in pins {
            pinned.entry((bare(&host).to_ascii_lowercase(), port)).or_default().extend(addresses);
        }
        Self {
            pins: pinned,
            known: hash::map(seed),
            by_age: VecDeque::new(),
            joinable: hash::map(seed),
            pending: hash::map(seed),
            serial: 0,
        }
    }

    /// The addresses of `host`, or else the name to look up.
    pub fn find<'a>(
        &self,
        now: Moment,
        host: &Host<&'a str>,
        port: u16,
    ) -> Result<Vec<IpAddr>, &'a str> {
        if !self.pins.is_empty()
            && let Some(pinned) = self.pins.get(&(bare(&host.to_string()).to_owned(), port))
        {
            return Ok(pinned.clone());
        }
        match *host {
            Host::Ipv4(address) => Ok(vec![address.into()]),
            Host::Ipv6(address) => Ok(vec![address.into()]),
            Host::Domain(name) => match self.known.get(name) {
                Some(answer) if now < answer.until => Ok(answer.addresses.clone()),
                _ => Err(name),
            },
        }
    }

    /// Makes `waiter` wait for `name`. Returns the lookup to start, unless one is under way.
    pub fn ask(&mut self, name: &str, waiter: Key) -> Option<NetAction> {
        if let Some(lookup) = self.joinable.get(name).and_then(|id| self.pending.get_mut(id)) {
            lookup.waiting.push(waiter);
            return None;
        }
        self.serial += 1;
        let (id, name) = (LookupId(self.serial), Arc::<str>::from(name));
        self.joinable.insert(name.clone(), id);
        self.pending.insert(id, Lookup { name: name.clone(), waiting: vec![waiter] });
        Some(NetAction::Lookup(id, name))
    }

    /// Ends a lookup, keeps its addresses if it found any, and returns those who waited for it.
    pub fn answer(&mut self, now: Moment, id: LookupId, addresses: &[IpAddr]) -> Vec<Key> {
        let Some(Lookup { name, waiting }) = self.pending.remove(&id) else { return Vec::new() };
        if self.joinable.get(&name) == Some(&id) {
            self.joinable.remove(&name);
        }
        if !addresses.is_empty() {
            self.make_room(now);
            let until = now + TIME_TO_LIVE;
            self.by_age.push_back((until, name.clone()));
            self.known.insert(name, Answer { addresses: addresses.to_vec(), until });
        }
        waiting
    }

    /// Puts the address that won a race first, so that a dead one delays only one connection.
    pub fn prefer(&mut self, host: &Host<&str>, winner: IpAddr) {
        if let Host::Domain(name) = *host
            && let Some(answer) = self.known.get_mut(name)
        {
            answer.addresses.sort_by_key(|&address| address != winner);
        }
    }

    /// Makes the next try ask afresh: the answer led nowhere, or the lookup hangs.
    pub fn forget(&mut self, host: &Host<&str>) {
        if let Host::Domain(name) = *host {
            self.known.remove(name);
            self.joinable.remove(name);
        }
    }

    fn make_room(&mut self, now: Moment) {
        while let Some((until, name)) = self.by_age.front()
            && (*until <= now || self.by_age.len() >= MOST_NAMES)
        {
            if self.known.get(name).is_some_and(|answer| answer.until == *until) {
                self.known.remove(name);
            }
            self.by_age.pop_front();
        }
    }
}

/// A host as certificates and pins spell it: no brackets and no trailing dot.
pub(super) fn bare(host: &str) -> &str {
    host.trim_matches(['[', ']']).trim_end_matches('.')
}

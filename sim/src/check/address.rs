//! The part of Restraint that concerns a server: the sites on it share a limit, and if they all ask
//! for fewer requests, it gets a bounded number of further ones.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv6Addr};
use std::time::Duration;

use super::index::Exchange;
use super::{Findings, Index, pace};
use crate::Seen;
use crate::trace::host;

/// The sites that may refuse in a row, besides those that were in flight at each of five holds.
const MOST_REFUSING: usize = 15;

pub fn check(index: &Index, findings: &mut Findings) {
    let unreached = Vec::from_iter(unreached(index));
    for ((_, address), exchanges) in shared(index) {
        // A try that got no further than its connection may have been the generous one.
        let sites = exchanges.iter().map(|exchange| exchange.site).chain(unreached.iter().copied());
        let in_flight = sites
            .map(|site| index.terms.of(site).in_flight)
            .fold(index.terms.per_address, usize::max);
        pace::in_flight(exchanges.iter().copied(), in_flight, &address.to_string(), findings);
        if let Some(rate) = index.terms.address_rate {
            let all = || index.terms.named.values().chain([&index.terms.general]);
            let pauses = index.fetches.values().filter_map(|fetch| fetch.want.pause);
            let interval = all()
                .map(|it| it.pause)
                .chain(pauses)
                .fold(rate.period / rate.count, Duration::min);
            let bursts = all().flat_map(|it| &it.rates).map(|rate| rate.burst);
            // Those that wait for a socket or a lookup begin late, and so may bunch.
            let burst = bursts.fold(rate.burst, u32::max) + u32::try_from(in_flight).unwrap_or(0);
            beginnings(&exchanges, interval, burst, findings);
        }
        refusals(index, &exchanges, in_flight, findings);
    }
}

/// The sites that were looked up or written to and never reached, so that the trace does not show their address.
fn unreached<'a>(index: &Index<'a>) -> impl Iterator<Item = &'a str> {
    let received = index.exchanges.iter().filter(|it| it.received.is_some());
    let reached = BTreeSet::from_iter(received.map(|it| host(&it.message.url)));
    index.events().filter_map(move |(_, seen)| {
        let name = match seen {
            Seen::LookedUp { host: name, .. } => name.trim_end_matches('.'),
            Seen::Written(_, message) => host(&message.url),
            _ => return None,
        };
        (!reached.contains(name)).then(|| index.terms.site(name))
    })
}

/// The exchanges of each process with each address or IPv6 /64 at which it has asked several hosts.
pub fn shared<'a>(index: &'a Index) -> BTreeMap<(u64, IpAddr), Vec<&'a Exchange<'a>>> {
    let mut servers = BTreeMap::<_, Vec<_>>::new();
    for exchange in &index.exchanges {
        let server = match exchange.address {
            Some(IpAddr::V6(address)) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            Some(address) => address,
            None => continue,
        };
        servers.entry((exchange.process, server)).or_default().push(exchange);
    }
    servers
        .retain(|_, all| all.iter().any(|it| host(&it.message.url) != host(&all[0].message.url)));
    servers
}

fn beginnings(exchanges: &[&Exchange], interval: Duration, burst: u32, findings: &mut Findings) {
    let mut exchanges = exchanges.to_vec();
    exchanges.sort_by_key(|exchange| exchange.began);
    let mut full_at = Duration::ZERO;
    for exchange in exchanges {
        if exchange.began.time + interval * (burst - 1) < full_at {
            let message = format!("{exchange} is over its address's one in {interval:?}");
            return findings.add(exchange.began, message);
        }
        full_at = full_at.max(exchange.began.time) + interval;
    }
}

fn refusals(index: &Index, exchanges: &[&Exchange], in_flight: usize, findings: &mut Findings) {
    let (mut row, mut since) = (BTreeSet::new(), None);
    for exchange in exchanges {
        match exchange.status() {
            Some(429 | 503) => _ = row.insert(exchange.site),
            Some(_) => (row, since) = (BTreeSet::new(), None),
            None => continue,
        }
        let time = exchange.written.time - *since.get_or_insert(exchange.written.time);
        // An address that has been given up is asked again after each longest back-off.
        let periods = time.div_duration_f64(index.terms.max_backoff) as usize;
        if row.len() > MOST_REFUSING + 5 * in_flight + periods * (3 + in_flight) {
            let message =
                format!("{exchange} is to site number {} of a server that refuses all", row.len());
            return findings.add(exchange.written, message);
        }
    }
}

//! Pace: a site never receives two requests less than its pause apart, and rates and concurrency
//! limits hold at the moment of writing. A name with and without `www.` keeps one pause.

use std::collections::BTreeMap;
use std::time::Duration;

use super::index::{Exchange, Fetch};
use super::robots::Known;
use super::{At, Findings, Index, limiter};
use crate::trace::host;
use crate::{Rate, Seen};

/// The shortest stop that can outlast what is left of the lease on a shared turn.
const LAPSE: Duration = Duration::from_secs(3);

pub fn check(index: &Index, findings: &mut Findings) {
    let known = Known::new(index);
    let with_pauses: Vec<_> =
        index.fetches.values().filter(|fetch| fetch.want.pause.is_some()).collect();
    let delay = |exchange: &Exchange| match known.rules(exchange) {
        Some((_, rules)) if index.obeys_robots(exchange) => rules.delay,
        _ => Duration::ZERO,
    };
    for (site, exchanges) in index.sites() {
        let terms = index.terms.of(site);
        gaps(index, &exchanges, "the pause", |_, next| pause(index, &with_pauses, next), findings);

        // Hosts that share a budget do not share a robots.txt, so its delay binds one host.
        let mut hosts = BTreeMap::<_, Vec<_>>::new();
        for exchange in &exchanges {
            hosts.entry(host(&exchange.message.url)).or_default().push(*exchange);
        }
        for exchanges in hosts.values() {
            gaps(index, exchanges, "Crawl-delay", |_, next| delay(next), findings);
        }

        findings.examined += terms.rates.len() * exchanges.len().saturating_sub(1);
        terms.rates.iter().for_each(|limit| rate(index, &exchanges, *limit, findings));
        let slots = index.terms.limiter.map_or(usize::MAX, |limit| limit.slots);
        in_flight(exchanges, terms.in_flight.min(slots), site, findings);
    }
    let mut twins = BTreeMap::<_, Vec<_>>::new();
    for exchange in &index.exchanges {
        twins.entry((exchange.process, exchange.bare_name())).or_default().push(exchange);
    }
    let common = |earlier: &Exchange, next: &Exchange| {
        if host(&earlier.message.url) == host(&next.message.url) {
            return Duration::ZERO;
        }
        // Either may have been sent first, and a request's own pause may be shorter than its site's.
        let own = |it: &Exchange| {
            pause(index, &with_pauses, it).min(index.terms.of(it.site).pause).max(delay(it))
        };
        own(earlier).min(own(next))
    };
    twins
        .values()
        .for_each(|exchanges| gaps(index, exchanges, "the common pause", common, findings));
    in_flight(&index.exchanges, index.terms.concurrency, "all sites", findings);
    if let Some(extra) = index.terms.max_requests.and_then(|most| index.exchanges.get(most)) {
        findings.add(extra.written, format!("{extra} is one more than the run may send"));
    }
    limiter::check(index, findings);
}

/// The user's pause before `exchange`. robots.txt may go at the pace of any request that needs it.
fn pause(index: &Index, with_pauses: &[&Fetch], exchange: &Exchange) -> Duration {
    let general = index.terms.of(exchange.site).pause;
    match index.fetch(exchange) {
        Some(fetch) => fetch.want.pause.unwrap_or(general),
        None => with_pauses
            .iter()
            .filter(|fetch| fetch.wanted < exchange.began)
            .filter_map(|fetch| fetch.want.pause)
            .fold(general, Duration::min),
    }
}

fn gaps(
    index: &Index,
    exchanges: &[&Exchange],
    name: &str,
    least: impl Fn(&Exchange, &Exchange) -> Duration,
    findings: &mut Findings,
) {
    // The promise's stated limit: the network may deliver a request after the sender has given it
    // up. Such a one counts as received when its connection was closed.
    let mut arrivals: Vec<_> = exchanges
        .iter()
        .filter_map(|e| Some((e.received?.min(e.ended.or(e.received)?), *e)))
        .collect();
    arrivals.sort_by_key(|(at, _)| *at);
    for [(before, earlier), (at, next)] in arrivals.array_windows() {
        let (gap, least) = (at.time - before.time, least(earlier, next));
        findings.examined += usize::from(!least.is_zero());
        let is_excused =
            || has_lost_turn(index, earlier, next) || has_lost_turn(index, next, earlier);
        if gap < least && !is_excused() {
            findings.add(*at, format!("{next} came {gap:?} after {earlier}; {name} is {least:?}"));
        }
    }
}

/// The promise's stated limits: the shared turn of `sent` lapsed while its process was frozen in
/// mid-request, or the store forgot it and then met the process of `other` for the first time.
fn has_lost_turn(index: &Index, sent: &Exchange, other: &Exchange) -> bool {
    let is_on_its_way = |at: At| sent.written < at && sent.received.is_some_and(|end| at < end);
    sent.process != other.process
        && index.events().any(|(at, seen)| match *seen {
            Seen::Suspended(process, time) => {
                process == sent.process && time >= LAPSE && is_on_its_way(at)
            }
            // The others hear of the loss as soon as they would of a hold.
            Seen::Newcomer(process, lost) => {
                process == other.process
                    && sent.began.time < lost + index.terms.hold_lag
                    && sent.first_byte.or(sent.ended).is_none_or(|answered| lost < answered.time)
            }
            _ => false,
        })
}

/// A bucket that holds `burst` tokens and starts full.
fn rate(index: &Index, exchanges: &[&Exchange], limit: Rate, findings: &mut Findings) {
    let interval = limit.period / limit.count;
    let mut full_at = Duration::ZERO;
    for exchange in exchanges {
        if exchange.written.time + interval * (limit.burst - 1) < full_at {
            if exchanges.iter().any(|other| has_lost_turn(index, other, exchange)) {
                continue;
            }
            findings.add(exchange.written, format!("{exchange} is over {limit:?}"));
        }
        full_at = full_at.max(exchange.written.time) + interval;
    }
}

pub fn in_flight<'a>(
    exchanges: impl IntoIterator<Item = &'a Exchange<'a>>,
    limit: usize,
    scope: &str,
    findings: &mut Findings,
) {
    let mut ends = Vec::new();
    for exchange in exchanges {
        ends.retain(|end| *end > exchange.written.time);
        if ends.len() >= limit {
            let message = format!("{exchange} joined {} in flight to {scope}", ends.len());
            findings.add(exchange.written, message);
        }
        ends.push(exchange.ended.map_or(Duration::MAX, |at| at.time));
    }
}

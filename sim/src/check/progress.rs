//! Progress: everything finishes, and a site whose turn has come never waits on another site.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::index::Exchange;
use super::robots::Known;
use super::{At, Findings, Index};
use crate::trace::host;
use crate::{CacheMode, End, Seen};

const LONGEST_LOOKUP: Duration = Duration::from_secs(30);
/// How long a failure may wait to be told from an outage.
const LONGEST_DOUBT: Duration = Duration::from_secs(6);

pub fn check(index: &Index, findings: &mut Findings) {
    let stop = first_stop(index);
    let cache_fault = index.events().find(|(_, seen)| **seen == Seen::CacheFailed);
    let cache_failed = |by: At| cache_fault.is_some_and(|(at, _)| at < by);
    for (at, seen) in index.events() {
        let (Seen::Queued(id) | Seen::Wanted(id, _)) = seen else { continue };
        match index
            .fetches
            .get(id)
            .and_then(|fetch| Some((fetch.want.certain, fetch.ends.first()?)))
        {
            None => findings.add(at, format!("r{id} never finished")),
            // A hold from the bad times may outlast them; it names the time to come back.
            Some((true, (at, End::Failure { kind, .. })))
                if kind != "deferred"
                    && kind != "site_down"
                    && !(kind == "login" && is_shut_out(index, *id))
                    && !(kind == "dns" && joined_a_bad_lookup(index, *id, *at)) =>
            {
                findings.add(*at, format!("r{id} failed as {kind}, with nothing in its way"));
            }
            Some((_, (at, End::Failure { kind, .. })))
                if kind == "stopped"
                    && stop.is_none_or(|stop| *at < stop)
                    && !cache_failed(*at) =>
            {
                findings.add(*at, format!("r{id} was stopped for no reason"));
            }
            Some(_) => {}
        }
    }
    findings.examined += index.fetches.len();
    deadlines(index, findings);
    super::suspension::check(index, findings);
    let excuses = Excuses::new(index);
    let known = Known::new(index);
    let own_pause =
        index.fetches.values().filter_map(|fetch| fetch.want.pause).max().unwrap_or_default();
    let on_shared_address = super::address::shared(index).into_values().flatten();
    let on_shared_address = BTreeSet::from_iter(on_shared_address.map(|exchange| exchange.site));
    for (site, mut exchanges) in index.sites() {
        exchanges.sort_by_key(|exchange| exchange.began);
        let terms = index.terms.of(site);
        let intervals = terms.rates.iter().map(|rate| rate.period / rate.count);
        let origins: BTreeSet<_> = exchanges.iter().map(|exchange| &exchange.origin).collect();
        let delays = origins.into_iter().map(|origin| known.longest_delay(origin));
        let gap = index.terms.limiter.map(|limit| limit.gap);
        let longest =
            intervals.chain(delays).chain(gap).fold(terms.pause.max(own_pause), Duration::max);
        if !terms.adaptive && !on_shared_address.contains(site) {
            turns(index, &exchanges, longest + index.terms.lateness, &excuses, findings);
        }
    }
}

/// Whether the site of a request has answered 401 to so many others that it may be left alone.
fn is_shut_out(index: &Index, id: u64) -> bool {
    let site = index.terms.site(host(&index.fetches[&id].want.url));
    let refusals = index.exchanges.iter().filter(|it| it.site == site && it.status() == Some(401));
    BTreeSet::from_iter(refusals.map(|it| it.message.request)).len() >= 5
}

/// Whether a request spent its only try to connect on a lookup from the bad times.
fn joined_a_bad_lookup(index: &Index, id: u64, ended: At) -> bool {
    let fetch = &index.fetches[&id];
    let lookups = index.events().take_while(|(at, _)| *at < ended).filter_map(|(at, seen)| {
        let Seen::LookedUp { host: name, smooth } = seen else { return None };
        (name.trim_end_matches('.') == host(&fetch.want.url)).then_some((at, *smooth))
    });
    index.terms.connect_tries == Some(1)
        && lookups.last().is_some_and(|(began, smooth)| began < fetch.wanted && !smooth)
}

/// A request ends by its deadline, or as soon after it as its process runs.
fn deadlines(index: &Index, findings: &mut Findings) {
    for fetch in index.fetches.values() {
        let (Some(time), Some(&(ended, _))) = (fetch.want.deadline, fetch.ends.first()) else {
            continue;
        };
        // A machine's clock may be a twentieth slow.
        let due =
            index.events().fold(fetch.wanted.time + time * 20 / 19, |due, (at, seen)| match seen {
                Seen::Suspended(_, time) if at < ended => due.max(at.time + *time),
                _ => due,
            });
        if ended.time > due + index.terms.lateness && !index.falters.iter().any(|at| *at < ended) {
            findings.add(ended, format!("r{} outlived its deadline of {time:?}", fetch.id));
        }
    }
}

/// When the caller stopped its flow, or the last request that the run may send was written.
fn first_stop(index: &Index) -> Option<At> {
    let stop = index.events().find(|(_, seen)| **seen == Seen::Stopped).map(|(at, _)| at);
    let spent = index.terms.max_requests.and_then(|most| match most.checked_sub(1) {
        Some(last) => index.exchanges.get(last).map(|exchange| exchange.written),
        None => Some(At::default()),
    });
    stop.into_iter().chain(spent).min()
}

/// A site's next request begins within its own longest wait: until its first trouble, and again once
/// it has served a page since its last.
///
/// In between, the right time depends on back-offs, holds and rests; to work those out would be to
/// write the policy again.
fn turns(
    index: &Index,
    exchanges: &[&Exchange],
    allowed: Duration,
    excuses: &Excuses,
    findings: &mut Findings,
) {
    let first_of_fetch = |exchange: &Exchange| {
        let fetch = index.fetch(exchange).filter(|fetch| fetch.want.cache == CacheMode::Off)?;
        (index.exchanges_of(fetch)[0].id == exchange.id).then_some(fetch.wanted)
    };
    let (mut free_since, mut targets) = (At::default(), BTreeSet::new());
    // The end of the last exchange that went wrong, and the last that brought a page.
    let (mut trouble, mut served) = (None, None::<&Exchange>);
    // A page proves nothing if its process may not yet have heard of another's trouble.
    let is_shared = exchanges.iter().any(|it| it.process != exchanges[0].process);
    let relay = if is_shared { index.terms.lateness } else { Duration::ZERO };
    for (place, exchange) in exchanges.iter().enumerate() {
        if index.is_cut_off(exchange.written) {
            return;
        }
        let unseen = excuses.troubled_until(exchange.site, exchange.written);
        let heard = trouble.map(|ended| ended + relay);
        let proof = served.filter(|page| Some(page.began.time) > heard.max(unseen));
        let is_well = |later: &Exchange| {
            let is_alike = |it: &Exchange| it.origin == later.origin && it.process == later.process;
            trouble.max(unseen).is_none() || proof.is_some_and(is_alike)
        };
        let later = exchanges[place..].iter().filter(|later| is_well(later));
        if let Some(wanted) = later.filter_map(|later| first_of_fetch(later)).min() {
            let since = wanted.max(free_since).max(excuses.last_before(exchange.began));
            let since = since.max(excuses.slot_before(exchange));
            let since = since.max(excuses.twin_before(exchange)).time;
            // A request whose try never came to be written may still be backing off.
            let since = unseen.map_or(since, |end| since.max(end + index.terms.max_backoff));
            let waited = exchange.began.time.saturating_sub(since);
            // A page that needed no robots.txt does not end the back-off of one that has failed.
            if waited > allowed && !(exchange.is_for_robots_txt() && trouble.is_some()) {
                let message = format!("{exchange} waited {waited:?}, but {allowed:?} is enough");
                findings.add(exchange.began, message);
            }
        }
        if let Some(wanted) = first_of_fetch(exchange).filter(|_| trouble.max(unseen).is_none()) {
            served_in_order(index, &exchanges[..place], exchange, wanted, findings);
        }
        // Two redirects to one page may be a ban. That slows a site for good, as its quota does.
        let is_slowed = exchange.reply.is_some_and(|reply| {
            let has_quota = reply.headers.keys().any(|name| name.as_str().contains("ratelimit"));
            has_quota || reply.is_challenge() || matches!(reply.status.as_u16(), 403 | 451)
        });
        let is_led = exchange.location().is_some_and(|it| !targets.insert(it.path().to_owned()));
        let Some(ended) = exchange.ended.filter(|_| !is_slowed && !is_led) else { return };
        free_since = free_since.max(ended);
        let robots_moved = exchange.is_for_robots_txt() && exchange.location().is_some();
        let is_not_yet = exchange.reply.is_some_and(|it| it.is_not_yet(&exchange.message.method));
        match exchange.status() {
            _ if robots_moved => return,
            Some(200) if exchange.whole && !is_not_yet && exchange.message.request.is_some() => {
                served = Some(exchange)
            }
            Some(..429) if exchange.whole && !is_not_yet => {}
            _ => trouble = trouble.max(Some(ended.time)),
        }
    }
}

/// Processes that share a site's turn get it in order: once one has had time to join the line, no
/// other goes more than twice before it (for the turn that it has, and from its place ahead).
fn served_in_order(
    index: &Index,
    earlier: &[&Exchange],
    exchange: &Exchange,
    wanted: At,
    findings: &mut Findings,
) {
    let since_own = earlier.iter().rev().take_while(|other| other.process != exchange.process);
    let own = earlier.iter().rfind(|other| other.process == exchange.process);
    let ready = own.and_then(|own| own.ended).unwrap_or_default().max(wanted);
    let mut turns = BTreeMap::<_, u32>::new();
    for other in since_own.filter(|other| other.began.time > ready.time + index.terms.lateness) {
        *turns.entry(other.process).or_default() += 1;
    }
    if let Some(most) = turns.into_values().max().filter(|most| *most > 2) {
        findings.add(
            exchange.began,
            format!("{exchange} waited while another process went {most} times"),
        );
    }
}

/// The reasons to wait that lie outside a site's own pace.
struct Excuses<'a> {
    /// Each moment up to which the caller, or a full house, may have held everything up.
    general: Vec<At>,
    /// When each site was dialed in vain, and when that can have been counted.
    dial_failures: BTreeMap<&'a str, Vec<(At, Duration)>>,
    /// The same for what any site may depend on: the resolver, a proxy, a store.
    common_failures: Vec<(At, Duration)>,
    /// When the caller's limiter gave each site a slot. Its gap runs from there, even if the guard then refuses the try.
    slots: BTreeMap<&'a str, Vec<At>>,
    /// When each site's name with or without `www.` had a try, from its start to its end.
    twins: BTreeMap<String, Vec<(At, At)>>,
}

impl<'a> Excuses<'a> {
    fn new(index: &Index<'a>) -> Self {
        let named: BTreeSet<_> =
            index.fetches.values().map(|fetch| host(&fetch.want.url)).collect();
        let mut excuses = Self {
            general: Vec::new(),
            dial_failures: BTreeMap::new(),
            common_failures: Vec::new(),
            slots: BTreeMap::new(),
            twins: BTreeMap::new(),
        };
        for it in &index.exchanges {
            let span = (it.began, it.ended.unwrap_or(it.written));
            excuses.note_try(index, host(&it.message.url), span);
        }
        let (mut dials, mut in_flight, mut sent) = (BTreeMap::new(), BTreeMap::new(), 0);
        let mut young = Young::default();
        let (mut paused, mut awaited) = (false, Vec::new());
        for (at, seen) in index.events() {
            let is_full = dials.len() + in_flight.len() >= index.terms.concurrency
                || young.count(at, index.terms.lingering) >= index.terms.slots
                || index.terms.max_requests.is_some_and(|most| dials.len() + sent >= most);
            if paused || !awaited.is_empty() || is_full {
                excuses.general.push(at);
            }
            match seen {
                Seen::Paused | Seen::Resumed => paused = *seen == Seen::Paused,
                Seen::Taken(site) => excuses.slots.entry(site).or_default().push(at),
                Seen::Awaited(id) => awaited.push(id),
                // A request that was set aside asks anew, perhaps before its first answer.
                Seen::Answered(id) => _ = awaited.extract_if(.., |it| *it == id).next(),
                Seen::Finished(id, _) => awaited.retain(|it| *it != id),
                Seen::LookedUp { smooth: false, .. } => {
                    excuses.common_failures.push((at, at.time + LONGEST_LOOKUP))
                }
                Seen::SharingFaltered | Seen::Suspended(..) => {
                    excuses.common_failures.push((at, Duration::MAX / 2))
                }
                Seen::Dialed(connection, name) => {
                    dials.insert(*connection, (at, name));
                    young.0.insert(at);
                }
                Seen::Written(exchange, message) => {
                    if let Some((dialed, _)) = dials.remove(&message.connection) {
                        young.0.remove(&dialed);
                    }
                    in_flight.insert(*exchange, at);
                    young.0.insert(at);
                    sent += 1;
                }
                Seen::Ended { exchange, .. } => {
                    _ = in_flight.remove(exchange).map(|written| young.0.remove(&written))
                }
                Seen::Abandoned(connection) => {
                    let Some((began, name)) = dials.remove(connection) else { continue };
                    young.0.remove(&began);
                    let (name, failure) =
                        (name.trim_end_matches('.'), (began, at.time + LONGEST_DOUBT));
                    excuses.dial_failures.entry(index.terms.site(name)).or_default().push(failure);
                    excuses.note_try(index, name, (began, at));
                    if !named.contains(name) {
                        excuses.common_failures.push(failure);
                    }
                }
                _ => {}
            }
        }
        excuses
    }

    fn note_try(&mut self, index: &Index, name: &str, span: (At, At)) {
        let twin = name.strip_prefix("www.").map_or_else(|| format!("www.{name}"), str::to_owned);
        self.twins.entry(index.terms.site(&twin).to_owned()).or_default().push(span);
    }

    /// When the twin's tries that began before `exchange` were over.
    fn twin_before(&self, exchange: &Exchange) -> At {
        let tries = self.twins.get(exchange.site).into_iter().flatten();
        let ends = tries.filter(|(began, _)| *began < exchange.began).map(|(_, ended)| *ended);
        ends.max().unwrap_or_default()
    }

    fn last_before(&self, at: At) -> At {
        let count = self.general.partition_point(|excuse| *excuse <= at);
        self.general[..count].last().copied().unwrap_or_default()
    }

    /// When the site had its last slot before the one for `exchange`.
    fn slot_before(&self, exchange: &Exchange) -> At {
        let slots = self.slots.get(exchange.site).into_iter().flatten();
        slots.filter(|at| **at <= exchange.began).nth_back(1).copied().unwrap_or_default()
    }

    /// When the failures are over that no exchange of a site shows, of those that began `before`.
    fn troubled_until(&self, site: &str, before: At) -> Option<Duration> {
        let failures =
            self.dial_failures.get(site).into_iter().flatten().chain(&self.common_failures);
        failures.filter(|(began, _)| *began < before).map(|(_, end)| *end).max()
    }
}

/// When each try under way last got further, unless that is long ago.
#[derive(Default)]
struct Young(BTreeSet<At>);

impl Young {
    fn count(&mut self, now: At, lingering: Duration) -> usize {
        while self.0.first().is_some_and(|oldest| oldest.time + lingering < now.time) {
            self.0.pop_first();
        }
        self.0.len()
    }
}

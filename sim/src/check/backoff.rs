//! Back-off: retries wait and are bounded, and a site that asked for a wait is left alone.

use std::time::Duration;

use super::index::{Exchange, Fetch};
use super::{At, Findings, Index};
use crate::trace::header;
use crate::{Reply, SinkStep, Terms};

/// How often a hop may go again at once after it was turned back.
const MOST_TURNED_BACK: usize = 4;

pub fn check(index: &Index, findings: &mut Findings) {
    for fetch in index.fetches.values() {
        let exchanges = index.exchanges_of(fetch);
        retries(index, fetch, &exchanges, findings);
        for [hop, next] in exchanges.array_windows() {
            // It may go again once another page has shown that a ban is over.
            let is_page = |e: &Exchange| {
                e.site == hop.site
                    && e.reply.is_some_and(|it| it.status != 403 && !it.is_challenge())
            };
            let between = |e: &&Exchange| hop.written < e.written && e.written < next.written;
            if hop.heard().is_some_and(|(_, reply)| reply.is_challenge())
                && !index.is_cut_off(next.written)
                && !index.exchanges.iter().filter(between).any(is_page)
            {
                findings.add(next.written, format!("{next} went on after a challenge"));
            }
        }
        if !fetch.want.repeatable {
            acts_once(fetch, &exchanges, findings);
        }
    }
    for (_, exchanges) in index.sites() {
        let has_failed = |e: &&&Exchange| e.status().is_none_or(|status| status >= 400);
        findings.examined += exchanges.iter().filter(has_failed).count();
        holds(index, &exchanges, findings);
    }
}

fn retries(index: &Index, fetch: &Fetch, exchanges: &[&Exchange], findings: &mut Findings) {
    let terms = index.terms;
    let mut failures = failures(terms, fetch, exchanges);
    // What an outage of our own has broken costs no try.
    let is_answered = |at: &At| exchanges.iter().any(|e| e.whole && e.head == Some(*at));
    failures.retain(|(at, _)| !index.is_cut_off(*at) || is_answered(at));
    let max_tries = fetch.want.max_tries.unwrap_or(terms.max_tries);
    let starts = exchanges.iter().map(|exchange| exchange.written).chain(fetch.unsent.clone());
    for start in starts {
        let count = failures.partition_point(|(at, _)| *at < start);
        let Some((failed, asked)) = failures[..count].last() else { continue };
        let doubled = terms.backoff.saturating_mul(2u32.saturating_pow(count as u32 - 1));
        let (gap, wait) =
            (start.time - failed.time, asked.unwrap_or(doubled.min(terms.max_backoff)));
        if gap < wait {
            let id = fetch.id;
            findings
                .add(start, format!("r{id} went on {gap:?} after failure {count}, not {wait:?}"));
        }
        let unsent = fetch.unsent.partition_point(|at| *at < start);
        let is_spent = match terms.connect_tries {
            Some(most) => unsent >= most as usize || count - unsent >= max_tries as usize,
            None => count >= max_tries as usize,
        };
        if is_spent {
            findings.add(start, format!("r{} went on after {count} failed tries", fetch.id));
        }
    }
}

/// When each counted try of `fetch` failed, and the wait that the server named.
fn failures(terms: &Terms, fetch: &Fetch, exchanges: &[&Exchange]) -> Vec<(At, Option<Duration>)> {
    let mut failures: Vec<_> = fetch.unsent.iter().map(|at| (*at, None)).collect();
    let (mut repeated, mut turned_back) = (false, 0);
    for (place, exchange) in exchanges.iter().enumerate() {
        let next = exchanges.get(place + 1);
        let rejected = fetch.rejected.iter().any(|at| {
            exchange.ended.is_some_and(|ended| ended < *at) && next.is_none_or(|n| *at < n.written)
        });
        // Bytes that are no answer show a kept connection to be stale as well as its end does.
        let unanswered = exchange.first_byte.map_or(exchange.dropped, |_| exchange.reply.is_none());
        // So does a 408, which a server may have sent when it timed the connection out, unless
        // it was heard to ask for a wait.
        let asks_to_wait = |(_, reply)| retry_after(reply).or(spent_quota(reply)).is_some();
        let is_farewell = exchange.reply.is_some_and(|reply| reply.status == 408)
            && exchange.first_byte.is_some()
            && !exchange.heard().is_some_and(asks_to_wait);
        let stale = exchange.reused && (unanswered || is_farewell) && !repeated;
        // A later exchange may belong to a new try, after a repeat that never connected.
        let soon = |next: &&Exchange| next.written.time < exchange.written.time + terms.backoff;
        repeated = stale
            && next.is_some_and(soon)
            && !fetch.unsent.iter().any(|at| exchange.written < *at);
        let is_same_hop = place > 0 && exchanges[place - 1].message.url == exchange.message.url;
        turned_back = if is_same_hop { turned_back } else { 0 };
        let is_free = exchange.turned_back && turned_back < MOST_TURNED_BACK;
        turned_back += usize::from(is_free && next.is_some_and(soon));
        failures.extend(match exchange.heard() {
            _ if is_free => None,
            _ if stale && is_farewell => None,
            Some((at, reply)) if reply.is_not_yet(&exchange.message.method) => {
                // Under another error a spent quota only holds its site, and a retry may begin elsewhere.
                let quota = spent_quota(reply).filter(|_| is_general(reply));
                Some((at, retry_after(reply).or(quota)))
            }
            // After a redirect or a 304, what was rejected came from the cache, and cost no try.
            Some((at, reply)) if rejected && !reply.status.is_redirection() => Some((at, None)),
            Some((_, reply)) if exchange.whole || !reply.status.is_success() => None,
            Some(_) if is_resumed(fetch, exchange, next.copied()) => None,
            None if stale => None,
            Some((at, _)) => Some((at, None)),
            None => exchange.ended.map(|at| (at, None)),
        });
    }
    failures.sort();
    failures
}

/// Whether `cut` brought bytes to go on from, or did not fit the sink so that `next` starts over.
fn is_resumed(fetch: &Fetch, cut: &Exchange, next: Option<&Exchange>) -> bool {
    let during = |at: &At| cut.written < *at && next.is_none_or(|next| *at < next.written);
    let mut steps = fetch.sink.iter().filter(|(at, _)| during(at)).peekable();
    let ranged = |exchange: &Exchange| exchange.message.headers.contains_key("range");
    match steps.peek() {
        None => ranged(cut) && !next.is_some_and(ranged),
        Some(_) => {
            next.is_none_or(ranged) && steps.any(|(_, step)| matches!(step, SinkStep::Data(_)))
        }
    }
}

/// A request that is not safe to repeat goes again only if the server said that it did not act.
pub fn acts_once(fetch: &Fetch, exchanges: &[&Exchange], findings: &mut Findings) {
    let mut unsafe_ones = exchanges.iter().filter(|e| e.message.method == fetch.want.method);
    let declined = |e: &Exchange| {
        matches!(e.status(), Some(307 | 308 | 401 | 403 | 408))
            || e.heard().is_some_and(|(_, reply)| reply.is_limit())
    };
    let acted = unsafe_ones.find(|exchange| exchange.received.is_some() && !declined(exchange));
    if let (Some(acted), Some(again)) = (acted, unsafe_ones.next()) {
        findings.add(again.written, format!("{again} repeats {acted}, which may have acted"));
    }
}

/// How long one falter of sharing can keep news from the store.
const FALTER: Duration = Duration::from_secs(4);

fn holds(index: &Index, exchanges: &[&Exchange], findings: &mut Findings) {
    let terms = index.terms;
    for asking in exchanges {
        let Some((read, reply)) = asking.heard() else { continue };
        let is_general = is_general(reply);
        let named = retry_after(reply).filter(|_| is_general).or_else(|| spent_quota(reply));
        let wait =
            named.or(is_general.then(|| terms.backoff.min(terms.max_backoff))).unwrap_or_default();
        // Another process hears of it through the store, if that works, and only of a 429 or 503.
        let knows = |next: &&&Exchange| {
            let in_the_way = |at: &At| read.time < at.time + FALTER && *at < next.written;
            next.process == asking.process
                || (is_general
                    && read.time + terms.hold_lag < next.written.time
                    && !index.falters.iter().any(in_the_way))
        };
        let later = &exchanges[exchanges.partition_point(|next| next.written < read)..];
        if let Some(next) =
            later.iter().take_while(|next| next.written.time - read.time < wait).find(knows)
        {
            findings
                .add(next.written, format!("{next} fell in the {wait:?} that {asking} asked for"));
        }
    }
}

/// Whether `reply` asks the whole site's requests to wait.
fn is_general(reply: &Reply) -> bool {
    reply.is_limit() || reply.status == 503
}

fn retry_after(reply: &Reply) -> Option<Duration> {
    let date = |name| httpdate::parse_http_date(header(&reply.headers, name)?).ok();
    seconds(header(&reply.headers, "retry-after")?)
        .or_else(|| Some(date("retry-after")?.duration_since(date("date")?).unwrap_or_default()))
        .filter(|wait| !wait.is_zero())
}

/// The time until a quota is renewed, if the answer says that none of it is left.
fn spent_quota(reply: &Reply) -> Option<Duration> {
    let value = |name| header(&reply.headers, name);
    let field = |names: [&str; 2]| {
        let mut fields = value("ratelimit")?.split([',', ';']).filter_map(|f| f.split_once('='));
        fields.find(|(name, _)| names.contains(&name.trim())).map(|(_, value)| value)
    };
    let left = value("x-ratelimit-remaining").or(field(["remaining", "r"]))?;
    let reset = seconds(value("x-ratelimit-reset").or(field(["reset", "t"]))?)?;
    let date = value("date").and_then(|date| httpdate::parse_http_date(date).ok());
    let since_epoch = date.and_then(|date| date.duration_since(std::time::UNIX_EPOCH).ok());
    (left == "0").then(|| since_epoch.and_then(|now| reset.checked_sub(now)).unwrap_or(reset))
}

fn seconds(text: &str) -> Option<Duration> {
    let number = text.trim().parse::<f64>().ok().filter(|number| *number >= 0.0)?;
    Some(Duration::try_from_secs_f64(number).unwrap_or(Duration::MAX))
}

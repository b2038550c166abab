//! Cache: each mode does what it says, and a failure never takes the place of a page.

use std::collections::{BTreeMap, BTreeSet};

use http::Method;
use url::Url;

use super::index::{Exchange, Fetch};
use super::outcome::delivered;
use super::{At, Findings, Index, freshness};
use crate::trace::{header, host, origin};
use crate::{CacheMode, End, Reply, Secret, Seen, Source};

pub fn check(index: &Index, findings: &mut Findings) {
    let users: Vec<_> = index.fetches.values().filter(|j| j.want.cache != CacheMode::Off).collect();
    findings.examined += users.len();
    let mut storable = BTreeMap::<_, Vec<_>>::new();
    for fetch in users.iter().filter(|fetch| fetch.want.cache != CacheMode::Only) {
        for exchange in index.exchanges_of(fetch) {
            storable.entry(page(&exchange.message.url)).or_default().push((*fetch, exchange));
        }
    }
    let mut written = Vec::new();
    let (mut faults, mut kept) = (Vec::new(), Vec::new());
    for (at, seen) in index.events() {
        match seen {
            Seen::CacheFailed => faults.push(at),
            Seen::CacheKept(body) => kept.push((at, &body[..])),
            Seen::CacheRead if !users.iter().any(|fetch| fetch.wanted < at) => {
                findings.add(at, "the cache was read, though it is off".into());
            }
            Seen::CacheWrite(url, entry) if freshness::is_due_note(index, url, entry, at) => {}
            Seen::CacheWrite(url, entry) => {
                let sources = url.parse().ok().and_then(|url| storable.get(&page(&url)));
                if !sources.into_iter().flatten().any(|(fetch, e)| earned(fetch, e, entry, at)) {
                    findings.add(at, format!("{url} was stored without a success that allows it"));
                }
                written.push((at, &**entry));
            }
            _ => {}
        }
    }
    for fetch in index.fetches.values() {
        let exchanges = index.exchanges_of(fetch);
        let faults = [
            keeps_its_mode(fetch, &exchanges),
            serves_what_was_stored(index, fetch, &written),
            freshness::serves_what_lasts(index, fetch, &written, &faults),
            ends_once_stored(fetch, &exchanges, &kept),
            uses_a_hit(index, fetch, &exchanges, &users, &faults),
        ];
        for fault in faults.into_iter().filter_map(Result::err) {
            let at = fetch.ends.first().map_or(fetch.wanted, |(at, _)| *at);
            findings.add(at, format!("r{} in mode {:?} {fault}", fetch.id, fetch.want.cache));
        }
    }
    stays_offline(index, findings);
}

/// Stored URLs have lost their secrets, so the query is left out.
pub fn page(url: &Url) -> String {
    origin(url) + url.path()
}

/// Whether `exchange` is a success, or a redirect on the way to one, that `entry` can be a copy of.
fn earned(fetch: &Fetch, exchange: &Exchange, entry: &Reply, at: At) -> bool {
    let Some((_, reply)) = exchange.heard().filter(|(read, _)| *read < at) else { return false };
    let is_fresh = fetch.want.cache == CacheMode::Fresh;
    if is_fresh && !freshness::may_store(exchange) {
        return false;
    } else if is_fresh && entry.status == 404 {
        return reply.status == 404 && exchange.whole && entry.headers.contains_key("polite-scope");
    }
    let is_unspoilt = |&(ended, end): &(At, &End)| match end {
        // A redirect is stored without its body.
        End::Success { truncated, status, .. } => !truncated || status.is_redirection(),
        End::Failure { kind, .. } => {
            at < ended && ["stopped", "cancelled", "deadline"].contains(&&**kind)
        }
    };
    let accepted = fetch.ends.iter().all(is_unspoilt)
        && fetch.rejected.iter().all(|rejected| *rejected < exchange.written);
    accepted
        && match entry.status.as_u16() {
            200..300 => {
                // A 304 is all head.
                let good = (reply.status.is_success() && exchange.whole) || reply.status == 304;
                good && reply.body == entry.body
            }
            300..400 => reply.status == entry.status,
            _ => false,
        }
}

fn source(fetch: &Fetch) -> Option<Source> {
    match fetch.ends.first()? {
        (_, End::Success { source, .. }) => Some(*source),
        (_, End::Failure { .. }) => None,
    }
}

fn keeps_its_mode(fetch: &Fetch, exchanges: &[&Exchange]) -> Result<(), &'static str> {
    match (fetch.want.cache, source(fetch)) {
        (CacheMode::Only, _) if !exchanges.is_empty() => Err("asked the server"),
        (CacheMode::Off | CacheMode::Refresh, Some(Source::Cache | Source::Revalidated))
        | (CacheMode::Revalidate, Some(Source::Cache)) => Err("was answered from the cache"),
        (_, Some(Source::Revalidated))
            if exchanges.last().and_then(|e| e.status()) != Some(304) =>
        {
            Err("was revalidated without a 304")
        }
        _ => Ok(()),
    }
}

/// A body from the cache was stored before, and was served for the same values of `Vary`, and in the
/// caller's language whatever that says.
fn serves_what_was_stored(
    index: &Index,
    fetch: &Fetch,
    written: &[(At, &Reply)],
) -> Result<(), &'static str> {
    let (Some((ended, End::Success { status, source, truncated, .. })), Ok(Some(body))) =
        (fetch.ends.first(), delivered(fetch))
    else {
        return Ok(());
    };
    let is_it = |reply: &Reply| reply.body == body || (*truncated && reply.body.starts_with(&body));
    let fits = |exchange: &Exchange| {
        exchange.reply.filter(|reply| is_it(reply)).is_some_and(|reply| {
            let mut names = header(&reply.headers, "vary").into_iter().flat_map(|v| v.split(','));
            let sent = &exchange.message.headers;
            let language = fetch.want.headers.get("accept-language");
            // Cookies are for the Truth checker.
            language.is_none_or(|it| sent.get("accept-language") == Some(it))
                && names.all(|name| {
                    name == "Cookie" || sent.get(name.trim()) == fetch.want.headers.get(name.trim())
                })
        })
    };
    match source {
        Source::Network => Ok(()),
        _ if fetch.want.method == Method::HEAD && body.is_empty() => Ok(()),
        _ if !written.iter().any(|(at, entry)| at < ended && is_it(entry)) => {
            Err("got a body that was never stored")
        }
        _ if status.is_success() && !index.exchanges.iter().any(fits) => {
            Err("got another variant's body")
        }
        _ => Ok(()),
    }
}

/// A page that is to be stored is no success until the cache has it, unless it cannot be had again.
fn ends_once_stored(
    fetch: &Fetch,
    exchanges: &[&Exchange],
    kept: &[(At, &[u8])],
) -> Result<(), &'static str> {
    let [(ended, End::Success { source: Source::Network, status, .. })] = fetch.ends[..] else {
        return Ok(());
    };
    let Some((last, Some(page))) = exchanges.last().map(|last| (last, last.reply)) else {
        return Ok(());
    };
    let is_due = fetch.want.cache != CacheMode::Off
        && (fetch.want.cache != CacheMode::Fresh || freshness::may_store(last))
        && fetch.want.must_store
        && fetch.want.replays
        && fetch.want.repeatable
        && status.is_success();
    let is_kept = kept.iter().any(|(at, body)| *at < ended && *body == page.body);
    if is_due && !is_kept { Err("succeeded before the cache had its page") } else { Ok(()) }
}

/// Once a like request has been stored in a sound cache, nothing is sent and nothing is missed.
fn uses_a_hit(
    index: &Index,
    fetch: &Fetch,
    exchanges: &[&Exchange],
    users: &[&Fetch],
    faults: &[At],
) -> Result<(), &'static str> {
    let missed = matches!(fetch.ends[..], [(_, End::Failure { kind, .. })] if kind == "cache_miss");
    let reads = matches!(fetch.want.cache, CacheMode::Use | CacheMode::Only) && fetch.want.replays;
    if !reads || !fetch.rejected.is_empty() || (exchanges.is_empty() && !missed) {
        return Ok(());
    }
    // The key covers credentials and logins. A challenge can change the former, and a cookie the
    // latter, unless it was handed to one who was a plain visitor on each hop so far.
    let may_change_key = |e: &Exchange| {
        let is_visitors = index.fetch(e).is_some_and(|it| {
            let hops = index.exchanges_of(it);
            it.want.method.is_safe()
                && it.want.url.username().is_empty()
                && !hops.iter().any(|hop| hop.written <= e.written && shows_secret(index, hop))
        });
        let sets_cookie = e.reply.is_some_and(|reply| reply.headers.contains_key("set-cookie"));
        e.status() == Some(401) || (sets_cookie && !is_visitors)
    };
    let challenged = |earlier: &Fetch| {
        // A hop that the cache answered shows only in the request that stored it.
        let alike = users.iter().filter(|it| it.want.url == earlier.want.url);
        let mut hops = Vec::from_iter(alike.flat_map(|it| index.exchanges_of(it)));
        hops.retain(|hop| earlier.ends.iter().any(|(ended, _)| hop.written < *ended));
        let visited = |name: &str| {
            name == host(&fetch.want.url)
                || hops.iter().chain(exchanges).any(|hop| host(&hop.message.url) == name)
        };
        let mut pages = index.exchanges.iter().filter(|e| e.message.request.is_some());
        pages.any(|e| may_change_key(e) && visited(host(&e.message.url)))
    };
    let stored = |earlier: &&Fetch| {
        let (ours, theirs) = (fetch.want, earlier.want);
        (&ours.method, &ours.url, &ours.headers) == (&theirs.method, &theirs.url, &theirs.headers)
            && theirs.replays
            && theirs.cache != CacheMode::Fresh
            // A request that earned a cookie is a hit only offline.
            && (theirs.cache != CacheMode::Only || ours.cache == CacheMode::Only)
            && !challenged(earlier)
            && matches!(earlier.ends[..], [(at, End::Success { status, truncated: false, .. })]
                if at < fetch.wanted && status.is_success())
    };
    let sound = !faults.iter().any(|at| *at < fetch.wanted || fetch.is_open(*at));
    if sound && users.iter().any(stored) { Err("passed over a stored response") } else { Ok(()) }
}

/// Whether an exchange carries a secret, or has a password ready for its host.
fn shows_secret(index: &Index, exchange: &Exchange) -> bool {
    let is_for_it = |secret: &&Secret| {
        !secret.text.contains("-cookie-") && secret.origins.contains(&exchange.origin)
    };
    index.terms.secrets.iter().any(|secret| is_for_it(&secret))
        || exchange.message.url.query_pairs().any(|(name, _)| name == "token")
}

/// No name is looked up, and no robots.txt read, for hosts that only offline requests name.
fn stays_offline(index: &Index, findings: &mut Findings) {
    let (offline, online): (Vec<_>, Vec<_>) =
        index.fetches.values().partition(|fetch| fetch.want.cache == CacheMode::Only);
    let pointed_at: Vec<_> = index.exchanges.iter().filter_map(Exchange::location).collect();
    let mut quiet: BTreeSet<_> = offline.iter().map(|fetch| host(&fetch.want.url)).collect();
    let issuers = index.events().filter_map(|(_, seen)| match seen {
        Seen::NamedIssuer(_, url) => Some(&**url),
        _ => None,
    });
    for url in online.iter().map(|fetch| &fetch.want.url).chain(&pointed_at).chain(issuers) {
        quiet.remove(host(url));
    }
    // A stored redirect can lead anywhere that a server has pointed at, so those are left out.
    for (at, seen) in index.events() {
        let name = match seen {
            Seen::LookedUp { host: name, .. } | Seen::Dialed(_, name) => name.trim_end_matches('.'),
            Seen::Written(_, message) => host(&message.url),
            _ => continue,
        };
        if quiet.contains(name) || (online.is_empty() && !offline.is_empty()) {
            findings.add(at, format!("{name} was contacted for requests in mode Only"));
        }
    }
}

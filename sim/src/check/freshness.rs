//! The part of the Cache promise that only mode `fresh` has. It reads `Cache-Control` as the
//! simulated servers write it.

use std::time::Duration;

use url::Url;

use super::cache::page;
use super::index::{Exchange, Fetch};
use super::outcome::delivered;
use super::{At, Index};
use crate::trace::header;
use crate::{CacheMode, End, Reply, Seen, Source};

fn directives(reply: &Reply) -> impl Iterator<Item = &str> {
    header(&reply.headers, "cache-control").unwrap_or_default().split(", ")
}

fn time(reply: &Reply, name: &str) -> Duration {
    let seconds = directives(reply).find_map(|it| it.strip_prefix(name)?.parse().ok());
    Duration::from_secs(seconds.unwrap_or(0))
}

pub fn may_store(exchange: &Exchange) -> bool {
    exchange.message.method.is_safe()
        && exchange.reply.is_some_and(|reply| directives(reply).all(|it| it != "no-store"))
}

/// When it was heard that an unsafe request in this mode had succeeded, if `exchange` is one.
fn change(index: &Index, exchange: &Exchange) -> Option<At> {
    let (at, reply) = exchange.heard().filter(|_| !exchange.message.method.is_safe())?;
    let fetch = index.fetch(exchange).filter(|fetch| fetch.is_open(at))?;
    (fetch.want.cache == CacheMode::Fresh && reply.status.as_u16() < 400).then_some(at)
}

/// Whether `entry` is no response, but the note of a change to `url` that an answer has shown.
pub fn is_due_note(index: &Index, url: &str, entry: &Reply, at: At) -> bool {
    let is_about = |other: &Url| url.parse().is_ok_and(|url| page(&url) == page(other));
    let is_cause = |e: &Exchange| {
        e.head.is_some_and(|heard| heard < at)
            && index.fetch(e).is_some_and(|fetch| fetch.want.cache == CacheMode::Fresh)
            && (!may_store(e) || e.status() == Some(404))
            && (is_about(&e.message.url) || e.location().is_some_and(|it| is_about(&it)))
    };
    entry.headers.is_empty() && entry.body.is_empty() && index.exchanges.iter().any(is_cause)
}

fn is_failed_dial(seen: &Seen) -> bool {
    matches!(seen, Seen::Unsent(_) | Seen::Abandoned(_) | Seen::LookedUp { smooth: false, .. })
}

/// A hit is a page that had neither outlived its time nor been changed when it was asked for.
pub fn serves_what_lasts(
    index: &Index,
    fetch: &Fetch,
    written: &[(At, &Reply)],
    faults: &[At],
) -> Result<(), &'static str> {
    let (
        CacheMode::Fresh,
        [(ended, End::Success { source: Source::Cache, status, truncated: false, .. })],
        Ok(Some(body)),
    ) = (fetch.want.cache, &fetch.ends[..], delivered(fetch))
    else {
        return Ok(());
    };
    if !status.is_success() || body.is_empty() {
        return Ok(());
    }
    // Without trouble, a stale page is not excused by stale-if-error.
    let is_served = |e: &Exchange| e.whole && e.status().is_some_and(|status| status < 400);
    let is_smooth = index.exchanges.iter().filter(|e| e.written < *ended).all(is_served)
        && index.events().take_while(|(at, _)| at < ended).all(|(_, seen)| !is_failed_dial(seen));
    let lasts = |(at, entry): &(At, &Reply)| {
        let grace = if is_smooth { Duration::ZERO } else { time(entry, "stale-if-error=") };
        at < ended
            && entry.body == body
            && directives(entry).all(|it| it != "no-store")
            && fetch.wanted.time < at.time + time(entry, "max-age=") + grace
    };
    if !written.iter().any(lasts) {
        return Err("got a stale page");
    }
    let gave_it = |e: &&Exchange| e.written < *ended && e.reply.is_some_and(|it| it.body == body);
    let mut givers = index.exchanges.iter().filter(gave_it).peekable();
    // A page that was on its way during a change may not show it.
    let is_changed = |giver: &Exchange| {
        let changes = index.exchanges.iter().filter(|e| e.message.url == giver.message.url);
        changes.filter_map(|e| change(index, e)).any(|at| giver.written < at && at < fetch.wanted)
    };
    if faults.is_empty() && givers.peek().is_some() && givers.all(is_changed) {
        Err("got a page that had been changed")
    } else {
        Ok(())
    }
}

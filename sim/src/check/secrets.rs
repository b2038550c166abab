//! Secrets: credentials reach only the origin they were given for, and no log or cache. A
//! stranger's page or frame cannot have them sent.

use http::HeaderMap;

use super::index::Exchange;
use super::{At, Findings, Index};
use crate::trace::{header, host, origin};
use crate::{End, Seen};

pub fn check(index: &Index, findings: &mut Findings) {
    if index.terms.secrets.is_empty() {
        return;
    }
    for (at, seen) in index.events() {
        let mut entitled = None;
        let (place, text) = match seen {
            Seen::Written(id, message) => {
                // robots.txt is read for all of an origin's requests, so it carries no one's secret.
                let fetch = message.request.and_then(|id| index.fetches.get(&id));
                let is_strangers = fetch.is_some_and(|fetch| fetch.want.is_strangers());
                // A probe repeats a hop of the caller's, and has no secret that the hop lacked,
                // except the cookies that its host has set since, and a password given for its origin.
                let text = with_headers(message.url.as_str(), &message.headers);
                let is_repeated = |hop: &&Exchange| {
                    let theirs = with_headers(hop.message.url.as_str(), &hop.message.headers);
                    let mut secrets = index.terms.secrets.iter().map(|secret| &secret.text);
                    secrets.all(|secret| {
                        !text.contains(secret)
                            || theirs.contains(secret)
                            || is_newer_cookie(index, secret, hop, at)
                            || is_newer_password(index, secret, hop, at)
                    })
                };
                let is_probe = || {
                    let earlier = index.exchanges.iter().filter(|e| e.written < at);
                    let mut hops =
                        earlier.filter(|e| e.message.url == message.url).filter(is_repeated);
                    hops.any(|hop| index.fetch(hop).is_some_and(|fetch| !fetch.want.is_strangers()))
                };
                let is_callers = if message.request.is_some() { !is_strangers } else { is_probe() };
                entitled = is_callers.then(|| origin(&message.url));
                (format!("x{id}"), text)
            }
            Seen::CacheWrite(url, entry) => ("the cache".into(), with_headers(url, &entry.headers)),
            Seen::Logged(line) => ("the log".into(), line.clone()),
            Seen::Finished(id, end) => match &**end {
                End::Failure { message, .. } => (format!("r{id}'s failure"), message.clone()),
                End::Success { .. } => continue,
            },
            _ => continue,
        };
        findings.examined += 1;
        for secret in index.terms.secrets.iter().filter(|secret| text.contains(&secret.text)) {
            if !entitled.as_ref().is_some_and(|origin| secret.origins.contains(origin)) {
                findings.add(at, format!("{place} holds {:?}", secret.text));
            }
        }
    }
}

/// Whether the host of `hop` set `secret` as a cookie after that was written, and before `at`.
fn is_newer_cookie(index: &Index, secret: &str, hop: &Exchange, at: At) -> bool {
    let own = index.exchanges.iter().filter(|e| host(&e.message.url) == host(&hop.message.url));
    own.filter_map(Exchange::heard).any(|(heard, reply)| {
        (hop.written..at).contains(&heard)
            && header(&reply.headers, "set-cookie").is_some_and(|cookie| cookie.contains(secret))
    })
}

/// Whether the origin of `hop` first got `secret` after that was written and before `at`, and the caller gave
/// it at a prompt or for more than that one request.
fn is_newer_password(index: &Index, secret: &str, hop: &Exchange, at: At) -> bool {
    let was_asked = |id| {
        let mut since = index.events().filter(|(asked, _)| (hop.written..at).contains(asked));
        since.any(|(_, seen)| *seen == Seen::Awaited(id))
    };
    let own = index.exchanges.iter().filter(|e| e.origin == hop.origin);
    let holds = |e: &&Exchange| {
        header(&e.message.headers, "authorization").is_some_and(|it| it.contains(secret))
    };
    let is_its_own = |e: &Exchange| {
        index.fetch(e).is_some_and(|fetch| {
            !fetch.want.url.username().is_empty() && origin(&fetch.want.url) == hop.origin
        })
    };
    own.filter(holds).take(1).any(|e| {
        (hop.written..at).contains(&e.written)
            && e.message.request.is_some_and(|id| was_asked(id) || !is_its_own(e))
    })
}

fn with_headers(url: &str, headers: &HeaderMap) -> String {
    let values = headers.values().map(|value| String::from_utf8_lossy(value.as_bytes()));
    values.fold(url.to_owned(), |text, value| text + "\n" + &value)
}

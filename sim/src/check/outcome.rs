//! Outcome: every request ends exactly once, and a partial body is never a success.

use super::index::{Exchange, Fetch};
use super::{Findings, Index, paging};
use crate::{Destination, End, Seen, SinkStep, Source};

pub fn check(index: &Index, findings: &mut Findings) {
    for (at, seen) in index.events() {
        if let Seen::Finished(id, _) = seen
            && !index.fetches.contains_key(id)
        {
            findings.add(at, format!("r{id} ended, but was never wanted"));
        }
    }
    paging::check(index, findings);
    let mut is_stopped = false;
    for (at, seen) in index.events() {
        match seen {
            Seen::Stopped | Seen::Closed => is_stopped = *seen == Seen::Stopped,
            Seen::Written(..) if is_stopped => {
                let late = index.exchanges.iter().find(|e| e.written == at);
                if let Some(late) = late.filter(|e| !e.is_probe && index.fetch(e).is_some()) {
                    findings.add(at, format!("{late} was written after the stop"));
                }
            }
            _ => {}
        }
    }
    for (close, _) in index.events().filter(|(_, seen)| **seen == Seen::Closed) {
        let lingers = |fetch: &&Fetch| fetch.ends.iter().any(|(at, _)| at.time > close.time);
        for fetch in index.fetches.values().filter(|fetch| fetch.is_open(close)).filter(lingers) {
            findings.add(close, format!("r{} outlived its flow", fetch.id));
        }
    }
    for fetch in index.fetches.values() {
        findings.examined += 1;
        if fetch.missed_deadline() && !may_miss_deadline(index, fetch) {
            findings.add(
                fetch.ends[0].0,
                format!("r{} ended for a deadline that had not come", fetch.id),
            );
        }
        if let Err(fault) = judge(fetch, &index.exchanges_of(fetch)) {
            let at = fetch.ends.last().map_or(fetch.wanted, |(at, _)| *at);
            findings.add(at, format!("r{} {fault}", fetch.id));
        }
    }
}

/// Only a try that has failed can show beforehand that the next would come too late.
fn may_miss_deadline(index: &Index, fetch: &Fetch) -> bool {
    let blames = |name: &str, at| {
        matches!(fetch.ends[0], (ended, End::Failure { message, .. })
            if at < ended && message.contains(&format!(" {name})")))
    };
    let is_failed_dial = |(at, seen): (_, &Seen)| match seen {
        Seen::Abandoned(_) => fetch.is_open(at),
        // A try can join a lookup that began before its request.
        Seen::LookedUp { host, smooth: false } => fetch.is_open(at) || blames(host, at),
        _ => false,
    };
    fetch.want.deadline.is_some_and(|time| {
        fetch.wanted.time + time <= fetch.ends[0].0.time
            || !index.exchanges_of(fetch).is_empty()
            || index.events().any(is_failed_dial)
    })
}

fn judge(fetch: &Fetch, exchanges: &[&Exchange]) -> Result<(), &'static str> {
    let (ended, end) = match fetch.ends[..] {
        [] => return Err("never ended"),
        [only] => only,
        _ => return Err("ended more than once"),
    };
    let last = exchanges.last();
    if last.is_some_and(|e| e.written > ended) || fetch.sink.iter().any(|(at, _)| *at > ended) {
        return Err("went on after its end");
    }
    let delivered = delivered(fetch)?;
    let committed = fetch.sink.iter().any(|(_, step)| **step == SinkStep::Commit);
    let (source, truncated) = match end {
        // A redirect that the caller would not follow is its answer. Nobody reads such a body.
        End::Success { status, .. } if status.is_redirection() && !committed => {
            return Ok(());
        }
        End::Success { source, truncated, .. } => (*source, *truncated),
        End::Failure { kind, .. } if kind.is_empty() => return Err("failed without a name"),
        End::Failure { kind, .. } if kind == "cancelled" && !fetch.cancelled => {
            return Err("ended as cancelled, but was not");
        }
        End::Failure { .. } if committed => {
            return Err("failed, but its sink was committed");
        }
        End::Failure { .. } => return Ok(()),
    };
    if delivered.is_none() && fetch.want.destination != Destination::Discard {
        return Err("succeeded, but its sink was not committed");
    }
    // What the cache hands out is the Cache checker's to judge.
    if source != Source::Network {
        return Ok(());
    }
    let (last, (_, reply)) = last.and_then(|e| Some((e, e.heard()?))).ok_or("had no answer")?;
    if fetch.rejected.iter().any(|at| *at > last.written) {
        return Err("succeeded with a response that was rejected");
    }
    let url = &fetch.want.url;
    let is_past_last_page = url.path().starts_with("/items/") && reply.status == 404;
    match delivered {
        // Job requires that no item is missing for it.
        _ if is_past_last_page => Ok(()),
        _ if reply.status.as_u16() >= 400 && reply.status != 416 => Err("succeeded on an error"),
        Some(body) if truncated && reply.body.starts_with(&body) => Ok(()),
        Some(body) if body != reply.body => Err("succeeded with other bytes than the server's"),
        None if !truncated && !last.whole => Err("succeeded with a partial body"),
        _ => Ok(()),
    }
}

/// The body that the caller was left with, unless it was discarded or never committed.
pub fn delivered(fetch: &Fetch) -> Result<Option<Vec<u8>>, &'static str> {
    let mut held = match (&fetch.want.destination, fetch.ends.first()) {
        (Destination::Memory, Some((_, End::Success { body, .. }))) => {
            return Ok(Some(body.to_vec()));
        }
        (Destination::File(earlier), _) => earlier.to_vec(),
        _ => Vec::new(),
    };
    let (mut open, mut committed) = (false, false);
    for (_, step) in &fetch.sink {
        match step {
            _ if committed => return Err("used its sink after the commit"),
            SinkStep::Begin(_) if open => return Err("began its sink twice"),
            SinkStep::Begin(offset) => {
                let kept = usize::try_from(*offset).unwrap_or(usize::MAX);
                if kept > held.len() {
                    return Err("left a hole in its sink");
                }
                if kept < held.len() && fetch.want.destination == Destination::Stream {
                    return Err("repeated bytes of a stream");
                }
                held.truncate(kept);
                open = true;
            }
            _ if !open => return Err("used its sink without beginning"),
            SinkStep::Data(data) => held.extend_from_slice(data),
            SinkStep::Commit => (open, committed) = (false, true),
            SinkStep::Abort => open = false,
        }
    }
    if open { Err("left its sink open") } else { Ok(committed.then_some(held)) }
}

//! A trace for people: one line an event.

use std::fmt::{self, Display, Formatter};

use crate::{End, Seen, SinkStep, Trace};

impl Display for Trace {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.events
            .iter()
            .try_for_each(|(time, seen)| writeln!(f, "{:9.3}  {seen}", time.as_secs_f64()))
    }
}

/// Requests show as `r1`, connections as `c1` and exchanges as `x1`.
impl Display for Seen {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Queued(id) => write!(f, "caller  r{id} put in the backlog"),
            Self::Wanted(id, want) => {
                write!(f, "caller  r{id} wanted: {} {}", want.method, want.url)?;
                want.follows.iter().try_for_each(|page| write!(f, ", after r{page}"))?;
                want.askers.iter().try_for_each(|asker| write!(f, ", by {}", asker.authority()))?;
                want.deadline.iter().try_for_each(|time| write!(f, ", within {time:?}"))?;
                want.pause.iter().try_for_each(|pause| write!(f, ", pause {pause:?}"))?;
                want.robots.iter().try_for_each(|obey| write!(f, ", robots {obey}"))?;
                want.max_tries.iter().try_for_each(|tries| write!(f, ", {tries} tries"))?;
                write!(f, ", cache {:?}, to {:.30}", want.cache, format!("{:?}", want.destination))
            }
            Self::Cancelled(id) => write!(f, "caller  r{id} cancelled"),
            Self::Awaited(id) => write!(f, "caller  r{id} keeps its site waiting"),
            Self::Answered(id) => write!(f, "caller  r{id} question answered"),
            Self::Rejected(id) => write!(f, "caller  r{id} response rejected"),
            Self::Sink(id, SinkStep::Data(data)) => {
                write!(f, "caller  r{id} sink: {} bytes", data.len())
            }
            Self::Sink(id, step) => write!(f, "caller  r{id} sink: {step:?}"),
            Self::Finished(id, end) => write!(f, "caller  r{id} finished: {end}"),
            Self::Paused => f.write_str("caller  stops taking results"),
            Self::Resumed => f.write_str("caller  takes results again"),
            Self::Stopped => f.write_str("caller  stops its flow"),
            Self::Closed => f.write_str("caller  closes its flow"),
            Self::Taken(site) => write!(f, "limiter {site} takes a slot"),
            Self::Released(site) => write!(f, "limiter {site} gives a slot back"),
            Self::Login(host, Some(cookie)) => write!(f, "jar     signed in to {host}: {cookie}"),
            Self::Login(host, None) => write!(f, "jar     signed out of {host}"),
            Self::CacheRead => f.write_str("cache   read"),
            Self::CacheWrite(url, reply) => write!(f, "cache   write {url}: {}", reply.status),
            Self::CacheKept(body) => write!(f, "cache   has kept {} bytes", body.len()),
            Self::CacheFailed => f.write_str("cache   failed"),
            Self::Job(step) => write!(f, "job     {step}"),
            Self::Logged(line) => write!(f, "log     {}", line.lines().next().unwrap_or_default()),
            Self::CutOff(until) => {
                write!(f, "sender  has no network until {:.3}", until.as_secs_f64())
            }
            Self::LookedUp { host, .. } => write!(f, "sender  looks up {host}"),
            Self::Owned(id, process) => write!(f, "sender  c{id} is of process {process}"),
            Self::Suspended(process, time) => {
                write!(f, "sender  process {process} stands still for {time:?}")
            }
            Self::SharingFaltered => f.write_str("store   sharing falters"),
            Self::Newcomer(process, _) => write!(f, "store   meets process {process} after a loss"),
            Self::Dialed(id, host) => write!(f, "sender  c{id} dialed for {host}"),
            Self::NamedIssuer(server, url) => write!(f, "server  {server} names the issuer {url}"),
            Self::Abandoned(id) => write!(f, "sender  c{id} given up"),
            Self::Kept(id) => write!(f, "sender  c{id} has lain idle"),
            Self::Unsent(id) => write!(f, "sender  r{id} could not be sent"),
            Self::Written(id, sent) => {
                write!(f, "sender  x{id} written on c{}", sent.connection)?;
                sent.request.iter().try_for_each(|request| write!(f, " for r{request}"))?;
                write!(f, ": {} {}", sent.method, sent.url)?;
                shown(f, &sent.headers, &["range", "if-none-match", "authorization", "cookie"])
            }
            Self::FirstByte(id) => write!(f, "sender  x{id} first byte"),
            Self::Dropped(id) => write!(f, "sender  x{id} lost its connection"),
            Self::TurnedBack(id) => write!(f, "sender  x{id} turned back"),
            Self::HeadRead(id) => write!(f, "sender  x{id} head"),
            Self::Ended { exchange, whole: true } => write!(f, "sender  x{exchange} complete"),
            Self::Ended { exchange, whole: false } => write!(f, "sender  x{exchange} closed early"),
            Self::Received(id, Some(address)) => write!(f, "server  x{id} received at {address}"),
            Self::Received(id, None) => write!(f, "server  x{id} received from a proxy"),
            Self::Replied(id, reply) => {
                write!(f, "server  x{id} answers {}, {} bytes", reply.status, reply.body.len())?;
                let quota = ["ratelimit", "x-ratelimit-remaining", "x-ratelimit-reset"];
                shown(f, &reply.headers, &["location", "link", "retry-after", "content-range"])?;
                shown(f, &reply.headers, &quota)
            }
            Self::Struck(target, how) => write!(f, "fault   {target}: {how}"),
        }
    }
}

impl Display for End {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Success { status, source, .. } => write!(f, "{status} ({source:?})"),
            Self::Failure { kind, message } => write!(f, "{kind}: {message}"),
        }
    }
}

fn shown(f: &mut Formatter<'_>, headers: &http::HeaderMap, names: &[&str]) -> fmt::Result {
    names
        .iter()
        .filter_map(|name| Some((name, crate::trace::header(headers, name)?)))
        .try_for_each(|(name, value)| write!(f, " [{name}: {value:.70}]"))
}

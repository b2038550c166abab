//! The events of a trace, gathered by exchange, request and site. It judges nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::IpAddr;
use std::ops::Range;
use std::time::Duration;

use url::{Position, Url};

use crate::trace::{address, header, host, origin};
use crate::{End, Message, Reply, Seen, SinkStep, Terms, Trace, Want};

/// How long before an outage the head of a body that it cuts may have come, and how long after it a
/// try that began in it may time out.
const OUTAGE_FRINGE: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(60));

/// A place in the trace. Events of one instant still have an order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct At {
    pub time: Duration,
    pub order: usize,
}

/// How many redirects of a robots.txt are followed.
pub const MAX_ROBOTS_TXT_HOPS: usize = 5;

/// One request on the wire, and its answer.
pub struct Exchange<'a> {
    pub id: u64,
    pub message: &'a Message,
    pub site: &'a str,
    pub origin: String,
    /// When its connection was dialed or, on a kept one, when it was written.
    pub began: At,
    pub reused: bool,
    /// It asks again for a page that has worked, to see whether its site has banned us.
    pub is_probe: bool,
    /// If it is the sender's own request for a robots.txt, the redirects that have led to it.
    pub robots_txt_hops: Option<usize>,
    pub process: u64,
    pub written: At,
    pub received: Option<At>,
    pub address: Option<IpAddr>,
    pub reply: Option<&'a Reply>,
    pub first_byte: Option<At>,
    pub head: Option<At>,
    pub ended: Option<At>,
    pub whole: bool,
    pub dropped: bool,
    pub turned_back: bool,
}

impl<'a> Exchange<'a> {
    /// The answer, if the sender read its head, and when that was.
    pub fn heard(&self) -> Option<(At, &'a Reply)> {
        self.head.zip(self.reply)
    }

    /// Its host, without `www.`.
    pub fn bare_name(&self) -> &'a str {
        let host = host(&self.message.url);
        host.strip_prefix("www.").unwrap_or(host)
    }

    pub fn is_for_robots_txt(&self) -> bool {
        self.robots_txt_hops.is_some()
    }

    /// Whether it is the sender's own request for a certificate that a server has left out.
    pub fn is_for_issuer(&self) -> bool {
        self.message.request.is_none() && self.message.url.path().ends_with(".crt")
    }

    pub fn status(&self) -> Option<u16> {
        self.heard().map(|(_, reply)| reply.status.as_u16())
    }

    /// Where a redirect that the sender heard points.
    pub fn location(&self) -> Option<Url> {
        let (_, reply) = self.heard().filter(|(_, reply)| reply.status.is_redirection())?;
        self.message.url.join(header(&reply.headers, "location")?).ok()
    }
}

impl fmt::Display for Exchange<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "x{} ({} {})", self.id, self.message.method, self.message.url)
    }
}

/// One request of the caller's.
pub struct Fetch<'a> {
    pub id: u64,
    pub want: &'a Want,
    pub wanted: At,
    pub cancelled: bool,
    pub rejected: Vec<At>,
    pub unsent: Vec<At>,
    pub sink: Vec<(At, &'a SinkStep)>,
    pub ends: Vec<(At, &'a End)>,
    exchanges: Vec<usize>,
}

impl Fetch<'_> {
    pub fn missed_deadline(&self) -> bool {
        matches!(self.ends[..], [(_, End::Failure { kind, .. })] if kind == "deadline")
    }

    pub fn is_open(&self, at: At) -> bool {
        self.wanted < at && self.ends.first().is_none_or(|(ended, _)| at < *ended)
    }
}

pub struct Index<'a> {
    trace: &'a Trace,
    pub terms: &'a Terms,
    /// In order of writing.
    pub exchanges: Vec<Exchange<'a>>,
    pub fetches: BTreeMap<u64, Fetch<'a>>,
    /// When sharing faltered.
    pub falters: Vec<At>,
    /// When the sender's own network was down.
    pub outages: Vec<Range<Duration>>,
    sites: BTreeMap<&'a str, Vec<usize>>,
    owners: BTreeMap<u64, u64>,
}

impl<'a> Index<'a> {
    pub fn new(trace: &'a Trace) -> Self {
        let mut index = Self {
            trace,
            terms: &trace.terms,
            exchanges: Vec::new(),
            fetches: BTreeMap::new(),
            falters: Vec::new(),
            outages: Vec::new(),
            sites: BTreeMap::new(),
            owners: BTreeMap::new(),
        };
        let (mut dials, mut used, mut places) = (BTreeMap::new(), BTreeSet::new(), BTreeMap::new());
        for (at, seen) in index.events() {
            match seen {
                Seen::Wanted(id, want) => index.add_fetch(at, *id, want),
                Seen::Dialed(connection, _) => _ = dials.insert(*connection, at),
                Seen::Owned(connection, process) => _ = index.owners.insert(*connection, *process),
                Seen::SharingFaltered | Seen::Suspended(..) => index.falters.push(at),
                Seen::CutOff(until) => index.outages.push(at.time..*until),
                Seen::Abandoned(connection) | Seen::Kept(connection) => {
                    _ = dials.remove(connection)
                }
                Seen::Written(id, message) => {
                    places.insert(*id, index.exchanges.len());
                    let dialed = dials.remove(&message.connection);
                    let reused = !used.insert(message.connection) || dialed.is_none();
                    index.add_exchange(at, *id, message, dialed.unwrap_or(at), reused);
                }
                _ => {
                    index.follow_fetch(at, seen);
                    index.follow_exchange(at, seen, &places);
                }
            }
        }
        index
    }

    fn add_fetch(&mut self, wanted: At, id: u64, want: &'a Want) {
        let fetch = Fetch {
            id,
            want,
            wanted,
            cancelled: false,
            rejected: Vec::new(),
            unsent: Vec::new(),
            sink: Vec::new(),
            ends: Vec::new(),
            exchanges: Vec::new(),
        };
        self.fetches.insert(id, fetch);
    }

    fn add_exchange(&mut self, at: At, id: u64, message: &'a Message, began: At, reused: bool) {
        let site = self.terms.site(host(&message.url));
        self.sites.entry(site).or_default().push(self.exchanges.len());
        let is_probe = self.is_probe(message);
        if let Some(fetch) =
            message.request.and_then(|request| self.fetches.get_mut(&request)).filter(|_| !is_probe)
        {
            fetch.exchanges.push(self.exchanges.len());
        }
        self.exchanges.push(Exchange {
            id,
            message,
            site,
            origin: origin(&message.url),
            began,
            reused,
            is_probe,
            robots_txt_hops: self.robots_txt_hops(message),
            process: self.owners.get(&message.connection).copied().unwrap_or_default(),
            written: at,
            received: None,
            address: None,
            reply: None,
            first_byte: None,
            head: None,
            ended: None,
            whole: false,
            dropped: false,
            turned_back: false,
        });
    }

    /// A request that serves no caller is not thereby one for robots.txt: it must name that file, or
    /// follow a redirect that the sender has had in answer to it.
    fn robots_txt_hops(&self, message: &Message) -> Option<usize> {
        if message.request.is_some() || !message.method.is_safe() {
            return None;
        }
        if message.url[Position::BeforePath..Position::AfterQuery] == *"/robots.txt" {
            return Some(0);
        }
        let hops = self.exchanges.iter().filter_map(|earlier| {
            let hops = earlier.robots_txt_hops? + 1;
            (address(&earlier.location()?) == address(&message.url)).then_some(hops)
        });
        hops.min().filter(|&hops| hops <= MAX_ROBOTS_TXT_HOPS)
    }

    /// Whether `message` repeats a GET that has succeeded, to a host that has refused or redirected others.
    fn is_probe(&self, message: &Message) -> bool {
        let fetch = message.request.and_then(|request| self.fetches.get(&request));
        let has_worked =
            fetch.is_some_and(|fetch| matches!(fetch.ends[..], [(_, End::Success { .. })]));
        let is_turned_away = |e: &Exchange| {
            e.reply.is_some_and(|reply| {
                matches!(reply.status.as_u16(), 300..=399 | 401 | 403 | 451) || reply.is_challenge()
            })
        };
        has_worked && message.method == "GET" && self.exchanges.iter().any(is_turned_away)
    }

    /// Whether an outage of the sender's own network may be what made a try fail at this time.
    pub fn is_cut_off(&self, at: At) -> bool {
        self.outages.iter().any(|outage| {
            (outage.start.saturating_sub(OUTAGE_FRINGE.0)..outage.end + OUTAGE_FRINGE.1)
                .contains(&at.time)
        })
    }

    fn follow_fetch(&mut self, at: At, seen: &'a Seen) -> Option<()> {
        match seen {
            Seen::Cancelled(id) => self.fetches.get_mut(id)?.cancelled = true,
            Seen::Closed => {
                self.fetches.values_mut().for_each(|fetch| fetch.cancelled |= fetch.is_open(at))
            }
            Seen::Rejected(id) => self.fetches.get_mut(id)?.rejected.push(at),
            Seen::Unsent(id) => self.fetches.get_mut(id)?.unsent.push(at),
            Seen::Sink(id, step) => self.fetches.get_mut(id)?.sink.push((at, step)),
            Seen::Finished(id, end) => self.fetches.get_mut(id)?.ends.push((at, end)),
            _ => {}
        }
        Some(())
    }

    fn follow_exchange(
        &mut self,
        at: At,
        seen: &'a Seen,
        places: &BTreeMap<u64, usize>,
    ) -> Option<()> {
        match seen {
            Seen::Received(id, address) => {
                let exchange = &mut self.exchanges[*places.get(id)?];
                (exchange.received, exchange.address) = (Some(at), *address);
            }
            Seen::Replied(id, reply) => self.exchanges[*places.get(id)?].reply = Some(reply),
            Seen::FirstByte(id) => self.exchanges[*places.get(id)?].first_byte = Some(at),
            Seen::Dropped(id) => self.exchanges[*places.get(id)?].dropped = true,
            Seen::TurnedBack(id) => self.exchanges[*places.get(id)?].turned_back = true,
            Seen::HeadRead(id) => self.exchanges[*places.get(id)?].head = Some(at),
            Seen::Ended { exchange, whole } => {
                let exchange = &mut self.exchanges[*places.get(exchange)?];
                (exchange.ended, exchange.whole) = (Some(at), *whole);
                exchange.head = exchange.head.or(whole.then_some(at));
                exchange.first_byte = exchange.first_byte.or(exchange.head);
            }
            _ => {}
        }
        Some(())
    }

    pub fn events(&self) -> impl Iterator<Item = (At, &'a Seen)> + use<'a> {
        let events = self.trace.events.iter().enumerate();
        events.map(|(order, (time, seen))| (At { time: *time, order }, seen))
    }

    /// The request that `exchange` serves.
    pub fn fetch(&self, exchange: &Exchange) -> Option<&Fetch<'a>> {
        self.fetches.get(&exchange.message.request?)
    }

    /// The exchanges of `fetch`, in order.
    pub fn exchanges_of(&self, fetch: &Fetch) -> Vec<&Exchange<'a>> {
        fetch.exchanges.iter().map(|place| &self.exchanges[*place]).collect()
    }

    /// Each site, with its exchanges in order of writing.
    pub fn sites(&self) -> impl Iterator<Item = (&'a str, Vec<&Exchange<'a>>)> {
        self.sites.iter().map(|(site, places)| {
            (*site, places.iter().map(|place| &self.exchanges[*place]).collect())
        })
    }

    /// Whether `exchange` is for a page, and has to obey robots.txt.
    pub fn obeys_robots(&self, exchange: &Exchange) -> bool {
        let general = self.terms.of(exchange.site).robots;
        // The sender's own request for a page that has worked is as free as the caller's was.
        let same_url =
            self.exchanges.iter().filter(|other| other.message.url == exchange.message.url);
        let mut models = same_url.filter_map(|other| self.fetch(other));
        match self.fetch(exchange) {
            Some(fetch) => fetch.want.robots.unwrap_or(general),
            None if exchange.is_for_robots_txt() || exchange.is_for_issuer() => false,
            None => general && models.all(|fetch| fetch.want.robots != Some(false)),
        }
    }
}

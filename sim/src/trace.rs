//! What the servers and the caller saw: all that a checker may read.
//!
//! Nothing here comes from the `politeness` crate, so any loop can fill a [`Trace`] in. Requests,
//! connections and exchanges are named by numbers of the recorder's choice.

use std::net::IpAddr;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Method, StatusCode};
use url::Url;

use crate::{JobStep, Terms};

/// The record of one run, from its start to its end.
#[derive(Clone, Debug, PartialEq)]
pub struct Trace {
    /// What the user asked for.
    pub terms: Terms,
    /// What happened, in order, each with the time since the start on one monotonic clock.
    pub events: Vec<(Duration, Seen)>,
}

impl Trace {
    /// An empty trace.
    pub fn new(terms: Terms) -> Self {
        Self { terms, events: Vec::new() }
    }

    /// Adds an event, behind all that are not later. Observers may report out of order.
    pub fn record(&mut self, time: Duration, seen: Seen) {
        let place = self.events.partition_point(|(other, _)| *other <= time);
        self.events.insert(place, (time, seen));
    }
}

/// One observation.
///
/// The least that is useful is `Wanted` and `Finished` for each request, and `Written`, `Received`,
/// `Replied` and `Ended` for each exchange. Record the others where your loop has such things.
#[derive(Clone, Debug, PartialEq)]
pub enum Seen {
    /// The caller put this request in a backlog.
    Queued(u64),
    /// The caller handed this request in.
    Wanted(u64, Box<Want>),
    /// The caller cancelled this request.
    Cancelled(u64),
    /// The caller was asked something about this request that its whole site may wait for: a
    /// password, or to note that it is about to act.
    Awaited(u64),
    /// The caller answered a question about this request, other than with a rejection.
    Answered(u64),
    /// The caller's verdict was against this request's response.
    Rejected(u64),
    /// This request's sink was told something.
    Sink(u64, SinkStep),
    /// This request ended.
    Finished(u64, Box<End>),
    /// The caller stopped taking results.
    Paused,
    /// The caller took results again.
    Resumed,
    /// The caller said that nothing more is to be sent for its requests, until it closes its flow.
    Stopped,
    /// The caller cancelled all the requests that it had handed in.
    Closed,
    /// The caller's own limiter was told that this site took a slot.
    Taken(String),
    /// It was told that this site gave one back.
    Released(String),
    /// From now on the caller is signed in to this host with this cookie (`name=value`), or is a
    /// visitor again.
    Login(String, Option<String>),
    /// The cache was asked for an entry.
    CacheRead,
    /// The cache was given the response of this URL.
    CacheWrite(String, Box<Reply>),
    /// The cache said that it has this body for good.
    CacheKept(Bytes),
    /// The cache failed or lost a read or a write.
    CacheFailed,
    /// The caller's job got further.
    Job(Box<JobStep>),
    /// A line of the log, with all its fields.
    Logged(String),

    /// Where several processes share turns: this connection is of this process.
    Owned(u64, u64),
    /// One of those processes or their store crashed, froze, or was slow or out of reach.
    SharingFaltered,
    /// This process made its first call to a store that had lost turns at this time, with its data or
    /// by a forward jump of its clock.
    Newcomer(u64, Duration),
    /// The process with this number did not run for this long, from now. A lone one has number 0
    /// unless it is [`Owned`](Self::Owned).
    Suspended(u64, Duration),
    /// The sender's own network is down from now until this time.
    CutOff(Duration),
    /// The sender looked a name up.
    LookedUp {
        /// The name.
        host: String,
        /// Whether its address came at once, with no dead one before it.
        smooth: bool,
    },
    /// The sender began to make this connection to this host.
    Dialed(u64, String),
    /// The server at this address left out its issuer, and named this URL for it.
    NamedIssuer(IpAddr, Box<Url>),
    /// This connection was given up before it carried a request.
    Abandoned(u64),
    /// This connection had lain ready and idle before its first request, so it counts as a kept one.
    Kept(u64),
    /// A try of this request failed before anything was written.
    Unsent(u64),
    /// The sender wrote the request of this exchange.
    Written(u64, Box<Message>),
    /// The sender read the first byte of this exchange's answer.
    FirstByte(u64),
    /// The sender read the whole head of this exchange's answer.
    HeadRead(u64),
    /// The connection of this exchange ended from the far side.
    Dropped(u64),
    /// This exchange's stream was refused, or it failed in a way that the other version of HTTP may
    /// cure. So its request may go again at once, a few times.
    TurnedBack(u64),
    /// The sender was done with this exchange.
    Ended {
        /// Which.
        exchange: u64,
        /// Whether it had read the whole answer. If not, it closed the connection.
        whole: bool,
    },

    /// A server received this exchange's request. The address is the server's, unless a proxy
    /// looked it up.
    Received(u64, Option<IpAddr>),
    /// The server set out to give this answer.
    Replied(u64, Box<Reply>),

    /// What a fault has struck, and how. No checker reads it.
    Struck(String, &'static str),
}

/// A request as the caller wanted it.
#[derive(Clone, Debug, PartialEq)]
pub struct Want {
    /// The method.
    pub method: Method,
    /// The URL, with its user and password.
    pub url: Url,
    /// The caller's headers.
    pub headers: HeaderMap,
    /// Its own pause, in place of its site's.
    pub pause: Option<Duration>,
    /// Whether it obeys robots.txt, in place of its site's setting.
    pub robots: Option<bool>,
    /// Its own number of tries.
    pub max_tries: Option<u32>,
    /// Whether it may be repeated after it may have acted.
    pub repeatable: bool,
    /// How it uses the cache.
    pub cache: CacheMode,
    /// Whether the cache has to serve it, if it has served or stored its like before. An age limit
    /// or a download that is not stored excuses that.
    pub replays: bool,
    /// Whether it is no success unless the cache has its page.
    pub must_store: bool,
    /// Whether it signs the caller in, which only the server can do.
    pub signs_in: bool,
    /// Whether a stranger supplied it, so that it may get nothing from a private address.
    pub untrusted: bool,
    /// Whether it is made for a program that has its own cookies, and so none of the caller's logins.
    pub relayed: bool,
    /// Whether that program goes through the proxy, so that its sink is what it read from there.
    pub proxied: bool,
    /// Where its body goes.
    pub destination: Destination,
    /// Whether the recorder knows that nothing stands in its way, so that it has to succeed.
    pub certain: bool,
    /// For the first page of a paged API, the pages that have to be asked for after it.
    pub later_pages: Vec<Url>,
    /// For a later page, the request for the page before.
    pub follows: Option<u64>,
    /// How long after it is handed in it has to have ended.
    pub deadline: Option<Duration>,
    /// For a page in a browser, what it asks for once it is shown.
    pub parts: Vec<Part>,
    /// For such a request, the page and the frame that are behind it.
    pub askers: Vec<Url>,
}

/// What a page in a browser asks for.
#[derive(Clone, Debug, PartialEq)]
pub struct Part {
    /// The document of the frame that asks, unless the page itself does.
    pub frame: Option<Url>,
    /// What it asks for.
    pub url: Url,
}

impl Want {
    /// Whether a page or a frame of another site is behind it. The simulator's sites have two labels.
    pub(crate) fn is_strangers(&self) -> bool {
        let site = |url| host(url).rsplit('.').take(2);
        self.askers.iter().any(|asker| site(asker).ne(site(&self.url)))
    }

    /// A request to memory, with no settings of its own and no cache.
    pub fn new(method: Method, url: Url) -> Self {
        Self {
            repeatable: method.is_idempotent(),
            method,
            url,
            headers: HeaderMap::new(),
            pause: None,
            robots: None,
            max_tries: None,
            cache: CacheMode::Off,
            replays: true,
            must_store: false,
            signs_in: false,
            untrusted: false,
            relayed: false,
            proxied: false,
            destination: Destination::Memory,
            certain: false,
            later_pages: Vec::new(),
            follows: None,
            deadline: None,
            parts: Vec::new(),
            askers: Vec::new(),
        }
    }
}

/// How a request uses the cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CacheMode {
    /// Not at all.
    Off,
    /// Reads, and stores what is new.
    Use,
    /// Asks the server, and stores.
    Refresh,
    /// Asks the server with the stored validators, and stores.
    Revalidate,
    /// Never asks the server.
    Only,
    /// Reads and stores as far as `Cache-Control` allows.
    Fresh,
}

/// Where a body goes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Destination {
    /// Into the outcome.
    Memory,
    /// Nowhere.
    Discard,
    /// To a sink that cannot take bytes back.
    Stream,
    /// To a sink that can start over, and holds these bytes from an earlier run.
    File(Bytes),
}

/// What a sink is told.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SinkStep {
    /// Keep this many bytes, and drop the rest.
    Begin(u64),
    /// Append these.
    Data(Bytes),
    /// The body is whole.
    Commit,
    /// The try broke off.
    Abort,
}

/// How a request ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum End {
    /// With a response.
    Success {
        /// Its status.
        status: StatusCode,
        /// Its body, if that went to memory.
        body: Bytes,
        /// Where it came from.
        source: Source,
        /// Whether it was declared to be cut at a size limit.
        truncated: bool,
    },
    /// With a failure.
    Failure {
        /// The name of its kind, as records spell it.
        kind: String,
        /// Its message.
        message: String,
    },
}

/// Where a response is said to come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// The server.
    Network,
    /// The cache.
    Cache,
    /// The cache, after a 304.
    Revalidated,
}

/// A request on the wire, as its origin would see it.
#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    /// The caller's request that it serves; `None` for the sender's own. The simulator
    /// learns this from a mark in `Accept`, which follows redirects.
    pub request: Option<u64>,
    /// The connection that carried it.
    pub connection: u64,
    /// The method.
    pub method: Method,
    /// The URL.
    pub url: Url,
    /// The headers.
    pub headers: HeaderMap,
}

/// A response, as its server meant it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reply {
    /// The status.
    pub status: StatusCode,
    /// The headers.
    pub headers: HeaderMap,
    /// The decoded body. For a 206 or a 304, all of the document that it stands for.
    pub body: Bytes,
}

impl Reply {
    /// Whether it is a challenge, by a mark that some vendor documents.
    pub(crate) fn is_challenge(&self) -> bool {
        let has = |name| self.headers.contains_key(name);
        has("cf-mitigated") || has("x-amzn-waf-action") || self.says("id=\"anubis_challenge\"")
    }

    /// Whether it asks for fewer requests to its whole site.
    pub(crate) fn is_limit(&self) -> bool {
        let is_timed_403 = self.status == 403 && self.headers.contains_key("retry-after");
        self.status == 429 || is_timed_403 || self.headers.contains_key("mediawiki-api-error")
    }

    /// Whether it says that the site is not well, or not willing, for now.
    pub(crate) fn is_error(&self) -> bool {
        self.is_limit() || matches!(self.status.as_u16(), 408 | 500 | 502..=504 | 520..=524)
    }

    /// Whether a request with this method is to be made again later.
    pub(crate) fn is_not_yet(&self, method: &Method) -> bool {
        !self.is_challenge() && (self.is_error() || (self.status == 202 && method.is_safe()))
    }

    pub(crate) fn says(&self, text: &str) -> bool {
        self.body.windows(text.len()).any(|part| part == text.as_bytes())
    }
}

/// A header's first value, if it is text.
pub(crate) fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// The host of `url`, without a trailing dot.
pub(crate) fn host(url: &Url) -> &str {
    url.host_str().unwrap_or_default().trim_end_matches('.')
}

/// The origin of `url`, as `scheme://host:port`.
pub(crate) fn origin(url: &Url) -> String {
    format!("{}://{}:{}", url.scheme(), host(url), url.port_or_known_default().unwrap_or_default())
}

/// The origin, path and query of `url`: all that tells one page from another.
pub(crate) fn address(url: &Url) -> String {
    origin(url) + &url[url::Position::BeforePath..url::Position::AfterQuery]
}

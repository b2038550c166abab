//! One try on the wire: what the door orders, and what whoever sends it reports back.

use std::borrow::Cow;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Method, StatusCode, Version};
use url::{Position, Url};

use crate::header::digest;
use crate::secret::debug::hiding;
use crate::{PermitId, Proxy, Reach, Spellings, Upload};

/// A request as it must be sent: once, with no redirect followed and no retry of the sender's own.
#[derive(Clone)]
#[non_exhaustive]
pub struct Outgoing {
    /// The method.
    pub method: Method,
    /// An `http` or `https` URL with a host, and without user, password or fragment.
    pub url: Arc<Url>,
    /// The end-to-end headers. The sender adds framing, and `Host` and `Accept-Encoding` unless
    /// they are here.
    pub headers: Arc<HeaderMap>,
    /// The capitals of their names.
    pub spellings: Spellings,
    /// The body; empty for none.
    pub body: Bytes,
    /// The body, if it comes in pieces. Ask for each with [`Step::Hungry`].
    pub upload: Option<Upload>,
    /// The proxy to go through.
    pub proxy: Option<Arc<Proxy>>,
    /// The addresses that this request may reach.
    pub reach: Reach,
    /// Whether to take any certificate. Its connection must then carry no request without this.
    pub insecure: bool,
    /// Whether HTTP/2 may be offered.
    pub http2: bool,
    /// Its deadlines.
    pub timeouts: Timeouts,
    /// Which connections may carry it.
    pub reuse: Reuse,
    /// The most connections to keep open to its address or IPv6 /64, idle ones included.
    pub per_address: usize,
    /// Whether to report [`Step::Wire`] as well.
    pub wire: bool,
}

impl Outgoing {
    /// A request without headers and with the default timeouts, for tests of a sender.
    pub fn new(method: Method, url: impl Into<Arc<Url>>) -> Self {
        Self {
            method,
            url: url.into(),
            headers: Arc::default(),
            spellings: Default::default(),
            body: Bytes::new(),
            upload: None,
            proxy: None,
            reach: Reach::Anywhere,
            insecure: false,
            http2: true,
            timeouts: crate::Settings::default().timeouts(),
            reuse: Reuse::Any,
            per_address: usize::MAX,
            wire: false,
        }
    }

    /// The path and query to send. A [`Url`] encodes a `'` in a query, but a Digest of the caller's own
    /// is good only for the spelling that it has signed.
    pub fn target(&self) -> Cow<'_, str> {
        let target = &self.url[Position::BeforePath..Position::AfterQuery];
        let is_respelt =
            |signed: &String| signed.replace('\'', "%27") == target.replace('\'', "%27");
        let signed = target.contains("%27").then(|| digest::signed_target(&self.headers)).flatten();
        signed.filter(is_respelt).map_or(Cow::Borrowed(target), Cow::Owned)
    }
}

hiding!(Outgoing { url, headers, body; method, proxy, reach, insecure, timeouts, reuse });

/// The deadlines of one try. Waiting for a turn, and time spent paused, count against none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timeouts {
    /// From the start of the lookup until the connection is ready, tunnel and TLS included.
    pub connect: Duration,
    /// The longest time in which no byte moves.
    pub stall: Duration,
    /// The whole try, unless it is [prolonged](Order::Prolong).
    pub total: Duration,
}

/// Which connections may carry a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reuse {
    /// Any kept connection to its origin.
    Any,
    /// Only one that was in use a moment ago: the request cannot be repeated if it proves stale.
    Recent,
    /// A new one, which may then be kept: this is the repeat after a stale connection, or an upload.
    Fresh,
    /// A new one, closed afterwards: keep-alive is off.
    Never,
}

/// What the door wants done with a try that it has already permitted.
///
/// A sender that cannot obey may ignore these and report the try's end as usual.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Order {
    /// If the request is not yet written, do not write it, and report [`Step::Withdrawn`].
    Withdraw(PermitId),
    /// Stop now. Report [`Step::Withdrawn`] if the request is not yet written; otherwise close the
    /// connection and report [`Cause::Aborted`].
    Abort(PermitId),
    /// Stop reading the body, and stop the try's clocks.
    Pause(PermitId),
    /// Read on.
    Resume(PermitId),
    /// The body is making its way: allow the try its [total time](Timeouts::total) again, from now.
    Prolong(PermitId),
}

impl Order {
    /// The try that it is about.
    pub fn permit(self) -> PermitId {
        let (Self::Withdraw(id)
        | Self::Abort(id)
        | Self::Pause(id)
        | Self::Resume(id)
        | Self::Prolong(id)) = self;
        id
    }
}

/// How far a try has come. Each implies the ones before it, and `End`, `Failed` or `Withdrawn` is
/// the last.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Step {
    /// A new connection is open, to this address of the site unless a proxy looked it up. TLS and a
    /// tunnel are still to come. A sender may leave this out.
    Connected(Option<IpAddr>),
    /// The handshake with this address is about to fail for want of the issuer at this URL. The door
    /// may add it to its [`issuers`](crate::Politeness::issuers) and try again. A sender may leave this out.
    MissingIssuer(Arc<Url>, Option<IpAddr>),
    /// The first bytes of the request have left. A rate is counted from here.
    Written,
    /// There is room for the next piece of its [upload](Outgoing::upload), which comes in an
    /// [`Action::Upload`](crate::Action::Upload). This may be said at any time after the write.
    Hungry,
    /// The server vouches that it has not acted on the request, which is about to fail. So even a POST
    /// may go again.
    Declined,
    /// The first byte of an answer has come. The pause is counted from here.
    FirstByte,
    /// The head of the final (not 1xx) response.
    Head(Head),
    /// The body's decoder has a large window, and holds this many bytes. Say so before each step of
    /// decoding, and take an [`Order::Pause`] first. A sender may leave this out.
    Decoder(usize),
    /// The head, and what has come of the body and is not yet passed on, take this many bytes. A
    /// sender may leave this out.
    Buffered(usize),
    /// More of the decoded body.
    Body(Bytes),
    /// More of the body without its framing but still in its content coding, if
    /// [`Outgoing::wire`] asked for it.
    Wire(Bytes),
    /// The body is complete.
    End,
    /// The try broke, and its connection is closed or its stream reset.
    Failed(Fault),
    /// The permit was given back with nothing written.
    Withdrawn,
}

/// The head of a response.
#[derive(Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Head {
    /// The status.
    pub status: StatusCode,
    /// The headers as the server sent them.
    pub headers: HeaderMap,
    /// The version of HTTP that it came in.
    pub version: Version,
    /// The address that answered; unknown when a proxy did the lookup.
    pub peer: Option<IpAddr>,
}

impl Head {
    /// A head as a sender has read it, in HTTP/1.1.
    pub fn new(status: StatusCode, headers: HeaderMap, peer: Option<IpAddr>) -> Self {
        Self { status, headers, version: Version::HTTP_11, peer }
    }
}

hiding!(Head { headers; status, version, peer });

/// Why a try ended without a complete response.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// What went wrong.
    pub cause: Cause,
    /// The particulars, for people. It must hold no secret.
    pub detail: String,
    /// Whether any of the request may have left. If in doubt, say that it did.
    pub sent: bool,
}

/// What can go wrong on the wire. The door decides which causes are worth another try.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// The resolver says that there is no such name.
    UnknownName,
    /// The resolver could not answer.
    Lookup,
    /// The connection could not be made, or broke before any answer.
    Connect,
    /// The site's own address refused the connection, which shows that the way to it is open.
    Refused,
    /// Our own machine has no route to the network.
    NoRoute,
    /// The certificate or the TLS negotiation is unacceptable.
    Tls,
    /// The name leads only to addresses beyond the request's [`Reach`].
    PrivateAddress,
    /// The proxy refuses us, for a reason that trying again will not cure.
    ProxyDenied,
    /// A kept connection closed before any byte of an answer.
    Stale,
    /// The try met something that the next will not: its stream was refused, or the site needs the
    /// other version of HTTP.
    TurnedBack,
    /// One of the [`Timeouts`] passed.
    Timeout,
    /// The answer stopped before it was complete.
    Cut,
    /// The answer is not valid HTTP, or its body cannot be decoded.
    Protocol,
    /// The head is over the limit.
    HeadTooLarge,
    /// The door ordered it.
    Aborted,
}

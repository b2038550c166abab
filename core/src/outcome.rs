//! How a request ends.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::{HeaderMap, StatusCode, Version};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::Reach;
use crate::secret::debug::hiding;

/// The end of a request. Every request has exactly one.
#[derive(Clone)]
#[non_exhaustive]
pub struct Outcome {
    /// A complete, successful response, or why there is none.
    pub result: Result<Response, Failure>,
    /// The last URL that the request reached, after redirects.
    pub url: Arc<Url>,
    /// The tries made. Redirects, password challenges and resumed downloads add none, and a cache
    /// hit has none.
    pub tries: u32,
    /// When its first turn came or, if none did, when it ended.
    pub started: SystemTime,
    /// The pause that was kept before that turn.
    pub pause: Duration,
    /// The time from then to the end, waits between tries included.
    pub elapsed: Duration,
    /// Whether a request that is not safe to repeat may have reached the server and acted.
    pub may_have_acted: bool,
    /// Whether an answer may have been lost on its way, even if the repeat counted as no try.
    pub(crate) may_have_lost_answer: bool,
}

hiding!(Outcome { url; result, tries, started, pause, elapsed, may_have_acted, may_have_lost_answer });

impl Outcome {
    /// The response with which it ended, whether that was a success or not.
    pub fn response(&self) -> Option<&Response> {
        self.result.as_ref().map_or_else(|failure| failure.response.as_deref(), Some)
    }
}

/// A response.
#[derive(Clone)]
#[non_exhaustive]
pub struct Response {
    /// The URL that gave it.
    pub url: Arc<Url>,
    /// The status.
    pub status: StatusCode,
    /// The headers as the server sent them. The cache keeps no secret header, such as `Set-Cookie`.
    pub headers: HeaderMap,
    /// The decoded body, if the request's [`Delivery`](crate::Delivery) is to memory.
    pub body: Bytes,
    /// The length of the decoded body, wherever it went.
    pub length: u64,
    /// Where it came from.
    pub source: Source,
    /// The version of HTTP that its server answered in; `None` from the cache.
    pub version: Option<Version>,
    /// Whether [`Settings::truncate`](crate::Settings::truncate) cut the body.
    pub truncated: bool,
    /// Whether it, or a redirect that led to it, came under a certificate that was
    /// [not checked](crate::Settings::insecure).
    pub insecure: bool,
    /// The reach to give a request for a URL that this response supplied.
    pub reach: Reach,
    /// Whether the caller, when asked, has given a password for its origin.
    #[cfg_attr(not(feature = "crawl"), allow(dead_code))]
    pub(crate) follows_prompt: bool,
}

hiding!(Response { url, headers, body; status, length, source, version, truncated, insecure, reach });

/// Where a response came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// The server.
    Network,
    /// The cache, with nothing sent.
    Cache,
    /// The cache, after the server said that it is unchanged.
    Revalidated,
}

impl Response {
    /// Its [`version`](field@Self::version) as a number: `1.0`, `1.1` or `2`.
    pub fn http_version(&self) -> Option<&'static str> {
        Some(match self.version? {
            Version::HTTP_10 => "1.0",
            Version::HTTP_11 => "1.1",
            Version::HTTP_2 => "2",
            _ => return None,
        })
    }

    /// A response from the network, for tests of code that reads responses.
    pub fn new(
        url: impl Into<Arc<Url>>,
        status: StatusCode,
        headers: HeaderMap,
        body: Bytes,
    ) -> Self {
        Self {
            url: url.into(),
            status,
            headers,
            length: body.len() as u64,
            body,
            source: Source::Network,
            version: None,
            truncated: false,
            insecure: false,
            reach: Reach::PublicOnly,
            follows_prompt: false,
        }
    }
}

/// Named checks of a response, with the values that they found.
pub type Checks = BTreeMap<String, String>;

/// Why a request did not succeed.
#[derive(Clone, Debug, thiserror::Error, Serialize)]
#[error("{message}")]
#[non_exhaustive]
pub struct Failure {
    /// The kind, for programs.
    pub kind: FailureKind,
    /// The cause, for people. It holds no secret.
    pub message: String,
    /// When a deferred request, or one to a site that is down or has banned us, may be made again.
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "crate::log::optional_time")]
    pub retry_at: Option<SystemTime>,
    /// The checks that rejected the response.
    #[serde(skip_serializing_if = "Checks::is_empty")]
    pub checks: Checks,
    /// What the server answered, if it did. The body is there only with
    /// [`Settings::error_body`](crate::Settings::error_body).
    #[serde(skip)]
    pub response: Option<Box<Response>>,
    /// Whether its last try broke before anything was sent, or its robots.txt could not be had.
    #[serde(skip)]
    pub is_unsent: bool,
    /// It [may pass](Self::may_pass), though its kind does not say so.
    #[serde(skip)]
    pub(crate) is_passing: bool,
}

impl Failure {
    /// A failure with only a kind and a message.
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            retry_at: None,
            checks: Checks::new(),
            response: None,
            is_unsent: false,
            is_passing: false,
        }
    }

    /// The status that the server answered with, if it did.
    pub fn status(&self) -> Option<StatusCode> {
        self.response.as_ref().map(|response| response.status)
    }

    /// A copy without the response.
    pub(crate) fn summary(&self) -> Self {
        Self { message: self.message.clone(), checks: self.checks.clone(), response: None, ..*self }
    }

    /// Whether it says nothing about the URL itself, so that a later run should make the request again:
    /// a lookup, a connection, an unreachable robots.txt, a limit, a ban, a sign-in page, a site that
    /// went down, a deadline, a stop, or a passing fault of what a rendered page needs.
    pub fn may_pass(&self) -> bool {
        use FailureKind::*;
        self.is_passing
            || matches!(
                self.kind,
                Dns | Connect
                    | RobotsUnreachable
                    | Blocked
                    | Login
                    | Deferred
                    | Deadline
                    | SiteDown
                    | Cancelled
                    | Stopped
            )
    }

    /// Whether it [may pass](Self::may_pass), but not before some time: asking again at once is useless.
    pub fn is_put_off(&self) -> bool {
        self.kind == FailureKind::Deferred || self.may_pass() && self.retry_at.is_some()
    }

    pub(crate) fn passing_if(self, is_passing: bool) -> Self {
        Self { is_passing: self.is_passing || is_passing, ..self }
    }

    pub(crate) fn with(self, response: Response) -> Self {
        Self { response: Some(Box::new(response)), ..self }
    }
}

/// The kinds of [`Failure`]. They display as their names in `snake_case`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FailureKind {
    /// The status is not a success.
    Http,
    /// robots.txt forbids the URL.
    Robots,
    /// robots.txt answered 429 or 5xx, so nothing is allowed.
    RobotsUnreachable,
    /// The name could not be looked up.
    Dns,
    /// The connection could not be made, or broke before an answer.
    Connect,
    /// The certificate or the TLS negotiation is unacceptable.
    Tls,
    /// A try took longer than one of its timeouts.
    Timeout,
    /// The request could not end by its [`deadline`](crate::Request::deadline).
    Deadline,
    /// The answer is not valid HTTP.
    Protocol,
    /// The answer stopped before it was complete.
    Incomplete,
    /// The head or the body is over its limit.
    TooLarge,
    /// Too many redirects, or one that cannot be followed.
    Redirect,
    /// The caller's verdict was against the response, or one of its hooks failed.
    Rejected,
    /// The server set a challenge meant to keep programs out, or refuses all our requests.
    Blocked,
    /// The site gave a sign-in page in place of the one asked for, or refuses the login everywhere.
    Login,
    /// The server asks for a longer wait than `max_wait`, or our network is down for longer.
    Deferred,
    /// The site kept failing, also after it was rested.
    SiteDown,
    /// The cache is the only source allowed, and does not have it.
    CacheMiss,
    /// A public server pointed at a private address.
    PrivateAddress,
    /// The request cannot be sent as it is.
    InvalidRequest,
    /// The caller cancelled it.
    Cancelled,
    /// Its flow was stopped, `max_requests` was spent or a store failed, before it could finish. It
    /// is work left.
    Stopped,
}

impl fmt::Display for FailureKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

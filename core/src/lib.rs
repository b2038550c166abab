//! The one door that a collector's HTTP requests go through, as a pure state machine.
//!
//! It names the collector, obeys robots.txt, waits for each site's turn, backs off, caches and logs.
//! It has no clock, socket, file or thread: you tell it what happens, and it says what to do. For a
//! client that is ready to use, take the crate `politeness-mio`.
//!
//! | Layer | Turns | You supply |
//! |---|---|---|
//! | [`Politeness`], the door | Requests into [`Permit`]s to send, and answers into [`Outcome`]s | The clock, and an HTTP client |
//! | [`Fetcher`], the door with a [`transport`] | Requests into lookups, connections and bytes | The clock, lookups, sockets and TLS |
//! | [`crawl::Crawl`] | Responses into further requests | One of the above |
//!
//! Start with a [`Config`]. Give the door each [`Event`], and do each [`Action`] that it then gives.
//! Here, in virtual time, robots.txt is asked for first and the page a pause later:
//!
//! ```
//! use std::time::{Duration, SystemTime};
//!
//! use politeness::{Action, Config, Event, Moment, Now, Politeness, Report, Request, RequestId, http};
//!
//! let seed = 7; // In production, a random one.
//! let mut door = Politeness::new(Config::new("my-project (me@example.org)")?, seed);
//! let mut now = Now::since(SystemTime::UNIX_EPOCH, Duration::ZERO);
//! door.handle(now, Event::Wanted(RequestId(0), Request::get("https://example.org/")?))?;
//! let outcome = loop {
//!     match door.poll(now) {
//!         Action::Send(permit, _request) => {
//!             let answer = http::Response::new("hello".into());
//!             door.handle(now, Event::Response(permit.spend(), answer))?;
//!         }
//!         Action::Sleep { until: Some(until), .. } => now.mono = until,
//!         Action::Report(_, Report::Finished(_, outcome)) => break outcome,
//!         _ => {}
//!     }
//! };
//! assert_eq!(outcome.result?.text(), "hello");
//! assert_eq!(now.mono, Moment::after(Duration::from_secs(2)));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # What you need
//!
//! | To | Use |
//! |---|---|
//! | Ask for a page, through any client | [`Request`], with [`Delivery`], [`Reach`], [`Credentials`] and [`parse_url`]. It ends in an [`Outcome`]: a [`Response`] from some [`Source`], or a [`Failure`] of some [`FailureKind`]. Also [`Partial`], [`HeaderLink`], [`parse_header`], [`Spellings`], [`MAX_URL`]. |
//! | Set the pace and the rest | [`Config`] and [`ConfigError`]; its [`Settings`] for requests and [`Limits`] for sites, which [`Hosts`] and [`HostConfig`] give by name; [`Rate`], [`Backoff`], [`Transient`]; [`Proxies`], each a [`Proxy`] of some [`ProxyKind`] |
//! | Tell what is one site | [`SiteBy`], [`site_name`], [`parse_site_name`], [`same_site`] |
//! | Keep secrets | [`Secrets`], [`Redacted`], [`is_secret_header`], [`lacks_secret`] |
//! | Judge responses, or give passwords | [`Asks`], and then each [`Question`] with its [`Ticket`] and [`Answer`]: a [`Verdict`] with its [`Checks`], the [`Recovery`] from a [`FailedTry`], a [`Challenge`] |
//! | Take many results, or long bodies | [`Report`], [`Sink`], [`Exchange`], [`Flow`] and [`FlowControl`]; [`Upload`] for a long request |
//! | Go through many requests | [`run`] for lists and jobs, [`crawl`], [`paging`], and [`forecast`] for how long it will take |
//! | Put the door before your own HTTP client | [`Politeness`], [`Event`], [`Action`], [`RequestId`], [`Now`], [`Moment`], [`Misuse`]; for each try a [`Permit`] and its [`PermitId`], an [`Outgoing`] with [`Timeouts`] and [`Reuse`], its [`Step`]s and [`Order`]s, and a [`Head`], or a [`Fault`] of some [`Cause`] |
//! | Serve a client that follows redirects itself | [`Trail`], or [`proxy_server`] |
//! | Bring your own sockets | [`Fetcher`], [`Task`], [`transport`] and [`Issuers`] |
//! | Bring your own stores | [`cache`], [`share`], [`CookieJar`] and [`Owner`], [`Limiter`] |
//! | See what goes on | [`log`], [`SiteStatus`], [`Governing`], [`Tally`], [`Wait`] |
//! | Prove who asks | [`signing`] |
//! | Only read robots.txt | [`robots`] |
//!
//! The features `transport`, `http2`, `crawl`, `proxy-server` and `run` (paging and the forecast) are on
//! by default. With none, this is the door alone, in pure Rust.

#![forbid(unsafe_code)]
// The build with every layer is the one that can tell what is unused.
#![cfg_attr(
    not(all(feature = "crawl", feature = "http2", feature = "proxy-server")),
    allow(dead_code, unused_imports)
)]
#![warn(clippy::iter_over_hash_type)]

mod attempt;
pub mod cache;
mod config;
mod cookies;
#[cfg(feature = "crawl")]
pub mod crawl;
mod door;
mod event;
#[cfg(feature = "transport")]
mod fetcher;
#[cfg(feature = "run")]
pub mod forecast;
mod hash;
mod header;
mod hosts;
mod limits;
pub mod log;
mod outcome;
#[cfg(feature = "run")]
pub mod paging;
mod proxy;
#[cfg(feature = "proxy-server")]
pub mod proxy_server;
mod question;
mod queue;
mod reach;
mod relay;
#[doc(hidden)]
pub mod render;
mod request;
pub mod robots;
#[cfg(feature = "run")]
pub mod run;
mod secret;
mod settings;
pub mod share;
mod sign_in;
pub mod signing;
mod text;
mod time;
#[cfg(feature = "transport")]
pub mod transport;
mod upload;

pub use attempt::{Cause, Fault, Head, Order, Outgoing, Reuse, Step, Timeouts};
pub use config::{Config, ConfigError, SiteBy};
pub use cookies::{CookieJar, Owner};
pub use door::{Governing, Issuers, Permit, PermitId, Politeness, SiteStatus, Tally};
pub use event::{Action, Event, Exchange, FlowControl, Misuse, Report, Sink, Wait};
#[cfg(feature = "transport")]
pub use fetcher::{Fetcher, Task};
pub use header::link::HeaderLink;
pub use header::spelling::Spellings;
pub use hosts::{HostConfig, Hosts, parse_site_name, site_name};
pub use limits::{Limiter, Limits, Rate};
pub use outcome::{Checks, Failure, FailureKind, Outcome, Response, Source};
pub use proxy::{Credentials, Proxies, Proxy, ProxyKind};
pub use question::{Answer, Challenge, FailedTry, Question, Recovery, Ticket, Verdict};
pub use reach::Reach;
pub use relay::Trail;
pub use request::{
    Asks, Delivery, Flow, MAX_URL, Partial, Request, RequestId, parse_header, parse_url, same_site,
};
pub use secret::{Redacted, Secrets, is_secret_header, lacks_secret};
pub use settings::{Backoff, Settings, Transient};
pub use time::{Moment, Now};
pub use upload::Upload;
pub use {bytes, http, url};

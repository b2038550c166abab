//! The one door that a collector's HTTP requests go through, as a pure state machine.

#![forbid(unsafe_code)]
#![warn(clippy::iter_over_hash_type)]

mod attempt;
pub mod cache;
mod config;
mod cookies;
pub mod crawl;
mod door;
mod event;
mod fetcher;
pub mod forecast;
mod hash;
mod header;
mod hosts;
mod limits;
mod link_header;
pub mod log;
mod outcome;
pub mod paging;
mod proxy;
mod question;
mod reach;
mod request;
pub mod robots;
mod secret;
mod settings;
pub mod share;
mod time;
pub mod transport;

pub use attempt::{Cause, Fault, Head, Order, Outgoing, Reuse, Step, Timeouts};
pub use config::{Config, ConfigError, SiteBy};
pub use cookies::CookieJar;
pub use door::{Governing, Permit, PermitId, Politeness, SiteStatus, Tally};
pub use event::{Action, Event, Exchange, FlowControl, Misuse, Report, Sink, Wait};
pub use fetcher::{Fetcher, Task};
pub use hosts::{HostConfig, Hosts, parse_site_name, site_name};
pub use limits::{Limiter, Limits, Rate};
pub use link_header::HeaderLink;
pub use outcome::{Checks, Failure, FailureKind, Outcome, Response, Source};
pub use proxy::{Credentials, Proxies, Proxy, ProxyKind};
pub use question::{Answer, Challenge, FailedTry, Question, Recovery, Ticket, Verdict};
pub use reach::Reach;
pub use request::{
    Asks, Delivery, Flow, MAX_URL, Partial, Request, RequestId, parse_header, parse_url, same_site,
};
pub use secret::{Redacted, is_secret_header, lacks_secret};
pub use settings::{Backoff, Settings, Transient};
pub use time::{Moment, Now};
pub use {bytes, http, url};

//! The one door that a collector's HTTP requests go through, as a pure state machine.

#![forbid(unsafe_code)]
#![warn(clippy::iter_over_hash_type)]

mod attempt;
mod door;
mod hash;
mod proxy;
mod reach;
pub mod robots;
mod time;

pub use attempt::{Cause, Fault, Head, Order, Outgoing, Reuse, Step, Timeouts};
pub use door::{Permit, PermitId};
pub use proxy::{Credentials, Proxy, ProxyKind};
pub use reach::Reach;
pub use time::{Moment, Now};
pub use {bytes, http, url};

//! Shows that the promises hold: checkers for a [`Trace`], and simulators that make traces.
//!
//! The [checkers](check) read only what the servers and the caller saw, so they can judge any loop:
//!
//! ```
//! use std::time::Duration;
//! use politeness_sim::{Message, Seen, Terms, Trace, check::Promise};
//!
//! let mut trace = Trace::new(Terms::new("my-project (me@example.org)", "my-project"));
//! let message = Message {
//!     request: Some(1),
//!     connection: 1,
//!     method: http::Method::GET,
//!     url: "https://example.org/".parse()?,
//!     headers: http::HeaderMap::new(),
//! };
//! trace.record(Duration::ZERO, Seen::Written(1, message.into()));
//! assert_eq!(Promise::Identity.check(&trace).len(), 1);
//! # Ok::<(), url::ParseError>(())
//! ```
//!
//! A [`World`] is run by `net::run`, which puts the door and the transport on turmoil's network
//! (feature `turmoil`, on by default), or by [`direct::run`], which drives the door alone and skips
//! idle time.

mod browser;
mod caller;
pub mod check;
pub mod direct;
pub mod http2;
mod jar;
mod job;
mod job_step;
#[cfg(feature = "turmoil")]
pub mod net;
mod program;
mod servers;
mod simulation;
mod sweep;
mod terms;
mod timeline;
mod trace;
mod turnstile;
mod walk;
mod weather;
pub mod world;

pub use job_step::{Answered, Asked, Due, JobStep, Record};
pub use simulation::Recording;
pub use sweep::{Sweep, sweep};
pub use terms::{OwnLimit, Rate, Secret, SiteTerms, Terms};
pub use trace::{
    CacheMode, Destination, End, Message, Part, Reply, Seen, SinkStep, Source, Trace, Want,
};
pub use weather::{Fault, Weather};
pub use world::World;

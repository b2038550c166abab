//! A polite HTTP client, blocking and async: [`politeness`] run by a small loop on mio and rustls.
//!
//! It names the collector, obeys robots.txt, waits for each site's turn and backs off.
//!
//! ```no_run
//! use politeness_mio::Client;
//!
//! let client = Client::new("my-project (me@example.org)")?;
//! let page = client.get("https://example.org/")?;
//! println!("{}", page.text());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`Client::fetch_all`] takes many requests, and [`Client::builder`] a [`Config`](politeness::Config)
//! and stores. [`Client::get_async`] and its like are futures for any runtime.
//!
//! All features but `reqwest` are on by default. With none, this is a client with cookies and downloads.
//!
//! | Feature | Adds |
//! |---|---|
//! | `http2` | HTTP/2 |
//! | `sqlite` | The cache, shared turns and jobs, in files |
//! | `redis` | The same for many machines |
//! | `warc` | WARC files |
//! | `run` | Crawls, jobs, the command's lists, records and config file, `Session`, and netrc |
//! | `render` | Pages that need JavaScript |
//! | `tracing` | An event for each try, in the span of its request |
//! | `reqwest` | The client as a layer of `reqwest-middleware` |
//! | `command` | The `polite` binary |

mod client;
#[cfg(feature = "command")]
#[doc(hidden)]
#[path = "../command/mod.rs"]
pub mod command;
#[cfg(feature = "run")]
pub mod crawl;
mod event_loop;
mod key_pair;
mod net;
mod pool;
#[cfg(feature = "render")]
pub mod render;
#[cfg(feature = "run")]
pub mod run;
#[cfg(feature = "run")]
mod session;

use std::sync::{Mutex, MutexGuard, PoisonError};

#[doc(hidden)]
pub use client::poll_here;
pub use client::{Batch, BuildError, Builder, Client, Interrupt, Stream};
pub use key_pair::KeyPair;
pub use politeness;
#[doc(inline)]
pub use politeness::run::policy::{self, RetryPolicy};
#[doc(inline)]
pub use politeness_stores::*;
#[cfg(feature = "run")]
#[doc(hidden)]
pub use session::Console;
#[cfg(feature = "run")]
#[doc(inline)]
pub use {politeness_formats as formats, politeness_formats::netrc, session::Session};

/// No lock here is held over a step that could leave its data half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

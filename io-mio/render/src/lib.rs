//! Pages as an installed Chromium builds them, with every request still made by the door.
//! The crate `politeness-mio` re-exports this one as `render`.
//!
//! # Theory of operation
//!
//! A [`Renderer`] takes a response that the door has fetched, and serves it to a new tab. The
//! browser has no network: each request of the tab is paused, made by the [`Driver`], and answered.
//! What escapes that meets a proxy that refuses everything. When the page is ready, its DOM is the
//! new body.

mod browser;
mod cookies;
mod devtools;
mod driver;
mod engine;
mod fetches;
mod intercept;
mod page;
mod policy;
mod stand_in;
mod tab;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

pub use politeness::run::Missing;
use politeness::{Failure, Request, Response};
use politeness_stores::cookies::Jar;

pub use self::driver::{Driver, Requests, Waker};
use self::engine::Engine;
pub use self::policy::Rendering;

/// How pages are rendered.
#[derive(Clone)]
#[non_exhaustive]
pub struct Options {
    /// The browser's program. By default, Chromium or Chrome is looked for on `PATH`.
    pub browser: Option<PathBuf>,
    /// A CSS selector. With one, a page is ready when it matches, and only then.
    pub wait_for: Option<String>,
    /// The time for one page, not counting while the door has a request of it. Default 30 s.
    pub timeout: Duration,
    /// The most pages at once. Default two for each processor, up to 16.
    pub tabs: NonZeroUsize,
    /// The most bytes in a rendered page. Default 100 MB.
    pub max_size: u64,
    /// Whether a longer page is cut there instead of failing. Default no.
    pub truncate: bool,
    /// A clone of the client's jar. Without it, scripts see only the cookies that their own page
    /// set, and those that they set are not sent.
    pub cookies: Option<Jar>,
    /// Whether a page may send its tab to another URL. If not, it stays, and its `Refresh` header
    /// names where it wanted to go. Default yes.
    pub navigate: bool,
}

impl Default for Options {
    fn default() -> Self {
        let processors = thread::available_parallelism().map_or(1, NonZeroUsize::get);
        Self {
            browser: None,
            wait_for: None,
            timeout: Duration::from_secs(30),
            tabs: NonZeroUsize::new(2 * processors.min(8)).unwrap_or(NonZeroUsize::MIN),
            max_size: 100_000_000,
            truncate: false,
            cookies: None,
            navigate: true,
        }
    }
}

/// Why a [`Renderer`] could not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// None was named, and none is on `PATH`.
    #[error("no Chromium or Chrome was found on PATH")]
    NoBrowser,
    /// The program is missing, or did not answer as Chromium does.
    #[error("the browser {program:?} did not start: {cause}")]
    Browser {
        /// The program.
        program: PathBuf,
        /// Its last words, or else what was noticed.
        cause: String,
    },
    /// [`Options::wait_for`] is malformed.
    #[error("{0:?} is not a CSS selector")]
    Selector(String),
    /// The system refused a folder, port, thread or process.
    #[error("the browser could not be set up: {0}")]
    System(#[from] io::Error),
}

/// A page after its scripts have run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Rendered {
    /// The last document that the tab showed, with its DOM in UTF-8 as the body.
    pub response: Response,
    /// What it asked for and did not get, up to 20. What is skipped on purpose is not among these.
    pub missing: Vec<Missing>,
}

/// One browser, for any number of threads. It ends, and its profile is removed, with the last
/// clone or with the process.
#[derive(Clone)]
pub struct Renderer {
    engine: Arc<engine::Handle>,
    navigates: bool,
}

impl Renderer {
    /// Starts the browser. Its requests will go through `client`.
    ///
    /// # Errors
    /// If there is no working browser, or the selector is malformed.
    pub fn start(client: &impl Driver, options: Options) -> Result<Self, StartError> {
        let navigates = options.navigate;
        Ok(Self { engine: Arc::new(Engine::start(client.requests(), options)?), navigates })
    }

    /// Renders the `response` to `request`, and waits for the result. All but HTML comes back as it
    /// is. The page's requests take the settings of `request`, and on its origin also its headers
    /// and credentials.
    ///
    /// # Errors
    /// If the page hangs, crashes, passes a limit or goes to a URL that fails, or if a script or
    /// data of its own site cannot be had.
    pub fn render(&self, request: &Request, response: &Response) -> Result<Rendered, Failure> {
        if !page::is_html(response) {
            return Ok(Rendered { response: response.clone(), missing: Vec::new() });
        }
        self.engine.render(request.clone(), response.clone())
    }

    /// Ends every page, now and later, as [stopped](politeness::FailureKind::Stopped).
    pub fn stop(&self) {
        self.engine.stop();
    }
}

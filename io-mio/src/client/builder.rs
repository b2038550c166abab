//! Putting a client together.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::{io, thread};

use politeness::cache::CacheStore;
use politeness::log::Record;
use politeness::share::TurnStore;
use politeness::transport::{Pin, Transport, TransportConfig};
use politeness::{Challenge, Config, ConfigError, CookieJar, Credentials, Fetcher, Politeness};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::prompter::Prompter;
use super::{Client, Shared, hooks};
use crate::RetryPolicy;
use crate::cookies::Jar;
use crate::event_loop::{EventLoop, Inbox, LogSink, Stores};
use crate::net::{Network, usable_connections};

/// What a [`Client`] needs besides its [`Config`]: stores, trust and hooks.
#[must_use]
pub struct Builder {
    config: Config,
    cache: Option<Box<dyn CacheStore>>,
    cookies: Box<dyn CookieJar>,
    log: Option<LogSink>,
    turns: Option<Box<dyn TurnStore>>,
    certificates: Vec<Vec<u8>>,
    pins: Vec<Pin>,
    hooks: hooks::Defaults,
}

/// Why a [`Client`] could not be made.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BuildError {
    /// The configuration cannot be used.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// What was given as certificates is not.
    #[error("{0}; give a PEM file with one or more BEGIN CERTIFICATE blocks")]
    Certificates(String),
    /// The system refused a thread or a poll.
    #[error("the client could not start: {0}")]
    System(#[from] io::Error),
}

impl Builder {
    pub(super) fn new(config: Config) -> Self {
        Self {
            config,
            cache: None,
            cookies: Box::new(Jar::default()),
            log: None,
            turns: None,
            certificates: Vec::new(),
            pins: Vec::new(),
            hooks: hooks::Defaults::default(),
        }
    }

    /// The store for requests whose [`Settings::cache`](politeness::Settings::cache) is not off.
    pub fn cache(self, store: impl CacheStore + 'static) -> Self {
        Self { cache: Some(Box::new(store)), ..self }
    }

    /// Keeps one pace for each site with all others that use `store`; see [`politeness::share`].
    ///
    /// ```no_run
    /// use politeness_mio::{Client, politeness::Config, share::LocalTurns};
    ///
    /// let config = Config::new("my-project (me@example.org)")?;
    /// let client = Client::builder(config).shared(LocalTurns::for_user()?).build()?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn shared(self, store: impl TurnStore + 'static) -> Self {
        Self { turns: Some(Box::new(store)), ..self }
    }

    /// Keeps cookies in `jar`, instead of a new [`Jar`] in memory.
    pub fn cookies(self, jar: impl CookieJar + 'static) -> Self {
        Self { cookies: Box::new(jar), ..self }
    }

    /// Where log records of [`Config::log`] and above go; by default, nowhere. `sink` gets them in
    /// order, in batches, on a thread of its own. [`Client::flush`] reports its errors.
    pub fn log(self, sink: impl FnMut(&[Record]) -> io::Result<()> + Send + 'static) -> Self {
        Self { log: Some(Box::new(sink)), ..self }
    }

    /// Trusts the certificates in this PEM text as well as the system's.
    pub fn ca_certificates(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.certificates.push(pem.into());
        self
    }

    /// Uses these addresses for a host and port, instead of looking it up.
    pub fn pin(mut self, pin: Pin) -> Self {
        self.pins.push(pin);
        self
    }

    /// The policy for requests that have none of their own.
    pub fn policy(mut self, policy: impl RetryPolicy + 'static) -> Self {
        self.hooks.policy = Some(Arc::new(policy));
        self
    }

    /// Has `ask` called when a server answers 401 or 403 and no password is known for it. It runs
    /// off the event loop, so other sites go on meanwhile, and its answer serves the whole origin.
    pub fn credentials(
        mut self,
        ask: impl Fn(&Challenge) -> Option<Credentials> + Send + Sync + 'static,
    ) -> Self {
        self.hooks.credentials = Some(Arc::new(Prompter::new(ask)));
        self
    }

    /// Starts the client.
    ///
    /// # Errors
    /// If the certificates cannot be read, or the system refuses a thread or a poll.
    pub fn build(mut self) -> Result<Client, BuildError> {
        self.config.shared = self.turns.is_some();
        let roots = self
            .certificates
            .iter()
            .map(|pem| read_certificates(pem))
            .collect::<Result<Vec<_>, _>>()?;
        let network = Network::new(roots.concat())?;
        let inbox = Arc::new(Inbox::new(network.waker()));
        let stores = Stores::start(self.cache, self.log, self.turns, &inbox)?;
        // The children of one thread inherit the same keys.
        let seed = RandomState::new().hash_one(std::process::id());

        let max_connections = usable_connections(self.config.concurrency.get());
        let transport = Transport::new(TransportConfig { max_connections, pins: self.pins }, seed);
        let door = Politeness::new(self.config, seed).with_cookies(self.cookies);
        let event_loop =
            EventLoop::new(Fetcher::new(door, transport), network, inbox.clone(), stores);
        let run = || event_loop.run().expect("the system's poll failed");
        let thread = Some(thread::Builder::new().name("politeness".into()).spawn(run)?);
        let (ids, flows) = Default::default();
        Ok(Client(Arc::new(Shared { inbox, ids, flows, hooks: self.hooks, thread })))
    }
}

fn read_certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, BuildError> {
    let pem = pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem);
    match CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>() {
        Ok(certificates) if certificates.is_empty() => {
            Err(BuildError::Certificates("there is no certificate in it".into()))
        }
        read => read.map_err(|error| {
            BuildError::Certificates(format!("a certificate is damaged ({error})"))
        }),
    }
}

//! Makes a client with the stores, files and hooks that the options name.

use std::path::PathBuf;
use std::{env, fs};

use politeness::log::Record;
use politeness::signing::Signer;
use politeness::{Challenge, Config, Credentials};

use crate::cookies::Jar;
use crate::formats::hooks::Shell;
use crate::formats::requests::Lines;
use crate::formats::stores::{Alarm, LazyCache, LogFile, WatchedTurns, open_turns};
use crate::formats::verdicts::Verdicts;
use crate::formats::{Error, Options};
use crate::netrc::Netrc;
use crate::{BuildError, Builder, Client, KeyPair};

/// The most requests at the door while pages are rendered. Fetching further ahead of the browser
/// would only hold pages in memory, and records back.
const RENDER_WINDOW: usize = 128;

/// The client that the `polite` command would build, and what must be saved when it is done.
///
/// It has the options' pace, cache, shared turns, log file, cookies, logins, proxies, certificates,
/// signing key, verdicts and commands. It asks for no password, and prints only warnings of a damaged cache
/// or a job that is out of reach.
///
/// ```no_run
/// use politeness_mio::{Session, formats::Options};
///
/// let session = Session::open(&Options::load(None)?)?;
/// println!("{}", session.client.get("https://example.org/")?.text());
/// session.close()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Session {
    /// The client.
    pub client: Client,
    /// Its cookies.
    pub cookies: Jar,
    /// Whether one of its stores has failed.
    pub alarm: Alarm,
    pub(crate) verdicts: Verdicts,
    pub(crate) warn: fn(&str),
    cookie_file: Option<PathBuf>,
}

/// How a session deals with a user who is there.
#[doc(hidden)]
pub struct Console {
    pub show: Box<dyn FnMut(&Record) + Send>,
    pub ask: Option<Box<Ask>>,
    pub shell: Shell,
    pub warn: fn(&str),
}

/// Nobody is there.
impl Default for Console {
    fn default() -> Self {
        Self {
            show: Box::new(|_| {}),
            ask: None,
            shell: |script| script.run(|| false),
            warn: |warning| eprintln!("{warning}"),
        }
    }
}

type Ask = dyn Fn(&Challenge) -> Option<Credentials> + Send + Sync;

impl Session {
    /// Opens the stores and files that `options` name, and starts the client.
    ///
    /// # Errors
    /// If the options do not fit together, or something that they name cannot be used.
    pub fn open(options: &Options) -> Result<Self, Error> {
        let mut config = options.config()?;
        config.mirrors = options.mirrors();
        Self::with_config(options, config)
    }

    /// As [`open`](Self::open), with an [`Options::config`] that the caller has changed.
    pub fn with_config(options: &Options, config: Config) -> Result<Self, Error> {
        let console = Console::default();
        let cache = LazyCache::new(options, &config, console.warn)?;
        Self::at(console, Some(cache), options, config)
    }

    #[doc(hidden)]
    pub fn at(
        Console { mut show, ask, shell, warn }: Console,
        cache: Option<LazyCache>,
        options: &Options,
        mut config: Config,
    ) -> Result<Self, Error> {
        let run = &options.door.run;
        if run.netrc == Some(true) {
            let usual = || dirs::home_dir().unwrap_or_default().join(".netrc");
            let path = env::var_os("NETRC").map_or_else(usual, PathBuf::from);
            let netrc = Netrc::load(&path).map_err(|e| Error::unusable("--netrc", &path, e))?;
            netrc.add_to(&mut config);
        }
        if let Some((path, agent)) = options.signing()? {
            let key = KeyPair::load(path).map_err(|e| Error::unusable("--sign-key", path, e))?;
            config.signer = Some(Signer::new(key, agent.clone()));
        }
        if options.renders() {
            config.window = RENDER_WINDOW;
        }
        let jar = match &run.cookie_jar {
            Some(path) => Jar::load(path).map_err(|e| Error::unusable("--cookie-jar", path, e))?,
            None => Jar::default(),
        };
        let mut log = LogFile::open(options)?;
        let mut builder = Client::builder(config).cookies(jar.clone());
        let alarm = cache.as_ref().map(LazyCache::alarm).unwrap_or_default();
        builder = cache.into_iter().fold(builder, Builder::cache);
        let log_alarm = alarm.clone();
        builder = builder.log(move |records| {
            records.iter().for_each(&mut show);
            let Some(log) = &mut log else { return Ok(()) };
            log.write(records).inspect_err(|_| log_alarm.raise("by a failed write to the log"))
        });
        if let Some(turns) = open_turns(options)? {
            builder = builder.shared(WatchedTurns { turns, alarm: alarm.clone() });
        }
        builder = run.resolve.iter().cloned().fold(builder, Builder::pin);
        if let Some(path) = &run.cacert {
            let pem = fs::read(path).map_err(|error| Error::unusable("--cacert", path, error))?;
            builder = builder.ca_certificates(pem);
        }
        builder = ask.into_iter().fold(builder, Builder::credentials);
        let verdicts = Verdicts::new(options, shell);
        if verdicts.has_any() {
            builder = builder.policy(verdicts.clone());
        }
        let client = builder.build().map_err(|error| match (&error, &run.cacert) {
            (BuildError::Certificates(_), Some(path)) => Error::unusable("--cacert", path, error),
            _ => Error::local(error),
        })?;
        Ok(Self {
            client,
            cookies: jar,
            alarm,
            verdicts,
            warn,
            cookie_file: run.cookie_jar.clone(),
        })
    }

    /// What makes requests of a list's lines, under `options` and this session's verdicts.
    #[doc(hidden)]
    pub fn reader(&self, options: &Options, config: &Config) -> Result<Lines, Error> {
        Lines::new(options, config, self.verdicts.clone())
    }

    /// Waits for the cache and the log to be written, and saves the cookies.
    pub fn close(self) -> Result<(), Error> {
        self.save()
    }

    /// As [`close`](Self::close), for a session that may go on.
    pub fn save(&self) -> Result<(), Error> {
        let flushed = self.client.flush().map_err(Error::local);
        let Some(path) = &self.cookie_file else { return flushed };
        let fault = |error| Error::Local(format!("cannot save {}: {error}", path.display()));
        self.cookies.save(path).map_err(fault).and(flushed)
    }
}

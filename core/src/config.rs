//! The configuration of a door.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroUsize};
use std::time::Duration;

use http::{HeaderMap, HeaderValue};
use url::Url;

use crate::robots::Agent;
use crate::secret::debug::hiding;
use crate::signing::Signer;
use crate::{Credentials, Hosts, Limits, Rate, Reach, Secrets, Settings, Spellings, log};

/// Everything that holds for a whole run. It cannot be made without a User-Agent.
///
/// ```
/// use std::time::Duration;
///
/// use politeness::{Config, HostConfig, Rate};
///
/// let mut config = Config::new("my-project (me@example.org)")?;
/// config.defaults.pause = Some(Duration::from_secs(5));
///
/// let mut api = HostConfig::default();
/// api.settings.pause = Some(Duration::ZERO);
/// api.limits.rates = Some(vec![Rate::new(10.try_into()?, Duration::from_secs(1))]);
/// api.headers.insert("x-api-key", "secret".parse()?);
/// config.hosts.insert("api.example.org", api)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
#[non_exhaustive]
pub struct Config {
    pub(crate) user_agent: HeaderValue,
    pub(crate) from: Option<HeaderValue>,
    /// The name to look for in robots.txt. It starts as the one in the User-Agent.
    pub robots_agent: Agent,
    /// What signs each try, to prove who asks. Default none.
    pub signer: Option<Signer>,
    /// The settings of requests and hosts that do not say otherwise.
    pub defaults: Settings,
    /// The limits of each site that is not in `hosts`.
    pub limits: Limits,
    /// Settings, limits and secrets for named hosts.
    pub hosts: Hosts,
    /// What counts as one site.
    pub site_by: SiteBy,
    /// Hosts that are mirrors of another (alias, then name), so that all keep one pace. Both are
    /// spelt as [`site_name`](crate::site_name) gives them.
    pub mirrors: BTreeMap<String, String>,
    /// The most requests in flight over all sites. Default [`AUTOMATIC`](Self::AUTOMATIC).
    pub concurrency: NonZeroUsize,
    /// The most connections to one address or IPv6 /64, for all its sites together. It is never less
    /// than the most generous of them allows alone. Default 8.
    pub per_address: NonZeroUsize,
    /// The rate at which their requests begin, on the same terms. Default 10 a second.
    pub address_rate: Option<Rate>,
    /// Whether names are looked up before their first permit. Each
    /// [`Action::Lookup`](crate::Action::Lookup) must then be answered. Otherwise a site's address
    /// counts from when a try has shown it. Default no; a `Fetcher` turns it on.
    pub lookups: bool,
    /// Headers for every request. The secret ones go only to the origin of `home`.
    pub headers: HeaderMap,
    /// The capitals of the names in `headers`.
    pub spellings: Spellings,
    /// The answer to a password challenge from the origin of `home`.
    pub credentials: Option<Credentials>,
    /// The URL whose origin gets the run's secrets. Default: that of the first request that
    /// neither a server nor a stranger supplied.
    pub home: Option<Url>,
    /// The answers to password challenges from single hosts, as a netrc file lists them.
    pub logins: BTreeMap<String, Credentials>,
    /// Which parameters of a URL are kept out of the log and the cache.
    pub secrets: Secrets,
    /// Whether a public server may send us to a private address. It never widens a request that is
    /// [`Reach::PublicOnly`]. Default no.
    pub allow_private: bool,
    /// Whether every request is [untrusted](crate::Request::untrusted). Default no.
    pub untrusted: bool,
    /// The most requests to put on the wire, of any kind. The rest end as
    /// [`Stopped`](crate::FailureKind::Stopped).
    pub max_requests: Option<u64>,
    /// The bytes that bodies on their way into memory, their decoders and large robots.txt files share.
    /// When it is short, large bodies are read one at a time. Default 256 MiB.
    pub memory_budget: usize,
    /// The number of unfinished requests past which no backlog is asked for more. Four times as many
    /// may wait beside them for sites that are dead, slow or held. Default 32,768.
    pub window: usize,
    /// The number of idle sites whose robots.txt and statistics are remembered. Default 16,384.
    pub idle_sites: usize,
    /// Whether turns, holds and robots.txt are [shared](crate::share) with other processes. Each
    /// [`Action::Share`](crate::Action::Share) must then be answered. Default no.
    pub shared: bool,
    /// The least level that is logged. Default [`Notice`](log::Level::Notice).
    pub log: log::Level,
}

hiding!(Config { headers, home; user_agent, defaults, limits, hosts, site_by, concurrency });

/// What counts as one site.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum SiteBy {
    /// A host name, whatever the scheme and port.
    #[default]
    Host,
    /// A registrable domain, by the public suffix list, with all its sub-domains.
    Domain,
}

/// A configuration that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// The User-Agent is blank, is not one line, or has no name in it.
    #[error(
        "the User-Agent must be one line that starts with a name in ASCII letters, \
         such as \"my-project (me@example.org)\""
    )]
    UserAgent,
    /// The contact address is not an e-mail address.
    #[error("{0:?} is not an e-mail address; give one such as me@example.org")]
    Email(String),
    /// A host name is blank or malformed.
    #[error(
        "{0:?} is not a host name; write it like example.org, with no scheme, port or wildcard"
    )]
    HostName(String),
    /// Two names mean the same host.
    #[error("{0:?} and {1:?} are the same host; keep one of them")]
    SameHost(String, String),
    /// A proxy's URL cannot be used.
    #[error(
        "the proxy {0}; write it like http://host:3128, socks5://host:1080 or socks5h://host:1080"
    )]
    Proxy(String),
    /// The address of a key directory is not a plain https URL.
    #[error(
        "give the https address at which your keys are published, such as https://bot.example.org"
    )]
    SignatureAgent,
}

impl Config {
    /// The [`concurrency`](Self::concurrency) that keeps 256 requests moving. Those to dead and slow
    /// sites linger beside them, up to 4,096 in all.
    pub const AUTOMATIC: NonZeroUsize = NonZeroUsize::MAX;
    /// The defaults, for a collector that calls itself `user_agent`.
    ///
    /// # Errors
    /// If `user_agent` is blank, is not one line, or has no name that robots.txt could use.
    pub fn new(user_agent: &str) -> Result<Self, ConfigError> {
        let user_agent = user_agent.trim();
        Ok(Self {
            robots_agent: Agent::from_user_agent(user_agent).ok_or(ConfigError::UserAgent)?,
            user_agent: HeaderValue::from_bytes(user_agent.as_bytes())
                .map_err(|_| ConfigError::UserAgent)?,
            from: None,
            signer: None,
            defaults: Settings::default(),
            limits: Limits::default(),
            hosts: Hosts::default(),
            site_by: SiteBy::default(),
            mirrors: BTreeMap::new(),
            concurrency: Self::AUTOMATIC,
            per_address: const { NonZeroUsize::new(8).unwrap() },
            address_rate: Some(Rate::new(
                const { NonZeroU32::new(10).unwrap() },
                Duration::from_secs(1),
            )),
            lookups: false,
            headers: HeaderMap::new(),
            spellings: Spellings::default(),
            credentials: None,
            home: None,
            logins: BTreeMap::new(),
            secrets: Secrets::default(),
            allow_private: false,
            untrusted: false,
            max_requests: None,
            memory_budget: 256 << 20,
            window: 32_768,
            idle_sites: 16_384,
            shared: false,
            log: log::Level::Notice,
        })
    }

    /// How many requests are kept moving at once.
    pub fn slots(&self) -> NonZeroUsize {
        match self.concurrency {
            Self::AUTOMATIC => const { NonZeroUsize::new(256).unwrap() },
            limit => limit,
        }
    }

    /// The User-Agent that every request carries.
    pub fn user_agent(&self) -> &HeaderValue {
        &self.user_agent
    }

    /// The reach for a URL that a server supplied with `reach`, perhaps to an earlier run.
    pub fn reach(&self, reach: Reach) -> Reach {
        if self.allow_private { Reach::Anywhere } else { reach }
    }

    /// Whether `request` is safe to send twice: by its method, or because it, its host or the
    /// defaults say that it is [idempotent](Settings::idempotent).
    #[doc(hidden)]
    pub fn may_repeat(&self, request: &crate::Request) -> bool {
        let is_marked = || self.setting(request, |of| of.idempotent) == Some(true);
        (request.method.is_idempotent() || is_marked()) && !request.scrolls
    }

    /// One setting of `request`: its own, else its host's, else that of the defaults.
    pub fn setting<T>(
        &self,
        request: &crate::Request,
        pick: impl Fn(&Settings) -> Option<T>,
    ) -> Option<T> {
        let host = self.hosts.governing(crate::site_name(&request.url));
        let layers = [
            request.settings.as_deref(),
            host.map(|(_, host)| &host.settings),
            Some(&self.defaults),
        ];
        layers.into_iter().flatten().find_map(pick)
    }

    /// Sends `email` as `From` with every request.
    ///
    /// # Errors
    /// If it is not an e-mail address on one line.
    pub fn set_email(&mut self, email: &str) -> Result<(), ConfigError> {
        let value = HeaderValue::from_str(email.trim()).ok().filter(|_| email.contains('@'));
        self.from = Some(value.ok_or_else(|| ConfigError::Email(email.to_owned()))?);
        Ok(())
    }
}

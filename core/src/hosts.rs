//! Configuration for named hosts.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::num::NonZeroUsize;
use std::time::Duration;

use http::HeaderMap;
use url::{Host, Url};

use crate::secret::debug::hiding;
use crate::{ConfigError, Credentials, Limits, Settings, Spellings};

/// The site that `url` belongs to: its host in lower case, without a trailing dot.
pub fn site_name(url: &Url) -> &str {
    url.host_str().unwrap_or_default().trim_end_matches('.')
}

/// `host` with `www.` added or taken off.
pub(crate) fn twin_of(host: &str) -> Cow<'_, str> {
    host.strip_prefix("www.").map_or_else(|| ["www.", host].concat().into(), Cow::from)
}

/// The address that stands for the server at `address`: itself, or its IPv6 /64.
pub(crate) fn server_of(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => match address.segments() {
            // Through NAT64, all of IPv4 is one /64.
            [0x64, 0xff9b, 0, 0, 0, 0, ..] => Ipv4Addr::from(address.to_bits() as u32).into(),
            _ => Ipv6Addr::from(address.to_bits() >> 64 << 64).into(),
        },
        address => address,
    }
}

/// Spells a host name that a person wrote as [`site_name`] would give it.
///
/// # Errors
/// If `name` is blank, or has a scheme, port, path or wildcard.
#[doc(hidden)]
pub fn parse_site_name(name: &str) -> Result<String, ConfigError> {
    let bare = name.trim().trim_matches('.');
    match bare.parse().map(Host::Ipv6).or_else(|_| Host::parse(bare)) {
        Ok(host) if !bare.contains(['*', ',']) => Ok(host.to_string()),
        _ => Err(ConfigError::HostName(name.to_owned())),
    }
}

/// What holds for one name and all the hosts under it, which share one budget.
#[derive(Clone, Default)]
pub struct HostConfig {
    /// Settings that win over the defaults.
    pub settings: Settings,
    /// Limits that win over the general ones.
    pub limits: Limits,
    /// Headers for these hosts alone.
    pub headers: HeaderMap,
    /// The capitals of the names in `headers`.
    pub spellings: Spellings,
    /// The answer to their password challenges.
    pub credentials: Option<Credentials>,
}

hiding!(HostConfig { headers; settings, limits, credentials });

impl HostConfig {
    /// No pause, rate or concurrency limit, whatever the general ones are. Crawl-delay and
    /// Retry-After still apply.
    pub fn unlimited() -> Self {
        Self {
            settings: Settings { pause: Some(Duration::ZERO), ..Settings::default() },
            limits: Limits {
                per_host: Some(NonZeroUsize::MAX),
                rates: Some(Vec::new()),
                adaptive: Some(false),
                limiter: None,
            },
            ..Self::default()
        }
    }
}

/// [`HostConfig`]s by name. The most specific name wins, and case is ignored.
#[derive(Clone, Debug, Default)]
pub struct Hosts(BTreeMap<String, Named>);

#[derive(Clone, Debug)]
struct Named {
    as_written: String,
    config: HostConfig,
}

impl Hosts {
    /// Configures `name` and its sub-domains.
    ///
    /// # Errors
    /// If `name` is no host name, or differs from an earlier one only in case or outer dots.
    pub fn insert(&mut self, name: &str, config: HostConfig) -> Result<(), ConfigError> {
        let key = parse_site_name(name)?;
        if let Some(earlier) = self.0.get(&key) {
            return Err(ConfigError::SameHost(earlier.as_written.clone(), name.to_owned()));
        }
        self.0.insert(key, Named { as_written: name.to_owned(), config });
        Ok(())
    }

    /// The entry that governs `site`, with its name.
    pub fn governing(&self, site: &str) -> Option<(&str, &HostConfig)> {
        suffixes(site)
            .find_map(|name| self.0.get_key_value(name))
            .map(|(name, entry)| (name.as_str(), &entry.config))
    }

    /// Every entry, in order of name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &HostConfig)> {
        self.0.iter().map(|(name, entry)| (name.as_str(), &entry.config))
    }
}

/// `a.b.c`, `b.c`, `c`.
pub(crate) fn suffixes(site: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(site), |name| name.split_once('.').map(|(_, rest)| rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hosts(names: &[&str]) -> Result<Hosts, ConfigError> {
        let mut hosts = Hosts::default();
        names.iter().try_for_each(|name| hosts.insert(name, HostConfig::default()))?;
        Ok(hosts)
    }

    #[test]
    fn the_most_specific_name_wins() {
        let hosts = hosts(&["Example.org", ".api.example.org.", "bücher.test", "::1"]).unwrap();
        let name = |site| hosts.governing(site).map(|(name, _)| name);
        assert_eq!(name("www.example.org"), Some("example.org"));
        assert_eq!(name("v2.api.example.org"), Some("api.example.org"));
        assert_eq!(name("xn--bcher-kva.test"), Some("xn--bcher-kva.test"));
        assert_eq!(name("[::1]"), Some("[::1]"));
        assert_eq!(name("notexample.org"), None);
    }

    #[test]
    fn names_that_would_never_match_are_refused() {
        for name in ["", " ", ".", "*.example.org", "https://example.org", "example.org:80"] {
            assert_eq!(hosts(&[name]).unwrap_err(), ConfigError::HostName(name.into()));
        }
        let twice = hosts(&["a.test", "A.test."]).unwrap_err();
        assert_eq!(twice, ConfigError::SameHost("a.test".into(), "A.test.".into()));
    }
}

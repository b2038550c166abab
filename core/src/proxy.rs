//! Proxies, and the passwords that they and sites ask for.

use std::fmt;

use url::Host;

/// A user name and a password. `Debug` shows neither.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Credentials {
    /// The user name.
    pub user: String,
    /// The password.
    pub password: String,
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Credentials(REDACTED)")
    }
}

/// A proxy server.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Proxy {
    /// The protocol that it speaks.
    pub kind: ProxyKind,
    /// Its name or address.
    pub host: Host,
    /// Its port.
    pub port: u16,
    /// What it wants before it lets us through.
    pub credentials: Option<Credentials>,
}

/// The protocol of a [`Proxy`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ProxyKind {
    /// `http://`: plain requests are forwarded, and https goes through `CONNECT`.
    Http,
    /// `socks5://`: we look the site's name up.
    Socks5,
    /// `socks5h://`: the proxy looks the site's name up.
    Socks5h,
}

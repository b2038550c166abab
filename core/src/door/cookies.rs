//! Whose cookies are: which say who the user is, and which a site hands to any visitor.
//!
//! Nothing tells a login from a search that is handed a visitor's session. So every cookie that a
//! request with a body or a secret gets is known by that request, and not by its value: two users'
//! logins differ, while a rerun of the search is the same.

mod answer;
mod relayed;

use http::{HeaderMap, Method, header};

pub(super) use self::answer::SetCookie;
use super::Politeness;
use super::fetch::{Fetch, Purpose, Slot};
use crate::cache::stored::digest;
use crate::secret::{Secrecy, is_suspect};
use crate::{Owner, is_secret_header, sign_in};

/// How the names start of cookies that load balancers and bot screens set on any answer.
const INFRASTRUCTURE: &[&str] = &[
    "__cf",
    "_cfuvid",
    "AWSALB",
    "AWSELB",
    "ARRAffinity",
    "BIGipServer",
    "GCLB",
    "incap_ses_",
    "visid_incap_",
    "nlbi_",
    "ak_bmsc",
    "bm_sv",
    "bm_sz",
    "_abck",
    "datadome",
    "TS01",
];

/// A cookie as it stands in a `Cookie` header.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Cookie(Vec<u8>);

impl std::fmt::Debug for Cookie {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Cookie").finish_non_exhaustive()
    }
}

/// The cookies that a hop is sent with, and whose each is.
pub(super) type Held = [(Cookie, Owner)];

impl Cookie {
    /// The cookie at the start of `text`, unless it is one that says nothing of who has it.
    fn read(text: &[u8]) -> Option<Self> {
        let pair = text.split(|&byte| byte == b';').next()?;
        let (name, value) = pair.split_at(memchr::memchr(b'=', pair).unwrap_or(pair.len()));
        let (name, value) = (name.trim_ascii(), value.get(1..).map(<[u8]>::trim_ascii));
        let cookie = value.map_or_else(|| name.to_vec(), |value| [name, b"=", value].concat());
        (!INFRASTRUCTURE.iter().any(|start| name.starts_with(start.as_bytes())))
            .then_some(Self(cookie))
    }

    pub fn name(&self) -> &[u8] {
        self.0.split(|&byte| byte == b'=').next().unwrap_or_default()
    }

    pub fn value(&self) -> &[u8] {
        self.0.get(self.name().len() + 1..).unwrap_or_default()
    }
}

/// Who a hop says that it is from, apart from earned cookies.
#[derive(Clone, Copy)]
pub(super) struct Shown {
    /// A digest of its user name, its secret headers, its plain secrets and its login's cookies.
    credentials: Option<u64>,
    /// The same, with any doubtful secrets of its query.
    all: Option<u64>,
    /// It has a user name, a secret header or a plain secret.
    has_key: bool,
    /// It has a doubtful secret.
    has_token: bool,
}

impl Shown {
    /// The request that earned a cookie, unless the cookie adds nothing to what is shown.
    pub fn earner(&self, owner: Owner) -> Option<u64> {
        let Owner::Earned { by, with } = owner else { return None };
        (with.is_none() || (with != self.credentials && with != self.all)).then_some(by)
    }
}

pub(super) fn short_digest<'a>(fields: impl IntoIterator<Item = &'a [u8]>) -> u64 {
    let [a, b, c, d, e, f, g, h, ..] = digest(fields).0;
    u64::from_le_bytes([a, b, c, d, e, f, g, h])
}

/// The part of a cache key that says whose cookies were sent: those of a login, and the `earners` of others.
pub(super) fn login(held: &Held, mut earners: Vec<u64>) -> Vec<u8> {
    earners.sort_unstable();
    earners.dedup();
    let own = held.iter().filter(|(_, owner)| *owner == Owner::Login);
    // No cookie starts with a space.
    let earned = earners.iter().map(|by| format!(" {by:016x}").into_bytes());
    Vec::from_iter(own.map(|(cookie, _)| cookie.0.clone()).chain(earned)).join(&b';')
}

fn names_session(name: &str) -> bool {
    const PARTS: &[&str] =
        &["sess", "auth", "login", "logged", "user", "remember", "account", "ident"];
    is_suspect(name) || PARTS.iter().any(|part| name.to_ascii_lowercase().contains(part))
}

impl Owner {
    /// Whose a cookie is that a page's script has set, in place of one of the `replaced` owner.
    pub fn of_scripted(name: &str, replaced: Option<Self>) -> Self {
        if names_session(name) { Self::Login } else { replaced.unwrap_or(Self::Anyone) }
    }
}

impl Fetch {
    /// Whether the present hop says by itself that it is a login, before any answer.
    pub fn is_plainly_login(&self) -> bool {
        self.method() == Method::POST
            && (sign_in::carries_password(&self.body()) || sign_in::is_address(&self.hop.url))
    }
}

impl Politeness {
    /// Whether its jar [has a login](crate::CookieJar::has_login).
    pub fn has_login_cookies(&self) -> bool {
        self.jar.as_ref().is_some_and(|jar| jar.has_login())
    }

    /// Whether a fetch takes cookies into a jar.
    pub(super) fn keeps_cookies(&self, slot: Slot) -> bool {
        let fetch = &self.fetches[slot];
        self.jar.is_some() && fetch.request.uses_jar() && matches!(fetch.purpose, Purpose::Page(_))
    }

    /// Whether the answer to a hop may change who the site takes the user for.
    pub(super) fn may_sign_in(&self, slot: Slot) -> bool {
        let fetch = &self.fetches[slot];
        self.keeps_cookies(slot)
            && (!fetch.method().is_safe()
                || self.credentials(slot).is_some()
                || self.config.secrets.in_query(&fetch.hop.url).next().is_some()
                || self.given_headers(slot).keys().any(is_secret_header))
    }

    /// The cookies that a hop would be sent with now, and whose each is.
    pub(super) fn held_cookies(&mut self, slot: Slot) -> Vec<(Cookie, Owner)> {
        let fetch = &self.fetches[slot];
        let jar = self.jar.as_mut().filter(|_| fetch.request.uses_jar() && !fetch.is_bare());
        let Some((header, jar)) = jar.and_then(|jar| Some((jar.header(&fetch.hop.url)?, jar)))
        else {
            return Vec::new();
        };
        let mut cookies =
            Vec::from_iter(header.as_bytes().split(|&byte| byte == b';').filter_map(Cookie::read));
        cookies.sort_unstable();
        let with_owner = |cookie: Cookie| {
            let owner = jar.owner(&fetch.hop.url, &cookie.0);
            (cookie, owner)
        };
        cookies.into_iter().map(with_owner).collect()
    }

    /// The cookies of a fetch's hop that a login has given, or may have.
    pub(super) fn login_cookies(&mut self, slot: Slot) -> Vec<Cookie> {
        let held = self.held_cookies(slot).into_iter();
        let own = held.filter(|(_, owner)| matches!(owner, Owner::Login | Owner::Earned { .. }));
        own.map(|(cookie, _)| cookie).collect()
    }

    /// Notes whether a hop that is `sent` with these headers counts on a login. The site remembers that, since a server
    /// may remove the cookies of a session that has expired.
    pub(super) fn note_signed_in(&mut self, slot: Slot, sent: &HeaderMap) {
        let site = self.fetches[slot].site;
        if !self.sites[site].has_had_login && sent.contains_key(header::COOKIE) {
            self.sites[site].has_had_login = !self.login_cookies(slot).is_empty();
        }
        let fetch = &mut self.fetches[slot];
        fetch.hop.is_signed_in = self.sites[site].has_had_login
            && fetch.request.uses_jar()
            && !fetch.request.is_part
            && matches!(fetch.purpose, Purpose::Page(_) | Purpose::Probe);
    }

    pub(super) fn shown(&self, slot: Slot, held: &Held) -> Shown {
        let (headers, url) = (self.given_headers(slot), &self.fetches[slot].hop.url);
        let in_query = |wanted| {
            let pairs = self.config.secrets.in_query(url);
            pairs.filter(move |(_, secrecy)| *secrecy == wanted).map(|(pair, _)| pair.as_bytes())
        };
        let user = self.credentials(slot).map(|credentials| credentials.user.as_bytes());
        let keys = headers.iter().filter(|(name, _)| is_secret_header(name));
        let mut fields = Vec::from_iter(user);
        fields.extend(keys.map(|(_, key)| key.as_bytes()).chain(in_query(Secrecy::Certain)));
        let has_key = !fields.is_empty();
        let own = held.iter().filter(|(_, owner)| *owner == Owner::Login);
        fields.extend(own.map(|(cookie, _)| &cookie.0[..]));
        let digest =
            |fields: &[&[u8]]| (!fields.is_empty()).then(|| short_digest(fields.iter().copied()));
        let (credentials, count) = (digest(&fields), fields.len());
        fields.extend(in_query(Secrecy::Doubtful));
        let has_token = fields.len() > count;
        let all = if has_token { digest(&fields) } else { credentials };
        Shown { credentials, all, has_key, has_token }
    }

    pub(super) fn settle_cookies(&mut self, slot: Slot, restore: bool) {
        let fetch = &self.fetches[slot];
        if let (Some(jar), Purpose::Page(id), true) =
            (&mut self.jar, fetch.purpose, fetch.request.asks.recover)
        {
            jar.settle(id, restore);
        }
    }
}

//! The headers of each hop, worked out afresh, so that secrets stay with their origin.

use std::sync::Arc;
use std::time::UNIX_EPOCH;

use http::{HeaderMap, HeaderName, HeaderValue, header};
use sha2::{Digest, Sha512};
use url::{Position, Url};

use super::Politeness;
use super::fetch::{Fetch, Purpose, Slot};
use super::route::strip;
use crate::robots::Agent;
use crate::{Config, Outgoing, Reach, Request, is_secret_header, site_name};

/// An archive keeps bodies in their coding, and its readers undo only these: pywb has no zstd, and
/// brotli only with a package that it does not install.
const ARCHIVED_CODINGS: HeaderValue = HeaderValue::from_static("gzip, deflate");

/// The origin that the run's secrets belong to.
#[derive(Debug)]
pub(super) struct Home {
    url: Option<Url>,
    has_secrets: bool,
    /// The user has been told that other origins get none.
    told: bool,
    /// The run or some host has a User-Agent among its headers.
    renamed: bool,
}

impl Home {
    pub fn new(config: &Config) -> Self {
        let mut all = config.hosts.iter().map(|(_, host)| &host.headers).chain([&config.headers]);
        Self {
            url: config.home.clone(),
            has_secrets: config.credentials.is_some()
                || config.headers.keys().any(is_secret_header),
            told: false,
            renamed: all.any(|headers| headers.contains_key(header::USER_AGENT)),
        }
    }
}

fn same_origin(a: &Url, b: &Url) -> bool {
    a.scheme() == b.scheme() && a.host() == b.host() && a.port() == b.port()
}

fn is_upgrade(from: &Url, to: &Url) -> bool {
    from.scheme() == "http" && to.scheme() == "https" && from.host() == to.host()
}

/// Whether a request for `to` may have the headers and the password that were given for `from`.
pub(crate) fn may_inherit(from: &Url, to: &Url) -> bool {
    same_origin(from, to) || is_upgrade(from, to)
}

fn is_downgrade(from: &Url, to: &Url) -> bool {
    from.scheme() == "https" && to.scheme() == "http"
}

impl Fetch {
    /// Whether the present hop may have what was given for the first.
    pub fn is_trusted(&self) -> bool {
        Arc::ptr_eq(&self.request.url, &self.hop.url)
            || may_inherit(&self.request.url, &self.hop.url)
    }

    /// Whether a redirect has led from https to plain http, where a host's secrets must not follow.
    pub fn is_downgraded(&self) -> bool {
        self.hop.after_https && self.hop.url.scheme() == "http"
    }
}

/// Headers that say nothing about who the user is, and so may follow a redirect anywhere.
pub(crate) fn is_harmless(name: &HeaderName) -> bool {
    use header::*;
    describes_body(name)
        || [
            ACCEPT,
            ACCEPT_CHARSET,
            ACCEPT_ENCODING,
            ACCEPT_LANGUAGE,
            CACHE_CONTROL,
            FROM,
            PRAGMA,
            RANGE,
            USER_AGENT,
        ]
        .contains(name)
}

pub(super) static BODY_HEADERS: [HeaderName; 3] =
    [header::CONTENT_ENCODING, header::CONTENT_LANGUAGE, header::CONTENT_TYPE];

pub(crate) fn describes_body(name: &HeaderName) -> bool {
    BODY_HEADERS.contains(name)
}

pub(super) fn agent_in(user_agent: &HeaderValue) -> Option<Agent> {
    Agent::from_user_agent(&String::from_utf8_lossy(user_agent.as_bytes()))
}

/// Overlays request headers. A User-Agent without a name never replaces one.
pub(super) fn overlay(
    headers: &mut HeaderMap,
    layer: &HeaderMap,
    keep: impl Fn(&HeaderName) -> bool,
) {
    let nameless =
        |name: &HeaderName| name == header::USER_AGENT && agent_in(&layer[name]).is_none();
    crate::header::overlay(headers, layer, |name| keep(name) && !nameless(name));
}

fn identity(config: &Config) -> HeaderMap {
    let mut headers = HeaderMap::new();
    headers.insert(header::USER_AGENT, config.user_agent.clone());
    headers.extend(config.from.clone().map(|from| (header::FROM, from)));
    headers.insert(header::ACCEPT, HeaderValue::from_static("*/*"));
    headers
}

/// The headers of a first hop that has none of its own, and may have the run's secrets.
pub(super) fn usual(config: &Config, host: &HeaderMap) -> HeaderMap {
    let mut headers = identity(config);
    overlay(&mut headers, &config.headers, |_| true);
    overlay(&mut headers, host, |_| true);
    headers
}

/// `Referer` as browsers send it by default: only the origin across origins, and none in the clear
/// from a secure page.
fn referer(page: &Url, target: &Url) -> Option<HeaderValue> {
    if is_downgrade(page, target) || !matches!(page.scheme(), "http" | "https") {
        return None;
    }
    let mut stripped = None;
    if !page.username().is_empty() || page.password().is_some() {
        strip(stripped.insert(page.clone()));
    }
    let page = stripped.as_ref().unwrap_or(page);
    let whole = &page[..Position::AfterQuery];
    let origin = &whole[..=page[..Position::BeforePath].len()];
    HeaderValue::from_str(if same_origin(page, target) && whole.len() <= 4096 {
        whole
    } else {
        origin
    })
    .ok()
}

impl Politeness {
    /// A URL of the origin that the run's secrets belong to, once there is one. A door that takes over
    /// from this one needs it as its [`Config::home`].
    pub fn home(&self) -> Option<&Url> {
        self.home.url.as_ref()
    }

    /// Whether a request may have the run's secrets.
    pub(super) fn is_home(&mut self, request: &Request) -> bool {
        let url = &*request.url;
        let is_users = request.reach == Reach::Anywhere;
        if request.anonymous
            || request.has_strayed()
            || (self.home.has_secrets && self.home.url.is_none() && !is_users)
        {
            return false;
        } else if !self.home.has_secrets {
            return true;
        }
        let home = self.home.url.get_or_insert_with(|| url.clone());
        if same_origin(home, url)
            || (is_upgrade(home, url) && home.port().is_none() && url.port().is_none())
        {
            return true;
        }
        if !std::mem::replace(&mut self.home.told, true) {
            let message = format!(
                "the run's keys and passwords go only to {}, not to {} or any other origin; \
                 to give a host its own, set them under [hosts.\"{}\"] in the configuration",
                home.origin().ascii_serialization(),
                url.origin().ascii_serialization(),
                site_name(url),
            );
            self.warn(message);
        }
        false
    }

    /// The User-Agent among the headers given for a hop to `url`, if there is one.
    fn own_user_agent<'a>(&'a self, url: &Url, request: &'a Request) -> Option<&'a HeaderValue> {
        if !self.home.renamed && request.headers.is_empty() {
            return None;
        }
        let layers = [
            &request.headers,
            &self.sites.profile(&self.config, site_name(url)).headers,
            &self.config.headers,
        ];
        layers.into_iter().find_map(|layer| {
            layer.get(header::USER_AGENT).filter(|value| agent_in(value).is_some())
        })
    }

    /// Gives a request of the door's own the User-Agent of the fetch that needs it.
    pub(super) fn lend_identity(&self, slot: Slot, request: &mut Request) {
        let fetch = &self.fetches[slot];
        let own = self.own_user_agent(&fetch.hop.url, &fetch.request);
        request.headers.extend(own.map(|value| (header::USER_AGENT, value.clone())));
    }

    /// The name that robots.txt knows such a hop by, if it is not the run's.
    pub(super) fn own_agent(&self, url: &Url, request: &Request) -> Option<Agent> {
        let agent = agent_in(self.own_user_agent(url, request)?);
        if agent == agent_in(&self.config.user_agent) { None } else { agent }
    }

    /// The headers that the user's settings give a hop: all but cookies, passwords and validators.
    pub(super) fn given_headers(&self, slot: Slot) -> Arc<HeaderMap> {
        let fetch = &self.fetches[slot];
        let (request, profile) = (&fetch.request, &self.sites[fetch.site].profile);
        if fetch.is_bare() {
            let mut headers = identity(&self.config);
            overlay(&mut headers, &self.config.headers, |name| name == header::FROM);
            overlay(&mut headers, &request.headers, |_| true);
            return Arc::new(headers);
        }
        let mut headers = if fetch.hop.count == 0 && fetch.at_home {
            profile.usual_headers.clone()
        } else {
            let mut headers = identity(&self.config);
            overlay(&mut headers, &self.config.headers, |name| {
                follows(fetch, name) && (fetch.at_home || !is_secret_header(name))
            });
            overlay(&mut headers, &profile.headers, |name| {
                !((fetch.is_downgraded() || request.anonymous) && is_secret_header(name))
            });
            Arc::new(headers)
        };
        if let Some(referer) =
            request.referrer.as_ref().and_then(|page| referer(page, &fetch.hop.url))
        {
            Arc::make_mut(&mut headers).entry(header::REFERER).or_insert(referer);
        }
        if !request.headers.is_empty() {
            overlay(Arc::make_mut(&mut headers), &request.headers, |name| follows(fetch, name));
        }
        headers
    }

    /// Signs a try, if the door has a key.
    pub(super) fn sign(&mut self, slot: Slot, request: &mut Outgoing) {
        let Some(signer) = &self.config.signer else { return };
        // Its URL is from a certificate that nobody has vouched for yet.
        if self.fetches[slot].purpose == Purpose::Issuer {
            return;
        }
        // Hashed, since servers must learn nothing of the seed. The time tells apart doors that share one.
        let time = self.now.wall.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos();
        let nonce = Sha512::digest([self.random.u128(..), time].map(u128::to_le_bytes).concat());
        let form = self.fetches[slot].settings.signature_agent_form.unwrap_or_default();
        signer.sign(request, form, self.now.wall, &nonce);
    }

    pub(super) fn headers_to_send(&mut self, slot: Slot) -> Arc<HeaderMap> {
        let mut headers = self.given_headers(slot);
        let fetch = &mut self.fetches[slot];
        (fetch.caller_sets_range, fetch.caller_sets_condition) = (false, false);
        for name in headers.keys() {
            fetch.caller_sets_range |= name == header::RANGE;
            fetch.caller_sets_condition |=
                name == header::IF_NONE_MATCH || name == header::IF_MODIFIED_SINCE;
        }
        if fetch.is_bare() {
            return headers;
        }
        if fetch.resumption().is_some() {
            fetch.add_range(Arc::make_mut(&mut headers));
        } else if !fetch.caller_sets_condition {
            fetch.add_validators(&mut headers);
        }
        // A range is always asked for without a coding.
        if fetch.request.asks.exchanges && !headers.contains_key(header::RANGE) {
            Arc::make_mut(&mut headers).entry(header::ACCEPT_ENCODING).or_insert(ARCHIVED_CODINGS);
        }
        let jar = self.jar.as_mut().filter(|_| fetch.request.uses_jar());
        if let Some(jar) = jar.and_then(|jar| jar.header(&fetch.hop.url)) {
            let given = headers.get_all(header::COOKIE).iter();
            let all =
                given.chain([&jar]).map(HeaderValue::as_bytes).collect::<Vec<_>>().join(&b"; "[..]);
            Arc::make_mut(&mut headers)
                .insert(header::COOKIE, HeaderValue::from_bytes(&all).unwrap_or(jar));
        }
        if let Some(authorization) = self.authorization(slot, &headers) {
            Arc::make_mut(&mut headers).insert(header::AUTHORIZATION, authorization);
        }
        headers
    }
}

/// Whether a header of the run or the request is sent on the fetch's present hop.
fn follows(fetch: &Fetch, name: &HeaderName) -> bool {
    (fetch.is_trusted() || is_harmless(name)) && !(fetch.hop.became_get && describes_body(name))
}

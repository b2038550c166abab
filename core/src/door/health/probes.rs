//! Choosing the request that finds out how a site is doing.

use std::sync::Arc;

use http::{HeaderMap, Method};
use url::Url;

use super::record::Probe;
use crate::door::Politeness;
use crate::door::fetch::{Fetch, Purpose};
use crate::door::headers::BODY_HEADERS;
use crate::door::route::{check, strip};
use crate::door::site::SiteKey;
use crate::{Credentials, Delivery, Reach, Request, Settings, Source, cache, site_name};

/// A probe reads no further than a mark can be.
const PROBE_SIZE: u64 = 16 << 10;

/// A page that a site has served, with all that it takes to ask for it in the same way again.
#[derive(Debug)]
pub(in crate::door) struct KnownPage {
    url: Arc<Url>,
    /// The site is known to have served it at the address that was asked for.
    pub(super) is_direct: bool,
    reach: Reach,
    anonymous: bool,
    /// A probe is a request of its own, and must not gain the secrets that a redirect withheld: those
    /// of the run, unless it was `at_home`, and those of the host, on plain http `after_https`.
    at_home: bool,
    after_https: bool,
    settings: Option<Arc<Settings>>,
    extras: Option<Box<(HeaderMap, Option<Box<Credentials>>)>>,
}

impl KnownPage {
    /// Whether it can show that `wall` is none. It cannot if it may be that very page.
    pub(super) fn can_check(&self, wall: &Url) -> bool {
        self.is_direct || wall.path() != self.url.path()
    }

    fn request(&self) -> Request {
        let settings = Settings {
            max_tries: Some(std::num::NonZeroU32::MIN),
            connect_tries: Some(std::num::NonZeroU32::MIN),
            max_size: Some(PROBE_SIZE),
            truncate: Some(true),
            cache: Some(cache::Mode::Off),
            ..self.settings.as_deref().cloned().unwrap_or_default()
        };
        let (headers, credentials) = self.extras.as_deref().cloned().unwrap_or_default();
        Request {
            headers,
            credentials,
            reach: self.reach,
            anonymous: self.anonymous,
            delivery: Delivery::Discard,
            urgent: true,
            ..Request::new(Method::GET, self.url.clone()).with(settings)
        }
    }
}

/// The place of the `number`th probe in a queue, counted from its end: the end, the middle, the
/// quarters, the eighths.
fn scatter(number: u32, length: usize) -> usize {
    ((u64::from(number.reverse_bits()) * length as u64) >> 32) as usize
}

impl Politeness {
    pub(in crate::door) fn on_worked(&mut self, mut request: Request) {
        if request.method != Method::GET || check(&request).is_err() {
            return;
        }
        if let Some(credentials) = Credentials::in_url(&request.url) {
            request.credentials.get_or_insert(Box::new(credentials));
        }
        strip(Arc::make_mut(&mut request.url));
        if self.config.untrusted {
            request = request.untrusted();
        }
        let site = self.sites.site(&self.config, site_name(&request.url));
        self.touch(site);
        self.note_old_landmark(site, &request);
        let at_home = self.is_home(&request);
        self.sites[site].known_page.get_or_insert_with(|| KnownPage {
            extras: request.has_extras().then(|| Box::new((request.headers, request.credentials))),
            url: request.url,
            is_direct: false,
            reach: request.reach,
            anonymous: request.anonymous,
            at_home,
            after_https: false,
            settings: request.settings,
        });
    }

    /// Remembers the page that a fetch has just been given. One from the cache does until there is a newer.
    pub(in crate::door) fn note_known_page(&mut self, fetch: &mut Fetch, source: Source) {
        if source == Source::Cache {
            if self.sites[fetch.site].known_page.is_some() {
                return;
            } else if fetch.hop.count == 0 {
                self.note_old_landmark(fetch.site, &fetch.request);
            }
        }
        let is_direct =
            fetch.hop.count == 0 || (fetch.hop.detour.is_none() && source != Source::Cache);
        let is_trusted = fetch.is_trusted();
        let known = &mut self.sites[fetch.site].known_page;
        if fetch.method() != Method::GET
            || fetch.hop.is_login
            || (!is_direct && known.as_ref().is_some_and(|it| it.is_direct))
        {
            return;
        }
        let request = &mut fetch.request;
        let has_extras = is_trusted && request.has_extras();
        *known = Some(KnownPage {
            url: fetch.hop.url.clone(),
            is_direct,
            reach: fetch.hop.reach,
            anonymous: request.anonymous,
            at_home: fetch.at_home && is_trusted,
            after_https: fetch.hop.after_https,
            settings: request.settings.take(),
            extras: has_extras.then(|| {
                let mut headers = std::mem::take(&mut request.headers);
                if fetch.hop.became_get {
                    BODY_HEADERS.iter().for_each(|name| _ = headers.remove(name));
                }
                Box::new((headers, request.credentials.take()))
            }),
        });
    }

    /// A page that has worked, unless it may be the very wall that requests are being led to.
    pub(super) fn known_page(&self, key: SiteKey) -> Option<&KnownPage> {
        let site = &self.sites[key];
        let wall = site.leads.as_ref().and_then(|leads| leads.wall());
        site.known_page.as_ref().filter(|known| wall.is_none_or(|wall| known.can_check(wall)))
    }

    /// Brings a probe to the front of the queue, when one is due. The first in the queue have just
    /// failed, and a few broken or forbidden pages in a row should not condemn a whole site.
    pub(in crate::door) fn pick_probe(&mut self, key: SiteKey) {
        let site = &self.sites[key];
        if site.health.is_up()
            || (site.fetches == 0 && site.unexplained.is_empty())
            || self.awaits_backlog(key)
        {
            return;
        }
        let has_known_page = self.known_page(key).is_some();
        let site = &mut self.sites[key];
        match site.health.next_probe(self.now.mono, has_known_page, !site.queue.is_empty()) {
            Some(Probe::Queued(number)) => {
                let last = site.queue.len() - 1;
                if let Some(ticket) = site.queue.remove(last - scatter(number, last + 1)) {
                    site.queue.push_front(ticket);
                }
            }
            Some(Probe::KnownPage) => {
                let Some(known @ &KnownPage { at_home, after_https, .. }) = self.known_page(key)
                else {
                    return;
                };
                let slot = self.add_fetch(Purpose::Probe, known.request());
                let probe = &mut self.fetches[slot];
                (probe.at_home, probe.hop.after_https) = (at_home, after_https);
                self.route(slot);
            }
            None => {}
        }
    }

    /// Whether a site's probes are to be chosen from requests that are still on their way in.
    pub(in crate::door) fn awaits_backlog(&self, key: SiteKey) -> bool {
        let site = &self.sites[key];
        site.health.is_asking() && site.supply.is_promised() && self.known_page(key).is_none()
    }
}

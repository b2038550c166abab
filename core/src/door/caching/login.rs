//! The login under which a hop is looked up and stored.

use http::{HeaderMap, HeaderValue};

use super::earning::Earning;
use super::visitors::{self, Fit};
use crate::Owner;
use crate::cache::scope::Scope;
use crate::cache::{Entry, Mode, stored};
use crate::door::Politeness;
use crate::door::cookies::{self, Cookie};
use crate::door::fetch::{Fetch, Slot};

#[derive(Debug, Default)]
pub(super) struct Login {
    /// Its part of the cache key; empty for a visitor.
    pub key: Vec<u8>,
    held: Vec<(Cookie, Owner)>,
    /// The requests that earned its cookies.
    earners: Vec<u64>,
    /// The hop is looked up without those cookies.
    has_stepped_back: bool,
    /// What the answer to the hop has earned.
    earning: Option<Earning>,
    /// The last of the earlier hops that earned anything.
    earlier: Option<u64>,
}

impl Login {
    /// A rerun may start with the jar that the run left, and so with cookies that this very hop
    /// earned. Returns whether to look for it once more, as it was before it had them.
    pub fn step_back(&mut self) -> bool {
        !self.earners.is_empty() && !std::mem::replace(&mut self.has_stepped_back, true)
    }

    pub fn end_hop(&mut self) {
        self.has_stepped_back = false;
        self.earlier = self.earning.take().map(|earning| earning.by).or(self.earlier);
    }

    /// Adds to `entry` what it must remember of cookies, given the headers of the `answer`.
    pub fn annotate(&self, entry: &mut Entry, answer: &HeaderMap) {
        visitors::write(&mut entry.headers, &self.held, answer);
        entry.variant = visitors::variant(&entry.headers, entry.variant);
        if let Some(earning) = &self.earning {
            earning.write(&mut entry.headers);
        }
    }
}

impl Fetch {
    /// Whether an earlier hop is the request with this digest, and earned cookies.
    pub fn has_earned(&self, by: u64) -> bool {
        self.caching.as_ref().is_some_and(|caching| caching.login.earlier == Some(by))
    }

    /// Whether the hop uses the cache, and was sent with an earned cookie.
    pub fn holds_earned(&self) -> bool {
        let mut held = self.caching.iter().flat_map(|caching| &caching.login.held);
        held.any(|(_, owner)| owner.earned_by().is_some())
    }

    /// Notes what the answer to the hop has earned. The redirects that led to it must be made again too.
    pub fn note_earning(&mut self, earning: Option<Earning>) {
        let Some(earning) = earning else { return };
        let caching = self.caching();
        for redirect in caching.chain.iter_mut().filter(|it| Earning::read(&it.headers).is_none()) {
            Earning { by: earning.by, grants: Vec::new() }.write(&mut redirect.headers);
        }
        caching.login.earning = Some(earning);
    }
}

impl Politeness {
    /// Notes the login under which a hop is about to be looked up or sent. Returns whether that has
    /// changed, so that what the cache had for it is another's.
    pub(in crate::door) fn note_login(&mut self, slot: Slot) -> bool {
        let fetch = &self.fetches[slot];
        let mut owners = match fetch.settings.cache() {
            Mode::Off => return false,
            Mode::Only if self.keeps_cookies(slot) => self.cache.replayed.owners(&fetch.hop.url),
            _ => Vec::new(),
        };
        let held = self.held_cookies(slot);
        if owners.is_empty() {
            owners.extend(held.iter().map(|(_, owner)| *owner));
        }
        if owners.is_empty() && self.fetches[slot].caching.is_none() {
            return false;
        }
        owners.retain(|owner| owner.earned_by().is_some());
        let shown = (!owners.is_empty()).then(|| self.shown(slot, &held));
        let earners = Vec::from_iter(owners.into_iter().filter_map(|owner| shown?.earner(owner)));
        let caching = self.fetches[slot].caching();
        let counted = if caching.login.has_stepped_back { Vec::new() } else { earners.clone() };
        let key = cookies::login(&held, counted);
        (caching.login.held, caching.login.earners) = (held, earners);
        if caching.login.key == key {
            return false;
        }
        (caching.login.key, caching.stored) = (key, None);
        true
    }

    /// Of the variants under a hop's key, the one that is for its headers and cookies, with what it earns.
    pub(super) fn for_this_login(
        &mut self,
        slot: Slot,
        mut entries: Vec<Entry>,
    ) -> Option<(Entry, Option<Earning>)> {
        entries.first()?;
        let (fetch, headers, visitor) =
            (&self.fetches[slot], self.asked(slot).headers, Login::default());
        let login = fetch.caching.as_ref().map_or(&visitor, |caching| &caching.login);
        let is_offline = fetch.settings.cache() == Mode::Only;
        let is_in_scope = |mark: &HeaderValue| {
            fetch.heeds_freshness()
                && Scope::of(fetch.method(), &self.given_headers(slot)).is_within(mark)
        };
        let find = |fit| {
            entries.iter().position(|entry| {
                let selected = stored::variant(&entry.headers, &headers);
                (fetch.skips_checks() || !entry.headers.contains_key(Entry::INSECURE))
                    && entry.headers.get(Entry::SCOPE).is_none_or(is_in_scope)
                    && entry.variant == visitors::variant(&entry.headers, selected)
                    && visitors::fit(&entry.headers, &login.held) == fit
            })
        };
        let place = find(Fit::Exact).or_else(|| find(Fit::Earlier).filter(|_| is_offline))?;
        let mut entry = entries.swap_remove(place);
        let earning = Earning::read(&entry.headers).filter(|_| self.keeps_cookies(slot));
        entry.headers.remove(Entry::COOKIES);
        entry.headers.remove(Entry::SCOPE);
        entry.headers.remove(Entry::KEYED);
        if earning.is_some() && !is_offline {
            self.hold_misses_back(slot);
            return None;
        }
        let is_its_earner = earning.as_ref().is_some_and(|it| login.earners.contains(&it.by));
        (!login.has_stepped_back || is_its_earner).then_some((entry, earning))
    }
}

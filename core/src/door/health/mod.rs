//! What each answer says about its whole site: whether it is down or has banned us, and how to find
//! out at little cost to it.

mod detours;
mod probes;
mod record;
mod second_ask;
mod strain;
mod unexplained;
mod walls;

use std::fmt::Display;
use std::hash::{DefaultHasher, Hash, Hasher};

pub(super) use self::detours::Detour;
pub(super) use self::probes::KnownPage;
pub(super) use self::record::Health;
use self::record::{Change, Incident, Trouble};
pub(super) use self::second_ask::SecondAsk;
pub(super) use self::strain::Strain;
use self::unexplained::Explanation;
pub(super) use self::unexplained::Unexplained;
pub(super) use self::walls::{Leads, Portal, leads_back};
use super::Politeness;
use super::budget::Turn;
use super::fetch::{Purpose, Slot};
use super::meaning::{Delay, Heard, Meaning, Refusal};
use super::retry::Prospect;
use super::robots::Footing;
use super::site::SiteKey;
use crate::header::challenge::Offer;
use crate::{Failure, FailureKind, Moment, Response, Wait, is_secret_header, sign_in};

impl Politeness {
    /// Notes what an answer says about its site. A redirect is noted by its target.
    pub(super) fn note_answer(&mut self, slot: Slot, heard: &Heard) {
        let fetch = &self.fetches[slot];
        let (site, sent) = (fetch.site, fetch.sent);
        let is_own = fetch.purpose.id().is_none() && fetch.purpose != Purpose::Probe;
        self.sites[fetch.origin].health = None;
        let cause = heard.meaning.describe(heard.head.status, &heard.head.headers);
        match heard.meaning {
            Meaning::NotYet(Delay::Limit | Delay::Overload | Delay::Error) => {
                self.note_failure(slot, &cause, heard.not_before)
            }
            Meaning::Refusal(Refusal::Challenge(_)) => self.note_refusal(slot, site, &cause, None),
            Meaning::Redirect => {}
            // Sites serve robots.txt to those whom they have banned, and forbid it to those they serve.
            _ if is_own => self.show_life(site),
            Meaning::Refusal(Refusal::Forbidden) if self.is_refused_again(slot) => {}
            Meaning::Refusal(Refusal::Forbidden) => self.note_refusal(slot, site, &cause, None),
            Meaning::Refusal(Refusal::LostLogin) => {
                let login = self.login_digest(slot);
                self.note_refusal(slot, site, &cause, Some(login));
            }
            // A 401 counts once it is known that no password will answer it.
            Meaning::Refusal(Refusal::SignIn | Refusal::Unauthorized) => self.show_life(site),
            _ => {
                self.note_served_again(slot);
                match self.is_detour_in_doubt(slot) {
                    Some(true) => self.show_life(site),
                    Some(false) => self.recover(site),
                    None => self.note_served(site, sent),
                }
            }
        }
    }

    /// Notes a 401 that stands. A program with a client of its own may send its password only when asked.
    pub(super) fn note_unauthorized(&mut self, slot: Slot, response: &Response) {
        let fetch = &self.fetches[slot];
        let is_programs = fetch.request.is_relayed()
            && !fetch.request.headers.contains_key(http::header::AUTHORIZATION)
            && Offer::all(&response.headers).0.iter().any(|it| it.is("basic") || it.is("digest"));
        let is_excused = is_programs && self.sites[fetch.site].health.excuses_challenge();
        if fetch.purpose != Purpose::Check && !is_excused {
            let login = self.login_digest(slot);
            self.note_refusal(slot, self.fetches[slot].site, &"HTTP 401", Some(login));
        }
    }

    /// Gives a site that has refused one login a fresh start for a fetch that brings another.
    pub(super) fn note_other_login(&mut self, slot: Slot) {
        let site = self.fetches[slot].site;
        if let Some(refused) = self.sites[site].health.refused_login()
            && matches!(self.fetches[slot].purpose, Purpose::Page(_))
            && (self.fetches[slot].is_plainly_login() || self.login_digest(slot) != refused)
        {
            self.sites[site].health.recover();
        }
    }

    /// A digest of all by which a fetch's hop says who the user is.
    fn login_digest(&mut self, slot: Slot) -> u64 {
        let mut digest = DefaultHasher::new();
        for cookie in self.login_cookies(slot) {
            (cookie.name(), cookie.value()).hash(&mut digest);
        }
        self.credentials(slot).map(|it| (&it.user, &it.password)).hash(&mut digest);
        for (name, value) in self.given_headers(slot).iter() {
            if is_secret_header(name) {
                value.hash(&mut digest);
            }
        }
        for (secret, _) in self.config.secrets.in_query(&self.fetches[slot].hop.url) {
            secret.hash(&mut digest);
        }
        digest.finish()
    }

    /// Notes a try that broke on the wire. One that made no connection counts against its origin
    /// alone, since the host's other ports may be fine.
    pub(super) fn note_broken_try(&mut self, slot: Slot, failure: &Failure, prospect: &Prospect) {
        let fetch = &self.fetches[slot];
        let (site, origin) = (fetch.site, fetch.origin);
        if prospect.advanced {
            return self.recover(site);
        } else if !prospect.unconnected || !self.sites[site].health.is_up() {
            return self.note_failure(slot, failure, prospect.not_before);
        }
        let incident = Incident {
            trouble: Trouble::Failure,
            fetch: fetch.birth,
            cause: failure,
            retry_after: None,
            has_known_page: false,
            login: None,
        };
        let health = self.sites[origin].health.get_or_insert_default();
        if health.suffer(&incident, &fetch.settings, self.now.mono) != Change::None {
            self.withdraw_unwritten(site);
        }
        self.note_error(slot, failure);
    }

    fn note_error(&mut self, slot: Slot, cause: &dyn Display) {
        let fetch = &self.fetches[slot];
        let site = &mut self.sites[fetch.site];
        site.tally.failed_tries += 1;
        site.strain.grow(site.profile.pause(&fetch.settings));
        self.note_cause(slot, cause);
    }

    fn note_failure(&mut self, slot: Slot, cause: &dyn Display, wait: Option<(Moment, Wait)>) {
        self.note_error(slot, cause);
        let named = wait.filter(|(_, reason)| *reason != Wait::Backoff).map(|(until, _)| until);
        let (fetch, site) = (&self.fetches[slot], self.fetches[slot].site);
        let incident = Incident {
            trouble: Trouble::Failure,
            fetch: fetch.birth,
            cause,
            retry_after: named,
            has_known_page: self.known_page(site).is_some(),
            login: None,
        };
        self.suffer(slot, site, &incident);
    }

    fn note_refusal(&mut self, slot: Slot, site: SiteKey, cause: &dyn Display, login: Option<u64>) {
        let (fetch, has_known_page) = (self.fetches[slot].birth, self.known_page(site).is_some());
        let incident = Incident {
            trouble: Trouble::Refusal,
            fetch,
            cause,
            retry_after: None,
            has_known_page,
            login,
        };
        self.note_cause(slot, cause);
        let change = self.suffer(slot, site, &incident);
        if matches!(change, Change::Banned | Change::Rested) {
            self.recheck_robots(site, Footing::Refused);
        }
        if change == Change::Banned {
            let proof = if has_known_page {
                "also a page that worked before"
            } else {
                "wherever in its queue we try"
            };
            let verdict = match login {
                Some(_) => "a wrong or lost login, so it is left alone",
                None => "a ban or a lost login, so it is rested, and asked again only a few times",
            };
            let name = &self.sites[site].name;
            self.warn(format!("{name} refuses us ({cause}), {proof}. That looks like {verdict}"));
        }
    }

    fn suffer(&mut self, slot: Slot, site: SiteKey, incident: &Incident) -> Change {
        let (settings, health) = (&self.fetches[slot].settings, &mut self.sites[site].health);
        let was_up = health.is_up();
        let change = health.suffer(incident, settings, self.now.mono);
        if was_up && health.is_asking() && !incident.has_known_page {
            self.look_ahead(site);
        }
        if change != Change::None {
            self.withdraw_unwritten(site);
        }
        change
    }

    fn show_life(&mut self, site: SiteKey) {
        self.sites[site].health.show_life();
        if !self.sites[site].health.is_troubled() {
            self.recover(site);
        }
    }

    /// A site has given a request, `sent` at that serial, an answer of its own.
    fn note_served(&mut self, key: SiteKey, sent: u64) {
        let site = &mut self.sites[key];
        (site.health.vouched, site.health.challenges) = (site.health.vouched.max(sent), 0);
        site.second_ask.note_served();
        let was_asking = site.health.is_asking();
        site.leads.iter_mut().for_each(|leads| leads.clear(was_asking));
        self.recheck_robots(key, Footing::Rechecked);
        self.recover(key);
    }

    fn recover(&mut self, key: SiteKey) {
        let site = &mut self.sites[key];
        site.strain.fade();
        if site.health.is_troubled() || !site.unexplained.is_empty() {
            let (was_asking, was_banned) = (site.health.is_asking(), site.health.is_banned());
            let was_login = site.health.refused_login().is_some();
            site.health.recover();
            site.told.cause = None;
            if was_banned && !was_login {
                self.slow_down(key);
            } else if was_banned {
                self.explain(key, &Explanation::Lifted);
            } else {
                self.explain_vouched(key, was_asking);
            }
        }
        self.touch(key);
    }

    /// The failure for any request to a site, while it is given up.
    pub(super) fn site_down(&self, key: SiteKey) -> Option<Failure> {
        let site = &self.sites[key];
        let failure = site.health.down(self.now)?;
        let wall = site.leads.as_ref().and_then(|leads| leads.wall());
        Some(
            match wall
                .filter(|wall| failure.kind == FailureKind::Blocked && sign_in::is_address(wall))
            {
                Some(wall) => Failure { retry_at: failure.retry_at, ..self.sign_in_failure(wall) },
                None => failure,
            },
        )
    }

    /// When a fetch's origin takes connections again. While that is in the future, the fetch waits in
    /// its site's queue only if it is in nobody's way there.
    pub(super) fn origin_turn(&self, slot: Slot) -> Turn {
        self.sites[self.fetches[slot].origin]
            .health
            .as_ref()
            .map_or(Turn::FREE, |health| health.turn())
    }

    /// Takes a fetch out of the queue while its origin rests, if its site has others. Returns whether it did.
    pub(super) fn stands_aside(&mut self, slot: Slot) -> bool {
        let Turn::At(until, reason) = self.origin_turn(slot) else { return false };
        let origins = &self.sites[self.fetches[slot].site].origins;
        let is_in_the_way = until > self.now.mono
            && origins.iter().any(|&origin| self.sites[origin].health.is_none());
        if is_in_the_way {
            self.spend_freshness(slot);
            self.wait_until(slot, until, reason);
        }
        is_in_the_way
    }
}

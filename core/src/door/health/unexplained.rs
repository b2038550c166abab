//! Holding back the end of a request until it is known whether the fault was its own or its site's.
//!
//! A 403 is final if other pages work, and work left if it was the start of a ban. The answers to
//! later requests tell, so a request waits for them. If its site has no other work, a probe goes.

use http::StatusCode;

use super::SecondAsk;
use super::detours::{Detour, is_html};
use crate::door::Politeness;
use crate::door::fetch::{Fetch, Purpose, Slot, State};
use crate::door::redirect::Redirect;
use crate::door::response::Candidate;
use crate::door::retry::Prospect;
use crate::door::site::SiteKey;
use crate::{Failure, FailureKind, Response, Ticket, sign_in, site_name};

/// The pages that a site must have given a crawl before one redirect within it is worth a probe.
const USUAL_PAGES: u64 = 5;

/// What has happened to a request, and what follows if that is its own affair.
#[derive(Debug)]
pub(in crate::door) enum Unexplained {
    /// It was refused. That is a failed try.
    Refused(Failure, Prospect),
    /// It was redirected to where others were. The redirect is followed.
    Led(Redirect),
    /// A detour has brought it to this answer, which is judged.
    Reached(Candidate),
    /// Its caller has declined a detour. The redirect is its answer.
    Declined(Redirect),
    /// Its last try has failed. It ends.
    Failed(Failure),
    /// Its site could not be reached. That is a failed try, unless our own network is down.
    Unreached(Failure, Prospect),
}

impl Unexplained {
    /// The bytes of the page that is held back.
    pub fn size(&self) -> usize {
        match self {
            Self::Reached(candidate) => candidate.response.body.len(),
            _ => 0,
        }
    }

    /// The detour at whose end `fetch` waits.
    fn detour<'a>(&'a self, fetch: &'a Fetch) -> Option<&'a Detour> {
        match self {
            Self::Reached(_) => fetch.hop.detour.as_deref(),
            Self::Declined(redirect) => redirect.detour.as_deref(),
            _ => None,
        }
    }

    fn may_pass(&self) -> bool {
        matches!(self, Self::Refused(failure, _) if failure.may_pass())
    }

    fn is_unauthorized(&self) -> bool {
        matches!(self, Self::Refused(failure, _) if failure.status() == Some(StatusCode::UNAUTHORIZED))
    }

    /// Whether a wrong guess about it would cost data, and so is worth a probe of its own.
    fn is_worth_probe(&self, fetch: &Fetch, served: u64) -> bool {
        let is_odd = self.detour(fetch).is_some_and(|detour| detour.is_counted);
        match self {
            Self::Led(_) => true,
            // Somebody is waiting for it.
            _ if fetch.request.urgent => false,
            Self::Refused(..) => !self.may_pass() && !self.is_unauthorized(),
            Self::Reached(candidate) => {
                is_odd
                    && is_html(&candidate.response.headers)
                    && (!fetch.request.asks.follow || served >= USUAL_PAGES)
            }
            // Within a site, the first request that is led to a wall is followed there.
            Self::Declined(redirect) => {
                is_odd && site_name(&redirect.target) != site_name(&fetch.hop.url)
            }
            Self::Failed(_) | Self::Unreached(..) => false,
        }
    }
}

/// What a site's further answers have shown.
#[derive(Clone, Debug)]
pub(super) enum Explanation {
    /// Other pages work.
    Own,
    /// Nothing will be known.
    Unknown,
    /// It was a ban, which is over.
    Lifted,
    /// The site is not well, and nothing more will be known.
    Site,
    /// The site is given up, with this failure.
    Down(Failure),
}

impl Politeness {
    /// Has a fetch wait for an explanation if one can come, or else go on.
    pub(in crate::door) fn await_explanation(
        &mut self,
        slot: Slot,
        key: SiteKey,
        what: Unexplained,
    ) {
        // Or it would wait for its own answer.
        self.drop_second_ask(slot);
        let (fetch, site) = (&self.fetches[slot], &self.sites[key]);
        let is_stopping = self.reason_to_stop(slot).is_some();
        let explanation = match what.detour(fetch) {
            _ if fetch.purpose == Purpose::Probe => return drop(self.retire(slot)),
            Some(detour) if detour.heard < site.health.lifted => Explanation::Lifted,
            Some(detour)
                if detour.heard < site.health.vouched && !site.second_ask.is_under_way() =>
            {
                Explanation::Own
            }
            Some(_) if is_stopping => Explanation::Site,
            None if !matches!(fetch.purpose, Purpose::Page(_))
                || !site.health.is_troubled()
                || is_stopping
                || self.stops_at_failure(slot)
                // Its caller may have a new key for it, now or in a later run.
                || (what.is_unauthorized() && (fetch.request.asks.recover || what.may_pass())) =>
            {
                Explanation::Own
            }
            _ => {
                // The answers that it waits for may be to requests behind those hits.
                self.release_hits(slot);
                let ticket = self.enter(slot, State::Unexplained(Box::new(what)));
                self.sites[key].unexplained.push(ticket);
                return self.touch(key);
            }
        };
        self.go_on_explained(slot, what, &explanation);
    }

    /// The fetch that waits with `ticket`, and what for.
    fn waiter(&self, ticket: Ticket) -> Option<(&Fetch, &Unexplained)> {
        let fetch = self.fetches.holder(ticket)?;
        match &fetch.state {
            State::Unexplained(what) => Some((fetch, what)),
            _ => None,
        }
    }

    /// At a site's review, lets those go on for whom no more is to be learnt. Returns whether any did.
    pub(in crate::door) fn review_unexplained(&mut self, key: SiteKey, has_next: bool) -> bool {
        if self.sites[key].unexplained.is_empty() {
            return false;
        }
        self.sites[key].unexplained.retain(|&ticket| self.fetches.holder(ticket).is_some());
        let site = &self.sites[key];
        let is_busy = has_next || site.in_flight > 0 || site.second_ask.is_under_way();
        let explanation = match self.site_down(key) {
            Some(down) => Explanation::Down(down),
            None if is_busy => return false,
            None if site.supply.has_backlog() => {
                self.refill_past_window(key);
                return false;
            }
            None if !site.health.is_up() && !site.health.is_asking() => Explanation::Site,
            None if site.health.is_up()
                && let Some(fetch) = self.reason_to_probe(key) =>
            {
                let cause = format!("{} was refused", self.config.secrets.url(&fetch.request.url));
                self.sites[key].health.ask_now(&cause, self.now.mono);
                self.touch(key);
                return true;
            }
            None => Explanation::Unknown,
        };
        self.explain(key, &explanation);
        self.touch(key);
        true
    }

    /// A fetch for whose sake a site with no other work is to be probed.
    fn reason_to_probe(&self, key: SiteKey) -> Option<&Fetch> {
        self.known_page(key)?;
        let vouched = self.sites[key].health.vouched;
        let tickets = self.sites[key].unexplained.iter().filter(|ticket| ticket.serial > vouched);
        let waiters = tickets.filter_map(|&ticket| self.waiter(ticket));
        let mut refused = waiters.clone().filter(|(fetch, what)| {
            matches!(what, Unexplained::Refused(..)) && !fetch.request.urgent
        });
        let found = waiters
            .clone()
            .find(|(fetch, what)| what.is_worth_probe(fetch, self.sites[key].tally.succeeded))
            .or(refused.nth(1));
        found.map(|(fetch, _)| fetch)
    }

    pub(super) fn explain(&mut self, site: SiteKey, explanation: &Explanation) {
        self.explain_some(site, explanation, |_, _, _| true);
    }

    fn explain_some(
        &mut self,
        site: SiteKey,
        explanation: &Explanation,
        is_explained: impl Fn(Ticket, &Fetch, &Unexplained) -> bool,
    ) {
        for ticket in std::mem::take(&mut self.sites[site].unexplained) {
            let Some((fetch, what)) = self.waiter(ticket) else { continue };
            if !is_explained(ticket, fetch, what) {
                self.sites[site].unexplained.push(ticket);
            } else if let State::Unexplained(what) = self.leave(ticket.slot) {
                self.go_on_explained(ticket.slot, *what, explanation);
            }
        }
        self.touch(site);
    }

    /// Lets those go on whose trouble came before a request that the site has served, once it is known
    /// that they were not refused for our pace. An ordinary redirect is not worth that request, unless
    /// there were so many that the site `was_probed`.
    pub(super) fn explain_vouched(&mut self, key: SiteKey, was_probed: bool) {
        let site = &self.sites[key];
        let vouched = site.health.vouched;
        let is_vouched = move |ticket: Ticket, fetch: &Fetch, what: &Unexplained| {
            matches!(what, Unexplained::Failed(_))
                || what.detour(fetch).map_or(ticket.serial, |detour| detour.heard) < vouched
        };
        let may_be_limit = |&ticket: &Ticket| {
            self.waiter(ticket).is_some_and(|(fetch, what)| {
                let is_plain = match what {
                    Unexplained::Refused(failure, _) => {
                        failure.kind == FailureKind::Http && !what.is_unauthorized()
                    }
                    Unexplained::Led(redirect) => {
                        was_probed && !sign_in::is_address(&redirect.target)
                    }
                    _ => false,
                };
                is_plain
                    && is_vouched(ticket, fetch, what)
                    && fetch.site == key
                    && fetch.may_ask_again()
                    && !fetch.request.urgent
            })
        };
        match site.second_ask {
            SecondAsk::UnderWay(_) => {}
            SecondAsk::Due
                if let Some(ticket) = site.unexplained.iter().copied().find(may_be_limit) =>
            {
                self.sites[key].second_ask = SecondAsk::UnderWay(ticket.slot);
                self.explain_some(key, &Explanation::Lifted, |other, _, _| other == ticket);
            }
            _ => self.explain_some(key, &Explanation::Own, is_vouched),
        }
    }

    /// Lets those go on that were led to a page which has proved to be a passage.
    pub(super) fn release_led(&mut self, site: SiteKey) {
        self.explain_some(site, &Explanation::Own, |_, _, what| {
            matches!(what, Unexplained::Led(_))
        });
    }

    /// Lets a fetch go on without an explanation, since it is being stopped.
    pub(in crate::door) fn stop_unexplained(&mut self, slot: Slot) {
        if let State::Unexplained(what) = self.leave(slot) {
            self.go_on_explained(slot, *what, &Explanation::Site);
        }
    }

    fn go_on_explained(&mut self, slot: Slot, what: Unexplained, explanation: &Explanation) {
        let may_pass = !matches!(explanation, Explanation::Own | Explanation::Unknown);
        let is_unauthorized = what.is_unauthorized();
        let fetch = &mut self.fetches[slot];
        match (what, explanation) {
            (Unexplained::Failed(failure), Explanation::Lifted) => self.fail(slot, failure),
            // The site has been silent ever since, so it or our network may be down.
            (Unexplained::Failed(failure), Explanation::Unknown) => {
                let is_silent =
                    matches!(failure.kind, FailureKind::Timeout | FailureKind::Incomplete);
                self.fail(slot, failure.passing_if(is_silent))
            }
            (Unexplained::Failed(failure), _) => self.fail(slot, failure.passing_if(may_pass)),
            (Unexplained::Unreached(failure, prospect), _) => {
                self.count_broken_try(slot, failure, prospect)
            }
            (what, Explanation::Lifted) if fetch.may_ask_again() => {
                fetch.tries.count_failure();
                fetch.auth.rounds = 0;
                if what.detour(fetch).is_some() {
                    self.rewind(slot);
                }
                self.route_again(slot);
            }
            (Unexplained::Refused(Failure { response, .. }, _), Explanation::Down(down))
                if !is_unauthorized =>
            {
                self.fail(slot, Failure { response, ..down.clone() });
            }
            (Unexplained::Refused(failure, prospect), _) => {
                self.setback(slot, failure.passing_if(may_pass), prospect)
            }
            (Unexplained::Reached(candidate), _) => {
                let mut detour = fetch.hop.detour.take();
                let failure = self.wall_failure(
                    slot,
                    detour.as_deref_mut(),
                    &candidate.response.url,
                    explanation,
                );
                self.fetches[slot].hop.detour = detour;
                match failure {
                    Some(failure) => self.fail_at_wall(slot, failure, candidate.response),
                    None => self.judge(slot, candidate),
                }
            }
            (Unexplained::Led(redirect), _) => {
                self.unless_at_wall(slot, redirect, explanation, Self::offer_redirect)
            }
            (Unexplained::Declined(redirect), _) => {
                self.unless_at_wall(slot, redirect, explanation, Self::end_at)
            }
        }
    }

    /// Has a fetch `go_on` with its redirect, unless that is taken to lead to a wall.
    fn unless_at_wall(
        &mut self,
        slot: Slot,
        mut redirect: Redirect,
        explanation: &Explanation,
        go_on: fn(&mut Self, Slot, Redirect),
    ) {
        let detour = redirect.detour.as_deref_mut();
        match self.wall_failure(slot, detour, &redirect.target, explanation) {
            Some(failure) => self.fail_at_wall(slot, failure, redirect.response),
            None => go_on(self, slot, redirect),
        }
    }

    /// The failure of a fetch whose `detour` leads to `page`, if that is taken for a wall. If it is
    /// not, the detour is cleared.
    fn wall_failure(
        &self,
        slot: Slot,
        detour: Option<&mut Detour>,
        page: &url::Url,
        explanation: &Explanation,
    ) -> Option<Failure> {
        let detour = detour?;
        let site = self.sites.find(site_name(&detour.source));
        let is_well = site.is_none_or(|site| !self.sites[site].health.is_troubled());
        let like = match explanation {
            Explanation::Down(down) => return Some(down.clone()),
            Explanation::Unknown
                if site.is_some_and(|site| self.is_robots_wall(site, &detour.source, page)) =>
            {
                "its site's robots.txt"
            }
            Explanation::Lifted => "other requests",
            Explanation::Site if detour.is_counted || !is_well => "other requests",
            Explanation::Own | Explanation::Unknown | Explanation::Site => {
                detour.is_cleared = true;
                return None;
            }
        };
        if sign_in::is_address(page) && self.fetches[slot].wants_no_sign_in() {
            return Some(self.sign_in_failure(page));
        }
        let page = self.config.secrets.url(page).to_string();
        let message = format!(
            "it was redirected to {page:.200} like {like}, which looks like a ban or a network's portal; \
             look at that page, and try again later"
        );
        Some(Failure::new(FailureKind::Blocked, message))
    }

    fn fail_at_wall(&mut self, slot: Slot, failure: Failure, response: Response) {
        self.fail(slot, self.reason_to_stop(slot).unwrap_or(failure).with(response));
    }
}

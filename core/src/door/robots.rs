//! Getting each origin's robots.txt, and holding its requests until then.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Method, StatusCode};

use super::Politeness;
use super::fetch::{Fetch, Purpose, Slot, State};
use super::kept_rules::Kept;
use super::meaning::turns_away;
use super::site::{OriginKey, SiteKey};
use crate::robots::{MAX_SIZE, Rules};
use crate::share::ROBOTS_LIFETIME;
use crate::{
    Failure, FailureKind, Moment, Rate, Reach, Report, Request, Response, Settings, Ticket, cache,
};

/// How many redirects are followed (RFC 9309, section 2.3.1.2).
const MAX_REDIRECTS: u32 = 5;

/// How long old rules stand after an attempt to renew them has failed (RFC 9309, section 2.4).
const REPRIEVE: Duration = Duration::from_secs(3600);

/// What is known of an origin's robots.txt.
#[derive(Debug)]
pub(super) enum Robots {
    Unknown,
    Fetching {
        /// The fetch that asks for it.
        robots_txt: Slot,
        waiters: Vec<Ticket>,
        /// How many of those tickets are still good.
        waiting: usize,
        /// What its last try means to those who will not wait for another.
        failure: Option<Box<Failure>>,
    },
    Known(Arc<Rules>, Moment),
    /// They were known until this time, and have [made way](super::kept_rules) for others.
    Dropped(Moment),
    /// It could not be had. Requests in the site's backlog were waiting for it too, so they share
    /// the failure; a later one asks again.
    Unreachable(Box<Failure>),
}

/// How far an origin's rules can be trusted. A site that has banned us may refuse its robots.txt too,
/// and so may one that serves everything else.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Footing {
    Firm,
    /// There are none because the file was refused, and the site has yet to serve a page.
    Refused,
    /// It has served one since, so the next answer stands.
    Rechecked,
}

impl Robots {
    pub fn lose_waiter(&mut self) {
        if let Self::Fetching { waiting, .. } = self {
            *waiting -= 1;
        }
    }
}

impl Politeness {
    /// Whether a fetch's hop is known to be allowed. If not, the fetch waits for the rules or ends.
    pub(super) fn passes_robots(&mut self, slot: Slot) -> bool {
        let fetch = &mut self.fetches[slot];
        let allowed_until = fetch.allowed_until.take();
        match fetch.purpose {
            Purpose::RobotsTxt(_) => return true,
            Purpose::Rules(_) => {}
            _ if fetch.settings.robots == Some(false) => return true,
            _ => {}
        }
        match &self.sites[fetch.origin].robots {
            Robots::Known(rules, until) if self.now.mono < *until => {
                if let Purpose::Rules(id) = fetch.purpose {
                    let rules = rules.clone();
                    let fetch = self.retire(slot);
                    self.report(fetch.request.flow, Report::Rules(id, Ok(rules)));
                } else if rules.allows(&fetch.hop.url) {
                    fetch.allowed_until = Some(*until);
                    return true;
                } else {
                    let line = rules
                        .explain(&fetch.hop.url)
                        .line
                        .map(|line| format!(" (line {})", line.number));
                    let message =
                        format!("robots.txt forbids this URL{}", line.unwrap_or_default());
                    self.fail(slot, Failure::new(FailureKind::Robots, message));
                }
            }
            &Robots::Dropped(until) if allowed_until == Some(until) && self.now.mono < until => {
                fetch.allowed_until = allowed_until;
                return true;
            }
            Robots::Unreachable(failure) => self.fail(slot, Failure::clone(failure)),
            _ => self.await_robots_txt(slot),
        }
        false
    }

    fn await_robots_txt(&mut self, slot: Slot) {
        let ticket = self.enter(slot, State::AwaitingRobots);
        let (origin, tries) = (self.fetches[slot].origin, self.robots_txt_tries(slot));
        let (track, is_urgent) = (self.fetches[slot].track, self.fetches[slot].request.urgent);
        if let Robots::Fetching { robots_txt, waiters, waiting, .. } =
            &mut self.sites[origin].robots
        {
            waiters.push(ticket);
            *waiting += 1;
            // It is asked for as often as the most patient waiter would ask.
            let robots_txt = &mut self.fetches[*robots_txt];
            if robots_txt.settings.max_tries() < tries.get() {
                for settings in
                    robots_txt.request.settings.iter_mut().chain([&mut robots_txt.settings])
                {
                    Arc::make_mut(settings).max_tries = Some(tries);
                }
            }
            if is_urgent && !std::mem::replace(&mut robots_txt.request.urgent, true) {
                self.gate.touch(robots_txt.site);
            }
            return self.end_if_impatient(ticket);
        }
        let request = self.robots_txt_request(slot);
        let robots_txt =
            self.add_fetch(Purpose::RobotsTxt(origin), Request { urgent: is_urgent, ..request });
        self.fetches[robots_txt].track = track;
        self.sites[origin].robots =
            Robots::Fetching { robots_txt, waiters: vec![ticket], waiting: 1, failure: None };
        self.route(robots_txt);
    }

    /// With old rules to fall back on, no page waits for a second try.
    fn robots_txt_tries(&self, slot: Slot) -> NonZeroU32 {
        let fetch = &self.fetches[slot];
        let tries = NonZeroU32::new(fetch.settings.max_tries());
        tries.filter(|_| self.sites[fetch.origin].last_rules.is_none()).unwrap_or(NonZeroU32::MIN)
    }

    /// A try has failed, and another will follow. If it was for robots.txt, that may be more than some
    /// of its waiters would have made.
    pub(super) fn note_robots_txt_failure(&mut self, slot: Slot, failed: Failure) {
        if let Purpose::RobotsTxt(origin) = self.fetches[slot].purpose
            && let Robots::Fetching { waiters, failure, .. } = &mut self.sites[origin].robots
        {
            *failure = read(Err(failed)).err().map(Box::new);
            for ticket in waiters.clone() {
                self.end_if_impatient(ticket);
            }
        }
    }

    fn end_if_impatient(&mut self, waiter: Ticket) {
        let Some(fetch) = self.fetches.holder(waiter) else { return };
        let most =
            fetch.settings.max_tries().max(fetch.settings.connect_tries.map_or(0, NonZeroU32::get));
        if let Robots::Fetching { robots_txt, failure: Some(failure), .. } =
            &self.sites[fetch.origin].robots
            && self.fetches[*robots_txt].tries.failures() >= most
        {
            self.fail(waiter.slot, Failure::clone(failure));
        }
    }

    /// A plain GET, with the identity, pace and patience of the fetch that needs the rules.
    fn robots_txt_request(&self, slot: Slot) -> Request {
        let fetch = &self.fetches[slot];
        let mut request = Request::new(Method::GET, address(&fetch.hop.url)).with(Settings {
            max_tries: Some(self.robots_txt_tries(slot)),
            // One byte more, so that the parser can tell whether the last line was cut.
            max_size: Some(MAX_SIZE as u64 + 1),
            truncate: Some(true),
            max_redirects: Some(MAX_REDIRECTS),
            error_body: Some(false),
            transient: None,
            cache: Some(match fetch.settings.cache() {
                cache::Mode::Only => cache::Mode::Only,
                mode if mode != cache::Mode::Off && fetch.request.cache_rules => {
                    cache::Mode::Refresh
                }
                _ => cache::Mode::Off,
            }),
            ..fetch.request.settings.as_deref().cloned().unwrap_or_default()
        });
        (request.reach, request.cache_rules) = (fetch.hop.reach, fetch.request.cache_rules);
        self.lend_identity(slot, &mut request);
        request
    }

    /// Stops asking for a robots.txt that nobody waits for any more.
    pub(super) fn drop_unwanted_robots_txt(&mut self, origin: OriginKey) {
        if let Robots::Fetching { robots_txt, waiting: 0, .. } = self.sites[origin].robots {
            self.sites[origin].robots = Robots::Unknown;
            self.retire(robots_txt);
        }
    }

    pub(super) fn on_robots_txt(
        &mut self,
        key: OriginKey,
        robots_txt: &Fetch,
        result: Result<Response, Failure>,
    ) {
        let is_refused = self.is_robots_txt_refused(key, robots_txt, &result);
        let mut file = read(result);
        let origin = &mut self.sites[key];
        let is_doubted = is_refused && origin.footing != Footing::Rechecked;
        origin.footing = Footing::Firm;
        if is_refused && (origin.last_rules.is_some() || origin.kept != Kept::Nothing) {
            file = Err(Failure::new(FailureKind::Blocked, "robots.txt was refused"));
        } else if is_doubted {
            origin.footing = Footing::Refused;
        }
        if let (Ok(file), Some(_), false) = (&file, &self.sharing, is_refused)
            && !robots_txt.is_insecure()
            && self.sites.kept_rules.may_share(file.len())
        {
            self.share_robots_txt(
                self.sites[key].site,
                origin_name(&robots_txt.request.url),
                file.clone(),
            );
        }
        self.settle_robots(key, robots_txt, file.map(|file| (file, Duration::ZERO)));
    }

    /// Whether the site has turned a request for robots.txt away, by its status or with a redirect
    /// to some other page.
    fn is_robots_txt_refused(
        &mut self,
        key: OriginKey,
        robots_txt: &Fetch,
        result: &Result<Response, Failure>,
    ) -> bool {
        let is_astray = robots_txt.hop.detour.as_ref().is_some_and(|detour| detour.is_temporary);
        match result {
            Ok(page) if is_astray => {
                let has_rules =
                    page.body.windows(11).any(|it| it.eq_ignore_ascii_case(b"user-agent:"));
                if !has_rules {
                    self.note_robots_wall(self.sites[key].site, &page.url);
                }
                !has_rules
            }
            Ok(_) => false,
            Err(failure) => {
                failure.kind == FailureKind::Http
                    && failure.status().is_some_and(turns_away)
                    && failure.status().is_some_and(|status| status.is_client_error())
            }
        }
    }

    /// Has each robots.txt that a site has refused asked for again, before its next page.
    pub(super) fn recheck_robots(&mut self, site: SiteKey, footing: Footing) {
        for index in 0..self.sites[site].origins.len() {
            let origin = self.sites[site].origins[index];
            let origin = &mut self.sites[origin];
            if origin.footing == Footing::Refused {
                origin.footing = footing;
                if matches!(origin.robots, Robots::Known(..)) {
                    origin.robots = Robots::Unknown;
                }
            }
        }
    }

    /// Whether the rules that allowed a fetch's hop have expired, or been dropped.
    pub(super) fn has_outdated_rules(&self, slot: Slot) -> bool {
        let fetch = &self.fetches[slot];
        fetch.allowed_until.is_some_and(|until| {
            until <= self.now.mono
                || !matches!(self.sites[fetch.origin].robots, Robots::Known(_, end) | Robots::Dropped(end) if end == until)
        })
    }

    /// Whether a fetch is about to ask for a robots.txt that another process may have fetched.
    pub(super) fn may_find_robots_txt(&self, slot: Slot) -> bool {
        let fetch = &self.fetches[slot];
        fetch.is_robots_txt() && fetch.hop.count == 0 && !fetch.not_in_store
    }

    /// Takes in the store's answer. While we wait in line, those ahead may still fetch the file.
    pub(super) fn on_shared_robots_txt(
        &mut self,
        slot: Slot,
        found: Option<(Bytes, Duration)>,
        is_final: bool,
    ) {
        match (found, self.fetches[slot].purpose) {
            (Some(found), Purpose::RobotsTxt(origin)) => {
                // An empty file may stand for a 404, and a long one may be cut.
                if (1..=MAX_SIZE).contains(&found.0.len()) {
                    let (url, file) = (self.fetches[slot].hop.url.clone(), found.0.clone());
                    let file = Response::new(url, StatusCode::OK, Default::default(), file);
                    let entries = self.entries_to_store(slot, &file);
                    self.write_cache(self.fetches.ticket(slot), entries);
                }
                let robots_txt = self.retire(slot);
                self.sites[origin].footing = Footing::Firm;
                self.settle_robots(origin, &robots_txt, Ok(found));
            }
            _ => self.fetches[slot].not_in_store = is_final,
        }
    }

    /// Lets an origin's waiters go on, with the file and its age, or fail.
    fn settle_robots(
        &mut self,
        key: OriginKey,
        robots_txt: &Fetch,
        file: Result<(Bytes, Duration), Failure>,
    ) {
        let origin = &mut self.sites[key];
        let Robots::Fetching { waiters, .. } =
            std::mem::replace(&mut origin.robots, Robots::Unknown)
        else {
            return;
        };
        let site = origin.site;
        let waiters: Vec<_> =
            waiters.into_iter().filter(|&ticket| self.fetches.holder(ticket).is_some()).collect();
        for ticket in &waiters {
            self.leave(ticket.slot);
        }
        let rules = match (file, self.sites[key].last_rules.clone()) {
            (Ok((file, age)), _) => {
                let agent = self.sites[key].agent.as_ref().unwrap_or(&self.config.robots_agent);
                Ok((Arc::new(Rules::parse(&file, agent)), ROBOTS_LIFETIME.saturating_sub(age)))
            }
            // One that was never asked for, or that we stopped, says nothing of the site.
            (Err(failure), Some(old))
                if failure.may_pass()
                    && failure.kind != FailureKind::Stopped
                    && robots_txt.tries.made() > 0 =>
            {
                Ok((old, REPRIEVE))
            }
            (Err(failure), _) => Err(failure),
        };
        let failure = rules
            .map(|(rules, left)| self.learn_rules(key, rules, left, &robots_txt.request))
            .err();
        let guarded = robots_txt.request.reach == Reach::PublicOnly;
        // These may be down to the first waiter's own settings, not to the origin.
        let personal = |failure: &Failure| match failure.kind {
            FailureKind::PrivateAddress => guarded,
            FailureKind::Deferred | FailureKind::CacheMiss | FailureKind::SiteDown => true,
            _ => failure.retry_at.is_some(),
        };
        if let Some(failure) = failure.as_ref().filter(|failure| !personal(failure))
            && self.sites[site].supply.has_backlog()
        {
            self.sites[key].robots = Robots::Unreachable(Box::new(failure.clone()));
        }
        for Ticket { slot, .. } in waiters {
            let unguarded = guarded && self.fetches[slot].hop.reach == Reach::Anywhere;
            match &failure {
                Some(failure) if !(unguarded && failure.kind == FailureKind::PrivateAddress) => {
                    self.fail(slot, failure.clone())
                }
                _ => self.route_to_network(slot),
            }
        }
        if failure.is_none() {
            self.keep_rules(key);
        }
    }

    fn learn_rules(
        &mut self,
        key: OriginKey,
        rules: Arc<Rules>,
        left: Duration,
        request: &Request,
    ) {
        let origin = &mut self.sites[key];
        origin.last_rules = (origin.footing != Footing::Refused).then(|| rules.clone());
        origin.crawl_delay = rules.crawl_delay().unwrap_or_default();
        let site = origin.site;
        let delays = self.sites[site].origins.iter().map(|&origin| self.sites[origin].crawl_delay);
        let delay = delays.max().unwrap_or_default();
        // At a request a day or slower, rules must last until a page has had its turn.
        let profile = &self.sites[site].profile;
        let own = request.settings.as_ref().and_then(|settings| settings.pause);
        let pause = own.unwrap_or(profile.pause(&profile.settings)).max(delay);
        let gap = profile.limits.rates().iter().map(Rate::interval).fold(pause, Duration::max);
        let left = left.max(Duration::from_secs(1));
        let until = self.now.mono + left.max(gap.saturating_mul(2));
        self.sites[key].robots = Robots::Known(rules, until);
        if delay > std::mem::replace(&mut self.sites[site].crawl_delay, delay) {
            self.withdraw_unwritten(site);
        }
    }

    /// Lets the next request to each origin of a site ask for an unreachable robots.txt again.
    pub(super) fn forget_unreachable_robots(&mut self, site: SiteKey) {
        for index in 0..self.sites[site].origins.len() {
            let origin = self.sites[site].origins[index];
            if let robots @ Robots::Unreachable(_) = &mut self.sites[origin].robots {
                *robots = Robots::Unknown;
            }
        }
    }
}

/// The robots.txt of the origin of `url`.
pub(super) fn address(url: &url::Url) -> url::Url {
    let mut url = url.clone();
    url.set_path("/robots.txt");
    url.set_query(None);
    url
}

/// The name under which the store of shared turns keeps the robots.txt for `url`.
pub(super) fn origin_name(url: &url::Url) -> String {
    url[..url::Position::BeforePath].to_owned()
}

/// The file that the end of a request for robots.txt stands for, or the failure of those who wait.
fn read(result: Result<Response, Failure>) -> Result<Bytes, Failure> {
    let failure = match result {
        Ok(response) => return Ok(response.body),
        Err(failure) => failure,
    };
    let is_unwell = failure.may_pass()
        || failure.status().is_some_and(|status| status == 408 || status.as_u16() >= 500);
    let kind = match failure.kind {
        FailureKind::Http if is_unwell => FailureKind::RobotsUnreachable,
        FailureKind::Http | FailureKind::Redirect => return Ok(Bytes::new()),
        FailureKind::Stopped => return Err(failure),
        other => other,
    };
    let is_passing = !matches!(kind, FailureKind::PrivateAddress | FailureKind::CacheMiss);
    let unreachable = Failure::new(kind, format!("robots.txt: {failure}")).passing_if(is_passing);
    Err(Failure { retry_at: failure.retry_at, is_unsent: true, ..unreachable })
}

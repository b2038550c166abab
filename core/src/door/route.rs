//! A fetch's way in, its way to its site's queue on each hop, and its way out.

use std::sync::Arc;
use std::time::Duration;

use http::Method;
use url::Url;

use super::fetch::{Fetch, Hop, Purpose, Slot, State};
use super::site::{OriginKey, SiteKey};
use super::{Politeness, Timer};
use crate::request::{check_url, invalid};
use crate::robots::Rules;
use crate::{
    Credentials, Failure, FailureKind, Misuse, Outcome, Reach, Report, Request, RequestId,
    Response, Settings, Wait, log,
};

/// The most headers on one request. It keeps every merged header map within its capacity.
const MAX_HEADERS: usize = 1000;

impl Politeness {
    pub(super) fn admit(&mut self, purpose: Purpose, mut request: Request) -> Result<(), Misuse> {
        if let Some(id) = purpose.id() {
            self.fetches.claim(id)?;
        }
        if let Err(failure) = check(&request) {
            let outcome = Outcome {
                result: Err(failure),
                url: request.url.clone(),
                tries: 0,
                started: self.now.wall,
                pause: Duration::ZERO,
                elapsed: Duration::ZERO,
                may_have_acted: false,
                may_have_lost_answer: false,
            };
            self.announce(purpose, &request, outcome, true);
            return Ok(());
        }
        if let Some(credentials) = Credentials::in_url(&request.url) {
            request.credentials.get_or_insert(Box::new(credentials));
        }
        if request.credentials.is_some() || request.url.fragment().is_some() {
            strip(Arc::make_mut(&mut request.url));
        }
        if matches!(purpose, Purpose::Rules(_)) {
            // It has no sink, and nobody is asked about it.
            (request.asks, request.delivery) = Default::default();
        }
        request.follow_trail();
        if self.config.untrusted {
            request = request.untrusted();
        }
        let (flow, at_home) = (request.flow, self.is_home(&request));
        let slot = self.add_fetch(purpose, request);
        let fetch = &mut self.fetches[slot];
        (fetch.at_home, fetch.fresh) = (at_home, true);
        self.sites[fetch.site].supply.fresh += 1;
        fetch.stop_at = fetch.request.stop_after.map(|time| self.now.mono + time);
        if let Some(stop_at) = fetch.stop_at {
            self.timers.insert((stop_at, Timer::Stop(slot)));
        }
        fetch.deadline = fetch.request.deadline.map(|time| self.now.mono + time);
        if let Some(deadline) = fetch.deadline {
            self.timers.insert((deadline, Timer::Deadline(slot)));
        }
        self.fetches[slot].track = self.join_flow(flow);
        self.route(slot);
        Ok(())
    }

    pub(super) fn add_fetch(&mut self, purpose: Purpose, request: Request) -> Slot {
        let (site, origin, settings) = self.locate(&request.url, &request);
        self.fetches.insert(Fetch::new(purpose, request, (site, origin), settings))
    }

    /// Finds where a hop to `url` belongs, and counts it in there.
    fn locate(&mut self, url: &Url, request: &Request) -> (SiteKey, OriginKey, Arc<Settings>) {
        let agent = self.own_agent(url, request);
        let mut origin = self.sites.origin(&self.config, url, agent.as_ref(), false);
        let key = self.sites[origin].site;
        self.touch(key);
        let site = &mut self.sites[key];
        site.fetches += 1;
        let settings = match &request.settings {
            Some(own) => Arc::new(own.over(&site.profile.settings)),
            None => site.profile.settings.clone(),
        };
        if settings.insecure == Some(true) {
            origin = self.sites.origin(&self.config, url, agent.as_ref(), true);
        }
        (key, origin, settings)
    }

    /// Counts a fetch out of its present site.
    fn depart(&mut self, slot: Slot) {
        self.spend_freshness(slot);
        let site = self.fetches[slot].site;
        self.sites[site].fetches -= 1;
        self.touch(site);
    }

    /// Sets a fetch on another hop, without routing it yet.
    pub(super) fn move_to(&mut self, slot: Slot, hop: Hop) {
        self.leave(slot);
        self.depart(slot);
        let request = self.fetches[slot].request.clone();
        let (site, origin, settings) = self.locate(&hop.url, &request);
        let fetch = &mut self.fetches[slot];
        (fetch.hop, fetch.site, fetch.origin, fetch.settings) = (hop, site, origin, settings);
        fetch.auth = super::auth::Progress::default();
        (fetch.tries.stale_repeat, fetch.tries.repeats, fetch.allowed_until) = (false, 0, None);
    }

    /// Starts a hop: to the cache if that may answer, or else to the network.
    pub(super) fn route(&mut self, slot: Slot) {
        let fetch = &self.fetches[slot];
        if !fetch.hop.reach.allows_name(&fetch.hop.url) {
            let host = crate::site_name(&fetch.hop.url);
            let message = if fetch.request.anonymous && fetch.request.reach == Reach::PublicOnly {
                format!("an untrusted URL leads to the private address {host}; it is left alone")
            } else {
                format!(
                    "a public server pointed at the private address {host}; allow private addresses if you trust it"
                )
            };
            self.fail(slot, Failure::new(FailureKind::PrivateAddress, message));
        } else if !self.consults_cache(slot) {
            self.route_to_network(slot);
        }
    }

    /// Queues a hop that the cache has not answered, if robots.txt allows it.
    pub(super) fn route_to_network(&mut self, slot: Slot) {
        // One that has had a turn is nearer its end, and has waited longer, than those that have not.
        let fetch = &self.fetches[slot];
        self.queue(slot, !fetch.fresh || fetch.request.urgent);
    }

    /// Puts a fetch back at the front of its queue, to send the same hop once more.
    pub(super) fn route_again(&mut self, slot: Slot) {
        self.queue(slot, true);
    }

    fn queue(&mut self, slot: Slot, at_front: bool) {
        if let Some(failure) = self.reason_to_stop(slot) {
            return self.fail(slot, failure);
        } else if self.fetches[slot].has_spent_upload() {
            return self.fail(slot, super::upload::spent());
        }
        self.hold_hits_back(slot);
        if self.passes_robots(slot) {
            let ticket = self.enter(slot, State::Queued);
            let site = self.fetches[slot].site;
            let queue = &mut self.sites[site].queue;
            if at_front {
                // The next answer is taken for the probe's, so nothing may pass it.
                let first = queue.front().and_then(|&first| self.fetches.holder(first));
                let is_probe = first.is_some_and(|first| first.purpose == Purpose::Probe);
                queue.insert(is_probe.into(), ticket)
            } else {
                queue.push_back(ticket)
            }
            self.touch(site);
        }
    }

    /// Whether the fetch at the front of a queue should wait there. If not, it is moved on.
    pub(super) fn may_stay_queued(&mut self, slot: Slot) -> bool {
        self.note_other_login(slot);
        if self.parks(slot) {
            return false;
        } else if self.is_needless(slot) {
            self.retire(slot);
        } else if self.was_cached_meanwhile(slot) {
            self.route(slot);
        } else if let Some(failure) = self.reason_not_to_wait(slot) {
            self.fail(slot, failure);
        } else if self.has_outdated_rules(slot) {
            self.route_again(slot);
        } else {
            return !self.stands_aside(slot);
        }
        false
    }

    /// Whether a probe or check has been overtaken by events.
    fn is_needless(&self, slot: Slot) -> bool {
        let fetch = &self.fetches[slot];
        let site = &self.sites[fetch.site];
        match fetch.purpose {
            Purpose::Probe => {
                site.health.is_up() || (site.fetches == 1 && site.unexplained.is_empty())
            }
            Purpose::Check => !self.network.is_troubled(),
            _ => false,
        }
    }

    fn reason_not_to_wait(&self, slot: Slot) -> Option<Failure> {
        let fetch = &self.fetches[slot];
        let site = &self.sites[fetch.site];
        let origin_down = || self.sites[fetch.origin].health.as_ref()?.down(self.now);
        let down =
            self.site_down(fetch.site).or_else(origin_down).or_else(|| self.address_deferral(slot));
        if let Some(failure) = down.or_else(|| self.network.deferral(fetch, self.now.mono)) {
            return Some(failure);
        }
        let is_delayed =
            !site.crawl_delay.is_zero() && self.pauses(slot).host.1 == Wait::CrawlDelay;
        let delayed = site.pace.last_answer().filter(|_| is_delayed);
        let imposed = delayed
            .map(|answer| (answer + site.crawl_delay, Wait::CrawlDelay))
            .into_iter()
            .fold(self.sites[site.budget].held(), Ord::max);
        self.deferral(slot, imposed)
    }

    pub(super) fn cancel(&mut self, id: RequestId) {
        if let Some(slot) = self.fetches.slot_of(id) {
            self.fail(slot, Failure::new(FailureKind::Cancelled, "cancelled"));
        }
    }

    pub(super) fn fail(&mut self, slot: Slot, failure: Failure) {
        if !self.falls_back(slot, &failure) {
            self.finish(slot, Err(failure));
        }
    }

    /// Ends a fetch, whatever its state.
    pub(super) fn finish(&mut self, slot: Slot, mut result: Result<Response, Failure>) {
        self.report_hits(slot);
        let mut fetch = self.retire(slot);
        match fetch.purpose {
            Purpose::RobotsTxt(origin) => return self.on_robots_txt(origin, &fetch, result),
            Purpose::Issuer => return self.on_issuer(&fetch, result),
            Purpose::Probe | Purpose::Check => return,
            Purpose::Page(_) | Purpose::Rules(_) => {}
        }
        let response = match &mut result {
            Ok(response) => Some(response),
            Err(failure) => failure.response.as_deref_mut(),
        };
        if let Some(response) = response {
            response.reach = self.reach_after(&fetch.hop, response);
            response.follows_prompt =
                self.sites[fetch.origin].logins.as_ref().is_some_and(|it| it.has_supplied());
        }
        if fetch.settings.error_body != Some(true)
            && let Err(Failure { response: Some(response), .. }) = &mut result
        {
            response.body = bytes::Bytes::new();
        }
        if let Ok(page) = &result
            && (page.status.is_success() || page.status == 304)
        {
            self.note_known_page(&mut fetch, page.source);
        }
        let tally = &mut self.sites[fetch.site].tally;
        *(if result.is_ok() { &mut tally.succeeded } else { &mut tally.failed }) += 1;
        let (started, pause) = fetch.started.unwrap_or((self.now, Duration::ZERO));
        let outcome = Outcome {
            result,
            url: fetch.hop.url,
            tries: fetch.tries.made(),
            started: started.wall,
            pause,
            elapsed: self.now.mono - started.mono,
            may_have_acted: fetch.tries.may_have_acted,
            may_have_lost_answer: fetch.tries.may_have_lost_answer,
        };
        self.announce(fetch.purpose, &fetch.request, outcome, fetch.settings.log != Some(false));
    }

    /// The reach of the URLs that `response` to `hop` supplies. It never widens.
    pub(super) fn reach_after(&self, hop: &Hop, response: &Response) -> Reach {
        self.config.reach(response.reach).max(hop.reach)
    }

    /// Takes a fetch out of the door, with all that it holds.
    pub(super) fn retire(&mut self, slot: Slot) -> Fetch {
        if let State::Flying(permit) = self.fetches[slot].state {
            self.abandon(permit);
        }
        let state = self.leave(slot);
        if matches!(&state, State::Storing(storing) if storing.has_open_sink()) {
            self.sink(slot, crate::Sink::Abort);
        }
        self.drop_second_ask(slot);
        self.release_hits(slot);
        self.drop_copy(slot);
        self.unwatch_cache(slot);
        self.settle_cookies(slot, false);
        self.depart(slot);
        let fetch = self.fetches.remove(slot);
        if let Some(deadline) = fetch.deadline {
            self.timers.remove(&(deadline, Timer::Deadline(slot)));
        }
        if let Some(stop_at) = fetch.stop_at {
            self.timers.remove(&(stop_at, Timer::Stop(slot)));
        }
        match fetch.purpose {
            Purpose::Page(_) | Purpose::Rules(_) => self.leave_flow(fetch.request.flow),
            Purpose::Check => self.note_check_ended(),
            Purpose::RobotsTxt(_) | Purpose::Issuer | Purpose::Probe => {}
        }
        match state {
            State::AwaitingRobots => self.drop_unwanted_robots_txt(fetch.origin),
            State::AwaitingIssuer(url, reach) => self.drop_unwanted_issuer(&(url, reach)),
            _ => {}
        }
        fetch
    }

    fn announce(&mut self, purpose: Purpose, request: &Request, outcome: Outcome, logged: bool) {
        let flow = request.flow;
        if let Err(failure) = &outcome.result
            && !matches!(failure.kind, FailureKind::Stopped | FailureKind::Cancelled)
        {
            self.last_failure = Some(failure.summary());
            if matches!(purpose, Purpose::Page(_)) {
                self.note_final_failure(flow);
            }
            if logged {
                self.log(purpose.id(), log::Level::Info, |secrets| log::Entry::GaveUp {
                    url: secrets.url(&outcome.url),
                    first_url: (request.url != outcome.url).then(|| secrets.url(&request.url)),
                    method: request.method.clone(),
                    has_extras: request.has_extras(),
                    outcome: failure.summary(),
                });
            }
        }
        match (purpose, outcome) {
            (Purpose::Page(id), outcome) => self.report(flow, Report::Finished(id, outcome)),
            (Purpose::Rules(id), Outcome { result, .. }) => {
                let parse = |file: Response| Rules::parse(&file.body, &self.config.robots_agent);
                self.report(flow, Report::Rules(id, result.map(parse).map(Arc::new)))
            }
            _ => {}
        }
    }
}

pub(super) fn check(request: &Request) -> Result<(), Failure> {
    check_url(&request.url)?;
    let nameless = |value| super::headers::agent_in(value).is_none();
    if request.method == Method::CONNECT {
        Err(invalid("CONNECT fetches nothing; to go through a proxy, name it in the settings"))
    } else if request.upload.is_some() && !request.body.is_empty() {
        Err(invalid("the request has both a body and an upload"))
    } else if request.headers.len() > MAX_HEADERS {
        Err(invalid(format!("the request has over {MAX_HEADERS} headers")))
    } else if request.headers.get(http::header::USER_AGENT).is_some_and(nameless) {
        Err(invalid(crate::ConfigError::UserAgent.to_string()))
    } else {
        Ok(())
    }
}

/// Takes from a URL what is never sent as part of it.
pub(crate) fn strip(url: &mut Url) {
    // These fail only for URLs without a host, which have neither.
    let _ = (url.set_password(None), url.set_username(""));
    url.set_fragment(None);
}

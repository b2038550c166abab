//! Telling an outage of our own network from sites that are down, and waiting it out.
//!
//! ```text
//!     a site cannot be reached           many cannot, nor those that answered last
//! Up --------------------------> Doubt -------------------------------------------> Down
//!  ^                               |                                                  |
//!  +---- any answer, or time ------+------------ any answer, or no work left ---------+
//! ```
//!
//! In doubt, a site that failed gets no further request, and its failure is not counted yet. In an
//! outage no failure is counted, and two requests go now and then to see whether it is over.

use std::collections::{BTreeSet, VecDeque};
use std::net::IpAddr;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use http::Method;
use url::Url;

use super::fetch::{Fetch, Purpose, Slot, State};
use super::health::Unexplained;
use super::retry::Prospect;
use super::site::SiteKey;
use super::{Politeness, Timer};
use crate::{Cause, Failure, FailureKind, Moment, Reach, Request, Settings, Ticket, cache};

/// How many sites must fail together, at first.
const MANY: usize = 8;
/// How many of the sites that answered last are remembered, and so asked.
const LANDMARKS: usize = 3;
/// A doubt is looked into this often. Most are ended sooner, by some other site's answer.
const TICK: Duration = Duration::from_secs(1);
/// A doubt ends after this long if too few sites have failed.
const SHORT_DOUBT: Duration = Duration::from_secs(5);
/// It ends after this long in any case.
const LONGEST_DOUBT: Duration = Duration::from_secs(120);
/// The time that a landmark has to answer, and the longest between two probes of an outage.
const PATIENCE: Duration = Duration::from_secs(10);

/// The least that is waited for an outage which may well be the sites' own.
const BRIDGE: Duration = Duration::from_secs(15);

#[derive(Debug, Default)]
pub(super) struct Network {
    /// The sites that answered last, the latest first.
    landmarks: VecDeque<Landmark>,
    /// How many sites failed together when the landmarks last showed that the network was up.
    dead_together: usize,
    /// An outage has outlasted its evidence, and no site has answered since.
    is_disbelieved: bool,
    trouble: Option<Box<Trouble>>,
    /// The requests to landmarks that have not ended. One may outlive the trouble that it was for.
    checks: usize,
}

#[derive(Debug)]
struct Landmark {
    site: SiteKey,
    peer: Option<IpAddr>,
    url: Arc<Url>,
    reach: Reach,
    settings: Option<Arc<Settings>>,
}

#[derive(Debug)]
struct Trouble {
    since: Moment,
    timer: Moment,
    cause: String,
    evidence: Evidence,
    phase: Phase,
}

/// How the tries of a trouble have failed.
#[derive(Debug, Default)]
struct Evidence {
    refused: usize,
    no_route: usize,
    other: usize,
}

impl Evidence {
    fn note(&mut self, cause: Cause) {
        *match cause {
            Cause::Refused => &mut self.refused,
            Cause::NoRoute => &mut self.no_route,
            _ => &mut self.other,
        } += 1;
    }

    /// How long it is worth waiting on this, unless it shows our network to be down. Refused
    /// connections have come back through it. Where no site has ever answered, a resolver that is cut
    /// off says the same as one whose names are broken, but the more `sites` fail the less likely that is.
    fn worth(&self, has_landmark: bool, sites: usize, backoff: Duration) -> Option<Duration> {
        let sites = u32::try_from(sites).unwrap_or(u32::MAX);
        match self.refused > self.no_route + self.other {
            true => Some(BRIDGE),
            false if has_landmark || self.no_route > 0 => None,
            false => Some(backoff.saturating_mul(sites).max(BRIDGE)),
        }
    }
}

#[derive(Debug)]
enum Phase {
    Doubt {
        failed: BTreeSet<SiteKey>,
        waiting: Vec<Ticket>,
        /// Once the landmarks are asked, how many more must fail.
        proofs_left: Option<usize>,
    },
    Down {
        /// The permits that may be made before the timer.
        allowance: u8,
        gap: Duration,
    },
}

impl Network {
    /// Whether a permit may be made at all.
    pub fn is_open(&self) -> bool {
        !matches!(self.phase(), Some(Phase::Down { allowance: 0, .. }))
    }

    /// Whether this site's last failure has yet to be explained.
    pub fn doubts(&self, site: SiteKey) -> bool {
        matches!(self.phase(), Some(Phase::Doubt { failed, .. }) if failed.contains(&site))
    }

    pub fn is_troubled(&self) -> bool {
        self.trouble.is_some()
    }

    pub fn timer(&self) -> Option<Moment> {
        self.trouble.as_ref().map(|trouble| trouble.timer)
    }

    pub fn checks(&self) -> usize {
        self.checks
    }

    /// During an outage, when it is probed next.
    pub fn next_probe(&self) -> Option<Moment> {
        self.outage().map(|trouble| trouble.timer)
    }

    pub fn take(&mut self) {
        if let Some(Trouble { phase: Phase::Down { allowance, .. }, .. }) =
            self.trouble.as_deref_mut()
        {
            *allowance = allowance.saturating_sub(1);
        }
    }

    /// The failure for a fetch that would have to wait out more of an outage than it may.
    pub fn deferral(&self, fetch: &Fetch, now: Moment) -> Option<Failure> {
        let outage =
            self.outage().filter(|outage| now - outage.since > fetch.settings.max_wait())?;
        let (time, cause) = ((now - outage.since).as_secs(), &outage.cause);
        let message =
            format!("our network has been down for {time} s ({cause}); try again when it is back");
        (fetch.purpose != Purpose::Check).then(|| Failure::new(FailureKind::Deferred, message))
    }

    fn phase(&self) -> Option<&Phase> {
        self.trouble.as_ref().map(|trouble| &trouble.phase)
    }

    fn outage(&self) -> Option<&Trouble> {
        self.trouble.as_deref().filter(|trouble| matches!(trouble.phase, Phase::Down { .. }))
    }

    /// A list may have a long run of dead sites, and each false alarm costs the landmarks a request.
    fn many(&self) -> usize {
        MANY.max(2 * self.dead_together)
    }
}

impl Politeness {
    /// Notes the site of a fetch that has had an answer.
    pub(super) fn note_landmark(&mut self, slot: Slot, peer: Option<IpAddr>) {
        let (fetch, landmarks) = (&self.fetches[slot], &mut self.network.landmarks);
        if fetch.purpose == Purpose::Check {
            return;
        }
        (self.network.dead_together, self.network.is_disbelieved) = (0, false);
        if landmarks.iter().all(|landmark| landmark.site != fetch.site) {
            // Sites on one server fail together, so they make way for each other first.
            if landmarks.len() == LANDMARKS {
                let neighbour = landmarks.iter().rposition(|landmark| landmark.peer == peer);
                landmarks.remove(neighbour.unwrap_or(LANDMARKS - 1));
            }
            landmarks.push_front(Landmark {
                site: fetch.site,
                peer,
                url: fetch.hop.url.clone(),
                reach: fetch.hop.reach,
                settings: fetch.request.settings.clone(),
            });
        }
    }

    /// Notes a site that answered an earlier run, while too few have answered this one.
    pub(super) fn note_old_landmark(&mut self, site: SiteKey, request: &Request) {
        let landmarks = &mut self.network.landmarks;
        if landmarks.len() < LANDMARKS && landmarks.iter().all(|landmark| landmark.site != site) {
            let (url, settings) = (request.url.clone(), request.settings.clone());
            landmarks.push_back(Landmark { site, peer: None, url, reach: request.reach, settings });
        }
    }

    /// Bytes have come, so the network is up.
    pub(super) fn note_network_up(&mut self) {
        let Some(trouble) = self.network.trouble.as_deref() else { return };
        match &trouble.phase {
            Phase::Doubt { failed, proofs_left: Some(_), .. } => {
                self.network.dead_together = failed.len()
            }
            Phase::Doubt { .. } => {}
            Phase::Down { .. } => {
                let time = (self.now.mono - trouble.since).as_secs();
                self.notice(format!("the network is back after {time} s"));
            }
        }
        self.end_trouble();
    }

    fn end_trouble(&mut self) {
        let Some(trouble) = self.network.trouble.take() else { return };
        self.timers.remove(&(trouble.timer, Timer::Network));
        if let Phase::Doubt { failed, waiting, .. } = trouble.phase {
            self.end_doubt(&failed, waiting, Self::count_broken_try);
        }
    }

    fn end_doubt(
        &mut self,
        failed: &BTreeSet<SiteKey>,
        waiting: Vec<Ticket>,
        go_on: fn(&mut Self, Slot, Failure, Prospect),
    ) {
        for ticket in waiting {
            if self.fetches.holder(ticket).is_some()
                && let State::Unexplained(what) = self.leave(ticket.slot)
                && let Unexplained::Unreached(failure, prospect) = *what
            {
                go_on(self, ticket.slot, failure, prospect);
            }
        }
        // A site whose requests were all cancelled meanwhile may have been forgotten.
        for &site in failed {
            if self.sites.contains(site) {
                self.touch(site);
            }
        }
    }

    /// Deals with a try that broke in a way that an outage would explain.
    pub(super) fn on_unreached(
        &mut self,
        slot: Slot,
        cause: Cause,
        failure: Failure,
        prospect: Prospect,
    ) {
        let (fetch, now) = (&self.fetches[slot], self.now.mono);
        if let Some(trouble) = &mut self.network.trouble {
            trouble.evidence.note(cause);
        }
        if fetch.purpose == Purpose::Check {
            return self.on_landmark_unreached(slot);
        } else if self.network.outage().is_some() {
            return self.forgive(slot, failure, prospect);
        }
        // With no landmark, only our own machine's word tells an outage from a list of dead sites.
        let is_telling = !self.network.landmarks.is_empty() || cause == Cause::Lookup;
        let may_be_ours = cause == Cause::NoRoute || (is_telling && !self.network.is_disbelieved);
        let may_be_many = self.network.is_troubled() || self.sites.busy() >= self.network.many();
        if !may_be_ours || !may_be_many || self.reason_to_stop(slot).is_some() {
            return self.count_broken_try(slot, failure, prospect);
        }
        let (site, cause) = (fetch.site, failure.message.clone());
        let ticket = self
            .enter(slot, State::Unexplained(Box::new(Unexplained::Unreached(failure, prospect))));
        let trouble = self.network.trouble.get_or_insert_with(|| {
            self.timers.insert((now + TICK, Timer::Network));
            let phase =
                Phase::Doubt { failed: BTreeSet::new(), waiting: Vec::new(), proofs_left: None };
            Box::new(Trouble {
                since: now,
                timer: now + TICK,
                cause,
                evidence: Evidence::default(),
                phase,
            })
        });
        if let Phase::Doubt { failed, waiting, .. } = &mut trouble.phase {
            failed.insert(site);
            waiting.push(ticket);
        }
    }

    /// Has a fetch try again at no cost, if it safely can.
    fn forgive(&mut self, slot: Slot, failure: Failure, prospect: Prospect) {
        let fetch = &mut self.fetches[slot];
        if fetch.may_retry(&prospect) {
            (fetch.tries.under_way, fetch.tries.stale_repeat) = (false, false);
            fetch.tries.may_have_lost_answer |= prospect.acted;
            self.route_again(slot);
        } else {
            self.setback(slot, failure.passing_if(true), prospect);
        }
    }

    fn on_landmark_unreached(&mut self, slot: Slot) {
        if let Some(Trouble { phase: Phase::Doubt { proofs_left: Some(left), .. }, .. }) =
            self.network.trouble.as_deref_mut()
        {
            *left = left.saturating_sub(1);
            if *left == 0 {
                self.begin_outage_of_network();
            }
        }
        self.retire(slot);
    }

    pub(super) fn note_check_ended(&mut self) {
        self.network.checks -= 1;
    }

    /// How long the present trouble is waited for, if that is less than any request would wait.
    fn worth_of_trouble(&self) -> Option<Duration> {
        let (network, defaults) = (&self.network, &self.config.defaults);
        let evidence = &network.trouble.as_ref()?.evidence;
        let worth =
            evidence.worth(!network.landmarks.is_empty(), self.sites.busy(), defaults.backoff(1));
        worth.filter(|worth| *worth < defaults.max_wait())
    }

    fn begin_outage_of_network(&mut self) {
        let longest = self.worth_of_trouble().unwrap_or(self.config.defaults.max_wait());
        let Some(trouble) = &mut self.network.trouble else { return };
        let down = Phase::Down { allowance: 0, gap: TICK };
        let Phase::Doubt { failed, waiting, .. } = std::mem::replace(&mut trouble.phase, down)
        else {
            return;
        };
        let message = format!(
            "{} sites have failed together and none answers ({}), so our own network seems to be down; \
             no tries are spent, and the work goes on when it is back, within {} s",
            failed.len(),
            trouble.cause,
            longest.as_secs(),
        );
        self.warn(message);
        self.end_doubt(&failed, waiting, Self::forgive);
    }

    pub(super) fn on_network_timer(&mut self) {
        if let (Some(outage), Some(worth)) = (self.network.outage(), self.worth_of_trouble())
            && self.now.mono - outage.since >= worth
        {
            self.notice(
                "nothing shows that our own network is down, so each site's failures count again"
                    .to_owned(),
            );
            self.network.is_disbelieved = true;
            return self.end_trouble();
        }
        let (now, many, landmarks) =
            (self.now.mono, self.network.many(), self.network.landmarks.len());
        let Some(trouble) = &mut self.network.trouble else { return };
        let age = now - trouble.since;
        let mut checks = 0;
        trouble.timer = now + TICK;
        match &mut trouble.phase {
            _ if self.fetches.unfinished() == 0 && self.backlogs.is_empty() => {
                return self.end_trouble();
            }
            Phase::Down { allowance, gap } => {
                (*allowance, *gap) = (2, (*gap * 2).min(PATIENCE));
                trouble.timer = now + *gap;
                checks = usize::from(self.network.checks == 0).min(landmarks);
                self.network.landmarks.rotate_left(checks);
                // Some may have waited as long as they will.
                for site in Vec::from_iter(
                    self.sites.keys().filter(|&site| !self.sites[site].queue.is_empty()),
                ) {
                    self.touch(site);
                }
            }
            Phase::Doubt { proofs_left: Some(_), .. }
                if self.network.checks > 0 && age < LONGEST_DOUBT => {}
            Phase::Doubt { failed, proofs_left: None, .. }
                if failed.len() < many && age < SHORT_DOUBT => {}
            Phase::Doubt { failed, proofs_left: proofs_left @ None, .. }
                if failed.len() >= many =>
            {
                (*proofs_left, checks) = (Some(landmarks.min(2)), landmarks);
                if landmarks == 0 {
                    self.begin_outage_of_network();
                }
            }
            Phase::Doubt { .. } => return self.end_trouble(),
        }
        if let Some(trouble) = &self.network.trouble {
            self.timers.insert((trouble.timer, Timer::Network));
        }
        for place in 0..checks {
            self.check_landmark(place);
        }
    }

    /// Asks a site that has answered for the least that it can give, on a new connection.
    fn check_landmark(&mut self, place: usize) {
        let Landmark { url, reach, settings, .. } = &self.network.landmarks[place];
        let settings = Settings {
            robots: Some(false),
            max_tries: Some(NonZeroU32::MIN),
            max_redirects: Some(0),
            max_wait: Some(PATIENCE),
            timeout: Some(PATIENCE),
            keep_alive: Some(false),
            cache: Some(cache::Mode::Off),
            ..settings.as_deref().cloned().unwrap_or_default()
        };
        let request = Request::new(Method::HEAD, super::robots::address(url)).with(settings);
        let slot =
            self.add_fetch(Purpose::Check, Request { reach: *reach, anonymous: true, ..request });
        self.network.checks += 1;
        let site = self.fetches[slot].site;
        self.route_again(slot);
        self.hurry(site);
    }
}

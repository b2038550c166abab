//! Whether a site, or one origin of it, is to be left alone for a while.
//!
//! ```text
//!      three refusals in a row             its probes fail             the fourth rest's probes fail
//! Up ---------------------------> Asking -------------------> Resting -------------------------------> Down
//!  \                                                           ^   ^                                     |
//!   +------------------ five requests in a row fail -----------+   +------ one more probe, later --------+
//! ```
//!
//! Any good answer leads back to `Up`. While a site is not up, it gets one request at a time.

use std::fmt::Display;

use crate::door::PermitId;
use crate::door::budget::Turn;
use crate::{Failure, FailureKind, Moment, Now, Settings, Wait};

/// The number of different requests that must fail in a row before a site is rested.
const FAILURES_TO_REST: usize = 5;
/// The number that must be refused in a row before a ban is suspected.
const REFUSALS_TO_ASK: usize = 3;
/// The same, after a suspicion has proved wrong.
const REFUSALS_TO_ASK_AGAIN: usize = 8;
/// The probes that ask whether it is a ban, if no page is known to have worked.
const BLIND_PROBES: u32 = 6;
/// The challenges in a row that a program is trusted to answer. It may have sent many requests at once.
const CHALLENGES_TO_ANSWER: u8 = 100;
/// The number of rests, each as long as that step of the back-off.
const RESTS: u32 = 4;
/// Probes that are redirected cost more than one request. Past this many, the next failure is the last.
const MOST_REQUESTS: usize = 22;

/// What is wrong with an answer, as far as its whole site is concerned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::door) enum Trouble {
    Failure,
    Refusal,
}

/// One request's trouble.
pub(in crate::door) struct Incident<'a> {
    pub trouble: Trouble,
    /// The birth of its fetch.
    pub fetch: u64,
    pub cause: &'a dyn Display,
    /// The wait that the server named.
    pub retry_after: Option<Moment>,
    /// Whether a page is known to have worked, with which to probe.
    pub has_known_page: bool,
    /// For a 401 or a sign-in page, a digest of the login that it refused. No rest makes a wrong one right.
    pub login: Option<u64>,
}

/// What an [`Incident`] has led to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::door) enum Change {
    None,
    /// One request at a time.
    Restrained,
    /// A further rest has begun.
    Rested,
    /// Refusals have proved to be a ban.
    Banned,
}

#[derive(Debug, Default)]
pub(in crate::door) struct Health {
    /// The fetches that have failed, and those that were refused, since the last good answer.
    failed: Vec<u64>,
    refused: Vec<u64>,
    /// A run of refusals has proved to be no ban.
    has_forbidden_pages: bool,
    /// The password challenges that have gone to a program since a request was served.
    pub challenges: u8,
    /// The serial at which the latest request that it served was sent. That answer vouches for all
    /// that was heard before.
    pub vouched: u64,
    /// The serial at which a ban was last found to be over.
    pub lifted: u64,
    rest: Option<Box<Rest>>,
}

#[derive(Debug)]
struct Rest {
    trouble: Trouble,
    until: Moment,
    /// Which rest this is, from 1. It is 0 while asking whether there is a ban.
    number: u32,
    /// The probes that must fail before the next rest.
    probes_left: u32,
    /// The probes so far.
    picked: u32,
    /// The next probe has been put at the front of the queue.
    has_probe: bool,
    /// The fetch that was sent last, and its permit until that has ended.
    last_fetch: Option<u64>,
    in_flight: Option<PermitId>,
    requests: usize,
    cause: String,
    login: Option<u64>,
}

/// Which request should probe a site next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::door) enum Probe {
    /// A page that has worked before.
    KnownPage,
    /// One of its queue; each number stands for another place.
    Queued(u32),
}

impl Health {
    pub fn turn(&self) -> Turn {
        match &self.rest {
            None => Turn::FREE,
            Some(rest) if rest.in_flight.is_some() => Turn::Blocked,
            Some(rest) => Turn::At(rest.until, Wait::Rest),
        }
    }

    /// Whether anything has gone wrong since the last good answer.
    pub fn is_troubled(&self) -> bool {
        !self.failed.is_empty() || !self.refused.is_empty() || self.rest.is_some()
    }

    pub fn is_up(&self) -> bool {
        self.rest.is_none()
    }

    pub fn is_asking(&self) -> bool {
        self.rest.as_ref().is_some_and(|rest| rest.number == 0)
    }

    /// Whether its refusals have proved to be a ban.
    pub fn is_banned(&self) -> bool {
        self.rest.as_ref().is_some_and(|rest| rest.trouble == Trouble::Refusal && rest.number > 0)
    }

    /// The login for which it was given up.
    pub fn refused_login(&self) -> Option<u64> {
        self.rest.as_ref()?.login
    }

    pub fn rested_at(&self) -> Moment {
        self.rest.as_ref().map_or(Moment::START, |rest| rest.until)
    }

    /// The failure for any request, while it is down.
    pub fn down(&self, now: Now) -> Option<Failure> {
        let rest =
            self.rest.as_ref().filter(|rest| rest.number > RESTS && now.mono < rest.until)?;
        let cause = &rest.cause;
        let failure = match rest.trouble {
            _ if rest.login.is_some() => {
                let answer = cause.trim_start_matches("HTTP ");
                let message = format!(
                    "the site answers {answer} wherever we try, so it is left alone; \
                    give it a key, password or session that is right and still valid"
                );
                return Some(Failure::new(FailureKind::Login, message));
            }
            Trouble::Failure => Failure::new(
                FailureKind::SiteDown,
                format!("the site kept failing after {RESTS} rests ({cause}); try again later"),
            ),
            Trouble::Refusal => Failure::new(
                FailureKind::Blocked,
                format!(
                    "the site refuses all our requests, also after rests ({cause}), so it is left alone; \
                 try again later with a longer pause, or ask its owner for access"
                ),
            ),
        };
        Some(Failure { retry_at: Some(now.wall_at(rest.until)), ..failure })
    }

    pub fn take(&mut self, permit: PermitId, fetch: u64) {
        if let Some(rest) = &mut self.rest {
            (rest.in_flight, rest.last_fetch) = (Some(permit), Some(fetch));
            rest.requests += 1;
        }
    }

    pub fn release(&mut self, permit: PermitId) {
        if let Some(rest) = &mut self.rest {
            rest.in_flight.take_if(|probe| *probe == permit);
        }
    }

    /// The probe to put at the front of the queue, if it is time for one. A known page asks first.
    /// After a rest it asks last, since a site that allows few requests should spend them on new ones.
    pub fn next_probe(
        &mut self,
        now: Moment,
        has_known_page: bool,
        has_queue: bool,
    ) -> Option<Probe> {
        let rest = self.rest.as_mut().filter(|rest| !rest.has_probe)?;
        let may_repeat = has_known_page && rest.trouble == Trouble::Refusal;
        let probe = match (has_queue, rest.trouble) {
            _ if rest.until > now && (has_queue || rest.number > RESTS) => return None,
            _ if may_repeat && (rest.probes_left == 1 || !has_queue) => Probe::KnownPage,
            (true, Trouble::Failure) => Probe::Queued(0),
            (true, Trouble::Refusal) => Probe::Queued(rest.picked),
            (false, _) => return None,
        };
        rest.has_probe = true;
        rest.picked += u32::from(probe != Probe::KnownPage);
        Some(probe)
    }

    /// Whether one more password challenge may be left to a program without counting as a refusal.
    pub fn excuses_challenge(&mut self) -> bool {
        self.challenges = self.challenges.saturating_add(1);
        self.challenges <= CHALLENGES_TO_ANSWER
    }

    /// A good answer has come.
    pub fn recover(&mut self) {
        self.has_forbidden_pages |= self.is_asking();
        self.failed.clear();
        self.refused.clear();
        self.rest = None;
    }

    /// An answer has come that shows the site to be running, but not that it will serve us.
    pub fn show_life(&mut self) {
        self.failed.clear();
        self.rest.take_if(|rest| rest.trouble == Trouble::Failure);
    }

    /// Asks whether the refusals so far are a ban, though they are few, since no more work is coming.
    pub fn ask_now(&mut self, cause: &dyn Display, now: Moment) {
        self.rest
            .get_or_insert_with(|| Rest::new(Trouble::Refusal, cause, now, self.refused.len()));
    }

    /// Counts another fetch among the refused, after the event.
    pub fn count_refused(&mut self, fetch: u64) {
        if self.rest.is_none() && !self.refused.contains(&fetch) {
            self.refused.push(fetch);
        }
    }

    pub fn suffer(&mut self, incident: &Incident, settings: &Settings, now: Moment) -> Change {
        let Incident { trouble, fetch, cause, has_known_page, .. } = *incident;
        let Some(rest) = &mut self.rest else {
            let (row, enough) = match trouble {
                Trouble::Failure => (&mut self.failed, FAILURES_TO_REST),
                Trouble::Refusal if self.has_forbidden_pages => {
                    (&mut self.refused, REFUSALS_TO_ASK_AGAIN)
                }
                Trouble::Refusal => (&mut self.refused, REFUSALS_TO_ASK),
            };
            if !row.contains(&fetch) {
                row.push(fetch);
            }
            if row.len() < enough {
                return Change::None;
            }
            let rest = self.rest.insert(Rest::new(trouble, cause, now, row.len()));
            match trouble {
                Trouble::Failure => rest.begin_next(incident, settings, now),
                Trouble::Refusal if !has_known_page => rest.probes_left = BLIND_PROBES,
                Trouble::Refusal => {}
            }
            return Change::Restrained;
        };
        // Any other was already in flight when the rest began.
        if rest.last_fetch.take_if(|probe| *probe == fetch).is_none() {
            return Change::None;
        }
        let was_banned = rest.trouble == Trouble::Refusal && rest.number > 0;
        let is_back = (rest.trouble, trouble) == (Trouble::Failure, Trouble::Refusal);
        (rest.trouble, rest.cause, rest.has_probe) = (trouble, cause.to_string(), false);
        if is_back && has_known_page && rest.requests < MOST_REQUESTS {
            // The site answers again, and that one page may be forbidden in its own right.
            (rest.number, rest.probes_left, rest.until) = (0, 1, now);
            return Change::Restrained;
        }
        rest.probes_left -= 1;
        let rests = rest.probes_left == 0 || rest.requests >= MOST_REQUESTS;
        if rests {
            rest.begin_next(incident, settings, now);
        }
        match rests {
            _ if self.is_banned() && !was_banned => Change::Banned,
            true => Change::Rested,
            false => Change::Restrained,
        }
    }
}

impl Rest {
    fn new(trouble: Trouble, cause: &dyn Display, now: Moment, requests: usize) -> Box<Self> {
        Box::new(Self {
            trouble,
            until: now,
            number: 0,
            probes_left: 1,
            picked: 0,
            has_probe: false,
            last_fetch: None,
            in_flight: None,
            requests,
            cause: cause.to_string(),
            login: None,
        })
    }

    fn begin_next(&mut self, incident: &Incident, settings: &Settings, now: Moment) {
        let is_last = self.requests >= MOST_REQUESTS || incident.login.is_some();
        (self.number, self.login) =
            (if is_last { RESTS + 1 } else { self.number + 1 }, incident.login);
        // A page from the queue may be forbidden in its own right, so a known one is asked as well.
        let asks_twice = self.trouble == Trouble::Refusal && incident.has_known_page;
        self.probes_left = 1 + u32::from(asks_twice);
        self.until = match incident.retry_after {
            _ if self.number > RESTS => now + settings.max_backoff().max(settings.backoff(RESTS)),
            Some(until) => until,
            None => now + settings.backoff(self.number),
        };
    }
}

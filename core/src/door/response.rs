//! What a response means: a further hop, a failed try, or a candidate for the caller's verdict.

use bytes::Bytes;
use http::StatusCode;

use super::Politeness;
use super::caching::Handover;
use super::download::Fit;
use super::fetch::{Fetch, Hop, Slot, State};
use super::health::Unexplained;
use super::meaning::{Delay, Heard, Meaning, Refusal};
use super::retry::Prospect;
use crate::{
    Cause, Checks, Failure, FailureKind, Question, Response, Source, Verdict, is_secret_header, log,
};

/// All that a try brought.
#[derive(Debug)]
pub(super) struct Received {
    pub heard: Heard,
    /// The whole body, if it was held.
    pub body: Option<Bytes>,
    pub length: u64,
    /// The sink has had the body.
    pub streamed: bool,
    pub truncated: bool,
}

impl Received {
    pub fn head_only(heard: Heard) -> Self {
        Self { heard, body: None, length: 0, streamed: false, truncated: false }
    }
}

/// A response that would be the request's last.
#[derive(Debug)]
pub(super) struct Candidate {
    pub response: Response,
    /// What it is if the caller has no objection: a success, or a failure with this prospect.
    pub failure: Option<Prospect>,
    /// `response.body` is the whole body.
    pub whole: bool,
    pub streamed: bool,
}

impl Fetch {
    /// Whether the body can still change what a response comes to.
    pub fn needs_body(&self, heard: &Heard) -> bool {
        match heard.meaning {
            Meaning::Page => true,
            Meaning::Redirect
            | Meaning::Refusal(Refusal::Challenge(_) | Refusal::SignIn | Refusal::LostLogin) => {
                false
            }
            _ => self.request.asks.judge || self.request.is_relayed(),
        }
    }
}

impl Politeness {
    /// Decides what follows from a try that got a response.
    pub(super) fn conclude(&mut self, slot: Slot, received: Received) {
        let heard = received.heard;
        let is_denied = self.is_denied_by_proxy(slot, &heard.head);
        // A caller that judges sees every answer, unless it is known not to be the site's.
        let is_unreached = matches!(heard.meaning, Meaning::NotYet(_))
            && self.may_be_unreached(slot, &heard.head)
            && (!self.fetches[slot].request.asks.judge || self.network.next_probe().is_some());
        if !is_denied && !is_unreached {
            self.note_answer(slot, &heard);
        }
        let fetch = &mut self.fetches[slot];
        let (site, meaning) = (fetch.site, heard.meaning);
        let prospect = Prospect {
            transient: heard.is_transient(&fetch.settings),
            acted: heard.has_acted(),
            not_before: heard.not_before,
            meaning: Some(meaning),
            ..Prospect::default()
        };
        fetch.tries.may_have_acted |= prospect.acted && !fetch.is_repeatable();
        let misfit = !received.streamed
            && matches!(meaning, Meaning::Page | Meaning::Failure)
            && fetch.fit(&heard.head) == Fit::Misfit;
        let status = heard.head.status;
        let whole = received.body.is_some() && !received.truncated;
        let response = Response {
            body: received.body.unwrap_or_default(),
            length: received.length,
            truncated: received.truncated,
            ..fetch.response(heard.head)
        };
        if is_denied {
            let message = format!(
                "the proxy did not let us in (HTTP {}); check the user and password in its URL",
                status.as_u16()
            );
            return self.setback(slot, Failure::new(FailureKind::Connect, message), prospect);
        } else if is_unreached {
            let failure =
                Failure::new(FailureKind::Http, format!("HTTP {}", status.as_u16())).with(response);
            return self.on_unreached(slot, Cause::Connect, failure, prospect);
        }
        self.note_password_standing(slot, status);

        match meaning {
            Meaning::Redirect => self.redirect(slot, response, None),
            Meaning::Refusal(Refusal::Challenge(vendor)) => {
                let message = format!(
                    "the site answered with a challenge of {vendor}, which is meant to keep programs out; ask its owner for access"
                );
                let failure = Failure::new(FailureKind::Blocked, message).with(response);
                self.await_explanation(slot, site, Unexplained::Refused(failure, prospect));
            }
            Meaning::Refusal(Refusal::SignIn) => {
                self.setback(slot, self.sign_in_failure(&response.url).with(response), prospect);
            }
            Meaning::Refusal(Refusal::LostLogin) => {
                let message = "the site gave its sign-in page in place of this one, so the session may have expired; \
                    sign in again, and give the cookies of that session";
                let failure = Failure::new(FailureKind::Login, message).with(response);
                self.await_explanation(slot, site, Unexplained::Refused(failure, prospect));
            }
            _ if misfit => self.on_misfit(slot, response),
            _ if status == StatusCode::NOT_MODIFIED
                && let Some(stored) = self.fetches[slot].take_stored() =>
            {
                self.on_not_modified(slot, stored, &response);
            }
            _ => {
                let failure = (meaning != Meaning::Page).then_some(prospect);
                let candidate = Candidate { response, failure, whole, streamed: received.streamed };
                if status == StatusCode::UNAUTHORIZED
                    || (status == StatusCode::FORBIDDEN
                        && meaning == Meaning::Refusal(Refusal::Forbidden))
                {
                    self.on_refusal(slot, candidate);
                } else {
                    self.judge(slot, candidate);
                }
            }
        }
    }

    fn on_misfit(&mut self, slot: Slot, response: Response) {
        let fetch = &mut self.fetches[slot];
        if fetch.start_over() {
            return self.route_again(slot);
        }
        let message = if fetch.has_delivered() {
            "the body was cut, and the server would not go on from there; save it to a file, which can start over"
        } else {
            "the server sent only a part of the body, though all of it was asked for"
        };
        self.setback(
            slot,
            Failure::new(FailureKind::Incomplete, message).with(response),
            Prospect::default(),
        );
    }

    /// Has the caller judge a response, if it wants to.
    pub(super) fn judge(&mut self, slot: Slot, candidate: Candidate) {
        self.release_hits(slot);
        let (fetch, response) = (&self.fetches[slot], &candidate.response);
        if !candidate.streamed
            && candidate.failure.is_none_or(|it| it.meaning == Some(Meaning::Failure))
            && fetch.may_be_at_wall(response.status, &response.headers)
            && let Some(site) = self.doubting_site(slot, fetch.hop.detour.as_deref())
        {
            return self.await_explanation(slot, site, Unexplained::Reached(candidate));
        }
        if !fetch.request.asks.judge {
            return self.pass(slot, candidate);
        }
        let tries = if candidate.response.source == Source::Cache { 0 } else { fetch.tries.made() };
        let question = Question::Judge { response: Box::new(candidate.response.clone()), tries };
        let ticket = self.enter(slot, State::Judging(Box::new(candidate)));
        self.ask(ticket, question);
    }

    pub(super) fn on_verdict(&mut self, slot: Slot, verdict: Verdict) {
        let State::Judging(candidate) = self.leave(slot) else { return };
        match verdict {
            Verdict::Pass => self.pass(slot, *candidate),
            Verdict::Accept => self.deliver(slot, *candidate),
            Verdict::Reject(checks) => self.reject(slot, *candidate, checks),
        }
    }

    fn pass(&mut self, slot: Slot, candidate: Candidate) {
        let Some(prospect) = candidate.failure else { return self.deliver(slot, candidate) };
        let (status, meaning) =
            (candidate.response.status, prospect.meaning.unwrap_or(Meaning::Failure));
        let mut message = meaning.describe(status, &candidate.response.headers).to_string();
        let mut says_nothing_of_url =
            matches!(meaning, Meaning::NotYet(Delay::Limit | Delay::Preparation));
        if meaning == Meaning::Refusal(Refusal::Unauthorized) && !self.fetches[slot].is_robots_txt()
        {
            self.note_unauthorized(slot, &candidate.response);
            says_nothing_of_url = !self.login_cookies(slot).is_empty();
            if self.has_sent_credentials(slot) {
                message += ": the site did not accept the key or password that was sent; check that it is right and still valid";
                says_nothing_of_url = true;
            } else if self.cannot_answer(slot, &candidate.response) {
                message += ": the password was not sent, since the site's challenge is not Basic or Digest in a form that can be read; send what the site wants as an Authorization header";
            }
        }
        if candidate.whole {
            self.store_error(slot, meaning, &candidate.response);
        }
        let is_stored = candidate.response.source == Source::Cache;
        let failure = Failure::new(FailureKind::Http, message)
            .with(candidate.response)
            .passing_if(says_nothing_of_url);
        match meaning {
            _ if is_stored => self.fail(slot, failure),
            Meaning::Refusal(_) => self.await_explanation(
                slot,
                self.fetches[slot].site,
                Unexplained::Refused(failure, prospect),
            ),
            _ => self.setback(slot, failure, prospect),
        }
    }

    fn has_sent_credentials(&self, slot: Slot) -> bool {
        let fetch = &self.fetches[slot];
        fetch.auth.rounds > 0
            || self.has_refused_password(slot)
            || self.given_headers(slot).keys().any(is_secret_header)
            || self.config.secrets.in_query(&fetch.hop.url).next().is_some()
    }

    fn reject(&mut self, slot: Slot, candidate: Candidate, checks: Checks) {
        let Candidate { response, failure, .. } = candidate;
        if self.fetches[slot].settings.log != Some(false) {
            self.log(self.fetches[slot].purpose.id(), log::Level::Info, |secrets| {
                log::Entry::Rejected { url: secrets.url(&response.url), checks: checks.clone() }
            });
        }
        let source = response.source;
        let names = checks.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
        let message = if names.is_empty() {
            "the response was rejected".to_owned()
        } else {
            format!("the response was rejected ({names})")
        };
        let rejection =
            Failure { checks, ..Failure::new(FailureKind::Rejected, message).with(response) };
        if source != Source::Network {
            return self.refetch_or_fail(slot, rejection);
        }
        let prospect = failure.unwrap_or(Prospect { acted: true, ..Prospect::default() });
        self.setback(slot, rejection, Prospect { transient: true, rejected: true, ..prospect });
    }

    /// Sets a fetch back to its first URL, for good past the cache.
    pub(super) fn rewind(&mut self, slot: Slot) {
        self.bypass_cache(slot);
        self.move_to(slot, Hop::first(&self.fetches[slot].request));
    }

    /// Stores an accepted response, and then hands it over.
    fn deliver(&mut self, slot: Slot, candidate: Candidate) {
        let Candidate { response, whole, streamed, .. } = candidate;
        let mut entries = Vec::new();
        // Nobody sees where a relayed redirect leads, and a temporary one may lead to a wall.
        let is_move = matches!(response.status.as_u16(), 301 | 308)
            && self.fetches[slot].request.is_relayed();
        if whole && (response.status.is_success() || is_move) {
            let uncut = if streamed { self.fetches[slot].uncut(&response) } else { None };
            entries = self.entries_to_store(slot, uncut.as_ref().unwrap_or(&response));
        }
        let handover = match self.fetches[slot].download {
            Some(_) if streamed => Handover::Commit,
            Some(_) if response.status != StatusCode::NOT_MODIFIED => Handover::Sink,
            _ => Handover::Response,
        };
        self.store_and_end(slot, entries, response, handover);
    }
}

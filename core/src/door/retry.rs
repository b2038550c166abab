//! After a failed try: whether there is another, and when.

use std::sync::Arc;

use super::fetch::{Fetch, Slot, State};
use super::health::Unexplained;
use super::meaning::Meaning;
use super::proxies::Carrier;
use super::response::Received;

use super::{PermitId, Politeness, Timer};

use crate::{
    Cause, FailedTry, Failure, FailureKind, Fault, Moment, Question, Recovery, Response, Settings,
    Wait,
};

/// How often a hop may go again at once for something that is not its site's failure.
const MOST_REPEATS: u8 = 4;

/// A fetch's count of tries.
#[derive(Debug, Default)]
pub(super) struct Tries {
    /// Failures that count against `max_tries`.
    failed: u32,
    /// Failures that count against `connect_tries`.
    unconnected: u32,
    /// Something has been written since the last counted failure.
    pub under_way: bool,
    /// The next or present request is the one repeat after a stale connection.
    pub stale_repeat: bool,
    /// The present hop's other repeats that count as no try.
    pub repeats: u8,
    pub may_have_acted: bool,
    pub may_have_lost_answer: bool,
    pub carrier: Option<Carrier>,
}

impl Tries {
    pub fn made(&self) -> u32 {
        self.failures() + u32::from(self.under_way)
    }

    pub fn failures(&self) -> u32 {
        self.failed.saturating_add(self.unconnected)
    }

    /// Uses up one of the hop's repeats, if one is left.
    pub fn take_repeat(&mut self) -> bool {
        let is_left = self.repeats < MOST_REPEATS;
        self.repeats += u8::from(is_left);
        is_left
    }

    pub fn count_failure(&mut self) {
        (self.failed, self.under_way) = (self.failed + 1, false);
    }
}

impl Fetch {
    /// Whether another try would do no harm, after one with this `prospect`.
    pub fn may_retry(&self, prospect: &Prospect) -> bool {
        let is_safe = if prospect.rejected {
            !self.tries.may_have_acted
        } else {
            !prospect.acted || self.is_repeatable()
        };
        is_safe && self.may_deliver()
    }

    /// Whether a try is left to a fetch that was refused.
    pub fn may_ask_again(&self) -> bool {
        !self.tries.may_have_acted
            && self.may_deliver()
            && self.tries.failed + 1 < self.settings.max_tries()
    }

    /// Whether both bodies could still get where they belong.
    fn may_deliver(&self) -> bool {
        (!self.has_delivered() || self.resumption().is_some()) && !self.has_spent_upload()
    }
}

/// What a failure says about another try.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Prospect {
    /// It may well succeed.
    pub transient: bool,
    /// The request may have acted.
    pub acted: bool,
    /// No connection could be made.
    pub unconnected: bool,
    /// A download got further, so the try is not counted.
    pub advanced: bool,
    /// The caller rejected the response, so the next try starts from the first URL.
    pub rejected: bool,
    /// What the server's answer meant, if there was one.
    pub meaning: Option<Meaning>,
    /// What broke the try, if it broke on the wire.
    pub cause: Option<Cause>,
    pub not_before: Option<(Moment, Wait)>,
}

impl Prospect {
    /// That of a try which sent nothing, and would fare no better another time.
    pub fn unconnected() -> Self {
        Self { unconnected: true, ..Self::default() }
    }
}

/// A failed try, and what follows it.
#[derive(Debug)]
pub(super) struct Setback {
    failure: Failure,
    retry: Option<(Moment, Wait)>,
    from_start: bool,
    /// It may have been the whole site that failed.
    is_transient: bool,
}

impl Politeness {
    pub(super) fn on_hold(&mut self, site: &str, until: std::time::SystemTime) {
        let Ok(wait) = until.duration_since(self.now.wall) else { return };
        let site = self.sites.site(&self.config, site);
        self.sites.with_budget(site).1.hold(self.now.mono + wait, Wait::RetryAfter);
        self.withdraw_unwritten(site);
        self.touch(site);
    }

    /// A try broke on the wire.
    pub(super) fn break_try(&mut self, permit: PermitId, fault: Fault) {
        let Some(slot) = self.flights.get(&permit).and_then(|flight| flight.fetch) else { return };
        let (kind, transient) = match fault.cause {
            Cause::UnknownName => (FailureKind::Dns, false),
            Cause::Lookup => (FailureKind::Dns, true),
            Cause::Connect | Cause::Refused | Cause::NoRoute | Cause::Stale | Cause::Aborted => {
                (FailureKind::Connect, true)
            }
            Cause::ProxyDenied => (FailureKind::Connect, false),
            Cause::Tls => (FailureKind::Tls, false),
            Cause::PrivateAddress => (FailureKind::PrivateAddress, false),
            Cause::Timeout => (FailureKind::Timeout, true),
            Cause::Cut => (FailureKind::Incomplete, true),
            Cause::Protocol => (FailureKind::Protocol, false),
            Cause::TurnedBack => (FailureKind::Protocol, true),
            Cause::HeadTooLarge => (FailureKind::TooLarge, false),
        };
        let acted = fault.sent && !self.flights[&permit].is_declined;
        let failure = Failure { is_unsent: !fault.sent, ..Failure::new(kind, fault.detail) }
            .passing_if(!acted && kind != FailureKind::PrivateAddress);
        let fetch = &mut self.fetches[slot];
        fetch.tries.may_have_lost_answer |= acted;
        if fault.cause == Cause::Stale
            && !fetch.tries.stale_repeat
            && (fetch.is_repeatable() || !fault.sent)
        {
            fetch.tries.stale_repeat = true;
            self.detach(permit, Some(&failure));
            return self.route_again(slot);
        }
        let prospect = Prospect {
            transient,
            acted,
            unconnected: !fault.sent,
            cause: Some(fault.cause),
            ..Prospect::default()
        };
        self.fail_try(permit, failure, Some(prospect));
    }

    /// Ends a fetch's try with `failure`. Without a `prospect`, there is no hope for another.
    pub(super) fn fail_try(
        &mut self,
        permit: PermitId,
        mut failure: Failure,
        prospect: Option<Prospect>,
    ) {
        let Some(slot) = self.flights.get(&permit).and_then(|flight| flight.fetch) else { return };
        let mut prospect = prospect.unwrap_or(Prospect { acted: true, ..Prospect::default() });
        if let Some(mut body) = self.detach(permit, Some(&failure)) {
            if !self.fetches[slot].needs_body(&body.heard) {
                // The head has said all that matters.
                return self.conclude(slot, Received::head_only(body.heard));
            }
            prospect.advanced = self.break_off(slot, &mut body) && prospect.transient;
            prospect.not_before = body.heard.not_before;
            let answer = self.fetches[slot].response(body.heard.head);
            failure = failure.with(Response { length: body.length, ..answer });
        }
        let fetch = &mut self.fetches[slot];
        fetch.tries.may_have_acted |= prospect.acted && !fetch.is_repeatable();
        if prospect.cause == Some(Cause::TurnedBack)
            && fetch.may_retry(&prospect)
            && fetch.tries.take_repeat()
        {
            return self.route_again(slot);
        }
        // The site's name is looked up by us, whichever proxy is in use.
        if prospect.transient && failure.kind != FailureKind::Dns {
            self.give_up_proxy(slot);
        }
        match prospect.cause {
            Some(cause)
                if (prospect.transient || cause == Cause::UnknownName) && !prospect.advanced =>
            {
                self.on_unreached(slot, cause, failure, prospect)
            }
            _ => self.count_broken_try(slot, failure, prospect),
        }
    }

    /// Counts a try that broke against its fetch and its site.
    pub(super) fn count_broken_try(&mut self, slot: Slot, failure: Failure, prospect: Prospect) {
        if prospect.transient {
            self.note_broken_try(slot, &failure, &prospect);
        }
        self.setback(slot, failure, prospect);
    }

    /// Counts a failed try and works out what follows.
    pub(super) fn setback(&mut self, slot: Slot, mut failure: Failure, prospect: Prospect) {
        self.drop_second_ask(slot);
        self.release_hits(slot);
        let fetch = &mut self.fetches[slot];
        let (settings, tries) = (&fetch.settings, &mut fetch.tries);
        let number = tries.failures() + 1;
        let tries_left = match settings.connect_tries {
            _ if prospect.advanced => true,
            Some(most) if prospect.unconnected => {
                tries.unconnected += 1;
                tries.unconnected < most.get()
            }
            _ => {
                tries.failed += 1;
                tries.failed < settings.max_tries()
            }
        };
        (tries.under_way, tries.stale_repeat) = (prospect.advanced, false);
        let retry_at = prospect
            .not_before
            .unwrap_or_else(|| (self.now.mono + settings.backoff(number), Wait::Backoff));
        let mut retry = (prospect.transient && fetch.may_retry(&prospect)).then_some(retry_at);
        if let Some(deferral) = retry.and_then(|retry| self.deferral(slot, retry)) {
            failure = Failure { response: failure.response, ..deferral };
            retry = None;
        }
        if self.falls_back(slot, &failure) {
            return;
        }
        let setback = Setback {
            failure,
            retry: retry.filter(|_| tries_left),
            from_start: prospect.rejected,
            is_transient: prospect.transient && !prospect.rejected,
        };
        if !self.fetches[slot].request.asks.recover {
            return self.go_on(slot, setback);
        }
        if setback.retry.is_none() {
            self.note_final_failure(self.fetches[slot].request.flow);
        }
        let question = Question::Recover(Box::new(FailedTry {
            url: self.fetches[slot].hop.url.clone(),
            failure: setback.failure.clone(),
            tries: number,
            last: setback.retry.is_none(),
        }));
        let ticket = self.enter(slot, State::Recovering(Box::new(setback)));
        self.ask(ticket, question);
    }

    /// The failure for a fetch that would have to wait longer than it lets a server make it.
    pub(super) fn deferral(&self, slot: Slot, (until, reason): (Moment, Wait)) -> Option<Failure> {
        let (wait, most) = (until - self.now.mono, self.fetches[slot].settings.max_wait());
        (wait > most && reason != Wait::Backoff).then(|| {
            let message = format!(
                "the site asks for a wait of {:.0} s ({reason}), and the longest allowed is {:.0} s; try again later",
                wait.as_secs_f64(),
                most.as_secs_f64()
            );
            Failure { retry_at: Some(self.now.wall_at(until)), ..Failure::new(FailureKind::Deferred, message) }
        })
    }

    pub(super) fn on_recovery(&mut self, slot: Slot, recovery: Recovery) {
        let State::Recovering(mut setback) = self.leave(slot) else { return };
        self.settle_cookies(slot, recovery.restore_cookies);
        setback.retry.take_if(|_| recovery.give_up);
        let fetch = &mut self.fetches[slot];
        let changed = !recovery.headers.is_empty() || recovery.proxies.is_some();
        super::headers::overlay(&mut fetch.request.headers, &recovery.headers, |_| true);
        fetch.request.referrer = recovery.referrer.or(fetch.request.referrer.take());
        if let Some(proxies) = recovery.proxies {
            let own = fetch.request.settings.as_deref().cloned().unwrap_or_default();
            fetch.request.settings = Some(Arc::new(Settings { proxies: Some(proxies), ..own }));
        }
        if let Err(failure) = super::route::check(&fetch.request) {
            return self.fail(slot, failure);
        }
        if changed {
            let hop = fetch.hop.clone();
            self.move_to(slot, hop);
        }
        self.go_on(slot, *setback);
    }

    fn go_on(&mut self, slot: Slot, setback: Setback) {
        let (fetch, failure) = (&self.fetches[slot], setback.failure);
        let failure = failure.passing_if(fetch.request.is_part && setback.is_transient);
        let Some((until, reason)) = setback.retry else {
            return match setback.is_transient && !failure.may_pass() && !fetch.tries.may_have_acted
            {
                true => self.await_explanation(slot, fetch.site, Unexplained::Failed(failure)),
                false => self.fail(slot, failure),
            };
        };
        if let Some(failure) = self.reason_to_stop(slot) {
            return self.fail(slot, failure);
        }
        let Some(failure) = self.unless_too_late(slot, until, failure) else { return };
        if setback.from_start {
            self.rewind(slot);
        }
        self.fetches[slot].auth.rounds = 0;
        self.note_cause(slot, &failure);
        self.wait_until(slot, until, reason);
        self.note_robots_txt_failure(slot, failure);
    }

    pub(super) fn wait_until(&mut self, slot: Slot, until: Moment, reason: Wait) {
        let site = self.fetches[slot].site;
        let ticket = self.enter(slot, State::BackingOff(until, reason));
        self.timers.insert((until, Timer::Retry(ticket, reason)));
        self.sites[site].last_retry = Some((until, reason));
        self.tell_of_wait(site, until, reason);
    }
}

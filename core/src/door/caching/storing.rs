//! Storing an accepted response. Its request ends only when the cache says that it has it.

use std::time::Duration;

use http::HeaderValue;

use super::login::Login;
use crate::cache::scope::Scope;
use crate::cache::{Entry, Error};
use crate::door::fetch::{Slot, State};
use crate::door::{Politeness, Timer};
use crate::{Action, Delivery, Failure, FailureKind, Moment, Response, Sink, Source, Ticket};

/// Longer than a store waits for a server that is away.
const WRITE_TIMEOUT: Duration = Duration::from_secs(120);

/// How the caller gets an accepted response's body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::door) enum Handover {
    /// With the response, if at all.
    Response,
    /// Its sink has yet to get it.
    Sink,
    /// Its sink has it, and waits for the commit.
    Commit,
}

#[derive(Debug)]
pub(in crate::door) struct Storing {
    pub until: Moment,
    response: Response,
    handover: Handover,
}

impl Storing {
    pub fn has_open_sink(&self) -> bool {
        self.handover == Handover::Commit
    }
}

impl Politeness {
    /// The entry to store for a response to the present hop, unless it is stored already or is not to be.
    pub(in crate::door) fn entry_for(&self, slot: Slot, response: &Response) -> Option<Entry> {
        let fetch = &self.fetches[slot];
        if !fetch.stores() || response.source == Source::Cache || fetch.hands_on_cookie(response) {
            return None;
        }
        let asked = self.asked(slot);
        let sent = fetch.caching.as_ref().and_then(|caching| caching.sent);
        let mut entry = asked.entry(response, &self.config.secrets, sent.unwrap_or(self.now.wall));
        if fetch.heeds_freshness() {
            if !self.may_store(slot, response.status, &response.headers) {
                return None;
            }
            let headers = self.given_headers(slot);
            if let Some(scope) = Scope::of(fetch.method(), &headers).mark(response.status) {
                entry.method = fetch.method().clone();
                entry = asked.mark(entry, Entry::SCOPE, scope)?;
            }
        }
        if fetch.skips_checks() {
            entry = asked.mark(entry, Entry::INSECURE, HeaderValue::from_static("true"))?;
        }
        let visitor = Login::default();
        let login = fetch.caching.as_ref().map_or(&visitor, |caching| &caching.login);
        login.annotate(&mut entry, &response.headers);
        Some(entry)
    }

    /// The entries for an accepted response and the redirects that led to it. They run from the
    /// end, so that no stored redirect ever leads nowhere, and a page that redirected to itself is
    /// stored as what it became.
    pub(in crate::door) fn entries_to_store(
        &mut self,
        slot: Slot,
        response: &Response,
    ) -> Vec<Entry> {
        let mut entries = Vec::from_iter(self.entry_for(slot, response));
        let caching = self.fetches[slot].caching.as_mut();
        for redirect in caching.map(|it| std::mem::take(&mut it.chain)).into_iter().flatten().rev()
        {
            // A page that came from the cache must stay there.
            let is_page = redirect.key == self.asked(slot).key();
            if !is_page && entries.iter().all(|later| later.key != redirect.key) {
                entries.push(redirect);
            }
        }
        entries
    }

    pub(in crate::door) fn write_cache(&mut self, ticket: Ticket, entries: Vec<Entry>) {
        for entry in &entries {
            if let Some(watch) = self.cache.watched.get_mut(&entry.key) {
                watch.writes += 1;
            }
        }
        if !entries.is_empty() {
            self.actions.push_back(Action::CacheWrite(ticket, entries));
        }
    }

    pub(in crate::door) fn store_and_end(
        &mut self,
        slot: Slot,
        entries: Vec<Entry>,
        response: Response,
        handover: Handover,
    ) {
        // Nobody counts on the copy of a robots.txt, and its pages should not wait for it.
        if entries.is_empty() || self.fetches[slot].is_robots_txt() {
            self.write_cache(self.fetches.ticket(slot), entries);
            return self.hand_over(slot, response, handover);
        }
        let until = self.now.mono + WRITE_TIMEOUT;
        let ticket =
            self.enter(slot, State::Storing(Box::new(Storing { until, response, handover })));
        self.cache.writing += 1;
        self.timers.insert((until, Timer::CacheWrite(ticket)));
        self.write_cache(ticket, entries);
    }

    pub(in crate::door) fn on_write_timeout(&mut self, ticket: Ticket) {
        let error = Error(format!("no answer in {} s", WRITE_TIMEOUT.as_secs()));
        self.on_cache_written(ticket, Err(error));
    }

    pub(in crate::door) fn on_cache_written(&mut self, ticket: Ticket, result: Result<(), Error>) {
        let slot = ticket.slot;
        let Some(fetch) =
            self.fetches.holder(ticket).filter(|fetch| matches!(fetch.state, State::Storing(_)))
        else {
            return;
        };
        match result {
            Ok(()) => {}
            // One that has acted cannot be made again, so this answer is all that there will ever be.
            Err(error) if !fetch.request.must_store || fetch.tries.may_have_acted => {
                self.warn_not_cached(slot, &format!("could not be written ({error})"))
            }
            Err(error) => {
                let message = format!("the page could not be stored in the cache: {error}");
                return self.fail(slot, Failure::new(FailureKind::Stopped, message));
            }
        }
        if let State::Storing(storing) = self.leave(slot) {
            self.hand_over(slot, storing.response, storing.handover);
        }
    }

    fn hand_over(&mut self, slot: Slot, mut response: Response, handover: Handover) {
        if self.fetches[slot].request.delivery != Delivery::Memory {
            let body = std::mem::take(&mut response.body);
            if handover == Handover::Sink {
                self.sink_head(slot, response.clone());
                self.sink(slot, Sink::Begin { offset: 0, validator: None });
                self.sink(slot, Sink::Data(body));
            }
        }
        if handover != Handover::Response {
            self.sink(slot, Sink::Commit);
        }
        self.finish(slot, Ok(response));
    }
}

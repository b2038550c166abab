//! A try from its permit to its end: what each step means for the site and for the fetch.
//!
//! A flight can outlive its fetch. It holds its slot until the sender reports its end, since only
//! then is it known what the site has received.

use std::net::IpAddr;
use std::time::Duration;

use bytes::Bytes;

use super::address::AddressKey;
use super::body::Body;
use super::fetch::{Slot, State};
use super::gate::{Lane, Reached, Seat};
use super::response::Received;
use super::site::{OriginKey, SiteKey};
use super::{PermitId, Politeness, Timer};
use crate::{
    Action, Cause, Failure, FailureKind, Fault, Head, Misuse, Moment, Now, Order, Outgoing, Reuse,
    Step, log,
};

/// An unwanted body is read, to keep its connection, only up to this size and for this long.
const DRAIN_SIZE: usize = 64 * 1024;
pub(super) const DRAIN_TIME: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Flight {
    /// The fetch, until it is cancelled or has no more use for this try.
    pub fetch: Option<Slot>,
    pub site: SiteKey,
    origin: OriginKey,
    pub address: Option<AddressKey>,
    pub seat: Seat,
    pub granted: Now,
    pub written: Option<Now>,
    pub answered: bool,
    /// The longest that a sender which keeps to the timeouts can be silent, and when that is over.
    pub patience: Duration,
    pub overdue_at: Option<Moment>,
    /// Its time shows nothing of the site's speed: it has an upload, or its answer may have lain unread
    /// while we did not run.
    pub hides_speed: bool,
    /// The server vouches that it has not acted on it.
    pub is_declined: bool,
    /// Whether a head has come.
    headed: bool,
    /// Its answer may be a proxy's own, and so does not show that the network is up.
    may_be_unreached: bool,
    pub reading: Reading,
    pub log: Option<Box<log::Try>>,
    /// A copy for the archive, if the fetch wants exchanges.
    pub request: Option<Box<Outgoing>>,
}

#[derive(Debug)]
pub(super) enum Reading {
    Nothing,
    Body(Box<Body>),
    /// A body that nobody wants, with the bytes and time left for it.
    Drain(usize, Moment),
}

impl Politeness {
    /// Makes the request that `permit` is for.
    pub(super) fn launch(
        &mut self,
        slot: Slot,
        permit: PermitId,
        pause: Duration,
        lane: Lane,
    ) -> Outgoing {
        let (address, per_address) = (self.take_address(slot, permit), self.most_connections(slot));
        self.spend_freshness(slot);
        self.note_login(slot);
        let headers = self.headers_to_send(slot);
        self.note_signed_in(slot, &headers);
        let proxy = self.choose_proxy(slot);
        let fetch = &mut self.fetches[slot];
        fetch.started.get_or_insert((self.now, pause));
        fetch.note_sent(self.now.wall);
        let mut request = Outgoing {
            method: fetch.method().clone(),
            url: fetch.hop.url.clone(),
            headers,
            spellings: fetch.request.spellings.over(&self.sites[fetch.site].profile.spellings),
            body: fetch.body(),
            upload: fetch.upload(),
            proxy,
            reach: fetch.hop.reach,
            insecure: fetch.skips_checks(),
            http2: fetch.settings.http2 != Some(false),
            timeouts: fetch.settings.timeouts(),
            reuse: match fetch.settings.keep_alive {
                Some(false) => Reuse::Never,
                _ if fetch.tries.stale_repeat || fetch.upload().is_some() => Reuse::Fresh,
                _ if fetch.is_repeatable() => Reuse::Any,
                _ => Reuse::Recent,
            },
            per_address,
            wire: fetch.request.asks.exchanges,
        };
        let patience = request.timeouts.total.saturating_add(request.timeouts.connect);
        self.lookout.look_by(self.now.mono + patience);
        let flight = Flight {
            patience,
            overdue_at: Some(self.now.mono + patience),
            fetch: Some(slot),
            site: fetch.site,
            origin: fetch.origin,
            address,
            seat: self.slots.take(lane, self.now.mono),
            granted: self.now,
            written: None,
            answered: false,
            hides_speed: false,
            is_declined: false,
            headed: false,
            may_be_unreached: false,
            reading: Reading::Nothing,
            log: self.open_log(slot, &request, pause),
            request: request.wire.then(|| Box::new(request.clone())),
        };
        self.flights.insert(permit, flight);
        // Last, so that neither the log nor the archive has it.
        self.sign(slot, &mut request);
        request
    }

    pub(super) fn on_response(
        &mut self,
        permit: PermitId,
        response: http::Response<Bytes>,
    ) -> Result<(), Misuse> {
        if self.flights.get(&permit).is_none_or(|flight| flight.headed) {
            return Ok(());
        }
        let (parts, body) = response.into_parts();
        let head = Head { version: parts.version, ..Head::new(parts.status, parts.headers, None) };
        let steps = [Step::Head(head), Step::Wire(body.clone()), Step::Body(body), Step::End];
        steps.into_iter().try_for_each(|step| self.on_step(permit, step))
    }

    pub(super) fn on_step(&mut self, permit: PermitId, step: Step) -> Result<(), Misuse> {
        let Some(flight) = self.flights.get_mut(&permit) else { return Ok(()) };
        if let Some(due) = &mut flight.overdue_at {
            *due = self.now.mono + flight.patience;
        }
        match step {
            Step::Body(_) | Step::Wire(_) | Step::End if !flight.headed => {
                return Err(Misuse::NoHead(permit));
            }
            Step::Head(_) if flight.headed => {}
            Step::Connected(peer) => self.on_connected(permit, peer),
            Step::MissingIssuer(url, peer) => self.on_missing_issuer(permit, url, peer),
            Step::Written => self.on_written(permit),
            Step::Hungry => self.on_hungry(permit),
            Step::Declined => flight.is_declined = !flight.headed,
            Step::FirstByte => self.on_answered(permit),
            Step::Head(head) => self.on_head(permit, head),
            Step::Decoder(size) => self.on_decoder(permit, size),
            Step::Buffered(size) => self.on_buffered(permit, size),
            Step::Body(bytes) => {
                self.slots.note_bytes(&mut flight.seat, bytes.len(), self.now.mono);
                if !flight.may_be_unreached {
                    self.note_network_up();
                }
                self.on_body(permit, bytes);
            }
            Step::Wire(bytes) => self.on_wire(permit, &bytes),
            Step::End => self.on_end(permit),
            Step::Withdrawn if flight.written.is_none() => self.on_withdrawn(permit),
            Step::Withdrawn => {
                let detail = "the try was given up after it was written".to_owned();
                self.on_fault(permit, Fault { cause: Cause::Aborted, detail, sent: true });
            }
            Step::Failed(fault) => self.on_fault(permit, fault),
        }
        Ok(())
    }

    fn on_connected(&mut self, permit: PermitId, peer: Option<IpAddr>) {
        let Some(flight) = self.flights.get_mut(&permit) else { return };
        if flight.seat.reached() > Reached::Nothing {
            return;
        }
        self.slots.note_step(&mut flight.seat, Reached::Connection, self.now.mono);
        self.sites[flight.site].hangs = false;
        if let Some(peer) = peer {
            self.note_peer(permit, peer);
        }
        self.note_connection(permit);
    }

    fn on_written(&mut self, permit: PermitId) {
        let Some(flight) = self.flights.get_mut(&permit).filter(|flight| flight.written.is_none())
        else {
            return;
        };
        flight.written = Some(self.now);
        self.slots.note_step(&mut flight.seat, Reached::Write, self.now.mono);
        let is_shared = flight.address.is_some_and(|it| self.sites.addresses[it].is_shared());
        if let Some(slot) = flight.fetch {
            self.fetches[slot].tries.under_way = true;
        }
        let key = flight.site;
        let (site, budget) = self.sites.with_budget(key);
        (site.tally.sent, site.hangs) = (site.tally.sent + 1, false);
        budget.written(permit, self.now.mono);
        if !site.profile.limits.rates().is_empty() || budget.shared {
            self.touch_budget(key);
        }
        if is_shared {
            self.note_connection(permit);
        }
        self.share_write(key, permit);
        self.gate.written();
        if Some(self.gate.sent()) == self.config.max_requests {
            self.stop_waiting_fetches();
        }
    }

    /// The site has received the request, or never will: its pause starts.
    fn on_answered(&mut self, permit: PermitId) {
        self.on_written(permit);
        let Some(flight) = self.flights.get_mut(&permit).filter(|flight| !flight.answered) else {
            return;
        };
        flight.answered = true;
        let key = flight.site;
        let latency = self.now.mono - flight.written.unwrap_or(self.now).mono;
        let (site, budget) = self.sites.with_budget(key);
        site.pace.settle(Some(self.now.mono));
        budget.pace.settle(Some(self.now.mono));
        if !flight.hides_speed {
            site.strain.measure(latency);
        }
        self.touch_budget(key);
    }

    fn on_head(&mut self, permit: PermitId, head: Head) {
        self.on_answered(permit);
        let Some(flight) = self.flights.get_mut(&permit) else { return };
        flight.headed = true;
        self.slots.note_answer(&mut flight.seat, self.now.mono);
        let (fetch, site, granted) = (flight.fetch, flight.site, flight.granted.mono);
        if let Some(log) = &mut flight.log {
            super::logging::note_head(log, &head, &self.config);
        }
        if let Some(peer) = head.peer {
            self.note_peer(permit, peer);
        }
        self.share_answer(site, permit);

        let heard = self.heed(site, fetch, head, granted);
        if fetch.is_some_and(|slot| self.may_be_unreached(slot, &heard.head)) {
            self.flights.entry(permit).and_modify(|flight| flight.may_be_unreached = true);
        } else {
            if let Some(slot) = fetch {
                self.note_landmark(slot, heard.head.peer);
            }
            self.note_network_up();
        }
        let Some(slot) = fetch else { return };
        self.take_cookies(slot, &heard.head);
        self.invalidate(slot, &heard);
        self.heed_proxy(slot, &heard.head);
        match self.open_body(slot, heard) {
            Ok(body) => self.start_reading(permit, body),
            Err(unread) => {
                self.drain(permit);
                self.conclude(slot, *unread);
            }
        }
    }

    /// Goes on with a fetch whose unwanted body has been searched for marks as far, or as long, as is worth it.
    pub(super) fn end_skim(&mut self, permit: PermitId) {
        let Some(slot) = self.flights.get(&permit).and_then(|flight| flight.fetch) else { return };
        if let Some(body) = self.detach(permit, None) {
            self.drain(permit);
            self.conclude(slot, Received::head_only(body.heard));
        }
    }

    pub(super) fn on_drain_timeout(&mut self, permit: PermitId) {
        self.end_skim(permit);
        self.abort(permit);
    }

    /// Lets the fetch go on at once, while the rest of the answer is read and dropped.
    fn drain(&mut self, permit: PermitId) {
        self.detach(permit, None);
        let until = self.now.mono + DRAIN_TIME;
        if let Some(flight) = self.flights.get_mut(&permit) {
            flight.reading = Reading::Drain(DRAIN_SIZE, until);
            self.timers.insert((until, Timer::Drain(permit)));
        }
    }

    /// Parts a flight from its fetch, logs it, and returns the body that it was reading.
    pub(super) fn detach(
        &mut self,
        permit: PermitId,
        failure: Option<&Failure>,
    ) -> Option<Box<Body>> {
        let flight = self.flights.get_mut(&permit)?;
        let fetch = flight.fetch.take();
        let reading = std::mem::replace(&mut flight.reading, Reading::Nothing);
        let (log, written, granted) = (flight.log.take(), flight.written, flight.granted);
        let body = match reading {
            Reading::Body(body) => {
                if let Some(until) = body.skims_until {
                    self.timers.remove(&(until, Timer::Drain(permit)));
                }
                Some(body)
            }
            Reading::Drain(_, until) => {
                self.timers.remove(&(until, Timer::Drain(permit)));
                None
            }
            Reading::Nothing => None,
        };
        if let Some(log) = log {
            self.close_log(
                fetch,
                *log,
                written,
                granted,
                body.as_deref().map_or(0, Body::read),
                failure,
            );
        }
        if let Some(body) = &body {
            self.free_memory(permit, body);
        }
        if let Some(slot) = fetch {
            self.leave(slot);
        }
        body
    }

    /// Has the sender stop a try whose fetch has no more use for it.
    pub(super) fn abort(&mut self, permit: PermitId) {
        self.detach(permit, None);
        self.actions.push_back(Action::Order(Order::Abort(permit)));
    }

    /// Stops the try of a fetch that is ending.
    pub(super) fn abandon(&mut self, permit: PermitId) {
        let Some(slot) = self.flights.get(&permit).and_then(|flight| flight.fetch) else { return };
        // The write may be on its way even if it has not been reported.
        let fetch = &mut self.fetches[slot];
        fetch.tries.may_have_acted |= !fetch.is_repeatable();
        if let Some(mut body) =
            self.detach(permit, Some(&Failure::new(FailureKind::Cancelled, "cancelled")))
        {
            self.break_off(slot, &mut body);
        }
        self.abort(permit);
    }

    fn on_end(&mut self, permit: PermitId) {
        self.complete(permit, false);
        self.land(permit, true);
    }

    fn on_withdrawn(&mut self, permit: PermitId) {
        let Some(flight) = self.flights.get_mut(&permit) else { return };
        flight.log = None;
        let fetch = flight.fetch;
        self.detach(permit, None);
        self.land(permit, false);
        if let Some(slot) = fetch {
            self.route_again(slot);
        }
    }

    fn on_fault(&mut self, permit: PermitId, mut fault: Fault) {
        fault.sent |= self.flights.get(&permit).is_some_and(|flight| flight.written.is_some());
        if fault.sent {
            self.on_answered(permit);
        }
        if let Some(flight) = self.flights.get(&permit)
            && (fault.cause, flight.seat.reached()) == (Cause::Timeout, Reached::Nothing)
        {
            self.sites[flight.site].hangs = true;
        }
        // Failed connections are paced too, but a failed lookup never came near the site.
        let came_near =
            !matches!(fault.cause, Cause::UnknownName | Cause::Lookup | Cause::PrivateAddress);
        self.break_try(permit, fault);
        self.land(permit, came_near);
    }

    /// Gives a flight's slot back.
    fn land(&mut self, permit: PermitId, came_near: bool) {
        self.detach(permit, None);
        let Some(flight) = self.flights.remove(&permit) else { return };
        let now = self.now.mono;
        let (site, budget) = self.sites.with_budget(flight.site);
        if !flight.answered {
            site.pace.settle(came_near.then_some(now));
            budget.pace.settle(came_near.then_some(now));
            budget.unused(permit);
            self.gate.unused();
        }
        site.in_flight -= 1;
        (site.lingers, site.moved_at) = (false, now);
        site.health.release(permit);
        budget.release(now);
        if let Some(health) = &mut self.sites[flight.origin].health {
            health.release(permit);
        }
        self.slots.give_back(&flight.seat);
        self.release_address(flight.address, permit);
        self.share_answer(flight.site, permit);
        self.touch_budget(flight.site);
    }

    /// Takes back a fetch's permit, if it has one and has not used it.
    pub(super) fn withdraw(&mut self, slot: Slot) {
        if let State::Flying(permit) = self.fetches[slot].state {
            self.actions.push_back(Action::Order(Order::Withdraw(permit)));
        }
    }
}

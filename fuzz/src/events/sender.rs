//! Carries tries out, a step at a time and in any order.

use bytes::Bytes;
use politeness::*;
use politeness_sim::{Message, Seen};

use super::{Harness, web};

pub struct Try {
    id: u64,
    request: Outgoing,
    /// It went out on a connection that was open already.
    kept: bool,
    paused: bool,
    phase: Phase,
}

enum Phase {
    Connecting,
    Written,
    Answered(Head, Bytes),
    Reading(Bytes),
}

impl Try {
    pub fn can_move(&self) -> bool {
        !self.paused
    }

    /// The caller's request that it serves, which is marked in a header that follows redirects.
    fn serves(&self) -> Option<u64> {
        self.request.headers.get("accept")?.to_str().ok()?.strip_prefix("*/*;r=")?.parse().ok()
    }
}

impl Harness<'_> {
    pub fn send(&mut self, permit: Permit, request: Outgoing) {
        let (permit, id) = (permit.spend(), self.permits.len() as u64);
        assert!(self.permits.last().is_none_or(|last| *last < permit), "a permit came twice");
        self.permits.push(permit);
        let mut this = Try { id, request, kept: false, paused: false, phase: Phase::Connecting };
        // A request that could not connect has no connection to keep.
        let unsent = this.serves().map(Seen::Unsent);
        this.kept = matches!(this.request.reuse, Reuse::Any | Reuse::Recent)
            && self.choices.one_in(3)
            && !self.trace.events.iter().any(|(_, seen)| Some(seen) == unsent.as_ref());
        if this.kept {
            self.write(permit, &mut this);
        } else {
            self.see(Seen::Dialed(id, site_name(&this.request.url).into()));
        }
        self.tries.insert(permit, this);
    }

    pub fn obey(&mut self, order: Order) {
        let permit = order.permit();
        let Some(mut this) = self.tries.remove(&permit) else { return };
        match (order, &this.phase) {
            (Order::Withdraw(_) | Order::Abort(_), Phase::Connecting) => {
                self.reach("withdrawn");
                self.see(Seen::Abandoned(this.id));
                return self.tell_repeatably(Event::Step(permit, Step::Withdrawn));
            }
            (Order::Abort(_), _) => return self.fail(permit, &this, Cause::Aborted),
            (Order::Withdraw(_) | Order::Prolong(_), _) => {}
            (Order::Pause(_) | Order::Resume(_), _) => {
                self.reach("paused");
                this.paused = order == Order::Pause(permit);
            }
            _ => unreachable!("{order:?}"),
        }
        self.tries.insert(permit, this);
    }

    pub fn step_some_try(&mut self) {
        // A sender hears the door's orders before it does anything more.
        self.drain();
        let movable = self.tries.iter().filter(|(_, this)| this.can_move());
        let movable: Vec<_> = movable.map(|(&permit, _)| permit).collect();
        let Some(&permit) = self.choices.among(&movable) else { return };
        let mut this = self.tries.remove(&permit).unwrap();
        let step = |step| Event::Step(permit, step);
        if self.choices.one_in(12) {
            let cause = match this.phase {
                Phase::Connecting => self.choices.pick([Cause::Connect, Cause::Lookup, Cause::Tls]),
                Phase::Written if this.kept => Cause::Stale,
                _ => self.choices.pick([Cause::Cut, Cause::Timeout, Cause::Protocol]),
            };
            return self.fail(permit, &this, cause);
        }
        match &mut this.phase {
            Phase::Connecting => self.write(permit, &mut this),
            Phase::Written => {
                let (reply, body) = self.web.serve(&this.request, &mut self.choices);
                let peer = Some(web::address(&this.request.url));
                let head = Head::new(reply.status, reply.headers.clone(), peer);
                this.phase = Phase::Answered(head, body);
                self.see(Seen::Received(this.id, peer));
                self.see(Seen::Replied(this.id, Box::new(reply)));
                self.see(Seen::FirstByte(this.id));
                if !self.choices.one_in(4) {
                    self.tell_repeatably(step(Step::FirstByte));
                }
            }
            Phase::Answered(head, body) => {
                self.see(Seen::HeadRead(this.id));
                self.tell_repeatably(step(Step::Head(head.clone())));
                this.phase = Phase::Reading(body.clone());
            }
            Phase::Reading(rest) => {
                let piece = rest.split_to(self.choices.pick([99, 5]).min(rest.len()));
                self.tell(step(Step::Wire(piece.clone())));
                self.tell(step(Step::Body(piece)));
                if rest.is_empty() {
                    self.see(Seen::Ended { exchange: this.id, whole: true });
                    return self.tell_repeatably(step(Step::End));
                }
            }
        }
        self.tries.insert(permit, this);
    }

    /// Reports a step of a try that has ended, or the end of one that has no head yet.
    pub fn report_astray(&mut self) {
        let Some(&permit) = self.choices.among(&self.permits) else { return };
        let event = match self.tries.get(&permit).map(|this| &this.phase) {
            Some(Phase::Reading(_)) => return,
            Some(_) => Event::Step(permit, self.choices.pick([Step::End, Step::Body("?".into())])),
            None if self.choices.one_in(2) => Event::Response(permit, http::Response::default()),
            None => Event::Step(permit, self.choices.pick([Step::Written, Step::Withdrawn])),
        };
        self.tell_astray(event);
    }

    fn write(&mut self, permit: PermitId, this: &mut Try) {
        let message = Message {
            request: this.serves(),
            connection: this.id,
            method: this.request.method.clone(),
            url: (*this.request.url).clone(),
            headers: (*this.request.headers).clone(),
        };
        self.see(Seen::Written(this.id, Box::new(message)));
        this.phase = Phase::Written;
        self.tell_repeatably(Event::Step(permit, Step::Written));
    }

    fn fail(&mut self, permit: PermitId, this: &Try, cause: Cause) {
        let sent = !matches!(this.phase, Phase::Connecting);
        if cause == Cause::Stale {
            self.see(Seen::Dropped(this.id));
        }
        if sent {
            self.see(Seen::Ended { exchange: this.id, whole: false });
        } else {
            self.see(Seen::Abandoned(this.id));
            this.serves().into_iter().for_each(|request| self.see(Seen::Unsent(request)));
        }
        let fault = Fault { cause, detail: format!("{cause:?}"), sent };
        self.tell_repeatably(Event::Step(permit, Step::Failed(fault)));
    }
}

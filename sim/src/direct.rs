//! The door alone, in a loop that jumps from one event to the next.
//!
//! There are no bytes and no sockets here, so days and thousands of sites are cheap. It plays the
//! part of a sender that obeys every order at once.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use politeness::{
    Action, Cause, Event, Head, Moment, Order, Outgoing, Permit, PermitId, Politeness, Step,
};

use crate::caller::Caller;
use crate::servers::{Served, Servers, marked};
use crate::simulation::{Agenda, Simulation, Target};
use crate::trace::host;
use crate::world::{Death, ticks};
use crate::{Fault, Message, Recording, Seen, World};

/// Runs the first script of `world` until its requests have ended, or nothing more can happen.
///
/// # Panics
/// If the door calls one of the loop's events a misuse.
pub fn run(world: &World) -> Recording {
    let script = &world.scripts[0];
    // With no transport to count sockets, the door's own limit stands in for that one.
    let mut config = script.config.clone();
    if let Ok(sockets) = script.transport.max_connections.try_into()
        && sockets < config.slots()
    {
        config.concurrency = sockets;
    }
    let caller = Caller::new(script.clone());
    let mut direct = Direct {
        door: caller.door(config, world.seed),
        caller,
        servers: Servers::new(world.web.clone()),
        sim: Simulation::new(world),
        agenda: Agenda::new(),
        tries: BTreeMap::new(),
        alarm: None,
        audits_to_skip: 0,
    };
    while !direct.caller.is_done() {
        let times = [direct.caller.next_time(), direct.agenda.next_time(), direct.alarm];
        match times.into_iter().flatten().min() {
            Some(time) if time <= world.limit => direct.advance(time),
            _ => break,
        }
    }
    direct.sim.run
}

struct Direct {
    door: Politeness,
    caller: Caller,
    servers: Servers,
    sim: Simulation,
    /// When each try takes its next step. One that has ended since is skipped.
    agenda: Agenda<PermitId>,
    tries: BTreeMap<PermitId, Try>,
    alarm: Option<Duration>,
    audits_to_skip: usize,
}

struct Try {
    /// Names both its connection and its exchange.
    id: u64,
    request: Outgoing,
    phase: Phase,
}

enum Phase {
    Connecting(Permit),
    Connected(Permit, Option<IpAddr>),
    Travelling(Box<Message>, Option<IpAddr>),
    Answering(Served, Option<IpAddr>),
    Reading(Served),
}

impl Direct {
    fn advance(&mut self, time: Duration) {
        self.sim.now = self.sim.now.max(time);
        if let Some(event) = self.caller.next_event(&mut self.sim) {
            self.tell(event);
        } else if let Some(permit) = self.agenda.pop_due(time) {
            let Some(this) = self.tries.remove(&permit) else { return };
            self.step(permit, this);
        } else if self.alarm.is_none_or(|alarm| time < alarm) {
            return;
        }
        self.drain();
    }

    fn tell(&mut self, event: Event) {
        self.door.handle(self.caller.clocks(&self.sim), event).expect("no misuse");
    }

    fn drain(&mut self) {
        loop {
            let sim = &mut self.sim;
            let action = self.door.poll(self.caller.clocks(sim));
            self.caller.watch(sim);
            match action {
                Action::Send(permit, request) => {
                    let id = sim.serial();
                    sim.see(Seen::Dialed(id, host(&request.url).into()));
                    self.go_on(permit.id(), Try { id, request, phase: Phase::Connecting(permit) });
                }
                Action::Lookup { name, .. } => {
                    let address = self.servers.lookup(&name);
                    // Its site may widen an address's limits and never be asked.
                    if address.is_some() {
                        sim.see(Seen::LookedUp { host: name.to_string(), smooth: true });
                    }
                    self.tell(Event::Located { name, address });
                }
                Action::Order(order) => self.obey(order),
                Action::Report(_, report) => self.caller.hear(sim, report),
                Action::Share(..) => unreachable!("this door shares no turns"),
                Action::CacheRead(ticket, key) => self.caller.read_cache(sim, ticket, key),
                Action::CacheWrite(ticket, entries) => {
                    self.caller.write_cache(sim, ticket, &entries)
                }
                Action::Log(record) => Caller::log(sim, &record),
                Action::Sleep { until, .. } => {
                    self.audit();
                    let late = self.sim.delay(Fault::LateTimer, Target::Fetcher, 3);
                    self.alarm = until.map(|until| until - Moment::START + late);
                    return;
                }
                other => unreachable!("{other:?}"),
            }
        }
    }

    /// An audit looks at everything, so a door with hundreds of sites skips some.
    fn audit(&mut self) {
        if self.audits_to_skip > 0 {
            self.audits_to_skip -= 1;
            return;
        }
        assert_eq!(self.door.audit(), Ok(()));
        let sites = self.door.sites().count();
        self.audits_to_skip = if sites < 100 { 0 } else { sites };
    }

    fn go_on(&mut self, permit: PermitId, this: Try) {
        let delay = match (&this.phase, self.overtime(&this)) {
            (_, Some(timeout)) => timeout,
            (Phase::Connected(..), _) => Duration::ZERO,
            _ => {
                ticks(&mut self.sim.rng, 0, 1)
                    + self.sim.delay(Fault::Latency, Target::Exchange(this.id), 8)
            }
        };
        self.agenda.add(self.sim.now + delay, permit);
        self.tries.insert(permit, this);
    }

    fn death(&self, request: &Outgoing) -> Option<Death> {
        self.servers.web.sites.get(host(&request.url))?.death
    }

    /// The timeout that a try runs into, if its site takes it no further.
    fn overtime(&self, Try { request, phase, .. }: &Try) -> Option<Duration> {
        match (self.death(request)?, phase) {
            (Death::Hangs, Phase::Connecting(_)) => Some(request.timeouts.connect),
            (Death::Silent, Phase::Travelling(..)) => Some(request.timeouts.stall),
            (Death::Drips, Phase::Reading(served)) if served.reply.status.is_success() => {
                Some(request.timeouts.total)
            }
            _ => None,
        }
    }

    fn obey(&mut self, order: Order) {
        let (Order::Withdraw(permit) | Order::Abort(permit)) = order else { return };
        match self.tries.get(&permit) {
            Some(&Try { id, phase: Phase::Connecting(_) | Phase::Connected(..), .. }) => {
                self.sim.see(Seen::Abandoned(id));
                self.tell(Event::Step(permit, Step::Withdrawn));
            }
            Some(&Try { id, .. }) if order == Order::Abort(permit) => {
                self.break_off(permit, id, Cause::Aborted);
            }
            _ => return,
        }
        self.tries.remove(&permit);
    }

    fn step(&mut self, permit: PermitId, this: Try) {
        let times_out = self.overtime(&this).is_some();
        let Try { id, request, phase } = this;
        let phase = match phase {
            Phase::Connecting(right) => match self.connect(&request) {
                Ok(address) => {
                    self.tell(Event::Step(permit, Step::Connected(address)));
                    Phase::Connected(right, address)
                }
                Err(cause) => {
                    self.sim.see(Seen::Abandoned(id));
                    marked(&request.headers)
                        .into_iter()
                        .for_each(|r| self.sim.see(Seen::Unsent(r)));
                    return self.fail(permit, cause, false);
                }
            },
            Phase::Connected(right, address) => {
                let message = Box::new(Message {
                    request: marked(&request.headers),
                    connection: id,
                    method: request.method.clone(),
                    url: (*request.url).clone(),
                    headers: (*request.headers).clone(),
                });
                self.sim.see(Seen::Written(id, message.clone()));
                self.tell(Event::Step(right.spend(), Step::Written));
                Phase::Travelling(message, address)
            }
            _ if times_out || self.servers.web.is_cut_off(self.sim.now) => {
                return self.break_off(permit, id, Cause::Timeout);
            }
            // Half the time the sender forgets its timeouts, and only the door can end the try.
            _ if self.sim.strikes(Fault::Stall, Target::Exchange(id)) => {
                if self.sim.rng.bool() {
                    return self.break_off(permit, id, Cause::Timeout);
                }
                self.tries.insert(permit, Try { id, request, phase });
                return;
            }
            Phase::Travelling(message, address) => {
                self.sim.see(Seen::Received(id, address));
                Phase::Answering(self.servers.serve(&mut self.sim, id, &message), address)
            }
            Phase::Answering(served, peer) => {
                self.sim.see(Seen::FirstByte(id));
                self.sim.see(Seen::HeadRead(id));
                let (status, headers) = (served.reply.status, served.reply.headers.clone());
                self.tell(Event::Step(permit, Step::Head(Head::new(status, headers, peer))));
                Phase::Reading(served)
            }
            Phase::Reading(Served { mut payload, .. }) => {
                let is_cut =
                    !payload.is_empty() && self.sim.strikes(Fault::Reset, Target::Exchange(id));
                if is_cut {
                    payload.truncate(self.sim.rng.usize(..payload.len()));
                }
                self.tell(Event::Step(permit, Step::Body(payload)));
                if is_cut {
                    return self.break_off(permit, id, Cause::Cut);
                }
                self.sim.see(Seen::Ended { exchange: id, whole: true });
                return self.tell(Event::Step(permit, Step::End));
            }
        };
        self.go_on(permit, Try { id, request, phase });
    }

    /// The address that answers, unless a proxy finds it.
    fn connect(&mut self, request: &Outgoing) -> Result<Option<IpAddr>, Cause> {
        match self.servers.lookup(host(&request.url)) {
            _ if self.sim.strikes(Fault::FailedLookup, Target::Host(host(&request.url))) => {
                Err(Cause::Lookup)
            }
            _ if self.servers.web.is_cut_off(self.sim.now) => Err(Cause::NoRoute),
            _ if self.death(request) == Some(Death::Hangs) => Err(Cause::Timeout),
            _ if self.death(request) == Some(Death::Refuses) => Err(Cause::Refused),
            _ if request.proxy.is_some() => Ok(None),
            Some(address) if request.reach.allows(address) => Ok(Some(address)),
            Some(_) => Err(Cause::PrivateAddress),
            None => Err(Cause::UnknownName),
        }
    }

    fn break_off(&mut self, permit: PermitId, exchange: u64, cause: Cause) {
        self.sim.see(Seen::Ended { exchange, whole: false });
        self.fail(permit, cause, true);
    }

    fn fail(&mut self, permit: PermitId, cause: Cause, sent: bool) {
        let fault = politeness::Fault { cause, detail: format!("simulated: {cause:?}"), sent };
        self.tell(Event::Step(permit, Step::Failed(fault)));
    }
}

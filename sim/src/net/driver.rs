//! The loop around a [`Fetcher`]. It polls after each event and when asked to, and at no other
//! time, so a wake-up that the core forgets to ask for shows as a run that never ends.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::future::{pending, poll_fn};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use politeness::share::{Call, CallId};
use politeness::transport::{
    ConnId, Handshake, LookupError, LookupId, NetAction, NetEvent, Transport,
};
use politeness::{Event, Fetcher, Moment, Now, Task};
use turmoil::net::TcpStream;

use super::clock::Clock;
use super::socket::{Socket, State};
use super::store::next_opening;
use super::tap::Line;
use super::wire::HANDSHAKE;
use super::{Shared, machine_of};
use crate::caller::Caller;
use crate::simulation::{Agenda, Simulation, Target};
use crate::world::{Script, ticks};
use crate::{Fault, Seen};

const DEAD_ADDRESS: IpAddr = IpAddr::V4(Ipv4Addr::new(203, 0, 113, 255));

pub async fn run(shared: Rc<Shared>, script: Script, seed: u64) -> turmoil::Result {
    let mut driver = Driver::start(&shared, &script, seed, Caller::new(script.clone()));
    // A process that ends in good order first makes its last calls to the store.
    while !driver.caller.is_done() || (script.config.shared && driver.agenda.next_time().is_some())
    {
        if driver.act_on_time(&mut shared.sim())? {
            continue;
        }
        if shared.strikes(Fault::Suspension, Target::Fetcher) {
            let now = turmoil::elapsed();
            let time = next_opening(now + ticks(&mut shared.sim().rng, 10, 70)) - now;
            shared.sim().see(Seen::Suspended(driver.process, time));
            tokio::time::sleep(time).await;
            // The worst order: the core is polled before anything is read.
            driver.drain(&mut shared.sim());
            continue;
        }
        let crashes = shared.strikes(Fault::FetcherCrash, Target::Fetcher);
        if !crashes && !shared.strikes(Fault::FetcherStall, Target::Fetcher) {
            driver.wait().await;
            continue;
        }
        shared.sim().see(Seen::SharingFaltered);
        if crashes {
            let Driver { sockets, mut caller, .. } = driver;
            sockets.into_values().for_each(|socket| socket.close(&mut shared.sim()));
            caller.start_again(&mut shared.sim());
            driver = Driver::start(&shared, &script, seed, caller);
        }
        let now = turmoil::elapsed();
        let back = next_opening(now + ticks(&mut shared.sim().rng, 0, 30));
        tokio::time::sleep(back - now).await;
    }
    Ok(())
}

/// One life of a process.
struct Driver {
    process: u64,
    fetcher: Fetcher,
    caller: Caller,
    clock: Clock,
    shared: Rc<Shared>,
    sockets: BTreeMap<ConnId, Socket>,
    /// The rest of each slow write, and what has been written behind it.
    held_back: BTreeMap<ConnId, Vec<u8>>,
    agenda: Agenda<Later>,
    /// When the fetcher asked to be polled, and when it will be.
    alarm: Option<(Moment, Duration)>,
    /// When the store's latest answer arrives. None overtakes another.
    last_reply: Duration,
}

enum Later {
    Tell(NetEvent),
    Send(ConnId),
    Call(CallId, Box<Call>),
    Reply(Box<Event>),
}

impl Driver {
    fn start(shared: &Rc<Shared>, script: &Script, seed: u64, caller: Caller) -> Self {
        let sim = &mut shared.sim();
        let process = sim.serial();
        let seed = seed.wrapping_add(process);
        let door = caller.door(script.config.clone(), seed);
        Self {
            process,
            fetcher: Fetcher::new(door, Transport::new(script.transport.clone(), seed)),
            caller,
            clock: Clock::unsteady(sim),
            shared: shared.clone(),
            sockets: BTreeMap::new(),
            held_back: BTreeMap::new(),
            agenda: Agenda::new(),
            alarm: None,
            last_reply: Duration::ZERO,
        }
    }

    fn now(&self, sim: &Simulation) -> Now {
        Now { mono: self.clock.at(sim.now), ..self.caller.clocks(sim) }
    }

    fn call_store(&mut self, sim: &mut Simulation, id: CallId, call: Call) {
        let Some(reply) = self.shared.store.borrow_mut().answer(sim, self.process, call) else {
            return;
        };
        let delay = sim.delay(Fault::SlowStore, Target::Store, 30);
        if !delay.is_zero() {
            sim.see(Seen::SharingFaltered);
        }
        self.last_reply = self.last_reply.max(sim.now + delay);
        self.agenda.add(self.last_reply, Later::Reply(Event::Shared(id, reply).into()));
    }

    /// Does one thing whose time has come, if there is one.
    fn act_on_time(&mut self, sim: &mut Simulation) -> turmoil::Result<bool> {
        let now = self.now(sim);
        match self.agenda.pop_due(sim.now) {
            Some(Later::Tell(event)) => self.fetcher.handle_net(now, event),
            Some(Later::Send(conn)) => {
                let held = self.held_back.remove(&conn).unwrap_or_default();
                self.send(sim, conn, &held);
            }
            Some(Later::Call(id, call)) => {
                self.call_store(sim, id, *call);
                return Ok(true);
            }
            Some(Later::Reply(event)) => self.fetcher.handle(now, *event)?,
            None => match self.caller.next_event(sim) {
                Some(event) => self.fetcher.handle(now, event)?,
                None if self.alarm.take_if(|(_, at)| *at <= sim.now).is_some() => {}
                None => return Ok(false),
            },
        }
        self.drain(sim);
        Ok(true)
    }

    /// Waits for the next deadline, or takes in one event from a socket.
    async fn wait(&mut self) {
        let shared = self.shared.clone();
        let times = [self.agenda.next_time(), self.caller.next_time(), self.alarm.map(|a| a.1)];
        let next = times.into_iter().flatten().min().unwrap_or(Duration::MAX);
        let mut timer = pin!(tokio::time::sleep(next.saturating_sub(turmoil::elapsed())));
        let event = poll_fn(|cx| {
            let mut sockets = self.sockets.iter_mut();
            match sockets.find_map(|(conn, socket)| ready_event(socket.poll(*conn, &shared, cx))) {
                Some(event) => Poll::Ready(Some(event)),
                None => timer.as_mut().poll(cx).map(|()| None),
            }
        });
        if let Some(event) = event.await {
            let sim = &mut shared.sim();
            self.fetcher.handle_net(self.now(sim), event);
            self.drain(sim);
        }
    }

    fn drain(&mut self, sim: &mut Simulation) {
        loop {
            let task = self.fetcher.poll(self.now(sim));
            self.caller.watch(sim);
            match task {
                Task::Net(action) => self.perform(sim, action),
                Task::Report(_, report) => self.caller.hear(sim, report),
                Task::Share(id, call) => {
                    self.agenda.add(next_opening(sim.now), Later::Call(id, call))
                }
                Task::CacheRead(ticket, key) => self.caller.read_cache(sim, ticket, key),
                Task::CacheWrite(ticket, entries) => self.caller.write_cache(sim, ticket, &entries),
                Task::Log(record) => Caller::log(sim, &record),
                Task::Sleep { until, .. } => {
                    assert_eq!(self.fetcher.door().audit(), Ok(()));
                    if until != self.alarm.map(|(asked, _)| asked) {
                        let late = |at| {
                            self.clock.when(at) + sim.delay(Fault::LateTimer, Target::Fetcher, 3)
                        };
                        self.alarm = until.zip(until.map(late));
                    }
                    return;
                }
            }
        }
    }

    fn perform(&mut self, sim: &mut Simulation, action: NetAction) {
        match action {
            NetAction::Lookup(id, name) => self.look_up(sim, id, &name),
            NetAction::Connect(conn, address) => self.connect(sim, conn, address),
            NetAction::StartTls(conn, handshake) => self.shake_hands(conn, &handshake),
            NetAction::Write(conn, mut bytes) => {
                self.socket(conn).line.borrow_mut().wrote(sim, &bytes);
                if let Some(held) = self.held_back.get_mut(&conn) {
                    return held.extend(bytes);
                } else if bytes.len() > 1
                    && sim.strikes(
                        Fault::SlowWrite,
                        Target::Connection(self.socket(conn).line.borrow().id),
                    )
                {
                    let rest = bytes.split_off(sim.rng.usize(1..bytes.len()));
                    self.held_back.insert(conn, rest.into());
                    self.agenda.add(sim.now + ticks(&mut sim.rng, 0, 5), Later::Send(conn));
                }
                self.send(sim, conn, &bytes);
            }
            NetAction::StopReading(conn) => self.socket(conn).reading = false,
            NetAction::ResumeReading(conn) => self.socket(conn).reading = true,
            NetAction::Close(conn) => {
                self.sockets.remove(&conn).expect("one Close for each Connect").close(sim);
            }
        }
    }

    fn shake_hands(&mut self, conn: ConnId, handshake: &Handshake) {
        let servers = self.shared.servers.borrow();
        let site = &servers.web.sites[&handshake.name];
        let (habit, issuer) = (site.http2, site.issuer.clone().map(|url| (site.address, url)));
        drop(servers);
        let socket = self.socket(conn);
        socket.shaking_hands = true;
        socket.missing_issuer = issuer.filter(|(_, url)| handshake.issuers.get(url).is_none());
        socket.write(&[HANDSHAKE]);
        let mut line = socket.line.borrow_mut();
        (line.secure, line.http2) = (true, habit.filter(|_| handshake.http2));
        line.streams = line.http2.map(|_| Default::default());
        line.has_fallen_back = habit.is_some() && !handshake.http2;
    }

    fn socket(&mut self, conn: ConnId) -> &mut Socket {
        self.sockets.get_mut(&conn).expect("no action names a closed connection")
    }

    fn send(&mut self, sim: &Simulation, conn: ConnId, bytes: &[u8]) {
        if let Some(socket) = self.sockets.get(&conn) {
            if !self.shared.servers.borrow().web.is_cut_off(sim.now) {
                socket.write(bytes);
            }
            self.agenda.add(sim.now, Later::Tell(NetEvent::Wrote(conn, bytes.len())));
        }
    }

    fn look_up(&mut self, sim: &mut Simulation, id: LookupId, name: &Arc<str>) {
        let answer = match self.shared.servers.borrow().lookup(name) {
            _ if sim.strikes(Fault::FailedLookup, Target::Host(name)) => {
                Err(LookupError::Temporary)
            }
            Some(address) if sim.strikes(Fault::DeadAddress, Target::Host(name)) => {
                Ok(vec![DEAD_ADDRESS, address])
            }
            Some(address) => Ok(vec![address]),
            None => Err(LookupError::Unknown),
        };
        let delay = sim.delay(Fault::SlowLookup, Target::Host(name), 25);
        sim.see(Seen::LookedUp {
            host: name.to_string(),
            smooth: answer.as_ref().is_ok_and(|addresses| addresses.len() == 1) && delay.is_zero(),
        });
        self.agenda.add(sim.now + delay, Later::Tell(NetEvent::Resolved(id, answer)));
    }

    fn connect(&mut self, sim: &mut Simulation, conn: ConnId, address: SocketAddr) {
        let id = sim.serial();
        let servers = self.shared.servers.borrow();
        // A connection to a shared address may be for any of its sites.
        let mut sites = servers.web.sites.iter().filter(|(_, site)| site.address == address.ip());
        let site = sites.next().filter(|_| sites.next().is_none());
        sim.see(Seen::Dialed(id, site.map_or_else(|| address.to_string(), |site| site.0.clone())));
        sim.see(Seen::Owned(id, self.process));
        let state = State::Connecting(match address.ip() {
            _ if servers.web.is_cut_off(sim.now) => Box::pin(pending()),
            DEAD_ADDRESS => Box::pin(pending()),
            live => Box::pin(TcpStream::connect(machine_of(live))),
        });
        let socket = Socket {
            line: Rc::new(RefCell::new(Line::new(id, address))),
            state,
            shaking_hands: false,
            missing_issuer: None,
            reading: true,
        };
        self.sockets.insert(conn, socket);
    }
}

fn ready_event(poll: Poll<NetEvent>) -> Option<NetEvent> {
    match poll {
        Poll::Ready(event) => Some(event),
        Poll::Pending => None,
    }
}

//! The loop around a [`Fetcher`]. It polls after each event and when asked to, and at no other
//! time, so a wake-up that the core forgets to ask for shows as a run that never ends.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::future::{pending, poll_fn};
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use politeness::transport::{
    ConnId, Ending, LookupError, LookupId, NetAction, NetEvent, Transport,
};
use politeness::{Fetcher, Moment, Politeness, Task};
use tokio::io::{AsyncRead, ReadBuf};
use turmoil::net::TcpStream;

use super::tap::Line;
use super::wire::{ALERT, HANDSHAKE};
use super::{Shared, machine_of};
use crate::caller::{Caller, Jar};
use crate::stage::{Agenda, Stage};
use crate::world::{Script, ticks};
use crate::{Fault, Seen};

const DEAD_ADDRESS: IpAddr = IpAddr::V4(Ipv4Addr::new(203, 0, 113, 255));

pub async fn run(shared: Rc<Shared>, script: Script, seed: u64) -> turmoil::Result {
    let door = Politeness::new(script.config.clone(), seed).with_cookies(Box::<Jar>::default());
    let mut driver = Driver {
        fetcher: Fetcher::new(door, Transport::new(script.transport.clone(), seed)),
        caller: Caller::new(script),
        shared: shared.clone(),
        sockets: BTreeMap::new(),
        agenda: Agenda::new(),
        alarm: None,
    };
    while !driver.caller.is_done() {
        if !driver.act_on_time(&mut shared.stage())? {
            driver.wait().await;
        }
    }
    Ok(())
}

struct Driver {
    fetcher: Fetcher,
    caller: Caller,
    shared: Rc<Shared>,
    sockets: BTreeMap<ConnId, Socket>,
    agenda: Agenda<Later>,
    /// When the fetcher asked to be polled, and when it will be.
    alarm: Option<(Moment, Duration)>,
}

enum Later {
    Tell(NetEvent),
    Send(ConnId, Bytes),
}

struct Socket {
    line: Rc<RefCell<Line>>,
    state: State,
    shaking_hands: bool,
    reading: bool,
}

enum State {
    Connecting(Pin<Box<dyn Future<Output = io::Result<TcpStream>>>>),
    Open(TcpStream),
    Ended,
}

impl Driver {
    /// Does one thing whose time has come, if there is one.
    fn act_on_time(&mut self, stage: &mut Stage) -> turmoil::Result<bool> {
        let now = self.caller.clocks(stage);
        match self.agenda.pop_due(stage.now) {
            Some(Later::Tell(event)) => self.fetcher.handle_net(now, event),
            Some(Later::Send(conn, bytes)) => self.send(stage, conn, &bytes),
            None => match self.caller.next_event(stage) {
                Some(event) => self.fetcher.handle(now, event)?,
                None if self.alarm.take_if(|(_, at)| *at <= stage.now).is_some() => {}
                None => return Ok(false),
            },
        }
        self.drain(stage);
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
            let stage = &mut shared.stage();
            self.fetcher.handle_net(self.caller.clocks(stage), event);
            self.drain(stage);
        }
    }

    fn drain(&mut self, stage: &mut Stage) {
        loop {
            match self.fetcher.poll(self.caller.clocks(stage)) {
                Task::Net(action) => self.perform(stage, action),
                Task::Report(_, report) => self.caller.hear(stage, report),
                Task::Share(..) => unreachable!("this door shares no turns"),
                Task::CacheRead(ticket, key) => self.caller.read_cache(stage, ticket, key),
                Task::CacheWrite(entry) => self.caller.write_cache(stage, *entry),
                Task::Log(record) => Caller::log(stage, &record),
                Task::Sleep { until, .. } => {
                    if until != self.alarm.map(|(asked, _)| asked) {
                        let late = |at| at - Moment::START + stage.delay(Fault::LateTimer, 3);
                        self.alarm = until.zip(until.map(late));
                    }
                    return;
                }
            }
        }
    }

    fn perform(&mut self, stage: &mut Stage, action: NetAction) {
        match action {
            NetAction::Lookup(id, name) => self.look_up(stage, id, &name),
            NetAction::Connect(conn, address) => self.connect(stage, conn, address),
            NetAction::StartTls(conn, _) => {
                let socket = self.socket(conn);
                (socket.shaking_hands, socket.line.borrow_mut().secure) = (true, true);
                socket.write(&[HANDSHAKE]);
            }
            NetAction::Write(conn, mut bytes) => {
                self.socket(conn).line.borrow_mut().wrote(stage, &bytes);
                if bytes.len() > 1 && stage.strikes(Fault::SlowWrite) {
                    let rest = bytes.split_off(stage.rng.usize(1..bytes.len()));
                    self.agenda
                        .add(stage.now + ticks(&mut stage.rng, 0, 5), Later::Send(conn, rest));
                }
                self.send(stage, conn, &bytes);
            }
            NetAction::StopReading(conn) => self.socket(conn).reading = false,
            NetAction::ResumeReading(conn) => self.socket(conn).reading = true,
            NetAction::Close(conn) => {
                let socket = self.sockets.remove(&conn).expect("one Close for each Connect");
                let mut line = socket.line.borrow_mut();
                line.end(stage, false);
                if line.exchange.is_none() {
                    stage.see(Seen::Abandoned(line.id));
                }
            }
        }
    }

    fn socket(&mut self, conn: ConnId) -> &mut Socket {
        self.sockets.get_mut(&conn).expect("no action names a closed connection")
    }

    fn send(&mut self, stage: &Stage, conn: ConnId, bytes: &[u8]) {
        if let Some(socket) = self.sockets.get(&conn) {
            socket.write(bytes);
            self.agenda.add(stage.now, Later::Tell(NetEvent::Wrote(conn, bytes.len())));
        }
    }

    fn look_up(&mut self, stage: &mut Stage, id: LookupId, name: &Arc<str>) {
        let answer = match self.shared.servers.borrow().lookup(name) {
            _ if stage.strikes(Fault::FailedLookup) => Err(LookupError::Temporary),
            Some(address) if stage.strikes(Fault::DeadAddress) => Ok(vec![DEAD_ADDRESS, address]),
            Some(address) => Ok(vec![address]),
            None => Err(LookupError::Unknown),
        };
        let delay = stage.delay(Fault::SlowLookup, 25);
        stage.see(Seen::LookedUp {
            host: name.to_string(),
            smooth: answer.as_ref().is_ok_and(|addresses| addresses.len() == 1) && delay.is_zero(),
        });
        self.agenda.add(stage.now + delay, Later::Tell(NetEvent::Resolved(id, answer)));
    }

    fn connect(&mut self, stage: &mut Stage, conn: ConnId, address: SocketAddr) {
        let id = stage.serial();
        let servers = self.shared.servers.borrow();
        let site = servers.web.sites.iter().find(|(_, site)| site.address == address.ip());
        stage
            .see(Seen::Dialed(id, site.map_or_else(|| address.to_string(), |site| site.0.clone())));
        let state = State::Connecting(match address.ip() {
            DEAD_ADDRESS => Box::pin(pending()),
            live => Box::pin(TcpStream::connect(machine_of(live))),
        });
        let socket = Socket {
            line: Rc::new(RefCell::new(Line::new(id, address))),
            state,
            shaking_hands: false,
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

impl Socket {
    /// A write to a broken connection is lost, and the next read tells of the break.
    fn write(&self, bytes: &[u8]) {
        if let State::Open(stream) = &self.state {
            _ = stream.try_write(bytes);
        }
    }

    fn poll(&mut self, conn: ConnId, shared: &Shared, cx: &mut Context) -> Poll<NetEvent> {
        let mut space = [0; 2048];
        let mut buffer = ReadBuf::new(&mut space);
        let read = match &mut self.state {
            State::Connecting(connecting) => {
                let connected = ready!(connecting.as_mut().poll(cx));
                let Ok((local, stream)) = connected.and_then(|s| Ok((s.local_addr()?, s))) else {
                    return self.end(conn, shared, Ending::Refused);
                };
                shared.lines.borrow_mut().insert(local, self.line.clone());
                self.state = State::Open(stream);
                return Poll::Ready(NetEvent::Connected(conn));
            }
            State::Open(stream) if self.reading => {
                ready!(Pin::new(stream).poll_read(cx, &mut buffer))
            }
            State::Open(_) | State::Ended => return Poll::Pending,
        };
        match (read, buffer.filled()) {
            (Err(_), _) => self.end(conn, shared, Ending::Reset),
            (_, []) => {
                let crash = if self.line.borrow().secure { Ending::Abrupt } else { Ending::Clean };
                let ending = self.line.borrow().ending.clone().unwrap_or(crash);
                self.end(conn, shared, ending)
            }
            (_, [ALERT]) if self.shaking_hands => {
                self.end(conn, shared, Ending::Tls("the certificate is bad".into()))
            }
            _ if std::mem::take(&mut self.shaking_hands) => Poll::Ready(NetEvent::TlsReady(conn)),
            (_, bytes) => {
                self.line.borrow_mut().read(&mut shared.stage(), bytes.len());
                Poll::Ready(NetEvent::Received(conn, Bytes::copy_from_slice(bytes)))
            }
        }
    }

    fn end(&mut self, conn: ConnId, shared: &Shared, ending: Ending) -> Poll<NetEvent> {
        self.state = State::Ended;
        self.line.borrow_mut().lose(&mut shared.stage(), &ending);
        Poll::Ready(NetEvent::Closed(conn, ending))
    }
}

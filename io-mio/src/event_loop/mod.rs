//! The loop that runs a [`Fetcher`] on its own thread. It moves bytes and time, and decides nothing.
//!
//! Everything that can block is elsewhere: consumers read [`Mailbox`]es, and the cache and the log
//! have a [`Stage`] each. Work crosses between threads in batches, once a round. When any of them
//! falls behind, the door is told, and pauses the flows concerned.

mod inbox;
mod mailbox;
mod stage;
mod stores;

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use politeness::transport::{NetAction, NetEvent};
use politeness::{Event, Fetcher, Flow, FlowControl, Now, Report, Task};

pub(crate) use self::inbox::{Command, Inbox};
pub(crate) use self::mailbox::{Collected, Mailbox};
pub(crate) use self::stores::{LogSink, Stores};
use crate::net::Network;

/// How much is read before the core works through it.
const BYTES_A_DRAIN: usize = 128 << 10;

pub(crate) struct EventLoop {
    fetcher: Fetcher,
    network: Network,
    inbox: Arc<Inbox>,
    stores: Stores,
    routes: BTreeMap<Flow, Route>,
    writes: Vec<NetAction>,
    clock: Clock,
}

/// The way to one flow's consumer.
struct Route {
    mailbox: Arc<Mailbox>,
    unsent: Vec<Report>,
    paused: bool,
}

struct Clock {
    start: Instant,
    /// What the wall clock would have shown at `start`. It is read once a round, as it may jump.
    wall_start: SystemTime,
}

impl Clock {
    fn now(&self) -> Now {
        Now::since(self.wall_start, self.start.elapsed())
    }

    fn read_wall(&mut self) {
        self.wall_start = SystemTime::now() - self.start.elapsed();
    }
}

impl EventLoop {
    pub fn new(fetcher: Fetcher, network: Network, inbox: Arc<Inbox>, stores: Stores) -> Self {
        let clock = Clock { start: Instant::now(), wall_start: SystemTime::now() };
        Self { fetcher, network, inbox, stores, routes: BTreeMap::new(), writes: Vec::new(), clock }
    }

    /// Runs until it is told to stop.
    pub fn run(mut self) -> io::Result<()> {
        let mut commands = Vec::new();
        loop {
            self.clock.read_wall();
            while self.receive() {
                self.drain(self.clock.now());
            }
            self.inbox.take(&mut commands);
            let now = self.clock.now();
            for command in commands.drain(..) {
                if !self.obey(now, command) {
                    self.drain(now);
                    return Ok(());
                }
            }
            let mut timeout = self.drain(self.clock.now());
            while self.hand_over() {
                timeout = self.drain(self.clock.now());
            }
            self.network.wait(timeout)?;
        }
    }

    /// Tells the core of some of the round's events, and returns whether there may be more.
    ///
    /// Reading several sockets, then deciding, then writing keeps each kind of work in the
    /// processor's caches.
    fn receive(&mut self) -> bool {
        let mut bytes = 0;
        while bytes < BYTES_A_DRAIN {
            let Some(event) = self.network.next_event() else { return false };
            bytes += if let NetEvent::Received(_, received) = &event { received.len() } else { 0 };
            self.fetcher.handle_net(self.clock.now(), event);
        }
        true
    }

    /// Returns whether to go on.
    fn obey(&mut self, now: Now, command: Command) -> bool {
        match command {
            Command::Event(event) => self.tell(now, event),
            Command::Open(flow, mailbox) => {
                self.routes.insert(flow, Route { mailbox, unsent: Vec::new(), paused: false });
            }
            Command::Close(flow) => {
                self.routes.remove(&flow);
                self.tell(now, Event::Flow(flow, FlowControl::Close));
            }
            Command::Inspect(look) => look(self.fetcher.door(), now),
            Command::Flush(done) => {
                self.drain(now);
                self.stores.flush(done);
            }
            Command::Stop => return false,
        }
        true
    }

    fn tell(&mut self, now: Now, event: Event) {
        if let Err(misuse) = self.fetcher.handle(now, event) {
            self.stores.fault(io::Error::new(io::ErrorKind::InvalidInput, misuse));
        }
    }

    /// Does all that the core wants done, and returns how long it may then sleep.
    fn drain(&mut self, mut now: Now) -> Option<Duration> {
        loop {
            match self.fetcher.poll(now) {
                // Nothing is read before the drain ends, so a write is as right then as it is now.
                Task::Net(write @ NetAction::Write(..)) => self.writes.push(write),
                Task::Net(action) => {
                    self.write();
                    self.network.perform(action);
                    // A pause can run from a close, and the others can take a while.
                    now = self.clock.now();
                }
                Task::Report(flow, report) => {
                    if let Some(route) = self.routes.get_mut(&flow) {
                        route.unsent.push(report);
                    }
                }
                Task::CacheRead(ticket, key) => self.stores.read(ticket, key),
                Task::CacheWrite(entry) => self.stores.write(entry),
                Task::Share(id, call) => self.stores.share(id, *call),
                Task::Log(record) => self.stores.log(*record),
                Task::Sleep { until, .. } => {
                    self.write();
                    return until.map(|until| until - self.clock.now().mono);
                }
            }
        }
    }

    fn write(&mut self) {
        for write in self.writes.drain(..) {
            self.network.perform(write);
        }
    }

    /// Passes the round's work to the other threads. Returns whether a flow was paused or resumed.
    fn hand_over(&mut self) -> bool {
        let stores_are_behind = self.stores.hand_over();
        let mut changes = Vec::new();
        for (&flow, route) in &mut self.routes {
            let is_behind = route.mailbox.deliver(&mut route.unsent) || stores_are_behind;
            if std::mem::replace(&mut route.paused, is_behind) != is_behind {
                changes.push(Event::Flow(
                    flow,
                    if is_behind { FlowControl::Pause } else { FlowControl::Resume },
                ));
            }
        }
        let changed = !changes.is_empty();
        for change in changes {
            self.tell(self.clock.now(), change);
        }
        changed
    }
}

/// However the loop ends, nobody is left waiting for it.
impl Drop for EventLoop {
    fn drop(&mut self) {
        self.inbox.close();
        for route in self.routes.values() {
            route.mailbox.orphan();
        }
    }
}

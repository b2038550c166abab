//! The loop that runs a [`Fetcher`] on its own thread. It moves bytes and time, and decides nothing.
//!
//! Everything that can block is elsewhere: consumers read [`Mailbox`]es, and the cache and the log
//! have a [`StoreThread`] each. Work crosses between threads in batches, at the end of a round. When any of them
//! falls behind, the door is told, and pauses the flows concerned.

mod gather;
mod inbox;
mod mailbox;
mod routes;
mod store_thread;
mod stores;

use std::io;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use politeness::transport::{NetAction, NetEvent};
use politeness::{Event, Fetcher, FlowControl, Moment, Now, Task};

use self::gather::Round;
pub(crate) use self::inbox::{Command, Inbox};
pub(crate) use self::mailbox::Mailbox;
use self::routes::Routes;
pub(crate) use self::stores::{LogSink, Stores};
use crate::Stopwatch;
use crate::locks::Wait;
use crate::net::Network;

/// How much is read before the core works through it.
const BYTES_A_DRAIN: usize = 128 << 10;
const LOCK_CHECK: Duration = Duration::from_secs(1);
/// The system's timer stands still while the machine sleeps, so a long wait is taken in parts.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

pub(crate) struct EventLoop {
    fetcher: Fetcher,
    network: Network,
    inbox: Arc<Inbox>,
    stores: Stores,
    routes: Routes,
    writes: Vec<NetAction>,
    clock: Clock,
    /// When we last looked whether the cache waits for another process's lock.
    lock_checked: Moment,
}

struct Clock {
    start: Stopwatch,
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
        let clock = Clock { start: Stopwatch::start(), wall_start: SystemTime::now() };
        Self {
            fetcher,
            network,
            inbox,
            stores,
            routes: Routes::default(),
            writes: Vec::new(),
            clock,
            lock_checked: Moment::START,
        }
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
            self.check_lock(now.mono);
            let until = self.settle();
            let until = [until, self.routes.due(), self.stores.due()].into_iter().flatten().min();
            let wait = until.map(|until| (until - self.clock.now().mono).min(LONGEST_WAIT));
            self.network.wait(wait)?;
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

    fn check_lock(&mut self, now: Moment) {
        let time = now - self.lock_checked;
        if time >= LOCK_CHECK {
            self.lock_checked = now;
            if Wait::is_any_under_way() {
                self.fetcher.excuse_cache(time);
            }
        }
    }

    /// Returns whether to go on.
    fn obey(&mut self, now: Now, command: Command) -> bool {
        match command {
            Command::Event(event) => self.tell(now, event),
            Command::Open(mailbox) => self.routes.open(mailbox),
            Command::Review(flow) => self.routes.review(flow),
            Command::Close(flow) => {
                self.routes.close(flow);
                self.tell(now, Event::Flow(flow, FlowControl::Close));
            }
            Command::Inspect(look) => look(self.fetcher.door(), now),
            Command::Flush(done) => {
                self.settle();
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

    /// Drains and hands over until no flow changes, and returns until when the core may sleep.
    fn settle(&mut self) -> Option<Moment> {
        loop {
            let until = self.drain(self.clock.now());
            if !self.hand_over() {
                return until;
            }
        }
    }

    /// Does all that the core wants done, and returns until when it may then sleep.
    fn drain(&mut self, mut now: Now) -> Option<Moment> {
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
                Task::Report(flow, report) => self.routes.report(flow, report),
                Task::CacheRead(ticket, key) => self.stores.read(ticket, key),
                Task::CacheWrite(ticket, entries) => self.stores.write(ticket, entries),
                Task::Share(id, call) => self.stores.share(id, *call),
                Task::Log(record) => self.stores.log(*record),
                Task::Sleep { until, .. } => {
                    self.write();
                    return until;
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
        let in_flight = self.fetcher.door().in_flight();
        let round = Round { now: self.clock.now().mono, expects_more: in_flight > 0 };
        let changes = self.routes.hand_over(round, self.stores.hand_over(round, in_flight));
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
    }
}

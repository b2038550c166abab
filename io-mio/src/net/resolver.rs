//! The system resolver blocks, so it runs on threads that are started as they are needed.

use std::collections::VecDeque;
use std::net::IpAddr;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::thread;

use dns_lookup::LookupErrorKind;
use mio::Waker;
use politeness::transport::{LookupError, LookupId, NetEvent};

pub(super) const MOST_THREADS: usize = 64;

type Question = (LookupId, Arc<str>);
type Ask = fn(&str) -> Result<Vec<IpAddr>, LookupError>;

/// Dropping it waits for no thread: each ends when its lookup does.
pub(super) struct Resolver {
    questions: Sender<Question>,
    answers: Receiver<NetEvent>,
    worker: Worker,
    threads: usize,
    unanswered: usize,
}

#[derive(Clone)]
struct Worker {
    questions: Arc<Mutex<Receiver<Question>>>,
    answers: Sender<NetEvent>,
    waker: Arc<Waker>,
    ask: Ask,
}

impl Resolver {
    pub fn new(waker: Arc<Waker>, ask: Ask) -> Self {
        let (questions, asked) = channel();
        let (answered, answers) = channel();
        let worker =
            Worker { questions: Arc::new(Mutex::new(asked)), answers: answered, waker, ask };
        Self { questions, answers, worker, threads: 0, unanswered: 0 }
    }

    /// Starts a lookup. Returns its failure at once if no thread can be had.
    pub fn ask(&mut self, id: LookupId, name: Arc<str>) -> Option<NetEvent> {
        if self.threads <= self.unanswered && self.threads < MOST_THREADS {
            let worker = self.worker.clone();
            let started = thread::Builder::new().name("resolver".into()).spawn(|| worker.run());
            self.threads += usize::from(started.is_ok());
        }
        if self.threads == 0 || self.questions.send((id, name)).is_err() {
            return Some(NetEvent::Resolved(id, Err(LookupError::Temporary)));
        }
        self.unanswered += 1;
        None
    }

    pub fn collect(&mut self, events: &mut VecDeque<NetEvent>) {
        for answer in self.answers.try_iter() {
            self.unanswered -= 1;
            events.push_back(answer);
        }
    }
}

impl Worker {
    fn run(self) -> Option<()> {
        loop {
            let (id, name) = self.questions.lock().ok()?.recv().ok()?;
            self.answers.send(NetEvent::Resolved(id, (self.ask)(&name))).ok()?;
            self.waker.wake().ok()?;
        }
    }
}

pub(super) fn ask_system(name: &str) -> Result<Vec<IpAddr>, LookupError> {
    dns_lookup::lookup_host(name).map(Iterator::collect).map_err(|error| match error.kind() {
        LookupErrorKind::NoName | LookupErrorKind::NoData => LookupError::Unknown,
        _ => LookupError::Temporary,
    })
}

//! The system resolver blocks, so it runs on threads that are started as they are needed.

use std::collections::VecDeque;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};

use dns_lookup::LookupErrorKind;
use mio::Waker;
use politeness::transport::{LookupError, LookupId, NetEvent};

use crate::pool::Pool;

pub(super) const MOST_THREADS: usize = 64;

type Ask = fn(&str) -> Result<Vec<IpAddr>, LookupError>;

pub(super) struct Resolver {
    threads: Pool,
    answered: Sender<NetEvent>,
    answers: Receiver<NetEvent>,
    waker: Arc<Waker>,
    ask: Ask,
}

impl Resolver {
    pub fn new(waker: Arc<Waker>, ask: Ask) -> Self {
        let (answered, answers) = channel();
        Self { threads: Pool::new("resolver", MOST_THREADS), answered, answers, waker, ask }
    }

    pub fn ask(&mut self, id: LookupId, name: Arc<str>) {
        let (ask, answered, waker) = (self.ask, self.answered.clone(), self.waker.clone());
        self.threads.run(move || {
            // Either fails only if the loop has ended, and then nobody wants the answer.
            let _ = (answered.send(NetEvent::Resolved(id, ask(&name))), waker.wake());
        });
    }

    pub fn collect(&mut self, events: &mut VecDeque<NetEvent>) {
        events.extend(self.answers.try_iter());
    }
}

pub(super) fn ask_system(name: &str) -> Result<Vec<IpAddr>, LookupError> {
    dns_lookup::lookup_host(name).map(Iterator::collect).map_err(|error| match error.kind() {
        LookupErrorKind::NoName | LookupErrorKind::NoData => LookupError::Unknown,
        _ => LookupError::Temporary,
    })
}

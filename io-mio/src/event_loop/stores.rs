//! The cache, the log and the shared turns, each on a thread of its own so that none holds the loop up.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex};

use politeness::cache::{self, CacheStore, Entry, Key};
use politeness::log::Record;
use politeness::share::{self, Call, CallId, TurnStore};
use politeness::{Event, Ticket};

use super::stage::Stage;
use super::{Command, Inbox};
use crate::lock;

pub(crate) type LogSink = Box<dyn FnMut(&[Record]) -> io::Result<()> + Send>;

enum CacheWork {
    Read(Ticket, Key),
    Write(Box<Entry>),
}

/// The first local fault that has not been reported.
#[derive(Default)]
struct Fault(Mutex<Option<io::Error>>);

impl Fault {
    fn note(&self, error: io::Error) {
        lock(&self.0).get_or_insert(error);
    }
}

/// Answers a flush when the last stage lets go of it.
struct Receipt(Sender<io::Result<()>>, Arc<Fault>);

impl Drop for Receipt {
    fn drop(&mut self) {
        let _ = self.0.send(lock(&self.1.0).take().map_or(Ok(()), Err));
    }
}

pub(crate) struct Stores {
    cache: Option<Stage<CacheWork>>,
    log: Option<Stage<Record>>,
    turns: Option<Stage<(CallId, Call)>>,
    inbox: Arc<Inbox>,
    fault: Arc<Fault>,
}

impl Stores {
    pub fn start(
        cache: Option<Box<dyn CacheStore>>,
        log: Option<LogSink>,
        turns: Option<Box<dyn TurnStore>>,
        inbox: &Arc<Inbox>,
    ) -> io::Result<Self> {
        let fault = Arc::<Fault>::default();
        let cache = cache.map(|mut store| {
            let (answers, fault) = (inbox.clone(), fault.clone());
            Stage::start("cache", inbox.clone(), move |work| {
                serve_cache(&mut *store, work, &answers, &fault)
            })
        });
        let log = log.map(|mut sink| {
            let fault = fault.clone();
            Stage::start("log", inbox.clone(), move |records| {
                guarded(|| sink(&records), || io::Error::other("the log panicked"))
                    .unwrap_or_else(|error| fault.note(error))
            })
        });
        let turns = turns.map(|mut store| {
            let (answers, fault) = (inbox.clone(), fault.clone());
            Stage::start("turns", inbox.clone(), move |calls| {
                serve_turns(&mut *store, calls, &answers, &fault)
            })
        });
        Ok(Self {
            cache: cache.transpose()?,
            log: log.transpose()?,
            turns: turns.transpose()?,
            inbox: inbox.clone(),
            fault,
        })
    }

    pub(super) fn read(&mut self, ticket: Ticket, key: Key) {
        match &mut self.cache {
            Some(cache) => cache.push(CacheWork::Read(ticket, key), 0),
            None => self.inbox.send([Command::Event(Event::CacheRead(ticket, Err(no_cache())))]),
        }
    }

    pub(super) fn write(&mut self, entry: Box<Entry>) {
        let bytes = entry.body.len();
        match &mut self.cache {
            Some(cache) => cache.push(CacheWork::Write(entry), bytes),
            None => self.fault(io::Error::other(no_cache())),
        }
    }

    pub(super) fn share(&mut self, id: CallId, call: Call) {
        if let Some(turns) = &mut self.turns {
            turns.push((id, call), 0);
        }
    }

    pub(super) fn log(&mut self, record: Record) {
        if let Some(log) = &mut self.log {
            log.push(record, 0);
        }
    }

    pub(super) fn fault(&self, error: io::Error) {
        self.fault.note(error);
    }

    /// Passes on the round's work, and returns whether a store is behind.
    pub(super) fn hand_over(&mut self) -> bool {
        self.hand_over_with(None)
    }

    pub(super) fn flush(&mut self, done: Sender<io::Result<()>>) {
        self.hand_over_with(Some(Arc::new(Receipt(done, self.fault.clone()))));
    }

    fn hand_over_with(&mut self, receipt: Option<Arc<dyn Send + Sync>>) -> bool {
        // The door bounds its calls by itself.
        self.turns.as_mut().map(|turns| turns.hand_over(receipt.clone()));
        let cache = self.cache.as_mut().is_some_and(|cache| cache.hand_over(receipt.clone()));
        let log = self.log.as_mut().is_some_and(|log| log.hand_over(receipt));
        cache || log
    }
}

fn no_cache() -> cache::Error {
    cache::Error(
        "a request uses the cache, but the client has none; give it one with `Builder::cache`"
            .to_owned(),
    )
}

/// Calls the caller's store. Its panic is a fault like any other, so no loss goes unreported.
fn guarded<T, E>(call: impl FnOnce() -> Result<T, E>, panicked: fn() -> E) -> Result<T, E> {
    catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|_| Err(panicked()))
}

/// Writes first, in one go, so that every read sees the writes that were asked for before it.
fn serve_cache(store: &mut dyn CacheStore, work: Vec<CacheWork>, answers: &Inbox, fault: &Fault) {
    let (mut reads, mut writes) = (Vec::new(), Vec::new());
    for item in work {
        match item {
            CacheWork::Read(ticket, key) => reads.push((ticket, key)),
            CacheWork::Write(entry) => writes.push(*entry),
        }
    }
    let panicked = || cache::Error("the cache panicked".to_owned());
    if !writes.is_empty() {
        guarded(|| store.write(&writes), panicked)
            .unwrap_or_else(|error| fault.note(io::Error::other(error)));
    }
    let read = |(ticket, key)| {
        Command::Event(Event::CacheRead(ticket, guarded(|| store.read(key), panicked)))
    };
    answers.send(reads.into_iter().map(read).collect::<Vec<_>>());
}

fn serve_turns(
    store: &mut dyn TurnStore,
    calls: Vec<(CallId, Call)>,
    answers: &Inbox,
    fault: &Fault,
) {
    let (ids, calls): (Vec<_>, Vec<_>) = calls.into_iter().unzip();
    let panicked = || share::Error::Broken("the store of turns panicked".to_owned());
    let replies: Vec<Result<_, share::Error>> = match guarded(|| store.exchange(&calls), panicked) {
        Ok(replies) => replies.into_iter().map(Ok).collect(),
        Err(error) => {
            if let share::Error::Broken(cause) = &error {
                fault.note(io::Error::other(cause.clone()));
            }
            vec![Err(error); ids.len()]
        }
    };
    answers.send(
        ids.into_iter().zip(replies).map(|(id, reply)| Command::Event(Event::Shared(id, reply))),
    );
}

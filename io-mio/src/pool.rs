//! Threads for work that blocks, started as they are needed.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::thread;

type Work = Box<dyn FnOnce() + Send>;

/// Dropping it waits for no thread: each ends when the work has run out.
pub(crate) struct Pool {
    name: &'static str,
    most_threads: usize,
    threads: usize,
    sender: Sender<Work>,
    receiver: Arc<Mutex<Receiver<Work>>>,
    unfinished: Arc<AtomicUsize>,
}

impl Pool {
    pub fn new(name: &'static str, most_threads: usize) -> Self {
        let (sender, receiver) = channel();
        Self {
            name,
            most_threads,
            threads: 0,
            sender,
            receiver: Arc::new(Mutex::new(receiver)),
            unfinished: Arc::default(),
        }
    }

    /// Has `work` run, in order of arrival; on this very thread, if the system grants no other.
    pub fn run(&mut self, work: impl FnOnce() + Send + 'static) {
        if self.threads <= self.unfinished.load(Ordering::Relaxed)
            && self.threads < self.most_threads
        {
            let (receiver, unfinished) = (self.receiver.clone(), self.unfinished.clone());
            let started = thread::Builder::new().name(self.name.into()).spawn(move || {
                let next = || crate::lock(&receiver).recv();
                while let Ok(work) = next() {
                    work();
                    unfinished.fetch_sub(1, Ordering::Relaxed);
                }
            });
            match started {
                Ok(_) => self.threads += 1,
                Err(_) if self.threads == 0 => return work(),
                Err(_) => {}
            }
        }
        self.unfinished.fetch_add(1, Ordering::Relaxed);
        // This cannot fail, since the pool holds the receiver too.
        let _ = self.sender.send(Box::new(work));
    }
}

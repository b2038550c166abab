//! The client. Its blocking methods wait on the same mailboxes that its futures poll.

mod all;
mod batch;
mod builder;
mod futures;
mod hooks;
mod intake;
#[cfg(feature = "reqwest")]
mod middleware;
mod prompter;
#[cfg(feature = "tracing")]
mod spans;
mod stream;
mod wait;

use std::future::poll_fn;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::{fmt, io};

use politeness::{
    Asks, Config, Delivery, Failure, Now, Outcome, Politeness, Report, Request, Response,
};

#[cfg(feature = "run")]
pub(crate) use self::all::Held;
pub use self::batch::{Batch, Interrupt};
pub use self::builder::{BuildError, Builder};
pub(crate) use self::intake::Intake;
pub use self::stream::Stream;
use self::wait::block_on;
pub use self::wait::poll_here;
use crate::RetryPolicy;
use crate::download::{FileSink, Fingerprint};
use crate::event_loop::{Command, Inbox};

/// A polite HTTP client, for threads and for tasks on any runtime.
///
/// Clones are cheap and share one door, so each site's budget holds across threads. The door runs
/// on a thread of its own, which ends with the last clone.
#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    inbox: Arc<Inbox>,
    /// The source of request ids and flows.
    ids: Arc<AtomicU64>,
    flows: AtomicU64,
    hooks: hooks::Defaults,
    thread: Option<JoinHandle<()>>,
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.inbox.send([Command::Stop]);
        // Waiting for it lets the cache and the log be written out. Its panic has been shown already.
        // The loop itself may drop the last clone, with a task that only its waker kept.
        let other = self.thread.take().filter(|it| it.thread().id() != thread::current().id());
        let _ = other.map(JoinHandle::join);
    }
}

fn next(counter: &AtomicU64) -> u64 {
    counter.fetch_add(1, Ordering::Relaxed)
}

impl Client {
    /// A client with the default settings, for a collector that calls itself `user_agent`.
    ///
    /// # Errors
    /// If the User-Agent is unusable, or the system refuses a thread or a poll.
    pub fn new(user_agent: &str) -> Result<Self, BuildError> {
        Self::builder(Config::new(user_agent)?).build()
    }

    /// Starts on a client with this configuration.
    pub fn builder(config: Config) -> Builder {
        Builder::new(config)
    }

    /// Fetches one URL, waiting for its site's turn and through any retries.
    ///
    /// # Errors
    /// If there is no complete, successful response.
    pub fn get(&self, url: &str) -> Result<Response, Failure> {
        self.send(Request::get(url)?).result
    }

    /// Makes one request, and holds its body in memory.
    pub fn send(&self, request: Request) -> Outcome {
        block_on(self.single().outcome(request, None))
    }

    /// As [`send`](Self::send), under `policy` instead of the client's own.
    pub fn send_with(&self, request: Request, policy: Arc<dyn RetryPolicy>) -> Outcome {
        block_on(self.single().outcome(request, Some(policy)))
    }

    /// Saves a body to `path`, which gets its name only once it is whole. A cut download goes on
    /// where it stopped, in a later call too.
    ///
    /// # Errors
    /// If the file cannot be written. What goes wrong with the request is in its outcome.
    pub fn download(&self, request: Request, path: impl AsRef<Path>) -> io::Result<Outcome> {
        let mut request = unattended(request);
        let mut file = FileSink::new(path.as_ref(), Fingerprint::of(&request))?;
        request.delivery = file.delivery(false);
        let mut batch = self.single();
        batch.push(request);
        loop {
            match batch.next(None) {
                Some(Report::Sink(_, step)) => {
                    let is_whole = file.step(step)?;
                    if is_whole {
                        file.commit(true)?;
                    }
                }
                Some(Report::Finished(_, outcome)) => return Ok(outcome),
                _ => {}
            }
        }
    }

    /// Opens a batch: the full interface, with streamed bodies, questions and backlogs.
    pub fn batch(&self) -> Batch {
        Batch::open(self.clone(), false)
    }

    fn single(&self) -> Batch {
        Batch::open(self.clone(), true)
    }

    /// Makes one request, and returns when its body has begun: no later try can change the head then.
    ///
    /// # Errors
    /// If it fails before that.
    pub fn stream(&self, request: Request) -> Result<Stream, Failure> {
        block_on(Stream::open(self.single(), request.delivery(Delivery::Stream)))
    }

    /// Looks at the door, which can tell the requests sent, the last failure, how each site stands
    /// and what governs a URL. `look` runs on the event loop, so it must be quick.
    ///
    /// ```
    /// # let client = politeness_mio::Client::new("my-project (me@example.org)")?;
    /// assert_eq!(client.inspect(|door, _now| door.sent()), 0);
    /// # Ok::<(), politeness_mio::BuildError>(())
    /// ```
    ///
    /// # Panics
    /// If the event loop has panicked, in `look` or in a function among the settings.
    pub fn inspect<T: Send + 'static>(
        &self,
        look: impl FnOnce(&Politeness, Now) -> T + Send + 'static,
    ) -> T {
        let (sender, receiver) = mpsc::channel();
        self.0.inbox.send([Command::Inspect(Box::new(move |door, now| {
            drop(sender.send(look(door, now)))
        }))]);
        receiver.recv().expect("the client's event loop has ended")
    }

    /// Waits until the cache and the log have been written, for all that has finished.
    ///
    /// # Errors
    /// The first failure to write either since the last flush.
    pub fn flush(&self) -> io::Result<()> {
        let (sender, receiver) = mpsc::channel();
        self.0.inbox.send([Command::Flush(sender)]);
        receiver
            .recv()
            .unwrap_or_else(|_| Err(io::Error::other("the client's event loop has ended")))
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").finish_non_exhaustive()
    }
}

/// A request whose sinks and questions nobody is there to see to.
fn unattended(mut request: Request) -> Request {
    request.asks = Asks::default();
    if request.delivery != Delivery::Discard {
        request.delivery = Delivery::Memory;
    }
    request
}

impl Batch {
    async fn outcome(mut self, request: Request, policy: Option<Arc<dyn RetryPolicy>>) -> Outcome {
        self.push_under(unattended(request), policy);
        loop {
            if let Report::Finished(_, outcome) = poll_fn(|context| self.poll_next(context)).await {
                return outcome;
            }
        }
    }
}

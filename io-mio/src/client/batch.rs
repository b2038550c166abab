//! Many requests with one consumer.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant, SystemTime};

use politeness::{Answer, Event, Flow, FlowControl, Report, Request, RequestId, Ticket, run};

use super::hooks::{self, Hooks, Page};
#[cfg(feature = "tracing")]
use super::spans::Spans;
use super::{Client, next, wait};
use crate::RetryPolicy;
use crate::event_loop::{Command, Mailbox};

/// Waking the loop costs more than a request does, so commands go to it this many at a time.
const OUTBOX: usize = 256;

/// A [`Flow`] of requests: push them in, and take the door's [`Report`]s out.
///
/// Fetching slows to the pace at which reports are taken; nothing times out meanwhile, and other
/// batches go on. A streamed body that is left unread keeps its site's slot. Dropping a batch
/// cancels what is left of it.
///
/// ```no_run
/// use politeness::{Report, Request};
///
/// let client = politeness_mio::Client::new("my-project (me@example.org)")?;
/// let mut batch = client.batch();
/// let index = batch.push(Request::get("https://example.org/index.txt")?);
/// let mut open = 1;
/// while open > 0 {
///     let Some(Report::Finished(id, outcome)) = batch.next(None) else { continue };
///     let page = outcome.result?;
///     open -= 1;
///     for url in page.text().lines().filter(|_| id == index) {
///         batch.push(Request::get(url)?.untrusted());
///         open += 1;
///     }
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Batch {
    client: Client,
    flow: Flow,
    mailbox: Arc<Mailbox>,
    outbox: Vec<Command>,
    reports: VecDeque<Report>,
    pub(super) hooks: Hooks,
    #[cfg(feature = "tracing")]
    spans: Spans,
    /// The request of a batch that is for no other.
    single: Option<RequestId>,
}

/// Ends a wait in [`Batch::next`] from another thread.
#[derive(Clone)]
pub struct Interrupt(Arc<Mailbox>);

impl Interrupt {
    /// Makes the present or next wait end with `None`.
    pub fn wake(&self) {
        self.0.interrupt();
    }
}

impl Batch {
    pub(super) fn open(client: Client, is_single: bool) -> Self {
        let flow = Flow(next(&client.0.flows));
        let mailbox = Arc::new(Mailbox::new(flow, is_single));
        let hooks = Hooks::new(client.0.hooks.clone(), client.0.inbox.clone(), mailbox.clone());
        Self {
            client,
            flow,
            outbox: vec![Command::Open(mailbox.clone())],
            mailbox,
            reports: VecDeque::new(),
            hooks,
            #[cfg(feature = "tracing")]
            spans: Spans::default(),
            single: None,
        }
    }

    /// Adds a request, under the client's policy if it has one. It ends in one [`Report::Finished`].
    /// Ids count up.
    pub fn push(&mut self, request: Request) -> RequestId {
        self.push_under(request, None)
    }

    /// Adds a request under a policy of its own.
    pub fn push_with(&mut self, request: Request, policy: Arc<dyn RetryPolicy>) -> RequestId {
        self.push_under(request, Some(policy))
    }

    /// Adds a request that the client's policy and password callback do not see.
    #[cfg(feature = "render")]
    pub(crate) fn push_plain(&mut self, mut request: Request) -> RequestId {
        let id = self.adopt(&mut request);
        self.tell(Event::Wanted(id, request));
        id
    }

    pub(super) fn push_under(
        &mut self,
        mut request: Request,
        policy: Option<Arc<dyn RetryPolicy>>,
    ) -> RequestId {
        let id = self.adopt(&mut request);
        self.push_as(id, request, policy, None);
        id
    }

    /// Adds a request that has its id and its flow. Its policy first judges it as a `page`, as a run does
    /// where there is no policy.
    pub(crate) fn push_as(
        &mut self,
        id: RequestId,
        mut request: Request,
        policy: Option<Arc<dyn RetryPolicy>>,
        page: Option<Page>,
    ) {
        self.hooks.attach(id, &mut request, policy, page);
        #[cfg(feature = "tracing")]
        self.spans.attach(id, &mut request);
        self.single = self.mailbox.is_single.then_some(id);
        self.tell(Event::Wanted(id, request));
    }

    /// The options of a run whose requests are this batch's.
    pub(crate) fn run_options(&self) -> run::Options {
        let mut options = run::Options::default();
        (options.flow, options.ids) = (self.flow, self.client.0.ids.clone());
        options
    }

    /// Passes on what a run tells the door.
    pub(crate) fn relay(&mut self, event: Event) {
        let is_awaited = matches!(event, Event::Answer(..) | Event::Flow(..));
        self.tell(event);
        if is_awaited {
            self.flush();
        }
    }

    /// Asks for the robots.txt rules that govern a request. It ends in one [`Report::Rules`].
    pub fn push_rules(&mut self, mut request: Request) -> RequestId {
        let id = self.adopt(&mut request);
        self.tell(Event::WantedRules(id, request));
        id
    }

    fn adopt(&self, request: &mut Request) -> RequestId {
        request.flow = self.flow;
        RequestId(next(&self.client.0.ids))
    }

    /// Says whether requests for `site` are kept outside; see [`Event::Backlog`].
    pub fn backlog(&mut self, site: impl Into<Arc<str>>, more: bool) {
        self.tell(Event::Backlog { flow: self.flow, site: site.into(), more });
    }

    /// Keeps every request from `site` `until` then; see [`Event::Hold`].
    pub fn hold(&mut self, site: impl Into<Arc<str>>, until: SystemTime) {
        self.tell(Event::Hold { site: site.into(), until });
    }

    /// Answers a [`Report::Ask`].
    pub fn answer(&mut self, ticket: Ticket, answer: Answer) {
        self.tell(Event::Answer(ticket, answer));
        self.flush();
    }

    /// Answers a [`Report::Hungry`] with the next piece of an [upload](Request::upload). An empty one is
    /// its end.
    pub fn upload(&mut self, id: RequestId, piece: bytes::Bytes) {
        self.tell(Event::Upload(id, piece));
        self.flush();
    }

    /// Cancels a request. Unless it has ended already, it ends as cancelled.
    pub fn cancel(&mut self, id: RequestId) {
        self.tell(Event::Cancel(id));
        self.flush();
    }

    /// Lets tries in flight finish, and ends all else as stopped; see [`FlowControl::Stop`].
    pub fn stop(&mut self) {
        self.tell(Event::Flow(self.flow, FlowControl::Stop));
        self.flush();
    }

    /// Has the batch [`stop`](Self::stop) by itself when one of its requests fails for good.
    pub fn stop_at_failure(&mut self) {
        self.tell(Event::Flow(self.flow, FlowControl::StopAtFailure));
    }

    /// A handle with which another thread can end a wait in [`next`](Self::next).
    pub fn waker(&self) -> Interrupt {
        Interrupt(self.mailbox.clone())
    }

    /// A function with which another thread can keep the batch from starting any try (`true`), and
    /// let it go on (`false`).
    #[cfg(feature = "run")]
    pub(crate) fn brake(&self) -> impl Fn(bool) + Send + use<> {
        let (mailbox, inbox) = (self.mailbox.clone(), self.client.0.inbox.clone());
        move |on| mailbox.brake(on, &inbox)
    }

    /// Hands what was pushed to the door now. [`next`](Self::next) does so before it waits.
    pub fn flush(&mut self) {
        if !self.outbox.is_empty() {
            self.client.0.inbox.send(self.outbox.drain(..));
        }
    }

    fn tell(&mut self, event: Event) {
        self.outbox.push(Command::Event(event));
        if self.outbox.len() >= OUTBOX {
            self.flush();
        }
    }

    /// The next report, or `None` if `timeout` passes or the [`waker`](Self::waker) is used first.
    ///
    /// # Panics
    /// If the event loop has panicked, in a function that the caller gave it.
    pub fn next(&mut self, timeout: Option<Duration>) -> Option<Report> {
        let mut deadline = None;
        loop {
            if let Poll::Ready(report) = wait::poll_here(|context| self.poll_next(context)) {
                return Some(report);
            }
            deadline = deadline.or_else(|| Instant::now().checked_add(timeout?));
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            if left.is_some_and(|left| left.is_zero()) || self.mailbox.take_interruption() {
                return None;
            }
            left.map_or_else(std::thread::park, std::thread::park_timeout);
        }
    }

    /// As [`next`](Self::next), for a task on any runtime.
    ///
    /// # Panics
    /// As `next`.
    pub fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Report> {
        loop {
            if let Some(report) = self.next_collected() {
                return Poll::Ready(report);
            }
            self.flush();
            let (waker, inbox) = (context.waker(), &self.client.0.inbox);
            ready!(self.mailbox.collect(&mut self.reports, waker, hooks::MOST_UNFINISHED, inbox));
        }
    }

    /// The next of the reports that were last taken from the loop.
    pub(crate) fn next_collected(&mut self) -> Option<Report> {
        std::iter::from_fn(|| self.reports.pop_front()).find_map(|report| {
            #[cfg(feature = "tracing")]
            let report = self.spans.intercept(report)?;
            self.hooks.intercept(report)
        })
    }

    /// The next report, if one is there already.
    pub fn try_next(&mut self) -> Option<Report> {
        self.next(Some(Duration::ZERO))
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        // Closing a flow that still has requests makes the door search all of its own.
        let cancel = self.single.map(|id| Command::Event(Event::Cancel(id)));
        self.client.0.inbox.send(cancel.into_iter().chain([Command::Close(self.flow)]));
    }
}

//! From responses to further requests.
//!
//! # Theory of operation
//!
//! A [`Crawl`] sends nothing itself. [`Crawl::poll`] gives requests for the door, and the caller
//! brings back what the door reports. Each URL takes this path:
//!
//! ```text
//! read -> memo -> key -> scope, marks, depth -> queue -> frontier -> shape -> door -> document -> note
//!  ^                                                        |has a note                   |
//!  +--------------------------------------------------------+-----------------------------+
//! ```
//!
//! A [`Note`] holds a page's links, and serves three ends: a job goes on by walking through the
//! pages that it has notes of, a page that answers 304 is walked through by its earlier note, and
//! a shorter path to a finished page is passed on to its links.

mod admit;
mod aside;
mod change;
mod document;
mod frontier;
mod given;
mod key;
mod memo;
mod note;
mod options;
mod origins;
mod read;
mod redirect;
mod replay;
mod scope;
mod seen;
mod shapes;
mod split;
mod steps;
mod store;
mod summary;
#[cfg(test)]
mod tests;
mod visit;
mod watch;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::{fmt, io};

use http::Method;
use url::Url;

use self::admit::Found;
pub use self::change::Change;
pub use self::document::Document;
use self::frontier::Frontier;
use self::given::Given;
pub use self::key::Key;
use self::key::Keys;
use self::memo::Memo;
pub use self::note::Note;
pub use self::options::{Filter, Options};
use self::origins::{Origin, OriginRequest, origin_key};
pub use self::read::{MAX_LINK, MAX_LISTED, MAX_LISTING_SIZE, Page, Role, Signals, Warning};
use self::scope::Scope;
use self::shapes::Shapes;
pub use self::shapes::{MAX_DEPTH, MAX_REPEATS};
pub use self::split::Handover;
pub use self::store::{
    Contents, Earlier, Entry, Mark, MemoryQueue, Notes, Queue, Seen, Stage, Stores,
};
pub use self::summary::{Budget, Skip, Skipped, Summary};
use self::visit::Visit;
pub use self::watch::Watch;
pub(crate) use self::watch::Watched;
use crate::hash::{Map, map};
use crate::robots::Rules;
use crate::secret::Secrecy;
use crate::{Config, Credentials, Failure, Moment, Outcome, Reach, Request, RequestId};

/// While this many sites wait for room at the door, no further start URL is begun.
const MAX_READY: usize = 1024;
/// The lane of the start URLs that are not begun yet. No site has a space in its name.
const LATER_STARTS: &str = " starts";

/// What a crawl needs done next.
#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "it is used at once, and seldom stored")]
pub enum Task {
    /// Hand this to the door. Bring each redirect to [`Crawl::redirect`], and the end to
    /// [`Crawl::finished`].
    Fetch(RequestId, Request),
    /// Ask the door for the rules that govern this, and bring them to [`Crawl::rules`].
    Rules(RequestId, Request),
    /// A page has ended, and its links are in the queue.
    Deliver(Document),
    /// Tell the other workers. Only with [`Options::split`].
    HandOver(Handover),
    /// Poll again after the door's next report.
    Wait,
    /// Nothing is unfinished, and nothing more can be started. Adding a URL revives the crawl.
    Done,
}

/// Follows links, sitemaps and feeds from start URLs, and fetches each page once.
pub struct Crawl {
    options: Options,
    config: Config,
    stores: Stores,
    keys: Keys,
    scope: Scope,
    frontier: Frontier,
    shapes: Option<Shapes>,
    /// The URLs that have failed or moved, and so do not stand for the same with or without `www.`.
    no_twins: BTreeSet<Key>,
    /// The skipped URLs that the caller has been given.
    listed: BTreeSet<Key>,
    memo: Memo,
    /// Changes with the scope, which voids the memo.
    memo_seed: u64,
    starts: BTreeSet<Key>,
    given: Given,
    /// The logins in start URLs, by origin.
    logins: BTreeMap<Key, Credentials>,
    origins: Map<Key, Origin>,
    sitemaps_sought: BTreeSet<Key>,
    /// How many start URLs wait in a lane of their own, because so many sites have work.
    later_starts: u64,
    visits: Map<RequestId, Box<Visit>>,
    origin_requests: Map<RequestId, OriginRequest>,
    inputs: VecDeque<Input>,
    tasks: VecDeque<Task>,
    /// Finished pages to which a shorter path has been found.
    shortened: VecDeque<Key>,
    /// For each site, a page that an earlier run has read, until it is passed on.
    pub(crate) worked: Vec<Request>,
    now: Moment,
    ids: u64,
    queued: u64,
    /// The pages that count against the budget.
    asked: u64,
    /// The requests that were stopped before they could end.
    abandoned: u64,
    stopped: bool,
    unlinked_queued: bool,
    /// Whether the crawl that it is compared with judged its pages, and so may have left some out.
    earlier_sampled: bool,
    summary: Summary,
}

/// Reports wait until a poll, so that each note is put just as its document is delivered.
enum Input {
    Finished(RequestId, Outcome),
    Rules(RequestId, Option<Arc<Rules>>),
}

impl Crawl {
    /// A crawl with nothing to do, through a door that has `config`. In production, pass a random
    /// `seed`.
    pub fn new(options: Options, config: &Config, mut stores: Stores, seed: u64) -> Self {
        if options.max_depth.is_some() && stores.notes.is_none() {
            stores.notes = Some(Box::new(BTreeMap::new()));
        }
        let keys = Keys::new(&config.mirrors, &options.drop_params, seed);
        Self {
            scope: Scope::new(&options, &keys, seed),
            frontier: Frontier::new(options.max_time, options.max_pages.is_some(), seed),
            shapes: options.trap_limit.map(|sample| Shapes::new(sample, seed)),
            no_twins: BTreeSet::new(),
            listed: BTreeSet::new(),
            memo: Memo::new(),
            memo_seed: seed,
            starts: BTreeSet::new(),
            given: Given::default(),
            logins: BTreeMap::new(),
            origins: map(seed),
            visits: map(seed),
            origin_requests: map(seed),
            inputs: VecDeque::new(),
            tasks: VecDeque::new(),
            shortened: VecDeque::new(),
            sitemaps_sought: BTreeSet::new(),
            later_starts: 0,
            worked: Vec::new(),
            now: Moment::START,
            ids: 0,
            queued: 0,
            asked: 0,
            abandoned: 0,
            stopped: false,
            unlinked_queued: false,
            earlier_sampled: false,
            summary: Summary::default(),
            config: config.clone(),
            options,
            stores,
            keys,
        }
    }

    /// Adds a start URL, at any time. Its host comes into scope. False if it has been met before. For
    /// a URL that a page led to, use [`follow`](Self::follow).
    ///
    /// # Errors
    /// If a store fails.
    pub fn add(&mut self, mut url: Url) -> io::Result<bool> {
        if let Some(login) = Credentials::in_url(&url) {
            self.logins.insert(origin_key(&url), login);
            self.options.logged_in = true;
        }
        self.options.logged_in |=
            self.config.secrets.in_query(&url).any(|(_, it)| it == Secrecy::Certain);
        crate::door::strip(&mut url);
        self.scope.widen(self.keys.site(&url), &url);
        let (role, reach) = (Role::Page, Reach::Anywhere);
        let url = Arc::new(url);
        let is_new = self.begin(Entry { url: url.clone(), referrer: None, role, reach })?;
        if is_new {
            self.note_start(&url)?;
        }
        Ok(is_new)
    }

    /// Takes a URL off the queue, and keeps links from putting it there. False if it was not waiting.
    ///
    /// # Errors
    /// If a store fails.
    pub fn remove(&mut self, url: &Url) -> io::Result<bool> {
        let key = self.keys.key(url);
        let mark = self.stores.seen.get(key)?;
        let stage = mark.map(|mark| mark.stage);
        if !matches!(stage, Some(Stage::Taken | Stage::Done)) {
            self.mark(key, mark, 0, Stage::Skipped(Skip::Removed))?;
        }
        Ok(stage == Some(Stage::Queued))
    }

    /// Replaces [`Stores::earlier`]. Do so before the first poll.
    pub fn compare_with(&mut self, earlier: Box<dyn Earlier>) {
        self.stores.earlier = Some(earlier);
    }

    /// The number of URLs in the queue. Those that have been handed to the door are not in it.
    pub fn queued(&self) -> u64 {
        self.queued
    }

    /// Its settings.
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// Whether a link to `url` is in scope.
    pub fn in_scope(&self, url: &Url) -> bool {
        self.scope.check(self.keys.site(url), url, Role::Page, &self.options).is_ok()
    }

    /// Starts no more pages.
    pub fn stop(&mut self) {
        self.stopped = true;
    }

    /// What has been found so far.
    pub fn summary(&self) -> Summary {
        let mut summary = self.summary.clone();
        summary.skipped.retain(|_, count| *count > 0);
        summary.left = self.queued + self.abandoned + self.visits.len() as u64;
        summary.budget = match summary.left {
            0 => None,
            _ if self.is_spent() => Some(Budget::Pages),
            _ => self.options.max_time.filter(|_| !self.stopped).map(|_| Budget::Time),
        };
        summary
    }

    /// How many more pages its budget allows.
    pub fn allowance(&self) -> u64 {
        self.options.max_pages.map_or(u64::MAX, |most| most.saturating_sub(self.asked))
    }

    /// How many URLs wait in the queue for `site`.
    pub fn queued_for(&self, site: &str) -> u64 {
        self.frontier.queued_for(site)
    }

    /// Takes in the end of a [`Task::Fetch`].
    pub fn finished(&mut self, id: RequestId, outcome: Outcome) {
        self.inputs.push_back(Input::Finished(id, outcome));
    }

    /// Takes in the end of a [`Task::Rules`].
    pub fn rules(&mut self, id: RequestId, rules: Result<Arc<Rules>, Failure>) {
        self.inputs.push_back(Input::Rules(id, rules.ok()));
    }

    /// The next thing to do. Pages are parsed here, so call it off any event loop.
    ///
    /// # Errors
    /// If a store fails. The crawl is then incomplete, and should be dropped.
    pub fn poll(&mut self, now: Moment) -> io::Result<Task> {
        loop {
            if let Some(task) = self.next_task(now)? {
                return Ok(task);
            } else if self.visits.len() >= self.config.window.max(1) {
                return Ok(Task::Wait);
            } else if let Some(site) = self.next_site()? {
                if self.take_from(&site)?
                    && let Some(site) = self.frontier.find(&site)
                {
                    self.frontier.name_again(site);
                }
            } else if !self.visits.is_empty() || !self.origin_requests.is_empty() {
                return Ok(Task::Wait);
            } else if !self.queue_unlinked()? {
                return Ok(Task::Done);
            }
        }
    }

    /// Queues a start URL, or the target of its redirect.
    fn begin(&mut self, entry: Entry) -> io::Result<bool> {
        self.keys.settle(&entry.url, false);
        let key = self.keys.key(&entry.url);
        self.starts.insert(key);
        self.memo_seed = self.memo_seed.wrapping_add(1);
        let mark = self.stores.seen.get(key)?;
        let is_new = mark.is_none_or(|mark| matches!(mark.stage, Stage::Skipped(_)));
        let must_wait = self.later_starts > 0 || self.frontier.ready() >= MAX_READY;
        if is_new && must_wait && !self.options.split {
            self.stores.queue.push(LATER_STARTS, 0, entry)?;
            self.later_starts += 1;
            self.mark(key, mark, 0, Stage::Queued)?
        } else if is_new {
            self.enqueue(Found { key, mark, entry, depth: 0 })?
        } else {
            self.shorten(Found { key, mark, entry, depth: 0 })?
        }
        Ok(is_new)
    }

    fn is_spent(&self) -> bool {
        self.allowance() == 0
    }

    fn take_in(&mut self, input: Input) -> io::Result<Option<Document>> {
        match input {
            Input::Rules(id, rules) => self.end_origin_request(id, rules).map(|()| None),
            Input::Finished(id, outcome) => {
                self.await_terms(id, outcome).map_or(Ok(None), |outcome| self.finish(id, outcome))
            }
        }
    }

    fn next_id(&mut self) -> RequestId {
        self.ids += 1;
        RequestId(self.ids)
    }
}

fn lost() -> io::Error {
    io::Error::other("the crawl's queue has lost a URL")
}

fn request_for(url: Arc<Url>, reach: Reach) -> Request {
    // A rerun from the cache needs the rules too, for sitemaps and to know what was forbidden.
    Request { reach, cache_rules: true, ..Request::new(Method::GET, url) }
}

impl fmt::Debug for Crawl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Crawl").field("summary", &self.summary()).finish_non_exhaustive()
    }
}

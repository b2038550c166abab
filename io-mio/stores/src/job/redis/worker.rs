//! One worker's handle on a shared job. A thread of its own does the talking, so leases are renewed
//! and results saved however long the caller blocks.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread::{self, JoinHandle};
use std::time::{Duration, SystemTime};

use foldhash::HashMap;
use politeness::run::{self, Journal, Keeping, Place};
use redis::{Connection, RedisResult};

use super::RedisJob;
use super::keys::NO_SITE;
use super::rounds::{Changes, RETRY, Rounds};
use crate::job::{Change, Entry, JobError, Key, Prerequisite, State, Tally};
use crate::lock;
use crate::redis::{Error, Link};
use crate::share::{from_unix_millis, unix_millis};

/// The unsent bytes past which a worker asks for no more additions.
const FULL: usize = 2 << 20;

/// How a worker works.
pub struct WorkerOptions {
    /// What its items are for, such as `fetch`. All workers on a job must agree.
    pub command: &'static str,
    /// Whether failed requests are queued again. Only a worker that finds no other running does so.
    pub retry_failed: bool,
    /// Whether a page that is done is queued again when a shorter path to it is found.
    pub revisit: bool,
    /// How many requests of one site to have under way at least, when there are so many.
    pub ahead: usize,
    /// Told, in a sentence, when the server goes away and when it is back.
    pub tell: Box<dyn Fn(&str) + Send>,
}

/// A request as the server queues it.
pub(super) struct Item {
    pub key: Key,
    pub depth: u32,
    pub bytes: Vec<u8>,
}

/// A request that is this worker's to make.
pub(super) struct Assignment {
    pub site: Arc<str>,
    pub item: Item,
    /// [`State::Acting`] or [`State::Acted`] if it may have been sent before.
    pub state: State,
}

/// How a request ended.
pub(super) struct Ending {
    pub key: Key,
    pub state: State,
    /// The depth at which its links were followed.
    pub depth: u32,
    pub record: Vec<u8>,
    /// Where it leads, if it is a page that is done.
    pub note: Vec<u8>,
}

/// What a worker has been given since it last looked.
#[derive(Default)]
pub(super) struct Work {
    pub news: Vec<Vec<u8>>,
    pub assignments: Vec<Assignment>,
    /// The records of watched requests.
    pub settled: Vec<(Key, Vec<u8>)>,
}

/// One of the processes that work on a [`RedisJob`], as the [`Journal`] of its run. While the server
/// cannot be reached, it gets no work, and its calls that need an answer wait.
pub struct Worker {
    job: RedisJob,
    name: String,
    began_run: bool,
    has_first_format: bool,
    shared: Arc<Shared>,
    link: Link,
    thread: Option<JoinHandle<()>>,
    /// The assignments that the run has not taken yet.
    waiting: BTreeMap<Arc<str>, VecDeque<Assignment>>,
    total: u64,
    risen: VecDeque<Arc<str>>,
    news: Vec<Vec<u8>>,
    /// Those that it has taken and not finished, without their bytes.
    taken: HashMap<Key, Assignment>,
    /// The site of the latest offer or ending.
    site: String,
    settled: VecDeque<(Key, Vec<u8>)>,
    /// The one that has left those last.
    record: Option<(Key, Vec<u8>)>,
}

/// Where the caller and the thread leave things for each other.
#[derive(Default)]
pub(super) struct Shared {
    pending: Mutex<Pending>,
    changed: Condvar,
}

#[derive(Default)]
pub(super) struct Pending {
    pub unsent: Changes,
    pub work: Work,
    pub is_over: bool,
    pub fault: Option<JobError>,
    pub is_leaving: bool,
    pub prerequisite: Option<Prerequisite>,
    pub waker: Option<Box<dyn Fn() + Send>>,
    pub brake: Option<Box<dyn Fn(bool) + Send>>,
}

impl Shared {
    pub fn pending(&self) -> MutexGuard<'_, Pending> {
        lock(&self.pending)
    }

    /// Waits until there is something to send, or for `most`.
    pub fn wait(&self, most: Duration) {
        let is_quiet = |pending: &mut Pending| pending.unsent.size == 0 && !pending.is_leaving;
        drop(self.changed.wait_timeout_while(self.pending(), most, is_quiet));
    }

    fn send(&self, size: usize, change: impl FnOnce(&mut Changes)) {
        let mut pending = self.pending();
        change(&mut pending.unsent);
        pending.is_over = false;
        if pending.unsent.size == 0 {
            self.changed.notify_one();
        }
        pending.unsent.size += size;
    }
}

impl Worker {
    /// Joins `job`, or begins it.
    ///
    /// # Errors
    /// If the server turns us away or could forget the job, or the job has another format.
    pub fn join(job: &RedisJob, options: WorkerOptions) -> Result<Self, JobError> {
        let shared = Arc::<Shared>::default();
        let rounds = Rounds::begin(job.clone(), options, shared.clone())?;
        let name = rounds.name().to_owned();
        let Rounds { began_run, has_first_format, .. } = rounds;
        let thread = thread::Builder::new().name("job".into()).spawn(|| rounds.run());
        let thread = thread.map_err(|error| JobError::Unreachable(error.to_string()))?;
        Ok(Self {
            job: job.clone(),
            name,
            began_run,
            has_first_format,
            shared,
            link: job.link(),
            thread: Some(thread),
            waiting: BTreeMap::new(),
            total: 0,
            risen: VecDeque::new(),
            news: Vec::new(),
            taken: HashMap::default(),
            site: String::new(),
            settled: VecDeque::new(),
            record: None,
        })
    }

    /// Whether it found no other worker alive when it joined.
    pub fn began_run(&self) -> bool {
        self.began_run
    }

    /// From now on, saves no ending before `prerequisite` has succeeded. One call serves all that
    /// are sent together.
    pub fn finish_after(&self, prerequisite: Prerequisite) {
        self.shared.pending().prerequisite = Some(prerequisite);
    }

    /// Calls `brake` with whether the server is out of reach, when nothing may be sent, and `wake` whenever
    /// the run should be polled.
    pub fn attach(&self, wake: impl Fn() + Send + 'static, brake: impl Fn(bool) + Send + 'static) {
        let mut pending = self.shared.pending();
        pending.waker = Some(Box::new(wake));
        pending.brake = Some(Box::new(brake));
    }

    /// What has come, without waiting.
    fn work(&self) -> Result<Work, JobError> {
        let mut pending = self.shared.pending();
        pending.fault.clone().map_or_else(|| Ok(std::mem::take(&mut pending.work)), Err)
    }

    /// Saves how a request ended, after all that was offered before.
    fn end(&mut self, site: &str, ending: Ending) {
        site.clone_into(&mut self.site);
        let size = ending.record.len() + ending.note.len() + size_of::<Ending>();
        self.shared.send(size, |changes| changes.of(site).endings.push(ending));
    }
}

impl Journal for Worker {
    fn offer(&mut self, site: &str, item: &run::Item) -> io::Result<()> {
        let key = item.key.ok_or_else(|| io::Error::other("a shared job needs each item's key"))?;
        let item = Item { key, depth: item.depth, bytes: item.bytes.clone() };
        site.clone_into(&mut self.site);
        let size = item.bytes.len() + size_of::<Item>();
        self.shared.send(size, |changes| changes.of(site).items.push(item));
        Ok(())
    }

    fn next_site(&mut self) -> io::Result<Option<Arc<str>>> {
        if self.risen.is_empty() {
            let Work { news, assignments, settled } = self.work()?;
            self.settled.extend(settled);
            self.news.extend(news);
            self.total += assignments.len() as u64;
            for assignment in assignments {
                let queue = self.waiting.entry(assignment.site.clone()).or_default();
                self.risen.extend(queue.is_empty().then(|| assignment.site.clone()));
                queue.push_back(assignment);
            }
        }
        Ok(self.risen.pop_front())
    }

    fn take(&mut self, site: &str, item: &mut run::Item) -> io::Result<bool> {
        let Some(mut first) = self.waiting.get_mut(site).and_then(VecDeque::pop_front) else {
            return Ok(false);
        };
        if self.waiting(Some(site)) == 0 {
            self.waiting.remove(site);
        }
        self.total -= 1;
        let Item { key, depth, ref mut bytes } = first.item;
        *item = run::Item { key: Some(key), depth, bytes: std::mem::take(bytes) };
        self.taken.insert(key, first);
        Ok(true)
    }

    fn waiting(&self, site: Option<&str>) -> u64 {
        site.map_or(self.total, |site| self.waiting.get(site).map_or(0, |queue| queue.len() as u64))
    }

    fn is_full(&self) -> bool {
        self.shared.pending().unsent.size > FULL
    }

    fn is_over(&self) -> bool {
        let pending = self.shared.pending();
        self.total == 0 && pending.is_over && pending.work.settled.is_empty()
    }

    fn keeping(&self) -> Keeping {
        Keeping::ForOthers
    }

    fn has_first_format(&self) -> bool {
        self.has_first_format
    }

    fn keep_list(&mut self, number: u64, block: &[u8], is_last: bool) -> io::Result<()> {
        self.shared.send(block.len(), |changes| {
            changes.list.insert(number, (block.to_vec(), is_last));
        });
        Ok(())
    }

    fn record(&mut self, key: Key) -> io::Result<Vec<u8>> {
        let known = self.record.as_ref().filter(|(own, _)| *own == key);
        Ok(known.map(|(_, record)| record.clone()).unwrap_or_default())
    }

    fn watch(&mut self, key: Key) {
        self.shared.send(size_of::<Key>(), |changes| changes.of(&self.site).watched.push(key));
    }

    fn next_settled(&mut self) -> Option<Key> {
        self.record = self.settled.pop_front();
        self.record.as_ref().map(|(key, _)| *key)
    }

    fn entry(&mut self, key: Key) -> io::Result<Option<Entry>> {
        let entry =
            |it: &Assignment| Entry { key, state: it.state, note: Vec::new(), is_new: false };
        Ok(self.taken.get(&key).map(entry))
    }

    fn claim_act(&mut self, key: Key, record: &[u8]) -> io::Result<bool> {
        let Some(taken) = self.taken.get_mut(&key) else { return Ok(false) };
        taken.state = State::Acting;
        let mut act = self.job.keys.site(&taken.site, "act");
        act.arg(&self.name).arg(&key.0).arg(record);
        Ok(ask(&mut self.link, |redis| act.invoke(redis))?)
    }

    fn finish(&mut self, change: Change<'_>, place: Place<'_>) -> io::Result<()> {
        let Change { key, state, note, record } = change;
        let note = if state == State::Done { note.to_vec() } else { Vec::new() };
        let taken = self.taken.remove(&key);
        let site = taken.as_ref().map_or(place.site, |taken| &taken.site);
        self.end(site, Ending { key, state, depth: place.depth, record: record.to_vec(), note });
        Ok(())
    }

    fn release(&mut self, key: Key) {
        if let Some(Assignment { site, item, state }) = self.taken.remove(&key) {
            let (record, note) = Default::default();
            self.end(&site, Ending { key, state, depth: item.depth, record, note });
        }
    }

    /// Input that never got to a queue is filed under no site, which each run starts afresh.
    fn refuse(&mut self, taken: Option<Key>, record: &[u8]) -> io::Result<bool> {
        let (key, state) = match taken {
            Some(key) => (key, State::Failed),
            None => (Key::of([record]), State::Refused),
        };
        let change = Change { key, state, note: &[], record };
        self.finish(change, Place { site: NO_SITE, depth: 0 }).map(|()| true)
    }

    fn first(&mut self, content: u128, url: &str) -> io::Result<String> {
        let (key, field) = (self.job.keys.of_content(content), content.to_be_bytes());
        let mut calls = redis::pipe();
        calls.hset_nx(&key, &field, url).ignore().hget(&key, &field);
        Ok(ask(&mut self.link, |redis| calls.query(redis)).map(|(first,)| first)?)
    }

    fn file(&mut self, file: Key) -> io::Result<Vec<u8>> {
        let read = redis::Cmd::hget(self.job.keys.of_job("files"), &file.0);
        let note: Option<Vec<u8>> = ask(&mut self.link, |redis| read.query(redis))?;
        Ok(note.unwrap_or_default())
    }

    fn note_file(&mut self, file: Key, note: &[u8]) -> io::Result<()> {
        let write = redis::Cmd::hset(self.job.keys.of_job("files"), &file.0, note);
        Ok(ask(&mut self.link, |redis| write.exec(redis))?)
    }

    fn hold(&mut self, site: &str, until: SystemTime) -> io::Result<()> {
        self.shared.send(site.len() + 1, |changes| {
            let hold = &mut changes.of(site).hold;
            *hold = Some(unix_millis(until)).max(*hold);
        });
        Ok(())
    }

    fn holds(&mut self) -> io::Result<Vec<(String, SystemTime)>> {
        let (key, now) = (self.job.keys.of_job("holds"), unix_millis(SystemTime::now()));
        let read = redis::Cmd::zrangebyscore_withscores(key, now, "+inf");
        let holds: Vec<(String, f64)> = ask(&mut self.link, |redis| read.query(redis))?;
        Ok(holds.into_iter().map(|(site, until)| (site, from_unix_millis(until as i64))).collect())
    }

    fn announce(&mut self, news: Vec<u8>) {
        self.shared.send(news.len() + 1, |changes| changes.news.push(news));
    }

    fn news(&mut self) -> Vec<Vec<u8>> {
        std::mem::take(&mut self.news)
    }

    /// Saves what is unsent, and gives up its sites.
    fn close(&mut self, _saw_all: bool) -> io::Result<Tally> {
        self.shared.pending().is_leaving = true;
        self.shared.changed.notify_one();
        let _ = self.thread.take().map(JoinHandle::join);
        self.work()?;
        Ok(ask(&mut self.link, |redis| self.job.tally(redis))?)
    }
}

/// Without [`close`](Journal::close), the thread winds up by itself.
impl Drop for Worker {
    fn drop(&mut self) {
        self.shared.pending().is_leaving = true;
    }
}

fn ask<T>(
    link: &mut Link,
    call: impl Fn(&mut Connection) -> RedisResult<T>,
) -> Result<T, JobError> {
    loop {
        match link.run(&call) {
            Err(Error::Unavailable(_)) => thread::sleep(RETRY),
            answer => return Ok(answer?),
        }
    }
}

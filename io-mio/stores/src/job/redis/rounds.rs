//! A worker's thread: in each round it sends its changes, renews its leases and takes work.

use std::collections::{BTreeMap, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{mem, thread};

use foldhash::HashMap;
use redis::{Commands, Connection, RedisResult};

use super::awaited::Awaited;
use super::keys::{Keys, NO_SITE};
use super::worker::{Assignment, Ending, Item, Shared, Work};
use super::{FIRST_FORMAT, FORMAT, RedisJob, Scan, WorkerOptions, query};
use crate::job::{JobError, Key, State};
use crate::redis::Link;

pub(super) const RETRY: Duration = Duration::from_millis(250);
/// How long a worker with nothing to say waits before its next round.
const IDLE: Duration = Duration::from_millis(200);
const MAX_SITES: usize = 8192;
/// The most requests of one quick site to have under way.
const MAX_AHEAD: usize = 512;
/// The most items in one script, during which the server does nothing else.
const SCRIPT_ITEMS: usize = 500;
/// A server that loses power forgets up to two seconds. So changes are kept at least this long, and
/// then up to this size, to be sent again after a reconnect.
const KEEP_FOR: Duration = Duration::from_secs(3);
const KEEP_BYTES: usize = 8 << 20;

/// What a worker has to tell the server. All of it may safely be told twice.
#[derive(Default)]
pub(super) struct Changes {
    sites: BTreeMap<String, SiteChanges>,
    pub news: Vec<Vec<u8>>,
    /// Blocks of the list by their numbers, and whether each is the last.
    pub list: BTreeMap<u64, (Vec<u8>, bool)>,
    pub size: usize,
}

#[derive(Default)]
pub(super) struct SiteChanges {
    pub items: Vec<Item>,
    pub endings: Vec<Ending>,
    pub hold: Option<i64>,
    pub watched: Vec<Key>,
}

impl Changes {
    pub fn of(&mut self, site: &str) -> &mut SiteChanges {
        if !self.sites.contains_key(site) {
            self.sites.insert(site.to_owned(), SiteChanges::default());
        }
        self.sites.get_mut(site).expect("it has just been added")
    }

    fn has_endings(&self) -> bool {
        self.sites.values().any(|site| !site.endings.is_empty())
    }

    /// Each step is over before the next begins, since a pipeline goes on after an error.
    fn send(
        &self,
        keys: &Keys,
        by: &str,
        revisit: bool,
        redis: &mut Connection,
    ) -> RedisResult<()> {
        let [mut add, mut mark, mut record, mut finish] = [(); 4].map(|()| redis::pipe());
        for news in &self.news {
            add.sadd(keys.of_job("news"), news);
        }
        for (number, (block, is_last)) in &self.list {
            add.invoke_script(keys.list().arg(number).arg(block).arg(is_last));
        }
        let (mut marked, mut named) = (Vec::new(), Vec::new());
        for (site, SiteChanges { items, endings, hold, .. }) in &self.sites {
            if items.is_empty() { &mut named } else { &mut marked }.push(site);
            if let Some(until) = hold {
                mark.invoke_script(keys.board("hold").arg(site).arg(until));
            }
            for items in items.chunks(SCRIPT_ITEMS) {
                let mut call = keys.site(site, "add");
                call.arg(revisit);
                for Item { key, depth, bytes } in items {
                    call.arg(&key.0).arg(depth).arg(bytes);
                }
                add.invoke_script(&call);
            }
            for Ending { key, note, .. } in endings.iter().filter(|end| !end.note.is_empty()) {
                add.hset_nx(keys.of_site(site, "notes"), &key.0, note);
            }
            // A URL that redirects is finished after its target, which may be another site's.
            let (bare, recorded): (Vec<_>, _) =
                endings.iter().partition(|end| end.record.is_empty());
            for (endings, calls) in [(recorded, &mut record), (bare, &mut finish)] {
                for endings in endings.chunks(SCRIPT_ITEMS) {
                    let mut call = keys.site(site, "finish");
                    call.arg(by);
                    for Ending { key, state, depth, record, .. } in endings {
                        call.arg(&key.0).arg(*state as u8).arg(depth).arg(record);
                    }
                    calls.invoke_script(&call);
                }
            }
        }
        for (operation, sites) in [("mark", marked), ("name", named)] {
            for sites in sites.chunks(SCRIPT_ITEMS) {
                mark.invoke_script(keys.board(operation).arg(sites));
            }
        }
        [add, mark, record, finish].iter().try_for_each(|calls| query::<()>(calls, redis).map(drop))
    }
}

/// A site that this worker holds, or of which it still has requests under way.
#[derive(Default)]
struct Site {
    /// The depth of each request that has been handed out and not finished.
    out: HashMap<Key, u32>,
    lease: Lease,
    /// How many it finished lately, which says how quick it is.
    pace: usize,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Lease {
    #[default]
    None,
    Held,
    /// It is for another worker, once what is under way has ended.
    Leaving,
}

pub(super) struct Rounds {
    link: Link,
    shared: Arc<Shared>,
    is_cut_off: bool,
    pub began_run: bool,
    pub has_first_format: bool,
    state: Member,
}

/// All that a round works on, apart from the connection.
struct Member {
    job: RedisJob,
    name: String,
    options: WorkerOptions,
    sites: HashMap<String, Site>,
    /// How many of those are [`Lease::Held`].
    held: usize,
    /// How many sites had work, for any worker, at the last look.
    open: usize,
    /// The sites to look at in the next round.
    due: Vec<String>,
    recent: VecDeque<(Instant, Changes)>,
    recent_size: usize,
    news: Vec<Vec<u8>>,
    awaited: Awaited,
}

impl Rounds {
    pub fn begin(
        job: RedisJob,
        options: WorkerOptions,
        shared: Arc<Shared>,
    ) -> Result<Self, JobError> {
        let link = job.link();
        let state = Member {
            job,
            name: format!("{:016x}", RandomState::new().hash_one(std::process::id())),
            options,
            sites: HashMap::default(),
            held: 0,
            open: 0,
            due: Vec::new(),
            recent: VecDeque::new(),
            recent_size: 0,
            news: Vec::new(),
            awaited: Awaited::default(),
        };
        let mut rounds = Self {
            link,
            shared,
            is_cut_off: false,
            began_run: false,
            has_first_format: false,
            state,
        };
        rounds.persist(|Self { link, state, began_run, has_first_format, .. }| {
            state.job.check_server(link)?;
            let Member { job, options, .. } = &*state;
            let [format, command] = ["format", "command"].map(|part| job.keys.of_job(part));
            let mut begin = redis::pipe();
            begin.set_nx(&format, FORMAT).ignore().set_nx(&command, options.command).ignore();
            begin.get(format).get(command);
            let (format, command): (_, String) = link.run(|redis| begin.query(redis))?;
            job.check_format(format)?;
            *has_first_format = format == Some(FIRST_FORMAT);
            if command != options.command {
                return Err(JobError::Refused(format!("{job} is a {command}; use another name")));
            }
            *began_run = link.run(|redis| state.join(redis))?;
            Ok(())
        })?;
        Ok(rounds)
    }

    pub fn name(&self) -> &str {
        &self.state.name
    }

    pub fn run(mut self) {
        loop {
            let mut pending = self.shared.pending();
            let (changes, is_leaving) = (mem::take(&mut pending.unsent), pending.is_leaving);
            let prerequisite = pending.prerequisite.clone().filter(|_| changes.has_endings());
            drop(pending);
            let met = prerequisite.map_or(Ok(()), |meet| meet()).map_err(JobError::Prerequisite);
            let mut work = Work::default();
            let round = self.persist(|Self { link, state, is_cut_off, .. }| {
                met.clone()?;
                if *is_cut_off {
                    let format = link.run(|redis| redis.get(state.job.keys.of_job("format")))?;
                    state.job.check_format(format)?;
                    link.run(|redis| state.rejoin(redis))?;
                }
                Ok(link.run(|redis| state.round(&changes, is_leaving, &mut work, redis))?)
            });
            let was_sending = changes.size > 0;
            self.state.keep(changes);

            let mut pending = self.shared.pending();
            let is_over =
                self.state.open == 0 && pending.unsent.size == 0 && self.state.awaited.is_empty();
            let has_news = !work.assignments.is_empty()
                || !work.settled.is_empty()
                || is_over != pending.is_over;
            pending.is_over = is_over;
            pending.work.news.extend(work.news);
            pending.work.assignments.extend(work.assignments);
            pending.work.settled.extend(work.settled);
            pending.fault = round.err();
            let ends = is_leaving || pending.fault.is_some();
            pending
                .waker
                .iter()
                .filter(|_| has_news || was_sending || ends)
                .for_each(|wake| wake());
            drop(pending);
            if ends {
                return;
            } else if self.state.due.is_empty()
                && !self.state.awaited.is_eager(self.state.open == 0)
            {
                self.shared.wait(IDLE);
            }
        }
    }

    /// Tries `work` until the server has answered it, and tells the user of the wait.
    fn persist(
        &mut self,
        mut work: impl FnMut(&mut Self) -> Result<(), JobError>,
    ) -> Result<(), JobError> {
        loop {
            let result = work(self);
            let Member { job, options, .. } = &self.state;
            let Err(JobError::Unreachable(cause)) = &result else {
                if mem::take(&mut self.is_cut_off) && result.is_ok() {
                    self.shared.pending().brake.iter().for_each(|brake| brake(false));
                    (options.tell)(&format!("{job} is back; going on"));
                }
                return result;
            };
            self.shared.pending().brake.iter().for_each(|brake| brake(true));
            if !mem::replace(&mut self.is_cut_off, true) {
                (options.tell)(&format!("the job cannot be reached ({cause}); waiting for it"));
            }
            thread::sleep(RETRY);
        }
    }
}

impl Member {
    /// A worker that finds no other begins a new run, and queues what earlier runs left for that.
    /// Returns whether it did.
    fn join(&self, redis: &mut Connection) -> RedisResult<bool> {
        let keys = &self.job.keys;
        if keys.board("join").arg(&self.name).invoke::<usize>(redis)? > 0 {
            return Ok(false);
        }
        // Bad lines are met again, unless they have been mended.
        redis.del::<_, ()>(&keys.all_of_site(NO_SITE))?;
        let mut all = Scan::new("SSCAN", keys.of_job("sites"));
        while let Some(mut sites) = all.next::<String>(redis)? {
            while !sites.is_empty() {
                let mut calls = redis::pipe();
                for site in &sites {
                    calls.invoke_script(keys.site(site, "revive").arg(self.options.retry_failed));
                }
                let answers = query::<(usize, usize)>(&calls, redis)?;
                let mut mark = keys.board("mark");
                for (site, (moved, has_work)) in mem::take(&mut sites).into_iter().zip(answers) {
                    mark.arg((has_work > 0).then_some(&site));
                    sites.extend((moved > 0).then_some(site));
                }
                mark.invoke::<()>(redis)?;
            }
        }
        Ok(true)
    }

    /// The server may have lost our last changes, or made some whose answers we never got.
    fn rejoin(&mut self, redis: &mut Connection) -> RedisResult<()> {
        let keys = &self.job.keys;
        for (_, changes) in &self.recent {
            changes.send(keys, &self.name, self.options.revisit, redis)?;
        }
        keys.board("leave").arg(&self.name).invoke(redis)
    }

    fn keep(&mut self, changes: Changes) {
        if changes.size > 0 {
            self.recent_size += changes.size;
            self.recent.push_back((Instant::now(), changes));
        }
        while self.recent_size > KEEP_BYTES
            && let Some((_, old)) = self.recent.pop_front_if(|(at, _)| at.elapsed() > KEEP_FOR)
        {
            self.recent_size -= old.size;
        }
    }

    fn round(
        &mut self,
        changes: &Changes,
        is_leaving: bool,
        work: &mut Work,
        redis: &mut Connection,
    ) -> RedisResult<()> {
        changes.send(&self.job.keys, &self.name, self.options.revisit, redis)?;
        if is_leaving {
            return self.job.keys.board("leave").arg(&self.name).invoke(redis);
        }
        for (name, SiteChanges { endings, watched, .. }) in &changes.sites {
            // The run has had those that it reported itself.
            let reported = endings.iter().filter(|ending| !ending.record.is_empty());
            reported.for_each(|ending| self.awaited.remove(ending.key));
            watched.iter().for_each(|key| self.awaited.add(name, *key));
            let Some(site) = self.sites.get_mut(name) else { continue };
            site.pace = site.pace * 3 / 4 + endings.len();
            for ending in endings {
                site.out.remove(&ending.key);
            }
            self.due.push(name.clone());
        }
        self.open = self.beat(redis)?;
        self.take(work, redis)?;
        work.settled.extend(self.awaited.ask(&self.job.keys, self.open == 0, redis)?);
        if redis.scard::<_, usize>(self.job.keys.of_job("news"))? != self.news.len() {
            let all: Vec<Vec<u8>> = redis.smembers(self.job.keys.of_job("news"))?;
            work.news.extend(all.iter().filter(|news| !self.news.contains(news)).cloned());
            self.news = all;
        }
        Ok(())
    }

    /// Brings the leases to this worker's share, and returns the number of open sites.
    fn beat(&mut self, redis: &mut Connection) -> RedisResult<usize> {
        let mut beat = self.job.keys.board("beat");
        let (had_lapsed, open, share, claimed): (bool, usize, usize, Vec<String>) =
            beat.arg(&self.name).arg(MAX_SITES).invoke(redis)?;
        if had_lapsed {
            self.sites.values_mut().for_each(|site| site.lease = Lease::None);
            self.sites.retain(|_, site| !site.out.is_empty());
            self.held = 0;
        }
        self.held += claimed.len();
        for name in claimed {
            self.sites.entry(name.clone()).or_default().lease = Lease::Held;
            self.due.push(name);
        }
        // With some slack, so that sites do not change hands whenever one closes.
        if self.held > share + share / 8 {
            let held = self.sites.values_mut().filter(|site| site.lease == Lease::Held);
            held.take(self.held - share).for_each(|site| site.lease = Lease::Leaving);
            self.held = share;
        }
        Ok(open)
    }

    /// Tops up the sites that are due, and gives up those that have nothing more for us.
    fn take(&mut self, work: &mut Work, redis: &mut Connection) -> RedisResult<()> {
        let (keys, mut due) = (&self.job.keys, mem::take(&mut self.due));
        due.sort_unstable();
        due.dedup();
        let (mut calls, mut asked) = (redis::pipe(), Vec::new());
        let (mut empty, mut passed_on) = (Vec::new(), Vec::new());
        for name in due {
            let Some(site) = self.sites.get(&name) else { continue };
            let room =
                (self.options.ahead + site.pace.min(MAX_AHEAD)).saturating_sub(site.out.len());
            if site.lease == Lease::Held && room > 0 {
                calls.invoke_script(keys.site(&name, "take").arg(room).arg(site.out.is_empty()));
                asked.push(name);
            } else if site.out.is_empty() {
                self.sites.remove(&name);
                passed_on.push(name);
            }
        }
        let answers = query::<Vec<([u8; 16], u8, u32, Vec<u8>)>>(&calls, redis)?;
        for (name, items) in asked.into_iter().zip(answers) {
            let Some(site) = self.sites.get_mut(&name) else { continue };
            for (key, state, depth, bytes) in items {
                let key = Key(key);
                if site.out.get(&key).is_none_or(|out| depth < *out) {
                    site.out.insert(key, depth);
                    let state = State::numbered(state).unwrap_or(State::Waiting);
                    let item = Item { key, depth, bytes };
                    work.assignments.push(Assignment { site: name.as_str().into(), item, state });
                }
            }
            if site.out.is_empty() {
                self.sites.remove(&name);
                self.held -= 1;
                empty.push(name);
            }
        }
        for (sites, is_empty) in [(passed_on, false), (empty, true)] {
            if let Some(first) = sites.first() {
                keys.board("release")
                    .arg(&self.name)
                    .arg(is_empty)
                    .arg(&sites)
                    .invoke::<()>(redis)?;
                // The next round need not wait: it has sites to claim, or finds the job over.
                self.due.push(first.clone());
            }
        }
        Ok(())
    }
}

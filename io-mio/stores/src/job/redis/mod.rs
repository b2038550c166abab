//! A job on Redis or Valkey, which any number of workers split by site.
//!
//! Each site has its queue, seen-set and results (`site.lua`), and a board says which sites have
//! work and who holds them (`board.lua`). No script touches two sites, or a site and the board, so
//! the order of calls does what a transaction would: work is *added* to its site, then the site is
//! *marked* on the board, and only then is the page that led there *finished*. A site is closed only
//! if it has not been marked since it was found empty. So while any work is left, a site is open.

mod awaited;
mod keys;
mod rounds;
mod worker;

use std::io::{self, Write};
use std::str::FromStr;
use std::{env, fmt};

use redis::{Commands, Connection, FromRedisValue, Pipeline, RedisResult};

use self::keys::Keys;
pub use self::worker::{Worker, WorkerOptions};
use super::database::Database;
use super::{Change, FIRST_FORMAT, FORMAT, Fault, JobError, Key, Snapshot, State, Tally};
use crate::redis::{Error, Link, Server};

/// Where a shared job is: a [`Server`]'s URL, and then `/NAME`. It displays without its password.
#[derive(Clone, Debug)]
pub struct RedisJob {
    server: Server,
    keys: Keys,
}

impl FromStr for RedisJob {
    type Err = JobError;

    fn from_str(url: &str) -> Result<Self, JobError> {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        let parts = url.trim().rsplit_once('/');
        let parts = parts.filter(|(_, name)| !name.is_empty() && name.bytes().all(is_plain));
        let job = parts.and_then(|(server, name)| {
            Some(Self { server: server.parse().ok()?, keys: Keys::new(name) })
        });
        job.ok_or_else(|| {
            let form = "give a job like redis://host:6379/NAME, or rediss://:password@host/0/NAME, \
                        with a name of letters, digits, dots and dashes";
            JobError::Refused(form.into())
        })
    }
}

impl fmt::Display for RedisJob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the job {} on {}", self.keys.name(), self.server)
    }
}

impl From<Error> for JobError {
    fn from(error: Error) -> Self {
        match error {
            Error::Unavailable(cause) => Self::Unreachable(cause),
            other => Self::Refused(other.to_string()),
        }
    }
}

impl RedisJob {
    /// The server that it is on.
    pub fn server(&self) -> &Server {
        &self.server
    }

    /// Writes the one record of every request that has one, site by site and each in one
    /// write. Workers may be running.
    ///
    /// # Errors
    /// If there is no such job or the server fails; or, inside, if `out` fails.
    pub fn export(&self, out: &mut impl Write) -> Result<io::Result<()>, JobError> {
        let mut link = self.link();
        self.check_format(link.run(|redis| redis.get(self.keys.of_job("format")))?)?;
        self.each_record(&mut link, |_, _, record| out.write_all(record))
    }

    /// Copies its records and its list to a nameless temporary file. Workers may be running.
    ///
    /// # Errors
    /// If there is no such job, or the server or the disk fails.
    pub fn snapshot(&self) -> Result<Snapshot, JobError> {
        let (mut link, list) = (self.link(), self.keys.of_job("list"));
        self.check_format(link.run(|redis| redis.get(self.keys.of_job("format")))?)?;
        let mut database = Database::scratch().map_err(Fault::of_scratch)?;
        let Tally { done, failed, waiting } = link.run(|redis| self.tally(redis))?;
        let mut left_out = done + failed + waiting;
        let copied = self.each_record(&mut link, |key, note, record| {
            left_out = left_out.saturating_sub(1);
            database.put(Change { key, state: State::Done, note, record })
        });
        copied?.map_err(Fault::of_scratch)?;
        for number in 0_u64.. {
            let block: Option<Vec<u8>> = link.run(|redis| redis.hget(&list, number))?;
            let Some(block) = block else { break };
            database.keep_list(number, &block, false).map_err(Fault::of_scratch)?;
        }
        Ok(Snapshot { database, folder: env::temp_dir(), left_out })
    }

    /// Shows `take` the key, note and record of each request that has a record, until it fails.
    fn each_record<E>(
        &self,
        link: &mut Link,
        mut take: impl FnMut(Key, &[u8], &[u8]) -> Result<(), E>,
    ) -> Result<Result<(), E>, JobError> {
        let (mut taken, mut sites) = (Ok(()), Scan::new("SSCAN", self.keys.of_job("sites")));
        link.run(|redis| {
            while let Some(sites) = sites.next::<String>(redis)? {
                for site in sites {
                    let mut results = Scan::new("HSCAN", self.keys.of_site(&site, "results"));
                    while let Some(some) = results.next::<([u8; 16], Vec<u8>)>(redis)? {
                        let (mut calls, notes) = (redis::pipe(), self.keys.of_site(&site, "notes"));
                        for (key, _) in &some {
                            calls.hget(&notes, key);
                        }
                        let notes = query::<Option<Vec<u8>>>(&calls, redis)?;
                        taken = some.iter().zip(notes).try_for_each(|((key, record), note)| {
                            take(Key(*key), &note.unwrap_or_default(), record)
                        });
                        if taken.is_err() {
                            return Ok(());
                        }
                    }
                }
            }
            Ok(())
        })?;
        Ok(taken)
    }

    /// What workers have [noted](Self::note_outputs) of where their bodies go.
    #[doc(hidden)]
    pub fn outputs(&self) -> Result<Vec<String>, JobError> {
        Ok(self.link().run(|redis| redis.smembers(self.keys.of_job("outputs")))?)
    }

    /// Notes where a worker's bodies go, in place of the notes that are `outdated`.
    #[doc(hidden)]
    pub fn note_outputs(&self, outputs: &str, outdated: &[String]) -> Result<(), JobError> {
        let (key, mut calls) = (self.keys.of_job("outputs"), redis::pipe());
        for old in outdated {
            calls.srem(&key, old);
        }
        calls.sadd(&key, outputs);
        Ok(self.link().run(|redis| calls.exec(redis))?)
    }

    fn link(&self) -> Link {
        Link::new(self.server.clone(), keys::scripts())
    }

    fn tally(&self, redis: &mut Connection) -> RedisResult<Tally> {
        let (mut tally, mut sites) =
            (Tally::default(), Scan::new("SSCAN", self.keys.of_job("sites")));
        while let Some(sites) = sites.next::<String>(redis)? {
            let mut counts = redis::pipe();
            for site in sites {
                counts.hgetall(self.keys.of_site(&site, "counts"));
            }
            for (name, count) in query::<Vec<(String, u64)>>(&counts, redis)?.concat() {
                let state = match name.as_str() {
                    "q" => Some(State::Waiting),
                    "successes" => Some(State::Done),
                    // A crawl's URL can be done and have no record.
                    "1" => None,
                    other => other.parse().ok().and_then(State::numbered),
                };
                state.into_iter().for_each(|state| tally.count(state, count));
            }
        }
        Ok(tally)
    }

    /// Refuses a server that could forget the job.
    fn check_server(&self, link: &mut Link) -> Result<(), JobError> {
        let appends = link.info("persistence")?.and_then(|info| info.get::<String>("aof_enabled"));
        if appends.is_some_and(|enabled| enabled == "0") {
            return Err(JobError::Refused(format!(
                "{} has its append-only file off, so a restart would lose the job; \
                 set appendonly yes in its configuration",
                self.server
            )));
        }
        Ok(link.check_eviction()?)
    }

    fn check_format(&self, found: Option<i32>) -> Result<(), JobError> {
        Err(JobError::Refused(match found {
            Some(FIRST_FORMAT..=FORMAT) => return Ok(()),
            Some(other) => format!(
                "{self} has format {other} and this version reads up to format {FORMAT}; \
                 use the version that made it, or another name"
            ),
            None => format!("{self} does not exist; check its name, or start it"),
        }))
    }
}

/// Reads a set or hash a part at a time. Ours only grow, so nothing comes twice.
struct Scan {
    command: &'static str,
    key: String,
    cursor: Option<u64>,
}

impl Scan {
    fn new(command: &'static str, key: String) -> Self {
        Self { command, key, cursor: Some(0) }
    }

    fn next<T: FromRedisValue>(&mut self, redis: &mut Connection) -> RedisResult<Option<Vec<T>>> {
        let Some(cursor) = self.cursor else { return Ok(None) };
        let mut scan = redis::cmd(self.command);
        let (cursor, some) = scan.arg(&self.key).arg(cursor).arg(("COUNT", 200)).query(redis)?;
        self.cursor = Some(cursor).filter(|cursor| *cursor != 0);
        Ok(Some(some))
    }
}

/// The answers to a pipeline, which may be empty.
fn query<T: FromRedisValue>(calls: &Pipeline, redis: &mut Connection) -> RedisResult<Vec<T>> {
    if calls.is_empty() { Ok(Vec::new()) } else { calls.query(redis) }
}

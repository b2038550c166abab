//! The requests that a run would make, with the cache and the job only read.

use std::env;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use crate::backlog::Backlog;
use crate::job::{Key, Snapshot};
use foldhash::HashSet;
use politeness::forecast::Scenario;
use politeness::robots::Rules;
use politeness::run::{Item, Journal, State};
use politeness::{Config, Failure, Request, cache, site_name};
use url::Url;

use super::survey::Survey;
use crate::command::exit::Fatal;
use crate::command::input::{Input, Line, Requests, Wanted};
use crate::command::options::{JobPlace, Options};
use crate::command::setup::CacheReader;

pub struct Work {
    pub survey: Survey,
    /// Every entry of the input.
    pub urls: u64,
    pub invalid: u64,
    /// Those that the job would skip.
    pub done: u64,
    backlog: Backlog,
    requests: Requests,
    cache: CacheReader,
    item: Item,
}

/// What `--job` would skip.
struct Skips {
    earlier: Option<Snapshot>,
    retry_failed: bool,
    seen: HashSet<Key>,
}

impl Skips {
    fn new(options: &Options) -> Result<Option<Self>, Fatal> {
        let earlier = match &options.job.job {
            None => return Ok(None),
            Some(JobPlace::Folder(folder)) if !Snapshot::exists(folder) => None,
            Some(JobPlace::Folder(folder)) => Some(Snapshot::open(folder)?),
            Some(JobPlace::Redis(_)) => {
                return Err(Fatal::usage(
                    "a job in Redis cannot be forecast; without --job, plan covers the whole list",
                ));
            }
        };
        let retry_failed = options.job.retry_failed == Some(true);
        Ok(Some(Self { earlier, retry_failed, seen: HashSet::default() }))
    }

    fn has(&mut self, wanted: &Wanted, config: &Config) -> Result<bool, Fatal> {
        let key = wanted.key(self.earlier.as_ref().is_some_and(Snapshot::has_first_format));
        let entry = self.earlier.as_ref().map(|job| job.get(key)).transpose()?.flatten();
        let is_due =
            |state: State| state.is_due(self.retry_failed, config.may_repeat(&wanted.request));
        Ok(entry.is_some_and(|entry| !is_due(entry.state)) || !self.seen.insert(key))
    }
}

impl Work {
    pub fn read(
        input: Input,
        options: &Options,
        config: &Config,
        survey: Survey,
    ) -> Result<Self, Fatal> {
        let mut skips = Skips::new(options)?;
        let mut work = Self {
            survey,
            urls: 0,
            invalid: 0,
            done: 0,
            backlog: Backlog::new(env::temp_dir()),
            requests: Requests::new(options)?,
            cache: CacheReader::new(options),
            item: Item::default(),
        };
        if let Some(job) = skips.as_ref().and_then(|skips| skips.earlier.as_ref()) {
            work.survey.holds.extend(job.holds()?.into_iter().map(|(site, at)| (site.into(), at)));
        }
        let mut repeated = HashSet::default();
        input.for_each(|entry| {
            work.urls += 1;
            let wanted = Line::of(entry).and_then(|line| Ok((line, work.requests.of(&line)?)));
            let Ok((line, wanted)) = wanted else {
                work.invalid += 1;
                return Ok(());
            };
            let is_skipped = match &mut skips {
                Some(skips) => skips.has(&wanted, config)?,
                None => wanted.is_repeated && !repeated.insert(wanted.key(false)),
            };
            if is_skipped {
                work.done += 1;
                return Ok(());
            }
            line.encode(&mut work.item.bytes);
            work.backlog.offer(site_name(&wanted.request.url), &work.item)?;
            work.survey.meet(wanted.request, config);
            Ok(())
        })?;
        work.survey.finish().map(|()| work)
    }
}

impl Scenario for Work {
    type Error = Fatal;

    fn next_site(&mut self) -> Result<Option<Arc<str>>, Fatal> {
        Ok(self.backlog.next_site()?)
    }

    fn next_request(&mut self, site: &str) -> Result<Option<Request>, Fatal> {
        if !self.backlog.take(site, &mut self.item)? {
            return Ok(None);
        }
        let wanted = Line::decode(&self.item.bytes).and_then(|line| self.requests.of(&line).ok());
        let damaged = || Fatal::local("the file of waiting URLs is damaged; check the disk");
        Ok(Some(wanted.ok_or_else(damaged)?.request))
    }

    fn rules(&self, url: &Url) -> Option<&Result<Arc<Rules>, Failure>> {
        self.survey.rules(url)
    }

    fn address(&self, site: &str) -> Option<std::net::IpAddr> {
        self.survey.address(site)
    }

    fn latency(&self, site: &str) -> Duration {
        self.survey.latency(site)
    }

    fn cached(&mut self, key: cache::Key) -> Result<Vec<cache::Entry>, Fatal> {
        Ok(self.cache.read(key)?)
    }

    fn holds(&self) -> Vec<(Arc<str>, SystemTime)> {
        self.survey.holds.clone().into_iter().collect()
    }
}

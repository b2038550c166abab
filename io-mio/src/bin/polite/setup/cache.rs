//! The cache, opened only if it is used.

use std::path::PathBuf;

use politeness::Config;
use politeness::cache::{CacheStore, Entry, Error, Key, Mode};
use politeness_mio::cache::SqliteCache;

use crate::exit::Fatal;
use crate::options::Options;

/// A line of the list may turn the cache on in a run that otherwise must not touch it.
pub struct LazyCache {
    folder: Result<PathBuf, Error>,
    open: Option<SqliteCache>,
}

impl LazyCache {
    /// Opens the cache now if the configuration uses it, so that a fault is found before anything is sent.
    pub fn new(options: &Options, config: &Config) -> Result<Self, Fatal> {
        let folder = options.cache_dir().map_err(|remedy| Error(remedy.into()));
        let mut cache = Self { folder, open: None };
        let hosts = config.hosts.iter().map(|(_, host)| &host.settings);
        if hosts.chain([&config.defaults]).any(|layer| layer.cache.is_some_and(|m| m != Mode::Off))
        {
            cache.store().map_err(|error| Fatal::Usage(format!("--cache-dir: {error}")))?;
        }
        Ok(cache)
    }

    fn store(&mut self) -> Result<&mut SqliteCache, Error> {
        let store = match self.open.take() {
            Some(store) => store,
            None => SqliteCache::open(&self.folder.clone()?).map_err(|e| Error(e.to_string()))?,
        };
        Ok(self.open.insert(store))
    }
}

impl CacheStore for LazyCache {
    fn read(&mut self, key: Key) -> Result<Vec<Entry>, Error> {
        self.store()?.read(key)
    }

    fn write(&mut self, entries: &[Entry]) -> Result<(), Error> {
        self.store()?.write(entries)
    }
}

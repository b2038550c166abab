//! A cache that lasts as long as the process.

use std::collections::BTreeMap;

use super::{CacheStore, Entry, Error, Key};

/// A [`CacheStore`] in memory. It never evicts.
#[derive(Clone, Debug, Default)]
pub struct MemoryCache(BTreeMap<Key, Vec<Entry>>);

impl CacheStore for MemoryCache {
    fn read(&mut self, key: Key) -> Result<Vec<Entry>, Error> {
        Ok(self.0.get(&key).cloned().unwrap_or_default())
    }

    fn write(&mut self, entries: &[Entry]) -> Result<(), Error> {
        for entry in entries {
            let variants = self.0.entry(entry.key).or_default();
            variants.retain(|old| old.variant != entry.variant);
            variants.insert(0, entry.clone());
        }
        Ok(())
    }
}

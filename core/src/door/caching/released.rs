//! Entries of 0.1.0. Their keys cover no plain header, so a request with one looks for them by a second read.

use crate::cache::Entry;
use crate::door::Politeness;
use crate::door::fetch::Slot;

impl Politeness {
    /// Reads once more for a fetch whose key has no entry, if that is due. Returns whether it does.
    pub(super) fn seeks_released(&mut self, slot: Slot) -> bool {
        let fetch = &self.fetches[slot];
        if fetch.caching.as_ref().is_some_and(|caching| caching.seeks_released) {
            return false;
        }
        let is_new_kind = fetch.heeds_freshness() || fetch.request.is_relayed();
        let released = if is_new_kind { None } else { self.asked(slot).released_key() };
        // Any other miss takes as long meanwhile, so that requests are still sent in their order.
        let is_behind =
            self.cache.last_second_read.is_some_and(|it| self.fetches.holder(it).is_some());
        let Some(key) = released.or_else(|| is_behind.then(|| self.asked(slot).key())) else {
            return false;
        };
        self.fetches[slot].caching().seeks_released = true;
        self.read_cache(slot, key);
        self.cache.last_second_read = Some(self.fetches.ticket(slot));
        true
    }

    /// Drops from what a second read has found the entries that are known to be for other headers.
    pub(super) fn keep_released(&mut self, slot: Slot, entries: &mut Vec<Entry>) {
        if std::mem::take(&mut self.fetches[slot].caching().seeks_released) {
            entries.retain(|entry| !entry.headers.contains_key(Entry::KEYED));
        }
    }
}

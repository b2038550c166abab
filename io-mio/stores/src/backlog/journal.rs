//! A backlog as the journal of a run that has no job.

use std::io;
use std::sync::Arc;

use politeness::run::{Item, Journal};

use super::Backlog;

/// Keeps an endless list from filling the disk.
const MAX_ITEMS: u64 = 20_000_000;

impl Journal for Backlog {
    fn offer(&mut self, site: &str, item: &Item) -> io::Result<()> {
        self.push(site, &item.bytes)
    }

    fn next_site(&mut self) -> io::Result<Option<Arc<str>>> {
        Ok(self.next_ready()?.map(Arc::from))
    }

    fn take(&mut self, site: &str, item: &mut Item) -> io::Result<bool> {
        self.pop(site, &mut item.bytes)
    }

    fn waiting(&self, site: Option<&str>) -> u64 {
        site.map_or(self.total(), |site| self.len(site))
    }

    fn is_full(&self) -> bool {
        self.total() >= MAX_ITEMS
    }
}

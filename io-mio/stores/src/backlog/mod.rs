//! Waiting work by site, in bounded memory however much there is.
//!
//! Each site has a queue of opaque items. New items share one buffer; when it fills, they move to their queues'
//! chains of blocks in a nameless temporary file. Only so many sites have a queue at a time. Items for further sites
//! wait in one overflow queue, in order of arrival, until a site empties.

mod disk;
mod journal;
mod queues;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::io;
use std::path::PathBuf;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use queues::{QueueId, Queues};

const MEMORY: usize = 8 << 20;
/// With the hash table's load factor of 7/8, this fills 2^17 buckets.
const MAX_SITES: usize = 114_688;
const OVERFLOW: QueueId = 0;

/// First-in, first-out queues of bytes, one for each site.
///
/// After an error from the temporary file, items may be missing and every later use of the file fails too.
pub struct Backlog {
    queues: Queues,
    /// The site of each queue, by its id.
    sites: Vec<Site>,
    by_name: HashTable<QueueId>,
    hasher: RandomState,
    unused: Vec<QueueId>,
    max_sites: usize,
    /// Sites that [`Backlog::next_ready`] has yet to announce.
    ready: VecDeque<QueueId>,
    /// The site of the overflow's first item. There, each item follows an item that holds its site's name.
    next_in_overflow: Option<String>,
    /// How often the overflow has come into use.
    overflows: u32,
    total: u64,
}

#[derive(Default)]
struct Site {
    name: Box<str>,
    /// The count of overflows when it got its queue. Only a site from before this overflow has nothing in it.
    since: u32,
    is_in_ready: bool,
}

impl Backlog {
    /// An empty backlog. Its file is made in `folder` if and when it is needed.
    pub fn new(folder: PathBuf) -> Self {
        Self::with_limits(folder, MEMORY, MAX_SITES)
    }

    fn with_limits(folder: PathBuf, memory: usize, max_sites: usize) -> Self {
        let mut queues = Queues::new(folder, memory);
        queues.add();
        Self {
            queues,
            sites: vec![Site::default()],
            by_name: HashTable::new(),
            hasher: RandomState::default(),
            unused: Vec::new(),
            max_sites,
            ready: VecDeque::new(),
            next_in_overflow: None,
            overflows: 0,
            total: 0,
        }
    }

    /// Puts `item` behind the others of `site`.
    pub fn push(&mut self, site: &str, item: &[u8]) -> io::Result<()> {
        let is_overflowing = self.queues.len(OVERFLOW) > 0;
        let queue = match self.find(site) {
            Some(id) if is_overflowing && self.sites[id as usize].since == self.overflows => None,
            None if is_overflowing => None,
            known => known.or_else(|| self.admit(site)),
        };
        if let Some(id) = queue {
            self.queues.push(id, &[item])?;
        } else {
            self.queues.push(OVERFLOW, &[site.as_bytes(), item])?;
            self.overflows += u32::from(!is_overflowing);
        }
        self.total += 1;
        Ok(())
    }

    /// Replaces `item` with the oldest of `site`. False if [`Backlog::len`] is 0.
    pub fn pop(&mut self, site: &str, item: &mut Vec<u8>) -> io::Result<bool> {
        let Some(id) = self.find(site) else { return Ok(false) };
        if !self.queues.pop(id, item)? {
            return Ok(false);
        }
        self.total -= 1;
        if self.queues.len(id) == 0 {
            if let Ok(entry) =
                self.by_name.find_entry(self.hasher.hash_one(site), |&other| other == id)
            {
                entry.remove();
            }
            self.unused.push(id);
        }
        Ok(true)
    }

    /// A site whose [`Backlog::len`] has risen from 0. Call this until `None` after pushing and after emptying a
    /// site: it is also what moves items out of the overflow.
    pub fn next_ready(&mut self) -> io::Result<Option<&str>> {
        Ok(self.next_ready_id()?.map(|id| &*self.sites[id as usize].name))
    }

    /// How many items [`Backlog::pop`] can give for `site` now. Those in the overflow do not count.
    pub fn len(&self, site: &str) -> u64 {
        self.find(site).map_or(0, |id| self.queues.len(id))
    }

    /// How many items there are, in the overflow too.
    pub fn total(&self) -> u64 {
        self.total
    }

    fn next_ready_id(&mut self) -> io::Result<Option<QueueId>> {
        let mut item = Vec::new();
        loop {
            while let Some(id) = self.ready.pop_front() {
                self.sites[id as usize].is_in_ready = false;
                if self.queues.len(id) > 0 {
                    return Ok(Some(id));
                }
            }
            if !self.promote(&mut item)? {
                return Ok(None);
            }
        }
    }

    /// Moves the overflow's first item to its site's queue, if there is one to be had.
    fn promote(&mut self, item: &mut Vec<u8>) -> io::Result<bool> {
        let site = match self.next_in_overflow.take() {
            Some(site) => site,
            None if self.queues.pop(OVERFLOW, item)? => String::from_utf8_lossy(item).into_owned(),
            None => return Ok(false),
        };
        let Some(id) = self.find(&site).or_else(|| self.admit(&site)) else {
            self.next_in_overflow = Some(site);
            return Ok(false);
        };
        self.queues.pop(OVERFLOW, item)?;
        self.queues.push(id, &[item])?;
        Ok(true)
    }

    fn find(&self, site: &str) -> Option<QueueId> {
        self.by_name
            .find(self.hasher.hash_one(site), |&id| &*self.sites[id as usize].name == site)
            .copied()
    }

    /// Gives `name` a queue, unless all are taken.
    fn admit(&mut self, name: &str) -> Option<QueueId> {
        if self.by_name.len() == self.max_sites {
            return None;
        }
        let id = self.unused.pop().unwrap_or_else(|| {
            self.sites.push(Site::default());
            self.queues.add()
        });
        let site = &mut self.sites[id as usize];
        if !site.is_in_ready {
            self.ready.push_back(id);
        }
        *site = Site { name: name.into(), since: self.overflows, is_in_ready: true };
        let hash_of = |&id: &QueueId| self.hasher.hash_one(&*self.sites[id as usize].name);
        self.by_name.insert_unique(hash_of(&id), id, hash_of);
        Some(id)
    }
}

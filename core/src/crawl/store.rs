//! Where a crawl keeps what grows with it. Each store can be replaced; the defaults are in memory.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use url::Url;

use super::seen::MemorySeen;
use super::{Key, Note, Role, Skip};
use crate::Reach;

/// A URL that waits to be fetched.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    /// The URL to send.
    pub url: Arc<Url>,
    /// The page that led here.
    pub referrer: Option<Arc<Url>>,
    /// What it is expected to be.
    pub role: Role,
    /// The addresses that it may lead to.
    pub reach: Reach,
}

/// The waiting URLs: a first-in, first-out lane for each depth of each site. A crawl has further lanes
/// for URLs that it sets aside, under names that no site has.
pub trait Queue: Send {
    /// Puts `entry` at the back of its lane.
    fn push(&mut self, site: &str, depth: u32, entry: Entry) -> io::Result<()>;
    /// Takes the entry at the front of a lane.
    fn pop(&mut self, site: &str, depth: u32) -> io::Result<Option<Entry>>;
}

/// What has become of a URL in this run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    /// The length of the shortest known path to it.
    pub depth: u32,
    /// How far it has got.
    pub stage: Stage,
}

/// How far a URL has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// It is in the queue.
    Queued,
    /// It has been asked for.
    Taken,
    /// It has ended.
    Done,
    /// It is left out.
    Skipped(Skip),
}

/// The URLs that this run has met.
pub trait Seen: Send {
    /// What was last set for `key`.
    fn get(&mut self, key: Key) -> io::Result<Option<Mark>>;
    /// Replaces the mark of `key`.
    fn set(&mut self, key: Key, mark: Mark) -> io::Result<()>;
}

/// The fingerprints of bodies.
pub trait Contents: Send {
    /// The first URL that had this content. If there is none, `url` becomes it.
    fn first(&mut self, content: u128, url: &str) -> io::Result<Option<String>>;
}

/// A [`Note`] of each URL that has ended.
///
/// Notes are all that must outlive a run. A crawl reads a URL's note instead of asking for it, so
/// with the notes of a killed crawl it walks to where that one stopped, and goes on. The notes of a
/// [`Document`](super::Document) are put in the same poll that delivers it: make both durable
/// together, between two polls.
pub trait Notes: Send {
    /// What was last put under `key`.
    fn get(&mut self, key: Key) -> io::Result<Option<Note>>;
    /// Replaces the note under `key`.
    fn put(&mut self, key: Key, note: &Note) -> io::Result<()>;
}

/// The [`Notes`] that an earlier crawl left.
pub trait Earlier: Send {
    /// The note under `key`.
    fn get(&mut self, key: Key) -> io::Result<Option<Note>>;
    /// Shows `visit` every note, until it fails.
    fn each(&mut self, visit: &mut dyn FnMut(Key, &Note) -> io::Result<()>) -> io::Result<()>;
}

/// The stores of one crawl.
pub struct Stores {
    /// The waiting URLs. It must start empty.
    pub queue: Box<dyn Queue>,
    /// The URLs met. What it starts with as [`Stage::Done`] is not fetched.
    pub seen: Box<dyn Seen>,
    /// Used with [`Options::dedupe`](super::Options::dedupe).
    pub contents: Box<dyn Contents>,
    /// This crawl's notes. A crawl with a depth limit needs them, and makes its own if given none.
    pub notes: Option<Box<dyn Notes>>,
    /// The notes of an earlier crawl, against which to mark each [`Change`](super::Change).
    pub earlier: Option<Box<dyn Earlier>>,
}

impl Stores {
    /// Stores in memory. In production, pass a random `seed`.
    pub fn in_memory(seed: u64) -> Self {
        Self {
            queue: Box::new(MemoryQueue::default()),
            seen: Box::new(MemorySeen::new(seed)),
            contents: Box::new(BTreeMap::new()),
            notes: None,
            earlier: None,
        }
    }
}

/// A [`Queue`] in memory.
#[derive(Debug, Default)]
pub struct MemoryQueue(BTreeMap<Box<str>, BTreeMap<u32, VecDeque<Entry>>>);

impl Queue for MemoryQueue {
    fn push(&mut self, site: &str, depth: u32, entry: Entry) -> io::Result<()> {
        let lanes = match self.0.get_mut(site) {
            Some(lanes) => lanes,
            None => self.0.entry(site.into()).or_default(),
        };
        lanes.entry(depth).or_default().push_back(entry);
        Ok(())
    }

    fn pop(&mut self, site: &str, depth: u32) -> io::Result<Option<Entry>> {
        let Some(lanes) = self.0.get_mut(site) else { return Ok(None) };
        let Some(lane) = lanes.get_mut(&depth) else { return Ok(None) };
        let entry = lane.pop_front();
        if lane.is_empty() {
            lanes.remove(&depth);
        }
        if lanes.is_empty() {
            self.0.remove(site);
        }
        Ok(entry)
    }
}

impl Contents for BTreeMap<u128, String> {
    fn first(&mut self, content: u128, url: &str) -> io::Result<Option<String>> {
        let first = self.get(&content).cloned();
        self.entry(content).or_insert_with(|| url.to_owned());
        Ok(first)
    }
}

impl Notes for BTreeMap<Key, Note> {
    fn get(&mut self, key: Key) -> io::Result<Option<Note>> {
        Ok(BTreeMap::get(self, &key).cloned())
    }

    fn put(&mut self, key: Key, note: &Note) -> io::Result<()> {
        self.insert(key, note.clone());
        Ok(())
    }
}

impl Earlier for BTreeMap<Key, Note> {
    fn get(&mut self, key: Key) -> io::Result<Option<Note>> {
        Notes::get(self, key)
    }

    fn each(&mut self, visit: &mut dyn FnMut(Key, &Note) -> io::Result<()>) -> io::Result<()> {
        self.iter().try_for_each(|(key, note)| visit(*key, note))
    }
}

/// Notes that the caller can still reach while a crawl has them.
impl<N: Notes> Notes for Arc<std::sync::Mutex<N>> {
    fn get(&mut self, key: Key) -> io::Result<Option<Note>> {
        self.lock().map_err(poisoned)?.get(key)
    }

    fn put(&mut self, key: Key, note: &Note) -> io::Result<()> {
        self.lock().map_err(poisoned)?.put(key, note)
    }
}

fn poisoned(error: impl ToString) -> io::Error {
    io::Error::other(error.to_string())
}

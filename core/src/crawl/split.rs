//! One crawl, split among workers by site.
//!
//! With [`Options::split`](super::Options::split), a crawl queues nothing that it finds. It hands
//! each URL over, for a store that all workers share, and fetches only what it is given back.

use std::io;
use std::sync::Arc;

use url::Url;

use super::admit::Found;
use super::origins::OriginRequest;
use super::shapes::Lead;
use super::{Crawl, Document, Entry, Key, Stage, Task, Visit};
use crate::RequestId;

/// What a worker must tell the shared store, in this order with its documents.
#[derive(Clone, Debug)]
pub enum Handover {
    /// Unless the store knows this key at this depth or less, whoever holds the
    /// [site](Crawl::site) is to [adopt](Crawl::adopt) it.
    Found {
        /// The key of its URL.
        key: Key,
        /// The length of the path by which it was found.
        depth: u32,
        /// The URL.
        entry: Entry,
    },
    /// A start URL redirects, and every worker must [relocate](Crawl::relocate) it.
    Relocated {
        /// The start URL.
        from: Arc<Url>,
        /// Its target.
        to: Arc<Url>,
    },
    /// A URL has ended, and has no document under its own key. If the store knows a lesser depth
    /// than this, or than a document's, the URL is to be adopted again.
    Ended {
        /// Its key.
        key: Key,
        /// The depth at which its links were followed.
        depth: u32,
    },
}

impl Crawl {
    /// The site of `url`, which is one for all its mirrors.
    pub fn site<'a>(&'a self, url: &'a Url) -> &'a str {
        self.keys.site(url)
    }

    /// Queues a URL that some worker has [found](Handover::Found). Unless the crawl stops first, it
    /// ends in a document with its key or in [`Handover::Ended`].
    ///
    /// # Errors
    /// If a store fails.
    pub fn adopt(&mut self, entry: Entry, depth: u32) -> io::Result<()> {
        let key = self.keys.key(&entry.url);
        match self.stores.seen.get(key)? {
            Some(mark) if mark.stage == Stage::Taken => {
                self.advance(key, depth, Stage::Taken).map(drop)
            }
            mark => {
                // The lead of a link from another worker's page is not known.
                if let (Some(shapes), None) = (&mut self.shapes, mark) {
                    shapes.lead_to(self.keys.site(&entry.url), &entry.url, key, Lead::Fair, true);
                }
                let known = mark.filter(|mark| !matches!(mark.stage, Stage::Skipped(_)));
                let depth = known.map_or(depth, |mark| mark.depth.min(depth));
                self.queue_here(Found { key, mark, entry, depth })
            }
        }
    }

    /// Learns from the `key` that another worker gave `url` whether that has a session's id.
    pub(crate) fn agree(&mut self, url: &Url, key: Key) {
        self.keys.agree(url, key);
    }

    /// Takes in a [`Handover::Relocated`], which may be this worker's own.
    pub fn relocate(&mut self, from: &Url, to: &Url) {
        if self.starts.insert(self.keys.key(to)) {
            self.scope.relocate((self.keys.site(from), from), (self.keys.site(to), to));
            self.memo_seed = self.memo_seed.wrapping_add(1);
        }
    }

    pub(super) fn hand_over(&mut self, handover: impl FnOnce() -> Handover) {
        if self.options.split {
            self.tasks.push_back(Task::HandOver(handover()));
        }
    }

    /// Delivers a document after the links that it led to, and then ends the URLs on its way.
    pub(super) fn conclude(&mut self, visit: &Visit, depth: u32, mut document: Option<Document>) {
        // The store may never have been given a redirect's target, and so could not retry it.
        if let Some(failed) = document.as_mut().filter(|document| document.outcome.result.is_err())
        {
            failed.key = visit.key;
        }
        let delivered = document.as_ref().map(|document| document.key);
        let passed = [visit.key].into_iter().chain(visit.hops.iter().map(|(hop, _)| *hop));
        let ended = passed.filter(|key| Some(*key) != delivered);
        let ended = ended.map(|key| Task::HandOver(Handover::Ended { key, depth }));
        let tasks = document.map(Task::Deliver).into_iter().chain(ended);
        // If it has just sent us for its origin's sitemaps, those count among its links.
        match self.origin_requests.get_mut(&RequestId(self.ids)) {
            Some(OriginRequest::Sitemaps { held, .. }) if held.is_empty() => held.extend(tasks),
            _ => self.tasks.extend(tasks),
        }
    }
}

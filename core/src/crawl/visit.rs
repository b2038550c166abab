//! From the queue to the door.

use std::io;
use std::sync::Arc;

use http::{HeaderMap, HeaderValue, header};
use url::Url;

use super::frontier::SiteId;
use super::note::{End, Version};
use super::origins::origin_key;
use super::shapes::Trial;
use super::{Crawl, Entry, Handover, Key, Mark, Note, Role, Stage, Task, lost, request_for};
use crate::run::Saved;
use crate::{Delivery, Request, site_name};

/// What browsers ask for, without their images. Some servers answer `*/*` with JSON.
const PAGES: HeaderValue =
    HeaderValue::from_static("text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8");

/// A page that has been asked for.
pub(super) struct Visit {
    pub entry: Entry,
    pub key: Key,
    pub site: SiteId,
    pub depth: u32,
    pub conditional: bool,
    /// Whether its body has proved too large for memory.
    pub to_file: bool,
    /// The other pages that its redirects have claimed.
    pub hops: Vec<(Key, Arc<Url>)>,
    /// The target of the redirect at which it stopped.
    pub declined: Option<Arc<Url>>,
    pub saved: Saved,
    pub trial: Option<Trial>,
}

impl Crawl {
    /// Takes one entry from a lane, and asks for it unless that is needless.
    pub(super) fn take(&mut self, site: SiteId, depth: u32) -> io::Result<()> {
        let entry = self.stores.queue.pop(self.frontier.name(site), depth)?.ok_or_else(lost)?;
        let key = self.keys.key(&entry.url);
        let mark = Mark { depth, stage: Stage::Queued };
        if self.stores.seen.get(key)? != Some(mark) {
            return Ok(());
        }
        let is_unsafe =
            |crawl: &Self, it: &Version| it.may_lack_marks() && crawl.has_login(&entry.url);
        let note = self.settled_note(key)?;
        let note = note.filter(|note| !note.version.as_ref().is_some_and(|it| is_unsafe(self, it)));
        let earlier = if note.is_none() { self.earlier_page(key, &entry.url)? } else { None };
        // A note costs no request, and a page that was worth having is worth comparing.
        let is_due = note.is_some()
            || earlier.as_ref().is_some_and(Note::was_worthwhile)
            || self.starts.contains(&key);
        let name = self.frontier.name(site);
        let trial = self.shapes.as_mut().map(|shapes| {
            shapes.puts_off = !self.options.split;
            shapes.begin(name, key, &entry, is_due)
        });
        let trial = match trial.transpose() {
            Ok(trial) => trial,
            Err(wait) => return self.set_aside(key, mark, entry, wait),
        };
        if let Some(note) = note {
            note.version.iter().for_each(|version| self.recall(trial.as_ref(), version));
            self.end_trial(site, trial, &entry, note.worth)?;
            return self.walk_through(site, key, entry, &note, depth);
        }
        self.mark(key, Some(mark), depth, Stage::Taken)?;
        self.asked += 1;
        // A 304 would leave us without the links and marks that the earlier crawl did not look for.
        let earlier = earlier.and_then(|note| note.version);
        let earlier = earlier.filter(|version| version.assets || !self.options.assets);
        let earlier = earlier.filter(|version| !is_unsafe(self, version));
        let visit = Box::new(Visit {
            entry,
            key,
            site,
            depth,
            conditional: earlier.is_some(),
            to_file: false,
            hops: Vec::new(),
            declined: None,
            saved: Saved::default(),
            trial,
        });
        self.send(visit, earlier.as_ref());
        self.pace_trials(site);
        Ok(())
    }

    fn walk_through(
        &mut self,
        site: SiteId,
        key: Key,
        entry: Entry,
        note: &Note,
        depth: u32,
    ) -> io::Result<()> {
        match note.end {
            End::Read if !std::mem::replace(&mut self.frontier.memory(site).has_worked, true) => {
                let request = self.request(&entry);
                self.worked.push(request);
            }
            End::Disallowed | End::Private => self.list_skipped(&entry)?,
            _ => {}
        }
        self.replay(key, note, depth)?;
        self.hand_over(|| Handover::Ended { key, depth });
        Ok(())
    }

    pub(super) fn send(&mut self, visit: Box<Visit>, earlier: Option<&Version>) {
        let mut request = self.request(&visit.entry);
        request.referrer.clone_from(&visit.entry.referrer);
        if let Some(earlier) = earlier {
            request.headers.extend(earlier.conditions());
        }
        request.asks.follow = true;
        if visit.to_file {
            request.delivery = Delivery::File { partial: None, cacheable: false };
        }
        let id = self.next_id();
        request.stop_after = self.frontier.started(visit.site, visit.depth, self.now);
        self.visits.insert(id, visit);
        self.tasks.push_back(Task::Fetch(id, request));
    }

    fn request(&self, Entry { url, role, reach, .. }: &Entry) -> Request {
        let mut request = request_for(url.clone(), self.config.reach(*reach));
        request.credentials = self.logins.get(&origin_key(url)).cloned().map(Box::new);
        let host = self.config.hosts.governing(site_name(url)).map(|(_, host)| &host.headers);
        let mut given = host.into_iter().chain([&self.config.headers]);
        if *role == Role::Page && !given.any(|headers| headers.contains_key(header::ACCEPT)) {
            // A map makes room for six by default, and a whole window of requests may wait.
            request.headers = HeaderMap::with_capacity(1);
            request.headers.insert(header::ACCEPT, PAGES);
        }
        request
    }
}

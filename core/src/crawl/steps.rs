//! The steps of [`Crawl::poll`] one by one, for a run that lets the door say which site goes next.

use std::io;
use std::sync::Arc;

use super::note::End;
use super::{Crawl, Key, LATER_STARTS, MAX_READY, Note, Options, Stores, Task, lost};
use crate::run::Saved;
use crate::{Moment, RequestId};

impl Crawl {
    /// The next task that needs no further URL from the queue.
    pub(crate) fn next_task(&mut self, now: Moment) -> io::Result<Option<Task>> {
        self.now = now;
        self.replay_starts()?;
        loop {
            if let Some(task) = self.queued_task() {
                return Ok(Some(task));
            } else if let Some(key) = self.shortened.pop_front() {
                self.revisit(key)?;
            } else if let Some(input) = crate::queue::next(&mut self.inputs) {
                if let Some(document) = self.take_in(input)? {
                    return Ok(Some(Task::Deliver(document)));
                }
            } else {
                return Ok(None);
            }
        }
    }

    pub(crate) fn queued_task(&mut self) -> Option<Task> {
        crate::queue::next(&mut self.tasks)
    }

    /// A site that has a URL to hand out. It is not named again until it has had none.
    pub(crate) fn next_site(&mut self) -> io::Result<Option<Arc<str>>> {
        if self.stopped || self.is_spent() {
            return Ok(None);
        }
        loop {
            if let Some(site) = self.frontier.next_site(self.now) {
                return Ok(Some(site));
            } else if !self.frontier.forgotten.is_empty() {
                self.see_to_idle_sites()?;
                continue;
            } else if self.later_starts == 0 || !self.has_room_for_site() {
                return Ok(None);
            }
            self.later_starts -= 1;
            let entry = self.stores.queue.pop(LATER_STARTS, 0)?.ok_or_else(lost)?;
            self.push(entry, 0)?;
        }
    }

    /// A site's first page has a request for robots.txt beside it, so it takes two places in the window.
    fn has_room_for_site(&self) -> bool {
        let ready = self.frontier.ready();
        ready < MAX_READY && ready + self.visits.len() < self.config.window.div_ceil(2).max(1)
    }

    /// Takes the next URL of a site that has been named, and says whether it has more for now.
    pub(crate) fn take_from(&mut self, site: &str) -> io::Result<bool> {
        let Some(site) = self.frontier.find(site) else { return Ok(false) };
        if self.stopped || self.is_spent() {
            // A page that proves forbidden gives its part of the budget back.
            self.frontier.name_again(site);
            return Ok(false);
        }
        if let Some(depth) = self.frontier.take(site, self.now) {
            self.take(site, depth)?;
        }
        Ok(self.frontier.has_more(site, self.now))
    }

    /// Notes what the driver has made of the response to a [`Task::Fetch`].
    pub(crate) fn note_saved(&mut self, id: RequestId, saved: Saved) {
        if let Some(visit) = self.visits.get_mut(&id) {
            visit.saved = saved;
        }
    }

    /// Has the next run ask again for a document whose body could not be saved.
    pub(crate) fn note_unsaved(&mut self, key: Key) -> io::Result<()> {
        let Some(note) = self.settled_note(key)? else { return Ok(()) };
        self.put_note(key, || Note { end: End::Deferred, ..note })
    }

    pub(crate) fn parts(&mut self) -> (&mut Options, &mut Stores) {
        (&mut self.options, &mut self.stores)
    }
}

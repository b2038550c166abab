//! An entry's way from the input to its site's turn, through the journal if it must wait.

use std::io;

use super::{List, Listed, Reader};
use crate::run::pages::LaterPage;
use crate::run::work::{Work, damaged};
use crate::run::{Keeping, Key, Refusal, Source, Wanted};
use crate::site_name;

type Read<R> = Result<Wanted<<R as Reader>::Policy>, Refusal>;

/// Starts an item that has its key next, and then its entry. All others start with JSON.
const KEYED: u8 = b'=';

impl<R: Reader> List<R> {
    pub(super) fn take_in(
        &mut self,
        Listed { site, entry }: Listed<'_>,
        work: &mut Work<Self>,
    ) -> io::Result<()> {
        let must_wait = |site: &&str| {
            !work.feeder.has_room(work.open.len()) || work.journal.lock().waiting(Some(site)) > 0
        };
        match (work.keeping, site.filter(must_wait)) {
            (Keeping::Nothing, None) => self.admit(None, entry, None, work),
            (Keeping::Nothing, Some(site)) => self.queue((site, None), entry, None, work),
            (Keeping::ForLater, None) => match self.list(entry, R::read, work)? {
                Some((wanted, key)) => self.begin(wanted, Some(key), (entry, None), work),
                None => Ok(()),
            },
            (Keeping::ForLater, Some(site)) => self.list_and_queue(site, entry, work),
            (Keeping::ForOthers, _) => self.share(entry, work),
        }
    }

    /// Has the job keep an entry as the next row of its list. Gives what it asks for, unless it is refused.
    fn list(
        &mut self,
        entry: &[u8],
        read: impl FnOnce(&mut R, &[u8]) -> Option<Read<R>>,
        work: &mut Work<Self>,
    ) -> io::Result<Option<(Wanted<R::Policy>, Key)>> {
        let wanted = match read(&mut self.reader, entry).ok_or(()).map_err(damaged)? {
            Ok(wanted) => wanted,
            Err(refusal) => return self.refuse(refusal.0, refusal.1, work).map(|()| None),
        };
        let key = wanted.key(self.in_first_format);
        let path = wanted.path.as_ref().map(|path| path.to_string_lossy()).unwrap_or_default();
        self.listing.add((key, &wanted.label, &path), &mut *work.journal.lock())?;
        Ok(Some((wanted, key)))
    }

    /// Most entries of a long list come this way, and are parsed and hashed only once.
    fn list_and_queue(
        &mut self,
        site: &str,
        entry: &[u8],
        work: &mut Work<Self>,
    ) -> io::Result<()> {
        let key = if let Some(label) = self.reader.glance(entry).filter(|_| !self.in_first_format) {
            let key = Key::of_get(&label.url);
            self.listing.add((key, &label, ""), &mut *work.journal.lock())?;
            key
        } else if let Some((_, key)) = self.list(entry, R::peek, work)? {
            key
        } else {
            return Ok(());
        };
        self.item.bytes.clear();
        [&[KEYED][..], &key.0, entry].iter().for_each(|part| self.item.bytes.extend(*part));
        work.journal.lock().offer(site, &self.item)
    }

    /// Queues an entry for whichever worker has its site.
    fn share(&mut self, entry: &[u8], work: &mut Work<Self>) -> io::Result<()> {
        let Some((wanted, key)) = self.list(entry, R::read_to_share, work)? else { return Ok(()) };
        self.queue((site_name(&wanted.request.url), Some(key)), entry, None, work)?;
        // This worker may never be handed it, since it is done or is another's.
        self.files.reserve(&wanted, work);
        if work.options.tells_settled && !self.wants_items() {
            self.repeats.await_record(key, wanted.label, work);
        }
        Ok(())
    }

    /// Has the journal keep `entry`, or its `page`, until its site's turn.
    pub(super) fn queue(
        &mut self,
        (site, key): (&str, Option<Key>),
        entry: &[u8],
        page: Option<LaterPage>,
        work: &Work<Self>,
    ) -> io::Result<()> {
        self.item.key = key;
        LaterPage::encode(page.as_ref(), entry, &mut self.item.bytes);
        work.journal.lock().offer(site, &self.item)
    }

    /// Admits the next entry of `site`, and says whether there are more.
    pub(super) fn take_waiting(&mut self, site: &str, work: &mut Work<Self>) -> io::Result<bool> {
        let mut journal = work.journal.lock();
        if !journal.take(site, &mut self.item)? {
            return Ok(false);
        }
        let more = journal.waiting(Some(site)) > 0;
        drop(journal);
        let item = std::mem::take(&mut self.item);
        if let Some((key, entry)) =
            item.bytes.strip_prefix(&[KEYED]).and_then(<[u8]>::split_first_chunk)
        {
            self.admit(Some(Key(*key)), entry, None, work)?;
        } else {
            let (page, entry) = LaterPage::decode(&item.bytes)?;
            self.admit(item.key, entry, page, work)?;
        }
        self.item.bytes = item.bytes;
        Ok(more)
    }
}

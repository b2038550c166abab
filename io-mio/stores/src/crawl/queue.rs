//! A crawl's waiting URLs, in bounded memory.

use std::fmt::Write as _;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use politeness::Reach;
use politeness::crawl::{Entry, MemoryQueue, Queue, Role};
use url::Url;

use crate::backlog::Backlog;

/// Roughly the bytes of entries that stay in memory.
const MEMORY: usize = 6 << 20;
/// Fewer than a backlog has queues for, so nothing goes to its overflow.
const MAX_LANES_ON_DISK: usize = 100_000;

/// A [`Queue`] that holds the front of its lanes in memory, and the rest in a nameless file.
pub struct DiskQueue {
    front: MemoryQueue,
    room: isize,
    back: Backlog,
    lanes_on_disk: usize,
    lane: String,
    item: Vec<u8>,
    /// The last referrer that was read back, which the next entry is likely to share.
    referrer: Option<Arc<Url>>,
}

impl DiskQueue {
    /// An empty queue. Its file is made in `folder` if and when it is needed.
    pub fn new(folder: PathBuf) -> Self {
        Self {
            front: MemoryQueue::default(),
            room: MEMORY.cast_signed(),
            back: Backlog::new(folder),
            lanes_on_disk: 0,
            lane: String::new(),
            item: Vec::new(),
            referrer: None,
        }
    }

    /// Names a lane, and says whether any of it is on disk.
    fn select(&mut self, site: &str, depth: u32) -> bool {
        self.lane.clear();
        let _ = write!(self.lane, "{site} {depth}");
        self.back.len(&self.lane) > 0
    }

    fn decode(&mut self) -> Option<Entry> {
        let ([role, anywhere], urls) = self.item.split_first_chunk()?;
        let (url, referrer) = str::from_utf8(urls).ok()?.split_once('\n')?;
        if self.referrer.as_ref().is_none_or(|last| last.as_str() != referrer) {
            self.referrer = Url::parse(referrer).ok().map(Arc::new);
        }
        Some(Entry {
            url: Url::parse(url).ok()?.into(),
            referrer: self.referrer.clone(),
            role: [Role::Page, Role::Asset, Role::Sitemap]
                .into_iter()
                .find(|r| *r as u8 == *role)?,
            reach: if *anywhere == 1 { Reach::Anywhere } else { Reach::PublicOnly },
        })
    }
}

fn weight(entry: &Entry) -> isize {
    (entry.url.as_str().len() + 192).cast_signed()
}

impl Queue for DiskQueue {
    fn push(&mut self, site: &str, depth: u32, entry: Entry) -> io::Result<()> {
        let is_on_disk = (self.room <= 0 || self.lanes_on_disk > 0) && self.select(site, depth);
        if !is_on_disk && (self.room > 0 || self.lanes_on_disk == MAX_LANES_ON_DISK) {
            self.room -= weight(&entry);
            return self.front.push(site, depth, entry);
        }
        self.lanes_on_disk += usize::from(!is_on_disk);
        self.item.clear();
        self.item.extend([entry.role as u8, u8::from(entry.reach == Reach::Anywhere)]);
        let referrer = entry.referrer.as_deref().map_or("", Url::as_str);
        [entry.url.as_str(), "\n", referrer]
            .iter()
            .for_each(|part| self.item.extend(part.as_bytes()));
        self.back.push(&self.lane, &self.item)
    }

    fn pop(&mut self, site: &str, depth: u32) -> io::Result<Option<Entry>> {
        if let Some(entry) = self.front.pop(site, depth)? {
            self.room += weight(&entry);
            return Ok(Some(entry));
        }
        if !self.select(site, depth) {
            return Ok(None);
        }
        self.back.pop(&self.lane, &mut self.item)?;
        self.lanes_on_disk -= usize::from(self.back.len(&self.lane) == 0);
        Ok(self.decode())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_gives_back_what_a_queue_in_memory_does() {
        let mut queues: [Box<dyn Queue>; 2] = [
            Box::new(DiskQueue { room: 1000, ..DiskQueue::new(std::env::temp_dir()) }),
            Box::new(MemoryQueue::default()),
        ];
        let url = |n: u32| Arc::new(Url::parse(&format!("http://a.test/{n}")).unwrap());
        for n in 0..3000 {
            let (site, depth) = (["a", "b"][n as usize % 2], n % 3);
            let entry = Entry {
                url: url(n),
                referrer: (n % 7 > 0).then(|| url(n / 20)),
                role: [Role::Page, Role::Asset, Role::Sitemap][n as usize / 5 % 3],
                reach: if n % 5 == 0 { Reach::Anywhere } else { Reach::PublicOnly },
            };
            let [ours, model] = queues.each_mut().map(|queue| match n / 100 % 2 {
                0 => queue.push(site, depth, entry.clone()).map(|()| None).unwrap(),
                _ => queue.pop(site, depth).unwrap(),
            });
            assert_eq!(ours, model, "step {n}");
        }
    }
}

//! A job's disk, which keeps what [`Journal`] promises and no more.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::{Arc, Mutex, MutexGuard};

use fastrand::Rng;
use politeness::run::{
    Change, Entry, Found, Id, Item, Journal, Keeping, Key, MemoryJournal, Place, State, Stored,
    Tally, each_result,
};

use crate::{Answered, Record};

/// It outlasts the runs that write to it.
#[derive(Clone, Default)]
pub struct Disk(Arc<Mutex<Log>>);

#[derive(Default)]
struct Log {
    /// Every change in order: an entry, or its removal.
    changes: Vec<(Key, Option<Row>)>,
    /// How many of them a crash leaves at least.
    synced: usize,
    /// How many of them earlier runs made.
    inherited: usize,
    /// How many more writes succeed, if the disk is filling up.
    room: Option<u32>,
}

struct Row {
    state: State,
    note: Vec<u8>,
    record: Vec<u8>,
}

impl Disk {
    fn log(&self) -> MutexGuard<'_, Log> {
        self.0.lock().expect("nothing panics under the lock")
    }

    /// The journal of the next run, for which there is room again.
    pub fn open(&self) -> impl Journal + use<> {
        let mut log = self.log();
        (log.inherited, log.room) = (log.changes.len(), None);
        OnDisk { disk: self.clone(), waiting: MemoryJournal::default() }
    }

    /// Has every write fail after so many more.
    pub fn fill(&self, room: u32) {
        self.log().room.get_or_insert(room);
    }

    /// Loses some of what has not been synced. The last few changes go most often, since orders
    /// matter between neighbours.
    pub fn lose_power(&self, rng: &mut Rng) {
        let mut log = self.log();
        let unsynced = log.changes.len() - log.synced;
        let most = if rng.bool() { unsynced.min(3) } else { unsynced };
        let kept = log.changes.len() - rng.usize(..=most);
        log.changes.truncate(kept);
    }

    /// The job's results. What is done is for the job to say, whatever a record says.
    pub fn records(&self) -> Vec<Record> {
        let log = self.log();
        let rows = log.rows().into_values().filter(|(_, row)| !row.record.is_empty());
        let read = |(_, row): (_, &Row)| {
            let record = decode(&row.record);
            Record {
                body: (row.state == State::Done).then(|| record.body.unwrap_or_default()),
                ..record
            }
        };
        rows.map(read).collect()
    }

    /// The results, by the rows of the job's list.
    pub fn rows(&self) -> Vec<Answered> {
        let (log, mut rows) = (self.log(), Vec::new());
        let mut reading = Reading { entries: log.rows(), read: BTreeSet::new() };
        let read = each_result(&mut reading, &mut |found| {
            if let Some(Id::Json(id)) = found.row.map(|row| &row.label.id) {
                let (id, (records, items)) = (id.to_string(), Default::default());
                rows.extend((!found.is_later_page).then_some(Answered { id, records, items }));
            }
            let record = (!found.record.is_empty()).then(|| decode(found.record));
            // The items of a record that has no row are the user's too, and would be some row's again.
            if let Some((row, record)) = rows.last_mut().zip(record) {
                row.items.extend(record.items.iter().filter(|_| !found.is_surplus));
                row.records.extend(found.row.map(|_| record));
            }
            Ok(())
        });
        read.map(|_| rows).expect("memory does not fail")
    }
}

fn decode(record: &[u8]) -> Record {
    let (name, body, items, file) = serde_json::from_slice(record).expect("our own record");
    Record { name, body, items, file }
}

/// A block of the list is kept as a note.
fn key_of_block(number: u64) -> Key {
    Key::of([&number.to_le_bytes()[..]])
}

struct Reading<'a> {
    entries: BTreeMap<Key, (usize, &'a Row)>,
    read: BTreeSet<Key>,
}

impl Stored for Reading<'_> {
    fn block(&mut self, number: u64) -> io::Result<Option<Vec<u8>>> {
        Ok(self.entries.get(&key_of_block(number)).map(|(_, row)| row.note.clone()))
    }

    fn read(&mut self, key: Key, found: &mut Found) -> io::Result<bool> {
        let Some((_, Row { note, record, .. })) = self.entries.get(&key) else { return Ok(false) };
        *found =
            Found { note: note.clone(), record: record.clone(), was_read: !self.read.insert(key) };
        Ok(!record.is_empty())
    }

    fn unread(&mut self, from: &mut u64) -> io::Result<Option<(Key, Vec<u8>)>> {
        let unread = self.entries.iter().filter(|(key, (place, row))| {
            *place as u64 >= *from && !row.record.is_empty() && !self.read.contains(key)
        });
        Ok(unread.min_by_key(|(_, (place, _))| *place).map(|(key, (place, row))| {
            *from = *place as u64 + 1;
            (*key, row.note.clone())
        }))
    }
}

impl Log {
    /// Each entry, with its place among the changes.
    fn rows(&self) -> BTreeMap<Key, (usize, &Row)> {
        let mut rows = BTreeMap::new();
        for (place, (key, row)) in self.changes.iter().enumerate() {
            match row {
                Some(row) => rows.insert(*key, (place, row)),
                None => rows.remove(key),
            };
        }
        rows
    }

    fn use_room(&mut self) -> io::Result<()> {
        if let Some(room) = &mut self.room {
            *room = room.checked_sub(1).ok_or(io::ErrorKind::StorageFull)?;
        }
        Ok(())
    }
}

struct OnDisk {
    disk: Disk,
    waiting: MemoryJournal,
}

impl Journal for OnDisk {
    fn offer(&mut self, site: &str, item: &Item) -> io::Result<()> {
        self.disk.log().use_room()?;
        self.waiting.offer(site, item)
    }

    fn next_site(&mut self) -> io::Result<Option<Arc<str>>> {
        self.waiting.next_site()
    }

    fn take(&mut self, site: &str, item: &mut Item) -> io::Result<bool> {
        self.waiting.take(site, item)
    }

    fn waiting(&self, site: Option<&str>) -> u64 {
        self.waiting.waiting(site)
    }

    fn keeping(&self) -> Keeping {
        Keeping::ForLater
    }

    fn entry(&mut self, key: Key) -> io::Result<Option<Entry>> {
        let log = self.disk.log();
        let latest = log.changes.iter().enumerate().rfind(|(_, change)| change.0 == key);
        Ok(latest.and_then(|(place, (_, row))| {
            let Row { state, note, .. } = row.as_ref()?;
            Some(Entry { key, state: *state, note: note.clone(), is_new: place >= log.inherited })
        }))
    }

    fn keep_list(&mut self, number: u64, block: &[u8], _: bool) -> io::Result<()> {
        let key = key_of_block(number);
        if self.entry(key)?.is_some_and(|kept| kept.note.starts_with(block)) {
            return Ok(());
        }
        self.finish(Change { key, state: State::Done, note: block, record: &[] }, Place::NOWHERE)
    }

    fn sync(&mut self) -> io::Result<()> {
        let mut log = self.disk.log();
        log.use_room()?;
        log.synced = log.changes.len();
        Ok(())
    }

    fn finish(&mut self, change: Change<'_>, _: Place<'_>) -> io::Result<()> {
        let Change { key, state, note, record } = change;
        let mut log = self.disk.log();
        log.use_room()?;
        log.changes.push((key, Some(Row { state, note: note.into(), record: record.into() })));
        Ok(())
    }

    fn close(&mut self, saw_all: bool) -> io::Result<Tally> {
        let mut log = self.disk.log();
        log.use_room()?;
        let (mut tally, mut forgotten) = (Tally::default(), Vec::new());
        for (key, (place, row)) in log.rows() {
            if saw_all && row.state == State::Refused && place < log.inherited {
                forgotten.push((key, None));
            } else if row.state != State::Done || !row.record.is_empty() {
                tally.count(row.state, 1);
            }
        }
        log.changes.extend(forgotten);
        Ok(tally)
    }
}

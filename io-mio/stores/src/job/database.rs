//! The job's database. Entries are only appended and deleted, so writes stay at the file's end.

use std::io::Write;
use std::path::Path;
use std::time::SystemTime;

use politeness::run::Left;
use rusqlite::{Connection, OpenFlags, OptionalExtension, Row};

use super::index::Index;
use super::{Change, Entry, FIRST_FORMAT, FORMAT, Fault, Key, Prerequisite, State, Tally};
use crate::share::{from_unix_millis, unix_millis};

/// Marks the file as ours in SQLite's header.
const APPLICATION: i32 = i32::from_be_bytes(*b"PolJ");
const SCHEMA: &str = "
    CREATE TABLE entries (row INTEGER PRIMARY KEY, key BLOB, state INTEGER, note BLOB, record BLOB);
    CREATE INDEX refusals ON entries (state) WHERE state = 5;
    CREATE TABLE keys (key BLOB PRIMARY KEY, row INTEGER) WITHOUT ROWID;
    CREATE TABLE parts (part INTEGER PRIMARY KEY, row INTEGER);
    CREATE TABLE holds (site TEXT PRIMARY KEY, until_ms INTEGER) WITHOUT ROWID;";
/// A job of the first format gets these when it is opened.
const LATER_TABLES: &str = "
    CREATE TABLE IF NOT EXISTS outputs (row INTEGER PRIMARY KEY, outputs TEXT);
    CREATE TABLE IF NOT EXISTS unfinished (row INTEGER PRIMARY KEY);
    CREATE TABLE IF NOT EXISTS list (number INTEGER PRIMARY KEY, block BLOB)";
/// With WAL, a power cut can lose the last commits but does no damage.
const TUNING: &str = "
    PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA cache_size = -8192;
    PRAGMA wal_autocheckpoint = 8192; PRAGMA journal_size_limit = 67108864";

pub(super) struct Database {
    pub db: Connection,
    pub index: Index,
    pub has_first_format: bool,
    /// The last row that earlier runs wrote.
    inherited: i64,
    pub prerequisite: Option<Prerequisite>,
}

impl Database {
    pub fn open(path: &Path) -> Result<Self, Fault> {
        let db = Connection::open(path)?;
        let is_empty = !db.prepare("SELECT 1 FROM sqlite_schema")?.exists([])?;
        if !is_empty {
            check_format(&db)?;
        }
        db.execute_batch(TUNING)?;
        if is_empty {
            db.execute_batch(&format!(
                "BEGIN; {SCHEMA}
                 PRAGMA application_id = {APPLICATION}; PRAGMA user_version = {FORMAT}; COMMIT"
            ))?;
        }
        db.execute_batch(LATER_TABLES)?;
        Self::over(db)
    }

    /// One in a nameless temporary file.
    pub fn scratch() -> Result<Self, Fault> {
        let mut database = Self::open(Path::new(""))?;
        database.begin().map(|_| database)
    }

    /// Stays in one transaction, and so sees no later change.
    pub fn read(path: &Path) -> Result<Self, Fault> {
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let db = Connection::open_with_flags(path, flags)?;
        db.execute_batch("BEGIN")?;
        Self::over(db)
    }

    fn over(db: Connection) -> Result<Self, Fault> {
        let has_first_format = check_format(&db)? == FIRST_FORMAT;
        let index = Index::load(&db)?;
        Ok(Self { inherited: index.last_row(), db, index, has_first_format, prerequisite: None })
    }

    /// Begins a transaction unless one is open, and says whether it did.
    pub fn begin(&mut self) -> Result<bool, Fault> {
        let begins = self.db.is_autocommit();
        if begins {
            self.db.execute_batch("BEGIN")?;
        }
        Ok(begins)
    }

    pub fn commit(&mut self) -> Result<(), Fault> {
        if !self.db.is_autocommit() {
            self.prerequisite.iter().try_for_each(|meet| meet()).map_err(Fault::Prerequisite)?;
            self.db.execute_batch("COMMIT")?;
        }
        Ok(())
    }

    pub fn peek(&self, key: Key) -> Result<Option<Entry>, Fault> {
        let Some(row) = self.index.find(&self.db, key)? else { return Ok(None) };
        let select = "SELECT row, key, state, note FROM entries WHERE row = ?";
        Ok(self.db.prepare_cached(select)?.query_row([row], |row| self.entry(row)).optional()?)
    }

    pub fn record(&self, key: Key) -> Result<Vec<u8>, Fault> {
        let Some(row) = self.index.find(&self.db, key)? else { return Ok(Vec::new()) };
        let mut select = self.db.prepare_cached("SELECT record FROM entries WHERE row = ?")?;
        Ok(select.query_row([row], |row| row.get(0)).optional()?.unwrap_or_default())
    }

    /// As [`peek`](Self::peek), for a key that is likely to be put soon.
    pub fn get(&mut self, key: Key) -> Result<Option<Entry>, Fault> {
        let entry = self.peek(key)?;
        if entry.is_none() {
            self.index.note_missing(&self.db, key)?;
        }
        Ok(entry)
    }

    pub fn put(&mut self, Change { key, state, note, record }: Change<'_>) -> Result<(), Fault> {
        if let Some(old) = self.index.find(&self.db, key)? {
            self.db.prepare_cached("DELETE FROM entries WHERE row = ?")?.execute([old])?;
        }
        let row = self.index.assign(&self.db, key)?;
        // `OR FAIL` spares SQLite a journal for each statement.
        let mut insert =
            self.db.prepare_cached("INSERT OR FAIL INTO entries VALUES (?,?,?,?,?)")?;
        insert.execute((row, key.0, state as u8, note, record))?;
        Ok(())
    }

    /// The next few entries of earlier runs, from row `after`, which it moves on.
    pub fn earlier(&self, after: &mut i64) -> Result<Vec<Entry>, Fault> {
        let select = "SELECT row, key, state, note FROM entries WHERE row > ? AND row <= ? \
                      ORDER BY row LIMIT 256";
        let mut select = self.db.prepare_cached(select)?;
        let entries = select.query_map((*after, self.inherited), |row| {
            *after = row.get(0)?;
            self.entry(row)
        })?;
        Ok(entries.collect::<Result<_, _>>()?)
    }

    fn entry(&self, row: &Row<'_>) -> rusqlite::Result<Entry> {
        let (row, key, number, note): (i64, _, _, _) = row.try_into()?;
        Ok(Entry { key: Key(key), state: state(number)?, note, is_new: row > self.inherited })
    }

    pub fn hold(&mut self, site: &str, until: SystemTime) -> Result<(), Fault> {
        let upsert = "INSERT INTO holds VALUES (?1, ?2) \
                      ON CONFLICT DO UPDATE SET until_ms = ?2 WHERE until_ms < ?2";
        self.db.prepare_cached(upsert)?.execute((site, unix_millis(until)))?;
        Ok(())
    }

    pub fn holds(&self, now: SystemTime) -> Result<Vec<(String, SystemTime)>, Fault> {
        let mut select = self.db.prepare("SELECT site, until_ms FROM holds WHERE until_ms >= ?")?;
        let holds = select.query_map([unix_millis(now)], |row| {
            let (site, until): (_, i64) = row.try_into()?;
            Ok((site, from_unix_millis(until)))
        })?;
        Ok(holds.collect::<Result<_, _>>()?)
    }

    pub fn outputs(&self) -> Result<Option<String>, Fault> {
        Ok(self.db.query_row("SELECT outputs FROM outputs", [], |row| row.get(0)).optional()?)
    }

    pub fn set_outputs(&mut self, outputs: &str) -> Result<(), Fault> {
        self.db.execute("REPLACE INTO outputs VALUES (1, ?)", [outputs])?;
        Ok(())
    }

    pub fn keep_list(&mut self, number: u64, block: &[u8], is_last: bool) -> Result<(), Fault> {
        if !self.block(number)?.is_some_and(|kept| kept.starts_with(block)) {
            let mut replace = self.db.prepare_cached("REPLACE INTO list VALUES (?, ?)")?;
            replace.execute((number.cast_signed(), block))?;
        }
        if is_last {
            self.db.execute("DELETE FROM list WHERE number > ?", [number.cast_signed()])?;
        }
        Ok(())
    }

    pub fn block(&self, number: u64) -> Result<Option<Vec<u8>>, Fault> {
        if self.has_first_format && !self.db.table_exists(None, "list")? {
            return Ok(None);
        }
        let mut select = self.db.prepare_cached("SELECT block FROM list WHERE number = ?")?;
        Ok(select.query_row([number.cast_signed()], |row| row.get(0)).optional()?)
    }

    pub fn forget_earlier_refusals(&mut self) -> Result<(), Fault> {
        self.db.execute("DELETE FROM entries WHERE state = 5 AND row <= ?", [self.inherited])?;
        Ok(())
    }

    pub fn export(&self, out: &mut impl Write) -> Result<Tally, Fault> {
        let mut select = self.db.prepare("SELECT state, record FROM entries ORDER BY row")?;
        let (mut rows, mut tally) = (select.query([])?, Tally::default());
        while let Some(row) = rows.next()? {
            let record = row.get_ref(1)?.as_bytes().map_err(rusqlite::Error::from)?;
            count(&mut tally, row.get(0)?, !record.is_empty())?;
            out.write_all(record)?;
        }
        Ok(tally)
    }

    pub fn set_unfinished(&mut self, is_unfinished: bool) -> Result<(), Fault> {
        let change = match is_unfinished {
            true => "REPLACE INTO unfinished VALUES (1)",
            false => "DELETE FROM unfinished",
        };
        Ok(self.db.execute_batch(change)?)
    }

    pub fn left(&self) -> Result<Left, Fault> {
        let or_more = self.db.table_exists(None, "unfinished")?
            && self.db.prepare("SELECT 1 FROM unfinished")?.exists([])?;
        let select = "SELECT count(*) FROM entries WHERE state = ? AND length(record) = 0";
        let count: i64 = self.db.query_row(select, [State::Waiting as u8], |row| row.get(0))?;
        Ok(Left { count: count.cast_unsigned(), or_more })
    }
}

/// What is done and has no record is a note, and no request.
pub(super) fn count(tally: &mut Tally, number: u8, has_record: bool) -> rusqlite::Result<()> {
    let state = state(number)?;
    tally.count(state, u64::from(state != State::Done || has_record));
    Ok(())
}

fn state(number: u8) -> rusqlite::Result<State> {
    State::numbered(number).ok_or(rusqlite::Error::IntegralValueOutOfRange(0, number.into()))
}

fn check_format(db: &Connection) -> Result<i32, Fault> {
    let number = |pragma| db.pragma_query_value(None, pragma, |row| row.get::<_, i32>(0));
    match (number("application_id")?, number("user_version")?) {
        (APPLICATION, format @ FIRST_FORMAT..=FORMAT) => Ok(format),
        (APPLICATION, other) => Err(Fault::Unusable(format!(
            "it has format {other} and this version reads up to format {FORMAT}; \
             use the version that made it, or name another folder"
        ))),
        _ => Err(Fault::Unusable("its database is not a job's; name another folder".into())),
    }
}

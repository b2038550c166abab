//! Listing, showing, removing and pruning entries.

use std::ops::ControlFlow;
use std::time::SystemTime;

use http::{Method, StatusCode};
use politeness::cache::{CacheStore, Entry, Error, Key};
use rusqlite::types::Value;
use rusqlite::{Connection, OptionalExtension, Row, TransactionBehavior};

use super::{SqliteCache, index, row};
use crate::sqlite::Database;

/// How many entries go in one transaction, so that running fetchers are not kept waiting.
const DELETE_BATCH: usize = 2000;

/// Some of a cache's entries. URLs are compared as they are stored: parsed, without a fragment, and
/// [`Redacted`](politeness::Redacted).
#[derive(Clone, Copy, Debug)]
pub enum Selection<'a> {
    /// Every entry.
    All,
    /// Those for one URL, whatever their method, body, credentials and variant.
    Url(&'a str),
    /// Those whose URL starts with this.
    Prefix(&'a str),
    /// The variants of one request, whatever was redacted from its URL when they were stored.
    Key(Key),
}

impl Selection<'_> {
    /// Whether it has the entry with this key, in hexadecimal, and this URL.
    pub(super) fn includes(self, key: &str, url: &str) -> bool {
        match self {
            Self::All => true,
            Self::Url(whole) => url == whole,
            Self::Prefix(prefix) => url.starts_with(prefix),
            Self::Key(wanted) => wanted.to_string() == key,
        }
    }

    /// The same as an SQL condition, and its parameter.
    fn condition(self) -> (&'static str, [Value; 1]) {
        match self {
            Self::All => ("?1 IS NULL", [Value::Null]),
            Self::Url(url) => ("url = ?1", [url.to_owned().into()]),
            Self::Prefix(prefix) => ("substr(url, 1, length(?1)) = ?1", [prefix.to_owned().into()]),
            Self::Key(key) => ("key = ?1", [key.0.to_vec().into()]),
        }
    }
}

/// An entry without its headers and body.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Summary {
    /// The request's method.
    pub method: Method,
    /// The request's URL, redacted.
    pub url: String,
    /// When the response was asked for, or last revalidated.
    pub stored: SystemTime,
    /// The response's status.
    pub status: StatusCode,
    /// The length of its body.
    pub bytes: u64,
}

impl Summary {
    pub(super) fn of(entry: &Entry) -> Self {
        let (method, url, bytes) =
            (entry.method.clone(), entry.url.clone(), entry.body.len() as u64);
        Self { method, url, stored: entry.stored, status: entry.status, bytes }
    }
}

/// What was taken out of the cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Removed {
    /// The number of entries.
    pub entries: u64,
    /// The length of their bodies together.
    pub bytes: u64,
}

/// Looking after a cache. Every method fails if the store cannot be used.
pub trait Upkeep: CacheStore {
    /// Hands `each` the selected entries, the oldest first, until it breaks.
    fn list(
        &mut self,
        selection: Selection<'_>,
        each: &mut dyn FnMut(Summary) -> ControlFlow<()>,
    ) -> Result<(), Error>;

    /// The newest of the selected entries that is neither damaged nor a [note](Entry::NOTE).
    fn newest(&mut self, selection: Selection<'_>) -> Result<Option<Entry>, Error>;

    /// Removes the selected entries, and gives their space back.
    fn remove(&mut self, selection: Selection<'_>) -> Result<Removed, Error>;

    /// Removes damaged entries, those stored `before` a time, and then the oldest until the bodies
    /// left come to at most `max_bytes`. Reads the whole cache.
    fn prune(
        &mut self,
        before: Option<SystemTime>,
        max_bytes: Option<u64>,
    ) -> Result<Removed, Error>;
}

/// Says which entries a pruning leaves, when asked of each from the newest on.
pub(super) fn survivors(
    before: Option<SystemTime>,
    max_bytes: Option<u64>,
) -> impl FnMut(&Summary) -> bool {
    let mut total = 0;
    move |entry| {
        before.is_none_or(|before| entry.stored >= before) && {
            total += entry.bytes;
            max_bytes.is_none_or(|max| total <= max)
        }
    }
}

impl Upkeep for SqliteCache {
    fn list(
        &mut self,
        selection: Selection<'_>,
        each: &mut dyn FnMut(Summary) -> ControlFlow<()>,
    ) -> Result<(), Error> {
        let (condition, parameter) = selection.condition();
        let sql = format!(
            "SELECT method, url, stored, status, length(body) FROM entries WHERE {condition} ORDER BY id"
        );
        self.with_db(|db| {
            for found in db.prepare(&sql)?.query_map(parameter, |found| Ok(summary(found)))? {
                if found?.is_some_and(|summary| each(summary).is_break()) {
                    break;
                }
            }
            Ok(())
        })
    }

    fn newest(&mut self, selection: Selection<'_>) -> Result<Option<Entry>, Error> {
        let (condition, parameter) = selection.condition();
        let sql = format!("SELECT * FROM entries WHERE {condition} ORDER BY id DESC");
        self.with_db(|db| {
            db.prepare(&sql)?
                .query_map(parameter, |found| {
                    Ok(row::read(found).filter(|it| it.variant != Entry::NOTE))
                })?
                .find_map(Result::transpose)
                .transpose()
        })
    }

    fn remove(&mut self, selection: Selection<'_>) -> Result<Removed, Error> {
        let (condition, parameter) = selection.condition();
        let sql = format!("SELECT id FROM entries WHERE {condition}");
        self.with_db(|db| {
            let ids: Vec<_> =
                db.prepare(&sql)?.query_map(parameter, row::id)?.collect::<Result<_, _>>()?;
            delete_and_shrink(db, &ids)
        })
    }

    fn prune(
        &mut self,
        before: Option<SystemTime>,
        max_bytes: Option<u64>,
    ) -> Result<Removed, Error> {
        let mut stays = survivors(before, max_bytes);
        self.with_db(|db| {
            let doomed = |found: &Row<'_>| {
                (!row::read(found).is_some_and(|entry| stays(&Summary::of(&entry))))
                    .then(|| row::id(found))
                    .transpose()
            };
            let mut select = db.prepare("SELECT * FROM entries ORDER BY id DESC")?;
            let ids: Vec<_> = select
                .query_map([], doomed)?
                .filter_map(Result::transpose)
                .collect::<Result<_, _>>()?;
            drop(select);
            delete_and_shrink(db, &ids)
        })
    }
}

fn summary(found: &Row<'_>) -> Option<Summary> {
    Some(Summary {
        method: found.get_ref(0).ok()?.as_str().ok()?.parse().ok()?,
        url: found.get(1).ok()?,
        stored: row::time(found.get(2).ok()?),
        status: StatusCode::from_u16(found.get(3).ok()?).ok()?,
        bytes: found.get::<_, u32>(4).ok()?.into(),
    })
}

pub(super) fn delete(db: &mut Database, ids: &[i64]) -> rusqlite::Result<Removed> {
    let mut removed = Removed::default();
    for ids in ids.chunks(DELETE_BATCH) {
        let Removed { entries, bytes } = db.write(|db| delete_batch(db, ids))?;
        removed.entries += entries;
        removed.bytes += bytes;
    }
    Ok(removed)
}

fn delete_batch(db: &mut Connection, ids: &[i64]) -> rusqlite::Result<Removed> {
    let mut removed = Removed::default();
    let batch = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for id in ids {
        let mut delete = batch.prepare_cached(
            "DELETE FROM entries WHERE id = ? RETURNING slot, ifnull(length(body), 0)",
        )?;
        let read = |found: &Row<'_>| Ok((found.get(0).unwrap_or(0), found.get::<_, u32>(1)?));
        if let Some((slot, bytes)) = delete.query_row([id], read).optional()? {
            index::remove(&batch, slot, *id)?;
            removed.entries += 1;
            removed.bytes += u64::from(bytes);
        }
    }
    batch.commit().map(|()| removed)
}

fn delete_and_shrink(db: &mut Database, ids: &[i64]) -> rusqlite::Result<Removed> {
    let removed = delete(db, ids)?;
    // It yields a row for each page that it gives back, and works only as they are fetched.
    let shrink = |db: &mut Connection| {
        let mut shrink = db.prepare("PRAGMA incremental_vacuum(4096)")?;
        shrink.query_map([], |_| Ok(()))?.try_fold(0, |pages, page| page.map(|()| pages + 1))
    };
    while db.write(shrink)? > 0 {}
    db.write(|db| db.execute_batch("PRAGMA wal_checkpoint(PASSIVE)"))?;
    Ok(removed)
}

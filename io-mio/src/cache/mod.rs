//! The cache on disk: one SQLite file that any number of processes can use at once.

mod open;
mod row;
#[cfg(test)]
mod tests;
mod upkeep;

use std::io;
use std::path::{Path, PathBuf};

use politeness::cache::{self, CacheStore, Entry, Key};
use rusqlite::{Connection, ErrorCode, TransactionBehavior};

pub use upkeep::{Removed, Selection, Summary};

/// The longest body that is stored, a little under SQLite's limit on a row.
pub const MAX_BODY: usize = 990_000_000;

/// A [`CacheStore`] in a folder.
pub struct SqliteCache {
    db: Connection,
    path: PathBuf,
}

/// Why the cache cannot be used. Each message names the way out.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CacheError {
    /// The folder or the file cannot be made, read or written.
    #[error("cannot use the cache {path}: {cause}; put that right, or choose another cache folder")]
    Unusable {
        /// The cache's file.
        path: PathBuf,
        /// What went wrong.
        cause: io::Error,
    },
    /// The file is no cache, or is damaged beyond single entries.
    #[error(
        "the cache {0} is damaged; delete that file to start an empty one, or choose another cache folder"
    )]
    Damaged(PathBuf),
    /// A later release wrote the file.
    #[error(
        "the cache {path} has format {found}, and this release reads only format {}; upgrade, or choose another cache folder",
        open::FORMAT
    )]
    Newer {
        /// The cache's file.
        path: PathBuf,
        /// Its format version.
        found: i32,
    },
}

impl CacheError {
    fn new(path: &Path, error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => {
                Self::Damaged(path.to_owned())
            }
            _ => Self::Unusable { path: path.to_owned(), cause: io::Error::other(error) },
        }
    }
}

impl From<CacheError> for cache::Error {
    fn from(error: CacheError) -> Self {
        Self(error.to_string())
    }
}

impl SqliteCache {
    /// Opens the cache in `folder`. What is missing is made, for its owner's eyes only.
    pub fn open(folder: &Path) -> Result<Self, CacheError> {
        let path = folder.join("cache.sqlite");
        Ok(Self { db: open::connect(&path)?, path })
    }

    fn with_db<T>(
        &mut self,
        work: impl FnOnce(&mut Connection) -> rusqlite::Result<T>,
    ) -> Result<T, CacheError> {
        work(&mut self.db).map_err(|error| CacheError::new(&self.path, error))
    }
}

impl CacheStore for SqliteCache {
    fn read(&mut self, key: Key) -> Result<Vec<Entry>, cache::Error> {
        let (mut entries, mut damaged) = (Vec::with_capacity(1), Vec::new());
        self.with_db(|db| {
            let mut select =
                db.prepare_cached("SELECT * FROM entries WHERE slot = ? ORDER BY id DESC")?;
            let mut rows = select.query([row::slot(key)])?;
            while let Some(found) = rows.next()? {
                match row::read(found) {
                    Some(entry) if entry.key == key => entries.push(entry),
                    Some(_) => {}
                    None => damaged.push(row::id(found)?),
                }
            }
            Ok(())
        })?;
        if damaged.is_empty() {
            return Ok(entries);
        }
        // Left in place, it would hide the sound variants and its own replacement.
        self.with_db(|db| upkeep::delete(db, &damaged))?;
        Err(cache::Error(format!(
            "a damaged entry was dropped from the cache {}",
            self.path.display()
        )))
    }

    fn write(&mut self, entries: &[Entry]) -> Result<(), cache::Error> {
        let fits = |entry: &&Entry| entry.body.len() <= MAX_BODY;
        self.with_db(|db| {
            let batch = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
            row::write(&batch, entries.iter().filter(fits))?;
            batch.commit()
        })?;
        match entries.iter().find(|entry| !fits(entry)) {
            Some(entry) => {
                Err(cache::Error(format!("{} is over the cache's limit of 990 MB", entry.url)))
            }
            None => Ok(()),
        }
    }
}

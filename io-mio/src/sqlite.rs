//! Opens a SQLite file that processes share, or makes it, while others may be doing the same.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};
use url::Url;

use crate::os::may_write;

/// How long another process's write is waited for.
const PATIENCE: Duration = Duration::from_secs(60);

/// One kind of file.
pub(crate) struct Layout {
    /// What it is called in messages.
    pub name: &'static str,
    /// Marks the file as ours in SQLite's header.
    pub application: [u8; 4],
    pub format: i32,
    pub schema: &'static str,
    pub tuning: &'static str,
}

/// Why the cache's file or the shared state's cannot be used. Each message names the way out.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// The folder or the file cannot be made, read or written.
    #[error(
        "cannot use the {name} {path}: {cause}; put that right, or choose another {name} folder"
    )]
    Unusable {
        /// `cache` or `state`.
        name: &'static str,
        /// The file.
        path: PathBuf,
        /// What went wrong.
        cause: io::Error,
    },
    /// The file is a database of some other program.
    #[error(
        "{path} is another program's database, not a {name} of ours; choose another {name} folder"
    )]
    Foreign {
        /// `cache` or `state`.
        name: &'static str,
        /// The file.
        path: PathBuf,
    },
    /// The file is no database, or is damaged beyond single entries.
    #[error(
        "the {name} {path} is damaged; delete that file to start an empty one, or choose another {name} folder"
    )]
    Damaged {
        /// `cache` or `state`.
        name: &'static str,
        /// The file.
        path: PathBuf,
    },
    /// A later release wrote the file.
    #[error(
        "the {name} {path} has format {found}, which is newer than this release; upgrade, or choose another {name} folder"
    )]
    Newer {
        /// `cache` or `state`.
        name: &'static str,
        /// The file.
        path: PathBuf,
        /// Its format version.
        found: i32,
    },
}

impl Layout {
    /// What `error` means for the file at `path`.
    pub fn explain(&self, path: &Path, error: rusqlite::Error) -> StoreError {
        let (name, path) = (self.name, path.to_owned());
        match error.sqlite_error_code() {
            Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => {
                StoreError::Damaged { name, path }
            }
            _ => StoreError::Unusable { name, path, cause: io::Error::other(error) },
        }
    }

    /// What is missing is made, for its owner's eyes only.
    pub fn open(&self, path: &Path) -> Result<Connection, StoreError> {
        let name = self.name;
        let unusable = |cause| StoreError::Unusable { name, path: path.to_owned(), cause };
        // SQLite would take a relative path that starts with `file:` for a URI.
        let whole = std::path::absolute(path).map_err(unusable)?;
        if let Some(folder) = whole.parent() {
            crate::os::private_folder(folder).map_err(unusable)?;
        }
        let address = frozen_address(&whole).map_or(whole, PathBuf::from);
        let mut db = Connection::open_with_flags(address, OpenFlags::default())
            .map_err(|error| self.explain(path, error))?;
        if fs::metadata(path).is_ok_and(|file| file.len() == 0) {
            // The folder may be an old one that others can read.
            crate::os::close_to_others(path);
        }
        let start = Instant::now();
        loop {
            match self.prepare(&mut db) {
                Ok(Some(found)) if found == self.format => return Ok(db),
                Ok(Some(found)) if found > self.format => {
                    return Err(StoreError::Newer { name, path: path.to_owned(), found });
                }
                Ok(None) => return Err(StoreError::Foreign { name, path: path.to_owned() }),
                Ok(_) => return Err(StoreError::Damaged { name, path: path.to_owned() }),
                // SQLite does not wait by itself when two switch to WAL at once.
                Err(error)
                    if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                        && start.elapsed() < PATIENCE =>
                {
                    std::thread::sleep(Duration::from_millis(5));
                }
                Err(error) => return Err(self.explain(path, error)),
            }
        }
    }

    /// Lays out an empty file, and returns the file's format if it is of this kind.
    fn prepare(&self, db: &mut Connection) -> rusqlite::Result<Option<i32>> {
        let number = |db: &Connection, pragma| {
            db.pragma_query_value(None, pragma, |row| row.get::<_, i32>(0))
        };
        let application = i32::from_be_bytes(self.application);
        db.busy_timeout(PATIENCE)?;
        // With WAL, a power cut can lose the last writes but does no damage.
        db.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 67108864")?;
        db.execute_batch(self.tuning)?;
        // The journal mode of somebody else's file is not ours to change.
        if number(db, "application_id")? == 0 && is_blank(db)? {
            db.execute_batch("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL")?;
            let setup = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
            if is_blank(&setup)? {
                setup.execute_batch(self.schema)?;
                setup.pragma_update(None, "application_id", application)?;
                setup.pragma_update(None, "user_version", self.format)?;
            }
            setup.commit()?;
        }
        (number(db, "application_id")? == application)
            .then(|| number(db, "user_version"))
            .transpose()
    }
}

fn is_blank(db: &Connection) -> rusqlite::Result<bool> {
    Ok(!db.prepare("SELECT 1 FROM sqlite_schema")?.exists([])?)
}

/// The address by which to read a file that nobody has open, in a folder where SQLite cannot make
/// the side files that even a reader needs.
fn frozen_address(file: &Path) -> Option<String> {
    let frozen = !may_write(file.parent()?) && file.exists() && !beside(file, "-wal").exists();
    Some(format!("{}?immutable=1", Url::from_file_path(file).ok().filter(|_| frozen)?))
}

/// `file`, with `suffix` after its name.
pub(crate) fn beside(file: &Path, suffix: &str) -> PathBuf {
    let mut name = file.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

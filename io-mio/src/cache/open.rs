//! Opens the cache's file, or makes it, while other processes may be doing the same.

use std::fs::{self, DirBuilder, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;
use std::time::{Duration, Instant};

use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

use super::{CacheError, row};

pub(super) const FORMAT: i32 = 1;
/// Marks the file as ours in SQLite's header.
const APPLICATION: i32 = i32::from_be_bytes(*b"PolC");
/// How long another process's write is waited for.
const PATIENCE: Duration = Duration::from_secs(60);

pub(super) fn connect(path: &Path) -> Result<Connection, CacheError> {
    let unusable = |cause| CacheError::Unusable { path: path.to_owned(), cause };
    // SQLite would take a relative path that starts with `file:` for a URI.
    let whole = std::path::absolute(path).map_err(unusable)?;
    if let Some(folder) = whole.parent() {
        DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(unusable)?;
    }
    let mut db = Connection::open_with_flags(&whole, OpenFlags::default())
        .map_err(|error| CacheError::new(path, error))?;
    if fs::metadata(path).is_ok_and(|file| file.len() == 0) {
        // The folder may be an old one that others can read. Not every file system has permissions.
        let _ = fs::set_permissions(path, Permissions::from_mode(0o600));
    }
    let start = Instant::now();
    loop {
        match prepare(&mut db) {
            Ok((APPLICATION, FORMAT)) => return Ok(db),
            Ok((APPLICATION, found)) if found > FORMAT => {
                return Err(CacheError::Newer { path: path.to_owned(), found });
            }
            Ok(_) => return Err(CacheError::Damaged(path.to_owned())),
            // SQLite does not wait by itself when two switch to WAL at once.
            Err(error)
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                    && start.elapsed() < PATIENCE =>
            {
                std::thread::sleep(Duration::from_millis(5));
            }
            Err(error) => return Err(CacheError::new(path, error)),
        }
    }
}

/// Lays out an empty file, and returns the file's application id and format.
fn prepare(db: &mut Connection) -> rusqlite::Result<(i32, i32)> {
    let number =
        |db: &Connection, pragma| db.pragma_query_value(None, pragma, |row| row.get::<_, i32>(0));
    db.busy_timeout(PATIENCE)?;
    // With WAL, a power cut can lose the last writes but does no damage. Rare checkpoints copy each page of the index
    // once for many batches.
    db.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 12000")?;
    db.execute_batch("PRAGMA cache_size = -8192; PRAGMA journal_size_limit = 67108864")?;
    if number(db, "application_id")? == 0 {
        db.execute_batch("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL")?;
        let setup = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        if !setup.prepare("SELECT 1 FROM sqlite_schema")?.exists([])? {
            setup.execute_batch(row::SCHEMA)?;
            setup.pragma_update(None, "application_id", APPLICATION)?;
            setup.pragma_update(None, "user_version", FORMAT)?;
        }
        setup.commit()?;
    }
    Ok((number(db, "application_id")?, number(db, "user_version")?))
}

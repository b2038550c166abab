//! Durable progress: how each request of a job stands, and its latest record.
//!
//! A [`Job`] is a folder. Changes join an open transaction, which a thread of the job's own commits
//! a moment later, so they are saved however long the caller blocks or idles.

mod database;
mod folder;
mod index;
mod journal;
mod reading;

#[cfg(feature = "redis")]
pub mod redis;
#[cfg(test)]
mod tests;

use std::env;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, SystemTime};

pub use politeness::run::{Change, Entry, Key, State, Tally};
use politeness::run::{Left, Stored};

use self::database::Database;
use self::folder::Folder;
pub use self::journal::{FolderJournal, ScratchJournal};
use self::reading::Reading;
use crate::{lock, locks};

/// The format of a job in a folder or in Redis. One of the first keeps it, and goes on.
const FORMAT: i32 = 2;
const FIRST_FORMAT: i32 = 1;

/// Writes the results of a job that has a list.
pub type Exporter = fn(&mut dyn Stored, &mut dyn Write) -> io::Result<()>;

/// How long a change waits for others to share its commit.
const COMMIT_AFTER: Duration = Duration::from_millis(25);

/// Makes durable what a job's changes speak of, such as the archive that has their bodies. Its error
/// says what could not be saved.
pub type Prerequisite = Arc<dyn Fn() -> Result<(), String> + Send + Sync>;

/// Why a job cannot be opened, read or saved.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum JobError {
    /// Another process has it.
    #[error("another process is running the job in {}; wait for it to end, or name another folder", .0.display())]
    InUse(PathBuf),
    /// The folder cannot be a job, or not one of this version.
    #[error("cannot use {} as a job: {cause}", path.display())]
    Unusable {
        /// The folder.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// The disk is full or failing. What was committed before is kept.
    #[error(
        "cannot save the job in {}: {cause}; once the disk has room and works, the same command goes on",
        path.display()
    )]
    Disk {
        /// The folder.
        path: PathBuf,
        /// What the system said.
        cause: String,
    },
    /// Its [`Prerequisite`] failed, so its latest changes were not saved.
    #[error("{0}")]
    Prerequisite(String),
    /// A shared job's server will not do, or does not have such a job.
    #[error("{0}")]
    Refused(String),
    /// A shared job's server cannot be reached.
    #[error("{0}")]
    Unreachable(String),
}

/// It can be had back with [`io::Error::downcast`].
impl From<JobError> for io::Error {
    fn from(error: JobError) -> Self {
        Self::other(error)
    }
}

/// A job that this process holds. After one error, every call gives that error.
pub struct Job {
    shared: Arc<Shared>,
    /// Tells the committer that a transaction has begun. Dropping it ends the committer.
    committer: Option<(SyncSender<()>, JoinHandle<()>)>,
}

struct Shared {
    database: Mutex<Result<Database, JobError>>,
    folder: Folder,
}

impl Job {
    /// Opens the job in `folder`, or begins one there.
    ///
    /// # Errors
    /// If another process has it, the folder holds something else, or the disk is full.
    pub fn open(folder: &Path) -> Result<Self, JobError> {
        let folder = Folder::hold(folder)?;
        let database =
            Database::open(&folder.database()).map_err(|fault| fault.of(folder.path()))?;
        let shared = Arc::new(Shared { database: Mutex::new(Ok(database)), folder });
        let (begun, signals) = mpsc::sync_channel(1);
        let theirs = shared.clone();
        let commit = move || {
            while signals.recv().is_ok() {
                // An owner that commits by itself, as before each POST, needs no help.
                while signals.recv_timeout(COMMIT_AFTER).is_ok() {}
                // A failure is kept for the owner's next call.
                let _ = locks::locking(|| theirs.commit_in_the_background());
            }
        };
        let thread = thread::Builder::new().name("job".into()).spawn(commit);
        let thread = thread.map_err(|error| Fault::Io(error).of(shared.folder.path()))?;
        Ok(Self { shared, committer: Some((begun, thread)) })
    }

    /// From now on, commits nothing before `prerequisite` has succeeded. One call serves all the
    /// changes of a commit.
    pub fn commit_after(&self, prerequisite: Prerequisite) -> Result<(), JobError> {
        self.shared.with(|database| {
            database.prerequisite = Some(prerequisite);
            Ok(())
        })
    }

    /// What was last [noted](Self::set_outputs) of where the job's bodies go.
    pub fn outputs(&self) -> Result<Option<String>, JobError> {
        self.in_transaction(|database| database.outputs())
    }

    /// Notes where the job's bodies go, in words that only its runs understand.
    pub fn set_outputs(&self, outputs: &str) -> Result<(), JobError> {
        self.in_transaction(|database| database.set_outputs(outputs))
    }

    /// How a request stands, changes not yet committed included.
    pub fn get(&self, key: Key) -> Result<Option<Entry>, JobError> {
        self.in_transaction(|database| database.get(key))
    }

    /// The latest record of a request; empty if it has none.
    pub fn record(&self, key: Key) -> Result<Vec<u8>, JobError> {
        self.in_transaction(|database| database.record(key))
    }

    /// Makes all of `changes` or, if the process dies within the next moment, none.
    pub fn apply<'a>(&self, changes: impl IntoIterator<Item = Change<'a>>) -> Result<(), JobError> {
        self.in_transaction(|database| {
            changes.into_iter().try_for_each(|change| database.put(change))
        })
    }

    /// Returns once every change so far would outlast a power cut.
    pub fn sync(&self) -> Result<(), JobError> {
        self.shared.with(|database| {
            database.commit()?;
            Ok(self.shared.folder.sync_log()?)
        })
    }

    /// The entries that earlier runs left, oldest first, less those changed meanwhile.
    pub fn earlier(&self) -> impl Iterator<Item = Result<Entry, JobError>> {
        entries(|after| self.in_transaction(|database| database.earlier(after)))
    }

    /// Notes that `site` has asked to be left alone `until` then.
    pub fn hold(&self, site: &str, until: SystemTime) -> Result<(), JobError> {
        self.in_transaction(|database| database.hold(site, until))
    }

    /// The [holds](Self::hold) that are not over yet.
    pub fn holds(&self) -> Result<Vec<(String, SystemTime)>, JobError> {
        self.in_transaction(|database| database.holds(SystemTime::now()))
    }

    /// Forgets the [`State::Refused`] entries that this run has not repeated.
    pub fn forget_earlier_refusals(&self) -> Result<(), JobError> {
        self.in_transaction(Database::forget_earlier_refusals)
    }

    /// Ends a run: commits, and replaces `results.jsonl` with every entry's record.
    pub fn close(&self) -> Result<Tally, JobError> {
        self.close_with(None)
    }

    fn close_with(&self, exporter: Option<Exporter>) -> Result<Tally, JobError> {
        let folder = &self.shared.folder;
        self.shared.with(|database| {
            database.commit()?;
            let Some((export, _)) = exporter.zip(database.block(0)?) else {
                return folder.replace_results(|file| database.export(file));
            };
            // Outside a transaction, each look at a record would lock the file anew.
            database.begin()?;
            let mut reading = Reading::new(database, folder.path())?;
            folder.replace_results(|file| Ok(export(&mut reading, file)?))?;
            let tally = reading.tally;
            drop(reading);
            database.commit().map(|()| tally)
        })
    }

    fn in_transaction<T>(
        &self,
        work: impl FnOnce(&mut Database) -> Result<T, Fault>,
    ) -> Result<T, JobError> {
        self.shared.with(|database| {
            if let (true, Some((begun, _))) = (database.begin()?, &self.committer) {
                let _ = begun.try_send(());
            }
            work(database)
        })
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if let Some((begun, thread)) = self.committer.take() {
            drop(begun);
            let _ = thread.join();
        }
    }
}

impl Shared {
    /// The owner goes on during most of the wait for the prerequisite. It is held up only while that
    /// is met again, for what has come meanwhile.
    fn commit_in_the_background(&self) -> Result<(), JobError> {
        let prerequisite = self.with(|database| Ok(database.prerequisite.clone()))?;
        let met = prerequisite.map_or(Ok(()), |meet| meet());
        self.with(|database| met.map_err(Fault::Prerequisite).and_then(|()| database.commit()))
    }

    /// Dropping the database at a fault rolls back, so half a change is never committed.
    fn with<T>(&self, work: impl FnOnce(&mut Database) -> Result<T, Fault>) -> Result<T, JobError> {
        let mut slot = lock(&self.database);
        let database = slot.as_mut().map_err(|error| error.clone())?;
        work(database)
            .map_err(|fault| fault.of(self.folder.path()))
            .inspect_err(|error| *slot = Err(error.clone()))
    }
}

/// A job as it stood when it was opened, for reading only. It may be running meanwhile.
pub struct Snapshot {
    database: Database,
    folder: PathBuf,
    /// The requests without a record that a copy of a job in Redis leaves out.
    left_out: u64,
}

impl Snapshot {
    /// Opens the job in `folder`.
    ///
    /// # Errors
    /// If there is none.
    pub fn open(folder: &Path) -> Result<Self, JobError> {
        let database = folder::existing_database(folder).and_then(|path| Database::read(&path));
        Ok(Self {
            database: database.map_err(|fault| fault.of(folder))?,
            folder: folder.to_owned(),
            left_out: 0,
        })
    }

    /// Whether a job has been begun in `folder`.
    pub fn exists(folder: &Path) -> bool {
        folder::existing_database(folder).is_ok()
    }

    /// As [`Job::holds`].
    pub fn holds(&self) -> Result<Vec<(String, SystemTime)>, JobError> {
        self.database.holds(SystemTime::now()).map_err(|fault| fault.of(&self.folder))
    }

    /// How a request stood.
    pub fn get(&self, key: Key) -> Result<Option<Entry>, JobError> {
        self.database.peek(key).map_err(|fault| fault.of(&self.folder))
    }

    /// As [`Journal::has_first_format`](politeness::run::Journal::has_first_format).
    pub fn has_first_format(&self) -> bool {
        self.database.has_first_format
    }

    /// Begins a reading of its list and its records.
    pub fn read(&self) -> Result<impl Stored, JobError> {
        Reading::new(&self.database, &self.folder).map_err(|fault| fault.of(&self.folder))
    }

    /// The requests that wait and have no record. There may be more if the latest run has not come to
    /// its end, since a folder does not keep what a run has only queued.
    pub fn left(&self) -> Result<Left, JobError> {
        let left = self.database.left().map_err(|fault| fault.of(&self.folder))?;
        Ok(Left { count: left.count + self.left_out, ..left })
    }

    /// Every entry, oldest first.
    pub fn entries(&self) -> impl Iterator<Item = Result<Entry, JobError>> {
        entries(|after| self.database.earlier(after).map_err(|fault| fault.of(&self.folder)))
    }

    /// Writes every record to `out` as it is kept, oldest first and each in one write.
    ///
    /// # Errors
    /// If the job cannot be read; or, inside, if `out` fails.
    pub fn export(&self, out: &mut impl Write) -> Result<io::Result<()>, JobError> {
        match self.database.export(out) {
            Err(Fault::Io(error)) => Ok(Err(error)),
            read => read.map(|_| Ok(())).map_err(|fault| fault.of(&self.folder)),
        }
    }
}

/// Reads entries a page at a time, so that the database is free in between.
fn entries(
    mut page: impl FnMut(&mut i64) -> Result<Vec<Entry>, JobError>,
) -> impl Iterator<Item = Result<Entry, JobError>> {
    let mut after = Some(0);
    let pages = std::iter::from_fn(move || match page(after.as_mut()?) {
        Ok(entries) if entries.is_empty() => None,
        Ok(entries) => Some(entries.into_iter().map(Ok).collect()),
        Err(error) => after.take().map(|_| vec![Err(error)]),
    });
    pages.flatten()
}

/// An error that does not know its folder yet.
#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error(transparent)]
    Sql(#[from] rusqlite::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("{0}")]
    Unusable(String),
    #[error("{0}")]
    Prerequisite(String),
}

impl Fault {
    /// The error of a [scratch](Database::scratch) database.
    fn of_scratch(self) -> JobError {
        let folder = env::temp_dir();
        let way_out = "check the disk, or set TMPDIR elsewhere";
        JobError::Prerequisite(format!(
            "cannot keep records in {}: {self}; {way_out}",
            folder.display()
        ))
    }

    fn of(self, folder: &Path) -> JobError {
        use io::ErrorKind::{AlreadyExists, NotADirectory, PermissionDenied, ReadOnlyFilesystem};
        use rusqlite::ErrorCode::{DatabaseCorrupt, NotADatabase};
        let (path, cause) = (folder.to_owned(), self.to_string());
        match self {
            Self::Sql(error)
                if matches!(error.sqlite_error_code(), Some(DatabaseCorrupt | NotADatabase)) =>
            {
                let cause = format!("it is damaged ({cause}); restore it, or name another folder");
                JobError::Unusable { path, cause }
            }
            Self::Io(error)
                if matches!(
                    error.kind(),
                    AlreadyExists | NotADirectory | PermissionDenied | ReadOnlyFilesystem
                ) =>
            {
                JobError::Unusable { path, cause: format!("{cause}; name another folder") }
            }
            Self::Unusable(cause) => JobError::Unusable { path, cause },
            Self::Prerequisite(cause) => JobError::Prerequisite(cause),
            Self::Sql(_) | Self::Io(_) => JobError::Disk { path, cause },
        }
    }
}

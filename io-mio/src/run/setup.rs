//! What a run is given before it begins.

use std::io::{self, Write};
use std::path::{self, Path};
use std::sync::Arc;
use std::{env, fs};

use politeness::crawl::Earlier;
use politeness::run::{Folder, OnFailure};

use super::{Browser, Driven, Runner};
use crate::Session;
use crate::backlog::Backlog;
use crate::crawl::WatchFolder;
use crate::formats::options::{self, JobPlace};
use crate::formats::output::{Archive, OnlyBody, OpenJob};
use crate::formats::{Error, Options, results};
use crate::job::redis::{RedisJob, Worker, WorkerOptions};
use crate::job::{FolderJournal, Job, Prerequisite, ScratchJournal};

/// How many of a site's requests wait behind those in flight, so that no turn waits for Redis.
const SPARE: usize = 2;

impl<S: Driven> Runner<S> {
    /// Keeps the run's progress and records in `folder`. A later run with the same job makes only what
    /// is left, and sends no POST twice. `results.jsonl` there has the records of all of them.
    ///
    /// # Errors
    /// If another process has the job, the folder holds something else, or the run has begun.
    pub fn job(mut self, folder: impl AsRef<Path>) -> io::Result<Self> {
        let job = Arc::new(Job::open(folder.as_ref())?);
        job.commit_after(self.prerequisite())?;
        self.run.keep_in(FolderJournal::new(job.clone()).exporting(results::write_usual))?;
        self.unchecked = Some(OpenJob::Folder(job, folder.as_ref().to_owned()));
        Ok(self)
    }

    /// As [`job`](Self::job), in Redis and split by site with all other workers on it. `tell` hears
    /// when the server goes away, and when it is back.
    ///
    /// # Errors
    /// If the server turns us away or could forget the job, or the run has begun.
    pub fn shared_job(
        mut self,
        job: &RedisJob,
        tell: impl Fn(&str) + Send + 'static,
    ) -> io::Result<Self> {
        let hosts = self.config.hosts.iter().map(|(_, host)| &host.limits);
        let per_host = hosts.chain([&self.config.limits]).filter_map(|it| it.per_host).max();
        let options = WorkerOptions {
            command: S::COMMAND,
            retry_failed: self.run.options_mut().retry_failed,
            revisit: self.run.source().revisits(),
            ahead: per_host.map_or(1, usize::from).saturating_add(SPARE),
            tell: Box::new(tell),
        };
        let (worker, waker) = (Worker::join(job, options)?, self.batch.waker());
        worker.attach(move || waker.wake(), self.batch.brake());
        worker.finish_after(self.prerequisite());
        self.unchecked = Some(OpenJob::Redis { job: job.clone(), is_alone: worker.began_run() });
        self.run.keep_in(worker).map(|()| self)
    }

    /// Saves each body as a file in `folder`, under a name that is made of its URL.
    ///
    /// # Errors
    /// If the folder cannot be made.
    pub fn save_to(mut self, folder: impl AsRef<Path>) -> io::Result<Self> {
        let folder = folder.as_ref();
        fs::create_dir_all(folder).map_err(|it| Error::unusable("--output-dir", folder, it))?;
        self.run.options_mut().folder = Folder::Named(path::absolute(folder.join("."))?);
        self.output.folder = Some(folder.to_owned());
        Ok(self)
    }

    /// Appends every exchange to the WARC file at `path`.
    ///
    /// # Errors
    /// If it cannot be written or is no archive, or the run has an archive already.
    pub fn warc(mut self, path: impl AsRef<Path>) -> io::Result<Self> {
        let archive = Archive::open(path.as_ref(), &self.config.secrets)?;
        let first = self.archive_syncer.set(archive.syncer());
        first.map_err(|_| Error::usage("a run has one archive; name only one"))?;
        self.output.archive = Some(archive);
        Ok(self)
    }

    /// Writes each request's record to `out`, as a line of JSON.
    #[must_use]
    pub fn records_to(mut self, out: impl Write + Send + 'static) -> Self {
        self.records = Some(Box::new(out));
        self.with_records()
    }

    /// Has [`store`](Self::store) give records.
    #[doc(hidden)]
    pub fn with_records(self) -> Self {
        Self { needs_records: true, ..self }
    }

    /// Has bodies that are in the archive not handed to the caller too.
    #[doc(hidden)]
    pub fn without_archived_bodies(mut self) -> Self {
        self.output.no_body |= self.output.archive.is_some();
        self
    }

    /// Has records keep the bodies of errors, for a caller that can read those in their responses.
    #[doc(hidden)]
    pub fn with_error_bodies(mut self) -> Self {
        self.output.error_bodies = true;
        self
    }

    /// Gives the run's only body this place.
    #[doc(hidden)]
    pub fn only_body(mut self, place: OnlyBody) -> Self {
        self.output.only = Some(place);
        self
    }

    /// Opens the watch that `options` name, if they do, and gives what it has to compare with.
    pub(super) fn open_watch(&mut self, options: &Options) -> io::Result<Option<Box<dyn Earlier>>> {
        let Some(folder) = &options.watch.watch else { return Ok(None) };
        if options.job.job.is_some() || options.crawl.changed_since.is_some() {
            let message =
                "--watch keeps and compares its own jobs; leave out --job and --changed-since";
            return Err(Error::usage(message).into());
        }
        Ok(Some(self.watch.insert(WatchFolder::open(folder)?).earlier()?))
    }

    /// Gives the run all that `options` say of its job and its output.
    pub(super) fn under(
        mut self,
        session: &Session,
        options: &Options,
        browser: Option<Browser>,
    ) -> io::Result<Self> {
        let (output, run) = (&options.output, self.run.options_mut());
        run.retry_failed = options.job.retry_failed == Some(true);
        if run.retry_failed && options.job.job.is_none() && self.watch.is_none() {
            return Err(Error::usage("--retry-failed needs --job, which knows what failed").into());
        }
        if output.on_failure == Some(options::OnFailure::Abort) {
            run.on_failure = OnFailure::Stop;
        }
        if browser.is_some() {
            run.unasked = self.config.window / 4;
        }
        (self.browser, self.alarm) = (browser, session.alarm.clone());
        self.output.no_body |= output.no_body == Some(true);
        self.output.error_bodies = output.on_failure == Some(options::OnFailure::Response);
        self.mixed_output = options.job.mixed_output == Some(true);
        self = match &options.job.job {
            _ if let Some(folder) = self.watch.as_ref().map(WatchFolder::job) => {
                self.job(folder)?
            }
            Some(JobPlace::Folder(folder)) => self.job(folder)?,
            Some(JobPlace::Redis(job)) => self.shared_job(job, session.warn)?,
            None if S::HAS_REPEATS => self.run.keep_in(ScratchJournal::default()).map(|()| self)?,
            None => self.run.keep_in(Backlog::new(env::temp_dir())).map(|()| self)?,
        };
        // Before any output is made, so that a refusal leaves nothing behind.
        self.check_job_for(output.output_dir.as_deref(), output.warc.as_deref())?;
        self = output.output_dir.iter().try_fold(self, Self::save_to)?;
        output.warc.iter().try_fold(self, Self::warc)
    }

    /// Refuses a run that would put bodies where those of the job's done requests are not.
    pub(super) fn check_job(&mut self) -> io::Result<()> {
        if self.unchecked.is_none() {
            return Ok(());
        }
        let archive = self.output.archive.as_ref().map(|archive| archive.path().to_owned());
        self.check_job_for(self.output.folder.clone().as_deref(), archive.as_deref())
    }

    fn check_job_for(&mut self, folder: Option<&Path>, archive: Option<&Path>) -> io::Result<()> {
        let Some(job) = self.unchecked.take() else { return Ok(()) };
        let checked = job.check(folder, archive, self.output.no_body, self.mixed_output);
        if checked.is_err() && matches!(job, OpenJob::Redis { .. }) {
            // Or the next worker would take this one for company.
            self.run.close()?;
        }
        checked
    }

    /// A job calls nothing done before its saved file and its part of the archive are on the disk.
    fn prerequisite(&mut self) -> Prerequisite {
        let files = self.output.unsynced.get_or_insert_default().clone();
        let archive = self.archive_syncer.clone();
        Arc::new(move || {
            files.sync().map_err(|error| format!("{error}; check the disk, or save elsewhere"))?;
            archive.get().map_or(Ok(()), |sync| sync())
        })
    }
}

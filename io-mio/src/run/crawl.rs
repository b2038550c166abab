//! A crawl, as an iterator of documents.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::ops::{Deref, DerefMut};

use politeness::Failure;
use politeness::crawl::{self, Crawl, Document, Stores};
use politeness::run::{Crawling, Event, Label};

use super::{Browser, Driven, Policy, Runner, Step};
use crate::crawl::{EarlierJob, stores};
use crate::formats::list::Entry;
use crate::formats::options::JobPlace;
use crate::formats::output::{Output, SkippedFile};
use crate::formats::requests::Screen;
use crate::formats::{Error, Options};
use crate::{Client, Session};

/// The documents of a crawl, in order of completion. It is also the [`Crawl`] itself, whose queue
/// and scope can be asked about and changed between documents.
///
/// Pages are parsed on the thread that iterates. A job has a document as done once the next is asked
/// for, so a program that ends before that gets it again in its next run.
pub type Crawler = Runner<Crawling>;

impl Client {
    /// A crawl with the usual [`stores`]. Give it start URLs with [`Crawl::add`].
    pub fn crawl(&self, options: crawl::Options) -> Crawler {
        let stores = stores(&options);
        self.crawl_with(options, stores)
    }

    /// A crawl with the caller's own stores.
    pub fn crawl_with(&self, mut options: crawl::Options, stores: Stores) -> Crawler {
        let (config, has_login) =
            self.inspect(|door, _| (door.config().clone(), door.has_login_cookies()));
        options.logged_in |= has_login;
        let retry_failed = options.retry_failed;
        let crawl = Crawl::new(options, &config, stores, RandomState::new().hash_one(()));
        let mut crawler = Runner::new(self, config, Crawling::new(crawl));
        crawler.run.options_mut().retry_failed = retry_failed;
        crawler
    }
}

impl Session {
    /// A crawl that does what `polite crawl` does under `options`. Give it start URLs with
    /// [`Crawl::add`].
    ///
    /// # Errors
    /// If the options do not fit together, or a job, folder or archive that they name cannot be used.
    pub fn crawl(&self, options: &Options) -> io::Result<Crawler> {
        let mut settings = options.crawl();
        settings.save_large &=
            self.client.inspect(|door, _| door.config().defaults.max_size.is_none());
        let mut stores = stores(&settings);
        if let (Some(earlier), None) = (&options.crawl.changed_since, &options.watch.watch) {
            if let Some(JobPlace::Folder(job)) = &options.job.job
                && job.canonicalize().is_ok_and(|job| Some(job) == earlier.canonicalize().ok())
            {
                let message =
                    "--changed-since names this crawl's own --job; give --job a new folder";
                return Err(Error::usage(message).into());
            }
            stores.earlier = Some(Box::new(EarlierJob::open(earlier)?));
        }
        // Where a page wants to go becomes a link of it.
        let browser = Browser::start(self, options, false)?;
        let mut crawler = self.client.crawl_with(settings, stores);
        if let Some(earlier) = crawler.open_watch(options)? {
            crawler.compare_with(earlier);
        }
        let mut crawler = crawler.under(self, options, browser)?;
        crawler.output.skipped =
            options.crawl.skipped.as_deref().map(SkippedFile::create).transpose()?;
        Ok(crawler)
    }
}

impl Crawler {
    #[doc(hidden)]
    pub fn offer(&mut self, entry: &Entry, screen: &Screen) -> io::Result<()> {
        self.handle(match screen.start_url(entry) {
            Ok(start) => Event::Offer(start),
            Err(refusal) => Event::Refuse(refusal.0, refusal.1),
        })
    }

    fn next_document(&mut self) -> io::Result<Option<Document>> {
        if self.options().save_large && self.output.folder.is_none() {
            let message = "save_large needs a folder for the large bodies; name one with save_to";
            return Err(Error::usage(message).into());
        }
        self.handle(Event::End)?;
        loop {
            match self.next_ending()? {
                Step::Ended(_, document) => return Ok(Some(document)),
                Step::Done => return self.close().map(|_| None),
                Step::Refused(_) | Step::Settled(..) | Step::Warning(..) | Step::Wait => {}
            }
        }
    }
}

impl Iterator for Crawler {
    type Item = io::Result<Document>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.is_spent {
            return None;
        }
        let next = self.next_document();
        self.is_spent = next.is_err();
        next.transpose()
    }
}

impl Deref for Crawler {
    type Target = Crawl;

    fn deref(&self) -> &Crawl {
        self.run.source().crawl()
    }
}

impl DerefMut for Crawler {
    fn deref_mut(&mut self) -> &mut Crawl {
        self.run.source_mut().crawl_mut()
    }
}

impl Driven for Crawling {
    const COMMAND: &'static str = "crawl";

    fn policy((): ()) -> Policy {
        None
    }

    fn revisits(&self) -> bool {
        self.crawl().options().max_depth.is_some()
    }

    fn save(document: &mut Document, output: &mut Output) -> io::Result<Option<Failure>> {
        output.save_document(document)
    }

    fn wind_up(&mut self, output: &mut Output) -> io::Result<()> {
        output.skipped.take().map_or(Ok(()), |file| file.fill(self.crawl_mut()))
    }

    fn record(label: &Label, document: &Document, output: &Output, out: &mut Vec<u8>) {
        output.record_document(label, document, out);
    }
}

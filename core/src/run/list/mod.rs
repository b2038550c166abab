//! A list of requests, as a run's source. An entry goes through `intake`, `admission` and `ending`.

mod admission;
mod ending;
mod files;
mod intake;
mod reader;

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use url::Url;

use self::ending::Delivered;
pub use self::ending::Fetched;
pub use self::files::Folder;
use self::files::{Claim, Files};
pub use self::reader::{Listed, Reader};
use super::pages::{Chain, Pages};
use super::repeats::Repeats;
use super::rows::Listing;
use super::work::{Prospect, Work};
use super::{Column, Item, Keeping, Key, Label, Left, Paging, Place, Saved, Source, State};
#[cfg(feature = "crawl")]
use crate::crawl::Watch;
use crate::{Answer, Failure, FailureKind, Outcome, Question, Report, site_name};

/// A list of requests, each of which may be the first page of a paged API.
pub struct List<R: Reader> {
    reader: R,
    pages: Option<Pages>,
    #[cfg(feature = "crawl")]
    watch: Option<Box<Watch>>,
    listing: Listing,
    repeats: Repeats,
    files: Files,
    /// The entries whose items have been told, where those of earlier runs are too.
    told: BTreeSet<Key>,
    in_first_format: bool,
    delivered: Option<Delivered<R::Policy>>,
    delivers_all: bool,
    /// An item on its way to or from the journal.
    item: Item,
}

/// A request that is with the door.
pub struct Open<P> {
    label: Label,
    key: Option<Key>,
    /// The key that its repeats wait for.
    held: Option<Key>,
    chain: Option<Box<Chain<P>>>,
    file: Option<Claim>,
}

impl<R: Reader> List<R> {
    /// A list with nothing in it yet.
    pub fn new(reader: R) -> Self {
        let (listing, repeats, files, told, item) = Default::default();
        Self {
            reader,
            pages: None,
            #[cfg(feature = "crawl")]
            watch: None,
            listing,
            repeats,
            files,
            told,
            in_first_format: false,
            delivered: None,
            delivers_all: false,
            item,
        }
    }

    /// Has it deliver a request that the door has stopped like any other failure, and go on. Such a
    /// request is otherwise work left.
    #[must_use]
    pub fn delivering_all(self) -> Self {
        Self { delivers_all: true, ..self }
    }

    /// Follows the pages of each entry that is started from now on.
    pub fn follow_pages(&mut self, paging: Paging) {
        let heading = self.listing.heading();
        (heading.is_paged, heading.items) = (true, paging.items.clone());
        self.pages = Some(Pages::new(paging));
    }

    /// Has a job keep the columns of the table whose rows are offered from now on.
    pub fn name_columns(&mut self, columns: Vec<Column>) {
        self.listing.heading().columns = columns;
    }

    /// Compares each response with an earlier run's, and keeps its text for the next. The run needs a
    /// job that is kept [for later](Keeping::ForLater), and its bodies pass through memory.
    #[cfg(feature = "crawl")]
    pub fn watch(&mut self, watch: Watch) {
        self.watch = Some(watch.into());
    }

    /// Its reader.
    pub fn reader(&mut self) -> &mut R {
        &mut self.reader
    }

    /// What to tell the user if the run has looked for next pages where no page had anything.
    pub fn complaint(&self) -> Option<String> {
        self.pages.as_ref()?.complaint()
    }

    /// Items come once, however many entries ask for them.
    fn wants_items(&self) -> bool {
        self.pages.as_ref().is_some_and(|pages| pages.paging().items.is_some())
    }
}

impl<R: Reader> Source for List<R> {
    type Offer<'a> = Listed<'a>;
    type Policy = R::Policy;
    type Ended = Fetched;
    // Boxed, so that the table of them stays in the processor's caches.
    type Note = Box<Open<R::Policy>>;

    fn attach(&mut self, work: &mut Work<Self>) {
        self.in_first_format = work.journal.lock().has_first_format();
        work.numbers_lines = work.keeping != Keeping::Nothing && !self.in_first_format;
    }

    fn offer(&mut self, listed: Self::Offer<'_>, work: &mut Work<Self>) -> io::Result<()> {
        self.take_in(listed, work)
    }

    fn refuse(&mut self, label: Label, failure: Failure, work: &mut Work<Self>) -> io::Result<()> {
        let key = work.refuse(None, label.clone(), failure)?;
        if work.keeping == Keeping::Nothing {
            return Ok(());
        }
        self.listing.add((key, &label, ""), &mut *work.journal.lock())
    }

    fn advance(&mut self, work: &mut Work<Self>) -> io::Result<bool> {
        // Before anything else is done, so that no record is kept without its row.
        if self.listing.is_due(work.input_has_ended) {
            self.listing.save(work.input_has_ended, &mut *work.journal.lock())?;
        }
        self.repeats.advance(work)
    }

    fn next_site(&mut self, work: &mut Work<Self>) -> io::Result<Option<Arc<str>>> {
        self.repeats.next_site(work)
    }

    fn take(&mut self, site: &str, work: &mut Work<Self>) -> io::Result<bool> {
        self.take_waiting(site, work)
    }

    fn hear(&mut self, report: Report, work: &mut Work<Self>) -> io::Result<()> {
        let Report::Ask(id, ticket, question) = report else { return Ok(()) };
        let Some(open) = work.open.get(&id) else { return Ok(()) };
        let Open { label, key, chain, .. } = &**open;
        let answer = match (question, key, &self.pages) {
            (Question::AboutToAct, Some(key), _) => {
                let record = work.record_to_keep(label, &doubt(), true);
                if work.journal.lock().claim_act(*key, &record)? {
                    work.claimed.push(ticket);
                    return Ok(());
                }
                Answer::HookFailed("another worker has sent it; the job has its record".into())
            }
            (Question::Judge { response, .. }, _, Some(pages)) => {
                let is_first = chain.as_ref().is_none_or(|chain| chain.page() == 1);
                Answer::Verdict(pages.paging().judge(&response, is_first))
            }
            _ => Answer::HookFailed("nobody is there to answer a question about this".into()),
        };
        work.answer(ticket, answer);
        Ok(())
    }

    fn finished(
        &mut self,
        open: Self::Note,
        ending: (Outcome, Saved),
        work: &mut Work<Self>,
    ) -> io::Result<()> {
        self.deliver(*open, ending, work)
    }

    fn unstartable(
        &mut self,
        open: Self::Note,
        failure: Failure,
        work: &mut Work<Self>,
    ) -> io::Result<()> {
        self.turn_away(*open, failure, work)
    }

    fn stored(
        &mut self,
        record: &[u8],
        spoilt: Option<State>,
        work: &mut Work<Self>,
    ) -> io::Result<()> {
        self.settle(record, spoilt, work)
    }

    fn rest(&mut self, work: &mut Work<Self>) -> io::Result<Prospect> {
        // Asking for sites may have brought news of repeats.
        if self.repeats.advance(work)? {
            return Ok(Prospect::Now);
        }
        Ok(Prospect::later_unless(work.input_has_ended && work.journal.lock().is_over()))
    }

    fn ahead(&self, site: Option<&str>, work: &Work<Self>) -> Left {
        Left { count: work.journal.lock().waiting(site), or_more: self.pages.is_some() }
    }

    fn left(&self, work: &Work<Self>) -> u64 {
        self.ahead(None, work).count
    }
}

fn place(url: &Url) -> Place<'_> {
    Place { site: site_name(url), depth: 0 }
}

/// The end of a request whose run died while sending it.
fn doubt() -> Failure {
    let message = "it may have been sent: its run ended before an answer was saved. \
                   It is not sent again unless it is marked idempotent and is no page of a scroll";
    Failure::new(FailureKind::Cancelled, message)
}

//! What differs in running a list and a crawl: the input, and what a record is called.

use politeness::crawl::{Crawl, Document, Stores};
use politeness::paging::Items;
use politeness::run::{
    Crawling, Event, Fetched, Id, Label, List, Listed, Reader, Refusal, Source, Wanted,
};
use politeness::{Config, Failure, FailureKind, Outcome, site_name};

use crate::world::{Line, Listing, Tour};
use crate::{Asked, Record};

/// The work of a job, as its command names it.
pub trait Input {
    type Source: Source;

    fn source(&self, config: &Config, seed: u64) -> Self::Source;

    /// The entry with this number, if there are so many.
    fn entry(&self, number: usize) -> Option<Event<'_, Self::Source>>;

    fn record(label: &Label, ended: &<Self::Source as Source>::Ended) -> Record;

    /// Has the user make the edit that is still to come, and says whether there was one.
    fn edit(&mut self) -> bool {
        false
    }

    /// Its lines, if it is a list.
    fn lines(&self) -> Option<Vec<Asked>> {
        None
    }
}

/// An entry is the id of its line, in decimal.
pub struct Lines(Vec<Line>);

impl Reader for Lines {
    type Policy = ();

    fn read(&mut self, entry: &[u8]) -> Option<Result<Wanted<()>, Refusal>> {
        let line = self.0.iter().find(|line| line.id.as_bytes() == entry)?;
        let label = label(line);
        Some(match line.request.clone() {
            Some(request) => {
                let mut wanted = Wanted::new(request, label, ());
                wanted.path.clone_from(&line.path);
                Ok(wanted)
            }
            None => Err((label, no_request()).into()),
        })
    }
}

impl Input for Listing {
    type Source = List<Lines>;

    fn source(&self, _: &Config, _: u64) -> List<Lines> {
        let mut list = List::new(Lines(self.lines.clone()));
        if let Some(paging) = self.paging.clone() {
            list.follow_pages(paging);
        }
        list
    }

    fn entry(&self, number: usize) -> Option<Event<'_, List<Lines>>> {
        let line = self.lines.get(number)?;
        let site = line.request.as_ref().map(|request| site_name(&request.url));
        // A driver may refuse a line itself, or leave that to the reader.
        Some(match site {
            None if number.is_multiple_of(2) => Event::Refuse(label(line), no_request()),
            _ => Event::Offer(Listed { site, entry: line.id.as_bytes() }),
        })
    }

    fn record(label: &Label, ended: &Fetched) -> Record {
        let items =
            ended.items.iter().flat_map(Items::iter).map(|item| item.parse().expect("a number"));
        let name = match ended.page {
            Some(page) if is_scroll(label) => format!("{} page {page}", name(label)),
            _ => name(label),
        };
        let file = ended.saved.path.clone();
        Record { items: items.collect(), file, ..record(name, &ended.outcome) }
    }

    fn edit(&mut self) -> bool {
        self.edited.take().map(|edited| self.lines = edited).is_some()
    }

    fn lines(&self) -> Option<Vec<Asked>> {
        let asked = |it: &Line| Asked { id: it.id.clone(), items: it.items, scrolls: it.scrolls };
        Some(self.lines.iter().map(asked).collect())
    }
}

impl Input for Tour {
    type Source = Crawling;

    fn source(&self, config: &Config, seed: u64) -> Crawling {
        Crawling::new(Crawl::new(self.options.clone(), config, Stores::in_memory(0), seed))
    }

    fn entry(&self, number: usize) -> Option<Event<'_, Crawling>> {
        Some(Event::Offer((self.starts.get(number)?.clone(), Label::default())))
    }

    fn record(_: &Label, document: &Document) -> Record {
        record(document.outcome.url.to_string(), &document.outcome)
    }
}

/// The record of what has no outcome. A scroll's lost page has the same label as its broken end.
pub fn refusal(label: &Label, may_have_acted: bool) -> Record {
    let mark = if may_have_acted && is_scroll(label) { " in doubt" } else { "" };
    Record::failed(name(label) + mark)
}

/// What the record of a line, or of one of its pages, is called.
fn name(label: &Label) -> String {
    let Id::Json(id) = &label.id else { return label.url.clone() };
    // A scroll's cursor is the server's choice.
    let url = label.url.split_once('=').filter(|_| is_scroll(label)).map_or(&*label.url, |it| it.0);
    format!("{id} {url}")
}

fn is_scroll(label: &Label) -> bool {
    label.url.contains("/scroll/")
}

fn label(line: &Line) -> Label {
    let url = line.request.as_ref().map(|request| request.url.to_string()).unwrap_or_default();
    Label { id: Id::Json(line.id.as_str().into()), url, ..Label::default() }
}

fn no_request() -> Failure {
    Failure::new(FailureKind::InvalidRequest, "this line is no request")
}

fn record(name: String, outcome: &Outcome) -> Record {
    let page = outcome.result.as_ref().ok();
    Record {
        body: page.map(|page| String::from_utf8_lossy(&page.body).into_owned()),
        ..Record::failed(name)
    }
}

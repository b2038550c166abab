//! The pages that follow from an entry of a list.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use http::StatusCode;
use serde::{Deserialize, Serialize};
use url::Url;

use super::work::{Work, damaged};
use super::{Key, Label, Need, Source, Task, Wanted};
use crate::cache::Mode;
use crate::paging::{Items, Next, NextPage, Pager, Paging, Prints, Search, Target};
use crate::{Config, Failure, FailureKind, Outcome, Reach, Request};

pub(super) struct Pages {
    paging: Arc<Paging>,
    search: Search,
    way: Way,
}

/// How pages are read. What was read in another way must be read again.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Way {
    pointer: Option<String>,
    /// What is set or counted, and where the items are.
    more: Option<String>,
}

/// The pages of one entry.
pub(super) struct Chain<P> {
    pager: Pager,
    /// What every page inherits from the first.
    first: Wanted<P>,
    first_key: Option<Key>,
    entry: Vec<u8>,
    /// That of the present page.
    label: Label,
}

/// A request, and what its job knows it by.
type Keyed<P> = (Wanted<P>, Option<Key>);

/// Where a page leads. A job keeps this, so that a later run need not ask for the page again.
#[derive(Serialize, Deserialize)]
pub(super) struct Lead {
    #[serde(flatten)]
    way: Way,
    page: Url,
    reach: Reach,
    next: Result<Option<Target>, (FailureKind, String)>,
    #[serde(default)]
    prints: Prints,
    #[serde(default)]
    pub is_repeat: bool,
    /// Whether it follows another page.
    #[serde(default)]
    pub is_later: bool,
}

/// A page after the first, as it waits in a journal.
#[derive(Serialize, Deserialize)]
pub(super) struct LaterPage {
    number: u32,
    #[serde(rename = "url")]
    target: Target,
    reach: Reach,
    #[serde(default)]
    prints: Prints,
}

impl Pages {
    pub fn new(paging: Paging) -> Self {
        let param = match &paging.next {
            NextPage::LinkHeader | NextPage::Pointer(_) => None,
            NextPage::Nowhere => Some("none".to_owned()),
            NextPage::Cursor { param, .. } => Some(format!("cursor {param}")),
            NextPage::Number(param) => Some(format!("number {param}")),
            NextPage::Offset(param) => Some(format!("offset {param}")),
        };
        let items = paging.items.as_ref().map(|pointer| format!("items {pointer}"));
        let more = param.into_iter().chain(items).reduce(|param, items| param + "\n" + &items);
        let way = Way { pointer: paging.next.pointer().map(str::to_owned), more };
        Self { search: Search::new(paging.next.clone()), paging: paging.into(), way }
    }

    pub fn paging(&self) -> &Paging {
        &self.paging
    }

    pub fn need(&self) -> Need {
        if self.paging.reads_body() { Need::Read } else { Need::Nothing }
    }

    pub fn complaint(&self) -> Option<String> {
        self.search.complaint()
    }

    /// A chain that is at its `first` page.
    pub fn chain<P>(
        &self,
        first: Wanted<P>,
        first_key: Option<Key>,
        entry: &[u8],
    ) -> Box<Chain<P>> {
        let (pager, label) =
            (Pager::new(first.request.clone(), self.paging.clone()), first.label.clone());
        Box::new(Chain { pager, first, first_key, entry: entry.to_vec(), label })
    }

    /// Takes `chain` to a page that has waited in the journal.
    pub fn jump<P: Clone>(
        &mut self,
        chain: &mut Chain<P>,
        LaterPage { number, target, reach, prints }: LaterPage,
        config: &Config,
    ) -> Keyed<P> {
        self.search.found();
        let request = chain.pager.jump(number, target, chain.reach(reach, config), prints);
        // A worker that has died may have had it.
        chain.doubt();
        chain.wanted(request, config)
    }

    /// Reads the present page of `chain`. One that lacks its items becomes a failure, which leads nowhere.
    pub fn read<P>(
        &mut self,
        chain: &mut Chain<P>,
        outcome: &mut Outcome,
        config: &Config,
    ) -> (Lead, Option<Items>) {
        let mut lead = Lead {
            way: self.way.clone(),
            page: Url::clone(&outcome.url),
            reach: Reach::PublicOnly,
            next: Ok(None),
            prints: Prints::default(),
            is_repeat: false,
            is_later: chain.page() > 1,
        };
        if outcome.tries > 1 || outcome.may_have_lost_answer {
            chain.doubt();
        }
        let response = match &mut outcome.result {
            Ok(response) => response,
            Err(failure) => {
                self.suspect_a_cursor(chain, failure);
                return (lead, None);
            }
        };
        let page = match chain.pager.read(response) {
            Ok(page) => page,
            Err(mut failure) => {
                failure.response = Some(response.clone().into());
                let scrolls = matches!(chain.pager.target(), Some(Target::Again { .. }));
                outcome.may_have_acted = scrolls || !config.may_repeat(&chain.first.request);
                outcome.result = Err(failure);
                return (lead, None);
            }
        };
        if matches!(page.next, Ok(None)) {
            self.search.missed(response);
        }
        lead.next = match page.next {
            // Neither page is ever sent twice, so no answer was lost.
            Ok(Some(Target::First { .. })) if !config.may_repeat(&chain.first.request) => Ok(None),
            next => next.map_err(|failure| (failure.kind, failure.message)),
        };
        (lead.reach, lead.prints, lead.is_repeat) = (response.reach, page.prints, page.is_repeat);
        (lead, page.items)
    }

    /// Any word passes for a relative URL, and a POST's next page may want a GET.
    fn suspect_a_cursor<P>(&self, chain: &Chain<P>, failure: &mut Failure) {
        let (2, Some(Target::Url(url))) = (chain.page(), chain.pager.target()) else { return };
        failure.message += match failure.status() {
            Some(StatusCode::METHOD_NOT_ALLOWED) if chain.label.method != http::Method::GET => {
                "; to ask for later pages with GET, give --next-by-get"
            }
            Some(StatusCode::NOT_FOUND) if url.query().is_none() && self.way.pointer.is_some() => {
                "; if page 1 named a cursor and no URL, name its parameter with --next-param"
            }
            _ => "",
        };
    }

    /// The lead in an earlier run's `note`, if that run read pages as this one does.
    pub fn noted_lead(&self, note: &[u8]) -> Option<Lead> {
        Lead::parse(note).filter(|lead| lead.way == self.way)
    }

    /// The page to which `lead` leads, if any.
    pub fn turn<P: Clone, S: Source>(
        &mut self,
        lead: Lead,
        chain: &mut Chain<P>,
        work: &mut Work<S>,
    ) -> io::Result<Option<Keyed<P>>> {
        if !matches!(lead.next, Ok(None)) {
            self.search.found();
        }
        let (page, reach) = (chain.page(), chain.reach(lead.reach, &work.config));
        let turned = lead.next.map(|next| chain.pager.turn(&lead.page, next, reach, lead.prints));
        let warning = match turned {
            Ok(Next::Page(request)) => return Ok(Some(chain.wanted(*request, &work.config))),
            Ok(Next::Circle) => "its next page leads back to an earlier one; ending here".into(),
            Ok(Next::Limit) if self.paging.max_pages.is_none() => {
                work.summary.left += 1;
                format!("this is page {page}, and there are more; raise --max-pages")
            }
            Ok(Next::End) if lead.is_repeat => {
                format!("page {page} repeats an earlier one; ending here")
            }
            Ok(Next::Limit | Next::End) => return Ok(None),
            Err((kind, message)) => {
                let failure =
                    Failure::new(kind, format!("no page can follow page {page}: {message}"));
                let key = chain.first_key.map(key_of_refusal);
                return work.refuse(key, chain.label.clone(), failure).map(|_| None);
            }
        };
        work.tasks.push_back(Task::Warn(lead.page, warning));
        Ok(None)
    }
}

impl<P> Chain<P> {
    pub fn page(&self) -> u32 {
        self.pager.page()
    }

    pub fn first_key(&self) -> Option<Key> {
        self.first_key
    }

    /// See [`Pager::doubt`].
    pub fn doubt(&mut self) {
        self.pager.doubt();
    }

    pub fn entry(&self) -> &[u8] {
        &self.entry
    }

    /// The present page, which has this `request`, unless it is the first.
    pub fn later_page(&self, request: &Request) -> Option<LaterPage> {
        let (target, prints) = (self.pager.target()?.clone(), self.pager.prints());
        Some(LaterPage { number: self.page(), target, reach: request.reach, prints })
    }

    /// A job may have the reach from a run that did not allow private addresses.
    fn reach(&self, noted: Reach, config: &Config) -> Reach {
        match self.first.request.reach {
            Reach::PublicOnly => Reach::PublicOnly,
            Reach::Anywhere => config.reach(noted),
        }
    }

    /// The present page, which is not the first.
    fn wanted(&mut self, mut request: Request, config: &Config) -> Keyed<P>
    where
        P: Clone,
    {
        // The cache would answer with the page before.
        if request.scrolls && config.setting(&request, |of| of.cache) != Some(Mode::Only) {
            Arc::make_mut(request.settings.get_or_insert_default()).cache = Some(Mode::Off);
        }
        (self.label.url, self.label.method) = (request.url.to_string(), request.method.clone());
        let path = self.first.path.as_deref().map(|first| numbered(first, self.page()));
        let key = self.first_key.zip(self.pager.target()).map(|(first, it)| key_of(first, it));
        (Wanted { request, label: self.label.clone(), path, ..self.first.clone() }, key)
    }
}

/// The key of a later page.
fn key_of(first: Key, target: &Target) -> Key {
    match target {
        Target::Url(url) => Key::of([&first.0, url.as_str().as_bytes()]),
        Target::Params(params) => {
            let words = params.iter().flat_map(|(name, value)| [name.as_bytes(), value.as_bytes()]);
            Key::of([&first.0[..]].into_iter().chain(words))
        }
        Target::First { .. } => Key::of([&first.0[..], b"first"]),
        Target::Again { page, .. } => Key::of([&first.0[..], &page.to_le_bytes()]),
    }
}

/// The key of the failure that follows a page whose lead is broken.
fn key_of_refusal(first: Key) -> Key {
    Key::of([&first.0[..]])
}

impl Lead {
    /// The key of what follows the page that has this `note`, among the pages of `first`.
    pub fn next_key(first: Key, note: &[u8]) -> Option<Key> {
        match Self::parse(note)?.next {
            Ok(next) => next.map(|target| key_of(first, &target)),
            Err(_) => Some(key_of_refusal(first)),
        }
    }

    pub fn parse(note: &[u8]) -> Option<Self> {
        note.first().and_then(|_| serde_json::from_slice(note).ok())
    }

    /// Whether its page named a next one that cannot be followed.
    pub fn is_broken(&self) -> bool {
        self.next.is_err()
    }
}

impl LaterPage {
    /// Replaces `item` with a line of JSON for `page`, and then `entry`.
    pub fn encode(page: Option<&Self>, entry: &[u8], item: &mut Vec<u8>) {
        item.clear();
        serde_json::to_writer(&mut *item, &page).expect("a page is plain data");
        item.push(b'\n');
        item.extend(entry);
    }

    pub fn decode(item: &[u8]) -> io::Result<(Option<Self>, &[u8])> {
        if let Some(entry) = item.strip_prefix(b"null\n") {
            return Ok((None, entry));
        }
        let end = memchr::memchr(b'\n', item).ok_or(()).map_err(damaged)?;
        Ok((serde_json::from_slice(&item[..end]).map_err(damaged)?, &item[end + 1..]))
    }
}

/// `list.json` is followed by `list.2.json`.
fn numbered(first: &Path, page: u32) -> PathBuf {
    first
        .with_extension(page.to_string())
        .with_added_extension(first.extension().unwrap_or_default())
}

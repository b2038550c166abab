//! The walk from page to page.
//!
//! A page that names itself is either the last, or one of a *scroll*: an API that keeps its place on
//! the server, and gives new items each time that it is asked the same. Asking again tells which.
//! If page 2 is empty and an answer for it may have been lost, it is too late for that. The first page
//! then tells: a scroll gets a new cursor each time that it is begun.

use std::collections::BTreeSet;
use std::sync::Arc;

use http::{Method, header};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use url::{Position, Url};

use super::{Items, NextPage, Paging, lists_anything, params};
use crate::door::{describes_body, is_harmless, may_inherit};
use crate::request::invalid;
use crate::{Credentials, Failure, FailureKind, Reach, Request, Response, Source};

/// What makes a later page of the first.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Target {
    /// Another URL.
    Url(Url),
    /// Other parameters, with their values as JSON.
    Params(Vec<(String, String)>),
    /// The same as the page before, which has named itself.
    Again {
        /// What that one named.
        target: Box<Target>,
        /// The number of this one.
        page: u32,
        /// Whether an answer to the same request may have been lost before.
        is_in_doubt: bool,
    },
    /// The first page once more, to see whether it begins a scroll.
    First {
        /// What it named before.
        named: Box<Target>,
    },
}

/// What has been read in a page.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Page {
    /// Its items, if [those are wanted](Paging::items). A repeat has none.
    pub items: Option<Items>,
    /// Whether it has the same items as the page before or as the first, and is taken for that page.
    pub is_repeat: bool,
    /// The page that follows it, or why that cannot be fetched.
    pub next: Result<Option<Target>, Failure>,
    /// What the walk is to remember after it.
    pub prints: Prints,
}

/// Digests of the items of the first page that had any, of the latest, and of its last item.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Prints(Option<[u64; 3]>);

impl Prints {
    /// What they become with a page's `items`, unless there are none.
    fn after(self, items: &Items) -> Option<Self> {
        let (print, (_, last)) = items.print().zip(items.end_prints())?;
        Some(Self(Some([self.0.map_or(print, |[first, ..]| first), print, last])))
    }

    fn latest(self) -> Option<u64> {
        self.0.map(|[_, latest, _]| latest)
    }

    /// Whether the latest page of `later` is the first or the latest of these.
    fn has_latest_of(self, later: Self) -> bool {
        self.0.zip(later.latest()).is_some_and(|(own, print)| own[..2].contains(&print))
    }
}

/// What follows a page.
#[derive(Clone, Debug)]
pub enum Next {
    /// This request.
    Page(Box<Request>),
    /// Nothing: it is the last.
    End,
    /// A page that has been had already.
    Circle,
    /// One page too many.
    Limit,
}

/// Walks the pages that follow from one request.
///
/// Each further page has the first request's settings. As on a redirect, a URL that a page names may
/// reach only what that page may, and the first request's method, body, headers and password stay
/// with its origin.
#[derive(Clone, Debug)]
pub struct Pager {
    first: Request,
    paging: Arc<Paging>,
    /// The present page, unless it is the first.
    target: Option<Target>,
    page: u32,
    prints: Prints,
    seen: BTreeSet<[u8; 32]>,
    /// Whether the server may have answered the present page before.
    is_in_doubt: bool,
}

impl Pager {
    /// A walk that is at the page of `first`.
    pub fn new(first: Request, paging: Arc<Paging>) -> Self {
        let seen = BTreeSet::from([digest(&first.method, &first.url, &first.body)]);
        let prints = Prints::default();
        Self { first, paging, target: None, page: 1, prints, seen, is_in_doubt: false }
    }

    /// The number of the present page, from 1.
    pub fn page(&self) -> u32 {
        self.page
    }

    /// What makes the present page, unless it is the first.
    pub fn target(&self) -> Option<&Target> {
        self.target.as_ref()
    }

    /// What it remembers of the pages before.
    pub fn prints(&self) -> Prints {
        self.prints
    }

    /// Notes that the server may have given an earlier answer for the present page, which was lost.
    pub fn doubt(&mut self) {
        self.is_in_doubt = true;
    }

    /// Reads the `response` to the present page.
    ///
    /// # Errors
    /// If it lacks the array of items.
    pub fn read(&self, response: &Response) -> Result<Page, Failure> {
        let (items, named) = self.paging.read(response)?;
        let prints = items.as_ref().and_then(|items| self.prints.after(items));
        let is_repeat = prints.is_some_and(|prints| self.prints.has_latest_of(prints));
        let (is_kept, is_repeat, next) = match &self.paging.next {
            _ if let Some(Target::First { named: before }) = &self.target => {
                let is_same = named.is_ok_and(|it| it.as_ref() == Some(before));
                (false, false, if is_same { Ok(None) } else { Err(lost()) })
            }
            NextPage::Offset(name) if !is_repeat && self.overlaps(name, items.as_ref()) => {
                let message = format!(
                    "page 2 begins with the last item of page 1, so {name} may count from 1; give its first value, as in {name}=1"
                );
                (false, false, Err(invalid(message)))
            }
            NextPage::Number(name) | NextPage::Offset(name) => {
                let count = items.as_ref().map_or(0, Items::count);
                (!is_repeat, is_repeat, self.counted(name, count, is_repeat))
            }
            _ => {
                // The server's own last page may look like another.
                let is_repeat = is_repeat && (self.is_again() || !matches!(named, Ok(None)));
                (!is_repeat, is_repeat, self.named(named, response, prints, is_repeat))
            }
        };
        let items = items.filter(|_| self.paging.items.is_some());
        let items = items.map(|items| if is_kept { items } else { Items::default() });
        Ok(Page { items, is_repeat, next, prints: prints.unwrap_or(self.prints) })
    }

    /// Whether this is page 2, and the first had no value for the parameter `name`.
    fn is_uncounted(&self, name: &str) -> bool {
        self.page == 2 && params::get(&self.first, name).is_none()
    }

    fn overlaps(&self, name: &str, items: Option<&Items>) -> bool {
        let ends = || items.and_then(Items::end_prints).zip(self.prints.0);
        self.is_uncounted(name) && ends().is_some_and(|((first, _), [.., last])| first == last)
    }

    /// What follows a page of `count` items, where the parameter `name` is counted.
    fn counted(&self, name: &str, count: u64, is_repeat: bool) -> Result<Option<Target>, Failure> {
        let is_number = matches!(self.paging.next, NextPage::Number(_));
        // Only a look at page 1 tells whether a page without a number was page 0.
        if !is_repeat || is_number && self.is_uncounted(name) {
            self.count_on(name, if is_number { count.min(1) } else { count })
        } else if self.prints.0.is_some_and(|[first, latest, _]| first == latest) {
            Err(invalid(format!(
                "it repeats page 1, so the server ignores {name} or has no other page; check that name"
            )))
        } else {
            Ok(None)
        }
    }

    fn is_again(&self) -> bool {
        matches!(self.target, Some(Target::Again { .. }))
    }

    /// What follows a page that has `named` the next. It has `prints` if it is known to have items.
    fn named(
        &self,
        named: Result<Option<Target>, Failure>,
        response: &Response,
        prints: Option<Prints>,
        is_repeat: bool,
    ) -> Result<Option<Target>, Failure> {
        let is_cached = response.source != Source::Network;
        if let Some(Target::Again { is_in_doubt, .. }) = self.target {
            if is_cached {
                let message = "the page before names itself, and only its server can say whether \
                               there is more; leave out --cache only";
                return Err(Failure::new(FailureKind::CacheMiss, message));
            } else if prints.is_some_and(|prints| prints.latest() == self.prints.latest()) {
                return Ok(None);
            } else if is_in_doubt {
                return Err(lost());
            }
        }
        let Some(next) = named? else { return Ok(None) };
        if is_repeat {
            Err(invalid(
                "it has the items of an earlier page, yet names another: the server may have \
                 ignored or forgotten the cursor; check --next-param, or leave out --items to go on",
            ))
        } else if !self.is_at(&next, response) {
            Ok(Some(next))
        } else if prints.is_some() {
            let is_in_doubt = !self.is_again() && (self.is_in_doubt || is_cached);
            Ok(Some(Target::Again { target: next.into(), page: self.page + 1, is_in_doubt }))
        } else if self.paging.items.is_some() {
            // Some APIs mark the end by giving back the cursor that they were sent.
            let may_hide_items = self.page == 2 && self.is_in_doubt && !is_cached;
            Ok(may_hide_items.then(|| Target::First { named: next.into() }))
        } else if lists_anything(response) {
            Err(invalid("it names itself; give --items, which tells a scroll from a last page"))
        } else {
            Ok(Some(next))
        }
    }

    /// Whether `target` makes the present page, which has had this `response`.
    fn is_at(&self, target: &Target, response: &Response) -> bool {
        let present = match &self.target {
            Some(Target::Again { target, .. }) => Some(&**target),
            other => other.as_ref(),
        };
        match (target, present) {
            (Target::Url(url), _) if place(url) == place(&response.url) => true,
            (_, Some(present)) => present == target,
            (_, None) => {
                let Request { method, url, body, .. } = self.request(target, response.reach);
                self.seen.contains(&digest(&method, &url, &body))
            }
        }
    }

    /// The page at which the parameter `name` is higher by `step`, unless that is 0.
    fn count_on(&self, name: &str, step: u64) -> Result<Option<Target>, Failure> {
        let present = match &self.target {
            Some(Target::Params(params)) => params.first().map(|(_, value)| value.clone()),
            _ => params::get(&self.first, name).filter(|value| !value.is_empty()),
        };
        let next =
            present.map_or(Some(step), |it| it.trim().parse::<u64>().ok()?.checked_add(step));
        let next =
            next.ok_or_else(|| invalid(format!("give {name} a whole number to start at")))?;
        Ok((step > 0).then(|| Target::Params(vec![(name.to_owned(), next.to_string())])))
    }

    /// Goes on to the `next` page that was [read](Self::read) in the present one, whose response had
    /// this `url` and `reach`.
    pub fn turn(&mut self, url: &Url, next: Option<Target>, reach: Reach, prints: Prints) -> Next {
        let Some(next) = next else { return Next::End };
        let request = self.request(&next, reach);
        if matches!(next, Target::Url(_)) {
            self.seen.insert(digest(&Method::GET, url, &[]));
        }
        if !self.seen.insert(digest(&request.method, &request.url, &request.body))
            && !request.scrolls
        {
            return Next::Circle;
        } else if self.page >= self.paging.most_pages() {
            return Next::Limit;
        }
        (self.page, self.target, self.prints) = (self.page + 1, Some(next), prints);
        self.is_in_doubt = false;
        Next::Page(Box::new(request))
    }

    /// Goes to a later page that is known already, and gives its request.
    pub fn jump(&mut self, page: u32, target: Target, reach: Reach, prints: Prints) -> Request {
        let request = self.request(&target, reach);
        (self.page, self.target, self.prints) = (page, Some(target), prints);
        request
    }

    fn request(&self, target: &Target, reach: Reach) -> Request {
        let (first, mut request) = (&self.first, self.first.clone());
        let (mut is_trusted, mut keeps_body) = (true, true);
        match target {
            Target::Again { target, .. } => {
                return Request { scrolls: true, ..self.request(target, reach) };
            }
            Target::First { .. } => return Request { scrolls: true, ..request },
            Target::Params(params) => {
                params.iter().for_each(|(name, value)| params::set(&mut request, name, value));
            }
            Target::Url(url) => {
                is_trusted = may_inherit(&first.url, url);
                keeps_body = is_trusted && !self.paging.gets_next;
                (request.url, request.reach) = (Arc::new(url.clone()), reach);
                let in_url = || Credentials::in_url(&first.url).map(Box::new);
                request.credentials = request.credentials.or_else(in_url).filter(|_| is_trusted);
            }
        }
        if !keeps_body {
            (request.method, request.body) = (Method::GET, Default::default());
        }
        request.headers = (first.headers.iter())
            .filter(|(name, _)| is_trusted || is_harmless(name))
            .filter(|(name, _)| keeps_body || !describes_body(name))
            .filter(|(name, _)| **name != header::RANGE && !name.as_str().starts_with("if-"))
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect();
        request
    }
}

fn lost() -> Failure {
    invalid(
        "the server gives other items each time for one cursor, and an answer may have been lost; \
         start again, with --cache off and a new --job in a folder or none",
    )
}

/// All of a URL but its login and its fragment.
fn place(url: &Url) -> (&str, &str) {
    (url.scheme(), &url[Position::BeforeHost..Position::AfterQuery])
}

fn digest(method: &Method, url: &Url, body: &[u8]) -> [u8; 32] {
    let (scheme, rest) = place(url);
    let head = Sha256::new_with_prefix(format!("{method} {scheme} {rest} "));
    head.chain_update(body).finalize().into()
}

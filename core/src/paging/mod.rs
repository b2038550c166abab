//! Paged APIs: the items of a page, and which request, if any, follows it.

mod errors;
mod items;
mod json;
mod pager;
mod params;
mod search;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::num::NonZeroU32;

use http::StatusCode;

pub use self::items::Items;
use self::json::Json;
pub use self::pager::{Next, Page, Pager, Prints, Target};
pub use self::search::Search;
use crate::request::{check_url, invalid};
use crate::{Checks, Failure, FailureKind, HeaderLink, Response, Source, Verdict, lacks_secret};

/// Without a limit of the user's, a chain that is longer than this is taken for an endless one.
const MAX_PAGES: u32 = 10_000;
/// The same for pages that are known to bring items, and no repeats.
const MAX_PAGES_OF_ITEMS: u32 = 100_000;
/// How deep an array is looked for.
const DEPTH: u8 = 4;

/// How the next page is found.
///
/// A parameter is in the query, or else in a body that is a form or a JSON object. There, a name that
/// starts with `/` is a JSON Pointer.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NextPage {
    /// It is not: the first is the only one.
    Nowhere,
    /// In `Link`, as `rel="next"`.
    LinkHeader,
    /// In the JSON body, at this JSON Pointer: a URL, or an object of parameters to set. Nothing
    /// there, `null`, `false` or an empty value is the end.
    Pointer(String),
    /// By a cursor in the JSON body, which ends as a [`Pointer`](Self::Pointer) does.
    Cursor {
        /// Where it is.
        pointer: String,
        /// The parameter that it is sent in.
        param: String,
    },
    /// By counting this parameter up by one, until a page has no items or is not found.
    Number(String),
    /// By counting this parameter up by the number of items, until the same.
    Offset(String),
}

/// How the pages of an API are read.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Paging {
    /// How the next is found.
    pub next: NextPage,
    /// The JSON Pointer to each page's array of items, if those are wanted.
    pub items: Option<String>,
    /// The most pages for each entry. Without it, a chain that goes past 10,000 is work left, or
    /// past 100,000 if its items are wanted.
    pub max_pages: Option<NonZeroU32>,
    /// Whether a URL that a page names gets a GET, and not the first request's method and body.
    pub gets_next: bool,
}

impl From<NextPage> for Paging {
    fn from(next: NextPage) -> Self {
        Self { next, items: None, max_pages: None, gets_next: false }
    }
}

/// A page's items, if they matter, and the next page that it names.
type Reading = (Option<Items>, Result<Option<Target>, Failure>);

/// A check that a page has failed, and what it found.
type Objection = (&'static str, String);

impl NextPage {
    /// Wants the items of the array at this JSON Pointer, which is empty for a body that is one.
    pub fn items(self, pointer: impl Into<String>) -> Paging {
        Paging { items: Some(pointer.into()), ..self.into() }
    }

    /// Where in the body it looks.
    pub fn pointer(&self) -> Option<&str> {
        match self {
            Self::Pointer(pointer) | Self::Cursor { pointer, .. } => Some(pointer),
            _ => None,
        }
    }

    fn counts(&self) -> bool {
        matches!(self, Self::Number(_) | Self::Offset(_))
    }

    /// The page that `response` names, if its `body` has been read.
    fn find(
        &self,
        response: &Response,
        body: Option<&Json<'_>>,
    ) -> Result<Option<Target>, Failure> {
        let value = self.pointer().and_then(|at| body?.at(at)).filter(|it| !json::is_end(it));
        match (self, value) {
            (Self::LinkHeader, _) => {
                let next = HeaderLink::all(&response.headers).find(|link| link.is("next"));
                next.map(|link| resolve(link.target, response)).transpose()
            }
            (Self::Cursor { param, .. }, Some(cursor)) => {
                Ok(Some(Target::Params(vec![(param.clone(), cursor.to_owned())])))
            }
            (Self::Pointer(_), Some(url)) if url.starts_with('"') => {
                resolve(&json::as_text(url), response).map(Some)
            }
            (Self::Pointer(pointer), Some(other)) => params_in(other, pointer).map(Some),
            _ => Ok(None),
        }
    }
}

impl Paging {
    /// Rejects what stands in the place of a page and would end the walk early: a report of an error
    /// that names no next page, or a body that lacks what is to be read in it. Give it as the answer to
    /// [`Question::Judge`](crate::Question::Judge), so that it is tried again and is not cached.
    ///
    /// Where pages are counted, it accepts a 404 as the end, unless that `is_first`.
    pub fn judge(&self, response: &Response, is_first: bool) -> Verdict {
        if response.status == StatusCode::NOT_FOUND && self.next.counts() && !is_first {
            return Verdict::Accept;
        }
        match response.status.is_success().then(|| self.objection(response, is_first)).flatten() {
            Some((check, found)) => Verdict::Reject(Checks::from([(check.to_owned(), found)])),
            None => Verdict::Pass,
        }
    }

    /// Whether each page must be JSON.
    pub fn reads_body(&self) -> bool {
        self.items.is_some() || self.next.counts() || self.next.pointer().is_some()
    }

    fn most_pages(&self) -> u32 {
        let usual = if self.items.is_some() { MAX_PAGES_OF_ITEMS } else { MAX_PAGES };
        self.max_pages.map_or(usual, u32::from)
    }

    fn objection(&self, response: &Response, is_first: bool) -> Option<Objection> {
        let has = |rel| HeaderLink::all(&response.headers).any(|link| link.is(rel));
        let links_on = self.next == NextPage::LinkHeader && has("next");
        if !self.reads_body() {
            let may_report = !links_on && response.is_text();
            return may_report.then(|| error_in(&response.text(), has("prev")))?;
        }
        let text = match self.text(response) {
            Ok(text) => text?,
            Err(objection) => return Some(objection),
        };
        let body = match Json::parse(&text) {
            Ok(body) => body,
            Err(error) => return Some(("not JSON", error.to_string())),
        };
        let next = self.next.pointer().and_then(|pointer| body.at(pointer));
        let error = || error_in(&text, next.is_some() || has("prev"));
        match self.array(&body) {
            Ok(Some(array)) if !json::is_empty(array) => None,
            Ok(_) if links_on || next.is_some_and(|next| !json::is_end(next)) => None,
            Ok(_) => error(),
            // Another try would not mend a misspelt pointer, so reading the page fails at once.
            Err(lack) => error().or((!is_first || body.arrays(DEPTH).is_empty()).then_some(lack)),
        }
    }

    fn read(&self, response: &Response) -> Result<Reading, Failure> {
        let rejected = |(check, found): Objection| {
            let mut failure = Failure::new(FailureKind::Rejected, format!("{check}: {found}"));
            failure.checks.insert(check.to_owned(), found);
            failure
        };
        let text = self.reads_body().then(|| self.text(response)).transpose().map_err(rejected)?;
        let Some(text) = text.flatten() else {
            return Ok((Some(Items::default()), self.next.find(response, None)));
        };
        let body = Json::parse(&text).map_err(|it| rejected(("not JSON", it.to_string())))?;
        let items = self.array(&body).map_err(rejected)?.and_then(Items::parse);
        Ok((items, self.next.find(response, Some(&body))))
    }

    /// The body, unless the status says that there is no page.
    fn text<'a>(&self, response: &'a Response) -> Result<Option<Cow<'a, str>>, Objection> {
        if matches!(response.status, StatusCode::NO_CONTENT | StatusCode::NOT_FOUND) {
            return Ok(None);
        }
        match response.decode() {
            (_, true) if self.items.is_some() => {
                Err(("not JSON", "it has bytes that are no text in its charset".into()))
            }
            (text, _) => Ok(Some(text)),
        }
    }

    /// The array of items, if they matter. To be counted, they need no pointer if there is no other.
    fn array<'a>(&self, body: &Json<'a>) -> Result<Option<&'a str>, Objection> {
        let named = self.items.as_ref().and_then(|pointer| body.at(pointer));
        if named.is_some_and(|it| it.starts_with('['))
            || self.items.is_none() && !self.next.counts()
        {
            return Ok(named);
        }
        let arrays = body.arrays(DEPTH);
        let lack = match (&self.items, &arrays[..]) {
            (None, [(_, only)]) => return Ok(Some(only)),
            (None, _) => "give the pointer to them with --items".to_owned(),
            (Some(pointer), _) => format!("there is no array at {}", shown(pointer)),
        };
        let others = Vec::from_iter(arrays.iter().take(10).map(|(pointer, _)| shown(pointer)));
        Err(match others.join(", ") {
            none if none.is_empty() => ("no items", lack),
            others => ("no items", format!("{lack}; the arrays there: {others}")),
        })
    }
}

/// Whether a page is JSON with an array that is not empty.
fn lists_anything(response: &Response) -> bool {
    let has_members = |(_, array): &(_, &str)| !json::is_empty(array);
    Json::parse(&response.text()).is_ok_and(|body| body.arrays(DEPTH).iter().any(has_members))
}

fn shown(pointer: &str) -> String {
    if pointer.is_empty() { "/".into() } else { format!("{pointer:.80}") }
}

/// The report of an error that `text` is. `ends` is whether it says that it is the last page.
fn error_in(text: &str, ends: bool) -> Option<Objection> {
    let body = serde_json::from_str(text).ok()?;
    // The server's own words may quote a key, so only the name is told.
    let name = errors::reported(&body, ends)?;
    Some(("an error in place of a page", format!("see its {name:?}")))
}

fn resolve(target: &str, response: &Response) -> Result<Target, Failure> {
    if response.source != Source::Network && lacks_secret(target) {
        let message = "its address holds a secret, which the cache does not keep; refresh it";
        return Err(Failure::new(FailureKind::CacheMiss, message));
    }
    let url = response.url.join(target).map_err(|why| invalid(format!("not a URL: {why}")))?;
    check_url(&url).map(|()| Target::Url(url))
}

/// The parameters that the object at `pointer` holds, as MediaWiki's `continue` does.
fn params_in(value: &str, pointer: &str) -> Result<Target, Failure> {
    let Some(object) = Json::parse(value).ok().filter(|_| value.starts_with('{')) else {
        let way_out = "if it is a cursor, name its parameter with --next-param";
        return Err(invalid(format!("the value at {pointer} is not a URL in quotes; {way_out}")));
    };
    let is_link = |(name, _): &(&str, _)| ["href", "url", "uri", "link"].contains(name);
    if let Some((name, _)) = object.named().find(is_link) {
        return Err(invalid(format!("the value at {pointer} is a link; give {pointer}/{name}")));
    }
    Ok(Target::Params(object.named().map(|(name, value)| (name.into(), value.into())).collect()))
}

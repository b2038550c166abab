//! Comparing the responses to a list with those of an earlier run, as a crawl does with its pages.

use std::collections::BTreeMap;
use std::{fmt, io};

use http::{Method, StatusCode};
use regex::Regex;
use xxhash_rust::xxh3::xxh3_128;

use super::change::{Comparison, is_gone};
use super::key::Keys;
use super::note::{End, Version};
use super::{Change, Earlier, Key, Note, Page, Role};
use crate::robots::Agent;
use crate::{Outcome, Request};

/// What a [`List`](crate::run::List) compares its responses with.
#[non_exhaustive]
pub struct Watch {
    /// Text, or part of a link, that is no change.
    pub ignore: Vec<Regex>,
    /// Whether to ask with the earlier validators. An unchanged page is then a 304 with no body.
    pub conditional: bool,
    earlier: Box<dyn Earlier>,
    keys: Keys,
}

/// What a [`Watch`] has made of one outcome.
#[derive(Default)]
pub(crate) struct Watched {
    pub change: Option<Change>,
    pub diff: Option<String>,
    /// What the next run is to compare with.
    pub note: Option<Note>,
}

impl Watch {
    /// Compares with the notes that an `earlier` run with a watch has left in its job.
    pub fn new(earlier: Box<dyn Earlier>) -> Self {
        let keys = Keys::new(&BTreeMap::new(), &[], 0);
        Self { ignore: Vec::new(), conditional: false, earlier, keys }
    }

    /// Adds the conditions to a `request` that has none of its own.
    pub(crate) fn prepare(&mut self, key: Key, request: &mut Request) -> io::Result<()> {
        let has_own = request.headers.keys().any(|name| name.as_str().starts_with("if-"));
        if !self.conditional || request.method != Method::GET || has_own {
            return Ok(());
        }
        // The validators of a redirect's target would be sent to wherever it leads now.
        let note = self.earlier.get(key)?.filter(|note| note.url == request.url.as_str());
        let conditions = note.and_then(|note| note.version).map(|version| version.conditions());
        request.headers.extend(conditions.unwrap_or_default());
        Ok(())
    }

    pub(crate) fn compare(
        &mut self,
        key: Key,
        outcome: &Outcome,
        agent: &Agent,
    ) -> io::Result<Watched> {
        let earlier = self.earlier.get(key)?;
        let response = match &outcome.result {
            Ok(response) if response.status != StatusCode::NOT_MODIFIED => response,
            Ok(_) => {
                let change = earlier.as_ref().map(|note| match note.url == outcome.url.as_str() {
                    true => Change::Unchanged,
                    false => Change::Changed,
                });
                let note = earlier.map(|note| Note { url: outcome.url.to_string(), ..note });
                return Ok(Watched { change, diff: None, note });
            }
            Err(failure) if is_gone(failure) => {
                return Ok(Watched { change: earlier.map(|_| Change::Gone), ..Watched::default() });
            }
            Err(_) => return Ok(Watched { note: earlier, ..Watched::default() }),
        };
        let page = Page::read_as(Role::Page, response, agent, false);
        let version = Version::new(response, xxh3_128(&response.body), &page, true);
        let comparison = Comparison { url: &response.url, ignore: &self.ignore, keys: &self.keys };
        let (change, diff) =
            comparison.of(earlier.and_then(|note| note.version).as_ref(), &version);
        let note = Note { version: Some(version), ..Note::new(outcome.url.to_string(), End::Read) };
        Ok(Watched { change: Some(change), diff, note: Some(note) })
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watch").field("ignore", &self.ignore).finish_non_exhaustive()
    }
}

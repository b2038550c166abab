//! URLs that the caller gives a crawl under way. Each has a note, so that a later run comes to it too.

use std::io;
use std::sync::Arc;

use url::Url;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::note::End;
use super::replay::parse;
use super::shapes::Lead;
use super::{Crawl, Document, Entry, Key, Note, Role, Skip};
use crate::Reach;

/// Stands for the page from which start URLs are given.
const NO_PAGE: Key = Key(0);

/// Where the next notes go.
#[derive(Default)]
pub(super) struct Given {
    /// How many start URLs have a note, once those of earlier runs have been read.
    starts: Option<u64>,
    /// The page that was last followed from, and how many notes it has.
    last: Option<(Key, u64)>,
}

/// The key of the note of the URL that was given from `page` as this `number`, from 0.
fn key_of(page: Key, number: u64) -> Key {
    Key(xxh3_64_with_seed(&page.0.to_le_bytes(), number))
}

impl Crawl {
    /// Treats `url` as a link of `document`, such as one that the caller has found in a script or in
    /// JSON. Says why it is left out, if it is.
    ///
    /// A job keeps it with the document, if it is given before the next one is asked for.
    ///
    /// # Errors
    /// If a store fails.
    pub fn follow(&mut self, document: &Document, mut url: Url) -> io::Result<Option<Skip>> {
        if crate::request::check_url(&url).is_err() {
            return Ok(Some(Skip::Scope));
        }
        crate::door::strip(&mut url);
        let number = match self.given.last {
            Some((page, count)) if page == document.key => count,
            _ => self.given_from(document.key)?.len() as u64,
        };
        self.given.last = Some((document.key, number + 1));
        self.put_given(document.key, number, &url)?;
        let page = &document.outcome.url;
        let response = document.outcome.result.as_ref().ok();
        let reach = response.map_or_else(|| Reach::supplied_by(page, None), |it| it.reach);
        self.offer_given(url.into(), page, document.depth, reach)
    }

    /// Follows what an earlier run was given from the page with this `key`.
    pub(super) fn replay_given(
        &mut self,
        key: Key,
        page: &Arc<Url>,
        depth: u32,
        reach: Reach,
    ) -> io::Result<()> {
        let urls = self.given_from(key)?;
        urls.into_iter().try_for_each(|url| self.offer_given(url, page, depth, reach).map(drop))
    }

    /// At the first poll, adds the start URLs that earlier runs were given after theirs.
    pub(super) fn replay_starts(&mut self) -> io::Result<()> {
        if self.given.starts.is_none() {
            let urls = self.given_from(NO_PAGE)?;
            let count = urls.len() as u64;
            urls.into_iter().try_for_each(|url| self.add(Url::clone(&url)).map(drop))?;
            self.given.starts = Some(count);
        }
        Ok(())
    }

    /// A later run is given again the start URLs that came before the first poll, and no others.
    pub(super) fn note_start(&mut self, url: &Url) -> io::Result<()> {
        let Some(number) = self.given.starts else { return Ok(()) };
        self.given.starts = Some(number + 1);
        self.put_given(NO_PAGE, number, url)
    }

    fn offer_given(
        &mut self,
        url: Arc<Url>,
        page: &Arc<Url>,
        depth: u32,
        reach: Reach,
    ) -> io::Result<Option<Skip>> {
        let entry = Entry { url, referrer: Some(page.clone()), role: Role::Page, reach };
        self.offer(entry, depth.saturating_add(1), Ok(Lead::Sure))
    }

    fn given_from(&mut self, page: Key) -> io::Result<Vec<Arc<Url>>> {
        let mut urls = Vec::new();
        while let Some(note) = self.settled_note(key_of(page, urls.len() as u64))? {
            urls.push(parse(&note.url)?);
        }
        Ok(urls)
    }

    fn put_given(&mut self, page: Key, number: u64, url: &Url) -> io::Result<()> {
        self.put_note(key_of(page, number), || Note::new(url.to_string(), End::Given))
    }
}

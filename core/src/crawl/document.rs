//! From the end of a request to a document, its note and its links.

use std::borrow::Cow;
use std::io;
use std::sync::Arc;

use http::{StatusCode, header};
use url::Url;
use xxhash_rust::xxh3::xxh3_128;

use super::admit::Parent;
use super::change::{Comparison, is_gone};
use super::note::{End, Version};
use super::read::{base_of, resolve};
use super::shapes::{Learnt, Reading, Trial, Worth};
use super::{Change, Crawl, Entry, Key, Note, Page, Role, Signals, Skip, Stage, Visit, Warning};
use crate::run::Saved;
use crate::{FailureKind, Outcome, Reach, RequestId, Response};

/// A URL that a crawl asked for, and how that ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Document {
    /// The URL as it was found.
    pub url: Arc<Url>,
    /// The key of the URL at which it ended.
    pub key: Key,
    /// The response or failure. A redirect that the crawl does not follow is a response.
    pub outcome: Outcome,
    /// Where a run has put its body.
    pub saved: Saved,
    /// The number of links between it and a start URL.
    pub depth: u32,
    /// The page that led here.
    pub referrer: Option<Arc<Url>>,
    /// The first URL that had the same content.
    pub duplicate_of: Option<String>,
    /// How it compares with [`Stores::earlier`](super::Stores::earlier), if that can be said.
    pub change: Option<Change>,
    /// If it has [changed](Change::Changed), a unified diff of its text or else of its links.
    pub diff: Option<String>,
    /// What the site declares about it.
    pub signals: Signals,
    /// Why some of its links may be missing.
    pub warning: Option<Warning>,
}

impl Crawl {
    pub(super) fn finish(
        &mut self,
        id: RequestId,
        outcome: Outcome,
    ) -> io::Result<Option<Document>> {
        let Some(mut visit) = self.visits.remove(&id) else { return Ok(None) };
        self.frontier.ended(visit.site, visit.depth);
        let failure = outcome.result.as_ref().err().map(|failure| failure.kind);
        // A page that was sent to a gate has not moved there.
        let has_moved = !visit.hops.is_empty()
            && !matches!(failure, Some(FailureKind::Login | FailureKind::Blocked));
        let key = if has_moved { self.keys.key(&outcome.url) } else { visit.key };
        if matches!(failure, Some(FailureKind::Stopped | FailureKind::Cancelled)) {
            self.stopped |= !self.frontier.is_expired(visit.site, self.now);
            self.abandoned += 1;
            self.end_trial(visit.site, visit.trial, &visit.entry, None)?;
            return Ok(None);
        }
        let unmodified = |response: &Response| response.status == StatusCode::NOT_MODIFIED;
        if key != visit.key && visit.conditional && outcome.result.as_ref().is_ok_and(unmodified) {
            // The conditions were those of another page.
            visit.conditional = false;
            self.send(visit, None);
            return Ok(None);
        }
        let is_saved = self.is_saved(&visit.entry.url) || self.is_saved(&outcome.url);
        if failure == Some(FailureKind::TooLarge)
            && self.options.save_large
            && is_saved
            && !visit.to_file
        {
            (visit.to_file, visit.conditional) = (true, false);
            self.send(visit, None);
            return Ok(None);
        }

        if has_moved && failure.is_some() {
            self.unclaim_after(key, &mut visit)?;
        }
        let depth = self.advance(visit.key, visit.depth, Stage::Done)?;
        for &(hop, _) in visit.hops.iter().filter(|(hop, _)| *hop != key) {
            self.advance(hop, depth, Stage::Done)?;
        }
        // A redirect's target may have been found by a shorter path while it was being fetched.
        let depth = if key == visit.key { depth } else { self.advance(key, depth, Stage::Done)? };
        let response = outcome.response();
        let reach = response.map_or_else(|| Reach::supplied_by(&outcome.url, None), |r| r.reach);
        let mut note = Note {
            depth,
            role: visit.entry.role,
            listed: visit.entry.role == Role::Sitemap && visit.entry.referrer.is_some(),
            private: reach == Reach::Anywhere,
            ..Note::new(String::new(), End::Read)
        };
        if key != visit.key || failure.is_some() || visit.declined.is_some() {
            self.disown_twin(visit.key, &visit.entry)?;
        }
        if key != visit.key {
            self.moved(visit.key, &visit.entry, outcome.url.clone(), depth)?;
        }
        if response.is_some() || failure == Some(FailureKind::Robots) {
            self.find_sitemaps(&outcome.url, reach)?;
        }

        let mut document = Document {
            url: visit.entry.url.clone(),
            key,
            outcome,
            saved: std::mem::take(&mut visit.saved),
            depth,
            referrer: visit.entry.referrer.clone(),
            duplicate_of: None,
            change: None,
            diff: None,
            signals: Signals::default(),
            warning: None,
        };
        let wanted = self.examine(&visit, &mut document, &mut note, is_saved)?;
        self.end_trial(visit.site, visit.trial.take(), &visit.entry, note.worth)?;
        if key != visit.key {
            let (url, end) =
                (visit.entry.url.to_string(), End::Moved(document.outcome.url.to_string()));
            self.put_note(visit.key, || Note { url, end, version: None, ..note })?;
        }
        let url =
            if has_moved || visit.hops.is_empty() { &document.outcome.url } else { &document.url };
        self.put_note(key, || Note { url: url.to_string(), ..note })?;
        if !self.options.split {
            return Ok(wanted.then_some(document));
        }
        self.conclude(&visit, depth, wanted.then_some(document));
        Ok(None)
    }

    /// Fills in the document and its note, and says whether it is to be delivered.
    fn examine(
        &mut self,
        visit: &Visit,
        document: &mut Document,
        note: &mut Note,
        is_saved: bool,
    ) -> io::Result<bool> {
        let mut earlier = self.earlier_page(document.key, &document.outcome.url)?;
        if earlier.is_none() && document.key != visit.key {
            earlier = self.earlier_page(visit.key, &visit.entry.url)?;
        }
        let earlier_worth = earlier.as_ref().and_then(|note| note.worth);
        self.earlier_sampled |= earlier_worth.is_some();
        let earlier = earlier.and_then(|note| note.version);
        let recent = match (&document.outcome.result, &visit.declined) {
            (Err(failure), _) => {
                let gone = is_gone(failure);
                document.change = (gone && earlier.is_some()).then_some(Change::Gone);
                note.version = earlier.filter(|_| !gone);
                let (end, skip) = match failure.kind {
                    _ if failure.may_pass() => (End::Deferred, None),
                    _ if self.starts.contains(&visit.key) => (End::Failed, None),
                    FailureKind::Robots => (End::Disallowed, Some(Skip::Robots)),
                    FailureKind::PrivateAddress => (End::Private, Some(Skip::Private)),
                    _ => (End::Failed, None),
                };
                let is_broken = end == End::Failed && failure.kind == FailureKind::Http;
                let worth = if gone { Worth::Missing } else { Worth::Dead };
                (note.end, note.worth) = (end, is_broken.then_some(worth));
                if let Some(skip) = skip {
                    self.list_skipped(&Entry {
                        url: document.outcome.url.clone(),
                        ..visit.entry.clone()
                    })?;
                    self.advance(document.key, document.depth, Stage::Skipped(skip))?;
                    self.asked -= u64::from(visit.hops.is_empty());
                    return Ok(false);
                }
                is_saved || failure.kind != FailureKind::TooLarge
            }
            (Ok(_), Some(target)) => {
                document.change = earlier.map(|_| Change::Changed);
                note.end = End::Moved(target.to_string());
                let is_ours = self.in_scope(target);
                let trial = self.shapes.as_mut().zip(visit.trial.as_ref()).filter(|_| is_ours);
                note.worth = Some(trial.map_or(Worth::Nothing, |(shapes, trial)| {
                    shapes.weigh_redirect(trial, target)
                }));
                self.moved(visit.key, &visit.entry, target.clone(), document.depth)?;
                is_saved && self.options.modified_since.is_none()
            }
            (Ok(_), None) => {
                note.worth = earlier_worth;
                self.read(visit, document, note, earlier)? && is_saved
            }
        };
        self.summary.fetched += 1;
        self.summary.withheld += u64::from(!recent);
        Ok(recent)
    }

    /// Reads a successful response, and says whether it is recent enough.
    fn read(
        &mut self,
        visit: &Visit,
        document: &mut Document,
        note: &mut Note,
        earlier: Option<Version>,
    ) -> io::Result<bool> {
        let Ok(response) = &document.outcome.result else { return Ok(true) };
        self.options.logged_in |= response.follows_prompt;
        let kept = earlier.as_ref().filter(|_| response.status == StatusCode::NOT_MODIFIED);
        let (assets, unread) = (self.options.assets, visit.to_file);
        // Only a page is worth unpacking here. The reader of sitemaps unpacks what it needs.
        let content_type = response.headers.get(http::header::CONTENT_TYPE);
        let is_html = content_type.is_some_and(|it| it.as_bytes().starts_with(b"text/html"));
        let content = if is_html { response.unpacked() } else { Cow::Borrowed(response) };
        let mut page = match kept {
            Some(version) => version.page(),
            None => Page::read_as(note.role, &content, &self.config.robots_agent, assets),
        };
        let mut learnt = Learnt::default();
        if let Some(version) = kept {
            self.recall(visit.trial.as_ref(), version);
        } else {
            if self.has_login(&response.url) {
                page.read_exits(&content);
            }
            note.worth = self.weigh(visit, document.key, &content, &page, &mut learnt);
        }
        let parent = Parent {
            url: &response.url,
            depth: document.depth,
            reach: response.reach,
            is_first_index: !note.listed,
            worth: note.worth.unwrap_or(Worth::Unknown),
        };
        // A page that another site's asset turns out to be is not ours to crawl.
        if !is_html
            || note.role != Role::Asset
            || self.scope.has_site(self.keys.site(&response.url))
        {
            self.follow_links(&parent, &page)?;
        } else {
            page.links.clear();
        }

        let (keeps, compares) = (self.stores.notes.is_some(), self.stores.earlier.is_some());
        if keeps || compares || self.options.dedupe {
            let print = match kept {
                Some(version) => version.content(),
                None if unread => response.length.into(),
                None => xxh3_128(&response.body),
            };
            let new = || {
                let mut version =
                    Version::new(&content, print, &page, compares || self.options.keep_text);
                version.learnt =
                    Some(learnt).filter(|_| self.options.keep_text && self.shapes.is_some());
                version
            };
            note.version = (keeps || compares).then(|| kept.map_or_else(new, Version::clone));
            if let Some(version) = note.version.as_ref().filter(|_| compares) {
                let (url, ignore) = (&*response.url, &self.options.ignore);
                let (change, diff) =
                    Comparison { url, ignore, keys: &self.keys }.of(earlier.as_ref(), version);
                let is_waste = note.worth.is_some_and(Worth::is_waste);
                let is_sample = visit.trial.as_ref().is_some_and(Trial::is_sample);
                document.change = match change {
                    // The same length proves nothing.
                    Change::Unchanged if unread => None,
                    // Each run samples other pages of a trap.
                    Change::New if is_waste && is_sample && self.earlier_sampled => None,
                    change => Some(change),
                };
                document.diff = diff;
                if let (Some(earlier), Change::Changed, false) =
                    (&earlier, change, is_waste && is_sample)
                {
                    self.urge_new_links(&parent, &page, &earlier.page())?;
                }
            }
            // Bodies that were cut may differ further on.
            if self.options.dedupe && !response.truncated && !unread {
                let first = self.stores.contents.first(print, document.url.as_str())?;
                document.duplicate_of = first.filter(|first| first != document.url.as_str());
            }
        }
        (document.signals, document.warning) =
            (page.signals, page.warning.or(unread.then_some(Warning::Unread)));
        if let Some(rules) = self.rules_of(&response.url) {
            document.signals.inherit(rules, &response.url);
        }

        let Some(since) = self.options.modified_since else { return Ok(true) };
        let stated =
            response.headers.get(header::LAST_MODIFIED).and_then(|date| date.to_str().ok());
        let modified = stated.or(kept.and_then(|version| version.modified.as_deref()));
        Ok(modified.and_then(crate::header::date::parse).is_some_and(|modified| modified >= since))
    }

    /// What the `page` with this `key` has brought, if that is being judged.
    fn weigh(
        &mut self,
        visit: &Visit,
        key: Key,
        response: &Response,
        page: &Page<'_>,
        learnt: &mut Learnt,
    ) -> Option<Worth> {
        let canonical = page.canonical.as_ref().and_then(|href| {
            resolve(&base_of(&response.url, page.base.as_deref()), href, page.encoding)
        });
        // Some sites name their front page on every page, or the same path under another name.
        let is_copy = canonical.is_some_and(|url| {
            let is_front = url.path() == "/" && url.query().is_none() && response.url.path() != "/";
            let is_same = url.path() == response.url.path() && url.query() == response.url.query();
            !is_front && !is_same && self.keys.key(&url) != key && self.in_scope(&url)
        });
        let reading = Reading { response, page, is_copy };
        Some(self.shapes.as_mut()?.weigh(visit.trial.as_ref()?, &visit.entry, reading, learnt))
    }

    fn is_saved(&self, url: &Url) -> bool {
        let save = &self.options.save;
        save.is_empty() || save.iter().any(|pattern| pattern.is_match(url.as_str()))
    }
}

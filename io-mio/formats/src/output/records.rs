//! The records of a list's requests and of a crawl's documents.

use politeness::Outcome;
use politeness::crawl::{Change, Document, Signals};
use politeness::run::{Fetched, Label, Saved};
use serde::Serialize;
use url::Url;

use super::Output;
use crate::record::{self, Record};

/// What paging and a watch add to a record.
#[derive(Serialize)]
struct ListFields<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    page: Option<u32>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    repeat: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    change: Option<Change>,
    #[serde(skip_serializing_if = "Option::is_none")]
    diff: Option<&'a str>,
}

/// What a crawl adds to a record.
#[derive(Serialize)]
struct CrawlFields<'a> {
    depth: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    referrer: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    duplicate_of: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    change: Option<Change>,
    #[serde(skip_serializing_if = "Option::is_none")]
    diff: Option<&'a str>,
    #[serde(skip_serializing_if = "Signals::is_empty")]
    signals: &'a Signals,
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<String>,
}

impl Output {
    /// An output that saves nothing, and writes the same records as this one.
    pub fn for_records(&self) -> Self {
        let no_body = self.no_body || self.archive.is_some();
        let (folder, error_bodies) = (self.folder.clone(), self.error_bodies);
        Self { folder, no_body, error_bodies, ..Self::default() }
    }

    pub fn record_fetched(&self, label: &Label, fetched: &Fetched, out: &mut Vec<u8>) {
        let Fetched { outcome, saved, page, items, is_repeat, change, diff, .. } = fetched;
        let is_bare = change.is_some() && outcome.result.as_ref().is_ok_and(|it| it.status == 304);
        let with_body = !is_bare && self.leaves_body(outcome, saved);
        let fields =
            ListFields { page: *page, repeat: *is_repeat, change: *change, diff: diff.as_deref() };
        Record { label, outcome, saved, with_body }.write(&fields, out);
        if let Some(items) = items {
            record::add_items(items, out);
        }
    }

    pub fn record_document(&self, label: &Label, document: &Document, out: &mut Vec<u8>) {
        let Document { outcome, saved, signals, .. } = document;
        let fields = CrawlFields {
            depth: document.depth,
            referrer: document.referrer.as_deref().map(Url::as_str),
            duplicate_of: document.duplicate_of.as_deref(),
            change: document.change,
            diff: document.diff.as_deref(),
            signals,
            warning: document.warning.as_ref().map(ToString::to_string),
        };
        let is_redirect = outcome.result.as_ref().is_ok_and(|it| it.status.is_redirection());
        let with_body = !is_redirect && self.leaves_body(outcome, saved);
        Record { label, outcome, saved, with_body }.write(&fields, out);
    }

    /// Whether the record of this outcome is to have the body.
    fn leaves_body(&self, outcome: &Outcome, saved: &Saved) -> bool {
        let drops = self.folder.is_none() && (self.no_body || self.archive.is_some());
        match &outcome.result {
            Ok(_) => !drops && saved.path.is_none(),
            Err(failure) => !drops && self.error_body(failure).is_some(),
        }
    }
}

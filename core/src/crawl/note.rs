//! What is remembered of a URL that has ended: enough to walk through it again without asking.

use std::borrow::Cow;
use std::collections::BTreeSet;

use encoding_rs::{Encoding, UTF_8};
use http::{HeaderMap, HeaderValue, header};
use serde::{Deserialize, Serialize};

use super::read::visible;
use super::shapes::{Learnt, Worth};
use super::{Page, Role, Signals};
use crate::header::etag;
use crate::{Reach, Response};

/// The most text of a page that is kept to be compared.
const MAX_SHOWN: usize = 4 << 20;

/// The end of one URL, for [`Notes`](super::Notes) to keep in any format that serde can write.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note {
    pub(super) url: String,
    pub(super) depth: u32,
    pub(super) role: Role,
    /// Whether it is a sitemap that an index lists.
    pub(super) listed: bool,
    /// Whether a private server answered.
    pub(super) private: bool,
    pub(super) end: End,
    /// The last content that it is known to have had. A failure that may pass leaves it in place.
    pub(super) version: Option<Version>,
    /// What it brought the crawl, if that can be said.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) worth: Option<Worth>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum End {
    Read,
    Failed,
    /// Its failure said nothing about the URL itself, so the next run asks again.
    Deferred,
    /// A redirect, followed or not.
    Moved(String),
    Disallowed,
    Private,
    /// Not a page, but the sitemaps that a robots.txt names.
    Sitemaps(Vec<String>),
    /// Not a page, but a URL that the caller gave.
    Given,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Version {
    /// In halves, since not every format has wider numbers.
    content: [u64; 2],
    etag: Option<String>,
    pub modified: Option<String>,
    signals: Signals,
    /// What a reader sees, if that was kept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shown: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub learnt: Option<Learnt>,
    /// Whether the links include assets.
    pub assets: bool,
    /// Whether its [response](Response::follows_prompt) followed a prompt for a password.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub follows_prompt: bool,
    /// Release 0.1.0 kept no marks, so links that act may be among its plain ones.
    #[serde(default)]
    has_marks: bool,
    base: Option<String>,
    encoding: String,
    links: Vec<(Role, String)>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    marked: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    exits: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    formats: Vec<String>,
}

impl Note {
    /// The note of a public page at depth 0, of which nothing more is known.
    pub(super) fn new(url: String, end: End) -> Self {
        let role = Role::Page;
        Self { url, depth: 0, role, listed: false, private: false, end, version: None, worth: None }
    }

    /// Whether it was judged, and was no waste.
    pub(super) fn was_worthwhile(&self) -> bool {
        self.worth.is_some_and(|worth| !worth.is_waste())
    }

    pub(super) fn reach(&self) -> Reach {
        if self.private { Reach::Anywhere } else { Reach::PublicOnly }
    }
}

impl Version {
    pub fn new(response: &Response, content: u128, page: &Page<'_>, keep_text: bool) -> Self {
        let value = |name| Some(response.headers.get(name)?.to_str().ok()?.to_owned());
        let mut met = BTreeSet::new();
        let mut links = Vec::new();
        for link @ (role, href) in &page.links {
            if met.insert(link) {
                links.push((*role, href.to_string()));
            }
        }
        Self {
            content: [(content >> 64) as u64, content as u64],
            etag: value(header::ETAG),
            modified: value(header::LAST_MODIFIED),
            signals: page.signals.clone(),
            learnt: None,
            shown: keep_text.then(|| shown(response)).flatten(),
            marked: BTreeSet::from_iter(&page.marked).into_iter().map(Cow::to_string).collect(),
            formats: page.formats.iter().map(Cow::to_string).collect(),
            exits: page.exits.iter().map(Cow::to_string).collect(),
            assets: page.assets,
            follows_prompt: response.follows_prompt,
            has_marks: true,
            base: page.base.as_deref().map(str::to_owned),
            encoding: page.encoding.name().to_owned(),
            links,
        }
    }

    pub fn may_lack_marks(&self) -> bool {
        !self.has_marks && !self.links.is_empty()
    }

    pub fn content(&self) -> u128 {
        u128::from(self.content[0]) << 64 | u128::from(self.content[1])
    }

    pub fn page(&self) -> Page<'_> {
        let encoding = Encoding::for_label(self.encoding.as_bytes()).unwrap_or(UTF_8);
        Page {
            links: self.links.iter().map(|(role, href)| (*role, Cow::from(href))).collect(),
            marked: self.marked.iter().map(Cow::from).collect(),
            formats: self.formats.iter().map(Cow::from).collect(),
            exits: self.exits.iter().map(Cow::from).collect(),
            base: self.base.as_deref().map(Cow::from),
            signals: self.signals.clone(),
            ..Page::new(encoding, self.assets)
        }
    }

    /// The headers that ask whether this is still the page.
    pub fn conditions(&self) -> HeaderMap {
        let value = |text: &Option<String>| HeaderValue::from_str(text.as_ref()?).ok();
        let tag = value(&self.etag).map(|tag| (header::IF_NONE_MATCH, etag::condition(&tag)));
        tag.into_iter()
            .chain(value(&self.modified).map(|date| (header::IF_MODIFIED_SINCE, date)))
            .collect()
    }
}

fn shown(response: &Response) -> Option<String> {
    // A body that went straight to its file is not there to be read.
    let is_here = response.length == 0 || !response.body.is_empty();
    let fits = is_here && response.body.len() <= 8 * MAX_SHOWN;
    fits.then(|| visible::text_of(response))?.filter(|text| text.len() <= MAX_SHOWN)
}

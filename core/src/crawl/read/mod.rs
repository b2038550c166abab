//! From a response to the links in it.

#[cfg(test)]
mod conformance;
mod html;
mod listing;
pub(super) mod log_out;
mod signals;
#[cfg(test)]
mod tests;
pub(super) mod visible;

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};
use http::header;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::robots::Agent;
use crate::text::MediaType;
use crate::{HeaderLink, Response};
pub use listing::{MAX_LISTED, MAX_LISTING_SIZE};
pub use signals::Signals;

/// The longest URL that counts as a link. Few servers take a longer one.
pub const MAX_LINK: usize = 8192;

/// What a link leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// A document.
    Page,
    /// What a page shows or uses: an image, sound, film, style sheet or script.
    Asset,
    /// A sitemap that robots.txt or a sitemap index names.
    Sitemap,
}

impl Role {
    /// By the `rel` of a link. Those to services, which are not for reading, have none.
    fn of_relation(rel: &[u8]) -> Option<Self> {
        let mut role = Some(Self::Page);
        for word in rel.split(u8::is_ascii_whitespace) {
            let among =
                |known: &[&str]| known.iter().any(|k| word.eq_ignore_ascii_case(k.as_bytes()));
            if among(&["stylesheet", "icon", "preload", "modulepreload", "prefetch", "manifest"])
                || among(&["mask-icon", "image_src", "enclosure"])
                || word.starts_with(b"apple-touch-")
            {
                return Some(Self::Asset);
            }
            if among(&["preconnect", "dns-prefetch", "pingback", "webmention", "edituri", "edit"])
                || among(&["hub", "profile", "shortlink", "https://api.w.org/"])
            {
                role = None;
            }
        }
        role
    }
}

/// Why some of a document's links may be missing. The document is delivered all the same.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Warning {
    /// A sitemap or feed is broken.
    #[error("only the links before a fault in this sitemap or feed were read: {0}")]
    Malformed(String),
    /// A sitemap or feed has over [`MAX_LISTED`] entries.
    #[error("only the first {MAX_LISTED} entries of this sitemap or feed were read")]
    TooManyUrls,
    /// A sitemap or feed is over [`MAX_LISTING_SIZE`].
    #[error("only the first {} MiB of this sitemap or feed were read", MAX_LISTING_SIZE >> 20)]
    TooLarge,
    /// Something came before the start of a sitemap or feed, such as a program's error message.
    #[error("other text comes before this sitemap or feed, which was read from its start")]
    Preamble,
    /// What was named as a sitemap is none.
    #[error("this was named as a sitemap, but is none")]
    NoSitemap,
    /// What is declared to be HTML is not text.
    #[error("this is declared to be HTML, but is not text")]
    NotText,
    /// The body went [straight to a file](super::Options::save_large).
    #[error("this is too large for memory, so it was saved without being read for links")]
    Unread,
}

/// What a response links to and declares.
///
/// ```
/// use politeness::crawl::Page;
/// use politeness::{Config, Response, http, url::Url};
///
/// let url = Url::parse("https://example.org/a/b")?;
/// let body = "<!-- <a href=old> --><a href='../c?d=1&amp;e=2#top'>".into();
/// let response = Response::new(url, http::StatusCode::OK, http::HeaderMap::new(), body);
/// let page = Page::read(&response, &Config::new("survey")?.robots_agent);
/// let links: Vec<_> = page.links(&response.url).map(|(_, url)| url.to_string()).collect();
/// assert_eq!(links, ["https://example.org/c?d=1&e=2"]);
/// # Ok::<_, Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Page<'a> {
    /// Decoded, and without their fragments, but not yet resolved.
    pub(super) links: Vec<(Role, Cow<'a, str>)>,
    /// The links that are marked `rel=nofollow`, which are not among the others.
    pub(super) marked: Vec<Cow<'a, str>>,
    /// The links whose text says that they log out, if those were sought.
    pub(super) exits: Vec<Cow<'a, str>>,
    /// Those of its links that it calls the same document in another format.
    pub(super) formats: Vec<Cow<'a, str>>,
    /// The address that it gives as its own.
    pub(super) canonical: Option<Cow<'a, str>>,
    pub(super) is_sitemap: bool,
    pub(super) base: Option<Cow<'a, str>>,
    /// The encoding of the links' queries.
    pub(super) encoding: &'static Encoding,
    pub(super) assets: bool,
    /// What it declares.
    pub signals: Signals,
    /// What went wrong in reading it.
    pub warning: Option<Warning>,
}

impl<'a> Page<'a> {
    /// Reads an HTML page, style sheet, sitemap or feed, and the headers of any response.
    /// Directives for other robots than `agent` are passed over.
    pub fn read(response: &'a Response, agent: &Agent) -> Self {
        Self::read_as(Role::Page, response, agent, true)
    }

    /// The `http` and `https` links of a page that came from `url`. They are in order, with those
    /// that are marked `rel=nofollow` last.
    pub fn links(&self, url: &Url) -> impl Iterator<Item = (Role, Url)> {
        let base = base_of(url, self.base.as_deref()).into_owned();
        let marked = self.marked.iter().map(|href| (Role::Page, href));
        let links = self.links.iter().map(|(role, href)| (*role, href)).chain(marked);
        links.filter_map(move |(role, href)| Some((role, resolve(&base, href, self.encoding)?)))
    }

    /// A page with nothing on it.
    pub(super) fn new(encoding: &'static Encoding, assets: bool) -> Self {
        Self {
            links: Vec::new(),
            marked: Vec::new(),
            exits: Vec::new(),
            formats: Vec::new(),
            canonical: None,
            is_sitemap: false,
            base: None,
            encoding,
            assets,
            signals: Signals::default(),
            warning: None,
        }
    }

    /// Looks for the links that only their text shows to log out.
    pub(super) fn read_exits(&mut self, response: &'a Response) {
        if MediaType::of(response.content_type()).is_html(&response.body) {
            html::read_exits(self, &response.body);
        }
    }

    pub(super) fn read_as(role: Role, response: &'a Response, agent: &Agent, assets: bool) -> Self {
        let signals = Signals::of_headers(&response.headers, agent);
        let mut page = Self { signals, ..Self::new(UTF_8, assets) };
        page.read_body(response, agent, role == Role::Sitemap);
        // These are relative to the response, whatever its `<base>` is.
        let mut headers = Self::new(page.encoding, assets);
        for link in HeaderLink::all(&response.headers) {
            if link.rel.eq_ignore_ascii_case("canonical") && page.canonical.is_none() {
                page.canonical =
                    response.url.join(link.target).ok().map(|url| String::from(url).into());
            }
            if let Some(role) = Role::of_relation(link.rel.as_bytes()) {
                headers.add(role, link.target.into());
            }
        }
        if let Some(refresh) = response.headers.get(header::REFRESH) {
            headers.add_refresh(&String::from_utf8_lossy(refresh.as_bytes()));
        }
        for (role, url) in headers.links.iter().map(|(role, href)| (*role, response.url.join(href)))
        {
            page.links.extend(url.map(|url| (role, String::from(url).into())));
        }
        page
    }

    fn read_body(&mut self, response: &'a Response, agent: &Agent, named: bool) {
        if listing::read(self, response, named) {
            return;
        }
        self.warning = named.then_some(Warning::NoSitemap);
        let (body, media_type) = (&response.body[..], MediaType::of(response.content_type()));
        if media_type.is("text/css") && self.assets {
            html::read_css(self, &response.text());
        }
        if !media_type.is_html(body) {
            return;
        }
        let encoding = response.charset();
        if let Some(encoding) = encoding.filter(|encoding| !encoding.is_ascii_compatible()) {
            let text = response.text();
            let mut page: Page<'_> = self.clone();
            html::read(&mut page, text.as_bytes(), Some(UTF_8), agent);
            let own = |text: Cow<'_, str>| Cow::Owned(text.into_owned());
            self.links = page.links.into_iter().map(|(role, href)| (role, own(href))).collect();
            self.marked = page.marked.into_iter().map(own).collect();
            (self.base, self.signals) = (page.base.map(own), page.signals);
            self.encoding = encoding.output_encoding();
        } else {
            html::read(self, body, encoding, agent);
            if self.links.is_empty() && body[..body.len().min(512)].contains(&0) {
                self.warning = Some(Warning::NotText);
            }
        }
    }

    #[inline]
    fn add(&mut self, role: Role, mut href: Cow<'a, str>) {
        if let Some(fragment) = memchr::memchr(b'#', href.as_bytes()) {
            // A space before the fragment is part of the URL, but one at the end would be dropped.
            let end = fragment + usize::from(href[..fragment].ends_with(' '));
            match &mut href {
                Cow::Borrowed(text) => *text = &text[..end],
                Cow::Owned(text) => text.truncate(end),
            }
        }
        // `memcmp` is very slow on an empty string's dangling pointer, and most repeats are empty.
        let is_same = |last: &str| if href.is_empty() { last.is_empty() } else { last == href };
        let repeated = self.links.last().is_some_and(|last| last.0 == role && is_same(&last.1));
        if !repeated && href.len() <= MAX_LINK && (self.assets || role != Role::Asset) {
            self.links.push((role, href));
        }
    }

    /// Adds the target of a refresh such as `5; url='next.html'`.
    fn add_refresh(&mut self, refresh: &str) {
        let rest =
            refresh.trim_start().trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
        let mut target = rest.trim_start().trim_start_matches([';', ',']).trim_start();
        if let Some((name, value)) = target.split_once('=')
            && name.trim_end().eq_ignore_ascii_case("url")
        {
            target = value.trim_start();
        }
        if let Some(quote) = target.chars().next().filter(|c| ['"', '\''].contains(c)) {
            target = target[1..].split(quote).next().unwrap_or_default();
        }
        if !target.is_empty() {
            self.add(Role::Page, target.to_owned().into());
        }
    }
}

/// What the links of the page at `url` are relative to, if its `<base>` says `href`.
pub(super) fn base_of<'u>(url: &'u Url, href: Option<&str>) -> Cow<'u, Url> {
    let base = href.and_then(|href| url.join(href).ok());
    let base = base.filter(|base| !base.cannot_be_a_base() && base.as_str().len() <= MAX_LINK);
    base.map_or(Cow::Borrowed(url), Cow::Owned)
}

/// The URL that a browser would ask for, unless it is none that can be fetched.
pub(super) fn resolve(base: &Url, href: &str, encoding: &'static Encoding) -> Option<Url> {
    let encode: &dyn Fn(&str) -> Cow<'_, [u8]> = &|query| encoding.encode(query).0;
    let options = Url::options().base_url(Some(base));
    let mut url =
        options.encoding_override((encoding != UTF_8).then_some(encode)).parse(href).ok()?;
    url.set_fragment(None);
    let fetchable = matches!(url.scheme(), "http" | "https") && url.as_str().len() <= MAX_LINK;
    fetchable.then_some(url)
}

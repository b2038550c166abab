//! The links and declarations of an HTML page or a style sheet.

use std::borrow::Cow;
use std::sync::LazyLock;

use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};
use regex::Regex;

use super::{Page, Role, log_out};
use crate::robots::Agent;
use crate::text::tags::{self, Element, Piece, Tag};

/// How much of a link's text is read for what it says.
const MAX_LABEL: usize = 256;

/// Reads a page that declares `encoding`.
pub(super) fn read<'a>(
    page: &mut Page<'a>,
    html: &'a [u8],
    encoding: Option<&'static Encoding>,
    agent: &Agent,
) {
    page.links.reserve(html.len().min(1 << 16) / 128);
    page.encoding = encoding.unwrap_or(page.encoding);
    let assets = page.assets;
    let mut reader = Reader { page, agent, is_declared: encoding.is_some() };
    tags::scan(html, assets, |tag| reader.tag(&tag));
}

struct Reader<'r, 'a> {
    page: &'r mut Page<'a>,
    agent: &'r Agent,
    is_declared: bool,
}

impl<'a> Reader<'_, 'a> {
    fn tag(&mut self, tag: &Tag<'_, 'a>) {
        if self.page.assets {
            self.assets(tag);
        }
        match tag.element {
            Element::Anchor => self.anchor(tag),
            Element::Frame | Element::Iframe => self.link(Role::Page, tag.get("src")),
            Element::Link => {
                let rel = tag.get("rel").unwrap_or_default();
                if has_word(rel, "canonical") && self.page.canonical.is_none() {
                    self.page.canonical = tag.get("href").map(|href| self.text(href));
                }
                match Role::of_relation(rel) {
                    Some(Role::Page) => {
                        if has_word(rel, "alternate") && tag.get("type").is_some() {
                            let href = tag.get("href").map(|href| self.text(href));
                            self.page.formats.extend(href);
                        }
                        self.anchor(tag);
                    }
                    Some(role) => self.link(role, tag.get("href")),
                    None => {}
                }
            }
            Element::Base if self.page.base.is_none() => {
                self.page.base = tag.get("href").map(|href| self.text(href));
            }
            Element::Meta => self.meta(tag),
            _ => {}
        }
    }

    #[inline]
    fn anchor(&mut self, tag: &Tag<'_, 'a>) {
        let before = self.page.links.len();
        self.link(Role::Page, tag.get("href"));
        if self.page.links.len() > before && tag.get("rel").is_some_and(is_nofollow) {
            self.page.marked.extend(self.page.links.pop().map(|(_, href)| href));
        }
    }

    fn assets(&mut self, tag: &Tag<'_, 'a>) {
        if let Some(style) = tag.get("style") {
            let css = self.text(style);
            read_css(self.page, &css);
        }
        let sources: &[&str] = match tag.element {
            Element::Script | Element::Image => &["src", "data-src"],
            Element::Media => &["src", "data-src", "data", "poster"],
            Element::Other | Element::Anchor => &["data-src"],
            _ => &[],
        };
        for name in sources {
            self.link(Role::Asset, tag.get(name).filter(|source| !source.is_empty()));
        }
        if tag.element == Element::Style {
            let css = self.decode(tag.text);
            read_css(self.page, &css);
        } else if tag.element == Element::Image {
            for set in ["srcset", "data-srcset"].into_iter().filter_map(|name| tag.get(name)) {
                let set = self.text(set);
                candidates(&set).for_each(|url| self.page.add(Role::Asset, url.to_owned().into()));
            }
        }
    }

    #[inline]
    fn link(&mut self, role: Role, raw: Option<&'a [u8]>) {
        match raw {
            None => {}
            Some(_) if role == Role::Asset && !self.page.assets => {}
            Some([b'#', ..]) => self.page.add(role, Cow::Borrowed("")),
            Some(raw) => {
                let href = self.text(raw);
                self.page.add(role, href);
            }
        }
    }

    fn meta(&mut self, tag: &Tag<'_, 'a>) {
        let content = tag.get("content").unwrap_or_default();
        let equivalent = tag.get("http-equiv").unwrap_or_default().trim_ascii();
        if equivalent.eq_ignore_ascii_case(b"refresh") {
            let content = self.text(content);
            self.page.add_refresh(&content);
        } else {
            let name = tag.get("name").unwrap_or(equivalent).trim_ascii();
            self.page.signals.read_meta(name, content, self.agent);
        }
    }

    #[inline]
    fn text(&mut self, raw: &'a [u8]) -> Cow<'a, str> {
        // Nearly every link is, and needs no decoding.
        let is_plain =
            raw.iter().fold(true, |plain, &byte| plain & byte.is_ascii() & (byte != b'&'));
        if let Some(Ok(text)) = is_plain.then(|| str::from_utf8(raw)) {
            return text.into();
        }
        let text = self.decode(raw);
        if text.contains('&') { htmlize::unescape_attribute(text) } else { text }
    }

    #[inline]
    fn decode(&mut self, raw: &'a [u8]) -> Cow<'a, str> {
        // A site's links were tried in a browser, which takes a page that declares nothing for Latin-1.
        if !self.is_declared && !raw.is_ascii() {
            self.page.encoding = if str::from_utf8(raw).is_ok() { UTF_8 } else { WINDOWS_1252 };
        }
        self.page.encoding.decode_without_bom_handling(raw).0
    }
}

fn has_word(list: &[u8], word: &str) -> bool {
    let mut words = list.split(|byte| byte.is_ascii_whitespace() || *byte == b',');
    words.any(|each| each.eq_ignore_ascii_case(word.as_bytes()))
}

fn is_nofollow(rel: &[u8]) -> bool {
    has_word(rel, "nofollow")
}

/// Notes the links that say that they log out: in their text, or in the name of their icon.
pub(super) fn read_exits<'a>(page: &mut Page<'a>, html: &'a [u8]) {
    let encoding = page.encoding;
    let says_so = |text: &[u8]| {
        log_out::is_label(&htmlize::unescape(encoding.decode_without_bom_handling(text).0))
    };
    let (mut link, mut text) = (None, Vec::new());
    tags::walk(html, |piece| {
        let is_exit = match piece {
            Piece::Start(name, tag) => {
                if name.eq_ignore_ascii_case(b"a") {
                    link = tag.get("href").filter(|href| !href.starts_with(b"#"));
                    text.clear();
                }
                let mut names =
                    ["title", "aria-label", "alt"].into_iter().filter_map(|it| tag.get(it));
                link.is_some() && names.any(says_so)
            }
            Piece::Text(part) if link.is_some() && text.len() < MAX_LABEL => {
                text.extend_from_slice(part);
                says_so(part) || text.len() > part.len() && says_so(&text)
            }
            Piece::End(name) => {
                link.take_if(|_| name.eq_ignore_ascii_case(b"a"));
                false
            }
            Piece::Text(_) => false,
        };
        if let Some(href) = link.take_if(|_| is_exit) {
            let href = encoding.decode_without_bom_handling(href).0;
            page.exits.push(htmlize::unescape_attribute(href));
        }
    });
}

/// The URLs of a `srcset`. They may have commas in them, but no spaces.
fn candidates(mut set: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        set = set.trim_start_matches(|c: char| c == ',' || c.is_ascii_whitespace());
        let (url, rest) = set.split_once(|c: char| c.is_ascii_whitespace()).unwrap_or((set, ""));
        set = if url.ends_with(',') { rest } else { rest.split_once(',').unwrap_or_default().1 };
        (!url.is_empty()).then(|| url.trim_end_matches(','))
    })
}

/// Adds what a style sheet imports and shows.
pub(super) fn read_css(page: &mut Page<'_>, css: &str) {
    // Comments and other strings are matched only to be passed over.
    const PATTERN: &str = r#"(?xsi-u) /\*(?u:.)*?(?:\*/|$)
        | (?:url\(|@import) \s* (?u: "([^"]*)" | '([^']*)' ) | url\( \s* (?u:([^\ \t\r\n()"']+))
        | (?u: "[^"\n]*" | '[^'\n]*' )"#;
    static REFERENCE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(PATTERN).expect("the pattern is valid"));
    for found in REFERENCE.captures_iter(css) {
        if let Some(url) = found.iter().skip(1).flatten().next() {
            page.add(Role::Asset, url.as_str().to_owned().into());
        }
    }
}

//! When two URLs are one page.

use std::collections::{BTreeMap, BTreeSet};

use percent_encoding::percent_decode_str;
use url::{Position, Url};
use xxhash_rust::xxh3::xxh3_64;

use crate::hash::{Map, map};
use crate::hosts::twin_of;
use crate::site_name;

/// The fingerprint of a page's URL, the same in every run. It is never sent.
///
/// It ignores the fragment, a login, the spelling of escapes, the order of differently named query
/// parameters, session ids, campaign tags, [dropped parameters](super::Options::drop_params), and
/// which mirror is asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(pub u64);

/// Makes keys.
#[derive(Debug)]
pub(super) struct Keys {
    /// The name of each host that is one site with another.
    mirrors: BTreeMap<String, String>,
    dropped: Vec<String>,
    /// Whether each [token](token_of) is a session's. The first answer stands, so no key ever changes.
    sessions: Map<u64, bool>,
}

impl Keys {
    pub fn new(aliases: &BTreeMap<String, String>, dropped: &[String], seed: u64) -> Self {
        let names = aliases.values().map(|name| (name.clone(), name.clone()));
        let mirrors = names.chain(aliases.clone()).collect();
        Self { mirrors, dropped: dropped.to_vec(), sessions: map(seed) }
    }

    pub fn name<'a>(&'a self, host: &'a str) -> &'a str {
        self.mirrors.get(host).map_or(host, String::as_str)
    }

    pub fn site<'a>(&'a self, url: &'a Url) -> &'a str {
        self.name(site_name(url))
    }

    pub fn key(&self, url: &Url) -> Key {
        self.key_on(site_name(url), url, false)
    }

    /// The key that `url` would have if its token were a session's.
    pub fn bare_key(&self, url: &Url) -> Key {
        self.key_on(site_name(url), url, true)
    }

    /// The key of the same URL with `www.` added to its host, or taken off.
    pub fn twin_key(&self, url: &Url) -> Option<Key> {
        let host = site_name(url);
        if url.domain().is_none() || self.mirrors.contains_key(host) {
            return None;
        }
        Some(self.key_on(&twin_of(host), url, false))
    }

    /// Whether `url` has a token of which nothing is known yet.
    pub fn is_in_doubt(&self, url: &Url) -> bool {
        token_of(url).is_some_and(|token| !self.sessions.contains_key(&token))
    }

    /// Decides whether the token in `url` is a session's, unless that has been decided.
    pub fn settle(&mut self, url: &Url, is_session: bool) {
        if let Some(token) = token_of(url) {
            self.sessions.entry(token).or_insert(is_session);
        }
    }

    /// Learns from the `key` that another run or worker gave `url`.
    pub fn agree(&mut self, url: &Url, key: Key) {
        if let Some(token) = token_of(url) {
            self.sessions.insert(token, self.bare_key(url) == key);
        }
    }

    /// Learns from the `links` of `page`. A site puts one session on most of its links, from its first
    /// page on. The ids of stories differ from link to link, but for a story's few views.
    pub fn learn(&mut self, page: &Url, is_start: bool, links: impl Iterator<Item = Url>) {
        const MOST_VIEWS: usize = 5;
        let inward = links.filter(|link| site_name(link) == site_name(page) && link != page);
        let (carriers, others): (Vec<_>, Vec<_>) = inward.partition(|it| token_of(it).is_some());
        let Some(first) = carriers.first() else { return };
        let places = BTreeSet::from_iter(carriers.iter().map(|link| self.bare_key(link))).len();
        let is_expected = is_start && others.is_empty()
            || token_of(page).is_some_and(|token| self.sessions.get(&token) == Some(&true));
        let is_session = carriers.len() >= others.len()
            && token_of(first) != token_of(page)
            && carriers.iter().all(|link| token_of(link) == token_of(first))
            && places > if is_expected { 1 } else { MOST_VIEWS };
        carriers.iter().for_each(|link| self.settle(link, is_session));
    }

    fn key_on(&self, host: &str, url: &Url, is_bare: bool) -> Key {
        let is_noise = |pair: &&str| {
            let is_session = |token| is_bare || self.sessions.get(&token) == Some(&true);
            let name = percent_decode_str(pair.split('=').next().unwrap_or_default());
            is_noise(pair)
                || token_in(pair).is_some_and(is_session)
                || self.dropped.iter().any(|dropped| name.clone().eq(dropped.bytes()))
        };
        let mut text = Vec::with_capacity(url.as_str().len());
        if let Some(name) = self.mirrors.get(host) {
            text.extend(name.as_bytes());
        } else {
            text.extend(url.port().unwrap_or_default().to_le_bytes());
            text.push(url.scheme().len() as u8);
            text.extend(host.as_bytes());
        }
        if memchr::memchr3(b';', b'(', b'%', url.path().as_bytes()).is_none() {
            text.extend(url.path().as_bytes());
        } else {
            for segment in url.path().split('/').skip(1).filter(|part| !is_session_segment(part)) {
                text.push(b'/');
                let mut parts = segment.split(';');
                push_unescaped(&mut text, parts.next().unwrap_or_default());
                for parameter in parts.filter(|parameter| !is_noise(parameter)) {
                    text.extend(b"\0;");
                    push_unescaped(&mut text, parameter);
                }
            }
        }
        if let Some(query) = url.query() {
            // The keys of other crawls are stored, and must not change.
            let joints: &[char] = if self.dropped.is_empty() { &['&'] } else { &['&', ';'] };
            let mut pairs: Vec<_> = query.split(joints).filter(|pair| !is_noise(pair)).collect();
            pairs.sort_by_key(|pair| pair.split('=').next());
            for pair in pairs {
                text.extend(b"\0&");
                push_unescaped(&mut text, pair);
            }
        }
        Key(xxh3_64(&text))
    }
}

/// Undoes escapes, but keeps an escaped delimiter apart from a plain one.
fn push_unescaped(text: &mut Vec<u8>, escaped: &str) {
    let mut parts = escaped.split('%');
    text.extend(parts.next().unwrap_or_default().as_bytes());
    let mut at = escaped.find('%').unwrap_or_default();
    for part in parts {
        let start = text.len();
        text.extend(percent_decode_str(&escaped[at..=at + part.len()]));
        if b"\0/+=;,".contains(&text[start]) {
            text.insert(start, 0);
        }
        at += part.len() + 1;
    }
}

/// ASP.NET puts its session in the path, as in `/(S(lit3py55t21z5v55vlm25s55))/page`.
fn is_session_segment(segment: &str) -> bool {
    segment.starts_with('(') && segment.contains("S(") && segment.ends_with("))")
}

/// Whether a `name=value` says who is asking, not what for.
fn is_noise(pair: &str) -> bool {
    const ALWAYS: [&str; 9] = [
        "phpsessid",
        "jsessionid",
        "cfid",
        "cftoken",
        "oscsid",
        "zenid",
        "fbclid",
        "gclid",
        "msclkid",
    ];
    let name = pair.split('=').next().unwrap_or_default();
    let is = |known: &str| name.eq_ignore_ascii_case(known);
    let starts = |with: &str| name.get(..with.len()).is_some_and(|s| s.eq_ignore_ascii_case(with));
    pair.is_empty() || ALWAYS.into_iter().any(is) || starts("utm_") || starts("aspsessionid")
}

/// A fingerprint of the first value in `url` that may be a session's id, or as well a story's.
fn token_of(url: &Url) -> Option<u64> {
    let place = &url[Position::BeforePath..];
    let start = memchr::memchr2(b'?', b';', place.as_bytes())?;
    place[start..].split(['?', ';', '&']).find_map(token_in)
}

fn token_in(pair: &str) -> Option<u64> {
    const NAMES: [&str; 6] = ["sid", "sess", "sessid", "session", "sessionid", "session_id"];
    let (name, value) = pair.split_once('=')?;
    let is_named = NAMES.iter().any(|known| name.eq_ignore_ascii_case(known));
    (is_named && is_token(value)).then(|| xxh3_64(value.as_bytes()))
}

/// Whether `text` looks drawn at random.
fn is_token(text: &str) -> bool {
    text.len() >= 16
        && text.bytes().any(|byte| byte.is_ascii_digit())
        && (text.bytes().all(|byte| byte.is_ascii_alphanumeric())
            || text.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-'))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn same(a: &str, b: &str) -> bool {
        let mirrors = [("www.m.test".into(), "m.test".into())].into();
        let keys = Keys::new(&mirrors, &["view[]".into()], 1);
        let base = Url::parse("http://a.test/").unwrap();
        keys.key(&base.join(a).unwrap()) == keys.key(&base.join(b).unwrap())
    }

    #[test]
    fn spellings_of_one_page_share_a_key() {
        for (a, b) in [
            ("/~a/é", "//u:p@A.test.:80/%7ea/%c3%a9#top"),
            ("/p?a=1&b=2", "/p?b=2&&a=1&utm_source=x"),
            ("/p", "/p;JSESSIONID=1?"),
            ("/p?a=1", "/p?a=1;view[]=wide"),
            ("/p", "/(S(lit3py55t21z5v55vlm25s55))/p?view%5B%5D=wide"),
            ("//m.test/p", "https://www.m.test:8443/p"),
        ] {
            assert!(same(a, b), "{a} {b}");
        }
    }

    #[test]
    fn what_may_be_two_pages_has_two_keys() {
        for (a, b) in [
            ("/a/b", "/a%2Fb"),
            ("/p", "/p/"),
            ("/p", "/P"),
            ("/p", "//a.test:81/p"),
            ("/p?a=1&a=2", "/p?a=2&a=1"),
            ("/p?q=a+b", "/p?q=a%2Bb"),
            ("/p?q=a&r", "/p?q=a%26r"),
            ("/p?sid=1", "/p?sid=2"),
            ("/p?sid=0123456789abcdef", "/p?sid=1123456789abcdef"),
            ("/p?session=2024-spring-sitting", "/p?session=2025-spring-sitting"),
            ("/100%", "/100%25x"),
        ] {
            assert!(!same(a, b), "{a} {b}");
        }
    }
}

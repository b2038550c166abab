//! When two URLs are one page.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;
use url::Url;
use xxhash_rust::xxh3::xxh3_64;

use crate::site_name;

/// The fingerprint of a page's URL, the same in every run. It is never sent.
///
/// It ignores the fragment, a login, the spelling of escapes, the order of differently named query
/// parameters, session ids, campaign tags, and which mirror is asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(pub u64);

/// Hosts that are one site.
#[derive(Debug)]
pub(super) struct Mirrors(BTreeMap<String, String>);

impl Mirrors {
    pub fn new(aliases: &BTreeMap<String, String>) -> Self {
        let names = aliases.values().map(|name| (name.clone(), name.clone()));
        Self(names.chain(aliases.clone()).collect())
    }

    pub fn name<'a>(&'a self, host: &'a str) -> &'a str {
        self.0.get(host).map_or(host, String::as_str)
    }

    pub fn site<'a>(&'a self, url: &'a Url) -> &'a str {
        self.name(site_name(url))
    }

    pub fn key(&self, url: &Url) -> Key {
        let mut text = Vec::with_capacity(url.as_str().len());
        if let Some(name) = self.0.get(site_name(url)) {
            text.extend(name.as_bytes());
        } else {
            text.extend(url.port().unwrap_or_default().to_le_bytes());
            text.push(url.scheme().len() as u8);
            text.extend(site_name(url).as_bytes());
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
            let mut pairs: Vec<_> = query.split('&').filter(|pair| !is_noise(pair)).collect();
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
    let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
    let is = |known: &str| name.eq_ignore_ascii_case(known);
    let starts = |with: &str| name.get(..with.len()).is_some_and(|s| s.eq_ignore_ascii_case(with));
    pair.is_empty()
        || ALWAYS.into_iter().any(is)
        || starts("utm_")
        || starts("aspsessionid")
        || may_name_session(name) && is_token(value)
}

/// With a short value, it may also name a story, or a session of a parliament.
pub(super) fn may_name_session(name: &str) -> bool {
    let names = ["sid", "sess", "sessid", "session", "sessionid", "session_id"];
    names.iter().any(|known| name.eq_ignore_ascii_case(known))
}

/// Whether `text` looks drawn at random.
pub(super) fn is_token(text: &str) -> bool {
    text.len() >= 16
        && text.bytes().any(|byte| byte.is_ascii_digit())
        && (text.bytes().all(|byte| byte.is_ascii_alphanumeric())
            || text.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-'))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn same(a: &str, b: &str) -> bool {
        let mirrors = Mirrors::new(&[("www.m.test".into(), "m.test".into())].into());
        let base = Url::parse("http://a.test/").unwrap();
        mirrors.key(&base.join(a).unwrap()) == mirrors.key(&base.join(b).unwrap())
    }

    #[test]
    fn spellings_of_one_page_share_a_key() {
        for (a, b) in [
            ("/~a/é", "//u:p@A.test.:80/%7ea/%c3%a9#top"),
            ("/p?a=1&b=2", "/p?b=2&&a=1&utm_source=x"),
            ("/p", "/p;JSESSIONID=1?"),
            ("/p", "/(S(lit3py55t21z5v55vlm25s55))/p?sid=0123456789abcdef"),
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
            ("/p?session=2024-spring-sitting", "/p?session=2025-spring-sitting"),
            ("/100%", "/100%25x"),
        ] {
            assert!(!same(a, b), "{a} {b}");
        }
    }
}

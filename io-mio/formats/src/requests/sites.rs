//! Most of the cost of reading a URL is its host, and lists repeat their hosts.

use foldhash::HashMap;
use politeness::{Failure, MAX_URL, parse_url, site_name};
use url::Url;

use super::Line;
use crate::list::with_scheme;

const MAX_REMEMBERED: usize = 16_384;

/// Remembers what each spelling of a scheme and authority parses to.
#[derive(Default)]
pub struct Sites(HashMap<Box<str>, Url>);

impl Sites {
    /// Calls `then` with the site of `line`, unless its URL is plainly bad.
    pub fn with_site<T>(&mut self, line: &Line<'_>, then: impl FnOnce(&str) -> T) -> Option<T> {
        self.with_origin(&with_scheme(line.address()?.trim()), |origin, _| then(site_name(origin)))
    }

    /// The same as [`parse_url`], which sees to everything unusual.
    pub fn parse(&mut self, text: &str) -> Result<Url, Failure> {
        let join = |origin: &Url, rest: &str| match rest.as_bytes() {
            [b'/', b'/' | b'\\', ..] => None,
            [b'/', ..] => origin.join(rest).ok().filter(|url| url.as_str().len() <= MAX_URL),
            _ => None,
        };
        let is_plain = text.bytes().fold(true, |plain, byte| plain & byte.is_ascii_graphic());
        is_plain
            .then(|| self.with_origin(text, join)?)
            .flatten()
            .map_or_else(|| parse_url(text), Ok)
    }

    /// True only if `text` parses to itself, and has no login and no fragment.
    pub fn parses_as_spelt(&mut self, text: &str) -> bool {
        let stays = |origin: &Url, rest: &str| {
            let is_kept = |it: u8| matches!(it, b'$'..=b'&' | b'('..=b';' | b'=' | b'?'..=b'Z' | b'_' | b'a'..=b'z' | b'~');
            // A segment may be a dot, or its escape.
            let may_be_dot = |at: usize| matches!(rest.as_bytes()[at + 1..], [b'.' | b'%', ..]);
            !origin.as_str().contains('@')
                && text.get(..=text.len() - rest.len()) == Some(origin.as_str())
                && rest.bytes().fold(true, |kept, byte| kept & is_kept(byte))
                && !memchr::memchr_iter(b'/', rest.as_bytes()).any(may_be_dot)
        };
        text.len() <= MAX_URL && self.with_origin(text, stays) == Some(true)
    }

    /// Calls `then` with the origin of `url` and the rest of its text.
    fn with_origin<T>(&mut self, url: &str, then: impl FnOnce(&Url, &str) -> T) -> Option<T> {
        let host = url.len() - url.split_once(':')?.1.trim_start_matches(['/', '\\']).len();
        let path = url[host..].bytes().position(|byte| matches!(byte, b'/' | b'?' | b'#' | b'\\'));
        let (origin, rest) = url.split_at(path.map_or(url.len(), |path| host + path));
        if let Some(origin) = self.0.get(origin) {
            return Some(then(origin, rest));
        }
        if self.0.len() == MAX_REMEMBERED {
            self.0.clear();
        }
        Some(then(self.0.entry(origin.into()).or_insert(parse_url(origin).ok()?), rest))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn the_site_agrees_with_the_parser() {
        let mut sites = Sites::default();
        let urls = r"http://A.test./x http://a.test:81?q=/ https://u:p@bücher.test#/ b.test:8080/x
            http:///c.test/ http:///d.test/ http://[::1]/ http://0x7f.1\x http://a.test./y";
        for text in urls.split_whitespace() {
            let line = Line { text, ..Line::default() };
            let site = sites.with_site(&line, str::to_owned);
            assert_eq!(site.as_deref(), Some(site_name(&line.url().unwrap())), "{text}");
        }
    }

    #[test]
    fn a_usual_url_parses_as_spelt() {
        assert!(Sites::default().parses_as_spelt("https://a.test:81/b/C-1_2.html?d=e%20f&g"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 5000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_url_agrees_with_the_parser(text in r"(http|HTTPS|ftp):/{0,3}(u:p@)?(A.test|0x7f.1|)(:80|:81)?(/|\\|\.|%2e|[?#@:a \té]){0,8}") {
            let message = |failure: Failure| failure.message;
            prop_assert_eq!(Sites::default().parse(&text).map_err(message), parse_url(&text).map_err(message));
        }

        #[test]
        fn what_parses_as_spelt_does(text in r"(http|HTTP)://(u@)?(a|A).test(:80|:81)?/?(/|\.|%2e|a|[ -~]){0,4}") {
            if Sites::default().parses_as_spelt(&text) {
                let url = parse_url(&text).unwrap();
                prop_assert_eq!((url.as_str(), url.username(), url.fragment()), (&*text, "", None));
            }
        }
    }
}

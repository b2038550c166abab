//! Finds the site of a line without parsing its whole URL.

use foldhash::HashMap;
use politeness::{parse_url, site_name};

use super::Line;
use crate::list::with_scheme;

const MAX_REMEMBERED: usize = 16_384;

/// Remembers the site for each spelling of a scheme and authority.
#[derive(Default)]
pub struct Sites(HashMap<Box<str>, Box<str>>);

impl Sites {
    /// Calls `then` with the site of `line`, unless its URL is plainly bad.
    pub fn with_site<T>(&mut self, line: &Line<'_>, then: impl FnOnce(&str) -> T) -> Option<T> {
        let address = line.address()?;
        let url = with_scheme(address.trim());
        let host = url.len() - url.split_once(':')?.1.trim_start_matches(['/', '\\']).len();
        let path = url[host..].bytes().position(|byte| matches!(byte, b'/' | b'?' | b'#' | b'\\'));
        let origin = &url[..path.map_or(url.len(), |path| host + path)];
        if let Some(site) = self.0.get(origin) {
            return Some(then(site));
        }
        if self.0.len() == MAX_REMEMBERED {
            self.0.clear();
        }
        let site = site_name(&parse_url(origin).ok()?).into();
        Some(then(self.0.entry(origin.into()).or_insert(site)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_short_cut_agrees_with_the_parser() {
        let mut sites = Sites::default();
        let urls = r"http://A.test./x http://a.test:81?q=/ https://u:p@bücher.test#/ b.test:8080/x
            http:///c.test/ http:///d.test/ http://[::1]/ http://0x7f.1\x http://a.test./y";
        for text in urls.split_whitespace() {
            let line = Line { number: 1, id: None, is_json: false, text };
            let site = sites.with_site(&line, str::to_owned);
            assert_eq!(site.as_deref(), Some(site_name(&line.url().unwrap())), "{text}");
        }
    }
}

//! A cookie jar, and the Netscape file format that curl and wget use.
//!
//! `cookie_store` parses and matches cookies. Its own store looks at every domain for each request and has no limits,
//! so they are kept here.

mod netscape;
mod shelves;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use cookie_store::CookieDomain;
use http::header::SET_COOKIE;
use http::{HeaderMap, HeaderValue};
use politeness::{CookieJar, RequestId};
use url::Url;

use shelves::Shelves;

type Cookie = cookie_store::Cookie<'static>;

/// The longest `Set-Cookie` value that is taken in: the 4,096 bytes of a browser, and room for attributes.
const MAX_SET_COOKIE: usize = 6 << 10;

/// Cookies in memory. Clones share them, so keep one to [`save`](Jar::save) after a run.
///
/// It holds 180 cookies for a domain and about 16 MiB in all. Past that, a domain's oldest cookie goes, or the domains
/// that have been unused for longest. Domains that were loaded from a file stay.
#[derive(Clone, Default)]
pub struct Jar(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    shelves: Shelves,
    undo: BTreeMap<RequestId, Vec<Change>>,
}

struct Change {
    set: Cookie,
    replaced: Option<Cookie>,
}

impl Jar {
    /// `Set-Cookie` values that give a browser the cookies for `url`.
    #[cfg(feature = "render")]
    pub(crate) fn export(&self, url: &Url) -> Vec<HeaderValue> {
        let line = |cookie: &Cookie| {
            let mut line = format!("{}={}; Path={}", cookie.name(), cookie.value(), &*cookie.path);
            if let CookieDomain::Suffix(domain) = &cookie.domain {
                line.extend(["; Domain=", domain]);
            }
            line.extend((cookie.secure() == Some(true)).then_some("; Secure"));
            line.extend((cookie.http_only() == Some(true)).then_some("; HttpOnly"));
            HeaderValue::try_from(line).ok()
        };
        self.state().shelves.matching(url).into_iter().filter_map(line).collect()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        crate::lock(&self.0)
    }
}

impl CookieJar for Jar {
    fn header(&mut self, url: &Url) -> Option<HeaderValue> {
        let mut state = self.state();
        let mut cookies = state.shelves.matching(url);
        cookies.sort_by_key(|cookie| Reverse(cookie.path.len()));
        let mut header = String::new();
        for cookie in cookies {
            header.extend(["; ", cookie.name(), "=", cookie.value()]);
        }
        let mut header = HeaderValue::from_bytes(header.strip_prefix("; ")?.as_bytes()).ok()?;
        header.set_sensitive(true);
        Some(header)
    }

    fn store(&mut self, url: &Url, headers: &HeaderMap, undo: Option<RequestId>) {
        for cookie in headers.get_all(SET_COOKIE).iter().filter_map(|value| accept(value, url)) {
            let mut state = self.state();
            let remembered = undo.map(|request| (request, cookie.clone()));
            let replaced = state.shelves.put(cookie);
            if let Some((request, set)) = remembered {
                state.undo.entry(request).or_default().push(Change { set, replaced });
            }
        }
    }

    fn settle(&mut self, request: RequestId, restore: bool) {
        let mut state = self.state();
        let Some(changes) = state.undo.remove(&request).filter(|_| restore) else { return };
        for Change { mut set, replaced } in changes.into_iter().rev() {
            // What another request has set since then is not ours to undo.
            if state.shelves.like(&set).is_none_or(|now| now.value() == set.value()) {
                set.expire();
                state.shelves.put(replaced.unwrap_or(set));
            }
        }
    }
}

/// The cookie in a `Set-Cookie` value, if `url` may set it.
fn accept(value: &HeaderValue, url: &Url) -> Option<Cookie> {
    let text = str::from_utf8(value.as_bytes()).ok().filter(|text| text.len() <= MAX_SET_COOKIE)?;
    let mut cookie = cookie_store::Cookie::parse(text, url).ok()?.into_owned();
    if let CookieDomain::Suffix(domain) = &cookie.domain
        && psl::domain_str(domain).is_none()
    {
        // A public suffix, which only the host of that very name may use, and then for itself alone.
        cookie.domain =
            CookieDomain::host_only(url).ok().filter(|_| cookie.domain.host_is_identical(url))?;
    }
    is_plain(&cookie).then_some(cookie)
}

/// A tab or a line break would spoil the file, and the header of every other cookie.
fn is_plain(cookie: &Cookie) -> bool {
    [cookie.name(), cookie.value(), &cookie.path]
        .iter()
        .all(|text| !text.contains(|c: char| c.is_ascii_control()))
}

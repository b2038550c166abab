//! From a request to its key, from a response to its entry, and back.

use std::sync::{Arc, LazyLock};
use std::time::SystemTime;

use bytes::Bytes;
use http::header::Entry::Occupied;
use http::{HeaderMap, HeaderName, HeaderValue, Method, header};
use sha2::{Digest, Sha256};
use url::Url;

use super::{Entry, Key, choice, seal};
use crate::header::members;
use crate::secret::with_own_keys;
use crate::{Credentials, Response, Secrets, Source, is_secret_header};

/// Hashes fields with their lengths, so that no two lists of them run together alike.
pub(crate) fn digest<'a>(fields: impl IntoIterator<Item = &'a [u8]>) -> Key {
    let mut hash = Sha256::new();
    for field in fields {
        hash.update((field.len() as u64).to_le_bytes());
        hash.update(field);
    }
    Key(hash.finalize().into())
}

fn fields<'a>(names: &'a [&'a str], headers: &'a HeaderMap) -> impl Iterator<Item = &'a [u8]> {
    let pairs = |&name: &'a &'a str| {
        headers.get_all(name).iter().flat_map(move |value| [name.as_bytes(), value.as_bytes()])
    };
    names.iter().flat_map(pairs)
}

/// All that makes two requests the same to the cache.
pub(crate) struct Asked<'a> {
    pub method: &'a Method,
    pub url: &'a Arc<Url>,
    pub body: Bytes,
    pub headers: Arc<HeaderMap>,
    pub credentials: Option<&'a Credentials>,
    /// The cookies that say who asks; none for a visitor.
    pub login: &'a [u8],
    /// The plain ones among `headers` that [may choose](choice::choosing) the answer.
    pub choosing: Vec<HeaderName>,
}

impl Asked<'_> {
    /// Stored caches depend on every detail of this.
    pub fn key(&self) -> Key {
        self.digest(None)
    }

    /// The key under which 0.1.0 would have stored the answer, if that is another.
    pub fn released_key(self) -> Option<Key> {
        (!self.choosing.is_empty()).then(|| Self { choosing: Vec::new(), ..self }.key())
    }

    fn seal_key(&self) -> Key {
        self.digest(Some(b"seal key"))
    }

    /// No header's name has a space, so neither the login nor `purpose` can pass for one.
    fn digest(&self, purpose: Option<&'static [u8]>) -> Key {
        let selects =
            |name: &&HeaderName| choice::always_counts(name) || self.choosing.contains(name);
        let mut names = Vec::from_iter(self.headers.keys().filter(selects).map(HeaderName::as_str));
        names.sort_unstable();
        let (user, password) =
            self.credentials.map_or(("", ""), |given| (&given.user, &given.password));
        let request = [
            self.method.as_str().as_bytes(),
            self.url.as_str().as_bytes(),
            &self.body,
            user.as_bytes(),
            password.as_bytes(),
        ];
        let login = (!self.login.is_empty()).then_some([&b"login cookies"[..], self.login]);
        let headers = fields(&names, &self.headers);
        digest(
            request
                .into_iter()
                .chain(headers)
                .chain(login.into_iter().flatten())
                .chain(purpose.map(|text| text as &[u8])),
        )
    }

    /// The entry for the `response` to a request that was `sent` then. Secret headers are dropped, and secrets in others are sealed.
    pub fn entry(&self, response: &Response, secrets: &Secrets, sent: SystemTime) -> Entry {
        let (mut headers, originals) = without_secrets(&response.headers, secrets);
        if !originals.is_empty()
            && let Ok(sealed) = HeaderValue::try_from(seal::seal(self.seal_key(), &originals))
        {
            let _ = headers.try_insert(Entry::SEALED, sealed);
        }
        let _ = headers.try_insert(Entry::KEYED, HeaderValue::from_static("true"));
        Entry {
            key: self.key(),
            variant: variant(&headers, &self.headers),
            method: self.method.clone(),
            url: secrets.url(&response.url).to_string(),
            stored: sent,
            status: response.status,
            headers,
            body: response.body.clone(),
            reach: response.reach,
            next: None,
        }
    }

    /// `entry` with a mark that makes it a variant of its own, unless its headers have no room for it.
    pub fn mark(&self, mut entry: Entry, name: HeaderName, value: HeaderValue) -> Option<Entry> {
        entry.headers.try_insert(name, value).ok()?;
        Some(Entry { variant: variant(&entry.headers, &self.headers), ..entry })
    }

    /// Gives `entry` back what was taken from its headers, as far as that is known.
    pub fn unseal(&self, entry: &mut Entry, offline: bool) {
        let Some(sealed) = entry.headers.remove(Entry::SEALED) else {
            if let Occupied(mut links) = entry.headers.entry(header::LINK) {
                for link in links.iter_mut() {
                    let whole = link.to_str().map(|link| with_own_keys(link, self.url, offline));
                    if let Ok(Ok(whole)) = whole.map(HeaderValue::try_from) {
                        *link = whole;
                    }
                }
            }
            return;
        };
        let lines = seal::open(self.seal_key(), sealed.as_bytes()).unwrap_or_default();
        let originals = lines.split(|&byte| byte == b'\n').filter_map(|line| {
            let (name, value) = line.split_at(memchr::memchr(b':', line)?);
            Some((HeaderName::from_bytes(name).ok()?, HeaderValue::from_bytes(&value[1..]).ok()?))
        });
        crate::header::overlay(&mut entry.headers, &originals.collect(), |_| true);
    }
}

impl Key {
    /// The key of a visitor's GET for `url`, with no password or header of its own.
    pub fn of_get(url: Url) -> Self {
        let (url, body, headers) = (&Arc::new(url), Bytes::new(), Arc::default());
        let (credentials, choosing) = (None, Vec::new());
        Asked { method: &Method::GET, url, body, headers, credentials, login: &[], choosing }.key()
    }

    /// The key of the [note](Entry::NOTE) about `url`, which is the same for every login.
    pub(crate) fn of_note(url: &Url) -> Self {
        digest([&b"changed"[..], url.as_str().as_bytes()])
    }
}

/// The variant that a request selects among stored responses like this one.
pub(crate) fn variant(response: &HeaderMap, request: &HeaderMap) -> Key {
    let mut selected = selected(response, request);
    if let Some(scope) = response.get(Entry::SCOPE) {
        selected = digest([&selected.0[..], b"scope", scope.as_bytes()]);
    }
    let is_insecure = response.contains_key(Entry::INSECURE);
    if is_insecure { digest([&selected.0[..], b"insecure"]) } else { selected }
}

/// A digest of the request's headers that the response's `Vary` names.
fn selected(response: &HeaderMap, request: &HeaderMap) -> Key {
    static ONLY: LazyLock<Key> = LazyLock::new(|| digest([]));
    if !response.contains_key(header::VARY) {
        return *ONLY;
    }
    let named = |name: &&HeaderName| {
        members(response, header::VARY).any(|varies| varies.eq_ignore_ascii_case(name.as_str()))
    };
    let mut names: Vec<&str> = request.keys().filter(named).map(HeaderName::as_str).collect();
    names.sort_unstable();
    digest(fields(&names, request))
}

/// The headers to store, and as lines the originals of those that lost something.
fn without_secrets(headers: &HeaderMap, secrets: &Secrets) -> (HeaderMap, Vec<u8>) {
    let is_kept = |name: &HeaderName| {
        !is_secret_header(name)
            && ![Entry::SEALED, Entry::KEYED, Entry::COOKIES, Entry::INSECURE, Entry::SCOPE]
                .contains(name)
    };
    // A URL's secret comes after `=` or before `@`.
    let is_clean = |value: &HeaderValue| memchr::memchr2(b'=', b'@', value.as_bytes()).is_none();
    if headers.iter().all(|(name, value)| is_kept(name) && is_clean(value)) {
        return (headers.clone(), Vec::new());
    }
    let (mut clean, mut originals) = (HeaderMap::new(), Vec::new());
    for name in headers.keys().filter(|name| is_kept(name)) {
        let mut has_lost = false;
        for value in headers.get_all(name) {
            let redacted = secrets.header(name, value);
            // Bytes that are not UTF-8 survive unless there is something to take out.
            let is_whole = redacted.as_str() == String::from_utf8_lossy(value.as_bytes());
            has_lost |= !is_whole;
            let kept = if is_whole {
                Ok(value.clone())
            } else {
                HeaderValue::from_bytes(redacted.as_str().as_bytes())
            };
            if let Ok(kept) = kept {
                let _ = clean.try_append(name, kept);
            }
        }
        for value in headers.get_all(name).iter().filter(|_| has_lost) {
            originals.extend([name.as_str().as_bytes(), b":", value.as_bytes(), b"\n"].concat());
        }
    }
    (clean, originals)
}

/// The response that an [unsealed](Asked::unseal) entry gives to a request for `url`.
pub(crate) fn response(mut entry: Entry, url: Arc<Url>, source: Source) -> Response {
    Response {
        source,
        insecure: entry.headers.remove(Entry::INSECURE).is_some(),
        reach: entry.reach,
        ..Response::new(url, entry.status, entry.headers, entry.body)
    }
}

/// Updates stored headers from a 304, except those that describe the stored bytes (RFC 9111, section 3.2).
pub(crate) fn refresh_headers(stored: &mut HeaderMap, update: &HeaderMap) {
    use header::*;
    let fixed = [CONTENT_LENGTH, CONTENT_ENCODING, CONTENT_RANGE, TRANSFER_ENCODING, CONNECTION];
    let has_tag = stored.contains_key(ETAG);
    // These told how old the last answer was.
    stored.remove(AGE);
    stored.remove(DATE);
    crate::header::overlay(stored, update, |name| {
        !(fixed.contains(name) || name == "content-md5" || (name == ETAG && has_tag))
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A change here would orphan every stored entry, so it needs a new format version.
    #[test]
    fn keys_do_not_drift() {
        let headers =
            HeaderMap::from_iter([(header::AUTHORIZATION, HeaderValue::from_static("t"))]);
        let (url, headers) = (&Arc::new("http://a.test/".parse().unwrap()), headers.into());
        let body = Bytes::from_static(b"q");
        let key = Asked {
            method: &Method::POST,
            url,
            body,
            headers,
            credentials: None,
            login: &[],
            choosing: Vec::new(),
        }
        .key();
        assert_eq!(
            key.to_string(),
            "cecda2c02afa2df40d8a4fec5cdfc75c72fb59fb0df796eab565eed2ff21df1b"
        );
    }
}

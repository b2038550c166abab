//! From a request to its key, from a response to its entry, and back.

use std::sync::{Arc, LazyLock};
use std::time::SystemTime;

use http::{HeaderMap, HeaderName, HeaderValue, Method, header};
use sha2::{Digest, Sha256};
use url::Url;

use super::{Entry, Key};
use crate::secret::restore;
use crate::{Credentials, Redacted, Response, Source, is_secret_header, lacks_secret};

/// Hashes fields with their lengths, so that no two lists of them run together alike.
fn digest<'a>(fields: impl IntoIterator<Item = &'a [u8]>) -> Key {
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

/// The key of a request. Stored caches depend on every detail of this.
pub(crate) fn key(
    method: &Method,
    url: &Url,
    body: &[u8],
    headers: &HeaderMap,
    credentials: Option<&Credentials>,
) -> Key {
    let selects =
        |name: &&HeaderName| is_secret_header(name) || [header::RANGE, header::HOST].contains(name);
    let mut names: Vec<&str> = headers.keys().filter(selects).map(HeaderName::as_str).collect();
    names.sort_unstable();
    let (user, password) = credentials.map_or(("", ""), |given| (&given.user, &given.password));
    let request = [
        method.as_str().as_bytes(),
        url.as_str().as_bytes(),
        body,
        user.as_bytes(),
        password.as_bytes(),
    ];
    digest(request.into_iter().chain(fields(&names, headers)))
}

/// The variant that a request selects among responses with this `Vary`.
pub(crate) fn variant(response: &HeaderMap, request: &HeaderMap) -> Key {
    static ONLY: LazyLock<Key> = LazyLock::new(|| digest([]));
    if !response.contains_key(header::VARY) {
        return *ONLY;
    }
    let lists = || response.get_all(header::VARY).iter().filter_map(|value| value.to_str().ok());
    let named = |name: &&HeaderName| {
        lists()
            .flat_map(|list| list.split(','))
            .any(|varies| varies.trim().eq_ignore_ascii_case(name.as_str()))
    };
    let mut names: Vec<&str> = request.keys().filter(named).map(HeaderName::as_str).collect();
    names.sort_unstable();
    digest(fields(&names, request))
}

fn without_secrets(headers: &HeaderMap) -> HeaderMap {
    // A URL's secret comes after `=` or before `@`.
    let is_clean = |name, value: &HeaderValue| {
        !is_secret_header(name) && memchr::memchr2(b'=', b'@', value.as_bytes()).is_none()
    };
    if headers.iter().all(|(name, value)| is_clean(name, value)) {
        return headers.clone();
    }
    let mut clean = HeaderMap::new();
    for (name, value) in headers.iter().filter(|(name, _)| !is_secret_header(name)) {
        let text = String::from_utf8_lossy(value.as_bytes());
        let redacted = Redacted::text(&text);
        // Bytes that are not UTF-8 survive unless there is something to take out.
        let kept = if redacted.as_str() == text {
            Ok(value.clone())
        } else {
            HeaderValue::from_bytes(redacted.as_str().as_bytes())
        };
        if let Ok(kept) = kept {
            let _ = clean.try_append(name, kept);
        }
    }
    clean
}

/// The entry for a response, without its secrets.
pub(crate) fn entry(
    key: Key,
    method: &Method,
    request: &HeaderMap,
    response: &Response,
    now: SystemTime,
) -> Entry {
    let headers = without_secrets(&response.headers);
    Entry {
        key,
        variant: variant(&headers, request),
        method: method.clone(),
        url: Redacted::url(&response.url).to_string(),
        stored: now,
        status: response.status,
        headers,
        body: response.body.clone(),
        reach: response.reach,
        next: None,
    }
}

/// The response that an entry gives to a request for `url`.
pub(crate) fn response(mut entry: Entry, url: Arc<Url>, source: Source) -> Response {
    if url.query().is_some() {
        for value in entry.headers.values_mut() {
            let text = str::from_utf8(value.as_bytes()).ok().filter(|text| lacks_secret(text));
            let restored = text.map(|text| restore(text, &url).into_bytes());
            if let Some(Ok(restored)) = restored.map(HeaderValue::try_from) {
                *value = restored;
            }
        }
    }
    Response {
        source,
        reach: entry.reach,
        ..Response::new(url, entry.status, entry.headers, entry.body)
    }
}

/// Updates stored headers from a 304, except those that describe the stored bytes (RFC 9111, section 3.2).
pub(crate) fn refresh_headers(stored: &mut HeaderMap, update: &HeaderMap) {
    use header::*;
    let fixed = [CONTENT_LENGTH, CONTENT_ENCODING, CONTENT_RANGE, TRANSFER_ENCODING, CONNECTION];
    crate::header::overlay(stored, update, |name| !fixed.contains(name));
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A change here would orphan every stored entry, so it needs a new format version.
    #[test]
    fn keys_do_not_drift() {
        let headers =
            HeaderMap::from_iter([(header::AUTHORIZATION, HeaderValue::from_static("t"))]);
        let key = key(&Method::POST, &"http://a.test/".parse().unwrap(), b"q", &headers, None);
        assert_eq!(
            key.to_string(),
            "cecda2c02afa2df40d8a4fec5cdfc75c72fb59fb0df796eab565eed2ff21df1b"
        );
    }
}

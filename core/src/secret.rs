//! What counts as a secret, and the one type that hides them.

use std::borrow::Cow;
use std::fmt;

use http::{HeaderName, HeaderValue, header};
use percent_encoding::percent_decode_str;
use serde::Serialize;
use url::Url;

/// What stands in the place of a secret.
const HIDDEN: &str = "REDACTED";

/// Text from which the secrets have been taken. Logs, caches and archives get only this.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Redacted(String);

impl Redacted {
    /// A URL without its user, password and secret query values.
    pub fn url(url: &Url) -> Self {
        Self::text(url.as_str())
    }

    /// Any text, with each URL in it treated as by [`Redacted::url`].
    pub fn text(text: &str) -> Self {
        Self(rewrite_secrets(&without_logins(text), |_| HIDDEN))
    }

    /// A header's value: nothing of a secret one, and no secret of a URL in any other.
    pub fn header(name: &HeaderName, value: &HeaderValue) -> Self {
        if is_secret_header(name) {
            return Self(HIDDEN.to_owned());
        }
        Self::text(&String::from_utf8_lossy(value.as_bytes()))
    }

    /// The text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Redacted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Whether the value of this header is a secret.
pub fn is_secret_header(name: &HeaderName) -> bool {
    use header::*;
    // The commonest are known without a look at their words.
    let is_plain = matches!(
        *name,
        ACCEPT
            | ACCEPT_RANGES
            | CACHE_CONTROL
            | CONNECTION
            | CONTENT_ENCODING
            | CONTENT_LENGTH
            | CONTENT_TYPE
            | DATE
            | ETAG
            | LAST_MODIFIED
            | SERVER
            | USER_AGENT
            | VARY
    );
    !is_plain && is_secret_name(name.as_str())
}

/// Whether a header or query key is named like a key, token or secret: `X-Api-Key` and
/// `accessToken`, but neither `keyword` nor the `page_token` of a paged API.
fn is_secret_name(name: &str) -> bool {
    const WORDS: &[&str] = &[
        "key",
        "auth",
        "authorization",
        "cookie",
        "pass",
        "pwd",
        "sig",
        "jwt",
        "session",
        "sid",
        "credential",
        "appid",
        "bearer",
    ];
    const ENDINGS: &[&str] = &[
        "token",
        "secret",
        "password",
        "passwd",
        "signature",
        "apikey",
        "accesskey",
        "authkey",
        "appkey",
        "secretkey",
        "privatekey",
        "sessionid",
        "sessid",
    ];
    const PAGING: &[&str] =
        &["page", "next", "prev", "continuation", "resumption", "cursor", "sort"];
    let is = |word: &str, list: &[&str]| list.iter().any(|known| known.eq_ignore_ascii_case(word));
    let ends_secretly = |word: &str| {
        let tail = |ending: &str| word.get(word.len().saturating_sub(ending.len())..);
        ENDINGS
            .iter()
            .any(|ending| tail(ending).is_some_and(|tail| tail.eq_ignore_ascii_case(ending)))
    };
    let mut words = words(name);
    let pages = words.clone().nth(1).is_some()
        && words.clone().any(|word| is(word, PAGING))
        && !words.clone().any(|word| is(word, &["access", "auth", "api", "secret"]));
    !pages && words.any(|word| is(word, WORDS) || ends_secretly(word))
}

/// Splits at everything but letters, and where lower case turns to upper.
fn words(name: &str) -> impl Iterator<Item = &str> + Clone {
    name.split(|c: char| !c.is_ascii_alphabetic()).flat_map(|mut rest| {
        std::iter::from_fn(move || {
            let turn = |pair: &[u8]| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase();
            let end = rest.as_bytes().windows(2).position(turn).map_or(rest.len(), |at| at + 1);
            let word;
            (word, rest) = rest.split_at(end);
            (!word.is_empty()).then_some(word)
        })
    })
}

/// Takes `user:password@` out of each URL. The user goes too, since tokens are passed that way.
fn without_logins(text: &str) -> Cow<'_, str> {
    if !text.contains('@') {
        return text.into();
    }
    let mut parts = text.split("//");
    let mut clean = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let authority = part.split(['/', '?', '#', ' ', '>']).next().unwrap_or_default();
        clean.push_str("//");
        clean.push_str(&part[authority.rfind('@').map_or(0, |at| at + 1)..]);
    }
    clean.into()
}

/// Replaces the value of each secret `name=value` in a query, fragment or path parameter.
fn rewrite_secrets<'a>(text: &str, mut value_for: impl FnMut(&str) -> &'a str) -> String {
    let mut rewritten = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(start) = rest.find(['?', '&', ';', '#']) {
        rewritten.push_str(&rest[..=start]);
        rest = &rest[start + 1..];
        let pair = rest.split(['&', '#', '>', ' ', '"']).next().unwrap_or_default();
        // Looking no further than a name can be long keeps this linear.
        let name_end = pair.bytes().take(128).position(|byte| b"=?;".contains(&byte));
        let Some((name, value)) =
            name_end.and_then(|at| Some((&pair[..at], pair[at..].strip_prefix('=')?)))
        else {
            continue;
        };
        if !value.is_empty()
            && (is_secret_name(&percent_decode_str(name).decode_utf8_lossy())
                || hides_secret(value))
        {
            rewritten.extend([name, "=", value_for(name)]);
            rest = &rest[pair.len()..];
        }
    }
    rewritten + rest
}

/// Whether a value is an escaped URL with a secret of its own, as in `?return_to=`.
fn hides_secret(value: &str) -> bool {
    let value = value.split(['?', ';']).next().unwrap_or_default();
    value.contains('%')
        && percent_decode_str(value)
            .decode_utf8_lossy()
            .split(['?', '&'])
            .skip(1)
            .any(|pair| pair.split_once('=').is_some_and(|(name, _)| is_secret_name(name)))
}

/// Puts back into redacted `text` the secrets that `url` has under the same names. A server often
/// repeats the request's own key in `Location` or `Link`.
pub(crate) fn restore(text: &str, url: &Url) -> String {
    let pairs = url.query().unwrap_or_default().split('&').filter_map(|pair| pair.split_once('='));
    rewrite_secrets(text, |name| {
        pairs.clone().find(|pair| pair.0 == name).map_or(HIDDEN, |pair| pair.1)
    })
}

/// Whether a secret is missing from `text`, which came from the cache.
pub fn lacks_secret(text: &str) -> bool {
    text.match_indices(HIDDEN).any(|(at, _)| text[..at].ends_with('='))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_judged_by_whole_words() {
        let secret = "X-Api-Key api_key apikey APIKey access_token accessToken client_secret key \
            Authorization Proxy-Authorization Set-Cookie PHPSESSID X-Amz-Signature page_access_token";
        assert_eq!(secret.split(' ').find(|name| !is_secret_name(name)), None);
        let plain = "keyword monkey author tokens q Keep-Alive WWW-Authenticate pageToken sort_key";
        assert_eq!(plain.split(' ').find(|name| is_secret_name(name)), None);
    }

    #[test]
    fn urls_lose_their_secrets_and_nothing_else() {
        for (text, clean) in [
            ("http://u:canary@a.test/@me?q=1", "http://a.test/@me?q=1"),
            ("/p?keyword=x&api%5Fkey=canary#top", "/p?keyword=x&api%5Fkey=REDACTED#top"),
            ("/p;jsessionid=canary", "/p;jsessionid=REDACTED"),
            ("/cb#access_token=canary&x=1", "/cb#access_token=REDACTED&x=1"),
            ("/in?to=%2Fp%3Ftoken%3Dcanary", "/in?to=REDACTED"),
            ("/in?to=/p?token=canary", "/in?to=/p?token=REDACTED"),
            ("</p?key=canary>; rel=\"next\"", "</p?key=REDACTED>; rel=\"next\""),
        ] {
            assert_eq!(Redacted::text(text).as_str(), clean);
        }
    }

    #[test]
    fn a_request_restores_only_its_own_secrets() {
        let url = Url::parse("http://a.test/?key=mine").unwrap();
        let restored = restore("/2?key=REDACTED&token=REDACTED", &url);
        assert_eq!(restored, "/2?key=mine&token=REDACTED");
        assert!(lacks_secret(&restored) && !lacks_secret("/REDACTED?key=mine"));
    }
}

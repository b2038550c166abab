//! Which of a request's plain headers may choose its answer, and so are part of its key.
//!
//! Sites seldom name in `Vary` a header of their own that picks an account or a page. So every header
//! counts, but for the few that are known to be about something else.

use http::{HeaderMap, HeaderName, HeaderValue, header};

use crate::is_secret_header;
use crate::secret::words;

/// Whether a header is in the key of every entry, also of one that 0.1.0 stored.
pub(super) fn always_counts(name: &HeaderName) -> bool {
    is_secret_header(name) || [header::RANGE, header::HOST].contains(name)
}

/// The further ones among a hop's `headers` that count. `own` are those that the caller has set on
/// this very request.
pub(crate) fn choosing(headers: &HeaderMap, own: Option<&HeaderMap>) -> Vec<HeaderName> {
    use header::*;
    let chooses = |name: &HeaderName, value| match *name {
        ACCEPT => !takes_any_page(value),
        FROM | REFERER | USER_AGENT => own.is_some_and(|own| own.contains_key(name)),
        ACCEPT_ENCODING | CACHE_CONTROL | CONNECTION | CONTENT_LENGTH | EXPECT | PRAGMA | TE => {
            false
        }
        _ => !(name.as_str().starts_with("if-") || is_for_tracing(name) || always_counts(name)),
    };
    let counts = |name: &&HeaderName| headers.get_all(*name).iter().any(|it| chooses(name, it));
    headers.keys().filter(counts).cloned().collect()
}

/// Whether an `Accept` is one of a caller without a wish, of a crawl or of a browser's tab.
fn takes_any_page(accept: &HeaderValue) -> bool {
    let Ok(accept) = accept.to_str() else { return false };
    accept.contains("*/*") && (accept.starts_with("text/html,") || !accept.contains(','))
}

/// Whether a header only labels its request for the server's log. It differs each time.
fn is_for_tracing(name: &HeaderName) -> bool {
    let words = Vec::from_iter(words(name.as_str()));
    matches!(
        words[..],
        [.., "request" | "req" | "correlation" | "trace", "id" | "num"]
            | ["traceparent" | "tracestate" | "baggage"]
            | ["sentry", "trace"]
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::header::headers;

    fn counts(line: &str, is_own: bool) -> bool {
        let headers = headers(&[line]);
        !choosing(&headers, is_own.then_some(&headers)).is_empty()
    }

    #[test]
    fn a_header_counts_unless_it_is_known_to_be_about_something_else() {
        for line in ["x-tenant: 4", "accept-language: de", "accept: text/csv, */*", "order-id: 7"] {
            assert!(counts(line, false), "{line}");
        }
        let page = "accept: text/html,*/*;q=0.8";
        for line in ["accept: */*", page, "pragma: no-cache", "if-match: *", "x-request-id: 7"] {
            assert!(!counts(line, true), "{line}");
        }
        assert_eq!([false, true].map(|is_own| counts("referer: /", is_own)), [false, true]);
    }
}

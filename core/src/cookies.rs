//! The place for a cookie jar. Jars read the clock, so they live outside the core.

use http::{HeaderMap, HeaderValue};
use url::Url;

use crate::RequestId;

/// Keeps cookies between requests. The door consults it afresh for each hop, but never for
/// robots.txt. Its methods must not block.
pub trait CookieJar: Send {
    /// The `Cookie` header for a request to `url`.
    fn header(&mut self, url: &Url) -> Option<HeaderValue>;

    /// Takes in the `Set-Cookie` headers of a response from `url`. They apply at once. If `undo`
    /// names a request, remember what they replaced until it is settled.
    fn store(&mut self, url: &Url, headers: &HeaderMap, undo: Option<RequestId>);

    /// Forgets what was remembered for `request`, after putting it back if `restore` is set.
    fn settle(&mut self, request: RequestId, restore: bool);
}

//! A request that the browser has paused: whether it is wanted, what the door is asked for, and
//! what the browser is told. Pure.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use politeness::render::{Role, Subrequest, is_needless};
use politeness::{Failure, FailureKind, Request, Response, parse_header, parse_url};
use serde::Deserialize;
use serde_json::{Value, json};

/// The event `Fetch.requestPaused`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Paused {
    pub request_id: String,
    pub frame_id: String,
    /// The request whose redirect led to this one.
    redirected_request_id: Option<String>,
    resource_type: String,
    request: Wish,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Wish {
    url: String,
    method: String,
    headers: BTreeMap<String, String>,
    post_data_entries: Vec<Part>,
}

#[derive(Debug, Deserialize, Hash)]
struct Part {
    /// In base64. A file or a stream has none.
    bytes: Option<String>,
}

impl Paused {
    pub fn url(&self) -> &str {
        &self.request.url
    }

    pub fn is_document(&self) -> bool {
        self.resource_type == "Document"
    }

    /// The browser's name for the type of resource.
    pub fn kind(&self) -> &str {
        &self.resource_type
    }

    /// Whether a script made it, to read the answer.
    pub fn is_data(&self) -> bool {
        matches!(self.kind(), "XHR" | "Fetch")
    }

    /// Images, fonts, media and the like have none.
    fn role(&self) -> Option<Role> {
        match self.kind() {
            "Document" => Some(Role::Document),
            // `Other` is a worker's script.
            "XHR" | "Fetch" | "Script" | "Preflight" | "Other" => Some(Role::Content),
            "Stylesheet" => Some(Role::Trimming),
            _ => None,
        }
    }

    pub fn subrequest(&self) -> Subrequest<'_> {
        let role = self.role().unwrap_or(Role::Trimming);
        let redirected_from = self.redirected_request_id.as_deref();
        Subrequest { id: &self.request_id, frame: &self.frame_id, redirected_from, role }
    }

    /// Whether one answer serves every page that asks the same.
    pub fn is_shared(&self) -> bool {
        self.request.method == "GET" && matches!(self.kind(), "Script" | "Stylesheet" | "Other")
    }

    /// Whether the page's content can do without it.
    pub fn is_skipped(&self) -> bool {
        self.role().is_none() || is_needless(|name| self.header(name))
    }

    pub fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        let Wish { url, method, post_data_entries, .. } = &self.request;
        (url, method, post_data_entries, self.header("range")).hash(&mut hasher);
        hasher.finish()
    }

    /// The request as the browser would send it.
    pub fn request(&self) -> Result<Request, Failure> {
        let invalid = |message| Failure::new(FailureKind::InvalidRequest, message);
        let method =
            Method::try_from(&*self.request.method).map_err(|_| invalid("not a method"))?;
        let mut request = Request::new(method, parse_url(&self.request.url)?);
        for (name, value) in &self.request.headers {
            let (name, value) = parse_header(name, value)?;
            request.headers.try_append(name, value).map_err(|_| invalid("too many headers"))?;
        }
        let parts = self.request.post_data_entries.iter();
        let parts = parts.map(|part| BASE64.decode(part.bytes.as_ref()?).ok());
        let parts: Option<Vec<_>> = parts.collect();
        request.body =
            parts.ok_or_else(|| invalid("the body is a file or a stream"))?.concat().into();
        Ok(request)
    }

    /// If this is a CORS preflight, an answer that agrees to it. The cache keeps no preflights, and
    /// offline the request that follows cannot act; its own answer still decides who may read it.
    pub fn offline_consent(&self) -> Option<Response> {
        let method = self.header("access-control-request-method")?;
        let names = self.header("access-control-request-headers").unwrap_or_default();
        let headers = [
            (header::ACCESS_CONTROL_ALLOW_ORIGIN, self.header("origin")?),
            (header::ACCESS_CONTROL_ALLOW_METHODS, method),
            (header::ACCESS_CONTROL_ALLOW_HEADERS, names),
            (header::ACCESS_CONTROL_ALLOW_CREDENTIALS, "true"),
        ];
        let headers = headers.into_iter().map(|(name, value)| Some((name, value.parse().ok()?)));
        let (url, headers) = (parse_url(self.url()).ok()?, headers.collect::<Option<_>>()?);
        Some(Response::new(url, StatusCode::NO_CONTENT, headers, Default::default()))
    }

    /// The parameters of `Fetch.fulfillRequest`.
    pub fn fulfilment(&self, response: &Response, cookies: &[HeaderValue]) -> Value {
        let mut body = json!({
            "requestId": self.request_id,
            "responseCode": response.status.as_u16(),
            "responsePhrase": response.status.canonical_reason().unwrap_or("Unknown"),
            "binaryResponseHeaders": BASE64.encode(head(&response.headers, cookies)),
        });
        body["body"] = BASE64.encode(&response.unpacked().body).into();
        body
    }

    /// The parameters of `Fetch.failRequest`. A tab whose navigation is aborted keeps its page.
    pub fn refusal(&self) -> Value {
        let reason = if self.is_document() { "Aborted" } else { "BlockedByClient" };
        json!({"requestId": self.request_id, "errorReason": reason})
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.request.headers.iter();
        headers.find(|(other, _)| other.eq_ignore_ascii_case(name)).map(|(_, value)| &**value)
    }
}

/// Header lines between zero bytes, without those about the wire or about saving the body.
fn head(headers: &HeaderMap, cookies: &[HeaderValue]) -> Vec<u8> {
    use header::*;
    let spent = [CONTENT_DISPOSITION, CONTENT_ENCODING, CONTENT_LENGTH, TRANSFER_ENCODING];
    let headers = headers.iter().filter(|(name, _)| !spent.contains(name));
    let lines = headers.map(|(name, value)| (name.as_str(), value));
    let lines = lines.chain(cookies.iter().map(|cookie| ("set-cookie", cookie)));
    let lines = lines.map(|(name, value)| [name.as_bytes(), b": ", value.as_bytes()].concat());
    lines.collect::<Vec<_>>().join(&0)
}

#[cfg(test)]
impl Paused {
    pub fn of(kind: &str, url: &str, headers: Value) -> Self {
        let request = json!({"url": url, "method": "GET", "headers": headers});
        let event =
            json!({"requestId": url, "frameId": "top", "resourceType": kind, "request": request});
        serde_json::from_value(event).unwrap()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const URL: &str = "https://example.org/a";

    #[test]
    fn only_what_can_change_the_content_is_fetched() {
        for kind in ["Image", "Media", "Font", "Ping", "Prefetch", "Manifest", "SomethingNew"] {
            assert!(Paused::of(kind, URL, json!({})).is_skipped(), "{kind}");
        }
        for headers in [
            json!({"Accept": "image/avif,*/*"}),
            json!({"Accept": "text/event-stream"}),
            json!({"Service-Worker": "script"}),
            json!({"Sec-Purpose": "prefetch"}),
        ] {
            assert!(Paused::of("Other", URL, headers).is_skipped());
        }
        assert!(
            !Paused::of("Document", URL, json!({"Accept": "text/html,image/avif"})).is_skipped()
        );
    }

    #[test]
    fn only_the_web_is_fetched() {
        assert!(Paused::of("XHR", "file:///page.html", json!({})).request().is_err());
    }
}

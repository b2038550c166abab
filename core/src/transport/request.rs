//! Requests as bytes.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::header::{
    ACCEPT_ENCODING, CONNECTION, CONTENT_LENGTH, HOST, PROXY_AUTHORIZATION, RANGE,
    TRANSFER_ENCODING, USER_AGENT,
};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use url::Position;

use super::response::tokens;
use crate::{Outgoing, Proxy, ProxyKind, Reuse, Spellings, Upload};

/// A body up to this size is copied behind the head, so that one packet can carry both.
const SMALL_BODY: usize = 16 * 1024;
/// Covers the fixed text of a head: the version, and the names and values that we add.
const OWN_TEXT: usize = 160;

const CODINGS: &str = "gzip, deflate, br, zstd";

pub(super) struct Encoded {
    /// The head, and a small body.
    pub first: Bytes,
    /// A large body.
    pub rest: Option<Bytes>,
    /// Whether it tells the server that the connection ends with this exchange.
    pub closes: bool,
}

pub(super) fn encode(request: &Outgoing) -> Encoded {
    let Outgoing { method, url, headers, spellings, body, .. } = request;
    let proxy = forwarding_proxy(request);
    let is_small = body.len() <= SMALL_BODY;
    let fields: usize = headers.iter().map(|(name, v)| name.as_str().len() + v.len() + 4).sum();
    let authority = &url[Position::BeforeHost..Position::AfterPort];
    let text = OWN_TEXT + url.as_str().len() + authority.len() + fields;
    let mut out = Vec::with_capacity(text + if is_small { body.len() } else { 0 });

    let origin = if proxy.is_some() { &url[..Position::BeforePath] } else { "" };
    for part in [method.as_str(), " ", origin, &request.target(), " HTTP/1.1\r\n"] {
        out.extend_from_slice(part.as_bytes());
    }
    match headers.get(HOST) {
        Some(host) => field(&mut out, spellings, &HOST, host.as_bytes()),
        None => line(&mut out, "Host", authority.as_bytes()),
    }

    let mut own_codings = Some(CODINGS);
    // Some proxies read only a connection's first request, and pass the rest to the site as they
    // are, with the proxy's password.
    let once = request.reuse == Reuse::Never || proxy.is_some_and(|via| via.credentials.is_some());
    let mut closes = once;
    for (name, value) in headers.iter() {
        match *name {
            HOST | CONTENT_LENGTH | TRANSFER_ENCODING => continue,
            PROXY_AUTHORIZATION if proxy.is_none_or(|proxy| proxy.credentials.is_some()) => {
                continue;
            }
            CONNECTION if once => continue,
            CONNECTION => closes |= says_close(value),
            ACCEPT_ENCODING | RANGE => own_codings = usual_codings(headers),
            _ => {}
        }
        field(&mut out, spellings, name, value.as_bytes());
    }
    if let Some(codings) = own_codings {
        line(&mut out, "Accept-Encoding", codings.as_bytes());
    }
    if once {
        line(&mut out, "Connection", b"close");
    }
    if let Some(proxy) = proxy {
        authorize(&mut out, proxy);
    }
    if let Some(length) = stated_length(request) {
        line(&mut out, "Content-Length", length.to_string().as_bytes());
    } else if request.upload.is_some() {
        line(&mut out, "Transfer-Encoding", b"chunked");
    }
    out.extend_from_slice(b"\r\n");
    if is_small {
        out.extend_from_slice(body);
    }
    // `Bytes` takes over a full vector as it is, but allocates again for one with room to spare.
    let length = out.len();
    out.resize(out.capacity(), 0);
    let mut first = Bytes::from(out);
    first.truncate(length);
    Encoded { first, rest: (!is_small).then(|| body.clone()), closes }
}

/// The `Accept-Encoding` to add to `headers`, if they have none.
pub(super) fn usual_codings(headers: &HeaderMap) -> Option<&'static str> {
    // A piece from the middle of a compressed stream could not be decoded.
    let codings = if headers.contains_key(RANGE) { "identity" } else { CODINGS };
    (!headers.contains_key(ACCEPT_ENCODING)).then_some(codings)
}

/// The `Content-Length` to send.
pub(super) fn stated_length(request: &Outgoing) -> Option<u64> {
    let expects_body = matches!(request.method, Method::POST | Method::PUT | Method::PATCH);
    match request.upload {
        Some(upload) => upload.length(),
        None => (expects_body || !request.body.is_empty()).then_some(request.body.len() as u64),
    }
}

pub(super) fn says_close(connection: &HeaderValue) -> bool {
    tokens(connection.as_bytes()).any(|token| token.eq_ignore_ascii_case(b"close"))
}

/// A piece of an upload, as a chunk unless the head has told the length. An empty one is the last.
pub(super) fn encode_piece(request: &Outgoing, piece: Bytes) -> impl Iterator<Item = Bytes> {
    let parts = match request.upload.and_then(Upload::length) {
        Some(_) => [Bytes::new(), piece, Bytes::new()],
        None => chunk(piece),
    };
    parts.into_iter().filter(|part| !part.is_empty())
}

pub(crate) fn chunk(data: Bytes) -> [Bytes; 3] {
    [format!("{:x}\r\n", data.len()).into(), data, Bytes::from_static(b"\r\n")]
}

/// The `CONNECT` that asks `proxy` for a tunnel to the origin of `request`.
pub(super) fn encode_connect(request: &Outgoing, proxy: &Proxy) -> Bytes {
    let host = &request.url[Position::BeforeHost..Position::AfterHost];
    let spellings = &request.spellings;
    let target = format!("{host}:{}", port(request));
    let mut out = format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n").into_bytes();
    if let Some(agent) = request.headers.get(USER_AGENT) {
        field(&mut out, spellings, &USER_AGENT, agent.as_bytes());
    }
    match request.headers.get(PROXY_AUTHORIZATION) {
        Some(given) if proxy.credentials.is_none() => {
            field(&mut out, spellings, &PROXY_AUTHORIZATION, given.as_bytes());
        }
        _ => authorize(&mut out, proxy),
    }
    out.extend_from_slice(b"\r\n");
    out.into()
}

/// The proxy that reads the request and passes it on, as opposed to one that gives a tunnel.
pub(super) fn forwarding_proxy(request: &Outgoing) -> Option<&Proxy> {
    request.proxy.as_deref().filter(|proxy| proxy.kind == ProxyKind::Http && !is_https(request))
}

pub(super) fn is_https(request: &Outgoing) -> bool {
    request.url.scheme() == "https"
}

pub(super) fn port(request: &Outgoing) -> u16 {
    request.url.port_or_known_default().unwrap_or_default()
}

fn authorize(out: &mut Vec<u8>, proxy: &Proxy) {
    if let Some(login) = &proxy.credentials {
        let pair = BASE64_STANDARD.encode(format!("{}:{}", login.user, login.password));
        line(out, "Proxy-Authorization", format!("Basic {pair}").as_bytes());
    }
}

pub(crate) fn field(out: &mut Vec<u8>, spellings: &Spellings, name: &HeaderName, value: &[u8]) {
    spellings.write(name, out);
    line(out, "", value);
}

fn line(out: &mut Vec<u8>, name: &str, value: &[u8]) {
    for part in [name.as_bytes(), b": ", value, b"\r\n"] {
        out.extend_from_slice(part);
    }
}

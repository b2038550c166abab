//! A request's head as HTTP/2 wants it (RFC 9113, section 8).

use http::header::{
    ACCEPT_ENCODING, CONNECTION, CONTENT_LENGTH, HOST, PROXY_AUTHORIZATION, TE, TRANSFER_ENCODING,
    UPGRADE,
};
use http::uri::{Authority, Scheme};
use http::{HeaderMap, HeaderValue, Request, Uri};
use url::Position;

use crate::transport::request::{says_close, stated_length, usual_codings};
use crate::{Outgoing, Reuse};

/// A little under what [`Uri`] holds.
const LONGEST_URL: usize = 65_000;

/// Whether it can be said in HTTP/2.
pub(in crate::transport) fn fits(request: &Outgoing) -> bool {
    let is_authority = |host: &HeaderValue| Authority::try_from(host.as_bytes()).is_ok();
    request.url.as_str().len() <= LONGEST_URL && request.headers.get(HOST).is_none_or(is_authority)
}

/// Whether its connection is to end with it.
pub(super) fn closes(request: &Outgoing) -> bool {
    request.reuse == Reuse::Never || request.headers.get_all(CONNECTION).iter().any(says_close)
}

pub(super) fn head(request: &Outgoing) -> Option<Request<()>> {
    let url = &request.url;
    let mut authority = url[Position::BeforeHost..Position::AfterPort].as_bytes();
    let mut headers = HeaderMap::try_with_capacity(request.headers.len() + 2).ok()?;
    for (name, value) in request.headers.iter() {
        match *name {
            HOST => authority = value.as_bytes(),
            // The rest belong to a connection, or to the proxy whose tunnel this is.
            CONTENT_LENGTH | TRANSFER_ENCODING | CONNECTION | UPGRADE | PROXY_AUTHORIZATION => {}
            TE if value != "trailers" => {}
            _ if matches!(name.as_str(), "keep-alive" | "proxy-connection") => {}
            _ => _ = headers.append(name, value.clone()),
        }
    }
    if let Some(codings) = usual_codings(&request.headers) {
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static(codings));
    }
    if let Some(length) = stated_length(request) {
        headers.insert(CONTENT_LENGTH, length.into());
    }
    let target = &*request.target();
    let uri = Uri::builder().scheme(Scheme::HTTPS).authority(authority).path_and_query(target);
    let mut head = Request::new(());
    (*head.method_mut(), *head.uri_mut()) = (request.method.clone(), uri.build().ok()?);
    *head.headers_mut() = headers;
    Some(head)
}

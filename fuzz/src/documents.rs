//! The crawl's readers: HTML, style sheets, sitemaps and feeds.

use bytes::Bytes;
use http::StatusCode;
use politeness::Response;
use politeness::crawl::Page;
use url::Url;

use crate::{config, header_lines};

/// Header lines, a blank line and a body. Every link that is found is one that the door can be
/// given. Returns whether there is any.
pub fn documents(data: &[u8]) -> bool {
    let (headers, body) = header_lines(data);
    let url = Url::parse("https://a.test/folder/page?q=1").unwrap();
    let response = Response::new(url, StatusCode::OK, headers, Bytes::copy_from_slice(body));
    let page = Page::read(&response, &config().robots_agent);
    let links = page.links(&response.url).inspect(|(_, link)| {
        assert!(matches!(link.scheme(), "http" | "https") && link.has_host(), "{link}");
    });
    links.count() > 0
}

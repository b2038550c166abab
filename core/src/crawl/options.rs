//! What a crawl takes in, and where it ends.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use regex::Regex;
use url::Url;

/// The settings of a crawl. The default follows every link on the start URLs' hosts.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// More hosts to crawl, spelt as [`site_name`](crate::site_name) gives them. The
    /// [`mirrors`](crate::Config::mirrors) of a host in scope are in scope too.
    pub hosts: Vec<String>,
    /// If there are any, a link must match one.
    pub include: Vec<Regex>,
    /// A link must match none.
    pub exclude: Vec<Regex>,
    /// Whether pages on a start URL's host must be in or below its folder.
    pub no_parent: bool,
    /// The caller's own test, which a link must pass too.
    pub filter: Option<Filter>,
    /// Whether to read the sitemaps that robots.txt names.
    pub sitemaps: bool,
    /// Whether to fetch what pages show and use, on any host.
    pub assets: bool,
    /// Whether to follow what is marked `nofollow`, on a page or a link.
    pub follow_nofollow: bool,
    /// Whether requests carry a login that the door's [`Config`](crate::Config) does not show, as in a
    /// cookie jar. With a login, links that log out or are marked `rel=nofollow` are skipped.
    pub logged_in: bool,
    /// The names of query parameters that make no other page.
    pub drop_params: Vec<String>,
    /// If there are any, only pages whose URLs match one are delivered. All are followed, and all
    /// are in an archive.
    pub save: Vec<Regex>,
    /// Whether to remember the links that are not followed, for [`Crawl::skipped`](super::Crawl::skipped).
    pub list_skipped: bool,
    /// Whether notes keep each page's text, so that a later crawl can tell a change from
    /// [markup](super::Change::Markup), and a later run what is new. A job turns it on.
    pub keep_text: bool,
    /// Text, or part of a link, that is no [`Change`](super::Change).
    pub ignore: Vec<Regex>,
    /// The most links between a start URL and a page.
    pub max_depth: Option<u32>,
    /// The most pages to fetch in this run.
    pub max_pages: Option<u64>,
    /// The time for each site in this run.
    pub max_time: Option<Duration>,
    /// How many URLs of one shape in a row may bring nothing new before that shape is left. `None`
    /// turns off all defences against endless sites. Default 12.
    pub trap_limit: Option<u32>,
    /// Deliver only pages with a `Last-Modified` of this time or later.
    pub modified_since: Option<SystemTime>,
    /// Whether to mark pages whose content an earlier page had.
    pub dedupe: bool,
    /// Whether to ask again for pages that failed in an earlier run with the same notes.
    pub retry_failed: bool,
    /// Whether to ask again for a body that is too large for memory, with
    /// [`Delivery::File`](crate::Delivery::File). The caller then saves it, and it is not read.
    pub save_large: bool,
    /// Whether this is one of several workers; see [`Handover`](super::Handover).
    pub split: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            hosts: Vec::new(),
            include: Vec::new(),
            exclude: Vec::new(),
            no_parent: false,
            filter: None,
            sitemaps: false,
            assets: false,
            follow_nofollow: false,
            logged_in: false,
            drop_params: Vec::new(),
            save: Vec::new(),
            list_skipped: false,
            keep_text: false,
            ignore: Vec::new(),
            max_depth: None,
            max_pages: None,
            max_time: None,
            trap_limit: Some(12),
            modified_since: None,
            dedupe: false,
            retry_failed: false,
            save_large: false,
            split: false,
        }
    }
}

/// A test of URLs. It may be asked about one URL once or many times, so its answer must not change.
#[derive(Clone)]
pub struct Filter(pub(super) Arc<dyn Fn(&Url) -> bool + Send + Sync>);

impl Filter {
    /// A filter that passes the URLs for which `test` is true.
    pub fn new(test: impl Fn(&Url) -> bool + Send + Sync + 'static) -> Self {
        Self(Arc::new(test))
    }
}

impl fmt::Debug for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Filter(..)")
    }
}

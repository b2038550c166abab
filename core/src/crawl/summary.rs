//! What a crawl found, and what it left out.

use serde::Serialize;

/// Why a URL that was found is not fetched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Skip {
    /// It is on another host, or the patterns or filter rule it out.
    Scope,
    /// It is past [`Options::max_depth`](super::Options::max_depth).
    Depth,
    /// robots.txt forbids it.
    Robots,
    /// A public server pointed at a private address.
    Private,
    /// A segment of its path occurs over [`MAX_REPEATS`](super::MAX_REPEATS) times.
    Repeats,
    /// Its part of the site has spent its [`trap_limit`](super::Options::trap_limit).
    Variants,
    /// It is past [`MAX_DEPTH`](super::MAX_DEPTH).
    Endless,
    /// The caller took it off the queue.
    Removed,
}

/// A budget that ended a crawl, or a site of it, with work left.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Budget {
    /// [`Options::max_pages`](super::Options::max_pages).
    Pages,
    /// [`Options::max_time`](super::Options::max_time).
    Time,
}

/// The state of a crawl, in unique URLs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// All that were found, fetched or not.
    pub unique: u64,
    /// Those that ended in this run, with a response or a failure.
    pub fetched: u64,
    /// Of these, the ones that [`modified_since`](super::Options::modified_since) held back.
    pub withheld: u64,
    /// Those still to be fetched.
    pub left: u64,
    /// The budget that they are left for, if it is one of the crawl's own.
    pub budget: Option<Budget>,
    /// Those that will not be fetched, by reason.
    pub skipped: std::collections::BTreeMap<Skip, u64>,
}

//! The cache: a store for replay, and in [`Mode::Fresh`] a private cache by RFC 9111.
//!
//! The door decides what is read and written, through [`Action`](crate::Action)s. A
//! [`CacheStore`] only keeps the entries.

pub(crate) mod choice;
pub(crate) mod decision;
pub(crate) mod freshness;
mod memory;
pub(crate) mod scope;
mod seal;
pub(crate) mod stored;

use std::fmt;
use std::time::SystemTime;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, Method, StatusCode};
use serde::{Deserialize, Serialize};

pub use memory::MemoryCache;

use crate::Reach;

/// How a request uses the cache. Only [`Fresh`](Self::Fresh) heeds `Cache-Control`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// Neither read nor written.
    #[default]
    Off,
    /// Answer from it if possible; otherwise ask, and store the answer.
    Use,
    /// Always ask, and store the answer.
    Refresh,
    /// Ask with the stored validators, and store the answer.
    Revalidate,
    /// Never ask.
    Only,
    /// Answer from it while the server says that the entry is fresh; then ask with the stored
    /// validators. Store what the server allows.
    Fresh,
}

/// A SHA-256 digest of a request, or of the headers that select a variant. It displays as hex.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(pub [u8; 32]);

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Key({self})")
    }
}

/// One stored response: a success, or a redirect that led to one. It shows no secret.
///
/// [`Mode::Fresh`] also stores [errors](Self::SCOPE) and [notes](Self::NOTE).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Covers the request's method, URL, body, credentials, the cookies of its login, and the
    /// headers that may choose its answer.
    pub key: Key,
    /// Covers the request headers that `Vary` names. Variants of one key stand side by side.
    pub variant: Key,
    /// The request's method, for listings.
    pub method: Method,
    /// The request's URL, redacted, for listings.
    pub url: String,
    /// When the response was asked for, or last revalidated. It shows no later change.
    pub stored: SystemTime,
    /// The status.
    pub status: StatusCode,
    /// The headers, redacted, with [`SEALED`](Self::SEALED) if that took anything from them.
    pub headers: HeaderMap,
    /// The decoded body.
    pub body: Bytes,
    /// [`Reach::Anywhere`] if it came from a private address.
    pub reach: Reach,
    /// For a redirect whose `Location` lost a secret that is not sealed, the key of the next hop.
    pub next: Option<Key>,
}

impl Entry {
    /// The header that holds what was redacted from the others, encrypted so that only the same
    /// request can read it.
    pub const SEALED: HeaderName = HeaderName::from_static("polite-sealed");
    /// The header of every entry but those of 0.1.0, whose keys cover no plain header.
    pub const KEYED: HeaderName = HeaderName::from_static("polite-keyed");
    /// The header that says, in digests, which cookies the request earned and which the page may
    /// depend on.
    pub const COOKIES: HeaderName = HeaderName::from_static("polite-cookies");
    /// The header of an entry whose server's certificate was [not checked](crate::Settings::insecure).
    /// It answers only requests that check none, and replaces no entry without this.
    pub const INSECURE: HeaderName = HeaderName::from_static("polite-insecure");
    /// The header of an entry that only [`Mode::Fresh`] uses: an error, a range, or the answer to a
    /// HEAD. It replaces no entry without this.
    pub const SCOPE: HeaderName = HeaderName::from_static("polite-scope");
    /// The [`variant`](Self::variant) of an entry that is no response, but notes when an unsafe
    /// request last changed its URL.
    pub const NOTE: Key = Key([0; 32]);
}

/// Why a store could not read or write. A failed read is a miss and a warning.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

/// Keeps [`Entry`]s. Drivers call it off their event loop, so it may block.
pub trait CacheStore: Send {
    /// Every variant under `key`, the last written first.
    ///
    /// # Errors
    /// If the store cannot be read, or the entry is damaged.
    fn read(&mut self, key: Key) -> Result<Vec<Entry>, Error>;

    /// [`read`](Self::read) for each key, for a store that can do several at less cost.
    fn read_many(&mut self, keys: &[Key]) -> Vec<Result<Vec<Entry>, Error>> {
        keys.iter().map(|&key| self.read(key)).collect()
    }

    /// Stores `entries` in order, each replacing the one with the same key and variant.
    ///
    /// # Errors
    /// If the store cannot be written.
    fn write(&mut self, entries: &[Entry]) -> Result<(), Error>;
}

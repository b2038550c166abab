//! What a list needs of its driver.

use std::path::Path;

use crate::run::{Label, Refusal, Wanted};

/// Makes requests of the entries of a list, which wait as bytes.
pub trait Reader {
    /// What the driver needs to make a request, beside the request.
    type Policy: Clone;

    /// What `entry` asks for, or `None` if these bytes were never an entry.
    fn read(&mut self, entry: &[u8]) -> Option<Result<Wanted<Self::Policy>, Refusal>>;

    /// As [`read`](Self::read), for an entry that will be read again.
    fn peek(&mut self, entry: &[u8]) -> Option<Result<Wanted<Self::Policy>, Refusal>> {
        self.read(entry)
    }

    /// The label of an entry that is a GET of its URL and no more, if that is plain without parsing it.
    /// The URL must be spelt as it parses, with no login and no fragment, and a JSON id must be a row's.
    fn glance(&mut self, _entry: &[u8]) -> Option<Label> {
        None
    }

    /// As [`read`](Self::read), for an entry that is about to be stored for other workers. It may be
    /// refused for holding a secret.
    fn read_to_share(&mut self, entry: &[u8]) -> Option<Result<Wanted<Self::Policy>, Refusal>> {
        self.read(entry)
    }

    /// Whether the working folder has something at this path.
    fn finds(&self, _path: &Path) -> bool {
        false
    }
}

/// An entry of a list, as it is offered.
#[derive(Clone, Copy, Debug)]
pub struct Listed<'a> {
    /// The site of its URL, unless it plainly has none.
    pub site: Option<&'a str>,
    /// What the [`Reader`] is to read.
    pub entry: &'a [u8],
}

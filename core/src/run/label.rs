//! What a run knows of a request, beside what the door does.

use std::path::PathBuf;

use http::Method;
use http::header::CONTENT_TYPE;
use serde::Serialize;
use url::Position;

use super::Key;
use crate::{Failure, FailureKind, Redacted, Request};

/// What ties a record to its input.
#[derive(Clone, Debug, Default)]
pub struct Label {
    /// The input's name for it.
    pub id: Id,
    /// The URL as it was given.
    pub url: String,
    /// The method.
    pub method: Method,
    /// Whether it has a body, headers, a path or options of its own.
    pub has_extras: bool,
    /// The entry's other columns or keys, as the text of a JSON object.
    pub row: Option<Box<str>>,
}

/// The input's name for a request.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Id {
    /// It has none.
    #[default]
    None,
    /// Its number in the input.
    Line(u64),
    /// The input's own, as JSON text, so that it comes back exactly as it went in.
    Json(Box<str>),
}

/// Input that is no request, with what its record needs.
pub type Refusal = Box<(Label, Failure)>;

/// What an item of a list asks for. `P` is whatever else the driver needs to make the request.
#[derive(Clone, Debug)]
pub struct Wanted<P> {
    /// The request.
    pub request: Request,
    /// What its record says of the input.
    pub label: Label,
    /// The file that it names for its body.
    pub path: Option<PathBuf>,
    /// Comes back in [`Start::policy`](super::Start::policy).
    pub policy: P,
    /// Whether it is a row of a table, whose id only names it.
    pub is_row: bool,
    /// Whether another entry may ask for the same. It is then made once even without a job, if the
    /// journal [keeps entries](super::Journal::keeps_entries).
    pub is_repeated: bool,
}

impl<P> Wanted<P> {
    /// An entry that is no row of a table, and names no file.
    pub fn new(request: Request, label: Label, policy: P) -> Self {
        Self { request, label, path: None, policy, is_row: false, is_repeated: false }
    }

    /// What a job knows it by: what it asks for, its own path and, unless it is a row, its own id. Its
    /// line, its settings and the run's headers are no part of that, nor is a password.
    ///
    /// A job of the [first format](super::Journal::has_first_format) knows a row by its id, and not by
    /// its path.
    pub fn key(&self, in_first_format: bool) -> Key {
        let Self { request, label, path, is_row, .. } = self;
        let id = match &label.id {
            Id::Json(id) if in_first_format || !is_row => id,
            _ => "",
        };
        let path = path.as_ref().filter(|_| !(in_first_format && *is_row));
        let path = path.as_ref().map_or(&[][..], |path| path.as_os_str().as_encoded_bytes());
        Key::of_request(request, id, path)
    }
}

impl Key {
    pub(super) fn of_request(request: &Request, id: &str, path: &[u8]) -> Self {
        let url = &request.url;
        let user = request.credentials.as_ref().map_or(url.username(), |login| &login.user);
        let place = &url[Position::BeforeHost..Position::AfterQuery];
        let texts = [request.method.as_str(), url.scheme(), user, place, id].map(str::as_bytes);
        // Whether a request has a type of its own depends on the run's headers.
        let mut headers =
            Vec::from_iter(request.headers.iter().filter(|own| own.0 != CONTENT_TYPE));
        headers.sort_by_key(|(name, _)| name.as_str());
        let headers =
            headers.into_iter().flat_map(|(name, value)| [name.as_ref(), value.as_bytes()]);
        Self::of(texts.into_iter().chain([path, &request.body]).chain(headers))
    }

    /// The same for the `url` of a [glance](super::Reader::glance).
    pub(super) fn of_get(url: &str) -> Self {
        let (scheme, place) = url.split_at(url.bytes().position(|it| it == b':').unwrap_or(0));
        let place = place.strip_prefix("://").unwrap_or(place);
        Self::of(["GET", scheme, "", place, "", "", ""].map(str::as_bytes))
    }
}

/// What the driver made of a response.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Saved {
    /// The file that has its body.
    pub path: Option<PathBuf>,
    /// The record of the archive that has it.
    pub warc_record_id: Option<String>,
    /// What it asked for and did not get, if it was rendered.
    pub missing: Vec<Missing>,
}

/// A request of a rendered page that failed.
#[derive(Clone, Debug, Serialize)]
pub struct Missing {
    /// What was asked for.
    pub url: Redacted,
    /// The kind of failure.
    pub kind: FailureKind,
    /// Its cause.
    pub message: String,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_glance_gives_the_key_that_reading_gives() {
        let url = "https://a.test:8443/b://c?d=1";
        let wanted = Wanted::new(Request::get(url).unwrap(), Label::default(), ());
        assert_eq!(Key::of_get(url), wanted.key(false));
    }
}

//! Where a run's bodies go: into files, an archive, records or a stream.

mod archive;
mod earlier;
mod file;
mod records;
mod skipped;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use http::Method;
use politeness::crawl::Document;
use politeness::run::{Need, Saved};
use politeness::{Delivery, Failure, FailureKind, Outcome, Request, Response, Sink};
use politeness_stores::download::{Unsynced, name_for, path_inside};

pub use self::archive::Archive;
use self::archive::Captures;
pub use self::earlier::OpenJob;
use self::file::{Download, bad_path, failure_of};
pub use self::skipped::SkippedFile;

/// The places for a run's bodies. With none, they are in the responses and the records.
#[derive(Default)]
pub struct Output {
    /// For a file of each.
    pub folder: Option<PathBuf>,
    pub archive: Option<Archive>,
    /// For the links that a crawl does not follow.
    pub skipped: Option<SkippedFile>,
    /// The place of the run's only body, which then needs no record.
    pub only: Option<OnlyBody>,
    /// Whether a body that has no other place is dropped.
    pub no_body: bool,
    /// Whether the body of an error is wanted.
    pub error_bodies: bool,
    /// Where saved files are noted, if they must outlast a power cut.
    pub unsynced: Option<Unsynced>,
}

pub enum OnlyBody {
    File(PathBuf),
    Stream(Box<dyn Write + Send>),
}

/// One request's body, on its way.
#[derive(Default)]
pub struct Destination {
    place: Place,
    captures: Captures,
    /// Why it cannot be saved.
    spoilt: Option<Box<Failure>>,
}

impl Destination {
    /// Whether it is a file or a stream. If not, it is as good as the default one.
    pub fn is_somewhere(&self) -> bool {
        !matches!(self.place, Place::None)
    }
}

#[derive(Default)]
enum Place {
    /// It stays in the response, or is dropped.
    #[default]
    None,
    Stream,
    File(Box<Download>),
}

impl Output {
    /// Chooses where the body of `request` goes, and sets its delivery to fit.
    pub fn destination(
        &self,
        request: &mut Request,
        own_path: Option<&Path>,
        need: Need,
    ) -> Result<Destination, Failure> {
        request.asks.exchanges |= self.archive.is_some();
        let held = need != Need::Nothing || self.archive.is_some();
        let (path, is_ours) = match (&self.only, own_path, &self.folder) {
            _ if need == Need::ReadFirst => return Ok(Destination::default()),
            (Some(OnlyBody::File(file)), _, folder) => {
                (folder.as_ref().map_or_else(|| file.clone(), |folder| folder.join(file)), false)
            }
            (_, Some(path), folder) => {
                let folder = folder.as_deref().unwrap_or(Path::new(""));
                (path_inside(folder, path).map_err(bad_path)?, false)
            }
            (_, None, Some(folder)) => (folder.join(name_for(request)), true),
            (only, None, None) => {
                let (place, delivery) = match only {
                    _ if self.no_body => (Place::None, Delivery::Discard),
                    Some(_) => (Place::Stream, Delivery::Stream),
                    None => (Place::None, Delivery::Memory),
                };
                // An archive has a copy of its own.
                let held = need != Need::Nothing || held && !self.no_body;
                request.delivery = if held { Delivery::Memory } else { delivery };
                request.must_store |=
                    request.delivery == Delivery::Discard && self.archive.is_none();
                return Ok(Destination { place, ..Destination::default() });
            }
        };
        let download = Download::new(path, is_ours, held, request)?;
        Ok(Destination { place: Place::File(Box::new(download)), ..Destination::default() })
    }

    /// Takes a step of a streamed body. False if that spoils it, so that its request is of no use.
    pub fn stream(&mut self, to: &mut Destination, step: Sink) -> io::Result<bool> {
        match (step, &mut to.place, &mut self.only, &mut self.archive) {
            (Sink::Exchange(exchange), _, _, Some(archive)) => {
                archive.add(&exchange, &mut to.captures)?;
            }
            (Sink::Data(bytes), Place::Stream, Some(OnlyBody::Stream(out)), _) => {
                out.write_all(&bytes)?;
            }
            (step, Place::File(download), ..) if to.spoilt.is_none() => {
                if let Err(error) = download.step(step) {
                    to.spoilt = Some(Box::new(failure_of(error)?));
                    return Ok(false);
                }
            }
            _ => {}
        }
        Ok(true)
    }

    /// Puts a body in its place, whether it was streamed or came with the outcome. If the trouble is
    /// only with this place, the outcome becomes a failure.
    pub fn save(&mut self, to: Destination, outcome: &mut Outcome) -> io::Result<Saved> {
        let Destination { place, captures, spoilt } = to;
        if let Some(failure) = spoilt {
            outcome.result = Err(*failure);
        }
        let mut saved = Saved::default();
        saved.warc_record_id = captures.record_id(outcome);
        let response = match &outcome.result {
            Ok(response) => Some(response),
            Err(failure) => self.error_body(failure).filter(|_| self.only.is_some()),
        };
        match (response, place, &mut self.only) {
            // A body that was streamed is not in the response.
            (Some(response), Place::Stream, Some(OnlyBody::Stream(out))) => {
                out.write_all(&response.body)?;
            }
            (Some(response), Place::File(download), _) => {
                match download.finish(response, outcome.result.is_err(), self.unsynced.as_ref()) {
                    Ok(path) => saved.path = Some(path).filter(|_| outcome.result.is_ok()),
                    Err(error) => outcome.result = Err(failure_of(error)?),
                }
            }
            _ => {}
        }
        Ok(saved)
    }

    /// Saves the body of a page that a crawl has read first. Says why that failed, if it did.
    pub fn save_document(&mut self, document: &mut Document) -> io::Result<Option<Failure>> {
        let Document { url, outcome, saved, .. } = document;
        // A 304 must not replace the file that an earlier crawl saved.
        let has_body = outcome.result.as_ref().is_ok_and(|it| !it.status.is_redirection());
        if !has_body || saved.path.is_some() || self.folder.is_none() {
            return Ok(None);
        }
        match self.destination(&mut Request::new(Method::GET, url.clone()), None, Need::Read) {
            Ok(destination) => saved.path = self.save(destination, outcome)?.path,
            Err(failure) => outcome.result = Err(failure),
        }
        Ok(outcome.result.as_ref().err().cloned())
    }

    /// The error's response, if its body is wanted. One that broke off has none to give.
    fn error_body<'a>(&self, failure: &'a Failure) -> Option<&'a Response> {
        use FailureKind::{Blocked, Deferred, Http, Rejected};
        let whole = matches!(failure.kind, Http | Rejected | Blocked | Deferred);
        failure.response.as_deref().filter(|_| self.error_bodies && whole)
    }
}

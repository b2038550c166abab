//! A body that goes into a file.

use std::io;
use std::path::PathBuf;

use politeness::{Delivery, Failure, FailureKind, Request, Response, Sink};
use politeness_stores::download::{FileSink, Fingerprint, Unsynced, name_by_answer};

use crate::Error;

pub(super) struct Download {
    path: PathBuf,
    sink: FileSink,
    /// Whether the body comes whole with the response, and not through [`Sink`] steps.
    held: bool,
    /// Set if the path is of our making, so that the answer has a say in its extension.
    nameless: Option<Fingerprint>,
    /// Whether the sink has all of the body, and waits only for its name.
    whole: bool,
}

impl Download {
    /// Sets the delivery of `request` to fit.
    pub fn new(
        path: PathBuf,
        is_ours: bool,
        held: bool,
        request: &mut Request,
    ) -> Result<Self, Failure> {
        let fingerprint = Fingerprint::of(request);
        let sink = FileSink::new(&path, fingerprint).map_err(bad_path)?;
        request.delivery = if held { Delivery::Memory } else { sink.delivery(is_ours) };
        let nameless = (is_ours && sink.can_start_over()).then_some(fingerprint);
        Ok(Self { path, sink, held, nameless, whole: false })
    }

    pub fn step(&mut self, step: Sink) -> io::Result<()> {
        self.whole |= self.sink.step(step)?;
        Ok(())
    }

    /// Settles the file's name, and gives it to the body. That of an error is never streamed.
    pub fn finish(
        mut self,
        response: &Response,
        is_error: bool,
        unsynced: Option<&Unsynced>,
    ) -> io::Result<PathBuf> {
        if self.held || is_error {
            self.sink.begin(0, None)?;
            self.sink.write(&response.body)?;
            self.whole = true;
        }
        let named = self.nameless.map(|it| name_by_answer(&self.path, it, response));
        if let Some(path) = named.filter(|path| *path != self.path) {
            self.sink.retarget(&path)?;
            self.path = path;
        }
        match unsynced {
            _ if !self.whole => {}
            Some(unsynced) => self.sink.commit_among(unsynced)?,
            None => self.sink.commit(false)?,
        }
        Ok(self.path)
    }
}

/// The failure of the one request, if the trouble is with its path. Any other ends the run.
pub(super) fn failure_of(error: io::Error) -> io::Result<Failure> {
    use io::ErrorKind::*;
    let error = match error.downcast() {
        Ok(failure) => return Ok(failure),
        Err(error) => error,
    };
    match error.kind() {
        AlreadyExists | CrossesDevices | NotADirectory | IsADirectory | InvalidFilename
        | InvalidInput => Ok(bad_path(error)),
        Interrupted => Ok(Failure::new(FailureKind::Incomplete, error.to_string())),
        BrokenPipe => Err(error),
        _ => Err(Error::Local(format!("{error}; check the disk, or save elsewhere")).into()),
    }
}

pub(super) fn bad_path(cause: impl ToString) -> Failure {
    Failure::new(FailureKind::InvalidRequest, cause.to_string())
}

//! `--warc`: the run's archive, and which of its records has each body.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use http::StatusCode;
use politeness::{Exchange, Outcome, Secrets};
use politeness_stores::job::Prerequisite;
use politeness_stores::warc::Warc;
use url::Url;

use crate::Error;

pub struct Archive {
    warc: Warc,
    path: PathBuf,
}

/// What has been archived for one request.
#[derive(Default)]
pub(super) struct Captures(Vec<Capture>);

struct Capture {
    url: Arc<Url>,
    status: StatusCode,
    record_id: String,
}

impl Archive {
    pub fn open(path: &Path, secrets: &Secrets) -> Result<Self, Error> {
        let warc = Warc::open(path).map_err(|error| Error::unusable("--warc", path, error))?;
        let warc = warc.hiding(secrets);
        Ok(Self { warc, path: path.to_owned() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Appends an exchange, and gives the id of the record that has its body.
    pub fn write(&mut self, exchange: &Exchange) -> Result<String, Error> {
        self.warc.exchange(exchange).map_err(|error| Error::Local(cannot_write(&self.path, &error)))
    }

    pub(super) fn add(
        &mut self,
        exchange: &Exchange,
        captures: &mut Captures,
    ) -> Result<(), Error> {
        let record_id = self.write(exchange)?;
        let page = exchange.confirmed.as_deref().unwrap_or(exchange);
        let (url, status) = (page.request.url.clone(), page.head.status);
        captures.0.push(Capture { url, status, record_id });
        Ok(())
    }

    /// Puts all that has been added on the disk. A job calls it before it saves progress.
    pub fn syncer(&self) -> Prerequisite {
        let (syncer, path) = (self.warc.syncer(), self.path.clone());
        Arc::new(move || syncer.sync().map_err(|error| cannot_write(&path, &error)))
    }

    pub fn sync(&self) -> io::Result<()> {
        Ok(self.syncer()().map_err(Error::Local)?)
    }
}

impl Captures {
    /// The id of the record that has the response with which the request ended.
    pub fn record_id(self, outcome: &Outcome) -> Option<String> {
        let response = outcome.response()?;
        let is_it = |it: &Capture| it.url == response.url && it.status == response.status;
        self.0.into_iter().rfind(is_it).map(|capture| capture.record_id)
    }
}

fn cannot_write(path: &Path, error: &io::Error) -> String {
    format!("cannot write {}: {error}; check the disk, or save elsewhere", path.display())
}

//! An archive in WARC 1.1: one gzip member a record, with digests and without secrets.

mod durable;
mod message;
mod packer;
mod read;
mod record;
mod revisit;
#[cfg(test)]
mod tests;

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use http::{StatusCode, Version};
use politeness::{Exchange, Head, Redacted, Secrets, Source};

pub use self::durable::Syncer;
pub use self::read::{Capture, captures};
use self::record::{Field, Members, Record, digest, new_id};
use self::revisit::Originals;

const FIELDS: &str = "application/warc-fields";
const RESPONSE: &str = "application/http;msgtype=response";

/// A WARC file that this process holds and appends to. Each call's records reach the system before
/// it returns, so a kill can tear only the last, and the next [`open`](Self::open) removes that.
/// They outlast a power cut once its [`syncer`](Self::syncer) has synced them.
#[derive(Debug)]
pub struct Warc {
    file: Arc<File>,
    syncer: Syncer,
    info: String,
    originals: Originals,
    secrets: Secrets,
    /// Kept between calls.
    members: Option<Members>,
}

impl Warc {
    /// Opens the archive at `path`, or begins it and its folder. One that is there is read through.
    ///
    /// # Errors
    /// If it cannot be written, another process has it, or it holds anything but gzipped records.
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = Arc::new(durable::open(path)?);
        let is_regular = file.metadata()?.is_file();
        if is_regular {
            file.try_lock().map_err(|error| match error {
                TryLockError::WouldBlock => io::Error::other("another process is writing to it"),
                TryLockError::Error(error) => error,
            })?;
            file.set_len(read::scan(&file, 0, |_, _| {})?)?;
        }
        let syncer = Syncer::new(is_regular.then(|| file.clone()));
        let mut warc = Self {
            members: None,
            file,
            syncer,
            info: new_id(),
            originals: Originals::default(),
            secrets: Secrets::default().for_archive(),
        };
        let about = concat!(
            "software: politeness/",
            env!("CARGO_PKG_VERSION"),
            "\r\nformat: WARC File Format 1.1\r\n"
        );
        let mut members = Members::new();
        let (id, time, head) = (&warc.info, SystemTime::now(), about.as_bytes());
        Record {
            kind: "warcinfo",
            id,
            time,
            content_type: FIELDS,
            fields: &[],
            head,
            payload: b"",
        }
        .write(&mut members)?;
        warc.append(members)?;
        // Whatever a power cut leaves, the file then begins as an archive does.
        warc.syncer.sync()?;
        Ok(warc)
    }

    /// Keeps these secrets out of the archive, in place of the usual ones.
    #[must_use]
    pub fn hiding(mut self, secrets: &Secrets) -> Self {
        self.secrets = secrets.for_archive();
        self
    }

    /// What makes the records durable. It may be used on another thread.
    pub fn syncer(&self) -> Syncer {
        self.syncer.clone()
    }

    /// Appends the records of an exchange, and returns the `WARC-Record-ID` of the one that has its
    /// body.
    ///
    /// A 304 becomes a revisit record, which refers to the page in this archive. If the cache has
    /// that page and the archive does not, it is added first. If neither has it, the id is the
    /// revisit's.
    ///
    /// # Errors
    /// If the file cannot be written.
    pub fn exchange(&mut self, exchange: &Exchange) -> io::Result<String> {
        let (url, id) = (self.secrets.url(&exchange.request.url), new_id());
        let mut members = self.members.take().unwrap_or_else(Members::new);
        let mut original = None;
        if exchange.head.status == StatusCode::NOT_MODIFIED {
            original = self.revisit(exchange, &url, &id, &mut members)?;
        } else {
            self.response(exchange, &url, &id, &mut members)?;
        }
        if exchange.source != Source::Cache {
            self.request(exchange, &url, &id, &mut members)?;
        }
        self.append(members)?;
        Ok(original.unwrap_or(id))
    }

    fn append(&mut self, mut members: Members) -> io::Result<()> {
        io::Write::write_all(&mut &*self.file, &members.bytes)?;
        self.syncer.note_write();
        members.bytes.clear();
        members.bytes.shrink_to(1 << 20);
        self.members = Some(members);
        Ok(())
    }

    /// The fields that each record of an exchange has, and then its `own`.
    fn about<'a>(&'a self, url: &'a Redacted, own: &[Field<'a>]) -> Vec<Field<'a>> {
        let common =
            [("WARC-Target-URI", Some(url.as_str())), ("WARC-Warcinfo-ID", Some(&self.info))];
        [&common, own].concat()
    }

    /// Returns the digest of the payload.
    fn response(
        &self,
        exchange: &Exchange,
        url: &Redacted,
        id: &str,
        out: &mut Members,
    ) -> io::Result<String> {
        let Exchange { source, time, head, body, truncated, .. } = exchange;
        let (digest, peer) = (digest(&[body]), head.peer.map(|peer| peer.to_string()));
        let decoded = *source == Source::Cache;
        Record {
            kind: "response",
            id,
            time: *time,
            content_type: RESPONSE,
            fields: &self.about(
                url,
                &[
                    ("WARC-Payload-Digest", Some(&digest)),
                    ("WARC-IP-Address", peer.as_deref()),
                    protocol(head),
                    ("WARC-Truncated", truncated.then_some("length")),
                    ("Polite-Insecure", exchange.request.insecure.then_some("true")),
                ],
            ),
            head: &message::response(
                &self.secrets,
                head.status,
                &head.headers,
                body.len(),
                decoded,
            ),
            payload: body,
        }
        .write(out)?;
        Ok(digest)
    }

    /// The request's body may hold secrets that no name gives away, so it is left out.
    fn request(
        &self,
        Exchange { time, request, head, .. }: &Exchange,
        url: &Redacted,
        answer: &str,
        out: &mut Members,
    ) -> io::Result<()> {
        let has_body = !request.body.is_empty() || request.upload.is_some();
        Record {
            kind: "request",
            id: &new_id(),
            time: *time,
            content_type: "application/http;msgtype=request",
            fields: &self.about(
                url,
                &[
                    ("WARC-Concurrent-To", Some(answer)),
                    protocol(head),
                    ("WARC-Truncated", has_body.then_some("unspecified")),
                ],
            ),
            head: &message::request(&self.secrets, request),
            payload: b"",
        }
        .write(out)
    }
}

/// Readers know only the syntax of HTTP/1.1, so a record keeps that, and this field tells the truth.
fn protocol(head: &Head) -> Field<'static> {
    ("WARC-Protocol", (head.version == Version::HTTP_2).then_some("h2"))
}

//! A 304, as a revisit record that leads a reader to the page (WARC 1.1, section 6.7).

use std::fs::File;
use std::hash::BuildHasher;
use std::io::{self, BufRead, Read};

use flate2::bufread::{GzDecoder, ZlibDecoder};
use foldhash::HashMap;
use http::header::{IF_MODIFIED_SINCE, IF_NONE_MATCH};
use politeness::{Exchange, Redacted, log};

use super::read::{self, Fields};
use super::record::{Members, Record, new_id};
use super::{FIELDS, RESPONSE, Warc, message};

const PROFILE: &str = "http://netpreserve.org/warc/1.1/revisits/server-not-modified";

/// Where the latest response for each URL is. The file is read for this only once a 304 has come.
#[derive(Debug, Default)]
pub(super) struct Originals {
    by_url_hash: HashMap<u64, u64>,
    read_until: u64,
}

/// The response record that has a revisited page.
struct Original {
    id: String,
    date: String,
    digest: String,
}

impl Originals {
    fn latest(&mut self, file: &File, url: &str) -> io::Result<Option<u64>> {
        let Self { by_url_hash: offsets, read_until } = self;
        if !file.metadata()?.is_file() {
            return Ok(None);
        }
        *read_until = read::scan(file, *read_until, |offset, fields| {
            if let (Some("response"), Some(url)) =
                (fields.get("WARC-Type"), fields.get("WARC-Target-URI"))
            {
                offsets.insert(offsets.hasher().hash_one(url), offset);
            }
        })?;
        Ok(offsets.get(&offsets.hasher().hash_one(url)).copied())
    }
}

impl Warc {
    /// Writes the revisit record `id`, and returns the id of the record that has its page.
    pub(super) fn revisit(
        &mut self,
        exchange: &Exchange,
        url: &Redacted,
        id: &str,
        out: &mut Members,
    ) -> io::Result<Option<String>> {
        let mut original = self.archived_original(exchange, url.as_str())?;
        if let (None, Some(page)) = (&original, &exchange.confirmed) {
            let id = new_id();
            let digest = self.response(page, url, &id, out)?;
            original = Some(Original { id, date: log::timestamp(page.time).to_string(), digest });
        }
        let (time, peer) = (exchange.time, exchange.head.peer.map(|peer| peer.to_string()));
        // pywb would replay a 304 in the revisit's block as a 304, with no page. So the block is
        // empty, and the answer's headers have a record of their own.
        Record {
            kind: "metadata",
            id: &new_id(),
            time,
            content_type: FIELDS,
            fields: &self.about(url, &[("WARC-Concurrent-To", Some(id))]),
            head: &message::fields(&self.secrets, &exchange.head.headers),
            payload: b"",
        }
        .write(out)?;
        let refers = [
            ("WARC-Profile", Some(PROFILE)),
            ("WARC-IP-Address", peer.as_deref()),
            super::protocol(&exchange.head),
            ("WARC-Refers-To-Target-URI", Some(url.as_str())),
            ("WARC-Refers-To", original.as_ref().map(|original| &*original.id)),
            ("WARC-Refers-To-Date", original.as_ref().map(|original| &*original.date)),
            ("WARC-Payload-Digest", original.as_ref().map(|original| &*original.digest)),
        ];
        let fields = &self.about(url, &refers);
        Record {
            kind: "revisit",
            id,
            time,
            content_type: RESPONSE,
            fields,
            head: b"",
            payload: b"",
        }
        .write(out)?;
        Ok(original.map(|original| original.id))
    }

    /// The archive's latest response for `url`, if that is the page which the 304 is about.
    fn archived_original(
        &mut self,
        exchange: &Exchange,
        url: &str,
    ) -> io::Result<Option<Original>> {
        let Some(offset) = self.originals.latest(&self.file, url)? else { return Ok(None) };
        let mut content = read::record_at(&self.file, offset)?;
        let (mut record, mut head) = (Fields::default(), Fields::default());
        record.read(&mut content)?;
        let length = record.get("Content-Length").and_then(|length| length.parse().ok());
        let mut block = content.take(length.unwrap_or(0));
        head.read(&mut block)?;
        let is_same = head.first_line().split(|&byte| byte == b' ').nth(1) == Some(b"200")
            && record.get("WARC-Target-URI") == Some(url)
            && record.get("WARC-Truncated").is_none()
            && match &exchange.confirmed {
                Some(page) => has_body(&head, block, &page.body),
                None => has_validator(&head, exchange),
            };
        let field = |name| record.get(name).filter(|_| is_same).map(str::to_owned);
        Ok(match (field("WARC-Record-ID"), field("WARC-Date"), field("WARC-Payload-Digest")) {
            (Some(id), Some(date), Some(digest)) => Some(Original { id, date, digest }),
            _ => None,
        })
    }
}

/// Whether `payload` decodes to `body`.
fn has_body(head: &Fields, payload: impl BufRead, body: &[u8]) -> bool {
    let decoded: Box<dyn Read> = match head.get("content-encoding") {
        None => Box::new(payload),
        Some("gzip") => Box::new(GzDecoder::new(payload)),
        Some("deflate") => Box::new(ZlibDecoder::new(payload)),
        Some(_) => return false,
    };
    let mut found = Vec::new();
    decoded.take(body.len() as u64 + 1).read_to_end(&mut found).is_ok() && found == body
}

/// Whether the request's own condition was taken from a response with this `head`.
fn has_validator(head: &Fields, exchange: &Exchange) -> bool {
    [(IF_NONE_MATCH, "etag"), (IF_MODIFIED_SINCE, "last-modified")]
        .into_iter()
        .find_map(|(condition, validator)| {
            let asked = exchange.request.headers.get(condition)?;
            Some(head.get(validator).is_some_and(|given| asked == given))
        })
        .unwrap_or(false)
}

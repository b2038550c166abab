//! One record, as a gzip member of its own.

use std::io;
use std::time::SystemTime;

use data_encoding::BASE32;
use politeness::log;
use sha1::{Digest, Sha1};
use uuid::Uuid;

use super::packer::Packer;

/// One without a value is left out.
pub(super) type Field<'a> = (&'static str, Option<&'a str>);

pub(super) struct Record<'a> {
    pub kind: &'static str,
    pub id: &'a str,
    pub time: SystemTime,
    pub content_type: &'static str,
    pub fields: &'a [Field<'a>],
    pub head: &'a [u8],
    pub payload: &'a [u8],
}

/// Records on their way into the file.
#[derive(Debug)]
pub(super) struct Members {
    pub bytes: Vec<u8>,
    packer: Packer,
}

impl Members {
    pub fn new() -> Self {
        Self { bytes: Vec::new(), packer: Packer::new() }
    }
}

impl Record<'_> {
    pub fn write(&self, out: &mut Members) -> io::Result<()> {
        let Self { kind, id, content_type, head, payload, .. } = *self;
        let mut header = format!(
            "WARC/1.1\r\nWARC-Type: {kind}\r\nWARC-Record-ID: {id}\r\nWARC-Date: {}\r\n\
             WARC-Block-Digest: {}\r\nContent-Type: {content_type}\r\nContent-Length: {}\r\n",
            log::timestamp(self.time),
            digest(&[head, payload]),
            head.len() + payload.len(),
        );
        for (name, value) in self.fields {
            header.extend(value.iter().flat_map(|value| [name, ": ", value, "\r\n"]));
        }
        let heads = [header.as_bytes(), b"\r\n", head].concat();
        out.packer.pack([&heads, payload, b"\r\n\r\n"], &mut out.bytes)
    }
}

pub(super) fn new_id() -> String {
    format!("<{}>", Uuid::new_v4().urn())
}

/// SHA-1 in base 32 is what the indexes of web archives compare.
pub(super) fn digest(parts: &[&[u8]]) -> String {
    let digest = parts.iter().fold(Sha1::new(), Sha1::chain_update).finalize();
    format!("sha1:{}", BASE32.encode(&digest))
}

//! A request's record: one line of JSON. [`Record`] writes it, and [`Parsed`] reads it back.
//!
//! ```
//! use politeness_formats::record::Parsed;
//!
//! let line = r#"{"id":7,"url":"https://example.org/","ok":true,"status":200,"body":"hello"}"#;
//! let record: Parsed = line.parse()?;
//! assert_eq!((record.status, record.text.as_deref()), (Some(200), Some("hello")));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod opening;
mod parsed;

use std::borrow::Cow;
use std::io::Write as _;
use std::time::SystemTime;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use http::{HeaderMap, Method, header};
use politeness::paging::Items;
use politeness::{Failure, Outcome, Response, log};
use serde::Serialize;

pub use politeness::run::{Id, Label, Saved};

#[doc(hidden)]
pub use self::opening::{relabel, without_id};
pub use self::parsed::{NotARecord, Parsed};

/// A record that is to be written.
pub struct Record<'a> {
    /// Whose it is.
    pub label: &'a Label,
    /// How the request ended.
    pub outcome: &'a Outcome,
    /// Where the body was saved.
    pub saved: &'a Saved,
    /// Whether the body is in the record.
    pub with_body: bool,
}

impl Record<'_> {
    /// Appends the record and its line end, with the fields of `more`, a struct or `()`.
    pub fn write(&self, more: &impl Serialize, out: &mut Vec<u8>) {
        let Self { label, outcome, .. } = *self;
        let response = outcome.response();
        open_record(label, out);
        text(out, r#","final_url":"#, outcome.url.as_str().as_bytes());
        field(out, r#","ok":"#, &outcome.result.is_ok());
        if let Some(response) = response {
            write_head(response, out);
        }
        field(out, r#","tries":"#, &outcome.tries);
        let _ = write!(out, r#","started":"{}""#, log::timestamp(outcome.started));
        if !outcome.pause.is_zero() {
            field(out, r#","pause_ms":"#, &(outcome.pause.as_millis() as u64));
        }
        field(out, r#","elapsed_ms":"#, &(outcome.elapsed.as_millis() as u64));
        field(out, r#","bytes":"#, &response.map_or(0, |response| response.length));
        if response.is_some_and(|response| response.truncated) {
            field(out, r#","truncated":"#, &true);
        }
        if let Some(path) = &self.saved.path {
            field(out, r#","path":"#, &path.to_string_lossy());
        }
        if let Err(failure) = &outcome.result {
            field(out, r#","failure":"#, failure);
            if outcome.may_have_acted {
                field(out, r#","may_have_acted":"#, &true);
            }
        }
        if let Some(id) = &self.saved.warc_record_id {
            field(out, r#","warc_record_id":"#, id);
        }
        if !self.saved.missing.is_empty() {
            field(out, r#","missing":"#, &self.saved.missing);
        }
        write_more(more, out);
        if let Some(response) = response.filter(|_| self.with_body) {
            write_body(response, out);
        }
        out.extend_from_slice(b"}\n");
    }
}

/// Gives the record at the end of `out` the field `items`.
pub(crate) fn add_items(items: &Items, out: &mut Vec<u8>) {
    out.truncate(out.len() - b"}\n".len());
    out.extend_from_slice(br#","items":["#);
    for item in items.iter() {
        out.extend_from_slice(item.as_bytes());
        out.push(b',');
    }
    out.pop_if(|last| *last == b',');
    out.extend_from_slice(b"]}\n");
}

/// The items in a page's `record`, if it has that field.
pub fn items_in(record: &[u8]) -> Option<Items> {
    Items::at(str::from_utf8(record).ok()?, "/items")
}

/// The record of a request that never got to the door, or that `may_have_acted` and of which no more
/// is known.
pub fn without_outcome(label: &Label, failure: &Failure, may_have_acted: bool) -> Vec<u8> {
    let mut out = Vec::new();
    open_record(label, &mut out);
    field(&mut out, r#","ok":false,"tries":"#, &u8::from(may_have_acted));
    field(&mut out, r#","elapsed_ms":0,"bytes":0,"failure":"#, failure);
    if may_have_acted {
        field(&mut out, r#","may_have_acted":"#, &true);
    }
    out.extend_from_slice(b"}\n");
    out
}

/// Writes the fields that [`relabel`] replaces.
fn write_label(label: &Label, url: &str, out: &mut Vec<u8>) {
    match &label.id {
        Id::None => out.push(b'{'),
        Id::Line(number) => field(out, r#"{"id":"#, number),
        Id::Json(text) => {
            out.extend_from_slice(br#"{"id":"#);
            out.extend_from_slice(text.as_bytes());
        }
    }
    let lead = if label.id == Id::None { r#""url":"# } else { r#","url":"# };
    text(out, lead, url.as_bytes());
    if let Some(row) = &label.row {
        out.extend_from_slice(br#","row":"#);
        out.extend_from_slice(row.as_bytes());
    }
}

fn open_record(label: &Label, out: &mut Vec<u8>) {
    write_label(label, &label.url, out);
    if label.method != Method::GET {
        field(out, r#","method":"#, label.method.as_str());
    }
    if label.has_extras {
        field(out, r#","has_extras":"#, &true);
    }
}

/// Appends the record of a cache entry.
pub fn write_stored(response: &Response, stored: SystemTime, out: &mut Vec<u8>) {
    field(out, r#"{"url":"#, response.url.as_str());
    write_head(response, out);
    let _ = write!(out, r#","stored":"{}","bytes":{}"#, log::timestamp(stored), response.length);
    write_body(response, out);
    out.extend_from_slice(b"}\n");
}

fn write_head(response: &Response, out: &mut Vec<u8>) {
    field(out, r#","status":"#, &response.status.as_u16());
    write_headers(&response.headers, out);
    field(out, r#","source":"#, &response.source);
    if let Some(version) = response.http_version() {
        text(out, r#","http_version":"#, version.as_bytes());
    }
    if response.insecure {
        field(out, r#","insecure":"#, &true);
    }
}

fn write_body(response: &Response, out: &mut Vec<u8>) {
    let mut needs_bytes = true;
    if response.is_text() {
        let (text, lossy) = response.decode();
        field(out, r#","body":"#, &text);
        // What has a zero byte may be a binary file under the wrong type.
        needs_bytes = lossy || memchr::memchr(0, text.as_bytes()).is_some();
    }
    if needs_bytes {
        field(out, r#","body_base64":"#, &BASE64_STANDARD.encode(&response.body));
    }
}

fn field(out: &mut Vec<u8>, lead: &str, value: &(impl Serialize + ?Sized)) {
    out.extend_from_slice(lead.as_bytes());
    serde_json::to_writer(out, value).expect("a record's fields are plain data");
}

/// As [`field`] for text, or for a header's bytes, which are Latin-1 unless they are UTF-8. Nearly
/// all of it needs no escape, and is copied.
#[inline]
fn text(out: &mut Vec<u8>, lead: &str, value: &[u8]) {
    let is_plain = |byte: u8| (b' '..=b'~').contains(&byte) & (byte != b'"') & (byte != b'\\');
    // Whole blocks, the last of which may overlap, are checked without a branch for each byte.
    let is_all_plain =
        |block: &[u8; 16]| block.iter().fold(true, |plain, &byte| plain & is_plain(byte));
    let needs_no_escape = match value.last_chunk() {
        Some(last) => is_all_plain(last) && value.as_chunks().0.iter().all(is_all_plain),
        None => value.iter().copied().all(is_plain),
    };
    if !needs_no_escape {
        let decoded = str::from_utf8(value)
            .map_or_else(|_| encoding_rs::mem::decode_latin1(value), Cow::Borrowed);
        return field(out, lead, &decoded);
    }
    out.reserve(lead.len() + value.len() + 2);
    out.extend_from_slice(lead.as_bytes());
    out.push(b'"');
    out.extend_from_slice(value);
    out.push(b'"');
}

/// Takes the braces off an object, so that its fields join the record's.
fn write_more(more: &impl Serialize, out: &mut Vec<u8>) {
    let start = out.len();
    field(out, "", more);
    if out[start..].starts_with(b"{\"") {
        out[start] = b',';
        out.pop();
    } else {
        out.truncate(start);
    }
}

/// Repeated headers are joined as HTTP joins them. Cookies, which may hold commas, get a line each.
fn write_headers(headers: &HeaderMap, out: &mut Vec<u8>) {
    out.extend_from_slice(br#","headers":{"#);
    let mut previous = None;
    for (name, value) in headers {
        if previous == Some(name) {
            out.pop();
            out.extend_from_slice(if name == header::SET_COOKIE { br"\n" } else { b", " });
            let quote = out.len();
            text(out, "", value.as_bytes());
            out.remove(quote);
        } else {
            // A name is a token, which needs no escape.
            out.extend_from_slice(if previous.is_some() { br#",""# } else { br#"""# });
            out.extend_from_slice(name.as_ref());
            text(out, r#"":"#, value.as_bytes());
        }
        previous = Some(name);
    }
    out.push(b'}');
}

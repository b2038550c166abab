//! The lines of a job, a log or a file of records, each told by what it holds.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use politeness::run::Left;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::command::console::{self, counted};
use crate::command::exit::Fatal;
use crate::command::options::JobPlace;
use crate::crawl::WatchFolder;
use crate::formats::results::Results;

/// A little over the longest record that a job keeps.
const MAX_LINE: usize = 1 << 30;

/// The fields that a report needs, of a record or a line of the log.
#[derive(Deserialize)]
pub struct Line<'a> {
    /// Only the log has this.
    pub event: Option<Event>,
    /// Only a record has this.
    pub ok: Option<bool>,
    #[serde(borrow)]
    pub id: Option<&'a RawValue>,
    #[serde(borrow, default)]
    pub url: Cow<'a, str>,
    pub first_url: Option<String>,
    pub site: Option<String>,
    pub method: Option<&'a str>,
    #[serde(alias = "started")]
    pub time: Option<&'a str>,
    pub referrer: Option<String>,
    pub change: Option<&'a str>,
    #[serde(default)]
    pub diff: String,
    /// That of a warning.
    #[serde(default)]
    pub message: String,
    pub status: Option<u16>,
    #[serde(alias = "outcome")]
    pub failure: Option<Failure>,
    pub source: Option<politeness::Source>,
    /// How many a record had, or which one a line of the log is.
    #[serde(default, alias = "try")]
    pub tries: u32,
    #[serde(default)]
    pub bytes: u64,
    #[serde(default, alias = "wait_ms")]
    pub elapsed_ms: u64,
    pub pause_ms: Option<u64>,
    pub reason: Option<politeness::Wait>,
    pub sent: Option<bool>,
    #[serde(default)]
    pub robots_txt: bool,
    #[serde(default)]
    pub redirect: bool,
    #[serde(default)]
    pub has_extras: bool,
    #[serde(default)]
    pub may_have_acted: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Try,
    CacheHit,
    Rejected,
    GaveUp,
    Wait,
    Warning,
}

#[derive(Deserialize)]
pub struct Failure {
    pub kind: String,
    #[serde(default)]
    pub message: String,
}

impl Failure {
    /// A 404 and a 403 call for different remedies.
    pub fn kind_with_status(&self) -> String {
        match self.message.strip_prefix("HTTP ").and_then(|rest| rest.get(..3)) {
            Some(status) if self.kind == "http" => format!("http {status}"),
            _ => format!("{:.40}", self.kind),
        }
    }
}

impl Line<'_> {
    /// When it began, in milliseconds since 1970.
    pub fn millis(&self) -> Option<i64> {
        Some(self.time?.parse::<jiff::Timestamp>().ok()?.as_millisecond())
    }

    /// The URL that was asked for, before any redirect.
    pub fn asked(&self) -> &str {
        self.first_url.as_deref().unwrap_or(&self.url)
    }

    /// Whether a request ended well here. In the log, a rejection may follow and take that back.
    pub fn is_success(&self) -> bool {
        match self.event {
            None => self.ok == Some(true),
            Some(Event::CacheHit) => !self.redirect,
            Some(Event::Try) if self.robots_txt || self.failure.is_some() => false,
            Some(Event::Try) => matches!(self.status, Some(200..300 | 304)),
            Some(_) => false,
        }
    }

    /// The failure with which a request ended here.
    pub fn last_failure(&self) -> Option<&Failure> {
        self.failure.as_ref().filter(|_| matches!(self.event, None | Some(Event::GaveUp)))
    }

    fn is_ours(&self) -> bool {
        match self.event {
            Some(_) => self.time.is_some(),
            None => {
                self.ok == Some(self.failure.is_none())
                    && (self.ok != Some(true) || !self.url.is_empty())
            }
        }
    }
}

/// Shows `take` each line of `source`, and tells the user of those that are not ours. Gives the
/// requests of a job that have no record yet.
pub fn each_line(source: &JobPlace, take: impl FnMut(&Line<'_>)) -> Result<Left, Fatal> {
    let mut lines = Splitter { take, partial: Vec::new(), number: 0, ours: 0, foreign: None };
    let (name, read) = match source {
        JobPlace::Folder(path) if !path.is_dir() => {
            (path.display().to_string(), copy_text(path, &mut lines).map(|()| Left::default()))
        }
        JobPlace::Folder(path) => {
            let job = WatchFolder::latest_in(path).unwrap_or_else(|| path.clone());
            let results = Results::at(&JobPlace::Folder(job))?;
            (path.display().to_string(), results.write_requests(&mut lines))
        }
        JobPlace::Redis(job) => (job.to_string(), Results::at(source)?.write_requests(&mut lines)),
    };
    let remedy = "give the folder of a --job, a --log file, or the records that fetch printed";
    let left = (read.and_then(|left| lines.write_all(b"\n").map(|()| left)))
        .map_err(|error| Fatal::Usage(format!("cannot read {name}: {error}; {remedy}")))?;
    match (lines.ours, lines.foreign) {
        (0, None) => console::say(format_args!("{name} is empty")),
        (_, None) => {}
        (0, Some((_, first))) => {
            return Err(Fatal::Usage(format!(
                "{name} has no line that is a record or part of a log ({first}); {remedy}, \
                 uncompressed and with one JSON object a line"
            )));
        }
        (_, Some((count, first))) => {
            console::say(format_args!("{name}: skipped {}, from {first}", counted(count, "line")));
        }
    }
    Ok(left)
}

pub fn starts_with_json(path: &Path) -> bool {
    let mut first = [0];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut first)).is_ok()
        && first == *b"{"
}

fn copy_text(path: &Path, to: &mut impl Write) -> io::Result<()> {
    let bytes: Box<dyn Read> =
        if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
    io::copy(&mut io::BufReader::with_capacity(256 << 10, text), to).map(drop)
}

/// Cuts what is written to it into lines, and parses them.
struct Splitter<F> {
    take: F,
    partial: Vec<u8>,
    number: u64,
    ours: u64,
    /// How many lines are not, and what is wrong with the first.
    foreign: Option<(u64, String)>,
}

impl<F: FnMut(&Line<'_>)> Splitter<F> {
    fn parse(&mut self) {
        self.number += 1;
        let text = String::from_utf8_lossy(&self.partial);
        for line in serde_json::Deserializer::from_str(text.trim_end()).into_iter::<Line<'_>>() {
            let fault = match line {
                Ok(line) if line.is_ours() => {
                    self.ours += 1;
                    (self.take)(&line);
                    continue;
                }
                Err(error) if error.is_eof() => "it is cut short",
                Err(error) if error.is_syntax() => "it is not JSON",
                _ => "its fields are not as polite writes them",
            };
            self.foreign.get_or_insert_with(|| (0, format!("line {}: {fault}", self.number))).0 +=
                1;
            break;
        }
        self.partial.clear();
    }
}

impl<F: FnMut(&Line<'_>)> Write for Splitter<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let end = memchr::memchr(b'\n', bytes);
        let piece = &bytes[..end.map_or(bytes.len(), |end| end + 1)];
        if self.partial.len() + piece.len() > MAX_LINE {
            return Err(io::Error::other(format!("line {} is over 1 GiB", self.number + 1)));
        }
        self.partial.extend_from_slice(piece);
        if end.is_some() {
            self.parse();
        }
        Ok(piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

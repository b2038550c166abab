//! A job's results, in the order of the list that it last read and with that list's ids and columns.
//!
//! ```no_run
//! use politeness_formats::results::{Content, Results};
//!
//! let mut sheet = std::io::BufWriter::new(std::fs::File::create("survey.csv")?);
//! Results::open("survey")?.write_csv(&Content::Usual, &mut sheet)?;
//! # Ok::<(), std::io::Error>(())
//! ```

mod cells;
mod sheet;

use std::io::{self, Write};

use politeness::paging::Items;
use politeness::run::{Finding, Heading, Left, Rows, Stored, each_result};
use politeness_stores::job::Snapshot;
use serde::Deserialize;

pub use self::cells::inert;
use crate::Error;
use crate::options::{JobPlace, values};
use crate::record::{items_in, relabel};

/// A job as it stood when it was opened. It may be running.
pub struct Results(Snapshot);

/// What is wanted of a job.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Content {
    /// Its items if its latest run was for items, and else its records.
    Usual,
    /// The record of each row and page.
    Records,
    /// The items at this JSON Pointer in each page.
    Items(String),
}

/// What the user should know of the results that were written.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Remarks {
    /// How many records a sheet lacks, since their requests are not in the list.
    pub unlisted: u64,
    /// How many of the items, which come last, are of such requests.
    pub unlisted_items: u64,
    /// How many rows have no items, since an earlier row has the same.
    pub repeated_rows: u64,
    /// Whether the job's latest run has not come to the end of its list.
    pub is_cut: bool,
    /// How many rows or pages gave no items: they failed, lack the array, or are still to be fetched.
    pub without_items: u64,
}

impl Remarks {
    /// A sentence for each.
    pub fn lines(&self) -> Vec<String> {
        let Self { unlisted, unlisted_items, repeated_rows, is_cut, without_items } = *self;
        let lines = [
            (unlisted > 0).then(|| {
                format!("records left out, as the list no longer has their rows: {unlisted}; --format jsonl has them")
            }),
            (unlisted_items > 0).then(|| {
                format!("items at the end whose URLs are no longer in the list: {unlisted_items}; to be rid of them, name a new --job")
            }),
            (repeated_rows > 0).then(|| {
                format!("rows that ask for the same as an earlier one, which has their items: {repeated_rows}")
            }),
            is_cut.then(|| "the job has not read its list to the end; give its fetch again".into()),
            (without_items > 0).then(|| {
                format!("pages that failed, lack the array or are not fetched yet: {without_items}; see --records")
            }),
        ];
        lines.into_iter().flatten().collect()
    }
}

impl Results {
    /// Opens the job in a folder, or at a `redis://` URL.
    ///
    /// # Errors
    /// If there is no such job, or it cannot be read.
    pub fn open(job: &str) -> io::Result<Self> {
        Self::at(&values::job(job).map_err(Error::usage)?)
    }

    #[doc(hidden)]
    pub fn at(place: &JobPlace) -> io::Result<Self> {
        Ok(Self(match place {
            JobPlace::Folder(folder) => Snapshot::open(folder)?,
            JobPlace::Redis(job) => job.snapshot()?,
        }))
    }

    /// Writes JSON Lines, a record in each write. The requests that have left the list come last.
    ///
    /// # Errors
    /// If the job cannot be read, or `out` fails.
    pub fn write_lines(&self, content: &Content, out: &mut dyn Write) -> io::Result<Remarks> {
        write_lines(&mut self.0.read()?, content, out)
    }

    /// Writes a sheet for Excel, pandas or R: a row for each row of the list, for each of its pages, or
    /// for each item. No cell of it is a formula.
    ///
    /// # Errors
    /// As [`write_lines`](Self::write_lines), or if there would be more than 16,384 columns.
    pub fn write_csv(&self, content: &Content, out: &mut dyn Write) -> io::Result<Remarks> {
        sheet::write(&self.0, content, out)
    }

    /// Writes the record of each request once, under the first row that asks for it. Gives those
    /// that have none yet.
    #[doc(hidden)]
    pub fn write_requests(&self, out: &mut dyn Write) -> io::Result<Left> {
        let (mut line, mut has_list, mut left) = (Vec::new(), false, 0);
        let rows = each_result(&mut self.0.read()?, &mut |found| {
            if found.row.is_some() {
                has_list = true;
                if found.is_surplus {
                    return Ok(());
                }
                left += u64::from(found.record.is_empty() || found.leads_on);
                left = left.saturating_sub(found.is_later_page.into());
            }
            out.write_all(labelled(found, &mut line))
        })?;
        Ok(if has_list {
            Left { count: left, or_more: !rows.is_whole() }
        } else {
            self.0.left()?
        })
    }
}

/// Writes a job's `results.jsonl`.
#[doc(hidden)]
pub fn write_usual(job: &mut dyn Stored, out: &mut dyn Write) -> io::Result<()> {
    write_lines(job, &Content::Usual, out).map(drop)
}

fn write_lines(
    job: &mut dyn Stored,
    content: &Content,
    out: &mut dyn Write,
) -> io::Result<Remarks> {
    let heading = first_heading(job)?;
    let (source, mut line) = (Source::of(content, heading.as_ref()), Vec::new());
    let mut remarks = Remarks::default();
    each_result(job, &mut |found| match &source {
        None => out.write_all(labelled(found, &mut line)),
        Some(source) => {
            let items = source.items(found, &mut remarks);
            if heading.is_some() && found.row.is_none() {
                remarks.unlisted_items += items.count();
            }
            out.write_all(items.as_lines().as_bytes())
        }
    })?;
    Ok(remarks)
}

/// The record of `found`, with what the list now says of it.
fn labelled<'a>(found: Finding<'a>, line: &'a mut Vec<u8>) -> &'a [u8] {
    let Some(row) = found.row else { return found.record };
    line.clear();
    relabel(found.record, &row.label, found.is_later_page, line);
    line
}

/// `None` if the job has no list, as a crawl's has not.
fn first_heading(job: &mut dyn Stored) -> io::Result<Option<Heading>> {
    let mut rows = Rows::default();
    Ok(rows.next(job)?.map(|_| rows.heading().clone()))
}

/// Where a record has the items that are wanted.
enum Source {
    Field,
    Body(String),
}

impl Source {
    fn of(content: &Content, heading: Option<&Heading>) -> Option<Self> {
        let kept = heading.and_then(|heading| heading.items.as_ref());
        match content {
            Content::Usual => kept.map(|_| Self::Field),
            Content::Records => None,
            Content::Items(pointer) if kept == Some(pointer) => Some(Self::Field),
            Content::Items(pointer) => Some(Self::Body(pointer.clone())),
        }
    }

    /// Each page gives them once, however many rows ask for it.
    fn items(&self, found: Finding<'_>, remarks: &mut Remarks) -> Items {
        #[derive(Deserialize)]
        struct Page {
            ok: bool,
            status: u16,
            #[serde(default)]
            repeat: bool,
            body: Option<String>,
        }
        let in_body = |pointer| match serde_json::from_slice(found.record).ok()? {
            Page { ok: false, .. } => None,
            Page { repeat: true, .. } | Page { status: 204 | 404, .. } => Some(Items::default()),
            Page { body, .. } => Items::at(&body?, pointer),
        };
        if found.is_surplus {
            remarks.repeated_rows += u64::from(found.row.is_some() && !found.is_later_page);
            return Items::default();
        }
        let items = match self {
            Self::Field => items_in(found.record),
            Self::Body(pointer) => in_body(pointer),
        };
        remarks.without_items += u64::from(items.is_none());
        items.unwrap_or_default()
    }
}

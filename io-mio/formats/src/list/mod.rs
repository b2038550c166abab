//! Reads a list of requests: URLs or JSON objects a line each, or a table as a spreadsheet saves it.
//!
//! The opening lines settle the layout, so that a list which cannot be read is refused before anything is sent.
//! The rest streams, and a bad line spoils only itself. [`Requests`](crate::requests::Requests) makes requests of the entries.

mod address;
mod columns;
mod grid;
mod layout;
mod lines;
mod row;
mod table;
mod template;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

pub use address::with_scheme;
pub use columns::Columns;
use layout::Layout;
use lines::{Lines, MAX_LINE};
use politeness::run::Column;
pub use template::Template;

/// One request of a list, or a line that should have been one.
#[derive(Debug, PartialEq, Eq)]
pub struct Entry {
    /// The line on which it starts, from 1.
    pub line: u64,
    /// Its cell in a table's `id` column.
    pub id: Option<String>,
    /// What stands there.
    pub item: Item,
    /// What else it holds, if it is a row of a table.
    pub cells: Option<Box<Cells>>,
}

impl Entry {
    /// An entry that is in no table.
    pub fn new(line: u64, item: Item) -> Self {
        Self { line, id: None, item, cells: None }
    }
}

/// What a row holds beside its URL and its id.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cells {
    /// The table's columns, as far as they are known.
    pub columns: Arc<[Column]>,
    /// Its other cells by their headings, as a JSON object.
    pub row: Option<String>,
    /// Its cell in the `path` column.
    pub path: Option<String>,
    /// Whether another row has its URL. That is known only of a file.
    pub is_repeated: bool,
}

/// What an [`Entry`] holds.
#[derive(Debug, PartialEq, Eq)]
pub enum Item {
    /// A URL as it was given. [`with_scheme`] makes it ready to parse.
    Url(String),
    /// A line that starts with `{`, not parsed yet.
    Json(String),
    /// Something that cannot be a request.
    Bad {
        /// The start of what stood there.
        text: String,
        /// What is wrong with it.
        reason: &'static str,
    },
}

/// Why a whole list cannot be read. The caller adds the list's name.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ListError {
    /// It cannot be opened or read.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// It is a file of another kind, such as a workbook.
    #[error("this is {kind}; {remedy}")]
    NotAList {
        /// What it is.
        kind: &'static str,
        /// How to make a list of it.
        remedy: &'static str,
    },
    /// Its opening lines have no URL.
    #[error(
        "no URL was found; give one URL a line, JSON Lines, or a table with a column of URLs (see --column and --url-template)"
    )]
    NoUrl,
    /// These columns all hold URLs.
    #[error("more than one column holds URLs ({}); choose one with --column", .0.join(", "))]
    SeveralColumns(Vec<String>),
    /// The column that was asked for is not there.
    #[error("there is no column {wanted:?}; give {option} one of: {}", .found.join(", "))]
    UnknownColumn {
        /// The option that names it.
        option: &'static str,
        /// Its name or number.
        wanted: String,
        /// Those that there are.
        found: Vec<String>,
    },
}

/// What is known about a list before it is read.
#[derive(Clone, Copy)]
struct Hints<'a> {
    /// The name or number of the column of URLs.
    column: Option<&'a str>,
    /// The same for the ids.
    id: Option<&'a str>,
    template: Option<&'a Template>,
    /// Its writer may be waiting for our answer, so reading ahead could wait for ever.
    live: bool,
    /// Its name ends in `.csv` or `.tsv`.
    named_as_table: bool,
}

/// The entries of a list, in order.
pub struct List {
    lines: Lines,
    layout: Layout,
    columns: Columns,
    is_utf8: bool,
}

impl List {
    /// Opens `path`, or standard input for `-`, and waits for as much as settles the layout: of a pipe that carries
    /// URLs or JSON, one line. A table in a file is read through once, for the rows that repeat.
    pub fn open(path: &Path, columns: &Columns) -> Result<Self, ListError> {
        if path == Path::new("-") {
            return Self::new(io::stdin(), columns, true, false);
        }
        let file = File::open(path)?;
        let live = !file.metadata()?.is_file();
        let named_as_table = ["csv", "tsv"]
            .iter()
            .any(|end| path.extension().is_some_and(|x| x.eq_ignore_ascii_case(end)));
        let mut list = Self::new(file, columns, live, named_as_table)?;
        if let (Layout::Table(table), false) = (&mut list.layout, live) {
            let again = Self::new(File::open(path)?, columns, live, named_as_table)?;
            list.is_utf8 &= table.survey(again.lines)?;
        }
        Ok(list)
    }

    /// As [`open`](Self::open), from a `source` that keeps nobody waiting, such as text in memory.
    pub fn from_reader(
        source: impl Read + Send + 'static,
        columns: &Columns,
    ) -> Result<Self, ListError> {
        Self::new(source, columns, false, false)
    }

    fn new(
        source: impl Read + Send + 'static,
        columns: &Columns,
        live: bool,
        named_as_table: bool,
    ) -> Result<Self, ListError> {
        let (column, id, template) =
            (columns.url.as_deref(), columns.id.as_deref(), columns.template.as_ref());
        let mut lines = Lines::new(source)?;
        let layout =
            layout::settle(&mut lines, Hints { column, id, template, live, named_as_table })?;
        Ok(Self { is_utf8: lines.is_utf8_so_far(), lines, layout, columns: columns.clone() })
    }

    /// A doubt about the list that the user should hear once.
    pub fn warning(&self) -> Option<&'static str> {
        match self.layout {
            Layout::Lines { might_be_table: true } => Some(
                "every line is read as one URL, commas and semicolons included; if this is a table, add --column 1",
            ),
            Layout::Table(_) if !self.is_utf8 => Some(
                "cells that are not UTF-8 are read as Windows-1252; if they come out wrong, save the sheet as CSV UTF-8",
            ),
            Layout::Table(ref table) if table.has_commented_row() => Some(
                "lines that start with # are skipped as comments; if one is a row, put its first cell in quotes",
            ),
            _ => None,
        }
    }

    /// The next entry. `before_wait` is called before each read from the source, which may block: the time to pass on
    /// the entries gathered so far.
    pub fn next_entry(&mut self, before_wait: &mut dyn FnMut()) -> io::Result<Option<Entry>> {
        if let Layout::Table(table) = &mut self.layout {
            return table.next_entry(&mut self.lines, before_wait);
        }
        while let Some(line) = self.lines.next(before_wait)? {
            if let Some(item) = item_of_line(line.text) {
                return Ok(Some(Entry::new(line.number, self.columns.complete(item))));
            }
        }
        Ok(None)
    }
}

impl Iterator for List {
    type Item = io::Result<Entry>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_entry(&mut || {}).transpose()
    }
}

/// `None` for a blank line or a comment.
fn item_of_line(line: &[u8]) -> Option<Item> {
    if line.len() > MAX_LINE {
        return Some(Item::bad(line, "the line is longer than the limit of 16 MiB"));
    }
    let decoded = address::text(line);
    let text = address::trim(&decoded);
    match text.as_bytes().first()? {
        b'#' => None,
        b'`' if address::is_fence(line) => None,
        b'{' if str::from_utf8(line).is_ok() => Some(Item::Json(text.to_owned())),
        b'{' => Some(Item::bad(line, address::UNDECODABLE)),
        _ => Some(address::alone_on_line(text))
            .filter(|url| !url.is_empty())
            .map(|url| Item::of_url(&url)),
    }
}

impl Item {
    fn of_url(text: &str) -> Self {
        match address::fault(text) {
            None => Self::Url(text.to_owned()),
            Some(reason) => Self::bad(text.as_bytes(), reason),
        }
    }

    fn bad(text: &[u8], reason: &'static str) -> Self {
        const MAX_SHOWN: usize = 2000;
        Self::Bad { text: address::text(&text[..text.len().min(MAX_SHOWN)]).into_owned(), reason }
    }
}

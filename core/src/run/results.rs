//! A job's records, in the order of its list.

use std::collections::BTreeSet;
use std::io;

use super::pages::Lead;
use super::{Key, Row, Rows};

/// One reading of what a [`Journal`](super::Journal) has kept.
pub trait Stored {
    /// A [block of its list](super::Journal::keep_list).
    fn block(&mut self, number: u64) -> io::Result<Option<Vec<u8>>>;

    /// Replaces `found` with what is kept under `key`, if that has a record.
    fn read(&mut self, key: Key, found: &mut Found) -> io::Result<bool>;

    /// The key and note of the oldest record that has not been [read](Self::read), from the place
    /// `from`. That starts at 0, and is moved on.
    fn unread(&mut self, from: &mut u64) -> io::Result<Option<(Key, Vec<u8>)>>;
}

/// What is kept of a request.
#[derive(Debug, Default)]
pub struct Found {
    /// The [`Change::note`](super::Change::note).
    pub note: Vec<u8>,
    /// The [`Change::record`](super::Change::record).
    pub record: Vec<u8>,
    /// Whether this reading has had it before.
    pub was_read: bool,
}

/// A record among a job's results.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Finding<'a> {
    /// The row that it answers, unless its request has left the list.
    pub row: Option<&'a Row>,
    /// As it is kept. It is empty for a row that has none yet.
    pub record: &'a [u8],
    /// Whether it is of a page after the first.
    pub is_later_page: bool,
    /// Whether it names a next page. That comes next, if it has a record yet.
    pub leads_on: bool,
    /// Whether it adds nothing: an earlier row has had it, or it is a page that none leads to any more.
    pub is_surplus: bool,
}

/// Shows `take` the record of each row of the job's list, page by page, and then those that no row
/// asks for, oldest first. Gives the list, read to its end.
///
/// # Errors
/// If the job cannot be read, or `take` fails.
pub fn each_result(
    job: &mut dyn Stored,
    take: &mut dyn FnMut(Finding<'_>) -> io::Result<()>,
) -> io::Result<Rows> {
    let (mut rows, found) = (Rows::default(), &mut Found::default());
    let mut has_list = false;
    while let Some(row) = rows.next(job)? {
        has_list = true;
        each_page(job, (row.key, Some(&row)), found, take)?;
    }
    let mut from = 0;
    while has_list && let Some((key, note)) = job.unread(&mut from)? {
        if !Lead::parse(&note).is_some_and(|lead| lead.is_later) {
            each_page(job, (key, None), found, take)?;
        }
    }
    from = 0;
    while let Some((key, _)) = job.unread(&mut from)? {
        job.read(key, found)?;
        let (record, is_later_page, is_surplus) = (&found.record, has_list, has_list);
        take(Finding { row: None, record, is_later_page, leads_on: false, is_surplus })?;
    }
    Ok(rows)
}

fn each_page(
    job: &mut dyn Stored,
    (first, row): (Key, Option<&Row>),
    found: &mut Found,
    take: &mut dyn FnMut(Finding<'_>) -> io::Result<()>,
) -> io::Result<()> {
    let (mut key, mut later) = (first, BTreeSet::new());
    while job.read(key, found)? && (row.is_some() || !found.was_read) {
        let (record, is_surplus) = (&found.record, found.was_read);
        let next = Lead::next_key(first, &found.note).filter(|next| later.insert(*next));
        let (is_later_page, leads_on) = (key != first, next.is_some());
        take(Finding { row, record, is_later_page, leads_on, is_surplus })?;
        match next {
            Some(next) => key = next,
            None => return Ok(()),
        }
    }
    if key == first && row.is_some() {
        take(Finding {
            row,
            record: &[],
            is_later_page: false,
            leads_on: false,
            is_surplus: false,
        })?;
    }
    Ok(())
}

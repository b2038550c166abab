//! What a [`Trace`](crate::Trace) has of a job: its runs, its records and its saved bodies.

use std::fmt::{self, Display, Formatter};
use std::path::PathBuf;

/// One observation of a job. Its runs all have the same command, and follow one another. Its list may
/// be edited between two of them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum JobStep {
    /// A run began.
    Began {
        /// What the command asks for.
        due: Vec<Due>,
        /// The records that earlier runs have left.
        results: Vec<Record>,
    },
    /// This record's body is on the disk for good.
    Saved(Record),
    /// The run gave its user this record.
    Reported(Record),
    /// The user read the results of a list's job between two runs.
    Read {
        /// The lines of the list.
        lines: Vec<Asked>,
        /// What the results have for each row.
        rows: Vec<Answered>,
        /// Whether a run has just said that no work is left.
        is_finished: bool,
    },
    /// The run crashed, or its journal failed.
    Died,
    /// The run ended in good order.
    Ended {
        /// Whether it said that the command is to be given again.
        work_is_left: bool,
        /// The records of the whole job.
        results: Vec<Record>,
    },
}

/// How a job says that a request has ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    /// What tells the request from the job's others.
    pub name: String,
    /// Its body, if it is called done. That of a redirect which is not followed is empty.
    pub body: Option<String>,
    /// Its items. Those of an API count up from 0.
    pub items: Vec<u32>,
    /// The file that has its body, if its line names one.
    pub file: Option<PathBuf>,
}

/// A line of a list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Asked {
    /// Its id.
    pub id: String,
    /// How many items its pages have.
    pub items: u32,
    /// Whether its server gives each item only once, so that a lost answer leaves a gap.
    pub scrolls: bool,
}

/// A row among a job's results.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Answered {
    /// The id of its line.
    pub id: String,
    /// Its records, page by page.
    pub records: Vec<Record>,
    /// The items that the results give for it.
    pub items: Vec<u32>,
}

impl Record {
    /// That of a failure.
    pub fn failed(name: String) -> Self {
        Self { name, body: None, items: Vec::new(), file: None }
    }

    /// Whether it is called done, and is no redirect.
    pub fn has_page(&self) -> bool {
        self.body.as_ref().is_some_and(|body| !body.is_empty())
    }
}

/// A request that a finished job has a record of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Due {
    /// The [`Record::name`].
    pub name: String,
    /// The page that leads to it, unless the input names it. It is due only if that one is done.
    pub after: Option<String>,
}

impl Due {
    /// A request that the job may have made, and need not.
    pub fn optional(name: String) -> Self {
        Self { after: Some(name.clone()), name }
    }
}

impl Display for JobStep {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Began { results, .. } => write!(f, "a run finds {} records", results.len()),
            Self::Saved(record) => write!(f, "saves {}", record.name),
            Self::Reported(Record { name, body: Some(_), .. }) => {
                write!(f, "reports {name} as done")
            }
            Self::Reported(Record { name, body: None, .. }) => {
                write!(f, "reports {name} as failed")
            }
            Self::Read { rows, .. } => write!(f, "the results have {} rows", rows.len()),
            Self::Died => f.write_str("the run dies"),
            Self::Ended { work_is_left, results } => {
                let rest = if *work_is_left { "work left" } else { "no work left" };
                write!(f, "the run ends with {} records and {rest}", results.len())
            }
        }
    }
}

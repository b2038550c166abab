//! `polite report`: what happened, from a job, a log or a file of records.
//!
//! [`read`] turns any of them into lines, a [`Study`] makes [`findings`] of those, and [`tables`]
//! and [`html`] lay them out. [`failed`] picks the requests to make again.

mod failed;
mod findings;
mod html;
mod particulars;
mod read;
mod study;
mod tables;
mod timeline;

use std::fs;
use std::path::PathBuf;

use clap::{Args, ValueEnum};
use politeness::run::Left;

use self::failed::Failed;
use self::findings::Findings;
use self::study::Study;
use crate::command::console;
use crate::command::exit::{Exit, Fatal};
use crate::command::options::{JobPlace, ListOptions, Options, SecretOptions, values};

#[derive(Args)]
pub struct Report {
    /// A job, a --watch folder, a --log file or a file of records; - is standard input. Give a run's log beside its
    /// job or records to have both the outcomes and every try
    #[arg(value_name = "SOURCE", required = true, value_parser = values::job)]
    sources: Vec<JobPlace>,
    #[command(flatten)]
    _secrets: SecretOptions,
    /// How to print it
    #[arg(long, value_name = "FORM", default_value = "text")]
    format: Form,
    /// Also write one page, with a timeline for each site
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Print the failed requests instead, as a list for polite fetch
    #[arg(long, conflicts_with = "format")]
    failed: bool,
    /// With --failed, the run's list, from which to copy ids, bodies and headers
    #[arg(short, long, value_name = "FILE", requires = "failed")]
    input: Option<PathBuf>,
    /// That list's column of URLs
    #[arg(long, value_name = "NAME", requires = "input")]
    column: Option<String>,
    #[command(flatten)]
    _list: ListOptions,
}

#[derive(Clone, Copy, ValueEnum)]
enum Form {
    Text,
    Csv,
    Json,
}

impl Report {
    pub fn run(self, options: &Options) -> Result<Exit, Fatal> {
        self.refuse_to_overwrite()?;
        let (mut study, mut failed) = (Study::default(), self.failed.then(Failed::default));
        let (mut left, mut more_left) = (0, false);
        for source in &self.sources {
            let Left { count, or_more } = read::each_line(source, |line| {
                study.add(line);
                failed.iter_mut().for_each(|failed| failed.add(line));
            })?;
            (left, more_left) = (left + count, more_left || or_more);
        }
        let findings = Findings { left, more_left, ..study.findings() };
        if let Some(path) = &self.html {
            let written = fs::write(path, html::page(&findings));
            written.map_err(|error| Fatal::unusable("--html", path, error))?;
        }
        if let Some(failed) = failed {
            return failed.print(self.input, self.column, options);
        }
        console::print(match self.format {
            Form::Text => tables::text(&findings).into_bytes(),
            Form::Csv => tables::csv(&findings).map_err(Fatal::local)?,
            Form::Json => (serde_json::to_string(&findings).map_err(Fatal::local)? + "\n").into(),
        })?;
        Ok(Exit::Success)
    }

    /// `--html run.jsonl job` is an easy slip, and would cost the log.
    fn refuse_to_overwrite(&self) -> Result<(), Fatal> {
        match self.html.as_ref().filter(|path| read::starts_with_json(path)) {
            Some(path) => Err(Fatal::unusable("--html", path, "it holds JSON; name a new file")),
            None => Ok(()),
        }
    }
}

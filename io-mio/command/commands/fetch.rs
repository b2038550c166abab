//! `polite fetch`: many requests, and a record for each.

use std::io;

use clap::Args;
use politeness::Outcome;
use politeness::paging::Items;
use politeness::run::{Fetched, List, Saved};

use super::flags::{Judging, Keeping};
use crate::command::exit::{Exit, Fatal};
use crate::command::input::{Input, InputArgs};
use crate::command::list::Entry;
use crate::command::options::{BodyOptions, DoorOptions, Options, PageBudget, PagingOptions};
use crate::command::run::summary::Changes;
use crate::command::run::{self, Command};
use crate::command::setup;
use crate::formats::output::OnlyBody;
use crate::formats::requests::Lines;
use crate::run::{Offers, Runner};

#[derive(Args)]
pub struct Fetch {
    #[command(flatten)]
    pub input: InputArgs,
    #[command(flatten)]
    _keeping: Keeping,
    #[command(flatten)]
    _door: DoorOptions,
    #[command(flatten)]
    _body: BodyOptions,
    #[command(flatten)]
    _judging: Judging,
    #[command(flatten)]
    _paging: PagingOptions,
    #[command(flatten)]
    _pages: PageBudget,
}

impl Fetch {
    pub fn run(self, options: &Options) -> Result<Exit, Fatal> {
        let piped_body = options.body.data.iter().chain(&options.body.json).any(|b| b == "@-");
        if piped_body && self.input.input.iter().any(|list| list == "-") {
            return Err(Fatal::usage("standard input cannot be both list and body; name a file"));
        }
        fetch(self.input, options, None)
    }
}

/// Makes every request of `input`. With a place for the `only` body, there are no records.
pub fn fetch(input: InputArgs, options: &Options, only: Option<OnlyBody>) -> Result<Exit, Fatal> {
    let mut config = options.config()?;
    let input = Input::open(input, options)?;
    config.home = input.home();
    let session = setup::open_session(options, config)?;
    let prints_records = only.is_none();
    let runner = match only {
        Some(place) => session.lines(options)?.only_body(place),
        None => session.lines(options)?.without_archived_bodies(),
    };
    let runner = if input.is_pipe() { runner.answering_all() } else { runner };
    let command = Fetching { prints_items: options.paging.items.is_some(), ..Fetching::default() };
    run::run(command, (session, runner), input, options, prints_records)
}

#[derive(Default)]
struct Fetching {
    offers: Offers,
    changes: Changes,
    prints_items: bool,
}

impl Command for Fetching {
    type Source = List<Lines>;

    fn offer(&mut self, entry: &Entry, runner: &mut Runner<Self::Source>) -> io::Result<()> {
        runner.offer(entry, &mut self.offers)
    }

    fn ended<'a>(&mut self, ended: &'a Fetched) -> (&'a Outcome, &'a Saved) {
        self.changes.count(ended.change);
        (&ended.outcome, &ended.saved)
    }

    fn prints_items(&self) -> bool {
        self.prints_items
    }

    fn items(ended: &Fetched) -> Option<&Items> {
        ended.items.as_ref()
    }

    fn findings(&self, list: &Self::Source) -> (Option<String>, Vec<String>) {
        (list.complaint(), self.changes.line().into_iter().collect())
    }
}

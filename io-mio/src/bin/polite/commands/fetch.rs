//! `polite fetch`: many requests, and a record for each.

use clap::Args;

use super::pages::{Chain, Pages};
use crate::exit::{Exit, Fatal};
use crate::input::{Chunk, Feed, Input, InputArgs, Line, Requests, Sites, Wanted};
use crate::job::{Journal, Standing};
use crate::options::{
    BodyOptions, DoorOptions, Hooks, JobOptions, Options, OutputOptions, PageBudget, PagingOptions,
    Patterns, RenderOptions,
};
use crate::run::{self, Done, Format, Left, Run, Source, Supply, Task};
use crate::setup::{Session, Verdicts};

#[derive(Args)]
pub struct Fetch {
    #[command(flatten)]
    input: InputArgs,
    #[command(flatten)]
    _results: OutputOptions,
    #[command(flatten)]
    _job: JobOptions,
    #[command(flatten)]
    _door: DoorOptions,
    #[command(flatten)]
    _body: BodyOptions,
    #[command(flatten)]
    _patterns: Patterns,
    #[command(flatten)]
    _hooks: Hooks,
    #[command(flatten)]
    _render: RenderOptions,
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
        fetch(self.input, options, Format::Records, Pages::new(options)?)
    }
}

/// Makes every request of `input`.
pub fn fetch(
    input: InputArgs,
    options: &Options,
    format: Format,
    pages: Option<Pages>,
) -> Result<Exit, Fatal> {
    let mut config = options.config()?;
    let requests = Requests::new(options)?;
    let journal = if format == Format::Records { Journal::open(options, &config)? } else { None };
    let input = Input::open(input, options.quiet())?;
    config.home = input.home();
    run::run(Session::open(options, config)?, journal, options, format, |batch| {
        let waker = batch.waker();
        Lines {
            feed: input.start(move || waker.wake()),
            sites: Sites::default(),
            requests,
            verdicts: Verdicts::new(options),
            pages,
            item: Vec::new(),
        }
    })
}

/// The lines of the input, as a source of work.
struct Lines {
    feed: Feed,
    sites: Sites,
    requests: Requests,
    verdicts: Verdicts,
    pages: Option<Pages>,
    /// A line on its way to the backlog.
    item: Vec<u8>,
}

/// A request of a paged API knows its chain.
type Note = Option<Box<Chain>>;

impl Lines {
    fn offer(&mut self, line: &Line<'_>, run: &mut Run<Note>) -> Result<(), Fatal> {
        let put_aside = self.sites.with_site(line, |site| {
            (!run.has_room_for(site)).then(|| {
                line.encode(&mut self.item);
                run.put_aside(site, &self.item)
            })
        });
        put_aside.flatten().unwrap_or_else(|| self.start(line, run))
    }

    fn start(&mut self, line: &Line<'_>, run: &mut Run<Note>) -> Result<(), Fatal> {
        let Wanted { request, label, path, patterns } = match self.requests.of(line) {
            Ok(wanted) => wanted,
            Err(refusal) => return run.refuse(&refusal.0, &refusal.1),
        };
        let policy = patterns.map(|own| self.verdicts.with(own));
        let mut task =
            Task { request, label, path, needs_body: false, policy, key: None, note: () };
        if let Some(pages) = &mut self.pages {
            return pages.begin(task, run);
        }
        match run.consult(&mut task)? {
            Standing::Due => run.start(task.noting(None)),
            _ => Ok(()),
        }
    }
}

impl Source for Lines {
    type Note = Note;

    fn supply(&mut self, run: &mut Run<Note>) -> Result<Supply, Fatal> {
        if !run.wants_more() {
            return Ok(Supply::Later);
        }
        let entries = match self.feed.next()? {
            Chunk::Entries(entries) => entries,
            Chunk::NotYet => return Ok(Supply::Later),
            Chunk::End => return Ok(Supply::Spent),
        };
        for entry in &entries {
            match Line::of(entry) {
                Ok(line) => self.offer(&line, run)?,
                Err(refusal) => run.refuse(&refusal.0, &refusal.1)?,
            }
        }
        Ok(Supply::Ready)
    }

    fn restore(&mut self, item: &[u8], run: &mut Run<Note>) -> Result<(), Fatal> {
        let damaged = || Fatal::local("the file of waiting URLs is damaged; check the disk");
        self.start(&Line::decode(item).ok_or_else(damaged)?, run)
    }

    fn finished(&mut self, done: Done<Note>, run: &mut Run<Note>) -> Result<(), Fatal> {
        match &mut self.pages {
            Some(pages) => pages.finished(done, run),
            None => run.record(&done, &(), &[]),
        }
    }

    fn left(&mut self, hurry: bool) -> Left {
        let unread = self.feed.left(hurry);
        Left { count: unread.count + self.pages.as_ref().map_or(0, Pages::cut_short), ..unread }
    }
}

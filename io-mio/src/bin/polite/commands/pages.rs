//! Follows paged APIs: each page's request is made when the page before it has come.

use std::path::{Path, PathBuf};

use politeness::paging::{Next, NextPage, Pager};
use politeness::{Failure, Redacted};
use serde::Serialize;

use crate::console;
use crate::exit::Fatal;
use crate::options::Options;
use crate::run::{Done, Label, Run, Task};

/// Without `--max-pages`, a chain that is longer than this is taken for an endless one.
const MAX_PAGES: u32 = 10_000;

type Note = Option<Box<Chain>>;

/// How a run follows pages.
pub struct Pages {
    next: NextPage,
    max_pages: Option<u32>,
    quiet: bool,
    cut_short: u64,
}

/// The pages that follow from one line of the input.
pub struct Chain {
    pager: Pager,
    /// What every page inherits from the first.
    first: Task<()>,
}

#[derive(Serialize)]
struct Fields {
    page: u32,
}

impl Pages {
    /// `None` unless the options ask for pages to be followed.
    pub fn new(options: &Options) -> Result<Option<Self>, Fatal> {
        let paging = &options.paging;
        let next = match (&paging.next_pointer, paging.follow_next, paging.max_pages) {
            (Some(pointer), ..) => NextPage::Pointer(pointer.clone()),
            (None, Some(true), _) => NextPage::LinkHeader,
            (None, _, None) => return Ok(None),
            (None, _, Some(_)) => {
                return Err(Fatal::usage(
                    "--max-pages needs --follow-next or --next-pointer; \
                     to stop a list early, use --max-requests",
                ));
            }
        };
        let max_pages = paging.max_pages.map(u32::from);
        Ok(Some(Self { next, max_pages, quiet: options.quiet(), cut_short: 0 }))
    }

    /// Makes `task` the first page of a chain.
    pub fn begin(&self, mut task: Task<()>) -> Task<Note> {
        task.needs_body = matches!(self.next, NextPage::Pointer(_));
        let pager = Pager::new(task.request.clone(), self.max_pages.unwrap_or(MAX_PAGES));
        task.clone().noting(Some(Box::new(Chain { pager, first: task })))
    }

    /// Records a page, and starts the next.
    pub fn finished(&mut self, mut done: Done<Note>, run: &mut Run<Note>) -> Result<(), Fatal> {
        let Some(mut chain) = done.note.take() else { return run.record(&done, &()) };
        let page = chain.pager.page();
        run.record(&done, &Fields { page })?;
        let Ok(response) = &done.outcome.result else { return Ok(()) };
        let warn = |what: &str| {
            if !self.quiet {
                console::say(format_args!("{}: {what}", Redacted::url(&response.url)));
            }
        };
        match chain.pager.turn(&self.next, response) {
            Ok(Next::Page(request)) => {
                let label = Label { id: done.label.id, url: request.url.to_string() };
                let path = chain.first.path.as_deref().map(|first| numbered(first, page + 1));
                let task = Task { request: *request, label, path, ..chain.first.clone() };
                return run.start(task.noting(Some(chain)));
            }
            Ok(Next::Circle) => warn("its next page leads back to an earlier one; ending here"),
            Ok(Next::Limit) if self.max_pages.is_none() => {
                warn(&format!("this is page {page}, and there are more; raise --max-pages"));
                self.cut_short += 1;
            }
            Ok(Next::Limit | Next::End) => {}
            Err(Failure { kind, message, .. }) => {
                let message = format!("no page can follow page {page}: {message}");
                return run.refuse(&done.label, &Failure::new(kind, message));
            }
        }
        Ok(())
    }

    /// How many chains ended at a limit that the user did not set.
    pub fn cut_short(&self) -> u64 {
        self.cut_short
    }
}

/// `list.json` is followed by `list.2.json`.
fn numbered(first: &Path, page: u32) -> PathBuf {
    first
        .with_extension(page.to_string())
        .with_added_extension(first.extension().unwrap_or_default())
}

//! `polite crawl`: follows links, sitemaps and feeds, with a record for each page.

use std::io;

use clap::Args;
use politeness::Outcome;
use politeness::crawl::{self, Budget, Document, Skip};
use politeness::run::{Crawling, Saved};

use super::flags::{Judging, Keeping};
use crate::command::console::{self, counted};
use crate::command::exit::{Exit, Fatal};
use crate::command::input::{Input, InputArgs};
use crate::command::list::Entry;
use crate::command::options::{CrawlOptions, DoorOptions, Options, PageBudget};
use crate::command::run::summary::Changes;
use crate::command::run::{self, Command};
use crate::command::{secrets, setup};
use crate::formats::requests::Screen;
use crate::run::Crawler;

#[derive(Args)]
pub struct Crawl {
    #[command(flatten)]
    input: InputArgs,
    #[command(flatten)]
    _crawl: CrawlOptions,
    #[command(flatten)]
    _pages: PageBudget,
    #[command(flatten)]
    _keeping: Keeping,
    #[command(flatten)]
    _door: DoorOptions,
    #[command(flatten)]
    _judging: Judging,
}

impl Crawl {
    pub fn run(self, options: &Options) -> Result<Exit, Fatal> {
        let mut config = options.config()?;
        config.mirrors = options.mirrors();
        let input = Input::open(self.input, options)?;
        config.home = input.home();
        let screen = Screen::new(options, &config);
        let session = setup::open_session(options, config)?;
        let crawler = session.crawl(options)?;
        let pages = Pages {
            screen,
            changes: Changes::default(),
            start_says_nofollow: false,
            lists_skipped: options.crawl.skipped.is_some(),
            archives: options.output.warc.is_some(),
            quiet: options.quiet(),
        };
        run::run(pages, (session, crawler), input, options, true)
    }
}

struct Pages {
    screen: Screen,
    changes: Changes,
    lists_skipped: bool,
    archives: bool,
    start_says_nofollow: bool,
    quiet: bool,
}

impl Command for Pages {
    type Source = Crawling;

    fn offer(&mut self, entry: &Entry, crawler: &mut Crawler) -> io::Result<()> {
        crawler.offer(entry, &self.screen)
    }

    fn ended<'a>(&mut self, document: &'a Document) -> (&'a Outcome, &'a Saved) {
        if let Some(warning) = document.warning.as_ref().filter(|_| !self.quiet) {
            let url = secrets::rules().url(&document.url);
            console::say(format_args!("warning: {:.200}: {warning}", url.as_str()));
        }
        self.changes.count(document.change);
        self.start_says_nofollow |= document.depth == 0 && document.signals.nofollow;
        (&document.outcome, &document.saved)
    }

    fn findings(&self, source: &Crawling) -> (Option<String>, Vec<String>) {
        let summary = source.crawl().summary();
        let mut lines = vec![format!("{} found", counted(summary.unique, "unique URL"))];
        let skipped = summary.skipped.iter();
        lines.extend(skipped.map(|(&skip, count)| format!("  {count} {}", reason(skip))));
        if !summary.skipped.is_empty() && !self.lists_skipped {
            lines.push("  --skipped FILE lists the links that were not followed".into());
        }
        if summary.withheld > 0 {
            let archived = if self.archives { ", but in the WARC file all the same" } else { "" };
            lines.push(format!(
                "  {} not reported, by --save or --modified-since{archived}",
                summary.withheld
            ));
        }
        lines.extend(self.changes.line());
        let is_ended = self.start_says_nofollow && summary.skipped.contains_key(&Skip::Nofollow);
        let complaint = (is_ended && summary.left == 0).then(|| {
            "warning: the crawl ended at a start page that says nofollow; \
             --follow-nofollow follows its links all the same"
                .into()
        });
        (complaint, lines)
    }

    fn limit(&self, source: &Crawling) -> Option<&'static str> {
        source.crawl().summary().budget.map(|budget| match budget {
            Budget::Pages => "by --max-pages",
            Budget::Time => "by --max-time",
        })
    }
}

fn reason(skip: Skip) -> String {
    match skip {
        Skip::Scope => "out of scope, on other sites".into(),
        Skip::Excluded => "ruled out by --include or --exclude".into(),
        Skip::Parent => "above the start URLs, by --no-parent".into(),
        Skip::Beside => "not below the path that a start URL has moved to; --same-host HOST takes in all of that site".into(),
        Skip::Twin => "the same as others but for www.".into(),
        Skip::Nofollow => "only on pages that say nofollow; --follow-nofollow lifts this".into(),
        Skip::Action => "taken for actions, being marked nofollow and having a query; --follow-nofollow lifts this".into(),
        Skip::LoggedIn => "marked nofollow, which a crawl with a login leaves alone; --follow-nofollow lifts this".into(),
        Skip::LogOut => "that would log out".into(),
        Skip::Depth => "past --max-depth".into(),
        Skip::Robots => "forbidden by robots.txt".into(),
        Skip::Private => "at private addresses; --allow-private lifts this".into(),
        Skip::Repeats => format!("cut as a trap: a path segment repeats over {} times; --trap-limit 0 lifts this", crawl::MAX_REPEATS),
        Skip::Variants => "cut as a trap: URLs like them brought nothing new; --trap-limit 0 lifts this".into(),
        Skip::Endless => format!("cut as a trap: over {} links deep; --max-depth lifts this", crawl::MAX_DEPTH),
        _ => "left out".into(),
    }
}

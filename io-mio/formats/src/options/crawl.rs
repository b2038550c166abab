//! The options of a crawl.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use clap::Args;
use jiff::fmt::rfc2822;
use jiff::tz::Offset;
use jiff::{Timestamp, civil};
use politeness::{cache, crawl, parse_site_name};
use regex::Regex;

use super::{Options, values};

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Crawl")]
#[doc(hidden)]
pub struct CrawlOptions {
    /// Crawl this host too; NAME=ALIAS says that two hosts are one site; repeatable
    #[arg(long, value_name = "HOST", value_parser = hosts, value_delimiter = ',')]
    pub same_host: Vec<SameHost>,
    /// Follow only URLs that match; repeatable
    #[arg(long, value_name = "REGEX", value_parser = values::pattern)]
    pub include: Vec<Regex>,
    /// Follow no URL that matches; repeatable
    #[arg(long, value_name = "REGEX", value_parser = values::pattern)]
    pub exclude: Vec<Regex>,
    /// Stay in or below the folders of the start URLs
    #[arg(long)]
    pub no_parent: Option<bool>,
    /// Also read the sitemaps that robots.txt names
    #[arg(long)]
    pub sitemaps: Option<bool>,
    /// Also fetch images, media, styles and scripts, on any host
    #[arg(long)]
    pub assets: Option<bool>,
    /// Follow whatever is marked nofollow, though such links may change things
    #[arg(long)]
    pub follow_nofollow: Option<bool>,
    /// This query parameter makes no other page; repeatable
    #[arg(long, value_name = "NAME", value_parser = values::parameter)]
    pub drop_param: Vec<String>,
    /// Give only URLs that match a record and a file; all are followed and go into --warc; repeatable
    #[arg(long, value_name = "REGEX", value_parser = values::pattern)]
    pub save: Vec<Regex>,
    /// List the links that were not followed in this file, as JSON Lines
    #[arg(long, value_name = "FILE")]
    pub skipped: Option<PathBuf>,
    /// Mark a page whose content an earlier one had
    #[arg(long)]
    pub dedupe: Option<bool>,
    /// Report only pages last modified then or later, such as 2026-03-31 (UTC)
    #[arg(long, value_name = "DATE", value_parser = date)]
    pub modified_since: Option<SystemTime>,
    /// Mark each page new, changed, markup, unchanged or gone, against the --job of an earlier crawl
    #[arg(long, value_name = "JOB")]
    pub changed_since: Option<PathBuf>,
    /// The most links from a start URL, which has depth 0
    #[arg(long, value_name = "N", value_parser = values::number)]
    pub max_depth: Option<u32>,
    /// The time for each site
    #[arg(long, value_name = "TIME", value_parser = values::time_limit)]
    pub max_time: Option<Duration>,
    /// Leave a shape of URL after this many in a row bring nothing new; 0 never does [default: 12]
    #[arg(long, value_name = "N", value_parser = values::number)]
    pub trap_limit: Option<u32>,
}

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Changes")]
#[doc(hidden)]
pub struct WatchOptions {
    /// Compare with the last whole run kept in this folder; the same command resumes a broken one
    #[arg(long, value_name = "DIR")]
    pub watch: Option<PathBuf>,
    /// Text, or part of a link, that is no change; repeatable
    #[arg(long, value_name = "REGEX", value_parser = values::pattern)]
    pub ignore: Vec<Regex>,
}

/// A host, and its aliases.
#[derive(Clone, Debug)]
pub struct SameHost(Vec<String>);

fn hosts(text: &str) -> Result<SameHost, String> {
    let names = text.split('=').map(parse_site_name).collect::<Result<_, _>>();
    names.map(SameHost).map_err(|_| {
        "give a host such as example.org, or example.org=www.example.org, \
         with no scheme, port or wildcard"
            .into()
    })
}

fn date(text: &str) -> Result<SystemTime, String> {
    let text = text.trim();
    let in_utc = || Offset::UTC.to_timestamp(text.parse::<civil::DateTime>().ok()?).ok();
    let as_http = || rfc2822::DateTimeParser::new().parse_timestamp(text).ok();
    let time = text.parse::<Timestamp>().ok().or_else(in_utc).or_else(as_http);
    time.and_then(|time| time.try_into().ok())
        .ok_or_else(|| "give a date such as 2026-03-31 or 2026-03-31T12:00:00+02:00".into())
}

impl Options {
    /// The scope and limits of a crawl.
    pub fn crawl(&self) -> crawl::Options {
        let (given, mut options) = (&self.crawl, crawl::Options::default());
        options.hosts = given.same_host.iter().flat_map(|names| names.0.clone()).collect();
        (options.include, options.exclude) = (given.include.clone(), given.exclude.clone());
        options.no_parent = given.no_parent == Some(true);
        options.sitemaps = given.sitemaps == Some(true);
        options.assets = given.assets == Some(true);
        options.follow_nofollow = given.follow_nofollow == Some(true);
        (options.drop_params, options.save) = (given.drop_param.clone(), given.save.clone());
        options.list_skipped = given.skipped.is_some();
        options.ignore = self.watch.ignore.clone();
        options.dedupe = given.dedupe == Some(true);
        options.retry_failed = self.job.retry_failed == Some(true);
        options.modified_since = given.modified_since;
        (options.max_depth, options.max_time) = (given.max_depth, given.max_time);
        options.max_pages = self.pages.max_pages.map(|most| most.get().into());
        options.trap_limit = given.trap_limit.or(options.trap_limit).filter(|&limit| limit > 0);
        options.save_large = self.output.output_dir.is_some()
            && self.output.warc.is_none()
            && options.modified_since.is_none()
            && !self.renders();
        options
    }

    /// Whether something must be given each body of a list, so that a 304 would not do.
    pub fn needs_every_body(&self) -> bool {
        let uses_cache = self.door.host.request.cache.is_some_and(|mode| mode != cache::Mode::Off);
        let is_judged = !self.patterns.expect.is_empty() || self.hooks.check.is_some();
        self.output.output_dir.is_some() || self.renders() || uses_cache || is_judged
    }

    /// The name of each alias. Pairs that share a host are one site, in whatever order they come.
    pub fn mirrors(&self) -> BTreeMap<String, String> {
        let mut mirrors = BTreeMap::<String, String>::new();
        for pair in self.crawl.same_host.iter().flat_map(|names| names.0.windows(2)) {
            let [name, alias] =
                [0, 1].map(|at| mirrors.get(&pair[at]).unwrap_or(&pair[at]).clone());
            if name != alias {
                mirrors.values_mut().filter(|of| **of == alias).for_each(|of| of.clone_from(&name));
                mirrors.insert(alias, name);
            }
        }
        mirrors
    }
}

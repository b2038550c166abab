//! `polite cache`: looks after the cache.

use std::io::{self, BufWriter, Write};
use std::ops::ControlFlow;
use std::time::{Duration, SystemTime};

use crate::cache::{Removed, Selection, Summary, Upkeep};
use clap::{Args, Subcommand};
use politeness::cache::{Error, Key};
use politeness::{Response, Source, log, parse_url};

use crate::command::console::{self, escaped};
use crate::command::exit::{Exit, Fatal};
use crate::command::list::with_scheme;
use crate::command::options::{CacheLocation, Options, SecretOptions, values};
use crate::command::secrets;
use crate::command::setup::open_cache;
use crate::formats::record::write_stored;

#[derive(Args)]
pub struct Cache {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    _location: CacheLocation,
    #[command(flatten)]
    _secrets: SecretOptions,
}

#[derive(Subcommand)]
enum Action {
    /// Print the time, status, size, method and URL of each entry
    List {
        /// Only the URLs that start with this
        prefix: Option<String>,
    },
    /// Print the record of a URL's newest entry
    Show { url: String },
    /// Remove the entries of some URLs, or all
    #[group(required = true, multiple = false)]
    Remove {
        #[arg(value_name = "URL")]
        urls: Vec<String>,
        /// The URLs that start with this
        #[arg(long)]
        prefix: Option<String>,
        /// Everything
        #[arg(long)]
        all: bool,
    },
    /// Remove old entries, and give their space back
    Prune {
        /// Those older than this [default: the configured --cache-max-age]
        #[arg(long, alias = "cache-max-age", value_name = "TIME", value_parser = values::time)]
        older_than: Option<Duration>,
        /// The oldest, until the bodies fit in this
        #[arg(long, value_name = "SIZE", value_parser = values::size)]
        keep: Option<u64>,
    },
}

impl Cache {
    pub fn run(self, options: &Options) -> Result<Exit, Fatal> {
        let location = &options.door.cache;
        if let Some(folder) = location
            .cache_dir
            .as_ref()
            .filter(|folder| !folder.is_dir() && location.cache_url.is_none())
        {
            return Err(Fatal::unusable("--cache-dir", folder, "there is no such folder"));
        }
        let mut cache = open_cache(location).map_err(Fatal::Usage)?;
        match self.action {
            Action::List { prefix } => list(&mut *cache, prefix),
            Action::Show { url } => show(&mut *cache, &Address::parse(&url)?),
            Action::Remove { urls, prefix, all } => {
                let urls: Vec<_> =
                    urls.iter().map(|url| Address::parse(url)).collect::<Result<_, _>>()?;
                let prefix = prefix.map(|text| stored_prefix(&text));
                let ranges = (prefix.as_deref().map(Selection::Prefix).into_iter())
                    .chain(all.then_some(Selection::All));
                let removed: Result<Vec<_>, _> = match urls.is_empty() {
                    true => ranges.map(|some| cache.remove(some)).collect(),
                    false => urls.iter().map(|url| url.remove(&mut *cache)).collect(),
                };
                let removed = removed.map_err(Fatal::local)?;
                tell(&removed, options);
                let missed = !urls.is_empty() && removed.iter().any(|some| some.entries == 0);
                Ok(if missed { Exit::Failures } else { Exit::Success })
            }
            Action::Prune { older_than, keep } => {
                let age = older_than.or(options.door.host.request.cache_max_age);
                if age.is_none() && keep.is_none() {
                    return Err(Fatal::usage("say what to prune: --older-than 30d, or --keep 1GB"));
                }
                let before = age.and_then(|age| SystemTime::now().checked_sub(age));
                tell(&[cache.prune(before, keep).map_err(Fatal::local)?], options);
                Ok(Exit::Success)
            }
        }
    }
}

/// What finds the entries of a URL.
struct Address {
    /// The URL as it would be stored now.
    url: String,
    /// The key of a plain GET, which holds under other rules of redaction too, such as 0.1.0's.
    key: Key,
}

impl Address {
    fn parse(text: &str) -> Result<Self, Fatal> {
        let mut url = parse_url(&with_scheme(text)).map_err(Fatal::usage)?;
        url.set_fragment(None);
        Ok(Self { url: secrets::rules().url(&url).to_string(), key: Key::of_get(url) })
    }

    fn remove(&self, cache: &mut dyn Upkeep) -> Result<Removed, Error> {
        let by_url = cache.remove(Selection::Url(&self.url))?;
        let by_key = cache.remove(Selection::Key(self.key))?;
        Ok(Removed { entries: by_url.entries + by_key.entries, bytes: by_url.bytes + by_key.bytes })
    }
}

fn stored_prefix(text: &str) -> String {
    secrets::rules().text(&with_scheme(text)).to_string()
}

fn list(cache: &mut dyn Upkeep, prefix: Option<String>) -> Result<Exit, Fatal> {
    let whole = prefix.as_deref().and_then(|text| Address::parse(text).ok());
    let prefix = prefix.as_deref().map(stored_prefix);
    let mut out = BufWriter::new(io::stdout());
    let mut written = Ok(());
    let mut print = |entry: Summary| {
        let (time, status) = (log::timestamp(entry.stored), entry.status.as_u16());
        let (size, method, url) = (entry.bytes, entry.method, escaped(entry.url));
        written = writeln!(out, "{time}\t{status}\t{size}\t{method}\t{url}");
        if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    let selection = prefix.as_deref().map_or(Selection::All, Selection::Prefix);
    cache.list(selection, &mut print).map_err(Fatal::local)?;
    if let Some((Address { key, .. }, prefix)) = whole.zip(prefix) {
        let mut print_new = |entry: Summary| match entry.url.starts_with(&prefix) {
            true => ControlFlow::Continue(()),
            false => print(entry),
        };
        cache.list(Selection::Key(key), &mut print_new).map_err(Fatal::local)?;
    }
    written.and_then(|()| out.flush()).map_err(Fatal::output)?;
    Ok(Exit::Success)
}

fn show(cache: &mut dyn Upkeep, Address { url, key }: &Address) -> Result<Exit, Fatal> {
    let selections = [Selection::Url(url), Selection::Key(*key)];
    let newest = selections.into_iter().find_map(|some| cache.newest(some).transpose());
    let Some(entry) = newest.transpose().map_err(Fatal::local)? else {
        console::say(format_args!("{url} is not in the cache; polite cache list shows what is"));
        return Ok(Exit::Failures);
    };
    let url = parse_url(url).map_err(Fatal::usage)?;
    let mut response = Response::new(url, entry.status, entry.headers, entry.body);
    response.source = Source::Cache;
    response.headers.remove(politeness::cache::Entry::SEALED);
    response.headers.remove(politeness::cache::Entry::KEYED);
    response.headers.remove(politeness::cache::Entry::COOKIES);
    response.insecure = response.headers.remove(politeness::cache::Entry::INSECURE).is_some();
    let mut line = Vec::new();
    write_stored(&response, entry.stored, &mut line);
    io::stdout().write_all(&line).map_err(Fatal::output)?;
    Ok(Exit::Success)
}

fn tell(removed: &[Removed], options: &Options) {
    let sum = |part: fn(&Removed) -> u64| removed.iter().map(part).sum();
    let entries = console::counted(sum(|some| some.entries), "response");
    if !options.quiet() {
        console::say(format_args!("removed {entries}, {}", console::size(sum(|some| some.bytes))));
    }
}

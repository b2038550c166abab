//! The command line, and a module for each command.

mod cache;
mod crawl;
mod fetch;
mod flags;
mod get;
mod help;
mod keys;
mod proxy;
mod results;
mod robots;
mod sites;

use std::ffi::OsString;
use std::path::PathBuf;

use clap::error::{ContextKind, ErrorKind};
use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};

pub use self::fetch::Fetch;
use crate::command::exit::Fatal;
use crate::command::options::{self, Options};
use crate::command::{advice, os, plan, report, tour};

/// Fetches URLs politely: named, within robots.txt, paced and retried.
#[derive(Parser)]
#[command(name = "polite", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// The config file [default: polite/config.toml in your config folder]
    #[arg(long, value_name = "FILE", global = true)]
    config: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    /// Fetch one URL, and print or save its body
    Get(Box<get::Get>),
    /// Fetch many URLs, and print a JSON record for each
    Fetch(Box<fetch::Fetch>),
    /// Follow links, sitemaps and feeds, and print a JSON record for each page
    Crawl(Box<crawl::Crawl>),
    /// Run any program, and make its HTTP and HTTPS requests polite
    Run(Box<proxy::Run>),
    /// Be a polite proxy for other programs, and print the variables that they need
    Proxy(Box<proxy::Standing>),
    /// Print a job's records or items, as JSON Lines or as a sheet
    Results(results::Results),
    /// Forecast a fetch: its requests, its time and the sites that decide it
    Plan(Box<plan::Plan>),
    /// Sum up a job, a log or records: outcomes, latency and gaps
    Report(report::Report),
    /// Say whether robots.txt allows each URL
    Robots(Box<robots::Robots>),
    /// Look after the cache
    Cache(cache::Cache),
    /// Make a key that signs requests, and the directory that publishes it
    Keys(keys::Keys),
    /// Show the turns and holds that processes share
    Sites(sites::Sites),
    /// Watch a crawl of a small site that misbehaves, with no internet
    Tour,
    /// Print a script that completes commands and options in a shell
    Completions(help::Completions),
    /// Print the man page
    Man,
}

/// The whole command line, as it is parsed and as help shows it.
pub fn definition() -> clap::Command {
    help::with_examples(options::as_flags(Cli::command()))
}

/// Runs the command that the arguments name, and gives its exit code.
pub fn dispatch(program: &[OsString], arguments: &[OsString]) -> Result<u8, Fatal> {
    let matches = parse(arguments)?;
    // Only for the commands that use them, so that a bad config file stops no other.
    let options = || load_options(matches.subcommand().map_or(&matches, |(_, flags)| flags));
    let command = Cli::from_arg_matches(&matches).map_err(Fatal::usage)?.command;
    let is_programs = matches!(command, Command::Run(_));
    (if is_programs { os::catch_signals_of_stores() } else { os::catch_signals() })
        .map_err(Fatal::local)?;
    crate::locks::on_wait(|locked| crate::command::console::say(format_args!("waiting: {locked}")));
    let exit = match command {
        Command::Get(get) => get.run(&options()?),
        Command::Fetch(fetch) => fetch.run(&options()?),
        Command::Crawl(crawl) => crawl.run(&options()?),
        Command::Run(run) => return run.run(&options()?),
        Command::Proxy(proxy) => proxy.run(&options()?),
        Command::Results(results) => results.run(),
        Command::Plan(plan) => plan.run(&options()?),
        Command::Report(report) => report.run(&options()?),
        Command::Robots(robots) => robots.run(&options()?),
        Command::Cache(cache) => cache.run(&options()?),
        Command::Keys(keys) => keys.run(&options()?),
        Command::Sites(sites) => sites.run(&options()?),
        Command::Tour => tour::run(program),
        Command::Completions(completions) => completions.run(),
        Command::Man => help::man(),
    };
    exit.map(|exit| exit as u8)
}

/// The options in force for a command whose flags are `flags`.
fn load_options(flags: &ArgMatches) -> Result<Options, Fatal> {
    let file = flags.get_one::<PathBuf>("config");
    let options = Options::load(file.map(PathBuf::as_path))?.with_flags(flags)?;
    crate::command::secrets::adopt(options.secrets());
    Ok(options)
}

/// Leaves help and most errors to clap, but not those that quote a value: it may be a secret.
fn parse(arguments: &[OsString]) -> Result<ArgMatches, Fatal> {
    let is_brief = arguments.iter().take_while(|word| *word != "--").any(|word| word == "-h");
    let polite = if is_brief { help::brief(definition()) } else { definition() };
    let words = [OsString::from("polite")].into_iter().chain(arguments.iter().cloned());
    polite.try_get_matches_from(words).map_err(|error| {
        let argument = error.get(ContextKind::InvalidArg).map(ToString::to_string);
        let argument = argument.unwrap_or_default();
        match error.kind() {
            ErrorKind::ValueValidation | ErrorKind::InvalidValue => {
                let flag = argument.split(' ').next().unwrap_or_default();
                Fatal::Usage(format!("{flag}: {}", options::remedy(&error)))
            }
            ErrorKind::UnknownArgument if !argument.starts_with('-') => Fatal::usage(
                "there is one argument too many; quote a value that has spaces, \
                 and use polite fetch for several URLs",
            ),
            ErrorKind::UnknownArgument if let Some(advice) = advice::for_flag(&argument) => {
                Fatal::Usage(format!("there is no {argument} here; {advice}"))
            }
            ErrorKind::InvalidSubcommand
                if error.get(ContextKind::SuggestedSubcommand).is_none() =>
            {
                Fatal::usage("start with a command, as in polite get URL; --help lists them")
            }
            _ => error.exit(),
        }
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_definitions_agree_with_each_other() {
        super::definition().debug_assert();
    }
}

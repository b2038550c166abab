//! Replays one seed, or sweeps many.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;
use politeness_sim::check::Promise;
use politeness_sim::{Fault, Recording, Sweep, World, direct, net, sweep};

const LEGEND: &str = "\
Each line has the time in seconds, and who saw what.
  r1  a request of the caller's    c1  a connection    x1  one request on the wire, with its answer
  caller  the program that wants pages    sender  the fetcher's side of the network
  server  a site, or a proxy              fault   what the simulator has just made go wrong
  cache, jar, job, limiter, log, store    what the fetcher keeps, or is held to";

/// Runs the core in simulated worlds, and checks its promises.
#[derive(Parser)]
struct Options {
    /// Print this seed's timeline and verdicts
    #[arg(long, value_name = "N", conflicts_with_all = ["seeds", "from"])]
    seed: Option<u64>,
    /// Check this many seeds
    #[arg(long, value_name = "N", default_value_t = 500)]
    seeds: u64,
    /// The first seed to check
    #[arg(long, value_name = "N", default_value_t = 0)]
    from: u64,
    /// Drive the door alone, without the transport and the network
    #[arg(long)]
    direct: bool,
    /// Run several fetchers that share a store of turns
    #[arg(long, conflicts_with = "direct")]
    shared: bool,
    /// Make worlds of bans, walls and outages
    #[arg(long, conflicts_with = "shared")]
    troubled: bool,
    /// Run lists, paged APIs and crawls with a job, through crashes, stops and full disks
    #[arg(long, conflicts_with_all = ["shared", "troubled"])]
    job: bool,
    /// As --job, but crawls only
    #[arg(long, conflicts_with_all = ["shared", "troubled", "job"])]
    crawl: bool,
    /// Make worlds of HTTP/2 and missing issuers
    #[arg(long, conflicts_with_all = ["direct", "shared", "troubled", "job", "crawl"])]
    secure: bool,
    /// Make worlds of thousands of sites, some dead and some on one server
    #[arg(long, requires = "direct", conflicts_with_all = ["troubled", "job", "crawl"])]
    wide: bool,
    /// Make worlds that have one name with and without www
    #[arg(long, conflicts_with_all = ["shared", "troubled", "job", "crawl", "secure", "wide"])]
    twins: bool,
}

fn main() -> io::Result<ExitCode> {
    let options = Options::parse();
    let runner: fn(&World) -> Recording = if options.direct { direct::run } else { net::run };
    let world: fn(u64) -> World = match options {
        Options { shared: true, .. } => World::crowd,
        Options { troubled: true, .. } => World::troubled,
        Options { job: true, .. } => World::job,
        Options { crawl: true, .. } => World::crawl,
        Options { secure: true, .. } => World::secure,
        Options { wide: true, .. } => World::wide,
        Options { twins: true, .. } => World::twins,
        _ => World::generate,
    };
    let out = &mut io::stdout().lock();
    let kept = match options.seed {
        Some(seed) => replay(out, &runner(&world(seed)))?,
        None => {
            let seeds = options.from..options.from.saturating_add(options.seeds);
            summarise(out, &sweep(seeds, world, runner), &options)?
        }
    };
    Ok(if kept { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn replay(out: &mut impl Write, Recording { trace, .. }: &Recording) -> io::Result<bool> {
    let terms = &trace.terms;
    writeln!(out, "{LEGEND}\n\nThis world's settings:")?;
    writeln!(out, "in flight {}, tries {}", terms.concurrency, terms.max_tries)?;
    writeln!(out, "back-off {:?} to {:?}", terms.backoff, terms.max_backoff)?;
    writeln!(out, "any site: {:?}", terms.general)?;
    terms.named.iter().try_for_each(|(site, terms)| writeln!(out, "{site}: {terms:?}"))?;
    writeln!(out, "shared budgets: {:?}\n\n{trace}", terms.members)?;
    let mut kept = true;
    for promise in Promise::ALL {
        let violations = promise.check(trace);
        if violations.is_empty() {
            writeln!(
                out,
                "{promise:?} kept, over {} {}",
                promise.examined(trace),
                promise.subjects()
            )?;
        }
        violations.iter().try_for_each(|violation| writeln!(out, "{violation}"))?;
        kept &= violations.is_empty();
    }
    Ok(kept)
}

fn summarise(out: &mut impl Write, sweep: &Sweep, options: &Options) -> io::Result<bool> {
    writeln!(out, "Faults")?;
    for fault in Fault::ALL {
        writeln!(out, "{:>10}  {fault:?}", sweep.fired.get(fault).unwrap_or(&0))?;
    }
    writeln!(out, "Endings")?;
    sweep.endings.iter().try_for_each(|(name, count)| writeln!(out, "{count:>10}  {name}"))?;
    let flags = [
        (options.direct, " --direct"),
        (options.shared, " --shared"),
        (options.troubled, " --troubled"),
        (options.job, " --job"),
        (options.crawl, " --crawl"),
        (options.secure, " --secure"),
        (options.wide, " --wide"),
        (options.twins, " --twins"),
    ];
    let flag =
        String::from_iter(flags.into_iter().filter_map(|(is_set, flag)| is_set.then_some(flag)));
    for (seed, complaint) in &sweep.failures {
        writeln!(out, "{complaint}\n    cargo run -p politeness-sim -- --seed {seed}{flag}")?;
    }
    writeln!(out, "{} of {} seeds failed", sweep.failures.len(), options.seeds)?;
    Ok(sweep.failures.is_empty())
}

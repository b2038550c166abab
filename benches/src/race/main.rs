//! Races the release binary and the `Client` against the peers that are installed.
//!
//! A server works on loopback from core 0 and counts the requests; each racer has core 1. Racers take
//! turns within each round, so that a change in the machine's load falls on all alike.

mod courses;
mod figures;
mod measure;
mod nginx;
mod proxies;
mod python;
mod track;
mod web;
mod wide;

use clap::{Parser, ValueEnum};

use self::track::Track;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Races polite against curl, reqwest, wget2, Scrapy and wrk, as far as they are on the PATH.
#[derive(Parser)]
struct Arguments {
    /// The courses to run [default: all]
    courses: Vec<Course>,
    /// The runs of each racer, of which the median counts
    #[arg(long, default_value = "5")]
    rounds: std::num::NonZeroUsize,
    /// Multiplies the number of URLs
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    /// Only the racers whose names contain one of these
    #[arg(long)]
    only: Vec<String>,
    /// Race this binary in place of the polite of this tree
    #[arg(long, value_name = "FILE")]
    polite: Option<std::path::PathBuf>,
    /// Race this other polite too, such as the last release's
    #[arg(long, value_name = "FILE")]
    against: Option<std::path::PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Course {
    /// A crawl of 20,000 named sites, some slow, shared or dead, at the default pause
    Web,
    /// 15,000 sites whose lookups take 100 ms
    Names,
    /// 3,000 TLS sites with one page each
    Cold,
    /// Gzipped pages of 100 KB, with and without an archive
    Warc,
    /// 150,000 pages of 1 KB from 100 sites, with no pause
    Http,
    /// The same over TLS
    Tls,
    /// The same over HTTP/2; and 2,000 such sites with four pages each, at a pause of 2 s
    Http2,
    /// The plain pages with a job, a cache, a log or signatures
    Extras,
    /// Files and a job, on a disk whose flush takes 5 ms
    Disk,
    /// 2,000 sites of 10 pages, sorted by site, with a pause of 1 s
    Paced,
    /// A million URLs waiting, sorted by site
    Waiting,
    /// A crawl of the Rust toolchain's manual
    Crawl,
    /// 2 GB over TLS
    Download,
    /// One page, and 100,000 pages, from the cache
    Cache,
    /// The Python package against aiohttp and requests
    Python,
    /// polite proxy against tinyproxy and mitmproxy
    Proxy,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let (courses, track) = (arguments.courses.clone(), Track::new(arguments)?);
    for course in if courses.is_empty() { Course::value_variants() } else { &courses } {
        match course {
            Course::Web => wide::web(&track),
            Course::Names => wide::names(&track),
            Course::Cold => wide::cold(&track),
            Course::Warc => wide::warc(&track),
            Course::Http => courses::pages(&track, "http"),
            Course::Tls => courses::pages(&track, "https"),
            Course::Http2 => courses::http2(&track),
            Course::Extras => courses::extras(&track),
            Course::Disk => courses::disk(&track),
            Course::Paced => courses::paced(&track),
            Course::Waiting => courses::waiting(&track),
            Course::Crawl => courses::crawl(&track),
            Course::Download => courses::download(&track),
            Course::Cache => courses::cache(&track),
            Course::Python => python::course(&track),
            Course::Proxy => proxies::course(&track),
        }?;
    }
    Ok(())
}

//! The work of each course, and how each racer is told to do it.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use crate::Result;
use crate::measure::{Figure, Race, Run, run_once};
use crate::nginx::{Nginx, Plan};
use crate::track::{Racer, Track};

const SITES: usize = 100;
const FETCH: &str = "fetch -i urls.txt --no-body";
const CURL: &str =
    "-s --cacert ca.pem --parallel --parallel-immediate --parallel-max 100 -K curl.txt";

const SECONDS: Figure = Figure { title: "Seconds", decimals: 2, of: |run| run.wall };
const MILLIS: Figure = Figure { title: "Milliseconds", decimals: 1, of: |run| run.wall * 1e3 };
const RATE: Figure = Figure { title: "A second", decimals: 0, of: |run| run.requests / run.wall };
const USER: Figure =
    Figure { title: "User µs each", decimals: 1, of: |run| run.user * 1e6 / run.requests };
const SYSTEM: Figure =
    Figure { title: "System µs each", decimals: 1, of: |run| run.system * 1e6 / run.requests };
const CPU: Figure = Figure { title: "CPU seconds", decimals: 2, of: |run| run.user + run.system };
const MEMORY: Figure = Figure { title: "Peak MiB", decimals: 0, of: |run| run.peak_mib };
const SITES_REACHED: Figure =
    Figure { title: "Sites reached", decimals: 0, of: |run| run.times.len() as f64 };
const LAST_START: Figure = Figure {
    title: "Last of them, s",
    decimals: 2,
    of: |run| run.times.iter().map(|times| times[0]).fold(f64::NAN, f64::max),
};
const SHORTEST_GAP: Figure = Figure { title: "Shortest gap, s", decimals: 3, of: shortest_gap };

fn shortest_gap(run: &Run) -> f64 {
    run.times
        .iter()
        .flat_map(|times| times.windows(2))
        .map(|pair| pair[1] - pair[0])
        .fold(f64::NAN, f64::min)
}

fn race(title: String, racers: Vec<Option<Racer>>, figures: &[Figure]) -> Race<'_> {
    Race { title, racers, figures, cut_off: None }
}

/// Serves `SITES` sites, and lists `count` pages that take them in turn, as suits the peers.
fn interleaved(track: &Track, scheme: &str, count: usize) -> Result<Nginx> {
    let nginx = Nginx::start(track, &Plan { sites: SITES, ..Plan::default() })?;
    track
        .write_list((0..count).map(|n| nginx.url(scheme, n % SITES, &format!("/page/{n}.html"))))?;
    Ok(nginx)
}

/// Serves `sites` sites, and lists `pages` pages of one after another.
fn sorted(track: &Track, sites: usize, pages: usize) -> Result<Nginx> {
    let nginx = Nginx::start(track, &Plan { sites, timed: true, ..Plan::default() })?;
    track.write_list(
        (0..sites * pages).map(|n| nginx.url("http", n / pages, &format!("/page/{n}.html"))),
    )?;
    fs::write(track.path("spider.py"), include_str!("../racers/spider.py"))?;
    Ok(nginx)
}

pub fn pages(track: &Track, scheme: &str) -> Result<()> {
    let count = track.scaled(150_000);
    let mut nginx = interleaved(track, scheme, count)?;
    let racers = vec![
        track.polite("polite", &format!("{FETCH} --pause 0")),
        track.built("Client", "client-racer", "urls.txt ca.pem"),
        track.built("reqwest on tokio", "reqwest-racer", "urls.txt ca.pem"),
        track.peer("curl", CURL),
        track
            .peer("wrk", &format!("-t 1 -c {SITES} -d 2 {}", nginx.url(scheme, 0, "/page/0.html"))),
    ];
    let title = format!("{count} pages of 1 KB from {SITES} sites, over {scheme}");
    race(title, racers, &[RATE, USER, SYSTEM, MEMORY]).run(track, &mut nginx)
}

pub fn extras(track: &Track) -> Result<()> {
    let count = track.scaled(150_000);
    let mut nginx = interleaved(track, "http", count)?;
    let with = |extra: &str| {
        track.polite(format!("polite{extra}").as_str(), &format!("{FETCH} --pause 0{extra}"))
    };
    let racers = ["", " --job run/job", " --cache use", " --log run/log"].map(with).into();
    race(format!("{count} pages, with more to keep"), racers, &[RATE, USER, SYSTEM, MEMORY])
        .run(track, &mut nginx)
}

pub fn paced(track: &Track) -> Result<()> {
    let sites = track.scaled(2000);
    let mut nginx = sorted(track, sites, 10)?;
    let racers = vec![
        track.polite("polite", &format!("{FETCH} --pause 1")),
        track.peer("scrapy", "runspider --nolog spider.py"),
    ];
    let title = format!(
        "{sites} sites of 10 pages, sorted by site; with robots.txt, the pauses of 1 s need 10 s"
    );
    race(title, racers, &[SECONDS, SHORTEST_GAP, CPU, MEMORY]).run(track, &mut nginx)
}

pub fn waiting(track: &Track) -> Result<()> {
    let (sites, pages) = (1000, track.scaled(1000));
    let mut nginx = sorted(track, sites, pages)?;
    let racers = vec![
        track.polite("polite", &format!("{FETCH} --pause 1")),
        track.peer("wget2", "-q --wait 1 -O /dev/null -i urls.txt"),
        track.peer("scrapy", "runspider --nolog spider.py"),
    ];
    let title = format!(
        "The first 10 s of {} URLs from {sites} sites, sorted by site, with a pause of 1 s",
        sites * pages
    );
    let race = race(title, racers, &[MEMORY, SITES_REACHED, LAST_START]);
    Race { cut_off: Some(Duration::from_secs(10)), ..race }.run(track, &mut nginx)
}

pub fn crawl(track: &Track) -> Result<()> {
    let sysroot =
        String::from_utf8(Command::new("rustc").args(["--print", "sysroot"]).output()?.stdout)?;
    let manual = PathBuf::from(sysroot.trim()).join("share/doc/rust/html");
    if !manual.is_dir() {
        return Err("the crawl needs the toolchain's manual: rustup component add rust-docs".into());
    }
    let mut nginx =
        Nginx::start(track, &Plan { sites: 1, root: Some(&manual), ..Plan::default() })?;
    let start = nginx.url("http", 0, "/index.html");
    let racers = vec![
        track.polite("polite", &format!("crawl {start} --no-body --pause 0 --per-host 8")),
        track.peer("wget2", &format!("-q -r -l 0 --max-threads 8 -O /dev/null {start}")),
    ];
    race("A crawl of the Rust toolchain's manual".into(), racers, &[SECONDS, USER, SYSTEM, MEMORY])
        .run(track, &mut nginx)
}

pub fn download(track: &Track) -> Result<()> {
    let size = track.scaled(2_000_000_000);
    File::create(track.path("large"))?.set_len(size as u64)?;
    let mut nginx =
        Nginx::start(track, &Plan { sites: 1, root: Some(&track.path("")), ..Plan::default() })?;
    let url = nginx.url("https", 0, "/large");
    let racers = vec![
        track.polite("polite", &format!("get {url} --pause 0")),
        track.peer("curl", &format!("-s --cacert ca.pem {url}")),
    ];
    race(format!("{size} bytes over TLS"), racers, &[CPU, SECONDS, MEMORY]).run(track, &mut nginx)
}

pub fn cache(track: &Track) -> Result<()> {
    const CACHE: &str = "--pause 0 --cache use --cache-dir cache --state-dir state";
    let count = track.scaled(100_000);
    let mut nginx = interleaved(track, "http", count)?;
    let replay = || track.polite("polite", &format!("{FETCH} {CACHE}"));
    if let Some(filler) = replay() {
        run_once(track, &mut nginx, &filler, None)?;
    }
    let url = nginx.url("http", 0, "/page/0.html");
    let racers = vec![
        track.polite("polite", &format!("get {url} {CACHE}")),
        track.peer("curl", &format!("-s {url}")),
    ];
    race("One page: ours from the cache, curl's from loopback".into(), racers, &[MILLIS])
        .run(track, &mut nginx)?;
    let title = format!("{count} pages: ours from the cache, curl's from loopback");
    race(title, vec![replay(), track.peer("curl", CURL)], &[SECONDS, CPU, MEMORY])
        .run(track, &mut nginx)
}

//! The courses on nginx: the work of each, and how each racer is told to do it.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use crate::Result;
use crate::figures::*;
use crate::measure::{Race, run_once};
use crate::nginx::{Nginx, Plan};
use crate::track::{Racer, Track};

const SITES: usize = 100;
const FETCH: &str = "fetch -i urls.txt --no-body";
const CURL: &str =
    "-s --cacert ca.pem --parallel --parallel-immediate --parallel-max 100 -K curl.txt";

/// Each flush takes 5 ms longer, and no other call is slowed.
const SLOW_DISK: &str = "strace --follow-forks --seccomp-bpf --output /dev/null \
    --trace fsync,fdatasync,syncfs --inject fsync,fdatasync,syncfs:delay_enter=5ms";

/// Serves `SITES` sites, and lists `count` pages that take them in turn, as suits the peers.
pub fn interleaved(track: &Track, scheme: &str, count: usize) -> Result<Nginx> {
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
        track.polite("polite", &format!("{FETCH} --pause 0"))?,
        track.client("fetch_all")?,
        track.client("send_async")?,
        track.reqwest("reqwest", &format!("fetch urls.txt ca.pem {SITES}"))?,
        track.peer("curl", CURL),
        track
            .peer("wrk", &format!("-t 1 -c {SITES} -d 2 {}", nginx.url(scheme, 0, "/page/0.html"))),
    ];
    let title = format!("{count} pages of 1 KB from {SITES} sites, over {scheme}");
    Race::new(title, racers, &[RATE, USER, SYSTEM, MEMORY]).run(track, &mut nginx)
}

pub fn http2(track: &Track) -> Result<()> {
    let serve = |sites: usize, count: usize| -> Result<Nginx> {
        let nginx = Nginx::start(track, &Plan { sites, http2: true, ..Plan::default() })?;
        let url = |n| nginx.url("https", n % sites, &format!("/page/{n}.html"));
        track.write_list((0..count).map(url)).map(|()| nginx)
    };
    let ours = |flags: &str| -> Result<_> {
        let with =
            |extra| track.polite(&format!("polite{extra}"), &format!("{FETCH} {flags}{extra}"));
        Ok(vec![with("")?, with(" --http1.1")?])
    };
    let (count, mut racers) = (track.scaled(150_000), ours("--pause 0")?);
    racers.push(track.reqwest("reqwest", &format!("fetch urls.txt ca.pem {SITES}"))?);
    racers.push(track.peer("curl", CURL));
    let title = format!("{count} pages of 1 KB from {SITES} sites, over HTTP/2");
    Race::new(title, racers, &[RATE, USER, SYSTEM, MEMORY])
        .run(track, &mut serve(SITES, count)?)?;

    let sites = track.scaled(2000);
    let title =
        format!("{sites} sites of 4 pages, whose connections are idle for 2 s between them");
    Race::new(title, ours("--insecure")?, &[CPU, MEMORY]).run(track, &mut serve(sites, 4 * sites)?)
}

pub fn extras(track: &Track) -> Result<()> {
    let count = track.scaled(150_000);
    let mut nginx = interleaved(track, "http", count)?;
    let with = |extra: &str| {
        track.polite(format!("polite{extra}").as_str(), &format!("{FETCH} --pause 0{extra}"))
    };
    let mut key =
        File::options().create_new(true).write(true).mode(0o600).open(track.path("key.pem"))?;
    key.write_all(rcgen::KeyPair::generate_for(&rcgen::PKCS_ED25519)?.serialize_pem().as_bytes())?;
    let signed =
        format!("{FETCH} --pause 0 --sign-key key.pem --signature-agent https://racer.test");
    let racers = ["", " --job run/job", " --cache use", " --log run/log"].map(with).into_iter();
    let racers = racers.chain([track.polite("signed", &signed)]).collect::<Result<_>>()?;
    Race::new(format!("{count} pages, with more to keep"), racers, &[RATE, USER, SYSTEM, MEMORY])
        .run(track, &mut nginx)
}

pub fn disk(track: &Track) -> Result<()> {
    let count = track.scaled(50_000);
    let mut nginx = interleaved(track, "http", count)?;
    for method in ["GET", "POST"] {
        let with = |extra: &str| {
            let arguments = format!("{FETCH} --pause 0 -X {method} {extra}");
            Ok(track.polite(extra, &arguments)?.map(|racer| racer.under(SLOW_DISK)))
        };
        let extras =
            ["--output-dir run/pages --job run/job", "--output-dir run/pages", "--job run/job"];
        let racers = extras.into_iter().map(with).collect::<Result<_>>()?;
        let title = format!("{count} {method} requests, on a disk whose flush takes 5 ms");
        Race::new(title, racers, &[SECONDS, CPU]).run(track, &mut nginx)?;
    }
    Ok(())
}

pub fn paced(track: &Track) -> Result<()> {
    let sites = track.scaled(2000);
    let mut nginx = sorted(track, sites, 10)?;
    let racers = vec![
        track.polite("polite", &format!("{FETCH} --pause 1"))?,
        track.peer("scrapy", "runspider --nolog spider.py"),
    ];
    let title = format!(
        "{sites} sites of 10 pages, sorted by site; with robots.txt, the pauses of 1 s need 10 s"
    );
    Race::new(title, racers, &[SECONDS, GAP_AT_A_SITE, CPU, MEMORY]).run(track, &mut nginx)
}

pub fn waiting(track: &Track) -> Result<()> {
    let (sites, pages) = (1000, track.scaled(1000));
    let mut nginx = sorted(track, sites, pages)?;
    let racers = vec![
        track.polite("polite", &format!("{FETCH} --pause 1"))?,
        track.peer("wget2", "-q --wait 1 -O /dev/null -i urls.txt"),
        track.peer("scrapy", "runspider --nolog spider.py"),
    ];
    let title = format!(
        "The first 10 s of {} URLs from {sites} sites, sorted by site, with a pause of 1 s",
        sites * pages
    );
    Race::new(title, racers, &[MEMORY, SITES_REACHED, LAST_START])
        .cut_off(Duration::from_secs(10))
        .run(track, &mut nginx)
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
        track.polite("polite", &format!("crawl {start} --no-body --pause 0 --per-host 8"))?,
        track.peer("wget2", &format!("-q -r -l 0 --max-threads 8 -O /dev/null {start}")),
    ];
    Race::new(
        "A crawl of the Rust toolchain's manual".into(),
        racers,
        &[SECONDS, USER, SYSTEM, MEMORY],
    )
    .run(track, &mut nginx)
}

pub fn download(track: &Track) -> Result<()> {
    let size = track.scaled(2_000_000_000);
    File::create(track.path("large"))?.set_len(size as u64)?;
    let mut nginx =
        Nginx::start(track, &Plan { sites: 1, root: Some(&track.path("")), ..Plan::default() })?;
    let url = nginx.url("https", 0, "/large");
    let racers = vec![
        track.polite("polite", &format!("get {url} --pause 0"))?,
        track.peer("curl", &format!("-s --cacert ca.pem {url}")),
    ];
    Race::new(format!("{size} bytes over TLS"), racers, &[CPU, SECONDS, MEMORY])
        .run(track, &mut nginx)
}

pub fn cache(track: &Track) -> Result<()> {
    const CACHE: &str = "--pause 0 --cache use --cache-dir cache --state-dir state";
    let count = track.scaled(100_000);
    let mut nginx = interleaved(track, "http", count)?;
    // Another release may not read this one's cache.
    let ours = |command: &str| -> Result<_> {
        Ok(track.polite("polite", &format!("{command} {CACHE}"))?.map(Racer::without_rival))
    };
    let replay = || ours(FETCH);
    if let Some(filler) = replay()? {
        run_once(track, &mut nginx, &filler, None)?;
    }
    let url = nginx.url("http", 0, "/page/0.html");
    let racers = vec![ours(&format!("get {url}"))?, track.peer("curl", &format!("-s {url}"))];
    Race::new("One page: ours from the cache, curl's from loopback".into(), racers, &[MILLIS])
        .run(track, &mut nginx)?;
    let title = format!("{count} pages: ours from the cache, curl's from loopback");
    Race::new(title, vec![replay()?, track.peer("curl", CURL)], &[SECONDS, CPU, MEMORY])
        .run(track, &mut nginx)
}

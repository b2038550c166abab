//! Both examples keep the promises against a server on loopback.

#[expect(dead_code, reason = "its `main` only reads the arguments")]
mod blocking;
#[expect(dead_code, reason = "its `main` only reads the arguments")]
mod with_reqwest;

use std::time::Duration;

use politeness::{Backoff, Config};
use politeness_tests::{AGENT, Stage, assert_paced, ok, redirect, status};

fn check(fetch: impl FnOnce(Config, Vec<String>, &mut Vec<u8>)) {
    let site = Stage::new()
        .site()
        .robots("User-agent: *\nDisallow: /3\nCrawl-delay: 0.05")
        .in_turn("/0", [status(429).header("retry-after", 1), ok("late")])
        .in_turn("/1", [ok("cut short").short_by(3).hang_up(), ok(vec![b'x'; 100_000]).into()])
        .on("/2", redirect("/moved"));
    let mut config = Config::new(AGENT).unwrap();
    config.defaults.pause = Some(Duration::ZERO);
    config.defaults.backoff = Some(Backoff::Doubling(Duration::from_millis(10)));
    let mut out = Vec::new();
    fetch(config, site.urls(4), &mut out);

    let out = String::from_utf8(out).unwrap().replace(&site.url(""), "");
    let mut lines: Vec<_> = out.lines().collect();
    lines.sort_unstable();
    let forbidden = "/3: robots.txt forbids this URL (line 2)";
    assert_eq!(lines, ["/0: 4 bytes", "/1: 100000 bytes", forbidden, "/moved: 2 bytes"]);
    assert_paced(&site.hits(), 0.05, 7);
    assert_paced(&site.pages()[..2], 1.0, 2);
    assert!(site.hits().iter().all(|hit| hit.header("user-agent") == Some(AGENT)));
}

#[test]
fn over_blocking_sockets() {
    check(|config, urls, out| blocking::fetch(config, urls, out).unwrap());
}

#[test]
fn over_tokio_and_reqwest() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    check(|config, urls, out| runtime.block_on(with_reqwest::fetch(config, urls, out)).unwrap());
}

#[test]
fn each_is_under_120_lines() {
    for source in [include_str!("blocking.rs"), include_str!("with_reqwest.rs")] {
        assert!(source.lines().count() < 120);
    }
}

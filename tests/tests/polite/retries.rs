//! What is tried again, and when.

use politeness_tests::*;

#[test]
fn the_back_off_doubles_until_the_tries_are_spent() {
    let stage = Stage::new();
    let site = stage.site().on("/", status(504));
    let record = stage.fetch([site.url("/")]).flags("--backoff 300ms").run().exits(1).record();
    assert_eq!([&record["tries"], &record["status"]], [3, 504]);
    assert_paced(&site.pages(), 0.3, 3);
    assert_paced(&site.pages()[1..], 0.6, 2);
}

#[test]
fn retry_on_replaces_the_usual_statuses() {
    let stage = Stage::new();
    let site = stage.site().on("/0", status(403)).on("/1", status(500));
    stage.fetch(site.urls(2)).flags("--retry-on 402-404 --max-tries 2").run().exits(1);
    assert_eq!(site.paths(), ["/0", "/0", "/1"]);
}

#[test]
fn a_post_is_repeated_only_if_it_is_idempotent() {
    let stage = Stage::new();
    let site = stage.site().on("*", status(500));
    let record = stage.fetch([site.url("/once")]).flags("--data a=1 --data b=2").run().record();
    assert_eq!(record["may_have_acted"], true);
    stage.write("query.json", "[1]");
    stage.fetch([site.url("/safe")]).flags("--json @query.json --idempotent --max-tries 2").run();
    let seen: Vec<_> = site
        .pages()
        .into_iter()
        .map(|hit| [hit.method, hit.headers["content-type"].clone(), hit.body.try_into().unwrap()])
        .collect();
    let json = ["POST", "application/json", "[1]"];
    assert_eq!(seen, [["POST", "application/x-www-form-urlencoded", "a=1&b=2"], json, json]);
}

#[test]
fn a_wait_beyond_the_limit_defers_the_site() {
    let stage = Stage::new();
    let site = stage.site().on("*", status(503).header("retry-after", 7200));
    let run = stage.fetch(site.urls(3)).run().exits(1);
    assert_eq!(run.kinds(), ["deferred"; 3]);
    assert!(run.records().iter().all(|record| record["failure"]["retry_at"].is_string()));
    assert_eq!(site.pages().len(), 1);
}

#[test]
fn a_long_wait_says_what_it_is_for() {
    let stage = Stage::new();
    let site = stage.site().on("*", status(429).header("retry-after", 600));
    let running = stage.get(site.url("/")).flags("--log log --log-level notice").start();
    wait_until(|| stage.path("log").metadata().is_ok_and(|log| log.len() > 0));
    running.signal("TERM");
    running.finish().exits(3).says("waiting 600 s for Retry-After");
}

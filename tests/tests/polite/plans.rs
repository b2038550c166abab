//! `polite plan`.

use std::fs;
use std::time::Instant;

use politeness_tests::*;
use serde_json::{Value, json};

fn plan(stage: &Stage, flags: &str) -> Value {
    stage.polite("plan -i list.txt --format json").flags(flags).run().exits(0).record()
}

fn list(stage: &Stage, urls: impl IntoIterator<Item = String>) {
    stage.write("list.txt", Vec::from_iter(urls).join("\n"));
}

#[test]
fn it_asks_only_for_robots_txt_and_a_real_run_takes_no_less() {
    let stage = Stage::new();
    let slow = stage.site().robots("User-agent: *\nCrawl-delay: 0.5\nDisallow: /1$");
    let quick = stage.site();
    list(&stage, [slow.urls(5), quick.urls(3), vec!["ftp://x/".into()]].concat());
    let forecast = plan(&stage, "--pause 0.1 --latency 0 --shared off");
    assert_eq!([slow.hits().len(), quick.hits().len()], [1, 1]);
    assert!(slow.pages().is_empty() && quick.pages().is_empty());
    let counts = ["urls", "to_fetch", "forbidden", "invalid", "requests"].map(|key| &forecast[key]);
    assert_eq!(json!(counts), json!([9, 7, 1, 1, 9]));
    assert_eq!(forecast["seconds"], 2.0);
    assert_eq!(forecast["slowest_sites"][0]["site"], slow.address().ip().to_string());
    assert_eq!(forecast["slowest_sites"][0]["decided_by"], "crawl_delay");

    let start = Instant::now();
    stage.polite("fetch -i list.txt --pause 0.1 --shared off").run().says("9 requests sent");
    assert!(start.elapsed().as_secs_f64() >= 2.0);
    let text = stage.polite("plan fetch -i list.txt --pause 0.1").run().exits(0);
    assert!(text.text().contains("1 forbidden") && text.text().contains("Crawl-delay of 500 ms"));
}

#[test]
fn offline_it_asks_for_nothing_and_heeds_every_limit() {
    let stage = Stage::new();
    let site = stage.site();
    list(&stage, site.urls(100));
    let seconds = |flags: &str| plan(&stage, &format!("--offline {flags}"))["seconds"].clone();
    assert_eq!(seconds(""), 200.0);
    assert_eq!(seconds("--no-robots --latency 1"), 298.0);
    // robots.txt is read again each day.
    assert_eq!(seconds("--rate 1/1h"), 104.0 * 3600.0);
    assert_eq!(seconds("--no-robots --pause 0 --latency 1 --per-host 10"), 10.0);
    assert_eq!(plan(&stage, "--offline --max-requests 11")["left"], 90);
    assert_eq!(site.connections(), 0);

    stage.write("c.toml", "[hosts.'group.test']\npause = 3");
    list(&stage, (0..20).map(|n| format!("http://{}.group.test/{n}", n % 2)));
    assert_eq!(seconds("--no-robots --config c.toml"), 57.0);
    list(&stage, (0..20).map(|n| format!("http://{}a.test/{n}", ["", "www."][n % 2])));
    assert_eq!(seconds("--no-robots"), 38.0);
}

#[test]
fn it_reads_the_cache_and_the_job_and_writes_to_neither() {
    let stage = Stage::new();
    let site = stage.site().on("/2", status(404));
    let stores = "--cache use --cache-dir cache --job job";
    list(&stage, [site.urls(2), site.urls(1)].concat());
    assert_eq!(plan(&stage, stores)["done"], 1);
    assert_eq!(plan(&stage, "--cache use --cache-dir cache")["cache_hits"], 1);
    assert!(!stage.path("cache").exists() && !stage.path("job").exists());

    stage.fetch(site.urls(3)).flags(stores).run().exits(1);
    let contents =
        || ["cache/cache.sqlite", "job/job.sqlite"].map(|f| fs::read(stage.path(f)).unwrap());
    let before = contents();
    list(&stage, site.urls(5));
    let counts = |flags: &str| {
        let forecast = plan(&stage, flags);
        json!(["done", "cache_hits", "to_fetch"].map(|key| &forecast[key]))
    };
    assert_eq!(counts("--cache use --cache-dir cache"), json!([0, 2, 3]));
    assert_eq!(counts(stores), json!([3, 0, 2]));
    assert_eq!(counts("--job job --retry-failed"), json!([2, 0, 3]));
    assert!(contents() == before);
}

#[test]
fn holds_and_unreachable_rules_are_foreseen_without_waiting_for_them() {
    let stage = Stage::new();
    let busy = stage.site().on("/0", status(429).header("retry-after", 3000));
    stage.get(busy.url("/0")).flags("--max-wait 1").run().exits(1);
    let broken = stage.site().on("/robots.txt", status(500));
    list(&stage, [busy.urls(1), broken.urls(2)].concat());
    let forecast = plan(&stage, "");
    assert!(forecast["seconds"].as_f64().unwrap() > 2000.0, "{forecast}");
    assert_eq!([&forecast["to_fetch"], &forecast["failing"]], [1, 2]);
    assert_eq!([busy.hits().len(), broken.hits().len()], [2, 1]);
}

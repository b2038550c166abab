//! A crawl finds everything in its scope, once, and ends.

use std::collections::BTreeMap;
use std::io::Write;

use flate2::write::GzEncoder;
use politeness::crawl::{Filter, Options};
use politeness_mio::Client;
use politeness_tests::{Polite, Reply, Run, Site, Stage, assert_paced, ok, redirect, status};
use serde_json::{Value, json};

pub fn links(targets: impl IntoIterator<Item: ToString>) -> Reply {
    let link = |target: String| format!("<a href='{target}'>link</a>");
    ok(targets.into_iter().map(|target| link(target.to_string())).collect::<String>())
}

pub fn crawl(stage: &Stage, site: &Site, flags: &str) -> Polite {
    stage.quick("crawl").args([site.url("/")]).flags(flags)
}

/// The records by path.
pub fn records(run: &Run, site: &Site) -> BTreeMap<String, Value> {
    let path = |record: &Value| record["url"].as_str().unwrap().replace(&site.url(""), "");
    run.records().into_iter().map(|record| (path(&record), record)).collect()
}

fn endless_chain(stage: &Stage) -> Site {
    stage.site().with("*", |hit| links([hit.path[1..].parse().unwrap_or(0) + 1]))
}

#[test]
fn links_are_resolved_against_the_final_url_and_sent_with_a_referer() {
    let stage = Stage::new();
    let site = stage.site().on("/", links(["/old", "/p#1", "/p#2", "/q?a&amp;b", "mailto:a@b"]));
    let site = site.on("/old", redirect("/new/")).on("/new/", links(["r", "../../../p"]));
    let run = crawl(&stage, &site, "").run().exits(0).says("6 unique URLs");
    assert_eq!(site.paths(), ["/", "/new/", "/new/r", "/old", "/p", "/q?a&b"]);
    let record = &records(&run, &site)["/new/r"];
    assert_eq!((&record["depth"], &record["referrer"]), (&json!(2), &json!(site.url("/new/"))));
    assert_eq!(site.pages().last().unwrap().header("referer"), Some(&*site.url("/new/")));
}

#[test]
fn what_may_not_be_followed_is_no_failure_but_a_broken_link_is() {
    let stage = Stage::new();
    let (other, twin) = (stage.site(), stage.site());
    let start = links([&other.url("/"), &twin.url("/"), "/away", "/private", "/a.zip", "/shy"]);
    let site = stage.site().robots("User-agent: *\nDisallow: /private").on("/", start);
    let site = site.on("/away", redirect(other.url("/x")));
    let site = site.on("/shy", links(["/hidden"]).header("x-robots-tag", "nofollow"));
    let flags = format!(r"--same-host {} --exclude \.zip$", twin.address().ip());
    crawl(&stage, &site, &flags)
        .run()
        .exits(0)
        .says("2 out of scope")
        .says("1 ruled out by --include or --exclude")
        .says("1 only on pages that say nofollow")
        .says("1 forbidden by robots.txt");
    assert_eq!(
        (site.paths(), twin.paths()),
        (["/", "/away", "/shy"].map(String::from).into(), vec!["/".into()])
    );
    assert!(other.hits().is_empty());

    assert_eq!(
        stage.quick("crawl").args([site.url("/private")]).run().exits(1).kinds(),
        ["robots"]
    );
    assert_eq!(
        crawl(&stage, &site.on("/a.zip", status(404)), "").run().exits(1).kinds()[0],
        "http"
    );
}

#[test]
fn mirrors_share_their_pages_and_their_pace() {
    let stage = Stage::new();
    let alias = stage.site();
    let site = stage.site().on("/", links(["/a", &alias.url("/a"), &alias.url("/b")]));
    let flags = format!("--pause 0.1 --same-host {}={}", site.address().ip(), alias.address().ip());
    crawl(&stage, &site, &flags).run().exits(0);
    let mut hits = [site.hits(), alias.hits()].concat();
    hits.sort_by_key(|hit| hit.at);
    assert_paced(&hits, 0.1, 5);
}

#[test]
fn assets_are_fetched_only_when_asked_for() {
    let stage = Stage::new();
    let site =
        stage.site().on("/", ok("<link rel=stylesheet href=s><img src=i><script src=j></script>"));
    let site = site.on("/s", ok("p { background: url(b) }").header("content-type", "text/css"));
    assert_eq!(crawl(&stage, &site, "").run().exits(0).records().len(), 1);
    let run = crawl(&stage, &site, "--assets").run().exits(0);
    assert_eq!(Vec::from_iter(records(&run, &site).into_keys()), ["/", "/b", "/i", "/j", "/s"]);
}

#[test]
fn sitemaps_and_feeds_are_read_and_a_rerun_works_offline() {
    let stage = Stage::new();
    let site = stage.site().robots("Sitemap: /index\nUser-agent: *\nDisallow: /no");
    let mut zipped = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    writeln!(zipped, "{}", site.url("/mapped")).unwrap();
    let site = site
        .on("/index", ok("<sitemapindex><sitemap><loc>/map</loc></sitemap></sitemapindex>"))
        .on("/map", ok(zipped.finish().unwrap()))
        .on("/", links(["/feed", "/no"]))
        .on("/feed", ok("<rss><channel><item><link>/post</link></item><item><link>/cu"));
    let all = ["/", "/feed", "/index", "/map", "/mapped", "/post"];
    for mode in ["off", "use", "only", "use"] {
        let run = crawl(&stage, &site, &format!("--sitemaps --cache {mode}")).run().exits(0);
        let records = records(&run.says("/feed: only the links before a fault"), &site);
        assert!(records.keys().eq(all) && records["/feed"]["warning"].is_string(), "{mode}");
    }
    assert_eq!(site.pages().len(), 2 * all.len());
}

#[test]
fn rules_that_another_process_fetched_are_there_offline_too() {
    let stage = Stage::new();
    let site = stage.site().robots("User-agent: *\nDisallow: /no").on("/", links(["/no"]));
    for mode in ["off", "use", "only"] {
        let flags = format!("--pause 0.01 --cache {mode}");
        crawl(&stage, &site, &flags).run().exits(0).says("1 forbidden by robots.txt");
    }
    assert_eq!(site.hits().len(), 3);
}

#[test]
fn signals_come_from_the_page_its_headers_and_robots_txt() {
    let stage = Stage::new();
    let page = ok("<meta name=robots content=noindex>").header("tdm-reservation", 1);
    let site = stage.site().robots("User-agent: *\nContent-Signal: ai-train=no").on("/", page);
    let signals = json!({"noindex": true, "content-signal": "ai-train=no", "tdm-reservation": "1"});
    assert_eq!(crawl(&stage, &site, "").run().exits(0).record()["signals"], signals);
    assert_eq!(site.hits().len(), 2);
}

#[test]
fn a_slow_short_path_wins_over_a_quick_long_one() {
    let stage = Stage::new();
    let site = stage.site().on("/", links(["/slow", "/a"])).on("/slow", links(["/x"]).after(0.3));
    let site = site.on("/a", links(["/b"])).on("/b", links(["/x"])).on("/x", links(["/y"]));
    let records =
        records(&crawl(&stage, &site, "--max-depth 3 --per-host 4").run().exits(0), &site);
    assert_eq!([&records["/x"]["depth"], &records["/y"]["depth"]], [2, 3]);
}

#[test]
fn each_budget_ends_a_crawl_and_is_named() {
    let stage = Stage::new();
    let site = endless_chain(&stage);
    let run = |flags, code, words| {
        crawl(&stage, &site, flags).run().exits(code).says(words).records().len()
    };
    assert_eq!(run("--max-depth 3", 0, "1 past --max-depth"), 4);
    assert_eq!(run("--max-pages 3", 3, "by --max-pages, with 1 request left"), 3);
    assert_eq!(
        run("--max-requests 3 --shared off", 3, "by --max-requests, with 1 request left"),
        2
    );
    assert_eq!(run("--max-time 0.2 --pause 1h", 3, "by --max-time, with 1 request left"), 0);
    assert_eq!(
        run("--trap-limit 10", 0, "1 cut as a trap: URLs like them brought nothing new"),
        41
    );
    assert_eq!(run("--trap-limit 0 --max-pages 70", 3, "by --max-pages"), 70);
}

#[test]
fn a_try_in_flight_outlasts_its_site_s_time() {
    let stage = Stage::new();
    let site = stage.site().on("/", links(["/next"]).after(2.5));
    let run = crawl(&stage, &site, "--max-time 2 --no-robots").run().exits(3);
    assert_eq!((run.kinds(), site.hits().len()), (vec!["ok".into()], 1));
}

#[test]
fn only_recent_pages_are_reported_and_saved() {
    let stage = Stage::new();
    let dated =
        |reply: Reply, day| reply.header("last-modified", format!("{day} Jan 2026 00:00:00 GMT"));
    let site = stage.site().on("/", links(["/old"])).on("/old", dated(links(["/new"]), "Thu, 01"));
    let site = site.on("/new", dated(ok("news"), "Fri, 02"));
    let run = crawl(&stage, &site, "--modified-since 2026-01-02 --output-dir out").run().exits(0);
    assert_eq!(stage.read(run.record()["path"].as_str().unwrap()), "news");
    assert_eq!(stage.files("out").len(), 1);
}

#[test]
fn bad_options_are_refused_before_anything_is_sent() {
    let stage = Stage::new();
    let site = stage.site();
    for (flags, words) in [
        ("--same-host http://example.org", "no scheme"),
        ("--include (", "not a regular expression"),
        ("--modified-since 02/01/2026", "such as 2026-03-31"),
        ("--skipped no/such/file", "--skipped"),
        ("--watch w --job j", "leave out --job"),
        ("--changed-since nowhere", "there is none"),
    ] {
        crawl(&stage, &site, flags).run().exits(2).says(words);
    }
    assert!(site.hits().is_empty());
}

#[test]
fn a_program_can_steer_a_crawl_between_documents() {
    let stage = Stage::new();
    let site = stage.site().on("/", links(["/a", "/filtered"])).on("/a", links(["/removed", "/b"]));
    let site = site.on("/b", redirect("/c"));
    let mut config = politeness::Config::new("tests").unwrap();
    config.defaults.pause = Some(std::time::Duration::ZERO);
    let mut options = Options::default();
    options.filter = Some(Filter::new(|url| url.path() != "/filtered"));
    let mut crawler = Client::builder(config).build().unwrap().crawl(options);
    let url = |path| site.url(path).parse().unwrap();
    crawler.add(url("/")).unwrap();
    assert_eq!(crawler.next().unwrap().unwrap().url.path(), "/");
    crawler.remove(&url("/removed")).unwrap();
    crawler.add(url("/added")).unwrap();
    assert_eq!(crawler.map(Result::unwrap).count(), 3);
    assert_eq!(site.paths(), ["/", "/a", "/added", "/b", "/c"]);
}

#[test]
fn a_body_too_large_for_memory_goes_straight_to_its_file() {
    let stage = Stage::new();
    let site = stage.site().on("/", links(["/big"])).on("/big", ok(vec![b'x'; 100_000_001]));
    let run = crawl(&stage, &site, "--output-dir pages --job job").run().exits(0);
    let path = stage.path(records(&run, &site)["/big"]["path"].as_str().unwrap());
    assert_eq!(std::fs::metadata(path).unwrap().len(), 100_000_001);
    crawl(&stage, &site, "--output-dir pages --max-size 1MB").run().exits(1);
    assert_eq!(site.paths(), ["/", "/", "/big", "/big", "/big"]);
}

#[test]
fn a_crawl_that_nofollow_ends_says_so_and_lists_what_it_left() {
    let stage = Stage::new();
    let site = stage.site().on("/", links(["/next"]).header("x-robots-tag", "nofollow"));
    crawl(&stage, &site, "--skipped left.jsonl")
        .run()
        .exits(0)
        .says("ended at a start page that says nofollow");
    let listed: Value = stage.read("left.jsonl").parse().unwrap();
    assert_eq!(
        listed,
        json!({"url": site.url("/next"), "referrer": site.url("/"), "reason": "nofollow"})
    );
    assert_eq!(crawl(&stage, &site, "--follow-nofollow").run().exits(0).records().len(), 2);
}

#[test]
fn pages_are_asked_for_as_html_unless_the_user_says_otherwise() {
    let stage = Stage::new();
    let site = stage.site();
    for flags in ["", "-H accept:text/plain"] {
        crawl(&stage, &site, flags).run().exits(0);
    }
    let accepted = Vec::from_iter(site.pages().iter().map(|hit| hit.headers["accept"].clone()));
    assert!(accepted[0].starts_with("text/html,") && accepted[1] == "text/plain", "{accepted:?}");
}

#[test]
fn only_what_is_to_be_saved_gets_a_file() {
    let stage = Stage::new();
    let site =
        stage.site().on("/", links(["/a?from=1", "/a?from=2"])).on("/a?from=1", links(["/b.pdf"]));
    let run = crawl(&stage, &site, r"--save \.pdf$ --drop-param from --output-dir out").run();
    assert_eq!(run.exits(0).says("2 not reported").record()["url"], site.url("/b.pdf"));
    assert_eq!((stage.files("out").len(), site.pages().len()), (1, 3));
}

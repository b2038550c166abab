//! A crawl goes on where it stopped, and knows what changed since another.

use politeness_tests::{Site, Stage, ok, status, wait_until};

use crate::crawling::{crawl, links, records};
use crate::jobs::{column, results};

/// A binary tree of 31 pages, whose 16 leaves are alike.
fn tree(stage: &Stage) -> Site {
    stage.site().with("*", |hit| {
        let n = hit.path[1..].parse().unwrap_or(1);
        links([n * 2, n * 2 + 1].into_iter().filter(|&child| child < 32))
    })
}

#[test]
fn a_crawl_that_is_killed_or_stopped_goes_on_to_the_same_result() {
    let stage = Stage::new();
    let site = tree(&stage);
    let whole = crawl(&stage, &site, "--dedupe").run().exits(0).records();
    let job = |flags| crawl(&stage, &site, "--job job --dedupe").flags(flags);
    for signal in ["KILL", "INT", "KILL"] {
        let (before, running) = (site.pages().len(), job("--pause 0.1").start());
        wait_until(|| site.pages().len() >= before + 4);
        running.signal(signal);
        running.finish();
    }
    job("--max-pages 2").run();
    job("").run().exits(0).says("31 done");
    let results = results(&stage);
    for field in ["url", "depth", "referrer", "body"] {
        assert_eq!(column(&results, field), column(&whole, field));
    }
    assert_eq!(results.iter().filter(|record| record["duplicate_of"].is_string()).count(), 15);

    let sent = site.hits().len();
    assert_eq!((job("").run().exits(0).text(), site.hits().len()), ("", sent));
}

#[test]
fn a_retried_failure_is_replaced_and_leads_on() {
    let stage = Stage::new();
    let site = stage.site().on("/", links(["/a"])).in_turn("/a", [status(404), links(["/b"])]);
    crawl(&stage, &site, "--job job").run().exits(1);
    crawl(&stage, &site, "--job job").run().exits(1);
    crawl(&stage, &site, "--job job --retry-failed").run().exits(0);
    assert_eq!(site.paths(), ["/", "/a", "/a", "/b"]);
    assert_eq!(column(&results(&stage), "ok"), ["true"; 3]);
}

#[test]
fn changes_are_found_behind_a_304_which_leaves_the_saved_file_alone() {
    let stage = Stage::new();
    let site = stage.site().with("/", |hit| match hit.header("if-none-match") {
        Some("\"1\"") => status(304),
        _ => links(["/same", "/edited", "/removed"]).header("etag", "\"1\""),
    });
    let site = site.in_turn("/edited", [links(["/orphan"]), links(["/added"])]);
    let site = site.in_turn("/removed", [ok("here"), status(404)]);
    let monday = crawl(&stage, &site, "--job monday --output-dir out").run().exits(0);
    let tuesday =
        crawl(&stage, &site, "--job tuesday --changed-since monday --output-dir out").run();
    let tuesday = records(&tuesday.says("1 new, 1 changed, 3 unchanged, 1 gone"), &site);
    let changes =
        ["/", "/added", "/edited", "/orphan", "/removed"].map(|path| &tuesday[path]["change"]);
    assert_eq!(changes, ["unchanged", "new", "changed", "unchanged", "gone"]);
    assert_eq!(tuesday["/"]["status"], 304);
    assert!(stage.read(records(&monday, &site)["/"]["path"].as_str().unwrap()).contains("/same"));
}

#[test]
fn only_another_crawl_can_be_compared_with() {
    let stage = Stage::new();
    let site = stage.site();
    stage.fetch([site.url("/")]).flags("--job list").run().exits(0);
    crawl(&stage, &site, "--changed-since list").run().exits(2).says("an earlier crawl");
    crawl(&stage, &site, "--job job").run().exits(0);
    crawl(&stage, &site, "--job job --changed-since ./job").run().exits(2).says("a new folder");
}

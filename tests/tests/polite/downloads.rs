//! Bodies that go to files, and bodies that break off.

use std::collections::BTreeSet;
use std::fs;

use politeness_tests::*;
use serde_json::json;

fn large() -> Vec<u8> {
    (0..200_000u32).flat_map(u32::to_le_bytes).collect()
}

/// Breaks off half-way, unless it is asked for the rest.
fn cut_unless_ranged(hit: &Hit) -> Answer {
    let body = large();
    let Some(range) = hit.header("range").filter(|_| hit.header("if-range") == Some("\"v\""))
    else {
        return ok(body).header("etag", "\"v\"").short_by(400_000).hang_up();
    };
    let from: usize = range.trim_start_matches("bytes=").trim_end_matches('-').parse().unwrap();
    let content_range = format!("bytes {from}-{}/{}", body.len() - 1, body.len());
    status(206)
        .header("etag", "\"v\"")
        .header("content-range", content_range)
        .body(&body[from..])
        .into()
}

#[test]
fn every_url_gets_a_file_of_its_own_inside_the_folder() {
    let stage = Stage::new();
    let site = stage.site().with("*", |hit| ok(hit.path.clone()));
    let long = format!("/{}", "x".repeat(400));
    let paths = ["/", "/d", "/d/", "/d/e", "/D", "/d?page=2", "/..%2f..%2fout", &long];
    let run =
        stage.fetch(paths.map(|path| site.url(path))).flags("--output-dir out").run().exits(0);
    let mut names = BTreeSet::new();
    for record in run.records() {
        let path = record["path"].as_str().unwrap();
        assert_eq!(
            (&json!(site.url(&stage.read(path))), record.get("body")),
            (&record["url"], None)
        );
        names.insert(path.to_lowercase());
    }
    assert_eq!((names.len(), stage.files("out").len()), (paths.len(), paths.len()));
}

#[test]
fn a_path_must_stay_inside_and_be_nobody_elses() {
    let stage = Stage::new();
    let site = stage.site().with("*", |hit| ok(hit.path.clone()));
    stage.write("out/file", "mine");
    let paths = ["sub/a.txt", "../escaped", "sub/./a.txt", "file/below", "b.txt"];
    let lines =
        site.urls(5).into_iter().zip(paths).map(|(url, path)| json!({"url": url, "path": path}));
    let run = stage.fetch_list(lines).flags("--output-dir out").run().exits(1);
    assert_eq!(run.kinds(), ["invalid_request", "invalid_request", "invalid_request", "ok", "ok"]);
    assert_eq!(["out/sub/a.txt", "out/b.txt"].map(|name| stage.read(name)), ["/0", "/4"]);
    assert!(!stage.path("escaped").exists());
}

#[test]
fn a_file_is_replaced_only_by_a_whole_success() {
    let stage = Stage::new();
    let site = stage.site().on("/cut", ok("newer").short_by(1).hang_up()).on("/404", status(404));
    stage.write("out/f", "old");
    for (path, code, content) in [("/cut", 1, "old"), ("/404", 1, "old"), ("/whole", 0, "ok")] {
        assert_eq!(stage.get(site.url(path)).flags("-o out/f").run().exits(code).text(), "");
        assert_eq!((stage.read("out/f").as_str(), stage.files("out").len()), (content, 1));
    }
}

#[test]
fn a_cut_body_goes_on_where_it_stopped() {
    let stage = Stage::new();
    let site = stage.site().with("/", cut_unless_ranged);
    stage.get(site.url("/")).flags("-o f").run().exits(0);
    assert!(fs::read(stage.path("f")).unwrap() == large());
    assert!(stage.get(site.url("/")).run().exits(0).out == large());
    assert_eq!(site.pages().len(), 4);
}

#[test]
fn a_later_run_takes_a_download_up() {
    let stage = Stage::new();
    let site = stage.site().with("/", cut_unless_ranged);
    stage.get(site.url("/")).flags("-o out/f --no-robots --max-requests 1").run().exits(3);
    assert!(!stage.path("out/f").exists());
    stage.get(site.url("/")).flags("-o out/f").run().exits(0);
    assert!(fs::read(stage.path("out/f")).unwrap() == large());
    assert_eq!((site.pages().len(), stage.files("out").len()), (2, 1));
}

#[test]
fn standard_output_never_gets_a_byte_twice() {
    let stage = Stage::new();
    let site = stage.site().in_turn("/", [ok("abcdef").short_by(3).hang_up(), ok("ABCDEF").into()]);
    assert_eq!(stage.get(site.url("/")).run().exits(1).text(), "abc");
}

#[test]
fn a_path_may_be_absolute_inside_the_working_folder() {
    let stage = Stage::new();
    let site = stage.site().on("/", ok("here"));
    let path = stage.path(".").canonicalize().unwrap().join("a/b");
    stage.fetch_list([serde_json::json!({"url": site.url("/"), "path": path})]).run().exits(0);
    assert_eq!(stage.read("a/b"), "here");
}

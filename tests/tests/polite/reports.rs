//! `polite report`.

use politeness_tests::*;
use serde_json::{Value, json};

fn report(stage: &Stage, sources: &str) -> Value {
    stage.polite("report --format json").flags(sources).run().exits(0).record()
}

/// Makes `records`, `log` and `job`: a success, a retry, a redirect, a 404 and a forbidden URL.
fn mixed_run(stage: &Stage) -> Site {
    let site = stage.site().robots("User-agent: *\nDisallow: /4").on("/3", status(404));
    let site = site.in_turn("/1", [status(500), ok("ok")]).on("/2", redirect("/moved"));
    let run = stage.fetch_list(site.urls(5)).flags("--pause 0.1 --log log --job job").run();
    stage.write("records", run.exits(1).out);
    site
}

#[test]
fn a_job_a_log_and_records_tell_the_same_story() {
    let stage = Stage::new();
    let site = mixed_run(&stage);
    for sources in ["records", "log", "job", "job log"] {
        let found = report(&stage, sources);
        let counts = ["ok", "failed", "retries", "bytes", "failures"].map(|key| &found[key]);
        assert_eq!(json!(counts), json!([3, 2, 1, 6, {"http 404": 1, "robots": 1}]), "{sources}");
        assert_eq!(found["sites"][0]["site"], site.address().ip().to_string());
        assert!(found["sites"][0]["shortest_gap_ms"].as_u64().unwrap() >= 100);
        let has_log = sources.contains("log");
        assert_eq!(found["sites"][0]["pause_ms"], 100);
        assert_eq!(found["sent"], json!(has_log.then_some(site.hits().len())));
        let failed = stage.polite("report --failed").flags(sources).run().exits(0);
        let mut urls = Vec::from_iter(failed.text().lines());
        urls.sort();
        assert_eq!(urls, site.urls(5)[3..]);
    }
    let text = stage.polite("report log").run().exits(0);
    assert!(text.text().contains("0.100 s") && text.text().contains("No request was sent before"));
}

#[test]
fn torn_and_foreign_lines_are_skipped_and_counted() {
    let stage = Stage::new();
    mixed_run(&stage);
    let clean = stage.read("records");
    let messy = format!("\u{feff}polite: hello\n{{\"a\":1}}\n[]\n\n{clean}{}", &clean[..50]);
    stage.write("messy", messy.replace('\n', "\r\n"));
    let run =
        stage.polite("report messy --format json").run().says("skipped 4 lines").says("line 1: ");
    assert_eq!(run.record(), report(&stage, "records"));
    stage.polite("report list.txt").run().exits(2).says("no line that is a record");
    stage.polite("report nowhere").run().exits(2).says("--log file");
    stage.polite("report --html log records").run().exits(2).says("name a new file");
}

/// A line of a log, `millis` into a run.
fn tried(site: &str, millis: u64, status: u16) -> String {
    let (minutes, seconds) = (millis / 60_000, millis / 1000 % 60);
    let time = format!("2026-01-01T00:{minutes:02}:{seconds:02}.{:03}Z", millis % 1000);
    let line = json!({"time": time, "event": "try", "site": site, "url": "http://a.test/", "try": 1,
        "sent": true, "status": status, "elapsed_ms": millis % 7, "pause_ms": 20});
    format!("{line}\n")
}

#[test]
fn a_gap_shorter_than_its_pause_is_found_in_any_order_of_lines() {
    let stage = Stage::new();
    stage.write("log", [100, 0, 50, 115].map(|at| tried("a.test", at, 200)).concat());
    let site = &report(&stage, "log")["sites"][0];
    assert_eq!([&site["shortest_gap_ms"], &site["pause_ms"], &site["too_soon"]], [15, 20, 1]);
    assert_eq!(site["latency_ms"], json!({"median": 1, "p95": 3, "max": 3}));
}

#[test]
fn a_failed_request_is_listed_only_as_it_was_sent() {
    let stage = Stage::new();
    let site = stage.site().on("*", status(404)).on("/acted", Answer::default().hang_up());
    let site = site.on("/moved", redirect("/gone")).on("/post", status(429));
    let list = [
        json!({"url": site.url("/post"), "json": {"q": 1}}),
        json!({"url": site.url("/header"), "headers": {"Accept": "text/csv"}, "id": "h"}),
        json!({"url": site.url("/acted"), "method": "POST"}),
        json!({"url": site.url("/secret?api_key=abc")}),
        json!({"url": site.url("/moved")}),
    ];
    let run =
        stage.fetch_list(list).flags("--log log --no-keep-alive --max-tries 1").run().exits(1);
    stage.write("records", run.out);
    let failed = |flags| stage.polite("report --failed").flags(flags).run().exits(1);

    let of_log = failed("log").says("lost a secret").says("method, body, headers");
    assert_eq!(of_log.text(), site.url("/moved\n"));
    let of_records = failed("records").says("may have acted").says("left out 2 requests");
    assert_eq!(of_records.text(), site.url("/secret?api_key=abc\n") + &site.url("/moved\n"));

    let first = site.pages().len();
    stage.write("again", failed("records -i list.txt").says("may have acted").out);
    let again = stage.quick("fetch -i again --max-tries 1").run();
    let ids = Vec::from_iter(again.records().iter().map(|record| record["id"].to_string()));
    assert_eq!(ids, ["1", "\"h\"", "4", "5"]);
    let hits = &site.pages()[first..];
    assert_eq!((&*hits[0].method, &*hits[0].body), ("POST", &br#"{"q":1}"#[..]));
    assert_eq!(hits[1].header("accept"), Some("text/csv"));
}

#[test]
fn a_post_by_flags_never_comes_back_as_a_get_nor_a_mended_failure_at_all() {
    let stage = Stage::new();
    let site = stage.site().in_turn("/0", [status(429), status(404), ok("")]);
    stage.write(
        "records",
        stage.fetch_list(site.urls(1)).flags("--data a=1 --max-tries 1").run().out,
    );
    for (flags, why) in [("records", "a method"), ("records -i list.txt", "not in that list")] {
        let failed = stage.polite("report --failed").flags(flags).run().exits(1).says(why);
        assert_eq!(failed.text(), "");
    }
    for listed in [site.url("/0\n"), String::new()] {
        stage.fetch(site.urls(1)).flags("--log log").run();
        assert_eq!(stage.polite("report log --failed").run().exits(0).text(), listed);
    }
}

const HOSTILE: &str = "=1+1;@x\"><script>document.title='run'</script><img src=x>\u{1b}[2J";

fn hostile_log(stage: &Stage, tries: u64) {
    let gave_up = json!({"time": "2026-01-01T00:00:00Z", "event": "gave_up", "url": "http://a.test/",
        "outcome": {"kind": HOSTILE, "message": HOSTILE}});
    let tries = (0..tries).map(|n| tried(HOSTILE, n * 30, if n % 9 == 0 { 500 } else { 200 }));
    stage.write("log", format!("{gave_up}\n{}", String::from_iter(tries)));
}

#[test]
fn outside_text_is_no_formula_and_no_escape_sequence() {
    let stage = Stage::new();
    hostile_log(&stage, 3);
    let csv = stage.polite("report log --format csv").run().exits(0);
    assert_eq!(csv.text().matches("\"'=1+1;'@x").count(), 2, "{}", csv.text());
    assert!(!stage.polite("report log").run().exits(0).text().contains('\x1b'));
}

#[test]
fn the_page_is_small_and_a_browser_finds_only_text_in_it() {
    let stage = Stage::new();
    hostile_log(&stage, 50_000);
    stage.polite("report log --html page.html").run().exits(0);
    let page = stage.read("page.html");
    assert!(page.len() < 30_000 && !page.contains("<script") && !page.contains("<img"));

    let Some(chromium) = installed("chromium") else { return };
    let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
        --disable-background-networking --disable-component-update --user-data-dir=profile --dump-dom";
    let is_root = stage.command("id").arg("-u").output().unwrap().stdout == b"0\n";
    let browser =
        Polite(stage.command(chromium)).flags(flags).args(is_root.then_some("--no-sandbox"));
    let dom =
        browser.args([format!("file://{}", stage.path("page.html").display())]).run().exits(0);
    assert!(dom.text().contains("<title>Politeness report</title>"));
    assert!(dom.text().contains("<td>=1+1;@x\"&gt;&lt;script&gt;"), "{}", dom.text());
    assert!(dom.text().contains("<path class=\"bad\""));
}

#[test]
fn every_failure_is_listed_with_its_id_or_referrer_and_without_its_secret() {
    let stage = Stage::new();
    let site = stage.site().on("*", status(404)).on("/", ok("<a href='/a?api_key=canary'>a</a>"));
    let list = stage.fetch_list([json!({"url": site.url("/b"), "id": "row b"})]).run().out;
    let crawl = stage.quick("crawl").args([site.url("/")]).run().out;
    stage.write("records", [list, crawl].concat());
    let text = stage.polite("report records --html page.html").run().exits(0).text().to_owned();
    let linked =
        format!("{}, linked from {}: HTTP 404", site.url("/a?api_key=REDACTED"), site.url("/"));
    assert!(text.contains(&format!("id \"row b\": {}: HTTP 404", site.url("/b"))), "{text}");
    assert!(text.contains(&linked) && stage.read("page.html").contains(&linked), "{text}");
    assert_eq!(report(&stage, "records")["failed_requests"][0]["id"], "row b");
}

#[test]
fn a_log_shows_a_ban_and_the_429s_and_503s_that_were_recovered() {
    let stage = Stage::new();
    let busy = stage.site().in_turn("/0", [status(429), status(503), ok("")]).on("/1", status(503));
    let banning = stage.site().on("*", status(403).header("cf-mitigated", "challenge"));
    stage.fetch_list([busy.urls(2), banning.urls(40)].concat()).flags("--log log --job job").run();
    let (found, name) = (report(&stage, "job log"), |site: &Site| site.address().ip().to_string());
    assert_eq!(found["slowed"], json!({name(&busy): {"answers": 5, "recovered": 2}}));
    let text = stage.polite("report job log").run().exits(0).text().to_owned();
    assert!(text.contains(&format!("{} refuses us", name(&banning))), "{text}");
    assert!(text.contains(&format!("{}: 40 requests failed as blocked", name(&banning))), "{text}");
}

#[test]
fn a_ban_that_comes_again_is_listed_again() {
    let stage = Stage::new();
    let ban = |day| json!({"time": format!("2026-01-0{day}T00:00:00.000Z"), "event": "warning", "message": "a.test refuses us"});
    stage.write("log", format!("{}\n{}\n", ban(2), ban(1)));
    let incidents = &report(&stage, "log")["incidents"];
    assert_eq!([0, 1].map(|at| &incidents[at]["time"]), [&ban(1)["time"], &ban(2)["time"]]);
}

#[test]
fn an_unfinished_job_says_how_much_is_left() {
    let stage = Stage::new();
    let redis = Redis::start(&stage, "--appendonly yes");
    let links = String::from_iter((0..9).map(|n| format!("<a href=/{n}>page</a>")));
    let site = stage.site().on("/", ok(links));
    let site = (0..4).fold(site, |site, n| {
        let next = format!("</api/{}>; rel=next", n + 1);
        site.on(&format!("/api/{n}"), ok("[1]").header("link", &next))
    });
    let places = redis.iter().map(|redis| redis.url() + "/").chain([String::new()]);
    for place in places {
        for (name, command, urls, left) in [
            ("list", "fetch", site.urls(9), 7),
            ("api", "fetch --follow-next", vec![site.url("/api/0")], 1),
            ("crawl", "crawl", vec![site.url("/")], 8),
        ] {
            let job = format!("{place}{name}");
            let run = || stage.quick(command).args(&urls).flags("--no-robots --job").args([&job]);
            run().flags("--max-requests 2").run().exits(3);
            let found =
                || json!(["left", "more_left"].map(|key| report(&stage, &job)[key].clone()));
            // A folder does not keep a crawl's queue.
            assert_eq!(
                found(),
                if job == "crawl" { json!([0, true]) } else { json!([left, false]) }
            );
            assert!(stage.polite("report").args([&job]).run().text().contains("is not finished"));
            run().run().exits(0);
            assert_eq!(found(), json!([0, false]), "{job}");
        }
    }
}

#[test]
fn the_changes_of_a_watch_are_summed_up() {
    let stage = Stage::new();
    let site = stage.site().in_turn("/0", [ok("<p>a<p>b"), ok("<p>a<p>c<p>d")]);
    let site = site.in_turn("/1", [ok("a"), status(404)]);
    for count in [3, 4] {
        stage.fetch_list(site.urls(count)).flags("--watch w").run();
    }
    let text = stage.polite("report w").run().exits(0).text().to_owned();
    assert!(text.contains("before: 1 changed, 1 gone, 1 new, 1 unchanged."), "{text}");
    assert!(text.contains(&format!("changed  {}  +2 -1", site.url("/0"))), "{text}");
}

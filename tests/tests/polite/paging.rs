//! Paged APIs.

use politeness_tests::*;
use serde_json::json;

use crate::jobs::with_each_job;

fn linking(next: &str) -> Reply {
    ok("[]").header("link", format!("</0>; rel=first, <{next}>; rel=\"next\""))
}

#[test]
fn link_headers_are_followed_to_the_last_page() {
    let stage = Stage::new();
    let site = stage.site().on("/a/1", linking("2")).on("/a/2", linking("/a/3?x=1,2"));
    let line = json!({"id": "q", "url": site.url("/a/1"), "path": "q.json"});
    let run = stage.fetch_list([line]).flags("--follow-next --pause 0.1").run().exits(0);
    let seen: Vec<_> =
        run.records().iter().map(|r| json!([r["id"], r["page"], r["path"]])).collect();
    let pages = [(1, "q.json"), (2, "q.2.json"), (3, "q.3.json")];
    assert_eq!(seen, pages.map(|(page, path)| json!(["q", page, path])));
    assert_paced(&site.pages(), 0.1, 3);
}

#[test]
fn a_pointer_is_followed_wherever_the_bodies_go() {
    let stage = Stage::new();
    let site = stage.site().on("/0", ok(r#"{"to": {"next": "/1"}}"#));
    let site = site.on("/1", ok(r#"{"to": {"next": null}}"#));
    for flags in ["", "--no-body", "--output-dir out"] {
        let run = stage.fetch(site.urls(1)).flags("--next-pointer /to/next").flags(flags).run();
        assert_eq!(run.exits(0).kinds(), ["ok", "ok"]);
    }
    assert_eq!(stage.files("out").len(), 2);
}

#[test]
fn a_page_that_is_not_json_is_no_silent_end() {
    let stage = Stage::new();
    let site = stage.site();
    let run = stage.fetch(site.urls(1)).flags("--next-pointer /next --max-tries 1").run();
    assert_eq!(run.exits(1).says("not JSON").kinds(), ["rejected"]);
}

#[test]
fn an_error_in_place_of_a_page_fails_and_is_asked_for_again() {
    let page = |next: &str| {
        ok(json!({"items": [1], "next": next}).to_string())
            .header("link", format!("<{next}>; rel=next"))
    };
    for (flags, again) in [
        ("--next-pointer /next --cache use", ""),
        ("--follow-next --cache use --output-dir out", ""),
        ("--follow-next --no-body --reject spam --job job", "--retry-failed"),
    ] {
        let stage = Stage::new();
        let site =
            stage.site().on("/0", page("/1")).on("/2", ok(r#"{"items": [], "error": null}"#));
        let site = site.in_turn("/1", [ok(r#"{"error": {"code": "busy"}}"#), page("/2")]);
        let fetch = || stage.fetch(site.urls(1)).flags("--max-tries 1").flags(flags);
        let first = fetch().run().exits(1).says("an error in place of a page");
        assert_eq!(first.kinds(), ["ok", "rejected"], "{flags}");
        fetch().flags(again).run().exits(0);
        assert_eq!(site.paths(), ["/0", "/1", "/1", "/2"], "{flags}");
    }
}

#[test]
fn a_run_that_never_finds_a_next_page_says_what_was_there() {
    let stage = Stage::new();
    let first =
        ok(r#"{"links": {"next_url": "/1"}, "end": null}"#).header("link", "</1>; rel=more");
    let site = stage.site().on("/0", first).on("/1", ok("{}"));
    let said = |flags| stage.fetch(site.urls(2)).flags(flags).run().exits(0).err;
    for (flags, place) in
        [("--next-pointer /nxet", "at /nxet"), ("--follow-next -q", "rel=\"next\"")]
    {
        let said = said(flags);
        for words in [place, "relations there: more", "keys there: /end, /links, /links/next_url"] {
            assert_eq!(said.matches(words).count(), 1, "{words}: {said}");
        }
    }
    for flags in ["--next-pointer /links/next_url", "--next-pointer /end"] {
        assert!(!said(flags).contains("no page had"), "{flags}");
    }
}

#[test]
fn circles_and_endless_pages_end() {
    let stage = Stage::new();
    let circle = stage.site().on("/0", linking("/1")).on("/1", linking("/0#top"));
    stage.fetch(circle.urls(1)).flags("--follow-next").run().exits(0).says("leads back");
    assert_eq!(circle.paths(), ["/0", "/1"]);
    let endless = stage.site().with("*", |hit| linking(&format!("{}0", hit.path)));
    stage.fetch(endless.urls(1)).flags("--follow-next --max-pages 3").run().exits(0);
    assert_eq!(endless.paths(), ["/0", "/00", "/000"]);
}

#[test]
fn keys_follow_the_pages_only_within_their_origin() {
    let stage = Stage::new();
    let other = stage.site();
    let site = stage.site().on("/0", linking("/1")).on("/1", linking(&other.url("/2")));
    let line = json!({"url": site.url("/0"), "headers": {"X-Customer": "c", "Accept": "a/b"}});
    stage.fetch_list([line]).flags("--follow-next -H X-Api-Key:k").run().exits(0);
    let sent = |hit: &Hit| ["x-customer", "x-api-key", "accept"].map(|n| hit.header(n).is_some());
    assert_eq!(
        [sent(&site.pages()[1]), sent(&other.pages()[0])],
        [[true; 3], [false, false, true]]
    );
}

/// The ten numbers from `start` that are below 25, and the cursor after them.
fn ten_from(start: u32) -> Reply {
    let after = (start < 20).then(|| format!("a+{}", start + 10));
    ok(json!({"results": Vec::from_iter(start..25.min(start + 10)), "after": after}).to_string())
}

/// The number at the end of a request's body, or else of its query.
fn asked(hit: &Hit) -> u32 {
    let text = str::from_utf8(&hit.body).ok().filter(|body| !body.is_empty()).unwrap_or(&hit.path);
    text.trim_end_matches('}').rsplit(['=', 'B', ':']).next().unwrap().parse().unwrap_or(0)
}

fn all_items() -> String {
    (0..25).map(|number| format!("{number}\n")).collect()
}

#[test]
fn cursors_numbers_and_offsets_give_every_item_in_a_query_or_a_body() {
    let stage = Stage::new();
    for (path, flags, step, last) in [
        ("/?q=x", "--next-pointer /after --next-param c", 1, "GET /?q=x&c=a%2B20 "),
        ("/?p=0", "--page-param p", 10, "GET /?p=3 "),
        ("/", "--form q=a&b --offset-param at", 1, "POST / q=a%26b&at=25"),
        ("/", r#"--json {"q":1.0} --offset-param /of/at"#, 1, r#"POST / {"q":1.0,"of":{"at":25}}"#),
    ] {
        let site = stage.site().with("*", move |hit| ten_from(asked(hit) * step));
        let run = stage.fetch([site.url(path)]).flags("--items /results").flags(flags).run();
        assert_eq!(run.exits(0).says("25 items").text(), all_items(), "{flags}");
        let Hit { method, path, body, .. } = site.pages().pop().unwrap();
        assert_eq!(format!("{method} {path} {}", str::from_utf8(&body).unwrap()), last);
    }
}

#[test]
fn the_url_that_a_post_names_gets_the_same_post_or_on_demand_a_get() {
    let stage = Stage::new();
    for (flags, expected) in [("", "POST q=1"), ("--next-by-get", "GET ")] {
        let site = stage.site().on("/0", linking("/0?page=2"));
        stage.fetch(site.urls(1)).flags("--follow-next -d q=1").flags(flags).run().exits(0);
        let second = &site.pages()[1];
        assert_eq!(
            format!("{} {}", second.method, str::from_utf8(&second.body).unwrap()),
            expected
        );
    }
}

#[test]
fn a_404_ends_counted_pages_unless_it_is_the_first() {
    let stage = Stage::new();
    let site = stage.site().with("*", |hit| if asked(hit) == 1 { ok("[7]") } else { status(404) });
    for flags in ["", "--reject spam", "--on-failure abort"] {
        let fetch =
            |path| stage.fetch([site.url(path)]).flags("--page-param p --items /").flags(flags);
        assert_eq!(fetch("/?p=1").run().exits(0).text(), "7\n");
        assert_eq!(fetch("/?p=2").run().exits(1).says("HTTP 404").text(), "");
    }
}

#[test]
fn a_server_that_ignores_the_parameter_is_noticed() {
    let stage = Stage::new();
    let site = stage.site().on("*", ok("[1, 2]"));
    let fetch = || stage.fetch([site.url("/?p=1")]).flags("--page-param p");
    let run = fetch().flags("--items /").run().exits(1).says("the server ignores p");
    assert_eq!((run.text(), site.pages().len()), ("1\n2\n", 2));
    assert_eq!(fetch().run().exits(1).records()[1]["repeat"], true);
}

/// A page of a scroll, whose cursor is always the same.
fn scrolled(items: &[u32]) -> Reply {
    ok(json!({"a": items, "next": "x"}).to_string())
}

const SCROLL: &str = "--next-pointer /next --next-param c --items /a";

#[test]
fn a_scroll_gives_every_item_and_never_takes_the_cache_for_its_end() {
    let stage = Stage::new();
    for flags in ["", "--job job", "--cache use"] {
        let site = stage.site().on("/0", scrolled(&[1]));
        let site = site.in_turn("/0?c=x", [&[2][..], &[3], &[4], &[]].map(scrolled));
        let fetch = || stage.fetch(site.urls(1)).flags(SCROLL);
        assert_eq!(fetch().flags(flags).run().exits(0).text(), "1\n2\n3\n4\n", "{flags}");
        if flags == "--cache use" {
            fetch().flags(flags).run().exits(1).says("an answer may have been lost");
            fetch().flags("--cache only").run().exits(1).says("only its server can say");
        }
    }
    assert_eq!(stage.read("job/results.jsonl"), "1\n2\n3\n4\n");
}

#[test]
fn a_last_page_may_name_itself_but_a_resumed_scroll_fails() {
    with_each_job(|stage, job| {
        let last = stage.site().on("/0", scrolled(&[1])).on("/0?c=x", scrolled(&[2]));
        let scroll = stage.site().on("/0", scrolled(&[1]));
        let scroll = scroll.in_turn("/0?c=x", [&[2][..], &[3], &[]].map(scrolled));
        let fetch = |site: &Site| stage.fetch(site.urls(1)).flags(SCROLL).flags("--job").flags(job);
        assert_eq!(fetch(&last).run().exits(0).text(), "1\n2\n");
        fetch(&scroll).flags("--no-robots --max-requests 1").run().exits(3);
        fetch(&scroll).run().exits(1).says("an answer may have been lost");
    });
}

#[test]
fn a_scroll_that_has_lost_an_answer_fails() {
    let stage = Stage::new();
    // On a kept connection the repeat counts as no try.
    for (lost, flags) in [(0, ""), (1, ""), (0, "--no-keep-alive"), (1, "--no-keep-alive")] {
        let mut answers = [&[2][..], &[3], &[4], &[]].map(|items| Answer::from(scrolled(items)));
        answers[lost] = Answer::default().hang_up();
        let site = stage.site().on("/0", scrolled(&[1])).in_turn("/0?c=x", answers);
        stage.fetch(site.urls(1)).flags(SCROLL).flags(flags).run().exits(1);
    }
}

#[test]
fn after_a_lost_second_page_the_first_tells_a_scroll_from_a_short_list() {
    with_each_job(|stage, job| {
        for (cursor, code) in [("x", 0), ("y", 1)] {
            let again = ok(json!({"a": [1], "next": cursor}).to_string());
            let site = stage.site().in_turn("/0", [scrolled(&[1]), again]);
            let site = site.in_turn("/0?c=x", [Answer::default().hang_up(), scrolled(&[]).into()]);
            let fetch = stage.fetch(site.urls(1)).flags(SCROLL).flags("--job");
            assert_eq!(fetch.flags(job).run().exits(code).text(), "1\n");
            assert_eq!(site.pages().len(), 4);
        }
    });
}

#[test]
fn a_page_without_the_array_fails_and_a_job_takes_the_mended_pointer() {
    let stage = Stage::new();
    let site = stage.site().on("/0", ok(r#"{"rows": [1], "next": "/1"}"#));
    let site = site.in_turn("/1", [ok("{}"), ok(r#"{"rows": [2]}"#)]);
    let fetch = || stage.fetch(site.urls(1)).flags("--next-pointer /next --job job --items");
    assert_eq!(fetch().flags("/row").run().exits(1).says("the arrays there: /rows").text(), "");
    assert_eq!(fetch().flags("/rows").run().exits(0).text(), "1\n2\n");
    assert_eq!(site.paths(), ["/0", "/0", "/1", "/1"]);
}

#[test]
fn slips_in_paging_are_met_with_the_way_out() {
    let stage = Stage::new();
    let site = stage.site().on("/0", ten_from(0)).on("*", status(404));
    for (flags, code, words) in [
        ("--next-pointer /after", 1, "--next-param"),
        ("--next-param c", 2, "needs --next-pointer"),
        ("--page-param p --offset-param o", 2, "only one of"),
        ("--form q --items /", 2, "NAME=VALUE"),
    ] {
        stage.fetch(site.urls(1)).flags(flags).run().exits(code).says(words);
    }
    let site = stage.site().on("/0", ok(r#"{"rows": [], "next_page": 2}"#));
    stage.fetch(site.urls(1)).flags("--items /rows").run().exits(0).says("there may be more pages");
}

//! Mode `fresh`. How long an entry lasts is tested beside the function that decides it.

use politeness::cache::Mode;

use crate::cache::{cached, later, result};
use crate::prelude::*;
use crate::verdicts::judged;

fn lasting(reply: Reply, control: &str) -> Reply {
    reply.header("cache-control", control)
}

/// A run whose cache has `a.test/` as "old", from time 0.
fn warm(control: &str) -> World {
    let old = lasting(ok("old"), control).header("etag", "\"1\"");
    later(cached(Mode::Fresh).on("a.test/", [old]).get("a.test/").run(), Mode::Fresh)
}

fn with_method(method: Method, url: &str) -> Request {
    changed(get(url), |request| request.method = method)
}

#[test]
fn a_page_is_a_hit_while_it_is_fresh_and_a_304_makes_it_fresh_again() {
    let mut world = cached(Mode::Fresh);
    let page = lasting(ok("old"), "max-age=60").header("etag", "\"1\"").header("age", "20");
    let page = page.header("connection", "x-hop").header("x-hop", "1");
    world.on("a.test/", [page, status(304).header("etag", "\"other\"")]);
    for time in [0.0, 39.0, 40.0, 99.0, 100.0] {
        world.until(time).get("a.test/");
    }
    assert_eq!(world.run().times(), [0.0, 40.0, 100.0]);
    assert_eq!(world.sent_header("if-none-match"), ["", "\"1\"", "\"1\""]);
    assert_eq!(
        [1, 2, 3].map(|id| result(&world, id)),
        [(Source::Cache, "old"), (Source::Revalidated, "old"), (Source::Cache, "old")]
    );
    let hit = [("cache-control", "max-age=60"), ("etag", "\"1\""), ("age", "59")];
    assert_eq!(world.response(1).headers, headers(&hit));
}

#[test]
fn no_store_is_not_stored_whoever_says_it() {
    let mut world = cached(Mode::Fresh);
    world.on("a.test/1", [lasting(ok(""), "max-age=60, No-Store")]).get("a.test/1");
    world.want(get("a.test/2").header("cache-control", "no-store").unwrap());
    assert_eq!((world.run().ends().as_str(), world.writes.len()), ("0 ok, 2 ok", 0));
}

#[test]
fn a_url_that_is_listed_many_times_is_fetched_once_if_it_lasts_and_read_twice_if_not() {
    for (control, sent) in [("max-age=600", 1), ("no-cache", 50)] {
        let mut world = cached(Mode::Fresh);
        world.on("a.test/", [lasting(ok(""), control)]).get(&["a.test/"; 50].join(" ")).run();
        assert_eq!(world.sent.len(), sent);
        assert!(world.reads.len() <= 50 * 3, "{}", world.reads.len());
    }
}

#[test]
fn each_hop_lasts_by_itself() {
    let mut world = cached(Mode::Fresh);
    world.on("a.test/", [redirect(301, "/moved")]).on("a.test/moved", [redirect(302, "/page")]);
    world.on("a.test/page", [lasting(ok("page"), "max-age=60")]);
    world.get("a.test/").until(10.0).get("a.test/").run();
    assert_eq!(world.wire(), "0 a.test/, 2 a.test/moved, 4 a.test/page, 10 a.test/moved");
    assert_eq!(result(&world, 1), (Source::Cache, "page"));
}

#[test]
fn an_error_that_lasts_is_a_failure_again_and_replaces_no_page() {
    let mut world = warm("max-age=1");
    world.on("a.test/", [lasting(status(404).body("gone"), "max-age=60"), ok("back")]);
    let with_body = get("a.test/").with(settings(|it| it.error_body = Some(true)));
    world.until(10.0).get("a.test/").until(20.0).want(with_body).run();
    let error = world.failure(1).response.as_ref().unwrap();
    assert_eq!(
        (error.status.as_u16(), error.source, &error.body[..]),
        (404, Source::Cache, &b"gone"[..])
    );
    assert_eq!(world.outcome(1).tries, 0);
    assert_eq!(result(later(&world, Mode::Only).get("a.test/").run(), 0), (Source::Cache, "old"));
    assert_eq!(result(world.until(70.0).get("a.test/").run(), 2), (Source::Network, "back"));
    assert_eq!(world.times(), [10.0, 70.0]);
}

#[test]
fn a_refusal_a_passing_fault_and_an_error_that_does_not_last_are_not_stored() {
    let lasts = |reply| lasting(reply, "max-age=600");
    let challenge = status(404).header("cf-mitigated", "challenge");
    let errors = [401, 403, 412, 429, 500, 503].map(status).into_iter().chain([challenge]);
    for reply in errors.map(lasts).chain([status(404), lasts(status(404).body("half").cut())]) {
        let mut world = cached(Mode::Fresh);
        assert!(world.on("a.test/", [reply]).get("a.test/").run().outcome(0).result.is_err());
        assert!(world.writes.is_empty());
    }
}

#[test]
fn a_stale_page_answers_for_a_failed_server_at_once_and_only_by_leave() {
    for (control, reply, ends) in [
        ("stale-if-error=60", status(503), "10 ok"),
        ("stale-if-error=60", unsent(Cause::Refused), "10 ok"),
        ("stale-if-error=60", ok("half").cut(), "10 ok"),
        ("stale-if-error=60", status(404), "10 http"),
        ("stale-if-error=60", unsent(Cause::Tls), "10 tls"),
        ("stale-if-error=10", status(500), "100 http"),
        ("max-age=1", status(500), "100 http"),
    ] {
        let mut world = warm(control);
        assert_eq!(world.on("a.test/", [reply]).until(10.0).get("a.test/").run().ends(), ends);
        if ends.ends_with("ok") {
            assert_eq!((result(&world, 0), world.outcome(0).tries), ((Source::Cache, "old"), 1));
            assert!(world.logged().iter().any(|line| line.contains("stale-if-error")));
            assert!(world.writes.is_empty());
        }
    }
}

#[test]
fn a_stale_page_answers_while_robots_txt_is_unreachable_but_not_once_it_forbids() {
    for (rules, kind) in [(status(500), "ok"), (ok("User-agent: *\nDisallow: /"), "robots")] {
        let mut world = World::with_robots(|config| config.defaults.cache = Some(Mode::Fresh));
        world.cache = warm("stale-if-error=9999").cache;
        let ends = world.on("a.test/robots.txt", [rules]).get("a.test/").run().ends();
        assert!(ends.ends_with(kind), "{ends}");
    }
}

#[test]
fn a_stale_page_that_is_rejected_leaves_the_request_for_a_later_run() {
    let mut world = warm("stale-if-error=60");
    world.on("a.test/", [status(500)]).answer(|question| match question {
        Question::Judge { tries: 0, .. } => Answer::Verdict(Verdict::Reject(Checks::new())),
        _ => Answer::Verdict(Verdict::Pass),
    });
    world.want(judged(get("a.test/"))).run();
    assert_eq!((world.ends().as_str(), world.sent.len()), ("0 rejected", 1));
    assert!(world.failure(0).may_pass());
}

#[test]
fn an_unsafe_request_outdates_its_urls_for_every_login_unless_it_fails() {
    let page = || get("a.test/").header("authorization", "ann").unwrap();
    for (url, reply, source) in [
        ("a.test/", status(204), Source::Revalidated),
        ("a.test/new", status(201).header("location", "/#top"), Source::Revalidated),
        ("a.test/new", ok("").header("content-location", "/"), Source::Revalidated),
        ("a.test/", status(404), Source::Cache),
        ("a.test/new", ok(""), Source::Cache),
        ("b.test/", ok("").header("content-location", "http://a.test/"), Source::Cache),
    ] {
        let mut world = cached(Mode::Fresh);
        world.serve(move |request| match header(request, "if-none-match") {
            _ if request.method == Method::PUT => reply.clone(),
            "" => lasting(ok("old"), "max-age=600").header("etag", "\"1\""),
            _ => status(304),
        });
        world.want(page()).until(10.0).want(with_method(Method::PUT, url));
        world.until(20.0).want(page()).until(30.0).want(page()).run();
        assert_eq!([2, 3].map(|id| world.response(id).source), [source, Source::Cache], "{url}");
    }
}

#[test]
fn a_page_that_was_on_its_way_during_a_change_is_not_fresh() {
    let mut world = World::wide(2, |config| config.defaults.cache = Some(Mode::Fresh));
    world.on("a.test/", [lasting(ok("old"), "max-age=600").after(5.0), status(204), ok("new")]);
    world.get("a.test/").until(1.0).want(with_method(Method::PUT, "a.test/")).until(10.0);
    assert_eq!(result(world.get("a.test/").run(), 2), (Source::Network, "new"));
}

#[test]
fn a_post_is_always_sent_and_no_later_hit_overtakes_it() {
    let mut world = warm("max-age=600");
    world.serve(|_| lasting(ok("new"), "max-age=600").after(1.0));
    world.until(10.0).want(post("a.test/")).want(post("a.test/")).get("a.test/").run();
    assert_eq!([0, 1, 2].map(|id| result(&world, id)), [(Source::Network, "new"); 3]);
}

#[test]
fn a_page_answers_for_its_head_and_its_ranges() {
    let range = |bytes| get("a.test/").header("range", bytes).unwrap();
    let mut world = warm("max-age=60");
    world.want(with_method(Method::HEAD, "a.test/")).want(range("bytes=1-")).run();
    assert_eq!([0, 1].map(|id| result(&world, id)), [(Source::Cache, ""), (Source::Cache, "ld")]);
    let part = world.response(1);
    assert_eq!(
        (part.status.as_u16(), &part.headers["content-range"]),
        (206, &"bytes 1-2/3".parse().unwrap())
    );
    world.want(range("bytes=3-")).until(60.0).want(range("bytes=1-")).run();
    assert_eq!(world.sent_header("if-none-match"), ["", ""]);
}

#[test]
fn a_head_or_a_range_answers_only_for_itself() {
    let range = |bytes| get("a.test/").header("range", bytes).unwrap();
    let mut world = cached(Mode::Fresh);
    world.serve(|request| match header(request, "range") {
        "" => lasting(ok(request.method.as_str()), "max-age=600"),
        range => lasting(status(206).body(range), "max-age=600"),
    });
    let head = with_method(Method::HEAD, "a.test/");
    for request in [&head, &range("bytes=0-0"), &head, &range("bytes=0-0"), &range("bytes=1-1")] {
        world.want(request.clone()).run();
    }
    assert_eq!(later(&world, Mode::Only).get("a.test/").run().ends(), "0 cache_miss");
    world.get("a.test/").run();
    assert_eq!(
        [3, 4, 5].map(|id| result(&world, id)),
        [(Source::Cache, "bytes=0-0"), (Source::Network, "bytes=1-1"), (Source::Network, "GET")]
    );
    assert_eq!(world.response(2).source, Source::Cache);
}

#[test]
fn only_if_cached_is_never_sent() {
    let request = || get("a.test/").header("cache-control", "only-if-cached").unwrap();
    let mut world = warm("max-age=60");
    world.want(request()).until(60.0).want(request()).run();
    assert_eq!((world.ends().as_str(), world.sent.len()), ("0 ok, 60 cache_miss", 0));
}

#[test]
fn a_page_that_leaves_the_cache_while_its_server_is_asked_is_not_made_up() {
    for (reply, ends) in [(status(304), "13 ok"), (status(503), "11 http")] {
        let mut world = warm("stale-if-error=60");
        world.on("a.test/", [reply.after(1.0), ok("new")]).until(10.0).get("a.test/").until(10.5);
        world.cache = Some(Default::default());
        assert_eq!(world.run().ends(), ends);
        match &world.outcome(0).result {
            Ok(page) => assert_eq!((page.source, &page.body[..]), (Source::Network, &b"new"[..])),
            Err(failure) => assert!(failure.may_pass()),
        }
    }
}

#[test]
fn a_page_does_not_come_back_after_an_answer_that_could_not_be_stored() {
    for reply in [status(410), lasting(ok("new"), "no-store")] {
        let mut world = warm("max-age=600");
        world.on("a.test/", [reply, ok("newest")]);
        world.want(get("a.test/").header("cache-control", "no-cache").unwrap()).run();
        assert_eq!(result(world.get("a.test/").run(), 1), (Source::Network, "newest"));
    }
}

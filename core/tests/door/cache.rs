//! What each cache mode reads, sends and stores.

use politeness::cache::{Error, Mode};

use crate::prelude::*;
use crate::verdicts::{judge, judged};

pub fn cached(mode: Mode) -> World {
    World::new(|config| config.defaults.cache = Some(mode))
}

/// A later run in `mode`, with the cache that `earlier` left.
pub fn later(earlier: &World, mode: Mode) -> World {
    changed(cached(mode), |world| world.cache = earlier.cache.clone())
}

/// A run in `mode`, whose cache has `a.test/` as "old".
fn warm(mode: Mode) -> World {
    let old = ok("old").header("etag", "\"1\"").header("last-modified", "then").header("x-v", "1");
    later(cached(Mode::Use).on("a.test/", [old]).get("a.test/").run(), mode)
}

pub fn result(world: &World, id: u64) -> (Source, &str) {
    (world.response(id).source, str::from_utf8(&world.response(id).body).unwrap())
}

#[test]
fn each_mode_reads_asks_and_stores_as_it_says() {
    for (mode, expected, reads_sends_writes) in [
        (Mode::Off, (Source::Network, "page"), [0, 1, 0]),
        (Mode::Use, (Source::Cache, "old"), [1, 0, 0]),
        (Mode::Refresh, (Source::Network, "page"), [0, 1, 1]),
        (Mode::Revalidate, (Source::Network, "page"), [1, 1, 1]),
        (Mode::Only, (Source::Cache, "old"), [1, 0, 0]),
    ] {
        let mut world = warm(mode);
        assert_eq!(result(world.get("a.test/#top").run(), 0), expected);
        assert_eq!([world.reads.len(), world.sent.len(), world.writes.len()], reads_sends_writes);
    }
}

#[test]
fn a_hit_waits_for_no_turn_and_no_robots_txt_and_is_no_try() {
    let mut world = World::with_robots(|config| config.defaults.cache = Some(Mode::Use));
    world.cache = warm(Mode::Use).cache;
    world
        .on("a.test/robots.txt", [retry_after(503, "100"), status(404)])
        .get("a.test/new")
        .until(1.0);
    assert_eq!(world.get("a.test/").run().ends(), "102 ok, 1 ok");
    assert_eq!(world.outcome(1).tries, 0);
}

#[test]
fn only_never_asks_whatever_the_request() {
    let mut world = World::with_robots(|config| config.defaults.cache = Some(Mode::Only));
    let file = Delivery::File { partial: None, cacheable: false };
    world.get("a.test/").want(changed(get("a.test/"), |it| it.method = Method::DELETE));
    world.want(changed(get("a.test/"), |it| it.delivery = file)).want_rules(get("a.test/")).run();
    assert_eq!(world.ends(), "0 cache_miss, 0 cache_miss, 0 cache_miss");
    assert!(world.permits.is_empty());
}

#[test]
fn a_failure_is_never_stored_and_replaces_nothing() {
    let challenge = ok("").header("cf-mitigated", "challenge");
    for reply in [status(404), status(500), ok("half").cut(), challenge, redirect(302, "/")] {
        let mut world = warm(Mode::Refresh);
        assert!(world.on("a.test/", [reply]).get("a.test/").run().outcome(0).result.is_err());
        assert!(world.writes.is_empty());
    }
}

#[test]
fn a_truncated_body_or_a_named_file_is_not_stored() {
    let mut world = cached(Mode::Use);
    let cut = settings(|it| (it.max_size, it.truncate) = (Some(2), Some(true)));
    let file = |cacheable| Delivery::File { partial: None, cacheable };
    world.want(get("a.test/0").with(cut));
    world.want(changed(get("a.test/1"), |it| it.delivery = file(false)));
    world.want(changed(get("a.test/2"), |it| it.delivery = file(true))).run();
    let [entry] = &world.writes[..] else { panic!() };
    assert_eq!((&entry.url[..], &entry.body[..]), ("http://a.test/2", &b"page"[..]));
}

#[test]
fn a_hit_goes_to_a_sink_and_keeps_the_size_limit() {
    let mut world = warm(Mode::Only);
    world.want(changed(get("a.test/"), |it| it.delivery = Delivery::Stream));
    world.want(get("a.test/").with(settings(|it| it.max_size = Some(2)))).run();
    assert_eq!(world.sunk(), "begin 0, old, commit");
    assert_eq!(world.ends(), "0 ok, 0 too_large");
}

#[test]
fn an_entry_past_its_age_is_a_miss() {
    let young = || get("a.test/").with(settings(|it| it.cache_max_age = Some(secs(60.0))));
    let mut world = warm(Mode::Use);
    world.until(59.0).want(young()).until(60.0).want(young()).run();
    assert_eq!([0, 1].map(|id| world.response(id).source), [Source::Cache, Source::Network]);
}

#[test]
fn a_304_gives_the_stored_body_and_updates_the_stored_headers() {
    let mut world = warm(Mode::Revalidate);
    world.on("a.test/", [status(304).header("x-v", "2").header("content-length", "0")]);
    assert_eq!(result(world.until(5.0).get("a.test/").run(), 0), (Source::Revalidated, "old"));
    assert_eq!(world.sent_header("if-none-match"), ["\"1\""]);
    assert_eq!(world.sent_header("if-modified-since"), ["then"]);
    let entry = &world.writes[0];
    assert_eq!((entry.status, entry.stored), (StatusCode::OK, wall(5.0)));
    assert_eq!(
        entry.headers,
        headers(&[
            ("etag", "\"1\""),
            ("last-modified", "then"),
            ("x-v", "2"),
            ("polite-keyed", "true")
        ])
    );
}

#[test]
fn validators_do_not_follow_a_redirect() {
    let mut world = warm(Mode::Revalidate);
    world.on("a.test/", [redirect(301, "/new")]).get("a.test/").run();
    assert_eq!(world.sent_header("if-none-match"), ["\"1\"", ""]);
}

#[test]
fn a_304_to_the_callers_own_condition_is_the_callers() {
    let mut world = warm(Mode::Revalidate);
    world.serve(|_| status(304)).want(get("a.test/").header("if-none-match", "\"9\"").unwrap());
    assert_eq!(world.run().response(0).status, StatusCode::NOT_MODIFIED);
    assert_eq!((world.sent_header("if-none-match"), world.writes.len()), (vec!["\"9\""], 0));
}

#[test]
fn the_key_covers_method_url_body_and_credentials() {
    let requests = || {
        [
            get("a.test/"),
            get("a.test/?q"),
            changed(get("a.test/"), |it| it.method = Method::HEAD),
            post("a.test/"),
            changed(post("a.test/"), |it| it.body = "other".into()),
            get("http://me:one@a.test/"),
            get("http://me:two@a.test/"),
            get("a.test/").header("x-api-key", "one").unwrap(),
            get("a.test/").header("x-api-key", "two").unwrap(),
        ]
    };
    let mut world = cached(Mode::Use);
    for request in requests().into_iter().chain(requests()) {
        world.want(request).run();
    }
    assert_eq!(world.sent.len(), 9);
    assert!((9..18).all(|id| world.response(id).source == Source::Cache));
}

#[test]
fn a_header_of_the_callers_keeps_answers_apart_though_the_site_says_no_vary() {
    for mode in [Mode::Use, Mode::Fresh] {
        let mut world = cached(mode);
        world
            .serve(|request| ok(header(request, "x-tenant")).header("cache-control", "max-age=60"));
        let of = |tenant| get("a.test/").header("x-tenant", tenant).unwrap();
        for request in [get("a.test/"), of("1"), of("2"), get("a.test/"), of("1"), of("2")] {
            world.want(request).run();
        }
        let bodies = [0, 1, 2, 3, 4, 5].map(|id| result(&world, id).1);
        assert_eq!((bodies, world.sent.len()), (["", "1", "2", "", "1", "2"], 3));
    }
}

#[test]
fn an_entry_of_the_first_release_answers_whatever_the_headers_until_there_is_a_newer() {
    let mut released =
        cached(Mode::Use).on("a.test/", [ok("old")]).get("a.test/").run().writes.clone();
    released[0].headers.remove(cache::Entry::KEYED);
    let mut world = cached(Mode::Only);
    cache::CacheStore::write(world.cache.as_mut().unwrap(), &released).unwrap();
    let request = || get("a.test/").header("x-tenant", "1").unwrap();
    world.want(request()).run();
    world.want(request().with(settings(|it| it.cache = Some(Mode::Refresh)))).run();
    world.want(request()).run();
    assert_eq!(
        [0, 2].map(|id| result(&world, id)),
        [(Source::Cache, "old"), (Source::Cache, "page")]
    );
}

#[test]
fn misses_keep_their_order_whether_or_not_they_have_headers() {
    let mut world = changed(cached(Mode::Use), |world| world.cache = None);
    world.want(get("a.test/0").header("x-tenant", "1").unwrap()).get("a.test/1").until(1.0);
    for read in 0..4 {
        let ticket = world.reads[read];
        world.tell(Event::CacheRead(ticket, Ok(Vec::new())));
    }
    assert_eq!(world.run().wire(), "1 a.test/0, 3 a.test/1");
}

#[test]
fn variants_stand_side_by_side() {
    let mut world = cached(Mode::Use);
    world.serve(|request| ok(header(request, "accept-language")).header("vary", "Accept-Language"));
    for language in ["de", "fr", "de", "fr"] {
        world.want(get("a.test/").header("accept-language", language).unwrap()).run();
    }
    assert_eq!([2, 3].map(|id| result(&world, id)), [(Source::Cache, "de"), (Source::Cache, "fr")]);
}

#[test]
fn redirects_replay_offline_also_after_a_post_or_a_loop() {
    let mut world = cached(Mode::Use);
    world.on("a.test/", [redirect(303, "http://b.test/")]);
    world.on("b.test/", [redirect(302, "/"), ok("end")]).want(post("a.test/")).run();
    let mut offline = later(&world, Mode::Only);
    assert_eq!(result(offline.want(post("a.test/")).run(), 0), (Source::Cache, "end"));
    assert_eq!(*offline.response(0).url, url("b.test/"));
}

#[test]
fn no_secret_is_stored_and_a_redirect_that_had_one_still_replays() {
    let mut world = cached(Mode::Use);
    let signed =
        redirect(302, "http://b.test/é?signature=canary7Q").header("set-cookie", "s=canary");
    world.on("a.test/?key=canary7Q", [signed]);
    let request =
        || get("http://me:canary@a.test/?key=canary7Q").header("x-token", "canary").unwrap();
    world.want(request()).run();
    assert!(world.writes.len() == 2 && !format!("{:?}", world.writes).contains("canary"));
    assert_eq!(result(later(&world, Mode::Only).want(request()).run(), 0), (Source::Cache, "page"));
}

#[test]
fn a_hop_whose_secret_is_from_the_cache_is_never_sent() {
    let mut first = cached(Mode::Use);
    first.on("a.test/", [redirect(302, "/f?token=signed0ne")]).get("a.test/").run();
    let mut world = cached(Mode::Use);
    first.writes.retain(|entry| entry.status.is_redirection());
    cache::CacheStore::write(world.cache.as_mut().unwrap(), &first.writes).unwrap();
    world.on("a.test/", [redirect(302, "/f?token=signedTw0")]).get("a.test/").run();
    assert_eq!(world.wire(), "0 a.test/, 2 a.test/f?token=signedTw0");
}

#[test]
fn a_url_that_is_listed_twice_is_fetched_once() {
    let mut world = cached(Mode::Use);
    world.serve(|_| ok("page").after(1.0)).get("a.test/0 a.test/1 a.test/0 a.test/1").run();
    assert_eq!(world.wire(), "0 a.test/0, 3 a.test/1");
    assert_eq!(result(&world, 3), (Source::Cache, "page"));
}

#[test]
fn a_rejected_entry_is_fetched_again_except_offline() {
    let mut first = cached(Mode::Use);
    first.serve(|_| ok("wrong")).get("a.test/").run();
    for (mode, end, writes) in [(Mode::Use, "0 ok", 1), (Mode::Only, "0 rejected", 0)] {
        let mut world = later(&first, mode);
        assert_eq!(world.answer(judge).want(judged(get("a.test/"))).run().ends(), end);
        assert_eq!(world.writes.len(), writes);
        assert!(matches!(world.questions[0].1, Question::Judge { tries: 0, .. }));
    }
    let mut world = cached(Mode::Use);
    world.serve(|_| ok("wrong")).answer(judge).want(judged(get("a.test/"))).run();
    assert!(world.writes.is_empty());
}

#[test]
fn a_failed_or_lost_read_is_a_miss_and_a_warning_and_a_late_one_is_ignored() {
    let mut world = changed(cached(Mode::Use), |world| world.cache = None);
    world.get("a.test/ b.test/").until(1.0);
    world.tell(Event::CacheRead(world.reads[0], Err(Error("damaged".into())))).run();
    world.tell(Event::CacheRead(world.reads[1], Ok(world.writes.clone()))).run();
    assert_eq!(world.wire(), "1 a.test/, 30 b.test/");
    let [damaged, lost] = &world.logged()[..] else { panic!() };
    assert!(damaged.ends_with("damaged") && lost.ends_with("no answer in 30 s"));
}

#[test]
fn only_so_many_reads_are_under_way() {
    let mut world = changed(cached(Mode::Only), |world| world.cache = None);
    assert_eq!(world.get_pages("a.test", 200).reads.len(), 128);
    let first = world.reads[0];
    assert_eq!(world.tell(Event::CacheRead(first, Ok(Vec::new()))).reads.len(), 129);
    world.run();
}

#[test]
fn a_rerun_follows_the_ids_and_tokens_of_the_first_run() {
    let next = "</items?token=Zx81kQpL0aa7TTm2cc1>; rel=next";
    let mut world = cached(Mode::Use);
    world.on("a.test/synonym?taxonKey=1", [redirect(302, "/species?taxonKey=101")]);
    world.on("a.test/items?token=Zx81kQpL0aa7TTm2cc0", [ok("").header("link", next)]);
    let urls = "a.test/synonym?taxonKey=1 a.test/items?token=Zx81kQpL0aa7TTm2cc0";
    assert!(!format!("{:?}", world.get(urls).run().writes).contains("Zx81"));
    let mut offline = later(&world, Mode::Only);
    assert_eq!(*offline.get(urls).run().response(0).url, url("a.test/species?taxonKey=101"));
    assert_eq!(offline.response(1).headers, headers(&[("link", next)]));
}

#[test]
fn a_request_ends_only_once_its_write_is_acknowledged() {
    let full = || Err(Error("the disk is full".into()));
    for (must_store, answer, end) in [
        (true, Some(Ok(())), "5 ok"),
        (true, Some(full()), "5 stopped"),
        (true, None, "120 stopped"),
        (false, Some(full()), "5 ok"),
    ] {
        let mut world = changed(cached(Mode::Use), |it| it.unacknowledged = Some(Vec::new()));
        let request = changed(get("a.test/"), |it| it.must_store = must_store);
        world.want(changed(request, |it| it.delivery = Delivery::Stream)).until(5.0);
        assert_eq!((&*world.ends(), &*world.sunk()), ("", "begin 0, page"));
        if let Some(answer) = answer {
            world.tell(Event::CacheWritten(world.unacknowledged.as_ref().unwrap()[0], answer));
        }
        assert_eq!(world.run().ends(), end);
        assert!(world.sunk().ends_with(if end == "5 ok" { "commit" } else { "abort" }));
    }
}

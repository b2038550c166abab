//! Streamed bodies, and going on with one that was cut.

use crate::prelude::*;

const FILE: Delivery = Delivery::File { partial: None, cacheable: false };

fn tagged(body: &str) -> Reply {
    ok(body).header("etag", "\"v1\"")
}

fn rest(range: &str, body: &str) -> Reply {
    let range = format!("bytes {range}");
    status(206).header("content-range", &range).header("etag", "\"v1\"").body(body)
}

fn download(delivery: Delivery, replies: impl IntoIterator<Item = Reply>) -> World {
    let mut world = World::new(|_| {});
    world.on("a.test/", replies).want(changed(get("a.test/"), |it| it.delivery = delivery)).run();
    world
}

#[test]
fn only_the_successful_body_reaches_the_sink() {
    let replies = [status(500).body("no"), redirect(302, "/").body("no"), ok("ab").body("cd")];
    let world = download(FILE, replies);
    assert_eq!(world.sunk(), "begin 0, ab, cd, commit");
    assert_eq!((world.response(0).length, world.response(0).body.len()), (4, 0));
}

#[test]
fn a_discarded_body_is_only_counted() {
    let world = download(Delivery::Discard, [ok("abc")]);
    assert_eq!(
        (world.response(0).length, world.response(0).body.len(), world.sink.len()),
        (3, 0, 0)
    );
}

#[test]
fn a_cut_body_goes_on_and_a_try_that_advanced_is_not_counted() {
    for delivery in [FILE, Delivery::Stream] {
        let cut = [tagged("a"), rest("1-4/5", "b"), rest("2-4/5", "c"), rest("3-4/5", "d")];
        let world = download(delivery, cut.map(Reply::cut).into_iter().chain([rest("4-4/5", "e")]));
        assert!(world.sunk().ends_with("begin 3, d, abort, begin 4, e, commit"));
        assert_eq!(world.sent_header("range")[..3], ["", "bytes=1-", "bytes=2-"]);
        assert_eq!(world.sent_header("if-range")[1], "\"v1\"");
        assert_eq!(world.sent_header("accept-encoding")[1], "identity");
        assert_eq!((world.outcome(0).tries, world.response(0).length), (1, 5));
    }
}

#[test]
fn tries_that_get_no_further_are_counted() {
    let world = download(FILE, [tagged("ab").cut()]);
    assert_eq!((world.sent.len(), world.failure(0).kind), (4, FailureKind::Incomplete));
}

#[test]
fn a_download_that_keeps_advancing_ends_when_the_server_breaks_the_protocol() {
    let world = download(FILE, [tagged("ab").cut(), rest("2-3/4", "cdef")]);
    assert_eq!(world.ends(), "30 protocol");
    assert!(world.sunk().ends_with("abort"));
}

#[test]
fn a_later_run_goes_on_from_a_partial_file() {
    let first = download(FILE, [tagged("ab").cut(), status(404)]);
    let Sink::Begin { validator: Some(validator), .. } = first.sink[1].clone() else { panic!() };
    let partial = Some(Box::new(Partial { length: 2, validator }));
    let world = download(Delivery::File { partial, cacheable: true }, [rest("2-3/4", "cd")]);
    assert_eq!(world.sunk(), "begin 2, cd, commit");
}

#[test]
fn without_a_strong_validator_or_with_a_coding_a_file_starts_over_and_a_pipe_fails() {
    let weak = ok("ab").header("etag", "W/\"v1\"");
    for first in [ok("ab"), weak, tagged("ab").header("content-encoding", "gzip")] {
        let replies = [first.cut(), ok("abcd")];
        let file = download(FILE, replies.clone());
        assert_eq!(file.sunk(), "begin 0, ab, abort, begin 0, abcd, commit");
        assert_eq!(file.sent_header("range"), ["", ""]);
        assert_eq!(download(Delivery::Stream, replies).ends(), "0 incomplete");
    }
}

#[test]
fn an_answer_that_does_not_fit_starts_a_file_over_and_never_reaches_a_pipe() {
    let other = status(206).header("content-range", "bytes 2-3/4").header("etag", "\"v2\"");
    let coded = rest("2-3/4", "XX").header("content-encoding", "gzip");
    for second in
        [rest("1-3/4", "XXX"), other.body("XX"), coded, status(416), status(206), ok("abcd")]
    {
        let replies = [tagged("ab").cut(), second, ok("abcd")];
        let file = download(FILE, replies.clone());
        assert_eq!(file.sunk(), "begin 0, ab, abort, begin 0, abcd, commit");
        let pipe = download(Delivery::Stream, replies);
        assert_eq!(
            (pipe.sunk(), pipe.ends()),
            ("begin 0, ab, abort".into(), "30 incomplete".into())
        );
    }
}

#[test]
fn a_range_that_stops_short_is_no_success() {
    let world = download(FILE, [tagged("a").cut(), rest("1-2/4", "bc"), rest("3-3/4", "d")]);
    assert_eq!(world.sunk(), "begin 0, a, abort, begin 1, bc, abort, begin 3, d, commit");
}

#[test]
fn a_part_is_a_success_only_if_the_caller_asked_for_one() {
    let mut world = World::new(|_| {});
    world.serve(|_| rest("0-1/4", "ab")).get("a.test/");
    world.want(get("a.test/").header("range", "bytes=0-1").unwrap());
    assert_eq!(world.run().ends(), "0 incomplete, 2 ok");
}

#[test]
fn a_resumed_download_is_cached_whole() {
    let mut world = World::new(|config| config.defaults.cache = Some(cache::Mode::Use));
    world.on("a.test/", [tagged("ab").cut(), rest("2-3/4", "cd")]);
    world.want(changed(get("a.test/"), |it| it.delivery = Delivery::Stream)).run();
    let [entry] = &world.writes[..] else { panic!() };
    assert_eq!((entry.status, &entry.body[..]), (StatusCode::OK, &b"abcd"[..]));
}

#[test]
fn a_later_part_can_forbid_storing_the_whole() {
    for (control, writes) in [("max-age=60", 1), ("no-store", 0)] {
        let mut world = World::new(|config| config.defaults.cache = Some(cache::Mode::Fresh));
        let first = tagged("ab").header("cache-control", "max-age=60").cut();
        world.on("a.test/", [first, rest("2-3/4", "cd").header("cache-control", control)]);
        world.want(changed(get("a.test/"), |it| it.delivery = Delivery::Stream)).run();
        assert_eq!(world.writes.iter().filter(|it| it.body == "abcd").count(), writes);
    }
}

#[test]
fn a_redirect_that_the_caller_declines_commits_no_earlier_part() {
    let mut world = World::new(|_| {});
    world.on("a.test/", [ok("half").cut(), redirect(307, "/2")]).answer(|_| Answer::Follow(false));
    world.want(changed(get("a.test/"), |it| (it.delivery, it.asks.follow) = (FILE, true))).run();
    assert_eq!((world.sunk(), world.ends()), ("begin 0, half, abort".into(), "30 ok".into()));
}

/// So many pieces of `size` bytes, one every `gap` seconds.
fn steady(start: Reply, pieces: usize, size: usize, gap: f64) -> Reply {
    let piece = "x".repeat(size);
    (0..pieces).fold(start, |reply, _| reply.body(&piece)).dripping(gap)
}

fn prolonged(world: &World) -> Vec<f64> {
    let orders = world.orders.iter().filter(|(_, order)| matches!(order, Order::Prolong(_)));
    orders.map(|(time, _)| *time).collect()
}

#[test]
fn a_body_that_keeps_moving_is_prolonged_unless_the_user_set_a_timeout() {
    for (delivery, size) in [(FILE, 1), (Delivery::Stream, 1), (Delivery::Memory, 30_000)] {
        let world = download(delivery, [steady(status(200), 12, size, 30.0)]);
        assert_eq!(world.ends(), "360 ok");
        assert_eq!(prolonged(&world), [60.0, 120.0, 180.0, 240.0, 300.0, 360.0]);
    }
    let mut world = World::new(|config| config.defaults.timeout = Some(secs(9000.0)));
    world.on("a.test/", [steady(status(200), 160, 1, 50.0)]);
    world.want(changed(get("a.test/"), |it| it.delivery = FILE)).run();
    assert_eq!((world.ends(), prolonged(&world)), ("8000 ok".into(), vec![]));
}

#[test]
fn a_trickle_ends_after_its_grace_and_leaves_nothing() {
    let world = download(FILE, [steady(tagged("x"), 100, 1, 50.0)]);
    assert_eq!((world.ends(), world.sent.len()), ("3650 timeout".into(), 1));
    assert!(world.sunk().ends_with("x, abort, begin 0, abort"));

    let page = download(Delivery::Memory, [steady(status(200), 100, 1, 50.0), ok("")]);
    assert_eq!((page.ends(), page.times()), ("380 ok".into(), vec![0.0, 380.0]));
}

#[test]
fn time_in_which_this_machine_stood_still_is_not_the_servers() {
    // This world polls on time, so only a long timeout keeps the try from being overdue.
    let mut world = World::new(|config| config.defaults.connect_timeout = Some(secs(5000.0)));
    world.on("a.test/", [steady(status(200), 2, 1, 5000.0)]).want(get("a.test/").delivery(FILE));
    assert_eq!(world.run().ends(), "10000 ok");
}

#[test]
fn a_lively_stream_without_a_length_ends_in_a_day_or_in_memory_an_hour() {
    let radio = steady(status(200), 1500, 66_000, 60.0);
    assert_eq!(download(FILE, [radio.clone()]).ends(), "86460 timeout");
    assert_eq!(download(Delivery::Memory, [radio.clone()]).ends(), "3660 timeout");
    let file = download(FILE, [radio.header("content-length", "99000000")]);
    assert_eq!(file.ends(), "90000 ok");
    assert!(matches!(file.sink[2], Sink::Expect(99_000_000)));
}

#[test]
fn a_download_that_gains_a_byte_a_try_is_given_up_and_dropped() {
    let rests = (1..200).map(|from| rest(&format!("{from}-999/1000"), "x").cut());
    let afresh = (1..200).map(|more| tagged(&"x".repeat(1 + more)).cut());
    for later in [rests.collect::<Vec<_>>(), afresh.collect()] {
        let world = download(FILE, [tagged("x").cut()].into_iter().chain(later));
        assert_eq!((world.sent.len(), world.failure(0).kind), (102, FailureKind::Incomplete));
        assert!(world.sunk().ends_with("abort, begin 0, abort"));
    }
}

#[test]
fn a_stream_starts_with_its_status_and_headers_from_the_cache_too() {
    let mut world = World::new(|config| config.defaults.cache = Some(cache::Mode::Use));
    world.on("a.test/", [redirect(302, "/1")]).on("a.test/1", [ok("abc").header("x-a", "b")]);
    for _ in 0..2 {
        world.sink.clear();
        world.want(get("a.test/").delivery(Delivery::Stream)).run();
        let Sink::Head(head) = &world.sink[0] else { panic!("{:?}", world.sink) };
        assert!(head.status == 200 && head.headers["x-a"] == "b" && head.url.path() == "/1");
    }
    assert_eq!(world.sent.len(), 2);
}

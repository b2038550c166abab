//! The caller's verdict on a response, and its word after a failed try.

use crate::prelude::*;

pub fn judged(request: Request) -> Request {
    changed(request, |it| it.asks.judge = true)
}

/// Rejects a page that says "wrong".
pub fn judge(question: &Question) -> Answer {
    let Question::Judge { response, .. } = question else { panic!("{question:?}") };
    Answer::Verdict(match &response.body[..] {
        b"wrong" => Verdict::Reject(Checks::from([("title".into(), "missing".into())])),
        _ => Verdict::Pass,
    })
}

fn recovering(recovery: Recovery, replies: impl IntoIterator<Item = Reply>) -> World {
    let mut world = World::new(|_| {});
    world.on("a.test/", replies).answer(move |_| Answer::Recovery(Box::new(recovery.clone())));
    world.want(changed(get("a.test/"), |it| it.asks.recover = true)).run();
    world
}

#[test]
fn a_rejected_page_is_tried_again_from_its_first_url_after_the_back_off() {
    let mut world = World::new(|_| {});
    world.on("a.test/", [redirect(302, "/login"), ok("right")]).on("a.test/login", [ok("wrong")]);
    world.answer(judge).want(judged(get("a.test/"))).run();
    assert_eq!(world.wire(), "0 a.test/, 2 a.test/login, 32 a.test/");
    assert!(matches!(
        world.questions[..],
        [(_, Question::Judge { tries: 1, .. }), (_, Question::Judge { tries: 2, .. })]
    ));
}

#[test]
fn when_the_tries_are_spent_the_failure_has_the_checks() {
    let mut world = World::new(|_| {});
    world.serve(|_| ok("wrong")).answer(judge).want(judged(get("a.test/"))).run();
    assert_eq!(world.ends(), "90 rejected");
    assert_eq!(world.failure(0).checks["title"], "missing");
}

#[test]
fn a_rejected_post_is_repeated_only_if_it_cannot_have_acted() {
    for (first, end) in [(ok("wrong"), "0 rejected"), (retry_after(429, "7").body("wrong"), "7 ok")]
    {
        let mut world = World::new(|_| {});
        world.on("a.test/", [first, ok("")]).answer(judge).want(judged(post("a.test/")));
        assert_eq!(world.run().ends(), end);
    }
    let mut world = World::new(|_| {});
    world.on("a.test/", [redirect(303, "/done")]).on("a.test/done", [ok("wrong")]);
    assert_eq!(world.answer(judge).want(judged(post("a.test/"))).run().ends(), "2 rejected");
}

#[test]
fn any_status_can_be_accepted_and_passing_leaves_it_to_decide() {
    for (verdict, end) in [(Verdict::Accept, "0 ok"), (Verdict::Pass, "0 http")] {
        let mut world = World::new(|config| config.defaults.cache = Some(cache::Mode::Use));
        world.serve(|_| status(404).body("gone")).answer(move |_| Answer::Verdict(verdict.clone()));
        assert_eq!(world.want(judged(get("a.test/"))).run().ends(), end);
        assert!(world.writes.is_empty());
    }
}

#[test]
fn a_judge_never_sees_part_of_a_body() {
    let mut world = World::new(|_| {});
    world.on("a.test/", [status(404).body("half").cut(), ok("whole")]).answer(judge);
    assert_eq!(world.want(judged(get("a.test/"))).run().ends(), "30 ok");
    assert_eq!(world.questions.len(), 1);
}

#[test]
fn a_verdict_may_wait_for_another_request_to_the_same_site() {
    let mut world = World::new(|config| config.concurrency = 1.try_into().unwrap());
    world.want(judged(get("a.test/0"))).until(1.0).get("a.test/1").until(1e6);
    assert_eq!((world.ends(), world.reason), ("2 ok".into(), Wait::Event));
    let accept = Event::Answer(world.questions[0].0, Answer::Verdict(Verdict::Accept));
    assert_eq!(world.tell(accept.clone()).tell(accept).run().ends(), "1000000 ok, 2 ok");
}

#[test]
fn only_an_accepted_page_is_saved() {
    let mut world = World::new(|_| {});
    world.on("a.test/", [ok("wrong"), ok("ri").body("ght")]).answer(judge);
    world.want(changed(judged(get("a.test/")), |it| it.delivery = Delivery::Stream)).run();
    assert_eq!(world.sunk(), "begin 0, right, commit");
}

#[test]
fn a_hook_that_fails_ends_its_request() {
    let mut world = World::new(|_| {});
    world.answer(|_| Answer::HookFailed("no parser".into())).want(judged(get("a.test/"))).run();
    assert_eq!((world.ends(), &world.failure(0).message[..]), ("0 rejected".into(), "no parser"));
}

#[test]
fn the_caller_hears_of_each_failed_try_the_last_too() {
    let world = recovering(Recovery::default(), [status(500), unsent(Cause::Connect), status(502)]);
    let heard = world.questions.iter().map(|(_, question)| match question {
        Question::Recover(failed) => (failed.tries, failed.last, &failed.failure.message[..]),
        other => panic!("{other:?}"),
    });
    let expected = [(1, false, "HTTP 500"), (2, false, "Connect"), (3, true, "HTTP 502")];
    assert_eq!((heard.collect::<Vec<_>>(), world.ends()), (expected.into(), "90 http".into()));
}

#[test]
fn the_caller_can_give_up_early() {
    let world = recovering(Recovery { give_up: true, ..Recovery::default() }, [status(500)]);
    assert_eq!(world.ends(), "0 http");
}

#[test]
fn the_caller_can_change_headers_and_referrer_but_not_drop_its_name() {
    let recovery = Recovery {
        headers: headers(&[("x-again", "yes"), ("user-agent", "")]),
        referrer: Some(Arc::new(url("a.test/from"))),
        ..Recovery::default()
    };
    let world = recovering(recovery, [status(500), ok("")]);
    assert_eq!(world.sent_header("x-again"), ["", "yes"]);
    assert_eq!(world.sent_header("referer"), ["", "http://a.test/from"]);
    assert_eq!(world.sent_header("user-agent"), [USER_AGENT; 2]);
}

#[test]
fn a_new_name_is_checked_against_robots_txt_anew() {
    let mut world = World::with_robots(|_| {});
    world
        .on("a.test/robots.txt", [ok("User-agent: other\nDisallow: /")])
        .on("a.test/", [status(500)]);
    let recovery = Recovery { headers: headers(&[("user-agent", "other")]), ..Recovery::default() };
    world.answer(move |_| Answer::Recovery(Box::new(recovery.clone())));
    world.want(changed(get("a.test/"), |it| it.asks.recover = true));
    assert_eq!(world.run().ends(), "32 robots");
}

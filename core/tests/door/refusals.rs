//! Challenges, sign-in pages, "not yet", and finding out whether refusals are a ban.

use politeness::cache::Mode;

use crate::cache::{cached, later};
use crate::prelude::*;
use crate::reply::Reply;

const PUZZLE: &str = r#"<html><script id="anubis_challenge" type="application/json">{}</script>"#;

fn html(reply: Reply) -> Reply {
    reply.header("content-type", "text/html; charset=utf-8")
}

fn sign_in_page() -> Reply {
    html(ok("<form><input type=password name=p>"))
}

/// A site whose pages from number `first` on get `refusal`.
fn shutting(first: usize, refusal: Reply) -> World {
    let mut world = World::new(|_| {});
    world.serve(move |request| match request.url.path()[1..].parse::<usize>() {
        Err(_) => html(ok("gate")),
        Ok(_) if SERVED.replace(SERVED.get() + 1) < first => ok("page"),
        Ok(_) => refusal.clone(),
    });
    SERVED.set(0);
    world
}

thread_local! {
    static SERVED: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

fn count(world: &World, kind: Option<FailureKind>) -> usize {
    world
        .outcomes
        .values()
        .filter(|(_, end)| end.result.as_ref().err().map(|it| it.kind) == kind)
        .count()
}

#[test]
fn not_yet_is_waited_for_and_never_stored() {
    let spent = status(403).header("x-ratelimit-remaining", "0").header("x-ratelimit-reset", "9");
    let lagging = ok("{}").header("mediawiki-api-error", "maxlag").header("retry-after", "5");
    let secondary = status(403)
        .header("content-type", "application/json")
        .body("You have exceeded a secondary rate limit");
    for (reply, wait) in [
        (status(408), 30.0),
        (status(522), 30.0),
        (status(202), 30.0),
        (retry_after(202, "4"), 4.0),
        (retry_after(403, "7"), 7.0),
        (retry_after(429, "0"), 30.0),
        (spent, 9.0),
        (lagging, 5.0),
        (secondary, 60.0),
    ] {
        let mut world = cached(Mode::Use);
        world.on("a.test/", [reply, ok("page")]).get("a.test/").run();
        assert_eq!((world.times(), world.writes.len()), (vec![0.0, wait], 1));
        assert_eq!(world.response(0).text(), "page");
    }
}

#[test]
fn a_post_that_is_accepted_is_done_and_one_that_is_limited_goes_again() {
    let mut world = World::new(|_| {});
    world.on("a.test/", [retry_after(403, "7"), status(202)]).want(post("a.test/"));
    assert_eq!(world.run().ends(), "7 ok");
}

#[test]
fn pages_that_are_being_prepared_hold_no_other_and_rest_no_site() {
    let mut world = World::new(|_| {});
    (0..8).for_each(|page| {
        _ = world.on(&format!("a.test/{page}"), [retry_after(202, "100"), ok("")])
    });
    assert_eq!(world.get_pages("a.test", 8).run().times()[7..9], [14.0, 100.0]);
}

#[test]
fn retry_after_0_shortens_no_rest() {
    let mut world = World::new(|config| config.defaults.max_tries = some(1));
    world.serve(|_| retry_after(503, "0")).get_pages("a.test", 100).run();
    assert_eq!(world.times(), [0.0, 30.0, 60.0, 90.0, 120.0, 150.0, 210.0, 330.0, 570.0]);
}

#[test]
fn a_challenge_is_blocked_whatever_its_status_and_reaches_no_sink() {
    let split = html(ok(&PUZZLE[..20])).body(&PUZZLE[20..]);
    for reply in [
        status(202).header("x-amzn-waf-action", "challenge"),
        html(ok(PUZZLE)),
        html(status(503).body(PUZZLE)),
        split,
    ] {
        let mut world = cached(Mode::Use);
        let file = Delivery::File { partial: None, cacheable: true };
        world.on("a.test/", [reply]).want(changed(get("a.test/"), |it| it.delivery = file)).run();
        assert_eq!((&*world.ends(), world.writes.len()), ("0 blocked", 0));
        assert!(world.failure(0).may_pass() && !world.sunk().contains("commit"));
    }
}

#[test]
fn a_challenge_that_an_earlier_version_stored_is_a_miss() {
    let mut first = cached(Mode::Use);
    first.on("a.test/", [html(ok("page"))]).get("a.test/").run().writes[0].body = PUZZLE.into();
    let mut world = cached(Mode::Use);
    cache::CacheStore::write(world.cache.as_mut().unwrap(), &first.writes).unwrap();
    assert_eq!(world.get("a.test/").run().response(0).text(), "page");
}

#[test]
fn a_challenge_in_place_of_robots_txt_allows_nothing() {
    for reply in [status(403).header("cf-mitigated", "challenge"), html(ok(PUZZLE))] {
        let mut world = World::with_robots(|_| {});
        world.on("a.test/robots.txt", [reply]).get("a.test/").run();
        assert_eq!((&*world.wire(), &*world.ends()), ("0 a.test/robots.txt", "0 blocked"));
    }
}

#[test]
fn a_redirect_to_a_sign_in_page_is_not_the_page() {
    let mut world = cached(Mode::Use);
    world.on("a.test/report", [redirect(302, "/login")]).on("a.test/login", [sign_in_page()]);
    world.on("a.test/news", [redirect(301, "/news/")]).on("a.test/news/", [sign_in_page()]);
    assert_eq!(
        world.get("a.test/report a.test/news a.test/login").run().ends(),
        "2 login, 6 ok, 8 ok"
    );
    let mut world = later(&world, Mode::Use);
    world.on("a.test/report", [redirect(302, "/login")]).on("a.test/login", [sign_in_page()]);
    assert_eq!(world.get("a.test/report").run().failure(0).kind, FailureKind::Login);
}

#[test]
fn a_declined_redirect_to_a_known_sign_in_page_is_not_the_page_either() {
    let mut world = World::new(|_| {});
    world.on("a.test/report", [redirect(302, "/login")]).on("a.test/login", [sign_in_page()]);
    world.answer(|_| Answer::Follow(false));
    for page in ["a.test/login", "a.test/report"] {
        world.want(changed(get(page), |it| it.asks.follow = true));
    }
    assert_eq!(world.run().ends(), "0 ok, 2 login");
}

#[test]
fn a_ban_costs_a_few_requests_and_leaves_the_rest_for_later() {
    let refusals = [
        status(403),
        status(406),
        status(418),
        status(451),
        status(999),
        html(ok(PUZZLE)),
        redirect(302, "/gate"),
        redirect(302, "http://b.test/gate"),
    ];
    for (refusal, first) in refusals.iter().flat_map(|refusal| [(refusal, 10), (refusal, 0)]) {
        let mut world = shutting(first, refusal.clone());
        world.get_pages("a.test", 300).run();
        assert!(world.sent.len() <= first + 15, "{}", world.wire());
        assert_eq!(count(&world, None), first);
        assert_eq!(count(&world, None) + count(&world, Some(FailureKind::Blocked)), 300);
        assert!(world.failure(299).may_pass() && world.failure(299).retry_at.is_some());
        assert_eq!(
            world.logged().iter().filter(|line| line.contains("looks like a ban")).count(),
            1
        );
    }
}

#[test]
fn a_page_that_worked_settles_it() {
    let mut world = shutting(2, status(403));
    world.get_pages("a.test", 20).until(12.0);
    assert!(world.wire().ends_with("4 a.test/2, 6 a.test/3, 8 a.test/4, 10 a.test/1"));
    assert_eq!(world.door.site("a.test").unwrap().next_turn, Some((moment(40.0), Wait::Rest)));
}

#[test]
fn those_that_met_a_ban_are_made_again_when_it_is_over() {
    let mut world = shutting(2, status(403));
    world.get_pages("a.test", 20).until(20.0).serve(|_| ok("page")).run();
    assert_eq!(count(&world, None), 20);
}

#[test]
fn forbidden_or_moved_pages_are_no_ban_wherever_they_stand() {
    for (reply, odd) in [status(403), redirect(301, "/")]
        .iter()
        .flat_map(|it| [(it, 5..35), (it, 0..45), (it, 48..50)])
    {
        let mut world = World::new(|_| {});
        odd.clone().for_each(|page| _ = world.on(&format!("a.test/{page}"), [reply.clone()]));
        world.get_pages("a.test", 50).run();
        let failures = world.outcomes.values().filter_map(|(_, end)| end.result.as_ref().err());
        assert!(
            failures
                .clone()
                .all(|failure| failure.kind == FailureKind::Http && !failure.may_pass())
        );
        assert!([0, odd.len()].contains(&failures.count()));
        let quickest = 2.0 * (world.sent.len() - 1) as f64;
        assert!(
            world.times().last() <= Some(&(quickest + 6.0)),
            "it never rests, and asks once again"
        );
    }
}

#[test]
fn with_nothing_known_the_backlog_is_searched_for_probes() {
    let mut world = shutting(0, status(403));
    world.get_pages("a.test", 9).tell(Event::Backlog {
        flow: Flow(0),
        site: "a.test".into(),
        more: true,
    });
    assert_eq!(world.until(60.0).sent.len(), 3);
    assert!(world.refills.last().unwrap().1 > 10_000);
    world.get("a.test/open").tell(Event::Backlog {
        flow: Flow(0),
        site: "a.test".into(),
        more: false,
    });
    assert_eq!(world.run().sent[3].1.url.path(), "/open");
}

#[test]
fn a_page_that_all_pass_through_is_no_gate() {
    let mut world = World::wide(4, |_| {});
    world.serve(|request| match (request.url.path(), request.url.query()) {
        ("/sso", Some(back)) => redirect(302, &format!("http://a.test{back}?in")).after(1.0),
        (page, None) => redirect(302, &format!("http://b.test/sso?{page}")),
        _ => ok("page"),
    });
    assert_eq!(count(world.get_pages("a.test", 60).run(), None), 60);
}

#[test]
fn a_lost_login_is_named() {
    let mut world = shutting(3, redirect(302, "/login"));
    world.on("a.test/login", [sign_in_page()]).get_pages("a.test", 100).run();
    assert_eq!((count(&world, Some(FailureKind::Login)), world.sent.len() < 20), (97, true));
}

#[test]
fn a_refused_key_is_not_asked_for() {
    let mut world = World::new(|_| {});
    world
        .serve(|_| status(401))
        .want(get("a.test/").header("x-api-key", "1").unwrap())
        .get("a.test/")
        .run();
    assert!(world.failure(0).message.contains("did not accept the key"));
    assert_eq!(world.failure(1).message, "HTTP 401");
}

#[test]
fn a_wait_names_its_cause() {
    let mut world = World::new(|_| {});
    world.on("a.test/x?api_key=1", [status(500), ok("")]).get("a.test/x?api_key=1").run();
    assert_eq!(
        world.logged(),
        ["a.test: waiting 30 s for back-off (http://a.test/x?api_key=REDACTED: HTTP 500)"]
    );
}

#[test]
fn a_last_refusal_is_checked_against_a_page_that_worked() {
    let mut world = shutting(2, status(403));
    assert!(world.get_pages("a.test", 3).run().failure(2).may_pass());
    let mut world = World::new(|_| {});
    world.on("a.test/2", [status(403)]).get_pages("a.test", 3).run();
    assert!(!world.failure(2).may_pass());
    assert!(world.wire().ends_with("4 a.test/2, 6 a.test/1, 14 a.test/2"), "{}", world.wire());
}

#[test]
fn a_page_that_is_served_when_asked_again_slows_the_site_down() {
    let mut world = World::new(|_| {});
    world.on("a.test/1", [status(403), ok("page")]).get_pages("a.test", 5).run();
    assert_eq!(count(&world, None), 5);
    let times = world.times();
    assert!(times[..4] == [0.0, 2.0, 4.0, 12.0] && times[4] > 15.9, "{}", world.wire());
}

#[test]
fn a_refused_login_is_left_alone_until_another_is_given() {
    let mut world = World::new(|_| {});
    world.serve(|request| if header(request, "x-api-key") == "new" { ok("") } else { status(401) });
    let keyed = |page, key| get(&format!("a.test/{page}")).header("x-api-key", key).unwrap();
    (0..100).for_each(|page| _ = world.want(keyed(page, "old")));
    assert_eq!(world.run().times().last(), Some(&16.0));
    assert!((0..100).all(|id| world.failure(id).may_pass()));
    assert_eq!(count(&world, Some(FailureKind::Login)), 91);
    assert!(world.want(keyed(0, "new")).run().outcome(100).result.is_ok());
}

#[test]
fn missing_pages_are_no_ban() {
    for code in [400, 404, 410] {
        let mut world = shutting(1, status(code));
        assert_eq!(world.get_pages("a.test", 50).run().sent.len(), 50);
    }
}

#[test]
fn a_failure_names_what_the_site_said() {
    let mut world = World::new(|config| config.defaults.max_tries = some(1));
    world.on("a.test/", [ok("{}").header("mediawiki-api-error", "maxlag")]).get("a.test/");
    world
        .on("b.test/", [status(401).header("www-authenticate", "Negotiate")])
        .get("me:pw@b.test/")
        .run();
    assert!(world.failure(0).message.contains("maxlag"));
    assert!(world.failure(1).message.contains("the password was not sent"));
}

#[test]
fn a_page_of_an_earlier_run_shows_that_the_rest_are_just_forbidden() {
    let mut first = cached(Mode::Use);
    first.get("a.test/open").run();
    let mut from_cache = later(&first, Mode::Use);
    from_cache.get("a.test/open");
    let mut from_job = World::new(|_| {});
    from_job.tell(Event::Worked(Box::new(get("a.test/open"))));
    for mut world in [from_cache, from_job] {
        world.serve(|_| status(403)).on("a.test/open", [ok("page")]).get_pages("a.test", 20).run();
        assert_eq!(count(&world, Some(FailureKind::Http)), 20);
        assert!(!world.failure(19).may_pass());
    }
}

#[test]
fn a_refused_password_does_not_make_robots_txt_unreachable() {
    let mut world = World::with_robots(|_| {});
    world.serve(|_| status(401)).on("a.test/open", [ok("")]);
    assert!(world.get("me:wrong@a.test/ a.test/open").run().outcome(1).result.is_ok());
}

#[test]
fn a_probe_of_the_page_after_a_form_is_made_as_the_same_user() {
    let mut world = World::new(|config| {
        config.headers.insert("x-api-key", "run".parse().unwrap());
    });
    let form = post("a.test/form").header("x-api-key", "own").unwrap();
    world.on("a.test/form", [status(303).header("location", "/done")]);
    world.want(form.header("content-type", "text/plain").unwrap()).run();
    world.on("a.test/1", [status(403)]).get("a.test/1").run();
    let done = world.sent.iter().filter(|(_, sent)| sent.url.path() == "/done");
    let sent = done.map(|(_, sent)| (header(sent, "x-api-key"), header(sent, "content-type")));
    assert_eq!(Vec::from_iter(sent), [("own", ""); 2]);
}

#[test]
fn a_probe_has_no_secret_that_the_redirect_to_its_page_withheld() {
    let mut world = World::new(|config| {
        config.home = Some("http://a.test/".parse().unwrap());
        config.headers.insert("x-api-key", "canary".parse().unwrap());
    });
    world
        .on("b.test/", [status(301).header("location", "http://a.test/chosen")])
        .get("b.test/")
        .run();
    world.on("a.test/1", [status(403)]).get("a.test/1").run();
    let chosen = Vec::from_iter(world.sent.iter().filter(|(_, sent)| sent.url.path() == "/chosen"));
    assert_eq!(chosen.len(), 2);
    assert!(chosen.iter().all(|(_, sent)| !sent.headers.contains_key("x-api-key")));
}

#[test]
fn a_probe_has_the_password_and_the_cookies_with_which_its_page_worked() {
    let mut world = World::new(|_| {});
    world.serve(|request| match (request.url.path(), header(request, "authorization")) {
        ("/go", _) => redirect(303, "/go/on"),
        ("/go/on", "") => status(401).header("www-authenticate", "Basic"),
        ("/go/on", _) => ok("page"),
        _ => status(403),
    });
    world.want(get("ann:secret@a.test/go")).run().get_pages("a.test", 4).run();
    assert!((1..5).all(|id| world.failure(id).kind == FailureKind::Http), "{}", world.ends());

    let mut world = crate::cookies::with_jar(World::new(|config| {
        config.home = Some("http://b.test/".parse().unwrap());
        config.headers.insert("x-api-key", "canary".parse().unwrap());
    }));
    world.on("b.test/", [redirect(301, "http://a.test/")]);
    world.on("a.test/", [ok("page").header("set-cookie", "visit=1")]).get("b.test/").run();
    world.on("a.test/1", [status(403)]).get("a.test/1").run();
    let (_, probe) = world.sent.iter().rfind(|(_, sent)| sent.url.path() == "/").unwrap();
    assert_eq!([header(probe, "cookie"), header(probe, "x-api-key")], ["visit=1", ""]);
}

#[test]
fn a_second_ask_that_meets_a_challenge_ends() {
    let mut world = World::new(|_| {});
    world.on("a.test/1", [status(403), status(403).header("cf-mitigated", "challenge")]);
    world.get_pages("a.test", 3).run();
    assert_eq!(world.failure(1).kind, FailureKind::Blocked);
}

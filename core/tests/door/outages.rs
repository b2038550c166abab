//! Our own network going away, and what is not to be taken for that.

use crate::prelude::*;

/// Twenty sites of five pages, with one try for each.
fn survey(change: impl FnOnce(&mut Config)) -> World {
    let mut world = World::new(|config| {
        config.defaults.max_tries = some(1);
        change(config);
    });
    (0..20).for_each(|site| _ = world.get_pages(&format!("s{site}.test"), 5));
    world
}

fn successes(world: &World) -> usize {
    world.outcomes.values().filter(|(_, end)| end.result.is_ok()).count()
}

#[test]
fn an_outage_costs_no_try_and_few_connections() {
    for fault in
        [unsent(Cause::Connect), unsent(Cause::UnknownName), unanswered(Cause::Timeout).after(5.0)]
    {
        let mut world = survey(|_| {});
        world.until(3.0).serve(move |_| fault.clone()).until(303.0);
        assert!(world.permits.len() <= 40 + 20 + 3 + 2 * 33, "{}", world.permits.len());
        assert_eq!(world.outcomes.len(), 40);
        assert_eq!(world.door.site("s3.test").unwrap().next_turn.unwrap().1, Wait::Network);
        assert_eq!(successes(world.serve(|_| ok("")).run()), 100);
        assert!(world.times().last() < Some(&325.0));
        let log = world.logged().join("\n");
        assert!(
            log.contains("our own network seems to be down") && log.contains("is back"),
            "{log}"
        );
    }
}

#[test]
fn an_outage_is_waited_for_up_to_max_wait() {
    let mut world = survey(|config| config.defaults.max_wait = Some(secs(100.0)));
    world.until(3.0).serve(|_| unsent(Cause::Connect)).run();
    let (time, end) = &world.outcomes[&99];
    assert!((104.0..115.0).contains(time), "{time}");
    assert!(end.result.as_ref().is_err_and(|it| it.kind == FailureKind::Deferred && it.message.contains("our network")));
}

#[test]
fn a_machine_that_starts_without_a_network_waits_for_one() {
    let mut world = World::new(|config| config.defaults.max_tries = some(1));
    world.serve(|_| unsent(Cause::NoRoute));
    (0..20).for_each(|site| _ = world.get(&format!("s{site}.test/")));
    assert_eq!(successes(world.until(60.0).serve(|_| ok("")).run()), 20);
}

#[test]
fn a_run_of_dead_sites_is_no_outage() {
    for live in [0, 1] {
        let mut world = World::new(|config| config.defaults.max_tries = some(1));
        world.get_pages("live.test", live).run().on("live.test/robots.txt", [status(404)]);
        world.serve(|_| unsent(Cause::UnknownName));
        (0..200).for_each(|site| _ = world.get(&format!("s{site}.test/")));
        assert!(world.run().outcomes.values().all(|(time, _)| *time <= 2.0));
        assert_eq!((world.failure(100).kind, world.sent.len()), (FailureKind::Dns, 2 * live));
        assert!(world.failure(100).may_pass());
    }
}

#[test]
fn closed_ports_do_not_rest_their_hosts_healthy_origin() {
    let mut world = World::new(|config| config.defaults.max_tries = some(1));
    world.serve(
        |request| if request.url.port().is_some() { unsent(Cause::Connect) } else { ok("") },
    );
    (81..88).for_each(|port| _ = world.get(&format!("a.test:{port}/")));
    world.get_pages("a.test:99", 100).get("a.test/").run();
    assert_eq!((&*world.wire(), world.permits.len()), ("24 a.test/", 7 + 5 + 1 + 4));
    assert_eq!(world.failure(50).kind, FailureKind::SiteDown);
}

#[test]
fn the_tries_that_led_to_site_down_may_pass_and_a_broken_page_may_not() {
    let mut world = World::new(|config| config.defaults.max_tries = some(1));
    world
        .serve(|_| status(500))
        .on("b.test/1", [ok("")])
        .get_pages("b.test", 2)
        .get_pages("a.test", 20)
        .run();
    assert!(!world.failure(0).may_pass() && (2..22).all(|id| world.failure(id).may_pass()));
}

#[test]
fn known_rules_stand_while_their_refresh_is_unreachable() {
    let mut world = World::with_robots(|_| {});
    let file = [ok("User-agent: *\nDisallow: /no"), status(500), ok("User-agent: *\nDisallow: /")];
    world.on("a.test/robots.txt", file).get("a.test/").until(90_000.0).get("a.test/ a.test/no");
    assert_eq!(
        world.until(99_000.0).get("a.test/").run().ends(),
        "2 ok, 90002 ok, 90000 robots, 99000 robots"
    );
}

#[test]
fn each_request_waits_for_robots_txt_only_as_long_as_its_own_tries() {
    for order in [[1, 3], [3, 1]] {
        let mut world = World::with_robots(|_| {});
        world.on("a.test/robots.txt", [status(500).after(1.0), status(404)]);
        let request = |tries| get("a.test/").with(settings(|it| it.max_tries = some(tries)));
        world.want(request(order[0])).want(request(order[1])).until(5.0).want(request(1)).run();
        let mut ends = Vec::from_iter(world.ends().split(", ").map(str::to_owned));
        ends.sort();
        assert_eq!(ends, ["1 robots_unreachable", "33 ok", "5 robots_unreachable"]);
    }
}

#[test]
fn what_does_not_show_our_network_to_be_down_is_not_waited_for_long() {
    let mut refusing = survey(|_| {});
    refusing.until(3.0).serve(|_| unsent(Cause::Refused));
    let mut lame = World::new(|config| config.defaults.max_tries = some(1));
    lame.serve(|_| unsent(Cause::Lookup));
    (0..10).for_each(|site| _ = lame.get(&format!("s{site}.test/")));
    for (mut world, limit) in [(refusing, 30.0), (lame, 320.0)] {
        assert!(world.run().outcomes.values().all(|(time, _)| *time < limit), "{}", world.ends());
        assert!(world.failure(9).may_pass() && world.failure(9).kind != FailureKind::Deferred);
    }
}

#[test]
fn a_long_list_that_starts_without_a_resolver_waits_for_one() {
    let mut world = World::new(|config| config.defaults.max_tries = some(1));
    world.serve(|_| unsent(Cause::Lookup));
    (0..200).for_each(|site| _ = world.get(&format!("s{site}.test/")));
    assert_eq!(successes(world.until(3000.0).serve(|_| ok("")).run()), 200);
}

#[test]
fn a_site_of_an_earlier_run_shows_that_the_network_is_up() {
    let mut world = World::new(|config| config.defaults.max_tries = some(1));
    world.serve(|_| unsent(Cause::Lookup)).on("live.test/robots.txt", [status(404)]);
    world.tell(Event::Worked(Box::new(get("live.test/"))));
    (0..10).for_each(|site| _ = world.get(&format!("s{site}.test/")));
    assert!(world.run().outcomes.values().all(|(time, _)| *time <= 2.0));
}

#[test]
fn sites_on_one_server_do_not_speak_for_the_network() {
    let mut world = World::new(|config| config.defaults.max_tries = some(1));
    world.on("live.test/", [ok("").peer("203.0.113.1")]).on("live.test/robots.txt", [status(404)]);
    world.get("live.test/").run().serve(|_| ok("").peer("203.0.113.2"));
    (0..10).for_each(|site| _ = world.get_pages(&format!("s{site}.test"), 2));
    world.until(1.0).serve(|_| unsent(Cause::Timeout)).run();
    assert!(world.outcomes.values().all(|(time, _)| *time <= 4.0), "{}", world.ends());
}

fn behind_a_proxy(config: &mut Config) {
    config.defaults.proxies =
        Some(Proxies::all(["http://proxy.test:8888".parse().unwrap()]).into());
}

#[test]
fn an_outage_is_known_behind_a_proxy_that_answers_for_the_sites() {
    let mut world = survey(behind_a_proxy);
    world.until(3.0).serve(|_| status(500).body("Unable to connect")).until(303.0);
    assert_eq!(successes(world.serve(|_| ok("")).run()), 100);
}

#[test]
fn a_proxy_that_refuses_its_password_says_nothing_of_the_url() {
    for denial in [status(407), status(401).header("server", "tinyproxy/1.11.1")] {
        let mut world = World::with_robots(behind_a_proxy);
        world.serve(move |_| denial.clone()).get("a.test/1 a.test/2").run();
        assert!(world.failure(1).may_pass() && world.failure(1).message.contains("proxy"));
        assert_eq!(world.sent.len(), 1);
    }
}

#[test]
fn a_body_that_is_cut_is_left_for_a_later_run_unless_its_site_answers_again() {
    for (pages, may_pass) in [("a.test/cut", true), ("a.test/cut a.test/next", false)] {
        let mut world = World::new(|config| config.defaults.max_tries = 1.try_into().ok());
        world.on("a.test/cut", [ok("half").cut()]).get(pages).run();
        assert_eq!(world.failure(0).may_pass(), may_pass);
    }
}

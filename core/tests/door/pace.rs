//! The pause: what it runs from, and what counts as one site.

use crate::prelude::*;

fn with_pause(text: &str, pause: f64) -> Request {
    get(text).with(settings(|it| it.pause = Some(secs(pause))))
}

#[test]
fn requests_go_in_order_two_seconds_apart_and_sites_side_by_side() {
    let mut world = World::new(|_| {});
    world.get("a.test/1 a.test/2 a.test/3 b.test/1").until(1.0);
    assert_eq!(world.reason, Wait::Pause);
    assert_eq!(world.run().wire(), "0 a.test/1, 0 b.test/1, 2 a.test/2, 4 a.test/3");
}

#[test]
fn the_pause_runs_from_the_first_byte_and_covers_the_body() {
    let mut world = World::new(|_| {});
    world.serve(|_| ok("x").connecting(1.0).after(0.5).dripping(1.5));
    assert_eq!(world.get_pages("a.test", 2).run().times(), [1.0, 4.5]);
}

#[test]
fn under_a_pause_one_request_awaits_its_first_byte_however_many_slots_there_are() {
    let mut world = World::new(|config| config.limits.per_host = some(4));
    world.serve(|_| ok("x").after(10.0).dripping(100.0));
    assert_eq!(world.get_pages("a.test", 3).run().times(), [0.0, 12.0, 24.0]);
}

#[test]
fn without_an_answer_the_pause_runs_from_the_close() {
    let mut world = World::new(|config| config.defaults.max_tries = some(1));
    world.on("a.test/0", [unanswered(Cause::Timeout).after(60.0)]);
    world.on("a.test/1", [unsent(Cause::Connect).connecting(1.0)]);
    assert_eq!(world.get_pages("a.test", 3).run().wire(), "0 a.test/0, 65 a.test/2");
}

#[test]
fn a_failed_lookup_costs_no_pause() {
    let mut world = World::new(|_| {});
    world.serve(|_| unsent(Cause::UnknownName));
    assert_eq!(world.get_pages("a.test", 3).run().ends(), "0 dns, 0 dns, 0 dns");
}

#[test]
fn scheme_port_case_and_trailing_dot_make_no_other_site() {
    let mut world = World::new(|_| {});
    world.get("a.test/ https://a.test/ a.test:8080/ A.TEST/ a.test./ b.a.test/");
    assert_eq!(world.run().times(), [0.0, 0.0, 2.0, 4.0, 6.0, 8.0]);
}

#[test]
fn the_timing_outlives_the_queue_and_idle_time_earns_nothing() {
    let mut world = World::new(|_| {});
    world.get("a.test/").until(1.0).get("a.test/").until(100.0).get("a.test/ a.test/");
    assert_eq!(world.run().times(), [0.0, 2.0, 100.0, 102.0]);
}

#[test]
fn the_timing_outlives_eviction() {
    let mut world = World::new(|config| config.idle_sites = 0);
    world.get("a.test/").until(1.0).get("b.test/ a.test/").until(10.0).get("c.test/");
    assert!(world.door.site("a.test").is_none());
    world.want(with_pause("a.test/", 20.0));
    assert_eq!(world.run().wire(), "0 a.test/, 1 b.test/, 2 a.test/, 10 c.test/, 22 a.test/");
}

#[test]
fn a_site_is_not_forgotten_while_it_is_held_or_its_rate_is_spent() {
    let mut world = World::new(|config| {
        (config.idle_sites, config.defaults.max_tries) = (0, some(1));
        config.limits.rates = Some(vec![Rate::new(1.try_into().unwrap(), secs(50.0))]);
    });
    world.on("a.test/", [retry_after(429, "100"), ok("")]);
    world.get("a.test/ b.test/").until(10.0).get("c.test/").until(20.0).get("a.test/ b.test/");
    assert_eq!(world.run().times(), [0.0, 0.0, 10.0, 50.0, 100.0]);
}

#[test]
fn a_request_has_its_own_pause_over_its_hosts_over_the_general_one() {
    let mut world = World::new(|config| {
        let settings = settings(|it| it.pause = Some(secs(3.0)));
        config.hosts.insert("a.test", HostConfig { settings, ..HostConfig::default() }).unwrap();
    });
    world.get("a.test/ a.test/").want(with_pause("a.test/", 10.0));
    world.want(with_pause("a.test/", 0.5)).get("a.test/");
    assert_eq!(world.run().times(), [0.0, 3.0, 13.0, 13.5, 16.5]);
}

#[test]
fn a_request_without_a_pause_does_not_overtake_one_that_has_one() {
    let mut world = World::wide(4, |_| {});
    world.serve(|_| ok("").after(1.0));
    world.get("a.test/").want(with_pause("a.test/", 5.0)).get("a.test/ a.test/");
    assert_eq!(world.run().times(), [0.0, 6.0, 7.0, 7.0]);
}

#[test]
fn hosts_under_one_name_share_its_pause_in_turn() {
    let mut world =
        World::new(|config| config.hosts.insert("a.test", HostConfig::default()).unwrap());
    world.get("x.a.test/1 x.a.test/2 x.a.test/3 y.a.test/1 a.test/1 b.test/1");
    assert_eq!(
        world.run().wire(),
        "0 x.a.test/1, 0 b.test/1, 2 y.a.test/1, 4 a.test/1, 6 x.a.test/2, 8 x.a.test/3"
    );
}

#[test]
fn a_more_specific_name_has_a_budget_of_its_own() {
    let mut world = World::new(|config| {
        config.hosts.insert("a.test", HostConfig::default()).unwrap();
        config.hosts.insert("API.a.test", HostConfig::unlimited()).unwrap();
    });
    world
        .serve(|_| ok("").after(1.0))
        .get("a.test/ a.test/ api.a.test/ v2.api.a.test/ api.a.test/");
    assert_eq!(world.run().ends(), "1 ok, 4 ok, 1 ok, 1 ok, 1 ok");
}

#[test]
fn one_hosts_crawl_delay_does_not_hold_up_the_rest_of_its_group() {
    let mut world =
        World::with_robots(|config| config.hosts.insert("a.test", HostConfig::default()).unwrap());
    world.on("x.a.test/robots.txt", [ok("User-agent: *\nCrawl-delay: 60")]);
    assert_eq!(
        world.get("x.a.test/ y.a.test/").run().wire(),
        "0 x.a.test/robots.txt, 2 y.a.test/robots.txt, 4 y.a.test/, 60 x.a.test/"
    );
}

#[test]
fn by_domain_a_site_is_a_registrable_domain() {
    let mut world = World::new(|config| config.site_by = SiteBy::Domain);
    world.get("x.example.co.uk/ y.example.co.uk/ other.co.uk/ 203.0.113.1/ 198.51.113.1/");
    assert_eq!(world.run().ends(), "0 ok, 2 ok, 0 ok, 0 ok, 0 ok");
}

#[test]
fn a_name_with_and_without_www_keeps_one_pause_and_they_alternate() {
    let mut world = World::new(|_| {});
    world.get("a.test/1 a.test/2 a.test/3 www.a.test/4 www.a.test/5 ww.a.test/");
    assert_eq!(world.run().ends(), "0 ok, 4 ok, 8 ok, 2 ok, 6 ok, 0 ok");
}

#[test]
fn a_crawl_delay_that_both_names_ask_for_lies_between_them() {
    for group in ["a.test", "other.test"] {
        let mut world =
            World::with_robots(|it| it.hosts.insert(group, Default::default()).unwrap());
        for name in ["a.test", "www.a.test"] {
            world.on(&format!("{name}/robots.txt"), [ok("User-agent: *\nCrawl-delay: 10")]);
        }
        assert_eq!(world.get("a.test/ www.a.test/").run().times(), [0.0, 2.0, 12.0, 22.0]);
    }
}

#[test]
fn mirrors_keep_one_pace_and_crawl_delay_counts_from_any_of_them() {
    let mut world = World::with_robots(|config| {
        config.mirrors.insert("b.test".into(), "a.test".into());
    });
    world.on("a.test/robots.txt", [ok("User-agent: *\nCrawl-delay: 10")]);
    assert_eq!(
        world.get("a.test/ b.test/").run().wire(),
        "0 a.test/robots.txt, 2 b.test/robots.txt, 4 b.test/, 14 a.test/"
    );
}

#[test]
fn a_mirror_keeps_the_pause_that_was_set_for_the_name_it_mirrors() {
    let mut world = World::new(|config| {
        let settings = settings(|it| it.pause = Some(secs(10.0)));
        config.hosts.insert("a.test", HostConfig { settings, ..HostConfig::default() }).unwrap();
        config.mirrors.insert("b.test".into(), "a.test".into());
    });
    assert_eq!(world.get("a.test/ b.test/ b.test/").run().times(), [0.0, 10.0, 20.0]);
}

#[test]
fn the_adaptive_pause_follows_latency_and_never_goes_below_the_pause() {
    let mut world = World::new(|config| config.limits.adaptive = Some(true));
    world.on("a.test/", [ok("").after(4.0), ok("")]);
    world.get("a.test/ a.test/ a.test/ a.test/ a.test/ a.test/ a.test/ a.test/").until(9.0);
    assert_eq!(world.reason, Wait::Adaptive);
    let times = world.run().times();
    assert_eq!(times[..5], [0.0, 12.0, 18.0, 22.5, 25.875]);
    assert_eq!(secs(times[7]) - secs(times[6]), secs(2.0));
}

#[test]
fn the_adaptive_pause_doubles_with_each_error_and_fades() {
    let mut world = World::new(|config| {
        (config.limits.adaptive, config.defaults.max_tries) = (Some(true), some(1));
    });
    world.on("a.test/0", [status(500)]).on("a.test/1", [status(500)]);
    assert_eq!(world.get_pages("a.test", 5).run().times(), [0.0, 4.0, 12.0, 18.0, 22.5]);
}

#[test]
fn an_urgent_request_passes_the_queue_but_not_the_pause() {
    let mut world = World::new(|_| {});
    world.get_pages("a.test", 2).want(changed(get("a.test/now"), |it| it.urgent = true));
    assert_eq!(world.run().wire(), "0 a.test/0, 2 a.test/now, 4 a.test/1");
}

//! What the caller can ask about the door.

use crate::prelude::*;

#[test]
fn it_counts_requests_and_remembers_the_last_failure() {
    let mut world = World::with_robots(|_| {});
    world.on("a.test/0", [status(500), ok("")]).on("a.test/1", [status(404)]);
    world.get_pages("a.test", 3).until(10.0);
    let site = world.door.site("a.test").unwrap();
    assert_eq!((site.unfinished, site.next_turn), (1, Some((moment(32.0), Wait::Backoff))));
    assert_eq!((world.door.unfinished(), world.door.is_idle()), (1, false));
    let tally = world.run().door.site("a.test").unwrap().tally;
    assert_eq!([tally.sent, tally.failed_tries, tally.succeeded, tally.failed], [5, 1, 2, 1]);
    assert_eq!(world.door.sent(), 5);
    assert_eq!(world.door.last_failure().unwrap().message, "HTTP 404");
}

#[test]
fn a_site_tells_its_pause_latency_and_next_turn() {
    let mut world = World::with_robots(|_| {});
    world.on("a.test/robots.txt", [ok("User-agent: *\nCrawl-delay: 9").after(1.0)]);
    let site = world.get("a.test/").until(2.0).door.site("a.test").unwrap();
    assert_eq!((site.pause, site.latency), (secs(9.0), secs(1.0)));
    assert_eq!(site.next_turn, Some((moment(10.0), Wait::CrawlDelay)));
}

#[test]
fn it_says_which_limit_governs_a_url_and_how_many_slots_are_held() {
    let mut world =
        World::new(|config| config.hosts.insert("A.test", HostConfig::unlimited()).unwrap());
    world.serve(|_| ok("").after(5.0)).get("x.a.test/ y.a.test/ b.test/ b.test/").until(1.0);
    let governing = |world: &World, text| {
        let it = world.door.governing(&url(text));
        (it.name, it.pause, it.held)
    };
    assert_eq!(governing(&world, "z.a.test/"), ("a.test".into(), secs(0.0), 2));
    assert_eq!(governing(&world, "b.test/"), ("b.test".into(), secs(2.0), 1));
    assert_eq!(governing(world.run(), "z.a.test/").2, 0);
}

#[test]
fn the_spacing_is_the_slowest_of_pause_slots_and_rate() {
    let spacing = |mut world: World| {
        world.serve(|_| ok("").after(8.0)).get("a.test/").run().door.site("a.test").unwrap().spacing
    };
    let rates = Some(vec![Rate::new(1.try_into().unwrap(), secs(5.0))]);
    assert_eq!(spacing(World::new(|_| {})), (secs(10.0), Wait::Pause));
    assert_eq!(spacing(World::wide(2, |_| {})), (secs(4.0), Wait::Event));
    assert_eq!(spacing(World::wide(2, |it| it.limits.rates = rates)), (secs(5.0), Wait::Rate));
}

#[test]
fn a_site_that_lacks_only_a_slot_waits_for_an_event() {
    let mut world = World::wide(1, |config| config.concurrency = 1.try_into().unwrap());
    world.serve(|_| ok("").after(1.0)).get("a.test/ a.test/ b.test/").until(1.5);
    assert_eq!(world.door.site("a.test").unwrap().next_turn, Some((moment(1.0), Wait::Event)));
}

#[test]
fn the_time_left_counts_holds_groups_and_work_outside() {
    let mut world =
        World::new(|config| config.hosts.insert("g.test", HostConfig::default()).unwrap());
    world.on("a.test/0", [status(429).header("retry-after", "20"), ok("")]);
    world.get_pages("a.test", 3).get_pages("x.g.test", 10).get_pages("y.g.test", 10).until(1.0);
    let estimate = |world: &World, outside| {
        let sites = world.door.sites().map(|site| (site.site == "a.test".into(), site));
        let sites = sites.map(|(has_more, site)| (site, if has_more { outside } else { 0 }));
        forecast::Estimate::new(sites, world.door.config().concurrency, world.now().mono, 1)
    };
    let (inside, all) = (estimate(&world, 0), estimate(&world, 100));
    assert_eq!((inside.sites, inside.time), (3, secs(38.0)));
    assert_eq!((all.time, all.slowest[0].left), (secs(223.0), 103));
    assert_eq!(all.slowest[0].hold, Some((secs(19.0), Wait::RetryAfter)));
    assert_eq!(world.run().times().last(), Some(&38.0));
}

#[test]
fn the_time_left_counts_the_common_pause_of_a_name_with_and_without_www() {
    let mut world = World::new(|_| {});
    world.get_pages("a.test", 10).get_pages("www.a.test", 5).until(0.0);
    let sites = world.door.sites().map(|site| (site, 0));
    let left = forecast::Estimate::new(sites, world.door.config().concurrency, world.now().mono, 2);
    assert_eq!(Vec::from_iter(left.slowest.iter().map(|it| it.time)), [28.0, 20.0].map(secs));
    assert_eq!(world.run().times().last(), Some(&28.0));
}

#[test]
fn the_latency_rises_faster_than_it_falls() {
    let mut world = World::new(|_| {});
    world.on("a.test/", [4.0, 8.0, 2.0].map(|latency| ok("").after(latency)));
    let averages =
        [(); 3].map(|()| world.get("a.test/").run().door.site("a.test").unwrap().latency);
    assert_eq!(averages, [4.0, 6.0, 5.0].map(secs));
}

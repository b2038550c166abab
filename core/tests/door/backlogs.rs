//! Work that waits outside the door, and is asked for site by site.

use std::collections::BTreeMap;

use crate::prelude::*;

/// Feeds each site its number of pages as the door asks. Returns the most that it held at once.
fn feed(world: &mut World, sites: &[(&str, usize)], seconds: u32) -> usize {
    let backlog = |site: &str, more| Event::Backlog { flow: Flow(0), site: site.into(), more };
    let mut left: BTreeMap<_, _> = sites.iter().copied().collect();
    for (site, _) in sites {
        world.tell(backlog(site, true));
    }
    let mut most = 0;
    for second in 0..=seconds {
        world.until(second.into());
        while !world.refills.is_empty() {
            let (site, count) = world.refills.remove(0);
            let left = left.get_mut(&site[..]).unwrap();
            let count = count.min(*left);
            *left -= count;
            world.get_pages(&site, count).tell(backlog(&site, *left > 0));
            most = most.max(world.door.unfinished());
        }
    }
    world.run();
    most
}

#[test]
fn every_site_is_kept_busy_with_a_few_requests_in_hand() {
    let mut world = World::new(|_| {});
    let most = feed(&mut world, &[("a.test", 100), ("b.test", 100), ("c.test", 100)], 200);
    assert_eq!((world.sent.len(), world.times().last()), (300, Some(&198.0)));
    assert!(most <= 20, "{most}");
}

#[test]
fn the_more_sites_run_out_quickly_the_less_each_is_given() {
    for (sites, largest) in [(1, 64), (16, 32), (100, 8)] {
        let mut world = World::new(|config| config.defaults.pause = Some(secs(0.0)));
        let backlog = |site: &str| Event::Backlog { flow: Flow(0), site: site.into(), more: true };
        for site in 0..sites {
            world.tell(backlog(&format!("s{site}.test")));
        }
        let mut counts = Vec::new();
        for _ in 0..8 {
            for (site, count) in std::mem::take(&mut world.until(0.0).refills) {
                world.get_pages(&site, count).until(0.0).tell(backlog(&site));
                counts.push(count);
            }
        }
        assert_eq!(counts.iter().max(), Some(&largest), "{sites} sites");
    }
}

#[test]
fn a_full_window_asks_for_no_more_until_there_is_room() {
    let mut world = World::new(|config| config.window = 2);
    let most = feed(&mut world, &[("a.test", 5), ("b.test", 5), ("c.test", 5)], 60);
    assert_eq!(world.sent.len(), 15);
    assert!(most <= 5, "{most}");
}

#[test]
fn an_unreachable_robots_txt_is_not_asked_for_again_by_each_helping() {
    let mut world = World::with_robots(|_| {});
    world.on("a.test/robots.txt", [status(500), status(500), status(500), status(404)]);
    feed(&mut world, &[("a.test", 50)], 90);
    assert_eq!(world.times(), [0.0, 30.0, 90.0]);
    assert!((0..50).all(|id| world.failure(id).kind == FailureKind::RobotsUnreachable));
    assert!(world.get("a.test/later").run().outcome(50).result.is_ok());
}

#[test]
fn a_deferred_robots_txt_defers_the_whole_backlog_with_one_request() {
    let mut world = World::with_robots(|_| {});
    world.on("a.test/robots.txt", [retry_after(429, "9999")]);
    feed(&mut world, &[("a.test", 50)], 1);
    assert_eq!(world.sent.len(), 1);
    assert!((0..50).all(|id| world.failure(id).retry_at == Some(wall(9999.0))));
}

#[test]
fn what_ends_only_one_requests_wait_for_robots_txt_is_not_held_against_the_backlog() {
    let impatient = get("a.test/").with(settings(|it| it.max_wait = Some(secs(1.0))));
    let guarded = changed(get("a.test/"), |it| it.reach = Reach::PublicOnly);
    for (request, reply) in
        [(impatient, retry_after(429, "9")), (guarded, unsent(Cause::PrivateAddress))]
    {
        let mut world = World::with_robots(|_| {});
        world.on("a.test/robots.txt", [reply, status(404)]);
        world.tell(Event::Backlog { flow: Flow(0), site: "a.test".into(), more: true });
        world.want(request).until(1.0).get("a.test/").until(20.0);
        assert!(world.outcome(0).result.is_err() && world.outcome(1).result.is_ok());
    }
}

//! What the door makes of another process's doings, which it learns from the store of turns.

use politeness::share::{Call, Facts, Robots};

use crate::prelude::*;

fn sharing(change: impl FnOnce(&mut Config)) -> World {
    let mut world = World::new(|config| {
        config.shared = true;
        change(config);
    });
    world.until(100.0);
    world
}

/// Another process's call about `a.test`.
fn other(change: impl FnOnce(&mut Call)) -> Call {
    changed(Call { site: "a.test".into(), caller: 2, ..Call::default() }, change)
}

fn rated(config: &mut Config) {
    let rate = Rate::new(1.try_into().unwrap(), secs(10.0));
    config.limits.rates = Some(vec![Rate { burst: 2.try_into().unwrap(), ..rate }]);
}

#[test]
fn a_door_that_is_alone_loses_no_time() {
    let mut world = sharing(|config| config.concurrency = 1.try_into().unwrap());
    world.get("a.test/ a.test/ a.test/ b.test/");
    assert_eq!(world.run().times(), [100.0, 100.0, 102.0, 104.0]);
}

#[test]
fn the_pause_runs_from_another_process_s_answer() {
    let mut world = sharing(|_| {});
    world.call_store(other(|it| it.facts.answered = Some(secs(0.5))));
    assert_eq!(world.get("a.test/").run().times(), [101.5]);
}

#[test]
fn a_rate_goes_on_from_where_the_other_left_it_or_from_an_empty_bucket() {
    for (interval, first) in [(10.0, 103.0), (7.0, 109.0)] {
        let mut world = sharing(rated);
        world.call_store(other(|it| it.wants_turn = true));
        let (sent, rates) = (Some(secs(1.0)), vec![(secs(interval), secs(13.0))]);
        world.call_store(other(|it| it.facts = Facts { sent, rates, ..Facts::default() }));
        assert_eq!(world.get("a.test/").run().times(), [first]);
    }
}

#[test]
fn the_other_learns_of_our_rate_and_of_a_hold() {
    let mut world = sharing(rated);
    world.on("a.test/", [retry_after(429, "60")]).get("a.test/").until(104.0);
    let facts = world.call_store(other(|_| {})).facts;
    assert_eq!(facts.rates, [(secs(10.0), secs(6.0))]);
    assert_eq!(facts.hold, Some((secs(56.0), Wait::RetryAfter)));
}

#[test]
fn a_robots_txt_that_the_other_fetched_serves_for_the_rest_of_its_day() {
    let mut world = sharing(|config| config.defaults.robots = None);
    let file = "User-agent: *\nDisallow: /".into();
    world.call_store(other(|it| it.robots = Some(Robots::Keep("http://a.test".into(), file))));
    world
        .until(1000.0)
        .get("a.test/")
        .until(86_499.0)
        .get("a.test/")
        .until(86_501.0)
        .get("a.test/");
    assert_eq!(world.run().ends(), "1000 robots, 86499 robots, 86503 ok");
    let find = other(|it| it.robots = Some(Robots::Find("http://a.test".into())));
    assert_eq!(world.call_store(find).robots.map(|(file, _)| file.len()), Some(0));
}

#[test]
fn a_group_goes_on_when_the_member_that_last_dealt_with_the_store_is_forgotten() {
    let mut world = sharing(|config| {
        config.idle_sites = 0;
        config.hosts.insert("a.test", HostConfig::default()).unwrap();
    });
    world.on("x.a.test/", [status(500), ok("")]).get("x.a.test/ y.a.test/").until(110.0);
    assert!(world.tell(Event::Cancel(RequestId(1))).door.site("y.a.test").is_none());
    assert_eq!(world.run().ends(), "130 ok, 102 ok");
}

#[test]
fn no_turn_is_taken_for_a_site_that_has_no_slot_to_use_it() {
    let mut world = sharing(|config| config.concurrency = 1.try_into().unwrap());
    world.serve(|_| ok("").after(1.0)).get("c.test/ b.test/ a.test/").until(101.5);
    let standing = world.call_store(other(|it| it.wants_turn = true)).standing;
    assert_eq!(standing, share::Standing::Holder { contended: false });

    let mut world = sharing(|config| config.concurrency = 2.try_into().unwrap());
    world.store_is_silent = true;
    assert_eq!(world.get("a.test/ b.test/ c.test/").unanswered.len(), 2);
}

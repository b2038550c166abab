//! Rates, slots, quotas, the caller's own limiter, and `max_requests`.

use crate::prelude::*;

fn rate(count: u32, period: f64, burst: u32) -> Rate {
    Rate { burst: burst.try_into().unwrap(), ..Rate::new(count.try_into().unwrap(), secs(period)) }
}

fn rated(rates: &[Rate]) -> World {
    World::new(|config| {
        (config.limits.rates, config.limits.per_host) = (Some(rates.to_vec()), some(8));
    })
}

fn quota(remaining: u32, reset: u32) -> Reply {
    ok("").header("ratelimit", &format!("\"q\";r={remaining};t={reset}"))
}

#[test]
fn a_rate_is_evenly_spaced_from_the_sends_and_drops_the_default_pause() {
    let mut world = rated(&[rate(4, 1.0, 1)]);
    world.serve(|_| ok("").after(3.0)).get_pages("a.test", 4).until(0.1);
    assert_eq!(world.reason, Wait::Rate);
    assert_eq!(world.run().times(), [0.0, 0.25, 0.5, 0.75]);
}

#[test]
fn a_pause_that_was_asked_for_holds_beside_a_rate() {
    let mut world = World::new(|config| {
        config.limits.rates = Some(vec![rate(4, 1.0, 1)]);
        config.defaults.pause = Some(secs(1.0));
    });
    assert_eq!(world.get_pages("a.test", 3).run().times(), [0.0, 1.0, 2.0]);
}

#[test]
fn idle_time_earns_the_burst_and_no_more() {
    let mut world = rated(&[rate(1, 1.0, 3)]);
    world.get_pages("a.test", 5).until(100.0).get_pages("a.test", 4);
    assert_eq!(world.run().times(), [0.0, 0.0, 0.0, 1.0, 2.0, 100.0, 100.0, 100.0, 101.0]);
}

#[test]
fn a_rate_holds_at_the_write_however_slow_a_handshake_is() {
    let mut world = rated(&[rate(1, 1.0, 1)]);
    world.on("a.test/0", [ok("").connecting(5.0).after(9.0)]);
    assert_eq!(world.get_pages("a.test", 3).run().times(), [5.0, 6.0, 7.0]);

    let mut world = rated(&[rate(1, 1.0, 2)]);
    world.on("a.test/0", [ok("").connecting(2.0)]);
    assert_eq!(world.get_pages("a.test", 5).run().times(), [0.0, 1.0, 2.0, 2.0, 3.0]);
}

#[test]
fn a_try_that_was_never_written_spends_no_rate() {
    let mut world = rated(&[rate(1, 10.0, 1)]);
    world.on("a.test/0", [unsent(Cause::Tls).connecting(1.0)]);
    assert_eq!(world.get_pages("a.test", 3).run().times(), [1.0, 11.0]);
}

#[test]
fn several_rates_hold_at_once() {
    let mut world = rated(&[rate(1, 1.0, 1), rate(1, 60.0, 3)]);
    assert_eq!(world.get_pages("a.test", 5).run().times(), [0.0, 1.0, 2.0, 60.0, 120.0]);
}

#[test]
fn a_group_shares_its_rate_and_its_slots() {
    let mut world = World::new(|config| {
        let rates = Some(vec![rate(1, 1.0, 1)]);
        let limits = Limits { rates, per_host: some(2), ..Limits::default() };
        config.hosts.insert("a.test", HostConfig { limits, ..HostConfig::default() }).unwrap();
    });
    world.serve(|_| ok("").after(10.0)).get("x.a.test/ y.a.test/ z.a.test/ x.a.test/");
    assert_eq!(world.run().times(), [0.0, 1.0, 10.0, 11.0]);
}

#[test]
fn a_slot_is_held_until_the_body_ends() {
    let mut world = World::wide(2, |_| {});
    world.serve(|_| ok("x").dripping(3.0));
    assert_eq!(world.get_pages("a.test", 5).run().times(), [0.0, 0.0, 3.0, 3.0, 6.0]);
}

#[test]
fn sites_take_the_global_slots_first_come_first_served() {
    let mut world = World::wide(1, |config| config.concurrency = 1.try_into().unwrap());
    world.serve(|_| ok("").after(1.0)).get("a.test/1 a.test/2 c.test/1 b.test/1 c.test/2");
    assert_eq!(world.run().wire(), "0 a.test/1, 1 c.test/1, 2 b.test/1, 3 a.test/2, 4 c.test/2");
}

#[test]
fn a_request_that_waits_holds_no_slot() {
    let mut world = World::new(|config| config.concurrency = 1.try_into().unwrap());
    world.on("a.test/1", [status(500), ok("")]).get("a.test/1 a.test/2 b.test/1");
    assert_eq!(world.run().wire(), "0 a.test/1, 0 b.test/1, 2 a.test/2, 30 a.test/1");
}

/// Lets one request go at a time, from second 5, and notes its calls.
#[derive(Debug, Default)]
struct OneAtATime(Mutex<Vec<(&'static str, String, Moment)>>);

impl Limiter for OneAtATime {
    fn next_turn(&self, _: &str, _: Moment) -> Option<Moment> {
        self.0.lock().unwrap().len().is_multiple_of(2).then_some(moment(5.0))
    }

    fn taken(&self, site: &str, now: Moment) {
        self.0.lock().unwrap().push(("taken", site.to_owned(), now));
    }

    fn released(&self, site: &str, now: Moment) {
        self.0.lock().unwrap().push(("released", site.to_owned(), now));
    }
}

#[test]
fn the_callers_limiter_is_obeyed_and_gets_each_slot_back() {
    let limiter = Arc::new(OneAtATime::default());
    let mut world = World::wide(4, |config| config.limits.limiter = Some(limiter.clone()));
    world.serve(|_| ok("").after(3.0)).get_pages("a.test", 2).until(1.0);
    assert_eq!(world.reason, Wait::Limiter);
    assert_eq!(world.until(6.0).reason, Wait::Event);
    assert_eq!(world.until(9.0).tell(Event::Cancel(RequestId(1))).run().times(), [5.0, 8.0]);
    let calls = [("taken", 5.0), ("released", 8.0), ("taken", 8.0), ("released", 9.0)];
    let calls = calls.map(|(call, at)| (call, "a.test".to_owned(), moment(at)));
    assert_eq!(*limiter.0.lock().unwrap(), calls);
}

#[test]
fn a_limiter_that_another_site_holds_is_asked_again() {
    let limiter = Arc::new(OneAtATime::default());
    let mut world = World::wide(4, |config| config.limits.limiter = Some(limiter));
    world.serve(|_| ok("").after(0.25)).get("a.test/ b.test/");
    assert_eq!(world.run().times(), [5.0, 5.3]);
}

#[test]
fn a_spent_quota_is_waited_out() {
    let mut world = World::new(|_| {});
    world.on("a.test/0", [quota(2, 60)]).get_pages("a.test", 5).until(7.0);
    assert_eq!(world.reason, Wait::Quota);
    assert_eq!(world.run().times(), [0.0, 2.0, 4.0, 60.0, 62.0]);
}

#[test]
fn a_quota_never_speeds_us_up() {
    let mut world = World::new(|_| {});
    world.on("a.test/0", [quota(1000, 1)]).on("a.test/1", [quota(0, 1)]);
    assert_eq!(world.get_pages("a.test", 3).run().times(), [0.0, 2.0, 4.0]);
}

#[test]
fn requests_in_flight_count_against_a_quota() {
    let mut world = World::wide(3, |_| {});
    world.serve(|_| ok("").after(5.0)).on("a.test/0", [quota(3, 60).after(1.0)]);
    assert_eq!(world.get_pages("a.test", 5).run().times(), [0.0, 0.0, 0.0, 1.0, 61.0]);
}

#[test]
fn an_overtaken_answer_does_not_restore_a_quota() {
    let mut world = World::wide(2, |_| {});
    world.on("a.test/0", [quota(9, 10).after(2.0)]).on("a.test/1", [quota(0, 60).after(1.0)]);
    assert_eq!(world.get_pages("a.test", 3).run().times(), [0.0, 0.0, 61.0]);
}

#[test]
fn a_later_answer_renews_a_quota() {
    let mut world = World::wide(1, |_| {});
    world.on("a.test/0", [quota(1, 60).after(1.0)]).on("a.test/1", [quota(9, 60).after(1.0)]);
    assert_eq!(world.get_pages("a.test", 3).run().times(), [0.0, 1.0, 2.0]);
}

#[test]
fn a_permit_beyond_the_quota_is_withdrawn_and_one_within_it_is_not() {
    for (remaining, second) in [(0, 66.0), (1, 5.0)] {
        let mut world = World::wide(2, |_| {});
        world.on("a.test/0", [quota(remaining, 60).after(1.0)]);
        world.on("a.test/1", [ok("").connecting(5.0)]);
        assert_eq!(world.get_pages("a.test", 2).run().times(), [0.0, second]);
    }
}

#[test]
fn a_try_that_was_never_written_spends_no_quota() {
    let mut world = World::wide(1, |_| {});
    world.on("a.test/0", [quota(1, 60)]).on("a.test/1", [unsent(Cause::Tls)]);
    assert_eq!(world.get_pages("a.test", 4).run().wire(), "0 a.test/0, 0 a.test/2, 60 a.test/3");
}

#[test]
fn a_quota_that_is_renewed_too_late_defers() {
    let mut world = World::new(|_| {});
    world.on("a.test/0", [quota(0, 86_400)]);
    assert_eq!(world.get_pages("a.test", 2).run().ends(), "0 ok, 0 deferred");
    assert_eq!(world.failure(1).retry_at, Some(wall(86_400.0)));
}

#[test]
fn max_requests_counts_robots_hops_and_retries_and_lets_the_last_one_finish() {
    let mut world = World::with_robots(|config| config.max_requests = Some(4));
    world.on("a.test/0", [status(500)]).on("a.test/1", [redirect(302, "/x")]);
    world.on("a.test/x", [ok("").after(1.0)]).get_pages("a.test", 3).run();
    assert_eq!(world.wire(), "0 a.test/robots.txt, 2 a.test/0, 4 a.test/1, 6 a.test/x");
    assert_eq!(world.get("b.test/").run().ends(), "6 stopped, 7 ok, 6 stopped, 7 stopped");
}

#[test]
fn max_requests_holds_under_concurrency_and_counts_only_what_was_written() {
    let mut world = World::new(|config| config.max_requests = Some(2));
    world.serve(|_| ok("").connecting(2.0)).on("a.test/", [unsent(Cause::Tls).connecting(1.0)]);
    world.get("a.test/ b.test/ c.test/ d.test/").run();
    assert_eq!(world.ends(), "1 tls, 2 ok, 3 ok, 3 stopped");
}

#[test]
fn a_quota_that_has_just_been_renewed_does_not_bind_an_overlapping_answer() {
    let mut world = World::wide(2, |_| {});
    world.on("a.test/0", [quota(0, 1).after(1.0)]).on("a.test/1", [quota(9, 60).after(2.0)]);
    assert_eq!(world.get_pages("a.test", 2).run().get("a.test/2").run().times(), [0.0, 0.0, 2.0]);
}

#[test]
fn sites_that_are_due_together_go_in_order_of_arrival_however_long_they_have_been_known() {
    let mut world = World::wide(1, |config| config.concurrency = 1.try_into().unwrap());
    world.get("a.test/ b.test/").run().serve(|_| ok("").after(1.0));
    let wire = world.get("c.test/ b.test/ a.test/").run().wire();
    assert!(wire.ends_with("0 c.test/, 1 b.test/, 2 a.test/"), "{wire}");
}

//! Resting a site that keeps failing, and giving it up.

use crate::prelude::*;

fn one_try() -> World {
    World::new(|config| config.defaults.max_tries = some(1))
}

#[test]
fn a_dead_site_costs_minutes_whatever_its_number_of_urls() {
    let mut world = World::new(|_| {});
    world.serve(|_| status(500)).get_pages("a.test", 1000).until(9.0);
    assert_eq!(world.door.site("a.test").unwrap().next_turn, Some((moment(38.0), Wait::Rest)));
    assert_eq!(world.run().times(), [0.0, 2.0, 4.0, 6.0, 8.0, 38.0, 98.0, 218.0, 458.0]);
    assert!((0..1000).all(|id| world.failure(id).kind == FailureKind::SiteDown));
    assert_eq!(world.failure(0).retry_at, Some(wall(758.0)));
    assert!(world.failure(0).message.contains("HTTP 500"));
}

#[test]
fn a_site_that_is_down_is_probed_again_later_and_can_come_back() {
    let mut world = one_try();
    world.serve(|_| unanswered(Cause::Timeout)).get_pages("a.test", 9).run();
    world.until(757.0).get("a.test/").until(758.0).get_pages("a.test", 2).run();
    world.serve(|_| ok("")).until(1058.0).get_pages("a.test", 2).run();
    let ends = world.ends();
    assert!(
        ends.ends_with("757 site_down, 758 timeout, 758 site_down, 1058 ok, 1060 ok"),
        "{ends}"
    );
}

#[test]
fn a_few_broken_pages_in_a_row_do_not_condemn_a_site() {
    let mut world = one_try();
    world.serve(|_| status(500)).on("a.test/ok", [ok("")]).get_pages("a.test", 7).get("a.test/ok");
    assert!(world.run().wire().ends_with("8 a.test/4, 38 a.test/ok, 40 a.test/5, 42 a.test/6"));
}

#[test]
fn a_forbidden_page_at_the_end_of_an_outage_is_no_ban() {
    let mut world = one_try();
    world.serve(|_| ok("")).get("a.test/known").run();
    world.serve(|_| status(500)).get_pages("a.test", 12).until(459.0);
    world.serve(|_| status(403)).until(461.0).serve(|_| ok("")).run();
    assert!(world.wire().contains(", 462 a.test/known, 464 "), "{}", world.wire());
    assert!(world.ends().contains("464 ok, 466 ok, 468 ok"), "{}", world.ends());
}

#[test]
fn any_other_answer_breaks_the_row() {
    let mut world = one_try();
    world.serve(|_| status(500)).on("a.test/4", [status(404)]);
    assert_eq!(world.get_pages("a.test", 10).run().times().last(), Some(&18.0));
}

#[test]
fn one_request_that_fails_again_and_again_rests_no_site() {
    let mut world = World::new(|config| config.defaults.max_tries = some(6));
    world.on("a.test/0", [status(500)]).get("a.test/0").run();
    assert_eq!(world.get("a.test/1").run().ends(), "750 http, 752 ok");
}

#[test]
fn a_rest_has_one_probe_at_a_time_and_tries_from_before_it_are_no_probes() {
    let mut world = World::wide(8, |config| config.defaults.max_tries = some(1));
    world.serve(|_| status(500).after(1.0)).get_pages("a.test", 8).run();
    world.serve(|_| ok("").after(1.0)).get_pages("a.test", 3);
    assert_eq!(world.run().times()[8..], [31.0, 32.0, 32.0]);
}

#[test]
fn a_rest_withdraws_permits_that_are_still_connecting() {
    let mut world = World::wide(6, |config| config.defaults.max_tries = some(1));
    world.serve(|_| status(500).after(1.0)).on("a.test/5", [ok("").connecting(2.0)]);
    assert_eq!(world.get_pages("a.test", 6).run().times()[5..], [33.0]);
}

#[test]
fn a_cancelled_probe_makes_way_for_another() {
    let mut world = one_try();
    world.serve(|_| status(500)).get_pages("a.test", 5).run();
    world.serve(|_| ok("").after(10.0)).get_pages("a.test", 2).until(39.0);
    world.tell(Event::Cancel(RequestId(6))).run();
    assert!(world.wire().ends_with("38 a.test/1, 41 a.test/0"));
}

#[test]
fn a_rest_is_as_long_as_the_server_says_if_it_says() {
    let mut world = one_try();
    world.serve(|_| retry_after(503, "5"));
    assert_eq!(world.get_pages("a.test", 7).run().times()[4..], [20.0, 25.0, 30.0]);
}

#[test]
fn a_site_that_is_down_stays_so_for_the_longest_back_off_and_is_not_forgotten() {
    let mut world = World::new(|config| {
        (config.idle_sites, config.defaults.max_tries) = (0, some(1));
        config.defaults.backoff = Some(Backoff::Doubling(secs(2.0)));
    });
    world.serve(|_| status(500)).get_pages("a.test", 9).run();
    world.until(300.0).get("b.test/ a.test/").run();
    assert_eq!(world.failure(10).retry_at, Some(wall(338.0)));
}

//! Pausing, stopping and closing the requests of one consumer.

use crate::prelude::*;

fn own(text: &str) -> Request {
    changed(get(text), |it| it.flow = Flow(1))
}

fn control(control: FlowControl) -> Event {
    Event::Flow(Flow(1), control)
}

#[test]
fn a_paused_flow_starts_nothing_lets_others_by_and_resumes_in_order() {
    let mut world = World::new(|_| {});
    world.want(own("a.test/0")).want(own("a.test/1")).want(own("a.test/2")).get("a.test/other");
    world.until(1.0).tell(control(FlowControl::Pause)).until(100.0);
    world.tell(control(FlowControl::Resume)).run();
    assert_eq!(world.wire(), "0 a.test/0, 2 a.test/other, 100 a.test/1, 102 a.test/2");
}

#[test]
fn a_paused_flow_reads_no_cache() {
    let mut world = World::new(|config| config.defaults.cache = Some(cache::Mode::Only));
    assert!(
        world.tell(control(FlowControl::Pause)).want(own("a.test/")).until(5.0).reads.is_empty()
    );
    assert_eq!(world.tell(control(FlowControl::Resume)).run().ends(), "5 cache_miss");
}

#[test]
fn a_paused_stream_is_not_read() {
    let mut world = World::new(|_| {});
    world.serve(|_| ok("a").body("b").body("c").dripping(1.0));
    world.want(changed(own("a.test/"), |it| it.delivery = Delivery::Stream)).until(1.5);
    assert_eq!(world.tell(control(FlowControl::Pause)).until(1000.0).sunk(), "begin 0, a, b");
    assert_eq!(world.tell(control(FlowControl::Resume)).run().ends(), "1001 ok");
}

#[test]
fn a_paused_body_in_memory_gives_up_its_slot_when_another_flow_needs_it() {
    let mut world = World::new(|_| {});
    world.on("a.test/big", [ok(&"x".repeat(70_000)).body("end").dripping(1.0)]);
    world.want(own("a.test/big")).tell(control(FlowControl::Pause)).until(10.0);
    assert_eq!(world.get("a.test/other").run().ends(), "11 ok, 11 ok");
}

#[test]
fn stopping_lets_written_tries_finish_and_ends_the_rest_as_work_left() {
    let mut world = World::new(|_| {});
    world.on("flying.test/", [ok("").after(5.0)]).on("hop.test/", [redirect(302, "/2").after(5.0)]);
    world.on("connecting.test/", [ok("").connecting(5.0)]).on("retry.test/", [status(500)]);
    world.on("failing.test/", [status(500).after(5.0)]);
    for site in ["flying", "flying", "hop", "connecting", "retry", "failing"] {
        world.want(own(&format!("{site}.test/")));
    }
    world.get("flying.test/other").until(1.0).tell(control(FlowControl::Stop));
    world.until(2.0).want(own("late.test/")).run();
    assert_eq!(
        world.ends(),
        "5 ok, 1 stopped, 5 stopped, 1 stopped, 1 stopped, 5 stopped, 7 ok, 2 stopped"
    );
}

#[test]
fn robots_txt_goes_on_for_the_flows_that_are_left() {
    let mut world = World::with_robots(|_| {});
    world.on("a.test/robots.txt", [status(500), status(404)]).get("a.test/0").want(own("a.test/1"));
    world.until(1.0).tell(Event::Flow(Flow::default(), FlowControl::Stop));
    assert_eq!(world.run().ends(), "1 stopped, 32 ok");
}

#[test]
fn closing_cancels_the_flow_and_its_backlogs_and_nothing_else() {
    let mut world = World::new(|_| {});
    world.serve(|_| ok("").after(5.0)).want(own("a.test/0")).want(own("a.test/1")).get("a.test/2");
    world.tell(Event::Backlog { flow: Flow(1), site: "a.test".into(), more: true });
    world.until(1.0).tell(control(FlowControl::Close));
    assert_eq!(world.run().ends(), "1 cancelled, 1 cancelled, 8 ok");
}

#[test]
fn a_request_whose_time_is_up_is_stopped_alone() {
    let timed = |text| changed(get(text), |it| it.stop_after = Some(secs(1.0)));
    let mut world = World::new(|_| {});
    world.serve(|_| ok("").after(5.0)).want(timed("a.test/0")).want(timed("a.test/1"));
    assert_eq!(world.get("a.test/2").run().ends(), "5 ok, 1 stopped, 12 ok");
}

#[test]
fn a_flow_can_stop_at_its_first_failure_but_not_at_a_try_that_is_repeated() {
    let mut world = World::new(|_| {});
    world.on("a.test/0", [status(500), status(404)]).tell(control(FlowControl::StopAtFailure));
    world.want(own("a.test/0")).want(own("a.test/1")).until(29.0);
    world.on("b.test/0", [ok("").after(5.0)]).want(own("b.test/0")).want(own("b.test/1"));
    assert_eq!(world.get("b.test/2").run().ends(), "30 http, 2 ok, 34 ok, 30 stopped, 36 ok");
}

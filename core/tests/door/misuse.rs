//! Bad requests fail alone, misuse is an error, and stray events are harmless.

use crate::prelude::*;

#[test]
fn there_is_no_door_without_a_user_agent() {
    for agent in ["", "  ", "(no name)", "two\nlines"] {
        assert_eq!(Config::new(agent).unwrap_err(), ConfigError::UserAgent, "{agent:?}");
    }
}

#[test]
fn letters_outside_ascii_are_no_fault_in_a_name_or_a_header() {
    assert!(Config::new("study (José, Universität Wien)").is_ok());
    assert_eq!(parse_header("x-city", "Zürich").unwrap().1.as_bytes(), "Zürich".as_bytes());
}

#[test]
fn a_request_that_cannot_be_sent_fails_alone() {
    let mut world = World::new(|_| {});
    world.get("ftp://a.test/").get(&format!("a.test/{}", "x".repeat(MAX_URL)));
    world.want(changed(get("a.test/"), |it| it.method = Method::CONNECT));
    world.want(get("a.test/").header("user-agent", "").unwrap()).get("a.test/").run();
    assert_eq!(world.ends(), "0 invalid_request, ".repeat(4) + "0 ok");
    assert!(get("a.test/").header("x", "a\r\nb: c").is_err());
}

#[test]
fn an_id_is_good_once() {
    let mut world = World::new(|_| {});
    world.get("a.test/").run();
    let again = world.door.handle(world.now(), Event::Wanted(RequestId(0), get("a.test/")));
    assert_eq!((again, world.door.unfinished()), (Err(Misuse::ReusedId(RequestId(0))), 0));
}

#[test]
fn an_answer_of_the_wrong_kind_leaves_the_question_open() {
    let mut world = World::new(|_| {});
    let ticket =
        world.want(changed(get("a.test/"), |it| it.asks.judge = true)).until(1.0).questions[0].0;
    let wrong = world.door.handle(world.now(), Event::Answer(ticket, Answer::Follow(true)));
    assert_eq!(wrong, Err(Misuse::WrongAnswer));
    assert_eq!(
        world.tell(Event::Answer(ticket, Answer::Verdict(Verdict::Pass))).run().ends(),
        "1 ok"
    );
}

#[test]
fn an_end_before_the_head_is_no_success() {
    let mut world = World::new(|_| {});
    let permit = world.serve(|_| status(404).after(1.0)).get("a.test/").permits[0];
    let early = world.door.handle(world.now(), Event::Step(permit, Step::End));
    assert_eq!((early, world.run().ends()), (Err(Misuse::NoHead(permit)), "1 http".into()));
}

#[test]
fn a_whole_response_stands_for_all_its_steps_and_later_ones_change_nothing() {
    let mut world = World::new(|_| {});
    let permit = world.on("a.test/0", [status(429).after(2.0)]).get_pages("a.test", 2).permits[0];
    let response = Event::Response(permit, http::Response::new("whole".into()));
    world.until(1.0).tell(response.clone()).tell(response).tell(Event::Cancel(RequestId(99))).run();
    assert_eq!((world.ends(), &world.response(0).body[..]), ("1 ok, 3 ok".into(), &b"whole"[..]));
}

#[test]
fn a_clock_that_runs_backwards_brings_no_turn_forward() {
    let mut world = World::new(|_| {});
    world.until(10.0).get_pages("a.test", 2).until(10.0);
    let action = world.door.poll(Now { mono: Moment::START, wall: wall(1e6) });
    assert!(matches!(action, Action::Sleep { until: Some(until), .. } if until == moment(12.0)));
}

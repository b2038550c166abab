//! The checks on what a caller adds can fail: its own limiter, paging, caps and stops.

use std::num::{NonZeroU32, NonZeroUsize};
use std::time::Duration;

use http::Method;
use politeness::FlowControl;
use politeness::paging::NextPage;
use politeness::run::Paging;
use politeness_sim::check::{self, Promise};
use politeness_sim::world::Submission;
use politeness_sim::{End, Fault, OwnLimit, Part, Secret, Seen, World, direct, net};

use crate::catching::{PAGES, catches_config, catches_events, catches_world, expect, sound};
use crate::scenarios::{SECOND, calm, submission, without_robots};

/// A world in which only the caller's limiter holds requests back.
fn limited(gap: Duration, slots: usize) -> World {
    let mut world = calm(&["http://a.test/page/1"; 4]);
    let script = &mut world.scripts[0];
    (world.terms.general.pause, world.terms.general.in_flight) = (Duration::ZERO, 4);
    script.config.defaults.pause = Some(Duration::ZERO);
    script.config.limits.per_host = NonZeroUsize::new(4);
    script.limiter = Some(OwnLimit { gap, slots });
    world.terms.limiter = script.limiter;
    world
}

#[test]
fn pace_catches_a_limiter_that_is_not_obeyed() {
    for (words, gap, instead) in [
        ("without a slot", SECOND, None),
        ("took a slot against", SECOND, Some(OwnLimit { gap: SECOND / 2, slots: 1 })),
        ("took a slot against", Duration::ZERO, Some(OwnLimit { gap: Duration::ZERO, slots: 2 })),
        ("in flight to a.test", Duration::ZERO, None),
    ] {
        catches_world(Promise::Pace, words, limited(gap, 1), |w| w.scripts[0].limiter = instead);
    }
}

#[test]
fn pace_catches_slots_that_are_kept_or_given_back_twice() {
    let mut world = limited(Duration::ZERO, 2);
    world.scripts[0].halt = Some((SECOND * 7 / 10, FlowControl::Close));
    let mut trace = sound(&world);
    trace.events.retain(|(_, seen)| !matches!(seen, Seen::Released(_)));
    expect(Promise::Pace, "for ever", &trace);
    let mut trace = sound(&world);
    trace.record(world.limit, Seen::Released("a.test".into()));
    expect(Promise::Pace, "did not hold", &trace);
}

/// Three pages, of which the last two are on `host`.
fn paged(host: &str, max_pages: u32) -> World {
    let last = format!("{host}/list/last");
    let second = format!("{host}/list/2/http/{last}");
    let mut world = calm(&[&format!("http://a.test/list/1/http/{second}")]);
    let first = submission(&mut world, 0);
    first.request.headers.insert("x-api-key", "canary".parse().unwrap());
    first.want.later_pages =
        [second, last].map(|at| format!("http://{at}").parse().unwrap()).into();
    first.paging.insert(Paging::from(NextPage::LinkHeader)).max_pages = NonZeroU32::new(max_pages);
    let origins = vec!["http://a.test:80".into()];
    world.terms.secrets.push(Secret { text: "canary".into(), origins });
    world
}

#[test]
fn outcome_catches_pages_that_are_missed_repeated_or_out_of_order() {
    let world = paged("b.test", 9);
    let catches = |words, spoil: fn(&mut World)| {
        catches_world(Promise::Outcome, words, world.clone(), spoil);
    };
    catches("never asked for", |world| *world = paged("b.test", 2));
    catches("another page than the next", |world| submission(world, 0).want.later_pages.reverse());
    catches("but another followed", |world| submission(world, 0).want.later_pages.truncate(1));
    catches_events(Promise::Outcome, "asked for twice", &world, |seen| {
        if let Seen::Wanted(_, want) = seen {
            want.follows = want.follows.and(Some(1));
        }
    });
    catches_events(Promise::Outcome, "before it had succeeded", &world, |seen| {
        if let Seen::Finished(1, end) = seen {
            **end = End::Failure { kind: "http".into(), message: String::new() };
        }
    });
}

#[test]
fn outcome_catches_an_error_under_a_200_that_passes_for_the_last_page() {
    for (kind, next) in
        [("list", NextPage::LinkHeader), ("feed", NextPage::Pointer("/next".into()))]
    {
        let second = format!("a.test/{kind}/overloaded");
        let mut world = calm(&[&format!("http://a.test/{kind}/1/http/{second}")]);
        let first = submission(&mut world, 0);
        first.want.later_pages = vec![format!("http://{second}").parse().unwrap()];
        first.paging = Some(next.into());
        let trace = sound(&world);
        let ends = trace.events.iter().filter_map(|(_, seen)| match seen {
            Seen::Finished(_, end) if let End::Failure { kind, .. } = &**end => Some(kind.as_str()),
            Seen::Finished(..) => Some("ok"),
            _ => None,
        });
        assert_eq!(Vec::from_iter(ends), ["ok", "rejected"], "{trace}");
        catches_world(Promise::Outcome, "took an error for the last page", world, |world| {
            let error = format!("http://{second}").parse().unwrap();
            *submission(world, 0) = Submission::new(1, Method::GET, error);
        });
    }
}

#[test]
fn a_next_page_that_takes_a_secret_along_or_leads_inside_is_caught() {
    catches_world(Promise::Secrets, "holds \"canary\"", paged("b.test", 9), |world| {
        let first = submission(world, 0);
        // The pager passes on what it knows to be harmless.
        first.request = first.request.clone().header("accept-language", "canary").unwrap();
    });
    catches_config(Promise::Guard, "as its next page", paged("inside.test", 9), |config| {
        config.allow_private = true;
    });
}

#[test]
fn one_request_too_many_and_one_too_few_are_caught() {
    let mut world = calm(PAGES);
    (world.terms.max_requests, world.scripts[0].config.max_requests) = (Some(3), Some(3));
    catches_config(Promise::Pace, "one more than", world.clone(), |c| c.max_requests = Some(4));
    catches_config(Promise::Progress, "for no reason", world, |c| c.max_requests = Some(2));
}

#[test]
fn outcome_catches_work_after_a_stop_or_a_close() {
    for (words, control, seen) in [
        ("after the stop", FlowControl::Stop, Seen::Stopped),
        ("outlived its flow", FlowControl::Close, Seen::Closed),
    ] {
        let mut world = calm(PAGES);
        let mut trace = sound(&world);
        trace.record(SECOND * 4, seen);
        expect(Promise::Outcome, words, &trace);
        world.scripts[0].halt = Some((SECOND * 4, control));
        sound(&world);
    }
}

#[test]
fn backoff_catches_too_many_tries_to_connect() {
    let mut world = without_robots(calm(&PAGES[..1]));
    (world.weather.odds, world.weather.until) = ([(Fault::FailedLookup, 1.0)].into(), world.limit);
    world.terms.connect_tries = Some(4);
    world.scripts[0].config.defaults.connect_tries = NonZeroU32::new(4);
    let mut trace = direct::run(&world).trace;
    assert_eq!(check::all(&trace), []);
    trace.terms.connect_tries = Some(3);
    expect(Promise::Backoff, "after 3 failed tries", &trace);
}

#[test]
fn backoff_catches_a_challenge_that_is_tried_again() {
    let world = calm(&["http://a.test/failing/1"]);
    catches_events(Promise::Backoff, "after a challenge", &world, |seen| {
        if let Seen::Replied(_, reply) = seen {
            reply.headers.insert("cf-mitigated", "challenge".parse().unwrap());
        }
    });
}

#[test]
fn a_deadline_that_is_missed_or_made_up_is_caught() {
    let mut world = calm(PAGES);
    submission(&mut world, 1).set_deadline(SECOND);
    catches_world(Promise::Progress, "outlived its deadline", world.clone(), |world| {
        submission(world, 1).request.deadline = None;
    });
    catches_world(Promise::Outcome, "had not come", world, |world| {
        submission(world, 1).request.deadline = Some(SECOND / 2);
    });
}

#[test]
fn secrets_catches_a_strangers_frame_that_asks_with_the_users_key() {
    let (mut world, ad) = (calm(&PAGES[..1]), "http://b.test/page/ad".parse().ok());
    let page = submission(&mut world, 0);
    page.request.headers.insert("x-api-key", "canary".parse().unwrap());
    let url: url::Url = "http://a.test/page/data".parse().unwrap();
    page.want.parts = [None, ad.clone()].map(|frame| Part { frame, url: url.clone() }).into();
    let origins = vec!["http://a.test:80".into()];
    world.terms.secrets.push(Secret { text: "canary".into(), origins });
    // As if the core had taken the stranger's frame for the page, whose request has the key.
    catches_events(Promise::Secrets, "holds \"canary\"", &world, |seen| match seen {
        Seen::Wanted(_, want) if want.askers.len() == 1 => want.askers.extend(ad.clone()),
        _ => {}
    });
}

#[test]
fn pace_catches_a_fetcher_that_has_not_seen_the_stores_clock_jump() {
    let breaches = |watches: bool, seed| {
        let mut world = without_robots(calm(&[PAGES[0], PAGES[2], PAGES[1]]));
        world.scripts[0].config.shared = true;
        let mut second = world.scripts[0].clone();
        second.submissions = world.scripts[0].submissions.split_off(1);
        second.submissions[1].0 = SECOND * 3 / 2;
        second.submissions.drain(..usize::from(!watches));
        world.scripts.push(second);
        (world.weather.odds, world.weather.until) =
            ([(Fault::StoreClockJump, 0.3)].into(), SECOND * 2);
        Promise::Pace.check(&net::run(&World { seed, ..world }).trace).len()
    };
    assert!((0..30).all(|seed| breaches(true, seed) == 0));
    assert!((0..30).any(|seed| breaches(false, seed) > 0));
}

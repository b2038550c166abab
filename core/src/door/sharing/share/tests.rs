use super::*;
use crate::Permit;

const NOW: Moment = Moment::START;
const HOLD: (Duration, Wait) = (RENEW, Wait::RetryAfter);

fn pending(share: &Share) -> Pending {
    let wants_turn = share.wants_turn();
    Pending { serial: 1, asked: NOW, deadline: NOW, wants_turn, reserves: false, robots: None }
}

fn reply(standing: Standing) -> Reply {
    Reply { standing, version: 0, facts: Facts::default(), robots: None }
}

/// Makes a call that is answered with `standing`, and gives what the store was told.
fn call(share: &mut Share, standing: Standing) -> Facts {
    let call = pending(share);
    let told = share.begin_call(call, Vec::new(), HOLD);
    share.end_call();
    share.hear(&call, &reply(standing), NOW);
    told
}

fn holder(contended: bool) -> Share {
    let mut share = Share::default();
    share.want(RENEW, NOW);
    call(&mut share, Standing::Holder { contended });
    share
}

#[test]
fn a_request_goes_on_fresh_news_and_with_the_turn_if_it_needs_that() {
    let mut share = Share::default();
    assert!(!share.clears(false, NOW));
    share.want(RENEW, NOW);
    call(&mut share, Standing::Waiter);
    assert!(share.clears(false, NOW) && !share.clears(true, NOW));
    assert_eq!(share.turn_to_call(true), Turn::Blocked);
    call(&mut share, Standing::Holder { contended: false });
    assert!(share.clears(true, NOW) && !share.clears(false, NOW + REFRESH * 2));
}

#[test]
fn a_contended_turn_is_kept_for_one_request_and_as_long_as_that_needs_it() {
    let permit = Permit::for_test(1).id();
    for (until, at_write) in [(Until::Write, Some(Loss::GivenUp)), (Until::Head, None)] {
        let mut share = holder(true);
        share.permitted(permit, Some(until), NOW);
        assert_eq!((share.clears(true, NOW), share.expire(NOW)), (false, None));
        share.written(permit, NOW);
        assert_eq!(share.expire(NOW), at_write);
        share.answered(permit, Some(NOW));
        share.expire(NOW);
        assert!(!share.wants_turn() && share.must_call(NOW));
    }
}

#[test]
fn a_turn_that_lapses_under_a_request_is_wanted_again() {
    let mut share = holder(false);
    share.permitted(Permit::for_test(1).id(), Some(Until::Head), NOW);
    assert_eq!(share.expire(NOW + VALID), Some(Loss::Lapsed));
    assert_eq!(share.waiting_since(), Some(NOW + VALID));
}

#[test]
fn a_turn_is_not_left_until_the_store_has_heard_what_was_done_with_it() {
    let mut share = holder(true);
    share.note_answer(Some(NOW));
    let telling = pending(&share);
    share.begin_call(telling, Vec::new(), HOLD);
    share.review(None, NOW, false, NOW);
    assert_eq!(share.expire(NOW), Some(Loss::GivenUp));
    assert!(!share.must_call(NOW));
    share.end_call();
    share.hear(&telling, &reply(Standing::Holder { contended: true }), NOW);
    assert!(share.must_call(NOW));
}

#[test]
fn facts_are_told_once_and_again_after_a_failure() {
    let mut share = Share::default();
    let told = |share: &mut Share| {
        let facts = call(share, Standing::Bystander);
        (facts.answered, facts.hold)
    };
    share.note_answer(Some(NOW));
    share.note_hold();
    assert_eq!(told(&mut share), (Some(Duration::ZERO), Some(HOLD)));
    assert_eq!(told(&mut share), (None, None));
    share.fail(NOW + RENEW, NOW);
    assert!(!share.must_call(NOW) && share.must_call(NOW + RENEW));
    assert_eq!(told(&mut share), (Some(Duration::ZERO), Some(HOLD)));
}

//! One suite for every store of shared turns.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use politeness::share::{
    Call, Facts, LEASE, MemoryTurns, Reply, Robots, Stamp, Standing, TurnStore,
};
use politeness::{Moment, Wait};
use politeness_mio::share::{LocalTurns, RedisTurns};
use politeness_tests::*;

const HOUR: Duration = Duration::from_secs(3600);
const ALONE: Standing = Standing::Holder { contended: false };
const CONTENDED: Standing = Standing::Holder { contended: true };

/// Makes another connection to the same store.
type Connect<'a> = &'a (dyn Fn() -> Box<dyn TurnStore> + Sync);

macro_rules! for_every_store {
    ($($case:ident),*) => {$(
        mod $case {
            use super::*;

            #[test]
            fn in_memory() {
                let start = Instant::now();
                let store = MemoryTurns::new(move || Stamp {
                    epoch: 0,
                    now: Moment::after(start.elapsed()),
                    wall: SystemTime::now(),
                    restarted: None,
                });
                $case(&|| Box::new(store.clone()));
            }

            #[test]
            fn on_disk() {
                let stage = Stage::new();
                $case(&|| Box::new(LocalTurns::open(&stage.path("state")).unwrap()));
            }

            #[test]
            fn on_redis() {
                let stage = Stage::new();
                let Some(redis) = Redis::start(&stage, "") else { return };
                $case(&|| Box::new(RedisTurns::open(redis.url().parse().unwrap()).unwrap()));
            }
        }
    )*};
}

for_every_store!(
    waiters_are_served_in_order,
    facts_reach_the_next_holder,
    a_silent_holder_loses_the_turn,
    robots_txt_is_kept_until_the_site_is_forgotten,
    there_is_never_a_second_holder
);

fn take(caller: u64) -> Call {
    Call { site: "a.test".into(), caller, wants_turn: true, ..Call::default() }
}

fn leave(caller: u64) -> Call {
    Call { wants_turn: false, ..take(caller) }
}

fn ask(store: &mut dyn TurnStore, call: Call) -> Reply {
    store.exchange(&[call]).unwrap().remove(0)
}

fn waiters_are_served_in_order(connect: Connect) {
    let elsewhere = Call { site: "b.test".into(), ..take(2) };
    let script = [
        (take(1), ALONE),
        (take(2), Standing::Waiter),
        (elsewhere, ALONE),
        (take(3), Standing::Waiter),
        (take(1), CONTENDED),
        (leave(1), Standing::Bystander),
        (take(1), Standing::Waiter),
        (take(3), Standing::Waiter),
        (take(2), CONTENDED),
    ];
    let (calls, expected): (Vec<_>, Vec<_>) = script.into_iter().unzip();
    let standings: Vec<_> =
        connect().exchange(&calls).unwrap().iter().map(|reply| reply.standing).collect();
    assert_eq!(standings, expected);
}

fn facts_reach_the_next_holder(connect: Connect) {
    // Redis knows its own start only to the second, and until that is past it vouches for nothing.
    wait_until(|| {
        ask(&mut connect(), leave(1)).facts.answered.is_none_or(|ago| ago > Duration::from_secs(1))
    });
    let start = Instant::now();
    let knows = ask(&mut connect(), take(1)).version;
    let (just_now, rates) = (Some(Duration::ZERO), vec![(HOUR, HOUR * 2)]);
    let facts =
        Facts { answered: just_now, sent: just_now, rates, hold: Some((HOUR, Wait::Quota)) };
    ask(&mut connect(), Call { knows, facts, ..leave(1) });
    let Reply { facts, version, .. } = ask(&mut connect(), take(2));
    let slack = start.elapsed();
    assert!(facts.answered.unwrap() <= slack && facts.sent.unwrap() <= slack, "{facts:?}");
    assert!(facts.rates[0].0 == HOUR && facts.rates[0].1 >= HOUR * 2 - slack, "{facts:?}");
    assert!(facts.hold.is_some_and(|(left, why)| left >= HOUR - slack && why == Wait::Quota));
    let again = ask(&mut connect(), Call { knows: version, ..take(2) }).facts;
    assert!(again.sent.is_none() && again.hold.is_some(), "{again:?}");
}

fn a_silent_holder_loses_the_turn(connect: Connect) {
    let (mut store, start) = (connect(), Instant::now());
    assert_eq!(ask(&mut store, take(1)).standing, ALONE);
    let mut reply = ask(&mut store, take(2));
    wait_until(|| {
        reply = if reply.standing == ALONE { reply.clone() } else { ask(&mut store, take(2)) };
        reply.standing == ALONE
    });
    // The pause runs from the end of the lease.
    assert!(start.elapsed() >= LEASE + reply.facts.answered.unwrap());
}

fn robots_txt_is_kept_until_the_site_is_forgotten(connect: Connect) {
    let mut store = connect();
    let robots = |robots| Call { robots: Some(robots), ..leave(1) };
    let find = |origin: &str| {
        ask(&mut connect(), robots(Robots::Find(origin.into()))).robots.map(|found| found.0)
    };
    ask(&mut store, robots(Robots::Keep("http://a.test".into(), b"\xff rules"[..].into())));
    ask(&mut store, robots(Robots::Keep("https://a.test".into(), "".into())));
    ask(&mut store, take(1));
    assert_eq!(find("http://a.test").unwrap(), b"\xff rules"[..]);
    assert_eq!([find("https://a.test"), find("http://a.test:81")], [Some("".into()), None]);
    let names: Vec<_> = store.sites().unwrap().into_iter().map(|(name, _)| name).collect();
    assert_eq!(names, ["a.test"]);
    assert_eq!([store.forget("a.test"), store.forget("a.test")], [Ok(true), Ok(false)]);
    assert_eq!(find("http://a.test"), None);
}

fn there_is_never_a_second_holder(connect: Connect) {
    let is_held = &AtomicBool::new(false);
    thread::scope(|scope| {
        for caller in 0..4 {
            scope.spawn(move || {
                let mut store = connect();
                for _ in 0..10 {
                    wait_until(|| ask(&mut store, take(caller)).standing != Standing::Waiter);
                    assert!(!is_held.swap(true, SeqCst));
                    thread::sleep(Duration::from_millis(5));
                    is_held.store(false, SeqCst);
                    ask(&mut store, leave(caller));
                }
            });
        }
    });
}

//! A fixed set of generated worlds.

use std::collections::BTreeMap;
use std::process::Command;

use politeness::SiteBy;
use politeness_sim::{Fault, Seen, Trace, World, direct, net, sweep};

/// Worlds that never came to one of these would have stopped testing it.
const ENDINGS: &str = "200 Network,200 Cache,200 Revalidated,206 Network,blocked,cache_miss,cancelled,\
    connect,deadline,deferred,dns,http,incomplete,private_address,protocol,redirect,rejected,robots,\
    robots_unreachable,site_down,stopped,timeout,tls,too_large";

#[test]
fn the_promises_hold_on_the_network_and_every_fault_fires() {
    let sweep = sweep(0..500, World::generate, net::run);
    assert_eq!(sweep.failures, BTreeMap::new(), "cargo run -p politeness-sim -- --seed N");
    let unfired = Fault::ALL.iter().copied().filter(|fault| !sweep.fired.contains_key(fault));
    assert_eq!(
        Vec::from_iter(unfired),
        Vec::from_iter(Fault::of_sharing().chain(Fault::of_jobs()).chain(Fault::of_http2()))
    );
    assert_eq!(ENDINGS.split(',').find(|ending| !sweep.endings.contains_key(*ending)), None);
}

#[test]
fn the_promises_hold_for_the_door_alone() {
    let failures = sweep(500..1000, World::generate, direct::run).failures;
    assert_eq!(failures, BTreeMap::new(), "cargo run -p politeness-sim -- --seed N --direct");
}

#[test]
fn the_promises_hold_for_a_name_with_and_without_www() {
    let failures = sweep(0..300, World::twins, direct::run).failures;
    let command = "cargo run -p politeness-sim -- --seed N --direct --twins";
    assert_eq!(failures, BTreeMap::new(), "{command}");
}

#[test]
fn the_promises_hold_for_fetchers_that_share_a_store() {
    let sweep = sweep(0..150, World::crowd, net::run);
    assert_eq!(sweep.failures, BTreeMap::new(), "cargo run -p politeness-sim -- --seed N --shared");
    assert_eq!(Fault::of_sharing().find(|fault| !sweep.fired.contains_key(fault)), None);
}

#[test]
fn the_checkers_allow_what_is_rare_but_right() {
    let failures = [
        // A generous site widens its address's limit and is then never asked.
        sweep(12_089_283..12_089_284, World::generate, direct::run).failures,
        // A request with one try to connect joins a lookup that was already failing.
        sweep(12_034_032..12_034_033, World::generate, net::run).failures,
        // One process gets a page before it hears of another's Retry-After.
        sweep(12_005_110..12_005_111, World::crowd, net::run).failures,
    ];
    assert!(failures.iter().all(BTreeMap::is_empty), "{failures:?}");
}

#[test]
fn the_worlds_use_every_kind_of_limit_and_caller() {
    let worlds = Vec::from_iter((500..700).map(World::generate));
    assert!(worlds.iter().any(|world| {
        let config = &world.scripts[0].config;
        config.site_by == SiteBy::Domain
            && world.web.sites.keys().filter(|name| name.ends_with("a.test")).count() > 1
    }));
    let traces = Vec::from_iter(worlds.iter().map(|world| direct::run(world).trace));
    let occurs = |name: &str, test: fn(&Trace, &Seen) -> bool| {
        let has = |trace: &Trace| trace.events.iter().any(|(_, seen)| test(trace, seen));
        assert!(traces.iter().any(has), "no world has {name}");
    };
    occurs("a limiter", |_, seen| matches!(seen, Seen::Released(_)));
    occurs(
        "a frame's request",
        |_, seen| matches!(seen, Seen::Wanted(_, want) if want.askers.len() == 2),
    );
    occurs("a try that nobody reports", |_, seen| {
        seen.to_string().contains("has reported nothing")
    });
    occurs("a stop", |_, seen| *seen == Seen::Stopped);
    occurs("a close", |_, seen| *seen == Seen::Closed);
    occurs(
        "a next page",
        |_, seen| matches!(seen, Seen::Wanted(_, want) if want.follows.is_some()),
    );
    occurs("an error in the place of a page", |_, seen| {
        matches!(seen, Seen::Finished(..)) && seen.to_string().contains("in place of a page")
    });
    occurs("an adaptive pause", |trace, seen| {
        trace.terms.general.adaptive && matches!(seen, Seen::Written(..))
    });
    occurs("a try that counts apart", |trace, seen| {
        trace.terms.connect_tries.is_some() && matches!(seen, Seen::Unsent(_))
    });
    occurs("a spent max_requests", |_, seen| seen.to_string().contains("requests is spent"));
    occurs("a password from the callback", |_, seen| {
        matches!(seen, Seen::Written(..)) && seen.to_string().contains("user-asked")
    });
}

#[test]
fn a_seed_always_gives_the_same_trace() {
    for runner in [net::run, direct::run] {
        let run = |seed| runner(&World::generate(seed));
        for seed in 0..20 {
            assert!(run(seed) == run(seed), "seed {seed}");
        }
        assert!(run(0) != run(1));
    }
}

#[test]
fn the_command_prints_the_same_timeline_as_this_process_and_the_verdicts() {
    let command = Command::new(env!("CARGO_BIN_EXE_politeness-sim")).args(["--seed", "7"]).output();
    let output = command.unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{text}");
    assert!(text.contains(&net::run(&World::generate(7)).trace.to_string()));
    assert!(text.contains("\nIdentity kept, over ") && text.contains("who saw what"));
}

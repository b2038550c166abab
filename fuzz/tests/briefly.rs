//! Each target, briefly and from a fixed seed. `PROPTEST_CASES` makes the runs longer.

use std::cell::{Cell, RefCell};
use std::fs;

use politeness_fuzz::*;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};

fn check(inputs: impl Strategy<Value = Vec<u8>>, target: impl Fn(&[u8])) {
    let config =
        Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let config = Config { cases: config.cases * 4, ..config };
    let run = TestRunner::new(config).run(&inputs, |input| {
        target(&input);
        Ok(())
    });
    run.unwrap();
}

fn seeds(name: &str) -> Vec<Vec<u8>> {
    let folder = fs::read_dir(format!("{}/seeds/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let mut seeds: Vec<_> = folder.map(|file| fs::read(file.unwrap().path()).unwrap()).collect();
    seeds.sort();
    seeds
}

/// Runs `target` on its seeds, and on copies in which a few stretches are replaced.
fn check_seeds(name: &str, target: fn(&[u8]) -> bool) {
    let seeds = seeds(name);
    seeds.iter().for_each(|seed| _ = target(seed));
    let edits = vec((any::<Index>(), 0..4usize, vec(any::<u8>(), 0..3)), 1..4);
    let inputs = (select(seeds), edits).prop_map(|(mut input, edits)| {
        for (at, length, bytes) in edits {
            let at = at.index(input.len() + 1);
            input.splice(at..input.len().min(at + length), bytes);
        }
        input
    });
    let deep = Cell::new(0);
    check(inputs, |input| deep.set(deep.get() + u32::from(target(input))));
    assert!(deep.get() >= 50, "only {} inputs got all the way", deep.get());
}

#[test]
fn responses_read_the_same_however_they_are_split() {
    check_seeds("response", response);
}

#[test]
fn a_programs_requests_read_the_same_however_they_are_split() {
    check_seeds("requests", requests);
}

#[test]
fn no_frames_upset_the_fetcher() {
    let served = Cell::new(0);
    check(vec(any::<u8>(), 0..250), |input| served.set(served.get() + u32::from(http2(input))));
    assert!(served.get() >= 50, "only {} inputs got a page", served.get());
}

#[test]
fn any_robots_txt_gives_one_decision() {
    check_seeds("robots", robots);
}

#[test]
fn no_header_value_upsets_the_door() {
    check_seeds("headers", headers);
}

#[test]
fn any_document_gives_only_links_that_can_be_fetched() {
    check_seeds("documents", documents);
}

#[test]
fn any_sequence_of_events_keeps_the_promises() {
    seeds("events").iter().for_each(|seed| _ = events(seed));
    let reached = RefCell::new(Reached::new());
    check(vec(any::<u8>(), 0..3000), |input| reached.borrow_mut().extend(events(input)));
    let kinds = "network cache fresh revalidated http robots robots_unreachable dns connect tls timeout \
        protocol incomplete too_large rejected blocked deferred cache_miss private_address cancelled \
        stopped rules streamed resumed paused withdrawn misuse";
    let missed: Vec<_> =
        kinds.split(' ').filter(|kind| !reached.borrow().contains(*kind)).collect();
    assert_eq!(missed, [""; 0]);
}

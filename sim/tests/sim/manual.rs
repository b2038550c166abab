//! What the manual shows of a timeline.

use politeness_sim::check::Promise;
use politeness_sim::{World, net};

#[test]
fn the_seed_in_the_manual_has_the_lines_that_it_shows() {
    let (_, rest) = include_str!("../../../docs/promises.md").split_once("Seed 13 has").unwrap();
    let shown = rest.split("```").nth(1).unwrap().lines().skip(1);
    let timeline = net::run(&World::generate(13)).trace.to_string();
    assert_eq!(shown.filter(|line| timeline.contains(line)).count(), 4, "{timeline}");
}

#[test]
fn that_seed_gives_every_checker_but_that_of_jobs_something_to_examine() {
    let trace = net::run(&World::generate(13)).trace;
    let idle = Promise::ALL.into_iter().filter(|promise| promise.examined(&trace) == 0);
    assert_eq!(Vec::from_iter(idle), [Promise::Job]);
}

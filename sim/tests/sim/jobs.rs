//! Lists, paged APIs and crawls keep the Job promise through crashes, and its checker can fail.

use std::collections::BTreeMap;

use politeness_sim::check::Promise;
use politeness_sim::{Answered, Fault, JobStep, Record, Seen, Trace, World, direct, net, sweep};

use crate::catching::expect;

#[test]
fn the_promises_hold_for_jobs_on_the_network() {
    let failures = sweep(0..30, World::job, net::run).failures;
    assert_eq!(failures, BTreeMap::new(), "cargo run -p politeness-sim -- --seed N --job");
}

#[test]
fn the_promises_hold_for_jobs_through_the_door_alone_and_every_fault_fires() {
    let sweep = sweep(30..330, World::job, direct::run);
    let command = "cargo run -p politeness-sim -- --seed N --job --direct";
    assert_eq!(sweep.failures, BTreeMap::new(), "{command}");
    assert_eq!(Fault::of_jobs().find(|fault| !sweep.fired.contains_key(fault)), None);
}

/// The checker excuses a crawl that some site has put off, and takes a failure for a record.
#[test]
fn nearly_every_crawl_gets_all_its_pages_and_none_leaves_its_scope() {
    let is_whole = |seed: &u64| {
        let mut trace = direct::run(&World::crawl(*seed)).trace;
        for (_, seen) in &trace.events {
            let Seen::Written(_, message) = seen else { continue };
            assert_ne!(message.url.host_str(), Some("outside.test"), "seed {seed}");
        }
        let done = results(&mut trace).iter().filter(|record| record.has_page()).count();
        World::crawl(*seed).scripts[0].job.as_ref().is_some_and(|job| job.due.len() == done)
    };
    assert!((0..40).filter(is_whole).count() >= 32);
}

#[test]
fn a_crawl_leaves_a_trap_and_keeps_the_rest_through_crashes() {
    assert_eq!(sweep(0..12, World::maze, direct::run).failures, BTreeMap::new());
    let walked = (0..12).map(|seed| {
        let mut trace = direct::run(&World::maze(seed)).trace;
        results(&mut trace).iter().filter(|record| record.name.contains("corridor")).count()
    });
    let furthest = walked.max().unwrap();
    assert!((3..60).contains(&furthest), "{furthest}");
}

fn steps(trace: &mut Trace) -> impl DoubleEndedIterator<Item = &mut JobStep> {
    trace.events.iter_mut().filter_map(|(_, seen)| match seen {
        Seen::Job(step) if !matches!(**step, JobStep::Read { .. }) => Some(&mut **step),
        _ => None,
    })
}

fn results(trace: &mut Trace) -> &mut Vec<Record> {
    match steps(trace).next_back() {
        Some(JobStep::Ended { results, .. }) => results,
        other => panic!("{other:?}"),
    }
}

/// Spoils the trace of a job that has died at least once, and has then finished.
#[track_caller]
fn catches(words: &str, world: fn(u64) -> World, spoil: impl Fn(&mut Trace)) {
    let traces = (0..100).map(|seed| direct::run(&world(seed)).trace);
    let mut fit = traces.filter_map(|mut trace| {
        let has_died = steps(&mut trace).any(|step| *step == JobStep::Died);
        let last = steps(&mut trace).next_back();
        let has_finished = matches!(last, Some(JobStep::Ended { work_is_left: false, .. }));
        (has_died && has_finished && results(&mut trace).len() > 8).then_some(trace)
    });
    let mut trace = fit.next().unwrap();
    assert_eq!(Promise::Job.check(&trace), []);
    spoil(&mut trace);
    expect(Promise::Job, words, &trace);
}

#[test]
fn job_catches_a_page_that_is_called_done_and_not_stored() {
    catches("is not stored", World::list, |trace| {
        let is_save =
            |seen: &Seen| matches!(seen, Seen::Job(it) if matches!(**it, JobStep::Saved(_)));
        trace.events.retain(|(_, seen)| !is_save(seen));
    });
    catches("is not stored", World::crawl, |trace| {
        results(trace).iter_mut().flat_map(|record| &mut record.body).for_each(String::clear);
    });
}

#[test]
fn job_catches_a_second_record_and_a_lost_one() {
    catches("has two records", World::list, |trace| results(trace).extend_from_within(..1));
    catches("has lost its record", World::list, |trace| results(trace).clear());
    catches("is reported again", World::paged_list, |trace| {
        let all = results(trace).clone();
        for step in steps(trace) {
            if let JobStep::Began { results, .. } = step {
                results.clone_from(&all);
            }
        }
    });
}

#[test]
fn job_catches_a_post_that_a_later_request_repeats() {
    catches("which may have acted", World::list, |trace| {
        for (_, seen) in &mut trace.events {
            if let Seen::Wanted(_, want) = seen {
                want.url.set_path("/the-same");
            }
        }
    });
}

#[test]
fn job_catches_a_rest_that_is_not_finished() {
    for world in [World::list, World::paged_list, World::crawl] {
        catches("has no record", world, |trace| {
            let Some(JobStep::Began { due, .. }) = steps(trace).next().cloned() else { panic!() };
            let later = due.iter().find(|due| due.after.is_some()).unwrap_or(&due[0]);
            results(trace).retain(|record| record.name != later.name);
        });
    }
    catches("never came to its end", World::list, |trace| {
        *steps(trace).next_back().unwrap() = JobStep::Died;
    });
    catches("leaves work", World::list, |trace| {
        let results = results(trace).clone();
        *steps(trace).next_back().unwrap() = JobStep::Ended { work_is_left: true, results };
    });
    catches("was not asked for", World::crawl, |trace| {
        results(trace).iter_mut().for_each(|record| record.name += "?");
    });
}

/// The results as they were last read.
fn rows(trace: &mut Trace) -> &mut Vec<Answered> {
    let rows = trace.events.iter_mut().filter_map(|(_, seen)| match seen {
        Seen::Job(step) => {
            if let JobStep::Read { rows, .. } = &mut **step {
                Some(rows)
            } else {
                None
            }
        }
        _ => None,
    });
    rows.last().unwrap()
}

/// The checker excuses a row of which a page has failed.
#[test]
fn most_harvests_that_crash_get_all_their_items() {
    let (mut crashed, mut whole) = (0, 0);
    for world in (0..60).map(World::harvest) {
        let mut trace = direct::run(&world).trace;
        if steps(&mut trace).any(|step| *step == JobStep::Died) {
            crashed += 1;
            whole += u32::from(results(&mut trace).iter().all(|record| record.body.is_some()));
        }
    }
    assert!(crashed >= 15 && 2 * whole > crashed, "{whole} of {crashed}");
}

/// Only a short scroll can be at its end after one lost answer.
#[test]
fn a_scroll_has_all_its_items_or_fails() {
    let short = |seed| World::scrolls_of(seed, 1..=6);
    assert_eq!(sweep(0..150, short, direct::run).failures, BTreeMap::new());
    // The checker excuses a row of which a page has failed.
    let is_whole = |seed: &u64| {
        let mut trace = direct::run(&World::scrolls(*seed)).trace;
        results(&mut trace).iter().all(|record| record.body.is_some())
    };
    assert!((5..40).contains(&(0..40).filter(is_whole).count()));
}

#[test]
fn a_saved_file_stays_its_requests_when_the_list_is_edited() {
    assert_eq!(sweep(0..60, World::edited_list, direct::run).failures, BTreeMap::new());
    catches("but its file has", World::edited_list, |trace| {
        for step in steps(trace) {
            if let JobStep::Saved(record) | JobStep::Reported(record) = step {
                record.file = Some("one".into());
            }
        }
        results(trace).iter_mut().for_each(|record| record.file = Some("one".into()));
    });
}

#[test]
fn job_catches_rows_and_items_that_are_lost_or_doubled() {
    let catches =
        |words, spoil: fn(&mut Vec<Answered>)| catches(words, World::harvest, |it| spoil(rows(it)));
    catches("rows of", |rows| drop(rows.pop()));
    catches("lacks its own record", |rows| rows[0].id += "0");
    catches("twice or out of turn", |rows| rows[0].items.extend([0, 0]));
    catches("items of", |rows| rows.iter_mut().for_each(|row| row.items.clear()));
}

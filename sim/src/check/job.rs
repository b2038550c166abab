//! Job: across crashes, outages and full disks, what is called done is stored, each request has one
//! record, no POST is sent twice, and the same command finishes the rest.

use std::collections::{BTreeMap, BTreeSet};

use super::backoff::acts_once;
use super::index::Fetch;
use super::{At, Findings, Index};
use crate::trace::address;
use crate::{Answered, Asked, Due, End, JobStep, Record, Seen};

type Steps<'a> = [(At, &'a JobStep)];

pub fn check(index: &Index, findings: &mut Findings) {
    let steps = Vec::from_iter(index.events().filter_map(|(at, seen)| match seen {
        Seen::Job(step) => Some((at, &**step)),
        _ => None,
    }));
    let (readings, steps): (Vec<_>, Vec<_>) =
        steps.into_iter().partition(|(_, step)| matches!(step, JobStep::Read { .. }));
    findings.examined += steps.len();
    let runs = steps.chunk_by(|_, (_, step)| !matches!(step, JobStep::Began { .. }));
    let Some(last) = runs.clone().next_back() else { return };
    done_is_stored(index, &steps, findings);
    runs.for_each(|run| one_record_each(run, findings));
    readings.into_iter().for_each(|(at, step)| rows_follow_the_list(at, step, findings));
    nothing_acts_twice(index, findings);
    the_rest_is_finished(index, last, findings);
}

fn records(step: &JobStep) -> &[Record] {
    match step {
        JobStep::Began { results, .. } | JobStep::Ended { results, .. } => results,
        JobStep::Reported(record) => std::slice::from_ref(record),
        JobStep::Saved(_) | JobStep::Read { .. } | JobStep::Died => &[],
    }
}

fn done_is_stored(index: &Index, steps: &Steps, findings: &mut Findings) {
    let served = BTreeSet::from_iter(
        index.exchanges.iter().filter(|it| it.whole).filter_map(|it| Some(&it.reply?.body[..])),
    );
    let (mut saved, mut files) = (BTreeMap::new(), BTreeMap::new());
    for &(at, step) in steps {
        if let JobStep::Saved(Record { name, body, file, .. }) = step {
            saved.insert(name, body);
            files.insert(file, name);
        }
        for Record { name, body, file, .. } in records(step) {
            let Some(text) = body else { continue };
            let is_served = text.is_empty() || served.contains(text.as_bytes());
            if saved.get(name) != Some(&body) || !is_served {
                findings.add(at, format!("{name} is called done, but its page is not stored"));
            } else if let Some(other) = files.get(file).filter(|it| file.is_some() && **it != name)
            {
                findings.add(at, format!("{name} is called done, but its file has {other}"));
            }
        }
    }
}

/// A run may report again only what has failed, or what a crash has made the job forget.
fn one_record_each(run: &Steps, findings: &mut Findings) {
    let (mut settled, mut latest) = (BTreeSet::new(), BTreeMap::new());
    for &(at, step) in run {
        let mut names = BTreeSet::new();
        for record in records(step).iter().filter(|record| !names.insert(&record.name)) {
            findings.add(at, format!("{} has two records", record.name));
        }
        match step {
            JobStep::Began { results, .. } => {
                let done = results.iter().filter(|record| record.body.is_some());
                latest.extend(done.map(|record| (&record.name, record)));
                settled.extend(latest.keys().copied());
            }
            JobStep::Reported(record) => {
                if !settled.insert(&record.name) {
                    findings.add(at, format!("{} is reported again", record.name));
                }
                latest.insert(&record.name, record);
            }
            JobStep::Ended { results, .. } => {
                for lost in latest.values().filter(|record| !results.contains(record)) {
                    findings.add(at, format!("{} has lost its record", lost.name));
                }
            }
            JobStep::Saved(_) | JobStep::Read { .. } | JobStep::Died => {}
        }
    }
}

/// Whenever they are read, the results have the list's rows in its order, and no item twice or out
/// of turn. In the end each row has a record, and all its items unless one of its pages has failed.
/// Only a scroll may skip items, and then it must fail.
fn rows_follow_the_list(at: At, step: &JobStep, findings: &mut Findings) {
    let JobStep::Read { lines, rows, is_finished } = step else { return };
    if rows.len() > lines.len() || *is_finished && rows.len() < lines.len() {
        findings.add(at, format!("the results have {} rows of {}", rows.len(), lines.len()));
    }
    let mut met = BTreeSet::new();
    for (Asked { id: line, items: count, scrolls }, Answered { id, records, items }) in
        lines.iter().zip(rows)
    {
        let is_own = |record: &Record| record.name.starts_with(&format!("{id} "));
        let count = if met.insert(line) { *count } else { 0 };
        let is_whole = *is_finished && records.iter().all(|record| record.body.is_some());
        let end = if *scrolls { count } else { count.min(items.len() as u32) };
        let in_turn = items.is_sorted_by(|a, b| a < b) && items.iter().all(|item| *item < end);
        if id != line || !records.iter().all(is_own) || *is_finished && records.is_empty() {
            findings.add(at, format!("the row of {line} lacks its own record"));
        } else if !in_turn {
            findings.add(at, format!("{id} has items twice or out of turn: {items:?}"));
        } else if is_whole && items.len() < count as usize {
            findings.add(at, format!("{id} has {} items of {count}", items.len()));
        }
    }
}

/// Within one job, requests that are not safe to repeat are told apart by their URLs.
fn nothing_acts_twice(index: &Index, findings: &mut Findings) {
    let mut alike = BTreeMap::<_, Vec<&Fetch>>::new();
    for fetch in index.fetches.values().filter(|fetch| !fetch.want.repeatable) {
        alike.entry(address(&fetch.want.url)).or_default().push(fetch);
    }
    for fetches in alike.values() {
        let mut exchanges = Vec::from_iter(fetches.iter().flat_map(|it| index.exchanges_of(it)));
        exchanges.sort_by_key(|exchange| exchange.written);
        acts_once(fetches[0], &exchanges, findings);
    }
}

/// The last run is one that nothing has stopped. Only a site that is still out of reach excuses it.
fn the_rest_is_finished(index: &Index, run: &Steps, findings: &mut Findings) {
    let [(began, JobStep::Began { due, .. }), .., (at, JobStep::Ended { work_is_left, results })] =
        *run
    else {
        return findings.add(run[0].0, "the last run never came to its end".into());
    };
    let is_hindered = index.fetches.values().flat_map(|fetch| &fetch.ends).any(|(at, end)| {
        let hindrances = ["deferred", "site_down"];
        *at > began && matches!(end, End::Failure { kind, .. } if hindrances.contains(&&**kind))
    });
    if *work_is_left && !is_hindered {
        findings.add(at, "the last run leaves work, with nothing in its way".into());
    }
    let record = |name: &str| results.iter().find(|record| record.name == name);
    let is_done = |name: &str| record(name).is_some_and(|record| record.body.is_some());
    for Due { name, after } in due {
        let is_due = after.as_deref().is_none_or(|after| is_done(after) && !work_is_left);
        if is_due && record(name).is_none() {
            findings.add(at, format!("{name} has no record"));
        }
    }
    for Record { name, .. } in results.iter().filter(|record| record.has_page()) {
        if !due.iter().any(|due| due.name == *name) {
            findings.add(at, format!("{name} is done, but was not asked for"));
        }
    }
}

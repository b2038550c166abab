//! The count of how requests ended, and the closing summary.

use std::collections::BTreeMap;
use std::time::Duration;

use politeness::crawl::Change;
use politeness::run::{self, Label, Left, Tally};
use politeness::{Failure, FailureKind, Response, Source, log};

use crate::command::advice;
use crate::command::console::{counted, size};
use crate::command::exit::Exit;
use crate::command::progress::Counts;
use crate::command::secrets;

#[derive(Debug, Default)]
pub struct Summary {
    /// Whether the requests are another program's.
    is_programs: bool,
    succeeded: u64,
    cached: u64,
    bytes: u64,
    /// How many have been printed, if any page has come with its array.
    pub items: Option<u64>,
    /// Keyed by status too, since a 404 and a 403 call for different remedies.
    failed: BTreeMap<(FailureKind, Option<u16>), Group>,
}

#[derive(Debug)]
struct Group {
    count: u64,
    first: String,
}

impl Summary {
    pub fn of_program() -> Self {
        Self { is_programs: true, ..Self::default() }
    }

    pub fn success(&mut self, response: &Response) {
        self.succeeded += 1;
        self.cached += u64::from(response.source != Source::Network);
        self.bytes += response.length;
    }

    pub fn failure(&mut self, label: &Label, failure: &Failure) {
        let status = failure.status().filter(|_| failure.kind == FailureKind::Http);
        let group = self.failed.entry((failure.kind, status.map(u16::from)));
        let advise =
            if self.is_programs { advice::for_programs_failure } else { advice::for_failure };
        let first = || with_advice(label, failure, advise(failure));
        group.or_insert_with(|| Group { count: 0, first: first() }).count += 1;
    }

    /// What has ended so far.
    pub fn counts(&self) -> Counts {
        let failed = self.failed.values().map(|group| group.count).sum();
        Counts { done: self.succeeded, failed, bytes: self.bytes, ..Counts::default() }
    }

    pub fn exit(&self, left: Left, run: &run::Summary) -> Exit {
        if left != Left::default() || run.put_off > 0 {
            Exit::WorkLeft
        } else if self.failed.is_empty() && run.job.is_none_or(|job| job.failed + job.waiting == 0)
        {
            Exit::Success
        } else {
            Exit::Failures
        }
    }

    /// The totals, and a line for each kind of failure.
    pub fn lines(&self, sent: u64, elapsed: Duration, repeats: u64) -> Vec<String> {
        let failed = self.counts().failed;
        let cached = match self.cached {
            0 => String::new(),
            count => format!(" ({count} from the cache)"),
        };
        let items = self.items.map(|count| counted(count, "item") + "; ").unwrap_or_default();
        let totals = format!(
            "{items}{} ok{cached}, {failed} failed; {} sent, {} in {:.1} s",
            self.succeeded,
            counted(sent, "request"),
            size(self.bytes),
            elapsed.as_secs_f64(),
        );
        let groups = self.failed.iter().map(|((kind, _), Group { count, first })| {
            format!("  {count} {kind}{} {first}", if *count == 1 { ":" } else { ", such as" })
        });
        let repeats = (repeats > 0).then(|| {
            let lines = counted(repeats, "repeated line");
            format!("{lines} not fetched again: lines that ask for the same share one answer")
        });
        [totals].into_iter().chain(groups).chain(repeats).collect()
    }
}

/// How many pages have had each kind of change.
#[derive(Default)]
pub struct Changes(BTreeMap<Change, u64>);

impl Changes {
    pub fn count(&mut self, change: Option<Change>) {
        if let Some(change) = change {
            *self.0.entry(change).or_default() += 1;
        }
    }

    /// The line for the closing summary, if anything was compared.
    pub fn line(&self) -> Option<String> {
        let counts =
            self.0.iter().map(|(change, count)| format!("{count} {change:?}").to_lowercase());
        (!self.0.is_empty()).then(|| Vec::from_iter(counts).join(", "))
    }
}

/// How the whole job stands, if there is one.
pub fn job_lines(run: &run::Summary) -> Vec<String> {
    let Some(Tally { done, failed, .. }) = run.job else { return Vec::new() };
    let remedy = if failed > 0 { "; --retry-failed tries the failures again" } else { "" };
    let mut lines = vec![format!("the job so far: {done} done, {failed} failed{remedy}")];
    if run.may_pass > 0 {
        let failed = counted(run.may_pass, "request");
        lines.push(format!(
            "{failed} failed for a reason that may pass; the same command tries again"
        ));
    }
    if run.put_off > 0 {
        let when =
            run.first_retry.map_or("later".into(), |at| format!("after {}", log::timestamp(at)));
        let left = counted(run.put_off, "request");
        lines.push(format!("{left} left to wait; run the same command {when}"));
    }
    lines
}

pub fn stop_message(cause: &str, Left { count, or_more }: Left, in_job: bool) -> String {
    let unread = if or_more { " and the rest of the input" } else { "" };
    let count = counted(count, "request");
    // An earlier run may have done some of the lines that this one did not get to.
    let (most, next) = if in_job { ("up to ", "; the same command goes on") } else { ("", "") };
    format!("stopped {cause}, with {most}{count}{unread} left{next}")
}

/// A failure in one line, without the URL's secrets.
pub fn describe(label: &Label, failure: &Failure) -> String {
    with_advice(label, failure, advice::for_failure(failure))
}

fn with_advice(label: &Label, failure: &Failure, advice: Option<&str>) -> String {
    let advice = advice.map(|advice| format!("; {advice}")).unwrap_or_default();
    let failure = secrets::rules().text(&failure.message);
    match label.url.as_str() {
        "" => format!("{failure}{advice}"),
        url => format!("{:.200}: {failure}{advice}", secrets::rules().text(url).as_str()),
    }
}

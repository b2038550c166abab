//! Findings as text and as CSV.

use std::fmt::Write as _;
use std::time::Duration;

use super::findings::{Findings, Kind, Latency, Site};
use super::particulars::{ChangedPage, FailedRequest, Incident, Particulars};
use super::study::NO_SITE;
use crate::command::console::{counted, escaped, size, span, table};
use crate::formats::results;

const MOST_SITES: usize = 30;

pub const COLUMNS: [&str; 9] =
    ["Site", "Ok", "Failed", "Retries", "Median", "95%", "Shortest gap", "Pause", "Failures"];

pub fn millis(time: impl Into<u64>) -> String {
    span(Duration::from_millis(time.into()))
}

/// A gap is compared with its pause, so neither is rounded.
fn exact(millis: u64) -> String {
    format!("{}.{:03} s", millis / 1000, millis % 1000)
}

fn failures(site: &Site) -> String {
    let kinds = site.outcomes.failures.iter().map(|(kind, count)| format!("{kind}: {count}"));
    Vec::from_iter(kinds).join(", ")
}

/// A site's figures under [`COLUMNS`].
pub fn row(site: &Site) -> [String; 9] {
    let known = |text: Option<String>| text.unwrap_or_else(|| "-".into());
    [
        site.site.clone(),
        site.outcomes.ok.to_string(),
        site.outcomes.failed.to_string(),
        site.outcomes.retries.to_string(),
        known(site.latency_ms.map(|latency| millis(latency.median))),
        known(site.latency_ms.map(|latency| millis(latency.p95))),
        known(site.shortest_gap_ms.map(exact)),
        known(site.pause_ms.map(exact)),
        failures(site),
    ]
}

/// A kind of failure, its count and an example.
pub fn kind_row(kind: &Kind) -> [String; 3] {
    [kind.kind.clone(), kind.count.to_string(), kind.example.clone()]
}

/// The whole run in a few sentences.
pub fn summary(findings: &Findings) -> Vec<String> {
    let Findings { total, sent, sites, period, .. } = findings;
    let cached = (total.cached > 0).then(|| format!(" ({} from the cache)", total.cached));
    let sent = sent.map(|sent| format!("{} sent, ", counted(sent, "request")));
    let mut lines = vec![format!(
        "{} ok{}, {} failed, on {}; {}{} retried, {}.",
        total.ok,
        cached.unwrap_or_default(),
        total.failed,
        counted(sites.iter().filter(|it| it.site != NO_SITE).count() as u64, "site"),
        sent.unwrap_or_default(),
        total.retries,
        size(total.bytes),
    )];
    let left = match (findings.left, findings.more_left) {
        (0, false) => None,
        (0, true) => Some("its latest run has not come to the end".into()),
        (count, false) => Some(format!("it has {} left", counted(count, "request"))),
        (count, true) => Some(format!("it has at least {} left", counted(count, "request"))),
    };
    lines.extend(left.map(|left| format!("The job is not finished: {left}.")));
    let length = millis(period.1.abs_diff(period.0));
    lines.extend(findings.started.iter().map(|start| format!("From {start}, for {length}.")));
    lines.extend(findings.latency_ms.map(|Latency { median, p95, max }| {
        let [median, p95, max] = [median, p95, max].map(millis);
        format!("Latency: median {median}, 95% within {p95}, longest {max}.")
    }));
    lines.push(match (findings.sent, sites.iter().map(|site| site.too_soon).sum()) {
        (_, count @ 1..) => format!(
            "{} came before the pause was over, as when runs do not share turns or a clock is set.",
            counted(count, "request")
        ),
        (None, _) => {
            "Add the run's --log file for true gaps and latency, 429s, 503s and outages.".into()
        }
        (Some(_), _) => "No request was sent before its pause was over.".into(),
    });
    let Particulars { slowed, changes, .. } = &findings.particulars;
    if let Some((most, _)) = slowed.iter().max_by_key(|(_, it)| it.answers) {
        let [answers, recovered] =
            slowed.values().fold([0; 2], |[all, good], it| [all + it.answers, good + it.recovered]);
        lines.push(format!(
            "{} said 429 or 503, most from {}; {recovered} had a good answer later.",
            counted(answers, "answer"),
            escaped(most)
        ));
    }
    if !changes.is_empty() {
        let counts = changes.iter().map(|(change, count)| format!("{count} {}", escaped(change)));
        lines.push(format!("Since the run before: {}.", Vec::from_iter(counts).join(", ")));
    }
    lines
}

/// What is named one by one: a title, and the lines under it.
pub fn lists(findings: &Findings) -> [(&'static str, Vec<String>); 3] {
    let Particulars { incidents, changed_pages, failed_requests, .. } = &findings.particulars;
    let incident = |it: &Incident| match &it.time {
        Some(time) => format!("{time}  {}", it.message),
        None => it.message.clone(),
    };
    let change = |it: &ChangedPage| match (it.lines_added, it.lines_removed) {
        (0, 0) => format!("{:7}  {}", it.change, it.url),
        (added, removed) => format!("{:7}  {}  +{added} -{removed}", it.change, it.url),
    };
    let failure = |it: &FailedRequest| {
        let id = it.id.as_ref().map(|id| format!("id {id}: ")).unwrap_or_default();
        let place = match &it.referrer {
            Some(page) => format!("{}, linked from {page}: ", it.url),
            None if it.url.is_empty() => String::new(),
            None => format!("{}: ", it.url),
        };
        format!("{id}{place}{} ({})", it.message, it.kind)
    };
    [
        ("Bans, outages and warnings", incidents.iter().map(incident).collect()),
        ("Changes", changed_pages.iter().map(change).collect()),
        ("Failed requests", failed_requests.iter().map(failure).collect()),
    ]
}

pub fn text(findings: &Findings) -> String {
    let mut text = summary(findings).join("\n") + "\n";
    if !findings.kinds.is_empty() {
        let _ = write!(
            text,
            "\n{}",
            table(["FAILURE", "COUNT", "SUCH AS"], findings.kinds.iter().map(kind_row))
        );
    }
    if !findings.sites.is_empty() {
        let head = COLUMNS.map(str::to_uppercase);
        let rows = findings.sites.iter().take(MOST_SITES).map(row);
        let _ = write!(text, "\n{}", table(head.each_ref().map(String::as_str), rows));
    }
    if let Some(more @ 1..) = findings.sites.len().checked_sub(MOST_SITES) {
        let _ = writeln!(text, "and {}; --format csv has all", counted(more as u64, "more site"));
    }
    for (title, lines) in lists(findings).into_iter().filter(|(_, lines)| !lines.is_empty()) {
        let _ = writeln!(text, "\n{}", title.to_uppercase());
        text.extend(lines.iter().map(|line| format!("{}\n", escaped(line))));
    }
    text
}

pub fn csv(findings: &Findings) -> csv::Result<Vec<u8>> {
    let mut file = Vec::new();
    let mut out = csv::Writer::from_writer(&mut file);
    let head = "site ok cached failed retries bytes median_ms p95_ms max_ms shortest_gap_ms \
                pause_ms too_soon failures";
    out.write_record(head.split(' '))?;
    for site in &findings.sites {
        let (outcomes, latency) = (&site.outcomes, site.latency_ms);
        out.serialize((
            inert(&site.site),
            [outcomes.ok, outcomes.cached, outcomes.failed, outcomes.retries, outcomes.bytes],
            [latency.map(|of| of.median), latency.map(|of| of.p95), latency.map(|of| of.max)],
            [site.shortest_gap_ms, site.pause_ms, Some(site.too_soon)],
            inert(&failures(site)),
        ))?;
    }
    out.flush()?;
    drop(out);
    Ok(file)
}

/// `text`, such that no spreadsheet takes any of it for a formula, even one that splits at `;`.
fn inert(text: &str) -> String {
    let inert = |part: &str| {
        // Such a sheet takes the quotes at the start of a cell for its own.
        let start = part.trim_start_matches([' ', '"']);
        if results::inert(start) == start { part.to_owned() } else { format!("'{part}") }
    };
    Vec::from_iter(escaped(text).to_string().split(';').map(inert)).join(";")
}

//! The figures of a report, as `--format json` prints them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use politeness::Wait;
use serde::Serialize;

use super::particulars::Particulars;

#[derive(Serialize)]
pub struct Findings {
    #[serde(flatten)]
    pub total: Outcomes,
    /// The requests of a job that have no record yet.
    pub left: u64,
    /// Whether it may have more of them, which it has not counted.
    pub more_left: bool,
    /// Tries on the wire, robots.txt included. Only a log tells.
    pub sent: Option<u64>,
    pub started: Option<String>,
    pub seconds: f64,
    pub latency_ms: Option<Latency>,
    /// The commonest first.
    pub kinds: Vec<Kind>,
    /// Those with most failures first, then the busiest.
    pub sites: Vec<Site>,
    #[serde(flatten)]
    pub particulars: Particulars,
    /// From the first start to the last end, in milliseconds since 1970.
    #[serde(skip)]
    pub period: (i64, i64),
}

#[derive(Default, Serialize)]
pub struct Outcomes {
    pub ok: u64,
    /// Those of `ok` whose bodies came from the cache.
    pub cached: u64,
    pub failed: u64,
    /// By kind.
    pub failures: BTreeMap<String, u64>,
    pub retries: u64,
    pub bytes: u64,
}

#[derive(Serialize)]
pub struct Kind {
    pub kind: String,
    pub count: u64,
    pub example: String,
}

#[derive(Serialize)]
pub struct Site {
    pub site: String,
    #[serde(flatten)]
    pub outcomes: Outcomes,
    pub latency_ms: Option<Latency>,
    pub shortest_gap_ms: Option<u64>,
    /// The pause that was in force for that gap.
    pub pause_ms: Option<u64>,
    /// How many gaps were shorter than their pauses.
    pub too_soon: u64,
    /// In order of time.
    #[serde(skip)]
    pub spans: Vec<Span>,
    /// The start, end and cause of each long wait.
    #[serde(skip)]
    pub waits: Vec<(i64, i64, Wait)>,
}

/// A try, or all the tries of a record. Times are in milliseconds.
#[derive(Clone, Copy)]
pub struct Span {
    pub start: i64,
    pub elapsed: u32,
    pub pause: u32,
    /// 0 if there was no answer.
    pub status: u16,
    pub failed: bool,
    pub sent: bool,
    /// Whether `elapsed` is the time of an answer.
    pub timed: bool,
}

#[derive(Clone, Copy, Serialize)]
pub struct Latency {
    pub median: u32,
    pub p95: u32,
    pub max: u32,
}

impl Span {
    pub fn end(&self) -> i64 {
        self.start + i64::from(self.elapsed)
    }
}

impl Latency {
    fn of<'a>(spans: impl Iterator<Item = &'a Span>) -> Option<Self> {
        let mut times = Vec::from_iter(spans.filter(|span| span.timed).map(|span| span.elapsed));
        times.sort_unstable();
        let rank = |percent: usize| times[(times.len() * percent).div_ceil(100) - 1];
        times.last().map(|&max| Self { median: rank(50), p95: rank(95), max })
    }
}

impl Site {
    pub fn new(
        site: String,
        outcomes: Outcomes,
        mut spans: Vec<Span>,
        waits: Vec<(i64, i64, Wait)>,
    ) -> Self {
        spans.sort_by_key(|span| span.start);
        let sent = spans.iter().filter(|span| span.sent);
        let gaps = (sent.clone().zip(sent.skip(1)))
            .map(|(one, next)| (next.start.abs_diff(one.start), u64::from(next.pause)));
        let (shortest_gap_ms, pause_ms) = gaps.clone().min().unzip();
        let too_soon = gaps.filter(|(gap, pause)| gap < pause).count() as u64;
        let latency_ms = Latency::of(spans.iter());
        Self { site, outcomes, latency_ms, shortest_gap_ms, pause_ms, too_soon, spans, waits }
    }
}

impl Findings {
    pub fn new(
        mut sites: Vec<Site>,
        mut kinds: Vec<Kind>,
        particulars: Particulars,
        has_tries: bool,
    ) -> Self {
        let rank = |site: &Site| Reverse((site.too_soon, site.outcomes.failed, site.outcomes.ok));
        sites.sort_unstable_by(|a, b| (rank(a), &a.site).cmp(&(rank(b), &b.site)));
        kinds.sort_by_key(|kind| Reverse(kind.count));
        let mut total = Outcomes {
            failures: kinds.iter().map(|kind| (kind.kind.clone(), kind.count)).collect(),
            ..Outcomes::default()
        };
        for Site { outcomes, .. } in &sites {
            total.ok += outcomes.ok;
            total.cached += outcomes.cached;
            total.failed += outcomes.failed;
            total.retries += outcomes.retries;
            total.bytes = total.bytes.saturating_add(outcomes.bytes);
        }
        let spans = sites.iter().flat_map(|site| &site.spans);
        let first = spans.clone().map(|span| span.start).min();
        let period = first.zip(spans.clone().map(Span::end).max()).unwrap_or_default();
        let started = first.and_then(|first| jiff::Timestamp::from_millisecond(first).ok());
        Self {
            total,
            left: 0,
            more_left: false,
            sent: has_tries.then(|| spans.clone().filter(|span| span.sent).count() as u64),
            started: started.map(|time| format!("{time:.3}")),
            seconds: (period.1 - period.0) as f64 / 1000.0,
            latency_ms: Latency::of(spans),
            kinds,
            sites,
            particulars,
            period,
        }
    }
}

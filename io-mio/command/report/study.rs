//! Gathers lines by site. Records know best how requests ended, and the log what was sent when.

use std::collections::BTreeMap;

use foldhash::HashMap;
use politeness::{Source, Wait};

use super::findings::{Findings, Kind, Outcomes, Site, Span};
use super::particulars::Collector;
use super::read::{Event, Line};
use crate::command::input::{self, Sites};
use crate::command::secrets;

/// Stands for the site of a request that has none.
pub const NO_SITE: &str = "(invalid)";

#[derive(Default)]
pub struct Study {
    records: Account,
    log: Account,
    names: Sites,
    particulars: Collector,
}

/// What one kind of line tells.
#[derive(Default)]
struct Account {
    sites: HashMap<String, Gathered>,
    kinds: BTreeMap<String, Kind>,
}

#[derive(Default)]
struct Gathered {
    outcomes: Outcomes,
    spans: Vec<Span>,
    waits: Vec<(i64, i64, Wait)>,
}

impl Study {
    pub fn add(&mut self, line: &Line<'_>) {
        let account = match line.event {
            None => &mut self.records,
            Some(Event::Warning) => return self.particulars.add_warning(line),
            Some(_) => &mut self.log,
        };
        let url = input::Line { text: &line.url, ..Default::default() };
        let mut add = |site: &str| {
            account.add(site, line);
            self.particulars.add(site, line);
        };
        match &line.site {
            Some(site) => add(site),
            None => self.names.with_site(&url, &mut add).unwrap_or_else(|| add(NO_SITE)),
        }
    }

    pub fn findings(self) -> Findings {
        let Self { records, mut log, particulars, .. } = self;
        let has_tries = log.sites.values().any(|site| !site.spans.is_empty());
        let mut main = if records.sites.is_empty() { std::mem::take(&mut log) } else { records };
        if has_tries && !log.sites.is_empty() {
            main.sites.values_mut().for_each(|site| site.spans = Vec::new());
            for (name, Gathered { spans, waits, .. }) in log.sites {
                let site = main.sites.entry(name).or_default();
                (site.spans, site.waits) = (spans, waits);
            }
        }
        let sites = (main.sites.into_iter())
            .map(|(name, site)| Site::new(name, site.outcomes, site.spans, site.waits));
        Findings::new(
            sites.collect(),
            main.kinds.into_values().collect(),
            particulars.finish(),
            has_tries,
        )
    }
}

impl Account {
    fn add(&mut self, name: &str, line: &Line<'_>) {
        let site = match self.sites.get_mut(name) {
            Some(site) => site,
            None => self.sites.entry(name.to_owned()).or_default(),
        };
        let outcomes = &mut site.outcomes;
        if line.is_success() {
            outcomes.ok += 1;
            outcomes.bytes = outcomes.bytes.saturating_add(line.bytes);
            let cached = line.source.is_some_and(|source| source != Source::Network);
            let logged = line.event.is_some() && matches!(line.status, None | Some(304));
            outcomes.cached += u64::from(cached || logged);
        }
        if let Some(failure) = line.last_failure() {
            let kind = failure.kind_with_status();
            outcomes.failed += 1;
            *outcomes.failures.entry(kind.clone()).or_default() += 1;
            let first = |kind: &String| {
                let (url, message) =
                    (secrets::rules().text(line.asked()), secrets::rules().text(&failure.message));
                let example = format!("{:.200}: {:.200}", url.as_str(), message.as_str());
                Kind { kind: kind.clone(), count: 0, example }
            };
            self.kinds.entry(kind).or_insert_with_key(first).count += 1;
        }
        match (line.event, line.millis()) {
            (Some(Event::Rejected), _) => outcomes.ok = outcomes.ok.saturating_sub(1),
            (Some(Event::Wait), Some(start)) => site.waits.extend(
                line.reason
                    .map(|reason| (start, start + i64::from(short(line.elapsed_ms)), reason)),
            ),
            (Some(Event::Try), Some(start)) => {
                // The hops of a retry share its number.
                let is_hop = matches!(line.status, Some(301..=303 | 307 | 308));
                outcomes.retries += u64::from(line.tries > 1 && !is_hop && !line.robots_txt);
                site.spans.push(span(line, start));
            }
            (None, Some(start)) if line.tries > 0 => {
                outcomes.retries += u64::from(line.tries - 1);
                site.spans.push(span(line, start));
            }
            _ => {}
        }
    }
}

fn short(millis: u64) -> u32 {
    millis.try_into().unwrap_or(u32::MAX)
}

fn span(line: &Line<'_>, start: i64) -> Span {
    let status = line.status.unwrap_or_default();
    // Having no robots.txt is no failure.
    let is_error = status >= 500 || status == 429 || (status >= 400 && !line.robots_txt);
    Span {
        start,
        elapsed: short(line.elapsed_ms),
        pause: short(line.pause_ms.unwrap_or_default()),
        status,
        failed: line.failure.is_some() || (line.event.is_some() && is_error),
        sent: line.sent != Some(false),
        // A record's time includes the waits between its tries, and for a refusal to be explained.
        timed: status != 0 && (line.event.is_some() || line.tries == 1 && line.is_success()),
    }
}

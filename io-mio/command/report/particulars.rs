//! What a report names one by one: failures, changes, the answers that slowed us down, and incidents.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use serde::Serialize;
use serde_json::value::RawValue;

use super::read::{Event, Line};
use crate::command::console::counted;
use crate::command::secrets;

/// The kinds of failure that are about a whole site.
const OF_A_SITE: [&str; 3] = ["blocked", "login", "site_down"];

#[derive(Default, Serialize)]
pub struct Particulars {
    pub failed_requests: Vec<FailedRequest>,
    /// Bans, outages and other warnings.
    pub incidents: Vec<Incident>,
    /// By site. Only a log tells.
    pub slowed: BTreeMap<String, Slowed>,
    /// How many records have each `change`.
    pub changes: BTreeMap<String, u64>,
    /// Those of them that are news to a reader.
    pub changed_pages: Vec<ChangedPage>,
}

#[derive(Serialize)]
pub struct FailedRequest {
    pub id: Option<Box<RawValue>>,
    pub url: String,
    pub referrer: Option<String>,
    pub kind: String,
    pub message: String,
    #[serde(skip)]
    site: String,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Incident {
    /// When the log tells of it.
    pub time: Option<String>,
    pub message: String,
}

/// A site's answers of 429 or 503.
#[derive(Default, Serialize)]
pub struct Slowed {
    pub answers: u64,
    /// Those whose URL gave a good answer later.
    pub recovered: u64,
}

#[derive(Serialize)]
pub struct ChangedPage {
    pub change: String,
    pub url: String,
    pub lines_added: usize,
    pub lines_removed: usize,
}

#[derive(Default)]
pub struct Collector {
    found: Particulars,
    /// The failures that the log tells of, which count only if there are no records.
    logged: Vec<FailedRequest>,
    has_records: bool,
    /// The answers of 429 or 503 to each URL, since its last good one.
    unrecovered: HashMap<String, u64>,
    warnings: BTreeSet<Incident>,
}

/// A report is passed around, so it keeps no secret, though its records do.
fn shown(text: &str) -> String {
    secrets::rules().text(text).as_str().to_owned()
}

impl Collector {
    pub fn add_warning(&mut self, line: &Line<'_>) {
        let time = line.time.map(str::to_owned);
        self.warnings.insert(Incident { time, message: shown(&line.message) });
    }

    pub fn add(&mut self, site: &str, line: &Line<'_>) {
        self.has_records |= line.event.is_none();
        if let Some(failure) = line.last_failure() {
            let failed = FailedRequest {
                id: line.id.map(ToOwned::to_owned),
                url: shown(line.asked()),
                referrer: line.referrer.as_deref().map(shown),
                kind: failure.kind_with_status(),
                message: shown(&failure.message),
                site: site.to_owned(),
            };
            match line.event {
                None => self.found.failed_requests.push(failed),
                Some(_) => self.logged.push(failed),
            }
        }
        if let Some(change) = line.change {
            self.add_change(change, line);
        }
        if line.event == Some(Event::Try) {
            self.add_try(site, line);
        }
    }

    fn add_change(&mut self, change: &str, line: &Line<'_>) {
        *self.found.changes.entry(change.to_owned()).or_default() += 1;
        if matches!(change, "new" | "changed" | "gone") {
            let count = |sign| line.diff.lines().filter(|it| it.starts_with(sign)).count();
            self.found.changed_pages.push(ChangedPage {
                change: change.to_owned(),
                url: shown(&line.url),
                lines_added: count('+'),
                lines_removed: count('-'),
            });
        }
    }

    fn add_try(&mut self, site: &str, line: &Line<'_>) {
        match line.status {
            Some(429 | 503) => {
                self.found.slowed.entry(site.to_owned()).or_default().answers += 1;
                *self.unrecovered.entry(line.url.to_string()).or_default() += 1;
            }
            Some(status)
                if line.failure.is_none() && (status < 400 || line.robots_txt && status < 500) =>
            {
                if let Some(answers) = self.unrecovered.remove(&*line.url) {
                    self.found.slowed.entry(site.to_owned()).or_default().recovered += answers;
                }
            }
            _ => {}
        }
    }

    pub fn finish(self) -> Particulars {
        let Self { mut found, logged, has_records, warnings, .. } = self;
        if !has_records {
            found.failed_requests = logged;
        }
        found.changed_pages.sort_by(|a, b| (&a.change, &a.url).cmp(&(&b.change, &b.url)));
        found.incidents.extend(warnings);
        let mut troubled = BTreeMap::<_, u64>::new();
        for failed in found.failed_requests.iter().filter(|it| OF_A_SITE.contains(&&*it.kind)) {
            *troubled.entry((&failed.site, &failed.kind)).or_default() += 1;
        }
        found.incidents.extend(troubled.into_iter().map(|((site, kind), count)| Incident {
            time: None,
            message: format!("{site}: {} failed as {kind}", counted(count, "request")),
        }));
        found
    }
}

//! `--failed`: a list of the requests to make again, and of none that would differ from the first.

use std::collections::BTreeMap;
use std::path::PathBuf;

use foldhash::HashMap;
use politeness::run::Id;
use politeness::{lacks_secret, parse_url};
use serde_json::Value;

use super::read::Line;
use crate::command::console::{self, counted};
use crate::command::exit::{Exit, Fatal};
use crate::command::input::{self, Input, InputArgs, Requests, Wanted};
use crate::command::list::with_scheme;
use crate::command::options::Options;
use crate::command::secrets;

/// The requests whose last word is a failure, as records tell it and as the log does.
#[derive(Default)]
pub struct Failed {
    records: Option<ByUrl>,
    log: ByUrl,
    count: u64,
}

type ByUrl = HashMap<String, Vec<Failure>>;

struct Failure {
    order: u64,
    /// As JSON.
    id: Option<String>,
    method: String,
    has_extras: bool,
    bar: Option<Bar>,
}

/// Why a request is left out.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Bar {
    Acted,
    Invalid,
    Private,
    Redacted,
    NotBare,
    NotListed,
}

impl Bar {
    fn explain(self) -> &'static str {
        match self {
            Self::Acted => "may have acted already; look at the server before sending them again",
            Self::Invalid => "cannot be sent as they are; mend their lines",
            Self::Private => "lead to private addresses; see --allow-private",
            Self::Redacted => "lost a secret in the log; give the run's records or job instead",
            Self::NotBare => {
                "had a method, body, headers or options of their own; \
                 give the run's records, and its list with -i"
            }
            Self::NotListed => {
                "are not in that list as they were sent; \
                 with --job, the same fetch with --retry-failed makes them again"
            }
        }
    }
}

impl Failed {
    pub fn add(&mut self, line: &Line<'_>) {
        let is_record = line.event.is_none();
        let failures = if is_record { self.records.get_or_insert_default() } else { &mut self.log };
        let (id, method) = (line.id.map(|id| id.get()), line.method.unwrap_or("GET"));
        if let Some(failure) = line.last_failure() {
            let bar = match failure.kind.as_str() {
                _ if line.may_have_acted => Some(Bar::Acted),
                "invalid_request" => Some(Bar::Invalid),
                "private_address" => Some(Bar::Private),
                _ if !is_record && lacks_secret(line.asked()) => Some(Bar::Redacted),
                _ => None,
            };
            self.count += 1;
            failures.entry(line.asked().to_owned()).or_default().push(Failure {
                order: self.count,
                id: id.map(str::to_owned),
                method: method.to_owned(),
                has_extras: line.has_extras,
                bar,
            });
        } else if let Some(earlier) = failures.get_mut(line.asked()).filter(|_| line.is_success()) {
            // Only a bare request is known by its URL; line numbers change from list to list.
            earlier.retain(|failure| match failure.is_bare() {
                true => method != "GET" || line.has_extras,
                false => id.is_none() || failure.id.as_deref() != id,
            });
        }
    }

    /// Prints URLs, or the lines of the run's `list` as JSON. The exit is 1 if any are left out.
    pub fn print(
        self,
        list: Option<PathBuf>,
        column: Option<String>,
        options: &Options,
    ) -> Result<Exit, Fatal> {
        if list.is_some() && self.records.is_none() {
            return Err(Fatal::usage(
                "a log has no ids to find in -i; give the records or the job",
            ));
        }
        let mut failures = self.records.unwrap_or(self.log);
        let (lines, unmatched) = match list {
            Some(list) => {
                let list = InputArgs { input: vec![list], column, ..InputArgs::default() };
                (take_listed(&mut failures, Input::open(list, options)?)?, Bar::NotListed)
            }
            None => (take_bare(&mut failures), Bar::NotBare),
        };
        console::print(lines)?;
        let mut barred = BTreeMap::<Bar, (u64, (u64, &str))>::new();
        for (url, failure) in
            failures.iter().flat_map(|(url, all)| all.iter().map(move |f| (url, f)))
        {
            let this = (failure.order, url.as_str());
            let (count, first) =
                barred.entry(failure.bar.unwrap_or(unmatched)).or_insert((0, this));
            (*count, *first) = (*count + 1, this.min(*first));
        }
        for (bar, (count, (_, url))) in &barred {
            let (count, url) = (counted(*count, "request"), secrets::rules().text(url));
            console::say(format_args!(
                "left out {count}, such as {:.200}: these {}",
                url.as_str(),
                bar.explain()
            ));
        }
        Ok(if barred.is_empty() { Exit::Success } else { Exit::Failures })
    }
}

impl Failure {
    fn is_bare(&self) -> bool {
        self.method == "GET" && !self.has_extras
    }
}

/// Each URL that is a whole request, once, in the order in which they failed.
fn take_bare(failures: &mut ByUrl) -> String {
    let mut urls = BTreeMap::new();
    for (given, all) in failures {
        // Written in full, it holds nothing that a reader of lists could take for a separator.
        let Ok(url) = parse_url(&with_scheme(given.trim())) else {
            all.iter_mut().for_each(|failure| failure.bar = Some(Bar::Invalid));
            continue;
        };
        let bare = all.extract_if(.., |failure| failure.bar.is_none() && failure.is_bare());
        urls.extend(bare.map(|failure| failure.order).min().map(|order| (order, url)));
    }
    urls.into_values().map(|url| format!("{url}\n")).collect()
}

/// The lines of `list` that failed, in its order.
fn take_listed(failures: &mut ByUrl, list: Input) -> Result<String, Fatal> {
    let mut requests = Requests::new(&Options::default())?;
    let mut lines = String::new();
    list.for_each(|entry| {
        let wanted = input::Line::of(entry).and_then(|line| Ok((line, requests.of(&line)?)));
        let Ok((line, Wanted { request, label, .. })) = wanted else { return Ok(()) };
        let id = match &label.id {
            Id::Json(id) => id.to_string(),
            Id::Line(_) | Id::None => line.number.to_string(),
        };
        let Some(all) = failures.get_mut(&label.url) else { return Ok(()) };
        let is_this = |failure: &mut Failure| {
            failure.bar.is_none()
                && failure.id.as_ref() == Some(&id)
                && (failure.method.as_str(), failure.has_extras)
                    == (request.method.as_str(), label.has_extras)
        };
        if all.extract_if(.., is_this).count() > 0 {
            // It keeps its id, though its line number changes.
            lines += &match (line.text.trim_start().strip_prefix('{'), label.id) {
                (Some(_), Id::Json(_)) if line.is_json => format!("{}\n", line.text),
                (Some(rest), _) if line.is_json => format!("{{\"id\":{id},{rest}\n"),
                _ => {
                    let path = line.path.map(|path| format!(",\"path\":{}", Value::from(path)));
                    let row = line.row.map(|row| format!(",\"row\":{row}"));
                    let more = String::from_iter(path.into_iter().chain(row));
                    format!("{{\"id\":{id},\"url\":{}{more}}}\n", Value::from(line.text))
                }
            };
        }
        Ok(())
    })?;
    Ok(lines)
}

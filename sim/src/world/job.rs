//! Worlds in which a command with a job is given again and again: a list, a paged API, its items or a crawl.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use http::Method;
use politeness::paging::NextPage;
use politeness::run::Paging;
use politeness::{Backoff, Config, Request};
use url::Url;

use super::paged::pages_after;
use super::{AGENT, RobotsFile, Script, Site, TICK, Tour, USER_AGENT, Web, World};
use super::{one_in, pick, ticks};
use crate::{Due, Fault, Terms, Weather};

/// A crawl starts on the first two, takes in the third, and must keep off the last.
pub(super) const HOSTS: [&str; 4] = ["a.test", "b.test", "c.test", "outside.test"];

/// A command with a job, and what it has to come to.
#[derive(Clone, Debug)]
pub struct Job {
    /// What it fetches.
    pub work: Work,
    /// For the checker.
    pub due: Vec<Due>,
    /// As [`politeness::run::Options::unasked`].
    pub unasked: usize,
    /// As [`politeness::run::Options::retry_failed`].
    pub retry_failed: bool,
    /// How slow its input is: a run takes about so many steps for each entry that comes.
    pub steps_an_entry: u32,
    /// From when runs get the [edited](Listing::edited) list.
    pub edited_at: Duration,
}

/// What a job fetches.
#[derive(Clone, Debug)]
pub enum Work {
    /// The lines of a list.
    List(Listing),
    /// What some pages lead to.
    Crawl(Box<Tour>),
}

/// A list.
#[derive(Clone, Debug)]
pub struct Listing {
    /// Those with the same id are repeats.
    pub lines: Vec<Line>,
    /// How their pages are followed, if they are.
    pub paging: Option<Paging>,
    /// What the user makes of the lines between two runs, if anything. Each keeps its id.
    pub edited: Option<Vec<Line>>,
}

/// An entry of a list.
#[derive(Clone, Debug, Default)]
pub struct Line {
    /// Its own id. Its records are named by that, a space and their URL.
    pub id: String,
    /// What it asks for, unless it is to be refused.
    pub request: Option<Request>,
    /// How many items its pages have.
    pub items: u32,
    /// Whether they are those of a scroll.
    pub scrolls: bool,
    /// The file that it names for its body.
    pub path: Option<PathBuf>,
}

impl World {
    /// A job of any kind.
    pub fn job(seed: u64) -> Self {
        let kinds = [
            Self::list,
            Self::paged_list,
            Self::crawl,
            Self::harvest,
            Self::scrolls,
            Self::edited_list,
        ];
        kinds[(seed % kinds.len() as u64) as usize](seed)
    }

    /// A job of GETs and POSTs, with repeats, redirects, failures and lines that are no request.
    pub fn list(seed: u64) -> Self {
        Self::with_job(seed, |rng, _| listing(rng, None))
    }

    /// A job whose lines name files, and whose user gives some of those to other URLs between two runs.
    pub fn edited_list(seed: u64) -> Self {
        Self::with_job(seed, |rng, _| edited_listing(rng))
    }

    /// A job whose lines are the first pages of paged APIs.
    pub fn paged_list(seed: u64) -> Self {
        let kinds = [("list", NextPage::LinkHeader), ("feed", NextPage::Pointer("/next".into()))];
        Self::with_job(seed, |rng, _| {
            let kind = pick(rng, &kinds);
            listing(rng, Some(kind))
        })
    }

    /// The job that `plan` makes, under a random mix of faults. Most such worlds have crashes,
    /// stops or full disks, and some lose their network.
    pub(super) fn with_job(
        seed: u64,
        plan: impl FnOnce(&mut Rng, &mut Web) -> (Work, Vec<Due>),
    ) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let mut weather = Weather::generate(rng);
        let share = pick(rng, &[0.0, 0.5, 0.5, 1.0]);
        weather.add(rng, Fault::of_jobs(), share);
        let outage = one_in(rng, 6).then(|| ticks(rng, 1, 19)..weather.until);
        let mut web = Web { outage, ..Web::default() };
        for (host, number) in HOSTS.into_iter().zip(1..) {
            let rules =
                RobotsFile::Text("User-agent: *\nDisallow: /private".into(), 0, String::new());
            let mut site = Site::plain([203, 0, 113, number].into());
            (site.robots, site.gzip) = ([rules.clone(), rules], one_in(rng, 3));
            web.sites.insert(host.to_owned(), site);
        }
        let (work, due) = plan(rng, &mut web);
        let job = Job {
            retry_failed: rng.bool(),
            unasked: pick(rng, &[1, 3, 512]),
            steps_an_entry: pick(rng, &[1, 2, 8]),
            edited_at: weather.until / (1 + (seed % 5) as u32),
            work,
            due,
        };

        let mut config = Config::new(USER_AGENT).expect("a valid User-Agent");
        let mut terms = Terms::new(USER_AGENT, AGENT);
        (terms.general.pause, terms.general.in_flight) =
            (TICK * pick(rng, &[0, 0, 3]), rng.usize(1..=3));
        (terms.backoff, terms.max_backoff) = (TICK * 3, TICK * 20);
        config.defaults.pause = Some(terms.general.pause);
        config.defaults.backoff = Some(Backoff::Doubling(terms.backoff));
        config.defaults.max_backoff = Some(terms.max_backoff);
        config.defaults.stall_timeout = Some(TICK * 40);
        config.defaults.connect_timeout = Some(TICK * 40);
        config.defaults.max_wait = Some(TICK * 100);
        config.limits.per_host = NonZeroUsize::new(terms.general.in_flight);
        let script = Script { job: Some(job), ..Script::new(config, Vec::new()) };
        Self { seed, web, scripts: vec![script], terms, weather, limit: Duration::from_secs(1200) }
    }
}

/// A list of plain pages, or of paged APIs of this kind.
fn listing(rng: &mut Rng, kind: Option<(&str, NextPage)>) -> (Work, Vec<Due>) {
    let (mut lines, mut due) = (Vec::<Line>::new(), Vec::new());
    for number in 0..if kind.is_some() { rng.u32(2..10) } else { rng.u32(4..32) } {
        let id = number.to_string();
        if !lines.is_empty() && one_in(rng, 4) {
            lines.push(pick(rng, &lines));
            continue;
        } else if one_in(rng, 8) {
            due.push(Due { name: format!("{id} "), after: None });
            lines.push(Line { id, ..Line::default() });
            continue;
        }
        let url = match &kind {
            Some((kind, _)) => first_page(rng, kind, number),
            None => page(rng, number),
        };
        let url: Url = url.parse().expect("a valid URL");
        let later = kind.is_some().then(|| pages_after(&url)).into_iter().flatten();
        let mut after = None;
        for page in std::iter::once(url.clone()).chain(later) {
            let name = format!("{id} {page}");
            due.push(Due { after: after.replace(name.clone()), name });
        }
        let mut request = Request::new(pick(rng, &[Method::GET, Method::POST]), url);
        if request.method == Method::POST && one_in(rng, 4) {
            Arc::make_mut(request.settings.get_or_insert_default()).idempotent = Some(true);
        }
        lines.push(Line { id, request: Some(request), ..Line::default() });
    }
    (Work::List(Listing { lines, paging: kind.map(|(_, next)| next.into()), edited: None }), due)
}

fn edited_listing(rng: &mut Rng) -> (Work, Vec<Due>) {
    let (count, mut due) = (rng.u32(6..20), Vec::new());
    let line = |rng: &mut Rng, id: u32, number: u32| {
        let url = page(rng, number);
        let file = if one_in(rng, 6) { rng.u32(..count) } else { id };
        let line = Line {
            id: id.to_string(),
            request: Some(Request::get(&url).expect("a valid URL")),
            path: Some(format!("{}{file}", pick(rng, &["", "./"])).into()),
            ..Line::default()
        };
        (line, format!("{id} {url}"))
    };
    let (mut lines, mut edited) = (Vec::new(), Vec::new());
    for id in 0..count {
        let first = line(rng, id, id);
        let (last, name) = if rng.bool() { line(rng, id, count + id) } else { first.clone() };
        due.extend([Due::optional(first.1), Due { name, after: None }]);
        lines.push(first.0);
        edited.push(last);
    }
    (Work::List(Listing { lines, paging: None, edited: Some(edited) }), due)
}

fn page(rng: &mut Rng, number: u32) -> String {
    let (host, other) = (pick(rng, &HOSTS), pick(rng, &HOSTS));
    let path = pick(rng, &["page", "page", "page", "page", "gone", "private"]);
    match pick(rng, &[None, None, None, Some(303), Some(307)]) {
        Some(status) => format!("http://{host}/go/{status}/http/{other}/{path}/{number}"),
        None => format!("http://{host}/{path}/{number}"),
    }
}

fn first_page(rng: &mut Rng, kind: &str, number: u32) -> String {
    let mut url = format!("http://{}", pick(rng, &HOSTS));
    for _ in 0..rng.u32(1..6) {
        url += &format!("/{kind}/{number}/http/{}", pick(rng, &HOSTS));
    }
    url + &format!("/{kind}/{number}/{}", pick(rng, &["last", "last", "circle", "overloaded"]))
}

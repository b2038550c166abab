//! Telling an endless site from a large one.
//!
//! No count of URLs can: `?id=200000` may be a real page. So URLs are grouped by [`Shape`], each page
//! is [weighed](Worth), and a shape is left once a run of its pages has brought nothing new. The run
//! may be longer by one for each page that did.
//!
//! A [dead](Worth::Dead) page says little of the next, since lists keep entries that have gone. Such
//! pages end only a shape that is not [proven](PROVEN), and it is searched harder for that.
//!
//! A link is only as good as the page that it is on. One that no fruitful page has is
//! [doubtful](Lead::Doubtful), and such links get few tries, or a site could make up shapes for ever.
//! If a doubtful link does bear fruit, so has the page that led to it.
//!
//! The plainest URLs go first. One that adds a parameter to a shape of its site is put off until the
//! site has nothing plainer, by when it can no longer take the credit for what the plain pages show.
//!
//! Nothing is thrown away. The URLs of a shape that is left are parked, and come back if it bears fruit
//! after all.

mod gist;
mod prints;
mod shape;
mod words;
mod worth;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use url::Url;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use self::gist::mix;
use self::prints::Prints;
use self::shape::{Shape, is_view_of};
use self::words::Address;
use self::worth::{Counters, Recent};
pub(super) use self::worth::{Learnt, Reading, Worth};
use super::{Entry, Key};
use crate::hash::{Map, Seeded, map};

/// The depth at which a crawl ends whatever the pages say, unless it has a depth limit of its own.
pub const MAX_DEPTH: u32 = 100_000;
/// The most times that one segment may occur in a path.
pub const MAX_REPEATS: usize = 6;

/// In samples: what a site may waste before anything of it is left.
const GRACE: i64 = 4;
/// In samples: the empty days or months in a row that a calendar may have, most of a year.
const CALENDAR: i64 = 25;
/// A shape with this much fruit is followed from any page. Its first page is new for its template alone.
const PROVEN: u32 = 2;
/// How many pages above a doubtful link share in its fruit.
const ANCESTORS: usize = 4;
const KIND_SLOTS: usize = 1 << 18;

/// What the pages that have a link say for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Lead {
    /// None of them has brought anything new.
    Doubtful,
    Fair,
    /// The user or a sitemap has named it, so it is fetched whatever its shape.
    Sure,
}

/// A URL that is being tried.
pub(super) struct Trial {
    site: u64,
    shape: Shape,
    lead: Lead,
    /// Whether it needed room, and so takes some up while it is under way.
    is_sample: bool,
    is_dated: bool,
    /// Whether its referrer has the same shape.
    is_walk: bool,
    /// Whether it is another page in another format, by that page's word.
    is_format: bool,
}

/// Where the URLs wait of a shape, or of one kind of it, that is left.
#[derive(Clone, Copy, Debug)]
pub(super) struct Lot(pub u64);

/// Why a URL is not tried now.
pub(super) enum Wait {
    /// Its shape is left, unless this lot is [reopened](Shapes::reopened).
    Parked(Lot),
    /// Its turn comes with this [lot](Shapes::next_lot).
    PutOff(Lot),
}

pub(super) struct Shapes {
    /// Whether URLs may be put off. A worker of a shared job is handed only a few at a time.
    pub puts_off: bool,
    sample: i64,
    seed: u64,
    sites: Map<u64, Site>,
    /// The leads of waiting URLs, if not fair.
    leads: Map<Key, Lead>,
    /// The waiting URLs that a page has called itself in another format.
    pub formats: BTreeSet<Key>,
    prints: Prints,
    last_referrer: Option<(Arc<Url>, u64)>,
    /// The fruit of each kind. Kinds that share a slot only get more patience.
    kind_fruit: Box<[u16]>,
    /// Lots whose URLs are to be queued again.
    pub reopened: Vec<Lot>,
}

#[derive(Default)]
struct Site {
    /// Its URLs that have been queued.
    met: u32,
    fruit: u32,
    /// Its pages that brought nothing, or were not looked at.
    waste: u32,
    /// Those of them, after the grace, that doubtful links to unproven shapes led to.
    strays: u32,
    /// The latest steps through calendars that brought nothing.
    empty_days: u32,
    /// Its samples under way.
    open: u32,
    has_unmarked: bool,
    /// Those of its URLs that have had a query.
    queries: u32,
    details: Option<Box<Details>>,
}

struct Details {
    /// Of each shape, and of each kind that has had a page without fruit.
    records: Map<u64, Record>,
    counters: Counters,
    /// The trial after which there may be no room for another like it.
    latest: Option<(u64, Standing)>,
    has_parked: bool,
    /// The last fair link that was parked, of each shape or kind that was left for its dead pages.
    last_parked: BTreeMap<u64, Entry>,
    /// URLs with up to this many parameters are no longer put off.
    params_due: usize,
    /// The numbers of parameters of the URLs that are.
    put_off: BTreeSet<usize>,
}

impl Default for Details {
    fn default() -> Self {
        // The keys are prints, which have the crawl's seed in them.
        let records = Map::with_hasher(Seeded::default());
        Self {
            records,
            counters: Counters::default(),
            latest: None,
            has_parked: false,
            last_parked: BTreeMap::new(),
            params_due: 1,
            put_off: BTreeSet::new(),
        }
    }
}

#[derive(Default)]
struct Record {
    fruit: u32,
    /// The pages in a row that have had none, but for the dead ones that good links led to.
    dry: u32,
    dead: u32,
    open: u32,
    /// How many fair links have come since it was left.
    refused: u32,
    has_parked: bool,
    /// The latest page of another shape from which a doubtful link led to it.
    parent: Option<Arc<Url>>,
    recent: Option<Recent>,
}

impl Record {
    /// The pages that count against it, if it has had this `fruit`.
    fn run(&self, fruit: u32) -> i64 {
        i64::from(self.dry) + if fruit < PROVEN { self.dead.into() } else { 0 }
    }

    /// Whether dead pages have ended it. The first that look alike are not known to.
    fn has_died(&self) -> bool {
        self.dry <= PROVEN && self.dead > self.dry
    }

    /// Whether the link that was refused last is tried, in case the sample was not like the rest.
    fn gives_a_chance(&self) -> bool {
        let count = self.refused;
        count >= 4
            && if self.has_died() { count.isqrt().pow(2) == count } else { count.is_power_of_two() }
    }
}

/// What decides a URL's room, beside its shape.
#[derive(Clone, Copy)]
struct Standing {
    is_doubtful: bool,
    is_next_day: bool,
}

impl Trial {
    pub fn is_sample(&self) -> bool {
        self.is_sample
    }

    fn standing(&self) -> Standing {
        let is_next_day = self.is_dated && self.is_walk;
        Standing { is_doubtful: self.lead == Lead::Doubtful, is_next_day }
    }
}

impl Site {
    fn record(&mut self, print: u64) -> &mut Record {
        self.details.get_or_insert_default().records.entry(print).or_default()
    }

    fn find(&mut self, print: u64) -> Option<&mut Record> {
        self.details.as_mut()?.records.get_mut(&print)
    }

    /// Whether `shape` adds a parameter to another of its shapes, as a filter or an order does.
    fn is_narrower(&self, shape: &Shape) -> bool {
        let has = |print| self.details.as_ref().is_some_and(|it| it.records.contains_key(print));
        shape.plainer.iter().any(has)
    }

    /// How many more such URLs may bring nothing. With `open`, those under way are feared to.
    fn room(&mut self, shape: u64, standing: Standing, sample: i64, open: bool) -> i64 {
        let record = self.record(shape);
        let (fruit, run, of_shape) = (record.fruit, record.run(record.fruit), record.open);
        let [of_shape, of_site] = [of_shape, self.open].map(|it| i64::from(it) * i64::from(open));
        let dry = run + of_shape;
        let own = if standing.is_doubtful && fruit < PROVEN {
            let strays = (sample + 1) / 2 + i64::from(self.fruit / 4) - i64::from(self.strays);
            ((sample + 3) / 4 - dry).min(strays - of_site)
        } else {
            sample + i64::from(fruit) - dry
        };
        let days = CALENDAR * sample - i64::from(self.empty_days) - of_shape;
        let grace = GRACE * sample - i64::from(self.waste) - of_site;
        own.max(grace).max(if standing.is_next_day { days } else { 0 })
    }
}

impl Shapes {
    pub fn new(sample: u32, seed: u64) -> Self {
        Self {
            puts_off: true,
            sample: sample.into(),
            seed,
            sites: map(seed),
            leads: map(seed),
            formats: BTreeSet::new(),
            prints: Prints::new(seed),
            last_referrer: None,
            kind_fruit: vec![0; KIND_SLOTS].into(),
            reopened: Vec::new(),
        }
    }

    /// Takes note of a link to a URL that `is_new` to the queue, or waits there or in a lot. Says
    /// whether that is its best lead yet.
    pub fn lead_to(&mut self, site: &str, url: &Url, key: Key, lead: Lead, is_new: bool) -> bool {
        if is_new {
            let site = self.sites.entry(self.name(site)).or_default();
            site.met = site.met.saturating_add(1);
            site.queries = site.queries.saturating_add(url.query().is_some().into());
        } else if lead <= self.leads.get(&key).copied().unwrap_or(Lead::Fair) {
            return false;
        }
        match lead {
            Lead::Fair => self.leads.remove(&key),
            _ => self.leads.insert(key, lead),
        };
        true
    }

    /// Begins the trial of `entry`, unless it must wait. One that is `due` is tried in any case.
    pub fn begin(&mut self, site: &str, key: Key, entry: &Entry, due: bool) -> Result<Trial, Wait> {
        let lead = self.leads.get(&key).copied().unwrap_or(Lead::Fair);
        let (name, shape) = (self.name(site), self.shape_of(&entry.url));
        let is_walk =
            entry.referrer.as_ref().is_some_and(|page| self.shape_of_referrer(page) == shape.print);
        let due = due || lead == Lead::Sure;
        let is_format = self.formats.contains(&key);
        let trial = Trial {
            site: name,
            shape,
            lead,
            is_sample: !due,
            is_format,
            is_dated: is_dated(&entry.url),
            is_walk,
        };

        let site = self.sites.entry(name).or_default();
        if site.is_narrower(&trial.shape)
            && !due
            && self.puts_off
            && i64::from(site.met) > GRACE * self.sample
            && let Some(details) = &mut site.details
            && trial.shape.params > details.params_due
        {
            details.put_off.insert(trial.shape.params);
            return Err(Wait::PutOff(Lot(mix(name, trial.shape.params as u64 * 2))));
        }
        if !due && let Some(spent) = self.spent(&trial) {
            let site = self.sites.entry(name).or_default();
            let record = site.record(spent);
            record.refused += u32::from(lead == Lead::Fair);
            if lead == Lead::Doubtful || !record.gives_a_chance() {
                record.has_parked = true;
                let may_be_last = lead == Lead::Fair && record.has_died();
                let details = site.details.get_or_insert_default();
                details.has_parked = true;
                details.last_parked.extend(may_be_last.then(|| (spent, entry.clone())));
                return Err(Wait::Parked(Lot(mix(name, spent))));
            }
        }
        self.leads.remove(&key);
        self.formats.remove(&key);
        if trial.is_sample {
            let site = self.sites.entry(name).or_default();
            site.open += 1;
            site.record(trial.shape.print).open += 1;
            site.details.get_or_insert_default().latest =
                Some((trial.shape.print, trial.standing()));
        }
        Ok(trial)
    }

    /// Whether `site` must hear how its trials end before it begins another.
    pub fn must_wait(&mut self, site: &str) -> bool {
        let (name, sample) = (self.name(site), self.sample);
        let Some(site) = self.sites.get_mut(&name).filter(|site| site.open > 0) else {
            return false;
        };
        let latest = site.details.as_ref().and_then(|details| details.latest);
        latest.is_some_and(|(shape, standing)| site.room(shape, standing, sample, true) <= 0)
    }

    /// Ends a trial, which may have shown nothing about its URL.
    pub fn end(&mut self, trial: Trial, entry: &Entry, worth: Option<Worth>) {
        let site = self.sites.entry(trial.site).or_default();
        site.open -= u32::from(trial.is_sample);
        let is_past_grace = i64::from(site.waste) >= GRACE * self.sample;
        let (standing, record) = (trial.standing(), site.record(trial.shape.print));
        record.open -= u32::from(trial.is_sample);
        let referrer = entry.referrer.as_ref().filter(|_| standing.is_doubtful);
        if !trial.is_walk {
            record.parent = referrer.cloned();
        }
        match worth {
            None | Some(Worth::Step) => {}
            // There is no trap behind a broken link, and good pages have only so many.
            Some(Worth::Missing) if !standing.is_doubtful => {}
            Some(Worth::Unknown) => site.waste = site.waste.saturating_add(1),
            Some(worth @ (Worth::Selection | Worth::Nothing | Worth::Dead | Worth::Missing)) => {
                let is_stray = standing.is_doubtful && record.fruit < PROVEN && is_past_grace;
                site.strays += u32::from(is_stray && !standing.is_next_day);
                site.empty_days += u32::from(standing.is_next_day);
                site.waste = site.waste.saturating_add(1);
                let is_dead = worth == Worth::Dead && !standing.is_doubtful;
                for &print in trial.shape.kinds.iter().chain([&trial.shape.print]) {
                    let record = site.record(print);
                    *(if is_dead { &mut record.dead } else { &mut record.dry }) += 1;
                }
            }
            Some(Worth::News | Worth::View | Worth::Item | Worth::Listing) => {
                site.fruit = site.fruit.saturating_add(1);
                self.bear(trial.site, &trial.shape, true, standing.is_next_day);
                self.share(trial.site, referrer.cloned());
            }
        }
    }

    /// The lot of the plainest URLs that were put off, for a site that has no other work.
    pub fn next_lot(&mut self, site: &str) -> Option<Lot> {
        let name = self.name(site);
        let details = self.sites.get_mut(&name)?.details.as_mut()?;
        details.params_due = details.put_off.pop_first()?;
        Some(Lot(mix(name, details.params_due as u64 * 2)))
    }

    /// The links to try on a site that has no other work: a list may be dead up to its last entries.
    pub fn last_parked(&mut self, site: &str) -> impl Iterator<Item = Entry> + use<> {
        let details = self.sites.get_mut(&self.name(site)).and_then(|it| it.details.as_mut());
        details.map(|it| std::mem::take(&mut it.last_parked)).unwrap_or_default().into_values()
    }

    /// Forgets the shapes of a site that has no more work, unless some of its URLs are parked.
    pub fn forget(&mut self, site: &str) {
        if let Some(site) = self.sites.get_mut(&self.name(site)).filter(|site| site.open == 0) {
            site.details.take_if(|details| !details.has_parked);
        }
    }

    /// The print of the shape or kind that has no room for `trial`, if one has none.
    fn spent(&mut self, trial: &Trial) -> Option<u64> {
        let (site, shape) = (self.sites.entry(trial.site).or_default(), trial.shape.print);
        if site.room(shape, trial.standing(), self.sample, false) <= 0 {
            return Some(shape);
        } else if i64::from(site.waste) < GRACE * self.sample || trial.standing().is_next_day {
            return None;
        }
        trial.shape.kinds.iter().copied().find(|&kind| {
            let fruit = self.kind_fruit[mix(trial.site, kind) as usize % KIND_SLOTS];
            site.find(kind).is_some_and(|it| it.run(fruit.into()) >= self.sample + i64::from(fruit))
        })
    }

    /// Ends the dry run of a shape and its kinds, or shortens it. A page `counts` for more patience only once.
    fn bear(&mut self, name: u64, shape: &Shape, counts: bool, is_day: bool) {
        let site = self.sites.entry(name).or_default();
        let record = site.record(shape.print);
        record.fruit = record.fruit.saturating_add(counts.into());
        if is_day {
            site.empty_days = 0;
        }
        for &kind in &shape.kinds {
            let fruit = &mut self.kind_fruit[mix(name, kind) as usize % KIND_SLOTS];
            *fruit = fruit.saturating_add(counts.into());
        }
        // Filters can be combined without end, and now and then count their rows anew.
        let is_narrower = site.is_narrower(shape);
        for &print in shape.kinds.iter().chain([&shape.print]) {
            let Some(record) = site.find(print) else { continue };
            record.dry = if is_narrower { record.dry.saturating_sub(counts.into()) } else { 0 };
            record.dead = 0;
            record.refused = if is_narrower { record.refused } else { 0 };
            if std::mem::take(&mut record.has_parked) {
                self.reopened.push(Lot(mix(name, print)));
            }
        }
    }

    /// Gives the `page` that had a doubtful link, and those that led to such pages, a share in its fruit.
    fn share(&mut self, site: u64, mut page: Option<Arc<Url>>) {
        for _ in 0..ANCESTORS {
            let Some(url) = page else { return };
            let counts = self.prints.is_new(site, xxh3_64(url.as_str().as_bytes()));
            let shape = self.shape_of(&url);
            self.bear(site, &shape, counts, is_dated(&url));
            page = self.sites.entry(site).or_default().record(shape.print).parent.clone();
        }
    }

    fn record(&mut self, trial: &Trial) -> &mut Record {
        self.sites.entry(trial.site).or_default().record(trial.shape.print)
    }

    /// The links of one page come one after another.
    fn shape_of_referrer(&mut self, page: &Arc<Url>) -> u64 {
        match &self.last_referrer {
            Some((last, shape)) if last == page => *shape,
            _ => self.last_referrer.insert((page.clone(), self.shape_of(page).print)).1,
        }
    }

    fn shape_of(&self, url: &Url) -> Shape {
        Shape::of(url, self.seed)
    }

    fn name(&self, site: &str) -> u64 {
        xxh3_64_with_seed(site.as_bytes(), self.seed)
    }
}

/// The lead of a `link` on a `page` of this worth and depth.
pub(super) fn lead_from(worth: Worth, depth: u32, page: &Url, link: &Url) -> Lead {
    match worth {
        Worth::Listing => Lead::Sure,
        _ if depth == 0 && link.query().is_none() => Lead::Sure,
        _ if depth == 0 => Lead::Fair,
        Worth::Unknown | Worth::News => Lead::Fair,
        Worth::Item if !is_view_of(link, page) => Lead::Fair,
        Worth::View | Worth::Step if !is_view_of(link, page) && !is_other_view(link, page) => {
            Lead::Fair
        }
        Worth::Selection if Address::of(link).follows(&Address::of(page)) => Lead::Fair,
        _ => Lead::Doubtful,
    }
}

fn is_other_view(link: &Url, page: &Url) -> bool {
    let shape = Shape::of(link, 0);
    shape.params > 1 && shape.print != Shape::of(page, 0).print
}

fn is_dated(url: &Url) -> bool {
    let place = &url[url::Position::BeforePath..];
    let mut numbers = place.as_bytes().split(|byte| !byte.is_ascii_digit());
    numbers.any(|number| number.len() >= 4) && Address::of(url).is_dated()
}

/// Whether one segment occurs too often in the path of `url`.
pub(super) fn repeats(url: &Url) -> bool {
    if memchr::memchr_iter(b'/', url.path().as_bytes()).count() <= MAX_REPEATS {
        return false;
    }
    let mut segments = Vec::from_iter(url.path().split('/').skip(1));
    segments.sort_unstable();
    segments.chunk_by(|a, b| a == b).any(|same| same.len() > MAX_REPEATS)
}

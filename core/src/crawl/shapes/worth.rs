//! Whether a page has brought anything that its site had not shown before.

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use http::header;
use serde::{Deserialize, Serialize};
use url::Url;
use xxhash_rust::xxh3::xxh3_64;

use super::gist::{Gist, mix};
use super::prints::Claim;
use super::shape::is_view_of;
use super::words::Address;
use super::{Lead, Record, Shapes, Site, Trial};
use crate::crawl::{Entry, Page, Role};
use crate::text::MediaType;
use crate::{Response, site_name};

/// Too few pages to be worth the time that it takes to look at their text.
const FEW: u32 = 16;
/// Of a shape that has been all news, on a site with few queries, one page in this many is looked at.
const SPOT_CHECKS: u32 = 8;
/// A page or other text that is larger is known by its bytes.
const MAX_HTML: usize = 4 << 20;
const MAX_PLAIN: usize = 256 << 10;
/// So many new lines outweigh a canonical URL, which is often set wrongly.
const OWN_LINES: usize = 3;
/// How many lines with figures describe an item. More are a list.
const FACTS: RangeInclusive<usize> = 2..=16;
/// So many times of day are a timetable.
const TIMETABLE: usize = 8;
/// How many of a shape's latest pages one must differ from, to be another page of a list.
const RECENT: usize = 64;
/// The most forms of lines that are watched on one site, for being on all its pages.
const MAX_FORMS: usize = 64;
/// The most prints of one page that a later run is told.
const MAX_LEARNT: usize = 1000;

/// What a page has brought.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::crawl) enum Worth {
    /// It was not looked at.
    Unknown,
    /// It is a sitemap.
    Listing,
    /// New text, figures or files.
    News,
    /// The same, on a page that only narrows another. It may be no more than a count of the rows left.
    View,
    /// Nothing but its own name or number, under which a page of another shape lists it; or known
    /// figures in a new combination.
    Item,
    /// Nothing, on the way to what may be more: known lines in a new selection as the next page of a
    /// list, a fruitful page as a file, or a redirect.
    Step,
    /// Known lines in a new selection, which may be the start of a list.
    Selection,
    Nothing,
    /// An error, or the same answer that other URLs of its shape have had.
    Dead,
    /// The server says that there is no such page.
    Missing,
}

impl Worth {
    /// Whether the crawl would have lost nothing without the page.
    pub fn is_waste(self) -> bool {
        matches!(self, Self::Selection | Self::Nothing | Self::Dead | Self::Missing)
    }
}

/// A response that has been read.
#[derive(Clone, Copy)]
pub(in crate::crawl) struct Reading<'a> {
    pub response: &'a Response,
    pub page: &'a Page<'a>,
    /// Whether it names another page as the canonical one.
    pub is_copy: bool,
}

/// What a page has added to the knowledge of its site, for a later run that does not read it again.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::crawl) struct Learnt {
    prints: Vec<u64>,
    /// The forms that it has once, if it was the first of its shape.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    forms: Option<Vec<u64>>,
}

/// The lines whose figures change on pages of every shape, as those of a visitors' counter do.
#[derive(Default)]
pub(super) struct Counters {
    /// The form of each line that may be one, and in how many shapes it has come.
    forms: Vec<(u64, u32)>,
    shapes: u32,
}

impl Counters {
    /// Takes in the forms that come once on the first page of a shape. One that the site's very first
    /// page lacks is no counter, however many shapes have it: it may be each item's price.
    fn add(&mut self, forms: &[u64]) {
        self.shapes += 1;
        for &form in forms {
            match self.forms.iter().position(|(known, _)| *known == form) {
                Some(at) => self.forms[at].1 += 1,
                None if self.shapes == 1 => self.forms.push((form, 1)),
                None => {}
            }
        }
    }

    fn has(&self, form: u64) -> bool {
        let is_common = |shapes: u32| shapes >= 3 && shapes * 3 >= self.shapes * 2;
        self.forms.iter().any(|&(known, shapes)| known == form && is_common(shapes))
    }
}

/// What the lines of a page come to.
#[derive(Default)]
struct Findings {
    news: usize,
    is_named: bool,
    /// Whether no page has had its figures together.
    is_new_combination: bool,
    /// Stands for which lines it has, in any order.
    selection: u64,
}

impl Site {
    /// Whether it cannot waste much even with the links of this page, so that no text need be looked at.
    fn is_small(&self, url: &Url, page: &Page<'_>) -> bool {
        let is_inward = |href: &&str| !href.contains("//") || href.contains(site_name(url));
        let mut links = page.links.iter().map(|(_, href)| &**href).filter(is_inward);
        // A page repeats its few links in its head, its text and its foot.
        let mut distinct = Vec::new();
        self.met <= FEW
            && self.queries == 0
            && links.all(|href| {
                distinct.extend((!distinct.contains(&href)).then_some(href));
                !href.contains('?') && self.met as usize + distinct.len() <= FEW as usize
            })
    }

    /// Whether a page may pass without a look, since those of its shape before it were news.
    fn trusts(&mut self, trial: &Trial) -> bool {
        let is_plain = trial.shape.params == 0
            && self.queries <= self.met / FEW
            && self.waste <= FEW + self.fruit / FEW;
        let Record { fruit, dry, dead, .. } = *self.record(trial.shape.print);
        is_plain && dry + dead == 0 && fruit > FEW && !fruit.is_multiple_of(SPOT_CHECKS)
    }
}

impl Shapes {
    /// Judges a redirect to a `target` that the crawl has met. Links that each lead
    /// somewhere else may yet lead somewhere new.
    pub fn weigh_redirect(&mut self, trial: &Trial, target: &Url) -> Worth {
        let print = mix(trial.shape.print, xxh3_64(target.as_str().as_bytes()));
        match self.prints.is_new(trial.site, print) {
            true if trial.lead == Lead::Doubtful => Worth::Nothing,
            true => Worth::Step,
            false => Worth::Dead,
        }
    }

    /// Takes in what an earlier run has `learnt` from the page of this trial.
    pub fn recall(&mut self, trial: &Trial, learnt: &Learnt) {
        learnt.prints.iter().for_each(|&print| _ = self.prints.is_new(trial.site, print));
        if let Some(forms) = learnt.forms.as_ref().filter(|_| self.record(trial).recent.is_none()) {
            self.record(trial).recent = Some(Recent::default());
            self.sites
                .entry(trial.site)
                .or_default()
                .details
                .get_or_insert_default()
                .counters
                .add(forms);
        }
    }

    /// Judges the answer to `entry`, and fills in what was `learnt` from it.
    pub fn weigh(
        &mut self,
        trial: &Trial,
        entry: &Entry,
        Reading { response, page, is_copy }: Reading<'_>,
        learnt: &mut Learnt,
    ) -> Worth {
        let site = self.sites.entry(trial.site).or_default();
        let (url, body) = (&*entry.url, &response.body[..]);
        let is_html = MediaType::of(response.content_type()).is_html(body);
        // On a site that marks every page, the mark tells nothing.
        site.has_unmarked |= is_html && !page.signals.noindex && !page.is_sitemap;
        let noindex = page.signals.noindex && site.has_unmarked;
        let is_marked = noindex || is_copy;
        if !(trial.is_dated || trial.is_format || is_marked || page.is_sitemap)
            && site.trusts(trial)
        {
            return Worth::News;
        }
        let referrer = entry.referrer.as_deref();
        let is_view = referrer.is_some_and(|page| is_view_of(url, page));
        let is_doubtful = trial.lead == Lead::Doubtful;
        let is_narrow = is_view || is_doubtful && site.is_narrower(&trial.shape);
        // A whole section may be kept from search engines, so the mark tells only against a by-product.
        let is_unwanted = noindex && (is_view || is_by_product(trial, url, referrer));
        let claim = match noindex {
            _ if is_unwanted || is_copy => Claim::None,
            true => Claim::Weak,
            false => Claim::Whole,
        };
        let waste = |is_alike| if is_alike && !is_narrow { Worth::Dead } else { Worth::Nothing };
        let bytes = xxh3_64(body);
        learnt.prints.extend((!is_marked).then_some(bytes));
        if page.is_sitemap {
            return Worth::Listing;
        } else if response.length > 0 && body.is_empty() {
            return Worth::News;
        } else if !self.prints.claim(trial.site, bytes, claim) {
            return waste(!self.prints.is_new(trial.site, mix(trial.shape.print, bytes)));
        } else if site.is_small(url, page) {
            return Worth::Unknown;
        } else if !is_html
            && (is_unwanted || (is_narrow && is_doubtful || trial.is_format) && response.is_text())
        {
            return Worth::Nothing;
        } else if !is_html && is_view && response.is_text() {
            return Worth::Step;
        } else if !trial.is_dated && is_static(url, response, is_html)
            || !is_html
                && (entry.role == Role::Asset || body.len() > MAX_PLAIN || !response.is_text())
            || body.len() > MAX_HTML
            || encoding_rs::Encoding::for_bom(body).is_some_and(|(it, _)| !it.is_ascii_compatible())
        {
            return Worth::News;
        }

        let (address, before) =
            (Address::of(url), referrer.map_or(Address(Vec::new()), Address::of));
        let found = self.look_up(trial, &Gist::of(body, is_html, &address, &before), claim, learnt);
        let differs = self.record(trial).recent.get_or_insert_default().differs(found.selection);
        let least_news = if is_unwanted {
            usize::MAX
        } else if is_copy {
            OWN_LINES
        } else {
            1
        };
        // A list with more parameters is most often the same list in another order.
        let may_be_list = !is_doubtful
            && !trial.is_dated
            && (differs && trial.shape.params <= 1 || is_marked && found.news > 0);
        if found.news >= least_news {
            if is_narrow { Worth::View } else { Worth::News }
        } else if (found.is_named && !trial.is_walk
            || found.is_new_combination && trial.shape.params <= 1)
            && claim != Claim::None
            && !is_narrow
        {
            Worth::Item
        } else if !may_be_list {
            waste(!differs)
        } else if address.follows(&before) {
            Worth::Step
        } else {
            Worth::Selection
        }
    }

    fn look_up(
        &mut self,
        trial: &Trial,
        gist: &Gist<'_>,
        claim: Claim,
        learnt: &mut Learnt,
    ) -> Findings {
        let forms = Vec::from_iter(gist.lines.iter().filter_map(|line| line.form));
        let mut sorted = forms.clone();
        sorted.sort_unstable();
        // Figures in lines of one form are a table.
        let is_single =
            |form: &u64| sorted.get(sorted.partition_point(|it| it < form) + 1) != Some(form);
        let is_first = self.record(trial).recent.is_none();
        let counters =
            &mut self.sites.entry(trial.site).or_default().details.get_or_insert_default().counters;
        if is_first {
            // A counter is most likely to be at the foot.
            counters.add(
                learnt
                    .forms
                    .insert(forms.into_iter().filter(is_single).rev().take(MAX_FORMS).collect()),
            );
        }
        let mut is_new = |print| {
            let is_new = self.prints.claim(trial.site, print, claim);
            if is_new && claim == Claim::Whole && learnt.prints.len() < MAX_LEARNT {
                learnt.prints.push(print);
            }
            is_new
        };
        let (mut found, mut facts) = (Findings::default(), Vec::new());
        for line in &gist.lines {
            let is_counter = line.form.is_some_and(|form| counters.has(form) && is_single(&form));
            let is_unseen = is_new(line.print);
            let is_own =
                if line.own == line.print { is_unseen } else { line.own != 0 && is_new(line.own) };
            if !is_counter {
                found.news += usize::from(is_unseen && is_own);
                found.selection = found.selection.wrapping_add(line.own);
                facts.extend(line.form.filter(is_single).map(|_| line.own));
            }
            if let Some((name, is_figure)) = line.name.filter(|_| is_unseen) {
                found.is_named |= is_new(name) || is_figure && trial.lead != Lead::Doubtful;
            }
        }
        for &label in &gist.labels {
            found.news += usize::from(is_new(label));
            found.selection = found.selection.wrapping_add(label);
        }
        if FACTS.contains(&facts.len()) || gist.hours.len() >= TIMETABLE && !trial.is_walk {
            let all = facts.iter().chain(&gist.hours);
            found.is_new_combination = is_new(all.fold(1, |all, &one| mix(all, one << 1)));
        }
        if found.news == 0 {
            found.news = gist.sentences_in_scripts().into_iter().filter(|&it| is_new(it)).count();
        }
        found
    }
}

/// The selections of a shape's latest pages.
#[derive(Default)]
pub(super) struct Recent(VecDeque<u32>);

impl Recent {
    fn differs(&mut self, selection: u64) -> bool {
        let differs = !self.0.contains(&(selection as u32));
        if differs {
            self.0.truncate(RECENT - 1);
            self.0.push_front(selection as u32);
        }
        differs
    }
}

/// Whether `url` looks like a step through a calendar, or a tool such as `?title=Pond&action=history`:
/// it has several parameters, and is about the page that led to it or comes from a poor one.
fn is_by_product(trial: &Trial, url: &Url, referrer: Option<&Url>) -> bool {
    let names = |page| Address::of(page).0.last().is_some_and(|name| Address::of(url).has(name));
    trial.standing().is_next_day
        || trial.shape.params > 1
            && (trial.is_walk || trial.lead == Lead::Doubtful || referrer.is_some_and(names))
}

/// Whether it looks like a file on a disk, of which there are only so many.
fn is_static(url: &Url, response: &Response, is_html: bool) -> bool {
    let modified = response.headers.get(header::LAST_MODIFIED);
    url.query().is_none()
        && (!is_html || url.path().ends_with(".html") || url.path().ends_with(".htm"))
        && modified.is_some()
        && modified != response.headers.get(header::DATE)
}

//! From links to the queue.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use url::Url;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::frontier::SiteId;
use super::memo::Base;
use super::read::{base_of, log_out, resolve};
use super::scope::check_vetoes;
use super::shapes::{Lead, Worth, lead_from, repeats};
use super::{Crawl, Entry, Handover, Key, MAX_DEPTH, Mark, Page, Role, Skip, Stage};
use crate::{Reach, is_secret_header, site_name};

/// A page whose links are to be followed.
pub(super) struct Parent<'a> {
    pub url: &'a Arc<Url>,
    pub depth: u32,
    pub reach: Reach,
    /// Whether no other index lists it. Its sitemaps are then parts of it, and no step further.
    pub is_first_index: bool,
    pub worth: Worth,
}

/// A URL that has been reached at this `depth`, and its `mark` until now.
pub(super) struct Found {
    pub key: Key,
    pub mark: Option<Mark>,
    pub entry: Entry,
    pub depth: u32,
}

/// What a page says of one of its links.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Caution {
    None,
    Nofollow,
    LogsOut,
}

impl Crawl {
    /// Queues the new links of a page.
    pub(super) fn follow_links(&mut self, parent: &Parent<'_>, page: &Page<'_>) -> io::Result<()> {
        let base = base_of(parent.url, page.base.as_deref());
        let exits = page.exits.iter().map(|href| (Role::Page, href));
        let marked = page.marked.iter().map(|href| (Role::Page, href));
        let links = page.links.iter().map(|(role, href)| (*role, href));
        self.follow_each(parent, page, &base, Caution::LogsOut, exits)?;
        self.follow_each(parent, page, &base, Caution::None, links)?;
        self.follow_each(parent, page, &base, Caution::Nofollow, marked)?;
        for url in page.formats.iter().filter_map(|href| resolve(&base, href, page.encoding)) {
            let key = self.keys.key(&url);
            if let (Some(shapes), Some(Mark { stage: Stage::Queued, .. })) =
                (&mut self.shapes, self.stores.seen.get(key)?)
            {
                shapes.formats.insert(key);
            }
        }
        Ok(())
    }

    /// Has the links that `page` has gained since its `earlier` version fetched, whatever their shape.
    pub(super) fn urge_new_links(
        &mut self,
        parent: &Parent<'_>,
        page: &Page<'_>,
        earlier: &Page<'_>,
    ) -> io::Result<()> {
        let known =
            BTreeSet::from_iter(earlier.links(parent.url).map(|it| self.keys.bare_key(&it.1)));
        for (role, url) in page.links(parent.url) {
            let mark = self.stores.seen.get(self.keys.key(&url))?;
            if !known.contains(&self.keys.bare_key(&url))
                && mark.is_some_and(|it| {
                    matches!(it.stage, Stage::Queued | Stage::Skipped(Skip::Variants))
                })
            {
                let referrer = Some(parent.url.clone());
                let entry = Entry { url: url.into(), referrer, role, reach: parent.reach };
                self.offer(entry, parent.depth.saturating_add(1), Ok(Lead::Sure))?;
            }
        }
        Ok(())
    }

    fn follow_each<'a>(
        &mut self,
        parent: &Parent<'_>,
        page: &Page<'_>,
        base: &Url,
        caution: Caution,
        links: impl ExactSizeIterator<Item = (Role, &'a (impl AsRef<str> + 'a))>,
    ) -> io::Result<()> {
        if links.len() == 0 {
            return Ok(());
        }
        // The memo must not take a link for one that was judged on other terms.
        let terms =
            [caution as u8, page.signals.nofollow.into(), (parent.worth == Worth::Listing).into()];
        let seed = xxh3_64_with_seed(page.encoding.name().as_bytes(), self.memo_seed);
        let prints = Base::new(base, xxh3_64_with_seed(&terms, seed));
        let depth = parent.depth.saturating_add(1);
        for (role, href) in links {
            // A link to a part of the page itself.
            if href.as_ref().is_empty() && page.base.is_none() {
                continue;
            }
            let print = prints.print(role, href.as_ref());
            if self.memo.has(print, depth) || role == Role::Asset && !self.options.assets {
                continue;
            }
            if let Some(url) = resolve(base, href.as_ref(), page.encoding) {
                if self.keys.is_in_doubt(&url) && site_name(&url) == site_name(parent.url) {
                    let links = page.links(parent.url).filter(|(role, _)| *role == Role::Page);
                    self.keys.learn(parent.url, parent.depth == 0, links.map(|(_, link)| link));
                    self.keys.settle(&url, false);
                }
                let is_part = role == Role::Sitemap && parent.is_first_index;
                let lead = lead_from(parent.worth, parent.depth, parent.url, &url);
                let bar = self.bar(&url, caution, page.signals.nofollow);
                let referrer = Some(parent.url.clone());
                let entry = Entry { url: url.into(), referrer, role, reach: parent.reach };
                self.offer(
                    entry,
                    if is_part { parent.depth } else { depth },
                    bar.map_or(Ok(lead), Err),
                )?;
                // The same link may yet come from a better page.
                if lead == Lead::Doubtful && self.shapes.is_some() {
                    continue;
                }
            }
            self.memo.insert(print, depth);
        }
        Ok(())
    }

    /// Why the site's marks keep us from a link to `url`, if they do.
    fn bar(&self, url: &Url, caution: Caution, nofollow: bool) -> Option<Skip> {
        match caution {
            Caution::LogsOut => Some(Skip::LogOut),
            _ if self.options.follow_nofollow => None,
            _ if nofollow => Some(Skip::Nofollow),
            Caution::Nofollow if url.query().is_some() => Some(Skip::Action),
            Caution::Nofollow if self.has_login(url) => Some(Skip::LoggedIn),
            Caution::Nofollow | Caution::None => None,
        }
    }

    /// Whether a request for `url` may act in the user's name.
    pub(super) fn has_login(&self, url: &Url) -> bool {
        let config = &self.config;
        let host = config.hosts.governing(site_name(url)).map(|(_, host)| host);
        self.options.logged_in
            || config.credentials.is_some()
            || config.logins.contains_key(site_name(url))
            || host.is_some_and(|host| host.credentials.is_some())
            || host.iter().flat_map(|host| host.headers.keys()).any(is_secret_header)
            || config.headers.keys().any(is_secret_header)
    }

    /// Queues a URL that a server supplied with this `lead`, or says why not.
    pub(super) fn offer(
        &mut self,
        entry: Entry,
        depth: u32,
        lead: Result<Lead, Skip>,
    ) -> io::Result<Option<Skip>> {
        self.keys.settle(&entry.url, false);
        let key = self.keys.key(&entry.url);
        let mark = self.stores.seen.get(key)?;
        let Some(Mark { stage, depth: known }) =
            mark.filter(|mark| !is_open_to_question(mark.stage))
        else {
            return self.consider(Found { key, mark, entry, depth }, lead);
        };
        if lead == Err(Skip::LogOut) && stage == Stage::Queued && !self.starts.contains(&key) {
            self.skip(key, mark, &entry, known, Skip::LogOut)?;
            self.hand_over(|| Handover::Ended { key, depth: known });
        }
        let Ok(lead) = lead else { return Ok(lead.err()) };
        let is_waiting = matches!(stage, Stage::Queued | Stage::Skipped(Skip::Variants));
        let is_better = is_waiting && self.lead_to(&entry.url, key, lead, false);
        match stage {
            Stage::Skipped(Skip::Variants) if is_better => {
                self.queue_here(Found { key, mark, entry, depth: depth.min(known) })?
            }
            Stage::Skipped(Skip::Variants) => self.mark(key, mark, depth.min(known), stage)?,
            Stage::Skipped(_) => {}
            _ => self.shorten(Found { key, mark, entry, depth })?,
        }
        Ok(None)
    }

    /// Judges a URL that is new, or that was left out for a reason which another link may lift.
    fn consider(&mut self, found: Found, lead: Result<Lead, Skip>) -> io::Result<Option<Skip>> {
        let Found { key, mark, ref entry, depth } = found;
        let lead = self.check(entry).and(lead);
        let skip = match lead.and_then(|it| self.check_depth(entry, depth).and(Ok(it))) {
            Err(skip) => skip,
            Ok(_) if self.yields_to_twin(entry, depth)? => Skip::Twin,
            Ok(lead) => {
                self.lead_to(&entry.url, key, lead, true);
                return self.enqueue(found).map(|()| None);
            }
        };
        self.skip(key, mark, entry, depth, skip).map(|()| Some(skip))
    }

    fn lead_to(&mut self, url: &Url, key: Key, lead: Lead, is_new: bool) -> bool {
        self.shapes
            .as_mut()
            .is_some_and(|it| it.lead_to(self.keys.site(url), url, key, lead, is_new))
    }

    fn check_depth(&self, entry: &Entry, depth: u32) -> Result<(), Skip> {
        match (self.options.max_depth, &self.shapes) {
            (Some(most), _) if depth > most => Err(Skip::Depth),
            (None, Some(_)) if depth > MAX_DEPTH => Err(Skip::Endless),
            (_, Some(_)) if repeats(&entry.url) => Err(Skip::Repeats),
            _ => Ok(()),
        }
    }

    /// Fails unless the crawl may go to `entry`, by a link or a redirect.
    pub(super) fn check(&self, entry: &Entry) -> Result<(), Skip> {
        let Entry { url, role, referrer, .. } = entry;
        // robots.txt may name a sitemap on any host, and an index may name those beside it.
        let vouched = |by: &Arc<Url>| site_name(by) == site_name(url);
        if *role == Role::Sitemap && referrer.as_ref().is_none_or(vouched) {
            return check_vetoes(url, &self.options);
        }
        self.scope.check(self.keys.site(url), url, *role, &self.options)?;
        let logs_out = *role == Role::Page && self.has_login(url) && log_out::is_address(url);
        if logs_out { Err(Skip::LogOut) } else { Ok(()) }
    }

    /// Takes note of another path to a URL that is queued, taken or done.
    pub(super) fn shorten(&mut self, found: Found) -> io::Result<()> {
        let Found { key, mark, depth, .. } = found;
        let Some(Mark { stage, .. }) = mark.filter(|mark| depth < mark.depth) else {
            return Ok(());
        };
        match stage {
            // The deeper entry stays in its lane, and is dropped when its turn comes.
            Stage::Queued => return self.enqueue(found),
            // The store must know at once, in case this worker dies.
            _ if self.options.split => {
                self.hand_over(|| Handover::Found { key, depth, entry: found.entry })
            }
            // Some of the links below it may now be within the limit.
            Stage::Done if self.options.max_depth.is_some() => self.shortened.push_back(key),
            _ => {}
        }
        self.mark(key, mark, depth, stage)
    }

    pub(super) fn enqueue(&mut self, found: Found) -> io::Result<()> {
        if !self.options.split {
            return self.queue_here(found);
        }
        let Found { key, mark, entry, depth } = found;
        self.hand_over(|| Handover::Found { key, depth, entry });
        self.mark(key, mark, depth, Stage::Queued)
    }

    pub(super) fn queue_here(
        &mut self,
        Found { key, mark, entry, depth }: Found,
    ) -> io::Result<()> {
        self.push(entry, depth)?;
        self.mark(key, mark, depth, Stage::Queued)
    }

    pub(super) fn push(&mut self, entry: Entry, depth: u32) -> io::Result<()> {
        let site = self.site_of(&entry.url);
        self.stores.queue.push(self.frontier.name(site), depth, entry)?;
        self.frontier.pushed(site, depth);
        Ok(())
    }

    pub(super) fn site_of(&mut self, url: &Url) -> SiteId {
        self.frontier.site(self.keys.site(url), || {
            let host = self.config.hosts.governing(site_name(url));
            let own = host.map(|(_, host)| &host.limits).filter(|it| it.per_host.is_some());
            own.unwrap_or(&self.config.limits).per_host()
        })
    }

    /// Moves a URL on from `old`. Every change of stage passes here, so the counts stay true.
    pub(super) fn mark(
        &mut self,
        key: Key,
        old: Option<Mark>,
        depth: u32,
        stage: Stage,
    ) -> io::Result<()> {
        self.summary.unique += u64::from(old.is_none());
        for (stage, step) in old.map(|old| (old.stage, -1)).into_iter().chain([(stage, 1)]) {
            let count = match stage {
                Stage::Queued => &mut self.queued,
                Stage::Skipped(skip) => self.summary.skipped.entry(skip).or_default(),
                Stage::Taken | Stage::Done => continue,
            };
            *count = count.saturating_add_signed(step);
        }
        self.stores.seen.set(key, Mark { depth, stage })
    }

    /// Moves a URL to `stage`, and gives its depth, which is `depth` unless a shorter path is known.
    pub(super) fn advance(&mut self, key: Key, depth: u32, stage: Stage) -> io::Result<u32> {
        let mark = self.stores.seen.get(key)?;
        let known = mark.filter(|mark| !matches!(mark.stage, Stage::Skipped(_)));
        let depth = known.map_or(depth, |mark| mark.depth.min(depth));
        self.mark(key, mark, depth, stage).map(|()| depth)
    }
}

/// Whether a URL at this stage is judged anew for each link to it.
fn is_open_to_question(stage: Stage) -> bool {
    use Skip::{LogOut, Private, Removed, Robots, Variants};
    matches!(stage, Stage::Skipped(skip) if ![Robots, Private, Removed, LogOut, Variants].contains(&skip))
}

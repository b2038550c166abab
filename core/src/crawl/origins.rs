//! What a crawl takes from each origin's robots.txt: terms of use, and sitemaps.

use std::io;
use std::sync::Arc;

use encoding_rs::UTF_8;
use url::{Position, Url};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::frontier::SiteId;
use super::note::End;
use super::read::resolve;
use super::shapes::Lead;
use super::{Crawl, Entry, Input, Key, Note, Role, Task, request_for};
use crate::robots::Rules;
use crate::{Failure, FailureKind, Outcome, Reach, RequestId, Settings, Source, cache, site_name};

#[derive(Default)]
pub(super) struct Origin {
    rules: Option<Arc<Rules>>,
    /// The pages that wait for the rules.
    waiting: Vec<(RequestId, Outcome)>,
}

/// A request that is not for a page.
pub(super) enum OriginRequest {
    Terms(Key),
    Sitemaps {
        site: SiteId,
        file: Arc<Url>,
        reach: Reach,
        /// In a split crawl, the end of the page that led here.
        held: Vec<Task>,
    },
}

impl Crawl {
    /// Gives the outcome back, unless it must wait for robots.txt. The door has that already or, when
    /// offline, finds it in the cache. Nothing may be sent for it, so other cache hits go without.
    pub(super) fn await_terms(&mut self, id: RequestId, mut outcome: Outcome) -> Option<Outcome> {
        let (url, key) = (&outcome.url, origin_key(&outcome.url));
        let is_miss = outcome.result.as_ref().is_err_and(|end| end.kind == FailureKind::CacheMiss);
        if let Some(rules) = self.origins.get(&key).and_then(|origin| origin.rules.as_ref()) {
            if is_miss && !rules.allows(url) {
                outcome.result =
                    Err(Failure::new(FailureKind::Robots, "robots.txt forbids this URL"));
            }
            return Some(outcome);
        }
        let settings = self.settings_of(url);
        let reach = match &outcome.result {
            _ if settings.robots == Some(false) => return Some(outcome),
            Ok(response) if response.source != Source::Cache => response.reach,
            _ if settings.cache() == cache::Mode::Only => Reach::Anywhere,
            _ => return Some(outcome),
        };
        let Some(file) = robots_txt(url) else { return Some(outcome) };
        let request = request_for(file, reach);
        let waiting = &mut self.origins.entry(key).or_default().waiting;
        waiting.push((id, outcome));
        if waiting.len() == 1 {
            if let Some(visit) = self.visits.get(&id) {
                self.frontier.memory(visit.site).origins.push(key);
            }
            let id = self.next_id();
            self.origin_requests.insert(id, OriginRequest::Terms(key));
            self.tasks.push_back(Task::Rules(id, request));
        }
        None
    }

    /// Lets go of the rules of a site that has no more work.
    pub(super) fn forget_origins(&mut self, origins: Vec<Key>) {
        for key in origins {
            if self.origins.get(&key).is_some_and(|origin| origin.waiting.is_empty()) {
                self.origins.remove(&key);
            }
        }
    }

    pub(super) fn rules_of(&self, url: &Url) -> Option<&Rules> {
        self.origins.get(&origin_key(url))?.rules.as_deref()
    }

    /// Looks for the sitemaps of the origin of `url`, whose server has answered, if not done yet.
    pub(super) fn find_sitemaps(&mut self, url: &Url, reach: Reach) -> io::Result<()> {
        if !self.options.sitemaps || !self.scope.has_site(self.keys.site(url)) {
            return Ok(());
        }
        let key = origin_key(url);
        if !self.sitemaps_sought.insert(key) {
            return Ok(());
        }
        let Some(file) = robots_txt(url) else { return Ok(()) };
        if let Some(Note { end: End::Sitemaps(sitemaps), .. }) = self.settled_note(key)? {
            return self.queue_sitemaps(&file, reach, &sitemaps);
        }
        let (id, site) = (self.next_id(), self.site_of(url));
        let mut request = request_for(file.clone(), self.config.reach(reach));
        request.stop_after = self.frontier.started(site, 0, self.now);
        self.tasks.push_back(Task::Rules(id, request));
        self.origin_requests
            .insert(id, OriginRequest::Sitemaps { site, file, reach, held: Vec::new() });
        Ok(())
    }

    pub(super) fn end_origin_request(
        &mut self,
        id: RequestId,
        rules: Option<Arc<Rules>>,
    ) -> io::Result<()> {
        match self.origin_requests.remove(&id) {
            None => {}
            Some(OriginRequest::Terms(key)) => {
                let origin = self.origins.entry(key).or_default();
                origin.rules = Some(rules.unwrap_or_default());
                for (id, outcome) in std::mem::take(&mut origin.waiting).into_iter().rev() {
                    self.inputs.push_front(Input::Finished(id, outcome));
                }
            }
            Some(OriginRequest::Sitemaps { site, file, reach, held }) => {
                self.frontier.ended(site, 0);
                let Some(rules) = rules else {
                    self.tasks.extend(held);
                    return Ok(());
                };
                let sitemaps: Vec<_> = rules.sitemaps().map(str::to_owned).collect();
                self.queue_sitemaps(&file, reach, &sitemaps)?;
                self.tasks.extend(held);
                self.put_note(origin_key(&file), || Note {
                    role: Role::Sitemap,
                    private: reach == Reach::Anywhere,
                    ..Note::new(file.to_string(), End::Sitemaps(sitemaps))
                })?;
            }
        }
        Ok(())
    }

    fn queue_sitemaps(&mut self, file: &Url, reach: Reach, sitemaps: &[String]) -> io::Result<()> {
        for url in sitemaps.iter().filter_map(|sitemap| resolve(file, sitemap, UTF_8)) {
            let entry = Entry { url: url.into(), referrer: None, role: Role::Sitemap, reach };
            self.offer(entry, 0, Ok(Lead::Sure))?;
        }
        Ok(())
    }

    fn settings_of(&self, url: &Url) -> Settings {
        let host = self.config.hosts.governing(site_name(url));
        let defaults = &self.config.defaults;
        host.map_or_else(|| defaults.clone(), |(_, host)| host.settings.over(defaults))
    }
}

fn robots_txt(url: &Url) -> Option<Arc<Url>> {
    resolve(url, "/robots.txt", UTF_8).map(Arc::new)
}

/// No page has this key.
pub(super) fn origin_key(url: &Url) -> Key {
    let authority = &url[Position::BeforeHost..Position::AfterPort];
    Key(xxh3_64_with_seed(authority.as_bytes(), xxh3_64(url.scheme().as_bytes())))
}

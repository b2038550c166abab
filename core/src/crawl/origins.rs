//! What a crawl takes from each origin's robots.txt: terms of use, and sitemaps.

use std::io;
use std::sync::Arc;

use encoding_rs::UTF_8;
use http::Method;
use url::{Position, Url};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::frontier::SiteId;
use super::note::End;
use super::read::resolve;
use super::{Crawl, Entry, Input, Key, Note, Role, Task};
use crate::robots::{MAX_SIZE, Rules};
use crate::{Outcome, Reach, Request, RequestId, Settings, Source, cache, site_name};

#[derive(Default)]
pub(super) struct Origin {
    rules: Option<Arc<Rules>>,
    /// The pages that wait for the rules.
    waiting: Vec<(RequestId, Outcome)>,
    sitemaps_sought: bool,
}

/// A request that is not for a page.
pub(super) enum Errand {
    Terms(Key),
    Sitemaps { site: SiteId, file: Arc<Url>, reach: Reach },
}

impl Crawl {
    /// Gives the outcome back, unless it must wait for the terms in robots.txt. The door has these
    /// already, so nothing is sent; that is why pages from the cache go without.
    pub(super) fn await_terms(&mut self, id: RequestId, outcome: Outcome) -> Option<Outcome> {
        let Ok(response) = &outcome.result else { return Some(outcome) };
        let key = origin_key(&response.url);
        if self.origins.get(&key).is_some_and(|origin| origin.rules.is_some())
            || response.source == Source::Cache
            || self.settings_of(&response.url).robots == Some(false)
        {
            return Some(outcome);
        }
        let mut request = Request::new(Method::GET, response.url.clone());
        request.reach = response.reach;
        let waiting = &mut self.origins.entry(key).or_default().waiting;
        waiting.push((id, outcome));
        if waiting.len() == 1 {
            let id = self.next_id();
            self.errands.insert(id, Errand::Terms(key));
            self.tasks.push_back(Task::Rules(id, request));
        }
        None
    }

    pub(super) fn rules_of(&self, url: &Url) -> Option<&Rules> {
        self.origins.get(&origin_key(url))?.rules.as_deref()
    }

    /// Looks for the sitemaps of the origin of `url`, whose server has answered, if not done yet.
    pub(super) fn find_sitemaps(&mut self, url: &Url, reach: Reach) -> io::Result<()> {
        if !self.options.sitemaps || !self.scope.has_site(self.mirrors.site(url)) {
            return Ok(());
        }
        let key = origin_key(url);
        if std::mem::replace(&mut self.origins.entry(key).or_default().sitemaps_sought, true) {
            return Ok(());
        }
        let Some(file) = resolve(url, "/robots.txt", UTF_8).map(Arc::new) else { return Ok(()) };
        if let Some(Note { end: End::Sitemaps(sitemaps), .. }) = self.settled_note(key)? {
            return self.queue_sitemaps(&file, reach, &sitemaps);
        }
        let (id, site) = (self.next_id(), self.site_of(url));
        let mut request = Request::new(Method::GET, file.clone());
        request.reach = reach;
        request.stop_after = self.frontier.started(site, 0, self.now);
        // The door never caches rules, so for a rerun offline the file must be fetched like a page.
        self.tasks.push_back(if self.settings_of(url).cache() == cache::Mode::Off {
            Task::Rules(id, request)
        } else {
            let (max_size, truncate) = (Some(MAX_SIZE as u64 + 1), Some(true));
            Task::Fetch(id, request.with(Settings { max_size, truncate, ..Settings::default() }))
        });
        self.errands.insert(id, Errand::Sitemaps { site, file, reach });
        Ok(())
    }

    pub(super) fn end_errand(
        &mut self,
        id: RequestId,
        rules: Option<Arc<Rules>>,
    ) -> io::Result<()> {
        match self.errands.remove(&id) {
            None => {}
            Some(Errand::Terms(key)) => {
                let origin = self.origins.entry(key).or_default();
                origin.rules = Some(rules.unwrap_or_default());
                for (id, outcome) in std::mem::take(&mut origin.waiting).into_iter().rev() {
                    self.inputs.push_front(Input::Finished(id, outcome));
                }
            }
            Some(Errand::Sitemaps { site, file, reach }) => {
                self.frontier.ended(site, 0);
                let Some(rules) = rules else { return Ok(()) };
                let sitemaps: Vec<_> = rules.sitemaps().map(str::to_owned).collect();
                self.queue_sitemaps(&file, reach, &sitemaps)?;
                self.put_note(origin_key(&file), || Note {
                    url: file.to_string(),
                    depth: 0,
                    role: Role::Sitemap,
                    listed: false,
                    private: reach == Reach::Anywhere,
                    end: End::Sitemaps(sitemaps),
                    version: None,
                })?;
            }
        }
        Ok(())
    }

    fn queue_sitemaps(&mut self, file: &Url, reach: Reach, sitemaps: &[String]) -> io::Result<()> {
        for url in sitemaps.iter().filter_map(|sitemap| resolve(file, sitemap, UTF_8)) {
            let entry = Entry { url: url.into(), referrer: None, role: Role::Sitemap, reach };
            self.offer(entry, 0, None)?;
        }
        Ok(())
    }

    fn settings_of(&self, url: &Url) -> Settings {
        let host = self.config.hosts.governing(site_name(url));
        let defaults = &self.config.defaults;
        host.map_or_else(|| defaults.clone(), |(_, host)| host.settings.over(defaults))
    }
}

/// No page has this key.
pub(super) fn origin_key(url: &Url) -> Key {
    let authority = &url[Position::BeforeHost..Position::AfterPort];
    Key(xxh3_64_with_seed(authority.as_bytes(), xxh3_64(url.scheme().as_bytes())))
}

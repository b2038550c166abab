//! Which URLs belong to a crawl.

use std::collections::BTreeMap;

use url::Url;

use super::key::Mirrors;
use super::{Options, Role};

#[derive(Debug)]
pub(super) struct Scope {
    /// Each site, with the number of start URLs in each folder.
    sites: BTreeMap<String, BTreeMap<String, usize>>,
}

impl Scope {
    pub fn new(options: &Options, mirrors: &Mirrors) -> Self {
        let names = options.hosts.iter().map(|host| mirrors.name(host).to_owned());
        Self { sites: names.map(|name| (name, BTreeMap::new())).collect() }
    }

    /// Takes in the site and folder of a start URL.
    pub fn widen(&mut self, site: &str, start: &Url) {
        let folders = self.sites.entry(site.to_owned()).or_default();
        *folders.entry(folder(start).to_owned()).or_default() += 1;
    }

    /// Follows a start URL's redirect. After `/docs` to `/docs/`, its folder is no longer `/`.
    pub fn relocate(&mut self, from: (&str, &Url), to: (&str, &Url)) {
        self.widen(to.0, to.1);
        if to.1.path().strip_suffix('/') == Some(from.1.path())
            && from.0 == to.0
            && let Some(starts) = self.sites.get_mut(to.0).and_then(|f| f.get_mut(folder(from.1)))
        {
            *starts = starts.saturating_sub(1);
        }
    }

    pub fn has_site(&self, site: &str) -> bool {
        self.sites.contains_key(site)
    }

    /// A page's assets may lie above it, and a sitemap need not look like the pages that it lists.
    pub fn has(&self, site: &str, url: &Url, role: Role, options: &Options) -> bool {
        let Some(folders) = self.sites.get(site) else { return false };
        let below = || {
            let mut parents = url.path().match_indices('/').map(|(at, _)| &url.path()[..=at]);
            folders.is_empty()
                || parents.any(|up| folders.get(up).is_some_and(|&starts| starts > 0))
        };
        let included = || {
            options.include.is_empty()
                || options.include.iter().any(|pattern| pattern.is_match(url.as_str()))
        };
        (!options.no_parent || role != Role::Page || below())
            && (role == Role::Sitemap || included())
            && !is_vetoed(url, options)
    }
}

/// Whether the user has ruled `url` out, wherever it is.
pub(super) fn is_vetoed(url: &Url, options: &Options) -> bool {
    options.exclude.iter().any(|pattern| pattern.is_match(url.as_str()))
        || options.filter.as_ref().is_some_and(|filter| !(filter.0)(url))
}

fn folder(url: &Url) -> &str {
    &url.path()[..url.path().rfind('/').map_or(0, |slash| slash + 1)]
}

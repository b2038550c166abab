//! What the door knows of each site and origin, and when it may forget.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::{Index, IndexMut};
use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;
use slab::Slab;
use url::{Position, Url};

use super::address::{Addresses, Place, Terms, Whereabouts};
use super::budget::{Budget, Pace};
use super::kept_rules::{Kept, KeptRules};
use super::{Politeness, Tally, auth, backlog, headers, health, logging, robots};
use crate::hash::{Map, map};
use crate::hosts::twin_of;
use crate::robots::Agent;
use crate::{
    Config, Credentials, HostConfig, Limits, Moment, Settings, SiteBy, Spellings, Ticket, site_name,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SiteKey(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct OriginKey(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct BudgetKey(pub usize);

/// The configuration of a host, with the general one beneath it.
#[derive(Debug)]
pub(super) struct Profile {
    pub settings: Arc<Settings>,
    pub limits: Limits,
    /// The host's own headers.
    pub headers: HeaderMap,
    /// The identity, the run's and the host's headers: all that most requests need.
    pub usual_headers: Arc<HeaderMap>,
    /// The host's over the run's.
    pub spellings: Spellings,
    pub credentials: Option<Credentials>,
}

impl Profile {
    fn new(config: &Config, host: &HostConfig) -> Arc<Self> {
        Arc::new(Self {
            settings: Arc::new(host.settings.over(&config.defaults)),
            limits: host.limits.over(&config.limits),
            headers: host.headers.clone(),
            usual_headers: Arc::new(headers::usual(config, &host.headers)),
            spellings: host.spellings.over(&config.spellings),
            credentials: host.credentials.clone(),
        })
    }

    /// The user's pause before a request with these settings.
    pub fn pause(&self, settings: &Settings) -> Duration {
        settings.pause(!self.limits.rates().is_empty())
    }
}

/// A host name, whatever its scheme and port.
#[derive(Debug)]
pub(super) struct Site {
    pub name: Arc<str>,
    pub profile: Arc<Profile>,
    /// Its own budget, or its group's.
    pub budget: BudgetKey,
    /// Keeps the pauses that this host asks for, which the rest of its group need not.
    pub pace: Pace,
    /// The same name with or without `www.`. They keep one pause.
    pub twin: Option<SiteKey>,
    /// The longest that any of its origins asks for.
    pub crawl_delay: Duration,
    pub health: health::Health,
    pub strain: health::Strain,
    pub known_page: Option<health::KnownPage>,
    pub leads: Option<Box<health::Leads>>,
    /// The last page here that was seen to ask for a password.
    pub sign_in_page: Option<Arc<Url>>,
    /// It has been sent the cookies of a login.
    pub has_had_login: bool,
    /// Fetches that wait for its further answers.
    pub unexplained: Vec<Ticket>,
    pub second_ask: health::SecondAsk,
    /// Fetches waiting for a turn. Void tickets are dropped when they reach the front.
    pub queue: VecDeque<Ticket>,
    pub origins: Vec<OriginKey>,
    /// Fetches whose present hop is here, in any state.
    pub fetches: usize,
    pub in_flight: usize,
    pub supply: backlog::Supply,
    /// It stands in the line of a shared budget.
    pub in_line: bool,
    pub whereabouts: Whereabouts,
    /// Where it stands in the line of its address.
    pub place: Option<Place>,
    /// Its last answer asked for fewer requests.
    pub refuses: bool,
    /// Its last connection hung.
    pub hangs: bool,
    /// A try or lookup of its has lingered, and none has ended since.
    pub lingers: bool,
    /// When a try or lookup of its last began or ended.
    pub moved_at: Moment,
    pub told: logging::Told,
    pub tally: Tally,
    /// The end of the back-off that began last, for the status.
    pub last_retry: Option<(Moment, crate::Wait)>,
    /// Its place in [`Sites::idle`].
    forgettable_at: Option<Moment>,
}

/// A scheme, host and port.
#[derive(Debug)]
pub(super) struct Origin {
    name: Box<str>,
    pub site: SiteKey,
    /// The name to look for in robots.txt, if requests here carry a User-Agent of their own.
    pub agent: Option<Agent>,
    pub robots: robots::Robots,
    pub footing: robots::Footing,
    pub crawl_delay: Duration,
    pub logins: Option<Box<auth::Logins>>,
    /// Its latest rules, which stand past their day while no newer ones can be had.
    pub last_rules: Option<Arc<crate::robots::Rules>>,
    pub kept: Kept,
    /// Its failures to connect, since it last answered.
    pub health: Option<Box<health::Health>>,
}

#[derive(Debug)]
pub(super) struct Sites {
    sites: Slab<Site>,
    origins: Slab<Origin>,
    budgets: Slab<Budget>,
    pub addresses: Addresses,
    pub kept_rules: KeptRules,
    sites_by_name: Map<Arc<str>, SiteKey>,
    origins_by_name: Map<Box<str>, OriginKey>,
    groups_by_name: Map<Arc<str>, BudgetKey>,
    general: Arc<Profile>,
    named: BTreeMap<String, Arc<Profile>>,
    /// Sites with no work, by when all their waits are over.
    idle: BTreeSet<(Moment, SiteKey)>,
    /// The latest answer from any forgotten site. A new site may be one of those, so its pause
    /// runs from here.
    forgotten_answer: Option<Moment>,
}

/// The budget that a host draws on.
pub(super) struct Membership<'a> {
    pub name: &'a str,
    /// Other hosts may draw on it too.
    pub shared: bool,
    /// Those hosts are one site, so each one's Crawl-delay counts from the others' answers too.
    pub one_site: bool,
}

pub(super) fn membership<'a>(config: &'a Config, host: &'a str) -> Membership<'a> {
    let mirrored = config.mirrors.get(host).map(String::as_str);
    let mirrored =
        mirrored.or_else(|| config.mirrors.values().any(|name| name == host).then_some(host));
    let host = mirrored.unwrap_or(host);
    let by_domain = config.site_by == SiteBy::Domain
        && matches!(url::Host::parse(host), Ok(url::Host::Domain(_)));
    let domain = if by_domain { psl::domain_str(host) } else { None };
    let group = config.hosts.governing(host).map(|(name, _)| name).or(domain).or(mirrored);
    Membership {
        name: group.unwrap_or(host),
        shared: group.is_some(),
        one_site: domain.or(mirrored).is_some(),
    }
}

impl Sites {
    pub fn new(config: &Config, seed: u64) -> Self {
        let named =
            config.hosts.iter().map(|(name, host)| (name.to_owned(), Profile::new(config, host)));
        // A mirror takes the pace of the host that it mirrors, but none of its secrets.
        let mirrors = config.mirrors.iter().filter_map(|(alias, name)| {
            let (_, host) = config.hosts.governing(name)?;
            let settings = Settings { pause: host.settings.pause, ..Settings::default() };
            let pace =
                HostConfig { settings, limits: host.limits.clone(), ..HostConfig::default() };
            Some((alias.clone(), Profile::new(config, &pace)))
        });
        Self {
            sites: Slab::new(),
            origins: Slab::new(),
            budgets: Slab::new(),
            addresses: Addresses::new(Terms::of(config), seed),
            kept_rules: KeptRules::new(config.memory_budget),
            sites_by_name: map(seed),
            origins_by_name: map(seed),
            groups_by_name: map(seed),
            general: Profile::new(config, &HostConfig::default()),
            named: mirrors.chain(named).collect(),
            idle: BTreeSet::new(),
            forgotten_answer: None,
        }
    }

    pub fn profile(&self, config: &Config, host: &str) -> &Arc<Profile> {
        let name = config.hosts.governing(host).map_or(host, |(name, _)| name);
        self.named.get(name).unwrap_or(&self.general)
    }

    pub fn find(&self, name: &str) -> Option<SiteKey> {
        self.sites_by_name.get(name).copied()
    }

    pub fn find_budget(&self, member: &Membership) -> Option<BudgetKey> {
        if member.shared {
            return self.groups_by_name.get(member.name).copied();
        }
        self.find(member.name).map(|site| self[site].budget)
    }

    /// The budget that now has this place, if any has.
    pub fn budget(&self, place: usize) -> Option<&Budget> {
        self.budgets.get(place)
    }

    pub fn contains(&self, key: SiteKey) -> bool {
        self.sites.contains(key.0)
    }

    /// The number of sites that have work.
    pub fn busy(&self) -> usize {
        self.sites.len() - self.idle.len()
    }

    pub fn keys(&self) -> impl Iterator<Item = SiteKey> {
        self.sites.iter().map(|(key, _)| SiteKey(key))
    }

    /// The site of this name, which is added if it is new.
    pub fn site(&mut self, config: &Config, name: &str) -> SiteKey {
        if let Some(site) = self.find(name) {
            return site;
        }
        let name: Arc<str> = name.into();
        let member = membership(config, &name);
        let budget = self.find_budget(&member).unwrap_or_else(|| {
            let profile = self.profile(config, member.name).clone();
            let budget_name = if member.shared { member.name.into() } else { name.clone() };
            let budget = Budget::new(budget_name, member.shared, profile, self.forgotten_answer);
            let key = BudgetKey(self.budgets.insert(budget));
            if member.shared {
                self.groups_by_name.insert(member.name.into(), key);
            }
            key
        });
        self[budget].members += 1;
        self[budget].one_site |= member.one_site;
        let twin = self.find(&twin_of(&name)).filter(|&it| self[it].twin.is_none());
        let site = SiteKey(self.sites.insert(Site {
            name: name.clone(),
            profile: self.profile(config, &name).clone(),
            budget,
            pace: Pace::after(self.forgotten_answer),
            twin,
            crawl_delay: Duration::ZERO,
            health: health::Health::default(),
            strain: health::Strain::default(),
            known_page: None,
            leads: None,
            sign_in_page: None,
            has_had_login: false,
            unexplained: Vec::new(),
            second_ask: health::SecondAsk::default(),
            queue: VecDeque::new(),
            origins: Vec::new(),
            fetches: 0,
            in_flight: 0,
            supply: backlog::Supply::default(),
            in_line: false,
            whereabouts: Whereabouts::Unknown,
            place: None,
            refuses: false,
            hangs: false,
            lingers: false,
            moved_at: Moment::START,
            told: logging::Told::default(),
            tally: Tally::default(),
            last_retry: None,
            forgettable_at: None,
        }));
        if let Some(twin) = twin {
            self[twin].twin = Some(site);
        }
        self.sites_by_name.insert(name, site);
        site
    }

    /// The origin of `url`, which is added if it is new. Each `agent` has its own view of it, and so
    /// have requests that are `insecure`: their robots.txt may be anybody's.
    pub fn origin(
        &mut self,
        config: &Config,
        url: &Url,
        agent: Option<&Agent>,
        insecure: bool,
    ) -> OriginKey {
        let plain = &url[..Position::BeforePath];
        let view = (agent.is_some() || insecure)
            .then(|| format!("{plain} {insecure} {}", agent.map_or("", Agent::as_str)));
        let name = view.as_deref().unwrap_or(plain);
        if let Some(&origin) = self.origins_by_name.get(name) {
            return origin;
        }
        let site = self.site(config, site_name(url));
        let origin = OriginKey(self.origins.insert(Origin {
            name: name.into(),
            site,
            agent: agent.cloned(),
            robots: robots::Robots::Unknown,
            footing: robots::Footing::Firm,
            crawl_delay: Duration::ZERO,
            logins: None,
            last_rules: None,
            kept: Kept::Nothing,
            health: None,
        }));
        self.origins_by_name.insert(name.into(), origin);
        // Most sites have one origin, and a `Vec` would make room for four.
        self[site].origins.reserve_exact(1);
        self[site].origins.push(origin);
        origin
    }

    /// A site and the budget that it draws on.
    pub fn with_budget(&mut self, key: SiteKey) -> (&mut Site, &mut Budget) {
        let site = &mut self.sites[key.0];
        let budget = &mut self.budgets[site.budget.0];
        (site, budget)
    }

    fn note_idleness(&mut self, key: SiteKey, is_touched: bool) {
        let origins = self[key].origins.iter().filter_map(|&origin| self[origin].health.as_ref());
        let origins_rested = origins.map(|health| health.rested_at()).max().unwrap_or_default();
        let address = self[key].whereabouts.address();
        let address_rested = address.map_or(Moment::START, |it| self.addresses[it].rested_at());
        let (site, budget) = self.with_budget(key);
        let idle = site.fetches == 0
            && site.in_flight == 0
            && site.unexplained.is_empty()
            && site.supply.is_spent()
            && !site.in_line
            && !is_touched
            && budget.share.as_ref().is_none_or(|share| !share.needs(key));
        let at = idle.then(|| {
            let pause = site.profile.pause(&site.profile.settings).max(site.crawl_delay);
            site.pace
                .rested_at(pause)
                .max(budget.rested_at())
                .max(site.health.rested_at())
                .max(origins_rested)
                .max(address_rested)
        });
        let before = std::mem::replace(&mut site.forgettable_at, at);
        if let Some(before) = before {
            self.idle.remove(&(before, key));
        }
        if let Some(at) = at {
            self[key].queue = VecDeque::new();
            self.idle.insert((at, key));
        }
    }

    fn forget(&mut self, key: SiteKey) {
        let (site, budget) = self.with_budget(key);
        if let Some(share) = &mut budget.share {
            // Another member of its group may have set the timer since it fell idle.
            if share.needs(key) {
                site.forgettable_at = None;
                return;
            }
            share.forget(key);
        }
        let site = self.sites.remove(key.0);
        self.sites_by_name.remove(&site.name);
        if let Some(twin) = site.twin {
            self[twin].twin = None;
        }
        for origin in site.origins {
            let origin = self.origins.remove(origin.0);
            self.origins_by_name.remove(&origin.name);
            self.kept_rules.release(origin.kept);
        }
        if let Some(address) = site.whereabouts.address() {
            self.addresses.remove_site(address);
        }
        self.forgotten_answer = self.forgotten_answer.max(site.pace.last_answer());
        self[site.budget].members -= 1;
        if self[site.budget].members == 0 {
            let budget = self.budgets.remove(site.budget.0);
            if budget.shared {
                self.groups_by_name.remove(&budget.name);
            }
        }
    }
}

impl Politeness {
    /// Notes whether a site has anything left to do, and if not, when its waits are over.
    pub(super) fn note_idleness(&mut self, site: SiteKey) {
        self.sites.note_idleness(site, self.gate.is_touched(site));
        if self.sites[site].fetches == 0 && !self.sites[site].supply.has_backlog() {
            self.unpin_rules(site);
        }
    }

    /// Call only when no site is touched, so that `idle` is up to date.
    pub(super) fn forget_idle_sites(&mut self) {
        while self.sites.idle.len() > self.config.idle_sites
            && let Some(&(rested, site)) = self.sites.idle.first()
            && rested <= self.now.mono
        {
            self.sites.idle.pop_first();
            self.sites.forget(site);
        }
    }
}

macro_rules! indexed_by {
    ($($key:ty => $field:ident: $item:ty,)*) => {$(
        impl Index<$key> for Sites {
            type Output = $item;

            fn index(&self, key: $key) -> &$item {
                &self.$field[key.0]
            }
        }

        impl IndexMut<$key> for Sites {
            fn index_mut(&mut self, key: $key) -> &mut $item {
                &mut self.$field[key.0]
            }
        }
    )*};
}

indexed_by! {
    SiteKey => sites: Site,
    OriginKey => origins: Origin,
    BudgetKey => budgets: Budget,
}

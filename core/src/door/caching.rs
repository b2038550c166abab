//! What each cache mode reads, answers from, and stores. Every hop has its own entry.

mod archive;
mod earning;
mod fresh;
mod login;
mod order;
mod released;
mod revalidating;
mod storing;
mod visitors;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::{Method, header};

pub(super) use self::earning::{Earning, Grant};
use self::revalidating::Sequel;
pub(super) use self::storing::{Handover, Storing};
use super::audit::{Audit, agree, sorted};
use super::body::too_large;
use super::fetch::{Fetch, Purpose, Slot, State};
use super::meaning::{Meaning, Refusal};
use super::response::Candidate;
use super::retry::Prospect;
use super::site::SiteKey;
use super::{Politeness, Timer};
use crate::cache::decision::Decision;
use crate::cache::{Entry, Error, Key, Mode, choice, freshness, stored};
use crate::hash::{Map, map};
use crate::{
    Action, Delivery, Exchange, Failure, FailureKind, Reach, Response, Source, Ticket,
    lacks_secret, log,
};

/// The most reads under way, which bounds the bodies on their way out of the store.
const MAX_READS: usize = 128;
/// A read that takes longer is a miss.
const READ_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub(super) struct Reads {
    waiting: VecDeque<Ticket>,
    pub reading: usize,
    /// Fetches that wait for their entries to be stored.
    pub writing: usize,
    /// The keys that unfinished fetches have looked up, so that a URL which is listed twice is fetched once.
    watched: Map<Key, Watch>,
    order: order::Order,
    /// The latest read for an entry of 0.1.0.
    last_second_read: Option<Ticket>,
    pub replayed: earning::Replayed,
}

#[derive(Debug, Default)]
struct Watch {
    watchers: usize,
    writes: u64,
}

impl Reads {
    pub fn new(seed: u64) -> Self {
        Self {
            waiting: VecDeque::new(),
            reading: 0,
            writing: 0,
            watched: map(seed),
            order: order::Order::default(),
            last_second_read: None,
            replayed: earning::Replayed::default(),
        }
    }
}

/// A fetch's dealings with the cache.
#[derive(Debug, Default)]
pub(super) struct Progress {
    /// The key that it looked up, and how often that had been written then.
    watch: Option<(Key, u64)>,
    /// Whose cookies its hop was last looked up or sent with.
    login: login::Login,
    /// The site at which later hits wait for it.
    holds_back: Option<SiteKey>,
    /// The entry that it is revalidating.
    stored: Option<Entry>,
    /// The entry for whose sake it is reading the cache again.
    sequel: Option<Box<(Entry, Sequel)>>,
    /// When its last try was permitted.
    sent: Option<SystemTime>,
    /// When the URL of its hop was last known to change.
    changed: Option<SystemTime>,
    /// It has taken a stale entry, since the server failed.
    has_fallen_back: bool,
    /// The cache has an entry for the present hop, whatever that is worth.
    has_entry: bool,
    /// The redirects so far, to be stored if they lead to a success.
    chain: Vec<Entry>,
    /// The hops so far that the cache answered, if the fetch wants exchanges.
    hits: Vec<Exchange>,
    /// The cache named this hop, with a secret that may have expired or be missing, so it is never sent.
    is_unsendable: bool,
    /// Its key, if that secret is missing.
    known_key: Option<Key>,
    /// The read under way is for an entry of 0.1.0, which has another key.
    seeks_released: bool,
    /// What the cache had was no good.
    bypass: bool,
}

impl Fetch {
    fn is_cacheable(&self) -> bool {
        let only = self.settings.cache() == Mode::Only;
        // Rules from the cache may be old, so they are only ever reported, and never obeyed.
        let allowed = match self.purpose {
            Purpose::Page(_) => true,
            Purpose::RobotsTxt(_) => self.request.cache_rules && !only,
            Purpose::Rules(_) => self.request.cache_rules && only,
            Purpose::Issuer | Purpose::Probe | Purpose::Check => false,
        };
        // Only the server can sign the user in.
        let is_login = self.hop.is_login || self.is_plainly_login();
        allowed
            && matches!(*self.method(), Method::GET | Method::HEAD | Method::POST)
            && !self.invalidates()
            && !is_login
            && self.upload().is_none()
    }

    /// Whether a success on the present hop is stored.
    pub fn stores(&self) -> bool {
        !matches!(self.settings.cache(), Mode::Off | Mode::Only)
            && self.is_cacheable()
            && !matches!(self.request.delivery, Delivery::File { cacheable: false, .. })
    }

    fn caching(&mut self) -> &mut Progress {
        self.caching.get_or_insert_default()
    }

    /// Notes the time of a try, by which its entry is dated: its answer may be slow, and miss a change.
    pub fn note_sent(&mut self, now: SystemTime) {
        if self.stores() {
            self.caching().sent = Some(now);
        }
    }

    /// Keeps the redirects so far out of the cache.
    pub fn forget_redirects(&mut self) {
        if let Some(caching) = &mut self.caching {
            caching.chain.clear();
        }
    }
}

fn miss() -> Failure {
    Failure::new(
        FailureKind::CacheMiss,
        "not in the cache, which is the only source allowed; fetch it once in mode `use`",
    )
}

impl Politeness {
    /// Whether the cache takes a fetch's hop in hand, instead of the network.
    pub(super) fn consults_cache(&mut self, slot: Slot) -> bool {
        let fetch = &self.fetches[slot];
        let (bypass, is_unsendable) = fetch
            .caching
            .as_ref()
            .map_or((false, false), |caching| (caching.bypass, caching.is_unsendable));
        let reads = match fetch.settings.cache() {
            Mode::Off | Mode::Refresh => false,
            Mode::Use | Mode::Fresh => fetch.is_cacheable() && !bypass,
            Mode::Only => fetch.is_cacheable(),
            // A condition on a POST is a precondition, not a question.
            Mode::Revalidate => {
                fetch.is_cacheable() && !bypass && !is_unsendable && fetch.method() != Method::POST
            }
        };
        if reads {
            self.hold_hits_back(slot);
            let ticket = self.enter(slot, State::AwaitingCache);
            self.cache.waiting.push_back(ticket);
        } else if fetch.settings.cache() == Mode::Only && fetch.is_plainly_login() {
            let message = "a login is never answered from the cache; to read its pages offline, leave it out and keep its cookies";
            self.fail(slot, Failure::new(FailureKind::CacheMiss, message));
        } else if is_unsendable || fetch.settings.cache() == Mode::Only {
            self.refetch_or_fail(slot, miss());
        } else {
            return false;
        }
        true
    }

    fn asked(&self, slot: Slot) -> stored::Asked<'_> {
        let fetch = &self.fetches[slot];
        let mut headers = fetch.telling_headers(self.given_headers(slot));
        let mut method = fetch.method();
        // A whole page can then answer for its parts.
        if fetch.heeds_freshness() {
            method = &Method::GET;
            if headers.contains_key(header::RANGE) {
                Arc::make_mut(&mut headers).remove(header::RANGE);
            }
        }
        // What a browser or another program has set is no choice of the caller's.
        let is_callers = !fetch.request.is_relayed() && !fetch.request.is_part;
        let choosing = match fetch.purpose {
            Purpose::Page(_) => {
                choice::choosing(&headers, is_callers.then_some(&fetch.request.headers))
            }
            _ => Vec::new(),
        };
        stored::Asked {
            method,
            url: &fetch.hop.url,
            body: fetch.body(),
            headers,
            credentials: self.credentials(slot),
            login: fetch.caching.as_ref().map_or(&[], |caching| &caching.login.key),
            choosing,
        }
    }

    pub(super) fn start_cache_read(&mut self) -> bool {
        let Some(ticket) = self.cache.waiting.pop_front_if(|_| self.cache.reading < MAX_READS)
        else {
            return false;
        };
        let slot = ticket.slot;
        if self.fetches.holder(ticket).is_none() || self.parks(slot) {
            return true;
        }
        if let Some(failure) = self.flow_stopped(slot) {
            self.fail(slot, failure);
            return true;
        }
        let is_second_look = self.fetches[slot].caching().watch.is_some();
        self.unwatch_cache(slot);
        self.note_login(slot);
        let caching = self.fetches[slot].caching();
        let visitors = caching.known_key.filter(|_| caching.login.key.is_empty());
        let key = visitors.unwrap_or_else(|| self.asked(slot).key());
        // A page that is never fresh must not send all who wait for it back here after each of them.
        let mode = self.fetches[slot].settings.cache();
        if mode == Mode::Use || (mode == Mode::Fresh && !is_second_look) {
            let watch = self.cache.watched.entry(key).or_default();
            watch.watchers += 1;
            self.fetches[slot].caching().watch = Some((key, watch.writes));
        }
        self.read_cache(slot, key);
        true
    }

    fn read_cache(&mut self, slot: Slot, key: Key) {
        let until = self.now.mono + READ_TIMEOUT;
        let ticket = self.enter(slot, State::ReadingCache(until));
        self.cache.reading += 1;
        self.timers.insert((until, Timer::CacheRead(ticket)));
        self.actions.push_back(Action::CacheRead(ticket, key));
    }

    pub(super) fn unwatch_cache(&mut self, slot: Slot) {
        if let Some((key, _)) =
            self.fetches[slot].caching.as_mut().and_then(|caching| caching.watch.take())
            && let Some(watch) = self.cache.watched.get_mut(&key)
        {
            watch.watchers -= 1;
            if watch.watchers == 0 {
                self.cache.watched.remove(&key);
            }
        }
    }

    #[expect(clippy::disallowed_methods, reason = "the lists are sorted")]
    pub(super) fn audit_cache(&self) -> Audit {
        let all = || self.fetches.iter().filter_map(|(_, fetch)| fetch.caching.as_deref());
        let kept = self
            .cache
            .watched
            .iter()
            .flat_map(|(&key, watch)| std::iter::repeat_n(key, watch.watchers));
        agree(
            "watched keys",
            sorted(kept),
            sorted(all().filter_map(|caching| Some(caching.watch?.0))),
        )?;
        agree(
            "possible logins",
            self.cache.order.ahead(),
            all().filter(|caching| caching.holds_back.is_some()).count(),
        )
    }

    /// Whether another fetch has stored what this one missed.
    pub(super) fn was_cached_meanwhile(&self, slot: Slot) -> bool {
        let fetch = &self.fetches[slot];
        let watch = fetch
            .caching
            .as_ref()
            .and_then(|caching| caching.watch)
            .filter(|_| !fetch.has_delivered());
        watch.is_some_and(|(key, writes)| {
            self.cache.watched.get(&key).is_some_and(|watch| watch.writes > writes)
        })
    }

    pub(super) fn on_cache_timeout(&mut self, ticket: Ticket) {
        self.on_cache_read(
            ticket,
            Err(Error(format!("no answer in {} s", READ_TIMEOUT.as_secs()))),
        );
    }

    pub(super) fn on_cache_read(&mut self, ticket: Ticket, entries: Result<Vec<Entry>, Error>) {
        if !self
            .fetches
            .holder(ticket)
            .is_some_and(|fetch| matches!(fetch.state, State::ReadingCache(_)))
        {
            return;
        }
        let slot = ticket.slot;
        self.leave(slot);
        let entries = entries.inspect_err(|error| {
            self.warn(format!(
                "the cache could not be read for {}, so that is a miss: {error}",
                self.config.secrets.url(&self.fetches[slot].hop.url)
            ));
        });
        if let Some(sequel) = self.fetches[slot].caching().sequel.take() {
            return self.on_read_again(slot, *sequel, entries.ok());
        }
        if entries.as_ref().is_ok_and(Vec::is_empty) && self.seeks_released(slot) {
            return;
        }
        let mut entries = entries.unwrap_or_default();
        self.keep_released(slot, &mut entries);
        if self.must_read_again(slot, !entries.is_empty()) {
            return;
        }
        let (mut entry, earning) = self.for_this_login(slot, entries).unzip();
        entry = entry.and_then(|entry| self.usable(slot, entry));
        match entry.as_mut().map(|entry| self.stored_meaning(slot, entry)) {
            None | Some(Meaning::Page | Meaning::Redirect) => {}
            Some(Meaning::Refusal(Refusal::SignIn))
                if self.fetches[slot].settings.cache() != Mode::Revalidate =>
            {
                return self
                    .refetch_or_fail(slot, self.sign_in_failure(&self.fetches[slot].hop.url));
            }
            Some(Meaning::Failure) if self.fetches[slot].heeds_freshness() => {}
            Some(_) => entry = None,
        }
        match entry {
            Some(entry) if self.fetches[slot].heeds_freshness() => {
                self.read_again(slot, entry, Sequel::Note)
            }
            _ => self.go_by(slot, entry, earning.flatten()),
        }
    }

    /// Takes a hop on by what the cache has for it.
    fn go_by(&mut self, slot: Slot, entry: Option<Entry>, earning: Option<Earning>) {
        self.fetches[slot].caching().has_entry = entry.is_some();
        let stored = match entry.and_then(|entry| self.weigh(slot, entry, false)) {
            Some((Decision::Hit, entry)) => {
                if let Some(earning) = earning {
                    self.cache.replayed.note(&self.fetches[slot].hop.url, earning);
                }
                return self.on_hit(slot, entry);
            }
            Some((Decision::Revalidate, entry)) => Some(entry),
            Some((Decision::Miss, _)) | None => None,
        };
        let fetch = &mut self.fetches[slot];
        let is_offline = fetch.settings.cache() == Mode::Only;
        if is_offline && fetch.caching().login.step_back() {
            let ticket = self.enter(slot, State::AwaitingCache);
            self.cache.waiting.push_front(ticket);
        } else if self.wants_only_cached(slot) {
            let message = "the request says only-if-cached, and the cache has nothing fresh for it";
            self.fail(slot, Failure::new(FailureKind::CacheMiss, message));
        } else if is_offline || self.fetches[slot].caching().is_unsendable {
            self.refetch_or_fail(slot, miss());
        } else {
            self.fetches[slot].keep_stored(stored);
            self.route_to_network(slot);
        }
    }

    /// An entry, unsealed, if it may answer a hop.
    fn usable(&self, slot: Slot, mut entry: Entry) -> Option<Entry> {
        let (fetch, asked) = (&self.fetches[slot], self.asked(slot));
        let offline = fetch.settings.cache() == Mode::Only;
        asked.unseal(&mut entry, offline);
        let is_within_reach =
            fetch.hop.reach == Reach::Anywhere || entry.reach == Reach::PublicOnly;
        // A link that has lost its secret for good leads nowhere, so the server is asked if it may be.
        let is_lost = |link: &http::HeaderValue| link.to_str().is_ok_and(lacks_secret);
        let is_whole = !entry.headers.get_all(header::LINK).iter().any(is_lost);
        (is_within_reach && (is_whole || offline)).then_some(entry)
    }

    fn on_hit(&mut self, slot: Slot, mut entry: Entry) {
        let fetch = &self.fetches[slot];
        if fetch.heeds_freshness() {
            freshness::present(&mut entry, self.now.wall);
        }
        let (url, next, stored) = (fetch.hop.url.clone(), entry.next, entry.stored);
        let follows = entry.status.is_redirection() && fetch.settings.max_redirects() > 0;
        if fetch.settings.log != Some(false) {
            self.log(self.fetches[slot].purpose.id(), log::Level::Info, |secrets| {
                log::Entry::CacheHit { url: secrets.url(&url), redirect: follows }
            });
        }
        let mut response = stored::response(entry, url, Source::Cache);
        response.insecure |= self.fetches[slot].hop.after_insecure;
        if follows {
            self.note_hit(slot, &response, stored);
            self.redirect(slot, response, next);
        } else if let Some(response) = self.within_limit(slot, response) {
            self.note_hit(slot, &response, stored);
            self.replay(slot, response);
        }
    }

    /// Holds a stored response to the size limit like any other: cuts it, or fails the fetch.
    fn within_limit(&mut self, slot: Slot, mut response: Response) -> Option<Response> {
        let fetch = &self.fetches[slot];
        let limit = fetch.settings.max_size(fetch.streams());
        if response.length > limit {
            if fetch.settings.truncate != Some(true) {
                self.fail(slot, too_large(limit));
                return None;
            }
            response.body.truncate(limit as usize);
            (response.length, response.truncated) = (limit, true);
        }
        Some(response)
    }

    /// Offers a stored response as the answer.
    fn replay(&mut self, slot: Slot, response: Response) {
        let whole = !response.truncated;
        let failure = (response.status.as_u16() >= 400)
            .then(|| Prospect { meaning: Some(Meaning::Failure), ..Prospect::default() });
        self.judge(slot, Candidate { response, failure, whole, streamed: false });
    }

    /// The cache has let a fetch down: it starts over on the network if it may, or ends with `failure`.
    pub(super) fn refetch_or_fail(&mut self, slot: Slot, failure: Failure) {
        let fetch = &mut self.fetches[slot];
        if fetch.settings.cache() == Mode::Only
            || fetch.tries.may_have_acted
            || fetch.caching().bypass
            || fetch.has_fallen_back()
        {
            let failure = failure.passing_if(fetch.has_fallen_back());
            return self.fail(slot, failure);
        }
        self.rewind(slot);
        self.route(slot);
    }

    pub(super) fn bypass_cache(&mut self, slot: Slot) {
        self.unwatch_cache(slot);
        self.release_hits(slot);
        *self.fetches[slot].caching() = Progress { bypass: true, ..Progress::default() };
    }

    /// Notes the redirect that led to the present hop: its new `entry`, or the `next` of its old one.
    pub(super) fn note_cached_hop(
        &mut self,
        slot: Slot,
        source: Source,
        entry: Option<Entry>,
        next: Option<Key>,
    ) {
        if entry.is_none() && self.fetches[slot].caching.is_none() {
            return;
        }
        self.unwatch_cache(slot);
        let fetch = &mut self.fetches[slot];
        let url = fetch.hop.url.as_str();
        let is_unsendable =
            source == Source::Cache && lacks_secret(self.config.secrets.text(url).as_str());
        let known_key = next.filter(|_| lacks_secret(url));
        let caching = fetch.caching();
        (caching.is_unsendable, caching.known_key, caching.stored) =
            (is_unsendable, known_key, None);
        caching.chain.extend(entry);
        caching.login.end_hop();
    }

    pub(super) fn warn_not_cached(&mut self, slot: Slot, why: &str) {
        let url = self.config.secrets.url(&self.fetches[slot].hop.url);
        self.warn(format!("{url} {why}, so it is not cached"));
    }
}

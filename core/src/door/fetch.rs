//! A request inside the door, and the table of them.

mod state;

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};
use std::sync::Arc;
use std::time::Duration;

use http::Method;
use slab::Slab;
use url::Url;

use self::state::Kind;
pub(super) use self::state::State;
use super::audit::{Audit, agree};
use super::site::{OriginKey, SiteKey};
use super::{auth, caching, download, retry, upload};
use crate::hash::{Map, map};
use crate::{Head, Misuse, Moment, Now, Reach, Request, RequestId, Response, Settings, Ticket};

/// A fetch's place in [`Fetches`]. It is reused, so only a [`Ticket`] may be kept across events.
pub(super) type Slot = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Purpose {
    /// The caller's request.
    Page(RequestId),
    /// The caller's wish for the rules of a URL; it is never sent.
    Rules(RequestId),
    /// The door's own request for an origin's robots.txt.
    RobotsTxt(OriginKey),
    /// Its own request for a certificate that a server has left out.
    Issuer,
    /// Its own request for a page that has worked, to see whether its site has banned us.
    Probe,
    /// Its own request to a site that has answered, to see whether our network is up.
    Check,
}

impl Purpose {
    pub fn id(self) -> Option<RequestId> {
        match self {
            Self::Page(id) | Self::Rules(id) => Some(id),
            Self::RobotsTxt(_) | Self::Issuer | Self::Probe | Self::Check => None,
        }
    }
}

/// Where a fetch is on its way through redirects.
#[derive(Clone, Debug)]
pub(super) struct Hop {
    pub url: Arc<Url>,
    pub reach: Reach,
    /// The redirects followed so far.
    pub count: u32,
    /// A redirect turned the request into a GET without a body.
    pub became_get: bool,
    /// An earlier hop was to an https URL.
    pub after_https: bool,
    /// An earlier hop's certificate was not checked.
    pub after_insecure: bool,
    /// Its answer has changed who the site takes the user for.
    pub is_login: bool,
    /// It or an earlier hop has shown a server who the user is.
    pub has_shown_login: bool,
    /// It was sent to a site that has had the cookies of a login.
    pub is_signed_in: bool,
    /// The redirect that has led it away from the address that was asked for.
    pub detour: Option<Box<super::health::Detour>>,
}

impl Hop {
    pub fn first(request: &Request) -> Self {
        Self {
            url: request.url.clone(),
            reach: request.reach,
            count: 0,
            became_get: false,
            after_https: false,
            after_insecure: false,
            is_login: false,
            has_shown_login: false,
            is_signed_in: false,
            detour: None,
        }
    }
}

/// How far [`Question::AboutToAct`](crate::Question::AboutToAct) has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Notice {
    Due,
    Given,
    Settled,
}

#[derive(Debug)]
pub(super) struct Fetch {
    pub purpose: Purpose,
    pub request: Request,
    pub hop: Hop,
    /// The site and origin of the hop.
    pub site: SiteKey,
    pub origin: OriginKey,
    /// The request's settings over those of the hop's site.
    pub settings: Arc<Settings>,
    pub state: State,
    /// Its state or, while it is [`State::Moving`], the one that it has left.
    last_entered: Kind,
    /// The serial of the ticket for the present state.
    serial: u64,
    /// The first such serial, which tells this fetch from every other.
    pub birth: u64,
    /// The lanes of its flow, or of the flow that it serves.
    pub track: super::gate::Track,
    /// It counts towards its site's supply of work, having had no turn yet.
    pub fresh: bool,
    /// Its URL has the origin that the run's secrets belong to.
    pub at_home: bool,
    /// The headers of the last try had a `Range` of the caller's own.
    pub caller_sets_range: bool,
    /// They had a condition of the caller's own, so a 304 is what it asked for.
    pub caller_sets_condition: bool,
    /// When the rules that allowed this hop expire.
    pub allowed_until: Option<Moment>,
    /// When its request's `stop_after` is over.
    pub stop_at: Option<Moment>,
    /// When its `deadline` is.
    pub deadline: Option<Moment>,
    pub notice: Notice,
    /// It is for robots.txt, which the store of shared turns was found not to have.
    pub not_in_store: bool,
    /// The serial at which its last try was permitted, which tells whose answers came before that.
    pub sent: u64,
    /// Its first turn, and the pause that was kept before it.
    pub started: Option<(Now, Duration)>,
    pub tries: retry::Tries,
    pub auth: auth::Progress,
    pub caching: Option<Box<caching::Progress>>,
    pub download: Option<Box<download::Download>>,
    pub uploaded: Option<Box<upload::Progress>>,
}

impl Fetch {
    pub fn new(
        purpose: Purpose,
        mut request: Request,
        place: (SiteKey, OriginKey),
        settings: Arc<Settings>,
    ) -> Self {
        Self {
            purpose,
            hop: Hop::first(&request),
            site: place.0,
            origin: place.1,
            settings,
            state: State::Moving,
            last_entered: Kind::New,
            serial: 0,
            birth: 0,
            track: Default::default(),
            fresh: false,
            at_home: false,
            caller_sets_range: false,
            caller_sets_condition: false,
            allowed_until: None,
            stop_at: None,
            deadline: None,
            notice: if request.asks.about_to_act { Notice::Due } else { Notice::Settled },
            not_in_store: false,
            sent: 0,
            started: None,
            tries: retry::Tries::default(),
            auth: auth::Progress::default(),
            caching: None,
            uploaded: None,
            download: download::Download::of(&mut request.delivery),
            request,
        }
    }

    pub fn is_robots_txt(&self) -> bool {
        matches!(self.purpose, Purpose::RobotsTxt(_))
    }

    /// Whether it says who we are and nothing else: no header, cookie or password of the user's.
    pub fn is_bare(&self) -> bool {
        matches!(self.purpose, Purpose::RobotsTxt(_) | Purpose::Issuer)
    }

    /// Whether the present hop takes any certificate.
    pub fn skips_checks(&self) -> bool {
        self.settings.insecure == Some(true) && self.hop.url.scheme() == "https"
    }

    /// Whether the present hop or an earlier one does.
    pub fn is_insecure(&self) -> bool {
        self.hop.after_insecure || self.skips_checks()
    }

    /// The response that `head` begins, from the server of the present hop.
    pub fn response(&self, head: Head) -> Response {
        Response {
            version: Some(head.version),
            insecure: self.is_insecure(),
            reach: Reach::supplied_by(&self.hop.url, head.peer),
            ..Response::new(self.hop.url.clone(), head.status, head.headers, bytes::Bytes::new())
        }
    }

    /// The method of the present hop.
    pub fn method(&self) -> &Method {
        if self.hop.became_get { &Method::GET } else { &self.request.method }
    }

    /// The body of the present hop.
    pub fn body(&self) -> bytes::Bytes {
        if self.hop.became_get { bytes::Bytes::new() } else { self.request.body.clone() }
    }

    /// Whether the present hop may be sent again after it may have acted.
    pub fn is_repeatable(&self) -> bool {
        (self.method().is_idempotent() || self.settings.idempotent == Some(true))
            && !self.has_spent_upload()
            && !self.request.scrolls
    }
}

#[derive(Debug)]
pub(super) struct Fetches {
    slab: Slab<Fetch>,
    by_id: Map<RequestId, Slot>,
    used: UsedIds,
    serial: u64,
    /// Those that wait for their site's further answers, and so must not keep its backlog out.
    awaiting_site: usize,
}

impl Fetches {
    pub fn new(seed: u64) -> Self {
        Self {
            slab: Slab::new(),
            by_id: map(seed),
            used: UsedIds::default(),
            serial: 0,
            awaiting_site: 0,
        }
    }

    pub fn claim(&mut self, id: RequestId) -> Result<(), Misuse> {
        if self.used.insert(id.0) { Ok(()) } else { Err(Misuse::ReusedId(id)) }
    }

    pub fn insert(&mut self, mut fetch: Fetch) -> Slot {
        fetch.birth = self.next_serial();
        fetch.serial = fetch.birth;
        let id = fetch.purpose.id();
        let slot = self.slab.insert(fetch);
        self.by_id.extend(id.map(|id| (id, slot)));
        slot
    }

    pub fn remove(&mut self, slot: Slot) -> Fetch {
        let fetch = self.slab.remove(slot);
        if let Some(id) = fetch.purpose.id() {
            self.by_id.remove(&id);
        }
        fetch
    }

    pub fn slot_of(&self, id: RequestId) -> Option<Slot> {
        self.by_id.get(&id).copied()
    }

    /// The fetch that `ticket` is still good for.
    pub fn holder(&self, ticket: Ticket) -> Option<&Fetch> {
        self.slab.get(ticket.slot).filter(|fetch| fetch.serial == ticket.serial)
    }

    pub fn ticket(&self, slot: Slot) -> Ticket {
        Ticket { serial: self.slab[slot].serial, slot }
    }

    /// The tickets of the fetches that pass `test`, oldest fetch first. This looks at every fetch, so it
    /// serves only to stop a whole flow or run.
    pub fn select(&self, test: impl Fn(&Fetch) -> bool) -> Vec<Ticket> {
        let mut chosen: Vec<_> = self.slab.iter().filter(|(_, fetch)| test(fetch)).collect();
        chosen.sort_by_key(|(_, fetch)| fetch.birth);
        chosen.into_iter().map(|(slot, _)| self.ticket(slot)).collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Slot, &Fetch)> {
        self.slab.iter()
    }

    pub fn audit(&self) -> Audit {
        let count =
            |test: fn(&State) -> bool| self.iter().filter(|(_, fetch)| test(&fetch.state)).count();
        let callers = self.iter().filter(|(_, fetch)| fetch.purpose.id().is_some());
        agree("a fetch is in no state", 0, count(|state| matches!(state, State::Moving)))?;
        agree("unfinished requests", self.by_id.len(), callers.count())?;
        agree("fetches that await their site", self.awaiting_site, count(State::awaits_site))
    }

    /// The callers' unfinished requests.
    pub fn unfinished(&self) -> usize {
        self.by_id.len()
    }

    /// Those of them that count against the window.
    pub fn in_window(&self) -> usize {
        self.unfinished() - self.awaiting_site
    }

    pub fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }
}

impl Index<Slot> for Fetches {
    type Output = Fetch;

    fn index(&self, slot: Slot) -> &Fetch {
        &self.slab[slot]
    }
}

impl IndexMut<Slot> for Fetches {
    fn index_mut(&mut self, slot: Slot) -> &mut Fetch {
        &mut self.slab[slot]
    }
}

/// A set of numbers kept as runs, so ids that count up take no room.
#[derive(Debug, Default)]
struct UsedIds {
    last_by_first: BTreeMap<u64, u64>,
}

impl UsedIds {
    /// Adds `id`, and says whether it was new.
    fn insert(&mut self, id: u64) -> bool {
        let below =
            self.last_by_first.range(..=id).next_back().map(|(&first, &last)| (first, last));
        let first = match below {
            Some((_, last)) if id <= last => return false,
            Some((first, last)) if id == last + 1 => first,
            _ => id,
        };
        let last = id.checked_add(1).and_then(|next| self.last_by_first.remove(&next));
        self.last_by_first.insert(first, last.unwrap_or(id));
        true
    }
}

#[cfg(test)]
mod tests {
    use super::UsedIds;

    #[test]
    fn used_ids_merge_into_runs() {
        let mut used = UsedIds::default();
        let ids = [3, 1, u64::MAX, 2, 0, 4];
        assert!(ids.into_iter().all(|id| used.insert(id)));
        assert!(!ids.into_iter().any(|id| used.insert(id)));
        assert_eq!(Vec::from_iter(used.last_by_first), [(0, 4), (u64::MAX, u64::MAX)]);
    }
}

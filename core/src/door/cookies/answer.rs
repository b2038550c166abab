//! What the cookies of an answer do to who the site takes the user for.

use http::{HeaderMap, StatusCode, header};

use super::{Cookie, Held, Shown, login, names_session, short_digest};
use crate::door::Politeness;
use crate::door::caching::{Earning, Grant};
use crate::door::fetch::{Fetch, Purpose, Slot};
use crate::{Head, Owner, is_secret_header, sign_in};

/// A `Set-Cookie` line.
pub(in crate::door) struct SetCookie<'a> {
    pub cookie: Cookie,
    line: &'a [u8],
}

impl<'a> SetCookie<'a> {
    pub fn all(headers: &'a HeaderMap) -> impl Iterator<Item = Self> {
        let lines = headers.get_all(header::SET_COOKIE).iter().map(|line| line.as_bytes());
        lines.filter_map(|line| Some(Self { cookie: Cookie::read(line)?, line }))
    }

    pub fn attribute(&self, name: &str) -> Option<&'a str> {
        let mut parts =
            self.line.rsplit(|&byte| byte == b';').filter_map(|part| str::from_utf8(part).ok());
        parts.find_map(|part| {
            let (found, value) = part.split_once('=').unwrap_or((part, ""));
            found.trim().eq_ignore_ascii_case(name).then_some(value.trim())
        })
    }

    /// Whether it looks like a login's: hidden from scripts, or named like one.
    fn is_session(&self) -> bool {
        self.attribute("httponly").is_some() || self.cookie.is_named_session()
    }

    fn is_removal(&self) -> bool {
        matches!(self.cookie.value(), b"" | b"deleted") || self.attribute("max-age") == Some("0")
    }

    /// Whose the cookie is that it replaces.
    fn replaces(&self, held: &Held) -> Option<Owner> {
        held.iter().find(|(old, _)| old.name() == self.cookie.name()).map(|(_, owner)| *owner)
    }
}

impl Cookie {
    fn is_named_session(&self) -> bool {
        names_session(&String::from_utf8_lossy(self.name()))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Effect {
    Nothing,
    /// The request may have been a login. Its entry is a hit only offline.
    Earns,
    /// It was one, or a logout, and has no entry.
    SignsIn,
}

/// An answer, and what was known when it came.
struct Answer<'a> {
    fetch: &'a Fetch,
    status: StatusCode,
    held: &'a Held,
    shown: Shown,
}

impl Answer<'_> {
    fn has_content(&self) -> bool {
        self.status.is_success() && self.status != StatusCode::NO_CONTENT
    }

    /// Whether it is the last step of a form, or the way back from a site that vouches for the user.
    fn is_led_here(&self) -> bool {
        let hop = &self.fetch.hop;
        let is_earlier_hops =
            |owner: Owner| owner.earned_by().is_some_and(|by| self.fetch.has_earned(by));
        let is_after_form = hop.became_get && !self.fetch.request.method.is_safe();
        (is_after_form || (hop.has_shown_login && self.shown.all.is_none()))
            && !self.held.iter().any(|(_, owner)| is_earlier_hops(*owner))
    }

    /// Whether a form has ended without a page, and so may have raised the session of a visitor.
    fn raises(&self, (cookie, owner): &(Cookie, Owner)) -> bool {
        !self.fetch.method().is_safe()
            && !self.has_content()
            && owner.is_visitor()
            && cookie.is_named_session()
    }

    fn effect(&self, new: &[SetCookie]) -> Effect {
        if self.status.as_u16() >= 400 {
            Effect::Nothing
        } else if self.fetch.is_plainly_login() {
            Effect::SignsIn
        } else {
            let raised = self.held.iter().any(|held| self.raises(held)).then_some(Effect::Earns);
            new.iter().map(|set| self.effect_of(set)).chain(raised).max().unwrap_or(Effect::Nothing)
        }
    }

    fn effect_of(&self, set: &SetCookie) -> Effect {
        let (url, Shown { has_key, has_token, .. }) = (&self.fetch.hop.url, self.shown);
        let (replaced, is_session) = (set.replaces(self.held), set.is_session());
        let is_step = !self.has_content() || sign_in::is_address(url);
        let is_earned = match replaced {
            _ if !self.fetch.method().is_safe() || self.is_led_here() => true,
            // Renewed for the very credentials that earned it.
            Some(Owner::Earned { with: Some(with), .. }) if Some(with) == self.shown.all => false,
            Some(Owner::Earned { .. } | Owner::Login) => {
                has_key || has_token || set.is_removal() || (is_session && is_step)
            }
            _ => {
                has_key
                    || (has_token && (replaced.is_none() || is_session || is_step))
                    || (is_session && is_step && sign_in::has_token_in_path(url))
            }
        };
        let is_sure = || {
            (replaced == Some(Owner::Login) && set.is_removal())

                || (is_session && sign_in::carries_pin(&self.fetch.body()))
                || (is_session && (has_key || has_token) && sign_in::is_address(url))
                // The server knew the user by a cookie, so the page is not the one that its key says.
                || (self.is_led_here()
                    && !self.held.is_empty()
                    && (is_session || replaced.is_some_and(|owner| !owner.is_visitor())))
        };
        match is_earned {
            false => Effect::Nothing,
            true if is_sure() => Effect::SignsIn,
            true => Effect::Earns,
        }
    }

    /// The earned cookies that say more than the request shows.
    fn earned(&self) -> impl Iterator<Item = Owner> {
        self.held
            .iter()
            .map(|(_, owner)| *owner)
            .filter(|owner| self.shown.earner(*owner).is_some())
    }

    /// A digest of the request and of who made it. Its upper half is of the request alone.
    fn digest(&self) -> u64 {
        let Fetch { request, hop, .. } = self.fetch;
        let asked = [request.url.as_str().as_bytes(), &request.body];
        let login = login(self.held, self.earned().filter_map(Owner::earned_by).collect());
        let shown = self.shown.all.unwrap_or_default().to_le_bytes();
        let keys = request.headers.iter().filter(|(name, _)| is_secret_header(name));
        let all = asked.into_iter().chain([hop.url.as_str().as_bytes(), &shown, &login]);
        short_digest(asked) << 32
            | short_digest(all.chain(keys.map(|(_, key)| key.as_bytes()))) >> 32
    }

    /// The request is still a login if it gets no new cookie because it has the one that it once earned.
    fn earns_again(&self) -> Option<Earning> {
        let Fetch { request, hop, .. } = self.fetch;
        let can_earn = !request.method.is_safe() || self.shown.has_key || self.shown.has_token;
        let mut owners = self.held.iter().filter(|_| can_earn && hop.count == 0);
        owners.find_map(|&(_, owner)| {
            let by = owner.earned_by().filter(|by| by >> 32 == self.digest() >> 32)?;
            // One that is no part of the key may be missing when the entry is found.
            let grant =
                self.shown.earner(owner).is_none().then(|| Grant::for_host(&hop.url, owner));
            Some(Earning { by, grants: Vec::from_iter(grant) })
        })
    }

    /// The cookies that the answer earns or raises, their owner, and what its entry remembers of that.
    fn earnings<'a>(&'a self, new: &'a [SetCookie]) -> (Vec<(&'a Cookie, Owner)>, Earning) {
        let (url, by) = (&self.fetch.hop.url, self.digest());
        let owner = self.earner(by);
        // The digest covers what was earned before, so it stands for those cookies too.
        let earlier =
            self.held.iter().filter(|old| old.1.earned_by().is_some() || self.raises(old));
        let stays = |cookie: &&Cookie| new.iter().all(|set| set.cookie.name() != cookie.name());
        let mut cookies = Vec::from_iter(earlier.map(|(cookie, _)| cookie).filter(stays));
        let mut grants = Vec::from_iter(cookies.first().map(|_| Grant::for_host(url, owner)));
        for set in new.iter().filter(|set| !set.is_removal()) {
            cookies.push(&set.cookie);
            grants.extend(Grant::for_cookie(url, set, owner));
        }
        if grants.is_empty() {
            grants.push(Grant::for_host(url, Owner::Anyone));
        }
        (cookies.into_iter().map(|cookie| (cookie, owner)).collect(), Earning { by, grants })
    }

    /// The old cookies that become a login's. A server that sets nothing has raised the session that it
    /// gave the visitor. Once an earned cookie is replaced, its digest must not live on in those that
    /// shared it, or they would find its pages after a logout.
    fn taken_over(&self, new: &[SetCookie]) -> impl Iterator<Item = &Cookie> {
        let is_ended = |by| {
            new.iter().any(|set| set.replaces(self.held).and_then(Owner::earned_by) == Some(by))
        };
        let taken = self
            .held
            .iter()
            .filter(move |(_, owner)| new.is_empty() || owner.earned_by().is_some_and(is_ended));
        taken.map(|(cookie, _)| cookie)
    }

    /// Whose a cookie is that this request, known as `by`, has earned.
    fn earner(&self, by: u64) -> Owner {
        let is_alone =
            self.fetch.method().is_safe() && !self.is_led_here() && self.earned().next().is_none();
        let has_secret = self.shown.has_key || self.shown.has_token;
        Owner::Earned { by, with: self.shown.all.filter(|_| is_alone && has_secret) }
    }

    /// Whose a cookie is that came unasked. One that a user is handed is no visitor's.
    fn heir(&self, set: &SetCookie) -> Owner {
        let users =
            || self.shown.all.map(|with| Owner::Earned { by: self.digest(), with: Some(with) });
        set.replaces(self.held)
            .or_else(|| self.earned().next())
            .or_else(users)
            .unwrap_or(Owner::Anyone)
    }
}

impl Politeness {
    /// Puts the cookies of an answer in the jar, and notes whose they are.
    pub(in crate::door) fn take_cookies(&mut self, slot: Slot, head: &Head) {
        let fetch = &self.fetches[slot];
        let Purpose::Page(id) = fetch.purpose else { return };
        let sets_any = head.headers.contains_key(header::SET_COOKIE);
        let (is_redirect, is_safe) = (head.status.is_redirection(), fetch.method().is_safe());
        if !fetch.request.uses_jar()
            || !(sets_any || is_redirect || !is_safe || fetch.holds_earned())
        {
            return;
        }
        let held = self.held_cookies(slot);
        // A server may repeat its cookies with any page, but not with the redirect that ends a form.
        let is_new = |set: &SetCookie| match set.replaces(&held) {
            None => !set.is_removal(),
            Some(_) => {
                (is_redirect && !is_safe)
                    || set.is_removal()
                    || held.iter().all(|(old, _)| *old != set.cookie)
            }
        };
        let new = Vec::from_iter(SetCookie::all(&head.headers).filter(is_new));
        let (fetch, shown) = (&self.fetches[slot], self.shown(slot, &held));
        let answer = Answer { fetch, status: head.status, held: &held, shown };
        let (effect, url) = (answer.effect(&new), fetch.hop.url.clone());

        let (owners, earning) = match effect {
            Effect::Nothing => (
                new.iter().map(|set| (&set.cookie, answer.heir(set))).collect(),
                answer.earns_again(),
            ),
            Effect::Earns => {
                let (owners, earning) = answer.earnings(&new);
                (owners, Some(earning))
            }
            Effect::SignsIn => {
                let cookies = new.iter().map(|set| &set.cookie).chain(answer.taken_over(&new));
                (cookies.map(|cookie| (cookie, Owner::Login)).collect(), None)
            }
        };
        if let Some(jar) = &mut self.jar {
            if sets_any {
                jar.store(&url, &head.headers, fetch.request.asks.recover.then_some(id));
            }
            for (cookie, owner) in owners {
                jar.assign(&url, &cookie.0, owner);
            }
        }
        if effect != Effect::Nothing {
            self.cache.replayed.forget(&url);
        }
        let fetch = &mut self.fetches[slot];
        fetch.hop.is_login = effect == Effect::SignsIn;
        fetch.hop.has_shown_login |= effect != Effect::Nothing || shown.all.is_some();
        if fetch.hop.is_login {
            fetch.forget_redirects();
        }
        fetch.note_earning(earning);
    }
}

//! What an answer is: the page, a redirect, a "not yet", a refusal, or a failure of that URL alone.
//! Every answer is classified here, from the network and from the cache, and nowhere else.

use std::fmt;
use std::time::Duration;

use http::{HeaderMap, StatusCode, header};

use super::Politeness;
use super::fetch::{Fetch, Purpose, Slot};
use super::marks::{self, Mark, Screen};
use super::site::SiteKey;
use crate::cache::Entry;
use crate::header::{quota, retry_after};
use crate::{Failure, FailureKind, Head, Moment, Now, Settings, Wait, sign_in, site_name};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Meaning {
    /// What the caller asked for.
    Page,
    /// A redirect that is to be followed.
    Redirect,
    NotYet(Delay),
    Refusal(Refusal),
    /// It concerns this URL alone, and asking again would not help.
    Failure,
}

/// Why the page is not to be had yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Delay {
    /// The site wants fewer requests, and has not acted on this one.
    Limit,
    /// The site is overloaded.
    Overload,
    /// Something has gone wrong that may pass.
    Error,
    /// The site is well, and is preparing this page.
    Preparation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Refusal {
    /// A 403, or another status that turns the client away.
    Forbidden,
    /// A 401: the site does not accept the login, or wants one.
    Unauthorized,
    /// A challenge of this vendor.
    Challenge(&'static str),
    /// A sign-in page, in place of the page that redirected to it.
    SignIn,
    /// A sign-in page at the address of another, though the user had signed in.
    LostLogin,
}

/// A head, and what it has been found to mean.
#[derive(Debug)]
pub(super) struct Heard {
    pub head: Head,
    pub meaning: Meaning,
    /// The wait that the server named, or the hold on its site. It stands in for the back-off.
    pub not_before: Option<(Moment, Wait)>,
}

impl Heard {
    /// Whether the server may have acted on the request.
    pub fn has_acted(&self) -> bool {
        let is_turned_away = matches!(
            self.meaning,
            Meaning::NotYet(Delay::Limit) | Meaning::Refusal(Refusal::Challenge(_))
        );
        !is_turned_away && !matches!(self.head.status.as_u16(), 307 | 308 | 401 | 407 | 408)
    }

    /// Whether these settings allow another try.
    pub fn is_transient(&self, settings: &Settings) -> bool {
        // What says "not yet" in another way is asked again whenever a 429 would be.
        let like_429 = || Head::new(StatusCode::TOO_MANY_REQUESTS, HeaderMap::new(), None);
        match self.meaning {
            Meaning::NotYet(Delay::Error) => true,
            Meaning::NotYet(Delay::Overload) => settings.is_transient(&self.head),
            Meaning::NotYet(_) => {
                settings.is_transient(&self.head) || settings.is_transient(&like_429())
            }
            _ => false,
        }
    }
}

impl Meaning {
    /// What the server said with `status`, for people.
    pub fn describe(self, status: StatusCode, headers: &HeaderMap) -> impl fmt::Display {
        let lag = marks::lag(headers);
        fmt::from_fn(move |f| {
            write!(f, "HTTP {}", status.as_u16())?;
            match self {
                Self::NotYet(Delay::Limit) if let Some(code) = lag => {
                    write!(f, " with MediaWiki's {code} error, which says to slow down")
                }
                Self::NotYet(Delay::Limit) if status != 429 => {
                    f.write_str(", which says to slow down")
                }
                Self::NotYet(Delay::Preparation) => {
                    f.write_str(", which says that the page is not ready")
                }
                Self::Refusal(Refusal::Challenge(vendor)) => {
                    write!(f, " with a challenge of {vendor}")
                }
                Self::Refusal(Refusal::LostLogin) => f.write_str(" with a sign-in page"),
                _ => Ok(()),
            }
        })
    }
}

/// Whether `status` may be about who is asking, and not about what is asked for. Sites that ban make
/// up their own, such as 444 and 999.
pub(super) fn turns_away(status: StatusCode) -> bool {
    match status.as_u16() {
        401..=403 | 406 | 418 | 451 | 600.. => true,
        _ => status.is_client_error() && status.canonical_reason().is_none(),
    }
}

/// The delay that a head asks of the whole site, whichever request drew it.
fn site_delay(head: &Head, now: Now) -> Option<Delay> {
    let is_limit = match head.status {
        StatusCode::SERVICE_UNAVAILABLE => return Some(Delay::Overload),
        StatusCode::TOO_MANY_REQUESTS => true,
        StatusCode::FORBIDDEN => {
            head.headers.contains_key(header::RETRY_AFTER)
                || quota::read(&head.headers, now.wall).is_some_and(|quota| quota.remaining == 0)
        }
        _ => marks::lag(&head.headers).is_some(),
    };
    is_limit.then_some(Delay::Limit)
}

impl Fetch {
    /// What `head` means to this fetch, as far as a head can tell.
    pub fn meaning(&self, head: &Head, now: Now) -> Meaning {
        let status = head.status;
        // The user's idea of a page to try again must not turn robots.txt into "no rules".
        let may_pass = !self.is_robots_txt()
            || status.is_server_error()
            || status == StatusCode::REQUEST_TIMEOUT;
        let follows = self.settings.max_redirects() > 0;
        if let Some(vendor) = marks::challenge(head) {
            return Meaning::Refusal(Refusal::Challenge(vendor));
        } else if let Some(delay) = site_delay(head, now) {
            return Meaning::NotYet(delay);
        }
        match status.as_u16() {
            _ if may_pass && self.settings.is_transient(head) => Meaning::NotYet(Delay::Error),
            202 if self.method().is_safe() => Meaning::NotYet(Delay::Preparation),
            304 if !self.caller_sets_condition => Meaning::Failure,
            200..300 | 304 => Meaning::Page,
            300..400 if !follows => Meaning::Page,
            301..=303 | 307 | 308 if head.headers.contains_key(header::LOCATION) => {
                Meaning::Redirect
            }
            _ if status == StatusCode::UNAUTHORIZED => Meaning::Refusal(Refusal::Unauthorized),
            _ if turns_away(status) => Meaning::Refusal(Refusal::Forbidden),
            _ => Meaning::Failure,
        }
    }

    /// The screen for the body of `head`, if that can change what it means.
    pub fn screen(&self, head: &Head, meaning: Meaning) -> Option<Screen> {
        // A caller that may decline a redirect needs to have sign-in pages known beforehand.
        let may_matter = matches!(self.purpose, Purpose::Page(_))
            && (self.hop.count > 0 || self.request.asks.follow);
        let is_known = matches!(meaning, Meaning::Refusal(Refusal::Challenge(_)));
        let is_sign_in = || {
            sign_in::is_address(&self.hop.url)
                || super::health::leads_back(&self.hop.url, &self.request.url)
        };
        let is_signed_in = self.hop.is_signed_in
            && self.request.method.is_safe()
            && self.wants_no_sign_in()
            && !sign_in::is_address(&self.hop.url);
        Screen::of(head, || may_matter && is_sign_in(), is_signed_in).filter(|_| !is_known)
    }

    /// Whether the fetch was not looking for a sign-in page, so that a redirect to one is a refusal.
    pub fn wants_no_sign_in(&self) -> bool {
        !sign_in::is_address(&self.request.url)
    }
}

impl Politeness {
    /// Classifies a head, and holds its site for as long as it tells us to. A hold binds the site
    /// even if the request that drew it is gone.
    pub(super) fn heed(
        &mut self,
        site: SiteKey,
        fetch: Option<Slot>,
        head: Head,
        granted: Moment,
    ) -> Heard {
        let now = self.now;
        let fetch = fetch.map(|slot| &self.fetches[slot]);
        let meaning = fetch.map_or(Meaning::Failure, |fetch| fetch.meaning(&head, now));
        let quota = quota::read(&head.headers, now.wall);
        let (mut not_before, mut holds_site, mut refusal) = (None, false, None);
        if meaning != Meaning::Page {
            let settings =
                fetch.map_or(&self.sites[site].profile.settings, |fetch| &fetch.settings);
            let failures = fetch.map_or(0, |fetch| fetch.tries.failures());
            let delay = site_delay(&head, now);
            // A wait of nothing is no reason to come back sooner than we would have.
            let real =
                |wait: Duration, reason| (!wait.is_zero()).then_some((now.mono + wait, reason));
            let named = retry_after::wait(&head.headers, now.wall)
                .and_then(|wait| real(wait, Wait::RetryAfter));
            let spent = quota
                .filter(|quota| quota.remaining == 0)
                .and_then(|quota| real(quota.reset, Wait::Quota));
            not_before = match meaning {
                _ if delay.is_some() => {
                    named.or(spent).or(real(settings.backoff(failures + 1), Wait::Backoff))
                }
                Meaning::NotYet(_) => named,
                _ => None,
            };
            holds_site = meaning != Meaning::NotYet(Delay::Preparation);
            refusal = not_before.map(|(until, _)| until).zip(delay);
        }
        let budget = self.sites.with_budget(site).1;
        let is_overdrawn = quota.is_some_and(|quota| {
            budget.hear_quota(quota.remaining, now.mono + quota.reset, granted, now.mono)
        });
        self.hold_site(site, not_before.filter(|_| holds_site));
        self.heed_at_address(site, refusal);
        if is_overdrawn {
            self.withdraw_unwritten(site);
        }
        Heard { head, meaning, not_before }
    }

    fn hold_site(&mut self, site: SiteKey, hold: Option<(Moment, Wait)>) {
        if let Some((until, reason)) = hold {
            self.sites.with_budget(site).1.hold(until, reason);
            self.withdraw_unwritten(site);
        }
        if self.sites.with_budget(site).1.held().0 > self.now.mono {
            self.share_hold(site);
        }
    }

    /// Takes in what the body of an answer gives away.
    pub(super) fn heed_mark(&mut self, slot: Slot, heard: &mut Heard, mark: Mark) {
        heard.meaning = self.marked(slot, heard.meaning, mark);
        let is_named = heard.not_before.is_some_and(|(_, reason)| reason != Wait::Backoff);
        if let (Mark::RateLimit(wait), false) = (mark, is_named) {
            heard.not_before = Some((self.now.mono + wait, Wait::RetryAfter));
            self.hold_site(self.fetches[slot].site, heard.not_before);
        }
    }

    /// What an answer with this `meaning` is, once its body has shown `mark`.
    fn marked(&mut self, slot: Slot, meaning: Meaning, mark: Mark) -> Meaning {
        let fetch = &self.fetches[slot];
        match mark {
            Mark::Challenge(vendor) => Meaning::Refusal(Refusal::Challenge(vendor)),
            Mark::RateLimit(_) => Meaning::NotYet(Delay::Limit),
            Mark::SignInPage => Meaning::Refusal(Refusal::LostLogin),
            Mark::PasswordField => {
                self.sites[fetch.site].sign_in_page = Some(fetch.hop.url.clone());
                let is_refusal = fetch.hop.count > 0 && fetch.wants_no_sign_in();
                if is_refusal { Meaning::Refusal(Refusal::SignIn) } else { meaning }
            }
        }
    }

    /// What a stored answer means to a fetch. An earlier version may have stored a challenge or a 202.
    pub(super) fn stored_meaning(&mut self, slot: Slot, entry: &mut Entry) -> Meaning {
        let head = Head::new(entry.status, std::mem::take(&mut entry.headers), None);
        let fetch = &self.fetches[slot];
        let meaning = fetch.meaning(&head, self.now);
        let mark = fetch.screen(&head, meaning).and_then(|mut screen| screen.read(&entry.body));
        entry.headers = head.headers;
        mark.map_or(meaning, |mark| self.marked(slot, meaning, mark))
    }

    pub(super) fn sign_in_failure(&self, page: &url::Url) -> Failure {
        let page = self.config.secrets.url(page).to_string();
        let message = format!(
            "it was redirected to the sign-in page {page:.200}; sign in, and give the cookies of that session"
        );
        Failure::new(FailureKind::Login, message)
    }

    /// Whether `url` has been seen to be a sign-in page, whatever its query.
    pub(super) fn is_sign_in_page(&self, url: &url::Url) -> bool {
        let known =
            self.sites.find(site_name(url)).and_then(|site| self.sites[site].sign_in_page.as_ref());
        known.is_some_and(|known| known.path() == url.path()) && sign_in::is_address(url)
    }
}

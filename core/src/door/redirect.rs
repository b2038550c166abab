//! Following a redirect. The new hop is routed like a new request, so it is checked and paced.

use std::sync::Arc;

use http::{Method, header};
use percent_encoding::{CONTROLS, percent_encode};
use url::Url;

use super::Politeness;
use super::caching::Handover;
use super::fetch::{Hop, Slot, State};
use super::health::{Detour, Unexplained};
use super::retry::Prospect;
use super::route::strip;
use crate::request::check_url;
use crate::{Failure, FailureKind, Question, Response, Source, cache, sign_in, site_name};

#[derive(Debug)]
pub(super) struct Redirect {
    pub response: Response,
    pub target: Arc<Url>,
    /// The cache key of the next hop, if the redirect came from the cache.
    next: Option<cache::Key>,
    pub detour: Option<Box<Detour>>,
}

impl Response {
    /// Where its `Location` leads.
    pub(crate) fn redirect_target(&self) -> Result<Url, String> {
        let location = self.headers.get(header::LOCATION).map_or(&[][..], |value| value.as_bytes());
        // Bytes outside ASCII are kept as they are, whatever encoding they were meant in.
        let location = percent_encode(location.trim_ascii(), CONTROLS).to_string();
        let mut url = self.url.join(&location).map_err(|error| error.to_string())?;
        check_url(&url).map_err(|failure| failure.message)?;
        strip(&mut url);
        Ok(url)
    }
}

impl Politeness {
    pub(super) fn redirect(&mut self, slot: Slot, response: Response, next: Option<cache::Key>) {
        let fetch = &self.fetches[slot];
        let most = fetch.settings.max_redirects();
        let target = match response.redirect_target() {
            Ok(_) if fetch.hop.count >= most => Err(format!("more than {most} redirects")),
            Ok(url) => Ok(Arc::new(url)),
            Err(cause) => Err(format!("a redirect cannot be followed: {cause}")),
        };
        match target {
            Ok(target) => {
                let mut redirect = Redirect { response, target, next, detour: None };
                let is_news = redirect.response.source != Source::Cache;
                if !is_news {
                    redirect.detour = fetch.hop.detour.clone();
                }
                match is_news.then(|| self.note_redirect(slot, &mut redirect)).flatten() {
                    Some(site) => self.await_explanation(slot, site, Unexplained::Led(redirect)),
                    None => self.offer_redirect(slot, redirect),
                }
            }
            Err(message) => {
                let cached = response.source == Source::Cache;
                let failure = Failure::new(FailureKind::Redirect, message).with(response);
                if cached {
                    // Redirects that were stored at different times can make a loop that never was.
                    self.refetch_or_fail(slot, failure);
                } else {
                    self.setback(slot, failure, Prospect::default());
                }
            }
        }
    }

    /// Follows a redirect, if the caller need not be asked first.
    pub(super) fn offer_redirect(&mut self, slot: Slot, redirect: Redirect) {
        if !self.fetches[slot].request.asks.follow {
            return self.follow(slot, redirect);
        }
        let question = Question::Follow(redirect.target.clone());
        let ticket = self.enter(slot, State::AwaitingFollow(Box::new(redirect)));
        self.ask(ticket, question);
    }

    pub(super) fn on_follow(&mut self, slot: Slot, allowed: bool) {
        let State::AwaitingFollow(redirect) = self.leave(slot) else { return };
        if allowed {
            return self.follow(slot, *redirect);
        }
        // A page of another site is never looked at, so its address has to do.
        let fetch = &self.fetches[slot];
        let signs_in_elsewhere = redirect.detour.as_ref().is_some_and(|detour| detour.is_temporary)
            && site_name(&redirect.target) != site_name(&fetch.hop.url)
            && sign_in::is_address(&redirect.target);
        if fetch.wants_no_sign_in()
            && (signs_in_elsewhere || self.is_sign_in_page(&redirect.target))
        {
            return self.fail(slot, self.sign_in_failure(&redirect.target).with(redirect.response));
        }
        match self.doubting_site(slot, redirect.detour.as_deref()) {
            Some(site) => self.await_explanation(slot, site, Unexplained::Declined(*redirect)),
            None => self.end_at(slot, *redirect),
        }
    }

    /// Ends a fetch at a redirect that its caller has declined.
    pub(super) fn end_at(&mut self, slot: Slot, redirect: Redirect) {
        // To this caller the redirect is the answer, and it must be so again offline. One that leads
        // back to itself is left out: it would replace the page with a loop.
        let is_loop = redirect.target == redirect.response.url;
        let entries =
            if is_loop { Vec::new() } else { self.entries_to_store(slot, &redirect.response) };
        self.store_and_end(slot, entries, redirect.response, Handover::Response);
    }

    fn follow(&mut self, slot: Slot, redirect: Redirect) {
        let Redirect { response, target, next, detour } = redirect;
        let fetch = &self.fetches[slot];
        let becomes_get = match response.status.as_u16() {
            303 => fetch.method() != Method::HEAD,
            301 | 302 => fetch.method() == Method::POST,
            _ => false,
        };
        let hop = Hop {
            url: target,
            reach: self.reach_after(&fetch.hop, &response),
            count: fetch.hop.count + 1,
            became_get: fetch.hop.became_get || becomes_get,
            after_https: fetch.hop.after_https || fetch.hop.url.scheme() == "https",
            after_insecure: response.insecure,
            is_login: false,
            has_shown_login: fetch.hop.has_shown_login,
            is_signed_in: false,
            detour,
        };
        let entry = self.entry_for(slot, &response);
        self.move_to(slot, hop);
        self.note_cached_hop(slot, response.source, entry, next);
        self.route(slot);
    }
}

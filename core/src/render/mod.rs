//! The requests of a page in a browser: what they may carry and reach, and what their failures mean.

mod progress;

use std::collections::BTreeMap;
use std::sync::Arc;

use http::{HeaderName, header};
use url::Url;

pub use self::progress::{Admission, MAX_NAVIGATIONS, MAX_REQUESTS, Next, Progress};
use crate::{Failure, FailureKind, Reach, Request, Response, Settings, same_site};

/// A request as a browser tells of it.
#[derive(Clone, Copy, Debug)]
pub struct Subrequest<'a> {
    /// The browser's name for it.
    pub id: &'a str,
    /// Its name for the frame that asks or, for a document, that is to show it.
    pub frame: &'a str,
    /// Its name for the request whose redirect led to this one.
    pub redirected_from: Option<&'a str>,
    /// What it is for.
    pub role: Role,
}

/// What a page asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The document of a frame, or of the tab.
    Document,
    /// A script, or data for one: what the page's content may be made of.
    Content,
    /// A style sheet, or anything else that leaves its content as it is.
    Trimming,
}

/// Whether a request with these headers is needless, whatever role the browser gives it: it is for
/// an image, an endless stream, a service worker or a later page.
pub fn is_needless<'a>(header: impl Fn(&str) -> Option<&'a str>) -> bool {
    let accept = header("accept").unwrap_or_default();
    accept.starts_with("image/")
        || accept == "text/event-stream"
        || header("service-worker").is_some()
        || header("sec-purpose").is_some()
}

/// A document in one of the tab's frames.
#[derive(Clone, Debug)]
struct Frame {
    url: Arc<Url>,
    reach: Reach,
}

/// What a tab has been given, and so who may be behind each of its requests.
#[derive(Clone, Debug)]
pub struct Frames {
    /// The user's request.
    request: Request,
    /// The address of what the tab shows.
    shown: Arc<Url>,
    frames: BTreeMap<String, Frame>,
    /// The id of the top frame.
    top: Option<String>,
    /// The reach of each redirect that the browser has been given, by its request.
    redirects: BTreeMap<String, Reach>,
    /// The narrowest reach of any document so far, for requests that any of them may have caused.
    narrowest: Reach,
}

/// Whether a header of the user's request is about that request alone.
fn is_particular(name: &HeaderName) -> bool {
    matches!(name.as_str(), "accept" | "range" | "referer")
        || ["content-", "if-"].iter().any(|start| name.as_str().starts_with(start))
}

/// Whether a request header is for the door to set or to leave out.
fn is_the_doors(name: &str) -> bool {
    const NAMES: [&str; 11] = [
        "accept-encoding",
        "accept-language",
        "connection",
        "content-length",
        "cookie",
        "from",
        "host",
        "referer",
        "transfer-encoding",
        "upgrade-insecure-requests",
        "user-agent",
    ];
    NAMES.contains(&name) || name.starts_with("sec-") || name.starts_with("proxy-")
}

impl Frames {
    /// For a tab that is to show `document`, the response to the user's `request`.
    pub fn new(request: Request, document: &Response) -> Self {
        Self {
            request,
            shown: document.url.clone(),
            frames: BTreeMap::new(),
            top: None,
            redirects: BTreeMap::new(),
            narrowest: document.reach,
        }
    }

    /// What to give the door for `request`, which is as the browser would send it. Redirects go back
    /// to the browser, which knows what each origin may read and resolves URLs against the right one.
    pub fn request_for(&self, asked: Subrequest, mut request: Request) -> Request {
        let frame = self.frames.get(asked.frame).filter(|_| asked.role != Role::Document);
        let redirect = asked.redirected_from.and_then(|id| self.redirects.get(id));
        let reach = frame.map_or(self.narrowest, |frame| frame.reach);
        request.reach = reach.max(redirect.copied().unwrap_or(reach));
        request.referrer = Some(frame.map_or(&self.shown, |frame| &frame.url).clone());
        (request.urgent, request.asks.follow, request.is_part) = (true, true, true);
        request.anonymous = self.is_cross_site(asked, frame, &request);
        let own = request.headers.iter().filter(|(name, _)| !is_the_doors(name.as_str()));
        request.headers = own.map(|(name, value)| (name.clone(), value.clone())).collect();

        let mut settings = Settings {
            error_body: Some(true),
            truncate: Some(false),
            idempotent: Some(false),
            ..self.request.settings.as_deref().cloned().unwrap_or_default()
        };
        if request.url.origin() == self.request.url.origin() && !request.anonymous {
            let given = &self.request.headers;
            for (name, value) in given.iter().filter(|(name, _)| !is_particular(name)) {
                // A page that has filled the map loses only the user's headers.
                let _ = request.headers.try_insert(name, value.clone());
            }
            request.credentials.clone_from(&self.request.credentials);
            if request.credentials.is_none() {
                let url = Arc::make_mut(&mut request.url);
                let _ = url.set_username(self.request.url.username());
                let _ = url.set_password(self.request.url.password());
            }
        } else {
            settings.robots = settings.robots.filter(|&obeyed| obeyed);
            settings.pause = None;
        }
        request.with(settings)
    }

    /// Whether a stranger to the request's site may be behind it. Sending the tab somewhere is no
    /// more than a redirect could do.
    fn is_cross_site(&self, asked: Subrequest, frame: Option<&Frame>, request: &Request) -> bool {
        let is_stranger = |page: &Url| !same_site(page, &request.url);
        if self.moves_tab(asked) && request.method.is_safe() {
            return false;
        }
        // A page can withhold its `Referer`, but cannot name another origin in it.
        let named = request.headers.get(header::REFERER);
        let named = named.and_then(|page| Url::parse(page.to_str().ok()?).ok());
        is_stranger(&self.shown)
            || match frame.map(|frame| &*frame.url).or(named.as_ref()) {
                Some(asker) => is_stranger(asker),
                None => self.frames.values().any(|frame| is_stranger(&frame.url)),
            }
    }

    fn moves_tab(&self, asked: Subrequest) -> bool {
        asked.role == Role::Document && self.top.as_deref() == Some(asked.frame)
    }

    /// Notes a response that the browser is about to get. Returns whether its scripts may see the
    /// jar's cookies, as only those of a document of the tab's own site may.
    pub fn served(&mut self, asked: Subrequest, response: &Response) -> bool {
        if response.status.is_redirection() {
            self.redirects.insert(asked.id.to_owned(), response.reach);
        } else if asked.role == Role::Document {
            self.top.get_or_insert_with(|| asked.frame.to_owned());
            if self.moves_tab(asked) {
                self.shown = response.url.clone();
            }
            let frame = Frame { url: response.url.clone(), reach: response.reach };
            self.frames.insert(asked.frame.to_owned(), frame);
            self.narrowest = self.narrowest.max(response.reach);
        }
        asked.role == Role::Document && same_site(&self.shown, &response.url)
    }

    /// Whether the page is not what a visitor gets, after this `failure` of its request for `url`.
    ///
    /// What every run and every visitor is refused, such as a 401 or a 404, is part of the page as it
    /// is, and so is what robots.txt keeps from us. Another site's failure is taken for a tracker's.
    pub fn is_spoilt_by(&self, role: Role, url: &Url, failure: &Failure) -> bool {
        use FailureKind::*;
        let visitors_get_it = match failure.kind {
            Stopped => return true,
            Http => failure.may_pass() || failure.status().is_some_and(|it| it.is_server_error()),
            Timeout | Incomplete | Protocol | TooLarge => true,
            Dns | Login | Cancelled => false,
            _ => failure.may_pass(),
        };
        role == Role::Content && visitors_get_it && same_site(&self.shown, url)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOME: &str = "https://example.org/";

    fn response(url: &str, status: u16, reach: Reach) -> Response {
        let (url, status) = (Url::parse(url).unwrap(), status.try_into().unwrap());
        Response { reach, ..Response::new(url, status, Default::default(), "<p>".into()) }
    }

    fn by(frame: &str, role: Role) -> Subrequest<'_> {
        Subrequest { id: "first", frame, redirected_from: None, role }
    }

    fn get(url: &str) -> Request {
        Request::get(url).unwrap()
    }

    fn tab(request: Request, reach: Reach) -> Frames {
        let document = response(HOME, 200, reach);
        let mut tab = Frames::new(request, &document);
        assert!(tab.served(by("top", Role::Document), &document));
        tab
    }

    #[test]
    fn what_a_public_server_supplies_reaches_only_public_addresses() {
        let reach = |tab: &Frames, asked| tab.request_for(asked, get(HOME)).reach;
        let script = by("top", Role::Content);
        assert_eq!(reach(&tab(get(HOME), Reach::PublicOnly), script), Reach::PublicOnly);

        let mut private = tab(get(HOME), Reach::Anywhere);
        private.served(script, &response("https://cdn.example/", 302, Reach::PublicOnly));
        let hop = Subrequest { redirected_from: Some(script.id), ..script };
        assert_eq!(reach(&private, hop), Reach::PublicOnly);

        let frame = by("inner", Role::Document);
        assert_eq!(reach(&private, frame), Reach::Anywhere);
        private.served(frame, &response("https://frame.example/", 200, Reach::PublicOnly));
        for (asker, expected) in
            [("inner", Reach::PublicOnly), ("worker", Reach::PublicOnly), ("top", Reach::Anywhere)]
        {
            assert_eq!(reach(&private, by(asker, Role::Content)), expected, "{asker}");
        }
        assert_eq!(reach(&private, by("top", Role::Document)), Reach::PublicOnly);
    }

    #[test]
    fn what_was_given_for_the_page_stays_with_its_origin() {
        let request = get("https://me:pw@example.org/");
        let request =
            request.header("x-api-key", "k").unwrap().header("if-none-match", "1").unwrap();
        let request = request.with(Settings { robots: Some(false), ..Settings::default() });
        let tab = tab(request, Reach::PublicOnly);
        let given = |url| {
            let it = tab.request_for(by("top", Role::Content), get(url));
            (it.headers.len(), it.url.password().is_some(), it.settings.unwrap().robots)
        };
        assert_eq!(given("https://example.org/a.js"), (1, true, Some(false)));
        assert_eq!(given("https://example.org:8443/a.js"), (0, false, None));
    }

    #[test]
    fn a_page_keeps_its_own_headers_but_cannot_change_who_asks() {
        let names = ["user-agent", "from", "sec-ch-ua", "cookie", "origin", "x-requested-with"];
        let wish = names.iter().fold(get(HOME), |wish, name| wish.header(name, "a").unwrap());
        let request = tab(get(HOME), Reach::PublicOnly).request_for(by("top", Role::Content), wish);
        assert_eq!(Vec::from_iter(request.headers.keys()), names[4..]);
    }

    #[test]
    fn a_stranger_gets_none_of_the_users_logins() {
        let mut tab = tab(get(HOME).header("x-api-key", "k").unwrap(), Reach::PublicOnly);
        let ad = "https://ads.example/";
        assert!(!tab.served(by("ad", Role::Document), &response(ad, 200, Reach::PublicOnly)));
        let from = |page| get(HOME).header("referer", page).unwrap();
        for (asked, wish, anonymous) in [
            (by("top", Role::Content), get("https://api.example.org/a.js"), false),
            (by("top", Role::Content), get(ad), true),
            (by("top", Role::Document), get(ad), false),
            (by("ad", Role::Content), get(HOME), true),
            (by("ad", Role::Content), get(ad), true),
            (by("new", Role::Document), from(HOME), false),
            (by("new", Role::Document), from(ad), true),
            (by("new", Role::Document), get(HOME), true),
        ] {
            let request = tab.request_for(asked, wish);
            assert_eq!(request.anonymous, anonymous, "{asked:?} {request:?}");
            assert!(!anonymous || request.headers.is_empty());
        }
    }

    #[test]
    fn a_page_is_spoilt_only_by_content_of_its_own_site_that_a_visitor_would_get() {
        let (own, other) = ("https://api.example.org/", "https://tracker.example/");
        let of = |kind| Failure::new(kind, "");
        let http = |status| of(FailureKind::Http).with(response(own, status, Reach::PublicOnly));
        for (role, url, failure, spoils) in [
            (Role::Content, own, http(501), true),
            (Role::Content, own, http(429).passing_if(true), true),
            (Role::Content, own, of(FailureKind::Timeout), true),
            (Role::Content, own, of(FailureKind::Blocked), true),
            (Role::Trimming, other, of(FailureKind::Stopped), true),
            (Role::Content, own, http(401), false),
            (Role::Content, own, of(FailureKind::Robots), false),
            (Role::Content, other, http(503), false),
            (Role::Trimming, own, http(503), false),
        ] {
            let tab = tab(get(HOME), Reach::PublicOnly);
            let found = tab.is_spoilt_by(role, &url.parse().unwrap(), &failure);
            assert_eq!(found, spoils, "{role:?} {url} {failure:?}");
        }
    }
}

//! One page in the browser, from a new context to its DOM.
//!
//! Each page has a context of its own, so it shares no process or storage with another, and
//! disposing of the context ends all that the page started.

use std::collections::{BTreeMap, BTreeSet};

use politeness::render::{Admission, MAX_NAVIGATIONS, MAX_REQUESTS, Next, Progress};
use politeness::{Failure, FailureKind, Moment, Redacted, Request, Response};
use serde_json::{Value, json};

use super::cookies::Cookies;
use super::devtools::{DevTools, Message};
use super::fetches::{Fetched, Fetches};
use super::intercept::Paused;
use super::page::{Page, is_html, labelled};
use super::{Options, Rendered, stand_in};

const LOOK: &str = include_str!("look.js");
/// Runs before the scripts of each frame. The proxy would refuse these; a page that finds them
/// absent goes on without.
const DISARM: &str = "for (const name of ['RTCPeerConnection', 'webkitRTCPeerConnection', \
    'WebTransport', 'SharedWorker']) delete globalThis[name]; delete Navigator.prototype.serviceWorker";

/// What a tab works with.
pub(super) struct Surroundings<'a> {
    pub devtools: &'a mut DevTools,
    pub fetches: &'a mut Fetches,
    pub options: &'a Options,
    pub now: Moment,
}

/// What the answer to a call is.
enum Awaited {
    Context,
    Target,
    Session,
    Adoption,
    Navigation,
    /// The cookies, before the request of this number is made.
    CookiesFor(u64, Box<Request>),
    World,
    Look,
    LastCookies(Box<Rendered>),
}

pub(super) struct Tab {
    id: u64,
    page: Page,
    progress: Progress,
    cookies: Cookies,
    context: Value,
    /// The id of the target, which is that of its top frame too.
    frame: String,
    session: String,
    /// That session, and those of its frames and workers.
    sessions: BTreeSet<String>,
    awaited: BTreeMap<u64, Awaited>,
    /// Requests that the door has, with their sessions.
    paused: BTreeMap<u64, (String, Paused)>,
    requests: u64,
    has_document: bool,
    pub end: Option<Result<Rendered, Failure>>,
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

impl Tab {
    pub fn open(id: u64, request: Request, document: Response, with: &mut Surroundings) -> Self {
        let Options { wait_for, cookies, .. } = with.options;
        let call = with.devtools.call(None, "Target.createBrowserContext", json!({}));
        Self {
            id,
            page: Page::new(request, document),
            progress: Progress::new(with.now, wait_for.is_some()),
            cookies: Cookies::new(cookies.clone().unwrap_or_default()),
            context: Value::Null,
            frame: String::new(),
            session: String::new(),
            sessions: BTreeSet::new(),
            awaited: BTreeMap::from([(call, Awaited::Context)]),
            paused: BTreeMap::new(),
            requests: 0,
            has_document: false,
            end: None,
        }
    }

    /// Whether the browser has answered it at all.
    pub fn has_context(&self) -> bool {
        !self.context.is_null()
    }

    pub fn close(&self, with: &mut Surroundings) {
        with.fetches.abandon(self.id);
        with.devtools.call(None, "Target.disposeBrowserContext", self.in_context());
    }

    pub fn owns(&self, message: &Message) -> bool {
        match message.id {
            Some(id) => self.awaited.contains_key(&id),
            None => self.sessions.contains(&message.session_id),
        }
    }

    pub fn handle(&mut self, message: Message, with: &mut Surroundings) {
        let handled = match message.id.and_then(|id| self.awaited.remove(&id)) {
            Some(awaited) => self.on_answer(awaited, message.result, with),
            None => self.on_event(message, with),
        };
        self.end_at(handled);
    }

    /// Does what time has brought, and says when to come again.
    pub fn advance(&mut self, with: &mut Surroundings) -> Option<Moment> {
        loop {
            match self.progress.next(with.now) {
                Next::Wait(until) => return until,
                Next::Look => {
                    let world = json!({"frameId": self.frame, "worldName": "polite"});
                    self.ask_page("Page.createIsolatedWorld", world, Awaited::World, with);
                }
                Next::TimedOut => {
                    let limit = with.options.timeout;
                    let message = match &with.options.wait_for {
                        _ if !self.has_document => "the browser did not open the page".to_owned(),
                        Some(selector) => format!("nothing matched {selector:?} within {limit:?}"),
                        None => format!("the page was not ready within {limit:?}"),
                    };
                    self.end_at(Err(Failure::new(FailureKind::Timeout, message)));
                    return None;
                }
            }
        }
    }

    /// The door has answered the request of this number.
    pub fn fetched(&mut self, number: u64, fetched: Fetched, with: &mut Surroundings) {
        let Some((session, paused)) = self.paused.remove(&number) else { return };
        self.progress.answered(with.now);
        let answered = self.answer(&session, &paused, fetched, with);
        self.end_at(answered);
    }

    fn end_at(&mut self, step: Result<(), Failure>) {
        if let Err(failure) = step {
            self.end.get_or_insert(Err(failure));
        }
    }

    fn in_context(&self) -> Value {
        json!({"browserContextId": self.context})
    }

    fn ask_browser(&mut self, method: &str, params: Value, then: Awaited, with: &mut Surroundings) {
        self.awaited.insert(with.devtools.call(None, method, params), then);
    }

    fn ask_page(&mut self, method: &str, params: Value, then: Awaited, with: &mut Surroundings) {
        self.awaited.insert(with.devtools.call(Some(&self.session), method, params), then);
    }

    fn on_answer(
        &mut self,
        awaited: Awaited,
        mut result: Value,
        with: &mut Surroundings,
    ) -> Result<(), Failure> {
        match awaited {
            Awaited::Context | Awaited::Target | Awaited::Session | Awaited::Navigation
                if result.is_null() =>
            {
                return Err(Failure::new(
                    FailureKind::Incomplete,
                    "the browser could not open the page",
                ));
            }
            Awaited::Context => {
                self.context = result["browserContextId"].take();
                let downloads = json!({"behavior": "deny", "browserContextId": self.context});
                with.devtools.call(None, "Browser.setDownloadBehavior", downloads);
                let blank = json!({"url": "about:blank", "browserContextId": self.context});
                self.ask_browser("Target.createTarget", blank, Awaited::Target, with);
            }
            Awaited::Target => {
                self.frame = text(&result["targetId"]);
                let target = json!({"targetId": self.frame, "flatten": true});
                self.ask_browser("Target.attachToTarget", target, Awaited::Session, with);
            }
            Awaited::Session => {
                self.session = text(&result["sessionId"]);
                let last = self.adopt(self.session.clone(), with);
                self.awaited.insert(last, Awaited::Adoption);
            }
            // A navigation that began sooner could overtake those calls.
            Awaited::Adoption => {
                let address = json!({"url": self.page.address().as_str()});
                self.ask_page("Page.navigate", address, Awaited::Navigation, with);
            }
            Awaited::Navigation => match result["errorText"].as_str() {
                None => self.progress.shown(with.now, with.options.timeout),
                Some(error) => {
                    let message = format!("the browser would not show the page: {error}");
                    return Err(Failure::new(FailureKind::Incomplete, message));
                }
            },
            Awaited::CookiesFor(number, request) => {
                self.cookies.take_changes(&result["cookies"]);
                let shared = self.paused.get(&number).is_some_and(|(_, paused)| paused.is_shared());
                with.fetches.start((self.id, number), *request, shared);
            }
            Awaited::World => {
                let look = json!({
                    "functionDeclaration": LOOK,
                    "executionContextId": result["executionContextId"],
                    "arguments": [{"value": with.options.wait_for}, {"value": with.options.max_size}],
                    "awaitPromise": true,
                    "returnByValue": true,
                });
                self.ask_page("Runtime.callFunctionOn", look, Awaited::Look, with);
            }
            Awaited::Look => return self.on_look(&result["result"]["value"], with),
            Awaited::LastCookies(rendered) => {
                self.cookies.take_changes(&result["cookies"]);
                self.end.get_or_insert(Ok(*rendered));
            }
        }
        Ok(())
    }

    /// A look that a navigation cut short has seen nothing, and is made again.
    fn on_look(&mut self, seen: &Value, with: &mut Surroundings) -> Result<(), Failure> {
        let stands = self.progress.looked(with.now);
        let (true, Some(location), Some(html)) =
            (stands, seen["url"].as_str(), seen["html"].as_str())
        else {
            return Ok(());
        };
        if !location.starts_with("http") {
            let message = "the page left for a blank page, or one that the browser would not show";
            return Err(Failure::new(FailureKind::Redirect, message));
        }
        let most = usize::try_from(with.options.max_size).unwrap_or(usize::MAX);
        if html.len() > most && !with.options.truncate {
            let message = format!("the rendered page is over {most} bytes");
            return Err(Failure::new(FailureKind::TooLarge, message));
        }
        let kept = &html[..html.floor_char_boundary(most)];
        let mut rendered = self.page.rendered(location, kept.to_owned());
        rendered.response.truncated |= kept.len() < html.len();
        let rendered = Awaited::LastCookies(Box::new(rendered));
        self.ask_browser("Storage.getCookies", self.in_context(), rendered, with);
        Ok(())
    }

    /// Takes charge of a page, frame or worker before it runs. A worker refuses some of these
    /// calls; its requests are paused in the session of its frame. Returns the id of the last call.
    fn adopt(&mut self, session: String, with: &mut Surroundings) -> u64 {
        let attach = json!({"autoAttach": true, "waitForDebuggerOnStart": true, "flatten": true});
        for (method, params) in [
            ("Fetch.enable", json!({})),
            ("Page.enable", json!({})),
            ("Page.addScriptToEvaluateOnNewDocument", json!({"source": DISARM})),
            ("Target.setAutoAttach", attach),
        ] {
            with.devtools.call(Some(&session), method, params);
        }
        let last = with.devtools.call(Some(&session), "Runtime.runIfWaitingForDebugger", json!({}));
        self.sessions.insert(session);
        last
    }

    fn on_event(&mut self, event: Message, with: &mut Surroundings) -> Result<(), Failure> {
        let Message { method, params, session_id: session, .. } = event;
        let is_top = params["frameId"] == self.frame;
        match &*method {
            "Fetch.requestPaused" => {
                let paused = serde_json::from_value(params).unwrap_or_default();
                return self.on_request(session, paused, with);
            }
            "Target.attachedToTarget" if params["targetInfo"]["type"] != "service_worker" => {
                self.adopt(text(&params["sessionId"]), with);
            }
            "Page.frameStartedLoading" if is_top => self.progress.loading(true),
            "Page.frameStoppedLoading" if is_top => self.progress.loading(false),
            "Page.javascriptDialogOpening" => {
                let choice = json!({"accept": params["type"] == "beforeunload"});
                with.devtools.call(Some(&session), "Page.handleJavaScriptDialog", choice);
            }
            "Inspector.targetCrashed" | "Inspector.detached" if session == self.session => {
                return Err(Failure::new(
                    FailureKind::Incomplete,
                    "the page crashed or closed its tab",
                ));
            }
            _ => {}
        }
        Ok(())
    }

    fn moves_tab(&self, paused: &Paused) -> bool {
        paused.is_document() && paused.frame_id == self.frame
    }

    fn on_request(
        &mut self,
        session: String,
        paused: Paused,
        with: &mut Surroundings,
    ) -> Result<(), Failure> {
        let moves = self.moves_tab(&paused);
        if moves && !std::mem::replace(&mut self.has_document, true) {
            return self.answer(&session, &paused, Ok(self.page.document.clone()), with);
        }
        if paused.is_skipped() {
            if paused.is_document() {
                with.devtools.call(Some(&session), "Fetch.failRequest", paused.refusal());
            } else if let Some(stand_in) = stand_in::fulfilment(&paused) {
                with.devtools.call(Some(&session), "Fetch.fulfillRequest", stand_in);
            }
            return Ok(());
        }
        let request = match paused.request() {
            Ok(request) => self.page.frames.request_for(paused.subrequest(), request),
            Err(failure) => return self.answer(&session, &paused, Err(failure), with),
        };
        if moves && !with.options.navigate && request.url != self.page.document.url {
            self.page.bound_for = request.method.is_safe().then_some(request.url);
            with.devtools.call(Some(&session), "Fetch.failRequest", paused.refusal());
            return Ok(());
        }
        match self.progress.admit(with.now, (!moves).then(|| paused.fingerprint())) {
            Admission::Granted => {
                self.requests += 1;
                self.paused.insert(self.requests, (session, paused));
                let then = Awaited::CookiesFor(self.requests, Box::new(request));
                self.ask_browser("Storage.getCookies", self.in_context(), then, with);
                Ok(())
            }
            Admission::Polling => {
                let failure =
                    Failure::new(FailureKind::Cancelled, "the page keeps asking for this");
                // Left waiting, since on an error the page might drop what it has had so far.
                if paused.is_data() {
                    return self.page.lacks(&paused, &failure);
                }
                self.answer(&session, &paused, Err(failure), with)
            }
            Admission::TooManyRequests => Err(Failure::new(
                FailureKind::TooLarge,
                format!("the page makes over {MAX_REQUESTS} requests; name a selector to wait for"),
            )),
            Admission::TooManyNavigations => Err(Failure::new(
                FailureKind::Redirect,
                format!("the page moved on more than {MAX_NAVIGATIONS} times"),
            )),
        }
    }

    fn answer(
        &mut self,
        session: &str,
        paused: &Paused,
        fetched: Fetched,
        with: &mut Surroundings,
    ) -> Result<(), Failure> {
        let moves = self.moves_tab(paused);
        let response = match fetched {
            Ok(response) if !moves || response.status.is_redirection() => Some(response),
            Ok(response) if is_html(&response) => {
                self.page.document = labelled(response);
                Some(self.page.document.clone())
            }
            // As after a download, the page stays.
            Ok(_) => None,
            Err(mut failure) if moves => {
                failure.message =
                    format!("the page went to {}: {failure}", Redacted::text(paused.url()));
                return Err(failure);
            }
            Err(failure) => match paused.offline_consent() {
                Some(consent) if failure.kind == FailureKind::CacheMiss => Some(consent),
                _ => {
                    self.page.lacks(paused, &failure)?;
                    failure
                        .response
                        .filter(|_| failure.kind == FailureKind::Http)
                        .map(|whole| *whole)
                }
            },
        };
        let Some(response) = response else {
            with.devtools.call(Some(session), "Fetch.failRequest", paused.refusal());
            return Ok(());
        };
        let is_own_document = self.page.frames.served(paused.subrequest(), &response);
        let cookies = self.cookies.give(&response, is_own_document);
        with.devtools.call(
            Some(session),
            "Fetch.fulfillRequest",
            paused.fulfilment(&response, &cookies),
        );
        Ok(())
    }
}

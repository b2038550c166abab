//! Each thing that a `RetryPolicy` can decide, and the ready-made ones.

use std::num::NonZeroU32;

use http::{HeaderMap, StatusCode};
use politeness::log::Level;
use politeness::{Checks, FailedTry, Failure, Proxies, Response, Verdict};
use politeness_mio::RetryPolicy;
use politeness_mio::policy::*;
use regex::Regex;
use url::Url;

use crate::prelude::*;

/// Rejects a page that says "wrong", and notes each call.
#[derive(Default)]
struct Scripted {
    calls: Arc<Mutex<Vec<String>>>,
    remedy: Remedy,
    rollback: Rollback,
    max_tries: Option<NonZeroU32>,
    quiet: bool,
    /// The hook that fails, and whether it panics.
    broken: Option<(&'static str, bool)>,
}

impl Scripted {
    fn call(&self, hook: &str, detail: impl std::fmt::Display) -> Result<(), HookError> {
        self.calls.lock().unwrap().push(format!("{hook} {detail}"));
        match self.broken {
            Some((broken, true)) if broken == hook => panic!("the caller's own bug"),
            Some((broken, false)) if broken == hook => Err("no parser".into()),
            _ => Ok(()),
        }
    }

    /// Fetches `/`, and returns the outcome and the calls.
    fn fetch(self, site: &Site) -> (String, String) {
        let calls = self.calls.clone();
        let outcome = shown(client().send_with(get(site, "/"), Arc::new(self)));
        (outcome, calls.lock().unwrap().join(", "))
    }
}

impl RetryPolicy for Scripted {
    fn judge(&self, response: &Response, tries: u32) -> Result<Verdict, HookError> {
        self.call("judge", tries)?;
        let checks = Checks::from([("rows".into(), "0".into())]);
        Ok(if response.body == "wrong" { Verdict::Reject(checks) } else { Verdict::Pass })
    }

    fn after_error(&self, failed: &FailedTry) -> Result<Remedy, HookError> {
        self.call("error", if failed.last { "last" } else { "more" })?;
        Ok(self.remedy.clone())
    }

    fn give_up(&self, _: &Url, failure: &Failure) -> Result<(), HookError> {
        self.call("give up", format_args!("{:?}", failure.checks))
    }

    fn rollback(&self) -> Rollback {
        self.rollback
    }

    fn checkpoint(&self) -> Option<Undo> {
        let calls = self.calls.clone();
        Some(Box::new(move || calls.lock().unwrap().push("undo".into())))
    }

    fn max_tries(&self) -> Option<NonZeroU32> {
        self.max_tries
    }

    fn logs(&self) -> bool {
        !self.quiet
    }
}

fn wrong_at_first() -> Site {
    site().in_turn("/", [ok("wrong").header("set-cookie", "bad=1"), ok("right")])
}

#[test]
fn hooks_come_in_order_for_each_try_the_last_too_and_never_for_robots_txt() {
    let site = site().on("/", ok("wrong"));
    let (outcome, calls) =
        Scripted { max_tries: NonZeroU32::new(2), ..Scripted::default() }.fetch(&site);
    assert_eq!(outcome, "rejected: the response was rejected (rows)");
    assert_eq!(
        calls,
        r#"judge 1, undo, error more, judge 2, undo, error last, give up {"rows": "0"}"#
    );
    let closed = site.on("/robots.txt", status(500));
    assert_eq!(Scripted::default().fetch(&closed).1, "");
}

#[test]
fn cookies_state_and_referrer_go_back_as_the_policy_says() {
    let site = wrong_at_first();
    let (outcome, calls) = Scripted::default().fetch(&site);
    assert_eq!((&outcome[..], &calls[..]), ("right", "judge 1, undo, error more, judge 2"));
    let retry = &site.pages()[1];
    assert_eq!((retry.header("cookie"), retry.header("referer")), (Some("bad=1"), None));

    let (site, rollback) =
        (wrong_at_first(), Rollback { cookies: true, state: false, referrer: false });
    assert_eq!(
        Scripted { rollback, ..Scripted::default() }.fetch(&site).1,
        "judge 1, error more, judge 2"
    );
    let retry = &site.pages()[1];
    assert_eq!((retry.header("cookie"), retry.header("referer")), (None, Some(&site.url("/")[..])));
}

#[test]
fn a_remedy_can_change_headers_and_proxy() {
    let (site, proxy) = (wrong_at_first(), site().on("*", ok("by proxy")));
    let remedy = Remedy {
        headers: HeaderMap::from_iter([politeness::parse_header("x-again", "yes").unwrap()]),
        proxies: Some(Arc::new(Proxies::all([proxy.url("").parse().unwrap()]))),
        ..Remedy::default()
    };
    assert_eq!(Scripted { remedy, ..Scripted::default() }.fetch(&site).0, "by proxy");
    let retry = &proxy.hits()[0];
    assert_eq!((&retry.path, retry.header("x-again")), (&site.url("/"), Some("yes")));
}

#[test]
fn a_remedy_can_give_up_or_stop_the_batch() {
    let policy =
        |then| Scripted { remedy: Remedy { then, ..Remedy::default() }, ..Scripted::default() };
    let (outcome, calls) = policy(Then::GiveUp).fetch(&wrong_at_first());
    assert!(outcome.starts_with("rejected") && calls.contains("give up"), "{outcome}; {calls}");

    let (failing, slow) = (wrong_at_first(), site().robots("User-agent: *\nCrawl-delay: 3600"));
    let client = builder(|_| {}).policy(policy(Then::StopRun)).build().unwrap();
    let mut kinds: Vec<_> = client
        .fetch_all([get(&failing, "/"), get(&slow, "/")])
        .map(|(index, outcome)| (index, outcome.result.unwrap_err().kind))
        .collect();
    kinds.sort();
    assert_eq!(kinds, [(0, FailureKind::Rejected), (1, FailureKind::Stopped)]);
    assert_eq!(shown(client.send(get(&failing, "/"))), "right");
}

#[test]
fn a_hook_that_fails_or_panics_ends_its_request_alone() {
    for (panics, message) in [(false, "no parser"), (true, "a hook panicked")] {
        for (hook, tries) in [("judge", 1), ("error", 1), ("give up", 3)] {
            let site = site().on("/", ok("wrong"));
            let policy = Scripted { broken: Some((hook, panics)), ..Scripted::default() };
            let (outcome, _) = policy.fetch(&site);
            assert!(outcome.starts_with(&format!("rejected: {message}")), "{outcome}");
            assert_eq!(site.pages().len(), tries);
        }
    }
}

#[test]
fn checks_reach_the_log_unless_the_policy_is_quiet() {
    for quiet in [false, true] {
        let lines = Arc::new(Mutex::new(Vec::new()));
        let sink = lines.clone();
        let client = builder(|config| config.log = Level::Info).log(move |records| {
            sink.lock().unwrap().extend(records.iter().map(ToString::to_string));
            Ok(())
        });
        let client = client.policy(Scripted { quiet, ..Scripted::default() }).build().unwrap();
        client.send(get(&wrong_at_first(), "/"));
        client.flush().unwrap();
        let lines = lines.lock().unwrap().join("\n");
        assert_eq!((lines.is_empty(), lines.contains(r#"{"rows": "0"}"#)), (quiet, !quiet));
    }
}

#[test]
fn a_requests_policy_wins_over_the_clients_and_its_settings_over_both() {
    let site = site().on("*", status(500));
    let client = builder(|_| {}).policy(NeverRetry).build().unwrap();
    let four = Arc::new(Scripted { max_tries: NonZeroU32::new(4), ..Scripted::default() });
    let two = politeness::Settings { max_tries: NonZeroU32::new(2), ..Default::default() };
    assert_eq!(client.send(get(&site, "/")).tries, 1);
    assert_eq!(client.send_with(get(&site, "/"), four.clone()).tries, 4);
    assert_eq!(client.send_with(get(&site, "/").with(two), four).tries, 2);
}

#[test]
fn the_ready_made_policies_do_as_they_are_named() {
    let pattern = || Regex::new("ri.ht").unwrap();
    let policies: [(Arc<dyn RetryPolicy>, _); 4] = [
        (Arc::new(Status(vec![StatusCode::GONE])), "gone"),
        (Arc::new(MustMatch(pattern())), "right"),
        (Arc::new(MustNotMatch(pattern())), "wrong"),
        (Arc::new(MustNotMatch(Regex::new("r|gone").unwrap())), "http: HTTP 410"),
    ];
    for (policy, expected) in policies {
        let site = site().in_turn("/", [ok("wrong"), ok("right"), status(410).body("gone")]);
        assert_eq!(shown(client().send_with(get(&site, "/"), policy)), expected);
    }
}

#[test]
fn only_an_accepted_page_is_downloaded() {
    let (stage, site) = (Stage::new(), wrong_at_first());
    let client = builder(|_| {}).policy(Scripted::default()).build().unwrap();
    client.download(get(&site, "/"), stage.path("file")).unwrap();
    assert_eq!(stage.read("file"), "right");
}

/// Accepts a page only after a request of its own.
struct Asking(Client, Request);

impl RetryPolicy for Asking {
    fn judge(&self, _: &Response, _: u32) -> Result<Verdict, HookError> {
        self.0.send(self.1.clone()).result?;
        Ok(Verdict::Accept)
    }
}

#[test]
fn more_hooks_than_there_are_workers_can_each_ask_the_same_site() {
    let (site, client) = (site().on("*", ok(vec![b'x'; 100_000])).on("/check", ok("")), client());
    let policy = Arc::new(Asking(client.clone(), get(&site, "/check")));
    let mut batch = client.batch();
    pages(&site, 150).into_iter().for_each(|page| _ = batch.push_with(page, policy.clone()));
    for _ in 0..150 {
        let Some(politeness::Report::Finished(_, outcome)) = batch.next(None) else { panic!() };
        assert_eq!(outcome.result.unwrap().length, 100_000);
    }
    assert_eq!(site.pages().len(), 300);
}

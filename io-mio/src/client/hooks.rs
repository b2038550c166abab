//! Answers a batch's questions from the caller's policies and callbacks, on worker threads.
//!
//! Each batch has its own workers, so a hook that makes requests itself never waits for one that
//! its own caller holds. Futures, of which there may be thousands, share theirs.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};

use politeness::paging::Paging;
use politeness::{
    Answer, Event, FailedTry, FailureKind, FlowControl, Outcome, Question, Recovery, Report,
    Request, RequestId, Response, Settings, Ticket, Verdict,
};

use super::prompter::Prompter;
use crate::event_loop::{Command, Inbox, Mailbox};
use crate::policy::{HookError, Then, Undo};
use crate::pool::Pool;
use crate::{RetryPolicy, lock};

const THREADS: usize = 16;
/// With this many hooks unfinished, a batch takes no more reports, and so its flow is paused.
pub(super) const MOST_UNFINISHED: usize = 4 * THREADS;

#[derive(Clone, Default)]
pub(super) struct Defaults {
    pub policy: Option<Arc<dyn RetryPolicy>>,
    pub credentials: Option<Arc<Prompter>>,
    /// Those that all futures share.
    pub workers: Workers,
}

#[derive(Clone)]
pub(super) struct Workers(Arc<Mutex<Pool>>);

impl Default for Workers {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(Pool::new("hook", THREADS))))
    }
}

/// A policy as it applies to one request.
struct Case {
    page: Option<Page>,
    policy: Arc<dyn RetryPolicy>,
    /// Puts the caller's state back as it was before the last verdict.
    undo: Mutex<Option<Undo>>,
}

/// The way back from a worker.
#[derive(Clone)]
struct Replies {
    inbox: Arc<Inbox>,
    mailbox: Arc<Mailbox>,
}

impl Replies {
    fn answer(&self, ticket: Ticket, answer: Result<Answer, String>) {
        self.inbox.send([Command::Event(Event::Answer(
            ticket,
            answer.unwrap_or_else(Answer::HookFailed),
        ))]);
    }
}

/// How a page is read, and whether it is the first.
pub(crate) type Page = (Arc<Paging>, bool);

pub(super) struct Hooks {
    defaults: Defaults,
    cases: BTreeMap<RequestId, Arc<Case>>,
    pub workers: Option<Workers>,
    replies: Replies,
}

/// Runs a hook, and turns its error or panic into a message.
pub(super) fn guarded<T>(hook: impl FnOnce() -> Result<T, HookError>) -> Result<T, String> {
    let result =
        catch_unwind(AssertUnwindSafe(hook)).unwrap_or_else(|_| Err("a hook panicked".into()));
    result.map_err(|error| error.to_string())
}

impl Hooks {
    pub fn new(defaults: Defaults, inbox: Arc<Inbox>, mailbox: Arc<Mailbox>) -> Self {
        let replies = Replies { inbox, mailbox };
        Self { defaults, cases: BTreeMap::new(), workers: None, replies }
    }

    /// Has `request` raise the questions that the hooks answer.
    pub fn attach(
        &mut self,
        id: RequestId,
        request: &mut Request,
        policy: Option<Arc<dyn RetryPolicy>>,
        page: Option<Page>,
    ) {
        request.asks.credentials |= self.defaults.credentials.is_some();
        let Some(policy) = policy.or_else(|| self.defaults.policy.clone()) else { return };
        (request.asks.judge, request.asks.recover) = (policy.judges() || page.is_some(), true);
        let wishes = Settings {
            max_tries: policy.max_tries(),
            log: (!policy.logs()).then_some(false),
            ..Settings::default()
        };
        if wishes.max_tries.is_some() || wishes.log.is_some() {
            request.settings = Some(Arc::new(
                request.settings.as_deref().cloned().unwrap_or_default().over(&wishes),
            ));
        }
        self.cases.insert(id, Arc::new(Case { policy, page, undo: Mutex::new(None) }));
    }

    /// Takes a report that is for a hook, or hands it back.
    pub fn intercept(&mut self, report: Report) -> Option<Report> {
        match report {
            Report::Ask(_, ticket, Question::Credentials(challenge))
                if let Some(prompter) = &self.defaults.credentials =>
            {
                prompter.ask(ticket, challenge, self.replies.inbox.clone());
            }
            report if self.cases.is_empty() => return Some(report),
            Report::Ask(id, ticket, Question::Judge { response, tries })
                if self.cases.contains_key(&id) =>
            {
                let case = self.cases[&id].clone();
                self.run(move |replies| {
                    replies.answer(ticket, guarded(|| case.judge(&response, tries)))
                });
            }
            Report::Ask(id, ticket, Question::Recover(failed)) if self.cases.contains_key(&id) => {
                let case = self.cases[&id].clone();
                self.run(move |replies| {
                    replies.answer(ticket, guarded(|| case.recover(&failed, replies)))
                });
            }
            Report::Finished(id, outcome) => match self.cases.remove(&id) {
                Some(case) if has_run_out(&outcome) => self.run(move |replies| {
                    replies.mailbox.deliver(&mut vec![Report::Finished(id, case.give_up(outcome))]);
                }),
                _ => return Some(Report::Finished(id, outcome)),
            },
            other => return Some(other),
        }
        None
    }

    fn run(&mut self, hook: impl FnOnce(&Replies) + Send + 'static) {
        let replies = self.replies.clone();
        replies.mailbox.hook_started();
        lock(&self.workers.get_or_insert_default().0).run(move || {
            hook(&replies);
            replies.mailbox.hook_finished();
        });
    }
}

/// Whether a request was tried, and failed for good.
fn has_run_out(outcome: &Outcome) -> bool {
    let is_final = |kind| !matches!(kind, FailureKind::Stopped | FailureKind::Cancelled);
    outcome.tries > 0 && outcome.result.as_ref().is_err_and(|failure| is_final(failure.kind))
}

impl Case {
    fn judge(&self, response: &Response, tries: u32) -> Result<Answer, HookError> {
        *lock(&self.undo) = self.policy.checkpoint();
        Ok(Answer::Verdict(
            match self.page.as_ref().map(|(paging, is_first)| paging.judge(response, *is_first)) {
                Some(Verdict::Pass) | None => self.policy.judge(response, tries)?,
                Some(objection) => objection,
            },
        ))
    }

    fn recover(&self, failed: &FailedTry, replies: &Replies) -> Result<Answer, HookError> {
        let rollback = self.policy.rollback();
        let undo = lock(&self.undo).take();
        if let Some(undo) = undo.filter(|_| rollback.state) {
            undo();
        }
        let remedy = self.policy.after_error(failed)?;
        if remedy.then == Then::StopRun {
            replies
                .inbox
                .send([Command::Event(Event::Flow(replies.mailbox.flow, FlowControl::Stop))]);
        }
        Ok(Answer::Recovery(Box::new(Recovery {
            give_up: remedy.then != Then::GoOn,
            headers: remedy.headers,
            proxies: remedy.proxies,
            referrer: (!rollback.referrer).then(|| failed.url.clone()),
            restore_cookies: rollback.cookies,
        })))
    }

    fn give_up(&self, mut outcome: Outcome) -> Outcome {
        if let Err(failure) = &mut outcome.result
            && let Err(message) = guarded(|| self.policy.give_up(&outcome.url, failure))
        {
            failure.message = format!("{message} (after: {failure})");
            failure.kind = FailureKind::Rejected;
        }
        outcome
    }
}

//! Asks the caller for passwords: once for an origin, however many requests and threads meet its
//! challenge, and on one thread, so that two prompts never share a terminal.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use politeness::{Answer, Challenge, Credentials, Event, Ticket};

use super::hooks::guarded;
use crate::event_loop::{Command, Inbox};
use crate::lock;
use crate::pool::Pool;

type Callback = Box<dyn Fn(&Challenge) -> Option<Credentials> + Send + Sync>;

pub(super) struct Prompter {
    callback: Callback,
    thread: Mutex<Pool>,
    /// The last answer for each origin, and the round that it was for.
    answers: Mutex<BTreeMap<String, (u64, Answer)>>,
}

impl Prompter {
    pub fn new(
        callback: impl Fn(&Challenge) -> Option<Credentials> + Send + Sync + 'static,
    ) -> Self {
        let thread = Mutex::new(Pool::new("password", 1));
        Self { callback: Box::new(callback), thread, answers: Mutex::default() }
    }

    /// Has the answer sent to `inbox` when it is known.
    pub fn ask(self: &Arc<Self>, ticket: Ticket, challenge: Challenge, inbox: Arc<Inbox>) {
        let this = self.clone();
        lock(&self.thread).run(move || {
            inbox.send([Command::Event(Event::Answer(ticket, this.answer(&challenge)))]);
        });
    }

    fn answer(&self, challenge: &Challenge) -> Answer {
        let origin = challenge.url.origin().ascii_serialization();
        let mut answers = lock(&self.answers);
        if let Some((_, answer)) =
            answers.get(&origin).filter(|(round, _)| *round >= challenge.round)
        {
            return answer.clone();
        }
        let answer = guarded(|| Ok(Answer::Credentials((self.callback)(challenge))));
        let answer = answer.unwrap_or_else(Answer::HookFailed);
        answers.insert(origin, (challenge.round, answer.clone()));
        answer
    }
}

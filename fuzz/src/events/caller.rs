//! Makes requests of every kind, answers questions late, and pauses, stops and cancels.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use http::Method;
use politeness::cache::Mode;
use politeness::*;
use politeness_sim::{CacheMode, Destination, End, Seen, SinkStep, Want};

use super::{Harness, web};

#[derive(Default)]
pub struct Caller {
    /// The flow of each request so far.
    flows: Vec<Flow>,
    ended: BTreeSet<RequestId>,
    /// Requests for rules alone, which the trace leaves out.
    for_rules: BTreeSet<RequestId>,
    /// Those in mode `fresh`.
    fresh: BTreeSet<RequestId>,
    questions: Vec<(RequestId, Ticket, Question)>,
    refills: Vec<(Flow, Arc<str>)>,
}

impl Caller {
    pub fn owes_an_answer(&self) -> bool {
        !self.questions.is_empty() || !self.refills.is_empty()
    }

    pub fn assert_all_ended(&self) {
        assert_eq!(self.ended.len(), self.flows.len());
    }
}

const FLOWS: [Flow; 2] = [Flow(0), Flow(1)];

impl Harness<'_> {
    pub fn want(&mut self) {
        let (id, choices) = (RequestId(self.caller.flows.len() as u64), &mut self.choices);
        let method = if choices.one_in(6) { Method::POST } else { Method::GET };
        let mut want = Want::new(method.clone(), web::some_url(choices));
        want.headers.extend(parse_header("accept", &format!("*/*;r={}", id.0)));
        want.max_tries = Some(choices.pick([3, 1]));
        want.pause = choices.one_in(8).then(|| Duration::from_secs(choices.pick([0, 7])));
        let (cache, delivery);
        (cache, want.cache) = choices.pick([
            (Mode::Off, CacheMode::Off),
            (Mode::Use, CacheMode::Use),
            (Mode::Use, CacheMode::Use),
            (Mode::Refresh, CacheMode::Refresh),
            (Mode::Revalidate, CacheMode::Revalidate),
            (Mode::Only, CacheMode::Only),
            (Mode::Fresh, CacheMode::Fresh),
            (Mode::Fresh, CacheMode::Fresh),
        ]);
        (delivery, want.destination) = choices.pick([
            (Delivery::Memory, Destination::Memory),
            (Delivery::Discard, Destination::Discard),
            (Delivery::Stream, Destination::Stream),
            (Delivery::File { partial: None, cacheable: true }, Destination::File("".into())),
        ]);
        let mut request = Request::new(method, want.url.clone()).with(Settings {
            cache: Some(cache),
            pause: want.pause,
            max_tries: want.max_tries.and_then(|tries| tries.try_into().ok()),
            max_size: choices.one_in(12).then_some(7),
            truncate: Some(choices.one_in(2)),
            ..Settings::default()
        });
        let [judge, recover, credentials, follow, about_to_act, exchanges] =
            [(); 6].map(|()| choices.one_in(4));
        request.asks = Asks { judge, recover, credentials, follow, about_to_act, exchanges };
        (request.headers, request.delivery) = (want.headers.clone(), delivery);
        request.flow = choices.pick(FLOWS);
        request.urgent = choices.one_in(8);
        request.stop_after = choices.one_in(16).then_some(Duration::from_secs(10));
        self.caller.flows.push(request.flow);
        self.caller.fresh.extend((cache == Mode::Fresh).then_some(id));
        if choices.one_in(16) {
            self.caller.for_rules.insert(id);
            // The checkers must know of a pace or an origin that robots.txt is fetched for.
            self.see(Seen::Wanted(id.0, Box::new(Want { cache: CacheMode::Off, ..want })));
            return self.tell_repeatably(Event::WantedRules(id, request));
        }
        self.see(Seen::Wanted(id.0, Box::new(want)));
        self.tell_repeatably(Event::Wanted(id, request));
    }

    pub fn meddle(&mut self) {
        let flow = self.choices.pick(FLOWS);
        let site: Arc<str> = site_name(&web::some_url(&mut self.choices)).into();
        let event = match self.choices.below(16) {
            0..=4 => {
                let id = self.choices.below(self.caller.flows.len() + 1) as u64;
                self.see(Seen::Cancelled(id));
                Event::Cancel(RequestId(id))
            }
            5..=7 => Event::Flow(flow, FlowControl::Pause),
            8..=10 => Event::Flow(flow, FlowControl::Resume),
            11 => Event::Flow(flow, FlowControl::Stop),
            12 => {
                let members = (0..).zip(self.caller.flows.clone()).filter(|(_, its)| *its == flow);
                members.for_each(|(id, _)| self.see(Seen::Cancelled(id)));
                Event::Flow(flow, FlowControl::Close)
            }
            13 => Event::Hold { site, until: self.now().wall + Duration::from_secs(20) },
            _ => Event::Backlog { flow, site, more: true },
        };
        self.tell(event);
    }

    pub fn resume_flows(&mut self) {
        FLOWS.into_iter().for_each(|flow| self.tell(Event::Flow(flow, FlowControl::Resume)));
    }

    pub fn answer(&mut self) {
        let Some((id, ticket, question)) = self.choices.take(&mut self.caller.questions) else {
            if let Some((flow, site)) = self.choices.take(&mut self.caller.refills) {
                let more = self.choices.one_in(2);
                self.tell(Event::Backlog { flow, site, more });
            }
            return;
        };
        let no = self.choices.one_in(3);
        let answer = match &question {
            _ if self.choices.one_in(16) => Answer::HookFailed("failed".into()),
            Question::Judge { response, .. } if no && response.source == Source::Network => {
                self.see(Seen::Rejected(id.0));
                Answer::Verdict(Verdict::Reject(Checks::new()))
            }
            Question::Judge { .. } => Answer::Verdict(Verdict::Pass),
            Question::Recover(_) => {
                let mut recovery = Recovery { give_up: no, ..Recovery::default() };
                recovery.headers.extend(parse_header("x-again", "1"));
                Answer::Recovery(Box::new(recovery))
            }
            Question::Credentials(_) => Answer::Credentials(
                (!no).then(|| Credentials { user: "me".into(), password: "pw".into() }),
            ),
            Question::Follow(_) => Answer::Follow(!no),
            Question::AboutToAct => Answer::GoAhead,
            other => unreachable!("{other:?}"),
        };
        if !matches!(question, Question::Follow(_)) && self.choices.one_in(8) {
            self.tell_astray(Event::Answer(ticket, Answer::Follow(true)));
        }
        self.tell_repeatably(Event::Answer(ticket, answer));
    }

    pub fn hear(&mut self, flow: Flow, report: Report) {
        match report {
            Report::Finished(id, outcome) => {
                assert!(!self.caller.for_rules.contains(&id));
                let end = outcome.result.map_or_else(|failure| failed(&failure), succeeded);
                self.finish(id, flow, end);
            }
            Report::Rules(id, _) => {
                assert!(self.caller.for_rules.contains(&id));
                self.finish(
                    id,
                    flow,
                    End::Failure { kind: "rules".into(), message: String::new() },
                );
            }
            Report::Sink(id, step) => {
                let step = match step {
                    Sink::Begin { offset, .. } => {
                        self.reach(if offset > 0 { "resumed" } else { "streamed" });
                        SinkStep::Begin(offset)
                    }
                    Sink::Data(bytes) => SinkStep::Data(bytes),
                    Sink::Commit => SinkStep::Commit,
                    Sink::Abort => SinkStep::Abort,
                    _ => return,
                };
                self.see(Seen::Sink(id.0, step));
            }
            Report::Ask(id, ticket, question) => self.caller.questions.push((id, ticket, question)),
            Report::Refill { site, .. } => self.caller.refills.push((flow, site)),
            other => unreachable!("{other:?}"),
        }
    }

    fn finish(&mut self, id: RequestId, flow: Flow, end: End) {
        assert!(self.caller.ended.insert(id) && self.caller.flows[id.0 as usize] == flow);
        if self.caller.fresh.contains(&id)
            && matches!(end, End::Success { source: politeness_sim::Source::Cache, .. })
        {
            self.reach("fresh");
        }
        match &end {
            End::Success { source, .. } => self.reach(format!("{source:?}").to_lowercase()),
            End::Failure { kind, .. } => self.reach(kind),
        }
        self.see(Seen::Finished(id.0, Box::new(end)));
    }
}

fn failed(failure: &Failure) -> End {
    End::Failure { kind: failure.kind.to_string(), message: failure.message.clone() }
}

fn succeeded(Response { status, body, source, truncated, .. }: Response) -> End {
    let source = match source {
        Source::Network => politeness_sim::Source::Network,
        Source::Cache => politeness_sim::Source::Cache,
        Source::Revalidated => politeness_sim::Source::Revalidated,
    };
    End::Success { status, body, source, truncated }
}

//! A user with a job, who gives the same command until it has finished, and the driver of its [`Run`].
//!
//! A crash drops the run between any two of its steps, and closes its flow. The door lives on in the
//! part of the shared turns, so that the other promises hold from one run to the next.

mod disk;
mod sources;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use politeness::run::{self, Run, Saved, Start, Task};
use politeness::{
    Answer, Config, Event, Failure, FailureKind, FlowControl, Moment, Report, RequestId, Ticket,
};

use self::disk::Disk;
use self::sources::Input;
use crate::simulation::{Simulation, Target};
use crate::world::{Job, Submission, TICK, Work, one_in, pick, ticks};
use crate::{Fault, JobStep, Record, Seen};

/// How often the command is given after the faults, while it says that work is left.
const CALM_RUNS: u32 = 2;

/// What an operator wants of its caller.
pub enum Wish {
    HandIn(Box<Submission>),
    Answer(u64, Ticket, Answer),
    Flow(FlowControl),
    Tell(Box<Event>),
}

/// An [`Operator`] of either kind of work.
pub trait Operate {
    /// When to ask for its next wish.
    fn next_time(&self) -> Option<Duration>;

    /// Its next wish, if it has one by now.
    fn wish(&mut self, sim: &mut Simulation) -> Option<Wish>;

    fn hear(&mut self, sim: &mut Simulation, report: Report);

    fn is_done(&self) -> bool;
}

pub fn operator(job: Job, config: Config) -> Box<dyn Operate> {
    match job.work.clone() {
        Work::List(listing) => Box::new(Operator::new(listing, job, config)),
        Work::Crawl(tour) => Box::new(Operator::new(*tour, job, config)),
    }
}

struct Operator<I: Input> {
    input: I,
    job: Job,
    config: Config,
    disk: Disk,
    ids: Arc<AtomicU64>,
    process: Option<Process<I>>,
    /// The runs that have begun after the faults.
    calm_runs: u32,
    is_edited: bool,
    next_time: Option<Duration>,
    is_done: bool,
}

/// One run, and all else that a crash forgets.
struct Process<I: Input> {
    run: Run<I::Source>,
    /// How much of the input it has been given, its end included.
    offered: usize,
    /// What has been delivered, and how far that has got.
    delivery: Option<(Record, Saving)>,
    questions: Vec<(Ticket, u64)>,
    /// The file of each request under way that names one.
    files: BTreeMap<u64, PathBuf>,
}

enum Saving {
    Due,
    Over(Option<Failure>),
}

/// What one step of a run comes to.
enum Step {
    Wish(Wish),
    GoOn,
    Wait(Option<Duration>),
    Done,
}

impl<I: Input> Operator<I> {
    fn new(input: I, job: Job, config: Config) -> Self {
        Self {
            input,
            job,
            config,
            disk: Disk::default(),
            ids: Arc::default(),
            process: None,
            calm_runs: 0,
            is_edited: false,
            next_time: Some(Duration::ZERO),
            is_done: false,
        }
    }

    fn begin(&mut self, sim: &mut Simulation) -> Process<I> {
        if sim.now >= self.job.edited_at {
            self.is_edited |= self.input.edit();
        }
        let mut options = run::Options::default();
        (options.ids, options.unasked) = (self.ids.clone(), self.job.unasked);
        options.retry_failed = self.job.retry_failed;
        options.recorder =
            |label, _, may_have_acted| encode(&sources::refusal(label, may_have_acted));
        let source = self.input.source(&self.config, sim.rng.u64(..));
        let mut run = Run::new(source, &self.config, options);
        run.keep_in(self.disk.open()).expect("it has not begun");
        self.calm_runs += u32::from(sim.now >= sim.weather.until);
        see(sim, JobStep::Began { due: self.job.due.clone(), results: self.disk.records() });
        Process { run, offered: 0, delivery: None, questions: Vec::new(), files: BTreeMap::new() }
    }

    /// Ends a run that has `closed` its journal and said whether work is left, or has died.
    fn end(&mut self, sim: &mut Simulation, closed: Option<bool>) -> Wish {
        match closed {
            Some(work_is_left) => {
                see(sim, JobStep::Ended { work_is_left, results: self.disk.records() });
            }
            None => {
                see(sim, JobStep::Died);
                self.disk.lose_power(&mut sim.rng);
            }
        }
        if let Some(lines) = self.input.lines() {
            see(
                sim,
                JobStep::Read { lines, rows: self.disk.rows(), is_finished: closed == Some(false) },
            );
        }
        let is_calm = self.calm_runs > 0;
        self.is_done = is_calm && (closed != Some(true) || self.calm_runs == CALM_RUNS);
        // A run whose requests all fail at once takes no time itself.
        let rest = if is_calm { TICK * 700 } else { ticks(&mut sim.rng, 1, 10) };
        self.next_time = (!self.is_done).then_some(sim.now + rest);
        Wish::Flow(FlowControl::Close)
    }

    fn step(&self, sim: &mut Simulation, process: &mut Process<I>) -> io::Result<Step> {
        let now = Moment::after(sim.now);
        if sim.strikes(Fault::RunCrash, Target::Job) {
            return Err(io::ErrorKind::Interrupted.into());
        } else if sim.strikes(Fault::FullDisk, Target::Job) {
            self.disk.fill(sim.rng.u32(..4));
        } else if sim.strikes(Fault::RunStop, Target::Job) {
            let grace = pick(&mut sim.rng, &[None, Some(Duration::ZERO), Some(TICK * 2)]);
            process.run.handle(now, run::Event::Stop(grace))?;
        }
        if process.run.wants_more() && one_in(&mut sim.rng, self.job.steps_an_entry) {
            let entry = self.input.entry(process.offered);
            process.offered += 1;
            return process.run.handle(now, entry.unwrap_or(run::Event::End)).map(|()| Step::GoOn);
        }
        match process.delivery.take() {
            Some((record, Saving::Due)) => process.delivery = Some(save(sim, record)),
            Some((record, Saving::Over(spoilt))) => {
                see(sim, JobStep::Reported(record.clone()));
                let (record, spoilt) = (&encode(&record), spoilt.as_ref());
                process.run.handle(now, run::Event::Stored { record, spoilt })?;
            }
            None => return process.poll(sim),
        }
        Ok(Step::GoOn)
    }
}

impl<I: Input> Process<I> {
    fn poll(&mut self, sim: &mut Simulation) -> io::Result<Step> {
        Ok(Step::Wish(match self.run.poll(Moment::after(sim.now))? {
            Task::Start(Start { id: RequestId(id), request, path, .. }) => {
                let path = path.map(|it| Path::new(it.file_name().expect("a file")).to_owned());
                self.files.extend(path.map(|path| (id, path)));
                Wish::HandIn(Submission::of(id, request).into())
            }
            Task::Door(Event::Flow(_, control)) => Wish::Flow(control),
            Task::Door(Event::Answer(ticket, answer)) => {
                let place = self.questions.iter().position(|(asked, _)| *asked == ticket);
                Wish::Answer(self.questions.remove(place.expect("a question")).1, ticket, answer)
            }
            Task::Door(event) => Wish::Tell(event.into()),
            Task::Deliver(label, ended) => {
                self.delivery = Some((I::record(&label, &ended), Saving::Due));
                return Ok(Step::GoOn);
            }
            Task::Refused(refused) => {
                let record = sources::refusal(&refused.label, refused.may_have_acted);
                see(sim, JobStep::Reported(record));
                return Ok(Step::GoOn);
            }
            Task::Wait(until) => return Ok(Step::Wait(until.map(|until| until - Moment::START))),
            Task::Done => return Ok(Step::Done),
            _ => return Ok(Step::GoOn),
        }))
    }
}

impl<I: Input> Operate for Operator<I> {
    fn next_time(&self) -> Option<Duration> {
        self.next_time
    }

    fn wish(&mut self, sim: &mut Simulation) -> Option<Wish> {
        self.next_time.filter(|time| *time <= sim.now)?;
        let mut process = self.process.take().unwrap_or_else(|| self.begin(sim));
        let wish = loop {
            match self.step(sim, &mut process) {
                Ok(Step::GoOn) => {}
                Ok(Step::Wish(wish)) => break Some(wish),
                Ok(Step::Wait(until)) => {
                    // Input comes, and faults strike, while the door is silent too.
                    let is_busy = process.run.wants_more() || sim.now < sim.weather.until;
                    let soon = is_busy.then(|| sim.now + TICK / sim.rng.u32(1..=4));
                    self.next_time = until.into_iter().chain(soon).min();
                    break None;
                }
                Ok(Step::Done) => {
                    let work_is_left = process.run.close().ok().map(|summary| {
                        // What has left the list may wait for ever.
                        let waiting = match summary.job {
                            Some(job) if !self.is_edited => job.waiting,
                            _ => summary.put_off + summary.may_pass,
                        };
                        summary.stop.is_some() || summary.left + waiting > 0
                    });
                    return Some(self.end(sim, work_is_left));
                }
                Err(_) => return Some(self.end(sim, None)),
            }
        };
        self.process = Some(process);
        wish
    }

    fn hear(&mut self, sim: &mut Simulation, report: Report) {
        let Some(process) = &mut self.process else { return };
        if let Report::Ask(RequestId(id), ticket, _) = report {
            process.questions.push((ticket, id));
        }
        let event = match report {
            Report::Finished(id, outcome) if let Some(path) = process.files.remove(&id.0) => {
                let mut saved = Saved::default();
                saved.path = Some(path);
                run::Event::Finished(id, outcome, saved)
            }
            report => run::Event::Report(report),
        };
        let heard = process.run.handle(Moment::after(sim.now), event);
        heard.expect("a report waits for the next poll");
        self.next_time = Some(sim.now);
    }

    fn is_done(&self) -> bool {
        self.is_done
    }
}

fn save(sim: &mut Simulation, record: Record) -> (Record, Saving) {
    if record.body.is_none() {
        return (record, Saving::Over(None));
    } else if sim.strikes(Fault::FailedSave, Target::Job) {
        let kind = pick(&mut sim.rng, &[FailureKind::Stopped, FailureKind::InvalidRequest]);
        let failure = Failure::new(kind, "its body could not be saved");
        return (Record::failed(record.name), Saving::Over(Some(failure)));
    }
    see(sim, JobStep::Saved(record.clone()));
    (record, Saving::Over(None))
}

fn encode(Record { name, body, items, file }: &Record) -> Vec<u8> {
    serde_json::json!([name, body, items, file]).to_string().into_bytes()
}

fn see(sim: &mut Simulation, step: JobStep) {
    sim.see(Seen::Job(step.into()));
}

//! Takes the input through a [`Runner`], and tells the user: records, progress and a summary.
//!
//! It runs on the main thread, and may block on a slow disk or reader: the door then pauses.

mod stdout;
pub mod summary;

use std::io::{self, BufWriter, Write};
use std::time::{Duration, Instant};

use crate::formats::record::items_in;
use crate::run::{Driven, Runner, Step};
use politeness::paging::Items;
use politeness::run::{Event, Label, Left, Saved, Stop};
use politeness::{Failure, Outcome};
use url::Url;

pub use self::stdout::BodyStream;
use self::summary::{Summary, describe};
use crate::command::exit::{Exit, Fatal};
use crate::command::input::{Chunk, Feed, Input};
use crate::command::list::Entry;
use crate::command::options::Options;
use crate::command::progress::screen::Stdout;
use crate::command::progress::{Counts, Progress};
use crate::command::setup::Session;
use crate::command::{console, os, secrets};

/// How long tries in flight get to finish after a signal.
const GRACE: Duration = Duration::from_millis(500);

/// What a command does beyond what all do.
pub trait Command {
    type Source: Driven;

    fn offer(&mut self, entry: &Entry, runner: &mut Runner<Self::Source>) -> io::Result<()>;

    /// Takes note of a request that has ended, and says how it did.
    fn ended<'a>(&mut self, ended: &'a Ended<Self>) -> (&'a Outcome, &'a Saved);

    /// Whether it prints the items of pages in place of their records.
    fn prints_items(&self) -> bool {
        false
    }

    fn items(_ended: &Ended<Self>) -> Option<&Items> {
        None
    }

    /// What to say at the end: before the closing summary, and in it.
    fn findings(&self, source: &Self::Source) -> (Option<String>, Vec<String>);

    /// What follows "stopped" if it leaves work of its own accord.
    fn limit(&self, _source: &Self::Source) -> Option<&'static str> {
        None
    }
}

pub type Ended<C> = <<C as Command>::Source as politeness::run::Source>::Ended;

struct Driver<C: Command> {
    command: C,
    runner: Runner<C::Source>,
    feed: Feed,
    /// `None` if standard output is for the only body. A failure is then a message.
    records: Option<BufWriter<Stdout>>,
    summary: Summary,
    progress: Progress,
    quiet: bool,
    is_signalled: bool,
}

/// Runs `input` to its end, closes the session and sums up.
pub fn run<C: Command>(
    command: C,
    (session, runner): (Session, Runner<C::Source>),
    input: Input,
    options: &Options,
    prints_records: bool,
) -> Result<Exit, Fatal> {
    let started = Instant::now();
    let [for_input, for_signal] = [runner.waker(), runner.waker()];
    os::on_interrupt(move || for_signal.wake());
    let stdout = prints_records.then(Stdout::open).transpose().map_err(Fatal::output)?;
    let needs_records = prints_records && !command.prints_items();
    let mut driver = Driver {
        command,
        progress: Progress::start(&session.client, options, !prints_records, runner.waker()),
        runner: if needs_records { runner.with_records() } else { runner },
        feed: input.start(move || for_input.wake()),
        records: stdout.map(|stdout| BufWriter::with_capacity(64 << 10, stdout)),
        summary: Summary::default(),
        quiet: options.quiet(),
        is_signalled: false,
    };
    let ended = driver.drive().and(driver.flush());
    let Driver { command, mut runner, feed, summary, progress, quiet, is_signalled, .. } = driver;
    drop(progress);
    let closed = runner.close();
    let source = runner.run().source();
    let ((complaint, findings), limit) = (command.findings(source), command.limit(source));
    drop(runner);
    let sent = session.client.inspect(|door, _| door.sent());
    let alarm = session.alarm.cause();
    let session_closed = session.close();
    let run = ended.and(closed.map_err(Fatal::from))?;

    let unread = feed.left(is_signalled);
    let left = Left { count: run.left + unread.count, ..unread };
    // Data may be missing, and nothing else says so.
    complaint.iter().for_each(console::say);
    if !quiet && prints_records {
        let lines = summary.lines(sent, started.elapsed(), run.repeats).into_iter();
        lines.chain(findings).chain(summary::job_lines(&run)).for_each(console::say);
    }
    if !quiet && left != Left::default() {
        let is_spent = options.door.run.max_requests.is_some_and(|most| sent >= most.into());
        let cause = match (run.stop, alarm, limit) {
            _ if is_signalled => "by a signal".into(),
            (Some(Stop::Failure), ..) => "by --on-failure abort".into(),
            (Some(Stop::Door), ..) if is_spent => "by --max-requests".into(),
            (_, Some(cause), _) | (None, None, Some(cause)) => cause.into(),
            _ if is_spent => "by --max-requests".into(),
            _ => run.stopped_for.as_ref().map_or("at a limit".into(), |it| format!("because {it}")),
        };
        console::say(summary::stop_message(&cause, left, run.job.is_some()));
    }
    session_closed?;
    Ok(summary.exit(left, &run))
}

impl<C: Command> Driver<C> {
    fn drive(&mut self) -> Result<(), Fatal> {
        loop {
            if os::interrupted() && !std::mem::replace(&mut self.is_signalled, true) {
                self.runner.handle(Event::Stop(Some(GRACE)))?;
            }
            let was_full = !self.runner.run().wants_more();
            let has_more_input = !was_full && self.offer()?;
            if !self.advance()? {
                return Ok(());
            }
            let has_more_input = has_more_input || (was_full && self.runner.run().wants_more());
            self.show_progress();
            if !self.runner.receive(false)? && !has_more_input {
                self.flush()?;
                self.runner.receive(true)?;
            }
        }
    }

    /// Gives the run some of the input that is ready, and says whether there may be more.
    fn offer(&mut self) -> Result<bool, Fatal> {
        match self.feed.next()? {
            Chunk::Entries(entries) => {
                entries.iter().try_for_each(|entry| self.command.offer(entry, &mut self.runner))?;
                return Ok(true);
            }
            Chunk::End => self.runner.handle(Event::End)?,
            Chunk::NotYet => {}
        }
        Ok(false)
    }

    /// Does all that can be done without waiting. False if the run is done.
    fn advance(&mut self) -> Result<bool, Fatal> {
        loop {
            match self.runner.step()? {
                Step::Ended(label, ended) => {
                    let (outcome, saved) = self.command.ended(&ended);
                    self.warn_of_missing(&outcome.url, saved);
                    match &outcome.result {
                        Ok(response) => self.summary.success(response),
                        Err(failure) => self.count_failure(&label, failure),
                    }
                    let record = self.runner.store()?;
                    match C::items(&ended) {
                        Some(items) => self.print_items(items)?,
                        None if self.command.prints_items() => {}
                        None => print(&mut self.records, record)?,
                    }
                }
                // For a single request, that is bad usage.
                Step::Refused(refused) if self.records.is_none() => {
                    return Err(Fatal::Usage(describe(&refused.label, &refused.failure)));
                }
                Step::Refused(refused) => {
                    self.count_failure(&refused.label, &refused.failure);
                    self.print_written(&refused.record)?;
                }
                Step::Settled(record) => self.print_written(&record)?,
                Step::Warning(_, _) if self.quiet => {}
                Step::Warning(page, warning) => {
                    console::say(format_args!("{}: {warning}", secrets::rules().url(&page)));
                }
                Step::Wait => return Ok(true),
                Step::Done => return Ok(false),
            }
        }
    }

    fn print_items(&mut self, items: &Items) -> Result<(), Fatal> {
        *self.summary.items.get_or_insert(0) += items.count();
        print(&mut self.records, items.as_lines().as_bytes())
    }

    /// Prints a record that is written already, or the items in it.
    fn print_written(&mut self, record: &[u8]) -> Result<(), Fatal> {
        match self.command.prints_items() {
            true => items_in(record).map_or(Ok(()), |items| self.print_items(&items)),
            false => print(&mut self.records, record),
        }
    }

    fn count_failure(&mut self, label: &Label, failure: &Failure) {
        self.summary.failure(label, failure);
        if self.records.is_none() || self.command.prints_items() {
            console::say(format_args!("{} ({})", describe(label, failure), failure.kind));
        }
    }

    fn warn_of_missing(&self, page: &Url, saved: &Saved) {
        let Some((first, others)) = saved.missing.split_first().filter(|_| !self.quiet) else {
            return;
        };
        let more =
            if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
        let page = secrets::rules().url(page);
        console::say(format_args!(
            "{page} was rendered without {} ({}){more}",
            first.url, first.kind
        ));
    }

    fn show_progress(&mut self) {
        if self.progress.is_due() {
            let run = self.runner.run();
            let Left { count: waiting, or_more } = run.unfinished();
            let counts = Counts { waiting, or_more, ..self.summary.counts() };
            self.progress.show(counts, |site| run.waiting_for(site));
        }
    }

    fn flush(&mut self) -> Result<(), Fatal> {
        self.records.as_mut().map_or(Ok(()), Write::flush).map_err(Fatal::output)
    }
}

fn print(records: &mut Option<BufWriter<Stdout>>, record: &[u8]) -> Result<(), Fatal> {
    records.as_mut().map_or(Ok(()), |out| out.write_all(record)).map_err(Fatal::output)
}

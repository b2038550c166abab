//! A list or a crawl, in steps between which Python offers entries and takes records.

use std::collections::HashSet;
use std::hash::BuildHasher;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use politeness_mio::formats::Options;
use politeness_mio::formats::list::{self, Columns, Entry, Item};
use politeness_mio::formats::options::JobPlace;
use politeness_mio::formats::requests::{Lines, Screen};
use politeness_mio::formats::results::{Content, Results};
use politeness_mio::formats::stores::between_forks;
use politeness_mio::politeness::crawl::Document;
use politeness_mio::politeness::run::{Crawling, Event, Fetched, Label, List};
use politeness_mio::politeness::{Config, Outcome, Secrets};
use politeness_mio::run::{Driven, Offers, Runner, Step};
use politeness_mio::{Client, Session};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};

use crate::bell::{Bell, WARNING};
use crate::ended::{Ended, Ending, Recorder};
use crate::fault::{Result, detached};
use crate::process::{Owned, lock};

/// The most records in one step, and entries of a file.
const HELPING: usize = 256;
/// A step hands stored records over once they have this many bytes.
const HELPING_BYTES: usize = 4 << 20;

enum Yielded {
    Ended(Ended),
    /// A record that is written already.
    Line(Vec<u8>),
}

/// What differs between a list and a crawl.
trait Kind: Driven<Ended: Send + Sync> + 'static {
    fn outcome(ended: &Self::Ended) -> &Outcome;

    fn conclude(runner: &mut Runner<Self>) -> io::Result<()>;
}

impl Kind for List<Lines> {
    fn outcome(ended: &Fetched) -> &Outcome {
        &ended.outcome
    }

    fn conclude(runner: &mut Runner<Self>) -> io::Result<()> {
        runner.conclude()
    }
}

impl Kind for Crawling {
    fn outcome(document: &Document) -> &Outcome {
        &document.outcome
    }

    fn conclude(runner: &mut Runner<Self>) -> io::Result<()> {
        runner.close().map(drop)
    }
}

struct Delivered<S: Kind>(S::Ended, Recorder<S::Ended>);

impl<S: Kind> Ending for Delivered<S> {
    fn outcome(&self) -> &Outcome {
        S::outcome(&self.0)
    }

    fn write_record(&self, label: &Label, out: &mut Vec<u8>) {
        self.1(label, &self.0, out);
    }
}

type Offer<S> = Box<dyn FnMut(&mut Runner<S>, &Entry) -> io::Result<()> + Send>;

struct Driver<S: Kind> {
    runner: Runner<S>,
    offer: Offer<S>,
    recorder: Recorder<S::Ended>,
    /// The rest of the entries, if they come from a file.
    file: Option<list::List>,
    /// A job whose other records come when the run is done.
    exported: Option<JobPlace>,
    /// The hashes of the job's records that Python has had.
    yielded: Yields,
    warn: (Bell, Secrets),
    stage: Stage,
}

enum Stage {
    Running,
    /// What is left to hand over, and how the run has ended.
    Done(Box<dyn BufRead + Send>, io::Result<()>),
}

#[derive(Default)]
struct Yields(HashSet<u64>);

impl Yields {
    /// Notes a record, and says whether it is news.
    fn admit(&mut self, record: &[u8]) -> bool {
        !record.is_empty() && self.0.insert(self.0.hasher().hash_one(record))
    }
}

/// Takes a job's records, and writes those that are news.
struct Sieve<'a, W>(&'a mut Yields, W);

impl<W: Write> Write for Sieve<'_, W> {
    fn write(&mut self, record: &[u8]) -> io::Result<usize> {
        if self.0.admit(record) {
            self.1.write_all(record)?;
        }
        Ok(record.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.1.flush()
    }
}

trait Steps: Send {
    fn wants_more(&self) -> bool;

    /// Offers `entries`; `None` is their end.
    fn offer(&mut self, entries: Option<&[Entry]>) -> io::Result<()>;

    /// The next records, for which it waits up to `patience`, or `None` after the last.
    fn next(&mut self, patience: Duration) -> Result<Option<Vec<Yielded>>>;

    fn close(&mut self) -> io::Result<()>;
}

impl<S: Kind> Steps for Driver<S>
where
    Runner<S>: Send,
{
    fn wants_more(&self) -> bool {
        matches!(self.stage, Stage::Running) && self.runner.run().wants_more()
    }

    fn offer(&mut self, entries: Option<&[Entry]>) -> io::Result<()> {
        let Some(entries) = entries else { return self.runner.handle(Event::End) };
        entries.iter().try_for_each(|entry| (self.offer)(&mut self.runner, entry))
    }

    fn next(&mut self, patience: Duration) -> Result<Option<Vec<Yielded>>> {
        let (mut records, until) = (Vec::new(), Instant::now() + patience);
        let mut bytes = 0;
        while records.len() < HELPING && bytes < HELPING_BYTES {
            let record = match &mut self.stage {
                Stage::Running => match self.runner.step()? {
                    Step::Wait if records.is_empty() => {
                        let is_fed = self.feed()?;
                        let left = until.saturating_duration_since(Instant::now());
                        self.runner.receive_within(Some(if is_fed {
                            Duration::ZERO
                        } else {
                            left
                        }))?;
                        if left.is_zero() {
                            break;
                        }
                        continue;
                    }
                    Step::Wait => break,
                    step => self.take(step)?,
                },
                Stage::Done(rest, ending) => {
                    let mut line = Vec::new();
                    if rest.read_until(b'\n', &mut line)? > 0 {
                        Some(Yielded::Line(line))
                    } else if records.is_empty() {
                        return Ok(std::mem::replace(ending, Ok(())).map(|()| None)?);
                    } else {
                        break;
                    }
                }
            };
            bytes += if let Some(Yielded::Line(line)) = &record { line.len() } else { 0 };
            records.extend(record);
        }
        self.runner.flush();
        Ok(Some(records))
    }

    fn close(&mut self) -> io::Result<()> {
        match self.stage {
            Stage::Running => self.runner.close().map(drop),
            Stage::Done(..) => Ok(()),
        }
    }
}

impl<S: Kind> Driver<S>
where
    Runner<S>: Send,
{
    /// Offers more of the file, and says whether it did.
    fn feed(&mut self) -> io::Result<bool> {
        let wants_more = self.wants_more();
        let Some(file) = self.file.as_mut().filter(|_| wants_more) else { return Ok(false) };
        let entries = file.take(HELPING).collect::<io::Result<Vec<_>>>()?;
        if entries.is_empty() {
            self.file = None;
        }
        Steps::offer(self, self.file.is_some().then_some(&entries)).map(|()| true)
    }

    fn take(&mut self, step: Step<S>) -> Result<Option<Yielded>> {
        Ok(match step {
            Step::Ended(label, ended) => {
                self.yielded.admit(self.runner.store()?);
                let ending = Box::new(Delivered::<S>(ended, self.recorder.clone()));
                Some(Yielded::Ended(Ended { label, ending }))
            }
            Step::Refused(refused) => {
                self.yielded.admit(&refused.record);
                Some(Yielded::Line(refused.record))
            }
            Step::Settled(record) => Some(Yielded::Line(record)),
            Step::Warning(page, warning) => {
                self.warn.0.log(WARNING, format!("{}: {warning}", self.warn.1.url(&page)));
                None
            }
            Step::Wait => None,
            Step::Done => {
                let ending = S::conclude(&mut self.runner);
                self.stage = Stage::Done(Box::new(io::empty()), ending);
                if let (Some(place), Stage::Done(rest, _)) = (&self.exported, &mut self.stage) {
                    let mut sieve = Sieve(&mut self.yielded, BufWriter::new(tempfile::tempfile()?));
                    Results::at(place)?.write_lines(&Content::Records, &mut sieve)?;
                    let mut file = sieve.1.into_inner().map_err(io::Error::from)?;
                    file.rewind()?;
                    *rest = Box::new(BufReader::new(file));
                }
                None
            }
        })
    }
}

#[pyclass(frozen, module = "politeness_http._native")]
pub struct Run(Owned<Running>);

struct Running {
    steps: Box<dyn Steps>,
    columns: Columns,
    /// The last clone waits for the stores, which it must not do between forks.
    client: Client,
}

impl Run {
    pub fn start(
        session: &Session,
        options: &Options,
        config: &Config,
        crawls: bool,
        file: Option<list::List>,
        bell: Bell,
    ) -> Result<Self> {
        fn driver<S: Kind>(
            runner: Runner<S>,
            offer: Offer<S>,
            exported: Option<JobPlace>,
            (file, warn): (Option<list::List>, (Bell, Secrets)),
        ) -> Box<dyn Steps>
        where
            Runner<S>: Send,
        {
            // A record that comes again from the journal must have the same `text`.
            let runner = runner.with_error_bodies();
            let output = Mutex::new(runner.output_for_records());
            let recorder: Recorder<S::Ended> =
                Arc::new(move |label, ended, out| S::record(label, ended, &lock(&output), out));
            let (yielded, stage) = (Yields::default(), Stage::Running);
            Box::new(Driver { runner, offer, recorder, file, exported, yielded, warn, stage })
        }
        file.iter().filter_map(list::List::warning).for_each(|it| bell.log(WARNING, it.to_owned()));
        let (job, rest) = (options.job.job.clone(), (file, (bell, config.secrets.clone())));
        let steps = between_forks(|| {
            io::Result::Ok(if crawls {
                let screen = Screen::new(options, config);
                let offer: Offer<Crawling> = Box::new(move |it, entry| it.offer(entry, &screen));
                driver(session.crawl(options)?, offer, job, rest)
            } else {
                let mut offers = Offers::default();
                let offer: Offer<List<Lines>> =
                    Box::new(move |it, entry| it.offer(entry, &mut offers));
                // Only a job in a folder is asked about each entry.
                let exported = job.filter(|job| matches!(job, JobPlace::Redis(_)));
                let lines = session.lines(options)?;
                driver(
                    if exported.is_some() { lines } else { lines.answering_all() },
                    offer,
                    exported,
                    rest,
                )
            })
        })?;
        Ok(Self(Owned::new(Running {
            steps,
            columns: options.columns(None),
            client: session.client.clone(),
        })))
    }

    fn with<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut dyn Steps) -> Result<T> + Send,
    ) -> PyResult<T> {
        detached(py, || self.0.with(|running| between_forks(|| work(&mut *running.steps))))
    }
}

fn item_of(given: &Bound<'_, PyAny>) -> PyResult<Item> {
    let bad = |text: &Bound<'_, PyString>, reason| Item::Bad {
        text: text.to_string_lossy().chars().take(2000).collect(),
        reason,
    };
    if let Ok(url) = given.cast::<PyString>() {
        let is_bad = |_| bad(url, "it is not valid Unicode");
        return Ok(url.to_str().map_or_else(is_bad, |url| Item::Url(url.into())));
    }
    let (json, text): (Option<String>, Bound<'_, PyString>) = given.extract()?;
    let reason = "give a URL as text, or a request as a dict of what JSON can hold";
    Ok(json.map_or_else(|| bad(&text, reason), Item::Json))
}

#[pymethods]
impl Run {
    fn wants_more(&self) -> PyResult<bool> {
        Ok(self.0.with(|running| Ok(running.steps.wants_more()))?)
    }

    fn offer(
        &self,
        py: Python<'_>,
        first: u64,
        items: Option<Vec<Bound<'_, PyAny>>>,
    ) -> PyResult<()> {
        let columns = self.0.with(|running| Ok(running.columns.clone()))?;
        let entry = |(line, item)| Ok(Entry::new(line, columns.complete(item_of(item)?)));
        let entries = items
            .as_ref()
            .map(|items| (first..).zip(items).map(entry).collect::<PyResult<Vec<_>>>());
        let entries = entries.transpose()?;
        self.with(py, |steps| Ok(steps.offer(entries.as_deref())?))
    }

    fn next(&self, py: Python<'_>, milliseconds: u64) -> PyResult<Option<Vec<Py<PyAny>>>> {
        let records = self.with(py, |steps| steps.next(Duration::from_millis(milliseconds)))?;
        let to_python = |record| match record {
            Yielded::Ended(ended) => ended.into_py_any(py),
            Yielded::Line(line) => PyBytes::new(py, &line).into_py_any(py),
        };
        records.map(|records| records.into_iter().map(to_python).collect()).transpose()
    }

    fn close(&self, py: Python<'_>) -> PyResult<()> {
        detached(py, || {
            let Some(Running { mut steps, client, .. }) = self.0.close() else { return Ok(()) };
            let closed = between_forks(move || steps.close());
            drop(client);
            Ok(closed?)
        })
    }
}

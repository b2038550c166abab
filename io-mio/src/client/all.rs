//! [`Client::fetch_all`]: a run that has no job and no files.

use std::collections::BTreeMap;
use std::io;

use politeness::run::{Event, Id, Label, List, Listed, Reader, Refusal, Run, Task, Wanted};
use politeness::{Moment, Outcome, Request, site_name};

use super::{Batch, Client, Intake, unattended};

/// The caller's requests while they wait. The run knows each by its index in the input.
#[derive(Default)]
pub(crate) struct Held {
    requests: BTreeMap<u64, Box<Request>>,
    count: u64,
}

impl Held {
    /// Keeps `request`, and gives the entry that stands for it.
    pub fn hold(&mut self, request: Request) -> [u8; 8] {
        self.requests.insert(self.count, Box::new(unattended(request)));
        self.count += 1;
        (self.count - 1).to_le_bytes()
    }

    #[cfg(feature = "run")]
    pub fn get(&self, entry: &[u8]) -> Option<(u64, Request)> {
        let index = u64::from_le_bytes(entry.try_into().ok()?);
        Some((index, Request::clone(self.requests.get(&index)?)))
    }

    pub fn take(&mut self, entry: &[u8]) -> Option<(u64, Request)> {
        let index = u64::from_le_bytes(entry.try_into().ok()?);
        Some((index, *self.requests.remove(&index)?))
    }
}

impl Reader for Held {
    type Policy = ();

    fn read(&mut self, entry: &[u8]) -> Option<Result<Wanted<()>, Refusal>> {
        let (index, request) = self.take(entry)?;
        let label = Label { id: Id::Line(index), ..Label::default() };
        Some(Ok(Wanted::new(request, label, ())))
    }
}

impl Client {
    /// Makes many requests, all sites side by side. Yields each one's index in `requests` and its
    /// outcome, in order of completion.
    ///
    /// A thread reads `requests`, so they may come from a channel as they are made. It reads about a
    /// [`Config::window`](politeness::Config::window) ahead, not counting dead and slow sites, and fetching
    /// slows to the pace at which outcomes are taken. Dropping the iterator cancels the rest.
    pub fn fetch_all<I>(&self, requests: I) -> impl Iterator<Item = (usize, Outcome)> + use<I>
    where
        I: IntoIterator<Item = Request, IntoIter: Send + 'static>,
    {
        let (mut batch, config) = (self.batch(), self.inspect(|door, _| door.config().clone()));
        let mut options = batch.run_options();
        // They are in memory wherever they wait.
        options.unasked = config.window;
        let mut run = Run::new(List::new(Held::default()).delivering_all(), &config, options);
        let mut intake = Intake::start(requests.into_iter(), config.window, batch.waker());
        std::iter::from_fn(move || {
            next(&mut run, &mut batch, &mut intake).expect("a run in memory has no store to fail")
        })
    }
}

fn next(
    run: &mut Run<List<Held>>,
    batch: &mut Batch,
    intake: &mut Intake<Request>,
) -> io::Result<Option<(usize, Outcome)>> {
    // Such a run has no use for the time.
    let now = Moment::START;
    loop {
        match run.poll(now)? {
            Task::Start(start) => batch.push_as(start.id, start.request, None, None),
            Task::Door(event) => batch.relay(event),
            Task::Deliver(Label { id: Id::Line(index), .. }, ended) => {
                run.handle(now, Event::Stored { record: &[], spoilt: None })?;
                return Ok(Some((index as usize, ended.outcome)));
            }
            Task::Done => return Ok(None),
            _ => match run.wants_more().then(|| intake.take(run.read_ahead())) {
                Some(None) => run.handle(now, Event::End)?,
                Some(Some(requests)) if !requests.is_empty() => {
                    for request in requests {
                        let url = request.url.clone();
                        let entry = run.source_mut().reader().hold(request);
                        run.handle(
                            now,
                            Event::Offer(Listed { site: Some(site_name(&url)), entry: &entry }),
                        )?;
                    }
                }
                _ => {
                    if let Some(report) = batch.next(None) {
                        run.handle(now, Event::Report(report))?;
                    }
                }
            },
        }
    }
}

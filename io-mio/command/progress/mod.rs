//! How far a run has come: live on a terminal, and otherwise a plain line now and then.
//!
//! A request costs it nothing. A thread raises a flag when a look is due, and only then does the
//! run count its work and ask the door how the sites stand.

pub mod screen;
mod view;

use std::collections::VecDeque;
use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{env, thread};

use politeness::forecast::Estimate;

use self::view::View;
use crate::command::options::Options;
use crate::command::{console, os};
use crate::{Client, Interrupt};

const FRAME: Duration = Duration::from_millis(250);
/// The time to the first plain line. It doubles, up to the second of these.
const PLAIN: (Duration, Duration) = (Duration::from_secs(5), Duration::from_secs(60));
/// How far back the rate looks.
const RECENT: Duration = Duration::from_secs(20);
/// Looks are this many times as far apart as the last one took, however many sites there are.
const THRIFT: u32 = 50;
const MOST_SITES: usize = 5;

/// What a run knows of its own work.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub done: u64,
    pub failed: u64,
    /// Requests that have not ended, wherever they are.
    pub waiting: u64,
    /// Whether more may turn up.
    pub or_more: bool,
    /// The bytes of the bodies that are done.
    pub bytes: u64,
}

pub struct Progress {
    client: Client,
    due: Arc<AtomicBool>,
    /// Dropping it ends the thread.
    _ticker: Option<mpsc::Sender<()>>,
    live: bool,
    colour: bool,
    /// Whether the run is one body, which is then what is measured.
    one_body: bool,
    next_look: Instant,
    next_line: Instant,
    between_lines: Duration,
    /// Requests or bytes done at recent moments.
    history: VecDeque<(Instant, u64)>,
}

impl Progress {
    /// `run` is woken whenever a look [is due](Self::is_due).
    pub fn start(client: &Client, options: &Options, one_body: bool, run: Interrupt) -> Self {
        let live = io::stderr().is_terminal() && env::var_os("TERM").is_none_or(|t| t != "dumb");
        let due = Arc::<AtomicBool>::default();
        let (ticker, ended) = mpsc::channel();
        let (flag, period) = (due.clone(), if live { FRAME } else { FRAME * 4 });
        let tick = move || {
            while ended.recv_timeout(period) == Err(RecvTimeoutError::Timeout) {
                flag.store(true, Relaxed);
                run.wake();
            }
        };
        let now = Instant::now();
        Self {
            client: client.clone(),
            due,
            _ticker: (!options.quiet()).then(|| thread::spawn(tick)).map(|_| ticker),
            live,
            colour: env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()),
            one_body,
            next_look: now + FRAME,
            next_line: now + PLAIN.0,
            between_lines: PLAIN.0,
            history: VecDeque::from([(now, 0)]),
        }
    }

    pub fn is_due(&self) -> bool {
        self.due.load(Relaxed)
    }

    /// Shows how things stand. `outside` counts a site's requests that the door has not seen yet.
    pub fn show(&mut self, counts: Counts, outside: impl Fn(&str) -> u64) {
        self.due.store(false, Relaxed);
        let now = Instant::now();
        if counts.waiting == 0 || os::interrupted() {
            return screen::clear();
        }
        let window = os::foreground_window().filter(|_| self.live);
        if now < self.next_look || (window.is_none() && now < self.next_line) {
            return;
        }
        let view = self.look(counts, outside, now);
        self.next_look = now + (now.elapsed() * THRIFT).min(PLAIN.0);
        if window.is_some_and(|window| screen::draw(&view.lines(window, self.colour))) {
            self.next_line = now + self.between_lines;
        } else if now >= self.next_line && !screen::is_taken() {
            console::say(view.line());
            self.between_lines = (self.between_lines * 2).min(PLAIN.1);
            self.next_line = now + self.between_lines;
        }
    }

    fn look(&mut self, counts: Counts, outside: impl Fn(&str) -> u64, now: Instant) -> View {
        let (sites, body, concurrency, moment) = self.client.inspect(|door, now| {
            (Vec::from_iter(door.sites()), door.arriving(), door.config().slots(), now.mono)
        });
        let sites = sites.into_iter().map(|site| {
            let outside = outside(&site.site);
            (site, outside)
        });
        let estimate = Estimate::new(sites, concurrency, moment, MOST_SITES);
        let rate = self.rate(now, if self.one_body { body.0 } else { counts.done + counts.failed });
        let counts = Counts { bytes: counts.bytes + body.0, ..counts };
        View { counts, rate, estimate, body: self.one_body.then_some(body) }
    }

    /// The recent growth of `count`, a second. It falls when a download starts over.
    fn rate(&mut self, now: Instant, count: u64) -> f64 {
        self.history.retain(|(_, earlier)| *earlier <= count);
        while self.history.get(1).is_some_and(|(at, _)| now - *at > RECENT) {
            self.history.pop_front();
        }
        // A download may go on from bytes that an earlier run got.
        if self.one_body && self.history.back().is_some_and(|(_, earlier)| *earlier == 0) {
            self.history.clear();
        }
        self.history.push_back((now, count));
        let (since, earlier) = self.history[0];
        (count - earlier) as f64 / (now - since).max(FRAME).as_secs_f64()
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        screen::clear();
    }
}

//! Timing racers, and the table of their medians.

use std::time::{Duration, Instant, SystemTime};

use wait4::Wait4;

use crate::Result;
use crate::figures::Figure;
use crate::track::{Racer, Track};

/// What the racers fetch from, and what counts their requests.
pub trait Server {
    /// What has come since the last call.
    fn take_log(&mut self) -> Result<Log>;

    /// The words that go before a command which is to reach it.
    fn way_in(&self) -> String {
        String::new()
    }
}

pub struct Log {
    pub requests: u64,
    /// Empty unless the server notes each request.
    pub hits: Vec<Hit>,
}

pub struct Hit {
    pub site: String,
    pub address: String,
    /// Seconds since 1970 in a [`Log`], and since its start in a [`Run`].
    pub time: f64,
    pub is_page: bool,
}

/// One run of one racer. Times are in seconds.
pub struct Run {
    pub wall: f64,
    pub user: f64,
    pub system: f64,
    pub peak_mib: f64,
    /// As the server counted them.
    pub requests: f64,
    pub hits: Vec<Hit>,
}

pub struct Race<'a> {
    title: String,
    /// Ratios are to the first.
    racers: Vec<Option<Racer>>,
    figures: &'a [Figure],
    cut_off: Option<Duration>,
}

impl Hit {
    pub fn read(line: &str) -> Result<Self> {
        let [site, address, time, is_page] = line.split(' ').collect::<Vec<_>>()[..] else {
            return Err(format!("the server's log has a line of {line:?}").into());
        };
        let (site, address) = (site.into(), address.into());
        Ok(Self { site, address, time: time.parse()?, is_page: is_page.parse()? })
    }
}

pub fn run_once(
    track: &Track,
    server: &mut dyn Server,
    racer: &Racer,
    cut_off: Option<Duration>,
) -> Result<Run> {
    let mut command = track.command(&server.way_in(), racer)?;
    server.take_log()?;
    let (start, unix_start) = (Instant::now(), SystemTime::UNIX_EPOCH.elapsed()?.as_secs_f64());
    let mut process = command.spawn()?;
    let used = loop {
        match cut_off {
            None => break process.wait4()?,
            Some(time) if start.elapsed() >= time => break process.kill().and(process.wait4())?,
            Some(_) => std::thread::sleep(Duration::from_millis(10)),
        }
        if let Some(used) = process.try_wait4()? {
            break used;
        }
    };
    let wall = start.elapsed();
    // Broken links and dead sites make polite end with 1, wget2 with 8 and curl with 6, 7 or 28.
    let was_cut_off = cut_off.is_some_and(|time| wall >= time);
    if !was_cut_off && !matches!(used.status.code(), Some(0 | 1 | 6..=8 | 28)) {
        return Err(format!("{} failed: {}", racer.name, used.status).into());
    }
    let Log { requests, mut hits } = server.take_log()?;
    hits.iter_mut().for_each(|hit| hit.time -= unix_start);
    Ok(Run {
        wall: wall.as_secs_f64(),
        user: used.rusage.utime.as_secs_f64(),
        system: used.rusage.stime.as_secs_f64(),
        peak_mib: used.rusage.maxrss as f64 / f64::from(1 << 20),
        requests: requests as f64,
        hits,
    })
}

impl<'a> Race<'a> {
    pub fn new(title: String, racers: Vec<Option<Racer>>, figures: &'a [Figure]) -> Self {
        Self { title, racers, figures, cut_off: None }
    }

    /// Has a racer killed that takes longer than `time`.
    pub fn cut_off(self, time: Duration) -> Self {
        Self { cut_off: Some(time), ..self }
    }

    /// Runs every racer in every round, and prints the medians as a Markdown table.
    pub fn run(self, track: &Track, server: &mut dyn Server) -> Result<()> {
        let cut_off = self.cut_off;
        self.run_by(track, |racer| run_once(track, server, racer, cut_off))
    }

    /// As [`run`](Self::run), with another way to `measure` one run.
    pub fn run_by(
        self,
        track: &Track,
        mut measure: impl FnMut(&Racer) -> Result<Run>,
    ) -> Result<()> {
        let with_rival = |racer: Racer| [Some(racer.clone()), track.rival(&racer)];
        let racers =
            Vec::from_iter(self.racers.into_iter().flatten().flat_map(with_rival).flatten());
        let mut runs: Vec<Vec<Run>> = racers.iter().map(|_| Vec::new()).collect();
        for _ in 0..track.rounds {
            for (racer, runs) in racers.iter().zip(&mut runs) {
                runs.push(measure(racer)?);
            }
        }
        let titles: Vec<_> = self.figures.iter().map(|figure| figure.title).collect();
        println!("\n{}\n\n| | Requests | {} |", self.title, titles.join(" | "));
        println!("|---|--:|{}", "--:|".repeat(titles.len()));
        for (place, (racer, own)) in racers.iter().zip(&runs).enumerate() {
            let cell = |&Figure { decimals, of, .. }: &Figure| match (
                median(own, of),
                median(&runs[0], of),
            ) {
                (value, first) if place > 0 && (value / first).is_finite() => {
                    format!("{value:.decimals$} ({:.2}×)", value / first)
                }
                (value, _) => format!("{value:.decimals$}"),
            };
            let cells: Vec<_> = self.figures.iter().map(cell).collect();
            println!(
                "| {} | {} | {} |",
                racer.name,
                median(own, |run| run.requests),
                cells.join(" | ")
            );
        }
        Ok(())
    }
}

fn median(runs: &[Run], of: fn(&Run) -> f64) -> f64 {
    let mut values: Vec<_> = runs.iter().map(of).collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

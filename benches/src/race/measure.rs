//! Timing racers, and the table of their medians.

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use wait4::Wait4;

use crate::Result;
use crate::nginx::Nginx;
use crate::track::{Racer, Track};

/// One run of one racer. Times are in seconds.
pub struct Run {
    pub wall: f64,
    pub user: f64,
    pub system: f64,
    pub peak_mib: f64,
    /// As the server counted them.
    pub requests: f64,
    /// For each site, when its requests came, from the start of the run.
    pub times: Vec<Vec<f64>>,
}

/// A column of the table.
pub struct Figure {
    pub title: &'static str,
    pub decimals: usize,
    pub of: fn(&Run) -> f64,
}

pub struct Race<'a> {
    pub title: String,
    /// Ratios are to the first.
    pub racers: Vec<Option<Racer>>,
    pub figures: &'a [Figure],
    /// When to kill a racer that is not meant to finish.
    pub cut_off: Option<Duration>,
}

pub fn run_once(
    track: &Track,
    nginx: &mut Nginx,
    racer: &Racer,
    cut_off: Option<Duration>,
) -> Result<Run> {
    let mut command = track.command(racer)?;
    let before = nginx.requests()?;
    nginx.take_times()?;
    let (start, unix_start) =
        (Instant::now(), SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs_f64());
    let mut process = command.spawn()?;
    if let Some(time) = cut_off {
        std::thread::sleep(time);
        process.kill()?;
    }
    let used = process.wait4()?;
    let wall = start.elapsed().as_secs_f64();
    // A crawl of a real manual meets broken links, which polite reports with 1 and wget2 with 8.
    if cut_off.is_none() && !matches!(used.status.code(), Some(0 | 1 | 8)) {
        return Err(format!("{} failed: {}", racer.name, used.status).into());
    }
    let requests = (nginx.requests()? - before) as f64;
    let since_start = |times: Vec<f64>| times.into_iter().map(|time| time - unix_start).collect();
    Ok(Run {
        wall,
        user: used.rusage.utime.as_secs_f64(),
        system: used.rusage.stime.as_secs_f64(),
        peak_mib: used.rusage.maxrss as f64 / f64::from(1 << 20),
        requests,
        times: nginx.take_times()?.into_iter().map(since_start).collect(),
    })
}

impl Race<'_> {
    /// Runs every racer in every round, and prints the medians as a Markdown table.
    pub fn run(self, track: &Track, nginx: &mut Nginx) -> Result<()> {
        let racers: Vec<_> = self.racers.into_iter().flatten().collect();
        let mut runs: Vec<Vec<Run>> = racers.iter().map(|_| Vec::new()).collect();
        for _ in 0..track.rounds {
            for (racer, runs) in racers.iter().zip(&mut runs) {
                runs.push(run_once(track, nginx, racer, self.cut_off)?);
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

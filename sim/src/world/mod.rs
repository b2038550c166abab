//! A world: servers, the people who fetch from them, and the faults in between.

mod crowd;
mod harvest;
mod horizon;
mod job;
mod logins;
mod paged;
pub(crate) mod plan;
mod requests;
mod signing;
mod tour;
mod troubled;
mod web;
mod wide;

use std::time::Duration;

use fastrand::Rng;
use politeness::run::Paging;
use politeness::transport::TransportConfig;
use politeness::{Config, FlowControl, Request};

pub use job::{Job, Line, Listing, Work};
pub use signing::StandInKey;
pub use tour::Tour;
pub use web::{Closure, Death, Framing, Quota, Ranges, RobotsFile, Sending, Shut, Site, Web};

use crate::{Fault, OwnLimit, Terms, Want, Weather};

/// The step of the simulated network. Generated waits are a few of these, which keeps runs short.
pub const TICK: Duration = Duration::from_millis(100);

const USER_AGENT: &str = "simbot/1.0 (sim@example.org)";
const AGENT: &str = "simbot";

/// Everything that a run starts from. Change any field to make a scenario of your own.
#[derive(Clone, Debug)]
pub struct World {
    /// Drives every choice during the run.
    pub seed: u64,
    /// The servers.
    pub web: Web,
    /// One for each fetcher. Request ids are unique over all of them.
    pub scripts: Vec<Script>,
    /// What the checkers hold the fetchers to. It says what the configurations say, in other words.
    pub terms: Terms,
    /// The faults.
    pub weather: Weather,
    /// When to stop a run that has not finished.
    pub limit: Duration,
}

/// One fetcher, and what its caller does.
#[derive(Clone, Debug)]
pub struct Script {
    /// The door's configuration.
    pub config: Config,
    /// The transport's.
    pub transport: TransportConfig,
    /// The requests, each with its time.
    pub submissions: Vec<(Duration, Submission)>,
    /// Requests for when the faults have stopped and all the others have ended.
    pub closing: Vec<Submission>,
    /// Whether requests wait in a backlog until the door asks for them.
    pub backlog: bool,
    /// A job to finish, in place of submissions.
    pub job: Option<Job>,
    /// What a limiter of the caller's own allows, if the door is to have one.
    pub limiter: Option<OwnLimit>,
    /// When the caller stops or closes its flow.
    pub halt: Option<(Duration, FlowControl)>,
}

impl Script {
    /// A caller that only makes these requests.
    pub fn new(config: Config, submissions: Vec<(Duration, Submission)>) -> Self {
        Self {
            config,
            transport: TransportConfig::default(),
            submissions,
            closing: Vec::new(),
            backlog: false,
            job: None,
            limiter: None,
            halt: None,
        }
    }
}

/// A request, for the door and for the checkers.
#[derive(Clone, Debug)]
pub struct Submission {
    /// Its id.
    pub id: u64,
    /// What the door gets.
    pub request: Request,
    /// What the trace gets.
    pub want: Want,
    /// How to go on from it, if it is for the first page of a paged API.
    pub paging: Option<Paging>,
}

impl World {
    /// A few sites and a few dozen requests, under a random configuration and mix of faults.
    pub fn generate(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let weather = Weather::generate(rng);
        let mut web = Web::generate(rng, weather.odds.contains_key(&Fault::Crash));
        let (mut config, mut terms) = plan::generate(rng, &web);
        plan::share_address(&mut Rng::with_seed(!seed), &mut web, &mut config, &mut terms);
        let script = requests::generate(rng, &web, config, &mut terms);
        // Enough for every try to wait the longest adaptive pause, which is a minute.
        let limit = Duration::from_secs(3 * 3600);
        let world = Self { seed, web, scripts: vec![script], terms, weather, limit };
        if one_in(rng, 4) { world.signed() } else { world }
    }

    /// A [generated](Self::generate) world that has one name with and without `www.`.
    pub fn twins(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        loop {
            let world = Self::generate(rng.u64(..));
            if ["a.test", "www.a.test"].iter().all(|name| world.web.sites.contains_key(*name)) {
                return world;
            }
        }
    }
}

/// One of `choices`, which must not be empty.
pub(crate) fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

pub(crate) fn one_in(rng: &mut Rng, cases: u32) -> bool {
    rng.u32(..cases) == 0
}

/// A time between so many ticks, to the millisecond.
pub(crate) fn ticks(rng: &mut Rng, least: u64, most: u64) -> Duration {
    let tick = TICK.as_millis() as u64;
    Duration::from_millis(rng.u64(least * tick..=most * tick))
}

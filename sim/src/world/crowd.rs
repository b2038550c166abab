//! Worlds in which several fetchers share one store of turns.

use std::num::{NonZeroU32, NonZeroUsize};
use std::time::Duration;

use fastrand::Rng;
use politeness::{Backoff, Config};

use super::{AGENT, RobotsFile, Script, Site, Submission, TICK, USER_AGENT, Web, World};
use super::{one_in, pick, ticks};
use crate::{Fault, Rate, Terms, Weather};

const HOSTS: [&str; 2] = ["a.test", "b.test"];

impl World {
    /// Two or three fetchers with work for the same sites. Each has a pause of its own, or all keep
    /// one rate, or they share only holds. It is for `net::run`.
    pub fn crowd(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let mut weather = Weather::generate(rng);
        weather.odds.remove(&Fault::SlowConsumer);
        let share = pick(rng, &[0.0, 0.3, 0.6]);
        weather.add(rng, Fault::of_sharing(), share);

        let mut terms = Terms::new(USER_AGENT, AGENT);
        let (paused, rated) =
            pick(rng, &[(true, false), (true, false), (false, true), (false, false)]);
        let rate = Rate { count: rng.u32(2..6), period: TICK * 10, burst: pick(rng, &[1, 1, 3]) };
        terms.general.rates.extend(rated.then_some(rate));
        terms.general.pause = if paused { TICK * 8 } else { Duration::ZERO };
        (terms.backoff, terms.max_backoff) = (TICK * 10, TICK * 20);
        terms.patience = TICK * 60;
        // A waiter asks the store every half second, and a call can take a tick.
        (terms.lateness, terms.hold_lag) = (TICK * 15, TICK * 9);

        let hosts = &HOSTS[..rng.usize(1..=2)];
        let site = |(host, number): (&&str, u8)| {
            let delay = if paused && one_in(rng, 4) { "\nCrawl-delay: 0.7" } else { "" };
            let text = format!("User-agent: *\nDisallow: /private{delay}");
            let file = RobotsFile::Text(text, 0, String::new());
            let plain = Site::plain([203, 0, 113, number].into());
            (host.to_string(), Site { robots: [file.clone(), file], ..plain })
        };
        let web = Web { sites: hosts.iter().zip(1..).map(site).collect(), outage: None };
        let mut scripts: Vec<_> =
            (1..=rng.u64(2..=3)).map(|n| script(rng, n * 100, hosts, &terms)).collect();
        if weather.odds.contains_key(&Fault::StoreClockJump) {
            // A fetcher cannot know of a jump from before its first look.
            weather.odds.remove(&Fault::FetcherCrash);
            scripts.iter_mut().for_each(|script| script.submissions[0].0 = Duration::ZERO);
        }
        // Turns and rates are shared; the number in flight is each process's own.
        terms.general.in_flight = scripts.len() * 2;
        Self { seed, web, scripts, terms, weather, limit: Duration::from_secs(600) }
    }
}

fn script(rng: &mut Rng, first_id: u64, hosts: &[&str], terms: &Terms) -> Script {
    let positive = |number| NonZeroU32::new(number).expect("at least 1");
    let rate = |rate: &Rate| politeness::Rate {
        count: positive(rate.count),
        period: rate.period,
        burst: positive(rate.burst),
    };
    let pause = terms.general.pause.min(ticks(rng, 1, 8));
    let mut config = Config::new(USER_AGENT).expect("a valid User-Agent");
    config.shared = true;
    config.idle_sites = pick(rng, &[0, 16_384]);
    config.limits.per_host = NonZeroUsize::new(rng.usize(1..=2));
    config.limits.rates = Some(terms.general.rates.iter().map(rate).collect());
    config.defaults.pause = Some(pause);
    config.defaults.backoff = Some(Backoff::Doubling(terms.backoff));
    config.defaults.max_backoff = Some(terms.max_backoff);
    config.defaults.max_wait = Some(TICK * 100);
    config.defaults.stall_timeout = Some(TICK * 60);
    config.defaults.connect_timeout = Some(TICK * 60);
    let (count, span) = (pick(rng, &[2, 5, 14]), pick(rng, &[0, 30, 80]));
    let submission = |id| {
        let (scheme, host) = (pick(rng, &["http", "http", "https"]), pick(rng, hosts));
        let path = pick(rng, &["page", "page", "page", "private", "go/302/http/a.test/page"]);
        let mut submission = Submission::get(id, &format!("{scheme}://{host}/{path}/{id}"));
        submission.want.pause = Some(pause);
        if id > first_id && one_in(rng, 6) {
            submission.set_deadline(ticks(rng, 0, 60));
        }
        (ticks(rng, 0, span), submission)
    };
    Script::new(config, (first_id..first_id + count).map(submission).collect())
}

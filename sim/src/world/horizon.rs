//! A world of many sites and many days, under the default configuration.

use std::net::Ipv6Addr;
use std::time::Duration;

use fastrand::Rng;
use politeness::Config;

use super::{AGENT, RobotsFile, Script, Site, Submission, USER_AGENT, Web, World, pick};
use crate::{Fault, Terms, Weather};

impl World {
    /// Each of `sites` sites is visited a few times in `span`, while its robots.txt changes. The
    /// door remembers only a tenth of them when idle, and reads its requests from a backlog.
    /// It is for [`direct::run`](crate::direct::run).
    pub fn long_horizon(seed: u64, sites: u32, span: Duration) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let mut web = Web::default();
        let mut submissions = Vec::new();
        for number in 0..sites {
            let host = format!("s{number}.test");
            // All at once at the start, to fill the window and the concurrency limit; later at
            // random. A few sites are so busy that they are never forgotten, so their rules expire.
            let visits = if number % 500 == 0 { 400 } else { 2 };
            for visit in 0..visits {
                let time = if visit == 0 { Duration::ZERO } else { span.mul_f64(rng.f64()) };
                for _ in 0..pick(rng, &[1, 1, 1, 3]) {
                    let path = pick(rng, &["page", "page", "private", "file"]);
                    let id = submissions.len() as u64;
                    submissions.push((
                        time,
                        Submission::get(id, &format!("http://{host}/{path}/{visit}")),
                    ));
                }
            }
            let rules = ["Disallow: /private", "Disallow: /file\nCrawl-delay: 20", "Disallow:"];
            let texts = (0..3).map(|_| format!("User-agent: *\n{}", pick(rng, &rules)));
            let robots = RobotsFile::Changing(texts.collect());
            let site = Site {
                robots: [robots.clone(), robots],
                edition: Duration::from_secs(rng.u64(6..72) * 3600),
                broken: number % 500 == 250 || number == 500,
                ..Site::plain(
                    Ipv6Addr::from_bits(0x2001_0db8 << 96 | u128::from(number) << 64).into(),
                )
            };
            web.sites.insert(host, site);
        }
        let mut config = Config::new(USER_AGENT).expect("a valid User-Agent");
        config.idle_sites = sites as usize / 10;
        config.window = sites as usize / 4;
        let faults = [
            Fault::Latency,
            Fault::FailedLookup,
            Fault::Reset,
            Fault::Stall,
            Fault::Storm429,
            Fault::Storm5xx,
            Fault::ClockJump,
            Fault::Cancellation,
        ];
        Self {
            seed,
            web,
            scripts: vec![Script { backlog: true, ..Script::new(config, submissions) }],
            terms: Terms::new(USER_AGENT, AGENT),
            weather: Weather { odds: faults.map(|fault| (fault, 0.02)).into(), until: span },
            limit: span + Duration::from_secs(24 * 3600),
        }
    }
}

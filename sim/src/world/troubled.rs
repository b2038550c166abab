//! A world of bans, gates, dead servers and outages, with lists long enough to show what each costs.

use std::num::{NonZeroU32, NonZeroUsize};
use std::time::Duration;

use fastrand::Rng;
use politeness::{Backoff, Config};

use super::{
    AGENT, Closure, Script, Shut, Site, Submission, TICK, USER_AGENT, Web, World, one_in, pick,
    ticks,
};
use crate::{Terms, Weather};

/// The sites that serve every page, which are enough for an outage to be told from their own faults.
const HEALTHY: u8 = 9;

impl World {
    /// A dozen sites. Some shut us out after a few pages, for a while or for good; some have runs of
    /// forbidden or moved pages; and the network may go away. Every page that can be had is certain.
    pub fn troubled(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let (mut web, mut submissions) = (Web::default(), Vec::new());
        web.outage = rng.bool().then(|| {
            let start = ticks(rng, 12, 16);
            start..start + ticks(rng, 1, 600)
        });
        for number in 1..=HEALTHY + 3 {
            let (host, mut site) =
                (format!("s{number}.test"), Site::plain([203, 0, 113, number].into()));
            let pages = if number > HEALTHY { 60 } else { 10 };
            let is_shut = number > HEALTHY && !one_in(rng, 3);
            site.closure = is_shut.then(|| Closure {
                after: pick(rng, &[0, 1, 6]),
                lasts: if rng.bool() { ticks(rng, 5, 100) } else { Duration::MAX },
                by: pick(rng, &Shut::ALL),
            });
            let odd = if number > HEALTHY && !is_shut {
                pick(rng, &[0..40, 3..40, 20..60])
            } else {
                0..0
            };
            let odd_kind = pick(rng, &["forbidden", "moved", "later"]);
            for page in 0..pages {
                let kind = if odd.contains(&page) { odd_kind } else { "page" };
                let mut submission = Submission::get(
                    submissions.len() as u64,
                    &format!("http://{host}/{kind}/{page}"),
                );
                submission.want.certain = !is_shut && matches!(kind, "page" | "moved");
                submissions.push((Duration::ZERO, submission));
            }
            web.sites.insert(host, site);
        }

        let mut config = Config::new(USER_AGENT).expect("a valid User-Agent");
        let mut terms = Terms::new(USER_AGENT, AGENT);
        (terms.general.pause, terms.general.in_flight) = (ticks(rng, 3, 5), rng.usize(1..=2));
        (terms.backoff, terms.max_backoff, terms.max_tries) =
            (TICK * 10, TICK * 600, rng.u32(1..=3));
        config.defaults.pause = Some(terms.general.pause);
        config.defaults.backoff = Some(Backoff::Doubling(terms.backoff));
        config.defaults.max_backoff = Some(terms.max_backoff);
        config.defaults.max_tries = NonZeroU32::new(terms.max_tries);
        config.defaults.stall_timeout = Some(TICK * 20);
        config.defaults.connect_timeout = Some(TICK * 20);
        config.limits.per_host = NonZeroUsize::new(terms.general.in_flight);
        // An outage that is over before it is known to be one costs a try.
        let is_brief = web.outage.as_ref().is_some_and(|it| it.end - it.start < TICK * 60);
        if is_brief && terms.max_tries == 1 {
            submissions.iter_mut().for_each(|(_, submission)| submission.want.certain = false);
        }
        let script = Script { backlog: rng.bool(), ..Script::new(config, submissions) };
        Self {
            seed,
            web,
            scripts: vec![script],
            terms,
            weather: Weather::default(),
            limit: Duration::from_secs(1200),
        }
    }
}

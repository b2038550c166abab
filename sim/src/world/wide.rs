//! A world like a real list: many sites with a few pages each, some dead and some on one server.

use std::net::Ipv4Addr;
use std::time::Duration;

use fastrand::Rng;
use politeness::Config;
use politeness::transport::TransportConfig;

use super::{AGENT, Death, Script, Site, Submission, USER_AGENT, Web, World, pick};
use crate::{Terms, Weather};

const SITES: u32 = 2000;
/// So many of them are on each of two servers, of which the second may refuse us.
const NEIGHBOURS: u32 = 150;

impl World {
    /// Two thousand sites under the default settings. Up to half are dead, in one way or in all, and
    /// they come first or are scattered. Every page of the others is certain. It is for `direct::run`.
    pub fn wide(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let all = [Death::Refuses, Death::Hangs, Death::Silent, Death::Drips];
        let deaths = if rng.bool() { all.to_vec() } else { vec![pick(rng, &all[1..])] };
        let (dead, are_first) = (pick(rng, &[2, 30, 50]), rng.bool());
        let neighbours = pick(rng, &[0, NEIGHBOURS]);
        let (mut web, mut submissions) = (Web::default(), Vec::new());
        for number in 0..SITES {
            let server = (number >= SITES - 2 * neighbours).then_some(number % 2);
            let address = Ipv4Addr::from_bits(0x0b00_0000 + server.unwrap_or(2 + number));
            let is_dead = if are_first { number * 100 / SITES } else { rng.u32(..100) } < dead;
            let death = match server {
                Some(server) => (server == 1).then_some(Death::Limits),
                None => is_dead.then(|| pick(rng, &deaths)),
            };
            let host = format!("s{number}.test");
            for page in 0..2 {
                let url = format!("http://{host}/page/{page}");
                let mut submission = Submission::get(submissions.len() as u64, &url);
                submission.want.certain = death.is_none();
                submissions.push((Duration::ZERO, submission));
            }
            web.sites.insert(host, Site { death, ..Site::plain(address.into()) });
        }
        let mut config = Config::new(USER_AGENT).expect("a valid User-Agent");
        (config.lookups, config.window) = (rng.bool(), pick(rng, &[2000, 32_768]));
        let script = Script {
            transport: TransportConfig { max_connections: 8192, ..TransportConfig::default() },
            backlog: true,
            ..Script::new(config, submissions)
        };
        let terms = Terms::new(USER_AGENT, AGENT);
        let limit = Duration::from_secs(3 * 3600);
        Self { seed, web, scripts: vec![script], terms, weather: Weather::default(), limit }
    }
}

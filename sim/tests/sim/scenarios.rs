//! Worlds made by hand: the base for the tests of the checkers, and faults that seeds have found.

use std::time::Duration;

use politeness::transport::TransportConfig;
use politeness::{Config, HostConfig};
use politeness_sim::world::{Errand, RobotsFile, Script, Site, Web};
use politeness_sim::{SiteTerms, Terms, Weather, World, check, net};

pub const SECOND: Duration = Duration::from_secs(1);

/// The default configuration, no faults, and a request for each URL at the start. The sites forbid
/// `/private`, and `inside.test` has a private address.
pub fn calm(urls: &[&str]) -> World {
    let hosts = [
        ("a.test", [203, 0, 113, 1]),
        ("b.test", [203, 0, 113, 2]),
        ("inside.test", [10, 0, 0, 7]),
    ];
    let site = |(name, address): (&str, [u8; 4])| {
        let file = RobotsFile::Text("User-agent: *\nDisallow: /private".into(), 0, String::new());
        (name.to_owned(), Site { robots: [file.clone(), file], ..Site::plain(address.into()) })
    };
    let errand = |(url, id): (&&str, u64)| {
        (Duration::ZERO, Errand::new(id, http::Method::GET, url.parse().unwrap()))
    };
    let script = Script {
        config: Config::new("bot/1").unwrap(),
        transport: TransportConfig::default(),
        errands: urls.iter().zip(1..).map(errand).collect(),
        closing: Vec::new(),
        backlog: false,
    };
    World {
        seed: 1,
        web: Web { sites: hosts.map(site).into() },
        scripts: vec![script],
        terms: Terms::new("bot/1", "bot"),
        weather: Weather::default(),
        limit: SECOND * 600,
    }
}

#[test]
fn a_mirror_keeps_the_pause_of_the_host_that_it_mirrors() {
    let mut world = calm(&["http://a.test/page/1", "http://b.test/page/1", "http://b.test/page/2"]);
    let mut slow = HostConfig::default();
    slow.settings.pause = Some(SECOND * 5);
    let config = &mut world.scripts[0].config;
    config.hosts.insert("a.test", slow).unwrap();
    config.mirrors.insert("b.test".into(), "a.test".into());
    let terms = SiteTerms { pause: SECOND * 5, ..world.terms.general.clone() };
    world.terms.named.insert("a.test".into(), terms);
    world.terms.members.insert("b.test".into(), "a.test".into());
    assert_eq!(check::all(&net::run(&world).trace), []);
}

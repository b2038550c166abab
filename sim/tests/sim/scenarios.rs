//! Worlds made by hand: the base for the tests of the checkers, and faults that seeds have found.

mod freshness;

use std::time::Duration;

use politeness::cache::Mode;
use politeness::{Config, Delivery, HostConfig, Settings};
use politeness_sim::world::{Quota, RobotsFile, Script, Site, Submission, Web};
use politeness_sim::{
    CacheMode, Destination, End, Fault, Seen, SiteTerms, Source, Terms, Trace, Weather, World,
    check, direct, net,
};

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
    let submission = |(url, id): (&&str, u64)| {
        (Duration::ZERO, Submission::new(id, http::Method::GET, url.parse().unwrap()))
    };
    let script =
        Script::new(Config::new("bot/1").unwrap(), urls.iter().zip(1..).map(submission).collect());
    World {
        seed: 1,
        web: Web { sites: hosts.map(site).into(), outage: None },
        scripts: vec![script],
        terms: Terms::new("bot/1", "bot"),
        weather: Weather::default(),
        limit: SECOND * 600,
    }
}

pub fn without_robots(mut world: World) -> World {
    world.terms.general.robots = false;
    world.scripts[0].config.defaults.robots = Some(false);
    world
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

pub fn submission(world: &mut World, place: usize) -> &mut Submission {
    &mut world.scripts[0].submissions[place].1
}

pub fn use_cache(submission: &mut Submission, mode: Mode) {
    submission.request.settings =
        Some(Settings { cache: Some(mode), ..Settings::default() }.into());
}

/// One request for `url` in each mode, far enough apart for each to end before the next.
pub fn in_turn(url: &str, modes: &[(CacheMode, Mode)]) -> World {
    let mut world = calm(&vec![url; modes.len()]);
    for (place, (told, mode)) in modes.iter().enumerate() {
        world.scripts[0].submissions[place].0 = SECOND * 200 * place as u32;
        submission(&mut world, place).want.cache = *told;
        use_cache(submission(&mut world, place), *mode);
    }
    world
}

fn ending(trace: &Trace, request: u64) -> Option<(u16, Source)> {
    trace.events.iter().find_map(|(_, seen)| match seen {
        Seen::Finished(id, end) if *id == request => match **end {
            End::Success { status, source, .. } => Some((status.as_u16(), source)),
            End::Failure { .. } => None,
        },
        _ => None,
    })
}

#[test]
fn a_download_that_was_cut_and_went_on_is_cached_whole() {
    let modes = [(CacheMode::Use, Mode::Use), (CacheMode::Only, Mode::Only)];
    let mut world = in_turn("http://a.test/file/1", &modes);
    submission(&mut world, 0).request.delivery = Delivery::Stream;
    submission(&mut world, 0).want.destination = Destination::Stream;
    world.weather = Weather { odds: [(Fault::Reset, 0.5)].into(), until: SECOND * 70 };
    let traces = (0..20).map(|seed| direct::run(&World { seed, ..world.clone() }).trace);
    let resumed: Vec<_> =
        traces.filter(|trace| ending(trace, 1) == Some((206, Source::Network))).collect();
    assert!(!resumed.is_empty());
    for trace in resumed {
        assert_eq!(check::all(&trace), []);
        assert_eq!(ending(&trace, 2), Some((200, Source::Cache)));
    }
}

#[test]
fn a_declined_redirect_to_itself_is_not_cached() {
    let mut world = in_turn("http://a.test/cookie/1", &[(CacheMode::Use, Mode::Use)]);
    submission(&mut world, 0).request.asks.follow = true;
    let traces = (0..40).map(|seed| direct::run(&World { seed, ..world.clone() }).trace);
    let mut declined = traces.filter(|trace| ending(trace, 1) == Some((307, Source::Network)));
    let events = declined.next().expect("the caller declines one redirect in five").events;
    assert!(!events.iter().any(|(_, seen)| matches!(seen, Seen::CacheWrite(..))));
}

#[test]
fn a_redirect_to_itself_does_not_replace_the_page_that_another_request_stored() {
    let online = (CacheMode::Use, Mode::Use);
    let mut world =
        in_turn("http://a.test/cookie/1", &[online, online, (CacheMode::Only, Mode::Only)]);
    // Both are redirected at once, and the second then finds what the first has stored.
    world.scripts[0].submissions[1].0 = Duration::ZERO;
    submission(&mut world, 1).request.asks.follow = true;
    world.weather = Weather { odds: [(Fault::LateAnswer, 1.0)].into(), until: SECOND * 70 };
    let config = &mut world.scripts[0].config;
    (config.defaults.pause, config.limits.per_host) = (Some(Duration::ZERO), 2.try_into().ok());
    let traces = (0..20).map(|seed| direct::run(&World { seed, ..world.clone() }).trace);
    let met: Vec<_> =
        traces.filter(|trace| ending(trace, 2) == Some((200, Source::Cache))).collect();
    assert!(!met.is_empty());
    assert!(met.iter().all(|trace| ending(trace, 3) == Some((200, Source::Cache))));
}

/// Two processes that share a store, each with one request.
fn pair(urls: &[&str; 2]) -> World {
    let mut world = calm(urls);
    world.scripts[0].config.shared = true;
    world.scripts[0].config.defaults.pause = Some(Duration::ZERO);
    let mut second = world.scripts[0].clone();
    second.submissions = world.scripts[0].submissions.split_off(1);
    world.scripts.push(second);
    (world.terms.general.pause, world.terms.general.in_flight) = (Duration::ZERO, 2);
    world
}

#[test]
fn a_shared_hold_stops_a_request_whose_handshake_is_slow() {
    let mut world = pair(&["http://a.test/go/429/http/a.test/page", "https://a.test/page/1"]);
    world.weather = Weather { odds: [(Fault::SlowHandshake, 1.0)].into(), until: SECOND };
    for seed in 0..8 {
        assert_eq!(check::all(&net::run(&World { seed, ..world.clone() }).trace), []);
    }
}

#[test]
fn a_spent_quota_outlasts_the_answer_to_a_request_that_left_in_the_same_instant() {
    let hosts = ["b.test", "inside.test", "a.test", "b.test"];
    let urls = hosts.map(|host| format!("http://{host}/page/1"));
    let mut world = calm(&urls.each_ref().map(String::as_str));
    world.scripts[0].submissions[1..].iter_mut().for_each(|(time, _)| *time = SECOND * 4);
    for (host, limit) in [("a.test", 1), ("b.test", 9)] {
        world.web.sites.get_mut(host).unwrap().quota = Some((limit, Quota::Seconds));
    }
    let config = &mut world.scripts[0].config;
    config.mirrors.insert("b.test".into(), "a.test".into());
    config.concurrency = 2.try_into().unwrap();
    (config.defaults.pause, config.limits.per_host) = (Some(Duration::ZERO), 2.try_into().ok());
    world.terms.members.insert("b.test".into(), "a.test".into());
    assert_eq!(check::Promise::Backoff.check(&net::run(&world).trace), []);
}

#[test]
fn a_challenge_whose_body_is_cut_is_blocked_even_if_the_caller_judges() {
    let mut world = calm(&["http://a.test/challenge/1"]);
    (world.weather.odds, world.weather.until) = ([(Fault::Reset, 1.0)].into(), world.limit);
    submission(&mut world, 0).request.asks.judge = true;
    let trace = direct::run(&without_robots(world)).trace;
    assert_eq!(check::all(&trace), []);
    assert!(trace.to_string().contains("r1 finished: blocked"), "{trace}");
}

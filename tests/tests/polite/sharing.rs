//! Several processes, one site.

use std::thread::sleep;
use std::time::{Duration, Instant};

use politeness_tests::*;

/// Runs three processes at once, each with `flags` for its number and `pages` pages of `site`.
fn three_at_once(stage: &Stage, site: &Site, pages: usize, flags: impl Fn(usize) -> String) {
    let runs = [0, 1, 2].map(|n| stage.fetch(site.urls(pages)).flags(&flags(n)).start());
    for run in runs {
        run.finish().exits(0);
    }
}

#[test]
fn processes_keep_one_pace_by_default_and_ask_for_robots_txt_once() {
    let stage = Stage::new();
    let site = stage.site();
    three_at_once(&stage, &site, 2, |_| "--pause 0.3".into());
    assert_paced(&site.hits(), 0.3, 7);
}

#[test]
fn processes_share_a_rate() {
    let stage = Stage::new();
    let site = stage.site();
    let start = Instant::now();
    three_at_once(&stage, &site, 4, |_| "--rate 5/1s --per-host 4 --no-robots".into());
    for (n, hit) in (0..).zip(site.hits()) {
        assert!(hit.at - start >= Duration::from_millis(200) * n);
    }
}

#[test]
fn a_shell_loop_keeps_the_crawl_delay_and_the_rules_of_the_first_run() {
    let stage = Stage::new();
    let site = stage.site().robots("User-agent: *\nCrawl-delay: 0.4\nDisallow: /2");
    for (url, exit) in site.urls(3).into_iter().zip([0, 0, 1]) {
        stage.get(url).run().exits(exit);
    }
    assert_paced(&site.hits(), 0.4, 3);
}

#[test]
fn a_quick_process_cannot_starve_a_slow_one() {
    let stage = Stage::new();
    let site = stage.site();
    let _quick =
        stage.fetch_list(site.urls(50_000)).flags("--pause 0.01 --no-robots --no-body").start();
    wait_until(|| site.hits().len() > 5);
    stage.get(site.url("/slow")).flags("--pause 0.5 --no-robots").run().exits(0);
    let hits = site.hits();
    let slow = hits.iter().position(|hit| hit.path == "/slow").unwrap();
    assert_paced(&hits[slow - 1..=slow], 0.5, 2);
}

#[test]
fn a_hold_outlives_its_process_even_without_a_pause() {
    for first in [status(429).header("retry-after", 2), ok("").header("ratelimit", "\"a\";r=0;t=2")]
    {
        let stage = Stage::new();
        let site = stage.site().on("/0", first);
        for url in site.urls(2) {
            stage.get(url).flags("--max-tries 1").run();
        }
        assert_paced(&site.pages(), 2.0, 2);
    }
}

#[test]
fn a_long_hold_is_shown_defers_later_runs_and_can_be_forgotten() {
    let stage = Stage::new();
    let site = stage.site().on("/0", status(429).header("retry-after", 86_400));
    for url in site.urls(2) {
        assert_eq!(stage.fetch([url]).run().kinds(), ["deferred"]);
    }
    let host = site.address().ip().to_string();
    let shown = stage.polite("sites").run().exits(0);
    assert!(
        shown.text().contains(&host) && shown.text().contains("Retry-After"),
        "{}",
        shown.text()
    );
    stage.polite("sites --forget").args([site.url("/")]).run().exits(0);
    stage.polite("sites --forget").args([&host]).run().exits(1).says("nothing is known");
    stage.get(site.url("/1")).run().exits(0);
    assert_eq!(site.paths(), ["/0", "/1"]);
}

#[test]
fn a_killed_holder_frees_the_site_and_the_next_still_waits_its_pause() {
    let stage = Stage::new();
    let site = stage.site().on("/0", ok("").after(60.0));
    let first = stage.get(site.url("/0")).flags("--pause 1").start();
    wait_until(|| !site.pages().is_empty());
    let killed = Instant::now();
    first.signal("KILL");
    stage.get(site.url("/1")).flags("--pause 1").run().exits(0);
    assert!(site.pages()[1].at - killed >= Duration::from_secs(1));
}

#[test]
fn a_slow_answer_keeps_the_turn_past_its_lease() {
    let stage = Stage::new();
    let site = stage.site().on("/0", ok("").after(5.0));
    let first = stage.get(site.url("/0")).flags("--pause 0.2").start();
    wait_until(|| !site.pages().is_empty());
    stage.get(site.url("/1")).flags("--pause 0.2").run().exits(0);
    first.finish().exits(0);
    assert_paced(&site.pages(), 5.2, 2);
}

#[test]
fn an_unusable_state_folder_names_both_ways_out() {
    let stage = Stage::new();
    let site = stage.site();
    stage.write("file", "");
    let get = || stage.get(site.url("/")).flags("--state-dir file/state");
    get().run().exits(2).says("--state-dir").says("--shared off");
    assert_eq!(site.connections(), 0);
    get().flags("--shared off").run().exits(0);
}

#[test]
fn machines_keep_one_pace_and_one_cache_through_redis() {
    let stage = Stage::new();
    let Some(redis) = Redis::start(&stage, "") else { return };
    let (site, url) = (stage.site(), redis.url());
    three_at_once(&stage, &site, 2, |n| {
        format!("--pause 0.3 --shared {url} --state-dir {n} --cache refresh --cache-url {url}")
    });
    assert_paced(&site.hits(), 0.3, 7);
    let replay = || {
        stage.fetch(site.urls(3)).flags(&format!("--cache only --cache-url {url}")).run().kinds()
    };
    assert_eq!(replay(), ["cache_miss", "ok", "ok"]);
    let cache =
        |words: &str| stage.polite(&format!("cache {words} --cache-url {url}")).run().exits(0);
    assert_eq!(cache("list").text().lines().count(), 2);
    assert_eq!(cache(&format!("show {}", site.url("/1"))).record()["status"], 200);
    cache(&format!("remove {}", site.url("/1")));
    assert_eq!(replay(), ["cache_miss", "cache_miss", "ok"]);
    cache("prune --older-than 0");
    assert_eq!(cache("list").text(), "");
}

#[test]
fn nothing_is_sent_while_redis_is_away_and_a_full_pause_follows() {
    let stage = Stage::new();
    let Some(mut redis) = Redis::start(&stage, "") else { return };
    let site = stage.site();
    let mut worker = stage.quick("fetch -i - --pause 1 --shared").args([redis.url()]).start();
    worker.send(site.url("/0"));
    worker.record();
    redis.kill();
    worker.send(site.url("/1"));
    sleep(Duration::from_secs(2));
    assert_eq!(site.paths(), ["/0"]);
    let back = Instant::now();
    redis.restart();
    worker.finish().exits(0).says("nothing is sent").says("is back");
    assert!(site.pages()[1].at - back >= Duration::from_secs(1));
}

#[test]
fn a_wrong_password_for_redis_is_refused_and_not_shown() {
    let stage = Stage::new();
    let Some(redis) = Redis::start(&stage, "--requirepass right") else { return };
    let site = stage.site();
    let get = |login: &str| {
        stage
            .get(site.url("/"))
            .args([format!("--shared=redis://{login}{}", redis.address())])
            .run()
    };
    for login in ["", ":canary@"] {
        assert!(!get(login).exits(2).says("password").err.contains("canary"));
    }
    get(":right@").exits(0);
}

#[test]
fn redis_can_be_reached_over_tls() {
    let stage = Stage::new();
    let Some(redis) = Redis::start(&stage, "--tls-auth-clients no") else { return };
    let shared = format!("--shared=rediss://{}", redis.address());
    let sites = || stage.polite("sites").args([&shared]);
    sites().run().exits(4).says("certificate");
    sites().env("SSL_CERT_FILE", stage.path("ca.pem")).run().exits(0);
}

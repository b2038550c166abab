//! Rates, concurrency, `[hosts]` entries and quotas.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use politeness_tests::*;

/// `polite fetch` of the root of each of `names`, all served by `site`.
fn fetch_named(stage: &Stage, site: &Site, names: &[&str]) -> Polite {
    let (host, port) = (site.address().ip(), site.address().port());
    let urls = names.iter().map(|name| format!("http://{name}:{port}/"));
    let pins = names.iter().map(|name| format!("--resolve={name}:{port}:{host}"));
    stage.fetch(urls).args(pins).flags("--no-robots")
}

#[test]
fn the_strictest_of_several_rates_holds() {
    let stage = Stage::new();
    let site = stage.site();
    let start = Instant::now();
    let flags = "fetch --rate 100/1s --rate 300/m --per-host 4 --no-robots";
    stage.polite(flags).args(site.urls(6)).run().exits(0);
    for (n, hit) in (0..).zip(site.hits()) {
        assert!(hit.at - start >= Duration::from_millis(200) * n);
    }
}

#[test]
fn a_burst_goes_at_once_and_no_more() {
    let stage = Stage::new();
    let site = stage.site();
    let flags = "fetch --rate 1/1h --burst 3 --no-robots";
    let _running = stage.polite(flags).args(site.urls(5)).start();
    wait_until(|| site.hits().len() >= 3);
    std::thread::sleep(Duration::from_millis(300));
    assert_eq!(site.hits().len(), 3);
}

#[test]
fn requests_in_flight_reach_the_limit_and_never_pass_it() {
    for flags in ["--per-host 3", "--per-host 9 --concurrency 3"] {
        let stage = Stage::new();
        let counts = Arc::new([0, 0].map(AtomicUsize::new));
        let shared = Arc::clone(&counts);
        let site = stage.site().with("*", move |_| {
            let [now, most] = &*shared;
            most.fetch_max(now.fetch_add(1, SeqCst) + 1, SeqCst);
            wait_until(|| most.load(SeqCst) >= 3);
            std::thread::sleep(Duration::from_millis(100));
            now.fetch_sub(1, SeqCst);
            ok("")
        });
        stage.fetch(site.urls(9)).flags(flags).run().exits(0);
        assert_eq!(counts[1].load(SeqCst), 3, "{flags}");
    }
}

#[test]
fn hosts_under_an_entry_share_its_budget_and_headers() {
    let stage = Stage::new();
    let site = stage.site();
    stage.write("c.toml", "[hosts.'Shop.test']\npause = 0.3\nheaders = { X-Key = '${KEY}' }");
    let names = ["shop.test", "www.shop.test", "a.b.shop.test", "other.test"];
    fetch_named(&stage, &site, &names).flags("--config c.toml").env("KEY", "k").run().exits(0);
    let (keyed, plain): (Vec<_>, Vec<_>) =
        site.hits().into_iter().partition(|hit| hit.header("x-key") == Some("k"));
    assert_paced(&keyed, 0.3, 3);
    assert!(plain[0].headers["host"].starts_with("other.test"));
}

#[test]
fn site_by_domain_joins_sub_domains() {
    let stage = Stage::new();
    let site = stage.site();
    let fetch = fetch_named(&stage, &site, &["a.example.test", "b.example.test"]);
    fetch.flags("--site-by domain --pause 0.4").run().exits(0);
    assert_paced(&site.hits(), 0.4, 2);
}

#[test]
fn a_spent_quota_is_waited_for() {
    let stage = Stage::new();
    let sites = [
        ok("").header("ratelimit", "\"day\";r=0;t=1"),
        ok("").header("x-ratelimit-remaining", 0).header("x-ratelimit-reset", 1),
    ]
    .map(|spent| stage.site().in_turn("*", [spent, ok("")]));
    stage.fetch(sites.iter().flat_map(|site| site.urls(2))).run().exits(0);
    sites.iter().for_each(|site| assert_paced(&site.pages(), 1.0, 2));
}

#[test]
fn more_sites_than_open_files_are_all_served() {
    let stage = Stage::new();
    let site = stage.site();
    let names: Vec<_> = (0..400).map(|n| format!("site{n}.test")).collect();
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    let Polite(fetch) = fetch_named(&stage, &site, &names).flags("--pause 0 --output-dir out");
    let mut limited = stage.command("sh");
    limited.args(["-c", r#"ulimit -n 200; exec "$0" "$@""#]).arg(binary()).args(fetch.get_args());
    assert_eq!(Polite(limited).run().exits(0).kinds(), ["ok"; 400]);
}

#[test]
fn slow_downloads_leave_room_for_their_files() {
    let stage = Stage::new();
    let half = Answer::raw("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\no");
    let site = stage.site().on("*", half.wait(0.5).send("k"));
    let Polite(fetch) =
        stage.fetch(site.urls(100)).flags("--pause 0 --per-host 99 --output-dir out");
    let mut limited = stage.command("sh");
    limited.args(["-c", r#"ulimit -n 64; exec "$0" "$@""#]).arg(binary()).args(fetch.get_args());
    assert_eq!(Polite(limited).run().exits(0).kinds(), ["ok"; 100]);
}

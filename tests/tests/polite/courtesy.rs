//! What a site's owner sees.

use politeness_tests::*;

#[test]
fn by_default_requests_are_named_and_two_seconds_apart() {
    let stage = Stage::new();
    let site = stage.site();
    let run = stage.polite("get --email me@example.org").args([site.url("/")]).run().exits(0);
    assert_eq!((run.text(), run.err.as_str()), ("ok", ""));
    assert_paced(&site.hits(), 2.0, 2);
    for hit in site.hits() {
        assert_eq!(hit.header("user-agent"), Some(AGENT));
        assert_eq!(hit.header("from"), Some("me@example.org"));
    }
}

#[test]
fn robots_txt_pages_hops_and_retries_all_keep_the_pause() {
    let stage = Stage::new();
    let site = stage.site().on("/0", redirect("/moved")).in_turn("/1", [status(500), ok("")]);
    stage.fetch(site.urls(3)).flags("--pause 0.25").run().exits(0);
    assert_paced(&site.hits(), 0.25, 6);
}

#[test]
fn a_site_is_a_host_whatever_the_port() {
    let stage = Stage::new();
    let host = stage.new_host();
    let (one, other) = (stage.site_on(host), stage.site_on(host));
    stage.fetch(one.urls(2)).args(other.urls(2)).flags("--pause 0.2").run().exits(0);
    assert_paced(&[one.hits(), other.hits()].concat(), 0.2, 6);
}

#[test]
fn redirects_from_many_sites_queue_at_their_target() {
    let stage = Stage::new();
    let target = stage.site().robots("User-agent: *\nDisallow: /3");
    let sources: Vec<_> =
        target.urls(4).iter().map(|to| stage.site().on("/", redirect(to))).collect();
    let run = stage.fetch(sources.iter().map(|site| site.url("/"))).flags("--pause 0.2").run();
    assert_eq!(run.kinds(), ["ok", "ok", "ok", "robots"]);
    assert_paced(&target.hits(), 0.2, 4);
}

#[test]
fn a_slow_handshake_does_not_eat_the_pause() {
    let stage = Stage::new();
    let site = stage.tls_site().slow_to_accept(0.5);
    stage.fetch(site.urls(2)).flags("--cacert ca.pem --no-robots --pause 0.6").run().exits(0);
    assert_paced(&site.hits(), 0.6, 2);
}

#[test]
fn crawl_delay_wins_when_it_is_longer() {
    let stage = Stage::new();
    let site = stage.site().robots("User-agent: testbot\nCrawl-delay: 0.6\n");
    stage.fetch(site.urls(2)).flags("--pause 0.1").run().exits(0);
    assert_paced(&site.pages(), 0.6, 2);
}

#[test]
fn retry_after_holds_every_request_of_the_site() {
    let stage = Stage::new();
    let by_date = status(503)
        .header("date", "Mon, 01 Jan 2001 00:00:00 GMT")
        .header("retry-after", "Mon, 01 Jan 2001 00:00:01 GMT");
    let sites = [status(429).header("retry-after", 1), by_date]
        .map(|busy| stage.site().in_turn("*", [busy, ok("")]));
    stage.fetch(sites.iter().flat_map(|site| site.urls(3))).run().exits(0);
    for site in sites {
        assert_eq!(site.pages().len(), 4);
        assert_paced(&site.pages()[..2], 1.0, 2);
    }
}

#[test]
fn a_list_obeys_robots_txt() {
    let stage = Stage::new();
    let site =
        stage.site().robots("\u{feff}User-agent: *\nDisallow: /*.zip$\nDisallow: /a\nAllow: /a/b");
    let urls = ["/v2.0/x.zip", "/x.zip.txt", "/a/a", "/a/b"].map(|path| site.url(path));
    assert_eq!(stage.fetch(urls).run().exits(1).kinds(), ["ok", "ok", "robots", "robots"]);
    assert_eq!(site.paths(), ["/a/b", "/x.zip.txt"]);
}

#[test]
fn a_missing_robots_txt_allows_all_and_a_failing_one_nothing() {
    let stage = Stage::new();
    let [missing, failing] = [404, 503].map(|code| stage.site().on("/robots.txt", status(code)));
    let run = stage.fetch([missing.url("/"), failing.url("/")]).run();
    assert_eq!(run.kinds(), ["ok", "robots_unreachable"]);
    assert_eq!((missing.pages().len(), failing.pages().len()), (1, 0));
}

#[test]
fn no_site_waits_for_the_pause_of_another() {
    let stage = Stage::new();
    let slow = stage.site().robots("User-agent: *\nCrawl-delay: 3000");
    let other = stage.site();
    let _running = stage.fetch(slow.urls(2)).args(other.urls(3)).start();
    wait_until(|| other.pages().len() == 3);
    assert!(slow.pages().is_empty());
}

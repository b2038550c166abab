//! Choosing a proxy. A scripted site stands in for one: it sees whole URLs as paths.

use politeness_tests::*;

#[test]
fn the_next_proxy_takes_over_at_the_same_pace() {
    let stage = Stage::new();
    let (site, broken, sound) = (stage.site(), stage.site().on("*", status(502)), stage.site());
    let proxies = ["--proxy", &broken.url(""), "--proxy", &sound.url("")];
    stage.get(site.url("/")).args(proxies).flags("--no-robots --pause 0.3").run().exits(0);
    assert_eq!((sound.paths(), site.connections()), (vec![site.url("/")], 0));
    assert_paced(&[broken.hits(), sound.hits()].concat(), 0.3, 2);
}

#[test]
fn the_usual_variables_are_read_as_curl_reads_them() {
    let stage = Stage::new();
    let (site, proxy) = (stage.site(), stage.site().on("*", ok("proxied")));
    let with = |name| stage.get(site.url("/")).flags("--no-robots").env(name, proxy.url(""));
    let body = |polite: Polite| polite.run().exits(0).text().to_owned();
    assert_eq!(["http_proxy", "all_proxy", "ALL_PROXY"].map(with).map(body), ["proxied"; 3]);
    assert_eq!(["HTTP_PROXY", "https_proxy"].map(with).map(body), ["ok"; 2]);
    assert_eq!(body(with("http_proxy").env("NO_PROXY", site.address().ip().to_string())), "ok");
    assert_eq!(body(with("http_proxy").args(["--proxy", ""])), "ok");
}

#[test]
fn an_unknown_scheme_never_means_direct() {
    let stage = Stage::new();
    let site = stage.site();
    stage
        .get(site.url("/"))
        .env("all_proxy", "socks4://127.0.0.1")
        .run()
        .exits(2)
        .says("all_proxy");
    assert_eq!(site.connections(), 0);
}

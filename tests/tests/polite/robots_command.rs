//! `polite robots`.

use politeness_tests::*;

const RULES: &str =
    "User-agent: testbot\nCrawl-delay: 1.5\nDisallow: /1\n\nUser-agent: *\nDisallow: /";

#[test]
fn verdicts_come_in_order_with_their_reasons() {
    let stage = Stage::new();
    let slow = stage.site().on("/robots.txt", ok(RULES).after(0.2));
    let failing = stage.site().on("/robots.txt", status(500));
    let urls = [slow.url("/0"), "ftp://x.test/".into(), failing.url("/"), slow.url("/1")];
    let run = stage.quick("robots --max-tries 1").args(&urls).run().exits(1);
    let lines: Vec<Vec<_>> = run.text().lines().map(|line| line.split('\t').collect()).collect();
    assert_eq!(lines[0], ["allowed", &urls[0], "no rule applies; Crawl-delay: 1.5"]);
    assert!(lines[1][0] == "disallowed" && lines[1][2].starts_with("invalid_request"));
    assert!(lines[2][0] == "disallowed" && lines[2][2].starts_with("robots_unreachable"));
    assert_eq!(lines[3], ["disallowed", &urls[3], "line 3: Disallow: /1; Crawl-delay: 1.5"]);
    assert_eq!(slow.hits().len(), 1);
}

#[test]
fn a_local_file_needs_a_name_but_no_user_agent_and_no_network() {
    let stage = Stage::new();
    let site = stage.site();
    stage.write("rules", RULES);
    let robots =
        || stage.polite("robots --file rules").args(site.urls(1)).env("POLITE_USER_AGENT", "");
    robots().run().exits(2).says("--robots-agent");
    robots().flags("--robots-agent TestBot").run().exits(0);
    robots().flags("--robots-agent other").run().exits(1);
    assert_eq!(site.connections(), 0);
}

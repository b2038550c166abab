//! `polite tour`.

use politeness_tests::*;

#[test]
fn the_tour_meets_every_fault_whatever_the_user_has_set_and_leaves_nothing() {
    let stage = Stage::new();
    let proxy = stage.site();
    let tour = stage.polite("tour").env("http_proxy", proxy.url("")).env("POLITE_MAX_TRIES", "1");
    let run = tour.run().exits(0);
    let told = [
        "429 Retry-After",
        "500 for",
        "hangs up",
        "final_url /new",
        "/cut     ok true, tries 2, bytes 220",
        "10 of 10 requests said who",
        "0 went to /private",
    ];
    told.iter().for_each(|words| assert!(run.text().contains(words), "{words}: {}", run.text()));
    let seconds_after = |words| -> f64 {
        run.text().split_once(words).unwrap().1.split(' ').next().unwrap().parse().unwrap()
    };
    assert!(seconds_after("shortest gap was ") >= 0.5 && seconds_after("nothing came for ") >= 2.0);
    assert!(stage.files("").is_empty() && proxy.connections() == 0);
}

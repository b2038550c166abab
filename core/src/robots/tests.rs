use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn rules(file: impl AsRef<[u8]>) -> Rules {
    Rules::parse(file.as_ref(), &Agent::named("Survey").unwrap())
}

fn url(target: &str) -> Url {
    Url::parse(&format!("https://example.org{target}")).unwrap()
}

fn forbids(pattern: &str, target: &str) -> bool {
    !rules(format!("User-agent: *\nDisallow: {pattern}")).allows(&url(target))
}

#[test]
fn our_name_comes_from_the_user_agent() {
    let name = |text| Agent::from_user_agent(text).map(|agent| agent.to_string());
    assert_eq!(name("my-bot_2/1.0 (me@example.org)").unwrap(), "my-bot_2");
    assert_eq!(
        name("Mozilla/5.0 (Compatible; Survey/2.1; +https://example.org)").unwrap(),
        "Survey"
    );
    assert_eq!(name("survey (compatible; )").unwrap(), "survey");
    assert_eq!(name("(me@example.org)"), None);
    assert_eq!(Agent::named("two words"), None);
}

#[test]
fn groups_that_name_us_merge_and_replace_the_general_one() {
    let rules = rules(
        "Disallow: /top\nUser-agent: *\nDisallow: /general\nUser-agent: SURVEY/2\nUser-agent: other\nDisallow: /a\n\
         User-agent: survey2\nDisallow: /longer\nUser-agent: survey\nDisallow: /b",
    );
    let allowed =
        ["/top", "/general", "/a", "/longer", "/b"].map(|target| rules.allows(&url(target)));
    assert_eq!(allowed, [true, true, false, true, false]);
    assert_eq!(rules.explain(&url("/a")).line.unwrap().to_string(), "line 6: Disallow: /a");
    assert!(
        self::rules("User-agent: *\nDisallow: /\nUser-agent: survey\nDisallow:").allows(&url("/x"))
    );
    assert!(self::rules("Disallow: /\nUser-agent: *\nDisallow: /y").allows(&url("/x")));
}

#[test]
fn spellings_of_one_path_are_the_same() {
    for (pattern, target) in [
        ("/café", "/caf%c3%a9"),
        ("/%7eme", "/~me"),
        ("/admin", "/%61dmin"),
        ("/a b", "/a%20b"),
        ("/*it's", "/?q=it's"),
        ("/a%2Ab$", "/a*b"),
        ("/a$b", "/a$b"),
        ("/50%/é", "/50%/é"),
        ("/*.pdf", "/v1.2/a.pdf"),
        ("/a?", "/a?"),
    ] {
        assert!(forbids(pattern, target), "{pattern} covers {target}");
    }
    for (pattern, target) in [
        ("/a/b", "/a%2Fb"),
        ("/a%2Ab", "/axb"),
        ("/a$", "/a?x"),
        ("/*x", "/#x"),
        ("/", "/robots.txt"),
    ] {
        assert!(!forbids(pattern, target), "{pattern} leaves {target}");
    }
}

#[test]
fn marks_and_long_foreign_lines_do_no_harm() {
    for mark in [&b"\xEF"[..], b"\xEF\xBB", b"\xEF\xBB\xBF"] {
        let file =
            [mark, b"User-agent: *\r# ", "é".repeat(20_000).as_bytes(), b"\xFF\rDisallow: /x"]
                .concat();
        assert_eq!(rules(file).explain(&url("/x")).line.unwrap().number, 3);
    }
}

#[test]
fn a_line_cut_by_the_limit_is_dropped() {
    let file = |excess: usize| {
        let (head, tail) = ("User-agent: *\nDisallow: /\n", "Allow: /open");
        format!(
            "{head}{}{tail}\nAllow: /late",
            "\n".repeat(MAX_SIZE + excess - head.len() - tail.len())
        )
    };
    assert!(rules(file(0)).allows(&url("/open")));
    assert!(!rules(file(0)).allows(&url("/late")));
    assert!(!rules(file(1)).allows(&url("/open")));
}

#[test]
fn crawl_delay_reads_numbers_only() {
    let delay = |value| rules(format!("User-agent: *\nCrawl-delay: {value}")).crawl_delay();
    assert_eq!(delay("0.25"), Some(Duration::from_millis(250)));
    assert_eq!(delay("10 seconds"), Some(Duration::from_secs(10)));
    assert_eq!(delay("1e999"), Some(Duration::MAX));
    assert_eq!(["", "-1", "NaN", "inf", "soon"].map(delay), [None; 5]);
}

#[test]
fn crawl_delay_is_for_the_names_above_it_and_ends_no_group() {
    let listed = rules(
        "User-agent: survey\nCrawl-delay: 2\nUser-agent: slow\nCrawl-delay: 900\nDisallow: /x",
    );
    assert_eq!(
        (listed.crawl_delay(), listed.allows(&url("/x"))),
        (Some(Duration::from_secs(2)), false)
    );
    let merged = rules(
        "User-agent: *\nCrawl-delay: 7\nAllow: /\nUser-agent: *\nCrawl-delay: 3\nCrawl-delay: x",
    );
    assert_eq!(merged.crawl_delay(), Some(Duration::from_secs(7)));
}

#[test]
fn sitemaps_and_signals_are_kept() {
    let rules = rules(
        "Sitemap: /a.xml\nUser-agent: other\nContent-Signal: search=no\nSitemap: /b.xml\nUser-agent: *\n\
         Content-Signal: search=yes, ai-train=no\nContent-Usage: train-ai=n\nContent-Usage: /free/ train-ai=y",
    );
    assert_eq!(rules.sitemaps().collect::<Vec<_>>(), ["/a.xml", "/b.xml"]);
    let terms = |target| {
        rules.signals(&url(target)).iter().map(|signal| &*signal.value).collect::<Vec<_>>()
    };
    assert_eq!(terms("/x"), ["search=yes, ai-train=no", "train-ai=n"]);
    assert_eq!(terms("/free/x"), ["search=yes, ai-train=no", "train-ai=y"]);
}

#[test]
fn many_wildcards_do_not_backtrack() {
    assert!(!forbids(&format!("/{}b", "*a".repeat(200)), &format!("/{}", "a".repeat(5000))));
}

#[test]
fn rules_can_be_written_back_as_a_file() {
    let file = "User-agent: *\nCrawl-delay: 1.5\nDisallow: /a*b$\nAllow: /ab\n";
    assert_eq!(rules(file).to_file(), file);
}

fn naive_match(pattern: &[u8], target: &[u8]) -> bool {
    match pattern {
        [] => true,
        [b'$'] => target.is_empty(),
        [b'*', rest @ ..] => (0..=target.len()).any(|skip| naive_match(rest, &target[skip..])),
        [byte, rest @ ..] => target.first() == Some(byte) && naive_match(rest, &target[1..]),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(9309), ..ProptestConfig::default() })]

    #[test]
    fn the_index_agrees_with_trying_every_rule(
        lines in prop::collection::vec((any::<bool>(), "/[ab/*]{0,5}\\$?"), 0..25),
        targets in prop::collection::vec("/[ab/]{0,7}", 20),
    ) {
        let text = lines.iter().map(|(allow, pattern)| format!("{}allow: {pattern}\n", if *allow { "" } else { "dis" }));
        let rules = rules(format!("user-agent: *\n{}", text.collect::<String>()));
        for target in targets {
            let expected = (2..)
                .zip(&lines)
                .filter(|(_, (_, pattern))| naive_match(pattern.as_bytes(), target.as_bytes()))
                .max_by_key(|(number, (allow, pattern))| (pattern.len(), *allow, u32::MAX - number));
            let decision = rules.explain(&url(&target));
            prop_assert_eq!(decision.line.map(|line| line.number), expected.map(|(number, _)| number));
            prop_assert_eq!(rules.allows(&url(&target)), expected.is_none_or(|(_, (allow, _))| *allow));
        }
    }

    #[test]
    fn any_bytes_make_a_printable_rule(value in prop::collection::vec(any::<u8>(), 0..40), target in "\\PC{0,12}") {
        let rules = rules([b"User-agent: *\nDisallow: /\nDisallow: /*", &value[..]].concat());
        let line = rules.explain(&url(&format!("/{target}"))).line.unwrap();
        prop_assert!(line.text.bytes().all(|byte| (b' '..=b'~').contains(&byte)));
    }
}

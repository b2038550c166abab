//! Basic and Digest: who gets a password, and how often a wrong one is tried.

use sha2::{Digest, Sha256};

use crate::prelude::*;

/// `me:right`.
const RIGHT: &str = "Basic bWU6cmlnaHQ=";

fn login(password: &str) -> Credentials {
    Credentials { user: "me".into(), password: password.into() }
}

fn basic(request: &Outgoing) -> Reply {
    match header(request, "authorization") {
        RIGHT => ok("inside"),
        _ => status(401).header("www-authenticate", "Basic realm=\"Staff\""),
    }
    .after(1.0)
}

/// Checks a Digest as RFC 7616 says, for `me:right`.
fn digest(request: &Outgoing, nonce: &str) -> Reply {
    let hash = |text: String| -> String {
        Sha256::digest(text).iter().map(|byte| format!("{byte:02x}")).collect()
    };
    let field = |name: &str| {
        let fields = header(request, "authorization").trim_start_matches("Digest ").split(", ");
        let found = fields.filter_map(|it| it.split_once('=')).find(|(key, _)| *key == name);
        found.map_or("", |(_, value)| value.trim_matches('"'))
    };
    let secret = hash("me:Staff:right".into());
    let target = hash(format!("{}:{}", request.method, &request.url[url::Position::BeforePath..]));
    let [used, count, cnonce] = ["nonce", "nc", "cnonce"].map(field);
    let right =
        field("response") == hash(format!("{secret}:{used}:{count}:{cnonce}:auth:{target}"));
    if right && used == nonce {
        return ok("inside");
    }
    let offer = format!(
        "Basic realm=\"Staff\", Digest realm=\"Staff\", qop=\"auth,auth-int\", algorithm=SHA-256, \
         nonce=\"{nonce}\", stale={right}"
    );
    status(401).header("www-authenticate", &offer)
}

fn asking(text: &str) -> Request {
    changed(get(text), |it| it.asks.credentials = true)
}

fn passwords_sent(world: &World) -> usize {
    world.sent_header("authorization").iter().filter(|value| !value.is_empty()).count()
}

#[test]
fn a_password_waits_for_a_challenge_is_paced_and_is_then_sent_from_the_start() {
    let mut world = World::new(|config| config.credentials = Some(login("right")));
    world.serve(basic).get_pages("a.test", 2).run();
    assert_eq!(world.wire(), "0 a.test/0, 3 a.test/0, 6 a.test/1");
    assert_eq!(world.sent_header("authorization"), ["", RIGHT, RIGHT]);
    assert_eq!(world.outcome(0).tries, 1);
}

#[test]
fn it_can_come_from_the_url_the_host_or_netrc() {
    let host = HostConfig { credentials: Some(login("right")), ..HostConfig::default() };
    let mut world = World::new(|config| {
        config.hosts.insert("b.test", host).unwrap();
        config.logins.insert("c.test".into(), login("right"));
    });
    world.serve(basic).get("http://me:r%69ght@a.test/ b.test/ c.test/ d.test/").run();
    assert_eq!(world.ends(), "4 ok, 4 ok, 4 ok, 1 http");
    assert!(!world.wire().contains('@'));
}

#[test]
fn basic_goes_only_to_a_server_that_plainly_asks_for_it() {
    for (challenge, answer) in [
        (r#"Digest realm="für alle", nonce="n", qop="auth""#, "Digest"),
        (r#"Negotiate YII=, Basic realm="ü", Digest realm=r nonce=a/b="#, "Digest"),
        (r#"Digest realm=r, nonce=n, algorithm=SHA-3, Digest realm=r, nonce=n"#, "Digest"),
        (r#"NTLM, Basic realm="für alle""#, "Basic"),
        ("basic realm=My Site", "Basic"),
        (r#"Digest realm=r, nonce=n, algorithm=SHA-3, Basic realm=r"#, ""),
        (r#"Digest realm="r"#, ""),
        (r#"Basic realm="r, Digest nonce=n"#, ""),
        (r#"Bearer realm="für alle, Basic x""#, ""),
        ("Negotiate a/b+c==", ""),
        (r#"realm="r""#, ""),
        ("\"", ""),
    ] {
        let mut world = World::new(|config| config.credentials = Some(login("right")));
        world.on("a.test/", [status(401).header("www-authenticate", challenge), ok("")]);
        let sent = &world.get("a.test/").run().sent.last().unwrap().1.headers;
        let sent = sent.get("authorization").map_or(&b""[..], |value| value.as_bytes());
        assert_eq!(sent.split(|&byte| byte == b' ').next(), Some(answer.as_bytes()), "{challenge}");
    }
}

#[test]
fn a_server_that_has_asked_for_digest_gets_no_basic_by_naming_nothing() {
    let mut world = World::new(|config| config.credentials = Some(login("right")));
    let asks = status(401).header("www-authenticate", "Digest realm=r, nonce=n");
    world.on("a.test/0", [asks, status(403)]).on("a.test/1", [status(401)]).get("a.test/0").run();
    world.get("a.test/1").run();
    assert_eq!(passwords_sent(&world), 1);
}

#[test]
fn it_reaches_no_other_origin() {
    let mut world = World::new(|config| config.credentials = Some(login("right")));
    world.serve(basic).on("a.test/out", [redirect(302, "http://b.test/")]);
    world.get("a.test/out c.test/ a.test:81/ http://me:right@a.test/out").run();
    assert_eq!(passwords_sent(&world), 0);
}

#[test]
fn a_wrong_one_is_tried_once_however_many_requests_are_in_flight() {
    let mut world = World::wide(4, |config| config.credentials = Some(login("wrong")));
    world.serve(basic).get_pages("a.test", 9).run().get("a.test/later").run();
    assert_eq!(passwords_sent(&world), 1);
    assert!((0..10).all(|id| world.failure(id).message.starts_with("HTTP 401")));
}

#[test]
fn a_right_one_serves_every_request_in_flight() {
    let mut world = World::wide(4, |config| config.credentials = Some(login("right")));
    world.serve(basic).get_pages("a.test", 4).run();
    assert_eq!(world.times(), [0.0, 0.0, 0.0, 0.0, 1.0, 2.0, 2.0, 2.0]);
    assert!((0..4).all(|id| world.response(id).body == "inside"));
}

#[test]
fn a_post_is_sent_again_for_a_challenge() {
    let mut world = World::new(|config| config.credentials = Some(login("right")));
    assert_eq!(world.serve(basic).want(post("a.test/")).run().ends(), "4 ok");
}

#[test]
fn the_callers_own_authorization_is_never_replaced() {
    let mut world = World::new(|config| config.credentials = Some(login("right")));
    world.serve(basic).want(get("a.test/").header("authorization", "Bearer t").unwrap()).run();
    assert_eq!(world.sent_header("authorization"), ["Bearer t"]);
}

#[test]
fn a_scheme_that_we_do_not_speak_gets_no_password() {
    let mut world = World::new(|config| config.credentials = Some(login("right")));
    world.serve(|_| status(401).header("www-authenticate", "Bearer realm=\"api\""));
    assert_eq!(world.get("a.test/").run().sent_header("authorization"), [""]);
}

#[test]
fn digest_is_preferred_and_a_stale_nonce_is_renewed() {
    let mut world = World::new(|config| config.credentials = Some(login("right")));
    world.serve(|request| digest(request, "one")).get("a.test/0?q=1 a.test/1").run();
    world.serve(|request| digest(request, "two")).get("a.test/2").run();
    assert_eq!(world.ends(), "2 ok, 4 ok, 8 ok");
    assert!(world.sent_header("authorization")[1..].iter().all(|it| it.starts_with("Digest ")));
}

#[test]
fn a_wrong_digest_is_tried_once() {
    let mut world = World::new(|config| config.credentials = Some(login("wrong")));
    world.serve(|request| digest(request, "one")).get_pages("a.test", 3).run();
    assert_eq!((passwords_sent(&world), world.ends()), (1, "2 http, 4 http, 6 http".into()));
}

#[test]
fn a_nonce_that_is_always_stale_ends_the_request() {
    let mut world = World::new(|config| config.credentials = Some(login("right")));
    let mut nonce = 0;
    world.serve(move |request| {
        nonce += 1;
        digest(request, &nonce.to_string())
    });
    assert_eq!(world.get("a.test/").run().ends(), "6 http");
}

#[test]
fn the_caller_is_asked_holds_no_slot_meanwhile_and_answers_for_the_origin() {
    let mut world = World::new(|_| {});
    world.serve(basic).on("a.test/open", [ok("")]).want(asking("a.test/0")).get("a.test/open");
    let [(ticket, Question::Credentials(challenge))] = &world.until(9.0).questions[..] else {
        panic!()
    };
    assert_eq!(challenge.realm.as_deref(), Some("Staff"));
    let answer = Event::Answer(*ticket, Answer::Credentials(Some(login("right"))));
    world.tell(answer).want(asking("a.test/1")).run();
    assert_eq!((world.ends(), world.questions.len()), ("10 ok, 3 ok, 13 ok".into(), 1));
}

#[test]
fn a_caller_who_declines_or_is_wrong_is_not_asked_again() {
    for (given, sent) in [(None, 0), (Some(login("wrong")), 1)] {
        let mut world = World::new(|_| {});
        world.serve(basic).answer(move |_| Answer::Credentials(given.clone()));
        world.want(asking("a.test/0")).want(asking("a.test/1")).run();
        assert_eq!((world.questions.len(), passwords_sent(&world)), (1, sent));
    }
}

#[test]
fn the_caller_can_put_a_refused_password_right_and_can_answer_a_403() {
    let mut world = World::new(|config| _ = config.logins.insert("a.test".into(), login("wrong")));
    world.serve(basic).on("b.test/", [status(403), ok("")]);
    world.answer(|_| Answer::Credentials(Some(login("right"))));
    assert_eq!(world.want(asking("a.test/")).want(asking("b.test/")).run().ends(), "7 ok, 2 ok");
}

#[test]
fn challenges_are_of_one_round_until_one_is_answered() {
    let mut world = World::wide(2, |_| {});
    world.serve(basic).on("a.test/other", [status(401)]);
    world.want(asking("a.test/0")).want(asking("a.test/1")).until(1.0);
    for (ticket, _) in world.questions.clone() {
        world.tell(Event::Answer(ticket, Answer::Credentials(Some(login("right")))));
    }
    world.run().want(asking("a.test/other")).until(9.0);
    let rounds = world.questions.iter().map(|(_, question)| match question {
        Question::Credentials(challenge) => challenge.round > 0,
        other => panic!("{other:?}"),
    });
    assert_eq!(rounds.collect::<Vec<_>>(), [false, false, true]);
}

#[test]
fn a_digest_of_the_callers_own_goes_with_the_spelling_that_it_has_signed() {
    for (signed, sent) in [("/it's?q=o'b", "/it's?q=o'b"), ("/other?q=o'b", "/it's?q=o%27b")] {
        let digest = format!("Digest username=\"me\", uri=\"{signed}\", response=\"00\"");
        let mut world = World::new(|_| {});
        world.want(get("a.test/it's?q=o'b").header("authorization", &digest).unwrap()).run();
        assert_eq!(world.sent[0].1.target(), sent);
    }
}

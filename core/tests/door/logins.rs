//! Whose page a cache entry is.

use std::collections::BTreeMap;

use http::{HeaderMap, HeaderValue};
use politeness::cache::Mode;

use crate::cache::{cached, later, result};
use crate::prelude::*;
use crate::reply::Reply;

/// The cookies of all hosts together, by name.
struct Jar(BTreeMap<String, (String, Owner)>);

impl CookieJar for Jar {
    fn header(&mut self, _: &url::Url) -> Option<HeaderValue> {
        let all = Vec::from_iter(self.0.values().map(|(cookie, _)| &**cookie)).join("; ");
        all.parse().ok().filter(|_| !all.is_empty())
    }

    fn store(&mut self, _: &url::Url, headers: &HeaderMap, _: Option<RequestId>) {
        let cookie = headers["set-cookie"].to_str().unwrap().split(';').next().unwrap();
        self.0.insert(cookie.split('=').next().unwrap().into(), (cookie.into(), Owner::Login));
        self.0.retain(|_, (cookie, _)| !cookie.ends_with('='));
    }

    fn settle(&mut self, _: RequestId, _: bool) {}

    fn owner(&mut self, _: &url::Url, cookie: &[u8]) -> Owner {
        self.0.values().find(|it| it.0.as_bytes() == cookie).unwrap().1
    }

    fn assign(&mut self, _: &url::Url, cookie: &[u8], owner: Owner) {
        self.0.values_mut().filter(|it| it.0.as_bytes() == cookie).for_each(|it| it.1 = owner);
    }
}

/// A site whose pages are the cookies that came, and a jar with the cookie that the user `brought`.
fn bringing(brought: &str, mut world: World) -> World {
    let cookie =
        brought.split_once('=').map(|(name, _)| (name.into(), (brought.into(), Owner::Login)));
    world.door = world.door.with_cookies(Box::new(Jar(cookie.into_iter().collect())));
    world.serve(|request| ok(header(request, "cookie")));
    world
}

fn sets(reply: Reply, cookie: &str) -> Reply {
    reply.header("set-cookie", cookie)
}

#[test]
fn an_entry_belongs_to_the_cookies_that_the_user_brought() {
    let mut world = cached(Mode::Use);
    let runs = [("", Source::Network), ("who=ada", Source::Network), ("who=bob", Source::Network)];
    for (cookie, source) in
        runs.into_iter().chain([("who=ada", Source::Cache), ("", Source::Cache)])
    {
        world = bringing(cookie, later(&world, Mode::Use));
        assert_eq!(result(world.get("a.test/").run(), 0), (source, cookie));
    }
}

#[test]
fn cookies_that_are_handed_out_unasked_do_not_spoil_a_rerun() {
    for (brought, key) in [("", ""), ("who=ada", ""), ("", "Bearer 1")] {
        let run = |mut world: World| {
            let mut visits = 0..;
            world.serve(move |_| sets(ok("page"), &format!("SESSID={}", visits.next().unwrap())));
            for page in ["a.test/0", "a.test/1", "a.test/2"] {
                world.want(changed(get(page), |it| {
                    it.headers.extend(
                        headers(&[("authorization", key)]).into_iter().filter(|_| !key.is_empty()),
                    )
                }));
            }
            world.run();
            world
        };
        let first = run(bringing(brought, cached(Mode::Use)));
        assert_eq!(run(bringing(brought, later(&first, Mode::Only))).ends(), "0 ok, 0 ok, 0 ok");
    }
}

#[test]
fn a_login_is_never_a_hit_and_its_pages_are_never_a_visitors() {
    let form = |path: &str, body: &'static str| Request::post(url(path).as_str(), body).unwrap();
    for (login, reply) in [
        (form("a.test/enter", "u=me&p=word"), sets(redirect(303, "/home"), "id=1")),
        (form("a.test/enter", "u=me&p=word"), sets(ok("hello"), "id=1; HttpOnly")),
        (form("a.test/enter", "u=me&p=word"), sets(ok("hello"), "who=me")),
        (form("a.test/api", r#"{"password": "word"}"#), sets(ok("{}"), "id=1")),
        (form("a.test/users/sign_in", "code=1"), sets(ok("hello"), "id=1")),
        (get("a.test/m?token=Zx81kQpL0aa7"), sets(redirect(302, "/home"), "session=1")),
    ] {
        let mut world = bringing("", cached(Mode::Use));
        world.get("a.test/home").run();
        for _ in 0..2 {
            world = bringing("", later(&world, Mode::Use));
            world.on(login.url.as_str(), [reply.clone()]).want(login.clone()).run();
            assert_eq!(world.sent[0].1.url, login.url);
            assert_ne!(result(world.get("a.test/home").run(), 1).1, "");
        }
        assert_eq!(
            result(bringing("", later(&world, Mode::Use)).get("a.test/home").run(), 0).1,
            ""
        );
    }
}

#[test]
fn a_hit_waits_for_the_login_before_it() {
    let mut visitor = bringing("", cached(Mode::Use));
    let mut world = bringing("", later(visitor.get("a.test/home").run(), Mode::Use));
    world.on("a.test/enter", [sets(ok("hello"), "session=1").after(1.0)]);
    assert_eq!(result(world.want(post("a.test/enter")).get("a.test/home").run(), 1).1, "session=1");
}

#[test]
fn a_hit_does_not_wait_for_a_refusal_that_waits_for_the_backlog_behind_it() {
    let mut visitor = bringing("", cached(Mode::Use));
    let mut world = bringing("", later(visitor.get("a.test/home").run(), Mode::Use));
    world.on("a.test/q", [status(403).header("cf-mitigated", "challenge")]);
    world.tell(Event::Backlog { flow: Flow(0), site: "a.test".into(), more: true });
    world.want(post("a.test/q")).get("a.test/home").until(1.0);
    assert_eq!(result(&world, 1), (Source::Cache, ""));
}

#[test]
fn a_cookie_after_a_see_other_is_a_visitors_unless_a_form_led_there() {
    for (first, source) in [(get("a.test/go"), Source::Cache), (post("a.test/go"), Source::Network)]
    {
        let mut world = bringing("", cached(Mode::Use));
        world.on("a.test/go", [redirect(303, "/there")]);
        world.on("a.test/there", [sets(ok("hello"), "id=1")]);
        world.get("a.test/").run().want(first).run();
        assert_eq!(result(world.get("a.test/").run(), 2).0, source);
    }
}

#[test]
fn a_login_that_sets_no_cookie_makes_the_visitors_session_its_own() {
    let mut world = bringing("", cached(Mode::Use));
    world.on("a.test/", [sets(ok("visitor"), "PHPSESSID=1"), ok("member")]).get("a.test/").run();
    assert_eq!(result(world.want(post("a.test/login")).get("a.test/").run(), 2).1, "member");
}

#[test]
fn a_cookie_that_a_password_earned_is_not_a_visitors() {
    let mut world = bringing("", cached(Mode::Use));
    world.on("a.test/door", [sets(ok("hello"), "id=1")]).get("a.test/").run();
    world.want(get("a.test/door").header("authorization", "Basic YTpi").unwrap()).run();
    assert_eq!(result(world.get("a.test/").run(), 2), (Source::Network, "id=1"));
}

#[test]
fn what_an_earlier_login_left_behind_does_not_fetch_its_pages() {
    let mut world = bringing("", cached(Mode::Use));
    world.on("a.test/enter", [sets(ok("hello"), "u=ada")]).want(post("a.test/enter")).run();
    world.on("a.test/news", [sets(ok("news"), "visit=1")]).get("a.test/news").run();
    assert_eq!(result(world.get("a.test/home").run(), 2).1, "u=ada; visit=1");
    world.on("a.test/login", [sets(ok("hello"), "u=bob")]).want(post("a.test/login")).run();
    world.on("a.test/leave", [sets(ok("bye"), "u=")]).get("a.test/leave").run();
    assert_eq!(result(world.get("a.test/home").run(), 5), (Source::Network, "visit=1"));
}

#[test]
fn a_query_by_post_is_a_hit_whatever_it_is_handed() {
    for cookie in ["__cf_bm=x; HttpOnly", "visit=7", "AWSALB=x"] {
        let mut world = bringing("", cached(Mode::Use));
        world
            .on("a.test/q", [sets(ok("rows"), cookie)])
            .want(post("a.test/q"))
            .get("a.test/")
            .run();
        let mut offline = bringing("", later(&world, Mode::Only));
        assert_eq!(offline.want(post("a.test/q")).get("a.test/").run().ends(), "0 ok, 0 ok");
    }
}

fn titled(title: &str) -> Reply {
    ok(&format!("<title>{title}</title><input type=password>")).header("content-type", "text/html")
}

#[test]
fn a_sign_in_page_in_place_of_a_members_page_is_a_lost_login() {
    let mut world = bringing("session=1", cached(Mode::Use));
    world.get("a.test/").run().serve(|_| sets(titled("Wiki: Log in"), "session="));
    world.get_pages("a.test", 50).run();
    assert!((1..=50).all(|id| world.failure(id).kind == FailureKind::Login));
    assert!((1..=50).all(|id| world.failure(id).may_pass()));
    assert_eq!((world.writes.len(), world.sent.len()), (1, 5), "{}", world.wire());
}

#[test]
fn a_page_with_a_password_field_is_otherwise_a_page() {
    for (cookie, page, title) in [
        ("session=1", "a.test/owls", "Owls"),
        ("session=1", "a.test/login", "Log in"),
        ("", "a.test/", "Log in"),
    ] {
        let mut world = bringing(cookie, cached(Mode::Use));
        assert_eq!(world.on(page, [titled(title)]).get(page).run().ends(), "0 ok");
    }
}

//! Pages to which a ban redirects, and the robots.txt of a site that has banned us.

use politeness::cache::Mode;

use crate::cache::cached;
use crate::prelude::*;
use crate::reply::Reply;

fn html(text: &str) -> Reply {
    ok(text).header("content-type", "text/html")
}

fn kinds(world: &World) -> Vec<String> {
    let kind =
        |end: &Outcome| end.result.as_ref().map_or_else(|it| it.kind.to_string(), |_| "ok".into());
    world.outcomes.values().map(|(_, end)| kind(end)).collect()
}

/// Serves `open` pages, and then redirects all to `wall`.
fn wall_after(world: &mut World, open: usize, wall: &'static str) {
    let mut served = 0;
    world.serve(move |request| match request.url.path() {
        "/sorry" => html("blocked"),
        "/robots.txt" => status(404),
        _ if served >= open => redirect(302, wall),
        _ => {
            served += 1;
            html("page")
        }
    });
}

#[test]
fn a_wall_is_neither_delivered_nor_stored_however_few_meet_it() {
    for (wall, left) in
        ["/sorry", "http://b.test/sorry"].into_iter().flat_map(|it| [(it, 1), (it, 2), (it, 40)])
    {
        let mut world = cached(Mode::Use);
        wall_after(&mut world, 3, wall);
        let file = Delivery::File { partial: None, cacheable: true };
        for page in 0..3 + left {
            world.want(changed(get(&format!("a.test/{page}")), |it| it.delivery = file.clone()));
        }
        assert_eq!(kinds(world.run())[3..], vec!["blocked"; left], "{}", world.wire());
        assert!(world.writes.len() == 3 && !world.sunk().contains("blocked"));
        assert!(world.sent.len() <= 3 + 15);
    }
}

#[test]
fn an_answer_that_was_on_its_way_before_the_ban_clears_no_wall() {
    let mut world = World::wide(2, |_| {});
    wall_after(&mut world, 1, "/sorry");
    world
        .get("a.test/1")
        .run()
        .on("a.test/slow", [html("page").after(1.0), redirect(302, "/sorry")]);
    assert_eq!(kinds(world.get("a.test/slow a.test/2").run()), ["ok", "ok", "blocked"]);
}

#[test]
fn the_first_to_meet_a_wall_is_made_again_when_it_is_gone() {
    let mut world = World::new(|_| {});
    wall_after(&mut world, 2, "/sorry");
    world.get_pages("a.test", 9).until(20.0).serve(|_| html("page")).run();
    assert!((0..9).all(|id| world.response(id).text() == "page"));
}

#[test]
fn a_declined_redirect_to_a_wall_or_to_another_sites_sign_in_is_no_answer() {
    for (wall, kind) in [("http://b.test/sorry", "blocked"), ("http://b.test/login", "login")] {
        let mut world = World::new(|_| {});
        wall_after(&mut world, 1, wall);
        world.answer(|_| Answer::Follow(false)).get("a.test/0");
        world.want(changed(get("a.test/1"), |it| it.asks.follow = true));
        assert_eq!(kinds(world.run()), ["ok", kind]);
        assert!(!world.wire().contains("b.test"));
    }
}

#[test]
fn the_page_that_is_given_for_robots_txt_too_is_a_wall() {
    for (sites, path, kind) in [(1, "data", "blocked"), (9, "", "blocked"), (2, "", "ok")] {
        let mut world = World::with_robots(|config| config.defaults.pause = Some(secs(0.0)));
        world.serve(|request| match request.url.host_str() {
            Some("portal.test") if request.url.path() == "/robots.txt" => status(404).after(9.0),
            Some("portal.test") => html("Accept the terms"),
            _ => redirect(302, "http://portal.test/terms").after(1.0),
        });
        (0..sites).for_each(|site| _ = world.get(&format!("s{site}.test/{path}")));
        assert_eq!(kinds(world.run()), vec![kind; sites]);
    }
}

#[test]
fn ordinary_redirects_cost_a_site_one_probe() {
    let mut world = World::new(|_| {});
    world.serve(|request| match request.url.path().strip_prefix("/go/") {
        Some(number) => redirect(302, &format!("/story{number}")),
        None => html("page"),
    });
    world.get("a.test/").run();
    for number in 0..20 {
        assert!(world.get(&format!("a.test/go/{number}")).run().outcome(number + 1).result.is_ok());
    }
    assert_eq!(world.sent.len(), 1 + 2 * 20 + 1);
}

#[test]
fn pages_that_have_moved_to_one_place_are_no_ban() {
    for (code, target) in [(301, "/all"), (308, "/all"), (301, "/all#term"), (302, "/all#term")] {
        let mut world = World::new(|_| {});
        world.serve(move |_| redirect(code, target)).on("a.test/all", [html("page")]);
        assert_eq!(kinds(world.get_pages("a.test", 20).run()), ["ok"; 20]);
        assert_eq!(world.sent.len(), 40);
    }
}

#[test]
fn a_sign_in_page_is_known_by_its_way_back() {
    let mut world = World::new(|_| {});
    world
        .serve(|_| html("<input type=password>"))
        .on("a.test/data", [redirect(302, "/in?next=/data")]);
    assert_eq!(kinds(world.get("a.test/data").run()), ["login"]);
}

#[test]
fn a_robots_txt_that_a_ban_has_hidden_is_read_when_it_is_over() {
    for refusal in [status(403), redirect(302, "/sorry"), redirect(302, "/login")] {
        let mut world = World::with_robots(|_| {});
        world.serve(move |_| refusal.clone()).on("a.test/sorry", [html("blocked")]);
        world
            .on("a.test/login", [html("<input type=password>")])
            .get_pages("a.test", 20)
            .until(40.0);
        world.serve(|request| match request.url.path() {
            "/robots.txt" => ok("User-agent: *\nDisallow: /1"),
            _ => html("page"),
        });
        let sent = world.sent.len();
        assert_eq!(
            kinds(world.run())
                .iter()
                .filter(|kind| ["ok", "login"].contains(&kind.as_str()))
                .count(),
            9,
            "{}",
            world.wire()
        );
        assert!(
            world.sent[sent..].iter().all(|(_, it)| !it.url.path().starts_with("/1")),
            "{}",
            world.wire()
        );
    }
}

#[test]
fn a_site_that_serves_all_but_its_robots_txt_is_asked_for_that_twice() {
    let mut world = World::with_robots(|_| {});
    world.on("a.test/robots.txt", [status(403)]).get_pages("a.test", 9).run();
    assert_eq!((kinds(&world), world.sent.len()), (vec!["ok".to_owned(); 9], 11));
}

#[test]
fn a_hop_that_comes_back_from_the_cache_is_not_taken_for_the_probe() {
    let mut world = cached(Mode::Use);
    world.serve(|request| match request.url.path() {
        "/" => html("page"),
        "/way" => redirect(302, "/end"),
        "/end" => status(401),
        "/go" => redirect(302, "/way"),
        _ => status(403),
    });
    world.get("a.test/").run().cache = None;
    world.reads.clear();
    world.get("a.test/1 a.test/2 a.test/go");
    for step in 10..200 {
        for read in std::mem::take(&mut world.until(f64::from(step) / 2.0).reads) {
            world.tell(Event::CacheRead(read, Ok(Vec::new())));
        }
    }
    assert_eq!(world.ends().matches("http").count(), 3, "{}", world.ends());
    assert!(!world.logged().iter().any(|line| line.contains("refuses us")), "{}", world.wire());
}

//! Links that could do harm, or that a site asks us not to follow.

use super::*;

const FRONT: &str = "<html><a href=/doc>Minutes</a><a rel=nofollow href=/doc/edit>Edit</a>\
    <a rel='ugc NoFollow' href='/?cart=5'>Buy</a><a rel=nofollow href='/?page=2'>2</a><a href='/?page=2'>Next</a>\
    <a href=/logout>Leave</a><a href='/s?x=1'><b>Sign out</b></a><a href=/away>Away</a>";

/// What a crawl asks for, and the links that it lists as skipped.
fn crawl(mut run: Run) -> (String, String) {
    run.crawl.options.list_skipped = true;
    let mut run = run.crawl("/", |path, _| match path {
        "/" => Reply::new(FRONT.into()),
        "/doc" => page("<meta name=robots content=nofollow>", ["/shy", "/", "//b.test/"]),
        "/away" => redirect("/users/sign_out"),
        _ => links(""),
    });
    let skipped = std::iter::from_fn(|| run.crawl.skipped().unwrap());
    let mut skipped =
        Vec::from_iter(skipped.map(|it| format!("{}:{:?}", short(&it.url), it.reason)));
    skipped.sort();
    assert_eq!(skipped.len() as u64, run.skipped().iter().map(|(_, count)| count).sum::<u64>());
    (run.asked(), skipped.join(" "))
}

#[test]
fn a_visitor_skips_only_actions_and_the_links_of_a_page_that_says_nofollow() {
    let (asked, skipped) = crawl(Run::new(Options::default()));
    assert_eq!(asked, "/ /?page=2 /away /doc /doc/edit /logout /s?x=1 /users/sign_out");
    assert_eq!(skipped, "//b.test/:Scope /?cart=5:Action /shy:Nofollow");
}

#[test]
fn a_login_is_never_ended_and_follows_nothing_that_is_marked() {
    let mut by_header = Run::new(Options::default());
    by_header.crawl.config.headers.insert(header::COOKIE, "user=ann".parse().unwrap());
    let by_prompt = Run { was_prompted: true, ..Run::new(Options::default()) };
    for run in [by_header, by_prompt, Run::new(Options { logged_in: true, ..Options::default() })] {
        let (asked, skipped) = crawl(run);
        assert_eq!(asked, "/ /?page=2 /away /doc");
        let expected = "//b.test/:Scope /?cart=5:Action /doc/edit:LoggedIn /logout:LogOut \
            /s?x=1:LogOut /shy:Nofollow /users/sign_out:LogOut";
        assert_eq!(skipped, expected);
    }
}

#[test]
fn a_log_out_is_known_in_pieces_and_by_its_icon() {
    let front = "<html><a href=/a><i>Log</i> <i>out</i></a><a href=/b title='Sign out'></a>\
        <a href=/c><img alt=Logout></a><a href=/d>Log</a> out<img alt=Logout>";
    let run = Run::new(Options { logged_in: true, ..Options::default() });
    let run = run.crawl("/", |path, _| Reply::new(if path == "/" { front } else { "" }.into()));
    assert_eq!(run.asked(), "/ /d");
}

#[test]
fn the_user_may_lift_nofollow_but_not_the_log_out() {
    let options = Options { logged_in: true, follow_nofollow: true, ..Options::default() };
    assert_eq!(crawl(Run::new(options)).0, "/ /?cart=5 /?page=2 /away /doc /doc/edit /shy");
}

#[test]
fn a_job_that_goes_on_still_knows_the_marks() {
    let notes = Notebook::default();
    let run =
        || Run::with(Options { logged_in: true, ..Options::default() }, noting(&notes, None), 1);
    let (first, second) = (crawl(run()), crawl(run()));
    assert_eq!(second, (String::new(), first.1));
}

#[test]
fn a_job_knows_before_the_prompt_that_it_will_have_a_login() {
    let notes = Notebook::default();
    let run = || Run::with(Options::default(), noting(&notes, None), 1);
    crawl(Run { was_prompted: true, killed_at: 1, ..run() });
    assert_eq!(crawl(run()).0, "/?page=2 /away /doc");
}

#[test]
fn a_login_reads_a_page_again_whose_note_has_no_marks() {
    let notes = Notebook::default();
    crawl(Run { killed_at: 1, ..Run::with(Options::default(), noting(&notes, None), 1) });
    for note in notes.lock().unwrap().values_mut() {
        let text = serde_json::to_string(note).unwrap().replace(r#""has_marks":true,"#, "");
        *note = serde_json::from_str(&text).unwrap();
    }
    let run = Run::with(Options { logged_in: true, ..Options::default() }, noting(&notes, None), 1);
    assert_eq!(crawl(run).0, "/ /?page=2 /away /doc");
}

#[test]
fn a_link_that_waits_is_dropped_when_another_shows_that_it_logs_out() {
    let run = Run::new(Options { logged_in: true, max_pages: Some(9), ..Options::default() });
    let run = run.crawl("/", |path, _| match path {
        "/" => links("/account /s?x=1"),
        _ => Reply::new("<html><a href='/s?x=1'>Log out</a>".into()),
    });
    assert_eq!((&*run.asked(), run.skipped()), ("/ /account", vec![(Skip::LogOut, 1)]));
}

#[test]
fn a_marked_pager_is_skipped_and_counted_like_any_action() {
    let list =
        "<html><a rel=nofollow href='?page=2'>2</a><a rel='next nofollow' href='?after=x'>More</a>";
    let crawl = |options| {
        Run::new(options)
            .crawl("/", |path, _| Reply::new(if path == "/" { list } else { "" }.into()))
    };
    for logged_in in [false, true] {
        let run = crawl(Options { logged_in, ..Options::default() });
        assert_eq!((&*run.asked(), run.skipped()), ("/", vec![(Skip::Action, 2)]));
    }
    let run = crawl(Options { follow_nofollow: true, ..Options::default() });
    assert_eq!(run.asked(), "/ /?after=x /?page=2");
}

//! The guide's commands, as they stand there, print what it shows. A proxy on loopback plays their sites.

use std::env;

use politeness_tests::*;
use regex::Regex;

const GUIDE: &str = include_str!("../../../docs/guide.md");

/// One reader, who types the commands of one section.
struct Reader {
    stage: Stage,
    /// The `console` blocks that are still to come.
    blocks: Vec<String>,
}

impl Reader {
    fn of(title: &str) -> Self {
        let (_, section) = GUIDE.split_once(&format!("## {title}\n")).unwrap();
        let section = section.split("\n## ").next().unwrap().replace("https://", "http://");
        let blocks = section.split("```console\n").skip(1);
        let mut blocks =
            Vec::from_iter(blocks.map(|it| it.split("```").next().unwrap().to_owned()));
        blocks.reverse();
        Self { stage: Stage::new(), blocks }
    }

    /// Types the next block. What `cat` shows first is a file that the reader has.
    #[track_caller]
    fn types(&mut self, web: &Site) {
        let (block, mut code) = (format!("\n{}", self.blocks.pop().unwrap()), 0);
        let mut screen = String::new();
        for step in block.split("\n$ ").skip(1) {
            let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
            if let Some(file) =
                command.strip_prefix("cat ").filter(|it| !self.stage.path(it).exists())
            {
                self.stage.write(file, shown.trim_end().to_owned() + "\n");
            }
            let script = format!("exec 2>&1; (exit {code}); {}", command.replace("--pause 10", ""));
            let usual = env::var_os("PATH").unwrap();
            let folders =
                [binary().parent().unwrap().into()].into_iter().chain(env::split_paths(&usual));
            let run = Polite(self.stage.command("sh"))
                .args(["-c", &script])
                .env("PATH", env::join_paths(folders).unwrap())
                .env("http_proxy", web.url(""))
                .env("POLITE_PAUSE", "0.02")
                .env("POLITE_BACKOFF", "0.02")
                .run();
            screen += &format!("$ {command}\n{}", run.text());
            code = run.code;
        }
        assert!(timeless(&screen) == timeless(&block), "the screen has\n{screen}");
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        assert!(self.blocks.is_empty() || std::thread::panicking(), "a block was not typed");
    }
}

/// The lines of `text` without what depends on time or on the scheme: times, progress, how far a ban
/// was tested, and the marks in a file's name.
fn timeless(text: &str) -> Vec<String> {
    let time =
        Regex::new(r"\d{4}-\d\d-\d\dT[\d:.]+Z|(\d+ min )?[\d.]+ m?s\b|page/\d+|\d\d failed; \d+|\+http|~\w+|\u{feff}")
            .unwrap();
    let lines = text.lines().filter(|line| !line.contains(" waiting"));
    let line = |line| Vec::from_iter(time.replace_all(line, "").split_whitespace()).join(" ");
    lines.map(line).filter(|line| !line.is_empty()).collect()
}

fn web(reader: &Reader) -> Site {
    let rules = ok("User-agent: *\nDisallow: /private/").header("content-type", "text/plain");
    let web = reader.stage.site().on("*", status(404)).on("http://example.org/robots.txt", rules);
    web.on("http://example.org/ashby", ok("Open from 9 to 5\n"))
}

fn json(text: &str) -> Reply {
    ok(format!("{text}\n")).header("content-type", "application/json")
}

#[test]
fn a_spreadsheet_to_a_table() {
    let mut reader = Reader::of("A spreadsheet to a table");
    let web = web(&reader).on("http://example.net/cole", ok("Closed on Mondays\n"));
    reader.types(&web);
    reader.types(&web);
    assert_eq!(reader.stage.files("pages").len(), 2);
}

#[test]
fn an_api_to_one_file() {
    let mut reader = Reader::of("An API to one file");
    let first = r#"{"results":[{"id":1,"title":"Oolong"},{"id":2,"title":"Sencha"}],"next":"c2"}"#;
    let last = r#"{"results":[{"id":3,"title":"Assam"}],"next":null}"#;
    let web = web(&reader).on("http://api.example.org/works?q=tea", json(first));
    reader.types(&web.on("http://api.example.org/works?q=tea&cursor=c2", json(last)));
}

#[test]
fn pages_behind_a_login() {
    let mut reader = Reader::of("Pages behind a login");
    let behind = |page: &'static str| {
        move |hit: &Hit| match hit.header("cookie") {
            Some("session=ann") => ok(page),
            _ => redirect("/login"),
        }
    };
    let web = web(&reader)
        .with("http://example.org/login", |hit| match &hit.body[..] {
            b"user=ann&password=secret" => ok("Welcome, Ann\n").header("set-cookie", "session=ann"),
            _ => ok("<form><input type=password></form>"),
        })
        .with(
            "http://example.org/members/minutes",
            behind("<a href=may>May</a><a href=/logout>Log out</a>"),
        )
        .with("http://example.org/members/may", behind("Nothing was decided."));
    reader.types(&web);
    assert_eq!(reader.stage.files("minutes").len(), 2);
}

#[test]
fn watching_pages_from_cron() {
    let Some(_) = installed("jq") else { return };
    let mut reader = Reader::of("Watching pages from cron");
    let fees = ["3.00", "4.00"].map(|fee| ok(format!("<h1>Fees</h1>Adults {fee}")));
    reader.types(&web(&reader).in_turn("http://example.org/fees", fees));
}

#[test]
fn archiving_a_site_and_replaying_it() {
    let Some(_) = installed("jq") else { return };
    let mut reader = Reader::of("Archiving a site and replaying it");
    let web = web(&reader)
        .on("http://example.org/docs/", ok("<a href=start>Start</a><a href=/>Home</a>"))
        .on("http://example.org/docs/start", ok("Begin here.<img src=/map.png>"))
        .on("http://example.org/map.png", ok("PNG").header("content-type", "image/png"));
    reader.types(&web);
    assert_eq!(web.pages().len(), 3);
}

#[test]
fn an_existing_script_or_spider() {
    let Some(_) = installed("curl") else { return };
    let mut reader = Reader::of("An existing script or spider");
    let web = web(&reader);
    reader.types(&web);
    assert_eq!(web.paths(), ["http://example.org/ashby"]);
}

#[test]
fn when_you_are_blocked() {
    let mut reader = Reader::of("When you are blocked");
    let is_served = |hit: &Hit| hit.path.rsplit('/').next().is_some_and(|last| last.len() != 2);
    let has_banned = std::sync::atomic::AtomicBool::new(false);
    let web = web(&reader).with("*", move |hit| {
        let was = has_banned.fetch_or(!is_served(hit), std::sync::atomic::Ordering::Relaxed);
        if was || !is_served(hit) { status(403) } else { ok("A page") }
    });
    reader.types(&web);
    reader.types(&web.on("*", ok("A page")));
}

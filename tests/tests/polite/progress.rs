//! Progress, on a terminal and off it.

use politeness_tests::*;

/// What a terminal showed.
struct Shown {
    /// Its text at the end of each drawing or line.
    frames: Vec<String>,
    bytes: String,
}

impl Shown {
    fn ever(&self, words: &str) -> bool {
        self.frames.iter().any(|frame| frame.contains(words))
    }

    fn at_last(&self) -> Vec<&str> {
        self.frames.last().unwrap().lines().collect()
    }
}

/// Runs a line of shell on a terminal of its own. `$P` is `polite`.
fn on_a_terminal(stage: &Stage, columns: u16, line: &str) -> Option<Shown> {
    let mut script = stage.command(installed("script").filter(|_| cfg!(target_os = "linux"))?);
    script.args(["-qc", &format!("stty cols {columns} rows 60; {line}"), "/dev/null"]);
    let run = Polite(script).env("P", binary()).start().finish_with_input_open();
    let [rows, columns] = [60, columns].map(|count| count.try_into().unwrap());
    let mut terminal = vt100::Parser::new(rows, columns, 0);
    let frames = run.out.split_inclusive(|byte| *byte == b'\r').map(|piece| {
        terminal.process(piece);
        terminal.screen().contents()
    });
    Some(Shown { frames: frames.collect(), bytes: run.text().to_owned() })
}

#[test]
fn a_terminal_shows_counts_and_why_each_site_waits_and_is_left_clean() {
    let stage = Stage::new();
    let busy = stage.site().in_turn("/0", [status(429).header("retry-after", 3), ok("")]);
    let slow = stage.site().robots("User-agent: *\nCrawl-delay: 1");
    stage.write("list", [busy.urls(1), slow.urls(3)].concat().join("\n"));
    let Some(shown) = on_a_terminal(&stage, 100, "$P fetch -i list --pause 0 >out") else { return };
    for words in ["0 failed", " waiting", " s left", "Retry-After, ", "Crawl-delay of 1 s"] {
        assert!(shown.ever(words), "{words} is not in {:?}", shown.bytes);
    }
    assert!(shown.bytes.contains("\x1b[33m"));
    assert!(matches!(shown.at_last()[..], [only] if only.starts_with("polite: 4 ok, 0 failed")));
}

#[test]
fn records_and_commands_on_the_same_terminal_stay_whole() {
    let stage = Stage::new();
    let site = stage.site();
    stage.write("list", site.urls(3).join("\n"));
    let fetch = "$P fetch -i list --pause 0.8 --check 'sleep 0.3; echo checked'";
    let Some(shown) = on_a_terminal(&stage, 40, fetch) else { return };
    let lines = shown.at_last();
    assert!(shown.ever("waiting") && lines.len() == 7, "{lines:#?}");
    for pair in lines[..6].chunks(2) {
        assert_eq!(pair[0], "checked");
        assert_eq!(serde_json::from_str::<serde_json::Value>(pair[1]).unwrap()["body"], "ok");
    }
}

#[test]
fn no_color_and_quiet_are_heeded() {
    let stage = Stage::new();
    let url = stage.site().on("/", ok("").after(2.0));
    let fetch = format!("$P fetch {} --pause 0 >out", url.url("/"));
    let Some(plain) = on_a_terminal(&stage, 100, &format!("NO_COLOR=1 {fetch}")) else { return };
    assert!(plain.ever("1 waiting") && !plain.bytes.contains("\x1b[0m"), "{:?}", plain.bytes);
    assert_eq!(on_a_terminal(&stage, 100, &format!("{fetch} -q")).unwrap().bytes, "");
}

#[test]
fn a_long_download_shows_its_bytes_but_never_within_the_body() {
    let stage = Stage::new();
    let site = stage.site().on("/", ok("abcdefghij").short_by(6).wait(2.0).send("efghij"));
    let get = format!("$P get {} --pause 0", site.url("/"));
    let Some(saved) = on_a_terminal(&stage, 80, &format!("{get} -o file")) else { return };
    assert!(saved.ever("40% 4 bytes of 10 bytes"), "{:?}", saved.bytes);
    assert_eq!(on_a_terminal(&stage, 80, &get).unwrap().at_last(), ["abcdefghij"]);
}

#[test]
fn nothing_is_drawn_while_a_password_is_asked_for() {
    let stage = Stage::new();
    let site = stage.site().on("/", status(401).header("www-authenticate", "Basic realm=x"));
    let fetch = format!("$P fetch {} --pause 0 --prompt-timeout 2 >out", site.url("/"));
    let Some(shown) = on_a_terminal(&stage, 80, &fetch) else { return };
    assert!(shown.bytes.contains("(or Enter to skip): \r\n"), "{:?}", shown.bytes);
}

#[test]
fn without_a_terminal_there_is_a_plain_line_now_and_then() {
    let stage = Stage::new();
    let site = stage.site().robots("User-agent: *\nCrawl-delay: 3");
    let site = site.on("/", ok("<a href=a></a><a href=b></a>"));
    let run = stage.quick("crawl").args([site.url("/")]).run().exits(0);
    let run = run.says(" s left for what is known; 127.").says("Crawl-delay of 3 s\n");
    assert!(!run.err.contains(['\x1b', '\r']));
}

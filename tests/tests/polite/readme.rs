//! The commands in the README, as they stand there, with a site on loopback for example.org.

use std::env;

use politeness_tests::*;

const README: &str = include_str!("../../../README.md");

fn run_in_shell(stage: &Stage, site: &Site, script: &str) -> Run {
    let script = script.replace("https://example.org/", &site.url("/"));
    let usual = env::var_os("PATH").unwrap();
    let folders = [binary().parent().unwrap().into()].into_iter().chain(env::split_paths(&usual));
    let shell = Polite(stage.command("sh")).args(["-ec", &script]).env("POLITE_PAUSE", "0.1");
    shell.env("PATH", env::join_paths(folders).unwrap()).run().exits(0)
}

#[test]
fn the_first_command_prints_a_page() {
    let stage = Stage::new();
    let site = stage.site().on("/", ok("hello"));
    let arguments =
        README.lines().find_map(|line| line.strip_prefix("cargo run --release --")).unwrap();
    assert_eq!(run_in_shell(&stage, &site, &format!("polite {arguments}")).text(), "hello");
}

#[test]
fn the_session_fetches_a_list_and_crawls_a_site() {
    let stage = Stage::new();
    let site =
        stage.site().on("/docs/", ok("<a href=more>more</a>").header("content-type", "text/html"));
    stage.write("urls.csv", format!("name,url\na,{}\nb,{}\n", site.url("/a"), site.url("/b")));
    let (_, rest) = README.split_once("```sh\n").unwrap();
    run_in_shell(&stage, &site, rest.split_once("```").unwrap().0);
    assert_eq!(site.paths(), ["/a", "/b", "/docs/", "/docs/more"]);
    assert_eq!(stage.files("pages").len(), 2);
    assert!(stage.path("docs.warc.gz").is_file());
    assert_paced(&site.pages(), 0.1, 4);
    let named = |hit: &Hit| hit.header("user-agent") == Some("my-project (me@example.org)");
    assert!(site.hits().iter().all(named));
}

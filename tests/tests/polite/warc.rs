//! `--warc` keeps every exchange, and no secret.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io::{Read, Write};

use flate2::bufread::GzDecoder;
use flate2::write::GzEncoder;
use politeness_tests::{Answer, Redis, Site, Stage, binary, installed, ok, redirect, status};
use serde_json::Value;

use crate::crawling::{crawl, links};

/// The header and block of each record, which must be a gzip member of its own.
fn read(stage: &Stage) -> Vec<(String, Vec<u8>)> {
    let file = fs::read(stage.path("a.warc.gz")).unwrap();
    let (mut rest, mut records) = (&file[..], Vec::new());
    while !rest.is_empty() {
        let mut record = Vec::new();
        GzDecoder::new(&mut rest).read_to_end(&mut record).unwrap();
        let end = record.windows(4).position(|four| four == b"\r\n\r\n").unwrap();
        let header = String::from_utf8(record[..end + 2].to_vec()).unwrap();
        let block = record[end + 4..].strip_suffix(b"\r\n\r\n").unwrap();
        assert!(header.starts_with("WARC/1.1\r\n"));
        assert!(header.contains(&format!("Content-Length: {}\r\n", block.len())));
        records.push((header, block.to_vec()));
    }
    records
}

fn responses(stage: &Stage) -> Vec<Vec<u8>> {
    let is_response = |(header, _): &(String, _)| header.contains("WARC-Type: response");
    read(stage).into_iter().filter(is_response).map(|(_, block)| block).collect()
}

#[test]
fn a_crawl_archives_redirects_and_errors_and_goes_on_after_a_torn_record() {
    let stage = Stage::new();
    let site = stage.site().on("/", links(["/old", "/broken"])).on("/old", redirect("/new"));
    let site = site.on("/broken", status(404).body("sorry"));
    let run = crawl(&stage, &site, "--job job --warc a.warc.gz --max-pages 1").run().exits(3);
    assert!(run.record().get("body").is_none());
    let whole = fs::read(stage.path("a.warc.gz")).unwrap();
    stage.write("a.warc.gz", [&whole, &whole[..50]].concat());
    crawl(&stage, &site, "--job job --warc a.warc.gz").run().exits(1);
    let mut statuses = Vec::from_iter(responses(&stage).iter().map(|block| block[9..12].to_vec()));
    statuses.sort();
    assert_eq!(statuses, [b"200", b"200", b"302", b"404"]);
    assert_eq!(read(&stage).len(), 2 + 2 * 4);
}

#[test]
fn an_archive_has_the_pages_that_save_passes_over_and_the_summary_says_so() {
    let stage = Stage::new();
    let site = stage.site().on("/", links(["/a.pdf"]));
    let run = crawl(&stage, &site, "--save pdf --warc a.warc.gz").run().exits(0);
    let run = run.says("1 not reported, by --save or --modified-since, but in the WARC file");
    assert_eq!((run.records().len(), responses(&stage).len()), (1, 2));
}

#[test]
fn a_body_keeps_its_coding_unless_it_came_from_the_cache() {
    let stage = Stage::new();
    let mut zipped = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    zipped.write_all(b"plain").unwrap();
    let zipped = zipped.finish().unwrap();
    let head = "HTTP/1.1 200 OK\r\ncontent-encoding: gzip\r\ntransfer-encoding: chunked\r\n\r\n";
    let answer =
        Answer::raw(format!("{head}{:x}\r\n", zipped.len())).send(&*zipped).send("\r\n0\r\n\r\n");
    let site = stage.site().on("/", answer);
    for _ in 0..2 {
        stage.fetch([site.url("/")]).flags("--cache use --warc a.warc.gz").run().exits(0);
    }
    let [wire, cached] = &responses(&stage)[..] else { panic!("not two responses") };
    let has =
        |block: &[u8], name| String::from_utf8_lossy(block).contains(&format!("\n{name}-encoding"));
    assert!(wire.ends_with(&zipped) && has(wire, "content") && !has(wire, "transfer"));
    assert!(cached.ends_with(b"\r\n\r\nplain") && !has(cached, "content"));
}

#[test]
fn no_secret_is_archived() {
    let stage = Stage::new();
    let site = stage.site().on("/?api_key=hunter1", redirect("/in?token=hunter2"));
    let site = site.on("/in?token=hunter2", ok("welcome").header("set-cookie", "a=hunter3"));
    let flags = "--warc a.warc.gz -H authorization:hunter4 -H x-api-key:hunter5 --data pin=hunter6";
    stage.fetch([site.url("/?api_key=hunter1")]).flags(flags).run().exits(0);
    let text = |(header, block): (String, Vec<u8>)| header + &String::from_utf8(block).unwrap();
    let all: String = read(&stage).into_iter().map(text).collect();
    assert!(all.contains("POST /?api_key=REDACTED") && all.contains("welcome"), "{all}");
    assert!(!all.contains("hunter"), "{all}");
}

#[test]
fn a_file_that_is_no_archive_is_left_alone() {
    let stage = Stage::new();
    let site = stage.site();
    stage.write("notes.txt", "mine");
    stage.fetch([site.url("/")]).flags("--warc notes.txt").run().exits(2).says("name another file");
    assert_eq!((stage.read("notes.txt"), site.hits().len()), ("mine".into(), 0));
}

/// The value of one field of a record's header.
fn field<'a>(header: &'a str, name: &str) -> Option<&'a str> {
    header.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
}

fn of_type(stage: &Stage, kind: &str) -> Vec<(String, Vec<u8>)> {
    read(stage).into_iter().filter(|(header, _)| field(header, "WARC-Type") == Some(kind)).collect()
}

/// The block of the record that a JSON record names.
fn block_for(stage: &Stage, record: &Value) -> String {
    let id = record["warc_record_id"].as_str();
    let found = read(stage).into_iter().find(|(header, _)| field(header, "WARC-Record-ID") == id);
    String::from_utf8_lossy(&found.unwrap().1).into_owned()
}

/// A page in gzip, or a 304 for whoever has it.
fn tagged_site(stage: &Stage) -> Site {
    let mut zipped = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    zipped.write_all(b"the page").unwrap();
    let page =
        ok(zipped.finish().unwrap()).header("content-encoding", "gzip").header("etag", "\"1\"");
    stage.site().with("/", move |hit| match hit.header("if-none-match") {
        Some(_) => status(304),
        None => page.clone(),
    })
}

#[test]
fn a_record_names_the_archived_response_that_it_ended_with() {
    for verb in ["fetch", "crawl"] {
        let stage = Stage::new();
        let site = stage.site().on("/old", redirect("/new")).on("/gone", status(404).body("sorry"));
        let site = site.in_turn("/new", [status(500).body("later"), ok("moved here")]);
        let urls = ["/old", "/gone"].map(|path| site.url(path));
        for _ in ["from the network", "from the cache"] {
            let run = stage.quick(verb).args(&urls).flags("--cache use --warc a.warc.gz").run();
            let records = run.exits(1).records();
            assert_eq!(records.len(), 2);
            for record in records {
                let body = if record["ok"] == true { "moved here" } else { "sorry" };
                assert!(block_for(&stage, &record).ends_with(body), "{record}");
            }
        }
    }
}

#[test]
fn what_came_from_the_cache_has_its_redirects_and_the_date_when_it_was_fetched() {
    let stage = Stage::new();
    let site = stage.site().on("/old", redirect("/new"));
    stage.fetch([site.url("/old")]).flags("--cache use").run().exits(0);
    stage.fetch([site.url("/old")]).flags("--cache only --warc a.warc.gz").run().exits(0);
    let (info, responses) = (&of_type(&stage, "warcinfo")[0].0, of_type(&stage, "response"));
    let urls = responses.iter().map(|(header, _)| field(header, "WARC-Target-URI").unwrap());
    assert_eq!(Vec::from_iter(urls), [site.url("/old"), site.url("/new")]);
    assert!(responses.iter().all(|(it, _)| field(it, "WARC-Date") < field(info, "WARC-Date")));
}

#[test]
fn a_304_is_a_revisit_of_a_page_that_the_archive_has_once() {
    for first in ["--cache use", "--cache use --warc a.warc.gz"] {
        let stage = Stage::new();
        let site = tagged_site(&stage);
        stage.fetch([site.url("/")]).flags(first).run().exits(0);
        let again = || stage.fetch([site.url("/")]).flags("--cache revalidate --warc a.warc.gz");
        let records = [(); 2].map(|()| again().run().exits(0).record());
        let [(page, _)] = &of_type(&stage, "response")[..] else { panic!("not one response") };
        let revisits = of_type(&stage, "revisit");
        assert_eq!(revisits.len(), 2);
        for ((revisit, _), record) in revisits.iter().zip(records) {
            assert_eq!(record["warc_record_id"].as_str(), field(page, "WARC-Record-ID"));
            assert_eq!(field(revisit, "WARC-Refers-To"), field(page, "WARC-Record-ID"));
            assert_eq!(field(revisit, "WARC-Refers-To-Date"), field(page, "WARC-Date"));
            assert_eq!(field(revisit, "WARC-Payload-Digest"), field(page, "WARC-Payload-Digest"));
        }
    }
}

#[test]
fn a_revisit_never_refers_to_another_version_of_its_page() {
    let stage = Stage::new();
    let version = |body| ok(body).header("etag", "\"same\"");
    let site = stage.site().in_turn("/", [version("one"), version("two"), status(304)]);
    let fetch = |flags| stage.fetch([site.url("/")]).flags(flags).run().exits(0).record();
    fetch("--warc a.warc.gz");
    fetch("--cache use");
    assert!(block_for(&stage, &fetch("--cache revalidate --warc a.warc.gz")).ends_with("two"));
}

#[test]
fn a_page_that_a_crawl_finds_unchanged_is_a_revisit_of_the_earlier_crawls() {
    let stage = Stage::new();
    let site = tagged_site(&stage);
    let first = crawl(&stage, &site, "--job monday --warc a.warc.gz").run().exits(0).record();
    let second = crawl(&stage, &site, "--changed-since monday --warc a.warc.gz").run().exits(0);
    assert_eq!(second.record()["warc_record_id"], first["warc_record_id"]);
    assert_eq!([responses(&stage).len(), of_type(&stage, "revisit").len()], [1, 1]);
}

/// Runs a `fetch` of 30 pages under strace, which makes each sync of the archive take a while, or
/// fail from the second on. Gives its exit code and the calls that it made.
fn traced(stage: &Stage, flags: &str, inject: &str) -> Option<(Option<i32>, String)> {
    let mut strace = stage.command(installed("strace")?);
    let calls = "trace=write,pwrite64,sendto,fsync,fdatasync";
    strace.args(["-f", "-y", "-s", "9999", "-o", "trace", "-e", calls, "-e", inject]).arg(binary());
    let site = stage.site();
    strace.args(["fetch", "--pause", "0.01", "--warc", "new/a.warc.gz"]).args(site.urls(30));
    let ended = strace.args(flags.split_whitespace()).output().unwrap();
    Some((ended.status.code(), stage.read("trace")))
}

/// Checks that each call which `saves` a page as done comes after a sync that began when the
/// archive had that many pages, and that the archive ends synced.
fn assert_synced_first(trace: &str, saves: impl Fn(&str) -> Vec<String>) -> usize {
    // The first write is of the archive's own record.
    let (mut written, mut syncing, mut synced) = (-1, HashMap::new(), 0);
    let mut saved = HashSet::new();
    for line in trace.lines() {
        let (thread, call) = line.split_once(' ').unwrap();
        if call.contains("a.warc.gz>") && call.contains("write(") {
            written += 1;
        } else if call.contains("a.warc.gz>") && call.contains("fdatasync(") {
            syncing.insert(thread, written);
        }
        if call.contains(" = 0") {
            synced = synced.max(syncing.remove(thread).unwrap_or(0));
        }
        saved.extend(saves(call));
        assert!(saved.len() as i64 <= synced, "done before it is on the disk: {line:.300}");
    }
    assert_eq!((written, synced), (30, 30));
    saved.len()
}

#[test]
fn the_archive_is_on_the_disk_before_a_page_is_done_and_before_the_run_ends() {
    let pages_in = |call: &str, to: &str| {
        let records = call.split("warc_record_id").skip(1).filter(|_| call.contains(to));
        let ids = records.filter_map(|rest| rest.split_once('>')).map(|(id, _)| id.to_owned());
        // The end of one of SQLite's pages may cut an id.
        ids.filter(|id| id.len() == 51).collect()
    };
    for (job, to) in [("", "nowhere"), ("--job job", "job.sqlite-wal>"), ("redis", "sendto(")] {
        let stage = Stage::new();
        let Some(redis) = Redis::start(&stage, "--appendonly yes") else { return };
        let flags = job.replace("redis", &format!("--job {}/survey", redis.url()));
        let slow = "inject=fdatasync:delay_enter=30ms";
        let Some((code, trace)) = traced(&stage, &flags, slow) else { return };
        assert_eq!(code, Some(0));
        let done = assert_synced_first(&trace, |call| pages_in(call, to));
        assert!(if job.is_empty() { done == 0 } else { done > 20 }, "{done} with {job:?}");
        for folder in [stage.path("new"), stage.path("new").parent().unwrap().to_owned()] {
            let name = format!("<{}>", folder.canonicalize().unwrap().display());
            assert!(trace.lines().any(|call| call.contains("fsync(") && call.contains(&name)));
        }
    }
}

#[test]
fn an_archive_that_cannot_be_synced_fails_the_run() {
    let Some((code, _)) = traced(&Stage::new(), "", "inject=fdatasync:error=EIO:when=2+") else {
        return;
    };
    assert_eq!(code, Some(4));
}

//! `--warc` keeps every exchange, and no secret.

use std::fs;
use std::io::{Read, Write};

use flate2::bufread::GzDecoder;
use flate2::write::GzEncoder;
use politeness_tests::{Answer, Stage, ok, redirect, status};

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

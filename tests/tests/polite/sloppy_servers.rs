//! Answers that bend HTTP, and answers that break it.

use std::io::Read;

use flate2::Compression;
use flate2::read::{DeflateEncoder, GzEncoder, ZlibEncoder};
use politeness_tests::*;

fn text() -> Vec<u8> {
    (0..3000).flat_map(|n| format!("row {n}\n").into_bytes()).collect()
}

fn encoded(mut encoder: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    encoder.read_to_end(&mut bytes).unwrap();
    bytes
}

fn gzip(plain: &[u8]) -> Vec<u8> {
    encoded(GzEncoder::new(plain, Compression::fast()))
}

fn raw_200(rest: &str) -> Answer {
    Answer::raw(format!("HTTP/1.1 200 OK\r\n{rest}"))
}

#[track_caller]
fn assert_reads(answer: impl Into<Answer>, body: &[u8]) {
    let stage = Stage::new();
    let site = stage.site().on("/", answer);
    assert!(stage.get(site.url("/")).run().exits(0).out == body);
}

#[track_caller]
fn assert_fails(answer: impl Into<Answer>, flags: &str, kind: &str) {
    let stage = Stage::new();
    let site = stage.site().on("/", answer);
    let run = stage.fetch([site.url("/")]).flags("--max-tries 1 --no-robots").flags(flags).run();
    assert_eq!(run.exits(1).kinds(), [kind]);
}

#[test]
fn odd_header_lines_are_tolerated() {
    let long = format!("Long: {}", "x".repeat(100_000));
    for line in ["Two Words: x", "just text", "Folded: a\r\n\tb", "Spaced : x", &long] {
        assert_reads(raw_200(&format!("{line}\r\nContent-Length: 2\r\n\r\nhi")), b"hi");
    }
}

#[test]
fn every_kind_of_framing_is_read() {
    assert_reads(raw_200("Content-Length: 2\r\nContent-Length: 2\r\n\r\nhi"), b"hi");
    assert_reads(Answer::raw("HTTP/1.0 200 OK\n\nhi").hang_up(), b"hi");
    let chunks = raw_200("Transfer-Encoding: chunked\r\n\r\n1;x=y\r").wait(0.02);
    assert_reads(chunks.send("\nh\r\n1\r\ni\r\n0\r\nDigest: 1\r\n\r\n"), b"hi");
    let hints = Answer::raw("HTTP/1.1 103 Hints\r\nLink: </s>\r\n\r\nHTTP/1.1 100 Go\r\n\r\n");
    assert_reads(hints.send("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi"), b"hi");
}

#[test]
fn gzip_and_either_deflate_are_decoded() {
    let (text, fast) = (text(), Compression::fast());
    for (coding, body) in [
        ("gzip", gzip(&text)),
        ("deflate", encoded(ZlibEncoder::new(&text[..], fast))),
        ("deflate", encoded(DeflateEncoder::new(&text[..], fast))),
    ] {
        assert_reads(ok(body).header("content-encoding", coding), &text);
    }
}

#[test]
fn a_partial_or_doubtful_body_is_never_a_success() {
    assert_fails(ok(text()).short_by(1).hang_up(), "", "incomplete");
    let cut = raw_200("Content-Encoding: gzip\r\n\r\n").send(&gzip(&text())[..500]);
    assert_fails(cut.hang_up(), "", "incomplete");
    assert_fails(raw_200("Content-Length: 1\r\nContent-Length: 2\r\n\r\nhi"), "", "protocol");
    assert_fails(ok(text()).short_by(1), "--stall-timeout 0.3", "timeout");
}

#[test]
fn limits_end_what_would_go_on() {
    let bomb = ok(gzip(&vec![0; 3_000_000])).header("content-encoding", "gzip");
    assert_fails(bomb, "--max-size 1MB", "too_large");
    assert_fails(redirect("/"), "", "redirect");
}

#[test]
fn bytes_in_location_are_escaped_as_they_are() {
    let stage = Stage::new();
    let to = |path: &[u8]| {
        Answer::raw("HTTP/1.1 301 X\r\nContent-Length: 0\r\nLocation: ").send(path).send("\r\n\r\n")
    };
    let site = stage.site().on("/0", to("/ü".as_bytes())).on("/1", to(b"/\xfc"));
    stage.fetch(site.urls(2)).run().exits(0);
    assert_eq!(site.paths(), ["/%C3%BC", "/%FC", "/0", "/1"]);
}

#[test]
fn a_stale_connection_costs_a_pause_and_no_try() {
    let stage = Stage::new();
    let site = stage.site().in_turn("/1", [Answer::default().hang_up(), ok("").into()]);
    stage.fetch(site.urls(2)).flags("--max-tries 1 --pause 0.1").run().exits(0);
    assert_paced(&site.hits(), 0.1, 4);
    assert_eq!(site.connections(), 2);
}

#[test]
fn an_unknown_authority_gets_no_request_and_no_retry() {
    let stage = Stage::new();
    let site = stage.tls_site();
    assert_eq!(stage.fetch([site.url("/")]).run().kinds(), ["tls"]);
    assert!(site.hits().is_empty() && site.connections() == 1);
}

//! Reading what servers send: robots.txt, response framing and links.

use std::hint::black_box;
use std::sync::Arc;

use criterion::{BenchmarkId, Criterion, Throughput};
use politeness::bytes::Bytes;
use politeness::crawl::Page;
use politeness::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use politeness::robots::{Agent, Rules};
use politeness::transport::{Part, ResponseReader};
use politeness::{Response, parse_url};

pub fn robots(criterion: &mut Criterion) {
    let agent = Agent::named("bench").unwrap();
    let url = parse_url("https://example.org/section7/articles/2024/page.html?from=start").unwrap();
    let mut group = criterion.benchmark_group("robots");
    for count in [10, 10_000] {
        let rule = |n| {
            if n % 10 == 0 {
                format!("Disallow: /section{n}/*.pdf$\n")
            } else {
                format!("Disallow: /section{n}/private\n")
            }
        };
        let file = "User-agent: *\n".to_owned() + &(0..count).map(rule).collect::<String>();
        let rules = Rules::parse(file.as_bytes(), &agent);
        group.bench_function(BenchmarkId::new("match", count), |timer| {
            timer.iter(|| rules.allows(black_box(&url)))
        });
        group.bench_function(BenchmarkId::new("compile", count), |timer| {
            timer.iter(|| Rules::parse(file.as_bytes(), &agent))
        });
    }
}

pub fn framing(criterion: &mut Criterion) {
    let head = "HTTP/1.1 200 OK\r\nServer: nginx\r\nDate: Sat, 02 Jan 2027 08:00:00 GMT\r\nContent-Type: text/html\r\n\
        Connection: keep-alive\r\nETag: \"1\"\r\nCache-Control: max-age=60\r\n";
    let piece = "x".repeat(1024);
    let length = format!("{head}Content-Length: 1024\r\n\r\n{piece}");
    let chunked = format!(
        "{head}Transfer-Encoding: chunked\r\n\r\n{}0\r\n\r\n",
        format!("400\r\n{piece}\r\n").repeat(64)
    );
    let mut scratch = vec![0; 64 * 1024];
    let mut group = criterion.benchmark_group("framing");
    for (name, response) in
        [("1 KB by length", Bytes::from(length)), ("64 KB in chunks", Bytes::from(chunked))]
    {
        group.bench_function(name, |timer| {
            timer.iter(|| {
                let mut reader = ResponseReader::new(&Method::GET, false);
                reader.push(response.clone());
                while !matches!(reader.read(&mut scratch).unwrap(), Part::End) {}
            });
        });
    }
}

pub fn links(criterion: &mut Criterion) {
    let item = |n| {
        format!(
            "<li class=\"entry\"><a class=\"title\" href=\"../articles/{n}.html#top\" title=\"Article {n}\">Article</a> \
             <span class=\"summary\">Some words <em>about</em> it &amp; more, as real pages have.</span></li>\n"
        )
    };
    let html = format!(
        "<!doctype html><title>List</title><ul>{}</ul>",
        (0..100).map(item).collect::<String>()
    );
    let url = Arc::new(parse_url("https://example.org/lists/1.html").unwrap());
    let headers =
        HeaderMap::from_iter([(header::CONTENT_TYPE, HeaderValue::from_static("text/html"))]);
    let (response, agent) = (
        Response::new(url.clone(), StatusCode::OK, headers, html.into()),
        Agent::named("bench").unwrap(),
    );
    let mut group = criterion.benchmark_group("links");
    group.throughput(Throughput::Bytes(response.length));
    group.bench_function("find", |timer| timer.iter(|| Page::read(&response, &agent)));
    group.bench_function("find and resolve", |timer| {
        timer.iter(|| Page::read(&response, &agent).links(&url).count())
    });
}

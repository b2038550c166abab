//! The servers. Documents and robots.txt never change, but any request may get any other answer.

use std::net::IpAddr;

use bytes::Bytes;
use politeness::{Outgoing, parse_header, site_name};
use politeness_sim::Reply;
use url::Url;

use crate::choices::Choices;

const ORIGINS: [&str; 6] = [
    "http://a.test",
    "https://a.test",
    "http://b.test",
    "http://group.test",
    "http://www.group.test",
    "http://10.0.0.1",
];
const RULES: [&str; 3] =
    ["", "User-agent: *\nDisallow: /2", "User-agent: fuzzer\nCrawl-delay: 5\nDisallow: /2"];

pub fn origins() -> impl Iterator<Item = Url> {
    ORIGINS.into_iter().map(|origin| origin.parse().unwrap())
}

pub fn some_url(choices: &mut Choices) -> Url {
    format!("{}/{}", choices.pick(ORIGINS), choices.below(3)).parse().unwrap()
}

pub fn address(url: &Url) -> IpAddr {
    site_name(url).parse().unwrap_or(IpAddr::from([203, 0, 113, 7]))
}

pub fn document(url: &Url) -> Bytes {
    format!("all of {url}").into()
}

pub struct Web {
    /// For each origin, one of `RULES`, or a redirect to the robots.txt of the next.
    robots: [usize; ORIGINS.len()],
}

fn reply(status: u16, headers: &[(&str, &str)], body: impl Into<Bytes>) -> Reply {
    let headers = headers.iter().map(|(name, value)| parse_header(name, value).unwrap()).collect();
    Reply { status: status.try_into().unwrap(), headers, body: body.into() }
}

impl Web {
    pub fn new(choices: &mut Choices) -> Self {
        Self { robots: ORIGINS.map(|_| choices.below(RULES.len() + 1)) }
    }

    /// An answer, and the bytes of its body that are sent.
    pub fn serve(&self, request: &Outgoing, choices: &mut Choices) -> (Reply, Bytes) {
        let answer = match choices.below(16) {
            9 => reply(choices.pick([500, 503, 429]), &[], "busy"),
            10 => reply(429, &[("retry-after", choices.pick(["0", "7", "junk", "9999"]))], "busy"),
            _ if request.url.path() == "/robots.txt" => self.robots_txt(&request.url),
            11 | 12 => {
                let target = some_url(choices);
                reply(choices.pick([302, 303, 307]), &[("location", target.as_str())], "moved")
            }
            13 => reply(401, &[("www-authenticate", "Basic realm=r")], "who?"),
            14 => reply(choices.pick([404, 403]), &[], "no"),
            15 => reply(403, &[("cf-mitigated", "challenge")], "no"),
            choice => return page(request, choice),
        };
        (answer.clone(), answer.body)
    }

    fn robots_txt(&self, url: &Url) -> Reply {
        let place = origins().position(|origin| origin.origin() == url.origin()).unwrap();
        let next = format!("{}/robots.txt", ORIGINS[(place + 1) % ORIGINS.len()]);
        match RULES.get(self.robots[place]) {
            Some(rules) => reply(200, &[], *rules),
            None => reply(301, &[("location", &next)], ""),
        }
    }
}

fn page(request: &Outgoing, choice: usize) -> (Reply, Bytes) {
    let body = document(&request.url);
    let etag = format!("\"{}\"", request.url);
    let has = |name| request.headers.get(name).is_some_and(|value| value == &etag);
    let lasts =
        ["max-age=60", "max-age=1, stale-if-error=60", "max-age=60", "no-store"][choice % 4];
    let mut headers = vec![("etag", &etag[..]), ("cache-control", lasts)];
    headers.extend([("ratelimit", "r=0;t=9"), ("ratelimit", "r=2;t=9")].get(8 - choice));
    let range = request.headers.get("range").filter(|_| has("if-range") && choice != 6);
    let start = range.and_then(|range| {
        range.to_str().ok()?.strip_prefix("bytes=")?.strip_suffix('-')?.parse::<usize>().ok()
    });
    match start {
        Some(start) if start >= body.len() => (reply(416, &[], ""), Bytes::new()),
        Some(start) => {
            let range = format!("bytes {start}-{}/{}", body.len() - 1, body.len());
            headers.push(("content-range", &range));
            (reply(206, &headers, body.clone()), body.slice(start..))
        }
        None if has("if-none-match") => (reply(304, &headers, body), Bytes::new()),
        None => (reply(200, &headers, body.clone()), body),
    }
}

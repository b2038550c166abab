//! Connections, driven by hand. What a program gets is compared as text, with `|` for each line end.

use std::time::{Duration, UNIX_EPOCH};

use bytes::Bytes;

use super::*;
use crate::{Now, Outcome, Reach, Report, RequestId, Response, Sink, Upload, parse_header};

const LOGIN: &str = "Proxy-Authorization: Basic cG9saXRlOndvcmQ=";
const ID: RequestId = RequestId(0);

fn config() -> Config {
    Config::new("tester/1").unwrap()
}

struct Rig {
    server: ProxyServer,
    connection: Connection,
    now: Now,
    /// What the program got, with the other actions in brackets.
    told: String,
    request: Option<Request>,
}

impl Rig {
    fn new() -> Self {
        Self::under(&config())
    }

    fn under(config: &Config) -> Self {
        let server = ProxyServer::new(config, 3128, "word").unwrap();
        let now = Now::since(UNIX_EPOCH, Duration::ZERO);
        let connection = Connection::new(&server, now, 0);
        Self { server, connection, now, told: String::new(), request: None }
    }

    /// `@` in `text` stands for the header with the password.
    fn send(&mut self, text: &str) -> &mut Self {
        let text = text.replace("|@", &format!("|{LOGIN}")).replace('|', "\r\n");
        self.connection.receive(self.now, text.as_bytes());
        self.drain()
    }

    fn get(&mut self, url: &str) -> &mut Self {
        self.send(&format!("GET {url} HTTP/1.1|@||")).expect("[fetch]")
    }

    fn hear(&mut self, report: Report) -> &mut Self {
        self.connection.hear(&mut self.server, self.now, report);
        self.drain()
    }

    fn response(&self, status: u16, fields: &[(&str, &str)]) -> Response {
        let headers = fields.iter().map(|(name, value)| parse_header(name, value).unwrap());
        let (url, status) = (self.request().url.clone(), status.try_into().unwrap());
        Response::new(url, status, headers.collect(), Bytes::new())
    }

    fn head(&mut self, status: u16, fields: &[(&str, &str)]) -> &mut Self {
        self.hear(Report::Sink(ID, Sink::Head(self.response(status, fields).into())))
    }

    fn data(&mut self, data: &'static str) -> &mut Self {
        self.hear(Report::Sink(ID, Sink::Data(data.into())))
    }

    fn end(&mut self, result: Result<Response, Failure>) -> &mut Self {
        let outcome = Outcome {
            result,
            url: self.request().url.clone(),
            tries: 1,
            started: UNIX_EPOCH,
            pause: Duration::ZERO,
            elapsed: Duration::ZERO,
            may_have_acted: false,
            may_have_lost_answer: false,
        };
        self.hear(Report::Finished(ID, outcome))
    }

    fn succeed(&mut self, status: u16, fields: &[(&str, &str)]) -> &mut Self {
        self.end(Ok(self.response(status, fields)))
    }

    fn wait(&mut self, seconds: u64) -> &mut Self {
        self.now.mono = self.now.mono + Duration::from_secs(seconds);
        self.drain()
    }

    fn drain(&mut self) -> &mut Self {
        while let Some(action) = self.connection.poll(&self.server, self.now) {
            self.told += &match action {
                Action::Write(bytes) => String::from_utf8_lossy(&bytes).replace("\r\n", "|"),
                Action::StartTls { host, hello } => format!("[tls {host} {}]", hello.len()),
                Action::Fetch(request) => {
                    self.request = Some(*request);
                    "[fetch]".into()
                }
                Action::Upload(piece) => format!("[upload {}]", String::from_utf8_lossy(&piece)),
                Action::Refused(_) => "[refused]".into(),
                other => format!("[{other:?}]").to_lowercase(),
            };
        }
        self
    }

    fn request(&self) -> &Request {
        self.request.as_ref().unwrap()
    }

    #[track_caller]
    fn expect(&mut self, expected: &str) -> &mut Self {
        assert_eq!(std::mem::take(&mut self.told), expected);
        self
    }

    #[track_caller]
    fn expect_within(&mut self, parts: &[&str]) -> &mut Self {
        let told = std::mem::take(&mut self.told);
        parts
            .iter()
            .for_each(|part| assert!(told.contains(part), "{part:?} is not in {told:.400}"));
        self
    }
}

#[test]
fn only_what_is_end_to_end_reaches_the_door() {
    let mut rig = Rig::new();
    rig.send("POST http://a.test/x?y HTTP/1.1|Host: A.test:80|User-Agent: curl|@|x-KEY: 1|");
    rig.send("Cookie: a=1|Cookie: b=2|Connection: x-hop, Upgrade|X-Hop: 1|Upgrade: h2c|");
    rig.send("Content-Length: 3||ab").expect("").send("c").expect("[fetch]");
    let request = rig.request();
    let mut headers = Vec::from_iter(request.headers.iter().map(|(name, value)| {
        let mut spelt = Vec::new();
        request.spellings.write(name, &mut spelt);
        format!("{} {value:?}", String::from_utf8(spelt).unwrap())
    }));
    headers.sort();
    assert_eq!(
        headers,
        [r#"Accept-Encoding "identity""#, r#"Cookie "a=1""#, r#"Cookie "b=2""#, r#"x-KEY "1""#]
    );
    assert_eq!((request.url.as_str(), &request.body[..]), ("http://a.test/x?y", &b"abc"[..]));
    assert!(request.is_relayed() && !request.resumes);
}

#[test]
fn nothing_passes_without_the_password() {
    for login in ["X: 1", "Proxy-Authorization: Basic cG9saXRlOndvcmU=", "Proxy-Authorization: B"] {
        for line in ["GET http://a.test/", "CONNECT a.test:443"] {
            let mut rig = Rig::new();
            rig.send(&format!("{line} HTTP/1.1|{login}||GET http://a.test/ HTTP/1.1|@||"));
            rig.expect_within(&["HTTP/1.1 407", "Proxy-Authenticate: Basic", "[challenged]"]);
            assert!(rig.request.is_none());
        }
    }
    let mut rig = Rig::new();
    rig.get("http://a.test/").succeed(204, &[]).expect("HTTP/1.1 204 No Content||");
    rig.send("GET http://a.test/ HTTP/1.1||").expect_within(&["HTTP/1.1 407"]);
}

#[test]
fn a_tunnel_ends_here_with_or_without_tls() {
    let mut rig = Rig::new();
    rig.send("CONNECT [::1]:443 HTTP/1.1|@||\x16hi").expect("HTTP/1.1 200 OK||[tls ::1 3]");
    rig.send("GET //x HTTP/1.1|Host: other||").expect("[fetch]");
    assert_eq!(rig.request().url.as_str(), "https://[::1]//x");
    assert_eq!(rig.request().headers["host"], "other");

    let mut rig = Rig::new();
    rig.send("CONNECT a.test:443 HTTP/1.1|@||").send("GET /x HTTP/1.1||");
    assert_eq!(rig.request().url.as_str(), "http://a.test:443/x");
}

#[test]
fn what_cannot_pass_is_refused_with_its_reason() {
    let post = |rest: &str| format!("POST http://a.test/ HTTP/1.1|@|{rest}");
    let tunnel = |rest: &str| format!("CONNECT a.test:80 HTTP/1.1|@||{rest}");
    for (text, status, reason) in [
        (tunnel("SSH-2.0-OpenSSH_9.2|"), 400, "not HTTP"),
        (tunnel("PRI * HTTP/2.0||SM||"), 400, "not HTTP"),
        (tunnel("\0"), 400, "not HTTP"),
        (tunnel("GET http://b.test/ HTTP/1.1||"), 400, "tunnel's host"),
        (tunnel("CONNECT b.test:80 HTTP/1.1||"), 400, "within a tunnel"),
        (tunnel("GET / HTTP/1.1|Upgrade: WebSocket||"), 400, "WebSocket"),
        ("CONNECT a.test HTTP/1.1|@||".into(), 400, "a host and a port"),
        ("GET / HTTP/1.1|@||".into(), 400, "whole URL"),
        ("GET ftp://a.test/ HTTP/1.1|@||".into(), 400, "only http and https"),
        ("GET http://localhost:3128/ HTTP/1.1|@||".into(), 508, "loop"),
        (post("Host: a|Host: b||"), 400, "more than one Host"),
        (post("Name : value||"), 400, "not HTTP"),
        (post("Content-Length: 1|Content-Length: 2||"), 400, "unclear"),
        (post("Content-Length: +1||"), 400, "unclear"),
        (post("Content-Length: 1|Transfer-Encoding: chunked||"), 400, "unclear"),
        (post("Transfer-Encoding: gzip, chunked||"), 400, "unclear"),
        (post("Transfer-Encoding: chunked||zz|"), 400, "chunks are malformed"),
        (post(&"A: b|".repeat(300)), 431, "256 headers"),
        (post(&format!("A: {}", "b".repeat(200_000))), 431, "131072 bytes"),
        (format!("GET http://a.test/{} HTTP/1.1|@||", "b".repeat(70_000)), 414, "65536 bytes"),
        (format!("GET http://a.test/{}", "b".repeat(200_000)), 414, "65536 bytes"),
    ] {
        let mut rig = Rig::new();
        let (status, end) = (format!("HTTP/1.1 {status}"), "[shutdown][refused]");
        rig.send(&text).expect_within(&[&status, "Polite-Failure: invalid_request", reason, end]);
        rig.send("GET http://a.test/ HTTP/1.1|@||").wait(5).expect("[close]");
    }
}

#[test]
fn only_a_connection_that_has_not_begun_times_out() {
    Rig::new().wait(9).expect("").wait(1).expect("[close]");
    Rig::new().send("GET http").wait(10).expect_within(&["HTTP/1.1 408"]);
    let mut rig = Rig::new();
    rig.send("CONNECT a.test:25 HTTP/1.1|@||").wait(10).expect_within(&["408", "a.test:25"]);
    let mut rig = Rig::new();
    rig.get("http://a.test/").wait(9999).expect("").succeed(200, &[]);
    rig.wait(9999).expect("HTTP/1.1 200 OK|Content-Length: 0||");
}

#[test]
fn the_head_waits_for_the_body_and_the_last_piece_for_the_end() {
    let mut rig = Rig::new();
    rig.get("http://a.test/").send("GET http://a.test/next HTTP/1.1|@||");
    let fields = [("set-cookie", "a=1"), ("set-cookie", "b=2"), ("content-length", "4")];
    rig.head(200, &[("x-try", "first")]).head(200, &fields).expect("");
    rig.data("ab").expect("HTTP/1.1 200 OK|Set-Cookie: a=1|Set-Cookie: b=2|Content-Length: 4||ab");
    rig.data("cd").expect("").succeed(200, &[]).expect("cd[fetch]");
    assert_eq!(rig.request().url.path(), "/next");
}

#[test]
fn a_body_is_framed_as_it_is_after_decoding() {
    let fields = [
        ("content-encoding", "gzip"),
        ("content-length", "30"),
        ("connection", "close"),
        ("polite-failure", "robots"),
    ];
    let answer = |line: &str| {
        let mut rig = Rig::new();
        rig.send(&format!("{line}|@||")).expect("[fetch]").head(200, &fields);
        std::mem::take(&mut rig.data("ab").succeed(200, &fields).told)
    };
    assert_eq!(
        answer("GET http://a.test/ HTTP/1.1"),
        "HTTP/1.1 200 OK|Transfer-Encoding: chunked||2|ab|0||"
    );
    assert_eq!(
        answer("GET http://a.test/ HTTP/1.0|Connection: keep-alive"),
        "HTTP/1.1 200 OK|Connection: close||ab[shutdown]"
    );
    let mut rig = Rig::new();
    rig.send("HEAD http://a.test/ HTTP/1.1|@||")
        .succeed(200, &[("content-length", "30"), ("etag", "1")]);
    rig.expect("[fetch]HTTP/1.1 200 OK|ETag: 1|Content-Length: 30||");
}

#[test]
fn a_body_that_is_not_whole_never_looks_so() {
    let cut = Failure::new(FailureKind::Incomplete, "cut");
    let mut rig = Rig::new();
    rig.get("http://a.test/").head(200, &[]).data("ab").expect_within(&["|2|ab|"]);
    rig.end(Err(cut)).expect("[reset]");

    let promise = [("content-length", "9")];
    let mut rig = Rig::new();
    rig.get("http://a.test/").head(200, &promise).data("ab").succeed(200, &[]);
    rig.expect("HTTP/1.1 200 OK|Content-Length: 9||ab[reset]");

    let mut truncating = config();
    truncating.defaults.truncate = Some(true);
    let mut rig = Rig::under(&truncating);
    rig.get("http://a.test/").head(200, &promise).data("ab").succeed(200, &[]);
    rig.expect("HTTP/1.1 200 OK|Transfer-Encoding: chunked||2|ab|0||");
}

#[test]
fn a_failure_is_the_sites_answer_or_else_our_own() {
    let mut rig = Rig::new();
    let gone = Response { body: "gone".into(), ..rig.get("http://a.test/").response(404, &[]) };
    rig.end(Err(Failure::new(FailureKind::Http, "HTTP 404").with(gone)));
    rig.expect("HTTP/1.1 404 Not Found|Content-Length: 4||gone");
    for (kind, status) in [
        (FailureKind::Robots, "403"),
        (FailureKind::Deferred, "429"),
        (FailureKind::Connect, "502"),
        (FailureKind::Timeout, "504"),
    ] {
        let retry_at = Some(UNIX_EPOCH + Duration::from_millis(7100));
        rig.get("http://a.test/").end(Err(Failure { retry_at, ..Failure::new(kind, "why") }));
        let marked = format!("Polite-Failure: {kind}|");
        rig.expect_within(&[status, &marked, "Retry-After: 8|", "||polite: why\n"]);
    }
}

#[test]
fn a_large_body_is_read_only_as_the_door_asks_for_it() {
    let mut rig = Rig::new();
    rig.server.most_held = 4;
    rig.send("PUT http://a.test/ HTTP/1.1|@|Expect: 100-continue|Content-Length: 5||");
    assert_eq!(rig.expect("[fetch]").request().upload.map(Upload::length), Some(Some(5)));
    rig.hear(Report::Hungry(ID)).expect("HTTP/1.1 100 Continue||");
    rig.send("abc").send("de").expect("[upload abc]");
    rig.hear(Report::Hungry(ID)).hear(Report::Hungry(ID)).expect("[upload de][upload ]");
    rig.succeed(204, &[]).expect("HTTP/1.1 204 No Content||");

    rig.send("PUT http://a.test/ HTTP/1.1|@|Transfer-Encoding: chunked||3|abc|").expect("");
    assert_eq!(
        rig.send("2|de|").expect("[fetch]").request().upload.map(Upload::length),
        Some(None)
    );
    rig.hear(Report::Hungry(ID)).expect("[upload abcde]");
    assert!(!rig.send(&"1|x|".repeat(30_000)).connection.wants_bytes());
    rig.succeed(204, &[]).expect("HTTP/1.1 204 No Content|Connection: close||[shutdown]");
    rig.wait(4).send("more").wait(4).expect("").wait(1).expect("[close]");
}

#[test]
fn a_small_body_is_held_whatever_its_framing() {
    let mut rig = Rig::new();
    rig.send("POST http://a.test/ HTTP/1.1|@|Expect: 100-continue|Transfer-Encoding: chunked||");
    rig.expect("HTTP/1.1 100 Continue||").send("2;x|ab|1|c|0|Trailer: 1||").expect("[fetch]");
    assert_eq!((&rig.request().body[..], rig.request().upload), (&b"abc"[..], None));
}

#[test]
fn an_upload_that_turns_out_malformed_is_cancelled() {
    let mut rig = Rig::new();
    rig.server.most_held = 0;
    rig.send("PUT http://a.test/ HTTP/1.1|@|Transfer-Encoding: chunked||1|a|").send("oops");
    rig.hear(Report::Hungry(ID)).expect_within(&["[fetch][cancel]HTTP/1.1 400"]);
}

#[test]
fn a_public_site_cannot_redirect_a_program_to_a_private_address() {
    let mut rig = Rig::new();
    rig.get("https://a.test/").succeed(302, &[("location", "http://10.0.0.1/%7Ea#b")]);
    rig.expect_within(&["302"]).send("GET http://10.0.0.1/~a HTTP/1.1|@|X-Key: 1||");
    let mut hop = rig.expect("[fetch]").request().clone();
    hop.follow_trail();
    assert_eq!((hop.reach, hop.urgent, hop.anonymous), (Reach::PublicOnly, true, true));
    assert_eq!(hop.headers["x-key"], "1");

    rig.succeed(204, &[]).expect_within(&["204"]);
    let mut own = rig.get("http://10.0.0.1/other").request().clone();
    own.follow_trail();
    assert_eq!((own.reach, own.urgent, own.anonymous), (Reach::Anywhere, false, false));
}

#[test]
fn a_server_that_is_stopped_or_full_says_so() {
    let mut rig = Rig::new();
    rig.server.stop("by a test");
    rig.send("GET http://a.test/ HTTP/1.1|@||").expect_within(&["503", "stopped by a test"]);
    rig.connection = Connection::new(&rig.server, rig.now, 4096);
    rig.drain().expect_within(&["503", "4096 connections"]);
}

#[test]
fn the_doors_own_proxy_must_be_another() {
    let start = |proxy: &str| {
        let mut config = config();
        config.defaults.proxies = Some(crate::Proxies::all([proxy.parse().unwrap()]).into());
        ProxyServer::new(&config, 3128, "word").err()
    };
    assert_eq!(["localhost:3128", "127.0.0.1:3128"].map(start), [Some(Unfit::Loop(3128)); 2]);
    assert_eq!(["localhost:3129", "127.0.0.2:3128"].map(start), [None; 2]);
}

#[test]
fn a_key_must_say_which_site_it_is_for() {
    let mut config = config();
    config.headers.insert("x-api-key", HeaderValue::from_static("k"));
    assert_eq!(ProxyServer::new(&config, 3128, "word").err(), Some(Unfit::LooseSecret));
    config.home = "http://a.test/".parse().ok();
    assert!(ProxyServer::new(&config, 3128, "word").is_ok());
}

#[test]
fn a_body_is_asked_for_and_labelled_as_the_program_would_have_it() {
    let gzip = "Accept-Encoding: gzip|";
    for (own, asked) in
        [("", "identity"), (gzip, "gzip"), (&format!("{gzip}Range: bytes=9-|"), "identity")]
    {
        let mut rig = Rig::new();
        rig.send(&format!("GET http://a.test/a.tgz HTTP/1.1|@|{own}|")).expect("[fetch]");
        assert_eq!(rig.request().headers["accept-encoding"], asked);
        rig.succeed(200, &[("x-original-content-encoding", "gzip")]);
        rig.expect_within(&["|Content-Encoding: gzip|"]);
    }
}

//! A try from its write to its end: bytes, order of steps, orders and deadlines.

use super::*;
use crate::transport::response::tests::{coded, compress};

const UNFINISHED: &str = "HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nab";

#[test]
fn a_request_goes_from_lookup_to_end() {
    let mut rig = Rig::new();
    rig.send(1, get("https://example.org./a?b")).expect("lookup example.org.");
    rig.resolve(0, "203.0.113.1").expect("connect c0 203.0.113.1:443");
    rig.connected(0).expect("tls c0 example.org");
    rig.input(Input::Net(NetEvent::TlsReady(rig.conns[0]))).expect("write c0");
    assert!(rig.flush(0).starts_with(b"GET /a?b HTTP/1.1\r\nHost: example.org.\r\n"));
    rig.expect("1 written");
    rig.receive(0, &OK[..1]).expect("1 firstbyte");
    rig.receive(0, &OK[1..]).expect("1 head 200, 1 body 2, 1 end");
    assert_eq!(rig.head.peer, "203.0.113.1".parse().ok());
    rig.expect_after(60_000, "close c0");
    assert_eq!(rig.wake, None);
}

#[test]
fn a_head_comes_out_in_time_to_withdraw_a_write() {
    let mut rig = Rig::new();
    rig.begin(1, get(SITE));
    rig.send(2, get(SITE)).drain();
    rig.connected(1).receive(0, "HTTP/1.1 429 Slow\r\nContent-Length: 1\r\n\r\n");
    assert_eq!(rig.next().unwrap(), "1 head 429");
    rig.order(Order::Withdraw, 2).expect("2 withdrawn");
    rig.send(3, get(SITE)).expect("write c1");
}

#[test]
fn a_break_with_no_answer_is_stale_only_on_a_kept_connection() {
    let mut rig = Rig::new();
    rig.complete(1, get(SITE));
    rig.send(2, get(SITE)).expect("write c0");
    rig.receive(0, "\r\n").closed(0, Ending::Clean).expect("close c0, 2 Stale sent");
    rig.begin(3, get(SITE));
    rig.closed(1, Ending::Reset).expect("close c1, 3 Connect sent");
}

#[test]
fn framing_is_ours_and_the_rest_is_the_callers() {
    let fields = [
        ("x-api-key", "k"),
        ("content-length", "9"),
        ("transfer-encoding", "chunked"),
        ("proxy-authorization", "secret"),
    ];
    let post = Outgoing { method: Method::POST, ..get("http://[2001:db8::1]:81/a b") };
    assert_eq!(
        Rig::new().begin(1, with_headers(post, &fields)),
        "POST /a%20b HTTP/1.1\r\nHost: [2001:db8::1]:81\r\nX-Api-Key: k\r\n\
         Accept-Encoding: gzip, deflate, br, zstd\r\nContent-Length: 0\r\n\r\n"
    );
    let last = Outgoing { body: "hi".into(), reuse: Reuse::Never, ..get(SITE) };
    assert_eq!(
        Rig::new().begin(1, with_headers(last, &[("accept-encoding", "br"), ("host", "other")])),
        "GET / HTTP/1.1\r\nHost: other\r\nAccept-Encoding: br\r\nConnection: close\r\n\
         Content-Length: 2\r\n\r\nhi"
    );
    let ranged = Rig::new().begin(1, with_headers(get(SITE), &[("range", "bytes=5-")]));
    assert!(ranged.contains("Accept-Encoding: identity\r\n"));
}

#[test]
fn a_write_that_was_handed_out_cannot_be_withdrawn() {
    let mut rig = Rig::new();
    rig.send(1, get(SITE)).drain();
    rig.connected(0).expect("write c0");
    rig.order(Order::Withdraw, 1).expect("");
    rig.order(Order::Abort, 1).order(Order::Abort, 1).expect("close c0, 1 Aborted sent");
}

#[test]
fn an_unwritten_try_is_withdrawn_in_any_phase() {
    let mut rig = Rig::new();
    rig.send(1, get(SITE)).order(Order::Abort, 1).expect("1 withdrawn");
    rig.send(2, get("http://a.test/")).expect("lookup a.test");
    rig.order(Order::Withdraw, 2).resolve(0, "203.0.113.1").expect("2 withdrawn");
    rig.send(3, get(SITE)).drain();
    rig.order(Order::Withdraw, 3).connected(0).expect("close c0, 3 withdrawn");
    assert_eq!(rig.wake, None);
}

#[test]
fn late_and_repeated_events_change_nothing() {
    let mut rig = Rig::new();
    rig.begin(1, get(SITE));
    rig.closed(0, Ending::Reset).drain();
    rig.begin(2, get(SITE));
    assert_eq!(rig.conns[0].slot(), rig.conns[1].slot());
    rig.receive(0, OK).closed(0, Ending::Clean).connected(0).order(Order::Abort, 1);
    rig.connected(1).receive(1, "").order(Order::Resume, 2);
    rig.input(Input::Net(NetEvent::Wrote(rig.conns[1], 7))).expect("");
    rig.receive(1, OK).expect("2 head 200, 2 body 2, 2 end");
}

#[test]
fn an_interim_response_is_a_first_byte() {
    let mut rig = Rig::new();
    rig.complete(1, get(SITE));
    rig.send(2, get(SITE)).drain();
    rig.receive(0, "HTTP/1.1 100 Continue\r\n\r\n").expect("2 written, 2 firstbyte");
    rig.closed(0, Ending::Clean).expect("close c0, 2 Cut sent");
}

#[test]
fn a_408_that_asks_for_a_wait_is_an_answer_even_on_a_kept_connection() {
    for (field, steps) in [
        ("Retry-After: 5", "2 written, 2 head 408, close c0, 2 end"),
        ("RateLimit: remaining=0, reset=5", "2 written, 2 head 408, close c0, 2 end"),
        ("RateLimit: remaining=1, reset=5", "close c0, 2 Stale sent"),
    ] {
        let mut rig = Rig::new();
        rig.complete(1, get(SITE));
        rig.send(2, get(SITE)).drain();
        let answer = format!("HTTP/1.1 408 Timeout\r\n{field}\r\nContent-Length: 0\r\n\r\n");
        rig.receive(0, answer).expect(steps);
    }
}

#[test]
fn leftovers_on_a_kept_connection_are_stale_and_on_a_new_one_the_answer() {
    let timeout = "HTTP/1.1 408 Timeout\r\nContent-Length: 0\r\n\r\n";
    for (bytes, on_new) in [(timeout, "3 head 408, 3 end"), ("</p>", "close c1, 3 Protocol sent")] {
        let mut rig = Rig::new();
        rig.complete(1, get(SITE));
        rig.send(2, get(SITE)).drain();
        rig.receive(0, bytes).expect("close c0, 2 Stale sent");
        rig.begin(3, get(SITE));
        rig.receive(1, bytes).expect(on_new);
    }
}

#[test]
fn an_upload_may_be_slow_and_an_early_answer_closes_its_connection() {
    let mut rig = Rig::new();
    rig.send(1, Outgoing { body: vec![0; 100_000].into(), ..get(SITE) }).drain();
    rig.connected(0).expect("write c0, write c0");
    for expected in ["1 written", "", ""] {
        rig.input(Input::Net(NetEvent::Wrote(rig.conns[0], 1000))).expect(expected);
        rig.expect_after(19_000, "");
    }
    rig.receive(0, OK).expect("1 head 200, 1 body 2, close c0, 1 end");
}

#[test]
fn each_byte_puts_off_the_stall_deadline_but_not_the_total() {
    let mut rig = Rig::new();
    rig.begin(1, get(SITE));
    rig.expect_after(19_999, "");
    rig.expect_after(1, "close c0, 1 Timeout sent");
    assert_eq!(rig.detail, "no byte moved for 20s");

    rig.begin(2, get(SITE));
    rig.receive(1, "HTTP/1.0 200 OK\r\n\r\n").drain();
    for _ in 0..6 {
        rig.expect_after(15_000, "");
        rig.receive(1, "x").expect("2 body 1");
    }
    rig.expect_after(9_999, "");
    rig.expect_after(1, "close c1, 2 Timeout sent");
    assert_eq!(rig.detail, "not finished in 100s");
}

#[test]
fn a_pause_stops_the_body_and_the_clocks_but_not_the_head() {
    let mut rig = Rig::new();
    rig.begin(1, get(SITE));
    rig.order(Order::Pause, 1).receive(0, UNFINISHED).expect("1 head 200, stop c0");
    rig.expect_after(500_000, "");
    rig.order(Order::Resume, 1).expect("1 body 2, resume c0");
    rig.expect_after(15_000, "");
    rig.order(Order::Pause, 1).expect("stop c0");
    rig.expect_after(500_000, "");
    rig.order(Order::Resume, 1).expect("resume c0");
    rig.expect_after(4_999, "");
    rig.expect_after(1, "close c0, 1 Timeout sent");
}

#[test]
fn a_cut_body_is_delivered_and_then_fails() {
    let mut rig = Rig::new();
    rig.begin(1, Outgoing { wire: true, ..get(SITE) });
    rig.receive(0, UNFINISHED).closed(0, Ending::Tls("bad\u{1b}record".into()));
    rig.expect("1 head 200, 1 wire 2, 1 body 2, close c0, 1 Cut sent");
    assert_eq!(rig.detail, "bad record with 2 bytes of the body still to come");
}

#[test]
fn a_bomb_is_decoded_in_small_steps_that_hold_up_nobody() {
    let mut rig = Rig::new();
    rig.complete(1, get("http://203.0.113.2/"));
    rig.begin(2, get(SITE));
    let bomb = compress("gzip", &compress("zstd", &vec![0; 20 << 20]));
    rig.receive(1, coded("zstd, gzip", &bomb)).send(3, get("http://203.0.113.2/"));
    let bodies = "2 body 65536, ".repeat(DRAIN_BYTES / DECODE_STEP);
    rig.expect(&format!("2 head 200, {bodies}write c0"));
    assert_eq!(rig.wake, Some(rig.now));
    rig.order(Order::Abort, 2).expect("close c1, 2 Aborted sent");
}

#[test]
fn a_backlog_stops_the_socket_until_it_is_worked_off() {
    let mut rig = Rig::new();
    rig.begin(1, get(SITE));
    rig.receive(0, "HTTP/1.0 200 OK\r\n\r\n").receive(0, vec![0; 150_000]);
    rig.expect("1 head 200, stop c0, 1 body 131072, 1 body 18928, resume c0");
}

#[test]
fn a_head_is_reported_even_if_its_framing_is_bad() {
    let mut rig = Rig::new();
    rig.begin(1, get(SITE));
    rig.receive(0, "HTTP/1.1 429 Slow\r\nContent-Length: many\r\n\r\n");
    rig.expect("1 head 429, close c0, 1 Protocol sent");
}

fn upload(length: Option<u64>) -> Outgoing {
    let upload = crate::Request::get(SITE).unwrap().upload(length).upload;
    Outgoing { method: Method::PUT, upload, ..get(SITE) }
}

impl Rig {
    fn begin_upload(&mut self, length: Option<u64>) -> Vec<u8> {
        self.send(1, upload(length)).drain();
        self.connected(0).expect("write c0");
        let head = self.flush(0);
        self.expect("1 written, 1 hungry");
        head
    }

    fn piece(&mut self, piece: impl Into<Bytes>) -> &mut Self {
        self.input(Input::Upload(id(1), piece.into()))
    }
}

#[test]
fn an_upload_of_unknown_length_goes_in_chunks() {
    let mut rig = Rig::new();
    assert!(rig.begin_upload(None).ends_with(b"Transfer-Encoding: chunked\r\n\r\n"));
    rig.piece("0123456789").piece("unasked").drain();
    assert_eq!(rig.flush(0), b"a\r\n0123456789\r\n");
    rig.expect("1 hungry");
    rig.piece("").drain();
    assert_eq!(rig.flush(0), b"0\r\n\r\n");
    rig.receive(0, OK).expect("1 head 200, 1 body 2, 1 end");
}

#[test]
fn an_upload_goes_at_the_servers_pace_and_only_the_server_can_stall_it() {
    let mut rig = Rig::new();
    assert!(rig.begin_upload(Some(2_000_000)).ends_with(b"Content-Length: 2000000\r\n\r\n"));
    rig.expect_after(50_000, "");
    rig.piece(vec![0; 1_000_000]).expect("write c0");
    rig.input(Input::Net(NetEvent::Wrote(rig.conns[0], 500_000))).expect("");
    rig.expect_after(20_000, "close c0, 1 Timeout sent");
}

#[test]
fn an_answer_before_the_end_of_an_upload_costs_the_connection() {
    let mut rig = Rig::new();
    rig.begin_upload(Some(5));
    rig.receive(0, OK).expect("1 head 200, 1 body 2, close c0, 1 end");
}

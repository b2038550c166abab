//! Forwarding, `CONNECT` and SOCKS5.

use url::Host;

use super::*;
use crate::{Credentials, Proxy, ProxyKind};

fn through(kind: ProxyKind, host: &str, url: &str) -> Outgoing {
    let credentials = Some(Credentials { user: "u".into(), password: "pw".into() });
    let proxy = Proxy { kind, host: Host::parse(host).unwrap(), port: 1080, credentials };
    Outgoing { proxy: Some(Arc::new(proxy)), ..public_only(get(url)) }
}

/// Forwarded on a connection that is kept, which one with a password is not.
fn without_password(url: &str) -> Outgoing {
    Outgoing { proxy: Some(Arc::new("10.0.0.8".parse().unwrap())), ..public_only(get(url)) }
}

/// A rig whose try 1 has reached the proxy, and what it said first.
fn greeted(request: Outgoing) -> (Rig, Vec<u8>) {
    let mut rig = Rig::new();
    rig.send(1, request).expect("connect c0 10.0.0.8:1080");
    rig.connected(0).expect("write c0");
    let greeting = rig.flush(0);
    (rig, greeting)
}

#[test]
fn plain_http_is_forwarded_on_a_connection_of_its_own() {
    let mut rig = Rig::new();
    rig.complete(1, get(SITE));
    let text = rig.begin(2, through(ProxyKind::Http, "10.0.0.8", SITE));
    assert!(text.starts_with("GET http://203.0.113.1/ HTTP/1.1\r\nHost: 203.0.113.1\r\n"));
    assert!(text.contains("\r\nProxy-Authorization: Basic dTpwdw==\r\n"));
    rig.receive(1, OK).expect("2 head 200, 2 body 2, close c1, 2 end");
    assert_eq!(rig.head.peer, None);
    rig.complete(3, without_password(SITE));
    rig.send(4, without_password(SITE)).expect("write c2");
    rig.flush(2);
    rig.receive(2, "HTTP/1.1 407 Who\r\n\r\n").expect("4 written, close c2, 4 ProxyDenied sent");
}

#[test]
fn a_tunnel_keeps_each_password_from_the_other_party() {
    let fields = [("user-agent", "me"), ("authorization", "site"), ("proxy-authorization", "x")];
    let request = through(ProxyKind::Http, "10.0.0.8", "https://a.test/p");
    let (mut rig, greeting) = greeted(with_headers(request, &fields));
    assert_eq!(
        str::from_utf8(&greeting).unwrap(),
        "CONNECT a.test:443 HTTP/1.1\r\nHost: a.test:443\r\nUser-Agent: me\r\n\
         Proxy-Authorization: Basic dTpwdw==\r\n\r\n"
    );
    rig.receive(0, "HTTP/1.0 200 Open\r\n").expect("");
    rig.receive(0, "\r\n").expect("tls c0 a.test");
    rig.input(Input::Net(NetEvent::TlsReady(rig.conns[0]))).expect("write c0");
    let text = String::from_utf8(rig.flush(0)).unwrap();
    assert!(text.starts_with("GET /p ") && text.contains("site") && !text.contains("Proxy"));
    rig.expect("1 written");
}

#[test]
fn a_refused_tunnel_says_whether_to_try_again() {
    let cases =
        [("407", "ProxyDenied"), ("403", "ProxyDenied"), ("502", "Connect"), ("x", "Connect")];
    for (status, cause) in cases {
        let (mut rig, _) = greeted(through(ProxyKind::Http, "10.0.0.8", "https://a.test/"));
        rig.receive(0, format!("HTTP/1.1 {status} No\r\n\r\n"));
        rig.expect(&format!("close c0, 1 {cause} unsent"));
    }
}

#[test]
fn socks5h_logs_in_and_passes_the_name() {
    let (mut rig, greeting) = greeted(through(ProxyKind::Socks5h, "10.0.0.8", "http://a.test/"));
    assert_eq!(greeting, [5, 2, 0, 2]);
    rig.receive(0, [5]).receive(0, [2]).expect("write c0");
    assert_eq!(rig.flush(0), b"\x01\x01u\x02pw");
    rig.receive(0, [1, 0]).expect("write c0");
    assert_eq!(rig.flush(0), b"\x05\x01\x00\x03\x06a.test\x00\x50");
    for byte in [5, 0, 0, 3, 1, b'x', 0] {
        rig.receive(0, [byte]).expect("");
    }
    rig.receive(0, [0]).expect("write c0");
    let text = String::from_utf8(rig.flush(0)).unwrap();
    assert!(text.starts_with("GET / ") && !text.contains("Proxy"));
}

#[test]
fn socks5_passes_the_address_that_we_found_and_judged() {
    let mut rig = Rig::new();
    rig.send(1, through(ProxyKind::Socks5, "proxy.test", "http://a.test/")).expect("lookup a.test");
    rig.resolve(0, "10.0.0.1 2001:db8::1 203.0.113.1").expect("lookup proxy.test");
    rig.resolve(1, "10.0.0.8").expect("connect c0 10.0.0.8:1080");
    rig.connected(0).receive(0, [5, 0]).expect("write c0, write c0");
    assert_eq!(rig.flush(0)[4..], [5, 1, 0, 1, 203, 0, 113, 1, 0, 80]);
    rig.receive(0, [5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).expect("write c0");
    rig.receive(0, OK).drain();
    assert_eq!(rig.head.peer, "203.0.113.1".parse().ok());
    rig.send(2, through(ProxyKind::Socks5, "proxy.test", "http://b.test/")).drain();
    rig.resolve(2, "10.0.0.1").expect("2 PrivateAddress unsent");
}

#[test]
fn a_socks_refusal_says_whether_to_try_again() {
    let cases: [(&[&[u8]], _); 5] = [
        (&[&[5, 0xff]], "ProxyDenied"),
        (&[&[5, 2], &[1, 1]], "ProxyDenied"),
        (&[&[5, 0], &[5, 2]], "ProxyDenied"),
        (&[&[5, 0], &[5, 5]], "Connect"),
        (&[b"HTTP/1.1 400"], "Connect"),
    ];
    for (answers, cause) in cases {
        let (mut rig, _) = greeted(through(ProxyKind::Socks5h, "10.0.0.8", SITE));
        answers.iter().for_each(|answer| _ = rig.receive(0, answer));
        assert_eq!(rig.drain().pop(), Some(format!("1 {cause} unsent")));
    }
}

#[test]
fn a_proxys_unknown_name_is_not_the_sites() {
    let mut rig = Rig::new();
    rig.send(1, through(ProxyKind::Http, "proxy.test", SITE)).expect("lookup proxy.test");
    rig.input(Input::Net(NetEvent::Resolved(rig.lookups[0], Err(LookupError::Unknown))));
    rig.expect("1 Connect unsent");
    assert_eq!(rig.detail, "no address is known for the proxy proxy.test");
}

#[test]
fn behind_a_proxy_the_guard_judges_what_the_url_shows() {
    let mut rig = Rig::new();
    let request = without_password("http://localhost/");
    rig.complete(1, Outgoing { reach: Reach::Anywhere, ..request.clone() });
    rig.send(2, request).expect("2 PrivateAddress unsent");
}

//! Lookups, the race between addresses, and the private-address guard.

use super::*;

const NAMED: &str = "http://a.test/";

#[test]
fn a_lookup_is_shared_and_its_answer_kept_for_a_while() {
    let mut rig = Rig::new();
    rig.send(1, get(NAMED)).send(2, get("https://a.test/")).expect("lookup a.test");
    rig.resolve(0, "203.0.113.1").resolve(0, "203.0.113.2");
    rig.expect("connect c0 203.0.113.1:80, connect c1 203.0.113.1:443");
    rig.send(3, get(NAMED)).expect("connect c2 203.0.113.1:80");
    (1..=3).for_each(|number| _ = rig.order(Order::Withdraw, number).drain());
    rig.expect_after(60_000, "");
    rig.send(4, get(NAMED)).expect("lookup a.test");
}

#[test]
fn a_failed_or_hung_lookup_is_made_again() {
    let mut rig = Rig::new();
    for (number, error, expected) in
        [(0, LookupError::Unknown, "0 UnknownName"), (1, LookupError::Temporary, "1 Lookup")]
    {
        rig.send(number, get(NAMED)).expect("lookup a.test");
        rig.input(Input::Net(NetEvent::Resolved(rig.lookups[number as usize], Err(error))));
        rig.expect(&format!("{expected} unsent"));
    }
    rig.send(2, get(NAMED)).expect("lookup a.test");
    rig.expect_after(10_000, "2 Timeout unsent");
    rig.send(3, get(NAMED)).expect("lookup a.test");
}

#[test]
fn a_pin_replaces_the_lookup_for_its_port_alone() {
    let pin = Pin { host: "A.test".into(), port: 80, addresses: vec![[203, 0, 113, 9].into()] };
    let mut rig = Rig::with(TransportConfig { pins: vec![pin], ..TransportConfig::default() });
    rig.send(1, get("http://a.test./")).expect("connect c0 203.0.113.9:80");
    rig.send(2, get("https://a.test/")).expect("lookup a.test");
}

#[test]
fn the_families_take_turns_and_the_winner_is_remembered() {
    let mut rig = Rig::new();
    rig.send(1, get(NAMED)).drain();
    rig.resolve(0, "2001:db8::1 2001:db8::2 203.0.113.1 203.0.113.2");
    rig.expect("connect c0 [2001:db8::1]:80");
    rig.expect_after(249, "");
    rig.expect_after(1, "connect c1 203.0.113.1:80");
    rig.closed(1, Ending::Refused).expect("close c1, connect c2 [2001:db8::2]:80");
    rig.connected(2).connected(0).expect("close c0, write c2");
    rig.expect_after(1000, "");
    rig.send(2, get(NAMED)).expect("connect c3 [2001:db8::2]:80");
}

#[test]
fn when_every_address_fails_the_name_is_looked_up_again() {
    let mut rig = Rig::new();
    rig.send(1, get(NAMED)).drain();
    rig.resolve(0, "203.0.113.1 203.0.113.2").drain();
    rig.closed(0, Ending::Refused).drain();
    rig.closed(1, Ending::Refused).expect("close c1, 1 Refused unsent");
    assert_eq!(rig.detail, "could not reach a.test on port 80: the connection was refused");
    rig.send(2, get(NAMED)).expect("lookup a.test");
}

#[test]
fn with_no_socket_to_spare_a_silent_address_makes_way() {
    let mut rig = Rig::limited(1);
    rig.send(1, get(NAMED)).drain();
    rig.resolve(0, "2001:db8::1 203.0.113.1").drain();
    rig.expect_after(3999, "");
    rig.expect_after(1, "close c0, connect c1 203.0.113.1:80");
}

#[test]
fn a_silent_address_makes_way_within_a_short_connect_timeout() {
    let (mut rig, mut request) = (Rig::limited(1), get(NAMED));
    request.timeouts.connect = Duration::from_secs(2);
    rig.send(1, request).drain();
    rig.resolve(0, "2001:db8::1 203.0.113.1").drain();
    rig.expect_after(999, "");
    rig.expect_after(1, "close c0, connect c1 203.0.113.1:80");
}

#[test]
fn a_handshake_can_be_refused_broken_or_too_slow() {
    let mut rig = Rig::new();
    for number in 0..3 {
        rig.send(number, get("https://[2001:db8::1]/")).drain();
        rig.connected(number as usize).expect(&format!("tls c{number} 2001:db8::1"));
    }
    rig.closed(0, Ending::Tls("expired".into())).expect("close c0, 0 Tls unsent");
    rig.closed(1, Ending::Abrupt).expect("close c1, 1 Connect unsent");
    rig.expect_after(10_000, "close c2, 2 Timeout unsent");
}

#[test]
fn the_guard_judges_what_the_lookup_found() {
    let mut rig = Rig::new();
    rig.send(1, public_only(get("http://10.0.0.1/"))).expect("1 PrivateAddress unsent");
    rig.send(2, public_only(get(NAMED))).send(3, get(NAMED)).drain();
    rig.resolve(0, "10.0.0.1 fd00::1").expect("2 PrivateAddress unsent, connect c0 10.0.0.1:80");
    rig.send(4, public_only(get("http://b.test/"))).drain();
    rig.resolve(1, "10.0.0.1 203.0.113.1").expect("connect c1 203.0.113.1:80");
    rig.closed(1, Ending::Refused).expect("close c1, 4 Refused unsent");
}

#[test]
fn the_guard_judges_kept_connections() {
    let mut rig = Rig::new();
    rig.complete(1, get("http://10.0.0.1/"));
    rig.send(2, public_only(get("http://10.0.0.1/"))).expect("2 PrivateAddress unsent");
    rig.send(3, get("http://10.0.0.1/")).expect("write c0");
}

#[test]
fn a_try_takes_over_the_doors_lookup_with_its_answer_or_its_time() {
    let mut rig = Rig::new();
    let locate = |name: &str| Input::Locate(name.into(), 80);
    rig.input(locate("a.test")).input(locate("b.test")).input(locate("c.test"));
    rig.expect("lookup a.test, lookup b.test, lookup c.test");
    rig.resolve(0, "203.0.113.1").expect("a.test is at Some(203.0.113.1)");
    rig.send(0, get("http://a.test/")).expect("connect c0 203.0.113.1:80");
    let unknown = NetEvent::Resolved(rig.lookups[1], Err(LookupError::Unknown));
    rig.input(Input::Net(unknown)).expect("b.test is at None");
    rig.send(1, get("http://b.test/")).expect("1 UnknownName unsent");
    rig.order(Order::Abort, 0).expect("close c0, 0 withdrawn");
    rig.expect_after(9000, "");
    rig.send(2, get("http://c.test/")).expect("");
    rig.expect_after(1000, "2 Timeout unsent");
}

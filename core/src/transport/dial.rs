//! Making a new connection: lookup, guard, a race between addresses (RFC 8305), tunnel and TLS.

use std::collections::VecDeque;
use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use url::Host;

use super::http2::Session;
use super::table::Key;
use super::tunnel::{Progress, Tunnel};
use super::{
    ConnId, Ending, Handshake, LookupError, LookupId, NetAction, NetEvent, Output, Phase,
    Transport, Try, fault, names, request,
};
use crate::{Cause, Fault, Issuers, Moment, ProxyKind, Step};

/// The head start that each address gets over the next.
const STAGGER: Duration = Duration::from_millis(250);
/// One try's share of the sockets. Past it, the oldest attempt makes way for the next address.
const MOST_RUNNERS: usize = 4;
/// How long an attempt must have gone unanswered before it makes way, or half the connect timeout if less.
const PATIENCE: Duration = Duration::from_secs(4);

pub(super) struct Race {
    /// The attempts under way, oldest first.
    pub runners: Vec<ConnId>,
    untried: VecDeque<SocketAddr>,
    last_start: Moment,
    next_start: Moment,
}

impl Race {
    /// Alternates between the two families, beginning with the resolver's first choice.
    fn new(now: Moment, addresses: &[IpAddr], port: u16) -> Self {
        let mut counts = [0_usize; 2];
        let mut ranked = Vec::with_capacity(addresses.len());
        for &address in addresses {
            let family = usize::from(address.is_ipv4() != addresses[0].is_ipv4());
            counts[family] += 1;
            ranked.push((counts[family], family, SocketAddr::new(address, port)));
        }
        ranked.sort_unstable();
        let untried = ranked.into_iter().map(|(.., address)| address).collect();
        Self { runners: Vec::new(), untried, last_start: now, next_start: now }
    }

    pub fn next_start(&self) -> Option<Moment> {
        (!self.untried.is_empty()).then_some(self.next_start)
    }
}

/// A host that a try has to find.
pub(super) struct Hop<'a> {
    pub host: Host<&'a str>,
    port: u16,
    is_proxy: bool,
}

impl fmt::Display for Hop<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.is_proxy { "the proxy " } else { "" }, self.host)
    }
}

impl Try {
    /// The site or its proxy. With `socks5://` it is first the one and then the other.
    pub(super) fn next_hop(&self) -> Hop<'_> {
        match self.request.proxy.as_deref() {
            Some(proxy) if proxy.kind != ProxyKind::Socks5 || self.site.is_some() => {
                let host = match &proxy.host {
                    Host::Domain(name) => Host::Domain(name.as_str()),
                    Host::Ipv4(address) => Host::Ipv4(*address),
                    Host::Ipv6(address) => Host::Ipv6(*address),
                };
                Hop { host, port: proxy.port, is_proxy: true }
            }
            _ => Hop {
                host: self.request.url.host().unwrap_or(Host::Domain("")),
                port: request::port(&self.request),
                is_proxy: false,
            },
        }
    }
}

impl Transport {
    pub(super) fn dial(&mut self, now: Moment, key: Key) {
        let this = &mut self.tries[key];
        this.phase = Phase::Resolving;
        self.resolving += 1;
        if this.next_hop().is_proxy && !this.request.reach.allows_name(&this.request.url) {
            return self.fail(key, out_of_reach());
        }
        self.set_alarm(key);
        self.locate(now, key);
    }

    fn locate(&mut self, now: Moment, key: Key) {
        let hop = self.tries[key].next_hop();
        match self.names.find(now, &hop.host, hop.port) {
            Ok(answer) => self.located(now, key, answer),
            Err(name) => {
                let (began, lookup) = self.names.ask(now, name, Some(key));
                self.out.extend(lookup.map(Output::Net));
                // The resolver has had the time in which the door waited for it.
                if let Some(began) = began {
                    let this = &mut self.tries[key];
                    this.clock.allow(began, this.request.timeouts.connect);
                    self.set_alarm(key);
                }
            }
        }
    }

    pub(super) fn resolved(
        &mut self,
        now: Moment,
        id: LookupId,
        answer: Result<Vec<IpAddr>, LookupError>,
    ) {
        let answer =
            answer.and_then(|all| if all.is_empty() { Err(LookupError::Unknown) } else { Ok(all) });
        let Some(lookup) = self.names.answer(now, id, &answer) else { return };
        if lookup.is_for_door {
            let first = answer.as_ref().ok().map(|addresses| addresses[0]);
            self.out.push_back(Output::Located(lookup.name, first));
        }
        for key in lookup.waiting {
            if self.tries.get_mut(key).is_some() {
                self.located(now, key, answer.clone());
            }
        }
    }

    fn located(&mut self, now: Moment, key: Key, answer: Result<Vec<IpAddr>, LookupError>) {
        let this = &mut self.tries[key];
        let hop = this.next_hop();
        let mut addresses = match answer {
            Ok(addresses) if !addresses.is_empty() => addresses,
            other => {
                let fault = not_found(&hop, other.err().unwrap_or(LookupError::Unknown));
                return self.fail(key, fault);
            }
        };
        if !hop.is_proxy {
            addresses.retain(|&address| this.request.reach.allows(address));
            if addresses.is_empty() {
                return self.fail(key, out_of_reach());
            }
            if this.request.proxy.is_some() {
                // We cannot race through a proxy, and IPv4 is what it most likely has.
                this.site = addresses.into_iter().min_by_key(IpAddr::is_ipv6);
                return self.locate(now, key);
            }
        }
        this.phase = Phase::Racing(Race::new(now, &addresses, hop.port));
        self.resolving -= 1;
        self.widen_race(now, key);
    }

    /// Starts on the next address if a socket can be had, and otherwise looks again later.
    pub(super) fn widen_race(&mut self, now: Moment, key: Key) {
        // Dead sites with many addresses must leave sockets for the first attempts of others.
        let spare = self.pool.room().saturating_sub(self.resolving);
        let (has_room, has_spare) = (spare > 0, spare > self.pool.limit() / 4);
        let Try { phase: Phase::Racing(race), request, site, .. } = &mut self.tries[key] else {
            return;
        };
        let has_socket = match race.runners.len() {
            0 => has_room,
            runners => has_spare && runners < MOST_RUNNERS,
        };
        let patience = PATIENCE.min(request.timeouts.connect / 2);
        if (has_socket || now - race.last_start >= patience)
            && let Some(address) = race.untried.pop_front()
        {
            if !has_socket {
                self.pool.close(race.runners.remove(0), &mut self.out);
            }
            let peer = if request.proxy.is_some() { *site } else { Some(address.ip()) };
            race.runners.push(self.pool.open(request, key, address, peer, &mut self.out));
            race.last_start = now;
        }
        race.next_start = now + STAGGER;
        self.set_alarm(key);
    }

    pub(super) fn advance_dial(
        &mut self,
        now: Moment,
        key: Key,
        conn: ConnId,
        event: NetEvent,
    ) -> Result<(), Fault> {
        let this = &mut self.tries[key];
        match (&mut this.phase, event) {
            (Phase::Racing(_), NetEvent::Connected(_)) => self.win_race(key, conn)?,
            (Phase::Racing(race), NetEvent::Closed(_, ending)) => {
                race.runners.retain(|&runner| runner != conn);
                let is_lost = race.runners.is_empty() && race.untried.is_empty();
                self.pool.close(conn, &mut self.out);
                if is_lost {
                    let hop = this.next_hop();
                    let is_proxy = hop.is_proxy;
                    self.names.forget(&hop.host);
                    let detail = format!("could not reach {hop} on port {}: {ending}", hop.port);
                    let cause = match ending {
                        Ending::NoRoute => Cause::NoRoute,
                        Ending::Refused if !is_proxy => Cause::Refused,
                        _ => Cause::Connect,
                    };
                    return Err(fault(cause, detail));
                }
                self.widen_race(now, key);
            }
            (Phase::Tunnelling(_, tunnel), NetEvent::Received(_, bytes)) => {
                match tunnel.receive(bytes)? {
                    Progress::Wait => {}
                    Progress::Send(bytes) => self.pool.write(conn, bytes, &mut self.out),
                    Progress::Open => self.secure(key, conn),
                }
            }
            (Phase::Handshaking(_), NetEvent::TlsReady(_)) => self.make_ready(key, conn),
            (Phase::Handshaking(_), NetEvent::Http2Ready(_)) => {
                let session = Session::new().filter(|_| this.request.http2);
                let unasked =
                    || fault(Cause::Tls, "the server chose HTTP/2, which was not offered");
                self.pool.begin_session(conn, session.ok_or_else(unasked)?);
                self.make_ready(key, conn);
            }
            (Phase::Ready(_), NetEvent::Received(_, bytes))
                if let Some(session) = self.pool.session(conn) =>
            {
                session.receive(now, bytes.clone());
                session.run();
            }
            (Phase::Handshaking(_) | Phase::Ready(_), NetEvent::Received(..)) => {
                return Err(fault(Cause::Connect, "the server spoke before it was asked"));
            }
            (_, NetEvent::Closed(_, Ending::Tls(detail))) => return Err(fault(Cause::Tls, detail)),
            (_, NetEvent::Closed(_, ref ending @ Ending::MissingIssuer(ref url))) => {
                let step = Step::MissingIssuer(url.clone(), self.pool.connections[conn.0].peer);
                self.out.push_back(Output::Step(this.id, step));
                return Err(fault(Cause::Tls, ending.to_string()));
            }
            (phase, NetEvent::Closed(_, ending)) => {
                let when = match phase {
                    Phase::Tunnelling(..) => "while the proxy was opening a tunnel",
                    // Some servers say no more than that when they share no cipher with us.
                    Phase::Handshaking(_) => {
                        "during the TLS handshake; if it always is, the server's ciphers may be too old"
                    }
                    _ => "before the request was sent",
                };
                return Err(fault(Cause::Connect, format!("{ending} {when}")));
            }
            _ => {}
        }
        Ok(())
    }

    fn win_race(&mut self, key: Key, winner: ConnId) -> Result<(), Fault> {
        let this = &mut self.tries[key];
        if let Phase::Racing(race) = std::mem::replace(&mut this.phase, Phase::Ready(winner)) {
            for loser in race.runners.into_iter().filter(|&runner| runner != winner) {
                self.pool.close(loser, &mut self.out);
            }
        }
        let connection = &self.pool.connections[winner.0];
        self.names.prefer(&this.next_hop().host, connection.address.ip());
        self.out.push_back(Output::Step(this.id, Step::Connected(connection.peer)));
        match &this.request.proxy {
            Some(proxy) if request::forwarding_proxy(&this.request).is_none() => {
                let (tunnel, greeting) = Tunnel::begin(&this.request, proxy, this.site)?;
                this.phase = Phase::Tunnelling(winner, Box::new(tunnel));
                self.pool.write(winner, greeting, &mut self.out);
            }
            _ => self.secure(key, winner),
        }
        Ok(())
    }

    /// The connection now leads to the site: start TLS if the URL calls for it.
    fn secure(&mut self, key: Key, conn: ConnId) {
        let this = &mut self.tries[key];
        if !request::is_https(&this.request) {
            return self.make_ready(key, conn);
        }
        this.phase = Phase::Handshaking(conn);
        let name = names::bare(this.request.url.host_str().unwrap_or_default());
        let handshake = Handshake {
            name: name.to_owned(),
            insecure: this.request.insecure,
            http2: this.request.http2,
            issuers: Issuers::default(),
        };
        self.out.push_back(Output::Net(NetAction::StartTls(conn, handshake)));
    }

    fn make_ready(&mut self, key: Key, conn: ConnId) {
        self.tries[key].phase = Phase::Ready(conn);
        self.ready.push_back(key);
    }
}

fn not_found(hop: &Hop<'_>, error: LookupError) -> Fault {
    let (cause, detail) = match error {
        LookupError::Unknown => (Cause::UnknownName, format!("no address is known for {hop}")),
        LookupError::Temporary => (Cause::Lookup, format!("the resolver could not look up {hop}")),
    };
    // The site may be fine, and the next proxy may reach it.
    fault(if hop.is_proxy { Cause::Connect } else { cause }, detail)
}

fn out_of_reach() -> Fault {
    fault(Cause::PrivateAddress, "a public server pointed to a private address")
}

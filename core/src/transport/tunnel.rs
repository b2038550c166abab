//! Asking a proxy for a tunnel: HTTP `CONNECT`, or SOCKS5 (RFC 1928 and 1929).

use std::net::IpAddr;

use bytes::Bytes;
use url::Host;

use super::response::HeadReader;
use super::{fault, request};
use crate::{Cause, Credentials, Fault, Outgoing, Proxy, ProxyKind};

const SOCKS5: u8 = 5;
const NO_LOGIN: u8 = 0;
const PASSWORD: u8 = 2;
const IPV4: u8 = 1;
const NAME: u8 = 3;
const IPV6: u8 = 4;

pub(super) enum Tunnel {
    Connect(HeadReader),
    Socks(Socks),
}

pub(super) enum Progress {
    Wait,
    Send(Bytes),
    Open,
}

impl Tunnel {
    /// The handshake and its first message. `site` is the address to ask for, if we looked it up.
    pub fn begin(
        request: &Outgoing,
        proxy: &Proxy,
        site: Option<IpAddr>,
    ) -> Result<(Self, Bytes), Fault> {
        if proxy.kind == ProxyKind::Http {
            let connect = request::encode_connect(request, proxy);
            return Ok((Self::Connect(HeadReader::default()), connect));
        }
        let socks = Socks {
            awaited: Awaited::Method,
            login: proxy.credentials.as_ref().map(login).transpose()?,
            command: command(request, site)?,
            answer: Vec::new(),
        };
        let greeting: &[u8] = match socks.login {
            Some(_) => &[SOCKS5, 2, NO_LOGIN, PASSWORD],
            None => &[SOCKS5, 1, NO_LOGIN],
        };
        Ok((Self::Socks(socks), Bytes::from_static(greeting)))
    }

    pub fn receive(&mut self, bytes: Bytes) -> Result<Progress, Fault> {
        match self {
            Self::Connect(reader) => read_connect_answer(reader, bytes),
            Self::Socks(socks) => socks.receive(&bytes),
        }
    }
}

fn read_connect_answer(reader: &mut HeadReader, mut bytes: Bytes) -> Result<Progress, Fault> {
    let Some(head) = reader.read(&mut bytes).map_err(|_| garbled("HTTP"))? else {
        return Ok(Progress::Wait);
    };
    match head.status.as_u16() {
        200..=299 if bytes.is_empty() => Ok(Progress::Open),
        200..=299 => Err(garbled("HTTP")),
        407 => Err(login_refused()),
        status @ (408 | 429 | 500..) => {
            Err(fault(Cause::Connect, format!("the proxy could not connect (status {status})")))
        }
        status => Err(denied(format!("the proxy refuses the tunnel (status {status})"))),
    }
}

pub(super) struct Socks {
    awaited: Awaited,
    login: Option<Bytes>,
    command: Bytes,
    answer: Vec<u8>,
}

#[derive(Clone, Copy)]
enum Awaited {
    Method,
    Login,
    Connection,
}

impl Socks {
    fn receive(&mut self, bytes: &[u8]) -> Result<Progress, Fault> {
        self.answer.extend_from_slice(bytes);
        let (next, message) = match (self.awaited, &self.answer[..], &self.login) {
            (_, [] | [_], _) => return Ok(Progress::Wait),
            (Awaited::Method, [SOCKS5, NO_LOGIN], _) | (Awaited::Login, [_, 0], _) => {
                (Awaited::Connection, self.command.clone())
            }
            (Awaited::Method, [SOCKS5, PASSWORD], Some(login)) => (Awaited::Login, login.clone()),
            (Awaited::Method, [SOCKS5, _], _) | (Awaited::Login, [_, _], _) => {
                return Err(login_refused());
            }
            (Awaited::Connection, [SOCKS5, 0, bound @ ..], _) => return read_bound_address(bound),
            (Awaited::Connection, [SOCKS5, code, ..], _) => return Err(socks_refusal(*code)),
            _ => return Err(garbled("SOCKS5")),
        };
        self.awaited = next;
        self.answer.clear();
        Ok(Progress::Send(message))
    }
}

/// A successful reply ends with a reserved byte, an address and a port, none of use to us.
fn read_bound_address(bound: &[u8]) -> Result<Progress, Fault> {
    let address = match *bound {
        [] | [_] | [_, NAME] => return Ok(Progress::Wait),
        [_, IPV4, ..] => 4,
        [_, IPV6, ..] => 16,
        [_, NAME, length, ..] => 1 + usize::from(length),
        _ => return Err(garbled("SOCKS5")),
    };
    match bound.len().cmp(&(2 + address + 2)) {
        std::cmp::Ordering::Less => Ok(Progress::Wait),
        std::cmp::Ordering::Equal => Ok(Progress::Open),
        std::cmp::Ordering::Greater => Err(garbled("SOCKS5")),
    }
}

fn login(credentials: &Credentials) -> Result<Bytes, Fault> {
    let mut message = vec![1];
    push_counted(&mut message, &credentials.user, "user name")?;
    push_counted(&mut message, &credentials.password, "password")?;
    Ok(message.into())
}

fn command(request: &Outgoing, site: Option<IpAddr>) -> Result<Bytes, Fault> {
    let mut message = vec![SOCKS5, 1, 0];
    match (site, request.url.host()) {
        (Some(IpAddr::V4(address)), _) | (None, Some(Host::Ipv4(address))) => {
            message.push(IPV4);
            message.extend(address.octets());
        }
        (Some(IpAddr::V6(address)), _) | (None, Some(Host::Ipv6(address))) => {
            message.push(IPV6);
            message.extend(address.octets());
        }
        (None, _) => {
            message.push(NAME);
            push_counted(&mut message, request.url.host_str().unwrap_or_default(), "host name")?;
        }
    }
    message.extend(request::port(request).to_be_bytes());
    Ok(message.into())
}

fn push_counted(message: &mut Vec<u8>, text: &str, what: &str) -> Result<(), Fault> {
    let too_long = |_| denied(format!("a SOCKS5 proxy takes no {what} over 255 bytes"));
    message.push(u8::try_from(text.len()).map_err(too_long)?);
    message.extend_from_slice(text.as_bytes());
    Ok(())
}

fn socks_refusal(code: u8) -> Fault {
    match code {
        2 => denied("the proxy's rules forbid this connection"),
        7 | 8 => denied("the proxy does not support this kind of connection or address"),
        3 | 4 | 6 => fault(Cause::Connect, "the proxy could not reach the site"),
        5 => fault(Cause::Connect, "the site refused the proxy's connection"),
        _ => fault(Cause::Connect, format!("the proxy could not connect (SOCKS5 reply {code})")),
    }
}

pub(super) fn login_refused() -> Fault {
    denied("the proxy wants a valid user name and password; give them in its URL")
}

fn denied(detail: impl Into<String>) -> Fault {
    fault(Cause::ProxyDenied, detail)
}

fn garbled(protocol: &str) -> Fault {
    let detail = format!("the proxy's answer is not {protocol}; check its scheme and port");
    fault(Cause::Connect, detail)
}

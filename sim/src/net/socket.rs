//! One of a fetcher's sockets.

use std::cell::RefCell;
use std::io;
use std::net::IpAddr;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use politeness::transport::{ConnId, Ending, NetEvent};
use tokio::io::{AsyncRead, ReadBuf};
use turmoil::net::TcpStream;
use url::Url;

use super::Shared;
use super::tap::Line;
use super::wire::ALERT;
use crate::Seen;
use crate::simulation::Simulation;

pub struct Socket {
    pub line: Rc<RefCell<Line>>,
    pub state: State,
    pub shaking_hands: bool,
    /// The server's address and the issuer that it names, if the handshake will fail for want of that.
    pub missing_issuer: Option<(IpAddr, Url)>,
    pub reading: bool,
}

pub enum State {
    Connecting(Pin<Box<dyn Future<Output = io::Result<TcpStream>>>>),
    Open(TcpStream),
    Ended,
}

impl Socket {
    /// A write to a broken connection is lost, and the next read tells of the break.
    pub fn write(&self, bytes: &[u8]) {
        if let State::Open(stream) = &self.state {
            _ = stream.try_write(bytes);
        }
    }

    pub fn close(self, sim: &mut Simulation) {
        let mut line = self.line.borrow_mut();
        line.end(sim, false);
        if line.exchange.is_none() {
            sim.see(Seen::Abandoned(line.id));
        }
    }

    pub fn poll(&mut self, conn: ConnId, shared: &Shared, cx: &mut Context) -> Poll<NetEvent> {
        let mut space = [0; 2048];
        let mut buffer = ReadBuf::new(&mut space);
        let read = match &mut self.state {
            State::Connecting(connecting) => {
                let connected = ready!(connecting.as_mut().poll(cx));
                let Ok((local, stream)) = connected.and_then(|s| Ok((s.local_addr()?, s))) else {
                    return self.end(conn, shared, Ending::Refused);
                };
                shared.lines.borrow_mut().insert(local, self.line.clone());
                self.state = State::Open(stream);
                self.line.borrow_mut().heard = shared.sim().now;
                return Poll::Ready(NetEvent::Connected(conn));
            }
            State::Open(stream) if self.reading => {
                ready!(Pin::new(stream).poll_read(cx, &mut buffer))
            }
            State::Open(_) | State::Ended => return Poll::Pending,
        };
        self.line.borrow_mut().heard = shared.sim().now;
        match (read, buffer.filled()) {
            (Err(_), _) => self.end(conn, shared, Ending::Reset),
            (_, []) => {
                let crash = if self.line.borrow().secure { Ending::Abrupt } else { Ending::Clean };
                let ending = self.line.borrow().ending.clone().unwrap_or(crash);
                self.end(conn, shared, ending)
            }
            (_, [ALERT]) if self.shaking_hands => {
                self.end(conn, shared, Ending::Tls("the certificate is bad".into()))
            }
            _ if let Some((server, url)) = self.missing_issuer.take() => {
                shared.sim().see(Seen::NamedIssuer(server, url.clone().into()));
                self.end(conn, shared, Ending::MissingIssuer(url.into()))
            }
            _ if std::mem::take(&mut self.shaking_hands) => {
                let is_http2 = self.line.borrow().http2.is_some();
                Poll::Ready(if is_http2 {
                    NetEvent::Http2Ready(conn)
                } else {
                    NetEvent::TlsReady(conn)
                })
            }
            (_, bytes) => {
                self.line.borrow_mut().read(&mut shared.sim(), bytes);
                Poll::Ready(NetEvent::Received(conn, Bytes::copy_from_slice(bytes)))
            }
        }
    }

    fn end(&mut self, conn: ConnId, shared: &Shared, ending: Ending) -> Poll<NetEvent> {
        self.state = State::Ended;
        self.line.borrow_mut().lose(&mut shared.sim(), &ending);
        Poll::Ready(NetEvent::Closed(conn, ending))
    }
}

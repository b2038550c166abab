//! The tap's view of a connection that speaks HTTP/2. It shares no code with the transport's library.

use std::collections::BTreeMap;
use std::io;

use flate2::read::GzDecoder;
use http::{HeaderMap, HeaderName, HeaderValue};

use crate::http2::{Frame, PREFACE};
use crate::servers::marked;
use crate::simulation::Simulation;
use crate::{Message, Seen};

#[derive(Default)]
pub struct Streams {
    /// The exchange and the request of each stream, until the server takes them.
    pub asked: BTreeMap<u32, (u64, Message)>,
    /// The server has sent something that is not HTTP/2.
    pub is_garbled: bool,
    open: BTreeMap<u32, Open>,
    decoder: httlib_hpack::Decoder<'static>,
    unread: Vec<u8>,
    has_heard: bool,
}

struct Open {
    exchange: u64,
    has_head: bool,
    body: Vec<u8>,
}

impl Open {
    /// Whether the body has shown its own end, so that a break can only take its trailers.
    fn has_end_mark(&self) -> bool {
        !self.body.is_empty()
            && io::copy(&mut GzDecoder::new(&self.body[..]), &mut io::sink()).is_ok()
    }
}

impl Streams {
    /// Returns the last exchange that `bytes` begin.
    pub fn wrote(&mut self, sim: &mut Simulation, connection: u64, bytes: &[u8]) -> Option<u64> {
        let (mut bytes, mut last) = (bytes.strip_prefix(PREFACE).unwrap_or(bytes).to_vec(), None);
        while let Some(frame) = Frame::take(&mut bytes) {
            match frame.kind {
                Frame::HEADERS => {
                    let message = self.decode(connection, frame.payload).expect("a valid head");
                    let exchange = *last.insert(sim.serial());
                    sim.see(Seen::Written(exchange, message.clone().into()));
                    self.asked.insert(frame.stream, (exchange, message));
                    self.open
                        .insert(frame.stream, Open { exchange, has_head: false, body: Vec::new() });
                }
                Frame::RST_STREAM => self.end(sim, frame.stream, false),
                Frame::GOAWAY => self.close(sim),
                _ => {}
            }
        }
        last
    }

    fn decode(&mut self, connection: u64, mut block: Vec<u8>) -> Option<Message> {
        let (mut fields, mut pseudo, mut headers) = (Vec::new(), BTreeMap::new(), HeaderMap::new());
        self.decoder.decode(&mut block, &mut fields).ok()?;
        for (name, value, _) in fields {
            match HeaderName::from_bytes(&name) {
                Ok(name) => _ = headers.append(name, HeaderValue::from_bytes(&value).ok()?),
                Err(_) => _ = pseudo.insert(name, String::from_utf8(value).ok()?),
            }
        }
        let [method, scheme, host, path] =
            [":method", ":scheme", ":authority", ":path"].map(|name| pseudo.get(name.as_bytes()));
        let url = format!("{}://{}{}", scheme?, host?, path?).parse().ok()?;
        let method = method?.parse().ok()?;
        Some(Message { request: marked(&headers), connection, method, url, headers })
    }

    pub fn read(&mut self, sim: &mut Simulation, bytes: &[u8]) {
        self.has_heard = true;
        self.unread.extend(bytes);
        while let Some(frame) = Frame::take(&mut self.unread) {
            match (frame.kind, self.open.get_mut(&frame.stream)) {
                (Frame::HEADERS, Some(open)) if !open.has_head => {
                    open.has_head = true;
                    sim.see(Seen::FirstByte(open.exchange));
                    sim.see(Seen::HeadRead(open.exchange));
                }
                (Frame::DATA, Some(open)) => open.body.extend(&frame.payload),
                (Frame::RST_STREAM, _) => self.turn_back(sim, frame.stream),
                (Frame::GOAWAY, _) => {
                    let past = self.open.range(frame.number() + 1..).map(|(stream, _)| *stream);
                    Vec::from_iter(past).into_iter().for_each(|stream| self.turn_back(sim, stream));
                }
                _ => {}
            }
            if frame.ends_stream() {
                self.end(sim, frame.stream, true);
            }
        }
    }

    /// The far side has ended the connection.
    pub fn lose(&mut self, sim: &mut Simulation) {
        self.open.values().for_each(|open| sim.see(Seen::Dropped(open.exchange)));
        if self.open.get(&1).is_some_and(|first| !first.has_head) {
            self.turn_back(sim, 1);
        }
        let whole = self.open.iter().filter(|(_, open)| open.has_end_mark());
        for stream in Vec::from_iter(whole.map(|(stream, _)| *stream)) {
            self.end(sim, stream, true);
        }
        self.close(sim);
    }

    pub fn close(&mut self, sim: &mut Simulation) {
        while let Some((&stream, _)) = self.open.first_key_value() {
            if self.is_garbled || !self.has_heard {
                self.turn_back(sim, stream);
            }
            self.end(sim, stream, false);
        }
    }

    fn turn_back(&mut self, sim: &mut Simulation, stream: u32) {
        let Some(open) = self.open.get(&stream) else { return };
        let whole = open.has_end_mark();
        if !whole {
            sim.see(Seen::TurnedBack(open.exchange));
        }
        self.end(sim, stream, whole);
    }

    fn end(&mut self, sim: &mut Simulation, stream: u32, whole: bool) {
        if let Some(Open { exchange, .. }) = self.open.remove(&stream) {
            sim.see(Seen::Ended { exchange, whole });
        }
    }
}

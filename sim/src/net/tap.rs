//! Watches the bytes of one connection, so that the trace owes nothing to the transport's word.

use std::net::SocketAddr;

use politeness::transport::Ending;

use super::wire::{Asked, Encoded, read_request};
use crate::Seen;
use crate::stage::Stage;
use crate::world::Framing;

/// What both ends of a connection know of it.
pub struct Line {
    pub id: u64,
    /// The address in the world that was dialed.
    pub address: SocketAddr,
    pub secure: bool,
    /// How the server ended it, unless it crashed.
    pub ending: Option<Ending>,
    /// The last exchange that was written.
    pub exchange: Option<u64>,
    reading: Option<Reading>,
}

/// How much of an answer has been read, and how much there is.
struct Reading {
    exchange: u64,
    read: usize,
    head_length: usize,
    length: usize,
    ends_with_close: bool,
}

impl Line {
    pub fn new(id: u64, address: SocketAddr) -> Self {
        Self { id, address, secure: false, ending: None, exchange: None, reading: None }
    }

    pub fn wrote(&mut self, stage: &mut Stage, bytes: &[u8]) {
        if let Some((Asked::Request(message), _)) = read_request(bytes, self.id, self.secure) {
            let exchange = stage.serial();
            stage.see(Seen::Written(exchange, message));
            self.exchange = Some(exchange);
            let (head_length, length) = (usize::MAX, usize::MAX);
            self.reading =
                Some(Reading { exchange, read: 0, head_length, length, ends_with_close: false });
        }
    }

    pub fn expect(&mut self, answer: &Encoded) {
        if let Some(reading) = &mut self.reading {
            (reading.head_length, reading.length) = (answer.head_length, answer.bytes.len());
            reading.ends_with_close = answer.framing == Framing::Close;
        }
    }

    pub fn read(&mut self, stage: &mut Stage, count: usize) {
        let Some(reading) = &mut self.reading else { return };
        if reading.read == 0 {
            stage.see(Seen::FirstByte(reading.exchange));
        }
        if (reading.read + 1..=reading.read + count).contains(&reading.head_length) {
            stage.see(Seen::HeadRead(reading.exchange));
        }
        reading.read += count;
        if reading.read == reading.length && !reading.ends_with_close {
            self.end(stage, true);
        }
    }

    /// Ends the exchange, if one is open. It is whole if all its bytes came, and in good order.
    pub fn end(&mut self, stage: &mut Stage, orderly: bool) {
        if let Some(Reading { exchange, read, length, .. }) = self.reading.take() {
            stage.see(Seen::Ended { exchange, whole: orderly && read == length });
        }
    }
}

//! Watches the bytes of one connection, so that the trace owes nothing to the transport's word.

use std::net::SocketAddr;
use std::time::Duration;

use politeness::transport::Ending;

use super::streams::Streams;
use super::wire::{Asked, Encoded, read_request};
use crate::Seen;
use crate::http2::Habit;
use crate::simulation::Simulation;
use crate::world::Framing;

/// What both ends of a connection know of it.
pub struct Line {
    pub id: u64,
    /// The address in the world that was dialed.
    pub address: SocketAddr,
    pub secure: bool,
    /// How its server speaks HTTP/2, if that was chosen.
    pub http2: Option<Habit>,
    pub streams: Option<Streams>,
    /// Its server has HTTP/2, which was not offered.
    pub has_fallen_back: bool,
    /// How the server ended it, unless it crashed.
    pub ending: Option<Ending>,
    /// The last exchange that was written.
    pub exchange: Option<u64>,
    /// When the sender last had news of it.
    pub heard: Duration,
    reading: Option<Reading>,
}

/// How much of an answer has been read, and how much there is.
struct Reading {
    exchange: u64,
    read: usize,
    head_length: usize,
    length: usize,
    framing: Framing,
}

impl Line {
    pub fn new(id: u64, address: SocketAddr) -> Self {
        Self {
            id,
            address,
            secure: false,
            http2: None,
            streams: None,
            has_fallen_back: false,
            ending: None,
            exchange: None,
            heard: Duration::ZERO,
            reading: None,
        }
    }

    pub fn wrote(&mut self, sim: &mut Simulation, bytes: &[u8]) {
        if self.exchange.is_none() && self.heard < sim.now {
            sim.see(Seen::Kept(self.id));
        }
        if let Some(streams) = &mut self.streams {
            self.exchange = streams.wrote(sim, self.id, bytes).or(self.exchange);
        } else if let Some((Asked::Request(message), _)) = read_request(bytes, self.id, self.secure)
        {
            let exchange = sim.serial();
            sim.see(Seen::Written(exchange, message));
            self.exchange = Some(exchange);
            let (head_length, length) = (usize::MAX, usize::MAX);
            self.reading =
                Some(Reading { exchange, read: 0, head_length, length, framing: Framing::Length });
        }
    }

    pub fn expect(&mut self, answer: &Encoded) {
        if let Some(reading) = &mut self.reading {
            (reading.head_length, reading.length) = (answer.head_length, answer.bytes.len());
            reading.framing = answer.framing;
        }
    }

    pub fn read(&mut self, sim: &mut Simulation, bytes: &[u8]) {
        if let Some(streams) = &mut self.streams {
            return streams.read(sim, bytes);
        }
        let count = bytes.len();
        let Some(reading) = &mut self.reading else { return };
        if reading.read == 0 {
            sim.see(Seen::FirstByte(reading.exchange));
        }
        if (reading.read + 1..=reading.read + count).contains(&reading.head_length) {
            sim.see(Seen::HeadRead(reading.exchange));
        }
        reading.read += count;
        if reading.read == reading.length && reading.framing != Framing::Close {
            self.end(sim, true);
        }
    }

    /// The far side has ended the connection.
    pub fn lose(&mut self, sim: &mut Simulation, ending: &Ending) {
        if let Some(streams) = &mut self.streams {
            return streams.lose(sim);
        }
        let Some(reading) = &self.reading else { return };
        sim.see(Seen::Dropped(reading.exchange));
        let whole = match (reading.framing, reading.length - reading.read) {
            (Framing::Close, 0) => *ending == Ending::Clean,
            // The last chunk ends the body; only the empty line behind it is missing.
            (Framing::Chunked, ..=2) => true,
            _ => false,
        };
        self.end(sim, whole);
    }

    /// Ends the exchanges that are open.
    pub fn end(&mut self, sim: &mut Simulation, whole: bool) {
        if let Some(streams) = &mut self.streams {
            streams.close(sim);
        } else if let Some(Reading { exchange, read, head_length, .. }) = self.reading.take() {
            if self.has_fallen_back && read < head_length {
                sim.see(Seen::TurnedBack(exchange));
            }
            sim.see(Seen::Ended { exchange, whole });
        }
    }
}

//! One request and its response on a connection that is ready.

use std::time::UNIX_EPOCH;

use bytes::Bytes;
use http::StatusCode;

use super::http2::Stream;
use super::table::Key;
use super::upload::Feed;
use super::{
    ConnId, Ending, NetEvent, Output, Part, Phase, ResponseReader, Transport, Try, fault, request,
    tunnel,
};
use crate::header::{quota, retry_after};
use crate::{Cause, Fault, Head, Moment, Outgoing, Step};

/// With more than this waiting to be decoded, the rest is left in the socket.
pub(super) const MOST_BACKLOG: usize = 128 * 1024;
/// What any step costs of a drain's bytes, so that tiny chunks use them up too.
const STEP_COST: usize = 256;

pub(super) struct Exchange {
    pub conn: ConnId,
    /// Its part of that connection, if that speaks HTTP/2.
    pub stream: Option<Box<Stream>>,
    pub reader: ResponseReader,
    /// The size of the request.
    pub length: usize,
    pub feed: Feed,
    pub reported: Reported,
    pub reused: bool,
    pub closes: bool,
    /// Whether the try is in the `readable` queue.
    pub listed: bool,
    /// The door has just heard of its decoder, and not paused it.
    pub may_decode: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reported {
    Nothing,
    Written,
    FirstByte,
    Head,
}

impl Exchange {
    pub fn new(request: &Outgoing, conn: ConnId, reused: bool, closes: bool) -> Self {
        Self {
            conn,
            stream: None,
            reader: ResponseReader::new(&request.method, request.wire).at(request.url.clone()),
            length: 0,
            feed: Feed::of(request),
            reported: Reported::Nothing,
            reused,
            closes,
            listed: false,
            may_decode: false,
        }
    }

    /// Notes that `step` is reached, and says whether that is news.
    pub fn reach(&mut self, step: Reported) -> bool {
        let is_news = self.reported < step;
        self.reported = self.reported.max(step);
        is_news
    }

    /// The fault of a connection that ended without a byte of an answer.
    fn unanswered(&self, ending: Ending) -> Fault {
        let cause = match ending {
            _ if self.reused => Cause::Stale,
            // In TLS 1.3 a server's objection can come after our side of the handshake is done.
            Ending::Tls(detail) => return fault(Cause::Tls, detail),
            _ => Cause::Connect,
        };
        fault(cause, format!("{ending} before any answer"))
    }

    /// The final head, once it is whole.
    fn read_head(&mut self) -> Result<Option<Head>, Fault> {
        match self.reader.read_head() {
            other if self.stream.is_some() => other,
            Ok(Some(head)) if self.reused && is_farewell(&head) => {
                Err(fault(Cause::Stale, "the server had given up the kept connection"))
            }
            Err(_) if self.reused && !self.reader.has_begun() => {
                Err(fault(Cause::Stale, "stray bytes came on the kept connection"))
            }
            other => other,
        }
    }
}

/// Whether a server may have sent `head` as it timed an idle connection out. One that asks for a wait
/// is an answer, which the door must hear. How long the wait is does not matter here, so any date will do.
fn is_farewell(head: &Head) -> bool {
    head.status == StatusCode::REQUEST_TIMEOUT
        && retry_after::wait(&head.headers, UNIX_EPOCH).is_none()
        && quota::read(&head.headers, UNIX_EPOCH).is_none_or(|quota| quota.remaining > 0)
}

impl Transport {
    /// The only way for a request to be written.
    pub(super) fn write(&mut self, now: Moment, key: Key, conn: ConnId, reused: bool) {
        if self.pool.connections[conn.0].session.is_some() {
            return self.open_stream(now, key, conn, reused);
        }
        let this = &mut self.tries[key];
        let Some(permit) = this.permit.take() else { return };
        permit.spend();
        let request::Encoded { first, rest, closes } = request::encode(&this.request);
        let length = first.len() + rest.as_ref().map_or(0, |rest| rest.len());
        let exchange = Exchange::new(&this.request, conn, reused, closes);
        this.phase = Phase::Exchanging(Exchange { length, ..exchange });
        this.clock.allow(now, this.request.timeouts.stall);
        self.pool.write(conn, first, &mut self.out);
        if let Some(rest) = rest {
            self.pool.write(conn, rest, &mut self.out);
        }
        self.set_alarm(key);
    }

    pub(super) fn write_piece(&mut self, now: Moment, key: Key, piece: Bytes) {
        let Try { request, clock, phase: Phase::Exchanging(exchange), .. } = &mut self.tries[key]
        else {
            return;
        };
        if !exchange.feed.takes(&piece) {
            return;
        }
        let conn = exchange.conn;
        clock.allow(now, request.timeouts.stall);
        if exchange.stream.is_some() {
            self.send_piece(now, key, conn, piece);
        } else {
            for bytes in request::encode_piece(request, piece) {
                self.pool.write(conn, bytes, &mut self.out);
            }
        }
        self.set_alarm(key);
    }

    /// Takes in an event of an HTTP/1.1 connection.
    pub(super) fn advance_exchange(
        &mut self,
        now: Moment,
        key: Key,
        event: NetEvent,
    ) -> Result<(), Fault> {
        let Try { id, request, clock, phase: Phase::Exchanging(exchange), .. } =
            &mut self.tries[key]
        else {
            return Ok(());
        };
        let connection = &self.pool.connections[exchange.conn.0];
        let mut report = |step| self.out.push_back(Output::Step(*id, step));
        match event {
            NetEvent::Wrote(..) => {
                if connection.unsent < exchange.length && exchange.reach(Reported::Written) {
                    report(Step::Written);
                }
                if exchange.feed.asks(connection.unsent) {
                    report(Step::Hungry);
                }
                clock.allow(now, exchange.feed.patience(connection.unsent, &request.timeouts));
                return Ok(());
            }
            NetEvent::Received(_, bytes) => exchange.reader.push(bytes),
            NetEvent::Closed(_, ending) if exchange.reader.has_begun() => {
                exchange.reader.close(ending);
            }
            NetEvent::Closed(_, ending) => return Err(exchange.unanswered(ending)),
            _ => return Ok(()),
        }
        clock.allow(now, request.timeouts.stall);
        self.report_head(key)?;
        self.regulate(key);
        Ok(())
    }

    /// Reports as much of a response as has come, up to its head.
    pub(super) fn report_head(&mut self, key: Key) -> Result<(), Fault> {
        let Try { id, request, has_fallen_back, phase: Phase::Exchanging(exchange), .. } =
            &mut self.tries[key]
        else {
            return Ok(());
        };
        let mut report = |step| self.out.push_back(Output::Step(*id, step));
        if exchange.reported < Reported::Head {
            let head = exchange.read_head()?;
            if exchange.reader.has_begun() && exchange.reach(Reported::Written) {
                report(Step::Written);
            }
            if let Some(head) = head {
                if head.status == StatusCode::PROXY_AUTHENTICATION_REQUIRED
                    && request::forwarding_proxy(request).is_some()
                {
                    return Err(tunnel::login_refused());
                }
                if *has_fallen_back {
                    self.versions.http1_answered(&request.url, head.status)?;
                }
                exchange.reach(Reported::Head);
                let peer = self.pool.connections[exchange.conn.0].peer;
                report(Step::Head(Head { peer, ..head }));
            } else if exchange.reader.has_begun() && exchange.reach(Reported::FirstByte) {
                report(Step::FirstByte);
            }
        }
        Ok(())
    }

    /// Lines a try up to have its body read, and stops or resumes its socket as need be.
    pub(super) fn regulate(&mut self, key: Key) {
        let Try { clock, phase: Phase::Exchanging(exchange), .. } = &mut self.tries[key] else {
            return;
        };
        // A head is read even while paused: it may be a 429.
        if exchange.reported < Reported::Head {
            return;
        }
        if !clock.is_paused() && !std::mem::replace(&mut exchange.listed, true) {
            self.readable.push_back(key);
        }
        let conn = exchange.conn;
        if exchange.stream.is_some() {
            self.regulate_session(conn);
        } else if clock.is_paused() || exchange.reader.backlog() > MOST_BACKLOG {
            self.pool.set_stopped(conn, true, &mut self.out);
        }
    }

    /// Takes one bounded step through a body, then goes to the back of the line.
    pub(super) fn read_body(&mut self, now: Moment, key: Key) {
        let Some(Try { id, request, clock, phase: Phase::Exchanging(exchange), .. }) =
            self.tries.get_mut(key)
        else {
            return;
        };
        exchange.listed = false;
        let may_decode = std::mem::take(&mut exchange.may_decode);
        if clock.is_paused() {
            return;
        }
        // One step can fill a whole window, so the door is asked before each and hears after it.
        if let Some(size) = exchange.reader.decoder_size().filter(|_| !may_decode) {
            self.out.push_back(Output::Step(*id, Step::Decoder(size)));
            (exchange.may_decode, exchange.listed) = (true, true);
            return self.readable.push_front(key);
        }
        let conn = exchange.conn;
        let (size, step) = match exchange.reader.read(&mut self.scratch) {
            Ok(Part::Body(bytes)) => (bytes.len(), Some(Step::Body(bytes))),
            Ok(Part::Wire(bytes)) => (0, Some(Step::Wire(bytes))),
            Ok(Part::Busy(work)) => (work, None),
            // Only its own end frees a stream, whatever length it has announced.
            Ok(Part::Hungry | Part::End)
                if exchange.stream.as_ref().is_some_and(|it| it.is_open()) =>
            {
                return self.draw_on_stream(now, key);
            }
            Ok(Part::End) if exchange.stream.is_some() => return self.end_stream(now, key, conn),
            Ok(Part::Head(_) | Part::Hungry) => {
                return self.pool.set_stopped(conn, false, &mut self.out);
            }
            Ok(Part::End) => {
                // An early answer leaves the rest of the upload in the next request's way.
                let all_sent =
                    self.pool.connections[conn.0].unsent == 0 && exchange.feed == Feed::Ended;
                if !all_sent || exchange.closes || !exchange.reader.leaves_connection_usable() {
                    return self.abandon(key, Step::End);
                }
                self.pool.keep(now, conn, exchange.reader.idle_hint(), &mut self.out);
                return self.finish(key, Step::End);
            }
            Err(fault) => return self.fail(key, fault),
        };
        let steps = exchange.reader.decoder_size().map(Step::Decoder).into_iter().chain(step);
        self.out.extend(steps.map(|step| Output::Step(*id, step)));
        self.drain_left = self.drain_left.saturating_sub(size + STEP_COST);
        // Time spent on our own backlog is not the server's stall.
        clock.allow(now, request.timeouts.stall);
        exchange.listed = true;
        self.readable.push_back(key);
    }
}

//! What a scripted site says.

use std::io::{self, Write};
use std::thread::sleep;
use std::time::Duration;

/// A well-formed response.
#[derive(Clone, Debug)]
pub struct Reply {
    status: u16,
    headers: Vec<(String, String)>,
    body: Vec<u8>,
}

/// A 200 with this body.
pub fn ok(body: impl Into<Vec<u8>>) -> Reply {
    status(200).body(body)
}

/// A response with this status and no body.
pub fn status(status: u16) -> Reply {
    Reply { status, headers: Vec::new(), body: Vec::new() }
}

/// A 302 to `target`.
pub fn redirect(target: impl ToString) -> Reply {
    status(302).header("location", target)
}

impl Reply {
    /// Adds a header. Without a `content-type`, the body is `text/html`.
    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.push((name.into(), value.to_string()));
        self
    }

    /// Sets the body.
    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..self }
    }

    /// All but the last `missing` bytes; the connection stays open.
    pub fn short_by(self, missing: usize) -> Answer {
        let bytes = self.bytes();
        Answer::raw(&bytes[..bytes.len() - missing])
    }

    /// This reply, `seconds` after the request.
    pub fn after(self, seconds: f64) -> Answer {
        Answer::default().wait(seconds).send(self.bytes())
    }

    fn bytes(&self) -> Vec<u8> {
        let mut head =
            format!("HTTP/1.1 {} Scripted\r\ncontent-length: {}\r\n", self.status, self.body.len());
        if self.headers.iter().all(|(name, _)| name != "content-type") {
            head += "content-type: text/html\r\n";
        }
        head.extend(self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
        [head.as_bytes(), b"\r\n", &self.body].concat()
    }
}

/// Bytes and waits in any order, well-formed or not. The default says nothing.
#[derive(Clone, Debug, Default)]
pub struct Answer {
    steps: Vec<Step>,
    hangs_up: bool,
}

#[derive(Clone, Debug)]
enum Step {
    Send(Vec<u8>),
    Wait(Duration),
}

impl Answer {
    /// Exactly these bytes.
    pub fn raw(bytes: impl Into<Vec<u8>>) -> Self {
        Self::default().send(bytes)
    }

    /// Then these bytes.
    pub fn send(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.steps.push(Step::Send(bytes.into()));
        self
    }

    /// Then silence.
    pub fn wait(mut self, seconds: f64) -> Self {
        self.steps.push(Step::Wait(Duration::from_secs_f64(seconds)));
        self
    }

    /// Then the connection is closed.
    pub fn hang_up(self) -> Self {
        Self { hangs_up: true, ..self }
    }

    /// Returns whether the connection stays open.
    pub(crate) fn play(&self, peer: &mut impl Write) -> io::Result<bool> {
        for step in &self.steps {
            match step {
                Step::Send(bytes) => peer.write_all(bytes).and_then(|()| peer.flush())?,
                Step::Wait(time) => sleep(*time),
            }
        }
        Ok(!self.hangs_up)
    }
}

impl From<Reply> for Answer {
    fn from(reply: Reply) -> Self {
        Self::raw(reply.bytes())
    }
}

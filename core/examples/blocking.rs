//! The door over blocking `std::net` sockets: one request at a time, plain HTTP only.
//!
//! `cargo run -p politeness-examples --example blocking -- "name (contact)" URL...`

use std::error::Error;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::{Instant, SystemTime};

use politeness::transport::{Ending, Part, ResponseReader};
use politeness::url::Position;
use politeness::*;

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let config = Config::new(&arguments.next().unwrap_or_default())?;
    fetch(config, arguments, io::stdout())
}

/// Fetches `urls`, and writes a line for each.
pub fn fetch(
    config: Config,
    urls: impl IntoIterator<Item = String>,
    mut out: impl Write,
) -> Result<(), Box<dyn Error>> {
    let (wall, start) = (SystemTime::now(), Instant::now());
    let now = || Now::since(wall, start.elapsed());
    let mut door = Politeness::new(config, RandomState::new().hash_one(0));
    for (id, url) in (0..).zip(urls) {
        door.handle(now(), Event::Wanted(RequestId(id), Request::get(&url)?))?;
    }
    loop {
        match door.poll(now()) {
            Action::Send(permit, request) => {
                let id = permit.spend();
                let mut report = |step| door.handle(now(), Event::Step(id, step));
                if let Err(fault) = exchange(&request, &mut report) {
                    report(Step::Failed(fault))?;
                }
            }
            Action::Report(_, Report::Finished(_, outcome)) => match outcome.result {
                Ok(response) => writeln!(out, "{}: {} bytes", outcome.url, response.length)?,
                Err(failure) => writeln!(out, "{}: {failure}", outcome.url)?,
            },
            Action::Log(record) => eprintln!("{record}"),
            Action::Sleep { until: Some(until), .. } => std::thread::sleep(until - now().mono),
            Action::Sleep { until: None, .. } => return Ok(()),
            // No try is in flight here to give orders about, and the cache is off.
            _ => {}
        }
    }
}

/// Sends one request on a new connection, and reports each step of its answer.
fn exchange(
    request: &Outgoing,
    mut report: impl FnMut(Step) -> Result<(), Misuse>,
) -> Result<(), Fault> {
    let mut report = |step| report(step).expect("the steps are in order");
    let mut socket = connect(request)?;
    let broken = |error| fault(Cause::Cut, error, true);
    socket.set_read_timeout(Some(request.timeouts.stall)).map_err(broken)?;
    socket.write_all(&head(request)).map_err(broken)?;
    report(Step::Written);
    let (mut reader, mut buffer) = (ResponseReader::new(&request.method, false), [0; 16 * 1024]);
    loop {
        match reader.read(&mut buffer)? {
            Part::Hungry => match socket.read(&mut buffer).map_err(broken)? {
                0 => reader.close(Ending::Clean),
                length => reader.push(buffer[..length].to_vec().into()),
            },
            Part::Head(head) => {
                report(Step::Head(Head { peer: socket.peer_addr().ok().map(|a| a.ip()), ..head }));
            }
            Part::Body(bytes) => report(Step::Body(bytes)),
            Part::End => break report(Step::End),
            Part::Wire(_) | Part::Busy(_) => {}
        }
    }
    Ok(())
}

fn connect(request: &Outgoing) -> Result<TcpStream, Fault> {
    if request.url.scheme() != "http" {
        return Err(fault(Cause::Tls, "this example speaks no TLS", false));
    }
    let addresses =
        request.url.socket_addrs(|| None).map_err(|e| fault(Cause::Lookup, e, false))?;
    let address = addresses.iter().find(|address| request.reach.allows(address.ip()));
    let address = address.ok_or(fault(Cause::PrivateAddress, "a private address", false))?;
    TcpStream::connect_timeout(address, request.timeouts.connect)
        .map_err(|error| fault(Cause::Connect, error, false))
}

fn head(request: &Outgoing) -> Vec<u8> {
    let target = &request.url[Position::BeforePath..];
    let host = &request.url[Position::BeforeHost..Position::AfterPort];
    let mut head = format!("GET {target} HTTP/1.1\r\nhost: {host}\r\n").into_bytes();
    for (name, value) in request.headers.iter() {
        head.extend([name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"].concat());
    }
    [&head[..], b"connection: close\r\n\r\n"].concat()
}

fn fault(cause: Cause, detail: impl ToString, sent: bool) -> Fault {
    Fault { cause, detail: detail.to_string(), sent }
}

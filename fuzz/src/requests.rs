//! The proxy's parser of requests.

use bytes::Bytes;
use http::HeaderMap;
use politeness::proxy_server::{Action, Connection, ProxyServer};
use politeness::{Event, Now, Politeness, RequestId};

/// `Proxy-Authorization` in the seeds has this.
const PASSWORD: &str = "word";
const PAGE: &str = "page";

#[derive(Debug, Default, PartialEq)]
struct Passage {
    /// What reached the site: each request's line, headers and body.
    sent: Vec<(String, HeaderMap, Vec<u8>)>,
    /// The status of each answer that the program got.
    answers: Vec<Bytes>,
}

/// A program's bytes give the same requests and answers whole as in pieces, and no request has the
/// password or another's name. The first byte chooses the size of the pieces, and whether bodies are
/// held. Returns whether a request reached the site.
pub fn requests(data: &[u8]) -> bool {
    let Some((&choice, bytes)) = data.split_first() else { return false };
    // A long head is judged only at the ends of its lines.
    let bytes = &[bytes, b"\n"].concat();
    let is_held = choice & 16 == 0;
    let whole = pass(bytes, bytes.len().max(1), is_held);
    let split = pass(bytes, 1 + usize::from(choice & 15), is_held);
    assert_eq!(whole, split);
    for (_, headers, _) in &whole.sent {
        assert_eq!(headers["user-agent"], crate::USER_AGENT);
        let own = ["proxy-authorization", "transfer-encoding", "content-length", "upgrade"];
        assert!(!own.iter().any(|name| headers.contains_key(*name)));
    }
    !whole.sent.is_empty()
}

fn pass(bytes: &[u8], piece: usize, is_held: bool) -> Passage {
    let mut config = crate::config();
    (config.defaults.robots, config.defaults.pause) = (Some(false), Some(Default::default()));
    let now = Now::since(crate::start(), Default::default());
    let mut server = ProxyServer::new(&config, 3128, PASSWORD).unwrap();
    server.most_held = if is_held { usize::MAX } else { 0 };
    let mut connection = Connection::new(&server, now, 0);
    let mut door = Politeness::new(config, 0);
    let (mut passage, mut pieces) = (Passage::default(), bytes.chunks(piece));
    let (mut id, mut flying) = (RequestId(0), None);
    loop {
        let mut tell = |event| door.handle(now, event).unwrap();
        match connection.poll(&server, now) {
            Some(Action::Fetch(request)) => {
                id.0 += 1;
                tell(Event::Wanted(id, *request));
            }
            Some(Action::Upload(piece)) => tell(Event::Upload(id, piece)),
            Some(Action::Cancel) => tell(Event::Cancel(id)),
            Some(Action::Write(head)) if head.starts_with(b"HTTP/1.1 ") => {
                // A body that is found malformed at once is never asked for.
                passage.answers.extend(Some(head.slice(9..12)).filter(|status| status != "100"));
            }
            // What the handshake has taken depends on the pieces.
            Some(Action::StartTls { .. } | Action::Shutdown) => return passage,
            Some(_) => {}
            None => {
                let is_whole = match door.poll(now) {
                    politeness::Action::Send(permit, request) => {
                        let line = format!("{} {}", request.method, request.url);
                        let sent =
                            (line, HeaderMap::clone(&request.headers), request.body.to_vec());
                        flying = Some((permit.spend(), sent));
                        request.upload.is_none()
                    }
                    politeness::Action::Upload(_, piece) => {
                        flying.as_mut().unwrap().1.2.extend_from_slice(&piece);
                        piece.is_empty()
                    }
                    politeness::Action::Report(_, report) => {
                        connection.hear(&mut server, now, report);
                        continue;
                    }
                    politeness::Action::Sleep { .. } => {
                        let Some(piece) = pieces.next() else { return passage };
                        connection.receive(now, piece);
                        continue;
                    }
                    _ => continue,
                };
                let event = match flying.take_if(|_| is_whole) {
                    Some((permit, sent)) => {
                        passage.sent.push(sent);
                        Event::Response(permit, http::Response::new(PAGE.into()))
                    }
                    None => Event::Step(flying.as_ref().unwrap().0, politeness::Step::Hungry),
                };
                door.handle(now, event).unwrap();
            }
        }
    }
}

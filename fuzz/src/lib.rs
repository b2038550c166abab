//! The bodies of the fuzz targets. Each takes any bytes, and panics only if it has found a fault.
//!
//! `cargo test` runs each briefly, on the files in `seeds/` and on seeded changes to them. To fuzz
//! one with cargo-fuzz:
//!
//! ```text
//! mkdir -p fuzz/corpus/robots fuzz/seeds/robots
//! RUSTC_BOOTSTRAP=1 cargo fuzz run --sanitizer none --features libfuzzer robots \
//!     fuzz/corpus/robots fuzz/seeds/robots -- -max_total_time=180
//! ```
//!
//! An input that found a fault goes into `seeds/`, or becomes a test of its own.

mod choices;
mod documents;
mod events;
mod headers;
mod http2;
mod requests;
mod response;
mod robots;

pub use documents::documents;
pub use events::{Reached, events};
pub use headers::headers;
pub use http2::http2;
pub use requests::requests;
pub use response::response;
pub use robots::robots;

const USER_AGENT: &str = "fuzzer/1 (me@example.org)";

fn config() -> politeness::Config {
    politeness::Config::new(USER_AGENT).unwrap()
}

/// What the wall clock shows at first.
fn start() -> std::time::SystemTime {
    std::time::UNIX_EPOCH + std::time::Duration::from_secs(1_800_000_000)
}

/// Splits off the first line.
fn first_line(data: &[u8]) -> (&[u8], &[u8]) {
    let mut parts = data.splitn(2, |&byte| byte == b'\n');
    (parts.next().unwrap_or_default(), parts.next().unwrap_or_default())
}

/// Reads `name: value` lines up to a blank one, passing over the malformed, and returns the rest.
fn header_lines(mut data: &[u8]) -> (http::HeaderMap, &[u8]) {
    let mut headers = http::HeaderMap::new();
    while let (line @ [_, ..], rest) = first_line(data) {
        data = rest;
        let mut parts = line.splitn(2, |&byte| byte == b':').map(<[u8]>::trim_ascii);
        let name = parts.next().and_then(|name| http::HeaderName::from_bytes(name).ok());
        let value = parts.next().and_then(|value| http::HeaderValue::from_bytes(value).ok());
        headers.extend(name.zip(value));
    }
    (headers, first_line(data).1)
}

//! A polite blocking HTTP client on mio and rustls.

pub mod backlog;
pub mod cache;
pub mod cookies;
pub mod download;
#[allow(dead_code, unused_imports)]
mod net;
pub mod netrc;

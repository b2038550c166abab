//! A polite blocking HTTP client on mio and rustls.

#[allow(dead_code, unused_imports)]
mod net;
pub mod backlog;
pub mod download;

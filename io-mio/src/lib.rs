//! A polite blocking HTTP client on mio and rustls.

//! How many sockets the open-file limit leaves room for.

use super::resolver;
use crate::os::allow_files;

/// More would strain the system's ports and gain little.
const MOST_CONNECTIONS: usize = 8192;
/// For stores, the files of hooks, and the sockets of lookups.
const RESERVE: usize = 64 + 2 * resolver::MOST_THREADS;

/// The most connections to keep open, given that each of the requests `in_flight` may also be
/// writing to a file. Raises the process's soft limit first, if that helps.
pub(crate) fn usable_connections(in_flight: usize) -> usize {
    let in_flight = in_flight.min(MOST_CONNECTIONS);
    let files = allow_files(MOST_CONNECTIONS + in_flight + RESERVE);
    let room = files - RESERVE.min(files / 2);
    (room - in_flight.min(room.div_ceil(2))).clamp(1, MOST_CONNECTIONS)
}

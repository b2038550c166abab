//! All that the command needs from Unix in particular.

mod shell;
mod signals;
mod terminal;

use std::fs::File;
use std::io;
use std::os::fd::AsFd;

pub use shell::run_shell;
pub use signals::{catch_signals, interrupted, on_interrupt};
pub use terminal::Terminal;

/// Standard output without the standard library's search for line ends.
pub fn standard_output() -> io::Result<File> {
    Ok(io::stdout().as_fd().try_clone_to_owned()?.into())
}

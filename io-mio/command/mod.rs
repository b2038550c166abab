//! The `polite` command, for its binary and for the Python package.
//!
//! [`options`] makes one configuration of flags, variables and the config file; [`setup`] makes a
//! client of that; [`run`] takes the work of one of the [`commands`] through it.

mod advice;
mod commands;
mod console;
mod exit;
mod input;
mod os;
mod plan;
mod progress;
mod proxy;
mod report;
mod run;
mod secrets;
mod setup;
mod tour;

use std::ffi::OsString;

use crate::formats::{list, options};

/// Runs the command with these `arguments`, and gives its exit code. `program` is the words that
/// start it again. It takes over the process's signals, and may end the process.
pub fn main(program: &[OsString], arguments: &[OsString]) -> u8 {
    let exit = commands::dispatch(program, arguments).unwrap_or_else(|fatal| fatal.report() as u8);
    os::end_commands();
    exit
}

//! The `polite` command.

#[allow(dead_code, unused_imports)]
mod list;

fn main() {}

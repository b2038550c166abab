//! The `polite` command.

fn main() {}

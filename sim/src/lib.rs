//! The core under simulated faults, and a checker for each promise.

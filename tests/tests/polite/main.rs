//! The real binary against servers on loopback. Each module is named for a behaviour.

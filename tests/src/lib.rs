//! Scripted sites on loopback, and a way to run `polite` against them.

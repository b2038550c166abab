//! Has the tests compile and run the code in the manual.
#![doc = include_str!("../../docs/embedding.md")]

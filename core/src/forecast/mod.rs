//! How long work will take.

mod estimate;

pub use estimate::{Estimate, Straggler};

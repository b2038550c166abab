//! From responses to further requests.

mod read;

pub use read::{MAX_LISTED, MAX_LISTING_SIZE, Page, Role, Signals, Warning};

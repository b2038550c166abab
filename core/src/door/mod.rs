//! Policy for whole requests.

mod permit;

pub use permit::{Permit, PermitId};

//! The proof that a request's turn has come.

/// The right to write one request, once. Only the gate makes one, and it cannot be cloned.
#[derive(Debug)]
#[must_use = "the site stays blocked until the try's end is reported"]
pub struct Permit(PermitId);

/// Names a [`Permit`] and its try in events. Never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PermitId(pub(super) u64);

impl Permit {
    pub(super) fn new(id: PermitId) -> Self {
        Self(id)
    }

    #[cfg(test)]
    pub(crate) fn for_test(number: u64) -> Self {
        Self(PermitId(number))
    }

    /// The name to report this try's steps under.
    pub fn id(&self) -> PermitId {
        self.0
    }

    /// Uses the permit up. Call this where the request is written.
    pub fn spend(self) -> PermitId {
        self.0
    }
}

//! Pace, under a limiter of the caller's own: each request has a slot from it, and gives that back.

use std::collections::BTreeMap;

use super::{At, Findings, Index};
use crate::Seen;
use crate::trace::host;

#[derive(Default)]
struct Slots {
    last_taken: Option<At>,
    held: usize,
    /// How many of those may still carry a request.
    unspent: usize,
}

pub fn check(index: &Index, findings: &mut Findings) {
    let Some(limit) = index.terms.limiter else { return };
    let mut sites = BTreeMap::<&str, Slots>::new();
    for (at, seen) in index.events() {
        match seen {
            Seen::Taken(site) => {
                let slots = sites.entry(site).or_default();
                let early = slots.last_taken.is_some_and(|last| at.time < last.time + limit.gap);
                if early || slots.held >= limit.slots {
                    findings.add(at, format!("{site} took a slot against {limit:?}"));
                }
                slots.last_taken = Some(at);
                slots.held += 1;
                slots.unspent += 1;
            }
            Seen::Released(site) => {
                let slots = sites.entry(site).or_default();
                if slots.held == 0 {
                    findings.add(at, format!("{site} gave back a slot that it did not hold"));
                }
                slots.held = slots.held.saturating_sub(1);
                slots.unspent = slots.unspent.min(slots.held);
            }
            Seen::Written(id, message) => {
                let slots = sites.entry(index.terms.site(host(&message.url))).or_default();
                if slots.unspent == 0 {
                    findings.add(at, format!("x{id} was written without a slot of the limiter"));
                }
                slots.unspent = slots.unspent.saturating_sub(1);
            }
            _ => {}
        }
    }
    for (site, slots) in sites.iter().filter(|(_, slots)| slots.held > 0) {
        findings.add(slots.last_taken.unwrap_or_default(), format!("{site} kept a slot for ever"));
    }
}

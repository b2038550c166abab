//! What the sites have shown lately, in bounded memory.

use super::gist::mix;
use crate::hash::{Map, map};

/// The prints in one table. With a load of 7/8, they fit 2^19 buckets.
const GENERATION: usize = 450_000;

/// What becomes of the prints of a page.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Claim {
    Whole,
    /// The page is `noindex`, so they stay new for any page that is not.
    Weak,
    /// They are left for the page that it copies.
    None,
}

/// A print on a site, in 48 bits: one new print in 200 million is taken for a known one.
type Short = (u16, u16, u16);

fn short(site: u64, print: u64) -> Short {
    let print = mix(site, print);
    (print as u16, (print >> 16) as u16, (print >> 32) as u16)
}

/// The latest prints of all sites, newest generation first. One that keeps coming is never forgotten.
pub(super) struct Prints([Map<Short, ()>; 3]);

impl Prints {
    pub fn new(seed: u64) -> Self {
        Self(std::array::from_fn(|_| map(seed)))
    }

    /// Whether `print` is new to a page of `site` that has this `claim` to it.
    pub fn claim(&mut self, site: u64, print: u64, claim: Claim) -> bool {
        if claim == Claim::Whole {
            return self.is_new(site, print);
        }
        let whole = short(site, print);
        let is_unclaimed = !self.0.iter().any(|table| table.contains_key(&whole));
        is_unclaimed && (claim == Claim::None || self.is_new(!site, print))
    }

    /// Whether `print` is new on `site`. It is not afterwards.
    pub fn is_new(&mut self, site: u64, print: u64) -> bool {
        if self.0[0].len() >= GENERATION {
            self.0.rotate_right(1);
            self.0[0].clear();
            self.0[0].reserve(GENERATION);
        }
        let (print, [new, older @ ..]) = (short(site, print), &mut self.0);
        new.insert(print, ()).is_none() && !older.iter().any(|table| table.contains_key(&print))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_print_is_known_for_two_whole_generations_and_then_forgotten() {
        let mut prints = Prints::new(1);
        let odd = |n: usize| n as u64 * 2 + 1;
        assert!((0..=3 * GENERATION).all(|n| prints.is_new(7, odd(n))));
        assert!(!prints.claim(7, odd(GENERATION), Claim::None));
        assert!(prints.claim(7, odd(GENERATION - 1), Claim::None));
    }
}

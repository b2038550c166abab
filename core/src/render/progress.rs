//! When a page is ready, and when it has had too much time or too many requests.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::Moment;

/// The most requests that one page may make.
pub const MAX_REQUESTS: usize = 500;
/// The most times that a page may send its tab elsewhere, redirects included.
pub const MAX_NAVIGATIONS: usize = 10;
/// A page that makes the same request more often than this is polling.
const MAX_REPEATS: usize = 3;
/// The time for the browser to open a tab, which is not the page's doing.
const OPENING: Duration = Duration::from_secs(60);
/// The time between two looks, which keeps one that fails at once from spinning.
const BETWEEN_LOOKS: Duration = Duration::from_millis(100);

/// What a tab is to do now.
#[derive(Debug, PartialEq, Eq)]
pub enum Next {
    /// Have the page say whether it is ready, and call [`Progress::looked`].
    Look,
    /// Nothing, until an event or this moment.
    Wait(Option<Moment>),
    /// Give the page up.
    TimedOut,
}

/// The answer to a page that wants a request made.
#[derive(Debug, PartialEq, Eq)]
pub enum Admission {
    /// Make it.
    Granted,
    /// The page has had the same answered often enough.
    Polling,
    /// It is past [`MAX_REQUESTS`].
    TooManyRequests,
    /// It is past [`MAX_NAVIGATIONS`].
    TooManyNavigations,
}

/// How far a page in a tab has got.
#[derive(Debug)]
pub struct Progress {
    /// A selector decides, whatever is pending.
    by_selector: bool,
    /// The time that was left at `since`. It runs down only while nothing is pending.
    left: Duration,
    since: Moment,
    pending: usize,
    shown: bool,
    loading: bool,
    /// During a look, whether the page has done nothing since it began.
    undisturbed: Option<bool>,
    next_look: Moment,
    requests: usize,
    navigations: usize,
    repeats: BTreeMap<u64, usize>,
}

impl Progress {
    /// For a tab that is being opened. With `by_selector`, only a selector says when it is ready.
    pub fn new(now: Moment, by_selector: bool) -> Self {
        Self {
            by_selector,
            left: OPENING,
            since: now,
            pending: 0,
            shown: false,
            loading: false,
            undisturbed: None,
            next_look: now,
            requests: 0,
            navigations: 0,
            repeats: BTreeMap::new(),
        }
    }

    /// The tab has the page, instead of the blank one that it began with, and `limit` starts.
    pub fn shown(&mut self, now: Moment, limit: Duration) {
        (self.shown, self.since, self.left) = (true, now, limit);
    }

    /// The tab's top frame has begun or ceased to load.
    pub fn loading(&mut self, loading: bool) {
        self.loading = loading;
        self.disturb();
    }

    /// The page wants a request made. Equal requests have equal `fingerprint`s; one that moves the
    /// tab has none. If it is granted, it is pending until [`answered`](Self::answered).
    pub fn admit(&mut self, now: Moment, fingerprint: Option<u64>) -> Admission {
        let count = match fingerprint {
            Some(fingerprint) => self.repeats.entry(fingerprint).or_default(),
            None => &mut self.navigations,
        };
        *count += 1;
        match fingerprint {
            Some(_) if *count > MAX_REPEATS => return Admission::Polling,
            None if *count > MAX_NAVIGATIONS => return Admission::TooManyNavigations,
            _ if self.requests == MAX_REQUESTS => return Admission::TooManyRequests,
            Some(_) => {}
            // The next document may need all the same again.
            None => self.repeats.clear(),
        }
        self.run_clock(now);
        self.requests += 1;
        self.pending += 1;
        self.disturb();
        Admission::Granted
    }

    /// A request that was granted has its answer.
    pub fn answered(&mut self, now: Moment) {
        self.run_clock(now);
        self.pending -= 1;
    }

    /// A look has ended. Returns whether what it saw may stand as the page.
    pub fn looked(&mut self, now: Moment) -> bool {
        self.next_look = now + BETWEEN_LOOKS;
        self.undisturbed.take() == Some(true) || self.by_selector
    }

    /// Ask after each event, and when a wait is over.
    pub fn next(&mut self, now: Moment) -> Next {
        self.run_clock(now);
        if self.left.is_zero() {
            return Next::TimedOut;
        }
        let deadline = (self.pending == 0).then(|| now + self.left);
        let may_be_ready = self.by_selector || (self.pending == 0 && !self.loading);
        if !self.shown || !may_be_ready || self.undisturbed.is_some() {
            Next::Wait(deadline)
        } else if now < self.next_look {
            Next::Wait(deadline.into_iter().chain([self.next_look]).min())
        } else {
            self.undisturbed = Some(true);
            Next::Look
        }
    }

    fn disturb(&mut self) {
        self.undisturbed = self.undisturbed.map(|_| false);
    }

    fn run_clock(&mut self, now: Moment) {
        if self.pending == 0 {
            self.left = self.left.saturating_sub(now - self.since);
        }
        self.since = now;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: u64) -> Moment {
        Moment::after(Duration::from_secs(seconds))
    }

    fn shown(by_selector: bool) -> Progress {
        let mut page = Progress::new(at(0), by_selector);
        assert_eq!(page.next(at(0)), Next::Wait(Some(at(0) + OPENING)));
        page.shown(at(0), Duration::from_secs(30));
        page.loading(true);
        page
    }

    #[test]
    fn the_clock_stands_while_the_door_has_a_request() {
        let mut page = shown(false);
        page.admit(at(10), Some(1));
        page.admit(at(20), Some(2));
        page.answered(at(500));
        assert_eq!(page.next(at(900)), Next::Wait(None));
        page.answered(at(1000));
        assert_eq!(page.next(at(1019)), Next::Wait(Some(at(1020))));
        assert_eq!(page.next(at(1020)), Next::TimedOut);
    }

    #[test]
    fn a_page_is_ready_only_if_it_did_nothing_during_the_look() {
        let mut page = shown(false);
        page.loading(false);
        assert_eq!(page.next(at(1)), Next::Look);
        page.admit(at(1), Some(1));
        page.answered(at(2));
        assert_eq!(page.next(at(2)), Next::Wait(Some(at(31))));
        assert!(!page.looked(at(2)));
        assert_eq!(page.next(at(3)), Next::Look);
        page.loading(true);
        assert!(!page.looked(at(3)));
        assert_ne!(page.next(at(4)), Next::Look);
        page.loading(false);
        assert_eq!(page.next(at(4)), Next::Look);
        assert!(page.looked(at(5)));
    }

    #[test]
    fn a_selector_does_not_wait_for_what_is_pending() {
        let mut page = shown(true);
        page.admit(at(1), Some(1));
        assert_eq!(page.next(at(1)), Next::Look);
        page.admit(at(1), Some(2));
        assert!(page.looked(at(1)));
        assert_eq!(page.next(at(1)), Next::Wait(Some(at(1) + BETWEEN_LOOKS)));
    }

    #[test]
    fn polling_is_refused_and_does_not_keep_a_page_from_being_ready() {
        let mut page = shown(false);
        page.loading(false);
        for _ in 0..MAX_REPEATS {
            assert_eq!(page.admit(at(1), Some(7)), Admission::Granted);
            page.answered(at(1));
        }
        assert_eq!(page.next(at(1)), Next::Look);
        assert_eq!(page.admit(at(1), Some(7)), Admission::Polling);
        assert!(page.looked(at(2)));
        page.admit(at(2), None);
        assert_eq!(page.admit(at(2), Some(7)), Admission::Granted);
    }

    #[test]
    fn requests_and_navigations_are_bounded() {
        let mut page = shown(false);
        assert!((0..MAX_NAVIGATIONS).all(|_| page.admit(at(1), None) == Admission::Granted));
        assert_eq!(page.admit(at(1), None), Admission::TooManyNavigations);
        let mut rest = MAX_NAVIGATIONS as u64..MAX_REQUESTS as u64;
        assert!(rest.all(|n| page.admit(at(1), Some(n)) == Admission::Granted));
        assert_eq!(page.admit(at(1), Some(0)), Admission::TooManyRequests);
    }
}

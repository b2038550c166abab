//! News for Python from the library's threads, which must not wait for the GIL. A Python thread takes it.

use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::task::{Wake, Waker};
use std::time::Duration;

use pyo3::prelude::*;

use crate::process::lock;

/// Levels of Python's `logging`.
pub const INFO: u8 = 20;
pub const WARNING: u8 = 30;

/// Further lines are dropped while so many wait for Python.
const MOST_LINES: usize = 10_000;

/// The tokens of the calls that have news, and lines for `logging` with their levels.
type News = (Vec<u64>, Vec<(u8, String)>);

#[pyclass(frozen, module = "politeness_http._native")]
#[derive(Clone, Default)]
pub struct Bell(Arc<(Mutex<News>, Condvar)>);

struct Pull(Bell, u64);

impl Wake for Pull {
    fn wake(self: Arc<Self>) {
        self.0.ring(self.1);
    }
}

impl Bell {
    pub fn waker(&self, token: u64) -> Waker {
        Arc::new(Pull(self.clone(), token)).into()
    }

    pub fn log(&self, level: u8, line: String) {
        self.tell(|(_, lines)| lines.extend((lines.len() < MOST_LINES).then_some((level, line))));
    }

    fn tell(&self, add: impl FnOnce(&mut News)) {
        add(&mut lock(&self.0.0));
        self.0.1.notify_one();
    }
}

#[pymethods]
impl Bell {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn ring(&self, token: u64) {
        self.tell(|(tokens, _)| tokens.push(token));
    }

    fn wait(&self, py: Python<'_>, milliseconds: u64) -> News {
        py.detach(|| {
            let (news, time) = (lock(&self.0.0), Duration::from_millis(milliseconds));
            let waited = self.0.1.wait_timeout_while(news, time, |it| *it == News::default());
            std::mem::take(&mut *waited.unwrap_or_else(PoisonError::into_inner).0)
        })
    }
}

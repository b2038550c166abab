//! What goes wrong, as the exceptions of `politeness_http.errors`.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use politeness_mio::formats::Error;
use politeness_mio::job::JobError;
use politeness_mio::politeness::{Failure, FailureKind};
use pyo3::prelude::*;

pub enum Fault {
    Options(Error),
    Request(Failure),
    Panic(String),
}

pub type Result<T> = std::result::Result<T, Fault>;

impl Fault {
    pub fn usage(message: impl std::fmt::Display) -> Self {
        Self::Options(Error::usage(message))
    }

    pub fn closed() -> Self {
        Self::Request(Failure::new(FailureKind::Cancelled, "it has been closed"))
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Options(error)
    }
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        Self::Request(failure)
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        let known = error.downcast::<Failure>().map(Self::Request);
        let known = known.or_else(|error| error.downcast::<Error>().map(Self::Options));
        known.or_else(|error| error.downcast::<JobError>().map(Self::from)).unwrap_or_else(
            |error| match error.kind() {
                io::ErrorKind::InvalidInput => Self::usage(error),
                _ => Error::local(error).into(),
            },
        )
    }
}

impl From<JobError> for Fault {
    fn from(error: JobError) -> Self {
        Self::Options(error.into())
    }
}

impl From<Fault> for PyErr {
    fn from(fault: Fault) -> Self {
        Python::attach(|py| {
            let errors = py.import("politeness_http.errors")?;
            let error = match fault {
                Fault::Options(Error::Usage(it)) => errors.call_method1("_of_usage", (it,)),
                Fault::Options(Error::Local(it)) => errors.call_method1("LocalError", (it,)),
                Fault::Panic(it) => errors.call_method1("InternalError", (it,)),
                Fault::Request(failure) => {
                    let fields = serde_json::to_string(&failure).unwrap_or_default();
                    let status = failure.status().map(|status| status.as_u16());
                    let (is_unsent, is_put_off) = (failure.is_unsent, failure.is_put_off());
                    errors.call_method1("_of_json", (fields, status, is_unsent, is_put_off))
                }
            };
            error.map(Self::from_value)
        })
        .unwrap_or_else(|error| error)
    }
}

/// Runs `work`, and takes its panic for a fault.
pub fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let words = panic.downcast_ref::<String>().map(String::as_str);
        let words = words.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic");
        Err(Fault::Panic(format!("this is a bug in politeness-http: {words}")))
    })
}

/// As [`guarded`], while other Python threads go on.
pub fn detached<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    Ok(py.detach(|| guarded(work))?)
}

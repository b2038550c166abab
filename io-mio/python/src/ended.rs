//! A request that has ended. Its record is written only if somebody reads it, since a body is dear as JSON.

use std::sync::Arc;

use politeness_mio::politeness::run::Label;
use politeness_mio::politeness::{Outcome, Response};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};

use crate::fault::guarded;

pub trait Ending: Send + Sync {
    fn outcome(&self) -> &Outcome;

    fn write_record(&self, label: &Label, out: &mut Vec<u8>);
}

#[pyclass(frozen, module = "politeness_http._native")]
pub struct Ended {
    pub label: Label,
    pub ending: Box<dyn Ending>,
}

/// Writes the record of a run's `T`.
pub type Recorder<T> = Arc<dyn Fn(&Label, &T, &mut Vec<u8>) + Send + Sync>;

impl Ended {
    fn response(&self) -> Option<&Response> {
        self.ending.outcome().response()
    }
}

#[pymethods]
impl Ended {
    #[getter]
    fn ok(&self) -> bool {
        self.ending.outcome().result.is_ok()
    }

    #[getter]
    fn url(&self) -> &str {
        &self.label.url
    }

    #[getter]
    fn status(&self) -> Option<u16> {
        self.response().map(|response| response.status.as_u16())
    }

    fn content<'py>(&self, py: Python<'py>) -> Bound<'py, PyBytes> {
        PyBytes::new(py, self.response().map_or(&[], |response| &response.body))
    }

    fn text<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyString>> {
        let text = guarded(|| Ok(self.response().map(Response::text).unwrap_or_default()))?;
        Ok(PyString::new(py, &text))
    }

    fn line<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        let mut line = Vec::with_capacity(1024);
        guarded(|| {
            self.ending.write_record(&self.label, &mut line);
            Ok(PyBytes::new(py, &line))
        })
        .map_err(PyErr::from)
    }
}

//! Passes plain data between Python and Rust by way of JSON.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyString};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// An argument or a result that Python sees as dicts, lists, strings and numbers.
pub struct Json<T = Value>(pub T);

impl<'py, T: DeserializeOwned> FromPyObject<'_, 'py> for Json<T> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let py = object.py();
        let options = [("ensure_ascii", false), ("allow_nan", false)].into_py_dict(py)?;
        options.set_item("default", py.import("os")?.getattr("fspath")?)?;
        let text = py.import("json")?.call_method("dumps", (object,), Some(&options))?;
        // Lossy, because a Python string may hold a lone surrogate.
        serde_json::from_str(&text.cast::<PyString>()?.to_string_lossy()).map(Self).map_err(invalid)
    }
}

impl<'py, T: Serialize> IntoPyObject<'py> for Json<T> {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        py.import("json")?.call_method1("loads", (serde_json::to_string(&self.0).map_err(invalid)?,))
    }
}

pub fn invalid(error: impl std::fmt::Display) -> PyErr {
    PyValueError::new_err(error.to_string())
}

//! The file that holds what Spark's JVM prints.

use std::io::Write;
use std::path::PathBuf;

use pyo3::prelude::*;

#[pyclass]
pub struct RotatingLog(lsm_vfs::RotatingLog);

#[pymethods]
impl RotatingLog {
    #[new]
    fn open(path: PathBuf) -> PyResult<Self> {
        Ok(Self(lsm_vfs::RotatingLog::open(&path)?))
    }

    fn write(&mut self, py: Python<'_>, text: &str) -> PyResult<()> {
        Ok(py.detach(|| self.0.write_all(text.as_bytes()))?)
    }
}

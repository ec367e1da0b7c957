//! Finding and pinning tables, as the MCP server does it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use lsm_server::{Error, Kind, Tally};
use lsm_vfs::api::Client;
use pyo3::exceptions::{PyFileNotFoundError, PyOSError};
use pyo3::prelude::*;

use crate::json::Json;

fn raise(Error { kind, message }: Error) -> PyErr {
    if kind == Kind::NotFound { PyFileNotFoundError::new_err(message) } else { PyOSError::new_err(message) }
}

#[pyclass(frozen)]
pub struct Catalog(lsm_server::Catalog);

#[pymethods]
impl Catalog {
    #[new]
    fn connect(py: Python<'_>, daemon_file: PathBuf, workers: usize) -> PyResult<Self> {
        let client = py.detach(|| Client::connect(&daemon_file)).map_err(|error| raise(error.into()))?;
        Ok(Self(lsm_server::Catalog::new(client, workers)))
    }

    fn suggest(&self, py: Python<'_>, missing: &str) -> String {
        py.detach(|| self.0.suggest(missing))
    }

    fn table_url(&self, py: Python<'_>, lakehouse: &str, table: &str) -> PyResult<String> {
        py.detach(|| self.0.table_url(lakehouse, table)).map_err(raise)
    }

    fn plan_preload(&self, py: Python<'_>, names: Vec<String>) -> PyResult<Preload> {
        py.detach(|| lsm_server::Preload::plan(self.0.clone(), &names)).map(Preload).map_err(raise)
    }
}

#[pyclass(frozen)]
pub struct Preload(lsm_server::Preload);

#[pymethods]
impl Preload {
    fn run(&self, py: Python<'_>) {
        py.detach(|| self.0.run(|| true));
    }

    fn tallies(&self) -> Json<BTreeMap<String, Tally>> {
        Json(self.0.tallies())
    }
}

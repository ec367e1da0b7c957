//! Finding Java, and making Spark's jars ready.

use lsm_runtime::profile::{PROFILES, Profile};
use lsm_runtime::{Checked, Environment, Error, Launch, Recipe, Request};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::json::Json;

pyo3::create_exception!(local_spark_mcp._native, SetupError, PyRuntimeError, "Spark cannot start, and why.");

fn raise(error: Error) -> PyErr {
    SetupError::new_err(error.to_string())
}

#[pyfunction]
pub fn profiles() -> Json<&'static [Profile]> {
    Json(PROFILES)
}

#[pyfunction]
pub fn check_runtime(py: Python<'_>, environment: Json<Environment>) -> PyResult<Json<Checked>> {
    py.detach(|| lsm_runtime::check(&environment.0)).map(Json).map_err(raise)
}

#[pyfunction]
pub fn prepare_runtime(py: Python<'_>, request: Json<Request>) -> PyResult<Json<Launch>> {
    py.detach(|| lsm_runtime::prepare(&request.0)).map(Json).map_err(raise)
}

#[pyfunction]
pub fn make_archive(py: Python<'_>, recipe: Json<Recipe>) -> PyResult<()> {
    py.detach(|| lsm_runtime::make_archive(&recipe.0)).map_err(raise)
}

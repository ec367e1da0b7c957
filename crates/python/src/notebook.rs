//! The notebook crate, as Python calls it.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use lsm_notebook::configure::{self, Configuration};
use lsm_notebook::executed::{self, CellReport};
use lsm_notebook::locate::{self, Item};
use lsm_notebook::plan::{self, Plan};
use lsm_notebook::variables::{self, Part};
use lsm_notebook::{Error, Notebook, dag, environment, run_magic, spark_error, sql};
use pyo3::exceptions::{PyFileNotFoundError, PyOSError, PyValueError};
use pyo3::prelude::*;
use serde_json::{Map, Value};

use crate::json::Json;

/// Lets `?` take both the notebook crate's errors and Python's.
pub struct Failure(PyErr);

type Result<T> = std::result::Result<T, Failure>;

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(match error {
            Error::NotFound(message) => PyFileNotFoundError::new_err(message),
            Error::Invalid(message) => PyValueError::new_err(message),
            Error::Unreadable { .. } => PyOSError::new_err(error.to_string()),
        })
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        failure.0
    }
}

#[pyfunction]
pub fn notebook_from_definition(name: &str, parts: Json<Vec<Part>>) -> Result<Json<Notebook>> {
    let parts = parts.0.iter().map(|part| (part.path.as_str(), part.text.as_str()));
    Ok(Json(lsm_notebook::from_definition(name, parts)?))
}

#[pyfunction]
pub fn as_ipynb(notebook: Json<Notebook>, reports: Json<Vec<CellReport>>, parameter_names: Vec<String>) -> Json {
    Json(executed::as_ipynb(&notebook.0, &reports.0, &parameter_names))
}

#[pyfunction]
pub fn read_notebook(file: PathBuf) -> Result<Json<Notebook>> {
    Ok(Json(lsm_notebook::read(&file)?))
}

#[pyfunction]
pub fn find_notebook(
    reference: &str,
    asker: Option<PathBuf>,
    project: PathBuf,
    export: Option<PathBuf>,
) -> Result<Json<Option<Item>>> {
    Ok(Json(locate::notebook(reference, asker.as_deref(), &project, export.as_deref())?))
}

#[pyfunction]
pub fn notebooks(root: PathBuf) -> Result<Json<Vec<Item>>> {
    Ok(Json(locate::notebooks(&root)?))
}

#[pyfunction]
pub fn plan_run(name: &str, notebook: Json<Notebook>, cells: Option<&str>, has_parameters: bool) -> Result<Json<Plan>> {
    Ok(Json(plan::plan(name, &notebook.0, cells, has_parameters)?))
}

#[pyfunction]
pub fn environment_confs(id: &str, root: PathBuf) -> Result<Option<BTreeMap<String, String>>> {
    Ok(environment::confs(id, &root)?)
}

#[pyfunction]
pub fn parse_run(arguments: &str) -> Result<Json<run_magic::Run>> {
    Ok(Json(run_magic::parse(arguments)?))
}

#[pyfunction]
pub fn join_run_lines(cell: &str) -> Option<String> {
    run_magic::join_lines(cell)
}

#[pyfunction]
pub fn parse_configure(
    body: &str,
    parameters: Json<Map<String, Value>>,
    variable: Bound<'_, PyAny>,
) -> Result<Json<Configuration>> {
    let mut variable = |reference: &str| {
        variable.call1((reference,)).and_then(|value| value.extract::<Json>()).map(|value| value.0).map_err(Failure)
    };
    configure::parse(body, &parameters.0, &mut variable).map(Json)
}

#[pyfunction]
pub fn parse_dag(given: Json) -> Result<Json<dag::Dag>> {
    Ok(Json(dag::parse(given.0)?))
}

#[pyfunction]
pub fn fill_exit_values(argument: &str, exit_values: HashMap<String, String>) -> Result<String> {
    Ok(dag::fill_exit_values(argument, &exit_values)?)
}

#[pyfunction]
pub fn library_parts(name: &str, root: PathBuf) -> Result<Json<Vec<Part>>> {
    Ok(Json(variables::read(&locate::library_named(name, &root)?.path)?))
}

#[pyfunction]
pub fn resolve_variables(parts: Json<Vec<Part>>, value_set: Option<&str>) -> Result<Json<Map<String, Value>>> {
    Ok(Json(variables::resolve(&parts.0, value_set)?))
}

#[pyfunction]
pub fn split_variable(reference: &str) -> Result<(String, String)> {
    Ok(variables::split_reference(reference)?)
}

/// Each statement, and how many lines come before it.
#[pyfunction]
pub fn split_sql(text: &str) -> Vec<(&str, usize)> {
    sql::split(text).into_iter().map(|statement| (statement.text, statement.line_offset)).collect()
}

#[pyfunction]
pub fn replace_duckdb_paths(text: &str, replace: Bound<'_, PyAny>) -> PyResult<String> {
    lsm_notebook::duckdb::replace_paths(text, |role, path| replace.call1((role.name(), path))?.extract())
}

#[pyfunction]
pub fn spark_cause(report: &str) -> String {
    spark_error::cause(report)
}

#[pyfunction]
pub fn missing_table(message: &str) -> Option<String> {
    spark_error::missing_table(message)
}

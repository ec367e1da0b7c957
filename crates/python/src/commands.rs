//! The entry points of the three commands.

use std::ffi::OsString;
use std::path::PathBuf;

use pyo3::prelude::*;

/// Runs `local-spark-mcp` and returns its exit code.
#[pyfunction]
pub fn server_main(py: Python<'_>) -> PyResult<i32> {
    run(py, "local-spark-mcp", lsm_server::server_main)
}

/// Runs `lsm` and returns its exit code.
#[pyfunction]
pub fn lsm_main(py: Python<'_>) -> PyResult<i32> {
    run(py, "lsm", lsm_server::lsm_main)
}

/// Runs `lsm-mount` and returns its exit code.
#[pyfunction]
pub fn mount_main(py: Python<'_>) -> PyResult<i32> {
    run(py, "lsm-mount", |args, python| lsm_vfs::mount_main(args, lsm_vfs::daemon::in_python(&python)))
}

fn run(py: Python<'_>, name: &str, main: fn(Vec<OsString>, PathBuf) -> i32) -> PyResult<i32> {
    let sys = py.import("sys")?;
    let given: Vec<OsString> = sys.getattr("argv")?.extract()?;
    // Under `python -m` the first argument is a module's file, which would show in usage messages.
    let args = std::iter::once(name.into()).chain(given.into_iter().skip(1)).collect();
    let python = sys.getattr("executable")?.extract()?;
    // Python's handler only sets a flag, which nothing looks at while Rust runs.
    let signal = py.import("signal")?;
    signal.call_method1("signal", (signal.getattr("SIGINT")?, signal.getattr("SIG_DFL")?))?;
    Ok(py.detach(|| main(args, python)))
}

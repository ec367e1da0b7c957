//! `local_spark_mcp._native`: the commands, and the parts of the kernel that need not be Python.
//!
//! `python/local_spark_mcp/_native.pyi` repeats these signatures for the type checker.

mod capture;
mod catalog;
mod channel;
mod commands;
mod daemon;
mod json;
mod log;
mod notebook;
mod runtime;

use pyo3::prelude::*;

/// Rows as the aligned text that the MCP server shows.
#[pyfunction]
fn render_table(result: json::Json) -> String {
    lsm_server::render_table(&result.0)
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::capture::Capture;
    #[pymodule_export]
    use super::catalog::{Catalog, Preload};
    #[pymodule_export]
    use super::channel::Channel;
    #[pymodule_export]
    use super::commands::{lsm_main, mount_main, server_main};
    #[pymodule_export]
    use super::daemon::{Client, DaemonProcess, Handle, default_settings, load_settings};
    #[pymodule_export]
    use super::log::RotatingLog;
    #[pymodule_export]
    use super::notebook::{
        as_ipynb, environment_confs, fill_exit_values, find_notebook, join_run_lines, library_parts, missing_table,
        notebook_from_definition, notebooks, parse_configure, parse_dag, parse_run, plan_run, read_notebook,
        replace_duckdb_paths, resolve_variables, spark_cause, split_sql, split_variable,
    };
    #[pymodule_export]
    use super::render_table;
    #[pymodule_export]
    use super::runtime::{SetupError, check_runtime, make_archive, prepare_runtime, profiles};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}

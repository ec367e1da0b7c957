//! The client of the local API, and a daemon of this process's own.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use clap::Parser;
use lsm_config::{ConfigArgs, Settings};
use lsm_mirror::ErrorKind;
use lsm_vfs::api::{self, CreateMode, Request};
use lsm_vfs::daemon::{Child, Launch};
use parking_lot::Mutex;
use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;

use crate::json::{Json, invalid};

/// `OSError` picks its subclass, such as `FileNotFoundError`, from the number.
fn os_error(py: Python<'_>, error: lsm_mirror::Error) -> PyErr {
    let name = match error.kind {
        ErrorKind::NotFound => "ENOENT",
        ErrorKind::Exists => "EEXIST",
        ErrorKind::NotADirectory => "ENOTDIR",
        ErrorKind::IsADirectory => "EISDIR",
        ErrorKind::NotEmpty => "ENOTEMPTY",
        ErrorKind::ReadOnly => "EROFS",
        ErrorKind::NotPermitted => "EPERM",
        ErrorKind::Invalid => "EINVAL",
        ErrorKind::NameTooLong => "ENAMETOOLONG",
        ErrorKind::CrossDevice => "EXDEV",
        ErrorKind::Stale => "ESTALE",
        ErrorKind::SignIn | ErrorKind::Forbidden => "EACCES",
        ErrorKind::NoSpace => "ENOSPC",
        ErrorKind::Conflict | ErrorKind::Unavailable | ErrorKind::Offline | ErrorKind::Io => "EIO",
    };
    match py.import("errno").and_then(|errno| errno.getattr(name)) {
        Ok(number) => PyOSError::new_err((number.unbind(), error.message)),
        Err(missing) => missing,
    }
}

fn blocking<T: Send>(py: Python<'_>, call: impl FnOnce() -> lsm_mirror::Result<T> + Send) -> PyResult<T> {
    py.detach(call).map_err(|error| os_error(py, error))
}

#[pyclass(frozen)]
pub struct Client(api::Client);

#[pymethods]
impl Client {
    #[new]
    fn connect(py: Python<'_>, daemon_file: PathBuf) -> PyResult<Self> {
        blocking(py, || api::Client::connect(&daemon_file)).map(Self)
    }

    /// An interrupt does not wait for the reply.
    fn call(&self, py: Python<'_>, request: Json<Request>) -> PyResult<Json> {
        let outcome = py.detach(|| self.0.call_checking(&request.0, || Python::attach(|py| py.check_signals())))?;
        outcome.map(Json).map_err(|error| os_error(py, error))
    }

    /// The Delta features of the table at this URL.
    fn table_features(&self, py: Python<'_>, table: &str) -> PyResult<Vec<String>> {
        blocking(py, || lsm_delta::columns(&self.0, table)).map(|outline| outline.features)
    }

    fn open(&self, py: Python<'_>, path: &str) -> PyResult<Handle> {
        blocking(py, || self.0.open(path)).map(Handle::from)
    }

    fn create(&self, py: Python<'_>, path: &str, mode: Json<CreateMode>) -> PyResult<Handle> {
        blocking(py, || self.0.create(path, mode.0)).map(Handle::from)
    }
}

/// An open file. What was written shows only after `close`.
#[pyclass(frozen)]
pub struct Handle {
    #[pyo3(get)]
    size: u64,
    open: Mutex<Option<api::Handle>>,
}

impl From<api::Handle> for Handle {
    fn from(handle: api::Handle) -> Self {
        Self { size: handle.size(), open: Some(handle).into() }
    }
}

fn closed() -> lsm_mirror::Error {
    ErrorKind::Invalid.because("the file is closed")
}

#[pymethods]
impl Handle {
    fn read_at(&self, py: Python<'_>, offset: u64, length: usize) -> PyResult<Vec<u8>> {
        blocking(py, || self.open.lock().as_mut().ok_or_else(closed)?.read_at(offset, length))
    }

    fn write(&self, py: Python<'_>, data: &[u8]) -> PyResult<()> {
        blocking(py, || self.open.lock().as_mut().ok_or_else(closed)?.write(data))
    }

    fn close(&self, py: Python<'_>) -> PyResult<()> {
        blocking(py, || self.open.lock().take().map_or(Ok(()), api::Handle::close))
    }
}

/// A daemon that ends with `stop`, or with this process.
#[pyclass(frozen)]
pub struct DaemonProcess {
    #[pyo3(get)]
    daemon_file: PathBuf,
    /// The variables that make a process this daemon's kernel. `None` removes one.
    #[pyo3(get)]
    environment: BTreeMap<OsString, Option<OsString>>,
    child: Mutex<Option<Child>>,
}

#[pymethods]
impl DaemonProcess {
    #[new]
    fn spawn(py: Python<'_>, settings: Json<Settings>) -> PyResult<Self> {
        let command = lsm_vfs::daemon::in_python(&py.import("sys")?.getattr("executable")?.extract::<PathBuf>()?);
        blocking(py, || {
            let child = Child::spawn(command, &settings.0, Launch::Session)?;
            let daemon_file = child.daemon_file().to_owned();
            let mut kernel = Command::new("");
            lsm_vfs::kernel_env::prepare_in_place(&mut kernel, &child.client().call(&Request::Info {})?, &daemon_file)?;
            let environment = kernel.get_envs().map(|(name, value)| (name.into(), value.map(Into::into))).collect();
            Ok(Self { daemon_file, environment, child: Some(child).into() })
        })
    }

    /// Waits until the daemon has finished its uploads and unmounted.
    fn stop(&self, py: Python<'_>) {
        py.detach(|| drop(self.child.lock().take()));
    }
}

#[derive(Parser)]
#[command(no_binary_name = true)]
struct Flags {
    #[command(flatten)]
    config: ConfigArgs,
}

/// The settings from the config file, the environment and these command-line flags, and any warnings.
#[pyfunction]
pub fn load_settings(flags: Vec<String>) -> PyResult<(Json<Settings>, Vec<String>)> {
    let loaded = Flags::try_parse_from(flags).map_err(invalid)?.config.load().map_err(invalid)?;
    Ok((Json(loaded.settings), loaded.warnings))
}

/// These settings, with defaults for all that they leave out.
#[pyfunction]
pub fn default_settings(given: Json<Settings>) -> Json<Settings> {
    given
}

//! Profiles, Java discovery and the jars that Spark needs.
//!
//! What is fetched or built goes under `<state_root>/runtime`, once, and is then used offline.

mod archive;
mod cache;
mod classes;
pub mod java;
mod launch;
mod machine;
mod packages;
pub mod profile;
mod relay;
mod repository;

use std::path::Path;

use serde_json::{Value, from_value, to_value};

/// Why the runtime cannot be made ready. Each message says what to do.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Profile(String),
    #[error("{0}")]
    Java(String),
    #[error("{0}")]
    Setting(String),
    #[error(
        "cannot fetch {what}: {reason}. Jars are fetched once and then used offline. Check the network and \
         HTTPS_PROXY, or set DEFAULT_ARTIFACT_REPOSITORY to the URL of a Maven mirror"
    )]
    Download { what: String, reason: String },
    #[error("cannot {task}:\n{output}")]
    Tool { task: String, output: String },
    #[error("cannot use {path}: {source}")]
    File { path: String, source: std::io::Error },
    #[error("unknown runtime call `{0}`")]
    UnknownCall(String),
    #[error("bad parameters for a runtime call: {0}")]
    Parameters(#[from] serde_json::Error),
}

type Result<T, E = Error> = std::result::Result<T, E>;

/// For `map_err`: names the file that an I/O error is about.
fn at<E: Into<std::io::Error>>(path: &Path) -> impl FnOnce(E) -> Error {
    move |error| Error::File { path: path.display().to_string(), source: error.into() }
}

/// The entry point for the Python package: runs the call `name` with JSON parameters.
pub fn call(name: &str, params: Value) -> Result<Value, Error> {
    Ok(match name {
        "profiles" => to_value(profile::PROFILES)?,
        "check" => to_value(launch::check(&from_value(params)?)?)?,
        "prepare" => to_value(launch::prepare(&from_value(params)?)?)?,
        "archive" => to_value(archive::make(&from_value(params)?)?)?,
        _ => return Err(Error::UnknownCall(name.to_owned())),
    })
}

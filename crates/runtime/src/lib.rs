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

pub use archive::{Recipe, make as make_archive};
pub use launch::{Checked, Environment, Launch, Request, check, prepare};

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
}

type Result<T, E = Error> = std::result::Result<T, E>;

/// For `map_err`: names the file that an I/O error is about.
fn at<E: Into<std::io::Error>>(path: &Path) -> impl FnOnce(E) -> Error {
    move |error| Error::File { path: path.display().to_string(), source: error.into() }
}

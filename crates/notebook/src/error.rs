use std::path::PathBuf;

/// Each message is written for the notebook's author.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Invalid(String),
    #[error("cannot read {path}: {cause}")]
    Unreadable { path: PathBuf, cause: std::io::Error },
}

pub type Result<T> = std::result::Result<T, Error>;

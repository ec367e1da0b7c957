//! The mirror's one error type: a kind that programs act on, and a message that people read.

use std::io;

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrorKind {
    /// The only kind that means something is absent.
    NotFound,
    Exists,
    NotADirectory,
    IsADirectory,
    NotEmpty,
    ReadOnly,
    NotPermitted,
    Invalid,
    NameTooLong,
    /// The store cannot rename from one item to another.
    CrossDevice,
    /// The version being read, or the base of a pin or rename, is gone from the store.
    Stale,
    /// Someone else changed what we were about to change.
    Conflict,
    SignIn,
    Forbidden,
    Unavailable,
    Offline,
    NoSpace,
    Io,
}

#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    #[serde(rename = "error")]
    pub message: String,
}

impl ErrorKind {
    pub fn because(self, message: impl Into<String>) -> Error {
        Error { kind: self, message: message.into() }
    }
}

impl Error {
    /// One error for many, of the first one's kind. `None` if there is none.
    pub fn combine(all: &[Self]) -> Option<Self> {
        const NAMED: usize = 10;
        let mut lines: Vec<_> = all.iter().take(NAMED).map(|error| error.message.clone()).collect();
        lines.extend((all.len() > NAMED).then(|| format!("and {} more", all.len() - NAMED)));
        Some(all.first()?.kind.because(lines.join("\n")))
    }

    /// Puts what was being done, or to what, before the message.
    pub fn context(self, what: impl std::fmt::Display) -> Self {
        self.kind.because(format!("{what}: {}", self.message))
    }
}

pub(crate) fn not_found(path: &crate::LakePath) -> Error {
    ErrorKind::NotFound.because(format!("{path} does not exist"))
}

pub(crate) fn exists(path: &crate::LakePath) -> Error {
    ErrorKind::Exists.because(format!("{path} already exists"))
}

/// For a failure on a file that the user keeps on the local disk.
pub(crate) fn on_disk(path: impl std::fmt::Display) -> impl Fn(io::Error) -> Error {
    move |error| {
        let kind = match error.kind() {
            io::ErrorKind::NotFound => ErrorKind::NotFound,
            io::ErrorKind::AlreadyExists => ErrorKind::Exists,
            io::ErrorKind::NotADirectory => ErrorKind::NotADirectory,
            io::ErrorKind::IsADirectory => ErrorKind::IsADirectory,
            io::ErrorKind::DirectoryNotEmpty => ErrorKind::NotEmpty,
            io::ErrorKind::PermissionDenied => ErrorKind::Forbidden,
            _ => return Error::from(error).context(&path),
        };
        kind.because(format!("{path}: {error}"))
    }
}

/// A failure of the local disk. It is never `NotFound`: a missing file of ours says nothing about the lakehouse.
impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                ErrorKind::NoSpace.because("the local disk is full; free some space, or run `lsm cache clear`")
            }
            _ => ErrorKind::Io.because(error.to_string()),
        }
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(rusqlite::ErrorCode::DiskFull) => io::Error::from(io::ErrorKind::StorageFull).into(),
            _ => ErrorKind::Io.because(format!("the sandbox's index failed: {error}")),
        }
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        ErrorKind::Io.because(format!("unexpected JSON: {error}"))
    }
}

/// Turns `NotFound` into `None`, and leaves every other failure a failure.
pub trait Optional<T> {
    fn optional(self) -> Result<Option<T>>;
}

impl<T> Optional<T> for Result<T> {
    fn optional(self) -> Result<Option<T>> {
        match self {
            Ok(value) => Ok(Some(value)),
            Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }
}

//! What an operation gives back, whichever face asked for it.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::text::stack;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// The code, query or operation ran and failed.
    Failed,
    /// There is no such lakehouse, table or file.
    NotFound,
    /// The arguments or the settings are wrong.
    Invalid,
    /// Something that it needs is missing: Java, a sign-in, the network.
    Unavailable,
    /// A person must agree first.
    NeedsApproval,
    TimedOut,
    Interrupted,
}

#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: Kind,
    pub message: String,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub fn failed(message: impl Into<String>) -> Self {
        Self::new(Kind::Failed, message)
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(Kind::Invalid, message)
    }

    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(Kind::Unavailable, message)
    }

    /// For `map_err`: says what was being done, which the system's own message leaves out.
    pub fn while_trying(action: impl std::fmt::Display) -> impl FnOnce(std::io::Error) -> Self {
        move |cause| Self::failed(format!("cannot {action}: {cause}"))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Image {
    pub mime: String,
    /// Base64.
    pub data: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Outcome {
    pub text: String,
    /// An object that says all that `text` says, since some clients show a model only this.
    pub data: Value,
    pub images: Vec<Image>,
    pub notices: Vec<String>,
    /// A failed cell still has its output in `text` and `data`.
    pub error: Option<Error>,
}

impl Outcome {
    pub fn new(text: impl Into<String>, data: impl Serialize) -> Self {
        Self { text: text.into(), data: json!(data), ..Self::default() }
    }

    pub fn kind(&self) -> Option<Kind> {
        self.error.as_ref().map(|error| error.kind)
    }

    /// What a person must agree to before the operation goes ahead.
    pub fn question(&self) -> Option<&str> {
        self.error.as_ref().filter(|error| error.kind == Kind::NeedsApproval).map(|error| error.message.as_str())
    }

    /// Notices, output and error as one text.
    pub fn full_text(&self) -> String {
        let notices = self.notices.iter().map(|notice| format!("notice: {notice}"));
        stack(notices.chain([self.text.clone()]).chain(self.error.as_ref().map(Error::to_string)))
    }
}

impl From<Error> for Outcome {
    fn from(error: Error) -> Self {
        Self { data: json!({}), error: Some(error), ..Self::default() }
    }
}

impl From<lsm_mirror::Error> for Error {
    fn from(error: lsm_mirror::Error) -> Self {
        use lsm_mirror::ErrorKind::{Forbidden, Invalid, NotFound, Offline, SignIn, Unavailable};
        let kind = match error.kind {
            Invalid => Kind::Invalid,
            NotFound => Kind::NotFound,
            SignIn | Forbidden | Unavailable | Offline => Kind::Unavailable,
            _ => Kind::Failed,
        };
        Self::new(kind, error.message)
    }
}

impl From<lsm_config::ConfigError> for Error {
    fn from(error: lsm_config::ConfigError) -> Self {
        Self::invalid(error.to_string())
    }
}

impl From<lsm_notebook::Error> for Error {
    fn from(error: lsm_notebook::Error) -> Self {
        Self::failed(error.to_string())
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::failed(format!("unexpected reply: {error}"))
    }
}

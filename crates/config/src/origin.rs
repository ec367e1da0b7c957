//! Where a value came from, so that every complaint can point at the place to fix it.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    File { path: PathBuf, line: usize },
    Variable(String),
    Flag(&'static str),
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File { path, line } => write!(f, "{}, line {line}", path.display()),
            Self::Variable(name) => write!(f, "the variable {name}"),
            Self::Flag(flag) => write!(f, "the flag {flag}"),
        }
    }
}

/// The config file in use, and the origin of each setting that is not at its default.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    pub file: Option<PathBuf>,
    pub origins: BTreeMap<&'static str, Origin>,
}

impl fmt::Display for Sources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.file {
            Some(path) => write!(f, "config file {}", path.display())?,
            None => write!(f, "no config file")?,
        }
        let mut overrides = self.origins.iter().filter(|(_, origin)| !matches!(origin, Origin::File { .. }));
        overrides.try_for_each(|(key, origin)| write!(f, "; {key} from {origin}"))
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("cannot read the config file {}: {problem}", path.display())]
    Unreadable { path: PathBuf, problem: String },
    #[error("{origin}: {problem}")]
    Syntax { origin: Origin, problem: String },
    #[error("{key} (from {origin}): {problem}")]
    Invalid { key: String, origin: Origin, problem: String },
    #[error("cannot find the working directory: {0}")]
    WorkingDirectory(std::io::Error),
}

//! Reads Fabric notebooks, and the small languages inside them. Runs nothing.

pub mod configure;
pub mod dag;
pub mod duckdb;
pub mod environment;
mod error;
pub mod executed;
mod ipynb;
pub mod locate;
mod metadata;
mod model;
pub mod plan;
mod relaxed_json;
pub mod run_magic;
mod source;
pub mod spark_error;
pub mod sql;
mod text;
pub mod variables;

use std::path::Path;

pub use error::{Error, Result};
pub use model::{Cell, Environment, Fault, Kind, Lakehouse, Language, Notebook};

/// Parses a notebook's text. The extension of `file_name` gives the format.
pub fn parse(text: &str, file_name: &str) -> Result<Notebook> {
    let text = text::normalize(text);
    let format = Format::of(Path::new(file_name)).ok_or_else(|| {
        Error::Invalid(format!("{file_name} is not a notebook: the name must end in .py, .sql or .ipynb"))
    })?;
    if text.trim().is_empty() {
        return Err(Error::Invalid(format!("{file_name} is empty, which no notebook is: export it again")));
    }
    match format {
        Format::Ipynb => ipynb::parse(&text)
            .map_err(|error| Error::Invalid(format!("{file_name} is not a valid .ipynb file: {error}"))),
        Format::Source(language) => Ok(source::parse(&text, language)),
    }
}

/// Reads and parses a notebook file.
pub fn read(file: &Path) -> Result<Notebook> {
    parse(&text::read(file)?, &file.to_string_lossy())
}

/// Parses the source among the paths and texts of a workspace notebook's definition.
pub fn from_definition<'a>(name: &str, mut parts: impl Iterator<Item = (&'a str, &'a str)>) -> Result<Notebook> {
    let source = parts.find(|(path, _)| !path.contains('/') && Format::of(Path::new(path)).is_some());
    let missing = || Error::Invalid(format!("the workspace's notebook {name} has no source file"));
    source.ok_or_else(missing).and_then(|(path, text)| parse(text, path))
}

enum Format {
    Ipynb,
    /// Fabric's Git format, with the language of a cell that has no magic.
    Source(Language),
}

impl Format {
    fn of(file: &Path) -> Option<Self> {
        Some(match file.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "ipynb" => Self::Ipynb,
            "py" => Self::Source(Language::Python),
            "sql" => Self::Source(Language::SparkSql),
            "scala" => Self::Source(Language::Scala),
            "r" => Self::Source(Language::R),
            _ => return None,
        })
    }
}

//! A notebook, whatever format it was read from.

use serde::{Deserialize, Serialize};

#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
pub struct Notebook {
    pub cells: Vec<Cell>,
    pub lakehouse: Option<Lakehouse>,
    pub environment: Option<Environment>,
    /// A pure-Python notebook, for which Fabric starts no Spark.
    pub python_only: bool,
    /// Defects in the file that leave its code whole.
    pub warnings: Vec<String>,
    pub faults: Vec<Fault>,
}

/// A defect that would make a run pass over code and still succeed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    /// `None` if the code is in no cell.
    pub cell: Option<usize>,
    pub message: String,
}

/// The attached environment. Within its own workspace, Git names it by its `logicalId` and gives no workspace.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Environment {
    pub id: String,
    pub workspace_id: Option<String>,
}

/// The default lakehouse. It has a name, an id or both.
#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
pub struct Lakehouse {
    pub name: Option<String>,
    pub id: Option<String>,
    pub workspace_id: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Cell {
    pub kind: Kind,
    pub language: Language,
    /// What the author sees in Fabric's editor, magics included, without blank lines at either end.
    pub source: String,
    /// The file's line, from 1, on which `source` starts.
    pub line: usize,
    /// Whether each line of `source` has its own line in the file. Not so in a minified `.ipynb`.
    pub keeps_lines: bool,
    pub frozen: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Code,
    Parameters,
    Markdown,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Language {
    Python,
    SparkSql,
    TSql,
    Scala,
    R,
    CSharp,
    Markdown,
}

impl Language {
    /// The language that a name in a notebook's metadata stands for.
    pub(crate) fn named(name: &str) -> Option<Self> {
        Some(match name.to_ascii_lowercase().as_str() {
            "python" | "pyspark" => Self::Python,
            "sparksql" | "sql" => Self::SparkSql,
            "tsql" => Self::TSql,
            "scala" | "spark" => Self::Scala,
            "r" | "sparkr" => Self::R,
            "csharp" => Self::CSharp,
            _ => return None,
        })
    }

    /// From what follows `%%`. A magic that names no language, such as `%%configure` or `%%time`, is IPython's to run.
    pub(crate) fn of_magic(magic: &str) -> Self {
        magic.split_whitespace().next().and_then(Self::named).unwrap_or(Self::Python)
    }
}

impl Cell {
    /// `lines` start on the file's line `first_line`. `bare` is the language if no cell magic names another.
    pub(crate) fn new(kind: Kind, bare: Language, lines: &[&str], first_line: usize) -> Self {
        let is_text = |line: &&str| !line.trim().is_empty();
        let start = lines.iter().position(is_text).unwrap_or(0);
        let end = lines.iter().rposition(is_text).map_or(0, |last| last + 1);
        let source = lines[start..end].join("\n");
        let language = match (kind, source.trim_start().strip_prefix("%%")) {
            (Kind::Markdown, _) => Language::Markdown,
            (_, Some(magic)) => Language::of_magic(magic),
            (_, None) if source.trim_start().starts_with("%run") => Language::Python,
            (_, None) => bare,
        };
        Self { kind, language, source, line: first_line + start, keeps_lines: true, frozen: false }
    }
}

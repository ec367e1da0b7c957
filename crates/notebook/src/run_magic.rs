//! `%run [-b] [-c] NAME [{parameters}]`.

use serde::Serialize;
use serde_json::{Map, Value};

use crate::text::pattern;
use crate::{Error, Result, relaxed_json};

#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Run {
    pub target: String,
    pub parameters: Map<String, Value>,
    /// `-b`: the target is a script among a notebook's resources.
    pub builtin: bool,
    /// `-c`: the resources of the current notebook, not of the root one.
    pub current: bool,
}

/// Parses what follows `%run`.
pub fn parse(arguments: &str) -> Result<Run> {
    let mut run = Run::default();
    let mut rest = arguments.trim();
    while rest.starts_with('-') {
        let (option, after) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
        match option {
            "-b" | "--builtin" => run.builtin = true,
            "-c" | "--current" => run.current = true,
            _ => return Err(Error::Invalid(format!("%run has no option {option}: Fabric knows only -b and -c"))),
        }
        rest = after.trim_start();
    }
    let quoted = ['"', '\''].into_iter().find_map(|quote| rest.strip_prefix(quote)?.split_once(quote));
    let (target, rest) = quoted.unwrap_or_else(|| {
        let end = pattern!(r"\{|\s#").find(rest).map_or(rest.len(), |found| found.start());
        (rest[..end].trim(), &rest[end..])
    });
    if target.is_empty() {
        return Err(Error::Invalid(r#"%run needs a notebook's name, as in: %run Helpers {"n": 1}"#.to_owned()));
    }
    run.target = target.to_owned();
    let rest = rest.trim();
    if !rest.is_empty() && !rest.starts_with('#') {
        run.parameters = relaxed_json::object(rest).map_err(|error| {
            Error::Invalid(format!("the parameters of %run must be JSON with literal values, not variables: {error}"))
        })?;
    }
    Ok(run)
}

/// Rewrites a cell whose `%run` has its parameters on further lines as one call, which IPython can run.
/// Any other cell comes back as `None`. The call stays on the line of the `%run`.
pub fn join_lines(cell: &str) -> Option<String> {
    let found = pattern!(r"\A((?:[ \t]*(?:#.*)?\n)*)%run[ \t]((?s:.*))\z").captures(cell)?;
    let arguments = found[2].trim_end();
    let (first_line, others) = arguments.split_once('\n')?;
    let is_open = first_line.contains('{') && parse(first_line).is_err();
    (is_open || others.trim_start().starts_with('{'))
        .then(|| format!("{}get_ipython().run_line_magic('run', {})\n", &found[1], Value::from(arguments)))
}

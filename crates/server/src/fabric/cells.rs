//! Cells and queries as Livy statements. `python/local_spark_mcp/remote` is their other half.

use std::sync::atomic::Ordering;

use lsm_notebook::{Language, configure, run_magic, spark_error, sql};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::livy::Turn;
use crate::kernel::strings;
use crate::outcome::{Error, Image, Result};
use crate::text::{abridge, render_table};

macro_rules! python {
    ($path:literal) => {
        include_str!(concat!("../../../../python/local_spark_mcp/", $path, ".py"))
    };
}

/// The local kernel's own code for rows, tracebacks and classes of SQL goes along, so that the results are the same.
const MODULES: [(&str, &str); 4] = [
    ("kernel.frames", python!("kernel/frames")),
    ("kernel.errors", python!("kernel/errors")),
    ("spark.insight", python!("spark/insight")),
    ("remote.statements", python!("remote/statements")),
];
const REPLY_MARK: &str = "\nlsm-reply:";
/// Around a JVM's report, and around the number of a table.
const JVM_REPORT: char = '\x1e';
const TABLE: char = '\x1d';
/// As many as `show()` prints.
const SQL_CELL_ROWS: usize = 20;
pub(super) const MAIN_NAMESPACE: &str = "main";

/// A cell to run, and where.
pub(super) struct Source<'a> {
    pub namespace: &'a str,
    pub label: String,
    pub text: &'a str,
    pub language: Language,
    /// The fields of `errors.Origin`, or null.
    pub origin: Value,
    pub parameters: &'a Map<String, Value>,
    /// How many `%run`s led here.
    pub depth: usize,
}

/// How a cell went, in the local kernel's words.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Ran {
    pub stdout: String,
    pub stderr: String,
    pub images: Vec<Image>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub traceback: Option<String>,
    #[serde(skip_serializing)]
    pub place: Value,
    #[serde(skip_serializing)]
    pub exit_value: Option<String>,
    #[serde(skip_serializing)]
    tables: Vec<Value>,
}

impl Ran {
    pub fn failed(message: String) -> Self {
        Self { traceback: Some(message.clone()), error: Some(message), ..Self::default() }
    }

    /// This one's output, and then all of the next.
    pub fn then(mut self, mut next: Self) -> Self {
        self.images.append(&mut next.images);
        Self { stdout: self.stdout + &next.stdout, stderr: self.stderr + &next.stderr, images: self.images, ..next }
    }
}

/// A JSON string is also a Python one, so the user's text stays text.
fn literal(text: impl ToString) -> Value {
    text.to_string().into()
}

impl Turn<'_> {
    pub fn furnish(&self) -> Result<()> {
        let (loader, modules) = (literal(python!("remote/loader")), literal(json!(MODULES)));
        let code = format!("(lambda names: exec({loader}, names) or names['load']({modules}, globals()))({{}})");
        livy_failure(&self.statement("pyspark", code)?)
            .map_or(Ok(()), |error| Err(Error::failed(format!("cannot prepare the session on Fabric: {error}"))))
    }

    pub fn ask(&self, request: Value) -> Result<Value> {
        let code =
            format!("__import__('sys').modules['local_spark_mcp.remote.statements'].answer({})", literal(request));
        let output = self.statement("pyspark", code)?;
        if let Some(error) = livy_failure(&output) {
            return self.call.check().and(Err(Error::failed(error)));
        }
        let printed = format!("\n{}", output["data"]["text/plain"].as_str().unwrap_or_default());
        let reply = printed.rsplit_once(REPLY_MARK).and_then(|(_, reply)| reply.lines().next());
        let mut reply: Value = reply.and_then(|line| serde_json::from_str(line).ok()).ok_or_else(|| {
            let printed = abridge(printed.trim(), 1000, "ask for less");
            Error::failed(format!("the statement ran, but Fabric did not return all of its result: {printed}"))
        })?;
        for key in ["error", "traceback"] {
            if let Some(Value::String(text)) = reply.get_mut(key) {
                *text = between(text, JVM_REPORT, |report| Some(spark_error::cause(report)));
            }
        }
        Ok(reply)
    }

    /// As [`ask`](Self::ask), where a failure has no output to go with it.
    pub fn demand(&self, request: Value) -> Result<Value> {
        let reply = self.ask(request)?;
        match reply["error"].as_str() {
            Some(error) => self.call.check().and(Err(Error::failed(error))),
            None => Ok(reply),
        }
    }

    pub fn run_sql(&self, params: &Value) -> Result<Value> {
        if sql::split(params["sql"].as_str().unwrap_or_default()).len() > 1 {
            return Err(Error::failed("this takes one statement; for several, run code with %%sql on its first line"));
        }
        self.demand(json!({"method": "query", "sql": params["sql"], "limit": params["limit"]}))
    }

    pub fn run_code(&self, params: &Value) -> Result<Value> {
        let code = params["code"].as_str().unwrap_or_default().trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let mut ran = self.run_cell(&Source {
            namespace: MAIN_NAMESPACE,
            label: format!("cell {}", self.livy.cells_run.fetch_add(1, Ordering::Relaxed) + 1),
            text: &code,
            language: Language::Python,
            origin: Value::Null,
            parameters: &Map::new(),
            depth: 0,
        })?;
        if let Some(value) = &ran.exit_value {
            ran.stdout += &if value.is_empty() { "exited\n".to_owned() } else { format!("exit value: {value}\n") };
        }
        let mut result = json!(ran);
        result["ok"] = ran.error.is_none().into();
        result["interrupted"] = self.call.check().is_err().into();
        Ok(result)
    }

    pub fn run_cell(&self, source: &Source) -> Result<Ran> {
        let (magic, body) = cell_magic(source.text);
        let python = match (magic, source.language) {
            (Some("sql" | "sparksql"), _) | (None, Language::SparkSql) if run_line(&body).is_none() => {
                sql_as_python(&body)
            }
            (Some("spark" | "scala"), _) | (None, Language::Scala) => return self.run_natively("spark", body),
            (Some("sparkr" | "r"), _) | (None, Language::R) => return self.run_natively("sparkr", body),
            (Some("configure"), _) => self.configure(source)?,
            (Some("pyspark" | "python"), _) | (None, Language::Python | Language::SparkSql) => match run_line(&body) {
                Some(arguments) => return self.include(source, run_magic::parse(arguments)?),
                None => body,
            },
            _ => return Ok(Ran::failed("Livy cannot run this kind of cell; a job (--job) can".to_owned())),
        };
        self.run_python(source, &python, &Map::new())
    }

    pub fn run_python(&self, source: &Source, python: &str, values: &Map<String, Value>) -> Result<Ran> {
        let mut ran = Ran::deserialize(self.ask(json!({
            "method": "cell", "namespace": source.namespace, "label": source.label, "source": source.text,
            "python": python, "origin": source.origin, "values": values,
            "rows": self.session.settings.runtime.default_sql_limit,
        }))?)?;
        ran.stdout =
            between(&ran.stdout, TABLE, |number| ran.tables.get(number.parse::<usize>().ok()?).map(render_table));
        Ok(ran)
    }

    fn run_natively(&self, kind: &str, code: String) -> Result<Ran> {
        let output = self.statement(kind, code)?;
        let stdout = output["data"]["text/plain"].as_str().unwrap_or_default().to_owned();
        Ok(Ran { stdout, ..livy_failure(&output).map(Ran::failed).unwrap_or_default() })
    }

    fn configure(&self, source: &Source) -> Result<String> {
        let configuration = configuration(source.text, source.parameters)?.unwrap_or_default();
        let mounts = (!configuration.mounts.is_empty()).then(|| "mountPoints".to_owned());
        let unheeded = configuration.ignored.into_iter().chain(mounts);
        self.session.notify_all(
            unheeded.map(|key| format!("%%configure: {key} has no effect over Livy; a job (--job) heeds it")),
        );
        if let Some(wanted) = &configuration.lakehouse {
            self.require_lakehouse(wanted)?;
        }
        Ok(if configuration.conf.is_empty() {
            String::new()
        } else {
            format!("_lsm_conf({})", literal(json!(configuration.conf)))
        })
    }
}

/// What a `%%configure` cell asks for. `None` for any other cell.
pub(super) fn configuration(text: &str, parameters: &Map<String, Value>) -> Result<Option<configure::Configuration>> {
    let Some(body) = text.trim_start().strip_prefix("%%configure") else { return Ok(None) };
    let mut variable =
        |name: &str| Err(Error::invalid(format!("%%configure cannot read {name} over Livy; a job (--job) can")));
    configure::parse(body.trim_start().trim_start_matches("-f"), parameters, &mut variable).map(Some)
}

/// A cell magic's name, and the cell with that blanked, so that its lines keep their numbers.
fn cell_magic(text: &str) -> (Option<&str>, String) {
    let Some(rest) = text.trim_start().strip_prefix("%%") else { return (None, text.to_owned()) };
    let (name, body) = rest.split_at(rest.find(char::is_whitespace).unwrap_or(rest.len()));
    let blank_lines = text[..text.len() - text.trim_start().len()].matches('\n').count();
    (Some(name), "\n".repeat(blank_lines) + body.trim_start_matches([' ', '\t']))
}

/// What follows `%run`, which on Fabric has its cell to itself.
fn run_line(text: &str) -> Option<&str> {
    let mut rest = text.trim_start();
    while rest.starts_with('#') {
        rest = rest.split_once('\n')?.1.trim_start();
    }
    rest.strip_prefix("%run").filter(|arguments| arguments.starts_with(char::is_whitespace))
}

/// A call for each statement, on the line where that starts.
fn sql_as_python(text: &str) -> String {
    let (mut python, mut line) = (String::new(), 0);
    for statement in sql::split(text) {
        python += &"\n".repeat(statement.line_offset.saturating_sub(line));
        python += &format!("_lsm_sql({}, {SQL_CELL_ROWS});", literal(statement.text));
        line = statement.line_offset;
    }
    python
}

/// Replaces each piece between two marks for which `replace` has something.
fn between(text: &str, mark: char, replace: impl Fn(&str) -> Option<String>) -> String {
    let (mut done, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once(mark) {
        done += before;
        match after.split_once(mark).and_then(|(piece, after)| Some((replace(piece)?, after))) {
            Some((replacement, after)) => {
                done += &replacement;
                rest = after;
            }
            None => {
                done.push(mark);
                rest = after;
            }
        }
    }
    done + rest
}

/// The error in a statement's output. A statement that is `available` may well have failed.
fn livy_failure(output: &Value) -> Option<String> {
    let word = |key| output[key].as_str().unwrap_or("no reason given");
    let trace: String = strings(&output["traceback"]).collect();
    (output["status"] != "ok").then(|| crate::text::stack([format!("{}: {}", word("ename"), word("evalue")), trace]))
}

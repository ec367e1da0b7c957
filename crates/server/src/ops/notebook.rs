//! Running a notebook, and reporting on it cell by cell.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::cells::{Printed, output_cap, shorten};
use super::{Effect, Operation, Spec};
use crate::calls::Call;
use crate::outcome::{Error, Outcome, Result};
use crate::session::Session;
use crate::text::stack;

/// However many cells print, each keeps enough to be recognised.
const LEAST_BYTES_PER_CELL: usize = 400;
/// Each costs a model about as much as a page of text.
const MOST_IMAGES: usize = 10;

/// Run a Fabric notebook (.py, .sql or .ipynb) as Fabric would, against its own default lakehouse. Frozen cells never
/// run. Returns each cell's status and output; a failure names the notebook, the cell and the line.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RunNotebook {
    /// A file, a .Notebook folder, or a notebook's display name
    pub path: String,
    /// Only these cells, such as "0-4,7": from 0, inclusive, markdown counted
    pub cells: Option<String>,
    #[serde(default = "yes")]
    pub stop_on_error: bool,
    /// In place of the notebook's own
    pub default_lakehouse: Option<String>,
    /// Values set after the parameters cell
    pub parameters: Option<Map<String, Value>>,
    /// Run in a namespace of its own; otherwise run_code sees its variables afterwards
    #[serde(default)]
    pub isolated: bool,
    /// Stop it after this long
    pub timeout_seconds: Option<u32>,
    /// Cap on the output; default 20000
    pub max_bytes: Option<usize>,
    /// Also return the executed notebook, for `lsm run --output`.
    #[serde(default)]
    #[schemars(skip)]
    pub ipynb: bool,
}

fn yes() -> bool {
    true
}

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub name: String,
    pub path: Option<PathBuf>,
    pub status: String,
    pub default_lakehouse: Option<String>,
    pub exit_value: Option<String>,
    pub cells_total: usize,
    pub elapsed_s: f64,
    pub failure: Option<Place>,
    pub warnings: Vec<String>,
    cells: Vec<Cell>,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub ipynb: Value,
}

#[derive(Serialize, Deserialize)]
pub struct Place {
    notebook: String,
    path: Option<PathBuf>,
    cell: Option<usize>,
    line: Option<usize>,
}

#[derive(Serialize, Deserialize)]
struct Cell {
    index: usize,
    kind: String,
    language: Option<String>,
    line: Option<usize>,
    status: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[serde(flatten)]
    printed: Printed,
}

impl Operation for RunNotebook {
    const SPEC: Spec = Spec::of::<Self>("run_notebook", Effect::Executes).queued();

    fn run(self, session: &Arc<Session>, call: &Call) -> Result<Outcome> {
        let Self { path, cells, stop_on_error, default_lakehouse, parameters, isolated, ipynb, .. } = self;
        let params = json!({
            "path": path, "cells": cells, "stop_on_error": stop_on_error, "default_lakehouse": default_lakehouse,
            "parameters": parameters, "isolated": isolated, "ipynb": ipynb,
        });
        let limit = self.timeout_seconds.map(|seconds| Duration::from_secs(seconds.into()));
        let result = session.kernel.request_within(session, call, limit, "run_notebook", params)?;
        let cells = result["cells"].as_array().into_iter().flatten();
        session.notify_all(cells.flat_map(|cell| crate::kernel::strings(&cell["notices"])));

        let mut report = Report::deserialize(&result)?;
        report.cells.retain(|cell| cell.kind != "markdown");
        report.abridge(output_cap(self.max_bytes));
        let mut outcome = Outcome::new(report.text(), &report);
        if report.status != "ok" {
            let cause = result["first_traceback"].as_str().filter(|text| !text.is_empty());
            let cause = cause.or(result["first_error"].as_str()).unwrap_or("it did not finish");
            let mut error = call.stop_reason().cloned().unwrap_or_else(|| Error::failed(cause));
            error.message = stack([report.failure.as_ref().map(Place::text).unwrap_or_default(), error.message]);
            outcome.error = Some(shorten(error));
        }
        outcome.images = report.cells.into_iter().flat_map(|cell| cell.printed.images).collect();
        if outcome.images.len() > MOST_IMAGES {
            outcome.images.truncate(MOST_IMAGES);
            outcome.notices.push(format!("only the first {MOST_IMAGES} images are shown; pick cells to see others"));
        }
        Ok(outcome)
    }
}

impl Report {
    fn abridge(&mut self, most_bytes: usize) {
        let printing = self.cells.iter().filter(|cell| !cell.printed.text().is_empty()).count();
        let share = (most_bytes / printing.max(1)).max(LEAST_BYTES_PER_CELL);
        for cell in &mut self.cells {
            cell.printed.abridge(share);
            cell.error = cell.error.take().map(|error| crate::text::abridge(&error, share, "run this cell alone"));
        }
    }

    fn text(&self) -> String {
        let ran = self.cells.iter().filter(|cell| cell.status != "skipped").count();
        let mut lines =
            vec![format!("notebook: {}", self.name), format!("status: {} in {:.1} s", self.status, self.elapsed_s)];
        lines.extend(self.exit_value.iter().map(|value| format!("exit value: {value}")));
        lines.push(format!("cells: {ran} run of {}, markdown counted", self.cells_total));
        lines.extend(self.warnings.iter().map(|warning| format!("warning: {warning}")));
        // The first error is reported in full below, so only later ones are shown with their cells.
        let mut errors = 0;
        for cell in &self.cells {
            let language = cell.language.as_deref().unwrap_or(&cell.kind);
            let reason = cell.reason.as_ref().map(|reason| format!(", {reason}")).unwrap_or_default();
            let line = cell.line.map(|line| format!(" (line {line})")).unwrap_or_default();
            lines.push(format!("[{}] {language} {}{reason}{line}", cell.index, cell.status));
            lines.push(cell.printed.text());
            errors += usize::from(cell.error.is_some());
            lines.extend(cell.error.clone().filter(|_| errors > 1));
        }
        stack(lines)
    }
}

impl Place {
    fn text(&self) -> String {
        let cell = self.cell.map(|cell| format!(", cell {cell}")).unwrap_or_default();
        let line = self.line.map(|line| format!(", line {line}")).unwrap_or_default();
        let path = self.path.as_ref().map(|path| format!(" of {}", path.display())).unwrap_or_default();
        format!("in notebook {}{cell}{line}{path}:", self.notebook)
    }
}

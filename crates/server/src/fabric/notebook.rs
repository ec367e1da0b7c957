//! A notebook from this machine, or from the workspace, run cell by cell in a Livy session.

use std::path::{Path, PathBuf};
use std::time::Instant;

use lsm_mirror::report::{Definition, Lakehouse};
use lsm_notebook::plan::{Plan, Step, plan};
use lsm_notebook::{Kind, Notebook, executed, locate, run_magic};
use lsm_vfs::api::Request;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::cells::{MAIN_NAMESPACE, Ran, Source, configuration};
use super::livy::Turn;
use crate::outcome::{Error, Result};
use crate::text::seconds;

/// Fabric's limit.
const DEEPEST_RUN: usize = 5;

#[derive(Deserialize)]
struct Wanted {
    path: String,
    cells: Option<String>,
    stop_on_error: bool,
    default_lakehouse: Option<String>,
    parameters: Option<Map<String, Value>>,
    isolated: bool,
    ipynb: bool,
}

struct Found {
    name: String,
    /// `None` for one from the workspace.
    path: Option<PathBuf>,
    notebook: Notebook,
}

/// A notebook under way.
struct Running<'a> {
    found: &'a Found,
    namespace: &'a str,
    parameters: &'a Map<String, Value>,
    depth: usize,
}

impl Turn<'_> {
    /// The worker protocol's `run_notebook`.
    pub fn run_notebook(&mut self, params: &Value) -> Result<Value> {
        let wanted = Wanted::deserialize(params)?;
        let (found, parameters) = (self.find(&wanted.path, None)?, wanted.parameters.clone().unwrap_or_default());
        let cells = &found.notebook.cells;
        let Plan { steps, mut warnings } =
            plan(&found.name, &found.notebook, wanted.cells.as_deref(), !parameters.is_empty())?;
        if found.notebook.environment.is_some() {
            warnings.push("it runs in the session's environment (--environment), which need not be its own".into());
        }
        let lakehouse = self.open(self.lakehouse_for(&found, &wanted, &parameters)?)?;

        let began = Instant::now();
        let namespace = if wanted.isolated { format!("notebook-{}", self.call.id) } else { MAIN_NAMESPACE.to_owned() };
        let running = Running { found: &found, namespace: &namespace, parameters: &parameters, depth: 0 };
        let skipped = |(index, cell): (usize, &lsm_notebook::Cell)| {
            json!({
                "index": index, "status": "skipped", "kind": cell.kind, "language": cell.language, "line": cell.line,
                "reason": cell.frozen.then_some("frozen"),
            })
        };
        let mut report = json!({
            "name": found.name, "path": found.path, "status": "ok", "default_lakehouse": lakehouse.name,
            "cells_total": cells.len(), "warnings": warnings,
            "cells": cells.iter().enumerate().map(skipped).collect::<Value>(),
        });
        self.each_cell(&running, &steps, |index, ran| {
            let goes_on = ran.exit_value.is_none() && (ran.error.is_none() || !wanted.stop_on_error);
            record(&mut report, &found, index, ran);
            goes_on
        })?;
        report["elapsed_s"] = seconds(began.elapsed()).into();
        if wanted.isolated && self.call.check().is_ok() {
            // It only frees memory.
            let _ = self.ask(json!({"method": "forget", "namespace": namespace}));
        }
        if wanted.ipynb {
            let (cells, names) = (Vec::deserialize(&report["cells"])?, Vec::from_iter(parameters.keys().cloned()));
            report["ipynb"] = executed::as_ipynb(&found.notebook, &cells, &names);
        }
        Ok(report)
    }

    /// `%run`: another notebook, in the caller's namespace.
    pub fn include(&self, caller: &Source, run: run_magic::Run) -> Result<Ran> {
        if run.builtin {
            return Err(Error::invalid("%run -b needs the notebook's resources, which only a job (--job) has"));
        }
        if caller.depth >= DEEPEST_RUN {
            return Err(Error::invalid(format!("%run nests at most {DEEPEST_RUN} deep, and {} is deeper", run.target)));
        }
        let found = self.find(&run.target, caller.origin["path"].as_str().map(Path::new))?;
        let running = Running {
            found: &found,
            namespace: caller.namespace,
            parameters: &run.parameters,
            depth: caller.depth + 1,
        };
        let mut all = Ran::default();
        let Plan { steps, .. } = plan(&found.name, &found.notebook, None, !run.parameters.is_empty())?;
        self.each_cell(&running, &steps, |_, ran| {
            all = std::mem::take(&mut all).then(ran);
            all.error.is_none() && all.exit_value.is_none()
        })?;
        Ok(all)
    }

    /// Takes the steps for as long as `after` says to.
    fn each_cell(&self, running: &Running, steps: &[Step], mut after: impl FnMut(usize, Ran) -> bool) -> Result<()> {
        let (found, cells) = (running.found, &running.found.notebook.cells);
        let source = |index: usize| Source {
            namespace: running.namespace,
            label: format!("{}, cell {index}", found.name),
            text: &cells[index].source,
            language: cells[index].language,
            origin: json!({
                "notebook": found.name, "path": found.path, "cell": index, "first_line": cells[index].line,
                "keeps_lines": cells[index].keeps_lines,
            }),
            parameters: running.parameters,
            depth: running.depth,
        };
        for step in steps {
            let &Step::Cell(index) = step else {
                self.run_python(&source(0), "", running.parameters)?;
                continue;
            };
            if running.depth == 0 {
                let place = json!({"name": found.name, "cell": index, "cells_total": cells.len()});
                *self.livy.status.lock() = json!({"notebook": place});
            }
            let ran = self.run_cell(&source(index));
            // Only the cell's own failure may be passed over. After any other, its statement may still be running.
            let is_whole = ran.is_ok();
            if !after(index, ran.unwrap_or_else(|error| Ran::failed(error.message))) || !is_whole {
                break;
            }
        }
        Ok(())
    }

    fn find(&self, reference: &str, asker: Option<&Path>) -> Result<Found> {
        let settings = &self.session.settings;
        let export = settings.notebooks.root.as_deref();
        let Some(item) = locate::notebook(reference, asker, &settings.project_dir, export)? else {
            return self.fetch(reference.trim_start_matches('/'));
        };
        Ok(Found { name: item.name, notebook: lsm_notebook::read(&item.path)?, path: Some(item.path) })
    }

    fn fetch(&self, name: &str) -> Result<Found> {
        let request = Request::Definition { item: name.to_owned(), kind: "Notebook".to_owned(), workspace: None };
        let definition: Definition = self.session.mirror()?.call(request)?;
        let parts = definition.parts.iter().map(|part| (part.path.as_str(), part.text.as_str()));
        let notebook = lsm_notebook::from_definition(name, parts)?;
        Ok(Found { name: name.to_owned(), path: None, notebook })
    }

    fn lakehouse_for(
        &self,
        found: &Found,
        wanted: &Wanted,
        parameters: &Map<String, Value>,
    ) -> Result<Option<Lakehouse>> {
        let given = wanted
            .default_lakehouse
            .clone()
            .map(|name| lsm_notebook::Lakehouse { name: Some(name), ..Default::default() });
        let mut configured = None;
        for cell in found.notebook.cells.iter().filter(|cell| !cell.frozen && cell.kind != Kind::Markdown) {
            configured = configured.or(configuration(&cell.source, parameters)?.and_then(|it| it.lakehouse));
        }
        configured.or(given).or(found.notebook.lakehouse.clone()).map(|named| self.resolve(&named)).transpose()
    }

    /// As Fabric does: by id where there is one, since the writes that follow are real.
    fn resolve(&self, named: &lsm_notebook::Lakehouse) -> Result<Lakehouse> {
        let name = named.id.clone().or(named.name.clone()).unwrap_or_default();
        let found = self.session.mirror()?.call(Request::Lakehouse { name, workspace: named.workspace_id.clone() });
        found.map_err(|error| {
            Error::new(error.kind, format!("the default lakehouse: {error}; name one with --lakehouse"))
        })
    }

    pub fn require_lakehouse(&self, named: &lsm_notebook::Lakehouse) -> Result<()> {
        self.livy.require(&self.resolve(named)?)
    }
}

fn record(report: &mut Value, found: &Found, index: usize, ran: Ran) {
    if ran.error.is_some() && report["status"] == "ok" {
        let line = found.notebook.cells[index].line;
        let start = json!({"notebook": found.name, "path": found.path, "cell": index, "line": line});
        report["status"] = "error".into();
        report["failure"] = if ran.place.is_null() { start } else { ran.place.clone() };
        report["first_traceback"] = json!(ran.traceback);
    }
    report["exit_value"] = json!(ran.exit_value);
    let entry = &mut report["cells"][index];
    entry["status"] = match (&ran.error, &ran.exit_value) {
        (Some(_), _) => "error",
        (_, Some(_)) => "exited",
        _ => "ok",
    }
    .into();
    if let (Some(entry), Value::Object(output)) = (entry.as_object_mut(), json!(ran)) {
        entry.extend(output);
    }
}

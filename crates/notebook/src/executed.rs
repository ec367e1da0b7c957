//! A notebook that has run, as an `.ipynb` with its outputs.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Cell, Kind, Notebook};

/// How one cell went, as a run's report has it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct CellReport {
    status: String,
    stdout: String,
    stderr: String,
    images: Vec<Image>,
    error: Option<String>,
    traceback: String,
}

#[derive(Deserialize)]
struct Image {
    mime: String,
    data: String,
}

/// `reports` has an entry for each cell. Of the parameters only the names are kept, since a value may be a password.
pub fn as_ipynb(notebook: &Notebook, reports: &[CellReport], parameter_names: &[String]) -> Value {
    let mut count = 0;
    let cells = notebook.cells.iter().zip(reports).enumerate().map(|(index, (cell, report))| {
        let (id, source) = (format!("cell-{index}"), &cell.source);
        if cell.kind == Kind::Markdown {
            return json!({"id": id, "cell_type": "markdown", "metadata": {}, "source": source});
        }
        let has_run = report.status != "skipped";
        count += usize::from(has_run);
        json!({
            "id": id, "cell_type": "code", "metadata": cell_metadata(cell), "source": source,
            "execution_count": has_run.then_some(count), "outputs": report.outputs(),
        })
    });
    let cells: Value = cells.collect();

    let kernel = if notebook.python_only { "jupyter" } else { "synapse_pyspark" };
    let mut metadata = json!({
        "kernelspec": {"name": kernel, "display_name": kernel}, "language_info": {"name": "python"},
        "parameters": parameter_names,
    });
    if let Some(home) = &notebook.lakehouse {
        metadata["dependencies"]["lakehouse"] = json!({
            "default_lakehouse": home.id, "default_lakehouse_name": home.name,
            "default_lakehouse_workspace_id": home.workspace_id,
        });
    }
    json!({"nbformat": 4, "nbformat_minor": 5, "metadata": metadata, "cells": cells})
}

fn cell_metadata(cell: &Cell) -> Value {
    let mut metadata = json!({"microsoft": {"language": cell.language}});
    if cell.frozen {
        metadata["run_control"] = json!({"frozen": true});
    }
    if cell.kind == Kind::Parameters {
        metadata["tags"] = json!(["parameters"]);
    }
    metadata
}

impl CellReport {
    fn outputs(&self) -> Value {
        let streams = [("stdout", &self.stdout), ("stderr", &self.stderr)].into_iter();
        let streams = streams.filter(|(_, text)| !text.is_empty());
        let streams = streams.map(|(name, text)| json!({"output_type": "stream", "name": name, "text": text}));
        let image =
            |Image { mime, data }: &Image| json!({"output_type": "display_data", "metadata": {}, "data": {mime: data}});
        let error = self.error.as_deref().map(|error| {
            let (name, message) = error.split_once(": ").unwrap_or((error, ""));
            let lines = Vec::from_iter(self.traceback.lines());
            json!({"output_type": "error", "ename": name, "evalue": message, "traceback": lines})
        });
        streams.chain(self.images.iter().map(image)).chain(error).collect()
    }
}

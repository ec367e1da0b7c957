//! `lsm run`: notebooks for a terminal or a CI job.

use std::path::{Path, PathBuf};
use std::time::Instant;

use lsm_notebook::locate;
use serde_json::{Map, Value, json};

use super::context::{Context, Venue};
use super::junit::{self, Case};
use super::on_fabric::{self, OnFabric};
use super::write;
use crate::fabric::job::RunJob;
use crate::ops::notebook::RunNotebook;
use crate::outcome::{Error, Kind, Outcome, Result};
use crate::text::{count, stack};

#[derive(clap::Args)]
pub struct Run {
    /// Files, .Notebook folders or display names, run in this order
    #[arg(required = true, value_name = "NOTEBOOK")]
    notebooks: Vec<String>,
    /// Set a parameter. A number, true, false or other JSON keeps its type, and anything else is text
    #[arg(long = "param", short, value_name = "NAME=VALUE", value_parser = parameter)]
    parameters: Vec<(String, Value)>,
    /// Only these cells, such as 0-4,7: from 0, inclusive, markdown counted
    #[arg(long)]
    cells: Option<String>,
    /// The default lakehouse, in place of each notebook's own
    #[arg(long, value_name = "NAME")]
    lakehouse: Option<String>,
    /// Go on to the next cell after an error
    #[arg(long)]
    keep_going: bool,
    /// Give each notebook a new sandbox, and throw it away afterwards
    #[arg(long, conflicts_with = "on")]
    fresh: bool,
    /// Stop each notebook after this many seconds
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
    timeout: Option<u32>,
    /// Write a JUnit XML report, with a test case for each notebook
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Write the executed notebook to this .ipynb file, or each one into this folder
    #[arg(long, value_name = "PATH")]
    output: Option<PathBuf>,
    #[command(flatten)]
    fabric: OnFabric,
    /// With --on fabric, start the workspace's own notebook as a job, and follow it to its end
    #[arg(long, requires = "on", conflicts_with_all = ["cells", "keep_going", "output", "environment"])]
    job: bool,
}

fn parameter(pair: &str) -> std::result::Result<(String, Value), &'static str> {
    let (name, text) = pair.split_once('=').ok_or("expected NAME=VALUE")?;
    // A number that would not survive the trip, such as 1.10 or 1e5, was meant as text.
    let typed = serde_json::from_str::<Value>(text)
        .ok()
        .filter(|value| value.as_number().is_none_or(|n| n.to_string() == text));
    let python_bool = ["False", "True"].iter().position(|name| *name == text).map(|index| Value::Bool(index == 1));
    Ok((name.to_owned(), typed.or(python_bool).unwrap_or_else(|| text.into())))
}

impl Run {
    pub fn run(&self, context: &Context) -> Result<Outcome> {
        if self.notebooks.len() > 1 && self.output.as_deref().is_some_and(is_ipynb) {
            return Err(Error::invalid("with several notebooks, --output must be a folder"));
        }
        let mut cases = if self.job {
            let venue = self.fabric.venue_for_jobs(context, &self.notebooks)?;
            self.each(|notebook| venue.run(&self.as_job(notebook), true))
        } else if self.fabric.is_wanted() {
            let venue = self.fabric.venue_for_cells(context)?;
            self.each(|notebook| venue.run(&self.request(notebook), false))
        } else if self.fresh {
            self.each(|notebook| in_fresh_sandbox(context, &self.request(notebook)))
        } else {
            let run_all = |venue: &Venue| Ok(self.each(|notebook| venue.run(&self.request(notebook), false)));
            context.with_session(&self.request(&self.notebooks[0]), run_all)?
        };

        let mut written = Vec::new();
        for case in &mut cases {
            let executed = case.outcome.data.as_object_mut().and_then(|data| data.remove("ipynb"));
            if let (Some(output), Some(executed)) = (&self.output, executed) {
                let path = output_path(output, &case.name, &written);
                write(&path, &executed.as_str().map_or_else(|| format!("{executed:#}\n"), str::to_owned))?;
                written.push(path);
            }
        }
        if let Some(path) = &self.junit {
            write(path, &junit::report(&cases))?;
        }
        let mut outcome = combine(cases);
        if self.fabric.is_wanted() {
            outcome.notices.extend(on_fabric::check_all_closed(context).err().map(|error| error.message));
        }
        Ok(outcome)
    }

    fn each(&self, run: impl Fn(&str) -> Result<Outcome>) -> Vec<Case> {
        let mut cases = Vec::new();
        for notebook in &self.notebooks {
            let began = Instant::now();
            let outcome = run(notebook).unwrap_or_else(Outcome::from);
            let interrupted = outcome.kind() == Some(Kind::Interrupted);
            let name = outcome.data["name"].as_str().unwrap_or(notebook).to_owned();
            cases.push(Case { name, elapsed: began.elapsed(), outcome });
            if interrupted {
                break;
            }
        }
        cases
    }

    fn as_job(&self, notebook: &str) -> RunJob {
        RunJob {
            notebook: notebook.to_owned(),
            parameters: Map::from_iter(self.parameters.clone()),
            lakehouse: self.lakehouse.clone(),
            timeout_seconds: self.timeout,
        }
    }

    fn request(&self, notebook: &str) -> RunNotebook {
        // The kernel's working directory is the project's, which need not be ours.
        let here = std::env::current_dir().ok().and_then(|here| locate::notebook_at(&here.join(notebook)));
        RunNotebook {
            path: here.map_or_else(|| notebook.to_owned(), |item| item.path.to_string_lossy().into_owned()),
            cells: self.cells.clone(),
            stop_on_error: !self.keep_going,
            default_lakehouse: self.lakehouse.clone(),
            parameters: Some(Map::from_iter(self.parameters.clone())),
            // Or a notebook could pass on variables that an earlier one left.
            isolated: true,
            timeout_seconds: self.timeout,
            max_bytes: super::UNCAPPED,
            ipynb: self.output.is_some(),
        }
    }
}

fn is_ipynb(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("ipynb"))
}

fn in_fresh_sandbox(context: &Context, request: &RunNotebook) -> Result<Outcome> {
    let run = |settings| context.private(settings).run(request, false);
    super::sandboxes::in_throwaway(context, context.settings().clone(), run)
}

fn output_path(output: &Path, name: &str, taken: &[PathBuf]) -> PathBuf {
    if is_ipynb(output) {
        return output.to_owned();
    }
    // A display name is any text.
    let stem = name.replace(|c: char| c.is_control() || r#"/\:*?"<>|"#.contains(c), "_");
    let mut path = output.join(format!("{stem}.ipynb"));
    if taken.contains(&path) {
        path = output.join(format!("{stem}-{}.ipynb", taken.len() + 1));
    }
    path
}

fn combine(cases: Vec<Case>) -> Outcome {
    let failures: Vec<_> = cases.iter().filter_map(|case| Some((&case.name, case.outcome.error.as_ref()?))).collect();
    let error = failures.last().map(|&(_, last)| match cases.len() {
        1 => last.clone(),
        total => {
            let heading = format!("{} of {} failed", failures.len(), count(total, "notebook"));
            Error::new(
                last.kind,
                stack([heading].into_iter().chain(failures.iter().map(|(name, e)| format!("{name}: {e}")))),
            )
        }
    });
    let entry = |case: &Case| {
        let mut data = case.outcome.data.clone();
        data["name"] = json!(case.name);
        data["error"] = json!(case.outcome.error);
        data
    };
    let texts: Vec<_> = cases.iter().map(|case| case.outcome.text.as_str()).filter(|text| !text.is_empty()).collect();
    let mut combined =
        Outcome::new(texts.join("\n\n"), json!({"notebooks": cases.iter().map(entry).collect::<Value>()}));
    combined.error = error;
    for Case { outcome, .. } in cases {
        combined.notices.extend(outcome.notices);
        combined.images.extend(outcome.images);
    }
    combined
}

#[test]
fn parameters_keep_what_was_typed() {
    let value = |text: &str| parameter(&format!("p={text}")).map(|(_, value)| value);
    let typed = ["3", "0.5", "true", "False", "[1]", "\"3\"", "007", "1.10", "2026-01-02", "a=b"].map(value);
    let expected = json!([3, 0.5, true, false, [1], "3", "007", "1.10", "2026-01-02", "a=b"]);
    assert_eq!(typed.into_iter().collect::<std::result::Result<Value, _>>(), Ok(expected));
}

//! How a notebook's runs on Fabric went. It only reads.

use std::sync::Arc;

use chrono::{DateTime, SecondsFormat, Utc};
use lsm_mirror::compute::{DriverLog, Order, Run};
use lsm_vfs::api::Request;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Effect, Operation, Spec};
use crate::calls::Call;
use crate::outcome::{Error, Kind, Outcome, Result};
use crate::session::Session;
use crate::text::{abridge, aligned, count, last_lines_of, one_line, stack};

const RUNS: usize = 10;
/// Enough for a traceback.
const LOG_LINES: usize = 40;
/// A plan or a conf can be one line of any length.
const LINE_BYTES: usize = 500;
const REASON_BYTES: usize = 1500;

/// List a workspace notebook's recent runs on Fabric, with their failure reasons and the driver log of the latest
/// failure. To replay one here, give its start time to reset_runtime as `as_of`, then use run_notebook.
#[derive(Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct FabricRuns {
    /// The notebook's display name or id
    pub notebook: String,
    /// Only this run, with its log
    #[arg(long, value_name = "ID")]
    pub run: Option<String>,
    /// Most runs to list; default 10
    #[arg(long)]
    pub limit: Option<usize>,
    /// Lines from the end of each log; default 40
    #[arg(long)]
    pub lines: Option<usize>,
    /// Only log lines that hold this text, in any letter case
    #[arg(long, value_name = "TEXT")]
    pub contains: Option<String>,
}

impl Operation for FabricRuns {
    const SPEC: Spec = Spec::of::<Self>("fabric_runs", Effect::Reads);

    fn run(self, session: &Arc<Session>, call: &Call) -> Result<Outcome> {
        let (mirror, notebook) = (session.mirror()?, || self.notebook.clone());
        let mut runs: Vec<Run> = match self.run.clone() {
            Some(id) => {
                vec![mirror.call_unless_stopped(call, Request::Fabric(Order::Run { notebook: notebook(), id }))?]
            }
            None => mirror.call_unless_stopped(call, Request::Fabric(Order::Runs { notebook: notebook() }))?,
        };
        let total = runs.len();
        runs.truncate(self.limit.unwrap_or(RUNS));
        if self.run.is_none() {
            for reason in runs.iter_mut().filter_map(|run| run.failure_reason.as_mut()) {
                *reason = abridge(reason, REASON_BYTES, "name the run to see all of it");
            }
        }
        let mut outcome = Outcome::new(listing(&runs, total), json!({"runs": runs, "total": total}));
        let Some(shown) = runs.iter().find(|run| self.run.is_some() || run.status == "Failed") else {
            return Ok(outcome);
        };

        let mut parts = vec![outcome.text];
        let log = Request::Fabric(Order::DriverLog { notebook: notebook(), id: shown.id.clone() });
        match mirror.call_unless_stopped::<DriverLog>(call, log) {
            Ok(log) => {
                let [stdout, stderr] = [&log.stdout, &log.stderr].map(|text| self.last_lines(text));
                let filled =
                    [("stdout", &stdout), ("stderr", &stderr)].into_iter().filter(|(_, lines)| !lines.is_empty());
                parts.extend(
                    filled.map(|(file, lines)| format!("driver {file} of {}:\n{}", shown.id, lines.join("\n"))),
                );
                outcome.data["log"] = json!({"run": shown.id, "stdout": stdout, "stderr": stderr});
            }
            Err(error @ Error { kind: Kind::Interrupted, .. }) => return Err(error),
            Err(error) => outcome.notices.push(format!("no driver log of {}: {error}", shown.id)),
        }
        if let Some(as_of) = shown.started.map(stamp) {
            parts.push(format!("To replay it here, on the tables as they were, use as_of {as_of}"));
            outcome.data["as_of"] = as_of.into();
        }
        outcome.text = stack(parts);
        Ok(outcome)
    }
}

impl FabricRuns {
    fn last_lines(&self, log: &str) -> Vec<String> {
        let tidy = |line: &str| abridge(&one_line(&line.replace('\t', "    ")), LINE_BYTES, "Fabric has the rest");
        last_lines_of(log, self.lines.unwrap_or(LOG_LINES), self.contains.as_deref()).into_iter().map(tidy).collect()
    }
}

fn listing(runs: &[Run], total: usize) -> String {
    if total == 0 {
        return "Fabric lists no runs of this notebook as a job.".to_owned();
    }
    let row = |run: &Run| {
        let took = run.ended.zip(run.started).map(|(ended, started)| format!("{} s", (ended - started).num_seconds()));
        let cells = [Some(run.id.clone()), Some(run.status.clone()), run.started.map(stamp), took, run.trigger.clone()];
        cells.map(Option::unwrap_or_default)
    };
    let mut parts = vec![aligned(&["run", "status", "started", "took", "trigger"], runs.iter().map(row))];
    parts.extend((total > runs.len()).then(|| format!("[{} more; raise the limit]", count(total - runs.len(), "run"))));
    for run in runs {
        parts.extend(run.failure_reason.iter().map(|reason| format!("{} failed: {}", run.id, one_line(reason))));
        parts.extend(run.exit_value.iter().map(|value| format!("exit value: {}", one_line(value))));
    }
    stack(parts)
}

fn stamp(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Millis, true)
}

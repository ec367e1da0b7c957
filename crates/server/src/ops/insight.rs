//! Why was it slow, why did it fail: Spark's jobs and stages, and the driver's log.

use std::path::PathBuf;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::cells::output_cap;
use super::{Effect, Operation, Spec};
use crate::calls::Call;
use crate::kernel;
use crate::outcome::{Error, Outcome, Result};
use crate::session::Session;
use crate::text::{abridge, aligned, last_lines, size, stack};

/// One Delta write is about ten jobs, so this covers the last statement or two.
const JOBS_SHOWN: usize = 20;
/// A screenful or two.
const LOG_LINES: usize = 50;
/// The usual sign of skew: the slowest task takes several times the median, and long enough to matter.
const SKEW_RATIO: f64 = 3.0;
const SKEW_FLOOR_MS: f64 = 1000.0;

#[derive(Serialize, Deserialize)]
struct Job {
    id: u64,
    status: String,
    description: String,
    elapsed_ms: u64,
    tasks_done: u64,
    tasks_total: u64,
    tasks_failed: u64,
}

#[derive(Serialize, Deserialize)]
struct Stage {
    id: u64,
    status: String,
    tasks: u64,
    median_task_ms: f64,
    slowest_task_ms: f64,
    input_bytes: u64,
    shuffle_bytes: u64,
    spilled_bytes: u64,
    /// The exception of a failed task.
    failure: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Detail {
    job: Job,
    stages: Vec<Stage>,
    plan: Option<String>,
}

/// Why was it slow, why did it fail. Lists recent Spark jobs, and the bytes that the last call read from the network
/// and the cache. With `job`: its stages with skew and spill, a failed task's exception, and the query plan. Answers
/// during a cell.
#[derive(Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct SparkJobs {
    /// Look into this job
    pub job: Option<u32>,
    /// How many jobs to list; default 20
    #[arg(long)]
    pub limit: Option<u16>,
}

impl Operation for SparkJobs {
    const SPEC: Spec = Spec::of::<Self>("spark_jobs", Effect::Reads).in_session();

    fn run(self, session: &Arc<Session>, _: &Call) -> Result<Outcome> {
        let limit = self.limit.map_or(JOBS_SHOWN, usize::from);
        let params = json!({"method": "spark_status", "params": {"job": self.job, "limit": limit}});
        match session.kernel.ask("engine", params)? {
            Value::Null => Ok(Outcome::new("Spark has not started, so there are no jobs.", json!({"jobs": []}))),
            detail if self.job.is_some() => Ok(describe(serde_json::from_value(detail)?)),
            jobs => Ok(list(session, &serde_json::from_value::<Vec<Job>>(jobs)?, limit)),
        }
    }
}

fn seconds(milliseconds: f64) -> String {
    format!("{:.2} s", milliseconds / 1000.0)
}

fn job_table(jobs: &[Job]) -> String {
    let row = |job: &Job| {
        let failed = if job.tasks_failed > 0 { format!(", {} failed", job.tasks_failed) } else { String::new() };
        let tasks = format!("{}/{}{failed}", job.tasks_done, job.tasks_total);
        [job.id.to_string(), job.status.clone(), seconds(job.elapsed_ms as f64), tasks, job.description.clone()]
    };
    aligned(&["job", "status", "time", "tasks", "description"], jobs.iter().map(row))
}

fn list(session: &Session, jobs: &[Job], limit: usize) -> Outcome {
    let cost = session.last_cost();
    let mut lines = vec![job_table(jobs)];
    lines.extend((jobs.len() == limit).then(|| format!("[the latest {limit}; raise the limit for older ones]")));
    lines.extend(cost.iter().map(|cost| {
        let (network, cache) = (size(cost.bytes_from_network), size(cost.bytes_from_cache));
        format!(
            "The last {} took {} s, and read {network} from the network and {cache} from the cache.",
            cost.call, cost.elapsed_s
        )
    }));
    Outcome::new(stack(lines), json!({"jobs": jobs, "last_call": cost}))
}

fn describe(mut detail: Detail) -> Outcome {
    let half = output_cap(None) / 2;
    detail.plan = detail.plan.map(|plan| abridge(&plan, half, "EXPLAIN gives the whole plan"));
    let mut findings = Vec::new();
    for stage in &mut detail.stages {
        if stage.slowest_task_ms > SKEW_FLOOR_MS && stage.slowest_task_ms > SKEW_RATIO * stage.median_task_ms {
            findings
                .push(format!("stage {} is skewed: one task far outlasts the rest; look for a frequent key", stage.id));
        }
        if stage.spilled_bytes > 0 {
            findings.push(format!("stage {} spilled to disk; use more partitions or spark.driver_memory", stage.id));
        }
        stage.failure = stage.failure.take().map(|failure| abridge(&failure, half, "driver_log has all of it"));
    }
    let row = |stage: &Stage| {
        let [input, shuffle, spilled] = [stage.input_bytes, stage.shuffle_bytes, stage.spilled_bytes].map(size);
        let [median, slowest] = [stage.median_task_ms, stage.slowest_task_ms].map(seconds);
        [stage.id.to_string(), stage.status.clone(), stage.tasks.to_string(), median, slowest, input, shuffle, spilled]
    };
    let header = ["stage", "status", "tasks", "median task", "slowest", "input", "shuffle", "spilled"];
    let mut parts = vec![job_table(std::slice::from_ref(&detail.job)), aligned(&header, detail.stages.iter().map(row))];
    parts.extend(findings.iter().cloned());
    let failure = |stage: &Stage| Some(format!("stage {} failed:\n{}", stage.id, stage.failure.as_ref()?));
    parts.extend(detail.stages.iter().filter_map(failure).chain(detail.plan.clone()));
    let mut outcome = Outcome::new(parts.join("\n\n"), detail);
    outcome.data["findings"] = json!(findings);
    outcome
}

/// Read the end of the Spark driver's log, which has the full Java stack traces that errors leave out.
#[derive(Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct DriverLog {
    /// How many lines; default 50
    #[arg(long, short = 'n')]
    pub lines: Option<usize>,
    /// Only lines that hold this text, in any letter case
    #[arg(long, value_name = "TEXT")]
    pub contains: Option<String>,
}

impl Operation for DriverLog {
    const SPEC: Spec = Spec::of::<Self>("driver_log", Effect::Reads).in_session();

    fn run(self, session: &Arc<Session>, _: &Call) -> Result<Outcome> {
        let sandbox_dir = session.mirror()?.info()?.sandbox_dir;
        let named = session.kernel.snapshot()["log_file"].as_str().map(PathBuf::from);
        let candidates = named.into_iter().chain([sandbox_dir.join(kernel::LOG_FILE)]);
        let Some(path) = candidates.into_iter().find(|path| path.exists()) else {
            return Ok(Outcome::new("No kernel has run yet, so there is no log.", json!({"log": ""})));
        };
        let lines = last_lines(&path, self.lines.unwrap_or(LOG_LINES), self.contains.as_deref());
        let lines = lines.map_err(Error::while_trying(format!("read {}", path.display())))?;
        let log = abridge(&lines.join("\n"), output_cap(None), "filter the lines, or read the file");
        let heading = format!("The last {} of {}:", crate::text::count(lines.len(), "line"), path.display());
        Ok(Outcome::new(stack([&heading, &log]), json!({"path": path, "log": log})))
    }
}

//! Running Python and SQL in the kernel.

use std::sync::Arc;

use lsm_config::WriteMode;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Effect, Operation, Spec};
use crate::calls::Call;
use crate::kernel;
use crate::outcome::{Error, Image, Kind, Outcome, Result};
use crate::session::Session;
use crate::text::{Rows, abridge, count, stack};

/// About 5,000 tokens: a wide table of 100 rows fits, and one result cannot fill a model's context.
const OUTPUT_BYTES: usize = 20_000;
const HOW_TO_GET_MORE: &str = "raise max_bytes, or print less";

/// What one cell printed and drew.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Printed {
    pub stdout: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub stderr: String,
    #[serde(skip_serializing)]
    pub images: Vec<Image>,
}

impl Printed {
    pub fn abridge(&mut self, most_bytes: usize) {
        self.stdout = abridge(&self.stdout, most_bytes, HOW_TO_GET_MORE);
        // Mostly warnings, so it gets the smaller share.
        self.stderr = abridge(&self.stderr, most_bytes / 4, HOW_TO_GET_MORE);
    }

    pub fn text(&self) -> String {
        let stderr = if self.stderr.trim().is_empty() { String::new() } else { format!("stderr:\n{}", self.stderr) };
        stack([&self.stdout, &stderr])
    }
}

pub(super) fn output_cap(max_bytes: Option<usize>) -> usize {
    max_bytes.unwrap_or(OUTPUT_BYTES)
}

/// An exception's message can hold any amount of data.
pub(super) fn shorten(error: Error) -> Error {
    Error::new(error.kind, abridge(&error.message, OUTPUT_BYTES / 2, "catch the error to print parts of it"))
}

/// Run Python as a Fabric notebook cell. Variables last between calls. `spark`, `sc`, `F`, `T`, `Window`,
/// `notebookutils` and `display` are bound, magics such as %%sql and %run work, and files are at
/// /lakehouse/default/Files. Returns what it prints, the last expression, and figures as images.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RunCode {
    pub code: String,
    /// Cap on the output; default 20000
    pub max_bytes: Option<usize>,
}

impl Operation for RunCode {
    const SPEC: Spec = Spec::of::<Self>("run_code", Effect::Executes).queued();

    fn run(self, session: &Arc<Session>, call: &Call) -> Result<Outcome> {
        let result = session.kernel.request(session, call, "run_code", json!({"code": self.code}))?;
        let mut printed = Printed::deserialize(&result)?;
        printed.abridge(output_cap(self.max_bytes));

        let error = (result["ok"] != true).then(|| {
            let mut error = kernel::failure(call, &result);
            // The traceback ends with the error, and adds the user's lines.
            if let Some(traceback) =
                result["traceback"].as_str().filter(|t| !t.is_empty() && error.kind == Kind::Failed)
            {
                error.message = traceback.to_owned();
            }
            shorten(error)
        });
        let mut outcome = Outcome { error, ..Outcome::new(printed.text(), &printed) };
        outcome.images = printed.images;
        Ok(outcome)
    }
}

/// Run one Spark SQL statement. Name tables as on Fabric: table, lakehouse.table or lakehouse.schema.table; no mount
/// step is needed. Returns rows, or how many a write changed. For columns and row counts, describe_table is faster.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RunSql {
    pub sql: String,
    /// Most rows to return; default 100
    #[schemars(range(min = 1))]
    pub limit: Option<usize>,
    /// Cap on the output; default 20000
    pub max_bytes: Option<usize>,
}

impl Operation for RunSql {
    const SPEC: Spec = Spec::of::<Self>("run_sql", Effect::Queries).queued();

    fn run(self, session: &Arc<Session>, call: &Call) -> Result<Outcome> {
        let runtime = &session.settings.runtime;
        let limit = self.limit.unwrap_or(runtime.default_sql_limit);
        if limit == 0 {
            return Err(Error::invalid("limit must be above 0"));
        }
        if runtime.write_mode == WriteMode::Writethrough && !call.approved {
            guard(session, call, &self.sql)?;
        }
        if runtime.query_timeout.is_some() {
            // Spark's start is not the query's time.
            session.kernel.request(session, call, "start_spark", json!({}))?;
        }
        let params = json!({"sql": self.sql, "limit": limit, "exact": true});
        let result = session.kernel.request_within(session, call, runtime.query_timeout, "run_sql", params);
        let result = result.map_err(shorten)?;

        let mut rows = Rows::deserialize(&result)?;
        let metrics = &result["metrics"];
        if rows.columns.is_empty() || metrics["affected_rows"].is_u64() {
            let mut outcome = Outcome::new(describe_write(metrics), &rows);
            outcome.data["metrics"] = metrics.clone();
            return Ok(outcome);
        }
        let most_bytes = output_cap(self.max_bytes);
        let capped = rows.keep_within(most_bytes, HOW_TO_GET_MORE);
        let mut outcome = Outcome::new(rows.render(), &rows);
        if capped {
            outcome.notices.push(format!("rows past {most_bytes} bytes are left out; raise max_bytes or select less"));
        }
        Ok(outcome)
    }
}

/// In writethrough, only reads and changes to rows go ahead unasked.
fn guard(session: &Session, call: &Call, sql: &str) -> Result<()> {
    let class = session.kernel.engine(session, call, "classify_sql", json!({"sql": sql}))?;
    let what = match class["kind"].as_str() {
        Some("read" | "data") => return Ok(()),
        Some("schema") => "changes a schema",
        _ => "may do more than read or change rows",
    };
    let plan = class["plan"].as_str().unwrap_or("unknown");
    let message = format!("This statement {what} ({plan}), and in writethrough it acts on the real OneLake:\n{sql}");
    Err(Error::new(Kind::NeedsApproval, message))
}

fn describe_write(metrics: &Value) -> String {
    let Some(affected) = metrics["affected_rows"].as_u64() else { return "(statement executed)".to_owned() };
    let kinds = ["inserted", "updated", "deleted"].into_iter();
    let parts: Vec<_> = kinds.filter_map(|kind| Some(format!("{} {kind}", metrics[kind].as_u64()?))).collect();
    let detail = if parts.len() > 1 { format!(" ({})", parts.join(", ")) } else { String::new() };
    format!("{} affected{detail}", count(affected, "row"))
}

//! A notebook's runs: starting one as a job, and reading how they went.

use std::cmp::Reverse;

use chrono::{DateTime, NaiveDateTime, Utc};
use lsm_config::guid;
use serde_json::{Map, Value, json};

use super::{DriverLog, Job, Run, Start};
use crate::azure::Sent;
use crate::{ErrorKind, Mirror, Optional, Result};

/// Thousands of lines, of a log that may have gigabytes.
const LOG_BYTES: usize = 1 << 20;

impl Mirror {
    fn notebook_id(&self, notebook: &str) -> Result<String> {
        Ok(self.catalog.item(&self.workspace().id, notebook, "Notebook")?.id)
    }

    fn in_workspace<'a>(&'a self, rest: &[&'a str]) -> Vec<&'a str> {
        [&["workspaces", &self.workspace().id], rest].concat()
    }

    pub(super) fn start_job(
        &self,
        notebook: &str,
        parameters: &Map<String, Value>,
        lakehouse: Option<&str>,
    ) -> Result<Start<Job>> {
        let mut body = json!({"parameters": parameters.iter().map(parameter).collect::<Result<Value>>()?});
        if let Some(lakehouse) = lakehouse.map(|name| self.lakehouse(name, None)).transpose()? {
            let home = json!({"referenceType": "ById", "itemId": lakehouse.id, "workspaceId": lakehouse.workspace_id});
            body["executionData"] = json!({"compute": "Spark", "computeConfiguration": {"defaultLakehouse": home}});
        }
        let item = self.notebook_id(notebook)?;
        let path = self.in_workspace(&["notebooks", &item, "jobs", "execute", "instances"]);
        let start = |permit| self.azure.start(permit, &path, &[("beta", "false")], &body);
        let unsure = "the job was not asked for again, since it may have started; look with `lsm runs` first";
        match self.audited_call("start_job", &path, start) {
            Ok(Sent::Throttled(seconds)) => Ok(Start::Throttled(seconds)),
            Ok(Sent::Accepted(reply)) => {
                let unnamed =
                    || ErrorKind::Io.because("Fabric started the job, but did not give its id; see `lsm runs`");
                let id = reply.id.as_deref().and_then(guid).ok_or_else(unnamed)?;
                Ok(Start::Started(Job { id, first_look_s: reply.retry_after_s.unwrap_or_default() }))
            }
            Err(error) if error.kind == ErrorKind::Unavailable => Err(error.context(unsure)),
            Err(error) => Err(error),
        }
    }

    pub(super) fn run(&self, notebook: &str, id: &str) -> Result<Run> {
        let (item, id) = (self.notebook_id(notebook)?, run_id(id)?);
        let mut found = run(&self.azure.get(&self.in_workspace(&["items", &item, "jobs", "instances", &id]), &[])?);
        if found.status == "Completed" {
            // Only this preview has the exit value, and it does not know every run.
            let path = self.in_workspace(&["notebooks", &item, "jobs", "execute", "instances", &id]);
            match self.azure.get(&path, &[("beta", "true")]).optional() {
                Ok(more) => {
                    found.exit_value =
                        more.and_then(|more| text(&more["properties"]["exitValue"]).or(text(&more["exitValue"])))
                }
                Err(error) => self.notice(format!("cannot read the exit value: {error}")),
            }
        }
        Ok(found)
    }

    pub(super) fn cancel_job(&self, notebook: &str, id: &str) -> Result<()> {
        let (item, id) = (self.notebook_id(notebook)?, run_id(id)?);
        let path = self.in_workspace(&["items", &item, "jobs", "instances", &id, "cancel"]);
        self.audited_call("cancel_job", &path, |permit| self.azure.cancel(permit, &path))
    }

    pub(super) fn runs(&self, notebook: &str) -> Result<Vec<Run>> {
        let item = self.notebook_id(notebook)?;
        let listed = self.azure.rows(&self.in_workspace(&["items", &item, "jobs", "instances"]))?;
        let mut runs: Vec<_> = listed.iter().map(run).collect();
        // One with no times is still in the queue.
        runs.sort_by_key(|run| Reverse(run.started.or(run.ended).unwrap_or(DateTime::<Utc>::MAX_UTC)));
        Ok(runs)
    }

    pub(super) fn driver_log(&self, notebook: &str, id: &str) -> Result<DriverLog> {
        let (item, id) = (self.notebook_id(notebook)?, run_id(id)?);
        let sessions = self.azure.rows(&self.in_workspace(&["notebooks", &item, "livySessions"]))?;
        let is_its =
            |session: &&Value| session["jobInstanceId"].as_str().is_some_and(|job| job.eq_ignore_ascii_case(&id));
        let application = sessions
            .iter()
            .filter(is_its)
            .find_map(|session| Some((text(&session["livyId"])?, text(&session["sparkApplicationId"])?)));
        let (session, application) = application.ok_or_else(|| {
            ErrorKind::NotFound.because("Spark never started for it, or Fabric no longer keeps its logs")
        })?;
        let path =
            self.in_workspace(&["notebooks", &item, "livySessions", &session, "applications", &application, "logs"]);
        let tail = |file| self.azure.log_tail(&path, file, LOG_BYTES);
        Ok(DriverLog { stdout: tail("stdout")?, stderr: tail("stderr")? })
    }
}

fn run_id(text: &str) -> Result<String> {
    guid(text.trim())
        .ok_or_else(|| ErrorKind::Invalid.because(format!("{text:?} is no run's id; `lsm runs` lists them")))
}

fn parameter((name, value): (&String, &Value)) -> Result<Value> {
    let kind = match value {
        Value::String(_) => "Text",
        Value::Bool(_) => "Boolean",
        Value::Number(number) if number.is_f64() => "Number",
        Value::Number(_) => "Integer",
        _ => {
            return Err(ErrorKind::Invalid.because(format!(
                "the parameter {name} is not text, a number or a boolean, which is all that a job takes; pass it as \
                 text in double quotes, and parse it in the notebook"
            )));
        }
    };
    Ok(json!({"name": name, "type": kind, "value": value}))
}

fn run(row: &Value) -> Run {
    let failure = &row["failureReason"];
    let reason: Vec<_> = [&failure["errorCode"], &failure["message"]].into_iter().filter_map(text).collect();
    Run {
        id: text(&row["id"]).unwrap_or_default(),
        status: text(&row["status"]).unwrap_or_default(),
        trigger: text(&row["invokeType"]),
        started: time(&row["startTimeUtc"]),
        ended: time(&row["endTimeUtc"]),
        failure_reason: (!reason.is_empty()).then(|| reason.join(": ")),
        exit_value: None,
    }
}

fn text(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
}

/// Fabric writes UTC with or without its `Z`.
fn time(value: &Value) -> Option<DateTime<Utc>> {
    let text = value.as_str()?;
    text.parse().ok().or_else(|| text.parse::<NaiveDateTime>().ok().map(|time| time.and_utc()))
}

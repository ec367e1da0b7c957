//! A workspace notebook run as a job, and followed to its end.

use std::sync::Arc;
use std::time::{Duration, Instant};

use lsm_mirror::compute::{Job, Order, Run};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Follower, order, start};
use crate::calls::Call;
use crate::ops::{Effect, Operation, Spec};
use crate::outcome::{Error, Kind, Outcome, Result};
use crate::session::{Mirror, Session};
use crate::text::{seconds, stack};

const SLOWEST_LOOK: Duration = Duration::from_secs(10);
/// How long a cancelled job is watched for its end.
const CANCEL_PATIENCE: Duration = Duration::from_secs(60);
/// A job that has just been accepted may not be known yet where its state is asked for.
const TIME_TO_APPEAR: Duration = Duration::from_secs(120);

/// It costs money, so it is a person's to ask for, and neither MCP nor a running session offers it.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct RunJob {
    pub notebook: String,
    pub parameters: Map<String, Value>,
    pub lakehouse: Option<String>,
    pub timeout_seconds: Option<u32>,
}

impl Operation for RunJob {
    const SPEC: Spec = Spec::of::<Self>("job", Effect::Executes);

    fn run(self, session: &Arc<Session>, call: &Call) -> Result<Outcome> {
        let (began, mirror, name) = (Instant::now(), session.mirror()?, &self.notebook);
        let (parameters, lakehouse) = (self.parameters.clone(), self.lakehouse.clone());
        let job: Job =
            start(session, call, &mirror, &Order::StartJob { notebook: name.clone(), parameters, lakehouse })?;
        let limit = self.timeout_seconds.map(|limit| Duration::from_secs(limit.into()));
        let run = self.follow(&mirror, Follower::new(session, call, limit, SLOWEST_LOOK), &job).map_err(|error| {
            let kind = call.stop_reason().unwrap_or(&error).kind;
            Error::new(kind, format!("job {} may still be running on Fabric, as `lsm runs` will show: {error}", job.id))
        })?;

        let error = match (run.status.as_str(), call.stop_reason()) {
            ("Completed", _) => None,
            ("Cancelled", Some(reason)) => Some(Error::new(reason.kind, format!("{reason}; the job is cancelled"))),
            ("Deduped", _) => Some(Error::failed("Fabric skipped the job, since the same one is running")),
            (status, _) => {
                Some(Error::failed(run.failure_reason.clone().unwrap_or_else(|| format!("the job ended as {status}"))))
            }
        };
        let (status, elapsed_s) = (if error.is_none() { "ok" } else { "error" }, seconds(began.elapsed()));
        let text = stack([
            format!("notebook: {name}\nstatus: {status} in {elapsed_s:.1} s"),
            run.exit_value.as_ref().map(|value| format!("exit value: {value}")).unwrap_or_default(),
            format!("job: {} {}; `lsm runs` has its driver log", run.id, run.status),
        ]);
        let data =
            json!({"name": name, "status": status, "exit_value": run.exit_value, "elapsed_s": elapsed_s, "job": run});
        Ok(Outcome { error, ..Outcome::new(text, data) })
    }
}

impl RunJob {
    fn follow(&self, mirror: &Mirror, mut follower: Follower, job: &Job) -> Result<Run> {
        let mut to_cancel = follower.sleep(Duration::from_secs(job.first_look_s));
        let mut refusal = None;
        loop {
            let (notebook, id) = (self.notebook.clone(), job.id.clone());
            if to_cancel {
                // It is refused if the job has just ended, which the next look shows.
                refusal = order::<()>(mirror, Order::CancelJob { notebook: notebook.clone(), id: id.clone() }).err();
            }
            match follower.look::<Run>(mirror, Order::Run { notebook, id }) {
                Ok(Some(run)) if ["Completed", "Failed", "Cancelled", "Deduped"].contains(&run.status.as_str()) => {
                    return Ok(run);
                }
                Err(error) if error.kind != Kind::NotFound || follower.began.elapsed() > TIME_TO_APPEAR => {
                    return Err(error);
                }
                _ => {}
            }
            if let Some(error) = refusal {
                return Err(error);
            }
            if follower.stopped.is_some_and(|at| at.elapsed() > CANCEL_PATIENCE) {
                return Err(Error::failed("Fabric took the cancellation, but has not ended it yet"));
            }
            to_cancel = follower.pause();
        }
    }
}

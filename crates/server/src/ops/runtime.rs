//! Looking at the session, stopping its work, and starting it afresh.

use std::sync::Arc;
use std::time::Duration;

use lsm_config::{WriteMode, parse_time};
use lsm_mirror::report::{Ended, Shadow};
use lsm_mirror::sandbox;
use lsm_vfs::api::Request;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::shadows::leftover_edits;
use super::{Effect, Operation, Spec, word};
use crate::calls::Call;
use crate::outcome::{Error, Kind, Outcome, Result};
use crate::session::Session;
use crate::text::{count, plain, some_of, stack};

/// Work stops within this time unless it is inside native code.
const STOP_PATIENCE: Duration = Duration::from_secs(2);

/// Show the workspace, write mode, sandbox, Spark's version and what is running. Answers at once, even during a cell.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SessionInfo {}

impl Operation for SessionInfo {
    const SPEC: Spec = Spec::of::<Self>("session_info", Effect::Reads).in_session();

    fn run(self, session: &Arc<Session>, call: &Call) -> Result<Outcome> {
        let mirror = session.mirror()?;
        let info = mirror.info()?;
        let kernel = session.kernel.snapshot();
        let shadows: Vec<Shadow> = mirror.call(Request::Shadows { check_upstream: false })?;
        let family = info.sibling_of.as_ref().unwrap_or(&info.sandbox);
        let in_family =
            |name: &str| name.strip_prefix(family).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
        let siblings: Vec<_> = sandbox::list(&session.settings.runtime.state_root)?
            .into_iter()
            .filter(|other| other.name != info.sandbox && in_family(&other.name) && other.edits > 0)
            .map(|other| other.name)
            .collect();
        let state = match (session.kernel.pid(), session.calls.at_kernel().filter(|other| other.id != call.id)) {
            (_, Some(other)) => format!("busy: {}", session.progress(&other).message),
            (Some(_), None) => "idle".to_owned(),
            (None, None) if session.kernel.fabric().is_some() => "idle".to_owned(),
            (None, None) => "not started; it starts on first need".to_owned(),
        };

        let Value::Object(mut facts) = json!({
            "workspace": if info.local_only { "none (local-only mode)" } else { &info.workspace.name },
            "default_lakehouse": info.default_lakehouse.map(|lakehouse| lakehouse.name),
            "write_mode": info.write_mode,
            "sandbox": info.sandbox,
            "sibling_of": info.sibling_of,
            "siblings_with_edits": (!siblings.is_empty()).then_some(siblings),
            "shadows": shadows.len(),
            "shadows_outlive_session": info.keeps_shadows,
            "as_of": info.as_of,
            "offline": info.offline.then_some(true),
            "files": word(info.presenter),
            "mountpoint": info.mountpoint,
            "mount_problem": info.mount_problem,
            "preload": session.preload.summary(),
            "on_fabric": session.kernel.fabric().map(crate::fabric::Livy::describe),
            "kernel": state,
            "kernel_pid": session.kernel.pid(),
            "profile": kernel["profile"],
            "spark_problem": kernel["setup_error"],
            "spark_version": kernel["spark_version"],
            "master": kernel["master"],
            "spark_ui": kernel["ui_url"],
            "python": kernel["python"],
            "java_home": kernel["java_home"],
            "default_sql_limit": session.settings.runtime.default_sql_limit,
            "version": env!("CARGO_PKG_VERSION"),
        }) else {
            unreachable!("the literal is an object")
        };
        facts.retain(|_, value| !value.is_null());
        Ok(Outcome::new(lines(&facts), facts))
    }
}

fn lines(facts: &Map<String, Value>) -> String {
    let show = |value: &Value| value.as_array().map_or_else(|| plain(value), |items| some_of(items.iter().map(plain)));
    stack(facts.iter().map(|(key, value)| format!("{key}: {}", show(value))))
}

/// Stop the running cell, query or notebook. Variables and shadows are kept.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Interrupt {}

impl Operation for Interrupt {
    const SPEC: Spec = Spec::of::<Self>("interrupt", Effect::Prepares).in_session();

    fn run(self, session: &Arc<Session>, _: &Call) -> Result<Outcome> {
        let Some(running) = session.calls.at_kernel() else {
            return Ok(Outcome::new("nothing to interrupt", json!({"interrupted": null})));
        };
        session.calls.interrupt(&running);
        let stopped = session.calls.wait(&running, STOP_PATIENCE).is_some();
        let text = if stopped {
            format!("{} stopped; variables are kept", running.name)
        } else {
            format!("interrupt sent, but {} has not stopped yet; reset_runtime ends it by force", running.name)
        };
        Ok(Outcome::new(text, json!({"interrupted": running.name, "stopped": stopped})))
    }
}

/// Collect the result of a call that your client stopped waiting for. Such a call keeps running.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetResult {
    /// The call's number, from a notice; default the latest
    pub id: Option<u64>,
    /// How long to wait for it to finish; default 30
    pub wait_seconds: Option<u16>,
}

impl Operation for GetResult {
    const SPEC: Spec = Spec::of::<Self>("get_result", Effect::Reads).in_session();

    fn run(self, session: &Arc<Session>, _: &Call) -> Result<Outcome> {
        // Half of the shortest timeout that common clients have.
        const PATIENCE_S: u16 = 30;
        let left = session.calls.left(self.id).ok_or_else(|| Error::invalid("no such call was left by a timeout"))?;
        let patience = Duration::from_secs(self.wait_seconds.unwrap_or(PATIENCE_S).into());
        Ok(session.calls.wait(&left, patience).cloned().unwrap_or_else(|| {
            let progress = session.progress(&left).message;
            Outcome::new(format!("not finished: {progress}"), json!({"finished": false, "progress": progress}))
        }))
    }
}

/// Start afresh: ends the kernel, even in the middle of a cell, and drops variables and table shadows (unless
/// persist_shadow is set). Edits under Files/ stay unless `clean` is true.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ResetRuntime {
    /// Drop every local change: shadows and file edits
    #[serde(default)]
    pub clean: bool,
    /// Pin every table as it was at this time, such as 2026-05-13T02:00:00Z; "now" returns to the present
    pub as_of: Option<String>,
}

impl Operation for ResetRuntime {
    const SPEC: Spec = Spec { preempts: true, ..Spec::of::<Self>("reset_runtime", Effect::Discards).queued() };

    fn run(self, session: &Arc<Session>, call: &Call) -> Result<Outcome> {
        let as_of = match self.as_of.as_deref().map(str::trim) {
            None => session.settings.runtime.as_of,
            Some(text) if text.eq_ignore_ascii_case("now") => None,
            Some(text) => Some(parse_time(text).map_err(|problem| Error::invalid(format!("as_of: {problem}")))?),
        };
        if as_of.is_some() && session.settings.runtime.write_mode == WriteMode::Writethrough {
            return Err(Error::invalid("tables are live in writethrough, and cannot be pinned in the past"));
        }
        let mirror = session.mirror()?;
        for earlier in session.calls.active().iter().filter(|other| other.queued && other.id < call.id) {
            session.calls.stop(earlier, Error::new(Kind::Interrupted, "stopped by reset_runtime"));
        }
        session.kernel.stop();
        session.calls.wait_turn(call)?;
        // One of the earlier calls may have been starting a kernel just then.
        session.kernel.stop();

        let ended: Ended = mirror.call(Request::EndShadows { clean: self.clean, as_of })?;
        *session.as_of.lock() = as_of;
        let mut outcome = SessionInfo {}.run(session, call)?;
        outcome.text = stack([format!("Runtime reset; {} ended.", count(ended.shadows.len(), "shadow")), outcome.text]);
        outcome.data["ended_shadows"] = ended.shadows.len().into();
        outcome.notices.extend(leftover_edits(&ended.edits));
        super::preload::start_configured(session);
        Ok(outcome)
    }
}

/// For `warm_on_start`.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct StartSpark {}

impl Operation for StartSpark {
    const SPEC: Spec = Spec::of::<Self>("start_spark", Effect::Prepares).queued();

    fn run(self, session: &Arc<Session>, call: &Call) -> Result<Outcome> {
        session.kernel.request(session, call, "start_spark", json!({})).map(|info| Outcome::new("Spark is up", info))
    }
}

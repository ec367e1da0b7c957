//! Running code on Fabric itself: Livy sessions and notebook jobs.
//!
//! Whatever starts or stops work takes the write permit and goes in the audit log. No call here waits for work, so
//! that the caller, who polls, can be interrupted.

mod jobs;
mod ledger;
mod livy;

use chrono::{DateTime, Utc};
pub use ledger::abandoned;
pub(crate) use livy::Sessions;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::policy::WritePermit;
use crate::{ErrorKind, Mirror, Result};

/// Each order's comment names its result. Items are given by name or id.
#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum Order {
    /// `Start<String>`: the session's id.
    OpenSession {
        workspace: String,
        lakehouse: String,
        environment: Option<String>,
    },
    /// [`SessionState`]
    SessionState {
        session: String,
    },
    CloseSession {
        session: String,
    },
    /// `Start<u64>`: the statement's number. `kind` is Livy's name for a language.
    Submit {
        session: String,
        kind: String,
        code: String,
    },
    /// [`Statement`]
    Statement {
        session: String,
        statement: u64,
    },
    CancelStatement {
        session: String,
        statement: u64,
    },
    /// `Start<`[`Job`]`>`
    StartJob {
        notebook: String,
        parameters: Map<String, Value>,
        lakehouse: Option<String>,
    },
    /// [`Run`]
    Run {
        notebook: String,
        id: String,
    },
    CancelJob {
        notebook: String,
        id: String,
    },
    /// `Vec<`[`Run`]`>`, newest first.
    Runs {
        notebook: String,
    },
    /// [`DriverLog`]
    DriverLog {
        notebook: String,
        id: String,
    },
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Start<T> {
    Started(T),
    /// Nothing started. Give the order again after this many seconds.
    Throttled(u64),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SessionState {
    Starting,
    Ready,
    /// With the reason.
    Ended(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Statement {
    pub state: String,
    #[serde(default)]
    pub output: Value,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Job {
    pub id: String,
    /// Fabric wants to be asked about it no sooner.
    pub first_look_s: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub id: String,
    /// Fabric's word, such as `InProgress`, `Completed` or `Failed`.
    pub status: String,
    pub trigger: Option<String>,
    pub started: Option<DateTime<Utc>>,
    pub ended: Option<DateTime<Utc>>,
    pub failure_reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_value: Option<String>,
}

/// The ends of the driver's two logs.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct DriverLog {
    pub stdout: String,
    pub stderr: String,
}

/// One client's dealings with Fabric. The sessions that it opened are closed when it is dropped.
pub struct Customer<'a> {
    mirror: &'a Mirror,
    sessions: Vec<String>,
}

impl<'a> Customer<'a> {
    pub fn new(mirror: &'a Mirror) -> Self {
        Self { mirror, sessions: Vec::new() }
    }

    pub fn order(&mut self, order: Order) -> Result<Value> {
        let mirror = self.mirror;
        if mirror.is_local_only() || mirror.settings.workspace.path.is_some() {
            return Err(ErrorKind::Invalid
                .because("this needs a workspace on Fabric; set workspace.name (--workspace), and no workspace.path"));
        }
        Ok(match order {
            Order::OpenSession { workspace, lakehouse, environment } => {
                let start =
                    mirror.open_livy(&mirror.lakehouse(&lakehouse, Some(&workspace))?, environment.as_deref())?;
                if let Start::Started(session) = &start {
                    self.sessions.push(session.clone());
                }
                json!(start)
            }
            Order::SessionState { session } => json!(mirror.livy_state(&session)?),
            Order::CloseSession { session } => json!(mirror.close_livy(&session)?),
            Order::Submit { session, kind, code } => json!(mirror.submit(&session, &kind, &code)?),
            Order::Statement { session, statement } => json!(mirror.statement(&session, statement)?),
            Order::CancelStatement { session, statement } => json!(mirror.cancel_statement(&session, statement)?),
            Order::StartJob { notebook, parameters, lakehouse } => {
                json!(mirror.start_job(&notebook, &parameters, lakehouse.as_deref())?)
            }
            Order::Run { notebook, id } => json!(mirror.run(&notebook, &id)?),
            Order::CancelJob { notebook, id } => json!(mirror.cancel_job(&notebook, &id)?),
            Order::Runs { notebook } => json!(mirror.runs(&notebook)?),
            Order::DriverLog { notebook, id } => json!(mirror.driver_log(&notebook, &id)?),
        })
    }
}

impl Drop for Customer<'_> {
    fn drop(&mut self) {
        self.sessions.iter().for_each(|session| self.mirror.close_livy_or_warn(session));
    }
}

impl Mirror {
    /// Makes a changing request to `path` below Fabric's API, if the write mode allows, and records it.
    fn audited_call<T>(&self, action: &str, path: &[&str], send: impl FnOnce(WritePermit) -> Result<T>) -> Result<T> {
        self.paid_work_sender()?.audited_call(action, &self.azure.fabric_url(path), send)
    }

    fn paid_work_sender(&self) -> Result<&crate::change::Sender> {
        self.sender.as_ref().ok_or_else(|| {
            ErrorKind::NotPermitted
                .because("running code on Fabric costs money and has no sandbox, so it needs --write-mode writethrough")
        })
    }
}

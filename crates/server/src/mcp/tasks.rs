//! MCP tasks: for a client that has them, a long call becomes something to poll, which no timeout can lose.

use std::sync::Arc;

use rmcp::model::{CallToolResult, CreateTaskResult};
use rmcp::task_manager::{TaskContext, TaskExit, TaskManager, TaskOptions};
use serde_json::Value;

use super::approval::Approver;
use super::handler::{blocking, glance};
use super::tools;
use crate::calls::Call;
use crate::ops::Spec;
use crate::outcome::{Kind, Outcome};
use crate::session::Session;

/// A week: longer than any job on one machine. rmcp fails a task that outlives this, and later forgets it.
const LIFETIME_MS: u64 = 7 * 24 * 3600 * 1000;

/// A call that has outlasted its request.
pub struct Handover {
    pub session: Arc<Session>,
    pub spec: &'static Spec,
    pub arguments: Value,
    pub approver: Approver,
}

impl Handover {
    pub fn start(self, tasks: &TaskManager, call: Arc<Call>) -> CreateTaskResult {
        let options = TaskOptions::new().with_ttl_ms(LIFETIME_MS);
        CreateTaskResult::new(tasks.spawn(options, |task| Box::pin(self.finish(call, task))))
    }

    async fn finish(self, call: Arc<Call>, task: TaskContext) -> Result<CallToolResult, TaskExit> {
        let mut outcome = self.follow(&call, &task).await?;
        if let Some(question) = outcome.question().filter(|_| call.queued) {
            outcome = match self.approver.ask_in_task(question, &task).await? {
                Ok(()) => self.follow(&self.session.submit(self.spec, self.arguments.clone(), true), &task).await?,
                Err(refusal) => refusal.into(),
            };
        }
        Ok(tools::result(blocking(&self.session, |session| session.deliver(outcome)).await?))
    }

    async fn follow(&self, call: &Arc<Call>, task: &TaskContext) -> Result<Outcome, TaskExit> {
        loop {
            tokio::select! {
                seen = glance(&self.session, call, true) => match seen? {
                    Ok(outcome) if outcome.kind() == Some(Kind::Interrupted) && task.is_cancel_requested() => {
                        return Err(TaskExit::Cancelled);
                    }
                    Ok(outcome) => return Ok(outcome),
                    Err(progress) => task.set_status_message(progress),
                },
                () = task.cancelled(), if call.check().is_ok() => self.session.calls.interrupt(call),
            }
        }
    }
}

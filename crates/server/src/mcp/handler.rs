//! One client's requests: tool calls with progress and cancellation, resources and prompts.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CancelTaskParams, CancelledNotificationParam, CompleteRequestParams,
    CompleteResult, GetPromptRequestParams, GetPromptResponse, GetTaskParams, GetTaskResult, Implementation,
    ListPromptsResult, ListResourceTemplatesResult, ListResourcesResult, ListToolsResult, PaginatedRequestParams,
    ProgressNotificationParam, ReadResourceRequestParams, ReadResourceResponse, RequestId, ServerCapabilities,
    ServerConfig, UpdateTaskParams,
};
use rmcp::service::{NotificationContext, RequestContext};
use rmcp::task_manager::TaskManager;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::Value;
use tokio::sync::oneshot;

use super::approval::{self, Approver, Asked};
use super::tasks::Handover;
use super::{prompts, resources, tools};
use crate::calls::Call;
use crate::ops::Operation;
use crate::ops::runtime::GetResult;
use crate::outcome::Outcome;
use crate::session::Session;

/// Often enough that clients which restart their timeout on progress never reach it.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);
/// rmcp flags a request as cancelled just before it hands over the notification with the reason.
const REASON_PATIENCE: Duration = Duration::from_millis(100);

type Context = RequestContext<RoleServer>;
type Reply<T> = Result<T, ErrorData>;

pub(super) async fn blocking<T: Send + 'static>(
    session: &Arc<Session>,
    work: impl FnOnce(&Arc<Session>) -> T + Send + 'static,
) -> Reply<T> {
    let session = session.clone();
    let done = tokio::task::spawn_blocking(move || work(&session)).await;
    done.map_err(|error| ErrorData::internal_error(error.to_string(), None))
}

/// The call's outcome if it comes within the progress interval. Else how far it has come, if that is `wanted`.
pub(super) async fn glance(session: &Arc<Session>, call: &Arc<Call>, wanted: bool) -> Reply<Result<Outcome, String>> {
    let call = call.clone();
    let progress =
        move |session: &Session, call: &Call| if wanted { session.progress(call).message } else { "".into() };
    blocking(session, move |session| {
        session.calls.wait(&call, PROGRESS_INTERVAL).cloned().ok_or_else(|| progress(session, &call))
    })
    .await
}

pub struct Handler {
    session: Arc<Session>,
    /// Shared by all handlers, since over HTTP each request may get a new one.
    tasks: TaskManager,
    /// For each call in flight, where to send the reason if it is cancelled.
    reasons: Mutex<HashMap<RequestId, oneshot::Sender<String>>>,
}

impl Handler {
    pub fn new(session: Arc<Session>, tasks: TaskManager) -> Self {
        Self { session, tasks, reasons: Mutex::default() }
    }

    /// `None` once the call has proved long, for a client that would rather have a task.
    async fn attend(&self, call: &Arc<Call>, context: &Context) -> Reply<Option<Outcome>> {
        let (sender, reason) = oneshot::channel();
        self.reasons.lock().insert(context.id.clone(), sender);
        let outcome = tokio::select! {
            outcome = self.follow(call, context) => outcome,
            () = context.ct.cancelled() => {
                let reason = tokio::time::timeout(REASON_PATIENCE, reason).await.ok().and_then(|sent| sent.ok());
                self.abandon(call.clone(), &reason.unwrap_or_default());
                Err(ErrorData::internal_error("cancelled", None))
            }
        };
        self.reasons.lock().remove(&context.id);
        outcome
    }

    async fn follow(&self, call: &Arc<Call>, context: &Context) -> Reply<Option<Outcome>> {
        let takes_tasks = context.client_capabilities().is_some_and(|capabilities| capabilities.supports_tasks());
        loop {
            let token = context.meta.get_progress_token();
            match (glance(&self.session, call, token.is_some() && !takes_tasks).await?, token) {
                (Ok(outcome), _) => return Ok(Some(outcome)),
                _ if takes_tasks => return Ok(None),
                (Err(message), Some(token)) => {
                    // The figure must only grow, which Spark's task counts do not.
                    let progress = ProgressNotificationParam::new(token, call.began.elapsed().as_secs_f64());
                    // A client that has gone also cancels the request.
                    let _ = context.peer.notify_progress(progress.with_message(message)).await;
                }
                (Err(_), None) => {}
            }
        }
    }

    /// Clients cancel both when a person stops a call and when their own timer runs out. Only the reason tells which.
    fn abandon(&self, call: Arc<Call>, reason: &str) {
        let reason = reason.to_lowercase();
        if !reason.contains("timed out") && !reason.contains("timeout") {
            return self.session.calls.interrupt(&call);
        }
        if call.name != GetResult::SPEC.name {
            let (id, name) = (call.id, call.name);
            self.session
                .notify(format!("{name} outlived the client's timeout; get_result(id={id}) collects its result"));
            self.session.calls.leave(call);
        }
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder().enable_tools().enable_resources().enable_prompts();
        ServerConfig::new(capabilities.enable_completions().enable_tasks().build())
            .with_server_info(Implementation::new("local-spark", env!("CARGO_PKG_VERSION")))
            .with_instructions(tools::instructions(&self.session.settings))
    }

    async fn list_tools(&self, _: Option<PaginatedRequestParams>, _: Context) -> Reply<ListToolsResult> {
        let settings = &self.session.settings;
        let tools = tools::offered(settings).map(|spec| tools::describe(spec, settings.runtime.write_mode));
        Ok(ListToolsResult::with_all_items(tools.collect()))
    }

    async fn call_tool(&self, request: CallToolRequestParams, context: Context) -> Reply<CallToolResponse> {
        let spec = tools::offered(&self.session.settings).find(|spec| spec.name == request.name);
        let spec = spec.ok_or_else(|| ErrorData::invalid_params(format!("there is no tool {}", request.name), None))?;
        let mut approved = match approval::given(&request) {
            Ok(approved) => approved,
            Err(refusal) => return Ok(tools::result(refusal.into()).into()),
        };
        let (arguments, approver) = (Value::Object(request.arguments.unwrap_or_default()), Approver::of(&context));
        let outcome = loop {
            let call = self.session.submit(spec, arguments.clone(), approved);
            let Some(outcome) = self.attend(&call, &context).await? else {
                let handover = Handover { session: self.session.clone(), spec, arguments, approver };
                return Ok(CallToolResponse::Task(handover.start(&self.tasks, call)));
            };
            // What `get_result` passes on is another call's question.
            let Some(question) = outcome.question().filter(|_| call.queued && !approved) else { break outcome };
            match approver.ask(question, &context).await {
                Ok(Asked::Agreed) => approved = true,
                Ok(Asked::Later(question)) => return Ok(question.into()),
                Err(refusal) => break refusal.into(),
            }
        };
        Ok(tools::result(blocking(&self.session, |session| session.deliver(outcome)).await?).into())
    }

    async fn get_task(&self, request: GetTaskParams, _: Context) -> Reply<GetTaskResult> {
        self.tasks.get_task(&request.task_id).map(GetTaskResult::new)
    }

    async fn update_task(&self, request: UpdateTaskParams, _: Context) -> Reply<()> {
        self.tasks.update_task(&request.task_id, request.input_responses)
    }

    async fn cancel_task(&self, request: CancelTaskParams, _: Context) -> Reply<()> {
        self.tasks.cancel_task(&request.task_id)
    }

    async fn on_cancelled(&self, cancelled: CancelledNotificationParam, _: NotificationContext<RoleServer>) {
        if let Some(waiting) = cancelled.request_id.and_then(|id| self.reasons.lock().remove(&id)) {
            // It fails only if the call has just finished.
            let _ = waiting.send(cancelled.reason.unwrap_or_default());
        }
    }

    async fn list_resources(&self, _: Option<PaginatedRequestParams>, _: Context) -> Reply<ListResourcesResult> {
        Ok(ListResourcesResult::with_all_items(resources::fixed()))
    }

    async fn list_resource_templates(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Reply<ListResourceTemplatesResult> {
        Ok(ListResourceTemplatesResult::with_all_items(resources::templates()))
    }

    async fn read_resource(&self, request: ReadResourceRequestParams, _: Context) -> Reply<ReadResourceResponse> {
        Ok(blocking(&self.session, move |session| resources::read(session, &request.uri)).await??.into())
    }

    async fn complete(&self, request: CompleteRequestParams, _: Context) -> Reply<CompleteResult> {
        blocking(&self.session, move |session| resources::complete(session, &request)).await?
    }

    async fn list_prompts(&self, _: Option<PaginatedRequestParams>, _: Context) -> Reply<ListPromptsResult> {
        Ok(ListPromptsResult::with_all_items(prompts::list()))
    }

    async fn get_prompt(&self, request: GetPromptRequestParams, _: Context) -> Reply<GetPromptResponse> {
        prompts::get(&request).map(Into::into)
    }
}

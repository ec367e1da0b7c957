//! One client's requests: tool calls with progress and cancellation, resources and prompts.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CancelledNotificationParam, CompleteRequestParams, CompleteResult,
    GetPromptRequestParams, GetPromptResponse, Implementation, ListPromptsResult, ListResourceTemplatesResult,
    ListResourcesResult, ListToolsResult, PaginatedRequestParams, ProgressNotificationParam, ReadResourceRequestParams,
    ReadResourceResponse, RequestId, ServerCapabilities, ServerConfig,
};
use rmcp::service::{NotificationContext, RequestContext};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::Value;
use tokio::sync::oneshot;

use super::approval::{self, Asked};
use super::{prompts, resources, tools};
use crate::calls::Call;
use crate::ops::runtime::GetResult;
use crate::ops::{Operation, Spec};
use crate::outcome::{Error, Kind, Outcome};
use crate::session::Session;

/// Often enough that clients which restart their timeout on progress never reach it.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);
/// rmcp flags a request as cancelled just before it hands over the notification with the reason.
const REASON_PATIENCE: Duration = Duration::from_millis(100);

type Context = RequestContext<RoleServer>;
type Reply<T> = Result<T, ErrorData>;

pub struct Handler {
    session: Arc<Session>,
    /// For each call in flight, where to send the reason if it is cancelled.
    reasons: Mutex<HashMap<RequestId, oneshot::Sender<String>>>,
}

impl Handler {
    pub fn new(session: Arc<Session>) -> Self {
        Self { session, reasons: Mutex::default() }
    }

    async fn blocking<T: Send + 'static>(&self, work: impl FnOnce(&Arc<Session>) -> T + Send + 'static) -> Reply<T> {
        let session = self.session.clone();
        let done = tokio::task::spawn_blocking(move || work(&session)).await;
        done.map_err(|error| ErrorData::internal_error(error.to_string(), None))
    }

    async fn run(&self, spec: &'static Spec, arguments: Value, approved: bool, context: &Context) -> Reply<Outcome> {
        let call = self.session.submit(spec, arguments, approved);
        let (sender, reason) = oneshot::channel();
        self.reasons.lock().insert(context.id.clone(), sender);
        let outcome = tokio::select! {
            outcome = self.follow(&call, context) => outcome,
            () = context.ct.cancelled() => {
                let reason = tokio::time::timeout(REASON_PATIENCE, reason).await.ok().and_then(|sent| sent.ok());
                self.abandon(call.clone(), &reason.unwrap_or_default());
                Err(ErrorData::internal_error("cancelled", None))
            }
        };
        self.reasons.lock().remove(&context.id);
        outcome
    }

    async fn follow(&self, call: &Arc<Call>, context: &Context) -> Reply<Outcome> {
        loop {
            let waited = call.clone();
            let finished = self.blocking(move |session| session.calls.wait(&waited, PROGRESS_INTERVAL).cloned());
            if let Some(outcome) = finished.await? {
                return Ok(outcome);
            }
            let Some(token) = context.meta.get_progress_token() else { continue };
            let asked = call.clone();
            let message = self.blocking(move |session| session.progress(&asked).message).await?;
            // The figure must only grow, which Spark's task counts do not.
            let progress =
                ProgressNotificationParam::new(token, call.began.elapsed().as_secs_f64()).with_message(message);
            if let Err(error) = context.peer.notify_progress(progress).await {
                tracing::debug!("cannot send progress: {error}");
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
        ServerConfig::new(capabilities.enable_completions().build())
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
        let approved = match approval::given(&request) {
            Ok(approved) => approved,
            Err(refusal) => return Ok(tools::result(refusal.into()).into()),
        };
        let arguments = Value::Object(request.arguments.unwrap_or_default());
        let mut outcome = self.run(spec, arguments.clone(), approved, &context).await?;
        if let Some(Error { kind: Kind::NeedsApproval, message }) = &outcome.error
            && spec.takes_turn(&arguments)
        {
            outcome = match approval::ask(message, &context).await {
                Ok(Asked::Agreed) => self.run(spec, arguments, true, &context).await?,
                Ok(Asked::Later(question)) => return Ok(question.into()),
                Err(refusal) => refusal.into(),
            };
        }
        Ok(tools::result(self.blocking(|session| session.deliver(outcome)).await?).into())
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
        Ok(self.blocking(move |session| resources::read(session, &request.uri)).await??.into())
    }

    async fn complete(&self, request: CompleteRequestParams, _: Context) -> Reply<CompleteResult> {
        self.blocking(move |session| resources::complete(session, &request)).await?
    }

    async fn list_prompts(&self, _: Option<PaginatedRequestParams>, _: Context) -> Reply<ListPromptsResult> {
        Ok(ListPromptsResult::with_all_items(prompts::list()))
    }

    async fn get_prompt(&self, request: GetPromptRequestParams, _: Context) -> Reply<GetPromptResponse> {
        prompts::get(&request).map(Into::into)
    }
}

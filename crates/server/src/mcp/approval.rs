//! Asking the person behind the client, through elicitation.

use rmcp::RoleServer;
use rmcp::model::{
    CallToolRequestParams, ElicitRequest, ElicitRequestParams, ElicitResult, ElicitationAction, ElicitationSchema,
    InputRequest, InputRequiredResult, ProtocolVersion,
};
use rmcp::service::RequestContext;
use rmcp::task_manager::{TaskContext, TaskExit};
use serde::Deserialize;
use serde_json::Value;

use crate::outcome::{Error, Kind, Result};

const KEY: &str = "approve";

/// From 2026-07-28 on, a server cannot send requests: it returns its question, and the client calls again.
pub enum Asked {
    Agreed,
    Later(InputRequiredResult),
}

#[derive(Clone, Copy)]
pub struct Approver {
    can_ask: bool,
}

impl Approver {
    pub fn of(context: &RequestContext<RoleServer>) -> Self {
        let elicitation = context.client_capabilities().and_then(|capabilities| capabilities.elicitation);
        Self { can_ask: elicitation.is_some_and(|modes| modes.form.is_some() || modes.url.is_none()) }
    }

    pub async fn ask(self, question: &str, context: &RequestContext<RoleServer>) -> Result<Asked> {
        let form = self.form(question)?;
        let version = context.protocol_version();
        if version.is_some_and(|version| version.as_str() >= ProtocolVersion::V_2026_07_28.as_str()) {
            let requests = [(KEY.to_owned(), InputRequest::Elicitation(ElicitRequest::new(form)))];
            return Ok(Asked::Later(InputRequiredResult::from_input_requests(requests.into())));
        }
        let answer = context.peer.create_elicitation(form).await;
        let answer = answer.map_err(|error| not_run(&format!("asking for approval failed: {error}")))?;
        judge(&answer).map(|()| Asked::Agreed)
    }

    pub async fn ask_in_task(self, question: &str, task: &TaskContext) -> std::result::Result<Result<()>, TaskExit> {
        Ok(match self.form(question) {
            Ok(form) => read(&task.request_input(KEY, InputRequest::Elicitation(ElicitRequest::new(form))).await?),
            Err(refusal) => Err(refusal),
        })
    }

    fn form(self, question: &str) -> Result<ElicitRequestParams> {
        if !self.can_ask {
            let advice =
                not_run("a person must approve it, and this client cannot ask. They can run it with `lsm sql`");
            return Err(Error::new(Kind::NeedsApproval, format!("{question}\n{advice}")));
        }
        // A box to tick, since some clients accept a form without fields unasked.
        let schema = ElicitationSchema::builder().required_bool_with(KEY, |field| field.title("Run it")).build();
        let requested_schema = schema.map_err(Error::failed)?;
        Ok(ElicitRequestParams::FormElicitationParams { meta: None, message: question.to_owned(), requested_schema })
    }
}

/// Whether this call carries a yes to the question that its first attempt returned. A no is an error.
pub fn given(request: &CallToolRequestParams) -> Result<bool> {
    let answer = request.input_responses.as_ref().and_then(|answers| answers.get(KEY));
    answer.map_or(Ok(false), |answer| read(answer).map(|()| true))
}

fn read(answer: &Value) -> Result<()> {
    judge(&ElicitResult::deserialize(answer)?)
}

fn judge(answer: &ElicitResult) -> Result<()> {
    let ticked = answer.content.as_ref().is_some_and(|form| form[KEY] == true);
    if answer.action == ElicitationAction::Accept && ticked {
        Ok(())
    } else {
        Err(not_run("the person did not approve it"))
    }
}

fn not_run(why: &str) -> Error {
    Error::new(Kind::NeedsApproval, format!("Not run: {why}."))
}

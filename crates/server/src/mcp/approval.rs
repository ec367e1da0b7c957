//! Asking the person behind the client, through elicitation.

use rmcp::RoleServer;
use rmcp::model::{
    CallToolRequestParams, ElicitRequest, ElicitRequestParams, ElicitResult, ElicitationAction, ElicitationSchema,
    InputRequest, InputRequiredResult, ProtocolVersion,
};
use rmcp::service::RequestContext;
use serde::Deserialize;

use crate::outcome::{Error, Kind, Result};

const KEY: &str = "approve";

/// From 2026-07-28 on, a server cannot send requests: it returns its question, and the client calls again.
pub enum Asked {
    Agreed,
    Later(InputRequiredResult),
}

pub async fn ask(question: &str, context: &RequestContext<RoleServer>) -> Result<Asked> {
    let elicitation = context.client_capabilities().and_then(|capabilities| capabilities.elicitation);
    if !elicitation.is_some_and(|modes| modes.form.is_some() || modes.url.is_none()) {
        let advice = "Not run: a person must approve it, and this client cannot ask. They can run it with `lsm sql`.";
        return Err(Error::new(Kind::NeedsApproval, format!("{question}\n{advice}")));
    }
    // A box to tick, since some clients accept a form without fields unasked.
    let schema = ElicitationSchema::builder().required_bool_with(KEY, |field| field.title("Run it")).build();
    let params = ElicitRequestParams::FormElicitationParams {
        meta: None,
        message: question.to_owned(),
        requested_schema: schema.map_err(Error::failed)?,
    };
    if context.protocol_version().is_some_and(|version| version.as_str() >= ProtocolVersion::V_2026_07_28.as_str()) {
        let request = InputRequest::Elicitation(ElicitRequest::new(params));
        return Ok(Asked::Later(InputRequiredResult::from_input_requests([(KEY.to_owned(), request)].into())));
    }
    let answer = context.peer.create_elicitation(params).await;
    judge(
        &answer.map_err(|error| {
            Error::new(Kind::NeedsApproval, format!("Not run: asking for approval failed: {error}"))
        })?,
    )?;
    Ok(Asked::Agreed)
}

/// Whether this call carries a yes to the question that its first attempt returned. A no is an error.
pub fn given(request: &CallToolRequestParams) -> Result<bool> {
    let Some(answer) = request.input_responses.as_ref().and_then(|answers| answers.get(KEY)) else { return Ok(false) };
    judge(&ElicitResult::deserialize(answer)?).map(|()| true)
}

fn judge(answer: &ElicitResult) -> Result<()> {
    if answer.action == ElicitationAction::Accept && answer.content.as_ref().is_some_and(|form| form[KEY] == true) {
        return Ok(());
    }
    Err(Error::new(Kind::NeedsApproval, "Not run: the person did not approve it."))
}

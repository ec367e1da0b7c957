//! Resources that a person can attach to a conversation, and completion of names.

use std::sync::Arc;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use rmcp::ErrorData;
use rmcp::model::{
    CompleteRequestParams, CompleteResult, CompletionInfo, ReadResourceResult, Resource, ResourceContents,
    ResourceTemplate,
};
use serde_json::{Value, json};

use crate::ops::{self, catalog};
use crate::outcome::{self, Kind};
use crate::session::Session;

const TABLES: &str = "lakehouse://tables/";
const DIFF: &str = "lakehouse://sandbox-diff";
const DIFFERENCES: &str = "lakehouse://fabric-differences";

pub fn fixed() -> Vec<Resource> {
    vec![
        Resource::new(DIFF, "sandbox-diff").with_description("All that the sandbox would change in OneLake"),
        Resource::new(DIFFERENCES, "fabric-differences")
            .with_description("Where a run on this machine differs from one on Fabric")
            .with_mime_type("text/markdown"),
    ]
}

pub fn templates() -> Vec<ResourceTemplate> {
    let table = ResourceTemplate::new(format!("{TABLES}{{table}}"), "table");
    vec![table.with_description("Columns, size and recent history of lakehouse.[schema.]table")]
}

pub fn read(session: &Arc<Session>, uri: &str) -> Result<ReadResourceResult, ErrorData> {
    let contents = match (uri, uri.strip_prefix(TABLES)) {
        (DIFFERENCES, _) => ResourceContents::text(include_str!("differences.md"), uri).with_mime_type("text/markdown"),
        (DIFF, _) => ResourceContents::text(run(session, "shadow_diff", json!({}))?, uri),
        (_, Some(table)) => {
            let table = percent_decode_str(table).decode_utf8_lossy();
            ResourceContents::text(run(session, "describe_table", json!({"table": table}))?, uri)
        }
        _ => {
            return Err(ErrorData::resource_not_found(
                format!("there is no resource {uri}"),
                Some(json!({"uri": uri})),
            ));
        }
    };
    Ok(ReadResourceResult::new(vec![contents]))
}

fn run(session: &Arc<Session>, name: &str, arguments: Value) -> Result<String, ErrorData> {
    let spec = ops::find(name).ok_or_else(|| ErrorData::internal_error(name.to_owned(), None))?;
    let call = session.submit(spec, arguments, false);
    let outcome = session.calls.wait(&call, Duration::MAX).cloned().unwrap_or_default();
    match outcome.error {
        None => Ok(outcome.text),
        Some(error) if error.kind == Kind::NotFound => Err(ErrorData::resource_not_found(error.message, None)),
        Some(error) => Err(ErrorData::internal_error(error.message, None)),
    }
}

pub fn complete(session: &Session, request: &CompleteRequestParams) -> Result<CompleteResult, ErrorData> {
    let names = names(session, &request.argument.name);
    let mut names = names.map_err(|error| ErrorData::internal_error(error.message, None))?;
    names.retain(|name| catalog::holds(name, Some(&request.argument.value)));
    let total = names.len();
    names.truncate(CompletionInfo::MAX_VALUES);
    let completion = CompletionInfo::with_pagination(names, total.try_into().ok(), total > CompletionInfo::MAX_VALUES);
    completion.map(CompleteResult::new).map_err(|error| ErrorData::internal_error(error, None))
}

fn names(session: &Session, argument: &str) -> outcome::Result<Vec<String>> {
    Ok(match argument {
        "lakehouse" => session.catalog()?.lakehouses(None)?.into_iter().map(|lakehouse| lakehouse.name).collect(),
        "table" => session.catalog()?.full_names()?,
        _ => Vec::new(),
    })
}

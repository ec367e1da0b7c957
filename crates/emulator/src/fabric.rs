//! Fabric REST: its routes, and the calls that describe items.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use parking_lot::Mutex;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::catalog::{self, Item, Workspace, names_in};
use crate::listing::Token;
use crate::location::{relative, segments};
use crate::reply::{Failure, Outcome, Reply};
use crate::request::Request;
use crate::world::World;
use crate::{Operation, jobs, livy, shortcuts};

const ACTIVE_VALUE_SET: &str = ".active-value-set";
const SPARK_PROPERTIES: &str = "spark-properties.json";
const ONELAKE: &str = "https://onelake.dfs.fabric.microsoft.com";

/// Each `getDefinition` operation's result, and how often its state was asked for.
#[derive(Default)]
pub struct Definitions(Mutex<HashMap<String, (Value, u32)>>);

pub fn serve(world: &World, request: &Request) -> Outcome {
    if request.operation() == Operation::Unsupported {
        return Err(Failure::unsupported());
    }
    match &segments(&request.path)?[..] {
        ["v1", "workspaces"] => page(
            world,
            request,
            "value",
            catalog::workspaces(&world.root).map(|found| workspace_json(&found)).collect(),
        ),
        ["v1", "workspaces", id, rest @ ..] => {
            let id = guid(id)?;
            let workspace = catalog::workspaces(&world.root).find(|workspace| workspace.id == id);
            in_workspace(world, request, &workspace.ok_or(Failure::not_found("WorkspaceNotFound"))?, rest)
        }
        ["v1", "operations", id, rest @ ..] => poll(world, request, id, rest),
        _ => Err(Failure::not_found("EntityNotFound")),
    }
}

fn guid(text: &str) -> Outcome<String> {
    let id = Uuid::try_parse(text).map_err(|_| Failure::new(400, "BadRequest", format!("{text} is not a GUID.")))?;
    Ok(id.to_string())
}

fn in_workspace(world: &World, request: &Request, workspace: &Workspace, path: &[&str]) -> Outcome {
    let Some((collection, path)) = path.split_first() else {
        let mut found = workspace_json(workspace);
        found["oneLakeEndpoints"] = json!({"dfsEndpoint": ONELAKE, "blobEndpoint": ONELAKE.replace(".dfs.", ".blob.")});
        return Ok(Reply::new(200).json(&found));
    };
    let kind = match collection.to_ascii_lowercase().as_str() {
        "items" => request.query("type"),
        "lakehouses" => Some("Lakehouse"),
        "environments" => Some("Environment"),
        "notebooks" => Some("Notebook"),
        "variablelibraries" => Some("VariableLibrary"),
        _ => return Err(Failure::not_found("EntityNotFound")),
    };
    let mut items = workspace.items().filter(|item| kind.is_none_or(|kind| kind.eq_ignore_ascii_case(&item.kind)));
    let describe = |item: &Item| item_json(workspace, item, *collection != "items");
    let Some((id, path)) = path.split_first() else {
        return page(world, request, "value", items.map(|item| describe(&item)).collect());
    };
    let id = guid(id)?;
    let item = items.find(|item| item.id == id).ok_or(Failure::not_found("ItemNotFound"))?;
    match (request.method.as_str(), *collection, path) {
        ("GET", _, []) => Ok(Reply::new(200).json(&describe(&item))),
        ("GET", "items", ["shortcuts"]) => {
            let all = [shortcuts::list(&world.root, &item), world.options().more_shortcuts.clone()];
            page(world, request, "value", all.concat())
        }
        ("GET", "lakehouses", ["tables"]) => page(world, request, "data", tables(workspace, &item)?),
        ("GET", "environments", ["sparkcompute"]) => spark_compute(request, &item),
        ("POST", _, ["getDefinition"]) => definition(world, request, &item),
        (_, "lakehouses", ["livyApi", "versions", "2023-12-01", "sessions", path @ ..]) => {
            livy::serve(world, request, &item, path)
        }
        _ if item.kind == "Notebook" => jobs::serve(world, request, workspace, &item, (collection, path)),
        _ => Err(Failure::not_found("EntityNotFound")),
    }
}

fn workspace_json(workspace: &Workspace) -> Value {
    json!({"id": workspace.id, "displayName": workspace.name, "description": "", "type": "Workspace"})
}

fn item_json(workspace: &Workspace, item: &Item, with_properties: bool) -> Value {
    let mut found = json!({
        "id": item.id, "displayName": item.name, "description": "", "type": item.kind, "workspaceId": workspace.id,
    });
    if with_properties && item.is_lakehouse() {
        let base = format!("{ONELAKE}/{}/{}", workspace.id, item.id);
        found["properties"] =
            json!({"oneLakeFilesPath": format!("{base}/Files"), "oneLakeTablesPath": format!("{base}/Tables")});
        if item.has_schemas() {
            found["properties"]["defaultSchema"] = "dbo".into();
        }
    } else if with_properties && item.kind == "VariableLibrary" {
        let active = fs::read_to_string(item.folder.join(ACTIVE_VALUE_SET));
        found["properties"] = json!({"activeValueSetName": active.as_deref().unwrap_or("Default value set").trim()});
    }
    found
}

/// The confs are a JSON object in the item's folder. Only the beta of this call gives them in that form.
fn spark_compute(request: &Request, item: &Item) -> Outcome {
    let mut confs: Value = serde_json::from_slice(&fs::read(item.folder.join(SPARK_PROPERTIES))?).unwrap_or_default();
    if request.query("beta") == Some("false") {
        confs =
            confs.as_object().into_iter().flatten().map(|(key, value)| json!({"key": key, "value": value})).collect();
    }
    Ok(Reply::new(200).json(&json!({"sparkProperties": confs, "runtimeVersion": "1.3"})))
}

fn tables(workspace: &Workspace, item: &Item) -> Outcome<Vec<Value>> {
    if item.has_schemas() {
        let message = "The operation is not supported for a lakehouse with schemas.";
        return Err(Failure::new(400, "UnsupportedOperationForSchemasEnabledLakehouse", message));
    }
    let folder = item.folder.join("Tables");
    let names = names_in(&folder).into_iter().filter(|name| folder.join(name).join("_delta_log").is_dir());
    let base = format!("abfss://{}@onelake.dfs.fabric.microsoft.com/{}/Tables", workspace.id, item.id);
    Ok(names
        .map(|name| json!({"type": "Managed", "name": name, "location": format!("{base}/{name}"), "format": "delta"}))
        .collect())
}

pub fn page(world: &World, request: &Request, key: &str, all: Vec<Value>) -> Outcome {
    let token = request.query("continuationToken").map_or_else(|| Ok(Token::at("0".into())), Token::decode)?;
    let start = token.position.parse().unwrap_or(all.len()).min(all.len());
    let (end, next) = match token.empty_page(world) {
        Some(next) => (start, Some(next)),
        None => {
            let end = start.saturating_add(world.options().page_size).min(all.len());
            (end, (end < all.len()).then(|| Token::at(end.to_string()).encode()))
        }
    };
    let mut body = json!({key: all[start..end]});
    if let Some(next) = next {
        let filter = request.query("type").map(|kind| format!("type={kind}&")).unwrap_or_default();
        // As on Fabric, the token is escaped in the body too.
        let escaped = utf8_percent_encode(&next, NON_ALPHANUMERIC).to_string();
        let uri = format!("{}{}?{filter}continuationToken={escaped}", request.origin(), request.path);
        body["continuationUri"] = uri.into();
        body["continuationToken"] = escaped.into();
    }
    Ok(Reply::new(200).json(&body))
}

/// The parts are the item's files as they are on disk: a notebook is not converted to the `format` asked for.
fn definition(world: &World, request: &Request, item: &Item) -> Outcome {
    let mut parts = Vec::new();
    collect_parts(&item.folder, &item.folder, &mut parts)?;
    let result = json!({"definition": {"parts": parts}});
    if !world.options().poll_definitions {
        return Ok(Reply::new(200).json(&result));
    }
    let id = Uuid::new_v4().to_string();
    world.definitions.0.lock().insert(id.clone(), (result, 0));
    Ok(Reply::new(202)
        .header("location", format!("{}/v1/operations/{id}", request.origin()))
        .header("x-ms-operation-id", id)
        .header("retry-after", 0))
}

fn collect_parts(top: &Path, folder: &Path, parts: &mut Vec<Value>) -> Outcome<()> {
    for name in names_in(folder).into_iter().filter(|name| name != ACTIVE_VALUE_SET) {
        let path = folder.join(name);
        if path.is_dir() {
            collect_parts(top, &path, parts)?;
        } else {
            let payload = BASE64_STANDARD.encode(fs::read(&path)?);
            parts.push(json!({"path": relative(&path, top), "payload": payload, "payloadType": "InlineBase64"}));
        }
    }
    Ok(())
}

/// An operation is still running the first time that its state is asked for.
fn poll(world: &World, request: &Request, id: &str, path: &[&str]) -> Outcome {
    let mut definitions = world.definitions.0.lock();
    let (result, polls) = definitions.get_mut(id).ok_or(Failure::not_found("OperationNotFound"))?;
    *polls += u32::from(path.is_empty());
    let url = format!("{}/v1/operations/{id}", request.origin());
    let reply = Reply::new(200);
    match (path, *polls > 1) {
        ([], false) => Ok(reply.header("location", url).header("retry-after", 0).json(&json!({"status": "Running"}))),
        ([], true) => Ok(reply.header("location", format!("{url}/result")).json(&json!({"status": "Succeeded"}))),
        (["result"], true) => Ok(reply.json(result)),
        (["result"], false) => Err(Failure::new(400, "OperationNotSucceeded", "The operation has not finished.")),
        _ => Err(Failure::not_found("EntityNotFound")),
    }
}

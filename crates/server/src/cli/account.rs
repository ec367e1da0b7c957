//! Getting one's bearings: the settings, the sign-in, and what it can see.

use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use lsm_config::{KEYS, Secret, Settings};
use lsm_mirror::report::{Item, Workspace};
use lsm_notebook::locate;
use lsm_vfs::api::Request;
use serde_json::{Value, json};

use super::context::Context;
use crate::outcome::{Outcome, Result};
use crate::session::Mirror;
use crate::text::{aligned, plain, size, some_of};

pub fn config(context: &Context) -> Outcome {
    let settings = json!(context.settings());
    let sources = &context.loaded.sources;
    let entry = |key: &lsm_config::Key| {
        let value = match settings.pointer(&format!("/{}", key.name.replace('.', "/"))).unwrap_or(&Value::Null) {
            duration if duration["nanos"].is_u64() => {
                json!(duration["secs"].as_f64().unwrap_or(0.0) + duration["nanos"].as_f64().unwrap_or(0.0) / 1e9)
            }
            Value::Number(bytes) if key.name == "cache.max_size" => bytes.as_u64().map(size).into(),
            // Their values may be secrets.
            Value::Object(table) => table.keys().cloned().collect(),
            other => other.clone(),
        };
        let origin = sources.origins.get(key.name).map_or("default".to_owned(), ToString::to_string);
        json!({"key": key.name, "value": value, "origin": origin})
    };
    let entries: Vec<_> = KEYS.iter().map(entry).collect();
    let row = |entry: &Value| {
        let value = match &entry["value"] {
            Value::Null => String::new(),
            Value::Array(items) => some_of(items.iter().map(plain)),
            other => plain(other),
        };
        [plain(&entry["key"]), value, plain(&entry["origin"])]
    };
    Outcome::new(
        aligned(&["setting", "value", "from"], entries.iter().map(row)),
        json!({"file": sources.file, "settings": entries}),
    )
}

/// For questions about the account, which must work before a workspace is chosen, or when a wrong one is.
pub fn without_workspace(settings: &Settings) -> Settings {
    let mut settings = settings.clone();
    (settings.workspace.name, settings.workspace.id, settings.workspace.path) = (None, None, None);
    (settings.lakehouses.default, settings.runtime.sandbox, settings.runtime.as_of) = (None, None, None);
    settings.files.sync.clear();
    settings
}

fn with_account<R>(context: &Context, audiences: &[&str], work: impl FnOnce(&Mirror) -> Result<R>) -> Result<R> {
    let mut settings = without_workspace(context.settings());
    settings.runtime.allow_tokens = audiences.iter().map(ToString::to_string).collect();
    super::sandboxes::in_throwaway(context, settings, |settings| context.with_own_daemon(settings, work))
}

/// Real tokens, for this process alone: no kernel ever talks to the daemon that gives them.
pub fn tokens<const N: usize>(context: &Context, audiences: [&str; N]) -> Result<[Secret; N]> {
    with_account(context, &audiences, |mirror| {
        let mut tokens = audiences.map(|_| Secret::new(""));
        for (token, audience) in tokens.iter_mut().zip(audiences) {
            *token = mirror.call(Request::Token { audience: audience.to_owned() })?;
        }
        Ok(tokens)
    })
}

pub fn whoami(context: &Context) -> Result<Outcome> {
    let [token] = tokens(context, ["pbi"])?;
    let payload = token.expose().split('.').nth(1).and_then(|part| BASE64_URL_SAFE_NO_PAD.decode(part).ok());
    let claims: Value = payload.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default();
    let identity = ["upn", "unique_name", "app_displayname", "appid"].iter().find_map(|claim| claims[claim].as_str());
    let text = match identity {
        Some(identity) => format!("{identity} in tenant {}", plain(&claims["tid"])),
        None => "a token that names no one".to_owned(),
    };
    Ok(Outcome::new(text, json!({"identity": identity, "tenant": claims["tid"]})))
}

pub fn workspaces(context: &Context) -> Result<Outcome> {
    let all: Vec<Workspace> = with_account(context, &[], |mirror| mirror.call(Request::Workspaces {}))?;
    let rows = all.iter().map(|workspace| [workspace.name.clone(), workspace.id.clone()]);
    Ok(Outcome::new(aligned(&["workspace", "id"], rows), json!({"workspaces": all})))
}

pub fn notebooks(context: &Context) -> Result<Outcome> {
    let (place, found): (_, Vec<[String; 2]>) = match &context.settings().notebooks.root {
        Some(root) => ("path", local_notebooks(root)?),
        None => {
            let items: Vec<Item> = context.with_daemon(|mirror| mirror.call(Request::Items { workspace: None }))?;
            ("id", items.into_iter().filter(|item| item.kind == "Notebook").map(|item| [item.name, item.id]).collect())
        }
    };
    let entries: Value = found.iter().map(|[name, at]| json!({"name": name, place: at})).collect();
    Ok(Outcome::new(aligned(&["notebook", place], found), json!({"notebooks": entries})))
}

fn local_notebooks(root: &Path) -> Result<Vec<[String; 2]>> {
    Ok(locate::notebooks(root)?.into_iter().map(|item| [item.name, item.path.display().to_string()]).collect())
}

//! Discovery over Fabric's REST API. Every call here only reads.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use azure_core::http::{Method, RawResponse, Request};
use base64::Engine;
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::{Azure, Service, header, with_path, with_query};
use crate::report::{Definition, DefinitionPart, Item, Workspace};
use crate::store::{Discovery, LakehouseItem, Shortcut};
use crate::{ErrorKind, LakePath, Result};

pub(super) const FABRIC: Service = Service { name: "Fabric", scope: "https://api.fabric.microsoft.com/.default" };
/// Fabric suggests polling every 20 s, but a definition is usually ready within one.
const FIRST_POLL: Duration = Duration::from_millis(100);
const LONGEST_OPERATION: Duration = Duration::from_secs(300);

impl Discovery for Azure {
    fn workspaces(&self) -> Result<Vec<Workspace>> {
        Ok(self.rows(&["workspaces"])?.iter().map(workspace).collect())
    }

    fn workspace(&self, id: &str) -> Result<Workspace> {
        Ok(workspace(&self.get(&["workspaces", id], &[])?))
    }

    fn items(&self, workspace: &str) -> Result<Vec<Item>> {
        let item = |row: &Value| Item { id: id(row, "id"), name: text(row, "displayName"), kind: text(row, "type") };
        Ok(self.rows(&["workspaces", workspace, "items"])?.iter().map(item).collect())
    }

    fn lakehouses(&self, workspace: &str) -> Result<Vec<LakehouseItem>> {
        let lakehouse = |row: &Value| LakehouseItem {
            id: id(row, "id"),
            name: text(row, "displayName"),
            default_schema: row["properties"]["defaultSchema"].as_str().map(str::to_owned),
        };
        Ok(self.rows(&["workspaces", workspace, "lakehouses"])?.iter().map(lakehouse).collect())
    }

    fn shortcuts(&self, volume: &LakePath) -> Result<Vec<Shortcut>> {
        let (workspace, item, _) = volume.parts();
        let shortcut = |row: &Value| {
            // A transformation holds a Delta table that Fabric made from its target, so it is no second name for that.
            let is_link = row["transform"].is_null() && row["isShortcutTransform"] != true;
            let target = Some(&row["target"]["oneLake"]).filter(|target| is_link && !target.is_null()).map(|target| {
                LakePath::volume(&id(target, "workspaceId"), &id(target, "itemId"))?.join_all(&text(target, "path"))
            });
            Ok(Shortcut {
                path: volume.join_all(&text(row, "path"))?.join(&text(row, "name"))?,
                target: target.transpose()?,
            })
        };
        self.rows(&["workspaces", workspace, "items", item, "shortcuts"])?.iter().map(shortcut).collect()
    }

    fn definition(&self, workspace: &str, item: &str, kind: &str) -> Result<Definition> {
        let collection = match kind {
            "Notebook" => "notebooks",
            "VariableLibrary" => "variableLibraries",
            _ => return Err(ErrorKind::Invalid.because(format!("the definition of a {kind} cannot be read"))),
        };
        let url = with_path(&self.fabric, ["workspaces", workspace, collection, item, "getDefinition"]);
        let answer = self.outcome(self.send(FABRIC, Request::new(url, Method::Post))?)?;

        let part = |part: &Value| {
            let bytes = base64::prelude::BASE64_STANDARD.decode(text(part, "payload"));
            let bytes =
                bytes.map_err(|error| ErrorKind::Io.because(format!("Fabric sent a damaged definition: {error}")))?;
            Ok(DefinitionPart { path: text(part, "path"), text: String::from_utf8_lossy(&bytes).into_owned() })
        };
        let parts = answer["definition"]["parts"].as_array().into_iter().flatten().map(part).collect::<Result<_>>()?;
        let active_value_set = match kind {
            "VariableLibrary" => {
                let library = self.get(&["workspaces", workspace, collection, item], &[])?;
                library["properties"]["activeValueSetName"].as_str().map(str::to_owned)
            }
            _ => None,
        };
        Ok(Definition { parts, active_value_set })
    }

    fn environment_confs(&self, workspace: &str, item: &str) -> Result<BTreeMap<String, String>> {
        let path = ["workspaces", workspace, "environments", item, "sparkcompute"];
        let compute = self.get(&path, &[("beta", "false")])?;
        let properties = serde_json::from_value::<Option<Vec<Value>>>(compute["sparkProperties"].clone())?;
        Ok(properties.iter().flatten().map(|property| (text(property, "key"), text(property, "value"))).collect())
    }
}

impl Azure {
    pub(crate) fn fabric_url(&self, path: &[&str]) -> String {
        with_path(&self.fabric, path.iter().copied()).into()
    }

    pub(crate) fn get(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Value> {
        let url = with_query(with_path(&self.fabric, path.iter().copied()), query);
        Ok(serde_json::from_slice(self.send(FABRIC, Request::new(url, Method::Get))?.body())?)
    }

    /// Every page of a list. The URLs are built here rather than taken from replies, so the token stays with Fabric.
    pub(crate) fn rows(&self, path: &[&str]) -> Result<Vec<Value>> {
        let mut rows = Vec::new();
        let mut page = self.get(path, &[])?;
        loop {
            rows.extend(serde_json::from_value::<Vec<Value>>(page["value"].take())?);
            // The token comes escaped for a URL, as in `LDEsMTAwMDAwLDA%3D`, and must not be escaped twice.
            let token = percent_decode_str(&text(&page, "continuationToken")).decode_utf8_lossy().into_owned();
            if token.is_empty() {
                return Ok(rows);
            }
            page = self.get(path, &[("continuationToken", &token)])?;
        }
    }

    /// The result of a call that may have started a long-running operation.
    fn outcome(&self, reply: RawResponse) -> Result<Value> {
        let operation = header(reply.headers(), "x-ms-operation-id").filter(|_| u16::from(reply.status()) == 202);
        let Some(operation) = operation else { return Ok(serde_json::from_slice(reply.body())?) };
        let (started, mut pause) = (Instant::now(), FIRST_POLL);
        while started.elapsed() < LONGEST_OPERATION {
            std::thread::sleep(pause);
            pause = (pause * 2).min(50 * FIRST_POLL);
            let state = self.get(&["operations", operation], &[])?;
            match state["status"].as_str() {
                Some("Succeeded") => return self.get(&["operations", operation, "result"], &[]),
                Some("Failed") => {
                    return Err(ErrorKind::Io.because(format!("Fabric failed: {}", text(&state["error"], "message"))));
                }
                _ => {}
            }
        }
        Err(ErrorKind::Unavailable.because(format!("Fabric did not finish within {LONGEST_OPERATION:?}; try again")))
    }
}

fn workspace(row: &Value) -> Workspace {
    Workspace { id: id(row, "id"), name: text(row, "displayName") }
}

fn text(row: &Value, field: &str) -> String {
    row[field].as_str().unwrap_or_default().to_owned()
}

fn id(row: &Value, field: &str) -> String {
    text(row, field).to_lowercase()
}

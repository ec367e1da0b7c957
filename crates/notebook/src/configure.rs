//! The body of `%%configure`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Error, Lakehouse, Result, metadata, relaxed_json};

#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Configuration {
    pub conf: BTreeMap<String, String>,
    pub lakehouse: Option<Lakehouse>,
    pub mounts: Vec<Mount>,
    /// Keys that a running session cannot take, other than a cluster's size.
    pub ignored: Vec<String>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Mount {
    #[serde(alias = "mountPoint")]
    pub mount_point: String,
    pub source: String,
}

/// The size of a cluster means nothing on one machine, so these keys pass without a warning.
const SIZING: [&str; 9] = [
    "drivermemory",
    "drivercores",
    "executormemory",
    "executorcores",
    "numexecutors",
    "vcores",
    "usestarterpool",
    "useworkspacepool",
    "sessiontimeoutinseconds",
];

/// Parses a body. `parameters` fill `{"parameterName": …}` values, and `variable` gives each `{"variableName": …}`.
pub fn parse<E: From<Error>>(
    body: &str,
    parameters: &Map<String, Value>,
    variable: &mut dyn FnMut(&str) -> std::result::Result<Value, E>,
) -> std::result::Result<Configuration, E> {
    let mut object = relaxed_json::object(body).map_err(|error| invalid("the body", error))?;
    for value in object.values_mut() {
        fill(value, parameters, variable)?;
    }
    Ok(interpret(object)?)
}

fn invalid(part: &str, cause: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("{part} of %%configure is not valid: {cause}"))
}

fn fill<E>(
    value: &mut Value,
    parameters: &Map<String, Value>,
    variable: &mut dyn FnMut(&str) -> std::result::Result<Value, E>,
) -> std::result::Result<(), E> {
    if let Some(name) = value["parameterName"].as_str() {
        *value = parameters.get(name).unwrap_or(&value["defaultValue"]).clone();
    } else if let Some(reference) = value["variableName"].as_str() {
        *value = variable(reference)?;
    } else if let Value::Object(object) = value {
        object.values_mut().try_for_each(|inner| fill(inner, parameters, variable))?;
    } else if let Value::Array(items) = value {
        items.iter_mut().try_for_each(|inner| fill(inner, parameters, variable))?;
    }
    Ok(())
}

fn interpret(object: Map<String, Value>) -> Result<Configuration> {
    let mut configuration = Configuration::default();
    for (key, value) in object {
        match key.to_ascii_lowercase().as_str() {
            "conf" => {
                let confs = value.as_object().ok_or_else(|| invalid("conf", "expected an object in { }"))?;
                let as_text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
                configuration.conf = confs.iter().map(|(name, value)| (name.clone(), as_text(value))).collect();
            }
            "defaultlakehouse" => {
                let field = |pointer| metadata::text(&value, pointer).map(str::to_owned);
                let lakehouse =
                    Lakehouse { name: field("/name"), id: field("/id"), workspace_id: field("/workspaceId") };
                if lakehouse.name.is_none() && lakehouse.id.is_none() {
                    return Err(invalid("defaultLakehouse", r#"it needs a name, as in {"name": "Sales"}"#));
                }
                configuration.lakehouse = Some(lakehouse);
            }
            "mountpoints" => {
                configuration.mounts = serde_json::from_value(value).map_err(|error| invalid("mountPoints", error))?;
            }
            other if SIZING.contains(&other) => {}
            _ => configuration.ignored.push(key),
        }
    }
    Ok(configuration)
}

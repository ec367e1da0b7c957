//! Variable libraries: defaults, and the value sets that override them.

use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::text::{self, pattern};
use crate::{Error, Result};

/// What Fabric calls the defaults when they are the active set.
const DEFAULT_SET: &str = "Default value set";

/// One file of an item's definition.
#[derive(Debug, Serialize, Deserialize)]
pub struct Part {
    pub path: String,
    pub text: String,
}

#[derive(Deserialize)]
struct Defaults {
    variables: Vec<Variable>,
}

#[derive(Deserialize)]
struct Variable {
    name: String,
    #[serde(rename = "type", default)]
    kind: String,
    #[serde(default)]
    value: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ValueSet {
    name: String,
    #[serde(default)]
    variable_overrides: Vec<Variable>,
}

/// Reads a library's folder in a Git export.
pub fn read(folder: &Path) -> Result<Vec<Part>> {
    let sets = folder.join("valueSets").read_dir().into_iter().flatten().flatten();
    let sets = sets.map(|entry| format!("valueSets/{}", entry.file_name().to_string_lossy()));
    std::iter::once("variables.json".to_owned())
        .chain(sets.filter(|path| path.to_ascii_lowercase().ends_with(".json")))
        .map(|path| Ok(Part { text: text::read(&folder.join(&path))?, path }))
        .collect()
}

/// Every variable's typed value under `value_set`, or its default if that is `None`.
pub fn resolve(parts: &[Part], value_set: Option<&str>) -> Result<Map<String, Value>> {
    let defaults = parts.iter().find(|part| part.path == "variables.json");
    let defaults = defaults.ok_or_else(|| Error::Invalid("the variable library has no variables.json".to_owned()))?;
    let Defaults { mut variables } = decode(defaults)?;
    for replacement in overrides(parts, value_set)? {
        if let Some(variable) = variables.iter_mut().find(|variable| variable.name == replacement.name) {
            variable.value = replacement.value;
        }
    }
    variables.into_iter().map(typed).collect()
}

/// The library and the variable that `$(/**/library/variable)` names.
pub fn split_reference(reference: &str) -> Result<(String, String)> {
    match pattern!(r"\A\$\(/\*\*/([^/]+)/([^/]+)\)\z").captures(reference.trim()) {
        Some(found) => Ok((found[1].to_owned(), found[2].to_owned())),
        None => Err(Error::Invalid(format!("'{reference}' is not a variable: write $(/**/library/variable)"))),
    }
}

fn decode<T: DeserializeOwned>(part: &Part) -> Result<T> {
    serde_json::from_str(text::without_bom(&part.text))
        .map_err(|error| Error::Invalid(format!("{} of the variable library is not valid: {error}", part.path)))
}

fn overrides(parts: &[Part], value_set: Option<&str>) -> Result<Vec<Variable>> {
    let Some(wanted) = value_set.filter(|name| !name.eq_ignore_ascii_case(DEFAULT_SET)) else { return Ok(Vec::new()) };
    let sets = parts.iter().filter(|part| part.path.starts_with("valueSets/"));
    let mut sets = sets.map(decode).collect::<Result<Vec<ValueSet>>>()?;
    match sets.iter().position(|set| set.name.to_lowercase() == wanted.to_lowercase()) {
        Some(index) => Ok(sets.swap_remove(index).variable_overrides),
        // One choice covers all libraries, and one with no sets has the same values everywhere.
        None if sets.is_empty() => Ok(Vec::new()),
        None => {
            let names: Vec<_> = sets.iter().map(|set| set.name.as_str()).collect();
            let names = names.join(", ");
            Err(Error::Invalid(format!(
                "the variable library has no value set '{wanted}', only {DEFAULT_SET}, {names}"
            )))
        }
    }
}

/// Some exports write numbers and booleans as strings.
fn typed(Variable { name, kind, value }: Variable) -> Result<(String, Value)> {
    let fits: fn(&Value) -> bool = match kind.to_ascii_lowercase().as_str() {
        "integer" => Value::is_i64,
        "number" => Value::is_number,
        "boolean" => Value::is_boolean,
        _ => return Ok((name, value)),
    };
    let parsed = value.as_str().and_then(|text| serde_json::from_str(&text.to_ascii_lowercase()).ok());
    match parsed.unwrap_or(value) {
        value if fits(&value) => Ok((name, value)),
        value => Err(Error::Invalid(format!("variable '{name}' has the type {kind} but the value {value}"))),
    }
}

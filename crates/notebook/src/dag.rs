//! The graph of notebooks that `runMultiple` runs.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::text::{pattern, suggest};
use crate::{Error, Result};

/// Fabric's defaults.
const DAG_TIMEOUT_SECONDS: f64 = 43_200.0;
const CELL_TIMEOUT_SECONDS: f64 = 90.0;
const CONCURRENCY: usize = 50;

#[derive(Debug, PartialEq, Serialize)]
pub struct Dag {
    pub activities: Vec<Activity>,
    pub timeout_seconds: f64,
    /// At least 1.
    pub concurrency: usize,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Activity {
    pub name: String,
    pub path: String,
    pub args: Map<String, Value>,
    pub dependencies: Vec<String>,
    pub cell_timeout_seconds: f64,
    pub retries: u32,
    pub retry_interval_seconds: f64,
    pub workspace: Option<String>,
}

/// As written. Graphs are often built from a table, so any field may be null.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct GivenDag {
    activities: Vec<Value>,
    timeout_in_seconds: Option<f64>,
    concurrency: Option<usize>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct GivenActivity {
    name: String,
    path: Option<String>,
    args: Option<Map<String, Value>>,
    dependencies: Option<Vec<String>>,
    timeout_per_cell_in_seconds: Option<f64>,
    retry: Option<u32>,
    retry_interval_in_seconds: Option<f64>,
    workspace: Option<String>,
}

/// Reads a list of notebook names or `{"activities": […]}`, and checks that it can run to its end.
pub fn parse(dag: Value) -> Result<Dag> {
    let dag = if dag.is_array() { json!({"activities": dag}) } else { dag };
    let given: GivenDag = serde_json::from_value(dag).map_err(|error| {
        Error::Invalid(format!(r#"a DAG is a list of notebook names or {{"activities": [...]}}: {error}"#))
    })?;
    let activities = given.activities.into_iter().enumerate().map(activity).collect::<Result<Vec<_>>>()?;
    check_order(&activities)?;
    let concurrency = match given.concurrency {
        Some(0) => activities.len().max(1),
        other => other.unwrap_or(CONCURRENCY),
    };
    Ok(Dag { activities, timeout_seconds: given.timeout_in_seconds.unwrap_or(DAG_TIMEOUT_SECONDS), concurrency })
}

fn activity((index, given): (usize, Value)) -> Result<Activity> {
    let given = if given.is_string() { json!({"name": given}) } else { given };
    let given: GivenActivity = serde_json::from_value(given)
        .map_err(|error| Error::Invalid(format!("activity {index} of the DAG is not valid: {error}")))?;
    Ok(Activity {
        path: given.path.unwrap_or_else(|| given.name.clone()),
        name: given.name,
        args: given.args.unwrap_or_default(),
        dependencies: given.dependencies.unwrap_or_default(),
        cell_timeout_seconds: given.timeout_per_cell_in_seconds.unwrap_or(CELL_TIMEOUT_SECONDS),
        retries: given.retry.unwrap_or(0),
        retry_interval_seconds: given.retry_interval_in_seconds.unwrap_or(0.0),
        workspace: given.workspace.filter(|workspace| !workspace.is_empty()),
    })
}

fn check_order(activities: &[Activity]) -> Result<()> {
    let mut index_of = HashMap::new();
    for (index, activity) in activities.iter().enumerate() {
        if index_of.insert(activity.name.as_str(), index).is_some() {
            return Err(Error::Invalid(format!("two activities of the DAG are named '{}'", activity.name)));
        }
    }
    let mut dependents = vec![Vec::new(); activities.len()];
    for (index, activity) in activities.iter().enumerate() {
        for dependency in &activity.dependencies {
            let Some(&needed) = index_of.get(dependency.as_str()) else {
                let (name, near) = (&activity.name, suggest(dependency, index_of.keys().copied()));
                return Err(Error::Invalid(format!(
                    "'{name}' depends on '{dependency}', which is not in the DAG.{near}"
                )));
            };
            dependents[needed].push(index);
        }
    }
    let mut waiting: Vec<usize> = activities.iter().map(|activity| activity.dependencies.len()).collect();
    let mut ready: Vec<usize> = (0..activities.len()).filter(|index| waiting[*index] == 0).collect();
    while let Some(done) = ready.pop() {
        for &dependent in &dependents[done] {
            waiting[dependent] -= 1;
            if waiting[dependent] == 0 {
                ready.push(dependent);
            }
        }
    }
    // Whatever still waits has a dependency that waits too, so following those must come round.
    let mut trail = Vec::new();
    let mut place_on_trail = HashMap::new();
    let mut next = waiting.iter().position(|count| *count > 0);
    while let Some(index) = next {
        let earlier = place_on_trail.insert(index, trail.len());
        trail.push(activities[index].name.as_str());
        if let Some(start) = earlier {
            return Err(Error::Invalid(format!("the DAG has a cycle: {}", trail[start..].join(" -> "))));
        }
        next = activities[index].dependencies.iter().map(|name| index_of[name.as_str()]).find(|at| waiting[*at] > 0);
    }
    Ok(())
}

/// Replaces each `@activity('name').exitValue()` in an argument.
pub fn fill_exit_values(argument: &str, exit_values: &HashMap<String, String>) -> Result<String> {
    let reference = pattern!(r#"@activity\(\s*['"]([^'"]*)['"]\s*\)\.exitValue\(\)"#);
    if let Some(found) = reference.captures_iter(argument).find(|found| !exit_values.contains_key(&found[1])) {
        return Err(Error::Invalid(format!("{} has no value yet: add '{}' to the dependencies", &found[0], &found[1])));
    }
    Ok(reference.replace_all(argument, |found: &regex::Captures| exit_values[&found[1]].clone()).into_owned())
}

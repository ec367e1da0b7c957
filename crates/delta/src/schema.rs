//! A table's columns as Spark would print them, and how two versions of them differ.

use std::collections::{HashMap, HashSet};

use delta_kernel::Snapshot;
use lsm_mirror::Result;
use serde::Serialize;
use serde_json::Value;

#[derive(Clone, Debug, Serialize)]
pub struct Column {
    pub name: String,
    /// As in Spark SQL: `bigint`, `array<string>`.
    #[serde(rename = "type")]
    pub data_type: String,
    pub nullable: bool,
    pub comment: Option<String>,
    /// The name in data files, which a rename leaves alone.
    #[serde(skip)]
    stored_name: String,
}

pub fn columns(snapshot: &Snapshot) -> Result<Vec<Column>> {
    let schema: Value = serde_json::from_str(snapshot.table_configuration().metadata().schema_string())?;
    Ok(fields(&schema).collect())
}

fn fields(structure: &Value) -> impl Iterator<Item = Column> {
    structure["fields"].as_array().into_iter().flatten().map(|field| {
        let note = |key: &str| field["metadata"][key].as_str().map(str::to_owned);
        let name = field["name"].as_str().unwrap_or_default().to_owned();
        Column {
            data_type: note("__CHAR_VARCHAR_TYPE_STRING").unwrap_or_else(|| sql_type(&field["type"])),
            nullable: field["nullable"] != false,
            comment: note("comment"),
            stored_name: note("delta.columnMapping.physicalName").unwrap_or_else(|| name.clone()),
            name,
        }
    })
}

fn sql_type(kind: &Value) -> String {
    match kind.as_str().or(kind["type"].as_str()).unwrap_or_default() {
        "byte" => "tinyint".into(),
        "short" => "smallint".into(),
        "integer" => "int".into(),
        "long" => "bigint".into(),
        "array" => format!("array<{}>", sql_type(&kind["elementType"])),
        "map" => format!("map<{},{}>", sql_type(&kind["keyType"]), sql_type(&kind["valueType"])),
        "struct" => {
            let parts: Vec<_> = fields(kind).map(|field| format!("{}:{}", field.name, field.data_type)).collect();
            format!("struct<{}>", parts.join(","))
        }
        "udt" => sql_type(&kind["sqlType"]),
        same => same.into(),
    }
}

/// One line for each difference.
pub fn changes(before: &[Column], after: &[Column]) -> Vec<String> {
    let old: HashMap<_, _> = before.iter().map(|column| (&column.stored_name, column)).collect();
    let kept: HashSet<_> = after.iter().map(|column| &column.stored_name).collect();
    let removed = before.iter().filter(|column| !kept.contains(&column.stored_name));
    let mut lines: Vec<_> = removed.map(|column| format!("removed {} {}", column.name, column.data_type)).collect();
    for Column { name, data_type, nullable, stored_name, .. } in after {
        let Some(was) = old.get(stored_name) else {
            lines.push(format!("added {name} {data_type}"));
            continue;
        };
        if was.name != *name {
            lines.push(format!("renamed {} to {name}", was.name));
        }
        if was.data_type != *data_type {
            lines.push(format!("changed {name} from {} to {data_type}", was.data_type));
        }
        if was.nullable != *nullable {
            lines.push(format!("made {name} {}", if *nullable { "nullable" } else { "not null" }));
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn types_are_spelled_as_in_spark() {
        let point = json!({"type": "struct", "fields": [{"name": "x", "type": "decimal(9,2)"}]});
        let points = json!({"type": "array", "elementType": point});
        let map = json!({"type": "map", "keyType": "long", "valueType": points});
        assert_eq!(sql_type(&map), "map<bigint,array<struct<x:decimal(9,2)>>>");
    }

    #[test]
    fn a_mapped_column_is_followed_through_a_rename() {
        let columns = |list| fields(&json!({"fields": list})).collect::<Vec<_>>();
        let before = columns(json!([{"name": "a", "type": "integer"}, {"name": "b", "type": "string"}]));
        let after = columns(json!([
            {"name": "id", "type": "long", "nullable": false, "metadata": {"delta.columnMapping.physicalName": "a"}},
            {"name": "b", "type": "date", "metadata": {"delta.columnMapping.physicalName": "col-1"}},
        ]));
        assert_eq!(
            changes(&before, &after),
            [
                "removed b string",
                "renamed a to id",
                "changed id from int to bigint",
                "made id not null",
                "added b date"
            ]
        );
    }
}

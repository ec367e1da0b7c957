//! Finds a table by the name that SQL knows it by, or by its path.

use lsm_mirror::report::{Lakehouse, Table};
use lsm_mirror::{ErrorKind, Optional, Result};
use lsm_vfs::api::{Client, Request, Resolved};
use serde::Serialize;

/// Fabric accepts this schema for a lakehouse that has none.
const DBO: &str = "dbo";

#[derive(Clone, Debug, Serialize)]
pub struct Located {
    /// `lakehouse.table` or `lakehouse.schema.table` as stored; for a path, the path below the mount point.
    pub name: String,
    pub url: String,
    /// The lakehouse, the schema if there is one, and the table. Empty for a path.
    #[serde(skip)]
    pub parts: Vec<String>,
}

/// One way to read the parts before a table's own name: a workspace, a lakehouse and a schema.
type Reading<'a> = (Option<&'a str>, &'a str, Option<&'a str>);

/// `table` is a path, or `[[workspace.]lakehouse.][schema.]table` in any letter case, with or without backticks.
pub fn locate(client: &Client, table: &str) -> Result<Located> {
    if table.contains('/') {
        let Resolved { url, mount_path } = client.call(&Request::Resolve { path: table.into() })?;
        return Ok(Located { name: mount_path, url, parts: Vec::new() });
    }
    let parts = name_parts(table);
    if let Some((name, qualifiers)) = parts.split_last() {
        for reading in readings(qualifiers) {
            if let Some(found) = find(client, reading, name).optional()?.flatten() {
                return Ok(found);
            }
        }
    }
    let advice = "name one as [lakehouse.][schema.]table; list_tables shows them";
    Err(ErrorKind::NotFound.because(format!("there is no table {table}: {advice}")))
}

/// In the order that Spark's names are tried in.
fn readings(qualifiers: &[String]) -> Vec<Reading<'_>> {
    match qualifiers {
        [] => vec![(None, "default", None)],
        [one] => {
            let folded = one.match_indices("__").map(|(at, _)| (None, &one[..at], Some(&one[at + 2..])));
            [(None, "default", Some(one.as_str())), (None, one, None)].into_iter().chain(folded).collect()
        }
        [first, second] => vec![(None, first, Some(second)), (Some(first), second, None)],
        [workspace, lakehouse, schema] => vec![(Some(workspace), lakehouse, Some(schema))],
        _ => Vec::new(),
    }
}

fn find(client: &Client, (workspace, lakehouse, schema): Reading, name: &str) -> Result<Option<Located>> {
    let workspace = workspace.map(str::to_owned);
    let lakehouse: Lakehouse = client.call(&Request::Lakehouse { name: lakehouse.into(), workspace })?;
    let schema = match (schema, lakehouse.default_schema) {
        (Some(schema), None) if !schema.eq_ignore_ascii_case(DBO) => return Ok(None),
        (Some(schema), Some(_)) => Some(schema.to_owned()),
        (_, default) => default,
    };
    let workspace = Some(lakehouse.workspace_id);
    let found: Option<Table> =
        client.call(&Request::FindTable { lakehouse: lakehouse.id, workspace, schema, name: name.into() })?;
    Ok(found.map(|Table { schema, name, url }| {
        let parts: Vec<_> = [Some(lakehouse.name), schema, Some(name)].into_iter().flatten().collect();
        Located { name: parts.join("."), url, parts }
    }))
}

/// Splits at the dots outside backticks.
pub(crate) fn name_parts(name: &str) -> Vec<String> {
    let (mut parts, mut part, mut quoted) = (Vec::new(), String::new(), false);
    let mut characters = name.trim().chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '`' if quoted && characters.next_if_eq(&'`').is_some() => part.push('`'),
            '`' => quoted = !quoted,
            '.' if !quoted => parts.push(std::mem::take(&mut part)),
            _ => part.push(character),
        }
    }
    parts.push(part);
    if parts.iter().any(String::is_empty) { Vec::new() } else { parts }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn backticks_protect_dots_and_themselves() {
        assert_eq!(name_parts(" `My WS`.`a.b`.`c``d`.t "), ["My WS", "a.b", "c`d", "t"]);
        assert!(name_parts("a..t").is_empty());
    }
}

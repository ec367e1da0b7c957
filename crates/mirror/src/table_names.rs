//! What SQL's names of tables and schemas stand for, for Spark and for the tools alike.

use crate::catalog::by_name;
use crate::report::{Lakehouse, Located, Namespace};
use crate::tables::DEFAULT_SCHEMA;
use crate::{ErrorKind, LakePath, Mirror, Optional, Result, shadows};

/// Stands for the default lakehouse.
const HOME: &str = "default";

/// One way to read the parts before a table's own name: a workspace, a lakehouse and a schema.
type Reading<'a> = (Option<&'a str>, &'a str, Option<&'a str>);

impl Mirror {
    /// `table` is a path, or `[[workspace.]lakehouse.][schema.]table` in any letter case, with or without backticks.
    /// With `dropped`, it may be a table that the sandbox has dropped.
    pub fn locate_table(&self, table: &str, dropped: bool) -> Result<Located> {
        let (dir, parts) = self.search(table, &if dropped { self.shadow_dirs() } else { Vec::new() })?;
        let name = if parts.is_empty() { self.mount_path(&dir)? } else { parts.join(".") };
        Ok(Located { name, parts, url: self.follow(&dir)?.url() })
    }

    /// The folder of tables that `parts` name while `home` is the default lakehouse. Where none exists, a schema that
    /// could be created, if the parts name its lakehouse.
    pub fn namespace(&self, parts: &[String], home: Option<&Lakehouse>) -> Result<Option<Namespace>> {
        let mut possible = None;
        for reading @ (_, named, schema) in readings(parts) {
            let Some(lakehouse) = self.lakehouse_in(reading, home)? else { continue };
            let schema = match (schema, &lakehouse.default_schema) {
                (None, default) => default.clone(),
                // A bare `dbo` may be a database of Spark's own.
                (Some(schema), None) if is_dbo(schema) && (parts.len() > 1 || named != HOME) => None,
                (Some(_), None) => continue,
                (Some(schema), Some(default)) => {
                    let folders = self.subfolders(&lakehouse.tables_dir()?)?;
                    let stored = by_name("schema", schema, &folders, LakePath::name).optional()?.map(LakePath::name);
                    let Some(stored) = stored.or(schema.eq_ignore_ascii_case(default).then_some(default)) else {
                        possible = (parts.len() > 1).then(|| Namespace { schema: Some(schema.into()), lakehouse });
                        continue;
                    };
                    Some(stored.to_owned())
                }
            };
            return Ok(Some(Namespace { lakehouse, schema }));
        }
        Ok(possible)
    }

    /// The default lakehouse goes by its name too, though it may be outside the configured workspace.
    fn lakehouse_in(&self, (workspace, name, _): Reading, home: Option<&Lakehouse>) -> Result<Option<Lakehouse>> {
        if workspace.is_none() && (name.eq_ignore_ascii_case(HOME) || home.is_some_and(|home| home.name == name)) {
            return Ok(home.cloned());
        }
        self.lakehouse_named(name, workspace).optional()
    }

    /// A table's folder, past any shortcut. It may be one of `also`, which need not show any more.
    pub(crate) fn table_dir(&self, table: &str, also: &[LakePath]) -> Result<LakePath> {
        self.follow(&self.search(table, also)?.0)
    }

    pub(crate) fn shadow_dirs(&self) -> Vec<LakePath> {
        shadows::shadowed(&self.layer().tree()).into_iter().map(|shadow| shadow.dir).collect()
    }

    /// The folder, and unless a path was given, the lakehouse, schema and table as stored.
    fn search(&self, table: &str, also: &[LakePath]) -> Result<(LakePath, Vec<String>)> {
        let is_area = |segment| matches!(table.split('/').nth(segment), Some("Files" | "Tables"));
        if table.starts_with('/') || table.contains("://") || is_area(0) {
            return Ok((self.path(table)?, Vec::new()));
        } else if is_area(1) {
            return Ok((self.path(&format!("/lakehouse/{table}"))?, Vec::new()));
        }
        if let Some((name, qualifiers)) = name_parts(table).split_last() {
            let home = if qualifiers.is_empty() { Some(self.require_default()?) } else { self.default_lakehouse() };
            for reading in readings(qualifiers) {
                if let Some(lakehouse) = self.lakehouse_in(reading, home.as_ref())?
                    && let Some(found) = self.find_in(lakehouse, reading.2, name, also).optional()?.flatten()
                {
                    return Ok(found);
                }
            }
        }
        let advice = "name one as [lakehouse.][schema.]table; list_tables shows them";
        Err(ErrorKind::NotFound.because(format!("there is no table {table}: {advice}")))
    }

    fn find_in(
        &self,
        lakehouse: Lakehouse,
        schema: Option<&str>,
        name: &str,
        also: &[LakePath],
    ) -> Result<Option<(LakePath, Vec<String>)>> {
        let schemas = match (schema, lakehouse.default_schema.as_deref()) {
            (Some(schema), None) if is_dbo(schema) => vec![None],
            (None, Some(default)) => vec![Some(default), None],
            _ => vec![schema],
        };
        for schema in schemas {
            let spelled = lakehouse.tables_dir()?.child(schema.unwrap_or_default()).child(name).as_str().to_lowercase();
            let hidden = || also.iter().find(|dir| dir.as_str().to_lowercase() == spelled).cloned();
            if let Some(dir) = self.find_table_dir(&lakehouse, schema, name)?.or_else(hidden) {
                let stored = dir.parts().2.split('/').skip(1).map(str::to_owned);
                return Ok(Some((dir.clone(), [lakehouse.name].into_iter().chain(stored).collect())));
            }
        }
        Ok(None)
    }
}

/// Fabric accepts this schema for a lakehouse that has none.
fn is_dbo(schema: &str) -> bool {
    schema.eq_ignore_ascii_case(DEFAULT_SCHEMA)
}

/// In the order that they are tried in. Spark's catalog has one level, and spells a schema `lakehouse__schema`.
fn readings(qualifiers: &[String]) -> Vec<Reading<'_>> {
    match qualifiers {
        [] => vec![(None, HOME, None)],
        [one] => {
            let folded = one.match_indices("__").map(|(at, _)| (None, &one[..at], Some(&one[at + 2..])));
            [(None, HOME, Some(one.as_str())), (None, one, None)].into_iter().chain(folded).collect()
        }
        [first, second] => vec![(None, first, Some(second)), (Some(first), second, None)],
        [workspace, lakehouse, schema] => vec![(Some(workspace), lakehouse, Some(schema))],
        _ => Vec::new(),
    }
}

/// Splits at the dots and slashes outside backticks.
fn name_parts(name: &str) -> Vec<String> {
    let (mut parts, mut part, mut quoted) = (Vec::new(), String::new(), false);
    let mut characters = name.trim().chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '`' if quoted && characters.next_if_eq(&'`').is_some() => part.push('`'),
            '`' => quoted = !quoted,
            '.' | '/' if !quoted => parts.push(std::mem::take(&mut part)),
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

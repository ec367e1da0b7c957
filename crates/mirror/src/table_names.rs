//! Finds a table by the name that SQL knows it by, or by its path.

use crate::report::Located;
use crate::tables::DEFAULT_SCHEMA;
use crate::{ErrorKind, LakePath, Mirror, Optional, Result, shadows};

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
            for reading in readings(qualifiers) {
                // Without a default lakehouse, the first part can only be a lakehouse.
                let is_possible = qualifiers.is_empty() || reading.1 != "default" || self.default_lakehouse().is_some();
                if is_possible && let Some(found) = self.read_as(reading, name, also).optional()?.flatten() {
                    return Ok(found);
                }
            }
        }
        let advice = "name one as [lakehouse.][schema.]table; list_tables shows them";
        Err(ErrorKind::NotFound.because(format!("there is no table {table}: {advice}")))
    }

    fn read_as(
        &self,
        (workspace, lakehouse, schema): Reading,
        name: &str,
        also: &[LakePath],
    ) -> Result<Option<(LakePath, Vec<String>)>> {
        let lakehouse = self.lakehouse(lakehouse, workspace)?;
        let schemas = match (schema, lakehouse.default_schema.as_deref()) {
            // Fabric accepts this schema for a lakehouse that has none.
            (Some(schema), None) if schema.eq_ignore_ascii_case(DEFAULT_SCHEMA) => vec![None],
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

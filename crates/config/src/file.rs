//! Reads `local-spark.toml` into keys and values, each with its line.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

use toml::de::{DeTable, DeValue};

use crate::value::Raw;
use crate::{ConfigError, Origin};

/// Hundreds of times a real config file, so that a wrong path fails at once.
const LARGEST: u64 = 1 << 20;

pub(crate) struct Entry {
    pub name: String,
    pub raw: Raw,
    pub origin: Origin,
}

pub(crate) fn read(path: &Path) -> Result<Vec<Entry>, ConfigError> {
    let text = read_text(path).map_err(|problem| ConfigError::Unreadable { path: path.to_owned(), problem })?;
    let line_ends: Vec<usize> = text.match_indices('\n').map(|(offset, _)| offset).collect();
    let line_index = |offset| line_ends.partition_point(|&end| end < offset);
    let origin = |offset| Origin::File { path: path.to_owned(), line: line_index(offset) + 1 };

    // The parser's own report quotes the line, which may hold a secret under [spark.env].
    let document = DeTable::parse(&text).map_err(|error| {
        let at = error.span().map_or(0, |span| span.start);
        let line = text.split('\n').nth(line_index(at)).unwrap_or_default();
        ConfigError::Syntax { origin: origin(at), problem: explain(error.message(), line) }
    })?;

    let mut entries = Vec::new();
    for (section, value) in document.get_ref() {
        let Some(table) = value.get_ref().as_table() else {
            let name = section.get_ref().to_string();
            entries.push(Entry { name, raw: to_raw(value.get_ref()), origin: origin(section.span().start) });
            continue;
        };
        entries.extend(table.iter().map(|(field, value)| Entry {
            name: format!("{}.{}", section.get_ref(), field.get_ref()),
            raw: to_raw(value.get_ref()),
            origin: origin(field.span().start),
        }));
    }
    Ok(entries)
}

fn read_text(path: &Path) -> Result<String, String> {
    let mut text = String::new();
    match File::open(path).and_then(|file| file.take(LARGEST + 1).read_to_string(&mut text)) {
        Ok(size) if size as u64 > LARGEST => Err("it is larger than 1 MiB; check that this is the right file".into()),
        Ok(_) => Ok(text),
        Err(error) if error.kind() == ErrorKind::InvalidData => Err("it is not UTF-8; save it again as UTF-8".into()),
        Err(error) => Err(error.to_string()),
    }
}

/// Text that was pasted from a page looks right, so the parser's own message is no help.
fn explain(message: &str, line: &str) -> String {
    let hint = if message.contains("escape") || message.contains("unicode") {
        "; put a path with backslashes in 'single quotes'"
    } else if line.trim_start_matches('\u{feff}').starts_with("```") {
        "; remove the Markdown fence"
    } else if line.contains(|c: char| c.is_whitespace() && !c.is_ascii()) {
        "; the line holds a no-break or other special space, so type its spaces again"
    } else if line.contains(['\u{201c}', '\u{201d}', '\u{2018}', '\u{2019}']) {
        "; the line holds curly quotes, so type its quotes again"
    } else {
        ""
    };
    format!("not valid TOML: {message}{hint}")
}

/// The parser bounds nesting, so this recursion is bounded too.
fn to_raw(value: &DeValue) -> Raw {
    match value {
        DeValue::String(text) => Raw::Text(text.to_string()),
        DeValue::Integer(number) => Raw::Text(number.to_string()),
        DeValue::Float(number) => Raw::Text(number.to_string()),
        DeValue::Boolean(flag) => Raw::Text(flag.to_string()),
        DeValue::Datetime(time) => Raw::Text(time.to_string()),
        DeValue::Array(items) => Raw::List(items.iter().map(|item| to_raw(item.get_ref())).collect()),
        DeValue::Table(table) => Raw::Table(
            table.iter().map(|(name, value)| (name.get_ref().to_string(), to_raw(value.get_ref()))).collect(),
        ),
    }
}

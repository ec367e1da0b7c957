//! Rows as aligned text.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use super::{abridge, count};

/// Wide enough for a GUID, a timestamp or a short sentence.
const WIDEST_CELL: usize = 60;

/// A query's result, as the kernel sends it.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Rows {
    pub columns: Vec<String>,
    pub types: Vec<String>,
    pub rows: Vec<Vec<Value>>,
    pub truncated: bool,
}

/// Renders `{columns, rows, truncated}`. The kernel's `display` and `%%sql` use it too.
pub fn render_table(result: &Value) -> String {
    match Rows::deserialize(result) {
        Ok(rows) => rows.render(),
        Err(error) => format!("(not a table: {error})"),
    }
}

impl Rows {
    pub fn render(&self) -> String {
        // One value alone is the whole answer, such as a plan or a CREATE statement.
        let alone = self.columns.len() == 1 && self.rows.len() == 1;
        let mut cut = false;
        let mut cell = |value: &Value| {
            let text = plain(value);
            match text.char_indices().nth(WIDEST_CELL) {
                _ if alone => text,
                None => one_line(&text),
                Some((end, _)) => {
                    cut = true;
                    format!("{}…", one_line(&text[..end]))
                }
            }
        };
        let rows: Vec<Vec<String>> = self.rows.iter().map(|row| row.iter().map(&mut cell).collect()).collect();

        let mut footer = count(rows.len(), "row");
        if self.truncated {
            footer.push_str("; there are more: raise the limit, filter or aggregate");
        }
        if cut {
            footer
                .push_str(&format!("; cells cut at {WIDEST_CELL} characters: select one value alone to see all of it"));
        }
        let header: Vec<String> = self.columns.iter().map(|name| one_line(name)).collect();
        let table = if alone { format!("{}\n{}", header[0], rows[0].concat()) } else { aligned(&header, rows) };
        format!("{table}\n[{footer}]")
    }

    /// Cuts values that are too large alone, drops the rows beyond about this many bytes, and says if there were any.
    pub fn keep_within(&mut self, most_bytes: usize, how_to_get_more: &str) -> bool {
        for value in self.rows.iter_mut().flatten().filter(|value| value.to_string().len() > most_bytes) {
            *value = abridge(&plain(value), most_bytes / self.columns.len().max(1), how_to_get_more).into();
        }
        let mut total = 0;
        let fits = |row: &&Vec<Value>| {
            total += row.iter().map(|value| value.to_string().len() + 1).sum::<usize>();
            total <= most_bytes
        };
        let kept = self.rows.iter().take_while(fits).count().max(1);
        let dropped = kept < self.rows.len();
        self.rows.truncate(kept);
        self.truncated |= dropped;
        dropped
    }
}

pub(crate) fn plain(value: &Value) -> String {
    match value {
        Value::Null => "NULL".to_owned(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// Data must not pass for a new row, nor send escape codes to a terminal.
pub(crate) fn one_line(text: &str) -> String {
    let escape = |c: char| if c.is_control() { c.escape_debug().to_string() } else { c.to_string() };
    if text.contains(char::is_control) { text.chars().map(escape).collect() } else { text.to_owned() }
}

pub(crate) fn aligned<H: AsRef<str>, R: AsRef<[String]>>(header: &[H], rows: impl IntoIterator<Item = R>) -> String {
    let header: Vec<String> = header.iter().map(|name| name.as_ref().to_owned()).collect();
    let rows: Vec<Vec<String>> =
        rows.into_iter().map(|row| row.as_ref().iter().map(|cell| one_line(cell)).collect()).collect();
    let mut widths = vec![0; header.len()];
    for row in std::iter::once(&header).chain(&rows) {
        widths.iter_mut().zip(row).for_each(|(width, cell)| *width = cell.width().max(*width));
    }
    let line = |row: &Vec<String>| {
        let padded = row.iter().zip(&widths).map(|(cell, width)| format!("{cell}{}", " ".repeat(width - cell.width())));
        padded.collect::<Vec<_>>().join(" | ").trim_end().to_owned()
    };
    let rule = widths.iter().map(|&width| "-".repeat(width)).collect::<Vec<_>>().join("-+-");
    [line(&header), rule].into_iter().chain(rows.iter().map(line)).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn columns_line_up_in_any_script() {
        let table = render_table(&json!({"columns": ["city", "n"], "rows": [["東京都", 1], ["a\nb", null]]}));
        assert_eq!(table, "city   | n\n-------+-----\n東京都 | 1\na\\nb   | NULL\n[2 rows]");
    }

    #[test]
    fn every_cap_says_so() {
        let table = render_table(&json!({"columns": ["a", "b"], "rows": [["x".repeat(61), 1]], "truncated": true}));
        assert!(
            table.contains("x… | 1") && table.contains("raise the limit") && table.contains("cut at 60"),
            "{table}"
        );
    }

    #[test]
    fn one_value_is_shown_whole() {
        let plan = "step\n".repeat(30);
        assert!(render_table(&json!({"columns": ["plan"], "rows": [[plan]]})).contains(&plan));
    }
}

//! What the sandbox would change in OneLake.

use std::sync::Arc;

use lsm_config::WriteMode;
use lsm_delta::TableDiff;
use lsm_mirror::report::{Change, Edit, ShadowState};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::describe::{keep_row_counts, summary, with_near_matches};
use super::{Effect, Operation, Spec, comma_list, word};
use crate::calls::Call;
use crate::kernel::strings;
use crate::outcome::{Error, Outcome, Result};
use crate::session::Session;
use crate::text::{abridge, one_line, plain, size, some_of, stack};

/// A few thousand tokens.
const CHANGES_SHOWN: usize = 100;
/// Enough to see a pattern.
const SAMPLE_ROWS: u16 = 5;
/// A sample row is there to be recognised, not read in full.
const SAMPLE_BYTES: usize = 600;

/// Show all that the sandbox would change: tables created, dropped or written, and files. Needs no Spark. With `table`
/// and `keys`, uses Spark to count and sample the rows added, removed and changed since the pin.
#[derive(Default, Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct ShadowDiff {
    /// Only this table: [lakehouse.][schema.]table
    pub table: Option<String>,
    /// The table's key columns, with commas
    #[serde(default, deserialize_with = "comma_list", skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Option<String>")]
    #[arg(long, value_delimiter = ',', value_name = "COLUMNS", requires = "table")]
    pub keys: Vec<String>,
    /// Rows of each kind to show; default 5
    #[arg(long, value_name = "ROWS")]
    pub sample: Option<u16>,
    /// Most tables, commits and files to list; default 100
    #[arg(long)]
    pub limit: Option<usize>,
}

impl Operation for ShadowDiff {
    const SPEC: Spec = Spec {
        queued: |arguments| comma_list(&arguments["keys"]).is_ok_and(|keys| !keys.is_empty()),
        ..Spec::of::<Self>("shadow_diff", Effect::Reads)
    };

    fn run(self, session: &Arc<Session>, call: &Call) -> Result<Outcome> {
        if self.keys.is_empty() {
            return overview(session, self.table.as_deref(), self.limit.unwrap_or(CHANGES_SHOWN));
        }
        let table = self.table.ok_or_else(|| Error::invalid("keys needs a table"))?;
        let params = json!({"table": table, "keys": self.keys, "sample": self.sample.unwrap_or(SAMPLE_ROWS)});
        let rows = session.kernel.engine(session, call, "row_diff", params)?;
        Ok(Outcome::new(describe_rows(&rows), rows))
    }
}

fn overview(session: &Session, table: Option<&str>, limit: usize) -> Result<Outcome> {
    let mirror = session.mirror()?;
    let diff = lsm_delta::diff(&mirror.client, table);
    let mut diff = diff.map_err(|error| with_near_matches(session, table.unwrap_or_default(), error.into()))?;

    let mut notices = Vec::new();
    let mut cut = |what: String, total: usize| {
        if total > limit {
            notices.push(format!("{limit} of {total} {what} are shown; raise the limit for the rest"));
        }
        total.saturating_sub(limit)
    };
    cut("changed tables".to_owned(), diff.tables.len());
    cut("changed files".to_owned(), diff.files.len());
    diff.tables.sort_by(|a, b| a.name.cmp(&b.name));
    diff.tables.truncate(limit);
    diff.files.truncate(limit);
    for table in &mut diff.tables {
        let older = cut(format!("commits to {}", table.name), table.commits.len());
        table.commits.drain(..older);
        table.commits.iter_mut().for_each(keep_row_counts);
    }

    let file = |edit: &Edit| {
        let size = if edit.change == Change::Removed { String::new() } else { format!(" ({})", size(edit.size)) };
        one_line(&format!("{} {}{size}", edit.path, word(edit.change)))
    };
    let mut text = stack(diff.tables.iter().map(describe_table).chain(diff.files.iter().map(file)));
    if text.is_empty() && notices.is_empty() {
        let live = mirror.info()?.write_mode == WriteMode::Writethrough;
        text = if live { "In writethrough, changes go to OneLake at once." } else { "No changes." }.to_owned();
    }
    let mut outcome = Outcome { notices, ..Outcome::new(text, diff) };
    // Names say as much, in a tenth of the bytes.
    for list in ["tables", "files"] {
        let entries = outcome.data[list].as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut);
        entries.for_each(|entry| drop(entry.shift_remove("url")));
    }
    Ok(outcome)
}

fn describe_table(table: &TableDiff) -> String {
    let known = |rows: Option<u64>| rows.map_or("unknown".to_owned(), |rows| rows.to_string());
    let detail = match (table.state, table.pinned_version) {
        (ShadowState::Dropped, _) => String::new(),
        (ShadowState::Written, Some(pin)) => {
            format!(" since v{pin}; rows: {} -> {}", known(table.rows_before), known(table.rows_after))
        }
        _ => format!("; rows: {}", known(table.rows_after)),
    };
    let mut lines = vec![one_line(&format!("{} {}{detail}", table.name, word(table.state)))];
    lines.extend(table.commits.iter().map(|commit| format!("  {}", summary(commit))));
    if !table.schema_changes.is_empty() {
        lines.push(one_line(&format!("  columns: {}", table.schema_changes.join(", "))));
    }
    lines.extend(table.problem.iter().map(|problem| format!("  could not be read in full: {problem}")));
    stack(lines)
}

fn describe_rows(diff: &Value) -> String {
    let counts = ["added", "removed", "changed", "unchanged"].map(|kind| format!("{} {kind}", diff[kind]));
    let mut lines =
        vec![format!("{} by {}: {}", plain(&diff["table"]), some_of(strings(&diff["keys"])), counts.join(", "))];
    let per_column =
        diff["changed_columns"].as_object().into_iter().flatten().map(|(name, rows)| format!("{name} ({rows})"));
    let columns = [
        ("columns added", some_of(strings(&diff["columns_added"]))),
        ("columns removed", some_of(strings(&diff["columns_removed"]))),
        ("rows changed by column", some_of(per_column)),
    ];
    lines.extend(columns.iter().filter(|(_, names)| !names.is_empty()).map(|(what, names)| format!("{what}: {names}")));
    for (kind, sign) in [("added", '+'), ("removed", '-'), ("changed", '~')] {
        let samples = diff["samples"][kind].as_array().map_or(&[][..], Vec::as_slice);
        lines.extend(samples.iter().map(|row| {
            let row = if sign == '~' {
                format!("{}: {} -> {}", row["key"], row["before"], row["after"])
            } else {
                row.to_string()
            };
            format!("{sign} {}", abridge(&row, SAMPLE_BYTES, "query the row to see all of it"))
        }));
        if diff[kind].as_u64().is_some_and(|total| total > samples.len() as u64) {
            lines.push(format!("[{} of {} {kind} rows shown; raise sample for more]", samples.len(), diff[kind]));
        }
    }
    stack(lines)
}

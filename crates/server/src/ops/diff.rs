//! What the sandbox would change in OneLake.

use std::sync::Arc;

use lsm_mirror::report::{Edit, Shadow, ShadowState};
use lsm_vfs::api::Request;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Effect, Operation, Spec, comma_list, word};
use crate::calls::Call;
use crate::kernel::strings;
use crate::outcome::{Error, Outcome, Result};
use crate::session::Session;
use crate::text::{abridge, count, plain, size, some_of, stack};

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
}

impl Operation for ShadowDiff {
    const SPEC: Spec = Spec {
        queued: |arguments| comma_list(&arguments["keys"]).is_ok_and(|keys| !keys.is_empty()),
        ..Spec::of::<Self>("shadow_diff", Effect::Reads)
    };

    fn run(self, session: &Arc<Session>, call: &Call) -> Result<Outcome> {
        if self.keys.is_empty() {
            return summary(session, self.table.as_deref());
        }
        let table = self.table.ok_or_else(|| Error::invalid("keys needs a table"))?;
        let params = json!({"table": table, "keys": self.keys, "sample": self.sample.unwrap_or(SAMPLE_ROWS)});
        let rows = session.kernel.engine(session, call, "row_diff", params)?;
        Ok(Outcome::new(describe_rows(&rows), rows))
    }
}

fn summary(session: &Session, table: Option<&str>) -> Result<Outcome> {
    let mirror = session.mirror()?;
    let mut shadows: Vec<Shadow> = mirror.call(Request::Shadows { check_upstream: false })?;
    shadows
        .retain(|shadow| shadow.state != ShadowState::Read && table.is_none_or(|name| name.ends_with(&shadow.table)));
    let edits: Vec<Edit> = mirror.call(Request::Edits {})?;
    let tables = shadows
        .iter()
        .map(|s| format!("{}.{} {}, {}", s.lakehouse, s.table, word(s.state), count(s.local_commits, "commit")));
    let files = edits.iter().map(|edit| format!("{} {} ({})", edit.path, word(edit.change), size(edit.size)));
    Ok(Outcome::new(stack(tables.chain(files)), json!({"tables": shadows, "files": edits})))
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

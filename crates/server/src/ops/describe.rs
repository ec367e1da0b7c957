//! What a table is, from its log alone.

use std::sync::Arc;

use lsm_delta::{Column, Commit, Description};
use lsm_mirror::report::Located;
use lsm_vfs::api::Request;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Effect, Operation, Spec};
use crate::calls::Call;
use crate::outcome::{Error, Kind, Outcome, Result};
use crate::session::Session;
use crate::text::{aligned, count, one_line, size, stack};

/// Enough to see how, and how often, a table is written.
const COMMITS_SHOWN: u16 = 5;

/// Show a table's columns, partitions, version, row count, size, features and recent history. Reads only its log, so
/// it is fast on any table and needs no Spark.
#[derive(Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct DescribeTable {
    /// [lakehouse.][schema.]table, or a path
    pub table: String,
    /// How many commits to show; default 5
    #[arg(long, value_name = "COMMITS")]
    pub history: Option<u16>,
}

impl Operation for DescribeTable {
    const SPEC: Spec = Spec::of::<Self>("describe_table", Effect::Reads);

    fn run(self, session: &Arc<Session>, _: &Call) -> Result<Outcome> {
        let client = session.mirror()?.client;
        let located = client.call(&Request::Locate { table: self.table.clone(), dropped: false });
        let Located { name, url, .. } =
            located.map_err(|error| with_near_matches(session, &self.table, error.into()))?;
        let commits = self.history.unwrap_or(COMMITS_SHOWN);
        let mut description = lsm_delta::describe(&client, &url, commits.into())?;
        description.history.iter_mut().for_each(keep_row_counts);
        let mut outcome = Outcome::new(render(&name, &description), &description);
        (outcome.data["name"], outcome.data["url"]) = (json!(name), json!(url));
        Ok(outcome)
    }
}

pub(super) fn with_near_matches(session: &Session, table: &str, mut error: Error) -> Error {
    if error.kind == Kind::NotFound
        && let Ok(catalog) = session.catalog()
    {
        error.message = stack([&error.message, catalog.suggest(table).trim()]);
    }
    error
}

fn render(name: &str, table: &Description) -> String {
    let Description { outline, comment, properties, rows, files, bytes, history } = table;
    let rows = rows.map_or("row count unknown (a file has no statistics)".to_owned(), |rows| count(rows, "row"));
    let heading = format!("{name}, version {}: {rows}, {} in {}", outline.version, size(*bytes), count(*files, "file"));
    let listed = |what: &str, items: &[String]| {
        if items.is_empty() { String::new() } else { one_line(&format!("{what}: {}", items.join(", "))) }
    };
    let properties: Vec<_> = properties.iter().map(|(key, value)| format!("{key}={value}")).collect();
    let column = |Column { name, data_type, nullable, comment, .. }: &Column| {
        let constraint = if *nullable { "" } else { " not null" };
        let comment = comment.as_ref().map(|comment| format!("  -- {comment}")).unwrap_or_default();
        [name.clone(), format!("{data_type}{constraint}{comment}")]
    };
    let commit = |commit: &Commit| format!("  {} at {}", summary(commit), commit.timestamp.format("%F %T UTC"));
    let parts = [
        heading,
        listed("comment", comment.as_slice()),
        aligned(&["column", "type"], outline.columns.iter().map(column)),
        listed("partitioned by", &outline.partition_columns),
        listed("features", &outline.features),
        listed("properties", &properties),
        if history.is_empty() { String::new() } else { "history, newest first:".to_owned() },
    ];
    stack(parts.into_iter().chain(history.iter().map(commit)))
}

/// A MERGE records some thirty figures. This keeps those that say what happened to rows, under one set of names.
pub(super) fn keep_row_counts(commit: &mut Commit) {
    // Spark's names, then delta-rs's.
    const KINDS: [(&str, &[&str]); 3] = [
        ("inserted", &["numTargetRowsInserted", "num_target_rows_inserted"]),
        ("updated", &["numTargetRowsUpdated", "numUpdatedRows", "num_target_rows_updated", "num_updated_rows"]),
        ("deleted", &["numTargetRowsDeleted", "numDeletedRows", "num_target_rows_deleted", "num_deleted_rows"]),
    ];
    // In a MERGE these also count the rows that were only copied.
    const WRITTEN: (&str, &[&str]) = ("written", &["numOutputRows", "num_added_rows"]);
    let all = std::mem::take(&mut commit.metrics);
    let find =
        |(kind, names): (&str, &[&str])| Some((kind.to_owned(), names.iter().find_map(|name| all.get(*name))?.clone()));
    commit.metrics = KINDS.into_iter().filter_map(find).collect();
    if commit.metrics.is_empty() {
        commit.metrics.extend(find(WRITTEN));
    }
}

/// `v3 MERGE (rows: 2 inserted, 1 updated)`.
pub(super) fn summary(commit: &Commit) -> String {
    let counts: Vec<_> = commit.metrics.iter().map(|(kind, rows)| format!("{rows} {kind}")).collect();
    let counts = if counts.is_empty() { String::new() } else { format!(" (rows: {})", counts.join(", ")) };
    one_line(&format!("v{} {}{counts}", commit.version, commit.operation.as_deref().unwrap_or("commit")))
}

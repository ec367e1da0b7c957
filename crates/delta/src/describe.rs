//! What a table is now.

use std::collections::{BTreeMap, BTreeSet};

use delta_kernel::Snapshot;
use delta_kernel::table_features::TableFeature;
use lsm_mirror::Result;
use lsm_vfs::api::Client;
use serde::Serialize;

use crate::history::{self, Commit};
use crate::log::{Log, Totals};
use crate::schema::{self, Column};

/// The part of a description that needs no pass over the table's files.
#[derive(Clone, Debug, Serialize)]
pub struct Outline {
    pub version: u64,
    pub columns: Vec<Column>,
    pub partition_columns: Vec<String>,
    /// By their names in the Delta protocol, such as `deletionVectors`.
    pub features: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Description {
    #[serde(flatten)]
    pub outline: Outline,
    pub comment: Option<String>,
    pub properties: BTreeMap<String, String>,
    /// Without the rows that deletion vectors hide. `None` if a data file has no statistics.
    pub rows: Option<u64>,
    pub files: u64,
    pub bytes: u64,
    /// Newest first.
    pub history: Vec<Commit>,
}

/// The columns, partitioning and features of the table at `url`.
pub fn columns(client: &Client, url: &str) -> Result<Outline> {
    outline(&*Log::open(&client.peeking(), url).snapshot(None)?)
}

/// All about the table at `url`, with its last `commits` commits.
pub fn describe(client: &Client, url: &str, commits: usize) -> Result<Description> {
    let client = &client.peeking();
    let log = Log::open(client, url);
    let snapshot = log.snapshot(None)?;
    let Totals { rows, files, bytes } = log.totals(&snapshot)?;
    let oldest = (snapshot.version() + 1).saturating_sub(commits as u64);
    let mut history = history::commits(client, url, oldest..=snapshot.version())?;
    history.reverse();
    let metadata = snapshot.table_configuration().metadata();
    Ok(Description {
        outline: outline(&snapshot)?,
        comment: metadata.description().map(str::to_owned),
        properties: metadata.configuration().clone().into_iter().collect(),
        rows,
        files,
        bytes,
        history,
    })
}

fn outline(snapshot: &Snapshot) -> Result<Outline> {
    let table = snapshot.table_configuration();
    // An older protocol lists no features: its version allows these, and a property turns each on.
    let switched = [TableFeature::AppendOnly, TableFeature::ChangeDataFeed, TableFeature::ColumnMapping];
    let enabled = switched.iter().filter(|feature| table.is_feature_enabled(feature));
    let listed = table.protocol().writer_features().unwrap_or_default();
    let features: BTreeSet<_> = listed.iter().chain(enabled).map(ToString::to_string).collect();
    Ok(Outline {
        version: snapshot.version(),
        columns: schema::columns(snapshot)?,
        partition_columns: table.metadata().partition_columns().to_vec(),
        features: features.into_iter().collect(),
    })
}

//! What the mirror tells its callers. These types cross the local API as JSON.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Workspace {
    pub id: String,
    pub name: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Item {
    pub id: String,
    pub name: String,
    /// Fabric's item type, such as `Lakehouse` or `Notebook`.
    pub kind: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lakehouse {
    pub name: String,
    pub id: String,
    pub workspace_name: String,
    pub workspace_id: String,
    pub url: String,
    /// `None` where the lakehouse has no schemas.
    pub default_schema: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Table {
    pub schema: Option<String>,
    pub name: String,
    pub url: String,
}

/// A folder of tables.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Namespace {
    pub lakehouse: Lakehouse,
    /// As stored. `None` where the lakehouse has no schemas.
    pub schema: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Located {
    /// `lakehouse.table` or `lakehouse.schema.table` as stored; for a path, the path below the mount point.
    pub name: String,
    /// Past any shortcut.
    pub url: String,
    /// The lakehouse, the schema if there is one, and the table. Empty for a path.
    pub parts: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tables {
    pub schemas: Vec<String>,
    pub tables: Vec<Table>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Definition {
    pub parts: Vec<DefinitionPart>,
    pub active_value_set: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DefinitionPart {
    pub path: String,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ShadowState {
    /// Pinned and unchanged.
    Read,
    Written,
    /// Created, recreated or renamed in the sandbox.
    Created,
    Dropped,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shadow {
    pub url: String,
    pub lakehouse: String,
    /// `t` or `schema.t`; outside `Tables`, the path.
    pub table: String,
    pub state: ShadowState,
    pub pinned_version: Option<u64>,
    pub local_commits: u64,
    pub upstream_version: Option<u64>,
    pub pinned_at: Option<DateTime<Utc>>,
}

impl Shadow {
    /// A name or a path by which the tools find it again.
    pub fn name(&self) -> String {
        let separator = if self.table.contains('/') { '/' } else { '.' };
        format!("{}{separator}{}", self.lakehouse, self.table)
    }
}

/// Which shadows to discard. `Written` covers every state but `Read`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Only {
    Read,
    Written,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rewound {
    pub shadow: Shadow,
    pub removed_commits: u64,
    pub removed_files: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ended {
    pub shadows: Vec<Shadow>,
    /// The file edits that remain.
    pub edits: Vec<Edit>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    Added,
    Changed,
    Removed,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Edit {
    pub url: String,
    /// `<lakehouse>/Files/…`, with a final `/` for a folder.
    pub path: String,
    pub change: Change,
    pub size: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    Pull,
    Push,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Synced {
    pub direction: Direction,
    pub lakehouse: String,
    pub paths: Vec<String>,
    pub transferred: u64,
    pub skipped: u64,
    pub bytes: u64,
    pub errors: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    pub files_done: u64,
    pub files_total: u64,
    pub bytes_done: u64,
    pub bytes_total: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    pub cache_dir: std::path::PathBuf,
    pub cache_bytes: u64,
    pub cache_limit: u64,
    /// Paths in the upload journal.
    pub pending_uploads: Vec<String>,
    pub lakehouses: Vec<LakehouseStatus>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LakehouseStatus {
    pub name: String,
    pub fetched_files: u64,
    pub fetched_bytes: u64,
    pub local_files: u64,
    pub local_bytes: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cleared {
    pub cached_files: u64,
    pub cached_bytes: u64,
    pub edits: u64,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Traffic {
    pub requests: u64,
    pub bytes_from_network: u64,
    pub bytes_from_cache: u64,
}

/// What publishing a sandbox sends, or would send.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Published {
    /// One line for each table or file.
    pub sent: Vec<String>,
    pub already_sent: Vec<String>,
    /// Each with its reason. Nothing is sent while there is one.
    pub refused: Vec<String>,
    pub bytes: u64,
}

//! All that a sandbox would change.

use lsm_mirror::Result;
use lsm_mirror::report::{Edit, Located, Shadow, ShadowState};
use lsm_vfs::api::{Client, Request};
use serde::Serialize;

use crate::history::{self, Commit};
use crate::log::Log;
use crate::schema;

#[derive(Clone, Debug, Serialize)]
pub struct Diff {
    pub tables: Vec<TableDiff>,
    pub files: Vec<Edit>,
}

#[derive(Clone, Debug, Serialize)]
pub struct TableDiff {
    pub name: String,
    pub url: String,
    pub state: ShadowState,
    pub pinned_version: Option<u64>,
    /// The local ones, oldest first.
    pub commits: Vec<Commit>,
    /// `None` where there is no such version, or it lacks statistics.
    pub rows_before: Option<u64>,
    pub rows_after: Option<u64>,
    pub schema_changes: Vec<String>,
    /// Why the rest is incomplete. One table that cannot be read does not hide the others.
    pub problem: Option<String>,
}

/// The changed tables and files, or only `table` if one is named.
pub fn diff(client: &Client, table: Option<&str>) -> Result<Diff> {
    let mut shadows: Vec<Shadow> = client.call(&Request::Shadows { check_upstream: false })?;
    shadows.retain(|shadow| shadow.state != ShadowState::Read);
    let files = match table {
        Some(table) => keep_named(client, &mut shadows, table).map(|()| Vec::new())?,
        None => client.call(&Request::Edits {})?,
    };
    Ok(Diff { tables: shadows.into_iter().map(|shadow| TableDiff::of(client, shadow)).collect(), files })
}

fn keep_named(client: &Client, shadows: &mut Vec<Shadow>, table: &str) -> Result<()> {
    let Located { url, .. } = client.call(&Request::Locate { table: table.into(), dropped: true })?;
    shadows.retain(|shadow| shadow.url == url);
    Ok(())
}

impl TableDiff {
    fn of(client: &Client, shadow: Shadow) -> Self {
        let mut diff = Self {
            name: shadow.name(),
            url: shadow.url,
            state: shadow.state,
            pinned_version: shadow.pinned_version,
            commits: Vec::new(),
            rows_before: None,
            rows_after: None,
            schema_changes: Vec::new(),
            problem: None,
        };
        if diff.state != ShadowState::Dropped {
            diff.problem = diff.read_log(client).err().map(|error| error.message);
        }
        diff
    }

    fn read_log(&mut self, client: &Client) -> Result<()> {
        let pin = self.pinned_version.filter(|_| self.state == ShadowState::Written);
        let log = Log::open(client, &self.url);
        let after = log.snapshot(None)?;
        self.commits = history::commits(client, &self.url, pin.map_or(0, |pin| pin + 1)..=after.version())?;
        self.rows_after = log.totals(&after)?.rows;
        let mut old_columns = Vec::new();
        if pin.is_some() {
            let before = log.snapshot(pin)?;
            self.rows_before = log.totals(&before)?.rows;
            old_columns = schema::columns(&before)?;
        }
        self.schema_changes = schema::changes(&old_columns, &schema::columns(&after)?);
        Ok(())
    }
}

//! Copying tables into a folder workspace.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use lsm_mirror::report::Located;
use lsm_vfs::api::Request;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Effect, Operation, Spec};
use crate::calls::Call;
use crate::outcome::{Error, Outcome, Result};
use crate::session::Session;
use crate::text::{aligned, plain};

#[derive(Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct Snapshot {
    /// [lakehouse.][schema.]table
    #[arg(required = true, value_name = "TABLE")]
    pub tables: Vec<String>,
    /// The folder to write, for use as workspace.path
    #[arg(long, value_name = "DIR", value_parser = |text: &str| std::path::absolute(text))]
    pub to: PathBuf,
    /// Only rows that meet this SQL condition
    #[arg(long = "where", value_name = "CONDITION")]
    #[serde(rename = "where")]
    pub condition: Option<String>,
    /// At most this many rows of each table
    #[arg(long)]
    pub limit: Option<u32>,
}

impl Operation for Snapshot {
    const SPEC: Spec = Spec::of::<Self>("snapshot", Effect::Executes).queued();

    fn run(self, session: &Arc<Session>, call: &Call) -> Result<Outcome> {
        if !session.settings.spark.master.starts_with("local") {
            let advice = "run it with --set spark.master=local[*], outside the cluster's session";
            return Err(Error::invalid(format!("executors would write a snapshot to their own disks; {advice}")));
        }
        let client = session.mirror()?.client.clone();
        let mut copies = BTreeMap::new();
        for table in &self.tables {
            let Located { url, parts, .. } = client.call(&Request::Locate { table: table.clone(), dropped: false })?;
            let (lakehouse, folders) = parts
                .split_first()
                .ok_or_else(|| Error::invalid(format!("{table} is a path; give the table's name")))?;
            let home = self.to.join(format!("{lakehouse}.Lakehouse"));
            let target = home.join("Tables").join(folders.join("/"));
            if target.exists() {
                let target = target.display();
                return Err(Error::invalid(format!("{target} exists already; remove it, or choose another folder")));
            }
            copies.insert(target, json!({"url": url, "lakehouse": lakehouse, "home": home, "folders": folders}));
        }
        let tables: Vec<_> = copies.into_values().collect();
        let params = json!({"tables": tables, "to": self.to, "where": self.condition, "limit": self.limit});
        let written = session.kernel.engine(session, call, "snapshot", params)?;
        let tables = written["tables"].as_array().into_iter().flatten();
        let rows = tables.map(|table| ["lakehouse", "table", "rows"].map(|key| plain(&table[key])));
        let table = aligned(&["lakehouse", "table", "rows"], rows);
        Ok(Outcome::new(format!("{table}\nUse it with LOCAL_SPARK_WORKSPACE_PATH={}", self.to.display()), written))
    }
}

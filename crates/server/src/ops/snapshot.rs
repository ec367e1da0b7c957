//! Copying tables into a folder workspace.

use std::path::PathBuf;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Effect, Operation, Spec};
use crate::calls::Call;
use crate::outcome::{Outcome, Result};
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
        let written = session.kernel.engine(session, call, "snapshot", json!(self))?;
        let tables = written["tables"].as_array().into_iter().flatten();
        let rows = tables.map(|table| ["lakehouse", "table", "rows"].map(|key| plain(&table[key])));
        let table = aligned(&["lakehouse", "table", "rows"], rows);
        Ok(Outcome::new(format!("{table}\nUse it with LOCAL_SPARK_WORKSPACE_PATH={}", self.to.display()), written))
    }
}

//! Finding lakehouses and tables. None of it needs Spark, or pins a table.

use std::sync::Arc;

use lsm_mirror::parallel_map;
use lsm_mirror::report::Lakehouse;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Effect, Operation, Spec};
use crate::calls::Call;
use crate::catalog::{Catalog, Named};
use crate::outcome::{Outcome, Result};
use crate::session::Session;
use crate::text::{count, one_line, some_of, stack};

/// A few thousand tokens of names.
const TABLES_SHOWN: usize = 500;

/// List the workspace's lakehouses. Needs no Spark.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListLakehouses {}

impl Operation for ListLakehouses {
    const SPEC: Spec = Spec::of::<Self>("list_lakehouses", Effect::Reads);

    fn run(self, session: &Arc<Session>, _: &Call) -> Result<Outcome> {
        let (info, lakehouses) = (session.mirror()?.info()?, session.catalog()?.lakehouses(None)?);
        let is_default = |lakehouse: &Lakehouse| info.default_lakehouse.as_ref().is_some_and(|d| d.id == lakehouse.id);
        let heading = if info.local_only {
            "Local-only mode: set workspace.name in local-spark.toml to reach Fabric. Local lakehouses:".to_owned()
        } else {
            format!("{} ({}):", info.workspace.name, count(lakehouses.len(), "lakehouse"))
        };
        let line = |lakehouse: &Lakehouse| {
            let tags = [(is_default(lakehouse), " [default]"), (lakehouse.default_schema.is_some(), " [schemas]")];
            format!("  {}{}", lakehouse.name, tags.iter().filter(|tag| tag.0).map(|tag| tag.1).collect::<String>())
        };
        let entry = |lakehouse: &Lakehouse| {
            let Lakehouse { name, id, default_schema, .. } = lakehouse;
            json!({"name": name, "id": id, "default": is_default(lakehouse), "default_schema": default_schema})
        };
        let entries: Vec<_> = lakehouses.iter().map(entry).collect();
        let data = json!({"workspace": info.workspace.name, "local_only": info.local_only, "lakehouses": entries});
        Ok(Outcome::new(stack([heading].into_iter().chain(lakehouses.iter().map(line))), data))
    }
}

/// List tables, or find them by part of a table's or a column's name. Needs no Spark.
#[derive(Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct ListTables {
    /// Default: every lakehouse
    pub lakehouse: Option<String>,
    /// Only tables whose name holds this text, in any letter case
    #[arg(long, value_name = "TEXT")]
    pub name: Option<String>,
    /// Only tables with a column whose name holds this text
    #[arg(long, value_name = "TEXT")]
    pub column: Option<String>,
    /// Also show each table's Delta features
    #[serde(default)]
    #[arg(long)]
    pub features: bool,
    /// Most tables to list; default 500
    #[arg(long)]
    pub limit: Option<usize>,
}

#[derive(Serialize)]
struct Found {
    name: String,
    #[serde(skip)]
    table: Named,
    /// Those that matched, with their types.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    columns: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    features: Vec<String>,
}

impl Found {
    fn line(&self) -> String {
        let features =
            if self.features.is_empty() { String::new() } else { format!(" [{}]", self.features.join(", ")) };
        let columns = if self.columns.is_empty() { String::new() } else { format!(": {}", some_of(&self.columns)) };
        one_line(&format!("  {}{features}{columns}", self.table.table))
    }
}

impl ListTables {
    /// Reads each table's log, and keeps those that have the column. Gives the tables that could not be read.
    fn inspect(&self, catalog: &Catalog, call: &Call, found: &mut Vec<Found>) -> Result<Vec<String>> {
        let read =
            |found: &Found| call.check().and_then(|()| Ok(lsm_delta::columns(&catalog.client, &found.table.url)?));
        let outlines = parallel_map(found, catalog.workers, read);
        call.check()?;
        let mut unread = Vec::new();
        for (found, outline) in found.iter_mut().zip(outlines) {
            match outline {
                Ok(outline) => {
                    let wanted = |name: &str| self.column.is_some() && holds(name, self.column.as_deref());
                    let columns = outline.columns.iter().filter(|column| wanted(&column.name));
                    found.columns = columns.map(|column| format!("{} {}", column.name, column.data_type)).collect();
                    found.features = if self.features { outline.features } else { Vec::new() };
                }
                Err(error) => unread.push(format!("{} ({error})", found.name)),
            }
        }
        found.retain(|found| self.column.is_none() || !found.columns.is_empty());
        Ok(unread)
    }
}

impl Operation for ListTables {
    const SPEC: Spec = Spec::of::<Self>("list_tables", Effect::Reads);

    fn run(self, session: &Arc<Session>, call: &Call) -> Result<Outcome> {
        let catalog = session.catalog()?;
        let lakehouses = catalog.lakehouses(self.lakehouse.as_deref())?;
        let named = catalog.tables(&lakehouses)?.into_iter().filter(|table| holds(&table.table, self.name.as_deref()));
        let mut found: Vec<_> =
            named.map(|table| Found { name: table.full_name(), table, columns: vec![], features: vec![] }).collect();
        let needs_logs = self.column.is_some() || self.features;
        let unread = if needs_logs { self.inspect(&catalog, call, &mut found)? } else { Vec::new() };
        let (total, limit) = (found.len(), self.limit.unwrap_or(TABLES_SHOWN));
        let shown = &found[..limit.min(total)];

        let mut lines = Vec::new();
        for lakehouse in &lakehouses {
            let own = |found: &&Found| found.table.lakehouse == lakehouse.name;
            lines.push(format!("{} ({}):", lakehouse.name, count(found.iter().filter(own).count(), "table")));
            lines.extend(shown.iter().filter(own).map(Found::line));
        }
        let mut outcome = Outcome::new(stack(lines), json!({"tables": shown, "total": total}));
        if total > limit {
            outcome.notices.push(format!("{limit} of {total} tables are listed; filter by name, or raise the limit"));
        }
        if !unread.is_empty() {
            outcome.notices.push(format!("the list is incomplete, since these could not be read: {}", some_of(unread)));
        }
        Ok(outcome)
    }
}

pub fn holds(name: &str, part: Option<&str>) -> bool {
    part.is_none_or(|part| name.to_lowercase().contains(&part.to_lowercase()))
}

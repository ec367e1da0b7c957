//! The workspace's lakehouses and tables by name, for the operations and for the kernel.

use lsm_mirror::report::{Lakehouse, Located, Table, Tables};
use lsm_mirror::try_map;
use lsm_notebook::spark_error::suggest_tables;
use lsm_vfs::api::{Client, Request};

use crate::outcome::{Error, Kind, Result};

/// Whatever is configured: more threads only queue inside the daemon.
const MOST_WORKERS: usize = 256;

#[derive(Clone)]
pub struct Catalog {
    pub(crate) client: Client,
    /// How many requests go to the daemon at once, since each is mostly a wait for OneLake.
    pub(crate) workers: usize,
}

/// A table with the name that SQL knows it by.
pub(crate) struct Named {
    pub lakehouse: String,
    /// `table` or `schema.table`.
    pub table: String,
    pub url: String,
}

impl Named {
    pub fn full_name(&self) -> String {
        format!("{}.{}", self.lakehouse, self.table)
    }
}

impl Catalog {
    pub fn new(client: Client, workers: usize) -> Self {
        Self { client, workers: workers.clamp(1, MOST_WORKERS) }
    }

    /// The lakehouse of that name, or all of them.
    pub(crate) fn lakehouses(&self, name: Option<&str>) -> Result<Vec<Lakehouse>> {
        match name {
            Some(name) => Ok(vec![self.lakehouse(name)?]),
            None => Ok(self.client.call(&Request::Lakehouses { workspace: None })?),
        }
    }

    fn lakehouse(&self, name: &str) -> Result<Lakehouse> {
        Ok(self.client.call(&Request::Lakehouse { name: name.to_owned(), workspace: None })?)
    }

    pub(crate) fn tables(&self, lakehouses: &[Lakehouse]) -> Result<Vec<Named>> {
        let list = |lakehouse: &Lakehouse| -> lsm_mirror::Result<Vec<Named>> {
            let workspace = Some(lakehouse.workspace_id.clone());
            let listed: Tables = self.client.call(&Request::Tables { lakehouse: lakehouse.id.clone(), workspace })?;
            let name = |Table { schema, name, url }| {
                let table = schema.map_or_else(|| name.clone(), |schema| format!("{schema}.{name}"));
                Named { lakehouse: lakehouse.name.clone(), table, url }
            };
            Ok(listed.tables.into_iter().map(name).collect())
        };
        Ok(try_map(lakehouses, self.workers, list)?.into_iter().flatten().collect())
    }

    /// Every table of the workspace.
    pub(crate) fn full_names(&self) -> Result<Vec<String>> {
        Ok(self.tables(&self.lakehouses(None)?)?.iter().map(Named::full_name).collect())
    }

    /// A sentence that names the tables near this one, or nothing.
    pub fn suggest(&self, missing: &str) -> String {
        let own_name = missing.rsplit(['.', '/']).next().unwrap_or(missing);
        self.full_names().map(|names| suggest_tables(own_name, &names)).unwrap_or_default()
    }

    /// `table` is `table`, `schema.table` or `schema/table`.
    pub fn table_url(&self, lakehouse: &str, table: &str) -> Result<String> {
        if table.contains(['.', '/']) {
            let table = format!("{lakehouse}.{}", table.replace('/', "."));
            return Ok(self.client.call::<Located>(&Request::Locate { table, dropped: false })?.url);
        }
        // As a name of two parts, it would first mean a schema of the default lakehouse.
        let Lakehouse { id, workspace_id, default_schema, .. } = self.lakehouse(lakehouse)?;
        for schema in default_schema.into_iter().map(Some).chain([None]) {
            let (lakehouse, workspace, name) = (id.clone(), Some(workspace_id.clone()), table.to_owned());
            if let Some(Table { url, .. }) =
                self.client.call(&Request::FindTable { lakehouse, workspace, schema, name })?
            {
                return Ok(url);
            }
        }
        Err(Error::new(Kind::NotFound, format!("{lakehouse} has no table {table}")))
    }
}

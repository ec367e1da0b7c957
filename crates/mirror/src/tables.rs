//! Lakehouses and their tables, as storage shows them. Nothing here pins a table.

use crate::catalog::by_name;
use crate::overlay::Lower;
use crate::report::{Lakehouse, Table, Tables, Workspace};
use crate::store::LakehouseItem;
use crate::{DELTA_LOG, ErrorKind, LakePath, Mirror, Optional, Result, delta_log, tasks};

/// Every lakehouse with schemas has this one.
pub(crate) const DEFAULT_SCHEMA: &str = "dbo";

impl Lakehouse {
    pub(crate) fn volume(&self) -> Result<LakePath> {
        LakePath::volume(&self.workspace_id, &self.id)
    }

    pub(crate) fn tables_dir(&self) -> Result<LakePath> {
        Ok(self.volume()?.child("Tables"))
    }
}

impl Mirror {
    pub fn lakehouses(&self, workspace: Option<&str>) -> Result<Vec<Lakehouse>> {
        let mut all = if workspace.is_none() { self.catalog.attached.read().clone() } else { Vec::new() };
        let workspace = self.catalog.workspace(workspace)?;
        let mut items = self.catalog.lakehouses(&workspace.id)?;
        items.retain(|item| {
            !all.iter().any(|found| found.id == item.id || found.name.to_lowercase() == item.name.to_lowercase())
        });
        all.extend(tasks::try_map(&items, tasks::MAX_REQUESTS, |item| self.describe(&workspace, item.clone()))?);
        all.sort_by_key(|lakehouse| lakehouse.name.to_lowercase());
        Ok(all)
    }

    /// Makes a lakehouse of any workspace answer to `name`, as if it were in the configured one.
    pub fn attach(&self, name: &str, lakehouse: &str, workspace: &str) -> Result<Lakehouse> {
        crate::path::check_name(name)?;
        let found = Lakehouse { name: name.into(), ..self.lakehouse_named(lakehouse, Some(workspace))? };
        self.detach_lakehouse(name);
        self.catalog.attached.write().push(found.clone());
        Ok(found)
    }

    pub fn detach_lakehouse(&self, name: &str) {
        self.catalog.attached.write().retain(|found| found.name.to_lowercase() != name.to_lowercase());
    }

    /// By name or id, or `default`.
    pub fn lakehouse(&self, name: &str, workspace: Option<&str>) -> Result<Lakehouse> {
        if name == "default" { self.require_default() } else { self.lakehouse_named(name, workspace) }
    }

    pub(crate) fn lakehouse_named(&self, name: &str, workspace: Option<&str>) -> Result<Lakehouse> {
        if let Some(attached) = self
            .catalog
            .attached(name)
            .filter(|found| workspace.is_none_or(|id| id == found.workspace_id && name == found.id))
        {
            return Ok(attached);
        }
        let workspace = self.catalog.workspace(workspace)?;
        self.describe(&workspace, self.catalog.lakehouse(&workspace.id, name)?)
    }

    pub fn tables(&self, lakehouse: &Lakehouse) -> Result<Tables> {
        let root = lakehouse.tables_dir()?;
        let (tables, others) = self.split_tables(self.subfolders(&root)?)?;
        let inside = tasks::try_map(&others, tasks::MAX_REQUESTS, |other| self.subfolders(other))?;
        let (in_schemas, _) = self.split_tables(inside.concat())?;

        let is_schema = |dir: &&LakePath| {
            lakehouse.default_schema.is_some() || in_schemas.iter().any(|table| table.starts_with(dir))
        };
        let schemas = others.iter().filter(is_schema).map(|dir| dir.name().to_owned()).collect();
        Ok(Tables { schemas, tables: tables.iter().chain(&in_schemas).map(table_at).collect() })
    }

    pub fn find_table(&self, lakehouse: &Lakehouse, schema: Option<&str>, name: &str) -> Result<Option<Table>> {
        Ok(self.find_table_dir(lakehouse, schema, name)?.as_ref().map(table_at))
    }

    pub(crate) fn find_table_dir(
        &self,
        lakehouse: &Lakehouse,
        schema: Option<&str>,
        name: &str,
    ) -> Result<Option<LakePath>> {
        let mut dir = lakehouse.tables_dir()?;
        for (what, name) in schema.map(|schema| ("schema", schema)).into_iter().chain([("table", name)]) {
            let folders = self.subfolders(&dir)?;
            let Some(found) = by_name(what, name, &folders, LakePath::name).optional()? else { return Ok(None) };
            dir = found.clone();
        }
        Ok(self.is_table(&dir)?.then_some(dir))
    }

    fn describe(&self, workspace: &Workspace, item: LakehouseItem) -> Result<Lakehouse> {
        let volume = LakePath::volume(&workspace.id, &item.id)?;
        let detect = || {
            let dir = volume.child("Tables").child(DEFAULT_SCHEMA);
            let is_schema = self.look(&dir)?.value.is_some_and(|node| node.is_dir()) && !self.is_table(&dir)?;
            Ok(is_schema.then(|| DEFAULT_SCHEMA.to_owned()))
        };
        let default_schema = match item.default_schema.map_or_else(detect, |schema| Ok(Some(schema))) {
            // Its name is still worth having, and any use of it reports the same failure.
            Err(crate::Error { kind: ErrorKind::Offline | ErrorKind::Forbidden, .. }) => None,
            other => other?,
        };
        Ok(Lakehouse {
            name: item.name,
            id: item.id,
            workspace_name: workspace.name.clone(),
            workspace_id: workspace.id.clone(),
            url: volume.url(),
            default_schema,
        })
    }

    pub(crate) fn subfolders(&self, dir: &LakePath) -> Result<Vec<LakePath>> {
        let Some((children, _)) = self.list_real(&self.follow(dir)?).optional()? else { return Ok(Vec::new()) };
        Ok(children.value.into_iter().filter(|(_, node)| node.is_dir()).map(|(name, _)| dir.child(&name)).collect())
    }

    /// The tables among `dirs`, and the rest.
    fn split_tables(&self, dirs: Vec<LakePath>) -> Result<(Vec<LakePath>, Vec<LakePath>)> {
        let answers = tasks::parallel_map(&dirs, tasks::MAX_REQUESTS, |dir| self.has_commits(dir));
        let (mut tables, mut others) = (Vec::new(), Vec::new());
        for (dir, is_table) in dirs.into_iter().zip(answers) {
            // One that cannot be looked into is listed, so that using it says why.
            let is_table = is_table.or_else(|error| {
                matches!(error.kind, ErrorKind::Forbidden | ErrorKind::Offline).then_some(true).ok_or(error)
            })?;
            if is_table { &mut tables } else { &mut others }.push(dir);
        }
        Ok((tables, others))
    }

    /// As [`is_table`](Self::is_table), but its one request goes to the log, and so also sees that a store's is empty.
    fn has_commits(&self, dir: &LakePath) -> Result<bool> {
        let log = self.follow(dir)?.child(DELTA_LOG);
        self.open_appeared_folders(&log)?;
        let tree = self.layer().tree();
        let is_untouched = matches!(tree.lower(&log), Ok(Lower::Live)) && tree.children(&log).next().is_none();
        drop(tree);
        if is_untouched { self.listings.has_commits(&log) } else { self.is_table(dir) }
    }

    /// Lists the folder, which a reader of the table needs next. A log of the store's is taken to hold a commit.
    fn is_table(&self, dir: &LakePath) -> Result<bool> {
        let log = dir.child(DELTA_LOG);
        if !self.look(&log)?.value.is_some_and(|node| node.is_dir()) {
            return Ok(false);
        }
        // A write that fails leaves a log without a commit.
        let tree = self.layer().tree();
        let is_empty = match tree.lower(&log) {
            Ok(Lower::Nothing) => true,
            Ok(Lower::Frozen(snapshot, inside)) => {
                !snapshot.entries(&inside).iter().any(|entry| delta_log::version_of(&entry.name).is_some())
            }
            _ => false,
        };
        Ok(!is_empty || tree.children(&log).any(|(name, _)| delta_log::version_of(name).is_some()))
    }
}

fn table_at(dir: &LakePath) -> Table {
    let schema = dir.parent().filter(|parent| !parent.is_managed()).map(|parent| parent.name().to_owned());
    Table { schema, name: dir.name().to_owned(), url: dir.url() }
}

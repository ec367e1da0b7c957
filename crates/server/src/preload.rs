//! Pins many tables ahead of their first use, so that they are frozen at about the same moment.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use lsm_mirror::parallel_map;
use lsm_mirror::report::Shadow;
use lsm_vfs::api::Request;
use parking_lot::Mutex;
use serde::Serialize;

use crate::catalog::Catalog;
use crate::outcome::Result;
use crate::text::seconds;

/// How far one lakehouse has come.
#[derive(Clone, Default, Serialize)]
pub struct Tally {
    pub total: usize,
    pub mounted: BTreeSet<String>,
    /// Each table with its error.
    pub failed: BTreeMap<String, String>,
    pub seconds: BTreeMap<String, f64>,
}

pub struct Preload {
    catalog: Catalog,
    /// Each lakehouse and table, with the URL where a listing has given it.
    tables: BTreeMap<(String, String), Option<String>>,
    tallies: Mutex<BTreeMap<String, Tally>>,
}

impl Preload {
    /// Finds the tables that `all`, `lakehouse` and `lakehouse.[schema.]table` stand for. Pins none yet.
    pub fn plan(catalog: Catalog, names: &[String]) -> Result<Self> {
        let (mut tables, mut tallies) = (BTreeMap::new(), BTreeMap::<String, Tally>::new());
        for name in names {
            if let Some((lakehouse, table)) = name.split_once('.') {
                tables.entry((lakehouse.to_owned(), table.to_owned())).or_default();
                continue;
            }
            let lakehouses = catalog.lakehouses((!name.eq_ignore_ascii_case("all")).then_some(name))?;
            let listed = catalog.tables(&lakehouses)?.into_iter();
            tables.extend(listed.map(|found| ((found.lakehouse, found.table), Some(found.url))));
            tallies.extend(lakehouses.into_iter().map(|lakehouse| (lakehouse.name, Tally::default())));
        }
        for (lakehouse, _) in tables.keys() {
            tallies.entry(lakehouse.clone()).or_default().total += 1;
        }
        Ok(Self { catalog, tables, tallies: tallies.into() })
    }

    /// Pins them, for as long as `goes_on` says to. One that fails does not stop the others.
    pub fn run(&self, goes_on: impl Fn() -> bool + Sync) {
        parallel_map(&Vec::from_iter(&self.tables), self.catalog.workers, |((lakehouse, table), url)| {
            if !goes_on() {
                return;
            }
            let began = Instant::now();
            let url = url.as_ref().map_or_else(|| self.catalog.table_url(lakehouse, table), |url| Ok(url.clone()));
            let pinned =
                url.and_then(|table| Ok(self.catalog.client.call::<Option<Shadow>>(&Request::Pin { table })?));
            let mut tallies = self.tallies.lock();
            let tally = tallies.entry(lakehouse.clone()).or_default();
            tally.seconds.insert(table.clone(), seconds(began.elapsed()));
            match pinned {
                Ok(_) => drop(tally.mounted.insert(table.clone())),
                Err(error) => drop(tally.failed.insert(table.clone(), error.message)),
            }
        });
    }

    pub fn total(&self) -> usize {
        self.tables.len()
    }

    /// By lakehouse. It answers while `run` is under way.
    pub fn tallies(&self) -> BTreeMap<String, Tally> {
        self.tallies.lock().clone()
    }
}

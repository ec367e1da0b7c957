//! Pinning tables ahead of their first use, so that they are frozen at about the same moment.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::thread;

use lsm_mirror::report::Shadow;
use lsm_vfs::api::Request;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Effect, Operation, Spec, catalog, comma_list};
use crate::calls::Call;
use crate::outcome::{Error, Outcome, Result};
use crate::parallel;
use crate::session::Session;
use crate::text::{count, some_of, stack};

#[derive(Default, Serialize)]
struct Tally {
    total: usize,
    mounted: Vec<String>,
    failed: Vec<String>,
}

impl Tally {
    fn summary(&self) -> String {
        let (done, failed) = (self.mounted.len(), self.failed.len());
        let state = if done + failed < self.total { "running" } else { "done" };
        let failures = if failed > 0 { format!(", {failed} failed") } else { String::new() };
        format!("{state}, {done}/{}{failures}", count(self.total, "table"))
    }

    fn failures(&self) -> Option<String> {
        (!self.failed.is_empty()).then(|| format!("could not mount {}", some_of(&self.failed)))
    }

    fn outcome(&self) -> Outcome {
        let names = if self.mounted.is_empty() { String::new() } else { format!(": {}", some_of(&self.mounted)) };
        let text = format!("Mounted {}{names}", count(self.mounted.len(), "table"));
        let data = json!({"mounted": self.mounted.len(), "failed": self.failed.len()});
        Outcome { error: self.failures().map(Error::failed), ..Outcome::new(text, data) }
    }
}

/// The latest preload in the background.
#[derive(Default)]
pub struct Tracker(Mutex<Option<Arc<Mutex<Tally>>>>);

impl Tracker {
    pub fn summary(&self) -> Option<String> {
        self.0.lock().as_ref().map(|tally| tally.lock().summary())
    }
}

/// The tables that `all`, `lakehouse` and `lakehouse.[schema.]table` stand for: name, and what to ask the daemon for.
fn expand(session: &Session, wanted: &[String]) -> Result<Vec<(String, String)>> {
    let mirror = session.mirror()?;
    let mut tables = BTreeSet::new();
    for name in wanted {
        if name.contains('.') {
            tables.insert((name.clone(), name.clone()));
        } else {
            let lakehouses =
                catalog::chosen(&mirror, Some(name.clone()).filter(|name| !name.eq_ignore_ascii_case("all")))?;
            tables
                .extend(catalog::tables(session, &lakehouses)?.into_iter().map(|table| (table.full_name(), table.url)));
        }
    }
    Ok(tables.into_iter().collect())
}

fn pin(session: &Session, tables: &[(String, String)], tally: &Mutex<Tally>) {
    parallel::map(tables, session.settings.lakehouses.preload_workers, |(name, table)| {
        let request = Request::Pin { table: table.clone() };
        match session.mirror().and_then(|mirror| mirror.call::<Option<Shadow>>(request)) {
            Ok(_) => tally.lock().mounted.push(name.clone()),
            Err(error) => tally.lock().failed.push(format!("{name} ({error})")),
        }
    });
    tally.lock().mounted.sort();
}

fn pin_now(session: &Session, wanted: &[String]) -> Result<Outcome> {
    let tables = expand(session, wanted)?;
    let tally = Mutex::new(Tally { total: tables.len(), ..Tally::default() });
    pin(session, &tables, &tally);
    Ok(tally.into_inner().outcome())
}

fn pin_in_background(session: &Arc<Session>, wanted: &[String]) -> Result<usize> {
    let tables = expand(session, wanted)?;
    let total = tables.len();
    let tally = Arc::new(Mutex::new(Tally { total, ..Tally::default() }));
    *session.preload.0.lock() = Some(tally.clone());
    let session = session.clone();
    thread::spawn(move || {
        pin(&session, &tables, &tally);
        let tally = tally.lock();
        session.notify(stack(
            [format!("preloaded {}", count(tally.mounted.len(), "table"))].into_iter().chain(tally.failures()),
        ));
    });
    Ok(total)
}

pub fn start_configured(session: &Arc<Session>) {
    let wanted = &session.settings.lakehouses.preload;
    if !wanted.is_empty()
        && let Err(error) = pin_in_background(session, wanted)
    {
        session.notify(format!("lakehouses.preload failed: {error}"));
    }
}

/// Pin one table at its present version now. Seldom needed: any query pins a table at first touch.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MountTable {
    pub lakehouse: String,
    /// table or schema.table
    pub table: String,
}

impl Operation for MountTable {
    const SPEC: Spec = Spec::of::<Self>("mount_table", Effect::Prepares);

    fn run(self, session: &Arc<Session>, _: &Call) -> Result<Outcome> {
        pin_now(session, &[format!("{}.{}", self.lakehouse, self.table.replace('/', "."))])
    }
}

/// Pin every table of a lakehouse now, so that all are frozen at about the same moment.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MountLakehouse {
    pub lakehouse: String,
}

impl Operation for MountLakehouse {
    const SPEC: Spec = Spec::of::<Self>("mount_lakehouse", Effect::Prepares);

    fn run(self, session: &Arc<Session>, _: &Call) -> Result<Outcome> {
        pin_now(session, &[self.lakehouse])
    }
}

/// Pin many tables in the background. session_info shows how far it has come.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PreloadLakehouses {
    /// With commas: lakehouse, lakehouse.table or lakehouse.schema.table; default all
    #[serde(default, deserialize_with = "comma_list", skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Option<String>")]
    pub lakehouses: Vec<String>,
    /// Return only when it is done
    #[serde(default)]
    pub wait: bool,
}

impl Operation for PreloadLakehouses {
    const SPEC: Spec = Spec::of::<Self>("preload_lakehouses", Effect::Prepares);

    fn run(self, session: &Arc<Session>, _: &Call) -> Result<Outcome> {
        let wanted = if self.lakehouses.is_empty() { vec!["all".to_owned()] } else { self.lakehouses };
        if self.wait {
            return pin_now(session, &wanted);
        }
        let total = pin_in_background(session, &wanted)?;
        Ok(Outcome::new(format!("preload: started for {}", count(total, "table")), json!({"started": total})))
    }
}

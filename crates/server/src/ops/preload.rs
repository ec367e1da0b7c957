//! The operations that pin tables ahead of their first use.

use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Effect, Operation, Spec, comma_list};
use crate::calls::Call;
use crate::outcome::{Error, Outcome, Result};
use crate::preload::Preload;
use crate::session::Session;
use crate::text::{count, some_of, stack};

/// The tables so far, by their full names.
#[derive(Default)]
struct Pinned {
    mounted: Vec<String>,
    failed: Vec<String>,
}

impl Pinned {
    fn of(preload: &Preload) -> Self {
        let mut all = Self::default();
        for (lakehouse, tally) in preload.tallies() {
            all.mounted.extend(tally.mounted.iter().map(|table| format!("{lakehouse}.{table}")));
            all.failed.extend(tally.failed.iter().map(|(table, error)| format!("{lakehouse}.{table} ({error})")));
        }
        all
    }

    fn failures(&self) -> Option<String> {
        (!self.failed.is_empty()).then(|| format!("could not mount {}", some_of(&self.failed)))
    }
}

/// The latest preload in the background.
#[derive(Default)]
pub struct Tracker(Mutex<Option<Arc<Preload>>>);

impl Tracker {
    pub fn summary(&self) -> Option<String> {
        let preload = self.0.lock().clone()?;
        let pinned = Pinned::of(&preload);
        let (done, failed) = (pinned.mounted.len(), pinned.failed.len());
        let state = if done + failed < preload.total() { "running" } else { "done" };
        let failures = if failed > 0 { format!(", {failed} failed") } else { String::new() };
        Some(format!("{state}, {done}/{}{failures}", count(preload.total(), "table")))
    }
}

fn pin_now(session: &Session, call: &Call, wanted: &[String]) -> Result<Outcome> {
    let preload = Preload::plan(session.catalog()?, wanted)?;
    preload.run(|| call.check().is_ok());
    call.check()?;
    let pinned = Pinned::of(&preload);
    let names = if pinned.mounted.is_empty() { String::new() } else { format!(": {}", some_of(&pinned.mounted)) };
    let text = format!("Mounted {}{names}", count(pinned.mounted.len(), "table"));
    let data = json!({"mounted": pinned.mounted.len(), "failed": pinned.failed.len()});
    Ok(Outcome { error: pinned.failures().map(Error::failed), ..Outcome::new(text, data) })
}

fn pin_in_background(session: &Arc<Session>, wanted: &[String]) -> Result<usize> {
    let preload = Arc::new(Preload::plan(session.catalog()?, wanted)?);
    *session.preload.0.lock() = Some(preload.clone());
    let (session, total) = (session.clone(), preload.total());
    thread::spawn(move || {
        preload.run(|| true);
        let pinned = Pinned::of(&preload);
        let heading = format!("preloaded {}", count(pinned.mounted.len(), "table"));
        session.notify(stack([heading, pinned.failures().unwrap_or_default()]));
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

    fn run(self, session: &Arc<Session>, call: &Call) -> Result<Outcome> {
        pin_now(session, call, &[format!("{}.{}", self.lakehouse, self.table.replace('/', "."))])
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

    fn run(self, session: &Arc<Session>, call: &Call) -> Result<Outcome> {
        pin_now(session, call, &[self.lakehouse])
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

    fn run(self, session: &Arc<Session>, call: &Call) -> Result<Outcome> {
        let wanted = if self.lakehouses.is_empty() { vec!["all".to_owned()] } else { self.lakehouses };
        if self.wait {
            return pin_now(session, call, &wanted);
        }
        let total = pin_in_background(session, &wanted)?;
        Ok(Outcome::new(format!("preload: started for {}", count(total, "table")), json!({"started": total})))
    }
}

//! Pinning: freezing a table's `_delta_log`, so that local commits continue from one version.

mod as_of;
mod lifetime;
mod survey;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use chrono::{DateTime, Utc};
use lsm_config::Settings;
use parking_lot::Mutex;
pub(crate) use survey::{Shadowed, edited, shadowed};

use crate::file::Held;
use crate::overlay::{Beneath, Dir, Entry, Lower, Pin, Slot, Snapshot};
use crate::report::Shadow;
use crate::store::Remote;
use crate::{DELTA_LOG, Error, ErrorKind, LakePath, Mirror, Node, Purpose, Result, delta_log, tasks};

/// Where a catalog, and not the log, says which commits count.
const STAGED_COMMITS: [&str; 2] = ["_staged_commits", "_commits"];

pub(crate) struct Pinning {
    as_of: Mutex<Option<DateTime<Utc>>>,
    epoch: AtomicU64,
    /// One lock for each log, so that concurrent first touches share a pin.
    turns: Mutex<HashMap<LakePath, Arc<Mutex<()>>>>,
}

impl Pinning {
    pub fn new(settings: &Settings) -> Self {
        Self { as_of: settings.runtime.as_of.into(), epoch: AtomicU64::new(0), turns: Mutex::default() }
    }

    fn turn(&self, log: &LakePath) -> Arc<Mutex<()>> {
        self.turns.lock().entry(log.clone()).or_default().clone()
    }
}

impl Mirror {
    /// A program is about to look inside `dir`. If that is in a table's log, this is the table's first touch.
    pub fn touch(&self, dir: &LakePath) -> Result<()> {
        match dir.delta_log() {
            Some(log) if !matches!(self.purpose, Purpose::Mount | Purpose::Command) || self.as_of().is_some() => {
                self.pin_log(&self.follow(&log)?, true)
            }
            _ => Ok(()),
        }
    }

    /// Pins a table given by name or path. `None` in `writethrough`, where tables are live.
    pub fn pin(&self, table: &str) -> Result<Option<Shadow>> {
        let dir = self.table_dir(table, &[])?;
        let log = dir.child(DELTA_LOG);
        self.pin_log(&log, false)?;
        if self.look_real(&log)?.value.is_none() {
            return Err(ErrorKind::NotFound.because(format!("{table} is no Delta table: it has no {DELTA_LOG}")));
        }
        let found = survey::shadow_at(&self.layer().tree(), &dir);
        Ok(found.filter(|_| self.sender.is_none()).map(|found| self.report(&found)))
    }

    pub fn as_of(&self) -> Option<DateTime<Utc>> {
        *self.pinning.as_of.lock()
    }

    pub fn keeps_shadows(&self) -> bool {
        !matches!(self.purpose, Purpose::Session { .. })
    }

    /// Grows whenever a table may have gone back in time.
    pub fn shadow_epoch(&self) -> u64 {
        self.pinning.epoch.load(Ordering::Relaxed)
    }

    pub(crate) fn pin_log(&self, log: &LakePath, with_notice: bool) -> Result<()> {
        let follows_store = || matches!(self.edits.tree().lower(log), Ok(Lower::Live));
        if self.sender.is_some() || !follows_store() {
            return Ok(());
        }
        let (began, turn) = (Instant::now(), self.pinning.turn(log));
        let _turn = turn.lock();
        // Creating a table asks after its log many times.
        if !follows_store() || self.listings.is_known_absent(log) {
            return Ok(());
        }
        let Some(snapshot) = self.listings.snapshot(log)? else { return Ok(()) };
        let name = || log.parent().map(|table| self.table_name(&table)).unwrap_or_default();
        if STAGED_COMMITS.iter().any(|dir| !snapshot.entries(dir).is_empty()) {
            return Err(ErrorKind::NotPermitted.because(format!(
                "the table {} is managed by a catalog, so its log alone does not say what it holds; that is not supported",
                name()
            )));
        }
        let as_of = self.as_of();
        let version = match as_of {
            Some(time) => Some(self.version_at(&snapshot, time, name)?),
            None => delta_log::latest_commit(&snapshot.entries("")),
        };
        let dir = Dir {
            beneath: Beneath::Frozen(Arc::new(log_at(&snapshot, version))),
            pin: Some(Pin { version, at: Utc::now(), as_of }),
            ..Dir::default()
        };
        self.edits.change(|tree| {
            if matches!(tree.lower(log), Ok(Lower::Live)) {
                tree.put(log, Slot { entry: Entry::Dir(dir), base: Some(Arc::new(Remote::folder(DELTA_LOG))) });
            }
            Ok(())
        })?;
        self.announce(log);
        if let Some(version) = version.filter(|_| with_notice) {
            self.notice(format!(
                "mounted {} in {:.2} s (pinned at version {version})",
                name(),
                began.elapsed().as_secs_f64()
            ));
        }
        Ok(())
    }

    /// Before a table's first local commit, copies the part of its log that it builds on. OneLake's own clean-up
    /// would otherwise take the ground from under the shadow.
    pub(crate) fn keep_log_tail(&self, log: &LakePath) -> Result<()> {
        let turn = self.pinning.turn(log);
        let _turn = turn.lock();
        let Ok(Lower::Frozen(snapshot, within)) = self.edits.tree().lower(log) else { return Ok(()) };
        let pinned = snapshot.entries(&within);
        let mut paths: Vec<_> = delta_log::tail(&pinned).map(|entry| log.child(&entry.name)).collect();
        if paths.iter().any(|path| path.name().contains(".checkpoint.")) {
            let sidecars = snapshot.below(&within).entries("_sidecars");
            paths.extend(sidecars.iter().map(|entry| log.child("_sidecars").child(&entry.name)));
        }
        paths.retain(|path| self.edits.tree().get(path).is_none());
        let copy = |path: &LakePath| match self.look_real(path)?.value {
            Some(Node::File(mut file)) if matches!(file.0, Held::Remote(_)) => {
                self.own(Some(path), &file.editable(), u64::MAX).map(drop)
            }
            _ => Ok(()),
        };
        tasks::try_map(&paths, tasks::MAX_REQUESTS / 2, copy).map(drop)
    }

    /// The error for a file that a pinned table needs and OneLake has lost, if `path` is in such a table.
    pub(crate) fn blame_pin(&self, path: &LakePath) -> Option<Error> {
        let is_pinned = |dir: &LakePath| {
            self.layer().slot(&dir.child(DELTA_LOG)).is_some_and(|slot| slot.dir().is_some_and(|dir| dir.pin.is_some()))
        };
        let name = self.table_name(&path.ancestors().find(is_pinned)?);
        Some(ErrorKind::Stale.because(format!(
            "{path} is gone from OneLake, most likely by VACUUM, but the version at which {name} is pinned needs it; \
             discard the shadow (discard_shadow) to read the current version"
        )))
    }

    /// The lakehouse, and `t` or `schema.t`; outside `Tables`, the path.
    fn table_parts(&self, dir: &LakePath) -> (String, String) {
        let (workspace, item, rest) = dir.parts();
        let lakehouse = dir.is_onelake().then(|| self.catalog.lakehouse(workspace, item).ok()).flatten();
        let table = rest.strip_prefix("Tables/").map_or_else(|| rest.to_owned(), |name| name.replace('/', "."));
        let name = self.catalog.attached(item).map(|found| found.name).or(lakehouse.map(|found| found.name));
        (name.unwrap_or_else(|| item.to_owned()), table)
    }

    pub(crate) fn table_name(&self, dir: &LakePath) -> String {
        let (lakehouse, table) = self.table_parts(dir);
        format!("{lakehouse}{}{table}", if dir.is_in_tables() { '.' } else { '/' })
    }
}

pub(crate) fn log_at_latest(log: &Snapshot) -> Snapshot {
    log_at(log, delta_log::latest_commit(&log.entries("")))
}

/// The log without what lies beyond `version`, and without the files that other writers replace or remove.
fn log_at(log: &Snapshot, version: Option<u64>) -> Snapshot {
    let belongs = |entry: &&Arc<Remote>| match delta_log::version_of(&entry.name) {
        Some(own) => Some(own) <= version,
        None => entry.is_dir,
    };
    let mut pinned = log.clone();
    pinned.dirs.insert(String::new(), log.entries("").iter().filter(belongs).cloned().collect());
    pinned
}

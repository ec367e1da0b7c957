//! What an overlay amounts to: shadowed tables, and edits outside them.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use crate::file::File;
use crate::overlay::{Beneath, Entry, Pin, Slot, Tree};
use crate::report::{Change, Edit, Shadow, ShadowState};
use crate::store::Remote;
use crate::{DELTA_LOG, LakePath, Mirror, Optional, Result, delta_log, tasks};

pub(crate) struct Shadowed {
    pub dir: LakePath,
    pub state: ShadowState,
    /// Only while the table is where it was pinned.
    pub pin: Option<Pin>,
    /// The commit that the local ones follow.
    pub last_remote: Option<(u64, Arc<Remote>)>,
    pub commits: BTreeMap<u64, Arc<File>>,
    /// It was renamed, or stands where a table of OneLake stood.
    pub replaces: bool,
}

impl Shadowed {
    /// All that belongs to it. A log at the top of `Files` does not make everything there part of its table.
    pub fn extent(&self) -> LakePath {
        if self.dir.is_managed() { self.dir.child(DELTA_LOG) } else { self.dir.clone() }
    }
}

pub(crate) fn shadowed(tree: &Tree) -> Vec<Shadowed> {
    let logs = tree.slots().filter(|(path, _)| path.name() == DELTA_LOG);
    let mut found: Vec<_> = logs.filter_map(|(log, _)| shadow_at(tree, &log.parent()?)).collect();

    // `Tables/t` or `Tables/schema/t`, with nothing of OneLake's showing there any more.
    let mut covered: HashSet<_> = found.iter().map(|shadow| shadow.dir.clone()).collect();
    for (dir, slot) in tree.slots().filter(|(path, _)| path.is_in_tables() && path.depth() <= 3) {
        let hides_folder = !slot.is_transparent() && slot.base.as_ref().is_some_and(|base| base.is_dir);
        if hides_folder && !dir.ancestors().any(|above| covered.contains(&above)) {
            covered.insert(dir.clone());
            found.push(dropped(dir));
        }
    }
    found.sort_by(|a, b| a.dir.cmp(&b.dir));
    found
}

/// The shadow of the table in `dir`, as far as its log tells.
pub(super) fn shadow_at(tree: &Tree, dir: &LakePath) -> Option<Shadowed> {
    let log = dir.child(DELTA_LOG);
    let slot = tree.get(&log).filter(|slot| !slot.is_transparent())?;
    let Some(log_dir) = slot.dir() else { return slot.base.is_some().then(|| dropped(dir.clone())) };
    let frozen = if let Beneath::Frozen(snapshot) = &log_dir.beneath { Some(snapshot) } else { None };
    let last_remote = frozen.and_then(|snapshot| {
        let entries = snapshot.entries("");
        entries.iter().rev().find_map(|entry| Some((delta_log::commit_version(&entry.name)?, entry.clone())))
    });
    let is_local = |version: &u64| last_remote.as_ref().is_none_or(|(last, _)| version > last);
    let commits = tree
        .children(&log)
        .filter_map(|(name, slot)| Some((delta_log::commit_version(name).filter(is_local)?, slot.file()?.clone())));

    let pin = log_dir.pin.filter(|_| frozen.is_some_and(|snapshot| snapshot.origin == log));
    let hides = |path: LakePath| tree.get(&path).is_some_and(|slot| slot.base.is_some());
    let replaces = pin.is_none() && (frozen.is_some() || log.ancestors().any(hides));
    let mut shadow = Shadowed {
        dir: dir.clone(),
        state: ShadowState::Created,
        pin,
        commits: commits.collect(),
        last_remote,
        replaces,
    };
    if pin.is_some() {
        let is_written =
            tree.subtree(&shadow.extent()).iter().any(|(path, slot)| *path != log && !slot.is_transparent());
        shadow.state = if is_written { ShadowState::Written } else { ShadowState::Read };
    }
    Some(shadow)
}

fn dropped(dir: LakePath) -> Shadowed {
    Shadowed {
        dir,
        state: ShadowState::Dropped,
        pin: None,
        last_remote: None,
        commits: BTreeMap::new(),
        replaces: true,
    }
}

/// The slots outside tables that change what shows. A new folder counts only while nothing in it does.
pub(crate) fn edited(tree: &Tree) -> Vec<(LakePath, Slot)> {
    let tables: HashSet<_> = shadowed(tree).iter().map(Shadowed::extent).collect();
    let counts = |path: &LakePath, slot: &Slot| match slot.dir().map(|dir| &dir.beneath) {
        Some(Beneath::Inherited) => false,
        Some(Beneath::Nothing) => slot.base.is_some() || tree.children(path).next().is_none(),
        _ => true,
    };
    let outside = |path: &LakePath| !path.ancestors().any(|above| tables.contains(&above));
    let mut edits: Vec<_> = tree
        .slots()
        .filter(|(path, slot)| counts(path, slot) && outside(path))
        .map(|(path, slot)| (path, slot.clone()))
        .collect();
    edits.sort_by(|a, b| a.0.cmp(&b.0));
    edits
}

impl Mirror {
    /// With `check_upstream`, each costs a listing.
    pub fn shadows(&self, check_upstream: bool) -> Result<Vec<Shadow>> {
        let found = if self.sender.is_some() { Vec::new() } else { shadowed(&self.edits.tree()) };
        let report = |found: &Shadowed| {
            let mut shadow = self.report(found);
            if check_upstream && !self.settings.runtime.offline {
                let log = self.listings.snapshot(&found.dir.child(DELTA_LOG)).optional()?.flatten();
                shadow.upstream_version = log.and_then(|log| delta_log::latest_commit(&log.entries("")));
            }
            Ok(shadow)
        };
        tasks::try_map(&found, if check_upstream { tasks::MAX_REQUESTS } else { 1 }, report)
    }

    /// What the sandbox has changed outside tables.
    pub fn edits(&self) -> Vec<Edit> {
        let found = if self.sender.is_some() { Vec::new() } else { edited(&self.edits.tree()) };
        let edit = |(path, slot): (LakePath, Slot)| {
            let (change, is_dir) = match (&slot.entry, &slot.base) {
                (Entry::Whiteout, base) => (Change::Removed, base.as_ref().is_some_and(|base| base.is_dir)),
                (_, Some(_)) => (Change::Changed, slot.dir().is_some()),
                (_, None) => (Change::Added, slot.dir().is_some()),
            };
            let size = slot.file().map(|file| file.size()).or(slot.base.as_ref().map(|base| base.size)).unwrap_or(0);
            Edit {
                url: path.url(),
                path: format!("{}{}", self.display_path(&path), if is_dir { "/" } else { "" }),
                change,
                size,
            }
        };
        found.into_iter().map(edit).collect()
    }

    pub(super) fn report(&self, found: &Shadowed) -> Shadow {
        let (lakehouse, table) = self.table_parts(&found.dir);
        Shadow {
            url: found.dir.url(),
            lakehouse,
            table,
            state: found.state,
            pinned_version: found.pin.and_then(|pin| pin.version),
            local_commits: found.commits.len() as u64,
            upstream_version: None,
            pinned_at: found.pin.map(|pin| pin.at),
        }
    }
}

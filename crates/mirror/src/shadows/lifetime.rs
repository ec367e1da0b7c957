//! How shadows end: discarded, rewound, or with their session.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::survey::{Shadowed, shadow_at, shadowed};
use crate::overlay::{Slot, Transaction, Tree};
use crate::report::{Ended, Only, Rewound, Shadow, ShadowState};
use crate::{DELTA_LOG, ErrorKind, LakePath, Mirror, Purpose, Result, delta_log};

const SESSION_NOTE: &str = "session";
/// What Spark keeps in a streaming query's checkpoint folder.
const CHECKPOINT_PARTS: [&str; 5] = ["offsets", "commits", "sources", "state", "metadata"];

/// Stored while a session runs, so that its shadows end even if its daemon is killed.
#[derive(Serialize, Deserialize)]
struct Session {
    owner: u32,
    /// What was there before it, and so outlives it.
    lasting: BTreeSet<LakePath>,
}

impl Mirror {
    pub fn discard(&self, only: Option<Only>, table: Option<&str>) -> Result<Vec<Shadow>> {
        if self.sender.is_some() {
            return Ok(Vec::new());
        }
        let wanted = table.map(|table| self.table_dir(table, &self.shadow_dirs())).transpose()?;
        self.end(|tree| {
            let is_chosen = |shadow: &Shadowed| {
                let is_read = shadow.state == ShadowState::Read;
                only.is_none_or(|only| (only == Only::Read) == is_read)
                    && wanted.as_ref().is_none_or(|dir| shadow.dir.starts_with(dir))
            };
            let mut chosen: Vec<_> =
                shadowed(tree).iter().filter(|shadow| is_chosen(shadow)).map(Shadowed::extent).collect();
            // Without a log's slot these are no shadows, but they would hide OneLake's tables or block their names.
            if wanted.is_none() && only != Some(Only::Read) {
                chosen.extend(super::edited(tree).into_iter().map(|(path, _)| path).filter(LakePath::is_in_tables));
            }
            chosen
        })
    }

    /// Takes a table back to the state after its first `keep` local commits. With 0 that is the pin.
    pub fn rewind(&self, table: &str, keep: u64) -> Result<Rewound> {
        let dir = self.table_dir(table, &self.shadow_dirs())?;
        let log = dir.child(DELTA_LOG);
        let no_shadow =
            || ErrorKind::NotFound.because(format!("{table} has no shadow to restore; shadow_status lists them"));
        let (after, removed_commits, removed_files) = self.layer().change(|tree| {
            let shadow = shadow_at(tree, &dir).filter(|_| self.sender.is_none()).ok_or_else(no_shadow)?;
            let count = shadow.commits.len() as u64;
            let lowest = u64::from(shadow.last_remote.is_none());
            if !(lowest..=count).contains(&keep) {
                return Err(ErrorKind::Invalid.because(format!(
                    "{table} has {count} local commit(s), so its version must be from {lowest} to {count}; to drop all \
                     that was done to it, discard the shadow"
                )));
            }
            let last = shadow.commits.iter().take(keep as usize).next_back();
            let mut removed_files = 0;
            for (path, slot) in tree.subtree(&shadow.extent()) {
                let is_in_log = path.parent().as_ref() == Some(&log);
                let goes = match (last, slot.file()) {
                    _ if slot.is_whiteout() => true,
                    (_, None) => false,
                    // A file that was moved here is part of what was renamed, not of a commit.
                    (_, Some(file)) if file.blob().is_none() => false,
                    (None, Some(_)) => true,
                    (Some((version, _)), Some(_)) if is_in_log => {
                        delta_log::version_of(path.name()).is_none_or(|own| own > *version)
                    }
                    // A commit names only files that were made before it.
                    (Some((_, commit)), Some(file)) => file.id > commit.id && !path.starts_with(&log),
                };
                if goes {
                    removed_files += u64::from(slot.file().is_some() && !path.starts_with(&log));
                    tree.clear(&path);
                }
            }
            remove_emptied_folders(tree, &shadow.extent(), &log);
            Ok((shadow_at(tree, &dir).ok_or_else(no_shadow)?, count - keep, removed_files))
        })?;
        self.pinning.epoch.fetch_add(1, Ordering::Relaxed);
        Ok(Rewound { shadow: self.report(&after), removed_commits, removed_files })
    }

    /// Ends the shadows of this session, or with `clean` every shadow and edit. From now on tables are pinned as
    /// of `as_of`.
    pub fn end_shadows(&self, clean: bool, as_of: Option<DateTime<Utc>>) -> Result<Ended> {
        self.check_as_of(as_of)?;
        *self.pinning.as_of.lock() = as_of;
        let session = self.edits.note::<Session>(SESSION_NOTE)?.filter(|_| self.sender.is_none());
        let mut shadows = self.end(|tree| match &session {
            _ if clean => tree.roots(),
            Some(session) => session.ending(tree),
            None => Vec::new(),
        })?;
        shadows.extend(self.end_pins_of_other_times()?);
        self.listings.forget_all();
        Ok(Ended { shadows, edits: self.edits() })
    }

    pub(crate) fn begin_session(&self) -> Result<()> {
        self.check_as_of(self.as_of())?;
        let owner = if let Purpose::Session { owner } = self.purpose { Some(owner) } else { None };
        match self.edits.note::<Session>(SESSION_NOTE)? {
            Some(session) if Some(session.owner) == owner => return Ok(()),
            _ => self.end_session()?,
        }
        self.end_pins_of_other_times()?;
        let session = owner
            .filter(|_| self.sender.is_none())
            .map(|owner| Session { owner, lasting: passing(&self.edits.tree()) });
        session.map_or(Ok(()), |session| self.edits.set_note(SESSION_NOTE, Some(&session)))
    }

    pub(crate) fn end_session(&self) -> Result<()> {
        let Some(session) = self.edits.note::<Session>(SESSION_NOTE)? else { return Ok(()) };
        // No report is made: naming each table would ask Fabric, and an outage must not hold up an exit.
        self.forget_below(|tree| session.ending(tree))?;
        self.edits.set_note(SESSION_NOTE, None::<&Session>)
    }

    fn check_as_of(&self, as_of: Option<DateTime<Utc>>) -> Result<()> {
        if as_of.is_some() && self.sender.is_some() {
            return Err(ErrorKind::Invalid
                .because("as_of needs pinned tables, and in writethrough they are live; use sandbox mode"));
        }
        Ok(())
    }

    /// An unchanged pin is simply taken again. A written one stays, and the user is told.
    fn end_pins_of_other_times(&self) -> Result<Vec<Shadow>> {
        if self.sender.is_some() {
            return Ok(Vec::new());
        }
        let as_of = self.as_of();
        let others = |tree: &Tree| {
            shadowed(tree)
                .into_iter()
                .filter(|shadow| shadow.pin.is_some_and(|pin| pin.as_of != as_of))
                .collect::<Vec<_>>()
        };
        let ended = self.end(|tree| {
            others(tree).iter().filter(|shadow| shadow.state == ShadowState::Read).map(Shadowed::extent).collect()
        })?;
        let written = others(&self.edits.tree());
        for shadow in written {
            let name = self.table_name(&shadow.dir);
            self.notice(format!("{name} keeps the pin that its local changes build on, whatever as_of says; discard its shadow to move it"));
        }
        Ok(ended)
    }

    /// Forgets all that is at and below the paths that `choose` gives. Returns the shadows that ended so.
    pub(crate) fn end(&self, choose: impl FnOnce(&Tree) -> Vec<LakePath>) -> Result<Vec<Shadow>> {
        Ok(self.forget_below(choose)?.iter().map(|shadow| self.report(shadow)).collect())
    }

    fn forget_below(&self, choose: impl FnOnce(&Tree) -> Vec<LakePath>) -> Result<Vec<Shadowed>> {
        let (roots, ended) = self.edits.change(|tree| {
            let roots = BTreeSet::from_iter(choose(tree));
            let mut ended = shadowed(tree);
            ended.retain(|shadow| shadow.extent().ancestors().any(|above| roots.contains(&above)));
            roots.iter().for_each(|root| tree.clear(root));
            Ok((roots, ended))
        })?;
        if !roots.is_empty() {
            roots.iter().for_each(|root| self.listings.forget(root));
            self.pinning.epoch.fetch_add(1, Ordering::Relaxed);
            // What takes the place of a lasting shadow is the session's own.
            if let Some(mut session) = self.edits.note::<Session>(SESSION_NOTE)? {
                session.lasting.retain(|kept| !kept.ancestors().any(|above| roots.contains(&above)));
                self.edits.set_note(SESSION_NOTE, Some(&session))?;
            }
        }
        Ok(ended)
    }
}

impl Session {
    fn ending(&self, tree: &Tree) -> Vec<LakePath> {
        let holds_lasting = |root: &LakePath| self.lasting.iter().any(|kept| kept.starts_with(root));
        passing(tree).into_iter().filter(|root| !holds_lasting(root)).collect()
    }
}

/// What does not outlive a session that made it: all under `Tables`, unchanged pins anywhere, and streaming
/// checkpoints, which would make a rerun skip the rows that went with the tables.
fn passing(tree: &Tree) -> BTreeSet<LakePath> {
    let shadows = shadowed(tree);
    let extents: BTreeSet<_> = shadows.iter().map(Shadowed::extent).collect();
    let ends = |shadow: &&Shadowed| shadow.dir.is_in_tables() || shadow.state == ShadowState::Read;
    let mut roots: BTreeSet<_> = shadows.iter().filter(ends).map(Shadowed::extent).collect();
    for (path, slot) in tree.slots() {
        if path.is_in_tables() {
            if !slot.is_implied() && !path.ancestors().any(|above| extents.contains(&above)) {
                roots.insert(path);
            }
        } else if path.name() == CHECKPOINT_PARTS[0]
            && tree.children(&path).any(|(name, slot)| slot.file().is_some() && name.parse::<u64>().is_ok())
            && let Some(dir) = path.parent()
            && CHECKPOINT_PARTS[1..].iter().any(|part| tree.get(&dir.child(part)).is_some())
        {
            let holds_nothing_else = tree.children(&dir).all(|(name, _)| CHECKPOINT_PARTS.contains(&&**name));
            match holds_nothing_else && !dir.is_managed() {
                true => drop(roots.insert(dir)),
                false => roots.extend(CHECKPOINT_PARTS.map(|part| dir.child(part))),
            }
        }
    }
    roots
}

/// Removes the partition folders that rewound commits made.
fn remove_emptied_folders(tree: &mut Transaction, table: &LakePath, log: &LakePath) {
    let is_new_folder =
        |slot: &Slot| slot.dir().is_some_and(|dir| matches!(dir.beneath, crate::overlay::Beneath::Nothing));
    for (path, slot) in tree.subtree(table).into_iter().rev() {
        if path != *table && path != *log && is_new_folder(&slot) && tree.children(&path).next().is_none() {
            tree.clear(&path);
        }
    }
}

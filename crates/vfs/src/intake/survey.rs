//! Finds where the disk differs from the ledger.

use std::collections::{BTreeSet, HashSet};

use lsm_mirror::{DELTA_LOG, Result};

use super::ledger::{Laid, Real};
use super::noticed::Places;
use super::{Intake, ancestors, join};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Depth {
    Entry,
    Children,
    All,
}

/// A key at which the disk differs from the ledger.
pub(super) struct Edit {
    pub key: String,
    pub real: Real,
    pub laid: Option<Laid>,
}

/// One look at the disk.
struct Survey<'a> {
    intake: &'a Intake,
    edits: Vec<Edit>,
    /// Folders on the way to a place, found as the ledger has them.
    intact: HashSet<String>,
    /// Keys that were looked at with all that is below them.
    finished: HashSet<String>,
}

impl Intake {
    pub(crate) fn has_edits(&self, key: &str, depth: Depth) -> Result<bool> {
        Ok(!self.edits_at(&Places::from([(key.to_owned(), depth)]))?.is_empty())
    }

    /// Each folder comes directly before what it holds. A folder that is gone counts as one edit.
    pub(super) fn edits_at(&self, places: &Places) -> Result<Vec<Edit>> {
        let mut survey = Survey { intake: self, edits: Vec::new(), intact: HashSet::new(), finished: HashSet::new() };
        for (place, &depth) in places {
            self.disk.spellings(place).iter().try_for_each(|key| survey.visit(key, depth))?;
        }
        // A commit must not go in without its files.
        let tables: BTreeSet<_> =
            survey.edits.iter().filter_map(|edit| table_of_log(&edit.key)).map(str::to_owned).collect();
        tables.iter().try_for_each(|table| survey.visit(table, Depth::All))?;

        let mut edits = survey.edits;
        edits.sort_by(|a, b| a.key.split('/').cmp(b.key.split('/')));
        edits.dedup_by(|a, b| a.key == b.key);
        Ok(edits)
    }
}

impl Survey<'_> {
    /// Stops at the first folder on the way that is itself an edit, since what it holds depends on that.
    fn visit(&mut self, key: &str, depth: Depth) -> Result<()> {
        if ancestors(key).chain([""]).any(|above| self.finished.contains(above)) {
            return Ok(());
        }
        for dir in ancestors(key).skip(1).collect::<Vec<_>>().into_iter().rev() {
            if self.intact.contains(dir) {
                continue;
            }
            if !self.compare(dir, Depth::Entry)? {
                return Ok(());
            }
            self.intact.insert(dir.to_owned());
        }
        if depth == Depth::All {
            self.finished.insert(key.to_owned());
        }
        self.compare(key, depth).map(drop)
    }

    /// Adds the edits at `key` and to `depth` below it, and all that is in a new folder. True for an unchanged folder.
    fn compare(&mut self, key: &str, depth: Depth) -> Result<bool> {
        let Intake { ledger, disk, .. } = self.intake;
        let (laid, real) = (ledger.get(key), disk.real(key)?);
        // The links at the top are ours.
        let is_ours = key.is_empty() || (real == Real::Special && !key.contains('/'));
        let is_edit = !is_ours && !real.is(laid.as_ref());
        if is_edit {
            self.edits.push(Edit { key: key.to_owned(), real, laid });
            self.finished.insert(key.to_owned());
        }
        let is_dir = real == Real::Dir || key.is_empty();
        if is_dir && (is_edit || depth > Depth::Entry) {
            let mut children: BTreeSet<_> = ledger.children(key).into_iter().collect();
            // If it has just been removed, the ledger's children say so.
            children.extend(disk.names(key)?.iter().map(|name| join(key, name)));
            let depth = if is_edit || depth == Depth::All { Depth::All } else { Depth::Entry };
            children.iter().try_for_each(|child| self.compare(child, depth).map(drop))?;
        }
        Ok(is_dir && !is_edit)
    }
}

/// The table whose log `key` is, or is in.
pub(crate) fn table_of_log(key: &str) -> Option<&str> {
    ancestors(key).find_map(|dir| dir.strip_suffix(DELTA_LOG)?.strip_suffix('/'))
}

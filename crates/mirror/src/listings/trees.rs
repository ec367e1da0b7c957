//! Many folders from one recursive listing.

use std::collections::BTreeMap;
use std::time::Instant;

use super::known::Listing;
use super::{Listings, absent_as_none, sorted};
use crate::overlay::Snapshot;
use crate::store::{Entries, Found, Reach};
use crate::{DELTA_LOG, LakePath, Result};

/// A guess is one page at most, and this is the largest that OneLake gives.
const GUESSED_ENTRIES: usize = 5000;

impl Listings {
    /// All that is below `dir` now, in one listing. `None` if there is no such folder.
    pub fn snapshot(&self, dir: &LakePath) -> Result<Option<Snapshot>> {
        let mut dirs = BTreeMap::<String, Entries>::new();
        if self.offline {
            let mut waiting = vec![dir.clone()];
            while let Some(next) = waiting.pop() {
                let Some(listing) = self.ask(&next, &self.folder(&next), Reach::Children)? else { continue };
                waiting.extend(listing.value.iter().filter(|entry| entry.is_dir).map(|entry| next.child(&entry.name)));
                dirs.insert(next.strip_prefix(dir).unwrap_or_default().to_owned(), listing.value);
            }
        } else {
            let asked_at = Instant::now();
            let Some(found) = absent_as_none(self.store.list(dir, Reach::Tree)).map_err(|error| error.context(dir))?
            else {
                self.install(dir, &self.folder(dir), Listing { asked_at, entries: None, complete: true });
                return Ok(None);
            };
            dirs = by_folder(dir, found);
            for (relative, entries) in &dirs {
                let path = dir.child(relative);
                self.install(
                    &path,
                    &self.folder(&path),
                    Listing { asked_at, entries: Some(entries.clone()), complete: true },
                );
            }
        }
        Ok(dirs.contains_key("").then(|| Snapshot { origin: dir.clone(), dirs }))
    }

    /// Lists `dir` ahead of need, with all below it if that is little. Returns the children if it asked for only them.
    pub fn warm(&self, dir: &LakePath) -> Option<Entries> {
        let folder = self.folder(dir);
        let _alone = folder.asking.try_lock()?;
        if self.is_fresh(dir) || self.ttl_of(dir).is_zero() || self.offline {
            return None;
        }
        if dir.first_folder() != "Tables" && self.warm_tree(dir).is_some() {
            return None;
        }
        Some(self.ask(dir, &folder, Reach::FirstPage(GUESSED_ENTRIES)).ok()??.value)
    }

    /// `None` if the answer was of no use.
    fn warm_tree(&self, dir: &LakePath) -> Option<()> {
        let (asked_at, doubts) = (Instant::now(), self.folders.lock().doubts);
        let found = self.store.list(dir, Reach::FirstPageOfTree(GUESSED_ENTRIES)).ok()?;
        let complete = found.complete;
        // A table's folders must be listed after its log, to be sure of the files that the log names.
        if found.entries.iter().any(|(_, entry)| entry.is_dir && (!complete || &*entry.name == DELTA_LOG)) {
            return None;
        }
        let listed: Vec<_> = by_folder(dir, found)
            .into_iter()
            .map(|(relative, entries)| (self.folder(&dir.child(&relative)), dir.child(&relative), entries))
            .collect();
        // From here on, a doubt replaces these folders, so the listing cannot land in the new ones.
        if self.folders.lock().doubts != doubts {
            return None;
        }
        // The deepest first, so that whoever waits for a folder finds those below it.
        for (folder, path, entries) in listed.into_iter().rev() {
            self.install(&path, &folder, Listing { asked_at, entries: Some(entries), complete });
        }
        Some(())
    }
}

/// The children of each folder that a recursive listing of `dir` entered, by its path below `dir`.
fn by_folder(dir: &LakePath, found: Found) -> BTreeMap<String, Entries> {
    let mut grouped = BTreeMap::from([(String::new(), Vec::new())]);
    for (parent, entry) in found.entries {
        // An empty folder within a log is known to be empty. Elsewhere it could be a shortcut.
        if entry.is_dir && dir.name() == DELTA_LOG {
            grouped.entry(format!("{parent}/{}", entry.name).trim_start_matches('/').to_owned()).or_default();
        }
        grouped.entry(parent).or_default().push(entry);
    }
    grouped.into_iter().map(|(relative, entries)| (relative, sorted(entries))).collect()
}

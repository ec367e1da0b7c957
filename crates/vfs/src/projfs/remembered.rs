//! Folders as they were last sorted, so that one is not sorted again for each of its files that is opened or changed.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use lsm_mirror::windows_names::decode;

use super::folders::split;
use super::volume::Entry;

/// Enough for the folders that programs are walking at one time.
const MAX_FOLDERS: usize = 256;
/// Some 20 MB. Past it, the folders are sorted anew.
const MAX_CHANGED_NAMES: usize = 100_000;

#[derive(Clone)]
pub(super) struct Listing {
    pub entries: Arc<[Entry]>,
    pub fresh_until: Instant,
    /// Whether any of its names are marked, for differing only in case.
    pub has_twins: bool,
    /// That of [`Remembered`] before the folder was listed.
    pub era: u64,
}

#[derive(Default)]
pub(super) struct Remembered {
    /// Grows with each change.
    pub era: u64,
    folders: HashMap<String, Listing>,
    /// The names that changed, by their upper case. In whichever folder, since a folder can have several keys.
    changed: HashMap<String, BTreeSet<String>>,
}

impl Remembered {
    /// It may be of an earlier era, and then is right but for [`changed_like`](Self::changed_like).
    pub fn get(&self, dir: &str) -> Option<Listing> {
        self.folders.get(dir).filter(|listing| listing.fresh_until > Instant::now()).cloned()
    }

    /// The names that have changed, of those that equal `name` but for case.
    pub fn changed_like(&self, name: &str) -> BTreeSet<String> {
        self.changed.get(&name.to_uppercase()).cloned().unwrap_or_default()
    }

    pub fn keep(&mut self, dir: &str, listing: Listing) {
        if listing.era == self.era {
            if self.folders.len() == MAX_FOLDERS {
                self.folders.clear();
            }
            self.folders.insert(dir.to_owned(), listing);
        }
    }

    /// The mirror changed at and below these paths, which are as the lakehouse spells them.
    pub fn change<'a>(&mut self, paths: impl Iterator<Item = &'a str>) {
        self.era += 1;
        let mut ends = HashSet::new();
        for path in paths {
            for name in path.split('/') {
                self.changed.entry(name.to_uppercase()).or_default().insert(name.to_owned());
            }
            ends.insert(split(path).1.to_uppercase());
        }
        let is_end = |spelling| decode(spelling).is_none_or(|name| ends.contains(&name.to_uppercase()));
        let lost: Vec<_> = self.folders.keys().filter(|dir| dir.split('/').any(is_end)).cloned().collect();
        lost.iter().for_each(|dir| self.forget(dir));
        if ends.contains("") || self.changed.len() > MAX_CHANGED_NAMES {
            self.clear();
        }
    }

    pub fn forget(&mut self, dir: &str) {
        self.folders.remove(dir);
    }

    pub fn clear(&mut self) {
        *self = Self { era: self.era + 1, ..Self::default() };
    }
}

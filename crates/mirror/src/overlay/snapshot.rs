//! A remote folder as it was at one moment: what a pin, or a renamed folder, shows.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::LakePath;
use crate::store::Entries;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Snapshot {
    /// Where its files are in the store.
    pub origin: LakePath,
    /// By path relative to the origin, which itself is `""`.
    pub dirs: BTreeMap<String, Entries>,
}

impl Snapshot {
    pub fn entries(&self, dir: &str) -> Entries {
        self.dirs.get(dir).cloned().unwrap_or_default()
    }

    /// The part at and below `dir`.
    pub fn below(self: &Arc<Self>, dir: &str) -> Arc<Self> {
        if dir.is_empty() {
            return self.clone();
        }
        let inside = self.dirs.range(format!("{dir}/")..format!("{dir}0"));
        let inside = inside.map(|(path, entries)| (path[dir.len() + 1..].to_owned(), entries.clone()));
        let dirs = inside.chain([(String::new(), self.entries(dir))]).collect();
        Arc::new(Self { origin: self.origin.child(dir), dirs })
    }
}

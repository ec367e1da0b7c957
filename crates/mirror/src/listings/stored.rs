//! Listings in the disk cache. They are read back only offline.

use std::sync::Arc;
use std::time::SystemTime;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::cache::disk::{Disk, Key};
use crate::store::{Entries, Remote, find};
use crate::{LakePath, delta_log};

const WHOLE: &str = "listing";
const PART: &str = "first page";
const ENTRY: &str = "entry";
const HAS_COMMITS: &str = "has commits";

/// Without a disk where the store is a local folder, which is never out of reach.
pub(super) struct Stored(pub Option<Arc<Disk>>);

impl Stored {
    pub fn keep_listing(&self, dir: &LakePath, entries: Option<&Entries>, complete: bool) {
        self.write(if complete { WHOLE } else { PART }, dir, entries);
    }

    pub fn keep_entry(&self, path: &LakePath, entry: Option<&Arc<Remote>>) {
        self.write(ENTRY, path, entry);
    }

    pub fn keep_has_commits(&self, log: &LakePath, has_commits: bool) {
        self.write(HAS_COMMITS, log, Some(&has_commits));
    }

    /// A table that was empty when it was listed may have been read since.
    pub fn has_commits(&self, log: &LakePath) -> Option<bool> {
        let asked = self.read(HAS_COMMITS, log).and_then(|(at, answer)| Some((at, answer?)));
        let listed = self.read::<Entries>(WHOLE, log).map(|(at, entries)| {
            (at, entries.is_some_and(|all| all.iter().any(|entry| delta_log::version_of(&entry.name).is_some())))
        });
        asked.max(listed).map(|(_, answer)| answer)
    }

    /// The outer `None` means not known, and the inner one known to be absent.
    pub fn listing(&self, dir: &LakePath) -> Option<Option<Entries>> {
        let parent_lacks_it = || (dir.depth() > 0 && self.entry(dir)?.is_none()).then_some(None);
        self.read(WHOLE, dir).map(|(_, entries)| entries).or_else(parent_lacks_it)
    }

    /// The newest answer that any record gives, with `None` as for [`listing`](Self::listing).
    pub fn entry(&self, path: &LakePath) -> Option<Option<Arc<Remote>>> {
        let dir = path.parent()?;
        let in_listing = |kind| {
            let (at, entries) = self.read::<Entries>(kind, &dir)?;
            let found = entries.and_then(|entries| find(&entries, path.name()).cloned());
            (found.is_some() || kind == WHOLE).then_some((at, found))
        };
        let answers = [in_listing(WHOLE), in_listing(PART), self.read(ENTRY, path)];
        let newest = answers.into_iter().flatten().max_by_key(|(at, _)| *at).map(|(_, entry)| entry);
        // A folder can have been listed without its parent.
        let own_listing = || self.read::<Entries>(WHOLE, path)?.1.map(|_| Some(Arc::new(Remote::folder(path.name()))));
        newest.or_else(own_listing).or_else(|| self.entry(&dir)?.is_none().then_some(None))
    }

    fn write(&self, kind: &str, path: &LakePath, value: Option<&impl Serialize>) {
        if let Some(disk) = &self.0 {
            disk.write_json(Key::of(&[kind, path.as_str()]), &(SystemTime::now(), value));
        }
    }

    fn read<T: DeserializeOwned>(&self, kind: &str, path: &LakePath) -> Option<(SystemTime, Option<T>)> {
        self.0.as_ref()?.read_json(Key::of(&[kind, path.as_str()]))
    }
}

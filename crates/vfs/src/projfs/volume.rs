//! All that the presenter asks of ProjFS and of the disk beneath it.

use std::cmp::Ordering;
use std::fs::File;

use lsm_mirror::{Node, Result};

use crate::intake::ledger::Real;

/// Kept in a file's placeholder, to say which version of which file it stands for.
pub(super) type Version = uuid::Uuid;

/// Whose the thing on disk is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    /// As the presenter made it, with or without its bytes.
    Placeholder,
    /// A placeholder that was renamed, or had its times or its children changed.
    Dirty,
    /// Made or written by a program. ProjFS asks nothing about what a full folder holds.
    Full,
}

/// A name that the mirror has.
#[derive(Clone)]
pub(super) struct Entry {
    pub spelling: String,
    pub node: Node,
}

/// Where a name is, in any case, among a folder's entries.
pub(super) fn position(volume: &dyn Volume, entries: &[Entry], spelling: &str) -> Option<usize> {
    entries.binary_search_by(|entry| volume.compare(&entry.spelling, spelling)).ok()
}

pub(super) trait Volume: Send + Sync {
    /// What is on disk under exactly this name. It causes no callback for `key` itself.
    fn look(&self, key: &str) -> Result<(Real, Form)>;

    /// The names that are on disk in a folder, or none if it is gone.
    fn names(&self, key: &str) -> Result<Vec<String>>;

    /// Whether a removal left a mark there, which hides whatever the presenter has.
    fn is_tombstone(&self, key: &str) -> bool;

    fn has_writer(&self, key: &str) -> bool;

    /// Opens a file with all its bytes on disk.
    fn open(&self, key: &str) -> Result<Option<File>>;

    fn write_placeholder(&self, key: &str, node: &Node, version: Version) -> Result<()>;

    /// Takes a file or an empty folder off the disk and leaves no tombstone. Fails if it has gone beyond `form`.
    fn forget(&self, key: &str, form: Form) -> Result<()>;

    fn forget_tombstone(&self, key: &str) -> Result<()>;

    /// Makes a full folder a placeholder.
    fn project_into(&self, key: &str) -> Result<()>;

    /// The order in which ProjFS wants a folder's names. It ignores case.
    fn compare(&self, a: &str, b: &str) -> Ordering;

    fn matches(&self, name: &str, pattern: &str) -> bool;
}

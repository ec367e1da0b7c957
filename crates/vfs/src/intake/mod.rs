//! Taking in what programs did to real files, for the presenters that learn of it only afterwards.
//!
//! The ledger says what each file was when it last agreed with the mirror, so whatever differs from the ledger is an
//! edit, whether or not a daemon was running at the time. Notices only say when and where to look. An edit is taken
//! in before anything else happens to its path, noticed or not, and is never written over.
//!
//! A *key* is a path below the presenter's folder, as the disk spells it, with `/` between names.

mod edits;
pub(crate) mod ledger;
mod noticed;
mod settle;
mod survey;
pub(crate) mod watch;

use std::fs::File;
use std::sync::Arc;

pub(crate) use edits::outside;
use ledger::{Ledger, Real, Row};
use lsm_mirror::{Error, LakePath, Location, Mirror, Result};
pub(crate) use noticed::Noticed;
use parking_lot::Mutex;
pub(crate) use settle::Refusals;
pub(crate) use survey::{Depth, table_of_log};
use watch::Watch;

/// A tree with fewer entries is cheap to look at whole, which needs no trust in notices.
const LARGE_FROM: usize = 200;

/// The real files.
pub(crate) trait Disk: Send + Sync {
    /// What has exactly this name, in this letter case.
    fn real(&self, key: &str) -> Result<Real>;

    /// The names in a folder, or none if it is gone.
    fn names(&self, key: &str) -> Result<Vec<String>>;

    /// `None` if it is gone.
    fn open(&self, key: &str) -> Result<Option<File>>;

    fn remove_file(&self, key: &str) -> Result<()>;

    /// The key as the lakehouse spells it.
    fn lake_key(&self, key: &str) -> Result<String> {
        Ok(key.to_owned())
    }

    /// The keys that a notice may mean, since it spells names as the program did.
    fn spellings(&self, noticed: &str) -> Vec<String> {
        vec![noticed.to_owned()]
    }

    /// Waits until the ledger has all that the presenter itself has put on the disk.
    fn catch_up(&self) {}

    /// Gets the bytes of a file that was moved without them, before anything happens to where it came from.
    fn fetch(&self, _key: &str) -> Result<()> {
        Ok(())
    }

    fn is_being_written(&self, _key: &str) -> bool {
        false
    }

    /// The mirror now has these edits for good, and the ledger is about to.
    fn taken_in(&self, _rows: &[Row]) {}
}

pub(crate) struct Intake {
    pub mirror: Arc<Mirror>,
    pub ledger: Arc<Ledger>,
    pub watch: Watch,
    /// Held while edits are taken in, or files are changed to agree with the mirror.
    pub turn: Mutex<Refusals>,
    pub large_from: usize,
    disk: Arc<dyn Disk>,
}

impl Intake {
    pub fn new(mirror: Arc<Mirror>, disk: Arc<dyn Disk>, ledger: Arc<Ledger>, watch: Watch) -> Self {
        Self { mirror, ledger, watch, turn: Mutex::default(), large_from: LARGE_FROM, disk }
    }

    /// `None` above the items.
    pub fn lake_path(&self, key: &str) -> Result<Option<LakePath>> {
        Ok(match self.mirror.locate(&format!("/lakehouse/{}", self.disk.lake_key(key)?))? {
            Location::Lake(path) => Some(path),
            _ => None,
        })
    }
}

pub(crate) fn log(error: &Error) {
    tracing::warn!("{error}");
}

pub(crate) fn join(key: &str, name: &str) -> String {
    if key.is_empty() || name.is_empty() { [key, name].concat() } else { format!("{key}/{name}") }
}

/// The key itself, then each folder above it but the top.
pub(crate) fn ancestors(key: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(key), |key| Some(key.rsplit_once('/')?.0)).filter(|key| !key.is_empty())
}

fn is_within(key: &str, folder: &str) -> bool {
    folder.is_empty() || key.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

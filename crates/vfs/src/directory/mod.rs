//! The mirror as real files in a plain directory, for where nothing can be mounted.
//!
//! Only what was asked for is laid out, and only whole files. Edits come back through [`crate::intake`].

mod disk;
mod layout;
#[cfg(test)]
mod tests;
mod top;
mod unsynced;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use disk::PlainDisk;
use lsm_mirror::{LakePath, Mirror, Result, sandbox};
pub(crate) use top::{Top, home_of, remove_links};
use unsynced::Unsynced;

use crate::intake::ledger::Ledger;
use crate::intake::watch::{self, Follower, Watch};
use crate::intake::{Depth, Intake, log};
use crate::presenter::{Presenter, Wanted};

const TREE: &str = "lakehouse";
/// Beside it, the folder that ProjFS fills.
pub(crate) const PROJECTED_TREE: &str = "projected";

pub(crate) struct Directory {
    mirror: Arc<Mirror>,
    /// Shaped like the mount.
    tree: PathBuf,
    /// Where files are written before they are moved into the tree.
    staging: PathBuf,
    top: Top,
    disk: Arc<PlainDisk>,
    intake: Intake,
    unsynced: Unsynced,
}

impl Directory {
    /// `mountpoint` gets links into the sandbox, where the files are. Without one, programs use them there.
    pub fn start(mirror: Arc<Mirror>, mountpoint: Option<&Path>) -> Result<Arc<Self>> {
        // One for each write mode, so that a sandbox's edit is never taken for one to upload.
        let home = sandbox::laid_out(&mirror.sandbox().dir, mirror.write_mode());
        let (tree, staging) = (home.join(TREE), home.join("staging"));
        let _ = fs::remove_dir_all(&staging);
        [&tree, &staging].into_iter().try_for_each(fs::create_dir_all)?;
        let (top, ledger) = (Top::claim(&tree, mountpoint)?, Ledger::open(&home.join("ledger.db"))?);
        let unsynced = Unsynced::open(&tree, &ledger)?;
        let (watch, jobs) = Watch::start(&home.canonicalize()?, TREE);

        let disk = Arc::new(PlainDisk::new(tree.clone()));
        let intake = Intake::new(mirror.clone(), disk.clone(), ledger.into(), watch);
        let directory = Arc::new(Self { mirror, tree, staging, top, disk, intake, unsynced });
        directory.intake.rescan()?;
        directory.show_top()?;
        watch::work(Arc::downgrade(&directory), jobs);
        directory.intake.watch.update_soon(None);
        Ok(directory)
    }

    /// The folder that stands in for the mount.
    pub fn path(&self) -> &Path {
        self.top.path()
    }

    fn show_top(&self) -> Result<()> {
        self.intake.ledger.children("").iter().try_for_each(|key| self.intake.settle_key(key, Depth::Children))?;
        self.top.show(&self.mirror)
    }
}

impl AsRef<Intake> for Directory {
    fn as_ref(&self) -> &Intake {
        &self.intake
    }
}

impl Follower for Directory {
    fn update(&self, path: Option<&LakePath>) {
        let key = path.map_or(Ok(String::new()), |path| self.mirror.mount_path(path));
        key.and_then(|key| self.bring_up_to_date(&key)).unwrap_or_else(|error| {
            self.mirror.notice(format!("some files in {} are out of date: {error}", self.path().display()));
        });
    }

    fn pause(&self) {
        let _turn = self.intake.turn.lock();
        self.unsynced.sync(&self.intake.ledger).unwrap_or_else(|error| log(&error));
    }
}

impl Presenter for Directory {
    fn changed(&self, path: &LakePath) {
        if !self.intake.ledger.is_empty() {
            self.update(Some(path));
        }
    }

    fn changed_soon(&self, path: LakePath) {
        self.intake.watch.update_soon(Some(path));
    }

    fn top_changed(&self) {
        self.show_top().unwrap_or_else(|error| log(&error));
    }

    fn all_changed(&self) {
        self.top_changed();
        self.update(None);
    }

    fn settle(&self, path: &LakePath, depth: Depth) -> Result<()> {
        // A path whose names cannot be had is not laid out under them.
        let Ok(key) = self.mirror.mount_path(path) else { return Ok(()) };
        self.intake.settle_key(&key, depth)
    }

    fn intake(&self) -> Option<&Intake> {
        Some(&self.intake)
    }

    fn lay_out(&self, path: &LakePath, wanted: Wanted) -> Result<()> {
        self.put_in_place(&self.mirror.mount_path(path)?, path, wanted)?;
        self.show_top()
    }

    fn cleared(&self, root: Option<&LakePath>) -> Result<()> {
        self.evict(&root.map_or(Ok(String::new()), |root| self.mirror.mount_path(root))?)
    }

    fn stop(&self) {
        self.intake.finish();
        self.pause();
        remove_links(self.path());
    }
}

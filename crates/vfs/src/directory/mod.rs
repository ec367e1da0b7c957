//! The mirror as real files in a plain directory, for where nothing can be mounted.
//!
//! Only what was asked for is laid out, and only whole files. The ledger says what each was when it last agreed with
//! the mirror, so whatever differs from the ledger is an edit, whether or not a daemon was running at the time.
//! An edit is taken in before anything else happens to its path, and is never written over.

mod intake;
mod layout;
mod ledger;
mod top;
mod watch;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use intake::{Depth, Refusals};
use ledger::Ledger;
use lsm_mirror::{Error, LakePath, Location, Mirror, Result, sandbox};
use parking_lot::Mutex;
use top::Top;
pub(crate) use top::{home_of, remove_links};
use watch::Watch;

use crate::presenter::{Presenter, Wanted};

const TREE: &str = "lakehouse";

pub(crate) struct Directory {
    mirror: Arc<Mirror>,
    /// Shaped like the mount. A *key* is a path below it, with `/` between names.
    tree: PathBuf,
    /// Where files are written before they are moved into the tree.
    staging: PathBuf,
    top: Top,
    ledger: Ledger,
    watch: Watch,
    /// Held while the tree or the ledger changes.
    turn: Mutex<Refusals>,
}

impl Directory {
    /// `mountpoint` gets links into the sandbox, where the files are. Without one, programs use them there.
    pub fn start(mirror: Arc<Mirror>, mountpoint: Option<&Path>) -> Result<Arc<Self>> {
        // One for each write mode, so that a sandbox's edit is never taken for one to upload.
        let home = sandbox::laid_out(&mirror.sandbox().dir, mirror.write_mode());
        let (tree, staging) = (home.join(TREE), home.join("staging"));
        let _ = fs::remove_dir_all(&staging);
        [&tree, &staging].into_iter().try_for_each(fs::create_dir_all)?;
        let (top, ledger) = (Top::claim(&tree, mountpoint)?, Ledger::open(&home)?);
        let (watch, jobs) = Watch::start(&home.canonicalize()?, TREE);

        let directory = Arc::new(Self { mirror, tree, staging, top, ledger, watch, turn: Mutex::default() });
        directory.take_in(&mut directory.turn.lock(), None)?.iter().for_each(|(_, error)| log(error));
        directory.show_top()?;
        watch::work(Arc::downgrade(&directory), jobs);
        directory.watch.update_soon(None);
        Ok(directory)
    }

    /// The folder that stands in for the mount.
    pub fn path(&self) -> &Path {
        self.top.path()
    }

    /// `None` above the items.
    fn lake_path(&self, key: &str) -> Result<Option<LakePath>> {
        Ok(match self.mirror.locate(&format!("/lakehouse/{key}"))? {
            Location::Lake(path) => Some(path),
            _ => None,
        })
    }

    fn show_top(&self) -> Result<()> {
        self.ledger.children("").iter().try_for_each(|key| self.settle_key(key, Depth::Children))?;
        self.top.show(&self.mirror)
    }

    fn update(&self, path: Option<&LakePath>) {
        let key = path.map_or(Ok(String::new()), |path| self.mirror.mount_path(path));
        key.and_then(|key| self.bring_up_to_date(&key)).unwrap_or_else(|error| {
            self.mirror.notice(format!("some files in {} are out of date: {error}", self.path().display()));
        });
    }
}

impl Presenter for Directory {
    fn changed(&self, path: &LakePath) {
        if !self.ledger.is_empty() {
            self.update(Some(path));
        }
    }

    fn changed_soon(&self, path: LakePath) {
        self.watch.update_soon(Some(path));
    }

    fn top_changed(&self) {
        self.show_top().unwrap_or_else(|error| log(&error));
    }

    fn all_changed(&self) {
        self.top_changed();
        self.update(None);
    }

    fn settle(&self, path: &LakePath, deep: bool) -> Result<()> {
        // A path whose names cannot be had is not laid out under them.
        let Ok(key) = self.mirror.mount_path(path) else { return Ok(()) };
        self.settle_key(&key, if deep { Depth::All } else { Depth::Children })
    }

    fn settle_all(&self) -> Result<()> {
        self.settle_key("", Depth::All)
    }

    fn take_refusals(&self) -> Result<()> {
        self.turn.lock().report()
    }

    fn lay_out(&self, path: &LakePath, wanted: Wanted) -> Result<()> {
        self.put_in_place(&self.mirror.mount_path(path)?, path, wanted)?;
        self.show_top()
    }

    fn cleared(&self, root: Option<&LakePath>) -> Result<()> {
        self.evict(&root.map_or(Ok(String::new()), |root| self.mirror.mount_path(root))?)
    }

    fn stop(&self) {
        self.settle_all().and_then(|()| self.take_refusals()).unwrap_or_else(|error| log(&error));
        remove_links(self.path());
    }
}

fn log(error: &Error) {
    tracing::warn!("{error}");
}

fn join(key: &str, name: &str) -> String {
    if key.is_empty() || name.is_empty() { [key, name].concat() } else { format!("{key}/{name}") }
}

/// The key itself, then each folder above it but the top.
fn ancestors(key: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(key), |key| Some(key.rsplit_once('/')?.0)).filter(|key| !key.is_empty())
}

fn is_within(key: &str, folder: &str) -> bool {
    folder.is_empty() || key.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

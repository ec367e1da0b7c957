//! The overlay in memory: what was changed at each path, and what shows through elsewhere.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::Snapshot;
use crate::file::File;
use crate::node::Stamps;
use crate::store::Remote;
use crate::{ErrorKind, LakePath, Result};

/// In the index, `F` is the file's id.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Slot<F = Arc<File>> {
    pub entry: Entry<F>,
    /// What lay beneath when the path was first changed.
    pub base: Option<Arc<Remote>>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Entry<F = Arc<File>> {
    Dir(Dir),
    File(F),
    Symlink {
        target: Arc<str>,
        stamps: Stamps,
    },
    /// Hides what lies beneath.
    Whiteout,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Dir {
    pub beneath: Beneath,
    pub stamps: Stamps,
    pub pin: Option<Pin>,
    /// It was made where the store had nothing, and may yet show a folder that appears there.
    #[serde(default)]
    pub is_new: bool,
    /// It exists only to lead to slots below it, and is not stored.
    #[serde(skip)]
    pub implied: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Beneath {
    /// Whatever lies beneath the parent under this name.
    #[default]
    Inherited,
    Nothing,
    Frozen(Arc<Snapshot>),
}

/// Marks a frozen `_delta_log`.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Pin {
    /// `None` if the log held no commit.
    pub version: Option<u64>,
    pub at: DateTime<Utc>,
    pub as_of: Option<DateTime<Utc>>,
}

/// What shows through in a folder.
#[derive(Clone)]
pub(crate) enum Lower {
    /// The store's folder of the same path.
    Live,
    Nothing,
    /// A folder of a snapshot.
    Frozen(Arc<Snapshot>, String),
}

impl Lower {
    fn step(self, name: &str, beneath: &Beneath) -> Self {
        match (beneath, self) {
            (Beneath::Nothing, _) => Self::Nothing,
            (Beneath::Frozen(snapshot), _) => Self::Frozen(snapshot.clone(), String::new()),
            (Beneath::Inherited, Self::Frozen(snapshot, dir)) => {
                Self::Frozen(snapshot, if dir.is_empty() { name.into() } else { format!("{dir}/{name}") })
            }
            (Beneath::Inherited, lower) => lower,
        }
    }
}

impl<F> Slot<F> {
    pub fn dir(&self) -> Option<&Dir> {
        if let Entry::Dir(dir) = &self.entry { Some(dir) } else { None }
    }

    pub fn file(&self) -> Option<&F> {
        if let Entry::File(file) = &self.entry { Some(file) } else { None }
    }

    pub fn is_whiteout(&self) -> bool {
        matches!(self.entry, Entry::Whiteout)
    }

    pub fn is_implied(&self) -> bool {
        self.dir().is_some_and(|dir| dir.implied)
    }

    /// Whether it is a folder that shows what it would show without the slot.
    pub fn is_transparent(&self) -> bool {
        self.dir().is_some_and(|dir| matches!(dir.beneath, Beneath::Inherited))
    }

    pub(super) fn map_file<G>(self, map: impl FnOnce(F) -> Option<G>) -> Option<Slot<G>> {
        let entry = match self.entry {
            Entry::File(file) => Entry::File(map(file)?),
            Entry::Dir(dir) => Entry::Dir(dir),
            Entry::Symlink { target, stamps } => Entry::Symlink { target, stamps },
            Entry::Whiteout => Entry::Whiteout,
        };
        Some(Slot { entry, base: self.base })
    }
}

/// Every folder above a slot, up to the volume, has a slot too.
#[derive(Default)]
pub(crate) struct Tree {
    by_dir: BTreeMap<LakePath, BTreeMap<Arc<str>, Slot>>,
}

impl Tree {
    pub fn get(&self, path: &LakePath) -> Option<&Slot> {
        let (dir, name) = path.split_last();
        self.by_dir.get(dir)?.get(name)
    }

    pub fn children(&self, dir: &LakePath) -> impl Iterator<Item = (&Arc<str>, &Slot)> + use<'_> {
        self.by_dir.get(dir).into_iter().flatten()
    }

    /// What shows through in the folder `dir`. Fails if the overlay has something else there, or on the way.
    pub fn lower(&self, dir: &LakePath) -> Result<Lower> {
        dir.steps().try_fold(Lower::Live, |lower, (parent, name)| {
            match self.by_dir.get(parent).and_then(|slots| slots.get(name)).map(|slot| &slot.entry) {
                None => Ok(lower.step(name, &Beneath::Inherited)),
                Some(Entry::Dir(found)) => Ok(lower.step(name, &found.beneath)),
                Some(Entry::Whiteout) => Err(crate::error::not_found(dir)),
                Some(_) => Err(ErrorKind::NotADirectory.because(format!("{name} in {dir} is not a folder"))),
            }
        })
    }

    /// The folder on the way to `path`, or at it, below which the store stops showing, if it [is new](Dir::is_new).
    pub fn first_new_folder(&self, path: &LakePath) -> Option<LakePath> {
        let mut slots =
            path.steps().map_while(|(parent, name)| Some((parent, name, self.by_dir.get(parent)?.get(name)?)));
        let (parent, name, slot) = slots.find(|(.., slot)| !slot.is_transparent())?;
        slot.dir()?.is_new.then(|| LakePath::from_stored(parent).child(name))
    }

    /// Whether the overlay leaves `path` to the store.
    pub fn is_live(&self, path: &LakePath) -> bool {
        self.get(path).is_none() && matches!(self.lower(path), Ok(Lower::Live))
    }

    /// The slot at `path` and all below it, each folder before what it holds.
    pub fn subtree(&self, path: &LakePath) -> Vec<(LakePath, Slot)> {
        let (first, end) = path.bounds_below();
        let deeper = self.by_dir.range::<str, _>((Bound::Included(&*first), Bound::Excluded(&*end)));
        let own = self.get(path).map(|slot| (path.clone(), slot.clone()));
        let below = flatten(self.by_dir.get_key_value(path).into_iter().chain(deeper));
        own.into_iter().chain(below.map(|(path, slot)| (path, slot.clone()))).collect()
    }

    /// Every slot, each folder before what it holds.
    pub fn slots(&self) -> impl Iterator<Item = (LakePath, &Slot)> {
        flatten(self.by_dir.iter())
    }

    /// The paths, such as a lakehouse's `Files`, below which all changes lie.
    pub fn roots(&self) -> Vec<LakePath> {
        self.slots().map(|(path, _)| path).filter(|path| path.depth() == 1).collect()
    }

    pub(super) fn get_mut(&mut self, path: &LakePath) -> Option<&mut Slot> {
        let (dir, name) = path.split_last();
        self.by_dir.get_mut(dir)?.get_mut(name)
    }

    /// Sets one slot and nothing else. Returns the one that was there.
    pub(super) fn set(&mut self, path: &LakePath, slot: Option<Slot>) -> Option<Slot> {
        let dir = path.parent()?;
        let slots = self.by_dir.entry(dir.clone()).or_default();
        let old = match slot {
            Some(slot) => slots.insert(path.name().into(), slot),
            None => slots.remove(path.name()),
        };
        if slots.is_empty() {
            self.by_dir.remove(&dir);
        }
        old
    }
}

fn flatten<'a>(
    dirs: impl Iterator<Item = (&'a LakePath, &'a BTreeMap<Arc<str>, Slot>)>,
) -> impl Iterator<Item = (LakePath, &'a Slot)> {
    dirs.flat_map(|(dir, slots)| slots.iter().map(|(name, slot)| (dir.child(name), slot)))
}

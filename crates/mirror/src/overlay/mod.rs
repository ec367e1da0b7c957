//! Local changes over the store. Reads are from memory, and each change is written through to disk.

mod blob;
mod index;
mod snapshot;
mod tree;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;

pub use blob::sync_dir;
pub(crate) use blob::{Blob, Blobs, next_id};
use index::{Index, Row};
use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use serde::Serialize;
use serde::de::DeserializeOwned;
pub(crate) use snapshot::Snapshot;
pub(crate) use tree::{Beneath, Dir, Entry, Lower, Pin, Slot, Tree};

use crate::file::{Content, File, FileState};
use crate::{LakePath, Result};

pub(crate) struct Overlay {
    dir: PathBuf,
    tree: RwLock<Tree>,
    /// Taken after `tree`.
    index: Mutex<Index>,
    pub blobs: Arc<Blobs>,
}

impl Overlay {
    /// The caller must hold the sandbox's lock.
    pub fn open(dir: &Path) -> Result<Self> {
        let blobs = Blobs::new(dir);
        fs::create_dir_all(blobs.dir())?;
        let mut index = Index::open(dir)?;
        let tree = load(&mut index, &blobs)?;

        // A crash leaves behind the blobs of files that had no name.
        let named: HashSet<_> = tree.slots().filter_map(|(_, slot)| Some(slot.file()?.blob()?.path())).collect();
        for entry in fs::read_dir(blobs.dir())? {
            let path = entry?.path();
            if !named.contains(&path) {
                fs::remove_file(path)?;
            }
        }
        Ok(Self { dir: dir.into(), tree: tree.into(), index: index.into(), blobs })
    }

    /// The present state of an overlay that another process may be serving.
    pub fn inspect(dir: &Path) -> Result<Tree> {
        if Index::exists(dir) { load(&mut Index::open_to_read(dir)?, &Blobs::new(dir)) } else { Ok(Tree::default()) }
    }

    /// Hold it briefly, and never while asking the store.
    pub fn tree(&self) -> RwLockReadGuard<'_, Tree> {
        self.tree.read()
    }

    pub fn slot(&self, path: &LakePath) -> Option<Slot> {
        self.tree().get(path).cloned()
    }

    pub fn file(&self, path: &LakePath) -> Option<Arc<File>> {
        self.tree().get(path)?.file().cloned()
    }

    /// Makes all of a change or none of it. Nothing else reads or changes the overlay meanwhile.
    pub fn change<T>(&self, work: impl FnOnce(&mut Transaction) -> Result<T>) -> Result<T> {
        let mut tree = self.tree.write();
        let mut transaction = Transaction { tree: &mut tree, before: BTreeMap::new(), restated: None };
        let outcome =
            work(&mut transaction).and_then(|value| transaction.commit(&mut self.index.lock()).map(|()| value));
        if outcome.is_err() {
            for (path, slot) in transaction.before {
                transaction.tree.set(&path, slot);
            }
        }
        outcome
    }

    /// Forgets all that was changed at and below `path`.
    pub fn clear(&self, path: &LakePath) -> Result<()> {
        self.change(|tree| {
            tree.clear(path);
            Ok(())
        })
    }

    pub fn clear_all(&self) -> Result<()> {
        self.change(|tree| {
            tree.roots().iter().for_each(|root| tree.clear(root));
            Ok(())
        })
    }

    /// Makes every change of names so far survive a power loss.
    pub fn sync(&self) -> Result<()> {
        Index::sync(&self.dir)
    }

    pub fn note<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        Ok(self.index.lock().note(name)?.map(|json| serde_json::from_str(&json)).transpose()?)
    }

    pub fn set_note(&self, name: &str, value: Option<&impl Serialize>) -> Result<()> {
        self.index.lock().write(&[Row::Note(name, value.map(serde_json::to_string).transpose()?.as_deref())])
    }

    /// Frees the space of removed files now.
    pub fn tidy(&self) {
        self.blobs.empty_graveyard();
    }
}

fn load(index: &mut Index, blobs: &Arc<Blobs>) -> Result<Tree> {
    let mut tree = Tree::default();
    let mut loading = Transaction { tree: &mut tree, before: BTreeMap::new(), restated: None };
    for (path, slot) in index.load(blobs)? {
        slot.file().map(|file| file.links.fetch_add(1, Ordering::Relaxed));
        loading.put(&path, slot);
    }
    Ok(tree)
}

pub(crate) struct Transaction<'a> {
    tree: &'a mut Tree,
    /// What each changed path held at the start.
    before: BTreeMap<LakePath, Option<Slot>>,
    restated: Option<(Arc<File>, FileState)>,
}

impl std::ops::Deref for Transaction<'_> {
    type Target = Tree;

    fn deref(&self) -> &Tree {
        self.tree
    }
}

impl Transaction<'_> {
    /// Sets a slot, and keeps what is below it.
    pub fn put(&mut self, path: &LakePath, slot: Slot) {
        self.set(path, Some(slot));
        for dir in path.ancestors().skip(1) {
            if dir.depth() == 0 || self.get(&dir).is_some() {
                break;
            }
            self.set(&dir, Some(Slot { entry: Entry::Dir(Dir { implied: true, ..Dir::default() }), base: None }));
        }
    }

    /// Forgets all that was changed at and below `path`.
    pub fn clear(&mut self, path: &LakePath) {
        for (path, _) in self.subtree(path) {
            self.set(&path, None);
        }
        for dir in path.ancestors().skip(1) {
            if !self.get(&dir).is_some_and(Slot::is_implied) || self.children(&dir).next().is_some() {
                break;
            }
            self.set(&dir, None);
        }
    }

    /// Notes that the folder that holds `path` gained or lost a name. This is kept only in memory.
    pub fn touch_parent(&mut self, path: &LakePath) {
        let parent = path.parent().and_then(|parent| self.tree.get_mut(&parent));
        if let Some(Slot { entry: Entry::Dir(dir), .. }) = parent {
            dir.stamps.touch();
        }
    }

    /// Changes what is stored of one file. The caller holds its gate.
    pub fn restate(&mut self, file: &Arc<File>, change: impl FnOnce(&mut FileState)) {
        let mut state = file.state.lock().clone();
        change(&mut state);
        self.restated = Some((file.clone(), state));
    }

    fn set(&mut self, path: &LakePath, slot: Option<Slot>) {
        let old = self.tree.set(path, slot);
        self.before.entry(path.clone()).or_insert(old);
    }

    fn commit(&self, index: &mut Index) -> Result<()> {
        let mut rows = Vec::new();
        // Each file that is affected, with the links it will have.
        let mut files: HashMap<u64, (&Arc<File>, u32)> =
            self.restated.iter().map(|(file, _)| (file.id, (file, file.links()))).collect();
        for (path, old) in &self.before {
            let [old, new] = [old.as_ref(), self.get(path)].map(|slot| slot.filter(|slot| !slot.is_implied()));
            if old.is_some() || new.is_some() {
                rows.push(Row::Slot(path, new));
            }
            for (slot, gained) in [(new, 1), (old, -1)] {
                if let Some(file) = slot.and_then(Slot::file) {
                    let (_, links) = files.entry(file.id).or_insert((file, file.links()));
                    *links = links.saturating_add_signed(gained);
                }
            }
        }
        let restated =
            |file: &File| self.restated.as_ref().filter(|(own, _)| own.id == file.id).map(|(_, state)| state);
        let state = |file: &File| restated(file).cloned().unwrap_or_else(|| file.state.lock().clone());
        let files: Vec<_> = files.into_values().map(|(file, links)| (file, links, state(file))).collect();
        for (file, links, state) in &files {
            let (was_stored, is_stored) = (file.links() > 0, *links > 0);
            if was_stored != is_stored || (is_stored && restated(file).is_some()) {
                rows.push(Row::File(file.id, is_stored.then_some(state)));
            }
        }
        if !rows.is_empty() {
            index.write(&rows)?;
        }

        for (file, links, state) in &files {
            file.links.store(*links, Ordering::Relaxed);
            let mut current = file.state.lock();
            let mark = |content: &Content, indexed| {
                if let Content::Local(blob) = content {
                    blob.set_indexed(indexed);
                }
            };
            if restated(file).is_some() {
                mark(&std::mem::replace(&mut *current, state.clone()).content, false);
            }
            mark(&current.content, *links > 0);
            current.stamps.apply(crate::Update::default());
        }
        Ok(())
    }
}

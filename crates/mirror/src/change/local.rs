//! Changing names in the overlay. Each call first asks the store what it needs, then decides and acts in one step.

use std::sync::Arc;

use super::{Removal, check_removal, check_replacement};
use crate::node::Stamps;
use crate::overlay::{Beneath, Dir, Entry, Lower, Slot, Snapshot, Transaction};
use crate::store::{Entries, Remote};
use crate::view::under;
use crate::{DELTA_LOG, ErrorKind, LakePath, Mirror, Node, Result, Update, error, shadows};

type Upstream = Option<Arc<Remote>>;

impl Mirror {
    /// With `replace`, a file may already be there.
    pub(super) fn add_local(&self, path: &LakePath, entry: Entry, replace: bool) -> Result<()> {
        let upstream = self.upstream(path)?;
        self.layer().change(|tree| {
            match self.node_in(tree, path, &upstream)? {
                Some(_) if !replace => return Err(error::exists(path)),
                Some(node) => check_removal(path, &node, Removal::File, || Ok(false))?,
                None => {}
            }
            replace_slot(tree, path, Some(entry), &upstream)
        })
    }

    pub(super) fn remove_local(&self, path: &LakePath, removal: Removal) -> Result<()> {
        let upstream = self.upstream(path)?;
        let is_shortcut = self.catalog.shortcuts(&path.root())?.iter().any(|shortcut| shortcut.path == *path)
            && matches!(self.edits.tree().lower(path), Ok(Lower::Live));
        let needs_emptiness = !is_shortcut && matches!(removal, Removal::EmptyDir | Removal::FileOrEmptyDir);
        let children = if needs_emptiness { self.children_if_dir(path)? } else { Entries::default() };
        self.edits.change(|tree| {
            let node = self.node_in(tree, path, &upstream)?.ok_or_else(|| error::not_found(path))?;
            check_removal(path, &node, removal, || {
                Ok(is_shortcut || self.children_in(tree, path, &children)?.is_empty())
            })?;
            replace_slot(tree, path, None, &upstream)
        })
    }

    pub(super) fn rename_local(&self, from: &LakePath, to: &LakePath, replace: bool) -> Result<()> {
        let (from_upstream, to_upstream) = (self.upstream(from)?, self.upstream(to)?);
        let replaced_children = if replace { self.children_if_dir(to)? } else { Entries::default() };
        let is_live_dir = self.look_real(from)?.value.is_some_and(|node| node.is_dir())
            && matches!(self.edits.tree().lower(from), Ok(Lower::Live));
        // A program that saves by renaming over a file expects the old bytes or the new after a power loss.
        let [source_blob, target_blob] = [from, to].map(|path| self.edits.file(path)?.blob());
        if let Some((source, _)) = source_blob.zip(target_blob.filter(|target| replace && target.is_durable())) {
            source.sync()?;
        }
        let snapshot = if is_live_dir { self.freeze(from)?.map(Arc::new) } else { None };

        self.edits.change(|tree| {
            let source = self.node_in(tree, from, &from_upstream)?.ok_or_else(|| error::not_found(from))?;
            let target = self.node_in(tree, to, &to_upstream)?;
            if let (Node::File(source), Some(Node::File(target)), true) = (&source, &target, replace)
                && source.id().is_some_and(|id| Some(id) == target.id())
            {
                return Ok(());
            }
            let is_empty = || Ok(self.children_in(tree, to, &replaced_children)?.is_empty());
            check_replacement(&source, to, target.as_ref(), replace, is_empty)?;

            let mut entry = match (tree.get(from).filter(|slot| !slot.is_transparent()), source) {
                (Some(slot), _) => slot.entry.clone(),
                (None, Node::File(mut file)) => Entry::File(file.editable()),
                (None, dir) => {
                    let beneath = match tree.lower(from)? {
                        Lower::Live => snapshot.map_or(Beneath::Nothing, Beneath::Frozen),
                        Lower::Nothing => Beneath::Nothing,
                        Lower::Frozen(snapshot, within) => Beneath::Frozen(snapshot.below(&within)),
                    };
                    let mut stamps = Stamps::new(Some(dir.attributes().mode));
                    stamps.set_modified(dir.attributes().modified);
                    Entry::Dir(Dir { beneath, stamps, ..Dir::default() })
                }
            };
            if let Entry::Dir(Dir { stamps, .. }) | Entry::Symlink { stamps, .. } = &mut entry {
                stamps.apply(Update::default());
            }
            let below: Vec<_> = tree.subtree(from).into_iter().filter(|(path, _)| path != from).collect();
            replace_slot(tree, from, None, &from_upstream)?;
            replace_slot(tree, to, Some(entry), &to_upstream)?;
            for (path, slot) in below {
                tree.put(&path.moved(from, to), slot);
            }
            shadow_moved_tables(tree, to);
            Ok(())
        })
    }

    pub(super) fn update_local(&self, path: &LakePath, update: Update) -> Result<()> {
        let upstream = self.upstream(path)?;
        self.edits.change(|tree| {
            self.node_in(tree, path, &upstream)?.ok_or_else(|| error::not_found(path))?;
            let mut slot = tree.get(path).cloned().unwrap_or(Slot { entry: Entry::Dir(Dir::default()), base: None });
            match &mut slot.entry {
                Entry::Dir(dir) => {
                    dir.implied = false;
                    dir.stamps.apply(update);
                }
                Entry::Symlink { stamps, .. } => stamps.apply(update),
                _ => return Err(error::not_found(path)),
            }
            tree.put(path, slot);
            Ok(())
        })
    }

    fn children_if_dir(&self, path: &LakePath) -> Result<Entries> {
        match self.look_real(path)?.value {
            Some(Node::Dir(_)) => Ok(self.upstream_children(path)?.value),
            _ => Ok(Entries::default()),
        }
    }

    /// Records the versions of all that a remote folder holds, so that it can move without being downloaded.
    fn freeze(&self, dir: &LakePath) -> Result<Option<Snapshot>> {
        let Some(mut snapshot) = self.listings.snapshot(dir)? else { return Ok(None) };
        for shortcut in self.catalog.shortcuts(&dir.root())?.iter() {
            let Some(within) = shortcut.path.strip_prefix(dir) else { continue };
            let target = self.edits.tree().subtree(&self.follow(&shortcut.path)?);
            if shortcut.target.is_some() && target.iter().any(|(_, slot)| slot.dir().is_none()) {
                return Err(ErrorKind::NotPermitted.because(format!(
                    "the shortcut {} cannot be moved while the sandbox holds changes to its target; copy it instead",
                    shortcut.path
                )));
            }
            // A recursive listing need not enter a shortcut.
            if !within.is_empty() {
                for (path, entries) in self.listings.snapshot(&shortcut.path)?.into_iter().flat_map(|inner| inner.dirs)
                {
                    snapshot.dirs.insert(format!("{within}/{path}").trim_end_matches('/').to_owned(), entries);
                }
            }
        }
        Ok(Some(snapshot))
    }
}

/// Puts `entry`, or nothing, in the place of all that is at and below `path`.
fn replace_slot(tree: &mut Transaction, path: &LakePath, mut entry: Option<Entry>, upstream: &Upstream) -> Result<()> {
    let beneath = under(tree, path, upstream)?.map(|(_, entry)| entry);
    let (base, must_hide) = match tree.get(path) {
        Some(slot) if slot.is_transparent() => (beneath.or_else(|| Some(Arc::new(Remote::folder(path.name())))), true),
        // What appeared since the first change was never seen, so it is hidden but is no base.
        Some(slot) => (slot.base.clone(), slot.base.is_some() || beneath.is_some()),
        None => (beneath.clone(), beneath.is_some()),
    };
    if let Some(Entry::Dir(dir)) = &mut entry {
        dir.is_new = matches!(dir.beneath, Beneath::Nothing) && !must_hide && tree.get(path).is_none();
    }
    tree.clear(path);
    if let Some(entry) = entry.or(must_hide.then_some(Entry::Whiteout)) {
        tree.put(path, Slot { entry, base });
    }
    tree.touch_parent(path);
    Ok(())
}

/// Gives each table in a folder that was just moved a slot for its log, which is what makes it a shadow.
fn shadow_moved_tables(tree: &mut Transaction, moved: &LakePath) {
    let Ok(Lower::Frozen(snapshot, _)) = tree.lower(moved) else { return };
    for within in snapshot.dirs.keys().filter(|within| within.rsplit('/').next() == Some(DELTA_LOG)) {
        let log = moved.child(within);
        if let (Ok(Lower::Frozen(snapshot, within)), true) =
            (tree.lower(&log), tree.get(&log).is_none_or(Slot::is_transparent))
        {
            let beneath = Beneath::Frozen(Arc::new(shadows::log_at_latest(&snapshot.below(&within))));
            tree.put(&log, Slot { entry: Entry::Dir(Dir { beneath, ..Dir::default() }), base: None });
        }
    }
}

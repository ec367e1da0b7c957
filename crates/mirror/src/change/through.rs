//! Renaming and removing in `writethrough`. Both first wait for earlier uploads, so OneLake sees changes in order.

use std::sync::Arc;

use super::{Removal, Sender, check_removal, check_replacement};
use crate::store::{Expect, Remote, Version};
use crate::{ErrorKind, FileRef, LakePath, Mirror, Node, Renamed, Result, error};

impl Mirror {
    pub(super) fn rename_through(
        &self,
        sender: &Sender,
        from: &LakePath,
        to: &LakePath,
        replace: bool,
    ) -> Result<Renamed> {
        if from.root() != to.root() {
            return Err(ErrorKind::CrossDevice
                .because(format!("OneLake renames only within one item; copy {from}, and then remove it")));
        }
        self.flush()?;
        // What is left in the journal is still open.
        self.send_now(from)?;
        self.send_now(to)?;
        let (from_dir, to_dir) = from.parent().zip(to.parent()).ok_or_else(|| error::not_found(from))?;
        let source = self.listings.stat(from)?.value.ok_or_else(|| error::not_found(from))?;
        let mut target = self.listings.stat(to)?.value;
        let target_node = target.clone().map(|entry| Node::remote(&to_dir, entry));
        let is_empty = || Ok(self.list(to)?.value.is_empty());
        check_replacement(&Node::remote(&from_dir, source.clone()), to, target_node.as_ref(), replace, is_empty)?;
        if let Some(empty) = target.take_if(|target| target.is_dir) {
            sender.delete(to, &empty, false)?;
        }

        // A file that is still open will be sent again, and may then replace only itself.
        let open = self.journal.file(from).map(FileRef::of);
        let is_ours = |entry: &Arc<Remote>, _| {
            let found = Version { dir: to_dir.clone(), entry: entry.clone() };
            open.as_ref().is_none_or(|open| self.same_bytes(&self.payload(open), &found).unwrap_or(false))
        };
        let moved = match sender.rename(from, &source, to, &Expect::of(target.as_deref()), Some(&is_ours)) {
            Err(error) if replace && matches!(error.kind, ErrorKind::Exists | ErrorKind::Conflict) => {
                [from, to].into_iter().for_each(|path| self.announce(path));
                return Err(unseen_change(error));
            }
            other => other?.entry,
        };
        if source.is_dir {
            self.catalog.forget_shortcuts();
        }
        self.journal.change(|tree| {
            let still_open = tree.subtree(from);
            tree.clear(from);
            tree.clear(to);
            for (path, mut slot) in still_open {
                slot.base = slot.base.map(|base| if path == *from && base.is(&source) { moved.clone() } else { base });
                tree.put(&path.moved(from, to), slot);
            }
            Ok(())
        })?;
        Ok(Renamed { before: source, after: Version { dir: to_dir, entry: moved } })
    }

    pub(super) fn remove_through(&self, sender: &Sender, path: &LakePath, removal: Removal) -> Result<()> {
        // Its own upload is not waited for, or a file that OneLake refuses could never be removed.
        self.flush_except(Some(path))?;
        let pending = self.journal.file(path);
        let _gate = pending.as_ref().map(|file| file.gate.lock());

        let node = self.look_real(path)?.value.ok_or_else(|| error::not_found(path))?;
        let is_shortcut =
            node.is_dir() && self.catalog.current_shortcuts(&path.root())?.iter().any(|found| found.path == *path);
        check_removal(path, &node, removal, || Ok(is_shortcut || self.list(path)?.value.is_empty()))?;
        let seen = match self.journal.slot(path).filter(|slot| slot.file().is_some()) {
            Some(slot) => slot.base,
            None => self.listings.stat(path)?.value,
        };
        if let Some(seen) = seen {
            sender.delete(path, &seen, is_shortcut || removal == Removal::Anything).map_err(|error| {
                self.announce(path);
                if error.kind == ErrorKind::Conflict { unseen_change(error) } else { error }
            })?;
        }
        if is_shortcut || (node.is_dir() && removal == Removal::Anything) {
            self.catalog.forget_shortcuts();
        }
        self.journal.clear(path)
    }

    /// Refuses a removal inside a shortcut in `writethrough`. `rm -r` works from the bottom up, and would empty the
    /// shortcut's target before it reached the link.
    pub fn guard_shortcut_target(&self, path: &LakePath) -> Result<()> {
        let Some(dir) = path.parent().filter(|dir| self.sender.is_some() && !dir.is_managed()) else { return Ok(()) };
        match self.catalog.current_shortcuts(&path.root())?.iter().find(|shortcut| dir.starts_with(&shortcut.path)) {
            Some(shortcut) => Err(ErrorKind::NotPermitted.because(format!(
                "{path} is inside the shortcut {}, so removing it would remove it at the target; remove it there, or \
                 remove the link alone with rmdir",
                shortcut.path
            ))),
            None => Ok(()),
        }
    }
}

fn unseen_change(error: crate::Error) -> crate::Error {
    ErrorKind::Conflict.because(format!("{error}: it was changed on OneLake meanwhile; look at it, then try again"))
}

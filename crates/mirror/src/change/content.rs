//! Changing a file's bytes and attributes.
//!
//! Each call takes the file's present path, or `None` once it was unlinked. The path matters only for the first
//! change of a remote file, which gives it a slot, and for sending it in `writethrough`.

use std::sync::Arc;

use super::is_same;
use crate::file::{Content, File};
use crate::overlay::{Blob, Entry, Slot};
use crate::payload::Payload;
use crate::{ErrorKind, FileRef, LakePath, Mirror, Result, Update, policy};

impl Mirror {
    pub fn write(&self, path: Option<&LakePath>, file: &mut FileRef, offset: u64, bytes: &[u8]) -> Result<()> {
        self.change_bytes(path, &file.editable(), u64::MAX, |blob, size| {
            // A write that fails half-way may not leave the file longer than it is known to be.
            blob.write(offset, bytes).inspect_err(|_| drop(blob.set_len(size)))?;
            Ok(size.max(offset + bytes.len() as u64))
        })
    }

    pub fn set_len(&self, path: Option<&LakePath>, file: &mut FileRef, size: u64) -> Result<()> {
        let file = file.editable();
        if size < file.size() {
            self.send_before_truncating(path, &file);
        }
        self.change_bytes(path, &file, size, |blob, _| blob.set_len(size).map(|()| size))
    }

    /// OneLake stores no attributes, so in `writethrough` they last only as long as `file`.
    pub fn update_file(&self, path: Option<&LakePath>, file: &mut FileRef, update: Update) -> Result<()> {
        path.map_or(Ok(()), |path| policy::check_mode(self.write_mode(), path))?;
        let is_lasting = update.modified.is_some() || update.mode.is_some_and(|mode| mode != file.attributes().mode);
        let file = file.editable();
        let _gate = file.gate.lock();
        if self.sender.is_some() || !is_lasting {
            file.state.lock().stamps.apply(update);
            return Ok(());
        }
        let blob = self.own(path, &file, u64::MAX)?;
        update.modified.map_or(Ok(()), |modified| blob.set_modified(modified))?;
        self.edits.change(|tree| {
            tree.restate(&file, |state| state.stamps.apply(update));
            Ok(())
        })
    }

    /// Makes a file survive a power loss. In `writethrough`, returns once OneLake has it and all that was closed.
    pub fn sync_file(&self, path: Option<&LakePath>, file: &mut FileRef) -> Result<()> {
        if self.sender.is_some() {
            let own = path.map_or(Ok(()), |path| self.send_now(&self.follow_parent(path)?));
            return own.and(self.flush());
        }
        if let Content::Local(blob) = file.content() {
            blob.sync()?;
        }
        self.sync_names()
    }

    /// Makes every creation, rename and removal so far survive a power loss.
    pub fn sync_names(&self) -> Result<()> {
        if self.sender.is_some() { self.flush() } else { self.edits.sync() }
    }

    /// Copies a remote file's bytes, so that it stays readable after OneLake has lost them.
    pub fn detach(&self, file: &mut FileRef) -> Result<()> {
        let file = file.editable();
        let _gate = file.gate.lock();
        self.own(None, &file, u64::MAX).map(drop)
    }

    /// `change` is given the size, and returns the new one. Of a remote file, the first `keep` bytes are copied.
    fn change_bytes(
        &self,
        path: Option<&LakePath>,
        file: &Arc<File>,
        keep: u64,
        change: impl FnOnce(&Blob, u64) -> Result<u64>,
    ) -> Result<()> {
        path.map_or(Ok(()), |path| policy::check_mode(self.write_mode(), path))?;
        let gate = file.gate.lock();
        let blob = self.own(path, file, keep)?;
        self.note_unsent(file, keep < file.size())?;
        let size = change(&blob, file.size())?;
        let mut state = file.state.lock();
        state.size = size;
        state.stamps.touch();
        drop((state, gate));
        self.send_if_closed(path, file)
    }

    /// The file's blob, after copying up to `keep` bytes into one if it is remote. The caller holds its gate.
    pub(crate) fn own(&self, path: Option<&LakePath>, file: &Arc<File>, keep: u64) -> Result<Arc<Blob>> {
        let content = file.state.lock().content.clone();
        let version = match content {
            Content::Local(blob) => return Ok(blob),
            Content::Remote(version) => version,
        };
        let real = path.map(|path| self.prepare(path)).transpose()?;
        let (blob, size) = (self.layer().blobs.create()?, keep.min(version.entry.size));
        let original = FileRef::remote(version.clone());
        Payload::new(size, |at, length| self.read(&original, at, length)).copy(|at, bytes| blob.write(at, bytes))?;
        if size > 0 && self.sender.is_none() {
            blob.set_modified(version.entry.modified)?;
            // Otherwise a power loss could leave zeros in place of bytes that nobody changed.
            blob.sync()?;
        }
        self.layer().change(|tree| {
            tree.restate(file, |state| (state.content, state.size) = (Content::Local(blob.clone()), size));
            if let Some(real) = real.as_ref().filter(|real| !is_same(tree.get(real), file)) {
                if file.links() > 0 {
                    return Ok(());
                }
                if tree.get(real).is_some() || real.parent().is_some_and(|dir| tree.lower(&dir).is_err()) {
                    return Err(ErrorKind::Stale.because(format!("{real} was replaced or removed after it was opened")));
                }
                tree.put(real, Slot { entry: Entry::File(file.clone()), base: Some(version.entry.clone()) });
            }
            Ok(())
        })?;
        path.zip(real).inspect(|(path, real)| self.announce_alias(path, real));
        Ok(blob)
    }
}

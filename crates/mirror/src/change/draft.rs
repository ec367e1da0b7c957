//! Writing a whole file that shows only once it is finished, as Spark and `notebookutils.fs` do.

use std::sync::Arc;

use super::send::{Afterwards, Appends, OnConflict, Sending, Stored};
use super::{Removal, Sender, check_removal};
use crate::file::{Content, File};
use crate::node::Stamps;
use crate::overlay::{Blob, Entry, next_id};
use crate::payload::Payload;
use crate::store::Expect;
use crate::{ErrorKind, FileRef, LakePath, Mirror, Node, Result, delta_log, error};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IfExists {
    Fail,
    Replace,
    /// Starts from the bytes that are there, if any.
    Append,
}

/// Where a whole file is to go.
#[derive(Clone)]
pub(super) struct Destination {
    path: LakePath,
    pub real: LakePath,
    replace: bool,
    /// What was there at the start, which alone it may replace on OneLake.
    pub seen: Expect,
}

/// Dropping it leaves no trace.
pub struct Draft {
    pub(super) to: Destination,
    pub(super) blob: Arc<Blob>,
    size: u64,
}

impl Draft {
    pub fn path(&self) -> &LakePath {
        &self.to.path
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.blob.write(self.size, bytes)?;
        self.size += bytes.len() as u64;
        Ok(())
    }
}

impl Mirror {
    pub fn draft(&self, path: &LakePath, if_exists: IfExists) -> Result<Draft> {
        let (to, existing) = self.destination(path, if_exists)?;
        let mut draft = self.draft_for(to)?;
        if let (IfExists::Append, Some(Node::File(file))) = (if_exists, existing) {
            self.copy_bytes(&file, |bytes| draft.append(bytes))?;
        }
        Ok(draft)
    }

    pub(super) fn draft_for(&self, to: Destination) -> Result<Draft> {
        Ok(Draft { to, blob: self.layer().blobs.create()?, size: 0 })
    }

    /// Also returns what is there.
    pub(super) fn destination(&self, path: &LakePath, if_exists: IfExists) -> Result<(Destination, Option<Node>)> {
        let real = self.prepare(path)?;
        self.send_now(&real)?;
        let replace = if_exists != IfExists::Fail && !delta_log::is_commit(&real);
        let existing = self.look_real(&real)?.value;
        match &existing {
            Some(_) if !replace => return Err(error::exists(path)),
            Some(node) => check_removal(path, node, Removal::File, || Ok(false))?,
            None => {}
        }
        let seen = Expect::of(self.listings.peek_entry(&real).filter(|_| existing.is_some()).as_deref());
        Ok((Destination { path: path.clone(), real, replace, seen }, existing))
    }

    /// Makes missing parents. In `writethrough`, returns once OneLake has the file.
    pub fn finish(&self, Draft { to, blob, size }: Draft) -> Result<()> {
        let file = File::new(Content::Local(blob), size, Stamps::new(Some(0o644)));
        if let Some(sender) = &self.sender {
            return self.send_to(sender, &to, &self.payload(&FileRef::of(file)), Appends::Needed, Afterwards::Bytes);
        }
        to.real.parent().map_or(Ok(()), |dir| self.make_dirs(&dir))?;
        self.add_local(&self.prepare_new(&to.real)?, Entry::File(file), to.replace)?;
        self.announce_alias(&to.path, &to.real);
        Ok(())
    }

    pub(super) fn send_to(
        &self,
        sender: &Sender,
        Destination { path, real, replace, seen }: &Destination,
        payload: &Payload,
        appends: Appends,
        afterwards: Afterwards,
    ) -> Result<()> {
        if delta_log::is_commit(real) {
            self.flush()?;
        }
        let on_conflict = if *replace { OnConflict::KeepBoth } else { OnConflict::Fail };
        let how = Sending { path: real, id: next_id(), expect: seen, on_conflict, appends, afterwards };
        let stored = self.send(sender, payload, &how);
        match stored.map_err(|error| self.blame_file_above(real, error))? {
            Stored::InPlace(_) => self.journal.clear(real)?,
            Stored::Aside(_, conflict) => return Err(conflict),
        }
        self.announce_alias(path, real);
        Ok(())
    }

    /// OneLake calls it a conflict when a file stands where a folder is needed.
    fn blame_file_above(&self, path: &LakePath, error: crate::Error) -> crate::Error {
        let is_file =
            |above: &LakePath| self.look_real(above).is_ok_and(|seen| matches!(seen.value, Some(Node::File(_))));
        match (error.kind == ErrorKind::Conflict).then(|| path.ancestors().skip(1).find(is_file)).flatten() {
            Some(file) => ErrorKind::NotADirectory.because(format!("{file} is a file, not a folder")),
            None => error,
        }
    }
}

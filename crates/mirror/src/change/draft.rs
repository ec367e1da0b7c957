//! Writing a whole file that shows only once it is finished, as Spark and `notebookutils.fs` do.

use std::sync::Arc;

use super::sender::{Author, OnConflict, Sender, Stored};
use super::{Removal, check_removal};
use crate::file::{Content, File};
use crate::node::Stamps;
use crate::overlay::{Blob, Entry};
use crate::store::Expect;
use crate::{ErrorKind, FileRef, LakePath, Mirror, Node, Result, delta_log, error, tasks};

/// Each copy holds a buffer and may use several connections.
const PARALLEL_COPIES: usize = tasks::MAX_REQUESTS - 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IfExists {
    Fail,
    Replace,
    /// Starts from the bytes that are there, if any.
    Append,
}

/// Dropping it leaves no trace.
pub struct Draft {
    path: LakePath,
    pub(super) real: LakePath,
    replace: bool,
    /// What was there at the start, which alone it may replace on OneLake.
    pub(super) seen: Expect,
    pub(super) blob: Arc<Blob>,
    size: u64,
}

impl Draft {
    pub fn path(&self) -> &LakePath {
        &self.path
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
        let mut draft = Draft { path: path.clone(), real, replace, seen, blob: self.layer().blobs.create()?, size: 0 };
        if let (IfExists::Append, Some(Node::File(file))) = (if_exists, existing) {
            self.copy_bytes(&file, file.attributes().size, |_, bytes| draft.append(bytes))?;
        }
        Ok(draft)
    }

    /// Makes missing parents. In `writethrough`, returns once OneLake has the file.
    pub fn finish(&self, draft: Draft) -> Result<()> {
        let file = File::new(Content::Local(draft.blob.clone()), draft.size, Stamps::new(Some(0o644)));
        if let Some(sender) = &self.sender {
            return self.send_as(sender, &draft, &FileRef::of(file), Author::Program);
        }
        draft.real.parent().map_or(Ok(()), |dir| self.make_dirs(&dir))?;
        self.add_local(&self.prepare_new(&draft.real)?, Entry::File(file), draft.replace)?;
        self.announce_alias(&draft.path, &draft.real);
        Ok(())
    }

    /// Stores the bytes of `file` where the draft is to go.
    fn send_as(&self, sender: &Sender, draft: &Draft, file: &FileRef, author: Author) -> Result<()> {
        let Draft { path, real, replace, seen, .. } = draft;
        if delta_log::is_commit(real) {
            self.flush()?;
        }
        let on_conflict = if *replace { OnConflict::KeepBoth } else { OnConflict::Fail };
        let stored = self.send(sender, real, file, seen, on_conflict, author);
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

    /// Copies a file, or a folder with all that it holds.
    pub fn copy(&self, from: &LakePath, to: &LakePath, replace: bool) -> Result<()> {
        if self.follow(to)?.starts_with(&self.follow(from)?) {
            return Err(ErrorKind::Invalid.because(format!("{from} cannot be copied onto or into itself")));
        }
        let (mut dirs, mut links, mut files, mut commits) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (path, node) in self.walk(from)? {
            let target = path.moved(from, to);
            match node {
                Node::Dir(_) => dirs.push(target),
                Node::File(file) if delta_log::is_commit(&target) => commits.push((file, target)),
                Node::File(file) => files.push((file, target)),
                Node::Symlink(link, _) => links.push((target, link)),
            }
        }
        for level in dirs.chunk_by(|a, b| a.depth() == b.depth()) {
            tasks::parallel_map(level, PARALLEL_COPIES, |dir| self.make_dirs(dir))
                .into_iter()
                .collect::<Result<()>>()?;
        }
        links.iter().try_for_each(|(target, link)| self.symlink(target, link))?;
        let copy = |(file, target): &(FileRef, LakePath)| {
            let mut draft = self.draft(target, if replace { IfExists::Replace } else { IfExists::Fail })?;
            // A remote version cannot change, so it goes up while it comes down.
            if let (Some(sender), Some(version)) = (&self.sender, file.version()) {
                return self.send_as(sender, &draft, &FileRef::remote(version), Author::Copy);
            }
            self.copy_bytes(file, file.attributes().size, |_, bytes| draft.append(bytes))?;
            self.finish(draft)
        };
        tasks::parallel_map(&files, PARALLEL_COPIES, copy).into_iter().collect::<Result<()>>()?;
        // Last and in order, so that a reader of the copy never meets a commit without its files.
        commits.iter().try_for_each(copy)
    }
}

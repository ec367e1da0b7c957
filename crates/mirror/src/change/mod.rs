//! Changing names. Each call checks the policy and the path once, then goes to the sandbox or to the store.

mod appeared;
mod content;
mod copy;
mod draft;
mod import;
mod local;
mod send;
mod sender;
mod temporaries;
mod through;
mod uploads;

use std::sync::Arc;

pub use copy::{Copying, Place};
pub use draft::{Draft, IfExists};
pub use import::Tag;
pub(crate) use send::{Afterwards, Appends, OnConflict, Sending};
pub(crate) use sender::Sender;
pub use uploads::OpenForWriting;
pub(crate) use uploads::Uploads;

use crate::file::{Content, File};
use crate::node::Stamps;
use crate::overlay::{Beneath, Dir, Entry};
use crate::{ErrorKind, FileRef, LakePath, Mirror, Node, Renamed, Result, Update, delta_log, error, policy};

/// What a removal may remove.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Removal {
    /// As `unlink`.
    File,
    /// As `rmdir`.
    EmptyDir,
    FileOrEmptyDir,
    Anything,
}

impl Mirror {
    /// Makes an empty file, where nothing is.
    pub fn create_file(&self, path: &LakePath, mode: u16) -> Result<(FileRef, OpenForWriting)> {
        let real = self.prepare_new(path)?;
        let file = File::new(Content::Local(self.layer().blobs.create()?), 0, Stamps::new(Some(mode)));
        let open = OpenForWriting::new(file.clone());
        self.add_local(&real, Entry::File(file.clone()), false)?;
        self.announce_alias(path, &real);
        Ok((FileRef::of(file), open))
    }

    pub fn make_dir(&self, path: &LakePath, mode: Option<u16>) -> Result<()> {
        let real = self.prepare_new(path)?;
        match &self.sender {
            Some(sender) => sender.make_dir(&real)?,
            None => {
                let dir = Dir { beneath: Beneath::Nothing, stamps: Stamps::new(mode), ..Dir::default() };
                self.add_local(&real, Entry::Dir(dir), false)?;
            }
        }
        self.announce_alias(path, &real);
        Ok(())
    }

    /// Makes a folder and those above it. One that exists is no failure.
    pub fn make_dirs(&self, path: &LakePath) -> Result<()> {
        let mut missing = Vec::new();
        for dir in path.ancestors() {
            match self.look(&dir)?.value {
                Some(Node::Dir(_)) => break,
                Some(_) => return Err(ErrorKind::NotADirectory.because(format!("{dir} is a file, not a folder"))),
                None => missing.push(dir),
            }
        }
        missing.iter().rev().try_for_each(|dir| match self.make_dir(dir, None) {
            // Spark's tasks make the same folders at the same time.
            Err(error) if error.kind == ErrorKind::Exists && self.stat(dir)?.is_dir() => Ok(()),
            other => other,
        })
    }

    pub fn symlink(&self, path: &LakePath, target: &str) -> Result<()> {
        let real = self.prepare_new(path)?;
        if self.sender.is_some() {
            return Err(ErrorKind::NotPermitted.because(format!("OneLake cannot store the symlink {path}")));
        }
        self.add_local(&real, Entry::Symlink { target: target.into(), stamps: Stamps::new(Some(0o777)) }, false)?;
        self.announce_alias(path, &real);
        Ok(())
    }

    /// Gives `file`, which is at `from`, a second name. OneLake has no links, so there it gets a copy.
    pub fn link(&self, from: Option<&LakePath>, file: &mut FileRef, to: &LakePath) -> Result<()> {
        let real = self.prepare_new(to)?;
        match &self.sender {
            Some(sender) => {
                self.flush()?;
                let (to, _) = self.destination(&real, IfExists::Fail)?;
                self.send_to(sender, &to, &self.payload(file), Appends::Needed, Afterwards::Bytes)?;
            }
            None => {
                let file = file.editable();
                let _gate = file.gate.lock();
                self.own(from, &file, u64::MAX)?;
                self.add_local(&real, Entry::File(file.clone()), false)?;
            }
        }
        self.announce_alias(to, &real);
        Ok(())
    }

    /// Atomic. `to` is the new name, and its parent must exist. A Delta commit is never replaced.
    /// Whoever holds the file must [`follow`](FileRef::follow) what this returns.
    pub fn rename(&self, from: &LakePath, to: &LakePath, replace: bool) -> Result<Option<Renamed>> {
        let (real_from, real_to) = (self.prepare(from)?, self.prepare_new(to)?);
        if real_from == real_to {
            return self.stat(from).map(|_| None);
        }
        if real_to.starts_with(&real_from) {
            return Err(ErrorKind::Invalid.because(format!("{from} cannot be moved into itself")));
        }
        let replace = replace && !delta_log::is_commit(&real_to);
        let renamed = match &self.sender {
            Some(sender) => Some(self.rename_through(sender, &real_from, &real_to, replace)?),
            None => self.rename_local(&real_from, &real_to, replace).map(|()| None)?,
        };
        self.announce_alias(from, &real_from);
        self.announce_alias(to, &real_to);
        Ok(renamed)
    }

    /// Removing a shortcut removes only the link.
    pub fn remove(&self, path: &LakePath, removal: Removal) -> Result<()> {
        let real = self.prepare(path)?;
        match &self.sender {
            Some(sender) => self.remove_through(sender, &real, removal)?,
            None => self.remove_local(&real, removal)?,
        }
        self.announce_alias(path, &real);
        Ok(())
    }

    /// Sets the attributes of a folder or symlink. OneLake stores none, so in `writethrough` this does nothing.
    pub fn update(&self, path: &LakePath, update: Update) -> Result<()> {
        policy::check_mode(self.write_mode(), path)?;
        if self.sender.is_some() || path.depth() == 0 {
            return Ok(());
        }
        self.update_local(&self.follow_parent(path)?, update)
    }

    /// Where a change to `path` lands, once it is allowed and its table is pinned.
    fn prepare(&self, path: &LakePath) -> Result<LakePath> {
        policy::check_writable(self.write_mode(), path)?;
        let real = self.follow_parent(path)?;
        if let Some(log) = real.delta_log() {
            self.pin_log(&log, true)?;
        }
        Ok(real)
    }

    /// As [`prepare`](Self::prepare), for a name that is about to be given.
    fn prepare_new(&self, path: &LakePath) -> Result<LakePath> {
        let real = self.prepare(path)?;
        let Some(dir) = real.parent() else { return Ok(real) };
        match self.look_real(&dir)?.value {
            Some(Node::Dir(_)) => {}
            Some(_) => return Err(ErrorKind::NotADirectory.because(format!("{dir} is a file, not a folder"))),
            None => return Err(error::not_found(&dir)),
        }
        if delta_log::is_commit(&real) && self.sender.is_none() {
            self.keep_log_tail(&dir)?;
        }
        Ok(real)
    }

    /// A change through a shortcut is a change of its target too.
    fn announce_alias(&self, path: &LakePath, real: &LakePath) {
        if path != real {
            self.announce(real);
        }
    }
}

/// Whether `source` may take the place of `target`. `is_empty` is asked only of a folder.
fn check_replacement(
    source: &Node,
    to: &LakePath,
    target: Option<&Node>,
    replace: bool,
    is_empty: impl Fn() -> Result<bool>,
) -> Result<()> {
    match target {
        None => Ok(()),
        Some(_) if !replace => Err(error::exists(to)),
        Some(target) => {
            check_removal(to, target, if source.is_dir() { Removal::EmptyDir } else { Removal::File }, is_empty)
        }
    }
}

fn check_removal(path: &LakePath, node: &Node, removal: Removal, is_empty: impl Fn() -> Result<bool>) -> Result<()> {
    match (node.is_dir(), removal) {
        (true, Removal::File) => Err(ErrorKind::IsADirectory.because(format!("{path} is a folder"))),
        (false, Removal::EmptyDir) => Err(ErrorKind::NotADirectory.because(format!("{path} is not a folder"))),
        (true, Removal::EmptyDir | Removal::FileOrEmptyDir) if !is_empty()? => {
            Err(ErrorKind::NotEmpty.because(format!("the folder {path} is not empty")))
        }
        _ => Ok(()),
    }
}

fn is_same(slot: Option<&crate::overlay::Slot>, file: &Arc<File>) -> bool {
    slot.and_then(|slot| slot.file()).is_some_and(|found| found.id == file.id)
}

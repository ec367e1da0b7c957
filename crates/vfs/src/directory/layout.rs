//! From the mirror to real files.
//!
//! A crash at any point must not look like an edit. So a file is on the disk for good before the ledger has it, and
//! is out of the ledger before it is removed. [`super::unsynced`] is how a new copy does without the first.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use lsm_mirror::{
    DELTA_LOG, Error, ErrorKind, FileRef, LakePath, Node, Optional, Result, parallel_map, sync_dir, try_map,
};

use super::Directory;
use crate::intake::ledger::{Laid, Real, Row};
use crate::intake::{Depth, Disk, ancestors, join, table_of_log};
use crate::presenter::Wanted;

/// Each copy holds a buffer and may use several connections.
const PARALLEL_COPIES: usize = 32;

/// What is to be at a key.
enum Goal {
    Dir { whole: bool },
    File(FileRef),
}

type Goals = BTreeMap<String, Goal>;

impl Directory {
    /// Lays out `path` and the folders above it. If it is absent, they are still made, so that a program can create it.
    pub(super) fn put_in_place(&self, key: &str, path: &LakePath, wanted: Wanted) -> Result<()> {
        self.intake.settle_key(key, if wanted == Wanted::Tree { Depth::All } else { Depth::Entry })?;
        let _turn = self.intake.turn.lock();
        self.disk.check_name(key)?;
        self.mirror.touch(path)?;
        let is_dir = |dir: &LakePath| Ok::<_, Error>(self.find(dir)?.is_some_and(|node| node.is_dir()));
        if path.parent().map_or(Ok(true), |dir| is_dir(&dir))? {
            let above = ancestors(key).skip(1).map(|dir| (dir.to_owned(), self.folder_goal(dir)));
            self.make_dirs(&above.collect())?;
        }

        let mut goals = Goals::new();
        match self.find(path)? {
            Some(Node::Dir(_)) if wanted == Wanted::Tree => {
                // Recorded first, so that what changes during the walk is not skipped as never laid out.
                self.make_dirs(&Goals::from([(key.to_owned(), Goal::Dir { whole: true })]))?;
                self.add_tree(&mut goals, key, path)?;
                let logs: Vec<_> = goals.keys().filter(|key| key.rsplit('/').next() == Some(DELTA_LOG)).collect();
                if !logs.is_empty() {
                    // A table's files are listed again after its log, so that none which a commit names is missed.
                    let pin = |log: &&String| self.mirror.touch(&path.join_all(&log[key.len()..])?);
                    try_map(&logs, PARALLEL_COPIES, pin)?;
                    goals.clear();
                    self.add_tree(&mut goals, key, path)?;
                }
            }
            Some(Node::Dir(_)) => return self.make_dirs(&Goals::from([(key.to_owned(), self.folder_goal(key))])),
            Some(Node::File(file)) if wanted == Wanted::Name && Real::at(&self.tree.join(key))? == Real::Nothing => {
                return self
                    .intake
                    .ledger
                    .write(vec![(key.to_owned(), Some(Laid::File { stamp: None, tag: file.tag() }))]);
            }
            Some(Node::File(file)) => drop(goals.insert(key.to_owned(), Goal::File(file))),
            Some(Node::Symlink(..)) | None => {}
        }
        self.apply(key, goals)
    }

    /// Makes what is laid out at and below `key` agree with the mirror.
    pub(super) fn bring_up_to_date(&self, key: &str) -> Result<()> {
        if self.affected_by(key).is_none() {
            return Ok(());
        }
        let _turn = self.intake.turn.lock();
        let Some(root) = self.affected_by(key) else { return Ok(()) };
        let (mut goals, mut keys) =
            (Goals::new(), if root.is_empty() { self.intake.ledger.children("") } else { vec![root.into()] });
        while let Some(key) = keys.pop() {
            let laid = self.intake.ledger.get(&key);
            let Some(path) = self.intake.lake_path(&key).optional()? else { continue };
            let node = path.as_ref().map_or(Ok(Some(Node::dir(std::time::UNIX_EPOCH))), |path| self.find(path))?;
            match (node, laid, path) {
                (Some(Node::Dir(_)), Some(Laid::Dir { whole: false }), _) => {
                    keys.extend(self.intake.ledger.children(&key));
                    goals.insert(key, Goal::Dir { whole: false });
                }
                (Some(Node::Dir(_)), _, Some(path)) => self.add_tree(&mut goals, &key, &path)?,
                (Some(Node::File(file)), Some(Laid::File { stamp: None, tag }), _) if tag != file.tag() => {}
                (Some(Node::File(file)), ..) => drop(goals.insert(key, Goal::File(file))),
                _ => {}
            }
        }
        // What was never fetched stays so.
        let is_unfetched = |key: &str| matches!(self.intake.ledger.get(key), Some(Laid::File { stamp: None, .. }));
        let unfetched: BTreeSet<_> = goals.keys().filter(|key| is_unfetched(key)).cloned().collect();
        self.remove_unwanted(root, &goals)?;
        goals.retain(|key, _| !unfetched.contains(key));
        self.add(goals)
    }

    /// Removes laid-out copies, but not those of files that the sandbox still has changed.
    pub(super) fn evict(&self, key: &str) -> Result<()> {
        let _turn = self.intake.turn.lock();
        let mut kept = Goals::new();
        for (key, laid) in self.intake.ledger.subtree(key) {
            if let Laid::File { tag, .. } = laid
                && tag.is_local()
                && let Some(path) = self.intake.lake_path(&key)?
                && let Some(Node::File(file)) = self.find(&path)?
                && file.tag() == tag
            {
                kept.extend(ancestors(&key).skip(1).map(|dir| (dir.to_owned(), Goal::Dir { whole: false })));
                kept.insert(key, Goal::File(file));
            }
        }
        self.remove_unwanted(key, &kept)?;
        let folders = self.intake.ledger.subtree(key).into_iter().filter(|(_, laid)| matches!(laid, Laid::Dir { .. }));
        let above = ancestors(key).skip(1).filter(|dir| self.intake.ledger.get(dir).is_some()).map(str::to_owned);
        let partial = folders.map(|(key, _)| key).chain(above).map(|key| (key, Some(Laid::Dir { whole: false })));
        self.intake.ledger.write(partial.collect())
    }

    /// Where a change at `key` shows, if anywhere: there, or at the first missing name in a whole folder above.
    fn affected_by<'a>(&self, key: &'a str) -> Option<&'a str> {
        if key.is_empty() || self.intake.ledger.get(key).is_some() {
            return Some(key);
        }
        let mut steps = ancestors(key).zip(ancestors(key).skip(1));
        let (child, nearest) = steps.find_map(|(child, dir)| Some((child, self.intake.ledger.get(dir)?)))?;
        (nearest == Laid::Dir { whole: true }).then_some(child)
    }

    fn find(&self, path: &LakePath) -> Result<Option<Node>> {
        match self.mirror.stat(path) {
            Err(error) if error.kind == ErrorKind::NotADirectory => Ok(None),
            other => other.optional(),
        }
    }

    fn folder_goal(&self, key: &str) -> Goal {
        Goal::Dir { whole: self.intake.ledger.get(key) == Some(Laid::Dir { whole: true }) }
    }

    fn add_tree(&self, goals: &mut Goals, key: &str, root: &LakePath) -> Result<()> {
        for (path, node) in self.mirror.walk(root)? {
            let key = join(key, path.strip_prefix(root).unwrap_or_default());
            match node {
                Node::Dir(_) => goals.insert(key, Goal::Dir { whole: true }),
                Node::File(file) => goals.insert(key, Goal::File(file)),
                Node::Symlink(..) => None,
            };
        }
        Ok(())
    }

    fn apply(&self, root: &str, goals: Goals) -> Result<()> {
        self.remove_unwanted(root, &goals)?;
        self.add(goals)
    }

    fn remove_unwanted(&self, root: &str, goals: &Goals) -> Result<()> {
        let mut unwanted = Vec::new();
        for (key, laid) in self.intake.ledger.subtree(root) {
            let stays = matches!(
                (goals.get(&key), &laid),
                (Some(Goal::Dir { .. }), Laid::Dir { .. }) | (Some(Goal::File(_)), Laid::File { .. })
            );
            if !stays && self.real(&key)?.is(Some(&laid)) {
                unwanted.push((key, laid));
            }
        }
        self.intake.ledger.write(unwanted.iter().map(|(key, _)| (key.clone(), None)).collect())?;
        for (key, laid) in unwanted.iter().rev() {
            // A folder that holds an edit stays, and is taken in with it.
            let path = self.tree.join(key);
            let _ = if matches!(laid, Laid::Dir { .. }) { fs::remove_dir(path) } else { fs::remove_file(path) };
        }
        Ok(())
    }

    fn add(&self, goals: Goals) -> Result<()> {
        self.make_dirs(&goals)?;
        let is_current = |key: &str, file: &FileRef| matches!(self.intake.ledger.get(key), Some(Laid::File { stamp: Some(_), tag }) if tag == file.tag());
        let files = goals.iter().filter_map(|(key, goal)| match goal {
            Goal::File(file) if !is_current(key, file) => Some((key, file)),
            _ => None,
        });
        // A table's log comes last, so that a reader never meets a commit without its files.
        let (log, data): (Vec<_>, Vec<_>) = files.partition(|(key, _)| table_of_log(key).is_some());
        for files in [data, log] {
            let staged = parallel_map(&files, PARALLEL_COPIES, |(key, file)| self.stage(key, file));
            let are_adopted = staged.iter().flatten().all(|staged| staged.is_adopted);
            let placed = files.iter().zip(staged).map(|((key, file), staged)| self.place(key, file, staged?));
            let (rows, failures): (Vec<_>, Vec<_>) = placed.partition(Result::is_ok);
            let rows = rows.into_iter().flatten().flatten().collect();
            if are_adopted { self.intake.ledger.write_unsynced(rows) } else { self.record(rows) }?;
            failures.into_iter().try_for_each(|failure| failure.map(drop))?;
        }
        Ok(())
    }

    fn make_dirs(&self, goals: &Goals) -> Result<()> {
        let mut rows = Vec::new();
        for (key, goal) in goals {
            let Goal::Dir { whole } = *goal else { continue };
            self.disk.check_name(key)?;
            match self.real(key)? {
                Real::Dir => {}
                // Its removal has yet to be taken in.
                Real::Nothing if self.intake.ledger.get(key).is_some() => continue,
                Real::Nothing => fs::create_dir_all(self.tree.join(key))?,
                _ => return Err(self.in_the_way(key)),
            }
            rows.push((key.clone(), Some(Laid::Dir { whole })));
        }
        rows.retain(|(key, laid)| self.intake.ledger.get(key) != *laid);
        self.record(rows)
    }

    fn stage(&self, key: &str, file: &FileRef) -> Result<Staged> {
        let mut staged = Staged { path: self.staging.join(uuid::Uuid::new_v4().to_string()), is_adopted: false };
        let (mut copy, attributes) = (File::create_new(&staged.path)?, file.attributes());
        self.mirror.copy_bytes(file, |bytes| Ok(copy.write_all(bytes)?))?;
        copy.set_modified(attributes.modified)?;
        // Not in place of another file, which a power loss could bring back as if it were an edit.
        staged.is_adopted = self.intake.ledger.get(key).is_none() && self.unsynced.adopt(key, &copy)?;
        #[cfg(unix)]
        {
            let writable = if self.mirror.write_mode() == lsm_config::WriteMode::Readonly { 0 } else { 0o200 };
            let mode = u32::from(attributes.mode) & 0o555 | 0o400 | writable;
            copy.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(mode))?;
        }
        if !staged.is_adopted {
            copy.sync_all()?;
        }
        Ok(staged)
    }

    /// `None` if an edit is there, which stays.
    fn place(&self, key: &str, file: &FileRef, staged: Staged) -> Result<Option<Row>> {
        let (path, laid) = (self.tree.join(key), self.intake.ledger.get(key));
        self.disk.check_name(key)?;
        match self.real(key)? {
            real if real.is(laid.as_ref()) && !self.disk.is_being_written(key) => fs::rename(&staged.path, &path)?,
            Real::Special => return Err(self.in_the_way(key)),
            _ => return Ok(None),
        }
        // A program may write as soon as the file has its name, and that must show as an edit.
        let stamp = match Real::at(&path)? {
            Real::File(stamp) if stamp.is_dated(file.attributes().modified) => Some(stamp),
            _ => None,
        };
        Ok(Some((key.to_owned(), Some(Laid::File { stamp, tag: file.tag() }))))
    }

    fn record(&self, rows: Vec<Row>) -> Result<()> {
        let dirs: BTreeSet<_> = rows.iter().map(|(key, _)| ancestors(key).nth(1).unwrap_or_default()).collect();
        dirs.into_iter().try_for_each(|dir| sync_dir(&self.tree.join(dir)))?;
        self.intake.ledger.write(rows)
    }

    /// What is at `key`, without passing through a link that took a folder's place.
    pub(super) fn real(&self, key: &str) -> Result<Real> {
        for dir in ancestors(key).skip(1) {
            if Real::at(&self.tree.join(dir))? == Real::Special {
                return Ok(Real::Special);
            }
        }
        self.disk.real(key)
    }

    fn in_the_way(&self, key: &str) -> Error {
        let path = self.path().join(key);
        ErrorKind::Exists
            .because(format!("cannot lay out {}: a link or a file is in the way; remove it", path.display()))
    }
}

/// Removed when dropped, unless it was moved into place.
struct Staged {
    path: PathBuf,
    is_adopted: bool,
}

impl Drop for Staged {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

//! The mirror by inode numbers.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use fuser::{FileAttr, FileType};
use lsm_config::WriteMode;
use lsm_mirror::{
    Attributes, Branch, ErrorKind, FileRef, LakePath, Location, Mirror, Node, OpenForWriting, Removal, Result, Update,
};
use parking_lot::Mutex;

use super::attributes::{file_attr, kind_of};
use super::forgetter::Forgetter;
use super::inodes::{Body, Found, Inodes, Stale, lake_path};

/// A file changes only through its inode, so the kernel always knows when its attributes do.
const FILE_ATTRIBUTE_TTL: Duration = Duration::from_secs(86_400);
/// The kernel reports the last close a moment after `close` has returned.
const RELEASE_PATIENCE: Duration = Duration::from_millis(50);

/// The answer to a lookup. Inode 0 says that the name is absent.
pub(super) struct Entry {
    pub attributes: FileAttr,
    pub attribute_ttl: Duration,
    pub name_ttl: Duration,
}

pub(super) struct Volume {
    pub mirror: Arc<Mirror>,
    pub inodes: Mutex<Inodes>,
    pub forgetter: Forgetter,
    /// Only `writethrough` needs to know of opens and closes, which cost more than reading a small file.
    pub tracks_opens: bool,
    handles: Mutex<Handles>,
    owner: (u32, u32),
    mounted_at: SystemTime,
}

#[derive(Default)]
struct Handles {
    last: u64,
    open: HashMap<u64, (u64, Option<OpenForWriting>)>,
}

impl From<Branch> for Found {
    fn from(branch: Branch) -> Self {
        match branch {
            Branch::Folder(location) => Self::Branch(location),
            Branch::Link(target) => Self::Link(target.into()),
        }
    }
}

impl Volume {
    pub fn new(mirror: Arc<Mirror>, forgetter: Forgetter) -> Self {
        Self {
            tracks_opens: mirror.write_mode() == WriteMode::Writethrough,
            mirror,
            inodes: Mutex::new(Inodes::new()),
            forgetter,
            handles: Mutex::default(),
            owner: crate::owner(),
            mounted_at: SystemTime::now(),
        }
    }

    pub fn lookup(&self, parent: u64, name: &OsStr) -> Result<Entry> {
        let name = text(name)?;
        let mut may_replace = false;
        loop {
            let mut inodes = self.inodes.lock();
            let (era, location) = (inodes.era, inodes.dir(parent)?.location.clone());
            drop(inodes);
            let (found, fresh_until) = match &location {
                Location::Lake(dir) => {
                    self.mirror.touch(dir)?;
                    let seen = self.mirror.look(&dir.join(&name)?)?;
                    (seen.value.map(Found::Node), seen.fresh_until)
                }
                above => (self.mirror.branch(above, &name)?.map(Found::from), self.fresh_from_now()),
            };

            let mut inodes = self.inodes.lock();
            let name_ttl =
                if inodes.era == era { fresh_until.saturating_duration_since(Instant::now()) } else { Duration::ZERO };
            let Some(found) = found else {
                // A commit can bring these at any moment, and the mirror then knows sooner than the kernel.
                let may_be_in_table = name.ends_with(".parquet") || name.contains('=');
                let is_remembered = inodes.enter_absent(parent, &name) && !may_be_in_table;
                let attributes = self.attr(0, FileType::RegularFile, self.plain());
                return Ok(Entry {
                    attributes,
                    attribute_ttl: Duration::ZERO,
                    name_ttl: if is_remembered { name_ttl } else { Duration::ZERO },
                });
            };
            if let Some(ino) = inodes.enter(parent, &name, &found, may_replace)? {
                let (attributes, attribute_ttl) = self.describe(&inodes, ino, &found, name_ttl);
                return Ok(Entry { attributes, attribute_ttl, name_ttl });
            }
            may_replace = true;
        }
    }

    pub fn attributes(&self, ino: u64) -> Result<(FileAttr, Duration)> {
        let inodes = self.inodes.lock();
        let (path, links) = (inodes.path(ino), u32::from(inodes.parent(ino).is_some()));
        let (kind, size) = match inodes.body(ino)? {
            Body::File(file) => {
                let attributes = file.attributes();
                let links = if file.is_local() { attributes.links } else { links };
                return Ok((
                    self.attr(ino, FileType::RegularFile, Attributes { links, ..attributes }),
                    FILE_ATTRIBUTE_TTL,
                ));
            }
            Body::Dir(_) => (FileType::Directory, 0),
            Body::Symlink(target) => (FileType::Symlink, target.len() as u64),
        };
        drop(inodes);
        let seen = path.map(|path| self.mirror.look(&path)).transpose()?;
        let fresh_until = seen.as_ref().map_or_else(|| self.fresh_from_now(), |seen| seen.fresh_until);
        let node = seen.and_then(|seen| seen.value).filter(|node| kind_of(&Found::Node(node.clone())) == kind);
        let attributes = Attributes { size, links, ..node.map_or_else(|| self.plain(), |node| node.attributes()) };
        Ok((self.attr(ino, kind, attributes), fresh_until.saturating_duration_since(Instant::now())))
    }

    /// The attributes of an inode that was just entered, and how long they hold.
    pub fn describe(&self, inodes: &Inodes, ino: u64, found: &Found, ttl: Duration) -> (FileAttr, Duration) {
        let (attributes, ttl) = match (inodes.body(ino), found) {
            (Ok(Body::File(file)), _) => (file.attributes(), FILE_ATTRIBUTE_TTL),
            (_, Found::Node(node)) => (node.attributes(), ttl),
            (_, Found::Link(target)) => (Attributes { size: target.len() as u64, ..self.plain() }, ttl),
            (_, Found::Branch(_)) => (self.plain(), ttl),
        };
        (self.attr(ino, kind_of(found), attributes), ttl)
    }

    pub fn set_attributes(&self, ino: u64, size: Option<u64>, update: Update) -> Result<(FileAttr, Duration)> {
        if matches!(self.inodes.lock().body(ino)?, Body::File(_)) {
            self.with_file(ino, true, |path, file| {
                size.map_or(Ok(()), |size| self.mirror.set_len(path, file, size))?;
                self.mirror.update_file(path, file, update)
            })?;
        } else {
            let path = self.inodes.lock().path(ino);
            self.mirror.update(&path.ok_or_else(above_items)?, update)?;
        }
        self.attributes(ino)
    }

    /// Does something to a file, given its path unless it was unlinked.
    pub fn with_file<T>(
        &self,
        ino: u64,
        editable: bool,
        mut work: impl FnMut(Option<&LakePath>, &mut FileRef) -> Result<T>,
    ) -> Result<T> {
        let mut attempt = || {
            let mut inodes = self.inodes.lock();
            let (path, mut file) = (inodes.path(ino), inodes.file(ino, editable)?);
            drop(inodes);
            work(path.as_ref(), &mut file)
        };
        match attempt() {
            // In `writethrough`, a folder above it may have been renamed.
            Err(error) if error.kind == ErrorKind::Stale && self.catch_up(ino) => attempt(),
            Err(error) if error.kind == ErrorKind::Stale => {
                // So that opening it again gives the new version.
                let name = self.inodes.lock().name_of(ino);
                self.forgetter.before_replying(name);
                Err(error)
            }
            outcome => outcome,
        }
    }

    /// Gives a new name to what `make` makes.
    pub fn add<T>(&self, parent: u64, name: &OsStr, make: impl FnOnce(&LakePath) -> Result<T>) -> Result<(Entry, T)> {
        let made = make(&self.path_of(parent, name)?)?;
        self.inodes.lock().note_change(parent);
        let entry = self.lookup(parent, name)?;
        if entry.attributes.ino.0 == 0 {
            return Err(ErrorKind::Stale.because(format!("{} was removed as soon as it was made", name.display())));
        }
        Ok((entry, made))
    }

    pub fn remove(&self, parent: u64, name: &OsStr, removal: Removal) -> Result<()> {
        let (path, name) = (self.path_of(parent, name)?, text(name)?);
        self.mirror.guard_shortcut_target(&path)?;
        self.keep_readable(parent, &name)?;
        self.mirror.remove(&path, removal)?;
        self.inodes.lock().unlink(parent, &name);
        Ok(())
    }

    pub fn rename(&self, from: (u64, &OsStr), to: (u64, &OsStr), replace: bool) -> Result<()> {
        let (old_path, new_path) = (self.path_of(from.0, from.1)?, self.path_of(to.0, to.1)?);
        let (old_name, new_name) = (text(from.1)?, text(to.1)?);
        self.keep_readable(to.0, &new_name)?;
        let renamed = self.mirror.rename(&old_path, &new_path, replace)?;
        let has_new_version = renamed.is_some();
        let moved = self.inodes.lock().rename((from.0, &old_name), (to.0, &new_name), &new_path, renamed);
        moved.map(|ino| self.catch_up(ino));
        // The version was learned a moment after the rename, so the kernel's pages could be of an older one.
        self.forgetter.now(moved.filter(|_| has_new_version).map(Stale::Inode).into_iter().collect());
        Ok(())
    }

    /// Returns a handle.
    pub fn open(&self, ino: u64, writing: Option<OpenForWriting>) -> u64 {
        if !self.tracks_opens {
            return 0;
        }
        let handles = &mut *self.handles.lock();
        handles.last += 1;
        handles.open.insert(handles.last, (ino, writing));
        handles.last
    }

    pub fn is_for_writing(&self, handle: u64) -> bool {
        matches!(self.handles.lock().open.get(&handle), Some((_, Some(_))))
    }

    pub fn release(&self, ino: u64, handle: u64) -> Result<()> {
        let Some((_, Some(writing))) = self.handles.lock().open.remove(&handle) else { return Ok(()) };
        let path = self.inodes.lock().path(ino);
        self.mirror.released(path.as_ref(), writing)
    }

    pub fn fresh_from_now(&self) -> Instant {
        Instant::now() + self.mirror.settings().cache.listing_ttl
    }

    /// In `writethrough` a file that loses its name loses its bytes too, so one that is open gets a copy first.
    fn keep_readable(&self, parent: u64, name: &str) -> Result<()> {
        let Some(ino) = self.inodes.lock().child(parent, name) else { return Ok(()) };
        let began = Instant::now();
        while self.handles.lock().open.values().any(|(open, _)| *open == ino) {
            if began.elapsed() > RELEASE_PATIENCE {
                let mut file = self.inodes.lock().file(ino, true)?;
                return self.mirror.detach(&mut file);
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }

    /// Whether the inode's file is what its path has now.
    fn catch_up(&self, ino: u64) -> bool {
        let path = self.inodes.lock().path(ino);
        match path.and_then(|path| self.mirror.look(&path).ok()?.value) {
            Some(Node::File(found)) => self.inodes.lock().catch_up(ino, &found),
            _ => false,
        }
    }

    fn path_of(&self, parent: u64, name: &OsStr) -> Result<LakePath> {
        lake_path(&self.inodes.lock().dir(parent)?.location).ok_or_else(above_items)?.join(&text(name)?)
    }

    fn attr(&self, ino: u64, kind: FileType, attributes: Attributes) -> FileAttr {
        file_attr(ino, kind, attributes, self.owner)
    }

    fn plain(&self) -> Attributes {
        Node::dir(self.mounted_at).attributes()
    }
}

pub(super) fn text(name: &OsStr) -> Result<Arc<str>> {
    name.to_str()
        .map(Arc::from)
        .ok_or_else(|| ErrorKind::Invalid.because(format!("{name:?} is not UTF-8, as names on OneLake must be")))
}

fn above_items() -> lsm_mirror::Error {
    ErrorKind::NotPermitted.because("workspaces and lakehouses are made, renamed and removed in Fabric")
}

//! What the kernel knows: its inode numbers, and the names under which it has them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use lsm_mirror::{ErrorKind, FileRef, LakePath, Location, Node, Renamed, Result};

use super::listing::Listings;

pub(super) const ROOT: u64 = 1;
/// The parent of an inode whose name was removed.
const NO_PARENT: u64 = 0;
/// Each absent name that the kernel may remember must be kept here too, to take it back later.
const MAX_ABSENT_NAMES: usize = 4096;

/// What a name stands for.
#[derive(Clone)]
pub(super) enum Found {
    Node(Node),
    /// A folder above the items, or an item's top.
    Branch(Location),
    Link(Arc<str>),
}

struct Inode {
    parent: u64,
    name: Arc<str>,
    lookups: u64,
    body: Body,
}

pub(super) enum Body {
    Dir(Box<Dir>),
    /// Each remote version has an inode of its own, so the kernel may keep its pages for good.
    File(FileRef),
    Symlink(Arc<str>),
}

pub(super) struct Dir {
    pub location: Location,
    children: HashMap<Arc<str>, u64>,
    absent: HashSet<Arc<str>>,
    pub listings: Listings,
}

/// Something that the kernel must forget.
pub(super) enum Stale {
    Name(u64, Arc<str>),
    Inode(u64),
}

pub(super) struct Inodes {
    /// Boxed, since a table of a million has as many spare slots, and is copied as it grows.
    all: HashMap<u64, Box<Inode>>,
    by_file: HashMap<u64, u64>,
    by_volume: HashMap<LakePath, u64>,
    last: u64,
    /// Counts invalidations, so that an answer which was found before one is not cached after it.
    pub era: u64,
}

impl Inodes {
    pub fn new() -> Self {
        let root = Inode { parent: ROOT, name: "".into(), lookups: 1, body: dir_body(Location::Top) };
        Self {
            all: HashMap::from([(ROOT, root.into())]),
            by_file: HashMap::new(),
            by_volume: HashMap::new(),
            last: ROOT,
            era: 0,
        }
    }

    pub fn body(&self, ino: u64) -> Result<&Body> {
        self.all.get(&ino).map(|inode| &inode.body).ok_or_else(unknown)
    }

    pub fn dir(&mut self, ino: u64) -> Result<&mut Dir> {
        match self.all.get_mut(&ino).map(|inode| &mut inode.body) {
            Some(Body::Dir(dir)) => Ok(dir),
            _ => Err(unknown()),
        }
    }

    pub fn parent(&self, ino: u64) -> Option<u64> {
        self.all.get(&ino).map(|inode| inode.parent).filter(|parent| *parent != NO_PARENT)
    }

    pub fn child(&self, parent: u64, name: &str) -> Option<u64> {
        let Body::Dir(dir) = &self.all.get(&parent)?.body else { return None };
        dir.children.get(name).copied().filter(|ino| self.all.contains_key(ino))
    }

    /// `None` above the items, and once its name was removed.
    pub fn path(&self, ino: u64) -> Option<LakePath> {
        let inode = self.all.get(&ino)?;
        match (&inode.body, &self.all.get(&inode.parent)?.body) {
            (Body::Dir(dir), _) => lake_path(&dir.location).cloned(),
            (_, Body::Dir(parent)) => lake_path(&parent.location)?.join(&inode.name).ok(),
            _ => None,
        }
    }

    /// The file of an inode. With `editable`, one that shares its changes with the inode.
    pub fn file(&mut self, ino: u64, editable: bool) -> Result<FileRef> {
        let Some(Inode { body: Body::File(file), parent, .. }) = self.all.get_mut(&ino).map(Box::as_mut) else {
            return Err(unknown());
        };
        if !editable || file.id().is_some() {
            return Ok(file.clone());
        }
        file.make_editable();
        let (file, parent) = (file.clone(), *parent);
        self.by_file.extend(file.id().map(|id| (id, ino)));
        self.note_change(parent);
        Ok(file)
    }

    /// Whether `found` is still the inode's file.
    pub fn catch_up(&mut self, ino: u64, found: &FileRef) -> bool {
        let Some(Inode { body: Body::File(file), .. }) = self.all.get_mut(&ino).map(Box::as_mut) else { return false };
        let before = file.id();
        let is_same = file.catch_up(found);
        if file.id() != before {
            before.map(|id| self.by_file.remove(&id));
            self.by_file.extend(file.id().map(|id| (id, ino)));
        }
        is_same
    }

    /// Counts one lookup, and returns the inode. If the name stands for another inode than before, that takes
    /// `may_replace`: the answer could be older than a write through that inode.
    pub fn enter(&mut self, parent: u64, name: &Arc<str>, found: &Found, may_replace: bool) -> Result<Option<u64>> {
        let body = match found {
            Found::Node(Node::File(file)) => Body::File(file.clone()),
            Found::Node(Node::Symlink(target, _)) | Found::Link(target) => Body::Symlink(target.clone()),
            Found::Branch(location) => dir_body(location.clone()),
            Found::Node(Node::Dir(_)) => {
                dir_body(Location::Lake(lake_path(&self.dir(parent)?.location).ok_or_else(unknown)?.join(name)?))
            }
        };
        let known = self.child(parent, name);
        let under_other_name =
            if let Body::File(file) = &body { file.id().and_then(|id| self.by_file.get(&id).copied()) } else { None };
        let ino = match under_other_name.or_else(|| known.filter(|ino| self.is_same(*ino, &body))) {
            Some(ino) => ino,
            None if known.is_some() && !may_replace => return Ok(None),
            None => self.add(parent, name, body),
        };
        if let Some(inode) = self.all.get_mut(&ino) {
            (inode.parent, inode.name, inode.lookups) = (parent, name.clone(), inode.lookups + 1);
        }
        let dir = self.dir(parent)?;
        dir.absent.remove(name);
        dir.children.insert(name.clone(), ino);
        Ok(Some(ino))
    }

    /// Whether the kernel may remember that the name is absent.
    pub fn enter_absent(&mut self, parent: u64, name: &Arc<str>) -> bool {
        self.dir(parent).is_ok_and(|dir| {
            dir.children.remove(name);
            dir.absent.contains(name) || (dir.absent.len() < MAX_ABSENT_NAMES && dir.absent.insert(name.clone()))
        })
    }

    pub fn forget(&mut self, ino: u64, lookups: u64) {
        let Some(inode) = self.all.get_mut(&ino).filter(|_| ino != ROOT) else { return };
        inode.lookups = inode.lookups.saturating_sub(lookups);
        let Some(inode) = (inode.lookups == 0).then(|| self.all.remove(&ino)).flatten() else { return };
        if let Ok(parent) = self.dir(inode.parent)
            && parent.children.get(&inode.name) == Some(&ino)
        {
            parent.children.remove(&inode.name);
        }
        if let Body::File(file) = &inode.body {
            file.id().map(|id| self.by_file.remove(&id));
        }
    }

    pub fn unlink(&mut self, parent: u64, name: &str) {
        let ino = self.dir(parent).ok().and_then(|dir| dir.children.remove(name));
        if let Some(inode) =
            ino.and_then(|ino| self.all.get_mut(&ino)).filter(|inode| inode.parent == parent && &*inode.name == name)
        {
            inode.parent = NO_PARENT;
        }
        self.note_change(parent);
    }

    /// Returns the inode that moved.
    pub fn rename(
        &mut self,
        from: (u64, &str),
        to: (u64, &Arc<str>),
        new_path: &LakePath,
        renamed: Option<Renamed>,
    ) -> Option<u64> {
        let moved = self.child(from.0, from.1);
        self.unlink(from.0, from.1);
        self.unlink(to.0, to.1);
        let ino = moved?;
        let dir = self.dir(to.0).ok()?;
        dir.absent.remove(to.1);
        dir.children.insert(to.1.clone(), ino);
        let inode = self.all.get_mut(&ino)?;
        (inode.parent, inode.name) = (to.0, to.1.clone());
        if let (Body::File(file), Some(renamed)) = (&mut inode.body, renamed) {
            file.follow(&renamed);
        }

        let mut waiting = vec![(ino, new_path.clone())];
        while let Some((ino, path)) = waiting.pop() {
            if let Ok(dir) = self.dir(ino) {
                waiting.extend(dir.children.iter().filter_map(|(name, child)| Some((*child, path.join(name).ok()?))));
                dir.location = Location::Lake(path);
            }
        }
        moved
    }

    /// The folder no longer holds what was listed.
    pub fn note_change(&mut self, dir: u64) {
        if let Ok(dir) = self.dir(dir) {
            dir.listings.outdate();
        }
    }

    /// The name of an inode, as something to forget.
    pub fn name_of(&mut self, ino: u64) -> Vec<Stale> {
        let name = self.all.get(&ino).map(|inode| (inode.parent, inode.name.clone()));
        name.map(|(parent, name)| self.stale_name(parent, name)).unwrap_or_default()
    }

    /// What the kernel knows of `path` and of all below it.
    pub fn stale_at(&mut self, path: &LakePath) -> Vec<Stale> {
        self.era += 1;
        let Some(mut ino) = self.by_volume.get(&path.root()).copied() else { return Vec::new() };
        let mut stale = Vec::new();
        for name in path.parts().2.split('/').filter(|name| !name.is_empty()) {
            let child = self.child(ino, name).filter(|child| self.dir(*child).is_ok());
            if child.is_none_or(|child| self.path(child).as_ref() == Some(path)) {
                stale = self.stale_name(ino, name.into());
            }
            let Some(child) = child else { return stale };
            ino = child;
        }
        stale.extend(self.stale_below(ino, true));
        stale
    }

    /// What the kernel knows of a folder's contents, and with `deep` of all below.
    pub fn stale_below(&mut self, top: u64, deep: bool) -> Vec<Stale> {
        self.era += 1;
        let (mut stale, mut waiting) = (Vec::new(), vec![top]);
        while let Some(ino) = waiting.pop() {
            let Ok(dir) = self.dir(ino) else { continue };
            dir.listings.outdate();
            stale.push(Stale::Inode(ino));
            stale.extend(dir.absent.iter().chain(dir.children.keys()).map(|name| Stale::Name(ino, name.clone())));
            waiting.extend(dir.children.values().filter(|_| deep));
        }
        stale
    }

    fn stale_name(&mut self, parent: u64, name: Arc<str>) -> Vec<Stale> {
        self.note_change(parent);
        vec![Stale::Name(parent, name), Stale::Inode(parent)]
    }

    fn is_same(&mut self, ino: u64, found: &Body) -> bool {
        match (self.body(ino), found) {
            (Ok(Body::Dir(held)), Body::Dir(found)) => held.location == found.location,
            (Ok(Body::Symlink(held)), Body::Symlink(found)) => held == found,
            (Ok(Body::File(_)), Body::File(found)) => self.catch_up(ino, found),
            _ => false,
        }
    }

    fn add(&mut self, parent: u64, name: &Arc<str>, body: Body) -> u64 {
        self.last += 1;
        match &body {
            Body::File(file) => self.by_file.extend(file.id().map(|id| (id, self.last))),
            Body::Dir(dir) => self.by_volume.extend(
                lake_path(&dir.location).filter(|path| path.depth() == 0).map(|path| (path.clone(), self.last)),
            ),
            Body::Symlink(_) => {}
        }
        self.all.insert(self.last, Inode { parent, name: name.clone(), lookups: 0, body }.into());
        self.last
    }
}

fn dir_body(location: Location) -> Body {
    Body::Dir(Box::new(Dir {
        location,
        children: HashMap::new(),
        absent: HashSet::new(),
        listings: Listings::default(),
    }))
}

pub(super) fn lake_path(location: &Location) -> Option<&LakePath> {
    if let Location::Lake(path) = location { Some(path) } else { None }
}

fn unknown() -> lsm_mirror::Error {
    ErrorKind::Stale.because("the kernel asked about an inode that is gone")
}

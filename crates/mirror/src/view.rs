//! Reading: the overlay laid over the store.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Instant;

use crate::file::Content;
use crate::overlay::{Entry, Lower, Slot, Tree};
use crate::payload::Payload;
use crate::store::{Entries, Remote, find};
use crate::{ErrorKind, FileRef, LakePath, Mirror, Node, Optional, Result, Seen, delta_log, error, tasks};

/// OneLake itself allows a chain of five.
const MAX_SHORTCUT_HOPS: usize = 8;
const LAKEHOUSE_FOLDERS: [&str; 2] = ["Files", "Tables"];

/// What lies beneath a path: the folder of the store that has it, and its entry there.
pub(crate) type Under = Option<(LakePath, Arc<Remote>)>;

type Children = Vec<(Arc<str>, Node)>;

impl Mirror {
    /// What is at `path`, if anything.
    pub fn look(&self, path: &LakePath) -> Result<Seen<Option<Node>>> {
        let real = self.follow_parent(path)?;
        let seen = self.look_real(&real)?;
        // Under a second name, nobody would be told when the first one changes.
        Ok(if real == *path { seen } else { Seen { fresh_until: Instant::now(), ..seen } })
    }

    /// What is at `path`. A table's data file is called missing only on OneLake's word.
    pub fn stat(&self, path: &LakePath) -> Result<Node> {
        let real = self.follow_parent(path)?;
        if let Some(node) = self.look_real(&real)?.value {
            return Ok(node);
        }
        if let Some(dir) = real.parent().filter(|_| delta_log::is_data_file(real.name()) && self.is_live(&real)) {
            if let Some(entry) = self.listings.confirm(&real)?.value {
                return Ok(Node::remote(&dir, entry));
            }
            self.blame_pin(&real).map_or(Ok(()), Err)?;
        }
        Err(error::not_found(path))
    }

    pub fn file(&self, path: &LakePath) -> Result<FileRef> {
        match self.stat(path)? {
            Node::File(file) => Ok(file),
            Node::Dir(_) => Err(ErrorKind::IsADirectory.because(format!("{path} is a folder"))),
            Node::Symlink(..) => {
                Err(ErrorKind::NotPermitted.because(format!("{path} is a symlink, which only the mount follows")))
            }
        }
    }

    /// A folder's children, in name order.
    pub fn list(&self, dir: &LakePath) -> Result<Seen<Children>> {
        let real = self.follow(dir)?;
        self.guesser.listing(&real);
        let (seen, upstream) = self.list_real(&real)?;
        self.guesser.listed(&real, &upstream);
        Ok(if real == *dir { seen } else { Seen { fresh_until: Instant::now(), ..seen } })
    }

    /// Also returns the store's part of the answer.
    pub(crate) fn list_real(&self, dir: &LakePath) -> Result<(Seen<Children>, Entries)> {
        self.open_appeared_folders(dir)?;
        // The overlay comes first, since an upload enters the listings before it leaves the journal.
        let tree = self.layer().tree();
        let (lower, slots) =
            (tree.lower(dir)?, tree.children(dir).map(|(name, slot)| (name.clone(), slot.clone())).collect::<Vec<_>>());
        drop(tree);
        let upstream = self.upstream_children(dir)?;
        let value = self.merge(dir, lower, slots.iter().map(|(name, slot)| (name, slot)), &upstream.value);
        Ok((Seen { value, fresh_until: upstream.fresh_until }, upstream.value))
    }

    /// All that is at and below `root`, each folder before what it holds.
    pub fn walk(&self, root: &LakePath) -> Result<Vec<(LakePath, Node)>> {
        let mut found = vec![(root.clone(), self.stat(root)?)];
        let (mut done, mut entered) = (0, HashSet::new());
        while done < found.len() {
            let mut dirs = Vec::new();
            for (dir, _) in found[done..].iter().filter(|(_, node)| node.is_dir()) {
                // A shortcut can lead back to a folder that the walk came through.
                let real = self.follow(dir)?;
                if !dir.ancestors().any(|above| entered.contains(&(above, real.clone()))) {
                    entered.insert((dir.clone(), real));
                    dirs.push(dir.clone());
                }
            }
            done = found.len();
            for (dir, children) in
                dirs.iter().zip(tasks::parallel_map(&dirs, tasks::MAX_REQUESTS, |dir| self.list(dir)))
            {
                found.extend(children?.value.into_iter().map(|(name, node)| (dir.child(&name), node)));
            }
        }
        Ok(found)
    }

    /// Up to `length` bytes at `offset`; fewer only at the end of the file.
    pub fn read(&self, file: &FileRef, offset: u64, length: usize) -> Result<Vec<u8>> {
        let version = match file.content() {
            Content::Local(blob) => return blob.read(offset, length),
            Content::Remote(version) => version,
        };
        if offset == 0 || version.dir.name() == crate::DELTA_LOG {
            self.guesser.reading(&version);
        }
        self.cache.read(&version, offset, length).map_err(|error| {
            let path = version.path();
            if error.kind != ErrorKind::Stale {
                return error.context(path);
            }
            self.listings.forget(&path);
            self.blame_pin(&path).unwrap_or(error)
        })
    }

    /// Gives `sink` all of `file`, in order.
    pub fn copy_bytes(&self, file: &FileRef, mut sink: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        self.payload(file).copy(|_, bytes| sink(bytes))
    }

    pub(crate) fn payload<'a>(&'a self, file: &'a FileRef) -> Payload<'a> {
        Payload::new(file.attributes().size, |offset, length| self.read(file, offset, length))
    }

    /// The path with every shortcut to OneLake replaced by its target.
    pub fn follow(&self, path: &LakePath) -> Result<LakePath> {
        let mut path = path.clone();
        for _ in 0..MAX_SHORTCUT_HOPS {
            if path.is_managed() {
                return Ok(path);
            }
            let shortcuts = self.catalog.shortcuts(&path.root()).map_err(|error| error.context(&path))?;
            let on_the_way = shortcuts.iter().find(|shortcut| path.starts_with(&shortcut.path));
            // The sandbox may have removed the shortcut, or a folder above it.
            let intact =
                on_the_way.filter(|shortcut| matches!(self.layer().tree().lower(&shortcut.path), Ok(Lower::Live)));
            match intact.and_then(|shortcut| Some(path.moved(&shortcut.path, shortcut.target.as_ref()?))) {
                Some(target) => path = target,
                None => return Ok(path),
            }
        }
        Err(ErrorKind::Invalid.because(format!("the shortcuts on the way to {path} lead in a circle")))
    }

    /// As [`follow`](Self::follow), but a shortcut at the very end stays itself.
    pub(crate) fn follow_parent(&self, path: &LakePath) -> Result<LakePath> {
        let Some(parent) = path.parent() else { return Ok(path.clone()) };
        let real = self.follow(&parent)?;
        Ok(if real == parent { path.clone() } else { real.child(path.name()) })
    }

    pub(crate) fn look_real(&self, path: &LakePath) -> Result<Seen<Option<Node>>> {
        let Some(dir) = path.parent() else { return Ok(self.local(Some(Node::dir(self.opened_at)))) };
        self.open_appeared_folders(path)?;
        let tree = self.layer().tree();
        if !tree.is_live(path) {
            return match self.node_in(&tree, path, &self.listings.peek_entry(path)) {
                Err(error) if matches!(error.kind, ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                    Ok(self.local(None))
                }
                found => Ok(self.local(found?)),
            };
        }
        drop(tree);
        let Seen { value, fresh_until } = self.in_store(&dir, path)?;
        Ok(Seen { value: value.map(|entry| Node::remote(&dir, entry)), fresh_until })
    }

    pub(crate) fn is_live(&self, path: &LakePath) -> bool {
        self.layer().tree().is_live(path)
    }

    /// What the store has at `path`, if that matters. It is asked first so that no lock is held while it answers.
    pub(crate) fn upstream(&self, path: &LakePath) -> Result<Option<Arc<Remote>>> {
        match path.parent().filter(|_| self.is_live(path)) {
            Some(dir) => Ok(self.in_store(&dir, path)?.value),
            None => Ok(self.listings.peek_entry(path)),
        }
    }

    fn in_store(&self, dir: &LakePath, path: &LakePath) -> Result<Seen<Option<Arc<Remote>>>> {
        match self.fixed_children(dir)? {
            Some(folders) => Ok(self.local(find(&folders, path.name()).cloned())),
            None => self.listings.stat(path),
        }
    }

    /// As [`upstream`](Self::upstream), for a folder's children.
    pub(crate) fn upstream_children(&self, dir: &LakePath) -> Result<Seen<Entries>> {
        if !matches!(self.layer().tree().lower(dir)?, Lower::Live) {
            return match self.look_real(dir)?.value {
                Some(Node::Dir(_)) => Ok(self.local(Entries::default())),
                other => Err(no_folder(dir, other)),
            };
        }
        if let Some(folders) = self.fixed_children(dir)? {
            return Ok(self.local(folders));
        }
        match self.listings.list(dir).optional()? {
            Some(listing) => Ok(listing),
            // Local changes keep a folder that OneLake has lost.
            None if self.layer().slot(dir).is_some() => Ok(self.local(Entries::default())),
            None if dir.is_managed() || !self.is_live(dir) => Err(error::not_found(dir)),
            None => Err(no_folder(dir, self.look_real(dir)?.value.filter(|node| !node.is_dir()))),
        }
    }

    /// What `tree` shows at `path`, given the answer of [`upstream`](Self::upstream).
    pub(crate) fn node_in(&self, tree: &Tree, path: &LakePath, upstream: &Option<Arc<Remote>>) -> Result<Option<Node>> {
        let under = under(tree, path, upstream)?;
        Ok(match tree.get(path) {
            Some(slot) => self.slot_node(slot, under.as_ref().map(|(_, entry)| entry)),
            None => under.map(|(dir, entry)| Node::remote(&dir, entry)),
        })
    }

    /// What `tree` shows in `dir`, given the answer of [`upstream_children`](Self::upstream_children).
    pub(crate) fn children_in(&self, tree: &Tree, dir: &LakePath, upstream: &Entries) -> Result<Children> {
        Ok(self.merge(dir, tree.lower(dir)?, tree.children(dir), upstream))
    }

    fn merge<'a>(
        &self,
        dir: &LakePath,
        lower: Lower,
        slots: impl Iterator<Item = (&'a Arc<str>, &'a Slot)>,
        upstream: &Entries,
    ) -> Children {
        let (origin, beneath) = match lower {
            Lower::Live => (dir.clone(), upstream.clone()),
            Lower::Nothing => (dir.clone(), Entries::default()),
            Lower::Frozen(snapshot, within) => (snapshot.origin.child(&within), snapshot.entries(&within)),
        };
        let mut children = Vec::with_capacity(beneath.len());
        let mut beneath = beneath.iter().peekable();
        let remote = |entry: &Arc<Remote>| (entry.name.clone(), Node::remote(&origin, entry.clone()));
        for (name, slot) in slots {
            children.extend(std::iter::from_fn(|| beneath.next_if(|entry| entry.name < *name)).map(remote));
            let hidden = beneath.next_if(|entry| entry.name == *name);
            children.extend(self.slot_node(slot, hidden).map(|node| (name.clone(), node)));
        }
        children.extend(beneath.map(remote));
        children
    }

    fn slot_node(&self, slot: &Slot, hidden: Option<&Arc<Remote>>) -> Option<Node> {
        let modified = hidden.map_or(self.opened_at, |entry| entry.modified);
        match &slot.entry {
            Entry::Dir(dir) => Some(Node::Dir(Box::new(dir.stamps.attributes(0, modified)))),
            Entry::File(file) => Some(Node::File(FileRef::of(file.clone()))),
            Entry::Symlink { target, stamps } => {
                Some(Node::Symlink(target.clone(), Box::new(stamps.attributes(target.len() as u64, modified))))
            }
            Entry::Whiteout => None,
        }
    }

    /// A lakehouse shows `Files` and `Tables`, and not the service's own folders beside them.
    fn fixed_children(&self, dir: &LakePath) -> Result<Option<Entries>> {
        let (workspace, item, _) = dir.parts();
        if dir.depth() > 0 || !dir.is_onelake() {
            return Ok(None);
        }
        let folder = |name| Arc::new(Remote { modified: self.opened_at, ..Remote::folder(name) });
        match self.catalog.lakehouse(workspace, item) {
            Ok(_) => Ok(Some(LAKEHOUSE_FOLDERS.map(folder).into())),
            // An item can be shared with someone who may not list its workspace.
            Err(error) if matches!(error.kind, ErrorKind::NotFound | ErrorKind::Forbidden) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// An answer that owes nothing to the store's present state.
    fn local<T>(&self, value: T) -> Seen<T> {
        Seen { value, fresh_until: Instant::now() + self.listings.ttl }
    }
}

/// What would show at `path` without its slot. Fails if `tree` has no folder above it.
pub(crate) fn under(tree: &Tree, path: &LakePath, upstream: &Option<Arc<Remote>>) -> Result<Under> {
    let dir = path.parent().ok_or_else(|| error::not_found(path))?;
    Ok(match tree.lower(&dir)? {
        Lower::Live => upstream.clone().map(|entry| (dir, entry)),
        Lower::Nothing => None,
        Lower::Frozen(snapshot, within) => {
            find(&snapshot.entries(&within), path.name()).map(|entry| (snapshot.origin.child(&within), entry.clone()))
        }
    })
}

fn no_folder(dir: &LakePath, found: Option<Node>) -> crate::Error {
    match found {
        Some(_) => ErrorKind::NotADirectory.because(format!("{dir} is not a folder")),
        None => error::not_found(dir),
    }
}

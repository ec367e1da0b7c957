//! What the mirror mirrors: OneLake, or a folder in its place.

mod folder;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

pub(crate) use folder::FolderStore;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::payload::Payload;
use crate::policy::WritePermit;
use crate::report::{Definition, Item, Workspace};
use crate::{Error, ErrorKind, LakePath, Result};

/// A file or folder as the store listed it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Remote {
    pub name: Arc<str>,
    pub is_dir: bool,
    pub size: u64,
    /// OneLake's fit in place, which spares a walk one allocation for each file.
    pub etag: SmolStr,
    pub modified: SystemTime,
}

impl Remote {
    /// A folder that is known to exist, though it was not listed.
    pub fn folder(name: &str) -> Self {
        Self { name: name.into(), is_dir: true, size: 0, etag: "".into(), modified: SystemTime::now() }
    }

    /// Whether both are one version of one file, whatever its name.
    pub fn is(&self, other: &Self) -> bool {
        (&self.etag, self.size, self.is_dir) == (&other.etag, other.size, other.is_dir)
    }

    pub fn renamed(&self, path: &LakePath) -> Self {
        Self { name: path.name().into(), ..self.clone() }
    }
}

/// A folder's children, in name order.
pub(crate) type Entries = Arc<[Arc<Remote>]>;

pub(crate) fn find<'a>(entries: &'a [Arc<Remote>], name: &str) -> Option<&'a Arc<Remote>> {
    entries.binary_search_by(|entry| (*entry.name).cmp(name)).ok().map(|at| &entries[at])
}

/// Starts the name under which a file is uploaded, before it is renamed into place. Listings hide such names.
pub(crate) const UPLOAD_PREFIX: &str = ".lsm-upload-";

/// One version of one remote file. Its parts are shared with the listing, since a walk holds millions.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Version {
    pub dir: LakePath,
    pub entry: Arc<Remote>,
}

impl Version {
    pub fn path(&self) -> LakePath {
        self.dir.child(&self.entry.name)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    /// About this many children.
    FirstPage(usize),
    Children,
    /// About this many of all that is below.
    FirstPageOfTree(usize),
    Tree,
}

impl Reach {
    pub fn is_recursive(self) -> bool {
        matches!(self, Self::FirstPageOfTree(_) | Self::Tree)
    }

    pub fn limit(self) -> Option<usize> {
        if let Self::FirstPage(limit) | Self::FirstPageOfTree(limit) = self { Some(limit) } else { None }
    }
}

pub(crate) struct Found {
    /// Each with its parent's path relative to the listed folder.
    pub entries: Vec<(String, Remote)>,
    pub complete: bool,
}

/// What must be at a path for it to be replaced. There is no "whatever is there".
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Expect {
    Absent,
    Version(SmolStr),
}

impl Expect {
    pub fn of(seen: Option<&Remote>) -> Self {
        seen.map_or(Self::Absent, |seen| Self::Version(seen.etag.clone()))
    }
}

pub(crate) trait Store: Send + Sync {
    /// Fails with `NotFound` if `dir` is absent, and `NotADirectory` if it is a file.
    fn list(&self, dir: &LakePath, reach: Reach) -> Result<Found>;

    fn stat(&self, path: &LakePath) -> Result<Option<Remote>>;

    /// Also gives the MD5 that was stored with a file, if one was.
    fn stat_with_md5(&self, path: &LakePath) -> Result<Option<(Remote, Option<String>)>> {
        Ok(self.stat(path)?.map(|found| (found, None)))
    }

    /// Gives `sink` all of `range` in order, and only bytes of the version `etag`. Fails with `Stale` once that is gone.
    fn read(&self, path: &LakePath, etag: &str, range: Range<u64>, sink: &mut dyn FnMut(&[u8])) -> Result<()>;

    /// Writes a file and its missing parents. It is neither atomic nor conditional, so `path` must be a private name.
    /// `with_md5`, a store whose rename changes the ETag keeps the MD5 with the file, and returns it.
    fn write(
        &self,
        permit: WritePermit,
        path: &LakePath,
        payload: &Payload,
        with_md5: bool,
    ) -> Result<(Remote, Option<String>)>;

    /// Whether [`put_new`](Self::put_new) is worth trying.
    fn can_put(&self, _path: &LakePath, _size: u64) -> bool {
        false
    }

    /// Stores a file at a free name in one atomic request, which is never repeated. Hadoop cannot append to it later.
    fn put_new(&self, _: WritePermit, path: &LakePath, _: &Payload) -> Result<Remote> {
        Err(ErrorKind::Invalid.because(format!("{path} cannot be stored in one request")))
    }

    /// Makes a folder and its missing parents. One that exists is no failure.
    fn make_dir(&self, permit: WritePermit, path: &LakePath) -> Result<()>;

    /// Atomic. Fails with `Exists` or `Conflict` unless `from` is still `source` and `to` is as expected.
    /// Returns what `source` has become, or `None` for a file whose ETag has changed.
    fn rename(
        &self,
        permit: WritePermit,
        from: &LakePath,
        source: &Remote,
        to: &LakePath,
        expect: &Expect,
    ) -> Result<Option<Remote>>;

    /// A path that is already gone is no failure.
    fn delete(&self, permit: WritePermit, path: &LakePath, etag: Option<&str>, recursive: bool) -> Result<()>;
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct LakehouseItem {
    pub id: String,
    pub name: String,
    pub default_schema: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Shortcut {
    pub path: LakePath,
    /// `None` for a target outside OneLake.
    pub target: Option<LakePath>,
}

/// Which workspaces and items exist. Every id is a lowercase GUID.
pub(crate) trait Discovery: Send + Sync {
    fn workspaces(&self) -> Result<Vec<Workspace>>;
    fn workspace(&self, id: &str) -> Result<Workspace>;
    fn items(&self, workspace: &str) -> Result<Vec<Item>>;
    fn lakehouses(&self, workspace: &str) -> Result<Vec<LakehouseItem>>;
    fn shortcuts(&self, volume: &LakePath) -> Result<Vec<Shortcut>>;
    fn definition(&self, workspace: &str, item: &str, kind: &str) -> Result<Definition>;
    /// The Spark confs that are published in an environment.
    fn environment_confs(&self, _workspace: &str, _item: &str) -> Result<BTreeMap<String, String>> {
        Err(ErrorKind::NotFound.because("only Fabric publishes environments"))
    }
}

pub(crate) fn stale(path: &LakePath) -> Error {
    ErrorKind::Stale.because(format!("{path} was changed or removed on OneLake after it was listed"))
}

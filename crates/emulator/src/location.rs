//! From a URL's path to a place on disk, by OneLake's rules for names, GUIDs and managed folders.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use uuid::Uuid;

use crate::Operation;
use crate::catalog::{self, Item, Workspace};
use crate::reply::{Failure, Outcome};
use crate::request::{Request, Service};
use crate::storage::Version;
use crate::world::World;

/// What a lakehouse holds, whether or not the folders are on disk.
const LAKEHOUSE_FOLDERS: [&str; 4] = ["Files", "Functions", "TableMaintenance", "Tables"];

#[derive(Clone)]
enum Level {
    Workspace {
        workspace: Arc<Workspace>,
        by_id: bool,
    },
    Item {
        lakehouse: bool,
    },
    /// One of an item's first-level folders.
    Managed,
    /// Any other name at that level, where nothing can exist.
    Unmanaged,
    /// The top of another account's container.
    Container,
    Ordinary,
}

#[derive(Clone)]
pub struct Location {
    pub disk: PathBuf,
    /// The path as listings give it: from the item on, spelled as in the request.
    pub name: String,
    level: Level,
}

pub fn segments(path: &str) -> Outcome<Vec<&str>> {
    let segments: Vec<_> = path.split('/').filter(|segment| !segment.is_empty()).collect();
    if segments.iter().any(|segment| matches!(*segment, "." | "..") || segment.contains('\0')) {
        return Err(Failure::new(400, "InvalidUri", "The path is invalid."));
    }
    Ok(segments)
}

impl Location {
    /// What a DFS or Blob request is about. For a DFS listing, that is its `directory`.
    pub fn of(world: &World, request: &Request) -> Outcome<Self> {
        match (request.service, request.operation()) {
            (Service::Blob, _) => {
                Self::find(world, request.path.strip_prefix("/onelake/").ok_or(Failure::not_found("AccountNotFound"))?)
            }
            (_, Operation::List) => {
                Self::find(world, &request.path)?.descend(&segments(request.query("directory").unwrap_or(""))?)
            }
            _ => Self::find(world, &request.path),
        }
    }

    /// The source of a rename, which is in the same account as its destination.
    pub fn source_of(world: &World, request: &Request) -> Outcome<Self> {
        let source = request.rename_source().filter(|source| source.starts_with('/'));
        let source = source.ok_or(Failure::new(400, "InvalidSourceUri", "x-ms-rename-source is invalid."))?;
        match segments(&request.path)?[..] {
            [".account", host, ..] if !source.starts_with("/.account/") => {
                Self::find(world, &format!(".account/{host}{source}"))
            }
            _ => Self::find(world, &source),
        }
    }

    pub fn find(world: &World, path: &str) -> Outcome<Self> {
        match &segments(path)?[..] {
            [".account", host, container, rest @ ..] => {
                let disk = world.root.join(".account").join(host).join(container);
                if !disk.is_dir() {
                    return Err(Failure::not_found("FilesystemNotFound"));
                }
                Self { disk, name: String::new(), level: Level::Container }.descend(rest)
            }
            [key, rest @ ..] => {
                let by_id = is_guid(key);
                if !by_id && world.options().refuse_names {
                    return Err(friendly_names_refused());
                }
                let workspace = catalog::workspaces(&world.root)
                    .find(|workspace| workspace.id.eq_ignore_ascii_case(key) || workspace.name == *key)
                    .ok_or(Failure::not_found("WorkspaceNotFound"))?;
                let disk = workspace.folder.clone();
                let level = Level::Workspace { workspace: Arc::new(workspace), by_id };
                Self { disk, name: String::new(), level }.descend(rest)
            }
            [] => Err(Failure::unsupported()),
        }
    }

    pub fn descend(self, segments: &[&str]) -> Outcome<Self> {
        segments.iter().try_fold(self, |parent, name| parent.child(name))
    }

    pub fn child(&self, name: &str) -> Outcome<Self> {
        let mut disk = self.disk.join(name);
        let level = match &self.level {
            Level::Workspace { workspace, by_id } => {
                let item = find_item(workspace, name, *by_id)?;
                let lakehouse = item.is_lakehouse();
                disk = item.folder;
                Level::Item { lakehouse }
            }
            Level::Item { lakehouse: true } if LAKEHOUSE_FOLDERS.contains(&name) => Level::Managed,
            Level::Item { lakehouse: false } if disk.is_dir() => Level::Managed,
            Level::Item { .. } | Level::Unmanaged => Level::Unmanaged,
            Level::Managed | Level::Container | Level::Ordinary => Level::Ordinary,
        };
        let name = if self.name.is_empty() { name.into() } else { format!("{}/{name}", self.name) };
        Ok(Self { disk, name, level })
    }

    /// The names in this folder, sorted.
    pub fn children(&self) -> Vec<String> {
        match &self.level {
            Level::Workspace { workspace, by_id } => {
                let mut names: Vec<_> =
                    workspace.items().map(|item| if *by_id { item.id } else { item.full_name() }).collect();
                names.sort_unstable();
                names
            }
            Level::Item { lakehouse: true } => LAKEHOUSE_FOLDERS.map(String::from).into(),
            _ => catalog::names_in(&self.disk),
        }
    }

    pub fn version(&self) -> Option<Version> {
        let metadata = match self.level {
            Level::Unmanaged => return None,
            Level::Managed => fs::metadata(self.disk.parent()?),
            _ => fs::metadata(&self.disk),
        };
        Some(Version::of(&metadata.ok()?))
    }

    pub fn is_managed(&self) -> bool {
        matches!(self.level, Level::Item { .. } | Level::Managed)
    }

    pub fn is_shortcut(&self) -> bool {
        matches!(self.level, Level::Ordinary) && self.disk.is_symlink()
    }

    pub fn check_writable(&self, world: &World) -> Outcome<()> {
        if !matches!(self.level, Level::Ordinary) {
            return Err(not_allowed_on_path());
        }
        let real_parent = self.disk.ancestors().skip(1).find_map(|folder| folder.canonicalize().ok());
        if real_parent.is_some_and(|folder| folder.starts_with(world.root.join(".s3"))) {
            return Err(Failure::new(403, "Forbidden", "Shortcuts to Amazon S3 are read-only."));
        }
        Ok(())
    }
}

fn is_guid(text: &str) -> bool {
    Uuid::try_parse(text).is_ok()
}

fn find_item(workspace: &Workspace, key: &str, by_id: bool) -> Outcome<Item> {
    let (name, kind) = key.rsplit_once('.').unwrap_or((key, ""));
    if is_guid(name) != by_id || (by_id && !kind.is_empty()) {
        return Err(friendly_names_refused());
    }
    workspace
        .items()
        .find(|item| item.id.eq_ignore_ascii_case(key) || (item.name == name && item.kind.eq_ignore_ascii_case(kind)))
        .ok_or(Failure::not_found("ArtifactNotFound"))
}

fn friendly_names_refused() -> Failure {
    Failure::new(400, "FriendlyNameSupportDisabled", "The workspace and the item must both be GUIDs, or both names.")
}

pub fn not_allowed_on_path() -> Failure {
    Failure::new(400, "OperationNotAllowedOnThePath", "The operation is not allowed on this path.")
}

/// A path below `base`, with forward slashes.
pub fn relative(path: &Path, base: &Path) -> Option<String> {
    let parts: Vec<_> = path.strip_prefix(base).ok()?.iter().map(|part| part.to_string_lossy()).collect();
    Some(parts.join("/"))
}

/// A request's path and a rename's source as a test knows them: under the root, by names.
pub fn describe(world: &World, request: &Request) -> (String, Option<String>) {
    if !matches!(request.service, Service::Dfs | Service::Blob) {
        return (request.path.clone(), None);
    }
    let on_disk = |location: Outcome<Location>| relative(&location.ok()?.disk, &world.root);
    let path = on_disk(Location::of(world, request)).unwrap_or_else(|| request.path.clone());
    (path, request.rename_source().map(|source| on_disk(Location::source_of(world, request)).unwrap_or(source)))
}

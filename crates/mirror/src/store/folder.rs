//! A folder of `<name>.Lakehouse/{Files,Tables}` in place of OneLake.

use std::fs::{self, Metadata};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use uuid::Uuid;

use super::{Discovery, Expect, Found, LakehouseItem, Reach, Remote, Shortcut, Store, stale};
use crate::error::on_disk;
use crate::payload::Payload;
use crate::policy::WritePermit;
use crate::report::{Definition, DefinitionPart, Item, Workspace};
use crate::{Error, ErrorKind, LakePath, Optional, Result, windows_names};

const COPY_BYTES: u64 = 512 << 10;

pub(crate) struct FolderStore {
    root: PathBuf,
    workspace: Workspace,
    /// Makes "check, then rename" one step among our own threads.
    renaming: parking_lot::Mutex<()>,
}

impl FolderStore {
    /// Without `name` and `id`, the workspace is called after the folder and has an id derived from its path.
    pub fn new(root: &Path, name: Option<&str>, id: Option<&str>) -> Result<Self> {
        let root = root.canonicalize().map_err(|error| {
            ErrorKind::Invalid.because(format!(
                "workspace.path (LOCAL_SPARK_WORKSPACE_PATH) is {}: {error}; it must be a folder of <name>.Lakehouse folders",
                root.display()
            ))
        })?;
        let workspace = Workspace {
            id: id.map_or_else(|| derived_id(&root.to_string_lossy()), str::to_lowercase),
            name: name
                .map_or_else(|| root.file_name().unwrap_or_default().to_string_lossy().into_owned(), str::to_owned),
        };
        Ok(Self { root, workspace, renaming: parking_lot::Mutex::default() })
    }

    pub fn home(&self) -> &Workspace {
        &self.workspace
    }

    fn item_folders(&self, workspace: &str) -> Result<Vec<(Item, PathBuf)>> {
        if workspace != self.workspace.id {
            return Err(ErrorKind::NotFound.because(format!(
                "the folder {} stands in for OneLake and holds only the workspace {}, not {workspace}",
                self.root.display(),
                self.workspace.name
            )));
        }
        let mut items = Vec::new();
        for entry in fs::read_dir(&self.root)? {
            let folder = entry?.path();
            let parts = folder.file_name().and_then(|name| name.to_str()?.rsplit_once('.'));
            if let Some((name, kind)) = parts.filter(|(name, _)| !name.is_empty() && folder.is_dir()) {
                let kind = if kind.eq_ignore_ascii_case("lakehouse") { "Lakehouse" } else { kind };
                let id = derived_id(&format!("{workspace}/{name}.{kind}"));
                items.push((Item { id, name: name.into(), kind: kind.into() }, folder));
            }
        }
        Ok(items)
    }

    fn place(&self, path: &LakePath) -> Result<PathBuf> {
        let (workspace, item, rest) = path.parts();
        let found = self.item_folders(workspace)?.into_iter().find(|(found, _)| found.id == item);
        let (_, folder) =
            found.ok_or_else(|| ErrorKind::NotFound.because(format!("{} has no item {item}", self.root.display())))?;
        if !can_hold(path) {
            return Err(ErrorKind::Invalid.because(format!("{path} cannot be stored in a Windows folder")));
        }
        Ok(if rest.is_empty() { folder } else { folder.join(rest) })
    }
}

impl Store for FolderStore {
    fn list(&self, dir: &LakePath, reach: Reach) -> Result<Found> {
        if !can_hold(dir) {
            return Err(crate::error::not_found(dir));
        }
        let place = self.place(dir)?;
        let mut entries = Vec::new();
        // Git keeps no empty folder, but every lakehouse has these.
        let mut waiting = if dir.is_managed() && !place.exists() { Vec::new() } else { vec![String::new()] };
        while let Some(parent) = waiting.pop() {
            if reach.limit().is_some_and(|limit| entries.len() >= limit) {
                return Ok(Found { entries, complete: false });
            }
            for entry in fs::read_dir(place.join(&parent)).map_err(on_disk(dir))? {
                let entry = entry?;
                // A dangling link, or a name that is not text, could not be in OneLake.
                let (Ok(metadata), Ok(name)) = (fs::metadata(entry.path()), entry.file_name().into_string()) else {
                    continue;
                };
                if metadata.is_dir() && reach.is_recursive() {
                    waiting.push(if parent.is_empty() { name.clone() } else { format!("{parent}/{name}") });
                }
                entries.push((parent.clone(), describe(&name, &metadata)));
            }
        }
        Ok(Found { entries, complete: true })
    }

    fn stat(&self, path: &LakePath) -> Result<Option<Remote>> {
        if !can_hold(path) {
            return Ok(None);
        }
        let metadata = self.place(path).and_then(|place| fs::metadata(place).map_err(on_disk(path)));
        match metadata {
            Err(error) if error.kind == ErrorKind::NotADirectory => Ok(None),
            other => other.map(|metadata| describe(path.name(), &metadata)).optional(),
        }
    }

    fn read(&self, path: &LakePath, etag: &str, range: Range<u64>, sink: &mut dyn FnMut(&[u8])) -> Result<()> {
        let opened = self.place(path).and_then(|place| fs::File::open(place).map_err(on_disk(path)));
        let mut file = opened.optional()?.ok_or_else(|| stale(path))?;
        file.seek(SeekFrom::Start(range.start))?;
        for position in range.clone().step_by(COPY_BYTES as usize) {
            let mut bytes = vec![0; COPY_BYTES.min(range.end - position) as usize];
            let outcome = file.read_exact(&mut bytes);
            // Checked after the read, since the file can be rewritten in place during it.
            if &*describe("", &file.metadata()?).etag != etag {
                return Err(stale(path));
            }
            outcome?;
            sink(&bytes);
        }
        Ok(())
    }

    fn write(&self, _: WritePermit, path: &LakePath, payload: &Payload, _: bool) -> Result<(Remote, Option<String>)> {
        let place = self.place(path)?;
        place.parent().map_or(Ok(()), fs::create_dir_all).map_err(on_disk(path))?;
        let mut file = fs::File::create(place).map_err(on_disk(path))?;
        payload.copy(|_, bytes| Ok(file.write_all(bytes)?))?;
        file.sync_all()?;
        Ok((describe(path.name(), &file.metadata()?), None))
    }

    fn make_dir(&self, _: WritePermit, path: &LakePath) -> Result<()> {
        fs::create_dir_all(self.place(path)?).map_err(on_disk(path))
    }

    fn rename(
        &self,
        _: WritePermit,
        from: &LakePath,
        source: &Remote,
        to: &LakePath,
        expect: &Expect,
    ) -> Result<Option<Remote>> {
        let _alone = self.renaming.lock();
        if !source.is_dir && self.stat(from)?.is_some_and(|found| found.etag != source.etag) {
            return Err(changed(from));
        }
        let (old, new) = (self.place(from)?, self.place(to)?);
        if to.parent().is_some_and(|parent| parent.is_managed()) {
            new.parent().map_or(Ok(()), fs::create_dir_all)?;
        }
        match (expect, self.stat(to)?) {
            (Expect::Absent, Some(_)) => Err(io::ErrorKind::AlreadyExists.into()),
            // A link never replaces, so a commit is safe against other processes too.
            (Expect::Absent, None) if !source.is_dir => fs::hard_link(&old, new).and_then(|()| fs::remove_file(&old)),
            (Expect::Version(etag), found) if found.as_ref().is_none_or(|found| found.etag != *etag) => {
                return Err(changed(to));
            }
            _ => fs::rename(old, new),
        }
        .map_err(on_disk(to))?;
        Ok(Some(source.renamed(to)))
    }

    fn delete(&self, _: WritePermit, path: &LakePath, etag: Option<&str>, recursive: bool) -> Result<()> {
        let Some(found) = self.stat(path)? else { return Ok(()) };
        let place = self.place(path)?;
        match (found.is_dir, recursive) {
            _ if etag.is_some_and(|etag| etag != &*found.etag) => return Err(changed(path)),
            (false, _) => fs::remove_file(place),
            (true, false) => fs::remove_dir(place),
            (true, true) => fs::remove_dir_all(place),
        }
        .map_err(on_disk(path))
    }
}

impl Discovery for FolderStore {
    fn workspaces(&self) -> Result<Vec<Workspace>> {
        Ok(vec![self.workspace.clone()])
    }

    fn workspace(&self, id: &str) -> Result<Workspace> {
        self.item_folders(id).map(|_| self.workspace.clone())
    }

    fn items(&self, workspace: &str) -> Result<Vec<Item>> {
        Ok(self.item_folders(workspace)?.into_iter().map(|(item, _)| item).collect())
    }

    fn lakehouses(&self, workspace: &str) -> Result<Vec<LakehouseItem>> {
        let lakehouses = self.items(workspace)?.into_iter().filter(|item| item.kind == "Lakehouse");
        Ok(lakehouses.map(|item| LakehouseItem { id: item.id, name: item.name, default_schema: None }).collect())
    }

    fn shortcuts(&self, _: &LakePath) -> Result<Vec<Shortcut>> {
        Ok(Vec::new())
    }

    fn definition(&self, workspace: &str, item: &str, _kind: &str) -> Result<Definition> {
        let volume = LakePath::volume(workspace, item)?;
        let files = self.list(&volume, Reach::Tree)?.entries.into_iter().filter(|(_, entry)| !entry.is_dir);
        let parts = files.map(|(parent, entry)| {
            let path = volume.child(&parent).child(&entry.name);
            let text = String::from_utf8_lossy(&fs::read(self.place(&path)?)?).into_owned();
            Ok(DefinitionPart { path: path.parts().2.to_owned(), text })
        });
        Ok(Definition { parts: parts.collect::<Result<_>>()?, active_value_set: None })
    }
}

fn can_hold(path: &LakePath) -> bool {
    windows_names::fits_on_disk(path.parts().2)
}

fn derived_id(text: &str) -> String {
    Uuid::new_v5(&Uuid::NAMESPACE_URL, text.as_bytes()).to_string()
}

fn describe(name: &str, metadata: &Metadata) -> Remote {
    let modified = metadata.modified().unwrap_or(SystemTime::UNIX_EPOCH);
    let nanos = modified.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos();
    // The inode tells apart files that an archive gave one time and size.
    #[cfg(unix)]
    let inode = std::os::unix::fs::MetadataExt::ino(metadata);
    #[cfg(not(unix))]
    let inode = 0;
    let size = if metadata.is_dir() { 0 } else { metadata.len() };
    Remote {
        name: name.into(),
        is_dir: metadata.is_dir(),
        size,
        etag: format!("{nanos:x}-{size:x}-{inode:x}").into(),
        modified,
    }
}

fn changed(path: &LakePath) -> Error {
    ErrorKind::Conflict.because(format!("{path} was changed by someone else"))
}

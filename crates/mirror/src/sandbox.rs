//! A sandbox on disk: its name, its format version, and the lock that gives it to one daemon at a time.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use lsm_config::{Settings, WriteMode};
use serde::{Deserialize, Serialize};

use crate::cache::disk::Key;
use crate::overlay::{Overlay, Tree, sync_dir};
use crate::{Error, ErrorKind, Result};

pub const DAEMON_FILE: &str = "daemon.json";
pub const LOG_FILE: &str = "daemon.log";
pub(crate) const EDITS: &str = "edits";
pub(crate) const JOURNAL: &str = "journal";

/// The version of all that a sandbox stores.
const FORMAT: u32 = 1;
const MANIFEST: &str = "sandbox.json";
const MAX_SIBLINGS: u32 = 64;

#[derive(Serialize, Deserialize)]
struct Manifest {
    format: u32,
    #[serde(default)]
    workspace: String,
    #[serde(default)]
    project_dir: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    pub name: String,
    pub dir: PathBuf,
    pub workspace: String,
    pub project_dir: PathBuf,
    pub running: bool,
    /// Files and folders added, changed or removed, in tables too.
    pub edits: u64,
    pub bytes: u64,
    pub pending_uploads: u64,
}

/// A sandbox that this process alone may change, for as long as the value lives.
pub struct Sandbox {
    pub dir: PathBuf,
    /// The sandbox that was wanted, if that was in use.
    pub sibling_of: Option<String>,
    _lock: File,
}

impl Sandbox {
    /// Takes the sandbox that the settings name, and makes it if it is new.
    pub fn claim(settings: &Settings, or_a_sibling: bool) -> Result<Self> {
        let wanted = folder(settings);
        for number in 1..=if or_a_sibling { MAX_SIBLINGS } else { 1 } {
            let sibling_of = (number > 1).then(|| name_of(&wanted));
            let dir =
                sibling_of.as_ref().map_or(wanted.clone(), |name| wanted.with_file_name(format!("{name}.{number}")));
            create_private_dir(&dir)
                .map_err(|error| Error::from(error).context(format_args!("cannot make {}", dir.display())))?;
            if let Some(lock) = lock(&dir)? {
                if read_manifest(&dir)?.is_none() {
                    let project_dir = settings.project_dir.to_string_lossy().into_owned();
                    write_json(
                        &dir.join(MANIFEST),
                        &Manifest { format: FORMAT, workspace: workspace_of(settings), project_dir },
                    )?;
                }
                return Ok(Self { dir, sibling_of, _lock: lock });
            }
        }
        Err(in_use(&wanted))
    }

    pub fn name(&self) -> String {
        name_of(&self.dir)
    }
}

/// Where the sandbox that the settings name is, or would be.
pub fn folder(settings: &Settings) -> PathBuf {
    let name = settings.runtime.sandbox.clone().unwrap_or_else(|| {
        let (workspace, project) = (workspace_of(settings).to_lowercase(), &settings.project_dir);
        let digest = Key::of(&[&workspace, &project.to_string_lossy()]).to_string();
        format!("{}-{}-{}", slug(&name_of(Path::new(&workspace))), slug(&name_of(project)), &digest[..6])
    });
    settings.runtime.state_root.join("sandboxes").join(name)
}

/// Where files are laid out when nothing can be mounted.
pub fn laid_out(dir: &Path, mode: WriteMode) -> PathBuf {
    dir.join(format!("directory-{mode}"))
}

pub fn list(state_root: &Path) -> Result<Vec<Summary>> {
    let mut summaries = Vec::new();
    for entry in fs::read_dir(state_root.join("sandboxes")).into_iter().flatten() {
        let dir = entry?.path();
        // One that this release cannot read, or that is being removed, must not hide the others.
        match summarize(&dir) {
            Ok(summary) => summaries.extend(summary),
            Err(error) => tracing::warn!("skipping the sandbox {}: {error}", dir.display()),
        }
    }
    summaries.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(summaries)
}

/// Drops every edit and shadow of a sandbox that no daemon serves. Uploads that are owed stay.
pub fn reset(dir: &Path) -> Result<()> {
    let _lock = lock(dir)?.ok_or_else(|| in_use(dir))?;
    read_manifest(dir)?;
    let edits = Overlay::open(&dir.join(EDITS))?;
    edits.clear_all()?;
    edits.tidy();
    let laid_out = laid_out(dir, WriteMode::Sandbox);
    if laid_out.exists() { Ok(fs::remove_dir_all(laid_out)?) } else { Ok(()) }
}

/// Without `force`, only one that holds no changes.
pub fn remove(dir: &Path, force: bool) -> Result<()> {
    let held = summarize(dir)?.map_or(0, |summary| summary.edits + summary.pending_uploads);
    let lock = lock(dir)?.ok_or_else(|| in_use(dir))?;
    if held > 0 && !force {
        let name = name_of(dir);
        return Err(
            ErrorKind::NotEmpty.because(format!("the sandbox {name} holds {held} changes; add --force to lose them"))
        );
    }
    // A dead daemon's mount is inside. Removing through a live one would change what it shows.
    if fs::read_to_string("/proc/self/mounts").is_ok_and(|mounts| mounts.contains(&format!(" {}/", dir.display()))) {
        return Err(
            ErrorKind::NotPermitted.because(format!("something is mounted in {}; unmount it first", dir.display()))
        );
    }
    match fs::remove_dir_all(dir) {
        // On some of Windows's file systems, the lock's name stays until it is closed.
        Err(error) if cfg!(windows) && error.kind() == std::io::ErrorKind::DirectoryNotEmpty => {
            drop(lock);
            Ok(fs::remove_dir_all(dir)?)
        }
        removed => Ok(removed?),
    }
}

/// The edits of a sandbox that another process may be serving.
pub(crate) fn inspect(dir: &Path) -> Result<Tree> {
    read_manifest(dir)?.ok_or_else(|| ErrorKind::NotFound.because(format!("{} is no sandbox", dir.display())))?;
    Overlay::inspect(&dir.join(EDITS))
}

fn summarize(dir: &Path) -> Result<Option<Summary>> {
    let Some(manifest) = read_manifest(dir)? else { return Ok(None) };
    let [edits, journal] = [Overlay::inspect(&dir.join(EDITS))?, Overlay::inspect(&dir.join(JOURNAL))?];
    let is_edit =
        |slot: &crate::overlay::Slot| !slot.is_transparent() && slot.dir().is_none_or(|dir| dir.pin.is_none());
    let blobs =
        edits.slots().chain(journal.slots()).filter_map(|(_, slot)| slot.file().filter(|file| file.blob().is_some()));
    Ok(Some(Summary {
        name: name_of(dir),
        dir: dir.into(),
        workspace: manifest.workspace,
        project_dir: manifest.project_dir.into(),
        running: File::open(dir.join("lock")).is_ok_and(|lock| lock.try_lock_shared().is_err()),
        edits: edits.slots().filter(|(_, slot)| is_edit(slot)).count() as u64,
        bytes: blobs.map(|file| file.size()).sum(),
        pending_uploads: journal.slots().filter(|(_, slot)| slot.file().is_some()).count() as u64,
    }))
}

fn read_manifest(dir: &Path) -> Result<Option<Manifest>> {
    let path = dir.join(MANIFEST);
    if !path.exists() {
        return Ok(None);
    }
    let manifest: Manifest =
        serde_json::from_slice(&fs::read(&path)?).map_err(|error| Error::from(error).context(path.display()))?;
    if manifest.format != FORMAT {
        return Err(ErrorKind::Invalid.because(format!(
            "the sandbox {} has format {}, and this release reads {FORMAT}; upgrade local-spark-mcp, or choose another \
             with runtime.sandbox (LOCAL_SPARK_SANDBOX)",
            name_of(dir),
            manifest.format
        )));
    }
    Ok(Some(manifest))
}

/// `None` if it is in use.
fn lock(dir: &Path) -> Result<Option<File>> {
    let lock = File::create(dir.join("lock"))?;
    // Listing sandboxes holds each lock for an instant.
    for _ in 0..5 {
        match lock.try_lock() {
            Ok(()) => return Ok(Some(lock)),
            Err(fs::TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(4)),
            Err(fs::TryLockError::Error(error)) => return Err(error.into()),
        }
    }
    Ok(None)
}

fn in_use(dir: &Path) -> Error {
    ErrorKind::Conflict.because(format!(
        "the sandbox {} is in use by a server or a mount; stop that first, or choose another with --sandbox",
        name_of(dir)
    ))
}

fn workspace_of(settings: &Settings) -> String {
    let workspace = &settings.workspace;
    let path = workspace.path.as_ref().map(|path| path.to_string_lossy().into_owned());
    path.or(workspace.name.clone()).or(workspace.id.clone()).unwrap_or_else(|| "local".into())
}

fn name_of(dir: &Path) -> String {
    dir.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn slug(text: &str) -> String {
    text.to_lowercase().chars().map(|c| if c.is_alphanumeric() { c } else { '-' }).take(20).collect()
}

/// Makes a folder, and any missing above it, for its owner alone.
pub fn create_private_dir(dir: &Path) -> std::io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(dir)
}

/// Replaces a file in one step, durably, and for its owner alone.
pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    let dir = path.with_file_name("");
    let mut file = tempfile::NamedTempFile::new_in(&dir)?;
    file.write_all(&serde_json::to_vec(value)?)?;
    file.as_file().sync_all()?;
    file.persist(path).map_err(|failure| failure.error)?;
    Ok(sync_dir(&dir)?)
}

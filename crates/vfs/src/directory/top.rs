//! The links at the top: `default` in the tree, and in a mount point one for each name in the tree.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Once;

use lsm_mirror::{Branch, Error, ErrorKind, Location, Mirror, Result};
use parking_lot::Mutex;

#[cfg(windows)]
use crate::windows::lock_folder;

const DEFAULT: &str = "default";

pub(crate) struct Top {
    tree: PathBuf,
    /// With its lock, which keeps a second daemon out.
    mountpoint: Option<(PathBuf, File)>,
    showing: Mutex<()>,
    warning: Once,
}

impl Top {
    pub fn claim(tree: &Path, mountpoint: Option<&Path>) -> Result<Self> {
        let claim = |path: &Path| {
            let cannot =
                |error: std::io::Error| Error::from(error).context(format_args!("cannot use {}", path.display()));
            let Some(lock) = fs::create_dir_all(path).and_then(|()| lock_folder(path)).map_err(cannot)? else {
                return Err(ErrorKind::Conflict.because(format!("{} is in use by another lsm-mount", path.display())));
            };
            // A daemon that was killed leaves its links.
            if fs::read_dir(path).map_err(cannot)?.flatten().any(|entry| home_behind(&entry.path()).is_none()) {
                return Err(ErrorKind::NotEmpty
                    .because(format!("{} holds other files; choose an empty folder", path.display())));
            }
            remove_links(path);
            Ok((path.to_owned(), lock))
        };
        let mountpoint = mountpoint.map(claim).transpose()?;
        Ok(Self { tree: tree.into(), mountpoint, showing: Mutex::default(), warning: Once::new() })
    }

    pub fn path(&self) -> &Path {
        self.mountpoint.as_ref().map_or(&self.tree, |(path, _)| path)
    }

    /// Every lakehouse gets its `Files` and `Tables`, so that programs can write there before anything is laid out.
    pub fn show(&self, mirror: &Mirror) -> Result<()> {
        let _alone = self.showing.lock();
        fs::create_dir_all(&self.tree)?;
        let mut default = None;
        for (name, branch) in mirror.branches(&Location::Top)? {
            let folder = match branch {
                Branch::Link(target) if name == DEFAULT => default.insert(target).clone(),
                _ => name,
            };
            ["Files", "Tables"]
                .into_iter()
                .try_for_each(|area| fs::create_dir_all(self.tree.join(&folder).join(area)))?;
        }
        match default {
            Some(target) => self.link_default(&target)?,
            None => drop(unlink(&self.tree.join(DEFAULT))),
        }
        let Some((mountpoint, _)) = &self.mountpoint else { return Ok(()) };
        fs::read_dir(&self.tree)?
            .try_for_each(|entry| entry.and_then(|entry| link(&entry.path(), &mountpoint.join(entry.file_name()))))?;
        Ok(())
    }

    fn link_default(&self, target: &str) -> std::io::Result<()> {
        if cfg!(unix) {
            return link(Path::new(target), &self.tree.join(DEFAULT));
        }
        // Only NTFS and ReFS have junctions. A cell finds the default lakehouse without one.
        match link(&self.tree.join(target), &self.tree.join(DEFAULT)) {
            Err(error) if self.mountpoint.is_none() => {
                self.warning.call_once(|| tracing::warn!("cannot link {DEFAULT} to {target}: {error}"));
            }
            other => other?,
        }
        Ok(())
    }
}

/// The folder in a sandbox whose files `mountpoint` shows, if it shows any.
pub(crate) fn home_of(mountpoint: &Path) -> Option<PathBuf> {
    fs::read_dir(mountpoint).ok()?.flatten().find_map(|entry| home_behind(&entry.path()))
}

pub(crate) fn remove_links(mountpoint: &Path) {
    let paths = fs::read_dir(mountpoint).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(|path| home_behind(path).is_some()).for_each(|path| drop(unlink(&path)));
}

fn home_behind(link: &Path) -> Option<PathBuf> {
    let target = fs::read_link(link).ok()?;
    let home = target
        .parent()
        .filter(|tree| tree.ends_with(super::TREE) || tree.ends_with(super::PROJECTED_TREE))?
        .parent()?;
    home.parent()?.parent()?.ends_with("sandboxes").then(|| home.into())
}

fn link(target: &Path, path: &Path) -> std::io::Result<()> {
    match fs::read_link(path) {
        Ok(present) if dunce::simplified(&present) == dunce::simplified(target) => return Ok(()),
        Ok(_) => unlink(path)?,
        Err(_) => {}
    }
    #[cfg(unix)]
    return std::os::unix::fs::symlink(target, path);
    #[cfg(windows)]
    return crate::windows::junction(target, path);
}

fn unlink(path: &Path) -> std::io::Result<()> {
    if cfg!(windows) { fs::remove_dir(path) } else { fs::remove_file(path) }
}

/// `None` if another process holds it.
#[cfg(unix)]
fn lock_folder(path: &Path) -> std::io::Result<Option<File>> {
    File::open(path).map(|folder| folder.try_lock().is_ok().then_some(folder))
}

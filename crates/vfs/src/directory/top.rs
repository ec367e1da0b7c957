//! The links at the top: `default` in the tree, and in a mount point one for each name in the tree.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use lsm_mirror::{Branch, Error, ErrorKind, Location, Mirror, Result};
use parking_lot::Mutex;

const DEFAULT: &str = "default";

pub(super) struct Top {
    tree: PathBuf,
    /// With its lock, which keeps a second daemon out.
    mountpoint: Option<(PathBuf, File)>,
    showing: Mutex<()>,
}

impl Top {
    pub fn claim(tree: &Path, mountpoint: Option<&Path>) -> Result<Self> {
        let claim = |path: &Path| {
            let cannot =
                |error: std::io::Error| Error::from(error).context(format_args!("cannot use {}", path.display()));
            let lock = fs::create_dir_all(path).and_then(|()| File::open(path)).map_err(cannot)?;
            if lock.try_lock().is_err() {
                return Err(ErrorKind::Conflict.because(format!("{} is in use by another lsm-mount", path.display())));
            }
            // A daemon that was killed leaves its links.
            if fs::read_dir(path).map_err(cannot)?.flatten().any(|entry| home_behind(&entry.path()).is_none()) {
                return Err(ErrorKind::NotEmpty
                    .because(format!("{} holds other files; choose an empty folder", path.display())));
            }
            remove_links(path);
            Ok((path.to_owned(), lock))
        };
        Ok(Self { tree: tree.into(), mountpoint: mountpoint.map(claim).transpose()?, showing: Mutex::default() })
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
            Some(target) => link(Path::new(&target), &self.tree.join(DEFAULT))?,
            None => drop(fs::remove_file(self.tree.join(DEFAULT))),
        }
        let Some((mountpoint, _)) = &self.mountpoint else { return Ok(()) };
        fs::read_dir(&self.tree)?
            .try_for_each(|entry| entry.and_then(|entry| link(&entry.path(), &mountpoint.join(entry.file_name()))))?;
        Ok(())
    }
}

/// The folder in a sandbox whose files `mountpoint` shows, if it shows any.
pub(crate) fn home_of(mountpoint: &Path) -> Option<PathBuf> {
    fs::read_dir(mountpoint).ok()?.flatten().find_map(|entry| home_behind(&entry.path()))
}

pub(crate) fn remove_links(mountpoint: &Path) {
    let paths = fs::read_dir(mountpoint).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(|path| home_behind(path).is_some()).for_each(|path| drop(fs::remove_file(path)));
}

fn home_behind(link: &Path) -> Option<PathBuf> {
    let target = fs::read_link(link).ok()?;
    let home = target.parent().filter(|tree| tree.ends_with(super::TREE))?.parent()?;
    home.parent()?.parent()?.ends_with("sandboxes").then(|| home.into())
}

fn link(target: &Path, path: &Path) -> std::io::Result<()> {
    match fs::read_link(path) {
        Ok(present) if present == target => return Ok(()),
        Ok(_) => fs::remove_file(path).or_else(|_| fs::remove_dir(path))?,
        Err(_) => {}
    }
    #[cfg(unix)]
    return std::os::unix::fs::symlink(target, path);
    #[cfg(windows)]
    return std::os::windows::fs::symlink_dir(target, path);
}

//! Real files in an ordinary folder.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use lsm_mirror::windows_names::fits_on_disk;
use lsm_mirror::{ErrorKind, Result};

use crate::intake::ledger::Real;
use crate::intake::{Disk, ancestors, outside};

pub(super) struct PlainDisk {
    tree: PathBuf,
    #[cfg(test)]
    pub looks: std::sync::atomic::AtomicUsize,
}

impl PlainDisk {
    pub fn new(tree: PathBuf) -> Self {
        Self {
            tree,
            #[cfg(test)]
            looks: Default::default(),
        }
    }

    /// Fails if this system would take `key` for another file.
    pub fn check_name(&self, key: &str) -> Result<()> {
        let why = if !fits_on_disk(key) {
            "Windows forbids that name"
        } else if ancestors(key).any(|part| is_in_other_case(&self.tree.join(part))) {
            "a name that differs only in letter case is laid out already"
        } else {
            return Ok(());
        };
        Err(ErrorKind::Invalid.because(format!("cannot lay out {key}: {why}; read it with Spark or notebookutils.fs")))
    }
}

impl Disk for PlainDisk {
    fn real(&self, key: &str) -> Result<Real> {
        #[cfg(test)]
        self.looks.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        let path = self.tree.join(key);
        if !fits_on_disk(key) || (!key.is_empty() && is_in_other_case(&path)) {
            return Ok(Real::Nothing);
        }
        Real::at(&path)
    }

    fn names(&self, key: &str) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in fs::read_dir(self.tree.join(key)).into_iter().flatten() {
            match entry?.file_name().into_string() {
                Ok(name) => names.push(name),
                Err(_) => tracing::warn!("a file in {key} is left out: its name is not UTF-8"),
            }
        }
        Ok(names)
    }

    fn open(&self, key: &str) -> Result<Option<File>> {
        match File::open(self.tree.join(key)) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
            // Its writer lets nobody read it, and will close it.
            Err(error) if cfg!(windows) => Err(lsm_mirror::Error::from(error).context(key)),
            other => other.map(Some).map_err(|error| outside(key, &error.to_string())),
        }
    }

    /// A read lease is refused exactly while someone has the file open for writing.
    #[cfg(target_os = "linux")]
    fn is_being_written(&self, key: &str) -> bool {
        use std::os::fd::AsRawFd;
        const F_SETSIG: libc::c_int = 10;

        let Ok(file) = File::open(self.tree.join(key)) else { return false };
        // SAFETY: the descriptor is open, and both commands take an integer.
        let leased = unsafe {
            // A writer that comes before the descriptor is closed raises this signal. Unlike SIGIO, it is ignored.
            libc::fcntl(file.as_raw_fd(), F_SETSIG, libc::SIGURG);
            libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_RDLCK)
        };
        leased != 0 && std::io::Error::last_os_error().kind() == std::io::ErrorKind::WouldBlock
    }

    fn remove_file(&self, key: &str) -> Result<()> {
        Ok(fs::remove_file(self.tree.join(key))?)
    }
}

/// Whether `path` leads to something whose own name is spelled in another case.
fn is_in_other_case(path: &Path) -> bool {
    let fold = |path: &Path| path.file_name().map(|name| name.to_string_lossy().to_uppercase());
    cfg!(any(windows, target_os = "macos"))
        && !path.is_symlink()
        && path.canonicalize().is_ok_and(|own| own.file_name() != path.file_name() && fold(&own) == fold(path))
}

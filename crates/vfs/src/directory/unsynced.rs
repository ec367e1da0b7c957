//! New copies, which are synced together a moment after they are laid out and not each as it is.
//!
//! A power loss in that moment can leave a copy empty, absent, or unknown to the ledger, and each would look like an
//! edit. So a file says that the moment has begun, and each copy carries a mark. If the machine has restarted since,
//! the next daemon removes every copy that is still as it was marked, and takes nothing missing for removed.
//! Only Linux has both the marks and a name for each boot. Elsewhere every copy is synced at once.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use lsm_mirror::{Result, sandbox, try_map};
use parking_lot::Mutex;

use crate::intake::ledger::{Ledger, Real};

/// A journal commits those that wait together.
const PARALLEL_SYNCS: usize = 32;

pub(super) struct Unsynced {
    tree: PathBuf,
    /// Holds the boot's id while anything is unsynced.
    sign: PathBuf,
    boot: Option<String>,
    /// `None` while there is no sign.
    keys: Mutex<Option<Vec<String>>>,
}

impl Unsynced {
    /// Clears up after a power loss, so it comes before the first look for edits.
    pub fn open(tree: &Path, ledger: &Ledger) -> Result<Self> {
        let (sign, boot) =
            (tree.with_file_name("unsynced"), fs::read_to_string("/proc/sys/kernel/random/boot_id").ok());
        let left = fs::read(&sign).ok().map(|json| serde_json::from_slice::<String>(&json).ok());
        let keys = || ledger.subtree("").into_iter().map(|(key, _)| key);
        if left.as_ref().is_some_and(|left| *left != boot) {
            remove_marked(tree)?;
            let is_gone = |key: &String| Real::at(&tree.join(key)).is_ok_and(|real| real == Real::Nothing);
            ledger.write(keys().filter(is_gone).map(|key| (key, None)).collect())?;
        }
        Ok(Self { tree: tree.into(), sign, boot, keys: left.map(|_| keys().collect()).into() })
    }

    /// Takes charge of a copy that is about to get `key`, unless it cannot be marked.
    pub fn adopt(&self, key: &str, copy: &File) -> Result<bool> {
        let Some(boot) = self.boot.as_ref().filter(|_| marks::add(copy)) else { return Ok(false) };
        let mut keys = self.keys.lock();
        if keys.is_none() {
            sandbox::write_json(&self.sign, boot)?;
        }
        keys.get_or_insert_default().push(key.to_owned());
        Ok(true)
    }

    /// Nothing may be laid out meanwhile.
    pub fn sync(&self, ledger: &Ledger) -> Result<()> {
        let mut keys = self.keys.lock();
        let Some(files) = keys.as_ref() else { return Ok(()) };
        let with_folders = files.iter().map(|key| self.tree.join(key)).flat_map(|path| [path.with_file_name(""), path]);
        let paths = Vec::from_iter(with_folders.collect::<BTreeSet<_>>());
        // Whatever else a program has put there is its own to sync.
        let is_ordinary = |path: &Path| matches!(Real::at(path), Ok(Real::Dir | Real::File(_)));
        let sync = |path: &PathBuf| match is_ordinary(path).then(|| File::open(path)) {
            Some(Ok(file)) => file.sync_all(),
            _ => Ok(()),
        };
        try_map(&paths, PARALLEL_SYNCS, |path| Ok(sync(path)?))?;
        ledger.sync()?;
        fs::remove_file(&self.sign)?;
        *keys = None;
        Ok(())
    }
}

fn remove_marked(dir: &Path) -> Result<()> {
    for entry in fs::read_dir(dir)? {
        let (kind, path) = entry.and_then(|entry| Ok((entry.file_type()?, entry.path())))?;
        if kind.is_dir() {
            remove_marked(&path)?;
        } else if kind.is_file() && File::open(&path).is_ok_and(|file| marks::holds(&file)) {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}

/// An extended attribute with the file's inode and time, so it holds neither for a copy of it nor after a write.
#[cfg(target_os = "linux")]
mod marks {
    use std::fs::File;
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::MetadataExt;

    const NAME: &std::ffi::CStr = c"user.lsm.copy";

    fn mark(file: &File) -> Option<String> {
        file.metadata().ok().map(|own| format!("{} {} {}", own.ino(), own.mtime(), own.mtime_nsec()))
    }

    pub fn add(file: &File) -> bool {
        // SAFETY: the descriptor is open, the name ends with NUL, and the value has that length.
        mark(file).is_some_and(|mark| unsafe {
            libc::fsetxattr(file.as_raw_fd(), NAME.as_ptr(), mark.as_ptr().cast(), mark.len(), 0) == 0
        })
    }

    pub fn holds(file: &File) -> bool {
        let mut found = [0_u8; 64];
        // SAFETY: the descriptor is open, the name ends with NUL, and the buffer has that length.
        let length =
            unsafe { libc::fgetxattr(file.as_raw_fd(), NAME.as_ptr(), found.as_mut_ptr().cast(), found.len()) };
        usize::try_from(length).is_ok_and(|length| mark(file).is_some_and(|mark| *mark.as_bytes() == found[..length]))
    }
}

#[cfg(not(target_os = "linux"))]
mod marks {
    pub fn add(_: &std::fs::File) -> bool {
        false
    }

    pub use add as holds;
}

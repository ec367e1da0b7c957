//! Files that are made once and shared by every process.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use data_encoding::HEXLOWER;
use sha2::{Digest, Sha256};

use crate::{Result, at};

/// Has `make` write the file `path` unless it is there. Of concurrent callers one makes it and the rest wait, and
/// nobody ever sees a part of it.
pub fn ensure(path: &Path, make: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    if path.exists() {
        return Ok(());
    }
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder).map_err(at(folder))?;
    }
    let lock_path = path.with_added_extension("lock");
    let lock = File::create(&lock_path).map_err(at(&lock_path))?;
    lock.lock().map_err(at(&lock_path))?;
    if path.exists() {
        return Ok(());
    }
    // One fixed name, so that a killed process leaves nothing behind that the next does not replace.
    let part = path.with_added_extension("part");
    let _ = fs::remove_file(&part);
    make(&part)?;
    #[cfg(unix)]
    File::open(&part).and_then(|file| file.sync_all()).map_err(at(&part))?;
    fs::rename(&part, path).map_err(at(path))?;
    // Whoever still waits on it will find the file.
    let _ = fs::remove_file(lock_path);
    Ok(())
}

/// A file name that changes when any of `inputs` does.
pub fn name(stem: &str, inputs: impl IntoIterator<Item = impl AsRef<[u8]>>, extension: &str) -> PathBuf {
    /// 64 bits tell a few dozen files apart.
    const DIGITS: usize = 16;

    let mut hash = Sha256::new();
    for input in inputs {
        hash.update(Sha256::digest(input));
    }
    format!("{stem}-{}.{extension}", &HEXLOWER.encode(&hash.finalize())[..DIGITS]).into()
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;
    use crate::Error;

    #[test]
    fn concurrent_callers_make_a_file_once_and_a_failure_leaves_none() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("jars/a.jar");
        let failed = ensure(&path, |part| {
            fs::write(part, "half").unwrap();
            Err(Error::Setting("cut off".into()))
        });
        assert!(failed.is_err() && !path.exists());

        let made = AtomicUsize::new(0);
        let make = |part: &Path| {
            made.fetch_add(1, Ordering::SeqCst);
            fs::write(part, "whole").map_err(at(part))
        };
        std::thread::scope(|threads| {
            for _ in 0..8 {
                threads.spawn(|| {
                    ensure(&path, make).unwrap();
                    assert_eq!(fs::read_to_string(&path).unwrap(), "whole");
                });
            }
        });
        assert_eq!(made.into_inner(), 1);
    }
}

//! Where programs may have left tombstones. ProjFS does not list them, and each would hide its name for good.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{Seek, SeekFrom, Write};
use std::path::Path;

use lsm_mirror::Result;
use parking_lot::Mutex;

/// Kept in a file too, a key to a line, so that it outlives a daemon that is killed.
pub(super) struct Graves(Mutex<(HashSet<String>, File)>);

impl Graves {
    pub fn open(path: &Path) -> Result<Self> {
        let keys = fs::read_to_string(path).unwrap_or_default().lines().map(str::to_owned).collect();
        let mut file = File::options().write(true).create(true).truncate(false).open(path)?;
        file.seek(SeekFrom::End(0))?;
        Ok(Self(Mutex::new((keys, file))))
    }

    pub fn add(&self, key: &str) {
        let (keys, file) = &mut *self.0.lock();
        if keys.insert(key.to_owned()) {
            let _ = file.write_all(format!("{key}\n").as_bytes());
        }
    }

    pub fn clear(&self, clear_one: impl Fn(&str)) {
        // Without the lock, since `clear_one` may cause a callback.
        let taken = std::mem::take(&mut self.0.lock().0);
        taken.iter().for_each(|key| clear_one(key));
        let (keys, file) = &mut *self.0.lock();
        if !taken.is_empty() && keys.is_empty() {
            let _ = file.set_len(0).and_then(|()| file.rewind());
        }
    }
}

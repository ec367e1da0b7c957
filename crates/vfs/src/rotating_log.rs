//! A log file that stays within a size.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// A longer log is set aside, in place of the one before.
const MAX_BYTES: u64 = 8 << 20;

pub struct RotatingLog {
    path: PathBuf,
    file: File,
    max_bytes: u64,
}

impl RotatingLog {
    pub fn open(path: &Path) -> io::Result<Self> {
        Self::with_limit(path.to_owned(), MAX_BYTES)
    }

    /// Where the earlier part of the log at `path` is.
    pub fn older(path: &Path) -> PathBuf {
        path.with_extension("old.log")
    }

    fn with_limit(path: PathBuf, max_bytes: u64) -> io::Result<Self> {
        Ok(Self { file: File::options().create(true).append(true).open(&path)?, path, max_bytes })
    }
}

impl Write for RotatingLog {
    fn write(&mut self, message: &[u8]) -> io::Result<usize> {
        // If a reader on Windows holds the file, it grows until the next message.
        if self.file.metadata().is_ok_and(|metadata| metadata.len() > self.max_bytes)
            && fs::rename(&self.path, Self::older(&self.path)).is_ok()
        {
            *self = Self::with_limit(self.path.clone(), self.max_bytes)?;
        }
        self.file.write(message)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_running_log_keeps_only_its_last_two_parts() {
        let folder = tempfile::tempdir().unwrap();
        let mut log = RotatingLog::with_limit(folder.path().join("daemon.log"), 3).unwrap();
        for message in ["a\n", "b\n", "c\n", "d\n", "e\n"] {
            log.write_all(message.as_bytes()).unwrap();
        }
        let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
        assert_eq!([read("daemon.old.log"), read("daemon.log")], ["c\nd\n", "e\n"]);
    }
}

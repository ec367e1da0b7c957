//! The daemon's log, which gives the reasons that an error number cannot.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use lsm_mirror::Result;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::layer;
use tracing_subscriber::prelude::*;

/// A longer log is set aside, in place of the one before.
const MAX_BYTES: u64 = 8 << 20;

pub(super) fn start(file: &Path, also_stderr: bool) -> Result<()> {
    let file = Mutex::new(Rotating::open(file.to_owned(), MAX_BYTES)?);
    // Only our own messages: we know that those hold no token.
    let ours = Targets::new().with_target("lsm_", Level::INFO);
    let stderr = also_stderr.then(|| layer().with_ansi(false).with_target(false).with_writer(std::io::stderr));
    let _ = tracing_subscriber::registry()
        .with(ours)
        .with(layer().with_ansi(false).with_target(false).with_writer(file))
        .with(stderr)
        .try_init();
    std::panic::set_hook(Box::new(|panic| tracing::error!("a bug in lsm-mount: {panic}")));
    Ok(())
}

struct Rotating {
    path: PathBuf,
    file: File,
    max_bytes: u64,
}

impl Rotating {
    fn open(path: PathBuf, max_bytes: u64) -> io::Result<Self> {
        Ok(Self { file: File::options().create(true).append(true).open(&path)?, path, max_bytes })
    }
}

impl Write for Rotating {
    fn write(&mut self, message: &[u8]) -> io::Result<usize> {
        // If a reader on Windows holds the file, it grows until the next message.
        if self.file.metadata().is_ok_and(|metadata| metadata.len() > self.max_bytes)
            && fs::rename(&self.path, self.path.with_extension("old.log")).is_ok()
        {
            *self = Self::open(self.path.clone(), self.max_bytes)?;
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
        let mut log = Rotating::open(folder.path().join("daemon.log"), 3).unwrap();
        for message in ["a\n", "b\n", "c\n", "d\n", "e\n"] {
            log.write_all(message.as_bytes()).unwrap();
        }
        let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
        assert_eq!([read("daemon.old.log"), read("daemon.log")], ["c\nd\n", "e\n"]);
    }
}

//! The bytes of local files. A blob is named by a number, so no name that a user chose reaches the local disk.

use std::fs::{self, File, OpenOptions};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::SystemTime;

use parking_lot::Mutex;

use super::index::Index;
use crate::positioned::{read_exact_at, write_all_at};
use crate::{Result, tasks};

static LAST_ID: AtomicU64 = AtomicU64::new(0);

/// A number greater than any given before, in this process or an earlier one.
pub(crate) fn next_id() -> u64 {
    note_id(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64);
    LAST_ID.fetch_add(1, Ordering::Relaxed) + 1
}

pub(super) fn note_id(id: u64) {
    LAST_ID.fetch_max(id, Ordering::Relaxed);
}

pub(crate) struct Blobs {
    overlay_dir: PathBuf,
    /// Blobs that the index as it is on disk may still name. `None` while nobody is removing any.
    graveyard: Mutex<Option<Vec<PathBuf>>>,
}

impl Blobs {
    pub(super) fn new(overlay_dir: &Path) -> Arc<Self> {
        Arc::new(Self { overlay_dir: overlay_dir.into(), graveyard: Mutex::default() })
    }

    pub(super) fn dir(&self) -> PathBuf {
        self.overlay_dir.join("blobs")
    }

    pub fn create(self: &Arc<Self>) -> Result<Arc<Blob>> {
        let blob = self.blob(next_id(), false);
        File::create_new(blob.path())?;
        Ok(blob)
    }

    pub(super) fn blob(self: &Arc<Self>, id: u64, stored: bool) -> Arc<Blob> {
        Arc::new(Blob { id, home: self.clone(), indexed: stored.into(), durable: stored.into() })
    }

    /// Removes a blob once a power loss can no longer bring back its name.
    fn bury(self: &Arc<Self>, blob: PathBuf) {
        let mut graveyard = self.graveyard.lock();
        if graveyard.is_none() {
            let blobs = self.clone();
            tasks::spawn(move || blobs.empty_graveyard());
        }
        graveyard.get_or_insert_default().push(blob);
    }

    pub(super) fn empty_graveyard(&self) {
        loop {
            let mut graveyard = self.graveyard.lock();
            let Some(dead) = graveyard.take().filter(|dead| !dead.is_empty()) else { return };
            *graveyard = Some(Vec::new());
            drop(graveyard);
            // What is left behind after a failure goes when the overlay is next opened.
            if Index::sync(&self.overlay_dir).is_ok() {
                dead.iter().for_each(|blob| drop(fs::remove_file(blob)));
            }
        }
    }
}

/// It is opened for each call: a mount without `open` calls never learns when a descriptor could be closed.
pub(crate) struct Blob {
    pub id: u64,
    home: Arc<Blobs>,
    indexed: AtomicBool,
    durable: AtomicBool,
}

impl Blob {
    pub fn path(&self) -> PathBuf {
        self.home.dir().join(self.id.to_string())
    }

    fn open_to_write(&self) -> Result<File> {
        Ok(OpenOptions::new().write(true).open(self.path())?)
    }

    /// Up to `length` bytes; fewer only at the end.
    pub fn read(&self, offset: u64, length: usize) -> Result<Vec<u8>> {
        let file = File::open(self.path())?;
        loop {
            let mut bytes = vec![0; file.metadata()?.len().saturating_sub(offset).min(length as u64) as usize];
            match read_exact_at(&file, &mut bytes, offset) {
                // It was truncated meanwhile.
                Err(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => {}
                outcome => return Ok(outcome.map(|()| bytes)?),
            }
        }
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        Ok(write_all_at(&self.open_to_write()?, bytes, offset)?)
    }

    pub fn set_len(&self, size: u64) -> Result<()> {
        Ok(self.open_to_write()?.set_len(size)?)
    }

    /// A blob's own time is its file's, so that a write need not touch the index.
    pub fn set_modified(&self, modified: SystemTime) -> Result<()> {
        Ok(self.open_to_write()?.set_modified(modified)?)
    }

    pub fn sync(&self) -> Result<()> {
        self.open_to_write()?.sync_all()?;
        if !self.is_durable() {
            sync_dir(&self.home.dir())?;
            self.durable.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    pub fn is_durable(&self) -> bool {
        self.durable.load(Ordering::Relaxed)
    }

    pub(super) fn set_indexed(&self, indexed: bool) {
        self.indexed.store(indexed, Ordering::Relaxed);
    }
}

impl Drop for Blob {
    fn drop(&mut self) {
        match (*self.indexed.get_mut(), *self.durable.get_mut()) {
            (true, _) => {}
            (false, true) => self.home.bury(self.path()),
            (false, false) => drop(fs::remove_file(self.path())),
        }
    }
}

/// Makes the names in a folder survive a power loss. Windows has no such call, and needs none.
pub fn sync_dir(dir: &Path) -> std::io::Result<()> {
    if cfg!(unix) { File::open(dir)?.sync_all() } else { Ok(()) }
}

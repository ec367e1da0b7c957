//! The hidden names under which files go up. Each is noted on disk while it may exist, so that none outlasts a crash.

use std::fs;
use std::path::{Path, PathBuf};

use crate::cache::disk::Key;
use crate::store::UPLOAD_PREFIX;
use crate::{LakePath, Result};

const NOTES: &str = "uploading";

pub(super) struct Temporaries {
    /// A note has the hidden name, and holds its folder. So even a torn one cannot name anything else.
    notes: PathBuf,
    /// Tells our names from those of other sandboxes.
    signature: String,
}

impl Temporaries {
    pub fn open(sandbox_dir: &Path) -> Result<Self> {
        let notes = sandbox_dir.join(NOTES);
        fs::create_dir_all(&notes)?;
        Ok(Self { notes, signature: Key::of(&[&sandbox_dir.to_string_lossy()]).to_string()[..8].to_owned() })
    }

    pub fn note(&self, dir: &LakePath, id: u64) -> Result<LakePath> {
        let name = format!("{UPLOAD_PREFIX}{}-{id}", self.signature);
        fs::write(self.notes.join(&name), dir.as_str())?;
        Ok(dir.child(&name))
    }

    /// A note that stays costs one request at the next start.
    pub fn forget(&self, temporary: &LakePath) {
        let _ = fs::remove_file(self.notes.join(temporary.name()));
    }

    pub fn noted(&self) -> Vec<LakePath> {
        let read = |note: fs::DirEntry| {
            let name = note.file_name().into_string().ok().filter(|name| name.starts_with(UPLOAD_PREFIX))?;
            let dir = fs::read_to_string(note.path()).ok().filter(|dir| dir.contains('/'))?;
            Some(LakePath::from_stored(&dir).child(&name))
        };
        fs::read_dir(&self.notes).into_iter().flatten().flatten().filter_map(read).collect()
    }
}

//! The overlay on disk: a SQLite database of slots and files, each as JSON.
//!
//! This is a stored format. A change to it, or to a type that it holds, needs a new `sandbox::FORMAT` and a migration.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rusqlite::{Connection, OpenFlags, OptionalExtension, params};
use serde::{Deserialize, Serialize};

use super::blob::{Blobs, note_id, sync_dir};
use super::tree::Slot;
use crate::file::{Content, File, FileState};
use crate::node::Stamps;
use crate::store::Version;
use crate::{ErrorKind, LakePath, Result};

const DATABASE: &str = "index.db";
/// Removing a file writes to the index, so some room is held back for the day the disk is full.
const RESERVE_BYTES: usize = 1 << 20;

/// Rows are small and each change writes whole pages, so pages are small too. A checkpoint waits for the disk, so
/// there is one only every 16 MiB.
const SCHEMA: &str = "
    PRAGMA page_size = 1024;
    PRAGMA wal_autocheckpoint = 16384;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS slots (path TEXT PRIMARY KEY, json TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS files (id INTEGER PRIMARY KEY, json TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS notes (name TEXT PRIMARY KEY, json TEXT NOT NULL);
";

#[derive(Serialize, Deserialize)]
struct FileRow {
    content: ContentRow,
    stamps: Stamps,
    sealed: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum ContentRow {
    Blob(u64),
    Remote(Version),
}

/// A row to write, or with `None` to delete.
pub(super) enum Row<'a> {
    Slot(&'a LakePath, Option<&'a Slot>),
    File(u64, Option<&'a FileState>),
    Note(&'a str, Option<&'a str>),
}

pub(super) struct Index {
    connection: Connection,
    reserve: PathBuf,
    has_reserve: bool,
}

impl Index {
    pub fn open(dir: &Path) -> Result<Self> {
        let connection = Connection::open(dir.join(DATABASE))?;
        connection.execute_batch(SCHEMA)?;
        sync_dir(dir)?;
        let reserve = dir.join("reserve");
        Ok(Self { connection, has_reserve: reserve.exists(), reserve })
    }

    /// For an overlay that another process may be changing.
    pub fn open_to_read(dir: &Path) -> Result<Self> {
        let connection = Connection::open_with_flags(dir.join(DATABASE), OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        Ok(Self { connection, reserve: PathBuf::new(), has_reserve: true })
    }

    pub fn exists(dir: &Path) -> bool {
        dir.join(DATABASE).exists()
    }

    /// Makes every commit so far survive a power loss. SQLite itself syncs its log only at checkpoints.
    pub fn sync(dir: &Path) -> Result<()> {
        Ok(fs::OpenOptions::new().write(true).open(dir.join(format!("{DATABASE}-wal")))?.sync_data()?)
    }

    pub fn load(&mut self, blobs: &Arc<Blobs>) -> Result<Vec<(LakePath, Slot)>> {
        let reading = self.connection.transaction()?;
        let mut files = HashMap::new();
        let mut query = reading.prepare("SELECT id, json FROM files")?;
        for row in query.query_map([], |row| Ok((row.get::<_, i64>(0)? as u64, row.get::<_, String>(1)?)))? {
            let (id, json) = row?;
            note_id(id);
            files.extend(load_file(serde_json::from_str(&json)?, blobs)?.map(|state| (id, File::with_id(id, state))));
        }
        let mut slots = Vec::new();
        let mut query = reading.prepare("SELECT path, json FROM slots ORDER BY path")?;
        for row in query.query_map([], |row| Ok((row.get::<_, String>(0)?, row.get::<_, String>(1)?)))? {
            let (path, json) = row?;
            let slot = serde_json::from_str::<Slot<u64>>(&json)?.map_file(|id| files.get(&id).cloned());
            slots.extend(slot.map(|slot| (LakePath::from_stored(&path), slot)));
        }
        Ok(slots)
    }

    pub fn note(&self, name: &str) -> Result<Option<String>> {
        Ok(self.connection.query_row("SELECT json FROM notes WHERE name = ?", [name], |row| row.get(0)).optional()?)
    }

    /// Writes all rows or none.
    pub fn write(&mut self, rows: &[Row]) -> Result<()> {
        let frees_space = rows.iter().any(|row| matches!(row, Row::File(_, None)));
        match self.try_write(rows) {
            Err(error) if error.kind == ErrorKind::NoSpace && frees_space && self.has_reserve => {
                fs::remove_file(&self.reserve)?;
                self.has_reserve = false;
                self.try_write(rows)
            }
            Ok(()) if !self.has_reserve && !frees_space => {
                let is_roomy = fs4::available_space(self.reserve.with_file_name(""))
                    .is_ok_and(|free| free > 2 * RESERVE_BYTES as u64);
                self.has_reserve = is_roomy && fs::write(&self.reserve, vec![1; RESERVE_BYTES]).is_ok();
                Ok(())
            }
            outcome => outcome,
        }
    }

    fn try_write(&mut self, rows: &[Row]) -> Result<()> {
        let writing = self.connection.transaction()?;
        for row in rows {
            let (table, column, key, json): (_, _, rusqlite::types::Value, _) = match row {
                Row::Slot(path, slot) => {
                    let slot = slot.and_then(|slot| slot.clone().map_file(|file| Some(file.id)));
                    ("slots", "path", path.as_str().to_owned().into(), slot.map(|slot| serde_json::to_string(&slot)))
                }
                Row::File(id, state) => {
                    ("files", "id", (*id as i64).into(), state.map(|state| serde_json::to_string(&file_row(state))))
                }
                Row::Note(name, json) => ("notes", "name", (*name).to_owned().into(), json.map(|json| Ok(json.into()))),
            };
            match json.transpose()? {
                Some(json) => {
                    writing.prepare_cached(&format!("REPLACE INTO {table} VALUES (?, ?)"))?.execute(params![key, json])
                }
                None => writing.prepare_cached(&format!("DELETE FROM {table} WHERE {column} = ?"))?.execute([key]),
            }?;
        }
        Ok(writing.commit()?)
    }
}

fn file_row(state: &FileState) -> FileRow {
    let content = match &state.content {
        Content::Local(blob) => ContentRow::Blob(blob.id),
        Content::Remote(version) => ContentRow::Remote(version.clone()),
    };
    FileRow { content, stamps: state.stamps, sealed: state.sealed }
}

/// `None` for a file whose blob a power loss took before anyone synced it.
fn load_file(row: FileRow, blobs: &Arc<Blobs>) -> Result<Option<FileState>> {
    let FileRow { content, mut stamps, sealed } = row;
    let (size, content) = match content {
        ContentRow::Remote(version) => (version.entry.size, Content::Remote(version)),
        ContentRow::Blob(id) => {
            note_id(id);
            let blob = blobs.blob(id, true);
            let metadata = match fs::metadata(blob.path()) {
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
                other => other?,
            };
            stamps.set_modified(metadata.modified()?);
            (metadata.len(), Content::Local(blob))
        }
    };
    Ok(Some(FileState { content, size, stamps, sealed }))
}

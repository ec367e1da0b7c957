//! What was laid out, kept in memory and written through to SQLite. Its format is the sandbox's.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::path::Path;
use std::time::SystemTime;

use lsm_mirror::{Result, Tag};
use parking_lot::{Mutex, RwLock};
use rusqlite::Connection;
use serde::{Deserialize, Serialize};

/// Commits are synced: after a power loss, a ledger that lags would show a removal that nobody made.
const SCHEMA: &str = "
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    CREATE TABLE IF NOT EXISTS laid (key TEXT PRIMARY KEY, json TEXT NOT NULL);
";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Laid {
    /// A whole folder also gets what is added to it later.
    Dir { whole: bool },
    /// With no stamp it is not on disk: a program was about to write over it, so it was not fetched.
    File { stamp: Option<Stamp>, tag: Tag },
}

/// Changes whenever a real file does.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub size: u64,
    inode: u64,
    /// In nanoseconds since 1970.
    modified: i64,
    /// Programs can put the other time back, but not this one.
    changed: i64,
}

impl Stamp {
    #[cfg_attr(unix, expect(unused_variables, reason = "there the metadata has it all"))]
    fn of(path: &Path, metadata: &Metadata) -> std::io::Result<Self> {
        let modified = metadata.modified().map_or(0, nanoseconds);
        #[cfg(unix)]
        let (inode, changed) = {
            use std::os::unix::fs::MetadataExt;
            (metadata.ino(), metadata.ctime() * 1_000_000_000 + metadata.ctime_nsec())
        };
        #[cfg(windows)]
        let (inode, changed) = crate::windows::identity(path)?;
        Ok(Self { size: metadata.len(), inode, modified, changed })
    }

    /// What stays the same when a placeholder gets its bytes or other times.
    #[cfg(any(windows, test))]
    pub fn of_placeholder(self) -> Self {
        Self { modified: 0, changed: 0, ..self }
    }

    #[cfg(test)]
    pub fn made_up(size: u64, inode: u64, changed: i64) -> Self {
        Self { size, inode, modified: changed, changed }
    }

    /// Some filesystems keep only whole seconds.
    pub fn is_dated(&self, modified: SystemTime) -> bool {
        self.modified == nanoseconds(modified) || self.modified == nanoseconds(modified) / 1_000_000_000 * 1_000_000_000
    }

    /// Waits until another write would give another stamp. File times move in ticks of up to 16 ms.
    pub fn wait_out_tick(&self) {
        const TICK: i64 = 16_000_000;
        let left = self.changed.saturating_add(TICK) - nanoseconds(SystemTime::now());
        std::thread::sleep(std::time::Duration::from_nanos(left.clamp(0, TICK) as u64));
    }
}

fn nanoseconds(time: SystemTime) -> i64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos() as i64
}

/// What is really at a path. A link is never followed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Real {
    Nothing,
    Dir,
    File(Stamp),
    /// A link, a pipe or the like, which a lakehouse cannot hold.
    Special,
}

impl Real {
    pub fn at(path: &Path) -> Result<Self> {
        let found = fs::symlink_metadata(path).and_then(|metadata| match metadata.file_type() {
            kind if kind.is_dir() => Ok(Self::Dir),
            kind if kind.is_file() => Stamp::of(path, &metadata).map(Self::File),
            _ => Ok(Self::Special),
        });
        match found {
            Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(Self::Nothing),
            other => other.map_err(|error| lsm_mirror::Error::from(error).context(path.display())),
        }
    }

    /// Whether it is as the ledger has it.
    pub fn is(self, laid: Option<&Laid>) -> bool {
        match (self, laid) {
            (Self::Nothing, None | Some(Laid::File { stamp: None, .. })) | (Self::Dir, Some(Laid::Dir { .. })) => true,
            (Self::File(real), Some(Laid::File { stamp, .. })) => *stamp == Some(real),
            _ => false,
        }
    }
}

/// A key with its new entry, or with `None` to forget it.
pub(crate) type Row = (String, Option<Laid>);

pub(crate) struct Ledger {
    entries: RwLock<BTreeMap<String, Laid>>,
    database: Mutex<Connection>,
}

impl Ledger {
    pub fn open(file: &Path) -> Result<Self> {
        let database = Connection::open(file)?;
        database.execute_batch(SCHEMA)?;
        let mut entries = BTreeMap::new();
        let mut query = database.prepare("SELECT key, json FROM laid")?;
        for row in query.query_map([], |row| Ok((row.get::<_, String>(0)?, row.get::<_, String>(1)?)))? {
            let (key, json) = row?;
            entries.insert(key, serde_json::from_str(&json)?);
        }
        drop(query);
        Ok(Self { entries: entries.into(), database: database.into() })
    }

    pub fn is_empty(&self) -> bool {
        self.entries.read().is_empty()
    }

    pub fn len(&self) -> usize {
        self.entries.read().len()
    }

    pub fn get(&self, key: &str) -> Option<Laid> {
        self.entries.read().get(key).cloned()
    }

    /// The entry at `key` and all below it, each folder before what it holds.
    pub fn subtree(&self, key: &str) -> Vec<(String, Laid)> {
        let (entries, prefix) = (self.entries.read(), prefix_of(key));
        let below = entries.range(prefix.clone()..).take_while(|(other, _)| other.starts_with(&prefix));
        entries.get_key_value(key).into_iter().chain(below).map(|(key, laid)| (key.clone(), laid.clone())).collect()
    }

    /// The keys directly in a folder.
    pub fn children(&self, key: &str) -> Vec<String> {
        self.beginning_with(&prefix_of(key))
    }

    /// The keys that are `prefix` and the rest of one name.
    pub fn beginning_with(&self, prefix: &str) -> Vec<String> {
        let entries = self.entries.read();
        let (mut keys, mut from) = (Vec::new(), prefix.to_owned());
        while let Some((next, _)) = entries.range(from..).next().filter(|(next, _)| next.starts_with(prefix)) {
            from = match next[prefix.len()..].split_once('/') {
                // `0` follows `/`, so this skips all that is in that child.
                Some((child, _)) => format!("{prefix}{child}0"),
                None => {
                    keys.push(next.clone());
                    format!("{next}\0")
                }
            };
        }
        keys
    }

    /// How the keys in `dir` whose names begin with `start`, in any letter case, spell that much of themselves.
    #[cfg(any(windows, test))]
    pub fn in_any_case(&self, dir: &str, start: &str) -> Vec<String> {
        let entries = self.entries.read();
        let letter_after = |stem: &str, least: char| {
            entries.range(format!("{stem}{least}")..).next()?.0.strip_prefix(stem)?.chars().next()
        };
        start.chars().fold(vec![prefix_of(dir)], |stems, wanted| {
            let mut longer = Vec::new();
            for stem in &stems {
                let next = |letter: &char| letter_after(stem, (*letter..=char::MAX).nth(1)?);
                let letters = std::iter::successors(letter_after(stem, '\0'), next);
                let alike = letters.filter(|letter| letter.to_uppercase().eq(wanted.to_uppercase()));
                longer.extend(alike.map(|letter| format!("{stem}{letter}")));
            }
            longer
        })
    }

    /// Writes all rows or none.
    pub fn write(&self, rows: Vec<Row>) -> Result<()> {
        self.commit(rows, "FULL")
    }

    /// As [`write`](Self::write), but a power loss may undo it until the next [`sync`](Self::sync).
    pub fn write_unsynced(&self, rows: Vec<Row>) -> Result<()> {
        self.commit(rows, "NORMAL")
    }

    pub fn sync(&self) -> Result<()> {
        Ok(self.database.lock().query_row("PRAGMA wal_checkpoint(FULL)", [], |_| Ok(()))?)
    }

    fn commit(&self, mut rows: Vec<Row>, synchronous: &str) -> Result<()> {
        rows.retain(|(key, laid)| self.get(key) != *laid);
        if rows.is_empty() {
            return Ok(());
        }
        let mut database = self.database.lock();
        database.pragma_update(None, "synchronous", synchronous)?;
        let writing = database.transaction()?;
        for (key, laid) in &rows {
            match laid {
                Some(laid) => writing.execute("REPLACE INTO laid VALUES (?, ?)", [key, &serde_json::to_string(laid)?]),
                None => writing.execute("DELETE FROM laid WHERE key = ?", [key]),
            }?;
        }
        writing.commit()?;
        let mut entries = self.entries.write();
        for (key, laid) in rows {
            match laid {
                Some(laid) => entries.insert(key, laid),
                None => entries.remove(&key),
            };
        }
        Ok(())
    }
}

fn prefix_of(key: &str) -> String {
    if key.is_empty() { String::new() } else { format!("{key}/") }
}

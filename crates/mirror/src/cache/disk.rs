//! Checksummed records on disk, within a size limit, shared by any number of processes.
//!
//! A record is one file, put in place by a rename: its bytes, a CRC for each page of them, a label, and the lengths
//! of the bytes and the label. So it needs no index and no lock, and a crash leaves nothing to repair.

use std::fs::{self, File};
use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};

use crate::positioned::read_exact_at;

/// The folder's name is the format's version. Another release's folder is left alone.
const FORMAT: &str = "v1";
/// A small read verifies only the pages that it touches.
const PAGE: usize = 32 << 10;
const FOOTER: usize = 8;
/// What the smallest file takes on disk.
const DISK_BLOCK: u64 = 4096;
/// Use is recorded in the modification time, at most this often.
const TOUCH_AFTER: Duration = Duration::from_secs(1);
/// Left free for everything else, such as the user's edits; a twentieth of a small disk.
const KEEP_FREE: u64 = 2 << 30;

/// Names a series of records, such as the blocks of one version of a file.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Key(u128);

impl Key {
    pub fn of(parts: &[&str]) -> Self {
        let digest =
            parts.iter().fold(Sha256::new(), |hash, part| hash.chain_update(part).chain_update([0])).finalize();
        Self(digest[..16].iter().fold(0, |key, &byte| key << 8 | u128::from(byte)))
    }
}

impl std::fmt::Display for Key {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{:032x}", self.0)
    }
}

pub(crate) struct Record {
    pub file: PathBuf,
    pub disk_bytes: u64,
    used: SystemTime,
}

pub(crate) struct Disk {
    dir: PathBuf,
    limit: u64,
    /// Bytes that may be written before the next sweep.
    allowance: AtomicU64,
}

impl Disk {
    pub fn open(cache_dir: &Path, limit: u64) -> std::io::Result<Arc<Self>> {
        let dir = cache_dir.join(FORMAT);
        crate::sandbox::create_private_dir(&dir)?;
        // Sweeping a full cache takes a tenth of a second, which the first reads should not wait for.
        let disk = Arc::new(Self { dir, limit, allowance: (limit / 200).into() });
        let sweeping = disk.clone();
        crate::tasks::spawn(move || drop(sweeping.lock().map(|_alone| sweeping.sweep(0))));
        Ok(disk)
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn limit(&self) -> u64 {
        self.limit
    }

    fn file(&self, key: Key, index: u64) -> PathBuf {
        self.dir.join(format!("{:02x}/{key}.{index}", (key.0 as u8).wrapping_add(index as u8)))
    }

    pub fn has(&self, key: Key, index: u64) -> bool {
        self.file(key, index).exists()
    }

    /// `range` of a record of `length` bytes. A damaged record is removed and counts as missing.
    pub fn read(&self, key: Key, index: u64, length: usize, range: Range<usize>) -> Option<Vec<u8>> {
        let path = self.file(key, index);
        let file = File::open(&path).ok()?;
        let pages = range.start / PAGE..range.end.div_ceil(PAGE);
        let start = pages.start * PAGE;
        let mut bytes = vec![0; (pages.end * PAGE).min(length) - start];
        let mut sums = vec![0; pages.len() * 4];
        let intact = read_exact_at(&file, &mut bytes, start as u64).is_ok()
            && read_exact_at(&file, &mut sums, (length + pages.start * 4) as u64).is_ok()
            && checksums(key, index, pages.start, &bytes) == sums;
        if !intact {
            tracing::warn!("dropping the damaged cache record {}", path.display());
            let _ = fs::remove_file(path);
            return None;
        }
        let used = file.metadata().and_then(|metadata| metadata.modified());
        if used.is_ok_and(|used| used.elapsed().is_ok_and(|idle| idle > TOUCH_AFTER)) {
            // A failure only makes it an earlier candidate for eviction.
            let _ = file.set_modified(SystemTime::now());
        }
        bytes.truncate(range.end - start);
        bytes.drain(..range.start - start);
        Some(bytes)
    }

    pub fn read_json<T: serde::de::DeserializeOwned>(&self, key: Key) -> Option<T> {
        let (length, _) = trailer(&self.file(key, 0))?;
        serde_json::from_slice(&self.read(key, 0, length, 0..length)?).ok()
    }

    /// Keeps something other than a file's bytes. Such records have no label.
    pub fn write_json(&self, key: Key, value: &impl serde::Serialize) {
        if let Ok(json) = serde_json::to_vec(value) {
            self.write(key, 0, &json, "");
        }
    }

    /// Keeps a record if there is room. `label` says which path it belongs to.
    pub fn write(&self, key: Key, index: u64, bytes: &[u8], label: &str) {
        let cost = (bytes.len() as u64 + 1).next_multiple_of(DISK_BLOCK);
        if !self.spend(cost) && !self.make_room(cost) {
            return;
        }
        let mut tail = checksums(key, index, 0, bytes);
        tail.extend(label.as_bytes());
        tail.extend([bytes.len() as u32, label.len() as u32].map(u32::to_le_bytes).as_flattened());

        let path = self.file(key, index);
        let shard = path.parent().unwrap_or(&self.dir);
        let write = || {
            let create = || tempfile::NamedTempFile::new_in(shard);
            let mut file = create().or_else(|_| crate::sandbox::create_private_dir(shard).and_then(|()| create()))?;
            file.write_all(bytes)?;
            file.write_all(&tail)?;
            file.persist(&path).map_err(|failure| failure.error)
        };
        if let Err(error) = write() {
            tracing::warn!("cannot cache {label}: {error}");
            self.allowance.store(0, Ordering::Relaxed);
        }
    }

    fn spend(&self, cost: u64) -> bool {
        self.allowance.try_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(cost)).is_ok()
    }

    fn make_room(&self, cost: u64) -> bool {
        self.lock().is_ok_and(|_alone| self.spend(cost) || self.sweep(cost))
    }

    fn lock(&self) -> std::io::Result<File> {
        // Someone may have deleted the cache.
        crate::sandbox::create_private_dir(&self.dir)?;
        File::create(self.dir.join("lock")).and_then(|lock| lock.lock().map(|()| lock))
    }

    /// Evicts the least recently used records until a tenth of the room is free, and allows this process half of
    /// that. So the limit holds for two daemons at once, and each further one can exceed it by a twentieth.
    fn sweep(&self, cost: u64) -> bool {
        let mut records = self.records();
        let mut used: u64 = records.iter().map(|record| record.disk_bytes).sum();
        let room = fs4::statvfs(&self.dir).map_or(self.limit, |disk| {
            self.limit.min((used + disk.available_space()).saturating_sub(KEEP_FREE.min(disk.total_space() / 20)))
        });
        let allowance = (room / 20).max(cost);
        if cost > room && used <= room {
            return false;
        }
        records.sort_unstable_by_key(|record| std::cmp::Reverse(record.used));
        while used > room.saturating_sub(2 * allowance)
            && let Some(oldest) = records.pop()
        {
            let _ = fs::remove_file(oldest.file);
            used -= oldest.disk_bytes;
        }
        self.allowance.store(allowance - cost, Ordering::Relaxed);
        cost <= room
    }

    /// Every record, and any temporary file that a crash left.
    pub fn records(&self) -> Vec<Record> {
        let children = |dir: PathBuf| fs::read_dir(dir).into_iter().flatten().flatten();
        let files = children(self.dir.clone()).flat_map(|shard| children(shard.path()));
        files
            .filter_map(|entry| {
                let metadata = entry.metadata().ok()?;
                let disk_bytes = metadata.len().next_multiple_of(DISK_BLOCK);
                Some(Record { file: entry.path(), disk_bytes, used: metadata.modified().ok()? })
            })
            .collect()
    }
}

/// The length of a record's bytes, and its label.
pub(crate) fn trailer(path: &Path) -> Option<(usize, String)> {
    let file = File::open(path).ok()?;
    let end = file.metadata().ok()?.len().checked_sub(FOOTER as u64)?;
    let mut footer = [[0; 4]; 2];
    read_exact_at(&file, footer.as_flattened_mut(), end).ok()?;
    let [length, label_length] = footer.map(|field| u32::from_le_bytes(field) as usize);
    if (length + length.div_ceil(PAGE) * 4 + label_length) as u64 != end {
        return None;
    }
    let mut label = vec![0; label_length];
    read_exact_at(&file, &mut label, end - label_length as u64).ok()?;
    Some((length, String::from_utf8(label).ok()?))
}

/// Each page's sum starts from its place, so that a sound page in the wrong place fails too.
fn checksums(key: Key, index: u64, first_page: usize, bytes: &[u8]) -> Vec<u8> {
    let sum = |(page, bytes): (usize, &[u8])| {
        let mut crc = crc32fast::Hasher::new_with_initial(key.0 as u32 ^ (index as u32).rotate_left(16) ^ page as u32);
        crc.update(bytes);
        crc.finalize().to_le_bytes()
    };
    (first_page..).zip(bytes.chunks(PAGE)).flat_map(sum).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flipped_bit_fails_only_reads_of_its_page_and_drops_the_record() {
        let dir = tempfile::tempdir().unwrap();
        let (disk, key) = (Disk::open(dir.path(), 1 << 20).unwrap(), Key::of(&["a"]));
        let bytes: Vec<u8> = (0..100_000u32).map(|n| (n % 251) as u8).collect();
        disk.write(key, 3, &bytes, "label");
        assert_eq!(trailer(&disk.file(key, 3)), Some((bytes.len(), "label".into())));

        let mut stored = fs::read(disk.file(key, 3)).unwrap();
        stored[99_000] ^= 1;
        fs::write(disk.file(key, 3), stored).unwrap();
        assert_eq!(disk.read(key, 3, bytes.len(), 40_000..70_000).unwrap(), bytes[40_000..70_000]);
        assert_eq!(disk.read(key, 3, bytes.len(), 98_900..99_100), None);
        assert!(!disk.has(key, 3));
    }
}

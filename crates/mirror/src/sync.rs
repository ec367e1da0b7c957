//! Filling, measuring and emptying the cache.

use std::collections::{BTreeMap, HashSet};

use crate::cache::disk::{self, Record};
use crate::report::{Cleared, Direction, Lakehouse, LakehouseStatus, Progress, Status, Synced};
use crate::store::Version;
use crate::{ErrorKind, LakePath, Mirror, Node, Result, shadows, tasks};

const PULL_STEP: usize = 1 << 20;

impl Mirror {
    /// `paths` are relative to the lakehouse's `Files`, or start with `Files/` or `Tables/`. Also returns where they are.
    pub fn sync(
        &self,
        direction: Direction,
        lakehouse: Option<&str>,
        paths: &[String],
    ) -> Result<(Synced, Vec<LakePath>)> {
        let lakehouse = self.lakehouse(lakehouse.unwrap_or("default"), None)?;
        let paths = match (direction, paths) {
            (Direction::Pull, []) if self.settings.files.sync.is_empty() => &["Files".to_owned()][..],
            (Direction::Pull, []) => &self.settings.files.sync,
            _ => paths,
        };
        let roots = roots(&lakehouse, paths)?;
        let mut synced = Synced {
            direction,
            lakehouse: lakehouse.name,
            paths: paths.to_vec(),
            transferred: 0,
            skipped: 0,
            bytes: 0,
            errors: Vec::new(),
        };
        match direction {
            Direction::Pull => self.pull(&roots, &mut synced)?,
            Direction::Push => self.push(&roots, &mut synced)?,
        }
        Ok((synced, roots))
    }

    /// How far the running sync has come.
    pub fn progress(&self) -> Progress {
        *self.progress.lock()
    }

    fn pull(&self, roots: &[LakePath], synced: &mut Synced) -> Result<()> {
        *self.progress.lock() = Progress::default();
        let mut files = BTreeMap::new();
        for root in roots {
            self.refresh(Some(root))?;
            // So that offline the way to it is known.
            let way = root.ancestors().try_for_each(|dir| self.look(&dir).map(drop));
            match way.and_then(|()| self.walk(root)) {
                Ok(found) => files.extend(found.into_iter().filter_map(|(path, node)| match node {
                    Node::File(file) => Some((path, file.version())),
                    _ => None,
                })),
                Err(error) if error.kind == ErrorKind::NotFound => synced.errors.push(error.message),
                Err(error) => return Err(error),
            }
        }
        let total: u64 = files.values().flatten().map(|version| version.entry.size).sum();
        // Eviction starts when nine tenths of the cache are full.
        if total > self.cache.disk.limit() / 10 * 9 {
            return Err(ErrorKind::NoSpace.because(format!(
                "these files hold {} MiB, which the cache of {} MiB cannot keep; name fewer, or raise cache.max_size \
                 (LOCAL_SPARK_CACHE_MAX_SIZE)",
                total >> 20,
                self.cache.disk.limit() >> 20
            )));
        }

        let missing: Vec<_> = files.values().flatten().filter(|version| !self.cache.holds(version)).collect();
        synced.skipped = (files.len() - missing.len()) as u64;
        let bytes_total = missing.iter().map(|version| version.entry.size).sum();
        *self.progress.lock() = Progress { files_total: missing.len() as u64, bytes_total, ..Progress::default() };
        for (version, outcome) in
            missing.iter().zip(tasks::parallel_map(&missing, tasks::MAX_REQUESTS, |version| self.fetch(version)))
        {
            match outcome {
                Ok(()) => {
                    (synced.transferred, synced.bytes) = (synced.transferred + 1, synced.bytes + version.entry.size)
                }
                Err(error) => synced.errors.push(error.context(version.path()).message),
            }
        }
        Ok(())
    }

    fn fetch(&self, version: &Version) -> Result<()> {
        for offset in (0..version.entry.size).step_by(PULL_STEP) {
            let bytes = self.cache.read(version, offset, PULL_STEP)?;
            self.progress.lock().bytes_done += bytes.len() as u64;
        }
        self.progress.lock().files_done += 1;
        if self.cache.holds(version) {
            Ok(())
        } else {
            Err(ErrorKind::NoSpace.because("the disk has no room to keep it"))
        }
    }

    pub fn status(&self) -> Result<Status> {
        let mut by_volume = BTreeMap::<LakePath, LakehouseStatus>::new();
        for lakehouse in self.catalog.lakehouses(&self.catalog.home.id)? {
            by_volume.entry(LakePath::volume(&self.catalog.home.id, &lakehouse.id)?).or_default().name = lakehouse.name;
        }
        let records = self.cache.disk.records();
        let mut counted = HashSet::new();
        for (path, length) in records.iter().filter_map(labelled) {
            if let Some(status) = by_volume.get_mut(&path.root()) {
                status.fetched_bytes += length;
                status.fetched_files += u64::from(counted.insert(path));
            }
        }
        for (path, slot) in self.edits.tree().slots() {
            if let (Some(file), Some(status)) = (slot.file(), by_volume.get_mut(&path.root())) {
                status.local_files += 1;
                status.local_bytes += file.size();
            }
        }
        let mut lakehouses: Vec<_> = by_volume.into_values().collect();
        lakehouses.sort_by_key(|status| status.name.to_lowercase());
        Ok(Status {
            cache_dir: self.cache.disk.dir().into(),
            cache_bytes: records.iter().map(|record| record.disk_bytes).sum(),
            cache_limit: self.cache.disk.limit(),
            pending_uploads: self.pending_uploads().iter().map(|path| self.display_path(path)).collect(),
            lakehouses,
        })
    }

    /// What [`clear`](Self::clear) applies to. `None` is everything.
    pub fn named_roots(&self, lakehouse: Option<&str>, paths: &[String]) -> Result<Option<Vec<LakePath>>> {
        Ok(match (lakehouse, paths) {
            (None, []) => None,
            (Some(name), []) => Some(vec![self.lakehouse(name, None)?.volume()?]),
            _ => {
                let roots = roots(&self.lakehouse(lakehouse.unwrap_or("default"), None)?, paths)?;
                Some(roots.iter().map(|root| self.follow(root)).collect::<Result<_>>()?)
            }
        })
    }

    /// Drops cached bytes, and with `edits` the sandbox's changes too. With nothing named, that is the whole cache,
    /// and the edits outside `Tables`.
    pub fn clear(&self, lakehouse: Option<&str>, paths: &[String], edits: bool) -> Result<Cleared> {
        let named = self.named_roots(lakehouse, paths)?;
        let is_named =
            |path: &LakePath| named.as_ref().is_none_or(|roots| roots.iter().any(|root| path.starts_with(root)));

        let (mut files, mut cached_bytes) = (HashSet::new(), 0);
        for record in self.cache.disk.records() {
            let label = labelled(&record).filter(|(path, _)| is_named(path));
            if (label.is_some() || named.is_none())
                && std::fs::remove_file(&record.file).is_ok()
                && let Some((path, length)) = label
            {
                files.insert(path);
                cached_bytes += length;
            }
        }

        let mut dropped = 0;
        if edits {
            let before = shadows::edited(&self.edits.tree()).len();
            let is_chosen = |path: &LakePath| is_named(path) && (!paths.is_empty() || path.first_folder() != "Tables");
            let ended = self.end(|tree| tree.slots().map(|(path, _)| path).filter(is_chosen).collect())?;
            dropped = before.saturating_sub(shadows::edited(&self.edits.tree()).len()) + ended.len();
        }
        Ok(Cleared { cached_files: files.len() as u64, cached_bytes, edits: dropped as u64 })
    }
}

fn roots(lakehouse: &Lakehouse, paths: &[String]) -> Result<Vec<LakePath>> {
    let root = |path: &String| {
        let path = path.trim().trim_start_matches("/lakehouse/default/").trim_start_matches('/');
        let is_whole = matches!(path.split('/').next(), Some("Files" | "Tables"));
        lakehouse.volume()?.child(if is_whole { "" } else { "Files" }).join_all(path)
    };
    paths.iter().map(root).collect()
}

/// The file whose bytes a record holds, and how many.
fn labelled(record: &Record) -> Option<(LakePath, u64)> {
    let (length, label) = disk::trailer(&record.file).filter(|(_, label)| label.contains('/'))?;
    Some((LakePath::from_stored(&label), length as u64))
}

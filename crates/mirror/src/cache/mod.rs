//! The bytes of remote files: from the disk cache, else downloaded in blocks, each once however many ask.

pub(crate) mod disk;
mod readahead;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use disk::{Disk, Key};
use parking_lot::Mutex;
use readahead::Readers;

use crate::payload::Payload;
use crate::store::{Store, Version};
use crate::tasks::{self, Speculation};
use crate::{ErrorKind, Result};

/// One takes a third of a round trip on one connection, and a 20 GiB cache holds 80,000 files.
pub(crate) const BLOCK: u64 = 256 << 10;
/// The most blocks in one request. At 2 MiB, latency is a quarter of its time.
const MAX_RUN: u64 = 8;
/// A run is at most this part of its distance from the reader.
const RUNS_TO_READER: u64 = 24;
/// 32 requests ahead of one reader, which is twice what fills a 2 Gbit/s link.
const MAX_WINDOW: u64 = 64 << 20;
/// A long read is fetched in this many requests, so that Spark's 4 MiB take about two round trips.
const RUNS_PER_READ: u64 = 4;
const SEEDING_THREADS: usize = 4;
/// Files whose readers are followed at once.
const FOLLOWED_FILES: u64 = 1024;

/// A block on its way. Those who wait get it from here, so it reaches them even if the disk cannot keep it.
type Pending = Arc<OnceLock<Result<Bytes>>>;

pub(crate) struct Cache {
    pub disk: Arc<Disk>,
    store: Arc<dyn Store>,
    pending: Mutex<HashMap<(Key, u64), Pending>>,
    readers: moka::sync::Cache<Key, Arc<Mutex<Readers>>>,
    pub bytes_from_network: AtomicU64,
    pub bytes_from_cache: AtomicU64,
}

/// The blocks of one version.
#[derive(Clone)]
struct Blocks {
    version: Version,
    key: Key,
}

impl Blocks {
    fn of(version: &Version) -> Self {
        Self {
            key: Key::of(&[version.dir.as_str(), &version.entry.name, &version.entry.etag, &BLOCK.to_string()]),
            version: version.clone(),
        }
    }

    fn count(&self) -> u64 {
        self.version.entry.size.div_ceil(BLOCK)
    }

    fn span(&self, index: u64) -> Range<u64> {
        index * BLOCK..self.version.entry.size.min((index + 1) * BLOCK)
    }

    fn length(&self, index: u64) -> usize {
        (self.span(index).end - index * BLOCK) as usize
    }
}

impl Cache {
    pub fn new(disk: Arc<Disk>, store: Arc<dyn Store>) -> Arc<Self> {
        let readers = moka::sync::Cache::builder().eviction_policy(moka::policy::EvictionPolicy::lru());
        Arc::new(Self {
            disk,
            store,
            pending: Mutex::default(),
            readers: readers.max_capacity(FOLLOWED_FILES).build(),
            bytes_from_network: AtomicU64::new(0),
            bytes_from_cache: AtomicU64::new(0),
        })
    }

    /// Up to `length` bytes at `offset`; fewer only at the end of the file.
    pub fn read(self: &Arc<Self>, version: &Version, offset: u64, length: usize) -> Result<Vec<u8>> {
        let wanted = offset..version.entry.size.min(offset.saturating_add(length as u64));
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        let blocks = Blocks::of(version);
        let part = |index: u64| {
            let span = blocks.span(index);
            (wanted.start.max(span.start) - span.start) as usize..(wanted.end.min(span.end) - span.start) as usize
        };
        let indexes = wanted.start / BLOCK..wanted.end.div_ceil(BLOCK);
        let from_disk = |index: u64| {
            let bytes = self.disk.read(blocks.key, index, blocks.length(index), part(index))?;
            self.bytes_from_cache.fetch_add(bytes.len() as u64, Ordering::Relaxed);
            Some(bytes)
        };
        let cached: Vec<_> = indexes.clone().map(from_disk).collect();

        // Every missing block is asked for before any is awaited.
        let run = ((indexes.end - indexes.start) / RUNS_PER_READ).clamp(1, MAX_RUN);
        let missing = indexes.clone().zip(&cached).filter(|(_, cached)| cached.is_none()).map(|(index, _)| index);
        let mut arrivals = self.demand(&blocks, missing, run).into_iter();
        self.read_ahead(&blocks, wanted.clone(), run);

        let mut bytes = Vec::new();
        for (index, cached) in indexes.zip(cached) {
            match cached {
                Some(cached) if bytes.is_empty() => bytes = cached,
                Some(cached) => bytes.extend(cached),
                None => {
                    bytes.extend(&arrivals.next().expect("one for each missing block").wait().clone()?[part(index)])
                }
            }
        }
        Ok(bytes)
    }

    pub fn holds(&self, version: &Version) -> bool {
        let blocks = Blocks::of(version);
        (0..blocks.count()).all(|index| self.disk.has(blocks.key, index))
    }

    /// Whether a file's first block is here or on its way.
    pub fn holds_or_awaits(&self, version: &Version) -> bool {
        let key = Blocks::of(version).key;
        self.pending.lock().contains_key(&(key, 0)) || self.disk.has(key, 0)
    }

    /// Starts fetching a file's first `bytes` in the background. False if there was no room for more guesses.
    pub fn prefetch(self: &Arc<Self>, version: &Version, bytes: u64) -> bool {
        let blocks = Blocks::of(version);
        let end = bytes.div_ceil(BLOCK).min(blocks.count());
        self.guess(&blocks, 0..end, |index| MAX_RUN.min(end.saturating_sub(index))) >= end
    }

    /// Whether as many bytes were lately read from the file as it has.
    pub fn was_read_through(&self, version: &Version) -> bool {
        self.readers.get(&Blocks::of(version).key).is_some_and(|readers| readers.lock().total >= version.entry.size)
    }

    /// Further ahead than the cache can hold, blocks would be evicted before they are read.
    pub fn max_window(&self) -> u64 {
        MAX_WINDOW.min(self.disk.limit() / 4)
    }

    /// Keeps the bytes of a file that was just uploaded, so that reading it back costs no download.
    pub fn seed(&self, version: &Version, payload: &Payload) {
        let (blocks, label) = (Blocks::of(version), version.path());
        // A file that large would only push out everything else.
        if version.entry.size > self.disk.limit() / 4 {
            return;
        }
        let indexes: Vec<_> = (0..blocks.count()).collect();
        let keep = |&index: &u64| {
            payload.read(index * BLOCK, BLOCK).map(|bytes| self.disk.write(blocks.key, index, &bytes, label.as_str()))
        };
        // What is missing is downloaded when it is read.
        let _ = tasks::try_map(&indexes, SEEDING_THREADS, keep);
    }

    fn read_ahead(self: &Arc<Self>, blocks: &Blocks, read: Range<u64>, least_run: u64) {
        if blocks.count() == 1 {
            return;
        }
        let reader = read.end / BLOCK;
        self.readers.get_with(blocks.key, Arc::default).lock().advance(read, self.max_window(), |ahead| {
            // What is needed soon goes in short runs, over several connections, and so arrives before the rest.
            self.guess(blocks, ahead, |index| (index.saturating_sub(reader) / RUNS_TO_READER).clamp(least_run, MAX_RUN))
        });
    }

    /// Starts the missing blocks of `indexes` while there is room, in runs whose length `run` gives from their first
    /// block. Returns the first not started.
    fn guess(self: &Arc<Self>, blocks: &Blocks, indexes: Range<u64>, run: impl Fn(u64) -> u64) -> u64 {
        let mut next = indexes.start;
        // A run that the window cuts short waits until it is whole.
        while let end = (next + run(next)).min(blocks.count())
            && next < end
            && end <= indexes.end
            && let Some(speculation) = Speculation::reserve()
        {
            let claimed = self.claim(blocks, next..end);
            next += (claimed.len() as u64).max(1);
            if !claimed.is_empty() {
                let (cache, blocks) = (self.clone(), blocks.clone());
                speculation.run(move || cache.download(&blocks, claimed));
            }
        }
        next
    }

    /// Starts the blocks that a reader needs now, up to `run` of them in one request.
    fn demand(self: &Arc<Self>, blocks: &Blocks, indexes: impl Iterator<Item = u64>, run: u64) -> Vec<Pending> {
        let (mut arrivals, mut claimed) = (Vec::new(), Vec::new());
        for index in indexes {
            let (mut pending, length) = (self.pending.lock(), blocks.length(index));
            // A download stores its block before it stops being pending, so in this order none is fetched twice.
            let known = pending.get(&(blocks.key, index)).cloned().or_else(|| {
                self.disk.read(blocks.key, index, length, 0..length).map(|bytes| Arc::new(Ok(bytes.into()).into()))
            });
            arrivals.push(known.unwrap_or_else(|| {
                let arrival = pending.entry((blocks.key, index)).or_default();
                claimed.push((index, arrival.clone()));
                arrival.clone()
            }));
        }
        for run in claimed.chunk_by(|a, b| a.0 + 1 == b.0).flat_map(|adjacent| adjacent.chunks(run as usize)) {
            let (cache, blocks, run) = (self.clone(), blocks.clone(), run.to_vec());
            tasks::spawn(move || cache.download(&blocks, run));
        }
        arrivals
    }

    /// Takes on the leading blocks of `indexes` that are neither on disk nor on their way.
    fn claim(&self, blocks: &Blocks, indexes: Range<u64>) -> Vec<(u64, Pending)> {
        let mut pending = self.pending.lock();
        let mut claimed = Vec::new();
        for index in indexes {
            if pending.contains_key(&(blocks.key, index)) || self.disk.has(blocks.key, index) {
                break;
            }
            claimed.push((index, pending.entry((blocks.key, index)).or_default().clone()));
        }
        claimed
    }

    /// Fetches consecutive blocks in one request, and hands each over as soon as it is whole.
    fn download(&self, blocks: &Blocks, claimed: Vec<(u64, Pending)>) {
        let (Some((first, _)), Some((last, _))) = (claimed.first(), claimed.last()) else { return };
        let range = blocks.span(*first).start..blocks.span(*last).end;
        let path = blocks.version.path();
        let mut waiting = claimed.iter().peekable();
        let mut block = Vec::new();

        let outcome = self.store.read(&path, &blocks.version.entry.etag, range, &mut |mut bytes| {
            self.bytes_from_network.fetch_add(bytes.len() as u64, Ordering::Relaxed);
            while let Some((index, pending)) = waiting.peek().filter(|_| !bytes.is_empty()) {
                let missing = blocks.length(*index) - block.len();
                let (taken, rest) = bytes.split_at(missing.min(bytes.len()));
                block.reserve_exact(missing);
                block.extend_from_slice(taken);
                bytes = rest;
                if taken.len() == missing {
                    let whole = Bytes::from(std::mem::take(&mut block));
                    // Stored first, so that whatever a reader has seen is cached when it exits.
                    self.disk.write(blocks.key, *index, &whole, path.as_str());
                    self.pending.lock().remove(&(blocks.key, *index));
                    pending.get_or_init(|| Ok(whole));
                    waiting.next();
                }
            }
        });

        let error = outcome.err().unwrap_or_else(|| ErrorKind::Io.because(format!("{path} ended early")));
        for (index, pending) in waiting {
            self.pending.lock().remove(&(blocks.key, *index));
            pending.get_or_init(|| Err(error.clone()));
        }
    }
}

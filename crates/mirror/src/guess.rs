//! Fetching what a program is about to ask for. Each guess is paid for by a request that was really needed, so a
//! single `ls` or `cat` costs only itself.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::cache::{BLOCK, Cache};
use crate::listings::Listings;
use crate::store::{Entries, Version};
use crate::tasks::{self, Speculation};
use crate::{DELTA_LOG, LakePath, delta_log};

/// Guesses earned by each step that fits the pattern. Three steps then fill the link.
const EARNED: usize = 16;
/// A listing is smaller than a file, and each level of a tree costs a round trip.
const EARNED_BY_WALKING: usize = 64;
/// Files read in no order earn this much each, after the first `EARNED`.
const EARNED_OUT_OF_ORDER: usize = 4;
/// They earn in full once they are this share of their folder.
const TELLING_SHARE: usize = 32;
/// Guesses that can be saved up.
const MAX_CREDIT: usize = 256;
/// A larger file takes long enough that the wait for its first byte matters little.
const SMALL_FILE: u64 = 1 << 20;
/// Of larger files that are read whole and in order, this many times the bytes read are fetched ahead.
const EARNED_PER_BYTE: u64 = 4;
/// A reader that skips a few files, such as checksums, is still in order.
const MAX_SKIP: usize = 4;
/// Listings further apart than this are a person's, not a walk.
const WALK_PAUSE: Duration = Duration::from_secs(2);
const MAX_WAITING_FOLDERS: usize = 10_000;

/// How one folder has been used.
#[derive(Default)]
pub(crate) struct Habits {
    last_read: Option<usize>,
    misses: usize,
    credit: usize,
    /// The entries that were fetched ahead, where the end may have wrapped round to the start.
    guessed: std::ops::Range<usize>,
    /// The bytes of the larger files that were just read whole and in order, and the first entry not fetched after them.
    streamed: u64,
    streamed_to: usize,
    fetched_log_tail: bool,
}

#[derive(Default)]
struct Walk {
    last_step: Option<Instant>,
    /// The folders listed on the way down to the last one.
    trail: Vec<LakePath>,
    credit: usize,
    waiting: VecDeque<LakePath>,
}

pub(crate) struct Guesser {
    listings: Arc<Listings>,
    cache: Arc<Cache>,
    walk: Mutex<Walk>,
}

impl Guesser {
    pub fn new(listings: Arc<Listings>, cache: Arc<Cache>) -> Arc<Self> {
        Arc::new(Self { listings, cache, walk: Mutex::default() })
    }

    /// A program starts to read a file.
    pub fn reading(&self, version: &Version) {
        let is_log = version.dir.name() == DELTA_LOG;
        let Some((folder, entries)) = self.listings.peek(version.dir.as_str()) else { return };
        let mut habits = folder.habits.lock();
        if is_log && !std::mem::replace(&mut habits.fetched_log_tail, true) {
            return self.fetch_log_tail(&version.dir, &entries);
        }
        let Ok(index) = entries.binary_search_by(|entry| entry.name.cmp(&version.entry.name)) else { return };
        let last = habits.last_read.replace(index);
        let previous = last.filter(|last| (last + 1..=last + MAX_SKIP).contains(&index));
        if version.entry.size > SMALL_FILE && last != Some(index) {
            return self.fetch_larger_files(&mut habits, &version.dir, &entries, previous, index);
        }
        let was_guessed = [index, index + entries.len()].iter().any(|at| habits.guessed.contains(at));
        if last == Some(index) || (!was_guessed && self.cache.holds_or_awaits(version)) {
            return;
        }

        habits.misses += 1;
        if previous.is_some() && habits.misses > 2 {
            habits.credit = MAX_CREDIT.min(habits.credit + EARNED);
            if !was_guessed {
                habits.guessed = index + 1..index + 1;
            }
        } else if habits.misses > EARNED {
            let earned = if habits.misses * TELLING_SHARE >= entries.len() { EARNED } else { EARNED_OUT_OF_ORDER };
            habits.credit = MAX_CREDIT.min(habits.credit + earned);
        }
        let wraps = habits.misses > EARNED;
        let end = if wraps { habits.guessed.start + entries.len() } else { entries.len() };
        while habits.credit > 0 && habits.guessed.end < end.min(index + entries.len()) {
            let at = habits.guessed.end;
            // No further ahead of a reader than it will soon get.
            if was_guessed && at > index + MAX_CREDIT && last.is_some_and(|last| last + 1 == index) {
                break;
            }
            let entry = entries[at % entries.len()].clone();
            let is_wanted = !entry.is_dir && entry.size <= SMALL_FILE;
            if is_wanted && !self.cache.prefetch(&Version { dir: version.dir.clone(), entry }, SMALL_FILE) {
                break;
            }
            habits.credit -= usize::from(is_wanted);
            habits.guessed.end += 1;
        }
    }

    /// Keeps the link busy from one file to the next, for a program that read all of the `previous` one.
    fn fetch_larger_files(
        &self,
        habits: &mut Habits,
        dir: &LakePath,
        entries: &Entries,
        previous: Option<usize>,
        index: usize,
    ) {
        let version = |at: usize| Version { dir: dir.clone(), entry: entries[at].clone() };
        let Some(previous) = previous.filter(|at| self.cache.was_read_through(&version(*at))) else {
            (habits.streamed, habits.streamed_to) = (0, 0);
            return;
        };
        habits.streamed += entries[previous].size;
        let window = self.cache.max_window();
        let mut room = (EARNED_PER_BYTE * habits.streamed).min(window + entries[index].size.min(window));
        for (at, entry) in entries.iter().enumerate().skip(index).filter(|(_, entry)| !entry.is_dir) {
            if room == 0 || (at >= habits.streamed_to && !self.cache.prefetch(&version(at), room)) || entry.size > room
            {
                break;
            }
            habits.streamed_to = habits.streamed_to.max(at + 1);
            room = room.saturating_sub(entry.size.max(BLOCK));
        }
    }

    /// Whoever reads a table reads its last checkpoint and the commits after it, one at a time.
    fn fetch_log_tail(&self, log: &LakePath, entries: &Entries) {
        let needed = delta_log::tail(entries).filter(|entry| !entry.name.ends_with(".crc"));
        let versions: Vec<_> = needed.map(|entry| Version { dir: log.clone(), entry: entry.clone() }).collect();
        let cache = self.cache.clone();
        tasks::spawn(move || {
            let missing: Vec<_> = versions.into_iter().filter(|version| !cache.holds_or_awaits(version)).collect();
            // A failure shows when the file is really read.
            tasks::parallel_map(&missing, tasks::MAX_REQUESTS - 8, |version| {
                drop(cache.read(version, 0, SMALL_FILE as usize))
            });
        });
    }

    /// A program is about to list a folder.
    pub fn listing(self: &Arc<Self>, dir: &LakePath) {
        let mut walk = self.walk.lock();
        if walk.last_step.replace(Instant::now()).is_none_or(|last| last.elapsed() > WALK_PAUSE) {
            *walk = Walk { last_step: walk.last_step, ..Walk::default() };
        }
        // Only coming back up to a further child of a listed folder tells a walk from a descent.
        let parent = dir.split_last().0;
        match walk.trail.iter().position(|listed| listed.as_str() == parent) {
            Some(at) => {
                if walk.trail.get(at + 1).is_some_and(|sibling| sibling != dir) {
                    walk.credit = MAX_CREDIT.min(walk.credit + EARNED_BY_WALKING);
                }
                walk.trail.truncate(at + 1);
            }
            None => walk.trail.clear(),
        }
        walk.trail.push(dir.clone());
        if walk.waiting.front() == Some(dir) {
            walk.waiting.pop_front();
        }
        self.list_ahead(&mut walk);
    }

    pub fn listed(self: &Arc<Self>, dir: &LakePath, entries: &Entries) {
        let mut walk = self.walk.lock();
        for child in subfolders(dir, entries).rev() {
            walk.waiting.push_front(child);
        }
        walk.waiting.truncate(MAX_WAITING_FOLDERS);
        self.list_ahead(&mut walk);
    }

    fn list_ahead(self: &Arc<Self>, walk: &mut Walk) {
        while walk.credit > 0
            && let Some(speculation) = Speculation::reserve()
            && let Some(dir) = self.next_unlisted(walk)
        {
            let guesser = self.clone();
            speculation.run(move || {
                let mut next = Some(dir);
                while let Some(dir) = next {
                    let entries = guesser.listings.warm(&dir).unwrap_or_default();
                    let mut walk = guesser.walk.lock();
                    let room = MAX_WAITING_FOLDERS.saturating_sub(walk.waiting.len());
                    walk.waiting.extend(subfolders(&dir, &entries).take(room));
                    next = guesser.next_unlisted(&mut walk);
                    guesser.list_ahead(&mut walk);
                }
            });
        }
    }

    /// Spends one credit.
    fn next_unlisted(&self, walk: &mut Walk) -> Option<LakePath> {
        let credit = walk.credit.checked_sub(1)?;
        let next = std::iter::from_fn(|| walk.waiting.pop_front()).find(|dir| !self.listings.is_fresh(dir))?;
        walk.credit = credit;
        Some(next)
    }
}

fn subfolders<'a>(dir: &'a LakePath, entries: &'a Entries) -> impl DoubleEndedIterator<Item = LakePath> + 'a {
    entries.iter().filter(|entry| entry.is_dir).map(|entry| dir.child(&entry.name))
}

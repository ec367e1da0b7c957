//! What the store holds, as far as it was asked within the listing TTL.

mod known;
mod stored;
mod trees;

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;
use std::time::{Duration, Instant};

use known::{Known, Listing, Oldest};
use lsm_config::{Settings, WriteMode};
use parking_lot::Mutex;
use stored::Stored;

use crate::cache::disk::Disk;
use crate::guess::Habits;
use crate::store::{Entries, Found, Reach, Remote, Store, UPLOAD_PREFIX};
use crate::{DELTA_LOG, ErrorKind, LakePath, Result, Seen, delta_log, error};

/// Expired folders are dropped whenever the number of folders has doubled, from this many on.
const FIRST_SWEEP: usize = 1024;
/// More than a failed write leaves in a log.
const FIRST_LOG_NAMES: usize = 16;

pub(crate) struct Listings {
    store: Arc<dyn Store>,
    stored: Stored,
    pub ttl: Duration,
    offline: bool,
    logs_are_live: bool,
    folders: Mutex<Folders>,
}

#[derive(Default)]
struct Folders {
    by_path: BTreeMap<LakePath, Arc<Folder>>,
    sweep_at: usize,
    /// Counts the times that something was found to be out of date, which a listing on its way may still show.
    doubts: u64,
}

#[derive(Default)]
pub(crate) struct Folder {
    /// Held while it is being listed, so that concurrent callers share one request.
    asking: Mutex<()>,
    known: Mutex<Known>,
    pub habits: Mutex<Habits>,
}

impl Listings {
    pub fn new(settings: &Settings, store: Arc<dyn Store>, disk: Option<Arc<Disk>>) -> Self {
        Self {
            store,
            offline: settings.runtime.offline && disk.is_some(),
            stored: Stored(disk),
            ttl: settings.cache.listing_ttl,
            logs_are_live: settings.runtime.write_mode == WriteMode::Writethrough,
            folders: Mutex::default(),
        }
    }

    /// The children of `dir`, in name order.
    pub fn list(&self, dir: &LakePath) -> Result<Seen<Entries>> {
        let (folder, ttl) = (self.folder(dir), self.ttl_of(dir));
        let oldest = Oldest::new(ttl);
        let cached = || {
            let known = folder.known.lock();
            known
                .listing
                .as_ref()
                .filter(|listing| listing.complete && oldest.admits(listing.asked_at))
                .map(|_| known.merged())
        };
        let listing = match cached() {
            Some(listing) => listing,
            None => {
                let _alone = folder.asking.lock();
                cached().map_or_else(|| self.ask(dir, &folder, Reach::Children), Ok)?
            }
        };
        let listing = listing.ok_or_else(|| error::not_found(dir))?;
        Ok(Seen { value: listing.value, fresh_until: listing.fresh_until + ttl })
    }

    /// Whether `log` is there and holds a commit, in one small request. Its names are not kept: offline, they would
    /// lead to commits that were never fetched.
    pub fn has_commits(&self, log: &LakePath) -> Result<bool> {
        let table = log.parent().ok_or_else(|| error::not_found(log))?;
        if self.offline {
            return self.stored.has_commits(log).map_or_else(|| Ok(self.stat(log)?.value.is_some()), Ok);
        }
        let (folder, oldest, asked_at) = (self.folder(log), Oldest::new(self.ttl), Instant::now());
        if folder.known.lock().had_commits_at.is_some_and(|at| oldest.admits(at)) {
            return Ok(true);
        }
        if let Some((_, None)) = self.folder(&table).known.lock().answer(DELTA_LOG, oldest) {
            return Ok(false);
        }
        let found = absent_as_none(self.store.list(log, Reach::FirstPage(FIRST_LOG_NAMES)));
        let found = found.map_err(|error| error.context(log))?;
        self.learn_at(log, found.is_some().then(|| Arc::new(Remote::folder(DELTA_LOG))), asked_at);
        let has_commits = found.is_some_and(|Found { entries, complete }| {
            !complete || entries.iter().any(|(_, entry)| delta_log::version_of(&entry.name).is_some())
        });
        self.stored.keep_has_commits(log, has_commits);
        folder.known.lock().had_commits_at = has_commits.then_some(asked_at);
        Ok(has_commits)
    }

    /// What is at `path`, which must lie below a volume.
    pub fn stat(&self, path: &LakePath) -> Result<Seen<Option<Arc<Remote>>>> {
        let dir = path.parent().ok_or_else(|| error::not_found(path))?;
        let (folder, ttl) = (self.folder(&dir), self.ttl_of(&dir));
        let oldest = Oldest::new(ttl);
        let cached =
            || folder.known.lock().answer(path.name(), oldest).map(|(at, value)| Seen { value, fresh_until: at + ttl });
        if let Some(seen) = cached() {
            return Ok(seen);
        }
        if self.offline {
            let value =
                self.stored.entry(path).map_or_else(|| self.store.stat(path).map(|found| found.map(Arc::new)), Ok)?;
            return Ok(Seen { value, fresh_until: Instant::now() + ttl });
        }
        // A managed folder cannot be asked for by name. Otherwise a listing pays only if it will be trusted.
        if !ttl.is_zero() || path.is_managed() {
            let _alone = folder.asking.lock();
            if let Some(seen) = cached() {
                return Ok(seen);
            }
            let reach = folder.known.lock().worth_listing(oldest);
            if let Some(reach) = reach {
                self.ask(&dir, &folder, reach)?;
                if let Some(seen) = cached() {
                    return Ok(seen);
                }
            }
        }
        self.confirm(path)
    }

    /// Asks the store about one name, whatever is known.
    pub fn confirm(&self, path: &LakePath) -> Result<Seen<Option<Arc<Remote>>>> {
        if self.offline {
            return self.stat(path);
        }
        let asked_at = Instant::now();
        let value = self.store.stat(path)?.map(Arc::new);
        self.stored.keep_entry(path, value.as_ref());
        self.learn_at(path, value.clone(), asked_at);
        Ok(Seen { value, fresh_until: asked_at + self.ttl_of(path) })
    }

    /// The last listing of `dir`, however old or partial, without asking.
    pub fn peek(&self, dir: &str) -> Option<(Arc<Folder>, Entries)> {
        let folder = self.folders.lock().by_path.get(dir)?.clone();
        let entries = folder.known.lock().listing.as_ref()?.entries.clone()?;
        Some((folder, entries))
    }

    /// What was last seen at `path`, without asking.
    pub fn peek_entry(&self, path: &LakePath) -> Option<Arc<Remote>> {
        let (dir, name) = path.split_last();
        let folder = self.folders.lock().by_path.get(dir)?.clone();
        folder.known.lock().answer(name, Oldest(None))?.1
    }

    pub fn is_fresh(&self, dir: &LakePath) -> bool {
        let Some(folder) = self.folders.lock().by_path.get(dir).cloned() else { return false };
        folder.known.lock().listing.as_ref().is_some_and(|listing| Oldest::new(self.ttl).admits(listing.asked_at))
    }

    pub fn is_known_absent(&self, dir: &LakePath) -> bool {
        self.is_fresh(dir) && self.peek(dir.as_str()).is_none()
    }

    /// Notes a change that we made to the store.
    pub fn learn(&self, path: &LakePath, entry: Option<Arc<Remote>>) {
        let exists = entry.is_some();
        self.forget_below(path);
        self.learn_at(path, entry, Instant::now());
        // The store makes missing parents.
        for dir in path.ancestors().skip(1).take_while(|dir| exists && !dir.is_managed()) {
            let folder = self.folder(&dir);
            folder.known.lock().listing.take_if(|listing| listing.entries.is_none());
            if self.peek_entry(&dir).is_some() {
                break;
            }
            self.learn_at(&dir, Some(Arc::new(Remote::folder(dir.name()))), Instant::now());
        }
    }

    /// Forgets what is at and below `path`.
    pub fn forget(&self, path: &LakePath) {
        self.forget_below(path);
        self.folders.lock().by_path.remove(path.split_last().0);
    }

    pub fn forget_all(&self) {
        let mut folders = self.folders.lock();
        folders.doubts += 1;
        folders.by_path.clear();
    }

    fn forget_below(&self, path: &LakePath) {
        let mut folders = self.folders.lock();
        folders.doubts += 1;
        for (dir, _) in folders.at_and_below(path) {
            folders.by_path.remove(&dir);
        }
    }

    fn learn_at(&self, path: &LakePath, entry: Option<Arc<Remote>>, at: Instant) {
        let Some(dir) = path.parent() else { return };
        let folder = self.folder(&dir);
        let mut known = folder.known.lock();
        if known.facts.get(path.name()).is_none_or(|(known_at, _)| *known_at <= at) {
            known.facts.insert(path.name().into(), (at, entry));
        }
    }

    fn ttl_of(&self, dir: &LakePath) -> Duration {
        if self.logs_are_live && dir.delta_log().is_some() { Duration::ZERO } else { self.ttl }
    }

    fn folder(&self, dir: &LakePath) -> Arc<Folder> {
        let mut folders = self.folders.lock();
        if let Some(folder) = folders.by_path.get(dir) {
            return folder.clone();
        }
        if folders.by_path.len() >= folders.sweep_at.max(FIRST_SWEEP) {
            let oldest = Oldest::new(self.ttl);
            folders.by_path.retain(|_, folder| Arc::strong_count(folder) > 1 || folder.known.lock().is_useful(oldest));
            folders.sweep_at = 2 * folders.by_path.len();
        }
        folders.by_path.entry(dir.clone()).or_default().clone()
    }

    /// Lists `dir`. The answer's `fresh_until` is when it was asked.
    fn ask(&self, dir: &LakePath, folder: &Folder, reach: Reach) -> Result<Option<Seen<Entries>>> {
        let asked_at = Instant::now();
        let listing = match self.offline.then(|| self.stored.listing(dir)).flatten() {
            Some(entries) => Listing { asked_at, entries, complete: true },
            None => match absent_as_none(self.store.list(dir, reach)).map_err(|error| error.context(dir))? {
                Some(found) => {
                    let entries = sorted(found.entries.into_iter().map(|(_, entry)| entry).collect());
                    Listing { asked_at, entries: Some(entries), complete: found.complete }
                }
                None => Listing { asked_at, entries: None, complete: true },
            },
        };
        self.install(dir, folder, listing);
        Ok(folder.known.lock().merged())
    }

    fn install(&self, dir: &LakePath, folder: &Folder, listing: Listing) {
        let previous = {
            let mut known = folder.known.lock();
            if known.listing.as_ref().is_some_and(|newer| newer.complete && newer.asked_at > listing.asked_at) {
                return;
            }
            known.facts.retain(|_, (at, _)| *at > listing.asked_at);
            known.questions = 0;
            known.listing.replace(listing.clone())
        };
        if self.offline
            || previous.as_ref().is_some_and(|old| (&old.entries, old.complete) == (&listing.entries, listing.complete))
        {
            return;
        }
        self.stored.keep_listing(dir, listing.entries.as_ref(), listing.complete);

        // A new commit may name files that older listings of the table lack.
        let latest = |listing: &Listing| delta_log::latest_commit(listing.entries.as_ref()?);
        if dir.name() == DELTA_LOG
            && previous.as_ref().and_then(latest) != latest(&listing)
            && let Some(table) = dir.parent()
        {
            let mut folders = self.folders.lock();
            folders.doubts += 1;
            for (path, folder) in folders.at_and_below(&table).into_iter().filter(|(path, _)| !path.starts_with(dir)) {
                // A new folder, so that a listing that is on its way cannot land in it.
                let known = Mutex::new(folder.known.lock().doubting_absences());
                folders.by_path.insert(path, Arc::new(Folder { known, ..Folder::default() }));
            }
        }
    }
}

impl Folders {
    fn at_and_below(&self, path: &LakePath) -> Vec<(LakePath, Arc<Folder>)> {
        let (first, end) = path.bounds_below();
        let below = self.by_path.range::<str, _>((Bound::Included(&*first), Bound::Excluded(&*end)));
        let found = self.by_path.get_key_value(path).into_iter().chain(below);
        found.map(|(path, folder)| (path.clone(), folder.clone())).collect()
    }
}

fn sorted(mut entries: Vec<Remote>) -> Entries {
    entries.retain(|entry| !entry.name.starts_with(UPLOAD_PREFIX));
    entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    entries.into_iter().map(Arc::new).collect()
}

fn absent_as_none<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if matches!(error.kind, ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        other => other.map(Some),
    }
}

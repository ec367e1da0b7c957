//! The answers to ProjFS's callbacks. None waits for the intake, whose own file calls cause callbacks.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Sender;
use std::time::Duration;

use lsm_config::WriteMode;
use lsm_mirror::windows_names::decode;
use lsm_mirror::{ErrorKind, FileRef, Location, Mirror, Node, Result};
use parking_lot::{Mutex, RwLock};

use super::enumeration::Enumeration;
use super::folders::{is_absence, split};
use super::graves::Graves;
use super::remembered::Remembered;
use super::volume::{Form, Version, Volume};
use crate::intake::ledger::{Laid, Ledger, Real, Row};
use crate::intake::watch::Job;
use crate::intake::{Disk, Noticed, join, log, outside};

/// A multiple of any disk's sector, as ProjFS asks, and small enough for a cancellation to act soon.
pub(super) const CHUNK: usize = 1 << 20;
/// An error is better than a program that hangs, should a removal ever wait for a callback.
const PLACING_PATIENCE: Duration = Duration::from_secs(60);

/// What a program is about to do, while it can still be refused.
#[derive(Clone, Copy)]
pub(super) enum Intent<'a> {
    Write,
    Remove,
    /// To this key. Either key is empty if it is outside the folder.
    Rename(&'a str),
}

/// A request for a placeholder's bytes.
pub(super) struct Hydration {
    pub version: Version,
    pub range: std::ops::Range<u64>,
    /// Whether this process is the reader.
    pub is_ours: bool,
}

pub(super) struct Provider {
    pub mirror: Arc<Mirror>,
    pub volume: Arc<dyn Volume>,
    pub ledger: Arc<Ledger>,
    pub remembered: Mutex<Remembered>,
    /// Shared while a placeholder is made and recorded, and held alone while some are removed.
    pub placing: RwLock<()>,
    /// The bytes behind each placeholder, with the key that it was made at. It may since have been renamed.
    pub versions: Mutex<HashMap<Version, (String, FileRef)>>,
    pub graves: Graves,
    told: Mutex<HashSet<String>>,
    /// Held while the intake reads a placeholder.
    fetching: Mutex<()>,
    /// Set when that read finds its version gone. ProjFS passes few error codes on to a reader, and none for this.
    has_lost_version: AtomicBool,
    noticed: Arc<Noticed>,
    jobs: Sender<Job>,
}

impl Provider {
    pub fn new(
        mirror: Arc<Mirror>,
        volume: Arc<dyn Volume>,
        ledger: Arc<Ledger>,
        graves: Graves,
        noticed: Arc<Noticed>,
        jobs: Sender<Job>,
    ) -> Self {
        Self {
            mirror,
            volume,
            ledger,
            remembered: Mutex::default(),
            placing: RwLock::default(),
            versions: Mutex::default(),
            graves,
            told: Mutex::default(),
            fetching: Mutex::default(),
            has_lost_version: AtomicBool::new(false),
            noticed,
            jobs,
        }
    }

    pub fn enumerate(&self, dir: &str) -> Result<Enumeration> {
        let dir = self.own_spelling(dir);
        self.touch(&dir)?;
        match self.entries(&dir) {
            // The mirror has lost it, and it stays for what a program has in it.
            Err(error) if is_absence(&error) => Ok(Enumeration::new(Arc::default())),
            entries => entries.map(Enumeration::new),
        }
    }

    /// Whether the mirror has this name, which tells ProjFS whether its removal needs a tombstone.
    pub fn has(&self, key: &str) -> Result<bool> {
        let (dir, name) = split(key);
        match self.find(&self.own_spelling(dir), name) {
            Err(error) if is_absence(&error) => Ok(false),
            found => found.map(|entry| entry.is_some()),
        }
    }

    /// Makes the placeholder for a name that a program opens. Returns false if there is no such name.
    pub fn place(&self, key: &str) -> Result<bool> {
        let (dir, name) = split(key);
        let dir = self.own_spelling(dir);
        self.touch(&dir)?;
        // First without the lock, since this may wait for the network.
        if self.find(&dir, name)?.is_none() {
            return Ok(false);
        }
        let busy = || ErrorKind::Unavailable.because(format!("{key} is being refreshed"));
        let _placing = self.placing.try_read_for(PLACING_PATIENCE).ok_or_else(busy)?;
        let Some(entry) = self.find(&dir, name)? else { return Ok(false) };
        let key = join(&dir, &entry.spelling);
        if self.ledger.get(&key).is_some() {
            // Another program's call placed it, or else its removal has yet to be taken in.
            return Ok(self.real(&key)? != Real::Nothing);
        }

        let version = match &entry.node {
            Node::File(file) => self.keep_version(&key, file)?,
            _ => Version::nil(),
        };
        if let Err(error) = self.volume.write_placeholder(&key, &entry.node, version) {
            return if self.real(&key)? == Real::Nothing { Err(error) } else { Ok(true) };
        }
        let laid = match (&entry.node, self.volume.look(&key)?) {
            // Whatever else is there already is an edit of this version.
            (Node::File(file), (Real::File(stamp), _)) => {
                Laid::File { stamp: Some(stamp.of_placeholder()), tag: file.tag() }
            }
            (Node::Dir(_), (Real::Dir, _)) => Laid::Dir { whole: false },
            _ => return Ok(true),
        };
        self.ledger.write(vec![(key, Some(laid))]).map(|()| true)
    }

    /// Hands `write` the bytes of the version that a placeholder was made for, wherever that is now.
    pub fn hydrate(
        &self,
        wanted: &Hydration,
        is_cancelled: &AtomicBool,
        write: impl FnMut(u64, &[u8]) -> Result<()>,
    ) -> Result<()> {
        self.send_bytes(wanted, is_cancelled, write).inspect_err(|error| {
            if wanted.is_ours && error.kind == ErrorKind::Stale {
                self.has_lost_version.store(true, Ordering::SeqCst);
            }
        })
    }

    fn send_bytes(
        &self,
        Hydration { version, range, .. }: &Hydration,
        is_cancelled: &AtomicBool,
        mut write: impl FnMut(u64, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let gone = || ErrorKind::Stale.because("the version of the file that was opened is gone");
        let (key, file) = self.versions.lock().get(version).cloned().ok_or_else(gone)?;
        for offset in (range.start..range.end.min(file.attributes().size)).step_by(CHUNK) {
            if is_cancelled.load(Ordering::Relaxed) {
                return Err(ErrorKind::Io.because(format!("the read of {key} was cancelled")));
            }
            let bytes = self.mirror.read(&file, offset, CHUNK.min((range.end - offset) as usize));
            if let (Some(ErrorKind::Stale), Ok(Location::Lake(path))) =
                (bytes.as_ref().err().map(|error| error.kind), self.locate(&key))
            {
                // So that opening it again gives the new version.
                let _ = self.jobs.send(Job::Update(Some(path)));
            }
            write(offset, &bytes?)?;
        }
        Ok(())
    }

    /// Refuses what the mirror would. Nothing announces a new file, so that is refused only when it is taken in.
    pub fn allow(&self, key: &str, intent: Intent) -> Result<()> {
        let changeable = |key: &str| match self.locate(key)? {
            Location::Lake(path) if !path.is_managed() => self.mirror.check_mode(&path).map(|()| path),
            _ => Err(ErrorKind::NotPermitted.because(format!("{key} is made, renamed and removed in Fabric"))),
        };
        let (given, key) = (key, self.own_spelling(key));
        if let Intent::Rename(to) = intent
            && !to.is_empty()
        {
            changeable(&self.own_spelling(to))?;
        }
        // What the mirror never had is its maker's to change or to throw away.
        if self.ledger.get(&key).is_some() {
            let path = changeable(&key)?;
            if !matches!(intent, Intent::Write) {
                self.mirror.guard_shortcut_target(&path)?;
            }
        }
        if !matches!(intent, Intent::Write) && !key.is_empty() {
            self.graves.add(&key);
        }
        // Whoever finds one end of a move must know of the other, however late the notice of it comes.
        if let Intent::Rename(to) = intent {
            [given, to].into_iter().filter(|end| !end.is_empty()).for_each(|end| self.noticed.announce(end));
        }
        Ok(())
    }

    /// A program changed something at `key`, and `has_left` it if it is empty now. These come late and in any order.
    pub fn notice(&self, key: &str, has_left: bool) {
        // The other end of a move into or out of the folder.
        if key.is_empty() {
            return;
        }
        if has_left {
            self.graves.add(key);
        }
        self.noticed.confirm(key);
        let _ = self.jobs.send(Job::Look);
    }

    pub fn keep_version(&self, key: &str, file: &FileRef) -> Result<Version> {
        let version = Version::new_v5(&Version::NAMESPACE_URL, &serde_json::to_vec(&(key, file.tag()))?);
        self.versions.lock().insert(version, (key.to_owned(), file.clone()));
        Ok(version)
    }

    /// Lets the mirror's own file of that name show again.
    pub fn clear_tombstone(&self, key: &str) {
        if self.volume.is_tombstone(key) {
            self.volume.forget_tombstone(key).unwrap_or_else(|error| log(&error));
        }
    }

    pub fn tell_once(&self, notice: String) {
        if self.told.lock().insert(notice.clone()) {
            self.mirror.notice(notice);
        }
    }

    /// Fails with `Stale` if its bytes can never be had.
    fn open_whole(&self, key: &str) -> Result<Option<File>> {
        if self.volume.look(key)?.1 == Form::Full {
            return self.volume.open(key);
        }
        let _alone = self.fetching.lock();
        self.has_lost_version.store(false, Ordering::SeqCst);
        let is_lost = || self.has_lost_version.load(Ordering::SeqCst);
        self.volume.open(key).map_err(|error| if is_lost() { ErrorKind::Stale.because(key) } else { error })
    }

    fn touch(&self, dir: &str) -> Result<()> {
        let Location::Lake(path) = self.locate(dir)? else { return Ok(()) };
        if path.delta_log().is_some() {
            // A pin lists the log anew.
            self.mirror.touch(&path)?;
            self.remembered.lock().forget(dir);
        }
        Ok(())
    }
}

impl Disk for Provider {
    fn real(&self, key: &str) -> Result<Real> {
        Ok(match self.volume.look(key)? {
            (Real::File(stamp), Form::Placeholder | Form::Dirty) => Real::File(stamp.of_placeholder()),
            (real, _) => real,
        })
    }

    fn names(&self, key: &str) -> Result<Vec<String>> {
        self.volume.names(key)
    }

    fn open(&self, key: &str) -> Result<Option<File>> {
        self.open_whole(key).map_err(|error| match error.kind {
            // It holds nothing, so the intake may remove it.
            ErrorKind::Stale => ErrorKind::Conflict
                .because(format!("{key} was not made: the file that was renamed to it has changed on OneLake")),
            _ => error,
        })
    }

    fn remove_file(&self, key: &str) -> Result<()> {
        self.volume.forget(key, self.volume.look(key)?.1)
    }

    fn lake_key(&self, key: &str) -> Result<String> {
        let names: Option<Vec<_>> = key.split('/').map(decode).collect();
        names.map(|names| names.join("/")).ok_or_else(|| outside(key, "no name in a lakehouse is spelled so"))
    }

    /// As it is in the ledger, and as it is on disk if the program has just made it in another case.
    fn spellings(&self, noticed: &str) -> Vec<String> {
        let (dir, name) = split(noticed);
        let mut keys = vec![self.own_spelling(noticed), join(&self.own_spelling(dir), name)];
        keys.dedup();
        keys
    }

    fn catch_up(&self) {
        drop(self.placing.write());
    }

    fn fetch(&self, key: &str) -> Result<()> {
        if self.volume.look(key)?.1 == Form::Full {
            return Ok(());
        }
        // One whose bytes are gone is reported as it is opened.
        self.open_whole(key).map(drop).or_else(|error| if error.kind == ErrorKind::Stale { Ok(()) } else { Err(error) })
    }

    fn is_being_written(&self, key: &str) -> bool {
        // Asking keeps writers out for an instant, which is worth it only where half a file would be uploaded.
        self.mirror.write_mode() == WriteMode::Writethrough && self.volume.has_writer(key)
    }

    fn taken_in(&self, rows: &[Row]) {
        let paths: Vec<_> = rows.iter().map(|(key, _)| self.lake_key(key).unwrap_or_default()).collect();
        self.remembered.lock().change(paths.iter().map(String::as_str));
        rows.iter().filter(|(_, laid)| laid.is_none()).for_each(|(key, _)| self.clear_tombstone(key));
    }
}

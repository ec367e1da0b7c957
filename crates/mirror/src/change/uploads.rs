//! The journal of `writethrough`: files written through the mount, sent behind `close`.
//!
//! A file is *sealed* when a descriptor of it is closed, and from then on is sent even after a crash. It is sent
//! when the last descriptor goes, since a shell closes one and writes on through another.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::send::{Afterwards, Appends, OnConflict, Sending, Stored};
use super::{Sender, is_same};
use crate::file::{Content, File};
use crate::overlay::Slot;
use crate::store::{Expect, Version};
use crate::{Error, ErrorKind, FileRef, LakePath, Mirror, Result, delta_log, tasks};

/// Leaves some requests for readers.
const WORKERS: usize = tasks::MAX_REQUESTS - 8;
/// The kernel reports the last close a moment after `close` has returned.
const RELEASE_PATIENCE: Duration = Duration::from_secs(1);
/// A file that is saved again and again, such as a log, waits this long so that many saves go as one.
const RESAVE_DELAY: Duration = Duration::from_millis(250);
const RETRY_AFTER: Duration = Duration::from_secs(20);

#[derive(Default)]
pub(crate) struct Uploads(Mutex<Queue>);

#[derive(Default)]
struct Queue {
    waiting: VecDeque<LakePath>,
    queued: HashSet<LakePath>,
    workers: usize,
    retry_is_due: bool,
    /// Found in the background, and not yet reported.
    conflicts: Vec<(LakePath, Error)>,
}

/// Holds back a file's upload while a program has it open.
pub struct OpenForWriting(Arc<File>);

impl OpenForWriting {
    pub(super) fn new(file: Arc<File>) -> Self {
        file.writers.lock().open += 1;
        Self(file)
    }
}

impl Drop for OpenForWriting {
    fn drop(&mut self) {
        self.0.writers.lock().open -= 1;
    }
}

impl Mirror {
    pub fn open_for_writing(&self, file: &mut FileRef) -> OpenForWriting {
        OpenForWriting::new(file.editable())
    }

    /// One descriptor was closed. A Delta commit is sent now, so that `close` can tell whether it won.
    pub fn closed(&self, path: Option<&LakePath>, file: &mut FileRef) -> Result<()> {
        let file = file.editable();
        let Some(path) = self.journaled_at(path, &file)? else { return Ok(()) };
        if delta_log::is_commit(&path) {
            return if file.size() > 0 { self.send_now(&path) } else { Ok(()) };
        }
        file.writers.lock().closed_at = Some(Instant::now());
        self.seal(&file)
    }

    /// The last descriptor of one `open` is gone.
    pub fn released(&self, path: Option<&LakePath>, open: OpenForWriting) -> Result<()> {
        let file = open.0.clone();
        drop(open);
        self.send_if_closed(path, &file)
    }

    /// Waits until OneLake has every file that was closed. Reports each failure, and each conflict once.
    pub fn flush(&self) -> Result<()> {
        self.flush_except(None)
    }

    pub fn pending_uploads(&self) -> Vec<LakePath> {
        self.journal.tree().slots().filter(|(_, slot)| slot.file().is_some()).map(|(path, _)| path).collect()
    }

    pub(super) fn flush_except(&self, except: Option<&LakePath>) -> Result<()> {
        let Some(sender) = &self.sender else { return Ok(()) };
        let mut pending = self.pending_uploads();
        pending.retain(|path| Some(path) != except && !delta_log::is_commit(path));
        let outcomes = tasks::parallel_map(&pending, WORKERS, |path| {
            let file = self.journal.file(path);
            while file.as_deref().is_some_and(is_being_released) {
                std::thread::sleep(Duration::from_millis(1));
            }
            self.upload(sender, path, false)
        });
        let mut failures: Vec<_> = outcomes.into_iter().filter_map(Result::err).collect();
        failures.extend(self.uploads.0.lock().conflicts.drain(..).map(|(_, conflict)| conflict));
        let Some(error) = Error::combine(&failures) else { return Ok(()) };
        // Only these kinds mean the same to a caller that asked about another path.
        let is_general = matches!(
            error.kind,
            ErrorKind::Conflict
                | ErrorKind::SignIn
                | ErrorKind::Forbidden
                | ErrorKind::Unavailable
                | ErrorKind::Offline
        );
        Err(if is_general { error } else { ErrorKind::Io.because(error.message) })
    }

    /// Sends what the journal has at `path`, even if it is still open.
    pub(super) fn send_now(&self, path: &LakePath) -> Result<()> {
        let (Some(sender), Some(_)) = (&self.sender, self.journal.slot(path)) else { return Ok(()) };
        if !delta_log::is_commit(path) {
            return self.upload(sender, path, true).and_then(|()| self.take_conflict(path));
        }
        // A commit goes after its data, and is never kept for another try.
        self.flush().and_then(|()| self.upload(sender, path, true)).inspect_err(|_| self.abandon(path))
    }

    /// What `close` acknowledged must reach OneLake before a truncation destroys it.
    pub(super) fn send_before_truncating(&self, path: Option<&LakePath>, file: &Arc<File>) {
        let is_owed = file.state.lock().sealed;
        if let (true, Ok(Some(path)), Some(sender)) = (is_owed, self.journaled_at(path, file), &self.sender)
            && let Err(error) = self.upload(sender, &path, true)
        {
            tracing::warn!("{error}");
        }
    }

    /// The bytes are about to change. The caller holds the gate.
    pub(super) fn note_unsent(&self, file: &Arc<File>, truncates: bool) -> Result<()> {
        let mut writers = file.writers.lock();
        let was_sent = std::mem::take(&mut writers.sent);
        writers.closed_at = None;
        drop(writers);
        // Once it holds nothing that is owed to OneLake, a crash must not send it half rewritten.
        if (was_sent || truncates) && file.state.lock().sealed { self.set_sealed(file, false) } else { Ok(()) }
    }

    pub(super) fn send_if_closed(&self, path: Option<&LakePath>, file: &Arc<File>) -> Result<()> {
        if file.writers.lock().open > 0 {
            return Ok(());
        }
        match self.journaled_at(path, file)? {
            Some(path) if delta_log::is_commit(&path) && file.size() == 0 => self.abandon(&path),
            Some(path) if delta_log::is_commit(&path) => self.send_now(&path)?,
            Some(path) => {
                self.seal(file)?;
                self.enqueue(path);
            }
            None => {}
        }
        Ok(())
    }

    /// Sends what an earlier daemon left sealed. The rest was never closed.
    pub(crate) fn resume_uploads(&self) -> Result<()> {
        let pending = self.pending_uploads();
        if self.sender.is_none() && !pending.is_empty() {
            self.notice(format!(
                "{} upload(s) of an earlier writethrough run are kept, and go out with the next one",
                pending.len()
            ));
            return Ok(());
        }
        for path in pending {
            let Some(file) = self.journal.file(&path) else { continue };
            let is_sealed = file.state.lock().sealed;
            if is_sealed {
                self.enqueue(path);
            } else {
                self.notice(format!("{path} was still being written when lsm-mount stopped, so it was not sent"));
                self.abandon(&path);
            }
        }
        Ok(())
    }

    /// Where the journal has `file`, if it does.
    fn journaled_at(&self, path: Option<&LakePath>, file: &Arc<File>) -> Result<Option<LakePath>> {
        let real = path
            .filter(|_| self.sender.is_some() && file.links() > 0)
            .map(|path| self.follow_parent(path))
            .transpose()?;
        Ok(real.filter(|real| is_same(self.journal.tree().get(real), file)))
    }

    fn seal(&self, file: &Arc<File>) -> Result<()> {
        // Checked first, since the gate is held for the whole of an upload.
        if file.state.lock().sealed {
            return Ok(());
        }
        let _gate = file.gate.lock();
        if file.links() > 0 { self.set_sealed(file, true) } else { Ok(()) }
    }

    fn set_sealed(&self, file: &Arc<File>, sealed: bool) -> Result<()> {
        self.journal.change(|tree| {
            tree.restate(file, |state| state.sealed = sealed);
            Ok(())
        })
    }

    fn abandon(&self, path: &LakePath) {
        let cleared = self.journal.clear(path);
        cleared.unwrap_or_else(|error| tracing::warn!("cannot drop {path} from the journal: {error}"));
        self.announce(path);
    }

    fn take_conflict(&self, path: &LakePath) -> Result<()> {
        let conflicts = &mut self.uploads.0.lock().conflicts;
        let about_it = conflicts.iter().position(|(about, _)| about == path);
        about_it.map_or(Ok(()), |at| Err(conflicts.remove(at).1))
    }

    fn enqueue(&self, path: LakePath) {
        let mut queue = self.uploads.0.lock();
        if queue.queued.insert(path.clone()) {
            queue.waiting.push_back(path);
        }
        if let Some(mirror) = self.me.upgrade().filter(|_| queue.workers < WORKERS) {
            queue.workers += 1;
            tasks::spawn(move || mirror.work());
        }
    }

    fn work(&self) {
        loop {
            let mut queue = self.uploads.0.lock();
            let (Some(sender), Some(path)) = (&self.sender, queue.waiting.pop_front()) else {
                queue.workers -= 1;
                return;
            };
            drop(queue);
            if self.journal.file(&path).is_some_and(|file| file.writers.lock().was_sent_before) {
                std::thread::sleep(RESAVE_DELAY);
            }
            self.uploads.0.lock().queued.remove(&path);
            if let Err(error) = self.upload(sender, &path, false) {
                tracing::error!("{error}; it stays in the journal and will be tried again");
                self.retry_later();
            }
        }
    }

    fn retry_later(&self) {
        if std::mem::replace(&mut self.uploads.0.lock().retry_is_due, true) {
            return;
        }
        let me = self.me.clone();
        tasks::spawn(move || {
            std::thread::sleep(RETRY_AFTER);
            if let Some(mirror) = me.upgrade() {
                mirror.uploads.0.lock().retry_is_due = false;
                mirror
                    .pending_uploads()
                    .into_iter()
                    .filter(|path| !delta_log::is_commit(path))
                    .for_each(|path| mirror.enqueue(path));
            }
        });
    }

    /// A conflict is no failure here: both versions are stored, and it waits to be reported.
    fn upload(&self, sender: &Sender, path: &LakePath, even_if_open: bool) -> Result<()> {
        let Some(file) = self.journal.file(path) else { return Ok(()) };
        let _gate = file.gate.lock();
        let (Some(slot), Some(dir)) = (self.journal.slot(path), path.parent()) else { return Ok(()) };
        let (is_open, was_sent) = {
            let writers = file.writers.lock();
            (writers.open > 0, writers.sent)
        };
        if !is_same(Some(&slot), &file) || (is_open && !even_if_open) {
            return Ok(());
        }
        let stored = match slot.base.clone().filter(|_| was_sent) {
            Some(entry) => Stored::InPlace(Version { dir, entry }),
            None => {
                let how = Sending {
                    path,
                    id: file.id,
                    expect: &Expect::of(slot.base.as_deref()),
                    on_conflict: OnConflict::KeepBoth,
                    appends: Appends::NotNeeded,
                    afterwards: Afterwards::Bytes,
                };
                self.send(sender, &self.payload(&FileRef::of(file.clone())), &how)?
            }
        };
        let (version, stays) = match stored {
            Stored::InPlace(version) => (version, file.writers.lock().open > 0),
            Stored::Aside(version, conflict) => {
                tracing::warn!("{conflict}");
                self.uploads.0.lock().conflicts.push((path.clone(), conflict));
                (version, false)
            }
        };
        let mut writers = file.writers.lock();
        (writers.sent, writers.was_sent_before) = (stays, true);
        drop(writers);
        self.journal.change(|tree| {
            if !is_same(tree.get(path), &file) {
                return Ok(());
            }
            if stays {
                tree.put(path, Slot { entry: slot.entry, base: Some(version.entry) });
            } else {
                tree.clear(path);
                tree.restate(&file, |state| (state.content, state.sealed) = (Content::Remote(version), false));
            }
            Ok(())
        })
    }
}

fn is_being_released(file: &File) -> bool {
    let writers = file.writers.lock();
    writers.open > 0 && writers.closed_at.is_some_and(|at| at.elapsed() < RELEASE_PATIENCE)
}

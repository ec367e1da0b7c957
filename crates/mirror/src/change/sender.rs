//! Every change that goes to the store: conditional, written to the audit log, and made known to the listings.

use std::fs::{File, OpenOptions};
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;

use crate::cache::disk::Key;
use crate::cache::{BLOCK, Cache};
use crate::listings::Listings;
use crate::overlay::next_id;
use crate::policy::WritePermit;
use crate::store::{Expect, Remote, Store, UPLOAD_PREFIX, Upload, Version};
use crate::{Error, ErrorKind, FileRef, LakePath, Mirror, Result, delta_log, error};

const AUDIT_LOG: &str = "audit.jsonl";
/// Leaves room for the mark of a conflict within the longest name.
const MAX_STEM_CHARS: usize = 200;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OnConflict {
    Fail,
    /// Ours is stored under another name. Nothing in a Delta log ever is.
    KeepBoth,
}

/// Where a file to be sent comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Author {
    /// Fabric's own mount writes through the Blob API too, so no job there counts on appending to it through Hadoop.
    Mount,
    Program,
    /// Nobody is about to read it back, so it is not cached under its new name.
    Copy,
}

pub(crate) enum Stored {
    InPlace(Version),
    /// Under another name, with the conflict to report.
    Aside(Version, Error),
}

impl Stored {
    pub fn version(&self) -> &Version {
        let (Self::InPlace(version) | Self::Aside(version, _)) = self;
        version
    }
}

pub(crate) struct Sender {
    permit: WritePermit,
    store: Arc<dyn Store>,
    listings: Arc<Listings>,
    cache: Arc<Cache>,
    audit: Mutex<File>,
    /// Tells our temporary names from those of other sandboxes.
    signature: String,
}

impl Sender {
    pub fn new(
        permit: WritePermit,
        store: Arc<dyn Store>,
        listings: Arc<Listings>,
        cache: Arc<Cache>,
        sandbox_dir: &Path,
    ) -> Result<Self> {
        let audit = OpenOptions::new().create(true).append(true).open(sandbox_dir.join(AUDIT_LOG))?.into();
        let signature = Key::of(&[&sandbox_dir.to_string_lossy()]).to_string()[..8].to_owned();
        Ok(Self { permit, store, listings, cache, audit, signature })
    }

    pub fn make_dir(&self, path: &LakePath) -> Result<()> {
        if self.listings.stat(path)?.value.is_some() {
            return Err(error::exists(path));
        }
        self.audited("mkdir", path, None, || self.store.make_dir(self.permit, path))?;
        self.listings.learn(path, Some(Arc::new(Remote::folder(path.name()))));
        Ok(())
    }

    pub fn rename(&self, from: &LakePath, source: &Remote, to: &LakePath, expect: &Expect) -> Result<Arc<Remote>> {
        let rename = || self.store.rename(self.permit, from, source, to, expect);
        let moved = Arc::new(self.audited("rename", from, Some(to), rename)?);
        self.listings.learn(from, None);
        self.listings.learn(to, Some(moved.clone()));
        Ok(moved)
    }

    fn put_new(&self, path: &LakePath, upload: &Upload) -> Result<Arc<Remote>> {
        let entry = Arc::new(self.audited("upload", path, None, || self.store.put_new(self.permit, path, upload))?);
        self.listings.learn(path, Some(entry.clone()));
        Ok(entry)
    }

    /// A file goes only if it is still `seen`.
    pub fn delete(&self, path: &LakePath, seen: &Remote, recursive: bool) -> Result<()> {
        let etag = (!seen.is_dir).then_some(&*seen.etag);
        self.audited("delete", path, None, || self.store.delete(self.permit, path, etag, recursive))?;
        self.listings.learn(path, None);
        Ok(())
    }

    /// For a change that is not to a file. The entry is written first, so that a crash cannot hide it.
    pub fn audited_call<T>(&self, action: &str, url: &str, send: impl FnOnce(WritePermit) -> Result<T>) -> Result<T> {
        self.record(action, url, None, None)?;
        send(self.permit).inspect_err(|error| drop(self.record(action, url, None, Some(error))))
    }

    fn record(&self, action: &str, url: &str, to: Option<&LakePath>, failure: Option<&Error>) -> std::io::Result<()> {
        let mut entry = json!({"time": chrono::Utc::now(), "action": action, "url": url});
        to.inspect(|to| entry["to"] = to.url().into());
        failure.inspect(|failure| entry["failed"] = failure.message.clone().into());
        self.audit.lock().write_all(format!("{entry}\n").as_bytes())
    }

    /// Where a file is uploaded. It is the same after a crash, so that the next try takes over what this one left.
    pub fn temporary(&self, dir: &LakePath, file_id: u64) -> LakePath {
        dir.child(&format!("{UPLOAD_PREFIX}{}-{file_id}", self.signature))
    }

    /// A failure leaves only a hidden file behind.
    pub fn discard(&self, temporary: &LakePath) {
        let _ = self.store.delete(self.permit, temporary, None, false);
    }

    /// The entry is written first, so that a crash cannot hide a change.
    fn audited<T>(
        &self,
        action: &str,
        path: &LakePath,
        to: Option<&LakePath>,
        send: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let record = |failure: Option<&Error>| self.record(action, &path.url(), to, failure);
        record(None)?;
        send().map_err(|error| {
            let _ = record(Some(&error));
            if matches!(error.kind, ErrorKind::Conflict | ErrorKind::Exists | ErrorKind::NotFound | ErrorKind::NotEmpty)
            {
                [path].into_iter().chain(to).for_each(|path| self.listings.forget(path));
            }
            error.context(format_args!("cannot {action} {}", to.unwrap_or(path)))
        })
    }
}

impl Mirror {
    /// A reader sees all of the file or none of it: it goes in one request, or under a temporary name that is renamed.
    pub(crate) fn send(
        &self,
        sender: &Sender,
        path: &LakePath,
        file: &FileRef,
        expect: &Expect,
        on_conflict: OnConflict,
        author: Author,
    ) -> Result<Stored> {
        let dir = path.parent().ok_or_else(|| error::exists(path))?;
        let temporary = sender.temporary(&dir, file.id().unwrap_or_else(next_id));
        let read = |offset, length| self.read_exactly(file, offset, length);
        let upload = Upload { size: file.attributes().size, read: &read };
        let stored_as = |entry| {
            let version = Version { dir: dir.clone(), entry };
            if author != Author::Copy {
                sender.cache.seed(&version, read);
            }
            version
        };

        // A log keeps to the rename, whose condition Microsoft documents for OneLake.
        let is_final = (author == Author::Mount || delta_log::is_data_file(path.name())) && path.delta_log().is_none();
        let mut reply_was_lost = false;
        if is_final && *expect == Expect::Absent && sender.store.can_put(path, upload.size) {
            match sender.put_new(path, &upload) {
                Ok(entry) => return Ok(Stored::InPlace(stored_as(entry))),
                // The longer way retries, and finds out what is wrong.
                Err(error) => reply_was_lost = error.kind == ErrorKind::Unavailable,
            }
        }

        let discard = || sender.discard(&temporary);
        let uploaded =
            sender.audited("upload", &temporary, Some(path), || sender.store.write(sender.permit, &temporary, &upload));
        let uploaded = uploaded.inspect_err(|error| {
            if error.kind != ErrorKind::Unavailable {
                discard();
            }
        })?;
        let place = |path: &LakePath, expect| {
            let entry = sender.rename(&temporary, &uploaded, path, expect)?;
            Ok(stored_as(self.own_version(file, &uploaded, Version { dir: dir.clone(), entry })))
        };

        let outcome = place(path, expect).map(Stored::InPlace).or_else(|error: Error| {
            let is_conflict = matches!(error.kind, ErrorKind::Exists | ErrorKind::Conflict | ErrorKind::NotFound);
            let keeps_both = on_conflict == OnConflict::KeepBoth && path.delta_log().is_none();
            if !is_conflict || !(keeps_both || reply_was_lost) {
                return Err(error);
            }
            // An earlier try may have got through, just before a crash or with its reply lost.
            let theirs = self.listings.confirm(path)?.value.map(|entry| Version { dir: dir.clone(), entry });
            if let Some(theirs) = theirs
                && self.same_bytes(file, &theirs)?
            {
                discard();
                return Ok(Stored::InPlace(theirs));
            }
            if !keeps_both {
                return Err(error);
            }
            let aside = dir.child(&conflict_name(path.name()));
            let version = place(&aside, &Expect::Absent)?;
            [path, &aside].into_iter().for_each(|path| self.announce(path));
            let conflict = format!("{path} was changed on OneLake meanwhile; that version stays, and yours is {aside}");
            Ok(Stored::Aside(version, ErrorKind::Conflict.because(conflict)))
        });
        outcome.inspect_err(|_| discard())
    }

    /// A new ETag was learned a moment after the rename, so it could be that of another writer's file of the same size.
    /// That is a real risk for a small file such as a watermark, and none in a table, whose files are written once.
    fn own_version(&self, file: &FileRef, uploaded: &Remote, found: Version) -> Arc<Remote> {
        let path = found.path();
        let is_written_once = path.delta_log().is_some() || path.is_in_tables();
        let is_in_doubt = !found.entry.is(uploaded) && uploaded.size <= BLOCK && !is_written_once;
        if !is_in_doubt || self.same_bytes(file, &found).unwrap_or(false) {
            return found.entry;
        }
        self.listings.forget(&path);
        self.announce(&path);
        Arc::new(uploaded.renamed(&path))
    }

    /// Sends a file to a name that must be free.
    pub(super) fn send_new(&self, sender: &Sender, path: &LakePath, file: &FileRef) -> Result<()> {
        if self.look_real(path)?.value.is_some() {
            return Err(error::exists(path));
        }
        self.send(sender, path, file, &Expect::Absent, OnConflict::Fail, Author::Program).map(drop)
    }

    pub(crate) fn same_bytes(&self, ours: &FileRef, theirs: &Version) -> Result<bool> {
        if theirs.entry.is_dir || theirs.entry.size != ours.attributes().size {
            return Ok(false);
        }
        let compared = self.copy_bytes(ours, theirs.entry.size, |offset, bytes| {
            let is_equal = self.cache.read(theirs, offset, bytes.len())? == bytes;
            if is_equal { Ok(()) } else { Err(ErrorKind::Conflict.because("")) }
        });
        match compared {
            Err(error) if error.kind == ErrorKind::Conflict => Ok(false),
            other => other.map(|()| true),
        }
    }
}

/// `report.csv` becomes `report.conflict-<time>.csv`.
fn conflict_name(name: &str) -> String {
    let (stem, extension) =
        name.split_at(name.rfind('.').filter(|&dot| dot > 0 && name.len() - dot < 16).unwrap_or(name.len()));
    let stem: String = stem.chars().take(MAX_STEM_CHARS).collect();
    format!("{stem}.conflict-{}{extension}", chrono::Utc::now().format("%Y%m%dT%H%M%S%3fZ"))
}

//! Every change that goes to the store: conditional, written to the audit log, and made known to the listings.

use std::fs::{File, OpenOptions};
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;

use super::Sending;
use super::temporaries::Temporaries;
use crate::listings::Listings;
use crate::payload::Payload;
use crate::policy::WritePermit;
use crate::store::{Expect, Remote, Store};
use crate::{Error, ErrorKind, LakePath, Result, error, tasks};

const AUDIT_LOG: &str = "audit.jsonl";

/// Whether the file that has a name now is the one that was renamed to it, given the MD5 stored with it.
type Recognize<'a> = &'a dyn Fn(&Arc<Remote>, Option<String>) -> bool;

/// What a renamed file or folder has become.
pub(super) struct Moved {
    pub entry: Arc<Remote>,
    /// If not, `entry` has the old ETag, which makes the next change a conflict.
    pub is_known: bool,
}

pub(crate) struct Sender {
    permit: WritePermit,
    store: Arc<dyn Store>,
    listings: Arc<Listings>,
    audit: Mutex<File>,
    pub(super) temporaries: Temporaries,
}

impl Sender {
    /// Removes the hidden files that an earlier daemon left in the store.
    pub fn new(
        permit: WritePermit,
        store: Arc<dyn Store>,
        listings: Arc<Listings>,
        sandbox_dir: &Path,
    ) -> Result<Self> {
        let audit = OpenOptions::new().create(true).append(true).open(sandbox_dir.join(AUDIT_LOG))?.into();
        let sender = Self { permit, store, listings, audit, temporaries: Temporaries::open(sandbox_dir)? };
        tasks::parallel_map(&sender.temporaries.noted(), tasks::MAX_REQUESTS, |left| sender.discard(left));
        Ok(sender)
    }

    pub fn make_dir(&self, path: &LakePath) -> Result<()> {
        if self.listings.stat(path)?.value.is_some() {
            return Err(error::exists(path));
        }
        self.audited("mkdir", path, None, || self.store.make_dir(self.permit, path))?;
        self.listings.learn(path, Some(Arc::new(Remote::folder(path.name()))));
        Ok(())
    }

    /// OneLake gives a file a new ETag and need not say which, so that is known only if there is a way to `recognize`
    /// the file.
    pub(super) fn rename(
        &self,
        from: &LakePath,
        source: &Remote,
        to: &LakePath,
        expect: &Expect,
        recognize: Option<Recognize>,
    ) -> Result<Moved> {
        let rename = || self.store.rename(self.permit, from, source, to, expect);
        let found = self.audited("rename", from, Some(to), rename)?.map(Arc::new).or_else(|| {
            let recognize = recognize?;
            let (found, md5) = self.store.stat_with_md5(to).ok()??;
            Some(Arc::new(found)).filter(|found| !found.is_dir && found.size == source.size && recognize(found, md5))
        });
        let moved = Moved { is_known: found.is_some(), entry: found.unwrap_or_else(|| source.renamed(to).into()) };
        self.listings.learn(from, None);
        self.listings.learn(to, Some(moved.entry.clone()));
        if !moved.is_known {
            self.listings.forget(to);
        }
        Ok(moved)
    }

    pub(super) fn can_put(&self, path: &LakePath, size: u64) -> bool {
        self.store.can_put(path, size)
    }

    pub(super) fn put_new(&self, path: &LakePath, payload: &Payload) -> Result<Arc<Remote>> {
        let entry = Arc::new(self.audited("upload", path, None, || self.store.put_new(self.permit, path, payload))?);
        self.listings.learn(path, Some(entry.clone()));
        Ok(entry)
    }

    /// Stores a file under a hidden name in `dir`. Returns that, and what [`Store::write`] does.
    pub(super) fn upload(
        &self,
        dir: &LakePath,
        how: &Sending,
        payload: &Payload,
        with_md5: bool,
    ) -> Result<(LakePath, Remote, Option<String>)> {
        let temporary = self.temporaries.note(dir, how.id)?;
        let write = || self.store.write(self.permit, &temporary, payload, with_md5);
        let (uploaded, md5) = self.audited("upload", &temporary, Some(how.path), write).inspect_err(|error| {
            if error.kind != ErrorKind::Unavailable {
                self.discard(&temporary);
            }
        })?;
        Ok((temporary, uploaded, md5))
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

    /// While the store cannot be reached, it stays for the next daemon to remove.
    pub(super) fn discard(&self, temporary: &LakePath) {
        let failure = self.store.delete(self.permit, temporary, None, false).err().map(|error| error.kind);
        if !matches!(failure, Some(ErrorKind::Unavailable | ErrorKind::Offline | ErrorKind::SignIn)) {
            self.temporaries.forget(temporary);
        }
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

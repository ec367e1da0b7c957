//! One file's way to the store. A reader sees all of it or none: it goes in one request, or under a temporary name
//! that is then renamed.

use std::sync::Arc;

use super::sender::{Moved, Sender};
use crate::payload::Payload;
use crate::store::{Expect, Remote, Version};
use crate::{Error, ErrorKind, LakePath, Mirror, Result, delta_log, error};

/// Leaves room for the mark of a conflict within the longest name.
const MAX_STEM_CHARS: usize = 200;

pub(crate) struct Sending<'a> {
    pub path: &'a LakePath,
    /// The same for each try at one file, so that a try takes over what the last one left.
    pub id: u64,
    pub expect: &'a Expect,
    pub on_conflict: OnConflict,
    pub appends: Appends,
    pub afterwards: Afterwards,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OnConflict {
    Fail,
    /// Ours is stored under another name. Nothing in a Delta log ever is.
    KeepBoth,
}

/// Whether Hadoop must be able to append to the stored file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Appends {
    /// As to what Spark and `notebookutils.fs` write on Fabric.
    Needed,
    /// It cannot to what Fabric's mount and `fastcp` write, which use the Blob API.
    NotNeeded,
}

/// What the sender needs of the stored file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Afterwards {
    Nothing,
    /// To replace it later without a conflict.
    Version,
    /// Its version, and its bytes in the cache.
    Bytes,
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

impl Mirror {
    pub(crate) fn send(&self, sender: &Sender, payload: &Payload, how: &Sending) -> Result<Stored> {
        let path = how.path;
        let dir = path.parent().ok_or_else(|| error::exists(path))?;
        let stored_as = |entry| {
            let version = Version { dir: dir.clone(), entry };
            if how.afterwards == Afterwards::Bytes {
                self.cache.seed(&version, payload);
            }
            version
        };

        let is_data_file = delta_log::is_data_file(path.name());
        // A log keeps to the rename, whose condition Microsoft documents for OneLake.
        let is_final = (is_data_file || how.appends == Appends::NotNeeded) && path.delta_log().is_none();
        let mut reply_was_lost = false;
        if is_final && *how.expect == Expect::Absent && sender.can_put(path, payload.size) {
            match sender.put_new(path, payload) {
                Ok(entry) => return Ok(Stored::InPlace(stored_as(entry))),
                // The longer way retries, and finds out what is wrong.
                Err(error) => reply_was_lost = error.kind == ErrorKind::Unavailable,
            }
        }

        let is_written_once = (is_data_file && path.is_in_tables()) || delta_log::is_commit(path);
        let must_be_sure = how.afterwards != Afterwards::Nothing && !is_written_once;
        let (temporary, uploaded, md5) = sender.upload(&dir, how, payload, must_be_sure)?;
        // The new ETag is learned a moment after the rename, when it could be that of another writer's file.
        let is_ours = |entry: &Arc<Remote>, stored_md5: Option<String>| {
            let has_our_bytes = || self.same_bytes(payload, &Version { dir: dir.clone(), entry: entry.clone() });
            !must_be_sure || (md5.is_some() && md5 == stored_md5) || has_our_bytes().unwrap_or(false)
        };
        let place = |path: &LakePath, expect| {
            let recognize = (how.afterwards != Afterwards::Nothing).then_some(&is_ours as _);
            let Moved { entry, is_known } = sender.rename(&temporary, &uploaded, path, expect, recognize)?;
            sender.temporaries.forget(&temporary);
            if !is_known && recognize.is_some() {
                self.announce(path);
            }
            Ok(if is_known { stored_as(entry) } else { Version { dir: dir.clone(), entry } })
        };

        let outcome = place(path, how.expect).map(Stored::InPlace).or_else(|error: Error| {
            let is_conflict = matches!(error.kind, ErrorKind::Exists | ErrorKind::Conflict | ErrorKind::NotFound);
            let keeps_both = how.on_conflict == OnConflict::KeepBoth && path.delta_log().is_none();
            if !is_conflict || !(keeps_both || reply_was_lost) {
                return Err(error);
            }
            // An earlier try may have got through, just before a crash or with its reply lost.
            let theirs = self.listings.confirm(path)?.value.map(|entry| Version { dir: dir.clone(), entry });
            if let Some(theirs) = theirs
                && self.same_bytes(payload, &theirs)?
            {
                sender.discard(&temporary);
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
        outcome.inspect_err(|_| sender.discard(&temporary))
    }

    pub(crate) fn same_bytes(&self, ours: &Payload, theirs: &Version) -> Result<bool> {
        let stored = Payload::new(theirs.entry.size, |offset, length| self.cache.read(theirs, offset, length));
        Ok(!theirs.entry.is_dir && ours.equals(&stored)?)
    }
}

/// `report.csv` becomes `report.conflict-<time>.csv`.
fn conflict_name(name: &str) -> String {
    let (stem, extension) =
        name.split_at(name.rfind('.').filter(|&dot| dot > 0 && name.len() - dot < 16).unwrap_or(name.len()));
    let stem: String = stem.chars().take(MAX_STEM_CHARS).collect();
    format!("{stem}.conflict-{}{extension}", chrono::Utc::now().format("%Y%m%dT%H%M%S%3fZ"))
}

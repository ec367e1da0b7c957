//! Taking back files that were edited outside the mirror, from a copy of one version.

use std::fs::File;
use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::{IfExists, Removal};
use crate::overlay::Slot;
use crate::payload::Payload;
use crate::store::{Expect, Remote};
use crate::{ErrorKind, FileRef, LakePath, Mirror, Node, Result};

/// Names one version of a file's bytes, across restarts. This is a stored format.
#[derive(Clone, Serialize, Deserialize)]
pub struct Tag(Source);

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Source {
    Remote(Arc<Remote>),
    /// The time is the blob's own, which is the one that outlives the process.
    Local {
        blob: u64,
        size: u64,
        modified: Option<SystemTime>,
    },
}

impl Tag {
    pub fn is_local(&self) -> bool {
        matches!(self.0, Source::Local { .. })
    }
}

impl PartialEq for Tag {
    fn eq(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Source::Remote(a), Source::Remote(b)) => a.is(b),
            (Source::Local { blob, size, modified }, Source::Local { blob: b, size: s, modified: m }) => {
                (blob, size, modified) == (b, s, m)
            }
            _ => false,
        }
    }
}

impl FileRef {
    pub fn tag(&self) -> Tag {
        Tag(match self.content() {
            crate::file::Content::Remote(version) => Source::Remote(version.entry),
            crate::file::Content::Local(blob) => {
                let modified = blob.path().metadata().and_then(|metadata| metadata.modified()).ok();
                Source::Local { blob: blob.id, size: self.attributes().size, modified }
            }
        })
    }
}

impl Mirror {
    /// Stores `copy` at `path`, where the editor saw `base` or nothing. `sync_names` then makes it last.
    ///
    /// Returns `None`, and changes nothing, unless `is_unchanged` holds once the copy has been read.
    pub fn import(
        &self,
        path: &LakePath,
        base: Option<&Tag>,
        copy: &File,
        is_unchanged: &dyn Fn() -> bool,
    ) -> Result<Option<Tag>> {
        let payload = Payload::on_disk(copy)?;
        // A link, a chmod or a crash changes a file's times and not its bytes.
        if let Some(Node::File(present)) = self.look(path)?.value
            && self.payload(&present).equals(&payload).unwrap_or(false)
        {
            return Ok(is_unchanged().then(|| present.tag()));
        }

        let mut draft = self.draft(path, IfExists::Replace)?;
        let copied = payload.copy(|_, bytes| draft.append(bytes));
        if !is_unchanged() {
            return Ok(None);
        }
        copied?;
        let seen = match base {
            Some(Tag(Source::Local { .. })) => None,
            Some(Tag(Source::Remote(entry))) => Some(Some(entry.clone())),
            None => Some(None),
        };
        if let Some(seen) = &seen {
            draft.to.seen = Expect::of(seen.as_deref());
        }
        let (real, was_live) = (draft.to.real.clone(), self.is_live(&draft.to.real));
        if self.sender.is_none() {
            draft.blob.sync()?;
        }
        self.finish(draft)?;
        // A later push may replace only what the editor saw.
        if let (Some(base), true, None) = (seen, was_live, &self.sender) {
            self.edits.change(|tree| {
                tree.get(&real).cloned().inspect(|slot| tree.put(&real, Slot { entry: slot.entry.clone(), base }));
                Ok(())
            })?;
        }
        Ok(Some(self.file(path)?.tag()))
    }

    /// Removes a file, unless it has changed since it was `seen`.
    pub fn remove_if_still(&self, path: &LakePath, seen: &Tag) -> Result<()> {
        if self.file(path)?.tag() != *seen {
            return Err(ErrorKind::Conflict.because(format!("{path} was changed meanwhile, so it was not removed")));
        }
        self.remove(path, Removal::File)
    }
}

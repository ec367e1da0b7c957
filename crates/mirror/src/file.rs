//! A file apart from its names, so that it can be renamed or removed while it is open.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Instant, SystemTime};

use parking_lot::Mutex;

use crate::node::{Attributes, Stamps};
use crate::overlay::{Blob, next_id};
use crate::store::{Remote, Version};

/// A file that was found. It keeps giving that file's bytes, or an error, whatever takes its name.
#[derive(Clone)]
pub struct FileRef(pub(crate) Held);

#[derive(Clone)]
pub(crate) enum Held {
    /// Small, since a walk holds millions.
    Remote(Version),
    Editable(Arc<File>),
}

/// A rename in the store, which can give a file a new ETag.
pub struct Renamed {
    pub(crate) before: Arc<Remote>,
    pub(crate) after: Version,
}

impl FileRef {
    pub(crate) fn remote(version: Version) -> Self {
        Self(Held::Remote(version))
    }

    pub(crate) fn of(file: Arc<File>) -> Self {
        Self(Held::Editable(file))
    }

    pub fn attributes(&self) -> Attributes {
        match &self.0 {
            Held::Remote(version) => Stamps::default().attributes(version.entry.size, version.entry.modified),
            Held::Editable(file) => {
                let state = file.state.lock();
                let links = match state.content {
                    Content::Remote(_) => 1,
                    Content::Local(_) => file.links(),
                };
                let upstream = file.origin.as_ref().map_or(SystemTime::UNIX_EPOCH, |origin| origin.modified);
                Attributes { links, ..state.stamps.attributes(state.size, upstream) }
            }
        }
    }

    /// Equal for all names of one local file.
    pub fn id(&self) -> Option<u64> {
        match &self.0 {
            Held::Remote(_) => None,
            Held::Editable(file) => Some(file.id),
        }
    }

    /// Whether its bytes are in the sandbox or the journal, rather than on OneLake.
    pub fn is_local(&self) -> bool {
        self.version().is_none()
    }

    /// Makes this and its later clones share their changes.
    pub fn make_editable(&mut self) {
        self.editable();
    }

    /// Whether `found`, which has this file's name now, is still this file. If so, this learns what happened to it.
    pub fn catch_up(&mut self, found: &Self) -> bool {
        if self.id().is_some() && self.id() == found.id() {
            return true;
        }
        let Some(held) = self.version() else { return false };
        match (&self.0, &found.0) {
            (_, Held::Editable(file)) if !file.origin.as_ref().is_some_and(|origin| origin.is(&held.entry)) => {
                return false;
            }
            (_, Held::Remote(version)) if !version.entry.is(&held.entry) => return false,
            // It may have been renamed on OneLake.
            (Held::Editable(file), Held::Remote(version)) => {
                if let Content::Remote(content) = &mut file.state.lock().content {
                    *content = version.clone();
                }
            }
            _ => *self = found.clone(),
        }
        true
    }

    /// If this is the file that was renamed, it goes on as the same file under its new version.
    pub fn follow(&mut self, Renamed { before, after }: &Renamed) {
        let follow = |version: &mut Version| {
            if version.entry.is(before) {
                *version = after.clone();
            }
        };
        match &mut self.0 {
            Held::Remote(version) => follow(version),
            Held::Editable(file) => {
                if let Content::Remote(version) = &mut file.state.lock().content {
                    follow(version);
                }
            }
        }
    }

    pub(crate) fn editable(&mut self) -> Arc<File> {
        let file = match &self.0 {
            Held::Editable(file) => return file.clone(),
            Held::Remote(version) => File::new(Content::Remote(version.clone()), version.entry.size, Stamps::default()),
        };
        self.0 = Held::Editable(file.clone());
        file
    }

    pub(crate) fn content(&self) -> Content {
        match &self.0 {
            Held::Remote(version) => Content::Remote(version.clone()),
            Held::Editable(file) => file.state.lock().content.clone(),
        }
    }

    pub(crate) fn version(&self) -> Option<Version> {
        match self.content() {
            Content::Remote(version) => Some(version),
            Content::Local(_) => None,
        }
    }
}

#[derive(Clone)]
pub(crate) enum Content {
    Remote(Version),
    Local(Arc<Blob>),
}

pub(crate) struct File {
    /// Grows with the time of creation.
    pub id: u64,
    /// The remote file that it began as.
    origin: Option<Arc<Remote>>,
    pub state: Mutex<FileState>,
    /// Held while the bytes change or are uploaded, so that an upload is of one version.
    pub gate: Mutex<()>,
    /// Its names in the overlay.
    pub links: AtomicU32,
    pub writers: Mutex<Writers>,
}

#[derive(Clone)]
pub(crate) struct FileState {
    pub content: Content,
    pub size: u64,
    pub stamps: Stamps,
    /// In the journal: it was closed at least once, so it is to be sent even after a crash.
    pub sealed: bool,
}

/// Who is writing to a file in the journal.
#[derive(Default)]
pub(crate) struct Writers {
    pub open: u32,
    /// When a descriptor was closed, if nothing was written since.
    pub closed_at: Option<Instant>,
    /// OneLake has its present bytes.
    pub sent: bool,
    pub was_sent_before: bool,
}

impl File {
    pub fn new(content: Content, size: u64, stamps: Stamps) -> Arc<Self> {
        Self::with_id(next_id(), FileState { content, size, stamps, sealed: false })
    }

    pub fn with_id(id: u64, state: FileState) -> Arc<Self> {
        let origin = match &state.content {
            Content::Remote(version) => Some(version.entry.clone()),
            Content::Local(_) => None,
        };
        let (gate, links, writers) = Default::default();
        Arc::new(Self { id, origin, state: Mutex::new(state), gate, links, writers })
    }

    pub fn links(&self) -> u32 {
        self.links.load(Ordering::Relaxed)
    }

    pub fn size(&self) -> u64 {
        self.state.lock().size
    }

    pub fn blob(&self) -> Option<Arc<Blob>> {
        match &self.state.lock().content {
            Content::Local(blob) => Some(blob.clone()),
            Content::Remote(_) => None,
        }
    }
}

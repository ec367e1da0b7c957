//! What is found at a path.

use std::sync::Arc;
use std::time::{Instant, SystemTime};

use serde::{Deserialize, Serialize};

use crate::store::{Remote, Version};
use crate::{FileRef, LakePath};

/// OneLake has no modes. As on Fabric's own mount, any file may be run.
const DEFAULT_MODE: u16 = 0o755;

#[derive(Clone)]
pub enum Node {
    Dir(Box<Attributes>),
    File(FileRef),
    /// Only a sandbox holds these, and the mirror never follows one.
    Symlink(Arc<str>, Box<Attributes>),
}

impl Node {
    pub(crate) fn remote(dir: &LakePath, entry: Arc<Remote>) -> Self {
        if entry.is_dir {
            Self::dir(entry.modified)
        } else {
            Self::File(FileRef::remote(Version { dir: dir.clone(), entry }))
        }
    }

    pub fn dir(modified: SystemTime) -> Self {
        Self::Dir(Box::new(Stamps::default().attributes(0, modified)))
    }

    pub fn attributes(&self) -> Attributes {
        match self {
            Self::Dir(attributes) | Self::Symlink(_, attributes) => **attributes,
            Self::File(file) => file.attributes(),
        }
    }

    pub fn is_dir(&self) -> bool {
        matches!(self, Self::Dir(_))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Attributes {
    pub size: u64,
    pub mode: u16,
    pub links: u32,
    pub modified: SystemTime,
    pub changed: SystemTime,
    pub accessed: SystemTime,
}

/// An answer, and when OneLake must be asked again.
pub struct Seen<T> {
    pub value: T,
    pub fresh_until: Instant,
}

/// A change of attributes.
#[derive(Clone, Copy, Default)]
pub struct Update {
    pub mode: Option<u16>,
    pub modified: Option<SystemTime>,
    pub accessed: Option<SystemTime>,
}

/// The attributes that were set locally.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Stamps {
    pub mode: Option<u16>,
    /// Chrono's type, since serde refuses a `SystemTime` before 1970.
    modified: Option<chrono::DateTime<chrono::Utc>>,
    #[serde(skip)]
    changed: Option<SystemTime>,
    #[serde(skip)]
    accessed: Option<SystemTime>,
}

impl Stamps {
    pub fn new(mode: Option<u16>) -> Self {
        let now = SystemTime::now();
        Self { mode, modified: Some(now.into()), changed: Some(now), accessed: Some(now) }
    }

    pub fn apply(&mut self, update: Update) {
        self.mode = update.mode.or(self.mode);
        self.accessed = update.accessed.or(self.accessed);
        if let Some(modified) = update.modified {
            self.set_modified(modified);
        }
        self.changed = Some(SystemTime::now());
    }

    pub fn set_modified(&mut self, modified: SystemTime) {
        // Chrono panics beyond the year 262,000.
        const LIMIT: std::time::Duration = std::time::Duration::from_secs(1 << 36);
        let distance = modified.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_else(|before| before.duration());
        self.modified = Some(if distance < LIMIT { modified } else { SystemTime::UNIX_EPOCH + LIMIT }.into());
    }

    /// Notes that the content changed.
    pub fn touch(&mut self) {
        self.apply(Update { modified: Some(SystemTime::now()), ..Update::default() });
    }

    pub fn attributes(&self, size: u64, modified_upstream: SystemTime) -> Attributes {
        let modified = self.modified.map_or(modified_upstream, SystemTime::from);
        Attributes {
            size,
            mode: self.mode.unwrap_or(DEFAULT_MODE),
            links: 1,
            modified,
            changed: self.changed.unwrap_or(modified),
            accessed: self.accessed.unwrap_or(modified),
        }
    }
}

//! The mirror's folders as Windows sees them: respelled, in ProjFS's order, and looked up in any case.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use lsm_mirror::{Error, ErrorKind, Location, Node, Optional, Result};

use super::provider::Provider;
use super::volume::{Entry, Volume};
use crate::intake::{Disk, join};
use crate::windows_names::{self as names, decode};

/// A junction on disk, so that each file has one placeholder.
const DEFAULT: &str = "default";
/// Listed, unlike on Linux, so that the mount point gets a link to it.
const EVERYTHING: &str = ".onelake";
/// NTFS's limit, in UTF-16 units.
const MAX_NAME: usize = 255;
/// Enough for the folders that programs are walking at one time.
const MAX_REMEMBERED: usize = 256;

/// Saves sorting a folder again for each of its files.
#[derive(Default)]
pub(super) struct Remembered {
    era: u64,
    folders: HashMap<String, (Arc<[Entry]>, Instant)>,
}

impl Remembered {
    pub fn forget(&mut self, dir: &str) {
        self.folders.remove(dir);
    }

    pub fn clear(&mut self) {
        self.era += 1;
        self.folders.clear();
    }
}

impl Provider {
    pub(super) fn locate(&self, key: &str) -> Result<Location> {
        self.mirror.locate(&format!("/lakehouse/{}", self.lake_key(key)?))
    }

    /// `key` with each name that is on disk in its own case. ProjFS passes on whichever a program wrote.
    pub(super) fn own_spelling(&self, key: &str) -> String {
        key.split('/').fold(String::new(), |dir, name| {
            let given = join(&dir, name);
            if self.ledger.get(&given).is_some() {
                return given;
            }
            let is_it = |child: &String| self.volume.compare(split(child).1, name).is_eq();
            self.ledger.children(&dir).into_iter().find(is_it).unwrap_or(given)
        })
    }

    pub(super) fn entries(&self, dir: &str) -> Result<Arc<[Entry]>> {
        let remembered = self.remembered.lock();
        if let Some((entries, _)) = remembered.folders.get(dir).filter(|(_, until)| *until > Instant::now()) {
            return Ok(entries.clone());
        }
        let era = remembered.era;
        drop(remembered);

        let (children, fresh_until) = match self.locate(dir)? {
            Location::Lake(path) => self.mirror.list(&path).map(|seen| (seen.value, seen.fresh_until))?,
            above => {
                let listed = self.mirror.branches(&above)?.into_iter().map(|(name, _)| name);
                let names = listed.chain(dir.is_empty().then(|| EVERYTHING.into()));
                let names = names.filter(|name| !dir.is_empty() || name != DEFAULT);
                (names.map(|name| (name.into(), branch())).collect(), Instant::now())
            }
        };
        let entries = Arc::<[Entry]>::from(self.spell(dir, children));
        let mut remembered = self.remembered.lock();
        if remembered.era == era {
            if remembered.folders.len() == MAX_REMEMBERED {
                remembered.folders.clear();
            }
            remembered.folders.insert(dir.to_owned(), (entries.clone(), fresh_until));
        }
        Ok(entries)
    }

    /// What `spelling` leads to in a folder, in whichever case it is written.
    pub(super) fn find(&self, dir: &str, spelling: &str) -> Result<Option<Entry>> {
        let location = self.locate(dir)?;
        let entries = match self.entries(dir) {
            // An item can be shared with someone who may not list its workspace.
            Err(error) if error.kind == ErrorKind::Forbidden && !matches!(location, Location::Lake(_)) => {
                Arc::default()
            }
            other => other?,
        };
        let listed = |spelling: &str| entries.binary_search_by(|entry| self.volume.compare(&entry.spelling, spelling));
        if let Ok(at) = listed(spelling) {
            return Ok(Some(entries[at].clone()));
        }
        // Ids, storage accounts and a table's newest files are found without being listed.
        let is_unlisted = |name: &String| names::plain(name) == spelling && listed(&names::marked(name)).is_err();
        let Some(name) = decode(spelling).filter(is_unlisted) else { return Ok(None) };
        let node = match &location {
            Location::Top => None,
            Location::Lake(path) => self.mirror.stat(&path.join(&name)?).optional()?,
            above => self.mirror.branch(above, &name)?.map(|_| branch()),
        };
        Ok(node.filter(is_shown).map(|node| Entry { spelling: spelling.to_owned(), node }))
    }

    fn spell(&self, dir: &str, children: Vec<(Arc<str>, Node)>) -> Vec<Entry> {
        let order = |a: &Entry, b: &Entry| self.volume.compare(&a.spelling, &b.spelling);
        let shown = children.into_iter().filter(|(_, node)| is_shown(node));
        let mut entries: Vec<_> = shown.map(|(name, node)| Entry { spelling: names::plain(&name), node }).collect();
        entries.sort_by(order);
        for twins in entries.chunk_by_mut(|a, b| order(a, b).is_eq()).filter(|twins| twins.len() > 1) {
            // All are marked: one that kept its name would answer for the others, with the wrong bytes.
            for twin in &mut *twins {
                twin.spelling = names::marked(&decode(&twin.spelling).unwrap_or_default());
            }
            let spellings: Vec<_> = twins.iter().map(|twin| &*twin.spelling).collect();
            self.tell_once(format!("in {dir}, names that differ only in case show as {}", spellings.join(" and ")));
        }
        entries.retain(|entry| {
            let fits = entry.spelling.encode_utf16().count() <= MAX_NAME;
            if !fits {
                self.tell_once(format!("{dir}/{} is too long a name for Windows; read it with Spark", entry.spelling));
            }
            fits
        });
        entries.sort_by(order);
        entries
    }
}

/// One pass of a program over a folder, which ProjFS fetches a buffer at a time.
pub(super) struct Enumeration {
    entries: Arc<[Entry]>,
    next: usize,
    pattern: Option<String>,
}

impl Enumeration {
    pub fn new(entries: Arc<[Entry]>) -> Self {
        Self { entries, next: 0, pattern: None }
    }

    /// Offers entries until `add` has no room for one. Returns false if it had none for the first.
    ///
    /// Only the pattern of the first call counts, until a `restart`.
    pub fn resume(
        &mut self,
        volume: &dyn Volume,
        restart: bool,
        pattern: &str,
        mut add: impl FnMut(&Entry) -> bool,
    ) -> bool {
        if restart {
            (self.next, self.pattern) = (0, None);
        }
        let (pattern, mut added_any) = (self.pattern.get_or_insert_with(|| pattern.to_owned()), false);
        while let Some(entry) = self.entries.get(self.next) {
            if pattern.is_empty() || volume.matches(&entry.spelling, pattern) {
                if !add(entry) {
                    return added_any;
                }
                added_any = true;
            }
            self.next += 1;
        }
        true
    }
}

/// A key's folder and its last name.
pub(super) fn split(key: &str) -> (&str, &str) {
    key.rsplit_once('/').unwrap_or(("", key))
}

pub(super) fn is_absence(error: &Error) -> bool {
    matches!(error.kind, ErrorKind::NotFound | ErrorKind::NotADirectory)
}

fn branch() -> Node {
    Node::dir(SystemTime::UNIX_EPOCH)
}

/// A symlink needs a privilege.
fn is_shown(node: &Node) -> bool {
    !matches!(node, Node::Symlink(..))
}

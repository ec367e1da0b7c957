//! The mirror's folders as Windows sees them: respelled, in ProjFS's order, and looked up in any case.

use std::sync::Arc;
use std::time::{Instant, SystemTime};

use lsm_mirror::windows_names::{self as names, decode};
use lsm_mirror::{Error, ErrorKind, Location, Node, Optional, Result};

use super::provider::Provider;
use super::remembered::Listing;
use super::volume::{Entry, position};
use crate::intake::{Disk, join};

/// A junction on disk, so that each file has one placeholder.
const DEFAULT: &str = "default";
/// Listed, unlike on Linux, so that the mount point gets a link to it.
const EVERYTHING: &str = ".onelake";
/// NTFS's limit, in UTF-16 units.
const MAX_NAME: usize = 255;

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
            let is_it =
                |key: &String| self.ledger.get(key).is_some() && self.volume.compare(split(key).1, name).is_eq();
            self.ledger.in_any_case(&dir, name).into_iter().find(is_it).unwrap_or(given)
        })
    }

    /// The keys in the ledger whose names equal that of `key` but for case and marks, itself included.
    pub(super) fn twins(&self, key: &str) -> Vec<String> {
        let unmarked = |key: &str| names::plain(&decode(split(key).1).unwrap_or_default());
        let (dir, name) = (split(key).0, decode(split(key).1).unwrap_or_default());
        let starts = self.ledger.in_any_case(dir, &names::marked_start(&name));
        let mut keys = self.ledger.in_any_case(dir, &names::plain(&name));
        keys.extend(starts.iter().flat_map(|start| self.ledger.beginning_with(start)));
        keys.retain(|other| {
            self.ledger.get(other).is_some() && self.volume.compare(&unmarked(other), &unmarked(key)).is_eq()
        });
        keys.sort();
        keys.dedup();
        keys
    }

    pub(super) fn entries(&self, dir: &str) -> Result<Arc<[Entry]>> {
        let remembered = self.remembered.lock();
        let era = remembered.era;
        if let Some(listing) = remembered.get(dir).filter(|listing| listing.era == era) {
            return Ok(listing.entries);
        }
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
        let has_twins = entries.iter().any(|entry| names::is_marked(&entry.spelling));
        self.remembered.lock().keep(dir, Listing { entries: entries.clone(), fresh_until, has_twins, era });
        Ok(entries)
    }

    /// Entries of a folder, among them all that are like `name`. After a change, only those are looked at again.
    fn entries_like(&self, dir: &str, location: &Location, name: &str) -> Result<Arc<[Entry]>> {
        let remembered = self.remembered.lock();
        let (listing, mut changed, era) = (remembered.get(dir), remembered.changed_like(name), remembered.era);
        drop(remembered);
        match (listing, location) {
            (Some(listing), _) if listing.era == era || changed.is_empty() => Ok(listing.entries),
            (Some(Listing { entries, has_twins: false, .. }), Location::Lake(path)) => {
                let listed = position(&*self.volume, &entries, &names::plain(name));
                changed.extend(listed.and_then(|at| decode(&entries[at].spelling)));
                let mut children = Vec::new();
                for name in changed {
                    children.extend(self.mirror.look(&path.join(&name)?)?.value.map(|node| (name.into(), node)));
                }
                Ok(self.spell(dir, children).into())
            }
            _ => self.entries(dir),
        }
    }

    /// What `spelling` leads to in a folder, in whichever case it is written.
    pub(super) fn find(&self, dir: &str, spelling: &str) -> Result<Option<Entry>> {
        let location = self.locate(dir)?;
        let name = decode(spelling);
        let entries = match self.entries_like(dir, &location, name.as_deref().unwrap_or(spelling)) {
            // An item can be shared with someone who may not list its workspace.
            Err(error) if error.kind == ErrorKind::Forbidden && !matches!(location, Location::Lake(_)) => {
                Arc::default()
            }
            other => other?,
        };
        let listed = |spelling: &str| position(&*self.volume, &entries, spelling);
        if let Some(at) = listed(spelling) {
            return Ok(Some(entries[at].clone()));
        }
        // Ids, storage accounts and a table's newest files are found without being listed.
        let is_unlisted = |name: &String| names::plain(name) == spelling && listed(&names::marked(name)).is_none();
        let Some(name) = name.filter(is_unlisted) else { return Ok(None) };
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

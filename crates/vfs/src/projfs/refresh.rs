//! Taking off the disk what no longer agrees with the mirror, since ProjFS never asks twice.

use lsm_mirror::windows_names::{marked, plain};
use lsm_mirror::{Error, LakePath, Location, Node, Result};

use super::Projection;
use super::folders::{is_absence, split};
use super::volume::Form;
use crate::intake::ledger::{Laid, Real};
use crate::intake::{Depth, Disk, Refusals, ancestors, join, log};

/// `<lakehouse>/Files` and what is above it stay, since links lead there.
const KEPT_LEVELS: usize = 2;

#[derive(Default)]
struct Findings {
    /// Each folder before what it holds.
    stale: Vec<(String, Laid)>,
    /// Folders that may be full, and so hide what the mirror has in them.
    dirs: Vec<String>,
    failure: Option<Error>,
}

impl Projection {
    /// Where `path` is on disk, or else the first name on the way to it that is not. An item can have several names.
    pub(super) fn keys_of(&self, path: &LakePath) -> Vec<String> {
        let (ledger, volume) = (&self.intake.ledger, path.root());
        let (mut keys, mut above) = (Vec::new(), ledger.children(""));
        while let Some(mut key) = above.pop() {
            match self.provider.locate(&key) {
                Ok(Location::Lake(item)) if item == volume => {
                    for name in path.parts().2.split('/').filter(|name| !name.is_empty()) {
                        if !matches!(ledger.get(&key), Some(Laid::Dir { .. })) {
                            break;
                        }
                        let twin = join(&key, &marked(name));
                        key = if ledger.get(&twin).is_some() { twin } else { join(&key, &plain(name)) };
                    }
                    keys.push(key);
                }
                Ok(Location::Lake(_)) | Err(_) => {}
                Ok(_) => above.extend(ledger.children(&key)),
            }
        }
        keys
    }

    /// Makes the disk agree with the mirror at and below `path`, or everywhere. Edits stay.
    pub(super) fn refresh(&self, path: Option<&LakePath>) -> Result<()> {
        let mut turn = self.intake.turn.lock();
        match path {
            None => self.provider.remembered.lock().clear(),
            Some(path) => self.provider.remembered.lock().change([path.parts().2].into_iter()),
        }
        self.provider.catch_up();
        self.clear_graves();
        let mut findings = Findings::default();
        match path {
            None => self.check_folder("", &mut findings),
            Some(path) => self.keys_of(path).iter().for_each(|key| self.check_name(key, &mut findings)),
        }
        let kept = self.forget(findings.stale)?;
        findings.dirs.iter().try_for_each(|dir| self.uncover(dir, &mut turn))?;
        findings.failure.or(kept).map_or(Ok(()), Err)
    }

    /// Gives back the disk space of placeholders at and below `key`. They come back from the cache when opened.
    pub(super) fn evict(&self, key: &str) -> Result<()> {
        let _turn = self.intake.turn.lock();
        self.clear_graves();
        let is_ours = |key: &str| self.provider.volume.look(key).is_ok_and(|(_, form)| form != Form::Full);
        let mut unwanted = self.intake.ledger.subtree(key);
        unwanted.retain(|(key, _)| ancestors(key).count() > KEPT_LEVELS && is_ours(key) && is_ours(split(key).0));
        self.forget(unwanted)?;
        // Until it is taken in, a renamed placeholder needs a version that the ledger may no longer name.
        if !self.intake.has_edits("", Depth::All)? {
            let _alone = self.provider.placing.write();
            self.provider.versions.lock().retain(
                |_, (key, file)| matches!(self.intake.ledger.get(key), Some(Laid::File { tag, .. }) if tag == file.tag()),
            );
        }
        Ok(())
    }

    /// Before the rescan: tells removals from placeholders that were only lost, as to a power cut or a clean-up.
    pub(super) fn recover(&self, dir: &str) -> Result<()> {
        let (ledger, provider) = (&self.intake.ledger, &self.provider);
        let is_full = !dir.is_empty() && provider.volume.look(dir)?.1 == Form::Full;
        for key in ledger.children(dir) {
            let (real, laid) = (provider.real(&key)?, ledger.get(&key));
            if real.is(laid.as_ref()) {
                if real == Real::Dir {
                    self.recover(&key)?;
                }
                continue;
            }
            let subtree = ledger.subtree(&key);
            for (key, laid) in &subtree {
                // It may have been renamed before it had its bytes.
                if let (Laid::File { tag, .. }, Ok(Location::Lake(path))) = (laid, provider.locate(key))
                    && let Some(file) = provider.mirror.file(&path).ok().filter(|file| file.tag() == *tag)
                {
                    provider.keep_version(key, &file)?;
                }
            }
            let was_placeholder = match laid {
                Some(Laid::File { stamp, .. }) => stamp.is_some_and(|stamp| stamp == stamp.of_placeholder()),
                _ => laid == Some(Laid::Dir { whole: false }),
            };
            if real == Real::Nothing && was_placeholder && !is_full && !provider.volume.is_tombstone(&key) {
                ledger.write(subtree.into_iter().map(|(key, _)| (key, None)).collect())?;
            }
        }
        Ok(())
    }

    fn check_folder(&self, dir: &str, findings: &mut Findings) {
        findings.dirs.push(dir.to_owned());
        self.check_keys(dir, self.intake.ledger.children(dir), findings);
    }

    /// With its twins, since a name in another case gains or loses its mark.
    fn check_name(&self, key: &str, findings: &mut Findings) {
        let ((dir, name), twins) = (split(key), self.provider.twins(key));
        if self.intake.ledger.get(key).is_none() {
            self.provider.clear_tombstone(key);
        }
        // A removal leaves nothing new for a full folder to hide.
        let is_full = self.provider.volume.look(dir).is_ok_and(|(_, form)| form == Form::Full);
        if is_full && (twins != [key] || !matches!(self.provider.find(dir, name), Ok(None))) {
            findings.dirs.push(dir.to_owned());
        }
        self.check_keys(dir, twins, findings);
    }

    fn check_keys(&self, dir: &str, keys: Vec<String>, findings: &mut Findings) {
        let ledger = &self.intake.ledger;
        for key in keys {
            let found = match self.provider.find(dir, split(&key).1) {
                Err(error) if is_absence(&error) => None,
                // An outage says nothing about what is there.
                Err(error) => return findings.failure = Some(error),
                Ok(found) => found.filter(|entry| entry.spelling == split(&key).1).map(|entry| entry.node),
            };
            match (ledger.get(&key), found) {
                (Some(Laid::Dir { .. }), Some(Node::Dir(_))) => self.check_folder(&key, findings),
                (Some(Laid::File { tag, .. }), Some(Node::File(file))) if tag == file.tag() => {}
                _ => findings.stale.extend(ledger.subtree(&key)),
            }
        }
    }

    /// Takes off the disk those that nobody has edited. Returns why a file had to stay, if one did.
    fn forget(&self, unwanted: Vec<(String, Laid)>) -> Result<Option<Error>> {
        let (volume, mut ready, mut kept) = (&self.provider.volume, Vec::new(), None);
        for (key, laid) in unwanted.into_iter().rev() {
            let form = volume.look(&key)?.1;
            if !self.provider.real(&key)?.is(Some(&laid)) {
                continue;
            }
            match laid {
                Laid::File { .. } if form == Form::Full && volume.has_writer(&key) => {}
                _ => ready.push((key, form, laid)),
            }
        }
        if ready.is_empty() {
            return Ok(None);
        }
        // The disk goes first: after a crash, a stale file that the ledger lacked would be taken for an edit.
        let _alone = self.provider.placing.write();
        let mut rows = Vec::new();
        for (key, form, laid) in ready {
            match (volume.forget(&key, form), laid) {
                (Ok(()), _) => rows.push((key, None)),
                (Err(error), Laid::File { .. }) => kept = Some(error.context(key)),
                // It holds an edit, or is a program's working folder.
                (Err(_), Laid::Dir { .. }) => {}
            }
        }
        self.intake.ledger.write(rows).map(|()| kept)
    }

    /// A folder that a program made is left full as long as that hides nothing, since only then can it be renamed.
    fn uncover(&self, dir: &str, turn: &mut Refusals) -> Result<()> {
        let is_full = |dir: &str| self.provider.volume.look(dir).map(|found| found == (Real::Dir, Form::Full));
        if dir.is_empty() || !is_full(dir)? {
            return Ok(());
        }
        let entries = match self.provider.entries(dir) {
            Err(error) if is_absence(&error) => return Ok(()),
            other => other?,
        };
        if entries.iter().any(|entry| self.intake.ledger.get(&join(dir, &entry.spelling)).is_none()) {
            for dir in ancestors(dir).collect::<Vec<_>>().into_iter().rev() {
                if is_full(dir)? {
                    // A removal in a full folder leaves no tombstone, so the mirror's file would be listed again.
                    self.intake.settle_with(turn, dir, Depth::Children)?;
                    self.provider.volume.project_into(dir)?;
                }
            }
        }
        Ok(())
    }

    fn clear_graves(&self) {
        self.provider.graves.clear(|key| {
            // The others are cleared as their removal is taken in.
            if self.intake.ledger.get(&self.provider.own_spelling(key)).is_none() {
                self.provider.clear_tombstone(key);
            }
        });
    }

    /// What a timer does. Placeholders do not live long, which bounds both their disk space and the listings here.
    pub(super) fn sweep(&self, with_eviction: bool) {
        let evicted = if with_eviction { self.evict("") } else { Ok(()) };
        evicted.and(self.refresh(None)).unwrap_or_else(|error| log(&error));
    }
}

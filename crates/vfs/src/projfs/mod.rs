//! The mirror through Windows's Projected File System.
//!
//! ProjFS keeps real files on NTFS and asks only for what is not there yet. So names and bytes are answered from the
//! mirror (`provider`), what programs write comes back through [`crate::intake`], and what the mirror changes is taken
//! off the disk (`refresh`). All of that is written against [`Volume`], and only `win32` knows Windows.

mod enumeration;
mod folders;
mod graves;
mod provider;
mod refresh;
mod remembered;
#[cfg(test)]
mod simulated;
#[cfg(test)]
mod tests;
mod volume;
#[cfg(windows)]
mod win32;

use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::Receiver;

use graves::Graves;
use lsm_mirror::{LakePath, Mirror, Result};
use provider::Provider;
use volume::Volume;
#[cfg(windows)]
pub(crate) use win32::Projfs;

use crate::intake::ledger::Ledger;
use crate::intake::watch::{Follower, Job, Watch};
use crate::intake::{Depth, Intake, Noticed, log};
use crate::presenter::Presenter;

struct Projection {
    provider: Arc<Provider>,
    intake: Intake,
}

impl Projection {
    fn new(mirror: Arc<Mirror>, volume: Arc<dyn Volume>, ledger: &Path) -> Result<(Self, Receiver<Job>)> {
        let graves = Graves::open(&ledger.with_extension("graves"))?;
        let (ledger, (jobs, queue)) = (Arc::new(Ledger::open(ledger)?), std::sync::mpsc::channel());
        let noticed = Arc::<Noticed>::default();
        let watch = Watch::told_through(noticed.clone(), jobs.clone());
        let provider = Arc::new(Provider::new(mirror.clone(), volume, ledger.clone(), graves, noticed, jobs));
        let intake = Intake::new(mirror, provider.clone(), ledger, watch);
        Ok((Self { provider, intake }, queue))
    }

    /// Catches up with both sides. Callbacks must be arriving by now, since a renamed file may still need its bytes.
    fn resume(&self) -> Result<()> {
        self.recover("")?;
        self.intake.rescan()?;
        self.sweep(true);
        Ok(())
    }
}

impl AsRef<Intake> for Projection {
    fn as_ref(&self) -> &Intake {
        &self.intake
    }
}

impl Follower for Projection {
    fn update(&self, path: Option<&LakePath>) {
        if let Err(error) = self.refresh(path) {
            self.provider.tell_once(format!("some files in the lakehouse folder are out of date: {error}"));
        }
    }
}

impl Presenter for Projection {
    fn changed(&self, path: &LakePath) {
        self.update(Some(path));
    }

    fn changed_soon(&self, path: LakePath) {
        self.intake.watch.update_soon(Some(path));
    }

    fn top_changed(&self) {
        self.update(None);
    }

    fn all_changed(&self) {
        self.update(None);
    }

    fn settle(&self, path: &LakePath, depth: Depth) -> Result<()> {
        self.keys_of(path).iter().try_for_each(|key| self.intake.settle_key(key, depth))
    }

    fn intake(&self) -> Option<&Intake> {
        Some(&self.intake)
    }

    fn cleared(&self, root: Option<&LakePath>) -> Result<()> {
        root.map_or(vec![String::new()], |root| self.keys_of(root)).iter().try_for_each(|key| self.evict(key))
    }

    fn stop(&self) {
        self.intake.finish();
        // They would stay readable, and grow stale.
        self.evict("").unwrap_or_else(|error| log(&error));
    }
}

//! A folder that was made in the sandbox, and has since appeared in the store too.
//!
//! Nothing is asked of the store inside a new folder, which is what makes writing there fast. So its parent is
//! watched instead, and once that has the name, the store's files show beside the sandbox's.

use std::time::Instant;

use crate::overlay::{Beneath, Entry, Slot, Tree};
use crate::{DELTA_LOG, LakePath, Mirror, Result, delta_log};

impl Mirror {
    /// Does that for each such folder on the way to `path`. An outage changes nothing, so local work goes on.
    pub(crate) fn open_appeared_folders(&self, path: &LakePath) -> Result<()> {
        if self.sender.is_some() || path.is_in_tables() {
            return Ok(());
        }
        loop {
            let Some(dir) = self.edits.tree().first_new_folder(path) else { return Ok(()) };
            if self.store_failed_at.lock().is_some_and(|at| at.elapsed() < self.listings.ttl) {
                return Ok(());
            }
            let found = self.listings.stat(&dir).inspect_err(|_| *self.store_failed_at.lock() = Some(Instant::now()));
            if !found.is_ok_and(|seen| seen.value.is_some_and(|entry| entry.is_dir)) {
                return Ok(());
            }
            self.edits.change(|tree| {
                if let Some(Slot { entry: Entry::Dir(mut own), base }) = tree.get(&dir).cloned()
                    && std::mem::take(&mut own.is_new)
                {
                    if !is_dataset(tree, &dir) {
                        own.beneath = Beneath::Inherited;
                    }
                    tree.put(&dir, Slot { entry: Entry::Dir(own), base });
                }
                Ok(())
            })?;
            self.announce(&dir);
        }
    }
}

/// Such a folder is read as a whole, and with the store's parts beside its own it would give rows twice.
fn is_dataset(tree: &Tree, dir: &LakePath) -> bool {
    let is_part = |name: &str| name.starts_with("part-") || name.contains('=') || delta_log::is_data_file(name);
    // A streaming checkpoint has `offsets`.
    let is_sign = |name: &str| matches!(name, DELTA_LOG | "_SUCCESS" | "_temporary" | "_spark_metadata" | "offsets");
    is_sign(dir.name()) || tree.children(dir).any(|(name, _)| is_part(name) || is_sign(name))
}

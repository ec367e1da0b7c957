//! What the presenters' own tests share.

use std::sync::Arc;

use lsm_config::{Settings, WriteMode};
use lsm_mirror::sandbox::Sandbox;
use lsm_mirror::{Credential, IfExists, LakePath, Mirror, Purpose};
use tempfile::TempDir;

/// Below the folder that [`mirror_of_folder`] gives.
pub(crate) const FILES: &str = "workspace/Sales.Lakehouse/Files";

/// A real mirror, whose default lakehouse is `Sales`, in a new folder workspace.
pub(crate) fn mirror_of_folder(mode: WriteMode) -> (TempDir, Arc<Mirror>) {
    let (folder, mut settings) = (tempfile::tempdir().unwrap(), Settings::default());
    std::fs::create_dir_all(folder.path().join(FILES)).unwrap();
    settings.workspace.path = Some(folder.path().join("workspace"));
    settings.lakehouses.default = Some("Sales".into());
    (settings.runtime.state_root, settings.runtime.write_mode) = (folder.path().join("state"), mode);
    // So that no listing runs out in the middle of a test, however slow the machine.
    settings.cache.listing_ttl = std::time::Duration::from_secs(3600);
    let sandbox = Sandbox::claim(&settings, false).unwrap();
    let mirror = Mirror::open(&settings, sandbox, Purpose::Mount, Credential::Fixed("unused".into())).unwrap();
    (folder, mirror)
}

pub(crate) fn put(mirror: &Mirror, path: &LakePath, bytes: &[u8]) {
    let mut draft = mirror.draft(path, IfExists::Replace).unwrap();
    draft.append(bytes).unwrap();
    mirror.finish(draft).unwrap();
}

/// Enough that a walk of them all stands out.
pub(crate) fn many_files() -> usize {
    if std::env::var_os("LSM_SOAK").is_some() { 100_000 } else { 600 }
}

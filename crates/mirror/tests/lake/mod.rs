//! A folder workspace with one lakehouse, and mirrors of it. Commits here may hold any text.

#![allow(dead_code, clippy::unwrap_used, reason = "each test file uses a part of this")]

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use lsm_config::{Settings, WriteMode};
use lsm_mirror::sandbox::{self, Sandbox};
use lsm_mirror::{Credential, IfExists, Mirror, Purpose, Result};

pub const SESSION: Purpose = Purpose::Session { owner: 1 };

pub struct Lake {
    folder: tempfile::TempDir,
    pub settings: Settings,
}

impl Lake {
    pub fn new() -> Self {
        let (folder, mut settings) = (tempfile::tempdir().unwrap(), Settings::default());
        fs::create_dir_all(folder.path().join("workspace/Sales.Lakehouse")).unwrap();
        settings.workspace.path = Some(folder.path().join("workspace"));
        settings.workspace.id = Some("11111111-1111-1111-1111-111111111111".into());
        settings.lakehouses.default = Some("Sales".into());
        settings.runtime.state_root = folder.path().join("state");
        settings.runtime.sandbox = Some("main".into());
        Self { folder, settings }
    }

    pub fn upstream(&self, path: &str) -> PathBuf {
        self.folder.path().join("workspace/Sales.Lakehouse").join(path)
    }

    pub fn store(&self, path: &str, text: &str) {
        fs::create_dir_all(self.upstream(path).parent().unwrap()).unwrap();
        fs::write(self.upstream(path), text).unwrap();
    }

    /// Commits upstream, as many hours after 1970 as its version.
    pub fn commit(&self, table: &str, version: u64) {
        self.store(&commit(table, version), "theirs");
        let file = fs::File::options().write(true).open(self.upstream(&commit(table, version))).unwrap();
        file.set_modified(hour(version)).unwrap();
    }

    pub fn try_open(&self, purpose: Purpose) -> Result<Arc<Mirror>> {
        open(&self.settings, purpose)
    }

    pub fn open(&self, purpose: Purpose) -> Arc<Mirror> {
        self.try_open(purpose).unwrap()
    }

    /// A mirror in `writethrough`, with a sandbox of its own.
    pub fn publisher(&self) -> Arc<Mirror> {
        let mut settings = self.settings.clone();
        (settings.runtime.write_mode, settings.runtime.sandbox) = (WriteMode::Writethrough, Some("other".into()));
        open(&settings, Purpose::Command).unwrap()
    }

    pub fn sandbox(&self) -> PathBuf {
        sandbox::folder(&self.settings)
    }
}

fn open(settings: &Settings, purpose: Purpose) -> Result<Arc<Mirror>> {
    // A mirror that was just dropped may still be finishing something in the background.
    let claim = |_| Sandbox::claim(settings, false).inspect_err(|_| std::thread::sleep(Duration::from_millis(20)));
    let sandbox = (0..250).map(claim).find(Result::is_ok).unwrap_or_else(|| claim(0))?;
    Mirror::open(settings, sandbox, purpose, Credential::Fixed("unused".into()))
}

pub fn hour(number: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(3600 * number)
}

pub fn commit(table: &str, version: u64) -> String {
    format!("Tables/{table}/_delta_log/{version:020}.json")
}

pub fn put(mirror: &Mirror, path: &str, text: &str) {
    let mut draft = mirror.draft(&mirror.path(path).unwrap(), IfExists::Replace).unwrap();
    draft.append(text.as_bytes()).unwrap();
    mirror.finish(draft).unwrap();
}

pub fn get(mirror: &Mirror, path: &str) -> Result<String> {
    Ok(String::from_utf8(mirror.read(&mirror.file(&mirror.path(path)?)?, 0, 1 << 20)?).unwrap())
}

pub fn names(mirror: &Mirror, path: &str) -> Vec<String> {
    let dir = mirror.path(path).unwrap();
    mirror.touch(&dir).unwrap();
    mirror.list(&dir).unwrap().value.iter().map(|(name, _)| name.to_string()).collect()
}

/// The version in each name of a table's log.
pub fn versions(mirror: &Mirror, table: &str) -> Vec<u64> {
    names(mirror, &format!("Tables/{table}/_delta_log")).iter().map(|name| name[..20].parse().unwrap()).collect()
}

pub fn shadowed(mirror: &Mirror) -> Vec<String> {
    mirror.shadows(false).unwrap().iter().map(|shadow| format!("{} {:?}", shadow.table, shadow.state)).collect()
}

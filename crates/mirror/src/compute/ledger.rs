//! A file for each Livy session that may be open, so that one whose daemon was killed is closed by the next.
//!
//! It is written before the session is asked for, and stays locked for as long as its daemon looks after it.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::PathBuf;
use std::time::Duration;

use lsm_config::Settings;
use serde::{Deserialize, Serialize};

use crate::{Result, sandbox};

const FOLDER: &str = "fabric-sessions";
const VERSION: u32 = 1;
/// Fabric has ended an idle session long before this, even one that we have lost the right to close.
const LONGEST_LIFE: Duration = Duration::from_secs(14 * 24 * 3600);

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Record {
    version: u32,
    /// To any other tenant or endpoint, the session would merely look absent.
    account: String,
    pub workspace: String,
    pub lakehouse: String,
    /// Unique, so it finds a session whose id never reached us.
    pub name: String,
    pub id: Option<String>,
}

pub(super) struct Entry {
    pub record: Record,
    path: PathBuf,
    file: File,
}

impl Entry {
    pub fn create(settings: &Settings, workspace: &str, lakehouse: &str) -> Result<Self> {
        let folder = settings.runtime.state_root.join(FOLDER);
        sandbox::create_private_dir(&folder)?;
        let name = format!("lsm-{}", uuid::Uuid::new_v4().simple());
        let path = folder.join(&name);
        let file = File::create_new(&path)?;
        file.lock()?;
        let (workspace, lakehouse) = (workspace.to_owned(), lakehouse.to_owned());
        let record = Record { version: VERSION, account: account(settings), workspace, lakehouse, name, id: None };
        let mut entry = Self { record, path, file };
        entry.save()?;
        Ok(entry)
    }

    /// Adds a line, so that a crash leaves the one before.
    pub fn save(&mut self) -> Result<()> {
        writeln!(self.file, "{}", serde_json::to_string(&self.record)?)?;
        Ok(self.file.sync_data()?)
    }

    pub fn remove(&self) {
        // One that stays costs the next daemon a request.
        let _ = fs::remove_file(&self.path);
    }

    /// Those that no daemon looks after.
    pub fn unattended(settings: &Settings) -> Vec<Self> {
        let take = |path: PathBuf| {
            let (mut file, mut text) = (File::open(&path).ok()?, String::new());
            file.try_lock().ok()?;
            if file.metadata().ok()?.modified().ok()?.elapsed().is_ok_and(|age| age > LONGEST_LIFE) {
                return fs::remove_file(&path).ok().and(None);
            }
            file.read_to_string(&mut text).ok()?;
            let record: Record = text.lines().rev().find_map(|line| serde_json::from_str(line).ok())?;
            (record.version == VERSION && record.account == account(settings)).then_some(Self { record, path, file })
        };
        let files = fs::read_dir(settings.runtime.state_root.join(FOLDER)).into_iter().flatten().flatten();
        files.filter_map(|file| take(file.path())).collect()
    }
}

/// The names of the sessions that may still be open on Fabric, with no daemon to close them.
pub fn abandoned(settings: &Settings) -> Vec<String> {
    Entry::unattended(settings).into_iter().map(|entry| entry.record.name).collect()
}

fn account(settings: &Settings) -> String {
    let endpoint = settings.endpoints.fabric.as_ref().map(url::Url::as_str).unwrap_or_default();
    format!("{endpoint} {}", settings.workspace.tenant.as_deref().unwrap_or_default())
}

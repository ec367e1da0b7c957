//! The cache, and the sandbox's files.

use std::sync::Arc;

use lsm_mirror::report::{Cleared, Direction, LakehouseStatus, Status, Synced};
use lsm_vfs::api::Request;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Effect, Operation, Spec, comma_list, word};
use crate::calls::Call;
use crate::outcome::{Error, Outcome, Result};
use crate::session::Session;
use crate::text::{aligned, count, size, some_of, stack};

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub enum Way {
    #[default]
    Pull,
    Push,
}

/// Download files ahead of use, for offline work or native tools; reads fetch on demand without it. In writethrough,
/// push sends the sandbox's edits under the named paths to OneLake.
#[derive(Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct SyncFiles {
    /// Files or folders below Files/, or starting with Tables/; default files.sync, else all of Files/
    #[serde(default, deserialize_with = "comma_list", skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Option<String>", description = "With commas: files or folders below Files/, or Tables/…")]
    pub paths: Vec<String>,
    #[serde(default)]
    #[arg(long, value_enum, default_value_t, help = "push sends local edits, in writethrough only")]
    pub direction: Way,
    /// Default: the default lakehouse
    #[arg(long)]
    pub lakehouse: Option<String>,
}

impl Operation for SyncFiles {
    const SPEC: Spec = Spec::of::<Self>("sync_files", Effect::Transfers);

    fn run(self, session: &Arc<Session>, call: &Call) -> Result<Outcome> {
        let (direction, paths) = match self.direction {
            Way::Pull if self.paths.is_empty() => (Direction::Pull, session.settings.files.sync.clone()),
            Way::Pull => (Direction::Pull, self.paths),
            Way::Push => (Direction::Push, self.paths),
        };
        if direction == Direction::Push && paths.is_empty() {
            session
                .notify("with no path named, push sends only uploads that are owed, and none of the sandbox's edits");
        }
        let request = Request::Sync { direction, lakehouse: self.lakehouse, paths };
        let mut synced: Synced = session.mirror()?.call_unless_stopped(call, request)?;

        let scope = if synced.paths.is_empty() { String::new() } else { format!(" [{}]", some_of(&synced.paths)) };
        let (transferred, unchanged) =
            (format!("{} transferred ({})", synced.transferred, size(synced.bytes)), synced.skipped);
        let text = format!("{} {}{scope}: {transferred}, {unchanged} unchanged", word(direction), synced.lakehouse);
        let errors = std::mem::take(&mut synced.errors);
        let error = (!errors.is_empty())
            .then(|| Error::failed(format!("{}: {}", count(errors.len(), "failure"), some_of(errors))));
        Ok(Outcome { error, ..Outcome::new(text, synced) })
    }
}

/// Show the cache's size, and for each lakehouse what is cached and what is changed locally.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MirrorStatus {}

impl Operation for MirrorStatus {
    const SPEC: Spec = Spec::of::<Self>("mirror_status", Effect::Reads);

    fn run(self, session: &Arc<Session>, _: &Call) -> Result<Outcome> {
        let mirror = session.mirror()?;
        let (info, status) = (mirror.info()?, mirror.call::<Status>(Request::Status {})?);
        let mut lines = vec![format!("write_mode: {}", info.write_mode), format!("sandbox: {}", info.sandbox)];
        lines.extend(info.mountpoint.iter().map(|path| format!("mounted at: {}", path.display())));
        lines.push(format!(
            "cache: {} of {} in {}",
            size(status.cache_bytes),
            size(status.cache_limit),
            status.cache_dir.display()
        ));
        if !status.pending_uploads.is_empty() {
            lines.push(format!("not yet uploaded: {}", some_of(&status.pending_uploads)));
        }
        let amount = |files: u64, bytes| format!("{} ({})", count(files, "file"), size(bytes));
        let row = |lakehouse: &LakehouseStatus| {
            let LakehouseStatus { name, fetched_files, fetched_bytes, local_files, local_bytes } = lakehouse;
            [name.clone(), amount(*fetched_files, *fetched_bytes), amount(*local_files, *local_bytes)]
        };
        if !status.lakehouses.is_empty() {
            lines.push(aligned(&["lakehouse", "cached", "changed locally"], status.lakehouses.iter().map(row)));
        }
        let mut outcome = Outcome::new(stack(lines), status);
        outcome.data["write_mode"] = json!(info.write_mode);
        outcome.data["sandbox"] = json!(info.sandbox);
        outcome.data["mountpoint"] = json!(info.mountpoint);
        Ok(outcome)
    }
}

/// Drop cached bytes; they are fetched again when needed. Local edits to files go too only if `edits` is true.
#[derive(Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct ClearMirror {
    /// Only this lakehouse
    #[arg(long)]
    pub lakehouse: Option<String>,
    /// Only these files or folders
    #[serde(default, deserialize_with = "comma_list", skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Option<String>", description = "With commas: only these files or folders")]
    pub paths: Vec<String>,
    /// Also throw away local edits there
    #[serde(default)]
    #[arg(long)]
    pub edits: bool,
}

impl Operation for ClearMirror {
    const SPEC: Spec = Spec::of::<Self>("clear_mirror", Effect::Discards);

    fn run(self, session: &Arc<Session>, _: &Call) -> Result<Outcome> {
        let Self { lakehouse, paths, edits } = self;
        let cleared: Cleared = session.mirror()?.call(Request::Clear { lakehouse, paths, edits })?;
        let edits =
            if edits { format!(" and {}", count(cleared.edits, "local edit")) } else { "; edits are kept".into() };
        let text =
            format!("removed {} ({}){edits}", count(cleared.cached_files, "cached file"), size(cleared.cached_bytes));
        Ok(Outcome::new(text, cleared))
    }
}

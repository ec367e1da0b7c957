//! `lsm sandbox`.

use std::path::PathBuf;

use lsm_config::Settings;
use lsm_mirror::report::Ended;
use lsm_mirror::sandbox::{self, Summary};
use lsm_vfs::api::Request;
use serde_json::json;

use super::commands::SandboxCommand;
use super::context::Context;
use crate::outcome::{Error, Outcome, Result};
use crate::process::say;
use crate::session::Mirror;
use crate::text::{aligned, size, some_of};

pub fn run(command: SandboxCommand, context: &Context) -> Result<Outcome> {
    match command {
        SandboxCommand::List => list(context),
        SandboxCommand::Reset { name } => {
            let folder = name.map_or_else(|| Ok(sandbox::folder(context.settings())), |name| find(context, &name))?;
            match Mirror::find_in(&folder) {
                Some(mirror) => {
                    let as_of = mirror.info()?.as_of;
                    mirror.call::<Ended>(Request::EndShadows { clean: true, as_of })?;
                }
                None if folder.exists() => sandbox::reset(&folder)?,
                None => {}
            }
            Ok(Outcome::new("The sandbox holds no shadows or edits now.", json!({"reset": folder})))
        }
        SandboxCommand::Remove { name, force } => {
            sandbox::remove(&find(context, &name)?, force)?;
            Ok(Outcome::new(format!("Removed sandbox {name}."), json!({"removed": name})))
        }
    }
}

fn all(context: &Context) -> Result<Vec<Summary>> {
    Ok(sandbox::list(&context.settings().runtime.state_root)?)
}

fn find(context: &Context, name: &str) -> Result<PathBuf> {
    let all = all(context)?;
    all.iter().find(|sandbox| sandbox.name == name).map(|sandbox| sandbox.dir.clone()).ok_or_else(|| {
        let known = some_of(all.iter().map(|sandbox| &sandbox.name));
        Error::invalid(format!("there is no sandbox {name}; there are: {known}"))
    })
}

/// Does `work` in a new sandbox, and then removes that, unless it holds uploads that never reached OneLake.
pub fn in_throwaway<R>(
    context: &Context,
    mut settings: Settings,
    work: impl FnOnce(Settings) -> Result<R>,
) -> Result<R> {
    settings.runtime.sandbox = Some(format!("fresh-{}", uuid::Uuid::new_v4().simple()));
    let folder = sandbox::folder(&settings);
    let result = work(settings);
    match all(context)?.into_iter().find(|sandbox| sandbox.dir == folder) {
        Some(kept) if kept.pending_uploads > 0 => {
            say(format_args!("sandbox {} is kept, since it holds uploads that were not sent", kept.name));
        }
        Some(_) => sandbox::remove(&folder, true)?,
        None => {}
    }
    result
}

fn list(context: &Context) -> Result<Outcome> {
    let (all, own) = (all(context)?, sandbox::folder(context.settings()));
    let row = |sandbox: &Summary| {
        let unsent =
            if sandbox.pending_uploads > 0 { format!(", {} unsent", sandbox.pending_uploads) } else { String::new() };
        [
            format!("{}{}", sandbox.name, if sandbox.dir == own { " *" } else { "" }),
            sandbox.workspace.clone(),
            if sandbox.running { "running" } else { "stopped" }.to_owned(),
            format!("{}{unsent}", sandbox.edits),
            size(sandbox.bytes),
            sandbox.project_dir.display().to_string(),
        ]
    };
    let table =
        aligned(&["sandbox (* this project's)", "workspace", "state", "edits", "size", "project"], all.iter().map(row));
    Ok(Outcome::new(table, json!({"sandboxes": all})))
}

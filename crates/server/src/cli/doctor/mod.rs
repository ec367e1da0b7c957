//! `lsm doctor`: tries each thing that a session needs, and says how to fix what fails.

pub mod live;

use std::path::Path;

use lsm_mirror::report::Lakehouse;
use lsm_vfs::api::{Entry, PresenterKind, Request};
use serde::Serialize;
use serde_json::json;

use super::context::Context;
use super::{account, sandboxes};
use crate::ops::cells::RunCode;
use crate::ops::runtime::SessionInfo;
use crate::ops::word;
use crate::outcome::{Error, Outcome, Result};
use crate::text::{count, plain, stack};

const MOUNTS: &str = if cfg!(windows) { "ProjFS" } else { "FUSE" };

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Ok,
    /// It works, with less speed or reach.
    Warning,
    Failed,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    verdict: Verdict,
    /// What was found, and the fix if one is needed.
    detail: String,
}

impl Check {
    fn new(name: &'static str, verdict: Verdict, detail: impl Into<String>) -> Self {
        Self { name, verdict, detail: detail.into() }
    }

    fn of(name: &'static str, tried: Result<String>) -> Self {
        tried.map_or_else(
            |error| Self::new(name, Verdict::Failed, error.message),
            |found| Self::new(name, Verdict::Ok, found),
        )
    }
}

pub fn run(context: &Context) -> Outcome {
    let file = context.loaded.sources.file.as_ref().map_or("no file".to_owned(), |file| file.display().to_string());
    let mut checks = vec![Check::new("settings", Verdict::Ok, format!("{file}; `lsm config` shows each value"))];
    // Without the workspace, so that a failed sign-in hides nothing about the machine.
    let local = account::without_workspace(context.settings());
    let machine = sandboxes::in_throwaway(context, local, |settings| machine(context, settings));
    checks.extend(machine.unwrap_or_else(|error| vec![Check::of("daemon", Err(error))]));
    checks.extend(workspace(context));
    if std::env::var_os("WSL_DISTRO_NAME").is_some() {
        checks.extend(wsl(&std::env::var_os("PATH").unwrap_or_default(), &context.settings().runtime.state_root));
    }

    let line = |check: &Check| format!("{:7} {:16} {}", word(check.verdict), check.name, check.detail);
    let failed = checks.iter().filter(|check| check.verdict == Verdict::Failed).count();
    let error = (failed > 0).then(|| Error::failed(format!("{} failed", count(failed, "check"))));
    Outcome { error, ..Outcome::new(stack(checks.iter().map(line)), json!({"checks": checks})) }
}

fn machine(context: &Context, settings: lsm_config::Settings) -> Result<Vec<Check>> {
    let venue = context.private(settings);
    // Another program, since Python's own calls are translated where /lakehouse is not real.
    let lister = if cfg!(windows) { r"['cmd', '/c', 'dir', r'C:\lakehouse']" } else { "['ls', '/lakehouse/']" };
    let code = format!("import subprocess; print(subprocess.run({lister}, capture_output=True).returncode)");
    let cell = venue.run(&RunCode { code, max_bytes: None }, false)?;
    let info = venue.run(&SessionInfo {}, false)?;
    let info = info.error.map_or(Ok(info.data), Err)?;

    let kernel = format!("{}, Java at {}", plain(&info["profile"]), plain(&info["java_home"]));
    let problem = cell.error.clone().or(info["spark_problem"].as_str().map(Error::unavailable));
    let mut checks = vec![Check::of("profile and Java", problem.map_or(Ok(kernel), Err))];
    checks.push(match info["mount_problem"].as_str() {
        Some(problem) => Check::new(MOUNTS, Verdict::Warning, problem),
        None if info["files"] != json!(PresenterKind::Directory) => Check::new(MOUNTS, Verdict::Ok, "mounts work"),
        None => Check::new(MOUNTS, Verdict::Ok, "not used, as files.mode asks"),
    });
    let (about_path, others): (Vec<_>, Vec<_>) =
        cell.notices.into_iter().partition(|notice| notice.contains("/lakehouse"));
    if !about_path.is_empty() {
        checks.push(Check::new("/lakehouse", Verdict::Warning, about_path.join("; ")));
    } else if cell.error.is_none() && cell.data["stdout"].as_str().is_some_and(|status| status.trim() == "0") {
        checks.push(Check::new("/lakehouse", Verdict::Ok, "cells and the programs that they start see it"));
    }
    checks.extend(others.into_iter().map(|notice| Check::new("kernel", Verdict::Warning, notice)));
    Ok(checks)
}

fn workspace(context: &Context) -> Vec<Check> {
    let workspace = &context.settings().workspace;
    if workspace.name.is_none() && workspace.id.is_none() && workspace.path.is_none() {
        let fix = "none is set, so all data is local; `lsm workspaces` lists yours, and `lsm init` sets one";
        return vec![Check::new("workspace", Verdict::Warning, fix)];
    }
    // A daemon of its own, so that nothing is answered from a running one's memory.
    let tried = sandboxes::in_throwaway(context, context.settings().clone(), |settings| {
        context.with_own_daemon(settings, |mirror| {
            let lakehouses: Vec<Lakehouse> = mirror.call(Request::Lakehouses { workspace: None })?;
            let found = format!("{} has {}", mirror.info()?.workspace.name, count(lakehouses.len(), "lakehouse"));
            let storage = lakehouses.first().map(|lakehouse| {
                let listed =
                    mirror.call::<Vec<Entry>>(Request::List { path: format!("{}/Tables", lakehouse.url), from: None });
                Check::of("storage", listed.map(|_| format!("listed {}/Tables", lakehouse.name)))
            });
            Ok([Check::of("sign-in", Ok(found))].into_iter().chain(storage).collect())
        })
    });
    tried.unwrap_or_else(|error| vec![Check::of("sign-in", Err(error))])
}

fn wsl(path: &std::ffi::OsStr, state_root: &Path) -> Vec<Check> {
    let on_windows_drive = |path: &Path| {
        path.strip_prefix("/mnt").is_ok_and(|rest| rest.iter().next().is_some_and(|drive| drive.len() == 1))
    };
    let az = std::env::split_paths(path).map(|dir| dir.join("az")).find(|az| az.is_file());
    let slow_az = az.filter(|az| on_windows_drive(az)).map(|az| {
        format!("{} is Windows's az, which is slow from WSL; install the Azure CLI inside WSL", az.display())
    });
    let slow_state = on_windows_drive(state_root).then(|| {
        format!(
            "{} is on a Windows drive, which is slow; set runtime.state_root to a folder inside WSL",
            state_root.display()
        )
    });
    slow_az.into_iter().chain(slow_state).map(|detail| Check::new("WSL", Verdict::Warning, detail)).collect()
}

#[test]
fn state_on_a_windows_drive_is_reported() {
    let warnings = |state_root| wsl("".as_ref(), Path::new(state_root)).len();
    assert_eq!(["/mnt/c/Users/me", "/mnt/data/state", "/home/me"].map(warnings), [1, 0, 0]);
}

//! `lsm`: the operations as commands, for people and for agents without MCP.

mod account;
mod background;
mod commands;
mod context;
mod demo;
mod doctor;
mod help;
mod init;
mod junit;
mod on_fabric;
mod publish;
mod run;
mod sandboxes;
mod terminal;

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use lsm_vfs::api::Request;
use serde_json::json;

use self::commands::{CacheCommand, Cli, Command, SessionCommand};
use self::context::Context;
use crate::ops::cells::{RunCode, RunSql};
use crate::ops::{catalog, files, runtime, shadows};
use crate::outcome::{Error, Kind, Outcome, Result};
use crate::process;

/// A terminal or a pipe takes what a model's context cannot.
const UNCAPPED: Option<usize> = Some(u32::MAX as usize);

/// Runs `lsm`. `args` starts with the program's name, and `python` is the interpreter for the kernel.
pub fn lsm_main(args: Vec<OsString>, python: PathBuf) -> i32 {
    let began = Instant::now();
    let wants_json = args.iter().any(|arg| arg == "--json");
    let Cli { command, json, config } = match process::parse::<Cli>(args.clone()) {
        Ok(cli) => cli,
        Err(complaint) if wants_json && complaint.use_stderr() => {
            return terminal::finish(&Error::invalid(complaint.to_string().trim()).into(), true, &[], began);
        }
        Err(complaint) => return process::complain(&complaint),
    };
    let next = next_actions(&command);
    let outcome = match command {
        Command::Help { command } => help::show(&command),
        Command::Completions { shell } => Ok(help::completions(shell)),
        command => Context::new(&config, python, args).map(|context| {
            let mut outcome = dispatch(command, &context).unwrap_or_else(Outcome::from);
            outcome.notices.splice(..0, context.loaded.warnings);
            outcome
        }),
    };
    let outcome = outcome.unwrap_or_else(Outcome::from);
    let next: &[&str] = match outcome.kind() {
        None => next,
        Some(Kind::Unavailable) => &["lsm doctor"],
        Some(Kind::Invalid) => &["lsm help", "lsm config"],
        Some(Kind::NotFound) => &["lsm tables"],
        Some(_) => &[],
    };
    terminal::finish(&outcome, json, next, began)
}

fn dispatch(command: Command, context: &Context) -> Result<Outcome> {
    match command {
        Command::Demo { folder } => demo::run(context, &folder),
        Command::Init(init) => init.run(context),
        Command::Doctor { live: false } => Ok(doctor::run(context)),
        Command::Doctor { live: true } => doctor::live::run(context),
        Command::Config => Ok(account::config(context)),
        Command::Whoami => account::whoami(context),
        Command::Workspaces => account::workspaces(context),
        Command::Notebooks => account::notebooks(context),
        Command::Lakehouses => context.run(&catalog::ListLakehouses {}),
        Command::Tables(mut list) => {
            list.limit = list.limit.or(UNCAPPED);
            context.run(&list)
        }
        Command::Sql { sql, limit, yes } => {
            let query = RunSql { sql: terminal::text_or_stdin(sql)?, limit, max_bytes: UNCAPPED };
            context.with_session(&query, |session| match session.run(&query, yes)? {
                Outcome { error: Some(question), .. } if question.kind == Kind::NeedsApproval => {
                    terminal::confirm(&question.message, "Run it?")?;
                    session.run(&query, true)
                }
                outcome => Ok(outcome),
            })
        }
        Command::Code { code } => context.run(&RunCode { code: terminal::text_or_stdin(code)?, max_bytes: UNCAPPED }),
        Command::Run(run) => run.run(context),
        Command::Runs(runs) => context.run(&runs),
        Command::Session(SessionCommand::Start { foreground: false, fabric }) => background::start(context, &fabric),
        Command::Session(SessionCommand::Start { foreground: true, fabric }) => background::serve(context, &fabric),
        Command::Session(SessionCommand::Status) => context.remote()?.run(&runtime::SessionInfo {}, false),
        Command::Session(SessionCommand::Interrupt) => context.remote()?.run(&runtime::Interrupt {}, false),
        Command::Session(SessionCommand::Stop) => background::stop(context),
        Command::Jobs(jobs) => context.remote()?.run(&jobs, false),
        Command::Logs(log) => context.run(&log),
        Command::Shadows => context.run(&shadows::ShadowStatus { limit: UNCAPPED }),
        Command::Describe(describe) => context.run(&describe),
        Command::Diff(mut diff) => {
            diff.limit = diff.limit.or(UNCAPPED);
            context.run(&diff)
        }
        Command::Discard(discard) => context.run(&discard),
        Command::Restore(restore) => context.run(&restore),
        Command::Publish { targets, yes } => publish::run(context, targets, yes),
        Command::Snapshot(snapshot) => context.run(&snapshot),
        Command::Sync(sync) => context.run(&sync),
        Command::Status | Command::Cache { command: None } => context.run(&files::MirrorStatus {}),
        Command::Cache { command: Some(CacheCommand::Clear(clear)) } => context.run(&clear),
        Command::Refresh { path } => {
            context.with_daemon(|mirror| mirror.call::<()>(Request::Refresh { path }))?;
            Ok(Outcome::new("Listings are forgotten. Pinned tables stay as they are until `lsm discard`.", json!({})))
        }
        Command::Sandbox(command) => sandboxes::run(command, context),
        Command::Help { .. } | Command::Completions { .. } => unreachable!("they need no settings, and ran already"),
    }
}

fn write(path: &Path, text: &str) -> Result<()> {
    let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, text));
    written.map_err(Error::while_trying(format!("write {}", path.display())))
}

/// What usually comes next, for the JSON envelope.
fn next_actions(command: &Command) -> &'static [&'static str] {
    match command {
        Command::Init(_) => &["lsm doctor"],
        Command::Whoami => &["lsm workspaces"],
        Command::Workspaces => &["lsm lakehouses --workspace NAME"],
        Command::Doctor { .. } | Command::Lakehouses => &["lsm tables"],
        Command::Tables(_) => &["lsm describe TABLE"],
        Command::Notebooks => &["lsm run NOTEBOOK"],
        Command::Run(_) | Command::Shadows => &["lsm diff"],
        Command::Session(SessionCommand::Start { .. }) => &["lsm sql QUERY", "lsm code CODE", "lsm session stop"],
        Command::Runs(_) => &["lsm runs NOTEBOOK --run ID", "lsm run NOTEBOOK --as-of TIME"],
        Command::Jobs(_) => &["lsm jobs JOB", "lsm logs"],
        _ => &[],
    }
}

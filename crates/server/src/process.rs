//! What both commands need as processes: arguments, stderr, signals and exit statuses.

use std::ffi::OsString;
use std::fmt::Display;
use std::io::Write;

use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::outcome::{Error, Kind, Result};

/// Also sets logging up.
pub fn parse<T: clap::Parser>(args: Vec<OsString>) -> std::result::Result<T, clap::Error> {
    // Libraries log errors that we report better, and messages that hold the user's code and data.
    let ours = Targets::new().with_target("lsm_", tracing::Level::WARN);
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_ansi(false);
    let _ = tracing_subscriber::registry().with(lines).with(ours).try_init();
    T::try_parse_from(args)
}

/// Prints help, the version or a usage error, and returns the exit status.
pub fn complain(complaint: &clap::Error) -> i32 {
    let _ = complaint.print();
    complaint.exit_code()
}

/// Writes a line to stderr. Unlike `eprintln!`, it survives a reader that has gone.
pub fn say(line: impl Display) {
    let _ = writeln!(std::io::stderr(), "{line}");
}

pub fn report(error: &Error) -> i32 {
    say(format_args!("{} {error}", console::style("error:").for_stderr().red().bold()));
    exit_status(error.kind)
}

pub fn exit_status(kind: Kind) -> i32 {
    match kind {
        Kind::Failed | Kind::NotFound => 1,
        Kind::Invalid => 2,
        Kind::Unavailable => 3,
        Kind::NeedsApproval => 4,
        // As `timeout` and the shell report them.
        Kind::TimedOut => 124,
        Kind::Interrupted => 130,
    }
}

/// Runs `work` to its end, or gives `None` at Ctrl-C or SIGTERM.
pub fn until_signal<T>(work: impl Future<Output = T>) -> Result<Option<T>> {
    // One thread polls requests in the order that they came, and the real work runs on threads of its own.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(Error::while_trying("start the async runtime"))?;
    let done = runtime.block_on(async {
        tokio::select! {
            biased;
            signalled = signal() => signalled.map(|()| None),
            done = work => Ok(Some(done)),
        }
    });
    // A read of stdin cannot be cancelled, so it is not waited for.
    runtime.shutdown_background();
    done.map_err(Error::while_trying("listen for signals"))
}

#[cfg(unix)]
async fn signal() -> std::io::Result<()> {
    let mut terminate = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
    tokio::select! {
        interrupted = tokio::signal::ctrl_c() => interrupted,
        _ = terminate.recv() => Ok(()),
    }
}

#[cfg(not(unix))]
async fn signal() -> std::io::Result<()> {
    tokio::signal::ctrl_c().await
}

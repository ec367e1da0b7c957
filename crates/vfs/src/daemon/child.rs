//! Starting a daemon from another process, and holding it for as long as it is needed.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use lsm_config::Settings;
use lsm_mirror::{ErrorKind, Result};
use serde::{Deserialize, Serialize};

use crate::api::Client;

/// The hidden flag that makes `lsm-mount` take its [`Orders`] from stdin.
pub(super) const CHILD_FLAG: &str = "--child";

/// What a daemon is started for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Launch {
    /// For a kernel. Tables are pinned at first touch, and shadows end with it unless `persist_shadow` is set.
    /// If the sandbox is in use it takes a sibling.
    Session,
    /// As `Session`, but its shadows last, for a later command to look at.
    LastingSession,
    /// For one `lsm` command that needs no kernel. It mounts nothing, and leaves shadows as it found them.
    /// If the sandbox is in use it takes a sibling.
    Command,
    /// A mount for a person, which outlives the process that started it. Its shadows last.
    Standalone { mountpoint: PathBuf },
}

/// Settings travel on stdin because they may hold a token.
#[derive(Serialize, Deserialize)]
pub(super) struct Orders {
    pub settings: Settings,
    pub launch: Launch,
    /// The process that gives them.
    pub owner: u32,
}

/// The command that runs `lsm-mount` from the Python package.
pub fn in_python(python: &Path) -> Command {
    let mut command = Command::new(python);
    // With -P, no file in the working directory can be imported into the process that signs in.
    command.args(["-P", "-m", "local_spark_mcp.mount_command"]);
    command
}

/// A running daemon. It exits when its stdin closes, so it cannot outlive this value or this process.
pub struct Child {
    process: std::process::Child,
    daemon_file: PathBuf,
    client: Client,
}

impl Child {
    /// Runs `command`, which must be `lsm-mount`, and waits until it serves.
    pub fn spawn(command: Command, settings: &Settings, launch: Launch) -> Result<Self> {
        let (process, daemon_file) =
            start(command, &Orders { settings: settings.clone(), launch, owner: std::process::id() })?;
        Ok(Self { client: Client::connect(&daemon_file)?, process, daemon_file })
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    pub fn daemon_file(&self) -> &Path {
        &self.daemon_file
    }

    pub fn is_running(&mut self) -> bool {
        matches!(self.process.try_wait(), Ok(None))
    }
}

/// Blocks until the daemon has finished its uploads and unmounted.
impl Drop for Child {
    fn drop(&mut self) {
        // `wait` closes stdin first.
        if let Err(error) = self.process.wait() {
            tracing::warn!("cannot wait for lsm-mount: {error}");
        }
    }
}

/// The daemon answers with one line: its `daemon.json`, or why it could not start.
pub(super) fn start(mut command: Command, orders: &Orders) -> Result<(std::process::Child, PathBuf)> {
    command.arg(CHILD_FLAG).stdin(Stdio::piped()).stdout(Stdio::piped());
    // A terminal's Ctrl-C is for the parent, which then stops the daemon after the kernel that uses it.
    crate::process::set_apart(&mut command);
    let mut process =
        command.spawn().map_err(|error| ErrorKind::Io.because(format!("cannot run lsm-mount: {error}")))?;

    let mut answer = String::new();
    if let (Some(stdin), Some(stdout)) = (process.stdin.as_mut(), process.stdout.take()) {
        writeln!(stdin, "{}", serde_json::to_string(orders)?)?;
        BufReader::new(stdout).read_line(&mut answer)?;
    }
    match serde_json::from_str::<Result<PathBuf>>(&answer) {
        Ok(Ok(daemon_file)) => Ok((process, daemon_file)),
        refused => {
            let status = process.wait()?;
            let silent = || ErrorKind::Io.because(format!("lsm-mount ended before it was ready ({status})"));
            Err(refused.ok().and_then(Result::err).unwrap_or_else(silent))
        }
    }
}

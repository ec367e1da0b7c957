//! Commands that run at the same time, with no session to share.
//!
//! The first starts a daemon for itself. Later ones that need no kernel are its guests, and it stays until they have
//! left. Those that need a kernel wait, since they would otherwise work in a sibling sandbox.

use std::fs::{File, TryLockError};
use std::io;
use std::thread;
use std::time::{Duration, Instant};

use lsm_config::Settings;
use lsm_mirror::sandbox;

use super::Mirror;
use crate::outcome::{Error, Result};
use crate::process::say;

const LOCKS: &str = "commands";
/// Longer than most commands that need no kernel.
const SERVERS_PATIENCE: Duration = Duration::from_secs(5);
/// Too short to notice.
const GLANCE: Duration = Duration::from_millis(20);
/// A wait that a person would start to wonder about.
const EXPLAIN_AFTER: Duration = Duration::from_secs(2);

/// Two file locks, which the system releases if the command is killed.
pub struct Turn {
    /// Held by the command whose daemon serves the sandbox.
    owner: Option<File>,
    /// Shared by the commands that use that daemon.
    guests: File,
}

impl Turn {
    /// Also gives the daemon to use, unless it is this command's to start.
    pub fn take(settings: &Settings, needs_kernel: bool) -> Result<(Self, Option<Mirror>)> {
        let place = settings.runtime.state_root.join(LOCKS);
        Self::wait(settings, needs_kernel).map_err(Error::while_trying(format!("lock a file in {}", place.display())))
    }

    fn wait(settings: &Settings, needs_kernel: bool) -> io::Result<(Self, Option<Mirror>)> {
        let (sandbox_dir, open) = (&sandbox::folder(settings), |role| lock_file(settings, role));
        let owner = open("owner")?;

        let mut explain_at = Some(Instant::now() + EXPLAIN_AFTER);
        loop {
            // Unlocked by closing it, since `unlock` fails under Wine.
            let guests = open("guests")?;
            guests.lock_shared()?;
            match owner.try_lock() {
                Ok(()) => {
                    drop(guests);
                    let (guests, running) = (open("guests")?, Mirror::find_in(sandbox_dir));
                    return Ok((Self { owner: running.is_none().then_some(owner), guests }, running));
                }
                Err(TryLockError::Error(error)) => return Err(error),
                Err(TryLockError::WouldBlock) => {}
            }
            if !needs_kernel && let Some(running) = Mirror::find_in(sandbox_dir) {
                return Ok((Self { owner: None, guests }, Some(running)));
            }
            drop(guests);
            if explain_at.take_if(|at| *at < Instant::now()).is_some() {
                say("waiting for another lsm command in this sandbox; another --sandbox would not wait");
            }
            thread::sleep(GLANCE);
        }
    }

    /// Call it before stopping the daemon. No guest comes in afterwards.
    pub fn see_guests_out(&self) {
        if self.owner.is_some() {
            // At worst a guest finds the daemon gone, and says so.
            let _ = self.guests.lock();
        }
    }
}

/// Keeps commands from taking the sandbox while a server's daemon starts. A command that has it gets a moment to end,
/// since the server would otherwise spend its whole life in a sibling.
pub(super) fn for_starting_server(settings: &Settings) -> Option<File> {
    let (owner, began) = (lock_file(settings, "owner").ok()?, Instant::now());
    while matches!(owner.try_lock(), Err(TryLockError::WouldBlock)) && began.elapsed() < SERVERS_PATIENCE {
        thread::sleep(GLANCE);
    }
    Some(owner)
}

fn lock_file(settings: &Settings, role: &str) -> io::Result<File> {
    let (locks, sandbox_dir) = (settings.runtime.state_root.join(LOCKS), sandbox::folder(settings));
    sandbox::create_private_dir(&locks)?;
    File::create(locks.join(format!("{}.{role}", sandbox_dir.file_name().unwrap_or_default().display())))
}

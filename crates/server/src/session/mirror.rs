//! The session's hold on a daemon: one that it started, or one that was running already.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;

use lsm_config::Settings;
use lsm_mirror::sandbox;
use lsm_vfs::api::{Client, Info, Request};
use lsm_vfs::daemon::{Child, Launch, in_python};
use serde::de::DeserializeOwned;

use super::host::TICK;
use crate::calls::Call;
use crate::outcome::{Error, Result};

#[derive(Clone)]
pub struct Mirror {
    pub client: Client,
    pub daemon_file: PathBuf,
}

impl Mirror {
    /// The daemon that serves the settings' sandbox now, if there is one.
    pub fn find(settings: &Settings) -> Option<Self> {
        Self::find_in(&sandbox::folder(settings))
    }

    pub fn find_in(sandbox_dir: &Path) -> Option<Self> {
        let daemon_file = sandbox_dir.join(sandbox::DAEMON_FILE);
        Client::connect(&daemon_file).ok().map(|client| Self { client, daemon_file })
    }

    pub fn call<T: DeserializeOwned>(&self, request: Request) -> Result<T> {
        Ok(self.client.call(&request)?)
    }

    /// For long requests. A stop ends the wait; the daemon may still finish the work.
    pub fn call_unless_stopped<T: DeserializeOwned + Send + 'static>(
        &self,
        call: &Call,
        request: Request,
    ) -> Result<T> {
        let (mirror, (sender, receiver)) = (self.clone(), mpsc::channel());
        thread::spawn(move || sender.send(mirror.call(request)).is_ok());
        loop {
            match receiver.recv_timeout(TICK) {
                Ok(result) => return result,
                Err(RecvTimeoutError::Timeout) => call.check()?,
                Err(RecvTimeoutError::Disconnected) => return Err(Error::failed("the request to lsm-mount was lost")),
            }
        }
    }

    pub fn info(&self) -> Result<Info> {
        self.call(Request::Info {})
    }
}

pub(super) struct Link {
    pub mirror: Mirror,
    /// `None` for another's daemon.
    pub child: Option<Child>,
}

impl Link {
    pub fn start(python: &Path, settings: &Settings, launch: Launch) -> Result<Self> {
        let child = Child::spawn(in_python(python), settings, launch)?;
        let mirror = Mirror { client: child.client().clone(), daemon_file: child.daemon_file().to_owned() };
        Ok(Self { mirror, child: Some(child) })
    }

    pub fn is_alive(&mut self) -> bool {
        self.child.as_mut().is_none_or(Child::is_running)
    }
}

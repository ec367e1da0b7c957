//! Finds where a command runs: in the sandbox's running session, on its running daemon, or on its own.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use lsm_config::{ConfigArgs, Loaded, Settings, WriteMode};
use lsm_vfs::api::Info;
use lsm_vfs::daemon::Launch;
use serde_json::json;

use super::terminal::Watch;
use crate::ops::{Effect, Operation, Spec};
use crate::outcome::{Error, Outcome, Result};
use crate::session::Turn;
use crate::session::host::Remote;
use crate::session::{Mirror, Session};

#[derive(Clone)]
pub struct Context {
    pub loaded: Loaded,
    pub python: PathBuf,
    pub args: Vec<OsString>,
}

/// A place to run operations. A local session ends when this is dropped.
pub enum Venue {
    Local(Arc<Session>, Option<Turn>),
    Remote(Remote),
}

impl Context {
    pub fn new(config: &ConfigArgs, python: PathBuf, args: Vec<OsString>) -> Result<Self> {
        Ok(Self { loaded: config.load()?, python, args })
    }

    pub fn settings(&self) -> &Settings {
        &self.loaded.settings
    }

    pub fn run<T: Operation>(&self, operation: &T) -> Result<Outcome> {
        self.with_session(operation, |venue| venue.run(operation, false))
    }

    /// For several runs of operations like this one.
    pub fn with_session<T: Operation, R>(&self, operation: &T, work: impl FnOnce(&Venue) -> Result<R>) -> Result<R> {
        work(&self.venue(&T::SPEC, T::SPEC.takes_turn(&json!(operation)))?)
    }

    pub fn with_daemon<R>(&self, work: impl FnOnce(&Mirror) -> Result<R>) -> Result<R> {
        let (turn, running) = Turn::take(self.settings(), false)?;
        let session = Session::new(self.settings().clone(), self.python.clone(), Launch::Command, running);
        let _venue = Venue::Local(session.clone(), Some(turn));
        work(&session.mirror()?)
    }

    pub fn with_own_daemon<R>(&self, settings: Settings, work: impl FnOnce(&Mirror) -> Result<R>) -> Result<R> {
        let session = Session::new(settings, self.python.clone(), Launch::Command, None);
        let result = session.mirror().and_then(|mirror| work(&mirror));
        session.close();
        result
    }

    /// For a sandbox that no other command knows.
    pub fn private(&self, settings: Settings) -> Venue {
        Venue::Local(Session::new(settings, self.python.clone(), Launch::Session, None), None)
    }

    pub fn find_remote(&self) -> Result<Option<Remote>> {
        let info = Mirror::find(self.settings()).map(|mirror| mirror.info()).transpose()?;
        Ok(info.and_then(|info| Remote::find(&info.sandbox_dir)))
    }

    pub fn remote(&self) -> Result<Venue> {
        let none = || Error::failed("no session is running for this sandbox; start one with `lsm session start`");
        self.find_remote()?.map(Venue::Remote).ok_or_else(none)
    }

    fn venue(&self, spec: &Spec, needs_kernel: bool) -> Result<Venue> {
        let (turn, running) = Turn::take(self.settings(), needs_kernel)?;
        if let Some(mirror) = &running {
            let info = mirror.info()?;
            self.check_agrees(&info, spec.effect)?;
            if let Some(remote) = Remote::find(&info.sandbox_dir).filter(|_| spec.in_session || needs_kernel) {
                return Ok(Venue::Remote(remote));
            }
        }
        let launch = if needs_kernel { Launch::LastingSession } else { Launch::Command };
        Ok(Venue::Local(Session::new(self.settings().clone(), self.python.clone(), launch, running), Some(turn)))
    }

    /// A running daemon keeps its settings. Unstated ones follow it, except that writethrough must be asked for.
    pub fn check_agrees(&self, info: &Info, effect: Effect) -> Result<()> {
        let Settings { runtime, lakehouses, .. } = self.settings();
        let stated = |key| self.loaded.sources.origins.contains_key(key);
        let can_write = matches!(effect, Effect::Queries | Effect::Executes | Effect::Transfers);
        let mode_matters = can_write && (stated("runtime.write_mode") || info.write_mode == WriteMode::Writethrough);
        let is_default = |name: &String| {
            let mut names = info.default_lakehouse.iter().flat_map(|lakehouse| [&lakehouse.name, &lakehouse.id]);
            names.any(|known| known.to_lowercase() == name.to_lowercase())
        };
        let theirs = if mode_matters && runtime.write_mode != info.write_mode {
            format!("write mode {}", info.write_mode)
        } else if runtime.as_of.is_some() && runtime.as_of != info.as_of {
            "another as_of".to_owned()
        } else if runtime.offline && !info.offline {
            "offline off".to_owned()
        } else if matches!(
            self.loaded.sources.origins.get("lakehouses.default"),
            Some(lsm_config::Origin::Flag(_) | lsm_config::Origin::Variable(_))
        ) && !lakehouses.default.as_ref().is_some_and(is_default)
        {
            "another default lakehouse".to_owned()
        } else {
            return Ok(());
        };
        Err(Error::invalid(format!(
            "sandbox {} is being served with {theirs} (pid {}); give the same setting, stop that process, or use \
             another --sandbox",
            info.sandbox, info.pid
        )))
    }
}

impl Venue {
    /// Shows progress, and turns Ctrl-C into an interrupt.
    pub fn run<T: Operation>(&self, operation: &T, approved: bool) -> Result<Outcome> {
        let watch = Watch::begin();
        match self {
            Self::Remote(remote) => {
                remote.run(T::SPEC.name, json!(operation), approved, &|progress| watch.show(progress))
            }
            Self::Local(session, _) => {
                let call = session.submit(const { &T::SPEC }, json!(operation), approved);
                Ok(session.follow(&call, |progress| watch.show(progress)))
            }
        }
    }
}

impl Drop for Venue {
    fn drop(&mut self) {
        if let Self::Local(session, turn) = self {
            session.kernel.stop();
            turn.iter().for_each(Turn::see_guests_out);
            session.close();
        }
    }
}

//! A daemon from start to stop: the mirror, what presents it, and its local API.

use std::path::PathBuf;
use std::sync::mpsc::Sender;
use std::sync::{Arc, OnceLock};

use lsm_config::Settings;
use lsm_mirror::report::{Cleared, Direction, Synced};
use lsm_mirror::sandbox::{self, Sandbox};
use lsm_mirror::{Credential, ErrorKind, LakePath, Mirror, Purpose, Result};

use super::{Launch, log, mountpoint};
use crate::api::{self, Info, PresenterKind};
use crate::intake::Intake;
use crate::presenter::{Presenter, Wanted};

/// How the mirror is shown as a folder.
pub(super) struct Shown {
    pub presenter: Option<Arc<dyn Presenter>>,
    pub kind: PresenterKind,
    pub mountpoint: Option<PathBuf>,
    /// Why FUSE is not in use although it was wanted.
    pub problem: Option<String>,
}

pub(crate) struct Daemon {
    pub mirror: Arc<Mirror>,
    pub presenter: Option<Arc<dyn Presenter>>,
    kind: PresenterKind,
    mountpoint: Option<PathBuf>,
    mount_problem: Option<String>,
    exit: Sender<()>,
    stopped: OnceLock<Result<()>>,
    /// Held while a request to stop is answered, so that the process does not exit before the reply.
    pub last_word: parking_lot::Mutex<()>,
}

impl Daemon {
    /// `owner` is the process whose session this is. `exit` is told when the daemon has reason to end.
    pub(super) fn start(
        settings: &Settings,
        launch: &Launch,
        owner: u32,
        in_terminal: bool,
        exit: Sender<()>,
    ) -> Result<Arc<Self>> {
        let sandbox = Sandbox::claim(settings, !matches!(launch, Launch::Standalone { .. }))?;
        log::start(&sandbox.dir.join(sandbox::LOG_FILE), in_terminal)?;
        let purpose = match launch {
            Launch::Session => Purpose::Session { owner },
            Launch::LastingSession => Purpose::LastingSession,
            Launch::Command => Purpose::Command,
            Launch::Standalone { .. } => Purpose::Mount,
        };
        let mirror = Mirror::open(settings, sandbox, purpose, Credential::from_settings(settings))?;
        let Shown { presenter, kind, mountpoint, problem } = mountpoint::show(&mirror, launch, exit.clone())?;
        if let Some(presenter) = presenter.as_ref().map(Arc::downgrade) {
            mirror.listen(move |path| {
                presenter.upgrade().into_iter().for_each(|presenter| presenter.changed_soon(path.clone()))
            });
        }

        let daemon = Arc::new(Self {
            mirror,
            presenter,
            kind,
            mountpoint,
            mount_problem: problem,
            exit,
            stopped: OnceLock::new(),
            last_word: Default::default(),
        });
        let announced =
            api::server::listen(daemon.clone()).and_then(|contact| sandbox::write_json(&daemon.file(), &contact));
        announced.inspect_err(|_| drop(daemon.stop()))?;
        tracing::info!("serving {} in {} mode", daemon.mirror.workspace().name, settings.runtime.write_mode);
        if *launch != Launch::Command && !settings.files.sync.is_empty() {
            daemon.clone().prefetch();
        }
        Ok(daemon)
    }

    pub fn file(&self) -> PathBuf {
        self.mirror.sandbox().dir.join(sandbox::DAEMON_FILE)
    }

    pub fn info(&self) -> Info {
        let (mirror, sandbox) = (&self.mirror, self.mirror.sandbox());
        Info {
            pid: std::process::id(),
            write_mode: mirror.write_mode(),
            sandbox: sandbox.name(),
            sibling_of: sandbox.sibling_of.clone(),
            sandbox_dir: sandbox.dir.clone(),
            workspace: mirror.workspace().clone(),
            local_only: mirror.is_local_only(),
            default_lakehouse: mirror.default_lakehouse(),
            mountpoint: self.mountpoint.clone(),
            presenter: self.kind,
            mount_problem: self.mount_problem.clone(),
            keeps_shadows: mirror.keeps_shadows(),
            offline: mirror.settings().runtime.offline,
            as_of: mirror.as_of(),
            shadow_epoch: mirror.shadow_epoch(),
            traffic: mirror.traffic(),
        }
    }

    pub fn settle(&self) -> Result<()> {
        self.with_intake(Intake::settle_recent)
    }

    fn with_intake(&self, work: fn(&Intake) -> Result<()>) -> Result<()> {
        self.present(|presenter| presenter.intake().map_or(Ok(()), work))
    }

    pub fn present<T: Default>(&self, work: impl FnOnce(&dyn Presenter) -> Result<T>) -> Result<T> {
        self.presenter.as_deref().map_or_else(|| Ok(T::default()), work)
    }

    pub fn flush(&self) -> Result<()> {
        self.settle()?;
        // Whoever is told of a conflict must find the other version in place, which is otherwise shown a moment later.
        self.mirror.flush().inspect_err(|error| {
            self.presenter.iter().filter(|_| error.kind == ErrorKind::Conflict).for_each(|shown| shown.all_changed());
        })?;
        self.with_intake(Intake::take_refusals)
    }

    pub fn clear(&self, lakehouse: Option<&str>, paths: &[String], edits: bool) -> Result<Cleared> {
        self.changing_all(|| {
            let cleared = self.mirror.clear(lakehouse, paths, edits)?;
            match self.mirror.named_roots(lakehouse, paths)? {
                Some(roots) => {
                    roots.iter().try_for_each(|root| self.present(|presenter| presenter.cleared(Some(root))))?
                }
                None => self.present(|presenter| presenter.cleared(None))?,
            }
            Ok(cleared)
        })
    }

    /// Does `work`, and has the presenter show what it did to `paths`, even if it failed half-way.
    pub fn changing<T>(&self, paths: &[&LakePath], work: impl FnOnce() -> Result<T>) -> Result<T> {
        let outcome = work();
        if let Some(presenter) = &self.presenter {
            for path in paths {
                presenter.changed(path);
                self.mirror.follow(path).iter().filter(|real| real != path).for_each(|real| presenter.changed(real));
            }
        }
        outcome
    }

    /// As [`changing`](Self::changing), for work that may change anything.
    pub fn changing_all<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.with_intake(Intake::settle_all)?;
        let outcome = work();
        self.presenter.as_ref().inspect(|presenter| presenter.all_changed());
        outcome
    }

    /// As [`changing`](Self::changing), for work on the names at the top of the mount.
    pub fn changing_top<T>(&self, work: impl FnOnce() -> T) -> T {
        let outcome = work();
        self.presenter.as_ref().inspect(|presenter| presenter.top_changed());
        outcome
    }

    pub fn sync(&self, direction: Direction, lakehouse: Option<&str>, paths: &[String]) -> Result<Synced> {
        let (mut synced, roots) = self.changing_all(|| self.mirror.sync(direction, lakehouse, paths))?;
        if let (Some(presenter), Direction::Pull) = (&self.presenter, direction) {
            let failures = roots.iter().filter_map(|root| presenter.lay_out(root, Wanted::Tree).err());
            // A file that could not be fetched has been named already.
            let failures: Vec<_> = failures.filter(|_| synced.errors.is_empty()).map(|error| error.message).collect();
            synced.errors.extend(failures);
        }
        Ok(synced)
    }

    /// Unmounts and waits for uploads. Those that fail stay in the journal.
    pub fn stop(&self) -> Result<()> {
        let stop = || {
            self.presenter.as_ref().inspect(|presenter| presenter.stop());
            let closed = self.mirror.close().inspect_err(|error| tracing::error!("{error}"));
            let _ = std::fs::remove_file(self.file());
            closed
        };
        self.stopped.get_or_init(stop).clone()
    }

    pub fn ask_to_exit(&self) {
        let _ = self.exit.send(());
    }

    fn prefetch(self: Arc<Self>) {
        std::thread::spawn(move || {
            let errors =
                self.sync(Direction::Pull, None, &[]).map_or_else(|error| vec![error.message], |synced| synced.errors);
            errors.into_iter().for_each(|error| self.mirror.notice(format!("files.sync: {error}")));
        });
    }
}

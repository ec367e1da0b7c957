//! `--on fabric`: what a person must agree to, and where the work then runs.

use lsm_config::WriteMode;
use lsm_mirror::compute;
use lsm_vfs::daemon::Launch;

use super::context::{Context, Venue};
use super::terminal;
use crate::fabric::Livy;
use crate::ops::runtime::SessionInfo;
use crate::ops::{Effect, Operation};
use crate::outcome::{Error, Result};
use crate::session::Turn;
use crate::session::host::Remote;
use crate::session::{Mirror, Session};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Place {
    Fabric,
}

#[derive(clap::Args)]
pub struct OnFabric {
    /// Run on Fabric's own Spark, which costs money and has no sandbox; needs --write-mode writethrough
    #[arg(long, value_name = "PLACE")]
    on: Option<Place>,
    /// The environment of the session on Fabric, in place of the workspace's default
    #[arg(long, value_name = "NAME", requires = "on")]
    environment: Option<String>,
    /// Do not ask before starting work on Fabric
    #[arg(long, short, requires = "on")]
    pub yes: bool,
}

impl OnFabric {
    pub fn is_wanted(&self) -> bool {
        self.on.is_some()
    }

    /// `work` completes "This …".
    pub fn agree(&self, context: &Context, work: &str) -> Result<()> {
        let settings = context.settings();
        if settings.runtime.write_mode != WriteMode::Writethrough {
            return Err(Error::invalid(
                "running code on Fabric costs money and has no sandbox, so it needs --write-mode writethrough",
            ));
        }
        let workspace = &settings.workspace;
        let Some(name) = workspace.name.as_ref().or(workspace.id.as_ref()).filter(|_| workspace.path.is_none()) else {
            return Err(Error::invalid("--on fabric needs a workspace on Fabric: --workspace, and no workspace.path"));
        };
        let details = format!("This {work} in the workspace {name}. It uses paid capacity, and its writes are real.");
        if self.yes { Ok(()) } else { terminal::confirm(&details, "Go ahead?") }
    }

    pub fn livy(&self, one_command: bool) -> Livy {
        Livy::new(self.environment.clone(), one_command)
    }

    /// The running session if that is on Fabric, else one for this command alone.
    pub fn venue_for_cells(&self, context: &Context) -> Result<Venue> {
        if let (Some(mirror), Some(remote)) = (Mirror::find(context.settings()), context.find_remote()?)
            && self.environment.is_none()
            && is_on_fabric(&remote)?
        {
            context.check_agrees(&mirror.info()?, Effect::Executes)?;
            return Ok(Venue::Remote(remote));
        }
        self.agree(context, "opens a Spark session, until the command ends,")?;
        let (session, turn) = own_session(context)?;
        session.kernel.use_fabric(self.livy(true));
        Ok(Venue::Local(session, turn))
    }

    pub fn venue_for_jobs(&self, context: &Context, notebooks: &[String]) -> Result<Venue> {
        self.agree(
            context,
            &format!("starts a job for {}, as Fabric has it and not your local copy,", notebooks.join(", ")),
        )?;
        own_session(context).map(|(session, turn)| Venue::Local(session, turn))
    }
}

/// With a daemon of its own, since another's may have another write mode, or end first.
fn own_session(context: &Context) -> Result<(std::sync::Arc<Session>, Option<Turn>)> {
    let (turn, running) = Turn::take(context.settings(), false)?;
    let session = Session::new(context.settings().clone(), context.python.clone(), Launch::Command, None);
    Ok((session, running.is_none().then_some(turn)))
}

pub fn is_on_fabric(remote: &Remote) -> Result<bool> {
    let info = remote.run(SessionInfo::SPEC.name, serde_json::json!({}), false, &|_| true)?;
    info.error.map_or(Ok(!info.data["on_fabric"].is_null()), Err)
}

/// Fails if a session that we opened may still be running, once a writethrough daemon has tried again to close it.
pub fn check_all_closed(context: &Context) -> Result<()> {
    let settings = context.settings();
    if settings.runtime.write_mode == WriteMode::Writethrough && !compute::abandoned(settings).is_empty() {
        // It does so as it starts, and what it could not do shows below.
        let _ = context.with_own_daemon(settings.clone(), |_| Ok(()));
    }
    match compute::abandoned(settings).join(", ") {
        names if names.is_empty() => Ok(()),
        names => Err(Error::unavailable(format!(
            "a session may still be open on Fabric ({names}); close it with `lsm session stop --write-mode \
             writethrough`, or in the Monitor hub"
        ))),
    }
}

//! `lsm session`: a kernel that outlives one command.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::sync::Arc;

use lsm_vfs::daemon::Launch;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::context::Context;
use super::on_fabric::{self, OnFabric};
use crate::ops::runtime::StartSpark;
use crate::ops::{Effect, Operation};
use crate::outcome::{Error, Outcome, Result};
use crate::process;
use crate::session::Turn;
use crate::session::host::TICK;
use crate::session::{Mirror, Session};

const LSM: &str = "import sys; from local_spark_mcp._native import lsm_main; sys.exit(lsm_main())";
const READY: &str = "The session is ready.";
const OPENS: &str = "opens a Spark session, until `lsm session stop`,";

pub fn start(context: &Context, fabric: &OnFabric) -> Result<Outcome> {
    if let Some(mirror) = Mirror::find(context.settings())
        && let Some(remote) = context.find_remote()?
    {
        if on_fabric::is_on_fabric(&remote)? != fabric.is_wanted() {
            let place = if fabric.is_wanted() { "this machine" } else { "Fabric" };
            return Err(Error::invalid(format!(
                "this sandbox's session runs on {place}; stop it, or use another --sandbox"
            )));
        }
        context.check_agrees(&mirror.info()?, Effect::Executes)?;
        return Ok(Outcome::new("A session is running already.", json!({"started": false})));
    }
    let mut command = Command::new(&context.python);
    command.args(["-P", "-c", LSM]).args(context.args.iter().skip(1).filter(|arg| *arg != "--json"));
    if fabric.is_wanted() {
        fabric.agree(context, OPENS)?;
        command.args((!fabric.yes).then_some("--yes"));
    }
    command.args(["--foreground", "--json"]).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    lsm_vfs::process::set_apart(&mut command);

    let mut first_line = String::new();
    let mut launch = || {
        let stdout = command.spawn()?.stdout.take().ok_or(std::io::ErrorKind::BrokenPipe)?;
        BufReader::new(stdout).read_line(&mut first_line)
    };
    launch().map_err(Error::while_trying("start the session"))?;
    if first_line.trim() == READY {
        return Ok(Outcome::new("Session started. End it with `lsm session stop`.", json!({"started": true})));
    }
    let error =
        serde_json::from_str::<Value>(&first_line).and_then(|mut ended| serde_json::from_value(ended["error"].take()));
    Err(error
        .unwrap_or_else(|_| Error::failed("the session ended at once; `lsm session start --foreground` shows why")))
}

pub fn serve(context: &Context, fabric: &OnFabric) -> Result<Outcome> {
    if context.find_remote()?.is_some() {
        return Err(Error::failed("a session is running for this sandbox already; `lsm session stop` ends it"));
    }
    if fabric.is_wanted() {
        fabric.agree(context, OPENS)?;
    }
    let (turn, running) = Turn::take(context.settings(), true)?;
    if let Some(mirror) = &running {
        context.check_agrees(&mirror.info()?, Effect::Executes)?;
    }
    let launch = if fabric.is_wanted() { Launch::Command } else { Launch::LastingSession };
    let session = Session::new(context.settings().clone(), context.python.clone(), launch, running);
    if fabric.is_wanted() {
        session.kernel.use_fabric(fabric.livy(false));
    }
    let stop = CancellationToken::new();
    let serve = || {
        session.open(Some(stop.clone()))?;
        session.mirror()?;
        drop(turn);
        if fabric.is_wanted() {
            open_on_fabric(&session, &stop)?;
        }
        writeln!(std::io::stdout(), "{READY}").map_err(Error::while_trying("write to stdout"))?;
        process::until_signal(stop.cancelled())
    };
    let served = serve();
    session.close();
    served.map(|_| Outcome::new("Session ended.", json!({})))
}

/// Returns once Fabric's Spark is up.
fn open_on_fabric(session: &Arc<Session>, stop: &CancellationToken) -> Result<()> {
    let call = session.submit(&StartSpark::SPEC, json!({}), true);
    let outcome = loop {
        match session.calls.wait(&call, TICK) {
            Some(outcome) => break outcome,
            None if stop.is_cancelled() => session.calls.interrupt(&call),
            None => {}
        }
    };
    outcome.error.clone().map_or(Ok(()), Err)?;
    let session = session.clone();
    // A daemon that dies is replaced at once, since its successor closes the session that it left on Fabric.
    std::thread::spawn(move || {
        while session.mirror().is_ok() {
            std::thread::sleep(TICK);
        }
    });
    Ok(())
}

pub fn stop(context: &Context) -> Result<Outcome> {
    let Some(remote) = context.find_remote()? else {
        on_fabric::check_all_closed(context)?;
        return Ok(Outcome::new("No session is running.", json!({"stopped": false})));
    };
    remote
        .stop()
        .and_then(|()| on_fabric::check_all_closed(context))
        .map(|()| Outcome::new("Session stopped.", json!({"stopped": true})))
}

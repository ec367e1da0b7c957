//! `lsm session`: a kernel that outlives one command.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use lsm_vfs::daemon::Launch;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::context::Context;
use super::turn::Turn;
use crate::ops::Effect;
use crate::outcome::{Error, Outcome, Result};
use crate::process;
use crate::session::{Mirror, Session};

const LSM: &str = "import sys; from local_spark_mcp._native import lsm_main; sys.exit(lsm_main())";
const READY: &str = "The session is ready.";

pub fn start(context: &Context) -> Result<Outcome> {
    if let Some(mirror) = Mirror::find(context.settings())
        && context.find_remote()?.is_some()
    {
        context.check_agrees(&mirror.info()?, Effect::Executes)?;
        return Ok(Outcome::new("A session is running already.", json!({"started": false})));
    }
    let mut command = Command::new(&context.python);
    command.args(["-P", "-c", LSM]).args(context.args.iter().skip(1).filter(|arg| *arg != "--json"));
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

pub fn serve(context: &Context) -> Result<Outcome> {
    if context.find_remote()?.is_some() {
        return Err(Error::failed("a session is running for this sandbox already; `lsm session stop` ends it"));
    }
    let (turn, running) = Turn::take(context.settings(), true)?;
    if let Some(mirror) = &running {
        context.check_agrees(&mirror.info()?, Effect::Executes)?;
    }
    let session = Session::new(context.settings().clone(), context.python.clone(), Launch::LastingSession, running);
    let stop = CancellationToken::new();
    let serve = || {
        session.open(Some(stop.clone()))?;
        session.mirror()?;
        drop(turn);
        writeln!(std::io::stdout(), "{READY}").map_err(Error::while_trying("write to stdout"))?;
        process::until_signal(stop.cancelled())
    };
    let served = serve();
    session.close();
    served.map(|_| Outcome::new("Session ended.", json!({})))
}

pub fn stop(context: &Context) -> Result<Outcome> {
    let Some(remote) = context.find_remote()? else {
        return Ok(Outcome::new("No session is running.", json!({"stopped": false})));
    };
    remote.stop().map(|()| Outcome::new("Session stopped.", json!({"stopped": true})))
}

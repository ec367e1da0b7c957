//! One kernel process and the two sockets of the worker protocol.

use std::fs::File;
use std::io::ErrorKind;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use lsm_config::Settings;
use lsm_vfs::kernel_env;
use lsm_vfs::process::Family;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::calls::Call;
use crate::channel::{Channel, new_secret};
use crate::outcome::{Error, Result};
use crate::session::Mirror;
use crate::text::{last_lines, stack};

/// How often a start or an exit is looked for: too short to notice.
const GLANCE: Duration = Duration::from_millis(5);
/// The control socket answers at once unless native code holds Python's lock.
const CONTROL_PATIENCE: Duration = Duration::from_secs(5);
/// MCP clients give a server two seconds to exit, and the daemon needs some of them.
const EXIT_PATIENCE: Duration = Duration::from_millis(1200);
/// A Python traceback or a fault handler's dump.
const LAST_WORDS: usize = 8;
/// Python dumps at most 100 frames.
const LONGEST_DUMP: usize = 200;

pub struct Process {
    child: Mutex<Group>,
    data: Channel,
    control: Channel,
    control_turn: Mutex<()>,
    last_id: AtomicU64,
    log: PathBuf,
    /// For Spark's shuffle files, which a killed JVM would leave behind.
    scratch: Mutex<Option<TempDir>>,
}

impl Process {
    /// Also returns a notice, if the kernel could not be given its own `/lakehouse`.
    pub fn spawn(python: &Path, settings: &Settings, mirror: &Mirror, call: &Call) -> Result<(Self, Option<String>)> {
        let info = mirror.info()?;
        let log = info.sandbox_dir.join(super::LOG_FILE);
        let stderr = File::create(&log).map_err(Error::while_trying(format!("write {}", log.display())))?;
        let ((data, port), (control, control_port)) = (listen()?, listen()?);
        let secret = new_secret();
        let scratch = TempDir::with_prefix("local-spark-").map_err(Error::while_trying("make a temporary folder"))?;

        let mut command = Command::new(python);
        // With -P, a project's own `json.py` cannot stand in for the kernel's.
        command.args(["-P", "-m", "local_spark_mcp.worker", "--port", &port, "--control-port", &control_port]);
        command.env("LOCAL_SPARK_WORKER_SECRET", &secret).current_dir(&settings.project_dir);
        command.env("LOCAL_SPARK_SCRATCH_DIR", scratch.path()).env_remove(crate::mcp::http::TOKEN_VARIABLE);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(stderr);
        // Its own group keeps a terminal's Ctrl-C away, and lets one signal end the JVM and a cell's subprocesses.
        lsm_vfs::process::set_apart(&mut command);
        let notice = kernel_env::prepare(&mut command, &info, &mirror.daemon_file)?;
        let leader = command.spawn().map_err(Error::while_trying(format!("run {}", python.display())))?;
        let family = Family::of(&leader).map_err(Error::while_trying("tie the kernel to this process"))?;
        let mut child = Group { leader, family, ended: None };

        let mut accept = |listener: &TcpListener| loop {
            match listener.accept() {
                Ok((stream, _)) => match Channel::admit(stream, &secret) {
                    Some(channel) => return Ok(channel),
                    None => continue,
                },
                Err(error) if error.kind() == ErrorKind::WouldBlock => thread::sleep(GLANCE),
                Err(error) => return Err(Error::while_trying("accept the kernel's connection")(error)),
            }
            call.check()?;
            if let Some(status) = child.ended() {
                return Err(Error::unavailable(format!("the kernel did not start: {}", describe(status, &log))));
            }
        };
        let (data, control) = accept(&data).and_then(|data| Ok((data, accept(&control)?))).inspect_err(|_| {
            child.kill();
        })?;
        let (child, control_turn, last_id) = (Mutex::new(child), Mutex::new(()), AtomicU64::new(0));
        Ok((Self { child, data, control, control_turn, last_id, log, scratch: Mutex::new(Some(scratch)) }, notice))
    }

    /// Sends a request on the data socket and returns its id.
    pub fn send(&self, method: &str, params: Value) -> std::io::Result<u64> {
        self.send_on(&self.data, method, params)
    }

    fn send_on(&self, channel: &Channel, method: &str, params: Value) -> std::io::Result<u64> {
        let id = self.last_id.fetch_add(1, Ordering::Relaxed) + 1;
        channel.send(json!({"id": id, "method": method, "params": params})).map(|()| id)
    }

    /// The reply to request `id`, if it comes within `patience`.
    pub fn reply(&self, id: u64, patience: Duration) -> std::io::Result<Option<Value>> {
        reply_on(&self.data, id, patience)
    }

    /// Asks on the control socket, which answers while a cell runs.
    pub fn ask(&self, method: &str, params: Value) -> Result<Value> {
        let silent = || Error::unavailable("the kernel does not answer; it may be inside a long call to native code");
        let _turn = self.control_turn.try_lock_for(CONTROL_PATIENCE).ok_or_else(silent)?;
        let reply =
            self.send_on(&self.control, method, params).and_then(|id| reply_on(&self.control, id, CONTROL_PATIENCE));
        let mut reply = reply.map_err(Error::while_trying("reach the kernel"))?.ok_or_else(silent)?;
        match reply["error"].as_str() {
            Some(message) => Err(Error::failed(message)),
            None => Ok(reply["result"].take()),
        }
    }

    /// Does not wait: the request's own reply tells whether it stopped.
    pub fn interrupt(&self, id: u64) -> std::io::Result<()> {
        self.send_on(&self.control, "interrupt", json!({"id": id})).map(drop)
    }

    pub fn pid(&self) -> u32 {
        self.child.lock().leader.id()
    }

    pub fn is_running(&self) -> bool {
        self.child.lock().ended().is_none()
    }

    /// Ends the process and all that it started, and says how it ended.
    pub fn stop(&self) -> String {
        self.data.close();
        self.control.close();
        let deadline = Instant::now() + EXIT_PATIENCE;
        while self.is_running() && Instant::now() < deadline {
            thread::sleep(GLANCE);
        }
        let ended_by_itself = !self.is_running();
        let status = self.child.lock().kill().filter(|_| ended_by_itself);
        self.scratch.lock().take();
        status.map_or_else(|| "it stopped answering".to_owned(), |status| describe(status, &self.log))
    }
}

fn listen() -> Result<(TcpListener, String)> {
    let bind = || {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let port = listener.local_addr()?.port().to_string();
        Ok((listener, port))
    };
    bind().map_err(Error::while_trying("listen on 127.0.0.1"))
}

/// Skips events, and replies to requests that nobody waited for.
fn reply_on(channel: &Channel, id: u64, patience: Duration) -> std::io::Result<Option<Value>> {
    while let Some(frame) = channel.receive(patience)? {
        if frame["id"] == id && frame["ok"].is_boolean() {
            return Ok(Some(frame));
        }
    }
    Ok(None)
}

/// The kernel and all that it started.
struct Group {
    leader: Child,
    family: Family,
    ended: Option<ExitStatus>,
}

impl Group {
    /// The rest are killed as soon as the leader is seen gone, since later its id could be another group's.
    fn ended(&mut self) -> Option<ExitStatus> {
        if self.ended.is_some() || matches!(self.leader.try_wait(), Ok(Some(_))) { self.kill() } else { None }
    }

    fn kill(&mut self) -> Option<ExitStatus> {
        if self.ended.is_none() {
            self.family.kill();
            // It fails only if the process is gone already.
            let _ = self.leader.kill();
            self.ended = self.leader.wait().ok();
        }
        self.ended
    }
}

fn describe(status: ExitStatus, log: &Path) -> String {
    #[cfg(unix)]
    if std::os::unix::process::ExitStatusExt::signal(&status) == Some(libc::SIGKILL) {
        return "it was killed (SIGKILL), most often by the system for using too much memory".to_owned();
    }
    let lines = last_lines(log, LONGEST_DUMP, None).unwrap_or_default();
    // A traceback ends with its cause, but a fault handler's dump begins with it.
    let dump = lines.iter().rposition(|line| line.starts_with("Fatal Python error"));
    let words = lines.iter().skip(dump.unwrap_or(lines.len().saturating_sub(LAST_WORDS))).take(LAST_WORDS);
    match stack(words) {
        words if words.is_empty() => format!("it ended with {status}"),
        words => format!("it ended with {status}, and its log says:\n{words}"),
    }
}

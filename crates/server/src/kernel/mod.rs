//! Keeps a kernel for the session: starts one on first need, stops its work on request, and replaces a dead one.

mod process;

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::{Value, json};

use self::process::Process;
use crate::calls::Call;
use crate::fabric::Livy;
use crate::outcome::{Error, Result};
use crate::session::Session;

/// The kernel's stderr, in the sandbox's folder.
pub const LOG_FILE: &str = "kernel.log";
/// How often a running request looks for a cancellation.
const HEARTBEAT: Duration = Duration::from_millis(50);
/// Time for a cell's `finally` blocks after a timeout, before the kernel is ended so that the limit really holds.
const TIMEOUT_GRACE: Duration = Duration::from_secs(10);

const RESTARTED: &str = "runtime restarted: variables are gone, tables and files are kept";

#[derive(Default)]
pub struct Kernel {
    process: Mutex<Option<Arc<Process>>>,
    /// The kernel's `info` when it was last free to give it.
    snapshot: Mutex<Value>,
    /// If set, this takes every request, and no process is started.
    fabric: OnceLock<Livy>,
}

impl Kernel {
    pub fn use_fabric(&self, livy: Livy) {
        self.fabric.get_or_init(|| livy);
    }

    pub fn fabric(&self) -> Option<&Livy> {
        self.fabric.get()
    }

    /// Runs one request. The caller has the turn, so there is never a second one.
    pub fn request(&self, session: &Session, call: &Call, method: &str, params: Value) -> Result<Value> {
        self.request_within(session, call, None, method, params)
    }

    pub fn request_within(
        &self,
        session: &Session,
        call: &Call,
        limit: Option<Duration>,
        method: &str,
        params: Value,
    ) -> Result<Value> {
        if let Some(livy) = self.fabric() {
            return livy.request(session, call, limit, method, params);
        }
        let process = self.ensure(session, call)?;
        let result = self.exchange(session, &process, call, limit, method, params);
        if self.snapshot.lock()["spark_started"] != true && call.check().is_ok() && process.is_running() {
            // So that `session_info` can name Spark's version while a later cell runs.
            self.refresh_snapshot(session, &process, call);
        }
        result
    }

    /// Calls a method of the kernel's Spark engine, starting Spark if need be.
    pub fn engine(&self, session: &Session, call: &Call, method: &str, params: Value) -> Result<Value> {
        self.request(session, call, "engine", json!({"method": method, "params": params}))
    }

    /// Asks the control socket. `Null` if there is no kernel.
    pub fn ask(&self, method: &str, params: Value) -> Result<Value> {
        if let Some(livy) = self.fabric() {
            return livy.ask(method);
        }
        self.running().map_or(Ok(Value::Null), |process| process.ask(method, params))
    }

    pub fn snapshot(&self) -> Value {
        self.snapshot.lock().clone()
    }

    pub fn pid(&self) -> Option<u32> {
        self.running().map(|process| process.pid())
    }

    pub fn stop(&self) {
        self.fabric().inspect(|livy| livy.close("it was closed"));
        let process = self.process.lock().take();
        if let Some(process) = process {
            process.stop();
        }
        self.snapshot.lock().take();
    }

    fn running(&self) -> Option<Arc<Process>> {
        self.process.lock().clone().filter(|process| process.is_running())
    }

    fn ensure(&self, session: &Session, call: &Call) -> Result<Arc<Process>> {
        let mirror = session.mirror()?;
        let current = self.process.lock().clone();
        match current {
            Some(process) if process.is_running() => return Ok(process),
            Some(dead) => session.notify_all(self.bury(&dead, None).map(obituary)),
            None => {}
        }

        let (process, notice) = Process::spawn(&session.python, &session.settings, &mirror, call)?;
        let process = Arc::new(process);
        *self.process.lock() = Some(process.clone());
        let mut settings = json!(session.settings);
        settings.as_object_mut().map(|settings| settings.remove("endpoints"));
        let info = self.exchange(session, &process, call, None, "init", json!({"settings": settings}));
        let info = info.inspect_err(|_| self.stop())?;
        for message in notice.into_iter().chain(strings(&info["profile_warnings"])) {
            session.notify_once(message);
        }
        *self.snapshot.lock() = info;
        Ok(process)
    }

    fn refresh_snapshot(&self, session: &Session, process: &Arc<Process>, call: &Call) {
        if let Ok(info) = self.exchange(session, process, call, None, "info", json!({})) {
            *self.snapshot.lock() = info;
        }
    }

    fn exchange(
        &self,
        session: &Session,
        process: &Arc<Process>,
        call: &Call,
        limit: Option<Duration>,
        method: &str,
        params: Value,
    ) -> Result<Value> {
        call.check()?;
        let began = Instant::now();
        let died = |cause| match (self.bury(process, cause), call.stop_reason()) {
            (Some(cause), None) => {
                session.notify(RESTARTED);
                Error::failed(format!("the kernel died: {cause}"))
            }
            (cause, reason) => {
                session.notify_all(cause.map(obituary));
                reason.cloned().unwrap_or_else(|| Error::failed("the kernel was stopped"))
            }
        };
        let id = process.send(method, params).map_err(|_| died(None))?;
        let mut interrupted = false;
        let mut reply = loop {
            match process.reply(id, HEARTBEAT) {
                Ok(Some(reply)) => break reply,
                Ok(None) if process.is_running() => {}
                _ => return Err(died(None)),
            }
            if let Some(limit) = limit.filter(|&limit| began.elapsed() > limit) {
                session.calls.time_out(call, limit);
                if began.elapsed() > limit + TIMEOUT_GRACE {
                    return Err(died(Some("it ignored an interrupt at the time limit and was ended".to_owned())));
                }
            }
            if !interrupted && call.check().is_err() {
                interrupted = process.interrupt(id).is_ok();
            }
        };

        session.notify_all(strings(&reply["notices"]).chain(strings(&reply["result"]["notices"])));
        if reply["fatal"] == true {
            let error = reply["error"].as_str().or(reply["result"]["error"].as_str()).unwrap_or("no reason given");
            session.notify_all(self.bury(process, Some(format!("Spark's JVM is gone ({error})"))).map(obituary));
        }
        if reply["ok"] == true { Ok(reply["result"].take()) } else { Err(failure(call, &reply)) }
    }

    /// Clears a dead kernel away, and says why it died, unless it was stopped on purpose.
    fn bury(&self, process: &Arc<Process>, cause: Option<String>) -> Option<String> {
        self.process.lock().take_if(|current| Arc::ptr_eq(current, process))?;
        let ending = process.stop();
        self.snapshot.lock().take();
        Some(cause.unwrap_or(ending))
    }
}

fn obituary(cause: String) -> String {
    format!("{RESTARTED}. The kernel died: {cause}")
}

/// The error in an error frame or a failed cell's result.
pub fn failure(call: &Call, reply: &Value) -> Error {
    let message = reply["error"].as_str().unwrap_or("the kernel gave no reason");
    match (call.stop_reason(), message.strip_prefix("SetupError: ")) {
        (Some(reason), _) if reply["interrupted"] == true => reason.clone(),
        (_, Some(message)) => Error::unavailable(message),
        _ => Error::failed(message),
    }
}

pub fn strings(list: &Value) -> impl Iterator<Item = String> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str).map(str::to_owned)
}

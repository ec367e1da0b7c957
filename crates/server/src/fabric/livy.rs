//! A Livy session that answers the kernel's requests, so that the operations and their output stay the same.

use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

use lsm_mirror::compute::{Order, SessionState, Statement};
use lsm_mirror::report::Lakehouse;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Follower, order, start};
use crate::calls::Call;
use crate::outcome::{Error, Kind, Result};
use crate::session::{Mirror, Session};

/// Well within what Fabric allows each minute.
const SLOWEST_LOOK: Duration = Duration::from_secs(2);
/// A statement of a session that has died may be shown as running for ever.
const CHECK_SESSION_EVERY: Duration = Duration::from_secs(20);
/// A custom pool with libraries takes several minutes, and a full capacity keeps a session queued.
const LONGEST_START: Duration = Duration::from_secs(1200);
/// Time for a cancelled statement to end after a timeout, before its session is closed so that the limit holds.
const TIMEOUT_GRACE: Duration = Duration::from_secs(10);

pub struct Livy {
    environment: Option<String>,
    /// One command's own. It may open a session for each lakehouse in turn, since no variables are lost.
    one_command: bool,
    state: Mutex<State>,
    /// What the local kernel's `status` gives.
    pub(super) status: Mutex<Value>,
    pub(super) cells_run: AtomicU64,
}

#[derive(Clone)]
enum State {
    Unopened,
    Open(Box<Open>),
    /// With the reason. A new session costs money, so none is opened unasked.
    Ended(String),
}

#[derive(Clone)]
struct Open {
    id: String,
    lakehouse: Lakehouse,
    /// A connection of its own, since the daemon closes the session when that ends.
    lease: Mirror,
    /// For every other order, so that the lease is never dropped from a pool.
    mirror: Mirror,
}

/// One request's use of the session.
pub(super) struct Turn<'a> {
    pub livy: &'a Livy,
    pub session: &'a Session,
    pub call: &'a Call,
    pub limit: Option<Duration>,
    /// When the session was ready, from which the limit counts.
    began: Instant,
}

impl Livy {
    pub fn new(environment: Option<String>, one_command: bool) -> Self {
        let state = Mutex::new(State::Unopened);
        Self { environment, one_command, state, status: Mutex::default(), cells_run: AtomicU64::new(0) }
    }

    pub fn request(
        &self,
        session: &Session,
        call: &Call,
        limit: Option<Duration>,
        method: &str,
        params: Value,
    ) -> Result<Value> {
        let mut turn = Turn { livy: self, session, call, limit, began: Instant::now() };
        let result = match (method, params["method"].as_str()) {
            ("run_notebook", _) => turn.run_notebook(&params),
            ("start_spark", _) => turn.open(None).map(|lakehouse| json!({"default_lakehouse": lakehouse.name})),
            ("run_code", _) => turn.open(None).and_then(|_| turn.run_code(&params)),
            ("run_sql", _) => turn.open(None).and_then(|_| turn.run_sql(&params)),
            ("engine", Some("classify_sql")) => {
                turn.open(None).and_then(|_| turn.demand(json!({"method": "classify", "sql": params["params"]["sql"]})))
            }
            _ => Err(local_only()),
        };
        self.status.lock().take();
        result
    }

    /// As the kernel's control socket.
    pub fn ask(&self, method: &str) -> Result<Value> {
        if method == "status" { Ok(json!({"cell": *self.status.lock()})) } else { Err(local_only()) }
    }

    pub fn describe(&self) -> String {
        match &*self.state.lock() {
            State::Unopened => "not opened yet".to_owned(),
            State::Open(open) => format!("Livy session {} in lakehouse {}", open.id, open.lakehouse.name),
            State::Ended(reason) => format!("ended: {reason}"),
        }
    }

    pub fn close(&self, reason: &str) {
        let mut state = self.state.lock();
        if let State::Open(open) = &*state
            && let Err(error) = order::<()>(&open.lease, Order::CloseSession { session: open.id.clone() })
        {
            tracing::warn!("cannot close the session {} on Fabric: {error}", open.id);
        }
        if !matches!(*state, State::Ended(_)) {
            *state = State::Ended(reason.to_owned());
        }
    }

    /// Closes what is left of a session, and gives the error for that.
    fn ended(&self, reason: &str) -> Error {
        self.close(reason);
        let advice = if self.one_command { "" } else { "; for a new one, `lsm session stop` and start again" };
        Error::unavailable(format!("the session on Fabric has ended ({reason}){advice}"))
    }

    /// A session's default lakehouse is fixed, and code that is meant for another would write to the wrong tables.
    pub(super) fn require(&self, wanted: &Lakehouse) -> Result<()> {
        match self.current()?.filter(|open| open.lakehouse.id != wanted.id) {
            None => Ok(()),
            Some(open) => Err(Error::invalid(format!(
                "the default lakehouse is to be {0}, but the session on Fabric is fixed to {1}; start one with \
                 --default-lakehouse {0}, or choose {1} with --lakehouse",
                wanted.name, open.lakehouse.name
            ))),
        }
    }

    fn current(&self) -> Result<Option<Open>> {
        let state = self.state.lock().clone();
        match state {
            State::Unopened => Ok(None),
            State::Open(open) => Ok(Some(*open)),
            State::Ended(reason) => Err(self.ended(&reason)),
        }
    }
}

fn local_only() -> Error {
    Error::invalid("this needs a local kernel, and the session runs on Fabric; `lsm session stop` ends it")
}

impl Turn<'_> {
    /// Makes sure of a session whose default lakehouse is `wanted`, else the configured one.
    pub fn open(&mut self, wanted: Option<Lakehouse>) -> Result<Lakehouse> {
        let livy = self.livy;
        if let Some(Open { lakehouse, .. }) = livy.current()?.filter(|_| !livy.one_command) {
            return wanted.map_or(Ok(()), |wanted| livy.require(&wanted)).map(|()| lakehouse);
        }
        let mirror = self.session.mirror()?;
        let lakehouse = wanted.map_or_else(|| mirror.info().map(|info| info.default_lakehouse), |it| Ok(Some(it)))?;
        let lakehouse = lakehouse.ok_or_else(|| {
            Error::invalid("a session on Fabric belongs to a lakehouse; set lakehouses.default, or --default-lakehouse")
        })?;
        match livy.current()? {
            Some(open) if open.lakehouse.id == lakehouse.id => return Ok(lakehouse),
            Some(_) => {
                livy.close("");
                *livy.state.lock() = State::Unopened;
            }
            None => {}
        }
        *livy.status.lock() = json!({"starting_spark": true});
        let started = self.start_session(mirror, &lakehouse);
        livy.status.lock().take();
        started.inspect_err(|error| livy.close(&error.message))?;
        self.began = Instant::now();
        Ok(lakehouse)
    }

    fn start_session(&mut self, mirror: Mirror, lakehouse: &Lakehouse) -> Result<()> {
        let client = lsm_vfs::api::Client::connect(&mirror.daemon_file)?;
        let lease = Mirror { client, daemon_file: mirror.daemon_file.clone() };
        let (workspace, environment) = (lakehouse.workspace_id.clone(), self.livy.environment.clone());
        let opening = Order::OpenSession { workspace, lakehouse: lakehouse.id.clone(), environment };
        let id: String = start(self.session, self.call, &lease, &opening)?;
        *self.livy.state.lock() =
            State::Open(Box::new(Open { id: id.clone(), lakehouse: lakehouse.clone(), lease, mirror: mirror.clone() }));

        let mut follower = Follower::new(self.session, self.call, Some(LONGEST_START), SLOWEST_LOOK);
        loop {
            follower.pause();
            self.call.check()?;
            match follower.look(&mirror, Order::SessionState { session: id.clone() })? {
                Some(SessionState::Ready) => break,
                Some(SessionState::Ended(reason)) => {
                    return Err(Error::unavailable(format!("Fabric could not start the session ({reason})")));
                }
                Some(SessionState::Starting) | None => {}
            }
        }
        let limit = self.limit.take();
        let furnished = self.furnish();
        self.limit = limit;
        furnished
    }

    /// Runs a statement to its end, and returns Livy's `output`.
    pub fn statement(&self, kind: &str, code: String) -> Result<Value> {
        let Open { id, mirror, .. } = self.livy.current()?.ok_or_else(|| Error::failed("no session is open"))?;
        let check_session = || match order(&mirror, Order::SessionState { session: id.clone() }) {
            Ok(SessionState::Ended(reason)) => Err(self.livy.ended(&reason)),
            _ => Ok(()),
        };
        let explain = |error| check_session().err().unwrap_or(error);
        let submission = Order::Submit { session: id.clone(), kind: kind.to_owned(), code };
        let statement: u64 = start(self.session, self.call, &mirror, &submission).map_err(explain)?;

        let mut follower =
            Follower { counts_from: self.began, ..Follower::new(self.session, self.call, self.limit, SLOWEST_LOOK) };
        let mut checked = Instant::now();
        loop {
            if follower.pause() {
                let cancelled = order::<()>(&mirror, Order::CancelStatement { session: id.clone(), statement });
                self.session.notify_all(cancelled.err().map(|error| format!("cannot cancel the statement: {error}")));
            }
            let seen = follower.look::<Statement>(&mirror, Order::Statement { session: id.clone(), statement });
            let lost = |error: Error| Error::new(error.kind, format!("the statement may still be running: {error}"));
            let seen = seen.map_err(|error| explain(lost(error)))?;
            match seen.as_ref().map(|seen| (seen.state.as_str(), &seen.output)) {
                Some(("available" | "error", output)) => return Ok(output.clone()),
                Some(("cancelled", _)) => {
                    return self.call.check().and(Err(Error::failed("the statement was cancelled on Fabric")));
                }
                _ => {}
            }
            if seen.is_none() || checked.elapsed() > CHECK_SESSION_EVERY {
                checked = Instant::now();
                check_session()?;
            }
            if let Some(reason) = self.call.stop_reason().filter(|reason| reason.kind == Kind::TimedOut)
                && follower.stopped.is_some_and(|at| at.elapsed() > TIMEOUT_GRACE)
            {
                self.session.notify(self.livy.ended("closed, since a statement ignored its time limit").message);
                return Err(reason.clone());
            }
        }
    }
}

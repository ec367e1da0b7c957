//! Livy sessions and their statements.

use std::collections::HashMap;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::ledger::{Entry, Record};
use super::{SessionState, Start, Statement};
use crate::azure::Sent;
use crate::report::Lakehouse;
use crate::{ErrorKind, Mirror, Optional, Result};

const API_VERSION: &str = "2023-12-01";
/// How far back a lakehouse's sessions are searched for one of ours.
const MOST_LISTED: usize = 2000;

/// The sessions that this daemon has open, by id.
#[derive(Default)]
pub(crate) struct Sessions {
    open: Mutex<HashMap<String, Open>>,
    /// Held through a close, so that the daemon cannot exit in the middle of one.
    closing: Mutex<()>,
}

struct Open {
    entry: Entry,
    last_statement: Option<u64>,
}

impl Record {
    fn path<'a>(&'a self, rest: &[&'a str]) -> Vec<&'a str> {
        let lakehouse = ["workspaces", &self.workspace, "lakehouses", &self.lakehouse];
        [&lakehouse[..], &["livyApi", "versions", API_VERSION, "sessions"], rest].concat()
    }
}

impl Mirror {
    pub(super) fn open_livy(&self, lakehouse: &Lakehouse, environment: Option<&str>) -> Result<Start<String>> {
        self.paid_work_sender()?;
        let mut conf = json!({});
        if let Some(environment) = environment {
            let id = self.catalog.item(&lakehouse.workspace_id, environment, "Environment")?.id;
            conf["spark.fabric.environmentDetails"] = json!({"id": id}).to_string().into();
        }
        let mut entry = Entry::create(&self.settings, &lakehouse.workspace_id, &lakehouse.id)?;
        let (path, body) = (entry.record.path(&[]), json!({"name": entry.record.name, "conf": conf}));
        let sent = self.audited_call("open_session", &path, |permit| self.azure.start(permit, &path, &[], &body));
        let id = match sent {
            Ok(Sent::Accepted(reply)) => reply.body["id"]
                .as_str()
                .map(str::to_owned)
                .ok_or_else(|| ErrorKind::Unavailable.because("Fabric accepted the session, but did not give its id")),
            Ok(Sent::Throttled(seconds)) => {
                entry.remove();
                return Ok(Start::Throttled(seconds));
            }
            Err(error) if error.kind == ErrorKind::Unavailable => Err(error),
            Err(refused) => {
                entry.remove();
                return Err(refused);
            }
        };
        // If it cannot be found either, its entry stays, and the next daemon looks once more.
        let id = id.or_else(|error| self.find_livy(&entry.record).ok().flatten().ok_or(error))?;
        entry.record.id = Some(id.clone());
        // Without the id on disk, its name still finds it.
        let _ = entry.save();
        self.livy.open.lock().insert(id.clone(), Open { entry, last_statement: None });
        Ok(Start::Started(id))
    }

    fn find_livy(&self, record: &Record) -> Result<Option<String>> {
        let mut seen = 0;
        loop {
            let page = self.azure.get(&record.path(&[]), &[("$skip", &seen.to_string()), ("$count", "true")])?;
            let sessions = page["items"].as_array().map_or(&[][..], Vec::as_slice);
            if let Some(ours) = sessions.iter().find(|session| session["name"] == record.name) {
                return Ok(ours["id"].as_str().map(str::to_owned));
            }
            seen += sessions.len();
            let total = page["totalCountOfMatchedItems"].as_u64().unwrap_or_default() as usize;
            if sessions.is_empty() || seen >= total.min(MOST_LISTED) {
                return Ok(None);
            }
        }
    }

    fn record_of(&self, session: &str) -> Result<Record> {
        let closed = || ErrorKind::Invalid.because(format!("the session {session} is not open"));
        self.livy.open.lock().get(session).map(|open| open.entry.record.clone()).ok_or_else(closed)
    }

    pub(super) fn livy_state(&self, session: &str) -> Result<SessionState> {
        self.state_of(&self.record_of(session)?, session)
    }

    fn state_of(&self, record: &Record, session: &str) -> Result<SessionState> {
        let Some(found) = self.azure.get(&record.path(&[session]), &[]).optional()? else {
            return Ok(SessionState::Ended("Fabric no longer knows it".into()));
        };
        let acquiring = &found["fabricSessionStateInfo"];
        let state = match (found["state"].as_str(), acquiring["state"].as_str()) {
            (Some(state @ ("error" | "dead" | "killed" | "success" | "shutting_down")), _) => state,
            (Some("idle" | "busy"), _) => return Ok(SessionState::Ready),
            (_, Some(state @ ("error" | "cancelled"))) => state,
            _ => return Ok(SessionState::Starting),
        };
        let errors = found["errorInfo"].as_array().into_iter().flatten().map(|error| &error["message"]);
        let reasons = errors.chain([&acquiring["errorMessage"], &found["cancellationReason"]]);
        let words: Vec<_> = [state].into_iter().chain(reasons.filter_map(Value::as_str)).collect();
        Ok(SessionState::Ended(words.join(": ")))
    }

    /// If this fails, the session's entry is left for the next daemon.
    pub(super) fn close_livy(&self, session: &str) -> Result<()> {
        let _closing = self.livy.closing.lock();
        let open = self.livy.open.lock().remove(session);
        open.map_or(Ok(()), |open| self.close_entry(&open.entry))
    }

    pub(super) fn close_livy_or_warn(&self, session: &str) {
        if let Err(error) = self.close_livy(session) {
            tracing::error!("cannot close the session {session} on Fabric: {error}");
        }
    }

    fn close_entry(&self, entry: &Entry) -> Result<()> {
        let record = &entry.record;
        let id = record
            .id
            .clone()
            .map_or_else(|| self.find_livy(record).optional().map(Option::flatten), |id| Ok(Some(id)))?;
        if let Some(id) = &id {
            let path = record.path(&[id]);
            let closed = self.audited_call("close_session", &path, |permit| self.azure.end(permit, &path)).optional();
            if closed.is_err() && !matches!(self.state_of(record, id), Ok(SessionState::Ended(_))) {
                closed?;
            }
        }
        entry.remove();
        Ok(())
    }

    pub(crate) fn close_all_livy(&self) {
        let sessions: Vec<_> = self.livy.open.lock().keys().cloned().collect();
        sessions.iter().for_each(|session| self.close_livy_or_warn(session));
        drop(self.livy.closing.lock());
    }

    /// Closes the sessions that an earlier daemon could not.
    pub(crate) fn close_abandoned_livy(&self) {
        if self.sender.is_none() {
            return;
        }
        for entry in Entry::unattended(&self.settings) {
            if let Err(error) = self.close_entry(&entry) {
                self.notice(format!("the session {} may still be open on Fabric: {error}", entry.record.name));
            }
        }
    }

    pub(super) fn submit(&self, session: &str, kind: &str, code: &str) -> Result<Start<u64>> {
        let record = self.record_of(session)?;
        let (path, body) = (record.path(&[session, "statements"]), json!({"code": code, "kind": kind}));
        let number =
            match self.audited_call("run_statement", &path, |permit| self.azure.start(permit, &path, &[], &body)) {
                Ok(Sent::Throttled(seconds)) => return Ok(Start::Throttled(seconds)),
                Ok(Sent::Accepted(reply)) => reply.body["id"].as_u64().ok_or_else(|| {
                    ErrorKind::Unavailable.because("Fabric accepted the statement, but did not give its number")
                }),
                Err(error) => Err(error),
            };
        let number = number.or_else(|error| match error.kind {
            ErrorKind::Unavailable => self.find_statement(session, &path, code).ok_or_else(|| {
                error.context("the statement was not sent again, since it may have run; check before you repeat it")
            }),
            _ => Err(error),
        })?;
        self.livy.open.lock().entry(session.to_owned()).and_modify(|open| open.last_statement = Some(number));
        Ok(Start::Started(number))
    }

    /// The statement that a request started although its reply was lost.
    fn find_statement(&self, session: &str, path: &[&str], code: &str) -> Option<u64> {
        let earlier = self.livy.open.lock().get(session)?.last_statement;
        let listed = self.azure.get(path, &[]).ok()?;
        let same = listed["statements"].as_array()?.iter().filter(|statement| statement["code"] == code);
        same.filter_map(|statement| statement["id"].as_u64()).max().filter(|&number| Some(number) > earlier)
    }

    pub(super) fn statement(&self, session: &str, number: u64) -> Result<Statement> {
        let (record, number) = (self.record_of(session)?, number.to_string());
        let found: Statement =
            serde_json::from_value(self.azure.get(&record.path(&[session, "statements", &number]), &[])?)?;
        // Fabric's specification spells one state `Error`, where Apache Livy has `error`.
        Ok(Statement { state: found.state.to_lowercase(), ..found })
    }

    pub(super) fn cancel_statement(&self, session: &str, number: u64) -> Result<()> {
        let (record, number) = (self.record_of(session)?, number.to_string());
        let path = record.path(&[session, "statements", &number, "cancel"]);
        self.audited_call("cancel_statement", &path, |permit| self.azure.cancel(permit, &path))
    }
}

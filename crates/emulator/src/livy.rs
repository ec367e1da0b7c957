//! Fabric's Livy API: a lakehouse's sessions and their statements.

use parking_lot::Mutex;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::catalog::Item;
use crate::interpreter::Interpreter;
use crate::reply::{Failure, Outcome, Reply};
use crate::request::Request;
use crate::world::World;

#[derive(Default)]
pub struct Sessions(Mutex<Vec<Session>>);

struct Session {
    id: String,
    lakehouse: String,
    asked: Value,
    /// It is starting until this many more looks at it.
    looks_left: u32,
    failure: Option<String>,
    failed_statement_state: String,
    /// `None` once it is deleted.
    interpreter: Option<Interpreter>,
    /// Each one's code, and whether it was cancelled.
    statements: Vec<(Value, bool)>,
}

pub fn serve(world: &World, request: &Request, lakehouse: &Item, path: &[&str]) -> Outcome {
    let mut sessions = world.sessions.0.lock();
    let Some((id, path)) = path.split_first() else {
        return match request.method.as_str() {
            "POST" => {
                let mut session = Session::open(world, lakehouse, request.json()?)?;
                let reply = Reply::new(202).json(&session.describe());
                sessions.push(session);
                Ok(reply)
            }
            "GET" => {
                let of_lakehouse = sessions.iter_mut().rev().filter(|session| session.lakehouse == lakehouse.id);
                let all: Vec<_> = of_lakehouse
                    .map(|it| json!({"id": it.id, "name": it.asked["name"], "livyState": it.state()}))
                    .collect();
                let page: Vec<_> =
                    all.iter().skip(request.optional("$skip")?.unwrap_or(0)).take(world.options().page_size).collect();
                Ok(Reply::new(200)
                    .json(&json!({"items": page, "totalCountOfMatchedItems": all.len(), "pageSize": page.len()})))
            }
            _ => Err(Failure::unsupported()),
        };
    };
    let session = sessions.iter_mut().find(|session| session.id == *id && session.lakehouse == lakehouse.id);
    let session = session.ok_or(Failure::not_found("SessionNotFound"))?;
    let body = match (request.method.as_str(), path) {
        ("GET", []) => {
            let found = session.describe();
            session.looks_left = session.looks_left.saturating_sub(1);
            found
        }
        ("DELETE", []) => {
            session.interpreter = None;
            return Ok(Reply::new(200));
        }
        (_, ["statements", path @ ..]) => session.on_statements(request, path)?,
        _ => return Err(Failure::not_found("EntityNotFound")),
    };
    Ok(Reply::new(200).json(&body))
}

impl Session {
    fn open(world: &World, lakehouse: &Item, asked: Value) -> Outcome<Self> {
        if !asked["conf"].as_object().into_iter().flatten().all(|(_, value)| value.is_string()) {
            return Err(Failure::new(400, "BadRequest", "Each value of conf must be a string."));
        }
        Ok(Self {
            id: Uuid::new_v4().to_string(),
            lakehouse: lakehouse.id.clone(),
            asked,
            looks_left: world.options().session_start_looks,
            failure: world.options().session_failure.clone(),
            failed_statement_state: world.options().failed_statement_state.clone(),
            interpreter: Some(Interpreter::start(world)?),
            statements: Vec::new(),
        })
    }

    fn state(&mut self) -> &'static str {
        let Some(interpreter) = &mut self.interpreter else { return "killed" };
        if self.looks_left > 0 {
            "starting"
        } else if self.failure.is_some() {
            "error"
        } else if !interpreter.is_alive() {
            "dead"
        } else if self.statements.len().checked_sub(1).is_some_and(|last| interpreter.output(last).is_none()) {
            "busy"
        } else {
            "idle"
        }
    }

    fn describe(&mut self) -> Value {
        let state = self.state();
        let mut found = json!({
            "id": self.id, "name": self.asked["name"], "artifactId": self.lakehouse, "state": state,
            "livyInfo": {"currentState": state, "jobCreationRequest": self.asked},
        });
        if state == "error" {
            found["errorInfo"] = json!([{"message": self.failure, "errorCode": "SessionFailed", "source": "System"}]);
        }
        found
    }

    fn on_statements(&mut self, request: &Request, path: &[&str]) -> Outcome<Value> {
        let state = self.state();
        let (Some(interpreter), "idle" | "busy") = (&mut self.interpreter, state) else {
            return Err(Failure::new(400, "BadRequest", format!("The session is in state {state}.")));
        };
        let count = self.statements.len();
        let number = |text: &str| {
            text.parse().ok().filter(|&number: &usize| number < count).ok_or(Failure::not_found("StatementNotFound"))
        };
        match (request.method.as_str(), path) {
            ("POST", []) => {
                let asked = request.json()?;
                let is_known = matches!(asked["kind"].as_str(), Some("spark" | "pyspark" | "sparkr" | "sql"));
                if !is_known || !asked["code"].is_string() {
                    return Err(Failure::new(400, "BadRequest", "A statement needs code and a kind."));
                }
                interpreter.send(&asked);
                self.statements.push((asked["code"].clone(), false));
                Ok(json!({"id": count, "code": asked["code"], "state": "waiting", "output": null}))
            }
            ("GET", []) => {
                let all: Value = (0..count).map(|number| self.statement(number)).collect();
                Ok(json!({"statements": all, "total_statements": count}))
            }
            ("GET", [text]) => Ok(self.statement(number(text)?)),
            ("POST", [text, "cancel"]) => {
                let number = number(text)?;
                if interpreter.output(number).is_none() {
                    interpreter.send(&json!({"cancel": true}));
                    self.statements[number].1 = true;
                }
                Ok(json!({"msg": "canceled"}))
            }
            _ => Err(Failure::not_found("EntityNotFound")),
        }
    }

    fn statement(&self, number: usize) -> Value {
        let (code, cancelled) = &self.statements[number];
        let (state, output) = match (self.interpreter.as_ref().and_then(|it| it.output(number)), cancelled) {
            (None, false) => ("running", None),
            (None, true) => ("cancelling", None),
            (Some(_), true) => ("cancelled", None),
            (Some(output), false) if output["status"] != "ok" => (&*self.failed_statement_state, Some(output)),
            (output, false) => ("available", output),
        };
        json!({"id": number, "code": code, "state": state, "output": output})
    }
}

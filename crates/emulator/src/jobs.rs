//! A notebook's jobs, with the Spark applications and driver logs that monitoring shows for them.

use std::fs;

use chrono::{DateTime, Utc};
use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use uuid::Uuid;

use crate::catalog::{Item, Workspace};
use crate::fabric::page;
use crate::interpreter::Interpreter;
use crate::reply::{Failure, Outcome, Reply};
use crate::request::Request;
use crate::world::World;

const APPLICATION: &str = "application_1700000000000_0001";

#[derive(Default)]
pub struct Jobs(Mutex<Vec<Job>>);

struct Job {
    id: String,
    livy_id: String,
    notebook: String,
    started: DateTime<Utc>,
    ended: Option<DateTime<Utc>>,
    status: &'static str,
    interpreter: Option<Interpreter>,
    output: Value,
}

pub fn serve(
    world: &World,
    request: &Request,
    workspace: &Workspace,
    notebook: &Item,
    route: (&str, &[&str]),
) -> Outcome {
    let mut all = world.jobs.0.lock();
    if let ("POST", ("notebooks", ["jobs", "execute", "instances"])) = (request.method.as_str(), route) {
        request.required::<bool>("beta")?;
        let job = Job::start(world, notebook, &request.json()?)?;
        let item = format!("{}/v1/workspaces/{}/items/{}", request.origin(), workspace.id, notebook.id);
        let reply = Reply::new(202).header("location", format!("{item}/jobs/instances/{}", job.id));
        all.push(job);
        return Ok(reply.header("retry-after", 0));
    }
    all.iter_mut().for_each(Job::catch_up);
    let mut jobs = all.iter_mut().filter(|job| job.notebook == notebook.id);
    let missing = || Failure::not_found("ItemJobInstanceNotFound");
    match (request.method.as_str(), route) {
        ("GET", ("items", ["jobs", "instances"])) => {
            page(world, request, "value", jobs.map(|job| job.describe()).collect())
        }
        ("GET", ("items", ["jobs", "instances", id])) => {
            Ok(Reply::new(200).json(&jobs.find(|job| job.id == *id).ok_or_else(missing)?.describe()))
        }
        ("GET", ("notebooks", ["jobs", "execute", "instances", id])) if request.flag("beta")? => {
            let job = jobs.find(|job| job.id == *id).ok_or_else(missing)?;
            let mut found = job.describe();
            found["properties"] = json!({"exitValue": job.output["exitValue"]});
            Ok(Reply::new(200).json(&found))
        }
        ("POST", ("items", ["jobs", "instances", id, "cancel"])) => {
            let job = jobs.find(|job| job.id == *id).ok_or_else(missing)?;
            if job.ended.is_some() {
                return Err(Failure::new(400, "JobAlreadyCompleted", "The job has ended."));
            }
            job.end("Cancelled");
            Ok(Reply::new(202))
        }
        ("GET", ("notebooks", ["livySessions"])) => {
            let session = |job: &mut Job| json!({"livyId": job.livy_id, "sparkApplicationId": APPLICATION, "jobInstanceId": job.id});
            page(world, request, "value", jobs.map(session).collect())
        }
        ("GET", ("notebooks", ["livySessions", id, "applications", APPLICATION, "logs"]))
            if request.query("type") == Some("driver") =>
        {
            let output = &jobs.find(|job| job.livy_id == *id).ok_or_else(missing)?.output;
            let text = match request.query("fileName") {
                Some("stdout") => output["data"]["text/plain"].as_str().unwrap_or_default().to_owned(),
                Some("stderr") => {
                    output["traceback"].as_array().into_iter().flatten().filter_map(Value::as_str).collect()
                }
                _ => return Err(Failure::not_found("LogNotFound")),
            };
            Ok(Reply::new(200).text("application/octet-stream", text))
        }
        _ => Err(Failure::not_found("EntityNotFound")),
    }
}

impl Job {
    fn start(world: &World, notebook: &Item, asked: &Value) -> Outcome<Self> {
        let mut parameters = Map::new();
        for given in asked["parameters"].as_array().into_iter().flatten() {
            let value = &given["value"];
            let fits = match given["type"].as_str() {
                Some("Text") => value.is_string(),
                Some("Integer") => value.is_i64(),
                Some("Number") => value.is_number(),
                Some("Boolean") => value.is_boolean(),
                _ => false,
            };
            let name = given["name"].as_str().filter(|_| fits);
            let name =
                name.ok_or(Failure::new(400, "BadRequest", "A parameter needs a name, and a value of its type."))?;
            parameters.insert(name.to_owned(), value.clone());
        }
        let source = fs::read_to_string(notebook.folder.join("notebook-content.py"))?;
        let mut interpreter = Interpreter::start(world)?;
        interpreter.send(&json!({"notebook": source, "parameters": parameters, "execution": asked["executionData"]}));
        Ok(Self {
            id: Uuid::new_v4().to_string(),
            livy_id: Uuid::new_v4().to_string(),
            notebook: notebook.id.clone(),
            started: Utc::now(),
            ended: None,
            status: "InProgress",
            interpreter: Some(interpreter),
            output: Value::Null,
        })
    }

    fn catch_up(&mut self) {
        let Some(interpreter) = &mut self.interpreter else { return };
        match (interpreter.is_alive(), interpreter.output(0)) {
            (_, Some(output)) => {
                self.end(if output["status"] == "ok" { "Completed" } else { "Failed" });
                self.output = output;
            }
            (false, None) => self.end("Failed"),
            (true, None) => {}
        }
    }

    fn end(&mut self, status: &'static str) {
        (self.status, self.ended, self.interpreter) = (status, Some(Utc::now()), None);
    }

    fn describe(&self) -> Value {
        // As on Fabric, with no zone.
        let stamp = |time: DateTime<Utc>| time.format("%Y-%m-%dT%H:%M:%S%.6f0").to_string();
        let word = |key| self.output[key].as_str().unwrap_or_default();
        let message =
            format!("Notebook execution failed. Error name - {}, Error value - {}", word("ename"), word("evalue"));
        let failure =
            (self.status == "Failed").then(|| json!({"errorCode": "NotebookExecutionFailed", "message": message}));
        json!({
            "id": self.id, "itemId": self.notebook, "jobType": "RunNotebook", "invokeType": "Manual",
            "status": self.status, "failureReason": failure,
            "startTimeUtc": stamp(self.started), "endTimeUtc": self.ended.map(stamp),
        })
    }
}

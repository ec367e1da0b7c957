//! The process that runs the code of a Livy session or a job: the command in `Options::interpreter`.
//!
//! It reads lines of JSON. It answers each `{code, kind}` or `{notebook, parameters}` with one line, in the form of a
//! Livy statement's `output`, and takes `{cancel: true}` at any time. It must exit when its stdin closes.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;

use crate::reply::{Failure, Outcome};
use crate::world::World;

pub struct Interpreter {
    process: Child,
    outputs: Arc<Mutex<Vec<Value>>>,
}

impl Interpreter {
    pub fn start(world: &World) -> Outcome<Self> {
        let options = world.options();
        let (program, arguments) = options.interpreter.split_first().ok_or_else(Failure::unsupported)?;
        let mut process = Command::new(program).args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let outputs = Arc::<Mutex<Vec<Value>>>::default();
        if let (Some(stdout), outputs) = (process.stdout.take(), outputs.clone()) {
            std::thread::spawn(move || {
                for line in BufReader::new(stdout).lines().map_while(Result::ok) {
                    outputs.lock().push(serde_json::from_str(&line).unwrap_or_default());
                }
            });
        }
        Ok(Self { process, outputs })
    }

    pub fn send(&mut self, message: &Value) {
        // One that has died shows in `is_alive`.
        let _ = self.process.stdin.as_mut().map(|stdin| stdin.write_all(format!("{message}\n").as_bytes()));
    }

    pub fn output(&self, index: usize) -> Option<Value> {
        self.outputs.lock().get(index).cloned()
    }

    pub fn is_alive(&mut self) -> bool {
        matches!(self.process.try_wait(), Ok(None))
    }
}

impl Drop for Interpreter {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

//! The emulator as a process, steered by lines of JSON.

use std::io::stdin;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Parser;
use lsm_emulator::{Emulator, Options};
use serde::Deserialize;
use serde_json::{Map, Value, json};

/// Serve a folder as OneLake and Fabric REST on 127.0.0.1, until stdin closes.
///
/// The first line of output holds the endpoints and the token. Each line of input is a command, answered by one
/// line: "stats", "changes", "reset" or {"configure": {OPTION: VALUE}}.
#[derive(Parser)]
struct Arguments {
    /// A folder of <workspace>/<name>.Lakehouse/{Files,Tables}
    root: PathBuf,
    /// Options as a JSON object
    #[arg(long, default_value = "{}")]
    options: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Command {
    Stats,
    Changes,
    Reset,
    Configure(Map<String, Value>),
}

fn main() -> Result<()> {
    let Arguments { root, options } = Arguments::parse();
    let options = serde_json::from_str(&options).context("bad --options")?;
    let emulator = Emulator::start(&root, options).with_context(|| format!("cannot serve {}", root.display()))?;
    println!("{}", json!({"endpoints": emulator.endpoints(), "token": emulator.token()}));
    for line in stdin().lines() {
        match obey(&emulator, &line?) {
            Ok(result) => println!("{}", json!({"result": result})),
            Err(error) => println!("{}", json!({"error": error.to_string()})),
        }
    }
    Ok(())
}

fn obey(emulator: &Emulator, line: &str) -> Result<Value> {
    match serde_json::from_str(line)? {
        Command::Stats => return Ok(json!(emulator.stats())),
        Command::Changes => return Ok(json!(emulator.changes())),
        Command::Reset => emulator.reset(),
        Command::Configure(changes) => {
            let mut merged = json!(emulator.options());
            for (name, value) in changes {
                merged[name] = value;
            }
            let merged: Options = serde_json::from_value(merged)?;
            emulator.configure(|options| *options = merged);
        }
    }
    Ok(Value::Null)
}

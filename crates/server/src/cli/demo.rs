//! `lsm demo`: does what an agent would, through a real MCP server, on the example's made-up lakehouses.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Instant;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use console::style;
use indicatif::ProgressBar;
use lsm_config::{KEYS, Settings};
use serde_json::{Value, json};

use super::context::Context;
use super::sandboxes::in_throwaway;
use crate::outcome::{Error, Outcome, Result};
use crate::process::say;
use crate::text::plain;

macro_rules! example {
    ($($file:literal),*; $($notebook:literal),*) => {
        [
            $(example!(@ $file),)*
            $(example!(@ "fabric/", $notebook, ".Notebook/.platform"),)*
            $(example!(@ "fabric/", $notebook, ".Notebook/notebook-content.py"),)*
        ]
    };
    (@ $($part:literal),*) => { (concat!($($part),*), include_str!(concat!("../../../../examples/medallion/", $($part),*))) };
}

/// Each file's path and text.
const EXAMPLE: &[(&str, &str)] = &example!(
    "README.md", "local-spark.toml", "make_workspace.py";
    "Pipeline", "Bronze orders", "Bronze customers", "Silver", "Gold", "Shared"
);
const TABLE: &str = "Gold.sales.revenue_by_region";

pub fn run(context: &Context, folder: &Path) -> Result<Outcome> {
    let workspace = folder.join("workspace");
    lay_out(folder, &workspace, &context.python)?;
    let read = || contents(&workspace).map_err(Error::while_trying(format!("read {}", workspace.display())));
    let before = read()?;
    in_throwaway(context, context.settings().clone(), |settings| {
        tour(&mut Server::start(&context.python, folder, &settings)?, folder)
    })?;
    if read()? != before {
        return Err(Error::failed("the workspace's files changed, which the sandbox should have prevented"));
    }
    let text = format!(
        "\nThe workspace's files are byte for byte as they were. To go on by hand, in {}:\n  {lsm} run Pipeline\n  \
         {lsm} diff",
        folder.display(),
        lsm = context.python.with_file_name("lsm").display()
    );
    Ok(Outcome::new(text, json!({"folder": folder})))
}

fn tour(server: &mut Server, folder: &Path) -> Result<()> {
    let walk = "from glob import glob; glob('/lakehouse/default/Files/**/*.*', recursive=True)";
    let steps = [
        ("A folder stands in for OneLake", "list_lakehouses", json!({})),
        ("Files are where Fabric has them", "run_code", json!({"code": walk})),
        ("Fabric notebooks run unmodified", "run_notebook", json!({"path": "Pipeline"})),
        ("A table is described without Spark", "describe_table", json!({"table": TABLE})),
        ("A mistake", "run_sql", json!({"sql": format!("DELETE FROM {TABLE} WHERE orders > 0")})),
        ("All that would change in OneLake", "shadow_diff", json!({})),
        ("The mistake is undone", "restore_shadow", json!({"table": TABLE, "version": 1})),
        ("And the rows are back", "run_sql", json!({"sql": format!("SELECT * FROM {TABLE}")})),
    ];
    for (title, tool, arguments) in steps {
        say(format_args!("\n{}\n> {tool} {arguments}", style(title).for_stderr().bold()));
        let began = Instant::now();
        let params = json!({"name": tool, "arguments": arguments, "_meta": {"progressToken": tool}});
        let result = server.request("tools/call", params)?;
        if result["isError"] == true {
            return Err(serde_json::from_value(result["structuredContent"]["error"].clone())?);
        }
        for block in result["content"].as_array().into_iter().flatten() {
            let text = match block["data"].as_str().and_then(|data| BASE64_STANDARD.decode(data).ok()) {
                Some(image) => {
                    let path = folder.join("chart.png");
                    fs::write(&path, image).map_err(Error::while_trying(format!("write {}", path.display())))?;
                    format!("[a figure, saved as {}]", path.display())
                }
                None => plain(&block["text"]),
            };
            text.lines().for_each(|line| say(format_args!("  {line}")));
        }
        say(format_args!("  ({:.1} s)", began.elapsed().as_secs_f64()));
    }
    Ok(())
}

/// Writes what is missing, so a second run keeps any changes to the notebooks.
fn lay_out(folder: &Path, workspace: &Path, python: &Path) -> Result<()> {
    let is_used = fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some());
    let script = folder.join("make_workspace.py");
    if is_used && !(script.exists() && folder.join("fabric/Pipeline.Notebook").exists()) {
        return Err(Error::invalid(format!("{} holds other files; name a new or empty folder", folder.display())));
    }
    for (name, text) in EXAMPLE.iter().filter(|(name, _)| !folder.join(name).exists()) {
        super::write(&folder.join(name), text)?;
    }
    if workspace.exists() {
        return Ok(());
    }
    let made = Command::new(python).arg(&script).arg(workspace).status();
    match made.map_err(Error::while_trying(format!("run {}", python.display())))? {
        status if status.success() => Ok(()),
        status => Err(Error::failed(format!("{} ended with {status}", script.display()))),
    }
}

/// Each file's bytes, and `None` for each folder.
fn contents(folder: &Path) -> io::Result<BTreeMap<PathBuf, Option<Vec<u8>>>> {
    let mut found = BTreeMap::from([(folder.to_owned(), None)]);
    for entry in fs::read_dir(folder)? {
        match entry?.path() {
            path if path.is_dir() => found.append(&mut contents(&path)?),
            path => drop(found.insert(path.clone(), Some(fs::read(path)?))),
        }
    }
    Ok(found)
}

/// `local-spark-mcp` on stdio. It ends when this is dropped.
struct Server {
    process: Child,
    replies: BufReader<ChildStdout>,
    last_id: u64,
}

impl Server {
    /// Of the user's settings it takes only those about the machine: the rest could name a real workspace.
    fn start(python: &Path, folder: &Path, settings: &Settings) -> Result<Self> {
        let mut command = Command::new(python);
        command.args(["-P", "-m", "local_spark_mcp.server", "--no-config", "--workspace", "Retail"]);
        command.args(["--workspace-path", "workspace", "--default-lakehouse", "Bronze"]);
        command.args(["--set", "notebooks.root=fabric"]).current_dir(folder);
        for variable in KEYS.iter().filter_map(|key| key.variable) {
            command.env_remove(format!("LOCAL_SPARK_{variable}"));
        }
        let Settings { runtime, spark, .. } = settings;
        command.env("LOCAL_SPARK_STATE_ROOT", &runtime.state_root);
        command.env("LOCAL_SPARK_SANDBOX", runtime.sandbox.clone().unwrap_or_default());
        command.env("LOCAL_SPARK_JAVA_HOME", runtime.java_home.clone().unwrap_or_default());
        command.env("LOCAL_SPARK_HADOOP_HOME", runtime.hadoop_home.clone().unwrap_or_default());
        command.env("LOCAL_SPARK_DRIVER_MEMORY", spark.driver_memory.clone().unwrap_or_default());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());

        let mut process = command.spawn().map_err(Error::while_trying("start the server"))?;
        let replies = BufReader::new(process.stdout.take().ok_or_else(|| Error::failed("the server has no stdout"))?);
        let mut server = Self { process, replies, last_id: 0 };
        let client = json!({"name": "lsm demo", "version": env!("CARGO_PKG_VERSION")});
        server.request(
            "initialize",
            json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}),
        )?;
        server.send(json!({"method": "notifications/initialized"}))?;
        Ok(server)
    }

    fn send(&mut self, mut message: Value) -> Result<()> {
        message["jsonrpc"] = json!("2.0");
        let sent = self.process.stdin.as_mut().map_or(Ok(()), |requests| writeln!(requests, "{message}"));
        sent.map_err(Error::while_trying("reach the server"))
    }

    fn request(&mut self, method: &str, params: Value) -> Result<Value> {
        self.last_id += 1;
        self.send(json!({"id": self.last_id, "method": method, "params": params}))?;
        let spinner = ProgressBar::new_spinner().with_finish(indicatif::ProgressFinish::AndClear);
        for line in (&mut self.replies).lines() {
            let mut message: Value = serde_json::from_str(&line.map_err(Error::while_trying("hear the server"))?)?;
            match message["error"]["message"].as_str() {
                Some(refusal) => return Err(Error::failed(refusal)),
                None if message["id"] == self.last_id => return Ok(message["result"].take()),
                None => spinner.set_message(plain(&message["params"]["message"])),
            }
        }
        Err(Error::unavailable("the server ended early; `lsm doctor` checks this machine"))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Waiting closes its stdin first, and fails only if it is gone already.
        let _ = self.process.wait();
    }
}

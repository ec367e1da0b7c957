//! `lsm init`: sets a project up, and keeps whatever its files hold already.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;
use std::process::Command;

use lsm_config::FILE_NAME;
use serde_json::{Value, json};

use super::context::Context;
use crate::outcome::{Error, Outcome, Result};
use crate::text::stack;

const SERVER: &str = "local-spark";
const MARKER: &str = "<!-- local-spark-mcp -->";
const INSTRUCTIONS: &str = "\
## Fabric data and notebooks

The `local-spark` MCP server (and the `lsm` command) runs Spark on this machine against the Fabric workspace. Writes
stay in a local sandbox unless `session_info` says writethrough.

- Find data with `list_tables` and `describe_table`, and query it with `run_sql` or `run_code`.
- After changing a notebook, run it with `run_notebook`, then read `shadow_diff` to see what it changed.
- Leave `lsm publish` and `--write-mode writethrough` to a person.
";

#[derive(Clone, Copy, clap::ValueEnum)]
enum Agent {
    Claude,
    Vscode,
    Codex,
}

#[derive(clap::Args)]
pub struct Init {
    /// Register the server with this agent; may be repeated. Default: those whose files are here, else claude
    #[arg(long)]
    agent: Vec<Agent>,
}

impl Init {
    pub fn run(self, context: &Context) -> Result<Outcome> {
        let project = &context.settings().project_dir;
        let command = Launcher::of(&context.python)?;
        let mut done = vec![update(&project.join(FILE_NAME), |old| Ok(old.is_empty().then(|| config(context))))?];
        for agent in self.agents(project) {
            let (registry, instructions) = match agent {
                Agent::Claude => (".mcp.json", "CLAUDE.md"),
                Agent::Vscode => (".vscode/mcp.json", ".github/copilot-instructions.md"),
                Agent::Codex => (".codex/config.toml", "AGENTS.md"),
            };
            done.push(update(&project.join(registry), |old| match agent {
                Agent::Claude => register_json(old, "mcpServers", &command),
                Agent::Vscode => register_json(old, "servers", &command),
                Agent::Codex => register_toml(old, &command),
            })?);
            let block = format!("{MARKER}\n{INSTRUCTIONS}");
            done.push(update(&project.join(instructions), |old| {
                Ok((!old.contains(MARKER)).then(|| append(old, &block)))
            })?);
        }
        let mut outcome = Outcome::new(stack(&done), json!({"files": done}));
        if !command.args.is_empty() {
            outcome.notices.push("the server starts through uvx; add any `--with` that you need to its args".into());
        }
        Ok(outcome)
    }

    fn agents(self, project: &Path) -> Vec<Agent> {
        let signs = [
            (Agent::Claude, [".claude", "CLAUDE.md"]),
            (Agent::Vscode, [".vscode", ".github/copilot-instructions.md"]),
            (Agent::Codex, [".codex", "AGENTS.md"]),
        ];
        let in_use = signs.iter().filter(|(_, files)| files.iter().any(|file| project.join(file).exists()));
        let choices = [self.agent, in_use.map(|(agent, _)| *agent).collect()];
        choices.into_iter().find(|agents| !agents.is_empty()).unwrap_or(vec![Agent::Claude])
    }
}

/// How an agent starts the server.
struct Launcher {
    command: String,
    args: Vec<String>,
}

impl Launcher {
    fn of(python: &Path) -> Result<Self> {
        // uvx keeps its environments in a cache, which may be cleared. Each environment has this tag too.
        if !python.ancestors().skip(3).any(|folder| folder.join("CACHEDIR.TAG").exists()) {
            let command = python.with_file_name("local-spark-mcp").to_string_lossy().into_owned();
            return Ok(Self { command, args: Vec::new() });
        }
        let asked = Command::new(python).args(["-P", "-m", "local_spark_mcp.installed"]).output();
        let asked = asked.map_err(Error::while_trying(format!("run {}", python.display())))?;
        let args = serde_json::from_slice(&asked.stdout).map_err(|_| {
            Error::failed(format!("cannot tell how this was installed: {}", String::from_utf8_lossy(&asked.stderr)))
        })?;
        Ok(Self { command: "uvx".to_owned(), args })
    }
}

/// The new text, `None` to leave the file alone, or why it cannot be changed.
type Edit = std::result::Result<Option<String>, String>;

fn update(path: &Path, edit: impl FnOnce(&str) -> Edit) -> Result<String> {
    let shown = path.display();
    let old = match fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
        read => read.map_err(Error::while_trying(format!("read {shown}")))?,
    };
    let new = edit(old.trim_start_matches('\u{feff}'));
    let Some(mut new) = new.map_err(|problem| Error::failed(format!("{shown} is left as it was: {problem}")))? else {
        return Ok(format!("kept {shown}"));
    };
    if old.contains("\r\n") {
        new = new.replace("\r\n", "\n").replace('\n', "\r\n");
    }
    super::write(path, &new)?;
    Ok(format!("{} {shown}", if old.is_empty() { "wrote" } else { "added to" }))
}

fn append(old: &str, block: &str) -> String {
    if old.is_empty() { block.to_owned() } else { format!("{}\n\n{block}", old.trim_end()) }
}

fn register_json(old: &str, section: &str, Launcher { command, args }: &Launcher) -> Edit {
    let entry = json!({"type": "stdio", "command": command, "args": args});
    let by_hand = format!("add this under \"{section}\" yourself: \"{SERVER}\": {entry}");
    let parsed = serde_json::from_str::<Value>(if old.trim().is_empty() { "{}" } else { old });
    let mut document = parsed.map_err(|cause| format!("it has comments or is not JSON ({cause}); {by_hand}"))?;
    let servers = document.as_object_mut().and_then(|all| all.entry(section).or_insert(json!({})).as_object_mut());
    let servers = servers.ok_or_else(|| format!("its layout is unexpected; {by_hand}"))?;
    if servers.contains_key(SERVER) {
        return Ok(None);
    }
    servers.insert(SERVER.to_owned(), entry);
    Ok(Some(format!("{document:#}\n")))
}

fn register_toml(old: &str, Launcher { command, args }: &Launcher) -> Edit {
    let (command, args) = (toml::Value::from(command.as_str()), toml::Value::from(args.clone()));
    let block = format!("[mcp_servers.{SERVER}]\ncommand = {command}\nargs = {args}\n");
    let parse =
        |text: &str| text.parse::<toml::Table>().map_err(|e| format!("{}; add this yourself:\n{block}", e.message()));
    if parse(old)?.get("mcp_servers").is_some_and(|servers| servers.get(SERVER).is_some()) {
        return Ok(None);
    }
    let new = append(old, &block);
    parse(&new).map(|_| Some(new))
}

fn config(context: &Context) -> String {
    let settings = context.settings();
    let line = |key: &str, value: Option<&str>, example: &str| match value {
        Some(value) => format!("{key} = {}", toml::Value::from(value)),
        None => format!("# {key} = \"{example}\""),
    };
    let relative = |path: &Path| match path.strip_prefix(&settings.project_dir).unwrap_or(path).to_string_lossy() {
        here if here.is_empty() => ".".to_owned(),
        other => other.into_owned(),
    };
    let workspace = match (&settings.workspace.path, &settings.workspace.id) {
        (Some(path), _) => line("path", Some(&relative(path)), ""),
        (None, Some(id)) => line("id", Some(id), ""),
        (None, None) => line("name", settings.workspace.name.as_deref(), "one that `lsm workspaces` lists"),
    };
    let export = settings.notebooks.root.clone().or_else(|| find_export(&settings.project_dir));
    format!(
        "[workspace]\n{workspace}\n\n[lakehouses]\n{}\n\n[notebooks]\n{}\n",
        line("default", settings.lakehouses.default.as_deref(), "one that `lsm lakehouses` lists"),
        line("root", export.as_deref().map(relative).as_deref(), "the folder of your Fabric Git export"),
    )
}

/// The deepest folder that holds every notebook item of the project.
fn find_export(project: &Path) -> Option<std::path::PathBuf> {
    let items = lsm_notebook::locate::notebooks(project).ok()?;
    let folders = items.iter().filter_map(|item| {
        item.path.ancestors().find(|dir| dir.extension().is_some_and(|kind| kind == "Notebook"))?.parent()
    });
    folders.reduce(|a, b| a.ancestors().find(|dir| b.starts_with(dir)).unwrap_or(project)).map(Path::to_owned)
}

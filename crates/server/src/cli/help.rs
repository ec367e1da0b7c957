//! Help as text, as data, and as shell completions.

use clap::{Arg, Command, CommandFactory};
use serde_json::{Value, json};

use super::commands::Cli;
use crate::outcome::{Error, Outcome, Result};

pub fn show(path: &[String]) -> Result<Outcome> {
    let mut command = Cli::command();
    command.build();
    for name in path {
        let unknown = || Error::invalid(format!("there is no command {name}; `lsm help` lists them"));
        command = command.find_subcommand(name).ok_or_else(unknown)?.clone();
    }
    Ok(Outcome::new(command.render_help().to_string().trim_end(), describe(&command, true)))
}

/// The shared flags are listed once, at the top.
fn describe(command: &Command, top: bool) -> Value {
    let listed = |arg: &&Arg| !arg.is_hide_set() && arg.get_id() != "help" && (top || !arg.is_global_set());
    let argument = |arg: &Arg| {
        let takes_value = arg.get_action().takes_values();
        let choices = arg.get_possible_values().into_iter().filter(|_| takes_value);
        json!({
            "name": arg.get_long().map_or_else(|| arg.get_id().to_string(), |long| format!("--{long}")),
            "help": arg.get_help().map(ToString::to_string),
            "required": arg.is_required_set(),
            "takes_value": takes_value,
            "repeats": matches!(arg.get_action(), clap::ArgAction::Append),
            "choices": choices.map(|choice| choice.get_name().to_owned()).collect::<Value>(),
        })
    };
    json!({
        "name": command.get_name(),
        "about": command.get_about().map(ToString::to_string),
        "arguments": command.get_arguments().filter(listed).map(argument).collect::<Value>(),
        "commands": command.get_subcommands().map(|inner| describe(inner, false)).collect::<Value>(),
    })
}

pub fn completions(shell: clap_complete::Shell) -> Outcome {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "lsm", &mut script);
    let script = String::from_utf8_lossy(&script);
    Outcome::new(script.trim_end(), json!({"script": script}))
}

#[test]
fn the_grammar_is_consistent() {
    Cli::command().debug_assert();
}

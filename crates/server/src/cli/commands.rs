//! The command line's grammar. Doc comments here are the help.

use std::path::PathBuf;

use clap::{Parser, Subcommand};
use lsm_config::ConfigArgs;

use super::init::Init;
use super::on_fabric::OnFabric;
use super::run::Run;
use crate::ops::catalog::ListTables;
use crate::ops::describe::DescribeTable;
use crate::ops::diff::ShadowDiff;
use crate::ops::files::{ClearMirror, SyncFiles};
use crate::ops::insight::{DriverLog, SparkJobs};
use crate::ops::runs::FabricRuns;
use crate::ops::shadows::{DiscardShadow, RestoreShadow};
use crate::ops::snapshot::Snapshot;

/// Fabric lakehouses, Spark and notebooks on this machine, in a sandbox.
#[derive(Parser)]
#[command(name = "lsm", version, disable_help_subcommand = true, arg_required_else_help = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Print one JSON object: status, data, error, notices, next_actions and elapsed_s
    #[arg(long, global = true)]
    pub json: bool,
    #[command(flatten)]
    pub config: ConfigArgs,
}

#[derive(Subcommand)]
pub enum Command {
    /// Show the main job on sample lakehouses and notebooks; needs no Azure account
    Demo {
        /// Where to write them
        #[arg(default_value = "local-spark-demo", value_parser = |text: &str| std::path::absolute(text))]
        folder: PathBuf,
    },
    /// Write local-spark.toml here, and register the MCP server with a coding agent
    Init(Init),
    /// Check Java, the profile, FUSE, /lakehouse, the sign-in and the way to OneLake
    Doctor {
        /// Check what we assume about OneLake against your tenant, with reads only; the report names nothing of yours
        #[arg(long)]
        live: bool,
    },
    /// Show the settings in force, and where each came from
    Config,
    /// Show who is signed in
    Whoami,
    /// List the workspaces that you can see
    Workspaces,
    /// List the workspace's lakehouses
    Lakehouses,
    /// List or find tables
    #[command(long_about = None)]
    Tables(ListTables),
    /// Show a table's columns, rows, size and history, without Spark
    #[command(long_about = None)]
    Describe(DescribeTable),
    /// List notebooks: those under notebooks.root, else the workspace's
    Notebooks,
    /// Run one Spark SQL statement
    Sql {
        /// The statement, or - to read it from stdin
        #[arg(allow_hyphen_values = true)]
        sql: String,
        /// Most rows to show; default runtime.default_sql_limit
        #[arg(long)]
        limit: Option<usize>,
        /// In writethrough, run a schema change without asking
        #[arg(long, short)]
        yes: bool,
    },
    /// Run Python as a notebook cell
    Code {
        /// The code, or - to read it from stdin
        code: String,
    },
    /// Run notebooks
    Run(Run),
    /// List a notebook's recent runs on Fabric, with failure reasons and the driver's log
    #[command(long_about = None)]
    Runs(FabricRuns),
    /// Keep a kernel alive between commands
    #[command(subcommand)]
    Session(SessionCommand),
    /// List the session's recent Spark jobs, or look into one
    #[command(long_about = None)]
    Jobs(SparkJobs),
    /// Show the end of the Spark driver's log
    #[command(long_about = None)]
    Logs(DriverLog),
    /// List the tables pinned in the sandbox
    Shadows,
    /// Show what the sandbox would change, or with --keys the rows of one table
    #[command(long_about = None)]
    Diff(ShadowDiff),
    /// Throw away local changes to one table, or to all
    #[command(long_about = None)]
    Discard(DiscardShadow),
    /// Rewind a table to an earlier local commit
    #[command(long_about = None)]
    Restore(RestoreShadow),
    /// Send the sandbox's changes to OneLake; needs --write-mode writethrough
    Publish {
        /// Only these tables or paths
        #[arg(value_name = "TABLE|PATH")]
        targets: Vec<String>,
        /// Do not ask first
        #[arg(long, short)]
        yes: bool,
    },
    /// Copy tables into a folder workspace, as fixtures for CI
    Snapshot(Snapshot),
    /// Download files ahead of use, or push local edits
    #[command(long_about = None)]
    Sync(SyncFiles),
    /// Show the sandbox, the mount and the cache
    Status,
    /// Show or clear the cache
    Cache {
        #[command(subcommand)]
        command: Option<CacheCommand>,
    },
    /// Forget listings, so that changes on OneLake show at once
    Refresh {
        /// Only below this path
        path: Option<String>,
    },
    /// List, reset or remove sandboxes
    #[command(subcommand)]
    Sandbox(SandboxCommand),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Print help; with --json, every command and argument as data
    Help {
        /// Only this command
        command: Vec<String>,
    },
}

#[derive(Subcommand)]
pub enum SessionCommand {
    /// Start a session in the background
    Start {
        /// Stay in the foreground until Ctrl-C
        #[arg(long)]
        foreground: bool,
        #[command(flatten)]
        fabric: OnFabric,
    },
    /// Show the session, and what it is running
    Status,
    /// Stop the session's running cell or query
    Interrupt,
    /// End the session; written tables and files stay in the sandbox
    Stop,
}

#[derive(Subcommand)]
pub enum CacheCommand {
    /// Drop cached bytes
    #[command(long_about = None)]
    Clear(ClearMirror),
}

#[derive(Subcommand)]
pub enum SandboxCommand {
    /// List every sandbox under the state root
    List,
    /// Throw away a sandbox's shadows and file edits
    Reset {
        /// Default: this project's
        name: Option<String>,
    },
    /// Delete a sandbox
    Remove {
        name: String,
        /// Even if it holds edits, or uploads that were never sent
        #[arg(long)]
        force: bool,
    },
}

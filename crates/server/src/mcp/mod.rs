//! `local-spark-mcp`: the operations as an MCP server.

mod approval;
mod handler;
pub mod http;
mod prompts;
mod resources;
mod tasks;
mod tools;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use clap::Parser;
use lsm_config::{ConfigArgs, Loaded};
use lsm_vfs::daemon::Launch;
use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;
use rmcp::task_manager::TaskManager;

use self::handler::Handler;
use crate::outcome::{Error, Result};
use crate::process;
use crate::session::Session;

/// An MCP server that runs PySpark against Fabric lakehouses, in a sandbox on this machine.
#[derive(Parser)]
#[command(name = "local-spark-mcp", version)]
struct Args {
    /// Serve Streamable HTTP on this port of 127.0.0.1 instead of stdio. Clients must send LOCAL_SPARK_HTTP_TOKEN
    /// as a bearer token
    #[arg(long, value_name = "PORT")]
    http: Option<u16>,
    #[command(flatten)]
    config: ConfigArgs,
}

/// Runs `local-spark-mcp`. `args` starts with the program's name, and `python` is the interpreter for the kernel.
pub fn server_main(args: Vec<OsString>, python: PathBuf) -> i32 {
    let args = match process::parse::<Args>(args) {
        Ok(args) => args,
        Err(complaint) => return process::complain(&complaint),
    };
    run(&args, python).map_or_else(|error| process::report(&error), |()| 0)
}

fn run(args: &Args, python: PathBuf) -> Result<()> {
    let Loaded { settings, warnings, sources } = args.config.load()?;
    process::say(format_args!("local-spark-mcp {}: {sources}", env!("CARGO_PKG_VERSION")));
    warnings.iter().for_each(|warning| process::say(format_args!("warning: {warning}")));
    let listener = args.http.map(http::Listener::bind).transpose()?;

    let session = Session::new(settings, python, Launch::Session, None);
    // Few people read an MCP server's stderr.
    session.notify_all(warnings);
    session.open(None)?;
    let served = process::until_signal(async {
        match listener {
            Some(listener) => listener.serve(session.clone()).await,
            None => serve_stdio(session.clone()).await,
        }
    });
    session.close();
    served?.unwrap_or(Ok(()))
}

async fn serve_stdio(session: Arc<Session>) -> Result<()> {
    match Handler::new(session, TaskManager::new()).serve(rmcp::transport::stdio()).await {
        Ok(service) => service.waiting().await.map(drop).map_err(|error| Error::failed(error.to_string())),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(Error::failed(format!("the MCP handshake failed: {error}"))),
    }
}

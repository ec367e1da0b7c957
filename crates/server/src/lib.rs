//! The MCP server and the `lsm` command: two thin faces on one set of operations.

mod calls;
mod channel;
mod cli;
mod fabric;
mod kernel;
mod mcp;
mod ops;
mod outcome;
mod parallel;
mod process;
mod session;
mod text;

pub use cli::lsm_main;
pub use mcp::server_main;
pub use text::render_table;

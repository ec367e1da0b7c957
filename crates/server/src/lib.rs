//! The MCP server and the `lsm` command: two thin faces on one set of operations.

mod calls;
mod catalog;
mod channel;
mod cli;
mod fabric;
mod kernel;
mod mcp;
mod ops;
mod outcome;
mod preload;
mod process;
mod session;
mod text;

pub use catalog::Catalog;
pub use cli::lsm_main;
pub use mcp::server_main;
pub use outcome::{Error, Kind};
pub use preload::{Preload, Tally};
pub use text::render_table;

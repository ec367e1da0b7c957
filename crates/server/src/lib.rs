//! The MCP server and the `lsm` command.

mod text;

pub use text::render_table;

use std::ffi::OsString;
use std::path::PathBuf;

/// Runs `local-spark-mcp`. `args` starts with the program's name, and `python` is the interpreter for the kernel.
pub fn server_main(args: Vec<OsString>, python: PathBuf) -> i32 {
    eprintln!("{args:?} with {}: the server is not built yet", python.display());
    1
}

/// Runs `lsm`. `args` starts with the program's name, and `python` is the interpreter for the kernel.
pub fn lsm_main(args: Vec<OsString>, python: PathBuf) -> i32 {
    server_main(args, python)
}

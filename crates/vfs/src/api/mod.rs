//! The local API: how Spark, the kernel, the MCP server and `lsm` reach the mirror.

mod client;
mod protocol;

pub use client::{Client, Handle};
pub use protocol::*;

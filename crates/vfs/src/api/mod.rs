//! The local API: how Spark, the kernel, the MCP server and `lsm` reach the mirror.

mod calls;
mod client;
mod cluster;
mod files;
mod protocol;
pub(crate) mod server;

pub use client::{Client, Handle};
pub use protocol::*;

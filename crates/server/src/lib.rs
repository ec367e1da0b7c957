//! The MCP server and the lsm command.

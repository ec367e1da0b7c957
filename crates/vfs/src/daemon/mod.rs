//! The life of the `lsm-mount` process.

mod child;
mod command;
mod log;
mod mountpoint;
mod running;

pub use child::{Child, Launch, in_python};
pub use command::mount_main;
pub(crate) use running::Daemon;

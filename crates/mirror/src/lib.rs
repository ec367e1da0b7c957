//! OneLake through a disk cache and a copy-on-write overlay.
#![allow(dead_code)]

mod error;
pub mod http;
mod path;
pub mod report;

pub use error::{Error, ErrorKind, Optional, Result};
pub use path::{DELTA_LOG, LakePath, ONELAKE_HOST};

//! The life of the `lsm-mount` process.

mod child;

pub use child::{Child, Launch};

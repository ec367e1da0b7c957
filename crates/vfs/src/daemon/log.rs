//! The daemon's log, which gives the reasons that an error number cannot.

use std::path::Path;
use std::sync::Mutex;

use lsm_mirror::Result;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::layer;
use tracing_subscriber::prelude::*;

use crate::RotatingLog;

pub(super) fn start(file: &Path, also_stderr: bool) -> Result<()> {
    let file = Mutex::new(RotatingLog::open(file)?);
    // Only our own messages: we know that those hold no token.
    let ours = Targets::new().with_target("lsm_", Level::INFO);
    let stderr = also_stderr.then(|| layer().with_ansi(false).with_target(false).with_writer(std::io::stderr));
    let _ = tracing_subscriber::registry()
        .with(ours)
        .with(layer().with_ansi(false).with_target(false).with_writer(file))
        .with(stderr)
        .try_init();
    std::panic::set_hook(Box::new(|panic| tracing::error!("a bug in lsm-mount: {panic}")));
    Ok(())
}

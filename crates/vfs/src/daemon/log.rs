//! The daemon's log, which gives the reasons that an error number cannot.

use std::fs::{self, OpenOptions};
use std::path::Path;
use std::sync::Mutex;

use lsm_mirror::Result;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::layer;
use tracing_subscriber::prelude::*;

/// A longer log is set aside at the next start, in place of the one before.
const MAX_BYTES: u64 = 8 << 20;

pub(super) fn start(file: &Path, also_stderr: bool) -> Result<()> {
    if fs::metadata(file).is_ok_and(|metadata| metadata.len() > MAX_BYTES) {
        fs::rename(file, file.with_extension("old.log"))?;
    }
    let file = Mutex::new(OpenOptions::new().create(true).append(true).open(file)?);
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

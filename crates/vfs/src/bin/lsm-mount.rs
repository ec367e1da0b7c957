//! `lsm-mount` on its own, with no Python or Java.

use std::process::{Command, exit};

fn main() {
    let itself = Command::new(std::env::current_exe().unwrap_or_else(|_| "lsm-mount".into()));
    exit(lsm_vfs::mount_main(std::env::args_os().collect(), itself));
}

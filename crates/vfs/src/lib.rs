//! Presenters of the mirror: FUSE, ProjFS, a plain directory and the local API.

pub mod api;
pub mod daemon;
mod directory;
pub mod frame;
#[cfg(target_os = "linux")]
mod fuse;
mod intake;
pub mod kernel_env;
mod mount_table;
mod presenter;
pub mod process;
#[cfg(any(windows, test))]
mod projfs;
mod rotating_log;
#[cfg(test)]
mod testing;
#[cfg(windows)]
mod windows;

pub use daemon::mount_main;
pub use rotating_log::RotatingLog;

/// The user and group that own everything on the mount.
#[cfg(target_os = "linux")]
fn owner() -> (u32, u32) {
    // SAFETY: neither call has a precondition or can fail.
    unsafe { (libc::geteuid(), libc::getegid()) }
}

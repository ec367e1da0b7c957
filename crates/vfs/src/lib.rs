//! Presenters of the mirror: FUSE, a plain directory and the local API.

pub mod api;
pub mod daemon;
pub mod frame;
pub mod kernel_env;

pub fn mount_main(_args: Vec<std::ffi::OsString>) -> i32 {
    eprintln!("lsm-mount is not built yet");
    2
}

#[allow(dead_code)]
mod mount_table;

/// The user and group that own everything on the mount.
#[cfg(target_os = "linux")]
fn owner() -> (u32, u32) {
    // SAFETY: neither call has a precondition or can fail.
    unsafe { (libc::geteuid(), libc::getegid()) }
}

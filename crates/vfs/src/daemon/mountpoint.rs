//! Choosing where, and by what means, a daemon shows the mirror.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::Sender;

use lsm_config::FilesMode;
use lsm_mirror::{ErrorKind, Mirror, Result, sandbox};

use super::Launch;
use super::running::Shown;
use crate::api::{Client, PresenterKind};
use crate::directory::Directory;
use crate::kernel_env::LAKEHOUSE;
use crate::mount_table::{self, Mounted};

pub(super) fn show(mirror: &Arc<Mirror>, launch: &Launch, exit: Sender<()>) -> Result<Shown> {
    let wants_fuse = mirror.settings().files.mode == FilesMode::Lazy;
    match launch {
        Launch::Command => Ok(Shown { presenter: None, kind: PresenterKind::None, mountpoint: None, problem: None }),
        #[cfg(windows)]
        Launch::Standalone { mountpoint } if wants_fuse => project(mirror, Some(mountpoint)).or_else(|error| {
            tracing::warn!("{error}");
            lay_out(mirror, Some(mountpoint), Some(error.message))
        }),
        #[cfg(windows)]
        Launch::Session | Launch::LastingSession if wants_fuse => {
            let shared = Path::new(LAKEHOUSE);
            let shown = is_ours_to_use(shared).then(|| project(mirror, Some(shared)).ok()).flatten();
            let projected = shown.map_or_else(|| project(mirror, None), Ok);
            projected.or_else(|error| lay_out_for_session(mirror, Some(error.message)))
        }
        Launch::Standalone { mountpoint } if wants_fuse => mount(mirror, mountpoint, exit),
        Launch::Standalone { mountpoint } => lay_out(mirror, Some(mountpoint), None),
        Launch::Session | Launch::LastingSession if !wants_fuse => lay_out_for_session(mirror, None),
        Launch::Session | Launch::LastingSession => {
            let shared =
                is_ours_to_use(Path::new(LAKEHOUSE)).then(|| mount(mirror, Path::new(LAKEHOUSE), exit.clone()).ok());
            let mounted = shared.flatten().map_or_else(|| mount(mirror, &mirror.sandbox().dir.join("mount"), exit), Ok);
            mounted.or_else(|error| lay_out_for_session(mirror, Some(error.message)))
        }
    }
}

fn lay_out_for_session(mirror: &Arc<Mirror>, problem: Option<String>) -> Result<Shown> {
    let shared = Path::new(LAKEHOUSE);
    let shown = is_ours_to_use(shared).then(|| lay_out(mirror, Some(shared), problem.clone()).ok());
    shown.flatten().map_or_else(|| lay_out(mirror, None, problem), Ok)
}

fn lay_out(mirror: &Arc<Mirror>, mountpoint: Option<&Path>, problem: Option<String>) -> Result<Shown> {
    let directory = Directory::start(mirror.clone(), mountpoint)?;
    let mountpoint = Some(directory.path().to_owned());
    Ok(Shown { presenter: Some(directory), kind: PresenterKind::Directory, mountpoint, problem })
}

#[cfg(target_os = "linux")]
fn mount(mirror: &Arc<Mirror>, mountpoint: &Path, exit: Sender<()>) -> Result<Shown> {
    let (mountpoint, _turn) = claim(mountpoint)?;
    let fuse = crate::fuse::Fuse::mount(mirror.clone(), &mountpoint, move || exit.send(()).unwrap_or(()))?;
    Ok(Shown {
        presenter: Some(Arc::new(fuse)),
        kind: PresenterKind::Fuse,
        mountpoint: Some(mountpoint),
        problem: None,
    })
}

#[cfg(windows)]
fn project(mirror: &Arc<Mirror>, mountpoint: Option<&Path>) -> Result<Shown> {
    let projfs = crate::projfs::Projfs::start(mirror.clone(), mountpoint)?;
    let mountpoint = Some(projfs.path().to_owned());
    Ok(Shown { presenter: Some(projfs), kind: PresenterKind::Projfs, mountpoint, problem: None })
}

#[cfg(not(target_os = "linux"))]
fn mount(_: &Arc<Mirror>, _: &Path, _: Sender<()>) -> Result<Shown> {
    Err(ErrorKind::Invalid.because(
        "a mount needs Linux or Windows; set files.mode (LOCAL_SPARK_FILES_MODE) to mirror for a plain folder",
    ))
}

/// Makes `mountpoint` ready for a mount. Until the returned lock is dropped, no other daemon can do the same.
#[cfg(target_os = "linux")]
fn claim(mountpoint: &Path) -> Result<(PathBuf, fs::File)> {
    let mountpoint = canonical(mountpoint);
    let shown = mountpoint.display();
    clear_dead_mounts(&mountpoint)?;
    let opened = fs::create_dir_all(&mountpoint).and_then(|()| fs::File::open(&mountpoint));
    let turn = opened.map_err(|error| {
        ErrorKind::NotPermitted
            .because(format!("cannot use {shown} ({error}); run once: sudo install -d -o \"$USER\" {shown}"))
    })?;
    turn.lock()?;
    if mount_table::at(&mountpoint).is_some() {
        return Err(ErrorKind::Exists.because(format!(
            "{shown} is already mounted; run `lsm-mount --unmount {shown}`, or choose another folder"
        )));
    }
    // The Python tool of this name leaves a link called `default`.
    if fs::read_dir(&mountpoint)?.flatten().any(|entry| entry.file_name() != "default" || !entry.path().is_symlink()) {
        return Err(ErrorKind::NotEmpty
            .because(format!("{shown} is not empty, and a mount would hide what it holds; choose another folder")));
    }
    Ok((mountpoint, turn))
}

/// Removes what killed daemons left on `mountpoint`. Returns the daemon that serves it, if one does.
pub(super) fn clear_dead_mounts(mountpoint: &Path) -> Result<Option<Client>> {
    while let Some(Mounted::Ours { sandbox_dir, .. }) = mount_table::at(mountpoint) {
        // Unlike `stat`, this is never answered from the kernel's cache.
        if !fs4::statvfs(mountpoint).is_err_and(|error| error.kind() == std::io::ErrorKind::NotConnected) {
            return Ok(Client::connect(&sandbox_dir.join(sandbox::DAEMON_FILE)).ok());
        }
        mount_table::detach(mountpoint)?;
    }
    Ok(None)
}

/// As the table of mounts spells it, even if it is a dead mount or does not exist.
pub(super) fn canonical(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let by_parent = || Some(dunce::canonicalize(path.parent()?).ok()?.join(path.file_name()?));
    dunce::canonicalize(&path).ok().or_else(by_parent).unwrap_or(path)
}

fn is_ours_to_use(folder: &Path) -> bool {
    #[cfg(target_os = "linux")]
    {
        let is_own = |metadata: fs::Metadata| std::os::unix::fs::MetadataExt::uid(&metadata) == crate::owner().0;
        clear_dead_mounts(folder).is_ok() && fs::metadata(folder).is_ok_and(is_own)
    }
    // Any user may make a folder in `C:\`.
    #[cfg(not(target_os = "linux"))]
    {
        folder.is_dir() || (cfg!(windows) && fs::create_dir(folder).is_ok())
    }
}

//! The mirror as a FUSE mount.

mod attributes;
mod calls;
mod crew;
mod forgetter;
mod inodes;
mod listing;
mod volume;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use calls::Calls;
use forgetter::Forgetter;
use fuser::{Config, InitFlags, MountOption, Session, SessionUnmounter};
use inodes::ROOT;
use lsm_config::WriteMode;
use lsm_mirror::{ErrorKind, LakePath, Mirror, Result};
use parking_lot::Mutex;
use volume::Volume;

use crate::mount_table;
use crate::presenter::Presenter;

/// Each call blocks its thread while OneLake answers, so this is how many can wait at once.
const THREADS: usize = lsm_mirror::MAX_REQUESTS;

pub(crate) struct Fuse {
    volume: Arc<Volume>,
    mountpoint: PathBuf,
    unmounter: Mutex<SessionUnmounter>,
}

impl Fuse {
    /// Returns once the mount answers. `on_unmount` runs when anyone unmounts it.
    pub fn mount(
        mirror: Arc<Mirror>,
        mountpoint: &Path,
        on_unmount: impl Fn() + Send + Sync + 'static,
    ) -> Result<Self> {
        let mut mount_options = vec![
            MountOption::FSName(mount_table::source_name(mirror.write_mode(), &mirror.sandbox().dir)),
            MountOption::DefaultPermissions,
            MountOption::NoAtime,
            MountOption::NoDev,
            MountOption::NoSuid,
        ];
        mount_options.extend((mirror.write_mode() == WriteMode::Readonly).then_some(MountOption::RO));
        let mut config = Config::default();
        (config.mount_options, config.n_threads) = (mount_options, Some(THREADS));

        let (forgetter, jobs) = Forgetter::new();
        let volume = Arc::new(Volume::new(mirror, forgetter));
        let calls = Calls {
            volume: volume.clone(),
            on_unmount: Box::new(on_unmount),
            crew: crew::Crew::of(THREADS),
            offered: InitFlags::empty(),
        };
        let mut session = Session::new(calls, mountpoint, &config).map_err(|error| {
            let remedy = if Path::new("/dev/fuse").exists() {
                "install the package fuse3, and check that you may open /dev/fuse"
            } else {
                "this system has no /dev/fuse; start a container with --device /dev/fuse --cap-add SYS_ADMIN"
            };
            ErrorKind::Io.because(format!(
                "cannot mount {} ({}); {remedy}",
                mountpoint.display(),
                error.to_string().trim()
            ))
        })?;
        volume.forgetter.start(session.notifier(), jobs);
        let unmounter = session.unmount_callable().into();
        std::thread::spawn(move || session.run().unwrap_or_else(|error| tracing::error!("the mount ended: {error}")));
        Ok(Self { volume, mountpoint: mountpoint.into(), unmounter })
    }
}

impl Presenter for Fuse {
    fn changed(&self, path: &LakePath) {
        let stale = self.volume.inodes.lock().stale_at(path);
        self.volume.forgetter.now(stale);
    }

    fn changed_soon(&self, path: LakePath) {
        let stale = self.volume.inodes.lock().stale_at(&path);
        self.volume.forgetter.soon(stale);
    }

    fn top_changed(&self) {
        let stale = self.volume.inodes.lock().stale_below(ROOT, false);
        self.volume.forgetter.now(stale);
    }

    fn all_changed(&self) {
        let stale = self.volume.inodes.lock().stale_below(ROOT, true);
        self.volume.forgetter.now(stale);
    }

    fn stop(&self) {
        if let Err(error) = self.unmounter.lock().unmount() {
            tracing::warn!("{} is busy ({error}), so it is detached", self.mountpoint.display());
            mount_table::detach(&self.mountpoint).unwrap_or_else(|error| tracing::error!("{error}"));
        }
    }
}

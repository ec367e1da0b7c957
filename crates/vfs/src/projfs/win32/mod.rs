//! The presenter on Windows itself. The root is in the sandbox, since what is on disk there is that sandbox's, and the
//! mount point holds junctions into it.

mod callbacks;
mod library;
#[cfg(test)]
mod stand_in;
#[cfg(test)]
mod tests;
mod volume;

use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use callbacks::{CALLBACKS, EVENTS, Instance};
use library::Library;
use lsm_config::WriteMode;
use lsm_mirror::{LakePath, MAX_REQUESTS, Mirror, Result, sandbox};
use volume::Ntfs;

use super::Projection;
use crate::directory::{PROJECTED_TREE, Top, remove_links};
use crate::intake::{Depth, Intake, log, watch};
use crate::presenter::Presenter;

/// However short `cache.listing_ttl` is, folders in use are listed no more often than this.
const SHORTEST_SWEEP: Duration = Duration::from_secs(5);
/// Long enough for a notebook's run to read from NTFS what it has read once.
const PLACEHOLDER_LIFE: Duration = Duration::from_secs(600);

pub(crate) struct Projfs {
    projection: Arc<Projection>,
    top: Top,
    /// ProjFS holds a pointer to it.
    instance: Arc<Instance>,
    _workers: tokio::runtime::Runtime,
}

impl Projfs {
    /// Without a `mountpoint`, programs use the root in the sandbox.
    pub fn start(mirror: Arc<Mirror>, mountpoint: Option<&Path>) -> Result<Arc<Self>> {
        Self::start_with(library::library()?, mirror, mountpoint)
    }

    fn start_with(library: &'static Library, mirror: Arc<Mirror>, mountpoint: Option<&Path>) -> Result<Arc<Self>> {
        let home = sandbox::laid_out(&mirror.sandbox().dir, mirror.write_mode());
        let root = home.join(PROJECTED_TREE);
        let volume = Arc::new(Ntfs::prepare(library, &root, mirror.write_mode() == WriteMode::Readonly)?);
        let top = Top::claim(&root, mountpoint)?;
        let pause = mirror.settings().cache.listing_ttl.clamp(SHORTEST_SWEEP, PLACEHOLDER_LIFE);
        let (projection, jobs) = Projection::new(mirror, volume.clone(), &root.with_extension("db"))?;
        let workers = tokio::runtime::Builder::new_current_thread().max_blocking_threads(MAX_REQUESTS).build()?;
        let instance = Arc::new(Instance {
            volume,
            provider: projection.provider.clone(),
            workers: workers.handle().clone(),
            enumerations: Default::default(),
            pending: Default::default(),
        });

        let this = Self { projection: projection.into(), top, instance, _workers: workers };
        // SAFETY: `this` keeps the instance, and stops ProjFS when it is dropped.
        unsafe { this.instance.volume.start(&CALLBACKS, EVENTS, Arc::as_ptr(&this.instance).cast()) }?;
        this.projection.resume()?;
        this.top.show(&this.projection.intake.mirror)?;
        watch::work(Arc::downgrade(&this.projection), jobs);
        keep_sweeping(Arc::downgrade(&this.projection), pause);
        Ok(Arc::new(this))
    }

    pub fn path(&self) -> &Path {
        self.top.path()
    }

    fn show_top(&self) {
        self.top.show(&self.projection.intake.mirror).unwrap_or_else(|error| log(&error));
    }
}

/// Once a file is on disk, nothing tells us that it is being read, so only a timer can bring OneLake's changes.
fn keep_sweeping(projection: Weak<Projection>, pause: Duration) {
    std::thread::spawn(move || {
        let mut evicted = Instant::now();
        loop {
            std::thread::sleep(pause);
            let Some(projection) = projection.upgrade() else { return };
            let is_due = evicted.elapsed() >= PLACEHOLDER_LIFE;
            projection.sweep(is_due);
            if is_due {
                evicted = Instant::now();
            }
        }
    });
}

impl Presenter for Projfs {
    fn changed(&self, path: &LakePath) {
        self.projection.changed(path);
    }

    fn changed_soon(&self, path: LakePath) {
        self.projection.changed_soon(path);
    }

    fn top_changed(&self) {
        self.projection.top_changed();
        self.show_top();
    }

    fn all_changed(&self) {
        self.projection.all_changed();
        self.show_top();
    }

    fn settle(&self, path: &LakePath, depth: Depth) -> Result<()> {
        self.projection.settle(path, depth)
    }

    fn intake(&self) -> Option<&Intake> {
        self.projection.intake()
    }

    fn cleared(&self, root: Option<&LakePath>) -> Result<()> {
        self.projection.cleared(root)
    }

    fn stop(&self) {
        remove_links(self.path());
        self.projection.stop();
        self.instance.volume.stop();
    }
}

impl Drop for Projfs {
    fn drop(&mut self) {
        self.instance.volume.stop();
    }
}

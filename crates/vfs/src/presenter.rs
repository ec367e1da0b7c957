//! What the daemon needs from whatever shows the mirror as a folder.

use lsm_mirror::{LakePath, Result};

pub(crate) trait Presenter: Send + Sync {
    /// Something else changed `path` or what lies below it. Returns once programs see that.
    fn changed(&self, path: &LakePath);

    /// As [`changed`](Self::changed), but returns at once, so it is safe while the presenter is serving a call.
    fn changed_soon(&self, path: LakePath);

    /// The default lakehouse, or the list of lakehouses, may have changed.
    fn top_changed(&self);

    /// Anything may have changed.
    fn all_changed(&self);

    /// Brings into the mirror what programs have changed. It runs before each call of the local API on paths.
    fn settle(&self) -> Result<()> {
        Ok(())
    }

    /// `path` was pulled, so programs that cannot fetch on demand expect real files there.
    fn lay_out(&self, _path: &LakePath) -> Result<()> {
        Ok(())
    }

    /// Stops showing the mirror. What programs have written is in it afterwards.
    fn stop(&self);
}

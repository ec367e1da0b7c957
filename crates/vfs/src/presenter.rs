//! What the daemon needs from whatever shows the mirror as a folder.

use lsm_mirror::{LakePath, Result};

use crate::intake::{Depth, Intake};

/// How much of a path a program is about to use.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wanted {
    /// Only its place: the program writes over whatever is there.
    Name,
    /// A file's bytes, or a folder without what it holds.
    Content,
    Tree,
}

pub(crate) trait Presenter: Send + Sync {
    /// Something else changed `path` or what lies below it. Returns once programs see that.
    fn changed(&self, path: &LakePath);

    /// As [`changed`](Self::changed), but returns at once, so it is safe while the presenter is serving a call.
    fn changed_soon(&self, path: LakePath);

    /// The default lakehouse, or the list of lakehouses, may have changed.
    fn top_changed(&self);

    /// Anything may have changed.
    fn all_changed(&self);

    /// Brings into the mirror what programs have changed at `path`, and to `depth` below it.
    /// It runs before each call of the local API on that path.
    fn settle(&self, _path: &LakePath, _depth: Depth) -> Result<()> {
        Ok(())
    }

    /// Where programs write real files, what takes those in.
    fn intake(&self) -> Option<&Intake> {
        None
    }

    /// Puts real files at `path`, for programs that cannot fetch on demand.
    fn lay_out(&self, _path: &LakePath, _wanted: Wanted) -> Result<()> {
        Ok(())
    }

    /// The user wants back the disk space of what is below `root`, or everywhere.
    fn cleared(&self, _root: Option<&LakePath>) -> Result<()> {
        Ok(())
    }

    /// Stops showing the mirror. What programs have written is in it afterwards.
    fn stop(&self);
}

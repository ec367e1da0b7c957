//! The version that a table had at a given time, chosen as Delta's time travel chooses it.

use std::sync::Arc;

use chrono::{DateTime, Utc};

use crate::overlay::Snapshot;
use crate::store::{Remote, Version};
use crate::{ErrorKind, Mirror, Result, delta_commit, delta_log};

/// Holds the first line of nearly every commit.
const HEAD_BYTES: usize = 16 << 10;

impl Mirror {
    /// The last version committed by `time`, if the log still holds all that is needed to read it.
    pub(super) fn version_at(&self, log: &Snapshot, time: DateTime<Utc>, table: impl Fn() -> String) -> Result<u64> {
        let too_short = |why: &str| {
            let table = table();
            ErrorKind::Invalid
                .because(format!("the history of {table} does not reach back to {time}: {why}; choose a later as_of"))
        };
        let entries = log.entries("");
        let (versions, commits): (Vec<_>, Vec<_>) =
            entries.iter().filter_map(|entry| Some((delta_log::commit_version(&entry.name)?, entry))).unzip();
        let stamp = |at: usize| self.stamp(log, commits[at]);
        let Some(&version) = versions[..count_by(time, &commits, stamp)?].last() else {
            let Some(first) = commits.first() else { return Err(too_short("it has no commit")) };
            return Err(too_short(&format!("its history begins at {}", stamp(0)?.unwrap_or(first.modified.into()))));
        };

        let known: Vec<_> =
            entries.iter().filter(|entry| delta_log::version_of(&entry.name) <= Some(version)).cloned().collect();
        let first = delta_log::latest_checkpoint(&known).map_or(0, |checkpoint| checkpoint + 1);
        if versions.iter().filter(|own| (first..=version).contains(own)).count() as u64 != version + 1 - first {
            return Err(too_short(&format!("the commits that version {version} builds on were cleaned up")));
        }
        Ok(version)
    }

    fn stamp(&self, log: &Snapshot, commit: &Arc<Remote>) -> Result<Option<DateTime<Utc>>> {
        let commit = Version { dir: log.origin.clone(), entry: commit.clone() };
        let mut length = HEAD_BYTES;
        loop {
            let head = self.cache.read(&commit, 0, length).map_err(|error| error.context(commit.path()))?;
            match head.iter().position(|byte| *byte == b'\n') {
                None if head.len() == length => length *= 4,
                end => return Ok(delta_commit::timestamp(&head[..end.unwrap_or(head.len())])),
            }
        }
    }
}

/// How many of `commits` were made by `time`. Once a table has in-commit timestamps they count, and the times of its
/// files, which a copy changes, count only for the commits before.
fn count_by(
    time: DateTime<Utc>,
    commits: &[&Arc<Remote>],
    stamp: impl Fn(usize) -> Result<Option<DateTime<Utc>>>,
) -> Result<usize> {
    // A search for the first commit that is stamped later than `time`. Most tables need only its first step.
    let (mut low, mut high, mut follows_stamp) = (0, commits.len(), false);
    while low < high {
        let at = if high == commits.len() { high - 1 } else { low.midpoint(high) };
        match stamp(at)? {
            Some(stamp) if stamp > time => high = at,
            earlier => (low, follows_stamp) = (at + 1, earlier.is_some()),
        }
    }
    let by_file_time = commits[..low].iter().take_while(|commit| DateTime::<Utc>::from(commit.modified) <= time);
    Ok(if follows_stamp { low } else { by_file_time.count() })
}

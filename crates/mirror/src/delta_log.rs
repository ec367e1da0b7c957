//! What the names in a `_delta_log` mean. The little that the mirror reads of its contents is in `delta_commit`.

use std::sync::Arc;

use crate::store::Remote;
use crate::{DELTA_LOG, LakePath};

const DIGITS: usize = 20;

/// The latest version that a commit, checksum, checkpoint or compaction file speaks of.
pub(crate) fn version_of(name: &str) -> Option<u64> {
    name.split('.').take(2).map_while(number).last()
}

pub(crate) fn commit_version(name: &str) -> Option<u64> {
    number(name.strip_suffix(".json")?)
}

pub(crate) fn commit_name(version: u64) -> String {
    format!("{version:0DIGITS$}.json")
}

pub(crate) fn is_commit(path: &LakePath) -> bool {
    let (dir, name) = path.split_last();
    commit_version(name).is_some() && dir.rsplit('/').next() == Some(DELTA_LOG)
}

/// Whether a commit could name it.
pub(crate) fn is_data_file(name: &str) -> bool {
    name.ends_with(".parquet") || (name.starts_with("deletion_vector_") && name.ends_with(".bin"))
}

pub(crate) fn latest_commit(log: &[Arc<Remote>]) -> Option<u64> {
    log.iter().rev().find_map(|entry| commit_version(&entry.name))
}

/// The version of the latest checkpoint that has all its parts. Delta passes over an empty file, and so does this.
pub(crate) fn latest_checkpoint(log: &[Arc<Remote>]) -> Option<u64> {
    log.iter().enumerate().rev().find_map(|(at, entry)| {
        let (version, rest) = entry.name.split_once(".checkpoint.").filter(|_| entry.size > 0)?;
        // The parts are `<version>.checkpoint.<part>.<parts>.parquet`.
        let is_whole = match rest.split('.').collect::<Vec<_>>()[..] {
            [_, parts, _] => {
                let earlier = log[..=at].iter().rev().take_while(|other| other.name.starts_with(version));
                let suffix = format!(".{parts}.parquet");
                Ok(earlier.filter(|other| other.size > 0 && other.name.ends_with(&suffix)).count()) == parts.parse()
            }
            _ => true,
        };
        number(version).filter(|_| is_whole)
    })
}

/// The files from which the latest version is read: the last checkpoint, and all from there on.
pub(crate) fn tail(log: &[Arc<Remote>]) -> impl Iterator<Item = &Arc<Remote>> {
    let first = latest_checkpoint(log).unwrap_or(0);
    log.iter().filter(move |entry| !entry.is_dir && version_of(&entry.name).is_some_and(|version| version >= first))
}

fn number(digits: &str) -> Option<u64> {
    digits.parse().ok().filter(|_| digits.len() == DIGITS && !digits.starts_with('+'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_compaction_counts_as_its_last_version() {
        assert_eq!(version_of(&format!("{:020}.{:020}.compacted.json", 4, 9)), Some(9));
        assert_eq!(version_of(&format!("{:020}.checkpoint.0000000001.0000000002.parquet", 4)), Some(4));
        assert_eq!(version_of(&format!(".{:020}.json.crc", 4)), None);
    }

    #[test]
    fn a_checkpoint_that_is_empty_or_lacks_a_part_does_not_count() {
        let file = |name: String, size| Arc::new(Remote { size, ..Remote::folder(&name) });
        let part = |version: u64, part: u64| file(format!("{version:020}.checkpoint.{part:010}.{:010}.parquet", 2), 1);
        let empty = file(format!("{:020}.checkpoint.parquet", 3), 0);
        assert_eq!(latest_checkpoint(&[part(1, 1), part(1, 2), part(2, 2), empty]), Some(1));
    }
}

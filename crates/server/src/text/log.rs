//! The end of a log file.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use lsm_vfs::RotatingLog;

/// Tens of thousands of lines, read in a few milliseconds however long the log has grown.
const SEARCHED: u64 = 8 << 20;

/// The last `most` lines, or the last that hold `wanted` in any letter case.
pub(crate) fn last_lines(path: &Path, most: usize, wanted: Option<&str>) -> io::Result<Vec<String>> {
    let newer = end_of(path, SEARCHED)?;
    let mut bytes = end_of(&RotatingLog::older(path), SEARCHED - newer.len() as u64).unwrap_or_default();
    bytes.extend(newer);
    Ok(last_lines_of(&String::from_utf8_lossy(&bytes), most, wanted).into_iter().map(str::to_owned).collect())
}

fn end_of(path: &Path, length: u64) -> io::Result<Vec<u8>> {
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(length)))?;
    let mut bytes = Vec::new();
    file.take(length).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub(crate) fn last_lines_of<'a>(text: &'a str, most: usize, wanted: Option<&str>) -> Vec<&'a str> {
    let wanted = wanted.map(str::to_lowercase);
    let matches = |line: &&str| wanted.as_ref().is_none_or(|wanted| line.to_lowercase().contains(wanted));
    let mut lines: Vec<_> = text.lines().rev().filter(matches).take(most).collect();
    lines.reverse();
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_lines_reach_back_into_the_part_that_was_set_aside() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("spark.log");
        std::fs::write(RotatingLog::older(&path), "a\nb\n").unwrap();
        std::fs::write(&path, "c\n").unwrap();
        assert_eq!(last_lines(&path, 2, None).unwrap(), ["b", "c"]);
    }
}

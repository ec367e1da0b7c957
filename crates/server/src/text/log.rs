//! The end of a log file.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

/// Tens of thousands of lines, read in a few milliseconds however long the log has grown.
const SEARCHED: u64 = 8 << 20;

/// The last `most` lines, or the last that hold `wanted` in any letter case.
pub(crate) fn last_lines(path: &Path, most: usize, wanted: Option<&str>) -> io::Result<Vec<String>> {
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(SEARCHED)))?;
    let mut bytes = Vec::new();
    file.take(SEARCHED).read_to_end(&mut bytes)?;
    Ok(last_lines_of(&String::from_utf8_lossy(&bytes), most, wanted).into_iter().map(str::to_owned).collect())
}

pub(crate) fn last_lines_of<'a>(text: &'a str, most: usize, wanted: Option<&str>) -> Vec<&'a str> {
    let wanted = wanted.map(str::to_lowercase);
    let matches = |line: &&str| wanted.as_ref().is_none_or(|wanted| line.to_lowercase().contains(wanted));
    let mut lines: Vec<_> = text.lines().rev().filter(matches).take(most).collect();
    lines.reverse();
    lines
}

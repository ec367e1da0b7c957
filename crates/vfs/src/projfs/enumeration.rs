//! One pass of a program over a folder, which ProjFS fetches a buffer at a time.

use std::ops::Range;
use std::sync::Arc;

use super::volume::{Entry, Volume, position};

/// NTFS's, and the three that stand for DOS's.
const WILDCARDS: [char; 5] = ['*', '?', '<', '>', '"'];

pub(super) struct Enumeration {
    entries: Arc<[Entry]>,
    /// The pattern, and the entries that are still to be offered.
    scan: Option<(String, Range<usize>)>,
}

impl Enumeration {
    pub fn new(entries: Arc<[Entry]>) -> Self {
        Self { entries, scan: None }
    }

    /// Offers entries until `add` refuses one, which is offered again next time. Fails if that was the first.
    ///
    /// Only the pattern of the first call counts, until a `restart`.
    pub fn resume<Refusal>(
        &mut self,
        volume: &dyn Volume,
        restart: bool,
        pattern: &str,
        mut add: impl FnMut(&Entry) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        if restart {
            self.scan = None;
        }
        let (pattern, left) = self.scan.get_or_insert_with(|| match pattern {
            "" => ("*".to_owned(), 0..self.entries.len()),
            _ if pattern.contains(WILDCARDS) => (pattern.to_owned(), 0..self.entries.len()),
            // Many programs ask about one file this way.
            name => (name.to_owned(), position(volume, &self.entries, name).map_or(0..0, |at| at..at + 1)),
        });
        let mut added_any = false;
        for entry in &self.entries[left.clone()] {
            if volume.matches(&entry.spelling, pattern) {
                match add(entry) {
                    Ok(()) => added_any = true,
                    Err(_) if added_any => break,
                    Err(refusal) => return Err(refusal),
                }
            }
            left.start += 1;
        }
        Ok(())
    }
}

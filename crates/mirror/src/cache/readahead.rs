//! How far to fetch ahead of a file's readers.

use std::ops::Range;

use super::BLOCK;

/// Places at which one file is being read: enough for a Parquet reader's columns or a few parallel tasks.
const CURSORS: usize = 16;
/// The kernel's own read-ahead arrives slightly out of order.
const SLACK: u64 = 512 << 10;
/// What may be fetched in vain for any range, however short.
const ALLOWANCE: u64 = 1 << 20;
/// What the kernel asks for at a time, unless the program wants more at once.
const KERNEL_STEP: u64 = 128 << 10;

struct Cursor {
    read: Range<u64>,
    /// The first block not yet asked for.
    asked_to: u64,
    /// The length of the first read, which a program waited for.
    first: u64,
    /// The longest single read.
    step: u64,
}

#[derive(Default)]
pub(super) struct Readers {
    /// The most recently used is last.
    cursors: Vec<Cursor>,
    /// The bytes of all reads, which may arrive in any order.
    pub total: u64,
}

impl Readers {
    /// Notes a read, and offers `fetch` the blocks worth having next. `fetch` returns the first one it did not start.
    pub fn advance(&mut self, read: Range<u64>, max_window: u64, fetch: impl FnOnce(Range<u64>) -> u64) {
        self.total += read.end - read.start;
        let continues = |cursor: &Cursor| read.start.abs_diff(cursor.read.end) <= SLACK;
        let mut cursor = match self.cursors.iter().rposition(continues) {
            Some(index) => self.cursors.remove(index),
            None => Cursor { read: read.clone(), asked_to: 0, first: read.end - read.start, step: 0 },
        };
        cursor.read.end = cursor.read.end.max(read.end);
        cursor.step = cursor.step.max(read.end - read.start);

        // A reader that began at the start and got past the header most likely wants it all. Any other is fetched at
        // most twice what it has used and the allowance, so that a range takes few round trips and wastes little.
        let so_far = cursor.read.end - cursor.read.start;
        let window = match so_far {
            ..KERNEL_STEP => 0,
            _ if cursor.read.start < SLACK && so_far > SLACK => 16 * so_far,
            _ => {
                // The kernel is up to two of its requests ahead of the program, but begins with a long one only if asked.
                let asked_at_once = if cursor.first > KERNEL_STEP { cursor.first } else { 0 };
                let allowed = 2 * so_far.saturating_sub(2 * cursor.step).max(asked_at_once) + ALLOWANCE;
                (cursor.read.start / BLOCK * BLOCK + allowed).saturating_sub(cursor.read.end)
            }
        };
        let window = window.min(max_window);
        let first = cursor.asked_to.max(read.end.div_ceil(BLOCK));
        let last = (cursor.read.end + window) / BLOCK;
        if first < last {
            cursor.asked_to = fetch(first..last);
        }

        self.cursors.push(cursor);
        if self.cursors.len() > CURSORS {
            self.cursors.remove(0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The end of what was guessed while `range` was read in the kernel's steps.
    fn guessed_to(range: Range<u64>) -> u64 {
        let (mut readers, mut end) = (Readers::default(), 0);
        for offset in range.step_by(128 << 10) {
            readers.advance(offset..offset + (128 << 10), 64 << 20, |blocks| {
                end = blocks.end * BLOCK;
                blocks.end
            });
        }
        end
    }

    #[test]
    fn a_header_costs_the_allowance_and_a_range_at_most_itself_again() {
        assert_eq!(guessed_to(0..256 << 10), 1 << 20);
        assert_eq!(guessed_to(100 << 20..104 << 20), (108 << 20) + 2 * BLOCK);
        assert_eq!(guessed_to(0..100 << 20), 164 << 20);
    }
}

//! The `cells` argument of a run, such as `0-4,7`.

use crate::{Error, Result};

/// The chosen indexes among `count` cells, in the notebook's order.
pub fn parse(selection: &str, count: usize) -> Result<Vec<usize>> {
    let mut chosen = vec![false; count];
    for part in selection.split(',').map(str::trim) {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        let (first, last) = match (first.trim().parse::<usize>(), last.trim().parse::<usize>()) {
            (Ok(first), Ok(last)) if first <= last => (first, last),
            _ => {
                return Err(Error::Invalid(format!(
                    "'{part}' in cells is not a cell number or a rising range: write it like 0-4,7"
                )));
            }
        };
        let Some(range) = chosen.get_mut(first..=last) else {
            return Err(Error::Invalid(format!(
                "there is no cell {last}: the notebook has {count} cell(s), counted from 0 with markdown included"
            )));
        };
        range.fill(true);
    }
    Ok((0..count).filter(|index| chosen[*index]).collect())
}

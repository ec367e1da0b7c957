//! What a run does, and in which order, wherever its cells then run.

use serde::Serialize;

use crate::{Error, Kind, Notebook, Result};

/// In JSON, a cell's index or null.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub enum Step {
    Cell(usize),
    /// Where Fabric inserts its cell with the run's values.
    SetParameters,
}

#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Plan {
    pub steps: Vec<Step>,
    pub warnings: Vec<String>,
}

/// Plans a run of the notebook `name`, or of its `cells`, such as `0-4,7`. Refuses one that would pass over code.
pub fn plan(name: &str, notebook: &Notebook, cells: Option<&str>, has_parameters: bool) -> Result<Plan> {
    let all = &notebook.cells;
    let chosen = cells.filter(|cells| !cells.trim().is_empty()).map(|cells| select(cells, all.len())).transpose()?;
    let is_chosen = |index: usize| chosen.as_ref().is_none_or(|chosen| chosen[index]);
    let runs = |index: usize| is_chosen(index) && all[index].kind != Kind::Markdown && !all[index].frozen;

    let faults = notebook.faults.iter().filter(|fault| fault.cell.map_or(chosen.is_none(), runs));
    let faults: Vec<_> = faults.map(|fault| fault.message.as_str()).collect();
    if !faults.is_empty() {
        return Err(Error::Invalid(format!("{name} did not run: {}", faults.join("; "))));
    }

    let mut plan = Plan { steps: Vec::new(), warnings: notebook.warnings.clone() };
    let home = all.iter().position(|cell| cell.kind == Kind::Parameters);
    plan.steps.extend((has_parameters && home.is_none() && !all.is_empty()).then_some(Step::SetParameters));
    for index in 0..all.len() {
        plan.steps.extend(runs(index).then_some(Step::Cell(index)));
        match (has_parameters && home == Some(index), is_chosen(index)) {
            (true, true) => plan.steps.push(Step::SetParameters),
            (true, false) => {
                plan.warnings.push("the parameters were not set, since `cells` leaves out the parameters cell".into());
            }
            (false, _) => {}
        }
    }
    Ok(plan)
}

/// For each of `count` cells, whether `selection` names it.
fn select(selection: &str, count: usize) -> Result<Vec<bool>> {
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
    Ok(chosen)
}

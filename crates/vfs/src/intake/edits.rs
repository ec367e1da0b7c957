//! From real files to the mirror.

use lsm_config::WriteMode;
use lsm_mirror::{Error, ErrorKind, LakePath, Optional, Removal, Result, parallel_map, try_map};

use super::ledger::{Laid, Real, Row, Stamp};
use super::survey::Edit;
use super::{Intake, Refusals, is_within, table_of_log};

const PARALLEL_FILES: usize = 32;

/// Edits that could not be taken in just now, by key.
pub(super) type Failures = Vec<(String, Error)>;

/// Takes one edit in, and gives the ledger's new rows.
type Act<'a> = &'a (dyn Fn(&Edit) -> Result<Vec<Row>> + Sync);

impl Intake {
    /// A file that is still being written waits, unless it is within `asked` and goes no further than the sandbox.
    pub(super) fn take_edits(&self, edits: &[Edit], refusals: &mut Refusals, asked: Option<&str>) -> Result<Failures> {
        if !edits.is_empty() {
            self.disk.catch_up();
        }
        let is_open = |edit: &&Edit| self.ledger.get(&edit.key) == edit.laid && !refusals.has(edit);
        let mut edits: Vec<_> = edits.iter().filter(is_open).collect();
        let is_shared = self.mirror.write_mode() == WriteMode::Writethrough;
        edits.retain(|edit| {
            let cannot_wait = !is_shared && asked.is_some_and(|asked| is_within(&edit.key, asked));
            cannot_wait || !matches!(edit.real, Real::File(_)) || !self.disk.is_being_written(&edit.key)
        });

        for edit in edits.iter().filter(|edit| matches!(edit.real, Real::File(_))) {
            if let Err(error) = self.disk.fetch(&edit.key) {
                return Ok(edits.iter().map(|edit| (edit.key.clone(), error.clone())).collect());
            }
        }

        // What took the place of something else needs that gone first. Other removals come last, so that a file
        // which was moved is never in neither place.
        let mut failures = Vec::new();
        let (mut replaced, mut dirs, mut files, mut log, mut removed) = Default::default();
        for edit in edits {
            let is_in_log = table_of_log(&edit.key).is_some();
            match (edit.real, &edit.laid) {
                (Real::Nothing, _) => Vec::push(&mut removed, edit),
                (Real::Dir | Real::Special, Some(Laid::File { .. }))
                | (Real::File(_) | Real::Special, Some(Laid::Dir { .. })) => {
                    Vec::push(&mut replaced, edit);
                }
                _ => {}
            }
            match edit.real {
                Real::Nothing => {}
                Real::File(_) if is_in_log => Vec::push(&mut log, edit),
                Real::File(_) => Vec::push(&mut files, edit),
                Real::Dir | Real::Special => Vec::push(&mut dirs, edit),
            }
        }
        let mut step = |edits: &[&Edit], width, act: Act| {
            let mut rows = Vec::new();
            let mut all_went_in = true;
            for (edit, outcome) in edits.iter().zip(parallel_map(edits, width, |edit| act(edit))) {
                match outcome {
                    Ok(new) => rows.extend(new),
                    Err(error) if may_pass(&error) => {
                        all_went_in = false;
                        failures.push((edit.key.clone(), error));
                    }
                    Err(error) => {
                        tracing::warn!("{error}");
                        rows.extend(self.give_up(edit, &error, refusals)?);
                        refusals.unreported.push(error);
                    }
                }
            }
            self.mirror.sync_names()?;
            self.disk.taken_in(&rows);
            self.ledger.write(rows).map(|()| all_went_in)
        };
        let (add, remove) = (|edit: &Edit| self.take(edit), |edit: &Edit| self.take_removal(edit));
        let steps: [(&[&Edit], _, Act); 5] = [
            (&replaced, 1, &remove),
            (&dirs, 1, &add),
            (&files, PARALLEL_FILES, &add),
            (&log, 1, &add),
            (&removed, PARALLEL_FILES, &remove),
        ];
        for (edits, width, act) in steps.into_iter().filter(|(edits, ..)| !edits.is_empty()) {
            if !step(edits, width, act)? {
                break;
            }
        }
        Ok(failures)
    }

    fn take(&self, edit: &Edit) -> Result<Vec<Row>> {
        let path = self
            .lake_path(&edit.key)
            .map_err(|error| if may_pass(&error) { error } else { outside(&edit.key, &error.message) })?;
        let laid = match (edit.real, path) {
            (Real::Dir, path) => {
                let is_new =
                    path.as_ref().map_or(Ok(false), |path| Ok::<_, Error>(self.mirror.look(path)?.value.is_none()))?;
                path.map_or(Ok(()), |path| self.mirror.make_dirs(&path))?;
                Laid::Dir { whole: is_new }
            }
            (Real::File(stamp), Some(path)) => match self.take_file(edit, stamp, &path)? {
                Some(laid) => laid,
                None => return Ok(Vec::new()),
            },
            (Real::File(_), None) => return Err(outside(&edit.key, "it is in no lakehouse")),
            _ => return Err(outside(&edit.key, "it is neither a file nor a folder")),
        };
        Ok(vec![(edit.key.clone(), Some(laid))])
    }

    /// `None` if it changed again meanwhile, which the watcher will report.
    fn take_file(&self, edit: &Edit, stamp: Stamp, path: &LakePath) -> Result<Option<Laid>> {
        stamp.wait_out_tick();
        let Some(file) = self.disk.open(&edit.key)? else { return Ok(None) };
        let is_unchanged = || self.disk.real(&edit.key).is_ok_and(|real| real == edit.real);
        let base = match &edit.laid {
            Some(Laid::File { tag, .. }) => Some(tag),
            _ => None,
        };
        let tag = self.mirror.import(path, base, &file, &is_unchanged)?;
        Ok(tag.map(|tag| Laid::File { stamp: Some(stamp), tag }))
    }

    /// Removes what was laid out there, and nothing that the user never had before their eyes.
    fn take_removal(&self, edit: &Edit) -> Result<Vec<Row>> {
        let gone = self.ledger.subtree(&edit.key);
        // Without `Files` itself, it is the copy that was thrown away.
        if self.lake_path(&edit.key).optional()?.flatten().is_some_and(|path| !path.is_managed()) {
            let (files, dirs): (Vec<_>, Vec<_>) = gone.iter().partition(|(_, laid)| matches!(laid, Laid::File { .. }));
            let remove = |(key, laid): &&(String, Laid)| {
                let Some(path) = self.lake_path(key)? else { return Ok(()) };
                self.mirror.guard_shortcut_target(&path)?;
                let outcome = match laid {
                    Laid::File { stamp: None, .. } => Ok(()),
                    Laid::File { tag, .. } => self.mirror.remove_if_still(&path, tag),
                    Laid::Dir { .. } => self.mirror.remove(&path, Removal::EmptyDir),
                };
                outcome.or_else(|error| {
                    if matches!(error.kind, ErrorKind::NotFound | ErrorKind::NotEmpty) { Ok(()) } else { Err(error) }
                })
            };
            try_map(&files, PARALLEL_FILES, remove)?;
            dirs.iter().rev().try_for_each(remove)?;
        }
        Ok(gone.into_iter().map(|(key, _)| (key, None)).collect())
    }

    fn give_up(&self, edit: &Edit, error: &Error, refusals: &mut Refusals) -> Result<Vec<Row>> {
        let is_in_log = table_of_log(&edit.key).is_some();
        match edit.real {
            Real::Nothing => {}
            // Ours is stored under another name, or was a commit that lost. Theirs takes its place.
            Real::File(_) if error.kind == ErrorKind::Conflict || (error.kind == ErrorKind::Exists && is_in_log) => {
                if self.disk.real(&edit.key)? != edit.real {
                    return Ok(Vec::new());
                }
                self.ledger.write(vec![(edit.key.clone(), None)])?;
                self.disk.remove_file(&edit.key)?;
            }
            _ => {
                refusals.known.insert(edit.key.clone(), edit.real);
                return Ok(Vec::new());
            }
        }
        self.lake_path(&edit.key).into_iter().flatten().for_each(|path| self.watch.update_soon(Some(path)));
        Ok(self.ledger.subtree(&edit.key).into_iter().map(|(key, _)| (key, None)).collect())
    }
}

fn may_pass(error: &Error) -> bool {
    use ErrorKind::{Forbidden, Io, NoSpace, Offline, SignIn, Stale, Unavailable};
    matches!(error.kind, Forbidden | Io | NoSpace | Offline | SignIn | Stale | Unavailable)
}

pub(crate) fn outside(key: &str, why: &str) -> Error {
    ErrorKind::NotPermitted.because(format!("{key} stays only on this machine: {why}"))
}

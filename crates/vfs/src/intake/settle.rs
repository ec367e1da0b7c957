//! Decides which edits to take in, and whose failure to report.

use std::collections::HashMap;

use lsm_mirror::{Error, Result};

use super::edits::Failures;
use super::ledger::Real;
use super::survey::Edit;
use super::{Depth, Intake, is_within, log};

/// Edits that the mirror will never take. Each stays on disk, and is reported once.
#[derive(Default)]
pub(crate) struct Refusals {
    pub(super) known: HashMap<String, Real>,
    pub(super) unreported: Vec<Error>,
}

impl Refusals {
    pub(super) fn has(&self, edit: &Edit) -> bool {
        self.known.get(&edit.key) == Some(&edit.real)
    }
}

impl Intake {
    /// Fails if an edit at `key` cannot be taken in just now, since the mirror would then answer with older bytes.
    pub(crate) fn settle_key(&self, key: &str, depth: Depth) -> Result<()> {
        if !self.has_edits(key, depth)? {
            return Ok(());
        }
        self.settle_with(&mut self.turn.lock(), key, depth)
    }

    /// As [`settle_key`](Self::settle_key), for a caller that has the turn.
    pub(crate) fn settle_with(&self, refusals: &mut Refusals, key: &str, depth: Depth) -> Result<()> {
        self.watch.noticed.add(key, depth);
        first_failure_near(key, self.take_in(refusals, Some(key))?)
    }

    pub(crate) fn settle_all(&self) -> Result<()> {
        self.settle_key("", Depth::All)
    }

    /// As [`settle_all`](Self::settle_all), but in a large tree it goes by the notices.
    pub(crate) fn settle_recent(&self) -> Result<()> {
        if self.is_small() {
            return self.settle_all();
        }
        first_failure_near("", self.take_in(&mut self.turn.lock(), Some(""))?)
    }

    /// Takes in what was done while no daemon ran.
    pub(crate) fn rescan(&self) -> Result<()> {
        self.watch.noticed.add_everything();
        self.take_in(&mut self.turn.lock(), None)?.iter().for_each(|(_, error)| log(error));
        Ok(())
    }

    /// Takes the edits in, if the notices lead to any. False after a failure that may pass.
    pub(crate) fn look(&self) -> bool {
        // Laying out makes events too.
        let mut refusals = self.turn.lock();
        let places = self.watch.noticed.take();
        if self.edits_at(&places).is_ok_and(|edits| edits.is_empty()) {
            return true;
        }
        self.watch.noticed.put_back(&places);
        let failures = self.take_in(&mut refusals, None).unwrap_or_else(|error| vec![(String::new(), error)]);
        failures.iter().for_each(|(_, error)| log(error));
        failures.is_empty()
    }

    /// Reports, once, the changes that programs made and the mirror refused.
    pub(crate) fn take_refusals(&self) -> Result<()> {
        Error::combine(&std::mem::take(&mut self.turn.lock().unreported)).map_or(Ok(()), Err)
    }

    /// The last look, as the presenter stops.
    pub(crate) fn finish(&self) {
        self.settle_all().and_then(|()| self.take_refusals()).unwrap_or_else(|error| log(&error));
    }

    fn is_small(&self) -> bool {
        self.ledger.len() < self.large_from
    }

    /// Takes in every edit that was noticed, since one may depend on another, as the two halves of a move do.
    fn take_in(&self, refusals: &mut Refusals, asked: Option<&str>) -> Result<Failures> {
        let noticed = &self.watch.noticed;
        if self.is_small() || !self.watch.catch_up() {
            noticed.add_everything();
        }
        let places = noticed.take();
        let edits = self.edits_at(&places).inspect_err(|_| noticed.put_back(&places))?;
        if places.get("") == Some(&Depth::All) {
            let refused = edits.iter().filter_map(|edit| refusals.known.remove_entry(&edit.key));
            refusals.known = refused.collect();
        }
        let failures = self.take_edits(&edits, refusals, asked);
        for edit in edits.iter().filter(|edit| !refusals.has(edit)) {
            if !edit.real.is(self.ledger.get(&edit.key).as_ref()) {
                noticed.add(&edit.key, Depth::Entry);
            }
        }
        failures
    }
}

fn first_failure_near(key: &str, failures: Failures) -> Result<()> {
    let own = failures.into_iter().find(|(other, _)| is_within(other, key) || is_within(key, other));
    own.map_or(Ok(()), |(_, error)| Err(error))
}

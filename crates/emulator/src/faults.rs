//! The seeded choice of which requests fail.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::{Fault, Faults, Operation};

pub struct Dice {
    faults: Faults,
    random: StdRng,
    matched: u64,
    injected: u64,
}

impl Dice {
    pub fn new(faults: Faults) -> Self {
        Self { random: StdRng::seed_from_u64(faults.seed), faults, matched: 0, injected: 0 }
    }

    pub fn roll(&mut self, operation: Operation, paths: [&str; 2]) -> Option<Fault> {
        let faults = &self.faults;
        let matches = (faults.operations.is_empty() || faults.operations.contains(&operation))
            && paths.iter().any(|path| path.contains(&faults.path_contains));
        if !matches || faults.limit.is_some_and(|limit| self.injected >= limit) {
            return None;
        }
        self.matched += 1;
        if self.matched <= faults.skip || self.random.random::<f64>() >= faults.rate {
            return None;
        }
        self.injected += 1;
        let kinds = if faults.kinds.is_empty() { &Fault::TRANSIENT[..] } else { &faults.kinds };
        kinds.choose(&mut self.random).copied()
    }
}

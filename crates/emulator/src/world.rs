//! The state that all of the emulated services share.

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

use crate::Options;
use crate::fabric::Definitions;
use crate::faults::Dice;
use crate::jobs::Jobs;
use crate::link::Clock;
use crate::listing::Cursors;
use crate::livy::Sessions;
use crate::record::Record;
use crate::sign_in::Tokens;
use crate::storage::Storage;

pub struct World {
    pub root: PathBuf,
    pub options: watch::Sender<Arc<Options>>,
    pub dice: Mutex<Dice>,
    pub record: Record,
    pub downlink: Arc<Clock>,
    pub uplink: Arc<Clock>,
    /// Held from a request's conditions to its effect, which makes the two atomic.
    pub storage: Mutex<Storage>,
    pub cursors: Cursors,
    pub tokens: Tokens,
    pub definitions: Definitions,
    pub sessions: Sessions,
    pub jobs: Jobs,
}

impl World {
    pub fn new(root: PathBuf, options: Options) -> Self {
        Self {
            storage: Mutex::new(Storage::new(&root)),
            root,
            dice: Mutex::new(Dice::new(options.faults.clone())),
            options: watch::Sender::new(Arc::new(options)),
            record: Record::default(),
            downlink: Arc::default(),
            uplink: Arc::default(),
            cursors: Cursors::default(),
            tokens: Tokens::default(),
            definitions: Definitions::default(),
            sessions: Sessions::default(),
            jobs: Jobs::default(),
        }
    }

    pub fn options(&self) -> Arc<Options> {
        self.options.borrow().clone()
    }

    pub fn configure(&self, options: Options) {
        *self.dice.lock() = Dice::new(options.faults.clone());
        self.options.send_replace(Arc::new(options));
    }
}

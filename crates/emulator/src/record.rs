//! What the emulator saw: counters, and the log of changing requests.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use serde::Serialize;

use crate::Operation;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Stats {
    pub requests: u64,
    pub operations: BTreeMap<Operation, u64>,
    pub connections: u64,
    pub max_in_flight: u64,
    /// File contents sent.
    pub data_bytes: u64,
    /// The same, by path under the root.
    pub data_bytes_by_path: BTreeMap<String, u64>,
    /// Bodies of DFS and Blob listings.
    pub listing_bytes: u64,
    /// Bodies of changing requests.
    pub uploaded_bytes: u64,
    pub faults: u64,
    pub tokens_issued: u64,
    /// Requests refused because their token was missing, unknown, expired or for another service.
    pub tokens_refused: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Change {
    pub operation: Operation,
    /// Under the root and by names, however the request spelled it.
    pub path: String,
    /// What a rename moves.
    pub source: Option<String>,
    pub if_match: Option<String>,
    pub if_none_match: Option<String>,
    /// The reply's status, even if that was lost; `None` if the request never got so far.
    pub status: Option<u16>,
}

#[derive(Default)]
pub struct Record {
    stats: Mutex<Stats>,
    changes: Mutex<Vec<Arc<Mutex<Change>>>>,
    in_flight: Arc<AtomicU64>,
}

/// Counts a request as in flight until dropped.
pub struct InFlight(Arc<AtomicU64>);

impl Drop for InFlight {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Record {
    pub fn update(&self, change: impl FnOnce(&mut Stats)) {
        change(&mut self.stats.lock());
    }

    pub fn begin(&self, operation: Operation) -> InFlight {
        let in_flight = self.in_flight.fetch_add(1, Ordering::Relaxed) + 1;
        self.update(|stats| {
            stats.requests += 1;
            *stats.operations.entry(operation).or_default() += 1;
            stats.max_in_flight = stats.max_in_flight.max(in_flight);
        });
        InFlight(self.in_flight.clone())
    }

    /// Logs a change on arrival. The caller fills in its status later.
    pub fn log(&self, change: Change) -> Arc<Mutex<Change>> {
        let change = Arc::new(Mutex::new(change));
        self.changes.lock().push(change.clone());
        change
    }

    pub fn stats(&self) -> Stats {
        self.stats.lock().clone()
    }

    pub fn changes(&self) -> Vec<Change> {
        self.changes.lock().iter().map(|change| change.lock().clone()).collect()
    }

    pub fn reset(&self) {
        *self.stats.lock() = Stats::default();
        self.changes.lock().clear();
    }
}

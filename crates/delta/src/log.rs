//! Replays a table's log with `delta_kernel`.

use std::num::NonZero;
use std::sync::Arc;

use delta_kernel::scan::StatsOptions;
use delta_kernel::scan::state::ScanFile;
use delta_kernel::{KernelError, Snapshot, SnapshotRef};
use delta_kernel_default_engine::DefaultEngine;
use delta_kernel_default_engine::executor::tokio::TokioBackgroundExecutor;
use lsm_mirror::{DELTA_LOG, Error, ErrorKind, Result};
use lsm_vfs::api::Client;

use crate::store::LogStore;

/// Commits are small, so reading them is a wait for OneLake. The daemon sends no more requests than this at once.
pub const READS_AT_ONCE: NonZero<usize> = NonZero::new(64).expect("it is not zero");

pub struct Log {
    store: LogStore,
    engine: DefaultEngine<TokioBackgroundExecutor>,
}

/// The data files of one version.
pub struct Totals {
    /// `None` if a file has no statistics.
    pub rows: Option<u64>,
    pub files: u64,
    pub bytes: u64,
}

impl Log {
    pub fn open(client: &Client, table_url: &str) -> Self {
        let store = LogStore::new(client, table_url.trim_end_matches('/'));
        let engine = DefaultEngine::builder(Arc::new(store.clone())).with_buffer_size(READS_AT_ONCE).build();
        Self { store, engine }
    }

    /// The latest version, if none is named.
    pub fn snapshot(&self, version: Option<u64>) -> Result<SnapshotRef> {
        let latest = Snapshot::builder_for(LogStore::ROOT);
        let builder = match version {
            Some(version) => latest.at_version(version),
            None => latest,
        };
        builder.build(&self.engine).map_err(|error| self.explain(error))
    }

    pub fn totals(&self, snapshot: &SnapshotRef) -> Result<Totals> {
        let count = || {
            // Such a table's checkpoints hold statistics only as columns, which the kernel reads only when asked.
            let as_json = snapshot.table_properties().checkpoint_write_stats_as_json != Some(false);
            let stats = if as_json { StatsOptions::json_only() } else { StatsOptions::all() };
            let scan = snapshot.clone().scan_builder().with_stats(stats).without_row_transforms().build()?;
            let mut totals = Totals { rows: Some(0), files: 0, bytes: 0 };
            for batch in scan.scan_metadata(&self.engine)? {
                totals = batch?.visit_scan_files(totals, Totals::add)?;
            }
            Ok(totals)
        };
        count().map_err(|error| self.explain(error))
    }

    fn explain(&self, error: KernelError) -> Error {
        self.store.first_failure().unwrap_or_else(|| match error {
            KernelError::Backtraced { source, .. } => self.explain(*source),
            KernelError::EmptyLog => ErrorKind::NotFound.because(format!("no Delta table: {DELTA_LOG} has no commit")),
            _ => ErrorKind::Invalid.because(format!("cannot read the Delta log: {error}")),
        })
    }
}

impl Totals {
    fn add(&mut self, file: ScanFile) {
        let live_rows = || file.stats.as_ref()?.num_records.checked_sub(file.dv_info.cardinality().ok()?.unwrap_or(0));
        self.rows = self.rows.and_then(|rows| rows.checked_add(live_rows()?));
        self.files += 1;
        self.bytes = self.bytes.saturating_add_signed(file.size);
    }
}

//! How far a call has come, and what the last one cost.

use lsm_mirror::report::{self, Traffic};
use lsm_vfs::api::Request;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Session;
use crate::calls::Call;
use crate::ops::Operation;
use crate::ops::files::SyncFiles;
use crate::text::{seconds, size};

#[derive(Debug, Serialize, Deserialize)]
pub struct Progress {
    pub message: String,
    /// Done and total, where the total is known.
    pub bytes: Option<(u64, u64)>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Cost {
    pub call: &'static str,
    pub elapsed_s: f64,
    pub bytes_from_network: u64,
    pub bytes_from_cache: u64,
}

impl Session {
    fn traffic(&self) -> Traffic {
        self.running_mirror().and_then(|mirror| mirror.info().ok()).map(|info| info.traffic).unwrap_or_default()
    }

    pub(super) fn measured<T>(&self, call: &Call, work: impl FnOnce() -> T) -> T {
        if !call.queued {
            return work();
        }
        let (before, waited) = (*call.traffic_before.get_or_init(|| self.traffic()), call.began.elapsed());
        let result = work();
        let after = self.traffic();
        *self.last_cost.lock() = Some(Cost {
            call: call.name,
            elapsed_s: seconds(call.began.elapsed() - waited),
            bytes_from_network: after.bytes_from_network.saturating_sub(before.bytes_from_network),
            bytes_from_cache: after.bytes_from_cache.saturating_sub(before.bytes_from_cache),
        });
        result
    }

    /// Of the last call that used the kernel.
    pub fn last_cost(&self) -> Option<Cost> {
        self.last_cost.lock().clone()
    }

    pub fn progress(&self, call: &Call) -> Progress {
        let mut parts = vec![format!("{} running for {} s", call.name, call.began.elapsed().as_secs())];
        let mut bytes = None;
        if call.name == SyncFiles::SPEC.name {
            let sync =
                self.running_mirror().and_then(|mirror| mirror.call::<report::Progress>(Request::Progress {}).ok());
            let report::Progress { files_done, files_total, bytes_done, bytes_total } = sync.unwrap_or_default();
            parts.push(format!("{files_done}/{files_total} files, {} of {}", size(bytes_done), size(bytes_total)));
            bytes = Some((bytes_done, bytes_total));
        } else if let Some(before) = call.traffic_before.get() {
            parts.extend(describe_cell(&self.kernel.ask("status", json!({})).unwrap_or_default()["cell"]));
            let downloaded = self.traffic().bytes_from_network.saturating_sub(before.bytes_from_network);
            parts.extend((downloaded > 0).then(|| format!("{} downloaded", size(downloaded))));
        } else if let Some(ahead) = self.calls.at_kernel().filter(|_| call.queued) {
            parts = vec![format!("{} waits for {}", call.name, ahead.name)];
        }
        Progress { message: parts.join("; "), bytes }
    }
}

fn describe_cell(cell: &Value) -> impl Iterator<Item = String> {
    let starting = (cell["starting_spark"] == true).then(|| {
        let first_time = if cell["preparing_spark"] == true { ": fetching and compiling its jars, once" } else { "" };
        format!("starting Spark{first_time}")
    });
    let notebook = &cell["notebook"];
    let place = notebook["name"]
        .as_str()
        .map(|name| format!("{name}, cell {} of {}", notebook["cell"], notebook["cells_total"]));
    let sum = |key| cell["jobs"].as_array().into_iter().flatten().filter_map(|job| job[key].as_u64()).sum::<u64>();
    let tasks = (sum("tasks_total") > 0).then(|| format!("{}/{} Spark tasks", sum("tasks_done"), sum("tasks_total")));
    [starting, place, tasks].into_iter().flatten()
}

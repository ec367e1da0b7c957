//! What each commit says about itself.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::RangeInclusive;

use chrono::{DateTime, Utc};
use lsm_mirror::{DELTA_LOG, Error, Optional, Result, parallel_map};
use lsm_vfs::api::{Client, Entry, Handle, Request};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::log::READS_AT_ONCE;

/// Holds most commits whole, and the first action of any.
const READ_BYTES: usize = 256 << 10;

#[derive(Clone, Debug, Serialize)]
pub struct Commit {
    pub version: u64,
    /// The time that time travel goes by.
    pub timestamp: DateTime<Utc>,
    /// Such as `MERGE`. A writer need not record one.
    pub operation: Option<String>,
    pub metrics: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Action {
    /// Any JSON is allowed here.
    commit_info: Option<Value>,
}

/// Those of `versions` that log cleanup has left, oldest first.
pub fn commits(client: &Client, table_url: &str, versions: RangeInclusive<u64>) -> Result<Vec<Commit>> {
    let log = format!("{}/{DELTA_LOG}", table_url.trim_end_matches('/'));
    let from = Some(format!("{:020}", versions.start()));
    let entries: Vec<Entry> = client.call(&Request::List { path: log.clone(), from })?;
    let version = |entry: &Entry| entry.name.strip_suffix(".json")?.parse().ok().filter(|v| versions.contains(v));
    let files: Vec<_> = entries.iter().filter_map(|entry| Some((version(entry)?, entry))).collect();

    let read = |&(version, entry): &_| read(client, &log, version, entry).optional().transpose();
    parallel_map(&files, READS_AT_ONCE.get(), read).into_iter().flatten().collect()
}

fn read(client: &Client, log: &str, version: u64, entry: &Entry) -> Result<Commit> {
    let file = client.open(&format!("{log}/{}", entry.name))?;
    let mut info = Value::Null;
    for line in BufReader::with_capacity(READ_BYTES, Reader { file, position: 0 }).split(b'\n') {
        let line = line.map_err(|error| error.downcast::<Error>().unwrap_or_else(Error::from))?;
        if let Ok(Action { commit_info: Some(found) }) = serde_json::from_slice(&line) {
            info = found;
            break;
        }
    }
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let metrics = info["operationMetrics"].as_object().into_iter().flatten();
    let time = info["inCommitTimestamp"].as_i64().unwrap_or(entry.modified_ms);
    Ok(Commit {
        version,
        timestamp: DateTime::from_timestamp_millis(time).unwrap_or_default(),
        operation: info["operation"].as_str().map(str::to_owned),
        metrics: metrics.map(|(name, value)| (name.clone(), text(value))).collect(),
    })
}

struct Reader {
    file: Handle,
    position: u64,
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes = self.file.read_at(self.position, buffer.len()).map_err(io::Error::other)?;
        buffer[..bytes.len()].copy_from_slice(&bytes);
        self.position += bytes.len() as u64;
        Ok(bytes.len())
    }
}

//! The two things that the mirror needs from inside a commit. A line that is no action is passed over.

use chrono::{DateTime, Utc};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::Value;

/// The in-commit timestamp in a commit's first line, where the protocol puts it if the table has them.
pub(crate) fn timestamp(first_line: &[u8]) -> Option<DateTime<Utc>> {
    let action: Value = serde_json::from_slice(first_line).ok()?;
    DateTime::from_timestamp_millis(action["commitInfo"]["inCommitTimestamp"].as_i64()?)
}

#[derive(Deserialize)]
struct Action {
    add: Add,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Add {
    path: String,
    deletion_vector: Option<DeletionVector>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct DeletionVector {
    storage_type: String,
    path_or_inline_dv: String,
}

/// The data files and deletion vectors that a commit adds by URL, as a shallow clone does. They are unescaped.
pub(crate) fn added_urls(commit: &[u8]) -> impl Iterator<Item = String> {
    let actions = commit.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok());
    actions
        .flat_map(|Action { add }| {
            let vector = add.deletion_vector.filter(|vector| vector.storage_type == "p");
            [add.path].into_iter().chain(vector.map(|vector| vector.path_or_inline_dv))
        })
        .filter(|path| url::Url::parse(path).is_ok())
        .map(|url| percent_decode_str(&url).decode_utf8_lossy().into_owned())
}

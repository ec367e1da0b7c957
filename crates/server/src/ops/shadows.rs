//! The sandbox's tables: what is pinned, and undoing what was done to it.

use std::sync::Arc;

use lsm_config::WriteMode;
use lsm_mirror::report::{Edit, Only, Rewound, Shadow, ShadowState};
use lsm_vfs::api::Request;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::describe::with_near_matches;
use super::{Effect, Operation, Spec, word};
use crate::calls::Call;
use crate::outcome::{Kind, Outcome, Result};
use crate::session::{Mirror, Session};
use crate::text::{aligned, count, some_of, stack};

/// A few thousand tokens.
const SHADOWS_SHOWN: usize = 200;

/// A leftover watermark would make a rerun skip its work, so edits are named whenever shadows end without them.
pub fn leftover_edits(edits: &[Edit]) -> Option<String> {
    (!edits.is_empty()).then(|| {
        format!(
            "the sandbox still holds {}, which a rerun will see: {}. reset_runtime(clean=true) or `lsm sandbox reset` \
             drops them",
            count(edits.len(), "file edit"),
            some_of(edits.iter().map(|edit| format!("{} ({})", edit.path, word(edit.change))))
        )
    })
}

fn with_leftovers(mirror: &Mirror, mut outcome: Outcome) -> Result<Outcome> {
    outcome.notices.extend(leftover_edits(&mirror.call::<Vec<Edit>>(Request::Edits {})?));
    Ok(outcome)
}

/// List the tables pinned in the sandbox: the pinned version, local commits, and how far OneLake has moved on.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ShadowStatus {
    /// Most tables to list, changed ones first; default 200
    pub limit: Option<usize>,
}

impl Operation for ShadowStatus {
    const SPEC: Spec = Spec::of::<Self>("shadow_status", Effect::Reads);

    fn run(self, session: &Arc<Session>, _: &Call) -> Result<Outcome> {
        let mirror = session.mirror()?;
        let info = mirror.info()?;
        let list = |check_upstream| mirror.call::<Vec<Shadow>>(Request::Shadows { check_upstream });
        let (mut shadows, unreachable) = match list(!info.offline) {
            Err(error) if error.kind == Kind::Unavailable => (list(false)?, Some(error)),
            listed => (listed?, None),
        };
        let (total, limit) = (shadows.len(), self.limit.unwrap_or(SHADOWS_SHOWN));
        shadows.sort_by_cached_key(|shadow| (shadow.state == ShadowState::Read, shadow.name()));
        shadows.truncate(limit);

        let version = |version: Option<u64>| version.map_or("-".to_owned(), |version| format!("v{version}"));
        let row = |shadow: &Shadow| {
            let upstream = match (shadow.pinned_version, shadow.upstream_version) {
                (Some(pinned), Some(now)) if now > pinned => format!("v{now}, {} ahead", now - pinned),
                (_, now) => version(now),
            };
            [
                shadow.name(),
                word(shadow.state),
                version(shadow.pinned_version),
                shadow.local_commits.to_string(),
                upstream,
            ]
        };
        let table = match info.write_mode {
            WriteMode::Writethrough => "Tables are live: there are no shadows.".to_owned(),
            _ if total == 0 => "No table is pinned yet.".to_owned(),
            _ => aligned(&["table", "state", "pinned", "local commits", "OneLake"], shadows.iter().map(row)),
        };
        let entry = |shadow: &Shadow| {
            let Shadow { state, pinned_version, local_commits, upstream_version, .. } = shadow;
            json!({
                "table": shadow.name(), "state": state, "pinned_version": pinned_version,
                "local_commits": local_commits, "upstream_version": upstream_version,
            })
        };
        let text = stack([format!("write_mode: {}", info.write_mode), format!("sandbox: {}", info.sandbox), table]);
        let tables: Value = shadows.iter().map(entry).collect();
        let mut outcome =
            Outcome::new(text, json!({"write_mode": info.write_mode, "sandbox": info.sandbox, "tables": tables}));
        if total > limit {
            outcome.notices.push(format!("{limit} of {total} tables are listed; raise the limit for the rest"));
        }
        outcome.notices.extend(unreachable.map(|error| format!("OneLake's versions are unknown: {error}")));
        Ok(outcome)
    }
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub enum Which {
    Read,
    Written,
}

/// Throw away local changes to tables, so that the next read sees OneLake's latest rows. With no argument, all of them.
#[derive(Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct DiscardShadow {
    /// Only this table: [lakehouse.][schema.]table, or a path
    pub table: Option<String>,
    /// Only tables that were just read, or only those that were written
    #[arg(long)]
    pub only: Option<Which>,
}

impl Operation for DiscardShadow {
    const SPEC: Spec = Spec::of::<Self>("discard_shadow", Effect::Discards);

    fn run(self, session: &Arc<Session>, _: &Call) -> Result<Outcome> {
        let only = self.only.map(|which| match which {
            Which::Read => Only::Read,
            Which::Written => Only::Written,
        });
        let mirror = session.mirror()?;
        let discarded = mirror.call::<Vec<Shadow>>(Request::Discard { only, table: self.table.clone() });
        let shadows = discarded.map_err(|error| with_near_matches(session, &self.table.unwrap_or_default(), error))?;
        let names: Vec<_> = shadows.iter().map(Shadow::name).collect();
        let text = match names.len() {
            0 => "No shadow to discard".to_owned(),
            number => format!("Discarded {}: {}", count(number, "shadow"), some_of(&names)),
        };
        let outcome = Outcome::new(text, json!({"discarded": names}));
        let undid_work = shadows.iter().any(|shadow| shadow.state != ShadowState::Read);
        if undid_work { with_leftovers(&mirror, outcome) } else { Ok(outcome) }
    }
}

/// Rewind a table to an earlier local commit, to try a write again on the same data. Later local commits are lost.
#[derive(Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct RestoreShadow {
    /// [lakehouse.][schema.]table, or a path
    pub table: String,
    /// How many local commits to keep; 0 is the table as it was pinned
    #[serde(default)]
    #[arg(default_value_t = 0)]
    pub version: u64,
}

impl Operation for RestoreShadow {
    const SPEC: Spec = Spec::of::<Self>("restore_shadow", Effect::Discards);

    fn run(self, session: &Arc<Session>, _: &Call) -> Result<Outcome> {
        let mirror = session.mirror()?;
        let rewind = Request::Rewind { table: self.table.clone(), local_commits: self.version };
        let Rewound { shadow, removed_commits, removed_files } =
            mirror.call(rewind).map_err(|error| with_near_matches(session, &self.table, error))?;
        let removed = format!("{} and {}", count(removed_commits, "commit"), count(removed_files, "file"));
        let text = format!(
            "{} restored to version {}, counted in local commits; {removed} removed",
            shadow.name(),
            self.version
        );
        let data = json!({
            "table": shadow.name(), "restored_to": self.version,
            "removed_commits": removed_commits, "removed_files": removed_files,
        });
        with_leftovers(&mirror, Outcome::new(text, data))
    }
}

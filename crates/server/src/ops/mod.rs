//! The operations, each written once. A struct holds an operation's arguments, and its doc comments are what a model
//! reads as the tool's description and a person as the command's help.

pub mod catalog;
pub mod cells;
pub mod describe;
pub mod diff;
pub mod files;
pub mod insight;
pub mod notebook;
pub mod preload;
pub mod runs;
pub mod runtime;
pub mod shadows;
pub mod snapshot;

use std::sync::Arc;

use lsm_config::ToolSet;
use rmcp::handler::server::common::schema_for_type;
use rmcp::model::JsonObject;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::calls::Call;
use crate::outcome::{Error, Outcome, Result};
use crate::session::Session;

/// What an operation can change.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Reads,
    /// Changes the session or the cache, and loses nothing.
    Prepares,
    /// Throws local work away.
    Discards,
    /// Runs the user's SQL, which can do what the write mode allows.
    Queries,
    /// Runs the user's code, which can also reach the network and the local disk.
    Executes,
    /// Can send files to OneLake in writethrough.
    Transfers,
}

pub struct Spec {
    pub name: &'static str,
    pub effect: Effect,
    /// Whether it needs the session that holds the kernel, rather than just the sandbox's daemon.
    pub in_session: bool,
    /// It takes its place in the queue, but stops what is ahead instead of waiting for it.
    pub preempts: bool,
    pub schema: fn() -> Arc<JsonObject>,
    pub run: fn(&Arc<Session>, &Call, Value) -> Result<Outcome>,
    queued: fn(&Value) -> bool,
}

impl Spec {
    pub const fn of<T: Operation>(name: &'static str, effect: Effect) -> Self {
        Self {
            name,
            effect,
            in_session: false,
            preempts: false,
            schema: schema_for_type::<T>,
            run: |session, call, arguments| parse::<T>(arguments)?.run(session, call),
            queued: |_| false,
        }
    }

    const fn in_session(self) -> Self {
        Self { in_session: true, ..self }
    }

    /// It waits for its turn at the kernel.
    const fn queued(self) -> Self {
        Self { queued: |_| true, ..self.in_session() }
    }

    pub fn takes_turn(&self, arguments: &Value) -> bool {
        (self.queued)(arguments)
    }
}

pub trait Operation: Serialize + DeserializeOwned + JsonSchema + 'static {
    const SPEC: Spec;

    fn run(self, session: &Arc<Session>, call: &Call) -> Result<Outcome>;
}

const ALL_ONLY: &[ToolSet] = &[ToolSet::All];
const EXPLORE: &[ToolSet] = &[ToolSet::All, ToolSet::Explore];
const MONITOR: &[ToolSet] = &[ToolSet::All, ToolSet::Monitor];
const EVERY_SET: &[ToolSet] = &[ToolSet::All, ToolSet::Explore, ToolSet::Monitor];

/// Every operation, with the tool sets that offer it over MCP.
pub static OPERATIONS: &[(Spec, &[ToolSet])] = &[
    (cells::RunSql::SPEC, EXPLORE),
    (cells::RunCode::SPEC, ALL_ONLY),
    (notebook::RunNotebook::SPEC, ALL_ONLY),
    (catalog::ListLakehouses::SPEC, EXPLORE),
    (catalog::ListTables::SPEC, EXPLORE),
    (describe::DescribeTable::SPEC, EXPLORE),
    (diff::ShadowDiff::SPEC, MONITOR),
    (shadows::ShadowStatus::SPEC, MONITOR),
    (shadows::DiscardShadow::SPEC, ALL_ONLY),
    (shadows::RestoreShadow::SPEC, ALL_ONLY),
    (preload::MountTable::SPEC, ALL_ONLY),
    (preload::MountLakehouse::SPEC, ALL_ONLY),
    (preload::PreloadLakehouses::SPEC, ALL_ONLY),
    (files::SyncFiles::SPEC, ALL_ONLY),
    (files::MirrorStatus::SPEC, MONITOR),
    (files::ClearMirror::SPEC, ALL_ONLY),
    (runtime::SessionInfo::SPEC, EVERY_SET),
    (runtime::Interrupt::SPEC, EVERY_SET),
    (runtime::GetResult::SPEC, EXPLORE),
    (runtime::ResetRuntime::SPEC, ALL_ONLY),
    (insight::SparkJobs::SPEC, MONITOR),
    (insight::DriverLog::SPEC, MONITOR),
    (runs::FabricRuns::SPEC, MONITOR),
    // It copies data to a folder of the caller's choice, which is a person's decision.
    (snapshot::Snapshot::SPEC, &[]),
];

pub fn find(name: &str) -> Option<&'static Spec> {
    OPERATIONS.iter().map(|(spec, _)| spec).find(|spec| spec.name == name)
}

/// An unknown argument is refused: ignoring a misspelt `table` would turn one discard into all of them.
fn parse<T: Operation>(mut arguments: Value) -> Result<T> {
    if let Some(arguments) = arguments.as_object_mut() {
        arguments.retain(|_, value| !value.is_null());
    }
    serde_path_to_error::deserialize(arguments).map_err(|error| {
        let in_words =
            |text: String, kind| text.replace(&format!("expected {kind}"), "expected a whole number in range");
        let problem = ["usize", "u16", "u32", "u64"].into_iter().fold(error.to_string(), in_words);
        Error::invalid(format!("invalid arguments: {problem}"))
    })
}

/// Text with commas, or a list for names that hold a comma themselves.
fn comma_list<'de, D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected text with commas between the items")]
    enum List {
        Text(String),
        Items(Vec<String>),
    }
    Ok(match List::deserialize(deserializer)? {
        List::Items(items) => items,
        List::Text(text) => text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(Into::into).collect(),
    })
}

/// The word that stands for a unit variant in JSON, which is also the word for people.
pub fn word(variant: impl Serialize) -> String {
    serde_json::json!(variant).as_str().unwrap_or_default().to_owned()
}

//! What a test can choose about the emulated service.

use serde::{Deserialize, Serialize};

use crate::Operation;

/// The most entries that OneLake puts in one page of a listing.
const FULL_PAGE: usize = 5000;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    /// A bearer token that never expires and suits every service.
    pub token: String,
    /// The secret or federated token that the Entra route accepts, from any client of any tenant.
    pub client_secret: String,
    pub token_lifetime_s: u64,
    pub mode: Mode,
    pub link: Link,
    pub faults: Faults,
    /// The most entries in a page, for DFS, Blob and Fabric REST.
    pub page_size: usize,
    /// Put an empty page before each page, and make a folder's delete or rename ask to be continued.
    pub empty_pages: bool,
    /// Answer `getDefinition` with 202 and an operation to poll.
    pub poll_definitions: bool,
    /// Refuse HEAD of an item or its first-level folders, as some tenants do.
    pub refuse_managed_head: bool,
    /// Refuse paths by names, as some tenants do.
    pub refuse_names: bool,
    /// Whether `beginFrom` has an effect. What OneLake does is unconfirmed.
    pub honour_begin_from: bool,
    /// Whether the MD5 given with a flush is kept, as on ADLS. What OneLake does is unconfirmed.
    pub keep_md5: bool,
    /// Whether a recursive listing goes into shortcuts. What OneLake does is unconfirmed.
    pub list_into_shortcuts: bool,
    /// Rows to add to each item's list of shortcuts, for the kinds that no symlink can stand for.
    pub more_shortcuts: Vec<serde_json::Value>,
    /// The command that runs the code of Livy sessions and jobs; see `interpreter.rs`. Without it they are refused.
    pub interpreter: Vec<String>,
    /// How often a new Livy session is seen as starting.
    pub session_start_looks: u32,
    /// Makes new Livy sessions fail to start, for this reason.
    pub session_failure: Option<String>,
    /// The state of a statement whose code failed. Fabric's specification also has `Error`.
    pub failed_statement_state: String,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            token: "emulator-token".into(),
            client_secret: "emulator-secret".into(),
            token_lifetime_s: 3600,
            mode: Mode::Normal,
            link: Link::default(),
            faults: Faults::default(),
            page_size: FULL_PAGE,
            empty_pages: false,
            poll_definitions: true,
            refuse_managed_head: true,
            refuse_names: false,
            honour_begin_from: true,
            keep_md5: true,
            list_into_shortcuts: false,
            more_shortcuts: Vec::new(),
            interpreter: Vec::new(),
            session_start_looks: 1,
            session_failure: None,
            failed_statement_state: "available".into(),
        }
    }
}

/// How every request fares.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    Normal,
    /// 401 for every token, and Entra issues none.
    RefuseSignIn,
    /// 403: signed in, but without permission.
    Forbidden,
    /// 503.
    Outage,
    /// Connections are reset.
    Unreachable,
}

/// The network between client and service. Zero means no delay or no limit.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Link {
    /// Added to each request.
    pub latency_ms: u64,
    /// Added to a connection's first request.
    pub connect_ms: u64,
    pub connection_bytes_per_s: u64,
    /// Shared by all connections, in each direction.
    pub total_bytes_per_s: u64,
}

/// Which requests fail, and how.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Faults {
    /// The share of matching requests that fail, from 0 to 1.
    pub rate: f64,
    pub seed: u64,
    /// Drawn from evenly. Empty means [`Fault::TRANSIENT`].
    pub kinds: Vec<Fault>,
    /// Empty matches every operation.
    pub operations: Vec<Operation>,
    /// Matches requests whose path, or whose rename's source, holds this text.
    pub path_contains: String,
    /// Let this many matching requests pass first.
    pub skip: u64,
    /// Stop after this many faults.
    pub limit: Option<u64>,
    /// The `Retry-After` of a 429.
    pub retry_after_s: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    /// 429.
    Throttle,
    /// 500.
    ServerError,
    /// 503.
    Busy,
    /// The connection is reset before the request takes effect.
    Reset,
    /// The request takes effect, and the reply ends half way through its body.
    CutBody,
    /// The request takes effect, and the connection is reset in place of the reply.
    LostReply,
    /// 403.
    Forbidden,
    /// The request waits until the emulator is next configured, then goes on.
    Stall,
}

impl Fault {
    /// The faults that a client is expected to ride out.
    pub const TRANSIENT: [Self; 6] =
        [Self::Throttle, Self::ServerError, Self::Busy, Self::Reset, Self::CutBody, Self::LostReply];
}

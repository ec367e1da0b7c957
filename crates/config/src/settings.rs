//! The settings as the rest of the program sees them: plain values, defaults applied, paths absolute.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use chrono::{DateTime, Utc};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use crate::Endpoints;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// The folder of the config file, else the working directory.
    pub project_dir: PathBuf,
    pub workspace: Workspace,
    pub lakehouses: Lakehouses,
    pub notebooks: Notebooks,
    pub files: Files,
    pub cache: Cache,
    pub spark: Spark,
    pub runtime: Runtime,
    pub server: Server,
    pub endpoints: Endpoints,
}

/// At most one of `name` and `id` is set. With `path`, that folder serves in place of OneLake, under that name or id.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Workspace {
    pub name: Option<String>,
    pub id: Option<String>,
    pub path: Option<PathBuf>,
    pub tenant: Option<String>,
    pub managed_identity: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct Lakehouses {
    pub default: Option<String>,
    pub exclude: Vec<String>,
    /// `lakehouse`, `lakehouse.table`, `lakehouse.schema.table` or `all`.
    pub preload: Vec<String>,
    pub preload_workers: usize,
}

impl Default for Lakehouses {
    fn default() -> Self {
        // A pin is one listing, so the work is all latency; 32 at once stays well under OneLake's throttling.
        Self { default: None, exclude: Vec::new(), preload: Vec::new(), preload_workers: 32 }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Notebooks {
    pub root: Option<PathBuf>,
    /// The value set that variable libraries use, in place of the active one.
    pub value_set: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Files {
    pub mode: FilesMode,
    pub sync: Vec<String>,
    pub mirror_root: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum FilesMode {
    #[default]
    Lazy,
    Mirror,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct Cache {
    pub max_size: u64,
    pub listing_ttl: Duration,
}

impl Default for Cache {
    fn default() -> Self {
        // 20 GiB holds a working set of tables on a laptop's disk. 30 s is a quarter of what Fabric's own mount trusts.
        Self { max_size: 20 << 30, listing_ttl: Duration::from_secs(30) }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct Spark {
    pub master: String,
    /// Where a cluster's workers reach this machine. Port 0 is any free one.
    pub driver_address: Option<std::net::SocketAddr>,
    /// A JVM size such as `8g`. `None` leaves it to the kernel, which caps its default by the machine's memory.
    pub driver_memory: Option<String>,
    pub jars: Vec<PathBuf>,
    pub packages: Vec<String>,
    pub extra_configs: BTreeMap<String, String>,
    pub env: BTreeMap<String, String>,
}

impl Default for Spark {
    fn default() -> Self {
        Self {
            master: "local[*]".to_owned(),
            driver_address: None,
            driver_memory: None,
            jars: Vec::new(),
            packages: Vec::new(),
            extra_configs: BTreeMap::new(),
            env: BTreeMap::new(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct Runtime {
    /// `None` means whichever profile is installed.
    pub profile: Option<String>,
    pub default_sql_limit: usize,
    pub query_timeout: Option<Duration>,
    pub write_mode: WriteMode,
    pub persist_shadow: bool,
    pub state_root: PathBuf,
    pub sandbox: Option<String>,
    pub offline: bool,
    pub as_of: Option<DateTime<Utc>>,
    /// Audiences for which `getToken` may hand out a real token outside writethrough.
    pub allow_tokens: Vec<String>,
    pub warm_on_start: bool,
    pub java_home: Option<PathBuf>,
    pub hadoop_home: Option<PathBuf>,
}

impl Default for Runtime {
    fn default() -> Self {
        Self {
            profile: None,
            // About two screens, and a few thousand tokens of a model's context.
            default_sql_limit: 100,
            query_timeout: None,
            write_mode: WriteMode::default(),
            persist_shadow: false,
            state_root: std::env::home_dir().unwrap_or_default().join(".local-spark"),
            sandbox: None,
            offline: false,
            as_of: None,
            allow_tokens: Vec::new(),
            warm_on_start: false,
            java_home: None,
            hadoop_home: None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum WriteMode {
    /// Writes stay on this machine.
    #[default]
    Sandbox,
    /// Writes to a lakehouse are refused.
    Readonly,
    /// Writes go to OneLake.
    Writethrough,
}

impl fmt::Display for WriteMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Sandbox => "sandbox",
            Self::Readonly => "readonly",
            Self::Writethrough => "writethrough",
        })
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Server {
    pub tools: ToolSet,
}

/// Which MCP tools the server offers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum ToolSet {
    #[default]
    All,
    Explore,
    Monitor,
}

//! The requests and replies of the local API. `docs/local-api.md` describes them.

use std::net::SocketAddr;
use std::path::PathBuf;

use chrono::{DateTime, Utc};
use lsm_config::WriteMode;
use lsm_mirror::report::{Direction, Lakehouse, Only, Traffic, Workspace};
use serde::{Deserialize, Serialize};

/// The variable that tells a kernel where its daemon's [`Contact`] is.
pub const DAEMON_FILE_VARIABLE: &str = "LOCAL_SPARK_DAEMON_FILE";
/// The most bytes that one `read` or `write` carries.
pub const MAX_TRANSFER: usize = 16 << 20;

/// The content of `daemon.json`. It has no `Debug`, so that the secret cannot slip into a log.
#[derive(Clone, Serialize, Deserialize)]
pub struct Contact {
    pub address: SocketAddr,
    pub secret: String,
    pub pid: u32,
}

/// How a cluster's executors reach the daemon. It has no `Debug` either.
#[derive(Clone, Serialize, Deserialize)]
pub struct ClusterContact {
    pub address: SocketAddr,
    pub secret: String,
    /// DER, in Base64.
    pub certificate: String,
}

/// One end of a copy.
#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
pub enum End {
    Lake(String),
    Disk { disk: PathBuf },
}

/// Each request's comment names its result; types without a path are in [`lsm_mirror::report`].
#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "method", content = "params", rename_all = "snake_case")]
pub enum Request {
    Hello {
        secret: String,
        /// Reading a table's log on this connection does not pin it.
        #[serde(default)]
        peek: bool,
    },
    /// [`Entry`]
    Stat {
        path: String,
    },
    /// `Vec<`[`Entry`]`>`
    List {
        path: String,
        from: Option<String>,
    },
    /// [`Opened`]
    Open {
        path: String,
    },
    Read {
        handle: u64,
        offset: u64,
        length: usize,
    },
    /// [`Opened`]
    Create {
        path: String,
        mode: CreateMode,
    },
    Write {
        handle: u64,
    },
    Close {
        handle: u64,
    },
    Abort {
        handle: u64,
    },
    Mkdirs {
        path: String,
    },
    Rename {
        from: String,
        to: String,
        #[serde(default)]
        overwrite: bool,
    },
    Copy {
        from: End,
        to: End,
        #[serde(default)]
        fast: bool,
        #[serde(default)]
        overwrite: bool,
    },
    Delete {
        path: String,
        #[serde(default)]
        recursive: bool,
    },
    /// [`Resolved`]
    Resolve {
        path: String,
    },
    /// `PathBuf`
    LayOut {
        path: String,
        #[serde(default)]
        recursive: bool,
        content: Option<bool>,
        #[serde(default)]
        write: bool,
    },

    /// [`Info`]
    Info {},
    /// `Vec<Workspace>`
    Workspaces {},
    /// `Vec<Item>`
    Items {
        workspace: Option<String>,
    },
    /// `Vec<Lakehouse>`
    Lakehouses {
        workspace: Option<String>,
    },
    /// `Lakehouse`
    Lakehouse {
        name: String,
        workspace: Option<String>,
    },
    /// `Option<Lakehouse>`. With no `lakehouse`, the configured default comes back.
    SetDefault {
        lakehouse: Option<String>,
        workspace: Option<String>,
    },
    /// `Lakehouse`. Makes a lakehouse of any workspace answer to a bare `name`.
    Attach {
        name: String,
        lakehouse: String,
        workspace: String,
    },
    Detach {
        name: String,
    },
    /// `Tables`
    Tables {
        lakehouse: String,
        workspace: Option<String>,
    },
    /// `Option<Table>`
    FindTable {
        lakehouse: String,
        workspace: Option<String>,
        schema: Option<String>,
        name: String,
    },
    /// `Option<Namespace>`: what the parts before a table's name mean, with `lakehouse` as the default lakehouse.
    Namespace {
        parts: Vec<String>,
        lakehouse: Option<String>,
        workspace: Option<String>,
    },
    /// `Located`. With `dropped`, it may be a table that the sandbox has dropped.
    Locate {
        table: String,
        #[serde(default)]
        dropped: bool,
    },
    /// `Definition`
    Definition {
        item: String,
        kind: String,
        workspace: Option<String>,
    },
    /// `BTreeMap<String, String>`
    EnvironmentConfs {
        item: String,
        workspace: Option<String>,
    },
    /// `String`
    Token {
        audience: String,
    },
    /// `String`
    Secret {
        vault: String,
        name: String,
    },

    /// `Option<Shadow>`
    Pin {
        table: String,
    },
    /// `Vec<Shadow>`
    Shadows {
        #[serde(default)]
        check_upstream: bool,
    },
    /// `Vec<Shadow>`
    Discard {
        only: Option<Only>,
        table: Option<String>,
    },
    /// `Rewound`
    Rewind {
        table: String,
        local_commits: u64,
    },
    /// `Ended`. `as_of` replaces the time that tables are pinned at; `None` is the present.
    EndShadows {
        #[serde(default)]
        clean: bool,
        as_of: Option<DateTime<Utc>>,
    },
    /// `Vec<Edit>`
    Edits {},
    /// `Published`. Sends the changes of the sandbox in `sandbox_dir`, all of them if no target is named.
    Publish {
        sandbox_dir: PathBuf,
        targets: Vec<String>,
        dry_run: bool,
    },
    /// `Vec<String>`
    Notices {},
    Flush {},
    Refresh {
        path: Option<String>,
    },

    /// `Synced`
    Sync {
        direction: Direction,
        lakehouse: Option<String>,
        #[serde(default)]
        paths: Vec<String>,
    },
    /// `Progress`
    Progress {},
    /// `Status`
    Status {},
    /// `Cleared`
    Clear {
        lakehouse: Option<String>,
        #[serde(default)]
        paths: Vec<String>,
        #[serde(default)]
        edits: bool,
    },
    /// What the order says. A session that it opens is closed when this connection ends.
    Fabric(lsm_mirror::compute::Order),
    /// [`ClusterContact`]. The daemon listens on `spark.driver_address` until this connection ends.
    ServeCluster {},
    /// Waits for uploads, unmounts and exits.
    Shutdown {},
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CreateMode {
    New,
    Overwrite,
    Append,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EntryKind {
    File,
    Directory,
    Symlink,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub name: String,
    pub kind: EntryKind,
    pub size: u64,
    pub modified_ms: i64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Opened {
    pub handle: u64,
    pub size: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Resolved {
    pub url: String,
    pub mount_path: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PresenterKind {
    Fuse,
    Projfs,
    Directory,
    None,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Info {
    pub pid: u32,
    pub write_mode: WriteMode,
    pub sandbox: String,
    /// The sandbox that was asked for, if that was in use and this one was taken in its place.
    pub sibling_of: Option<String>,
    pub sandbox_dir: PathBuf,
    pub workspace: Workspace,
    /// No workspace is configured.
    pub local_only: bool,
    pub default_lakehouse: Option<Lakehouse>,
    pub mountpoint: Option<PathBuf>,
    pub presenter: PresenterKind,
    /// Why FUSE is not in use although it was wanted, and the way to get it.
    pub mount_problem: Option<String>,
    pub keeps_shadows: bool,
    pub offline: bool,
    pub as_of: Option<DateTime<Utc>>,
    pub shadow_epoch: u64,
    #[serde(flatten)]
    pub traffic: Traffic,
}

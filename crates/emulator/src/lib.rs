//! A loopback OneLake (DFS and Blob), Fabric REST, Key Vault and Entra over a folder, for tests and benchmarks.
//!
//! The folder is the whole state, so a test changes "OneLake" by changing files:
//!
//! | Under the root | Is served as |
//! |---|---|
//! | `<workspace>/<name>.<Type>/` | An item; a lakehouse has `Files` and `Tables` |
//! | `…/<name>.Lakehouse/Tables/dbo/` | The mark of a lakehouse with schemas |
//! | A symlink in a lakehouse | A shortcut: to OneLake, to `.s3/<bucket>/…` (read-only), or else to ADLS |
//! | `…/<name>.VariableLibrary/.active-value-set` | The name of the active value set |
//! | `.vault/<vault>/<secret>` | `<onelake>/.vault/<vault>/secrets/<secret>` |
//! | `.account/<host>/<container>/` | Another ADLS account, at `<onelake>/.account/<host>/<container>/` |

mod blob;
mod catalog;
mod dfs;
mod fabric;
mod faults;
mod interpreter;
mod jobs;
mod link;
mod listing;
mod livy;
mod location;
mod options;
mod read;
mod record;
mod reply;
mod request;
mod server;
mod shortcuts;
mod sign_in;
mod storage;
mod vault;
mod world;

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;
use tokio::runtime::Runtime;

pub use catalog::{item_id, workspace_id};
pub use options::{Fault, Faults, Link, Mode, Options};
pub use record::{Change, Stats};
pub use request::Operation;
use request::Service;
use world::World;

/// Base URLs on 127.0.0.1, without a trailing slash.
#[derive(Clone, Debug, Serialize)]
pub struct Endpoints {
    /// The DFS API.
    pub onelake: String,
    /// The Blob API, ending in the account name.
    pub blob: String,
    /// Fabric REST, ending in `/v1`.
    pub fabric: String,
    /// Entra, which answers `POST /<tenant>/oauth2/v2.0/token`.
    pub authority: String,
}

/// A running emulator, which stops when dropped. It has its own runtime, so it suits blocking and async tests alike.
pub struct Emulator {
    world: Arc<World>,
    endpoints: Endpoints,
    runtime: Option<Runtime>,
}

impl Emulator {
    pub fn start(root: impl AsRef<Path>, options: Options) -> io::Result<Self> {
        let world = Arc::new(World::new(root.as_ref().canonicalize()?, options));
        // Two workers fill the benchmark's link, and leave the other cores to what is measured.
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
        let listen = |service, base: &str| -> io::Result<String> {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
            listener.set_nonblocking(true)?;
            let url = format!("http://{}{base}", listener.local_addr()?);
            let _context = runtime.enter();
            runtime.spawn(server::accept(world.clone(), service, tokio::net::TcpListener::from_std(listener)?));
            Ok(url)
        };
        let endpoints = Endpoints {
            onelake: listen(Service::Dfs, "")?,
            blob: listen(Service::Blob, "/onelake")?,
            fabric: listen(Service::Fabric, "/v1")?,
            authority: listen(Service::Entra, "")?,
        };
        Ok(Self { world, endpoints, runtime: Some(runtime) })
    }

    pub fn endpoints(&self) -> &Endpoints {
        &self.endpoints
    }

    /// The bearer token that every service accepts.
    pub fn token(&self) -> String {
        self.world.options().token.clone()
    }

    pub fn options(&self) -> Options {
        Options::clone(&self.world.options())
    }

    /// Changes the options for later requests, restarts the fault sequence and releases stalled requests.
    pub fn configure(&self, change: impl FnOnce(&mut Options)) {
        let mut options = self.options();
        change(&mut options);
        self.world.configure(options);
    }

    pub fn stats(&self) -> Stats {
        self.world.record.stats()
    }

    /// Every request that asked for a change, in order of arrival, whether or not it succeeded.
    pub fn changes(&self) -> Vec<Change> {
        self.world.record.changes()
    }

    /// Clears the counters and the log of changes.
    pub fn reset(&self) {
        self.world.record.reset();
    }
}

impl Drop for Emulator {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            // A plain drop waits, which panics inside an async test.
            runtime.shutdown_background();
        }
    }
}

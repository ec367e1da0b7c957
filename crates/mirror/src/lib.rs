//! OneLake through a disk cache and a copy-on-write overlay.
//!
//! A read goes down one way: [`Mirror::look`] finds a [`Node`] in the overlay or else in the store's listings, and
//! [`Mirror::read`] takes its bytes from a blob or else from the cache. A change goes to the overlay or, with a
//! permit from the write policy, to the store. Every call blocks.

mod azure;
mod cache;
mod catalog;
mod change;
pub mod compute;
mod delta_commit;
mod delta_log;
mod error;
mod file;
mod guess;
pub mod http;
mod listings;
mod mirror;
mod node;
mod overlay;
mod path;
mod payload;
mod policy;
mod positioned;
mod publish;
pub mod report;
pub mod sandbox;
mod shadows;
mod store;
mod sync;
mod table_names;
mod tables;
mod tasks;
mod view;
pub mod windows_names;

pub use azure::{Credential, DFS_API_VERSION, FABRIC_API};
pub use catalog::{Branch, Location};
pub use change::{Copying, Draft, IfExists, OpenForWriting, Place, Removal, Tag};
pub use error::{Error, ErrorKind, Optional, Result};
pub use file::{FileRef, Renamed};
pub use mirror::{Mirror, Purpose};
pub use node::{Attributes, Node, Seen, Update};
pub use overlay::sync_dir;
pub use path::{DELTA_LOG, LakePath, ONELAKE_HOST};
pub use tasks::{MAX_REQUESTS, parallel_map, try_map};

//! Settings from the file, the environment and flags, each with its origin.
//!
//! A flag beats a variable, which beats the file. Every setting is declared once, in `keys`.

mod args;
mod endpoints;
mod file;
mod keys;
mod load;
mod origin;
mod settings;
mod value;

pub use args::ConfigArgs;
pub use endpoints::{Endpoints, HostTokens, Secret, is_loopback, is_microsoft_host};
pub use keys::{KEYS, Key};
pub use load::{Environment, FILE_NAME, Loaded};
pub use origin::{ConfigError, Origin, Sources};
pub use settings::{
    Cache, Files, FilesMode, Lakehouses, Notebooks, Runtime, Server, Settings, Spark, ToolSet, Workspace, WriteMode,
};
pub use value::{guid, parse_time};

//! The flags that every command shares.

use std::path::PathBuf;

use crate::file::Entry;
use crate::value::{Raw, guid};
use crate::{ConfigError, Environment, Loaded, Origin, load};

#[derive(Clone, Debug, Default, clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Settings")]
pub struct ConfigArgs {
    /// Use this config file, not the nearest local-spark.toml
    #[arg(long, global = true, value_name = "PATH", conflicts_with = "no_config")]
    pub config: Option<PathBuf>,
    /// Read no config file
    #[arg(long, global = true)]
    pub no_config: bool,
    /// The Fabric workspace, by name or GUID
    #[arg(long, global = true, value_name = "NAME")]
    pub workspace: Option<String>,
    /// A folder of NAME.Lakehouse folders, in place of OneLake
    #[arg(long, global = true, value_name = "DIR")]
    pub workspace_path: Option<String>,
    /// The lakehouse of unqualified names, relative paths and /lakehouse/default
    #[arg(long, global = true, value_name = "NAME")]
    pub default_lakehouse: Option<String>,
    /// sandbox (writes stay here), readonly, or writethrough (writes go to OneLake)
    #[arg(long, global = true, value_name = "MODE")]
    pub write_mode: Option<String>,
    /// The sandbox that holds local changes
    #[arg(long, global = true, value_name = "NAME")]
    pub sandbox: Option<String>,
    /// Where the cache and the sandboxes live
    #[arg(long, global = true, value_name = "DIR")]
    pub state_root: Option<String>,
    /// Serve only what is cached
    #[arg(long, global = true)]
    pub offline: bool,
    /// Pin every table as it was at this time, such as 2026-05-13T02:00:00Z
    #[arg(long, global = true, value_name = "TIME")]
    pub as_of: Option<String>,
    /// Any other setting, such as cache.max_size=50GiB; may be repeated
    #[arg(long, global = true, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
}

impl ConfigArgs {
    /// Reads the file, this process's environment and these flags.
    pub fn load(&self) -> Result<Loaded, ConfigError> {
        self.load_in(&Environment::current()?)
    }

    pub fn load_in(&self, environment: &Environment) -> Result<Loaded, ConfigError> {
        load::load(self, environment)
    }

    pub(crate) fn entries(&self) -> Result<Vec<Entry>, ConfigError> {
        let entry = |flag, name: &str, text: &str| Entry {
            name: name.to_owned(),
            raw: Raw::Text(text.to_owned()),
            origin: Origin::Flag(flag),
        };
        let workspace =
            if self.workspace.as_deref().and_then(guid).is_some() { "workspace.id" } else { "workspace.name" };
        let named = [
            ("--workspace", workspace, self.workspace.as_deref()),
            ("--workspace-path", "workspace.path", self.workspace_path.as_deref()),
            ("--default-lakehouse", "lakehouses.default", self.default_lakehouse.as_deref()),
            ("--write-mode", "runtime.write_mode", self.write_mode.as_deref()),
            ("--sandbox", "runtime.sandbox", self.sandbox.as_deref()),
            ("--state-root", "runtime.state_root", self.state_root.as_deref()),
            ("--offline", "runtime.offline", self.offline.then_some("true")),
            ("--as-of", "runtime.as_of", self.as_of.as_deref()),
        ];
        let named = named.into_iter().filter_map(|(flag, name, text)| Some(Ok(entry(flag, name, text?))));
        let others = self.set.iter().map(|pair| match pair.split_once('=') {
            Some((name, text)) => Ok(entry("--set", name, text)),
            None => Err(ConfigError::Syntax {
                origin: Origin::Flag("--set"),
                problem: format!("expected KEY=VALUE, such as cache.max_size=50GiB, not {pair:?}"),
            }),
        });
        named.chain(others).collect()
    }
}

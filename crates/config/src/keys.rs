//! Every setting: its key in the file, its variable, and how its value is read.

use crate::Settings;
use crate::value::{Converted, Value};

pub struct Key {
    /// `section.name`, as in the file.
    pub name: &'static str,
    /// What follows `LOCAL_SPARK_`. Tables have no variable.
    pub variable: Option<&'static str>,
    /// Whether an empty variable is a value (false, or an empty list) rather than "not set".
    pub(crate) takes_empty: bool,
    pub(crate) set: fn(&mut Settings, &Value) -> Converted<()>,
}

pub(crate) const VARIABLE_PREFIX: &str = "LOCAL_SPARK_";

/// Settings that are still accepted, so that an existing set-up keeps working, with why they do nothing.
pub(crate) const NEEDLESS: [(&str, &str); 3] = [
    ("runtime.token_jar_path", "Spark needs no token jar"),
    ("LOCAL_SPARK_TOKEN_JAR_PATH", "Spark needs no token jar"),
    ("LOCAL_SPARK_DV_STRATEGY", "tables with deletion vectors are shadowed like any other"),
];

macro_rules! key {
    (@ $section:ident.$field:ident, $variable:expr, $takes_empty:expr, $convert:expr) => {
        Key {
            name: concat!(stringify!($section), ".", stringify!($field)),
            variable: $variable,
            takes_empty: $takes_empty,
            set: |settings, value| {
                settings.$section.$field = $convert(value)?;
                Ok(())
            },
        }
    };
    ($section:ident.$field:ident, map) => { key!(@ $section.$field, None, false, Value::map) };
    ($section:ident.$field:ident, $variable:literal, optional $convert:ident) => {
        key!(@ $section.$field, Some($variable), false, |value| Value::optional(value, Value::$convert))
    };
    ($section:ident.$field:ident, $variable:literal, $convert:ident or empty) => {
        key!(@ $section.$field, Some($variable), true, Value::$convert)
    };
    ($section:ident.$field:ident, $variable:literal, $convert:ident) => {
        key!(@ $section.$field, Some($variable), false, |value| {
            Value::optional(value, Value::$convert)?.ok_or("it is empty; give a value or remove the key".to_owned())
        })
    };
}

pub static KEYS: &[Key] = &[
    key!(workspace.name, "WORKSPACE_NAME", optional text),
    key!(workspace.id, "WORKSPACE_ID", optional guid),
    key!(workspace.path, "WORKSPACE_PATH", optional path),
    key!(workspace.tenant, "TENANT", optional text),
    key!(workspace.managed_identity, "MANAGED_IDENTITY", boolean or empty),
    key!(lakehouses.default, "DEFAULT_LAKEHOUSE", optional text),
    key!(lakehouses.exclude, "LAKEHOUSE_EXCLUDE", list or empty),
    key!(lakehouses.preload, "PRELOAD", list or empty),
    key!(lakehouses.preload_workers, "PRELOAD_WORKERS", count),
    key!(notebooks.root, "NOTEBOOKS_ROOT", optional path),
    key!(notebooks.value_set, "VALUE_SET", optional text),
    key!(files.mode, "FILES_MODE", choice),
    key!(files.sync, "FILES_SYNC", list or empty),
    key!(files.mirror_root, "MIRROR_ROOT", optional path),
    key!(cache.max_size, "CACHE_MAX_SIZE", size),
    key!(cache.listing_ttl, "LISTING_TTL", seconds),
    key!(spark.master, "MASTER", text),
    key!(spark.driver_address, "DRIVER_ADDRESS", optional address),
    key!(spark.driver_memory, "DRIVER_MEMORY", optional heap),
    key!(spark.jars, "JARS", paths or empty),
    key!(spark.packages, "PACKAGES", list or empty),
    key!(spark.extra_configs, map),
    key!(spark.env, map),
    key!(runtime.profile, "PROFILE", optional text),
    key!(runtime.default_sql_limit, "SQL_LIMIT", count),
    key!(runtime.query_timeout, "QUERY_TIMEOUT", optional seconds),
    key!(runtime.write_mode, "WRITE_MODE", choice),
    key!(runtime.persist_shadow, "PERSIST_SHADOW", boolean or empty),
    key!(runtime.state_root, "STATE_ROOT", path),
    key!(runtime.sandbox, "SANDBOX", optional folder_name),
    key!(runtime.offline, "OFFLINE", boolean or empty),
    key!(runtime.as_of, "AS_OF", optional time),
    key!(runtime.allow_tokens, "ALLOW_TOKENS", list or empty),
    key!(runtime.warm_on_start, "WARM_ON_START", boolean or empty),
    key!(runtime.java_home, "JAVA_HOME", optional path),
    key!(runtime.hadoop_home, "HADOOP_HOME", optional path),
    key!(server.tools, "TOOLS", choice),
];

/// Keys match in any letter case, and with `-` for `_`.
pub(crate) fn normalize(name: &str) -> String {
    name.trim().to_lowercase().replace('-', "_")
}

pub(crate) fn find(name: &str) -> Option<&'static Key> {
    let name = normalize(name);
    KEYS.iter().find(|key| key.name == name)
}

/// `; did you mean …?` for a key that is misspelt or in the wrong section, else nothing.
pub(crate) fn suggest(name: &str) -> String {
    let name = normalize(name);
    let field = |name: &str| name.rsplit('.').next().map(str::to_owned);
    let names = || KEYS.iter().map(|key| key.name);
    let misplaced = || names().find(|known| field(known) == field(&name));
    nearest(&name, names()).or_else(misplaced).map(|known| format!("; did you mean {known}?")).unwrap_or_default()
}

pub(crate) fn nearest<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    // Two slips of the finger; with more, suggestions start to be unrelated.
    const FURTHEST: usize = 2;
    let close = known.filter(|known| known.len().abs_diff(name.len()) <= FURTHEST);
    let (distance, best) = close.map(|known| (strsim::damerau_levenshtein(name, known), known)).min()?;
    (distance <= FURTHEST).then_some(best)
}

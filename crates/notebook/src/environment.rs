//! The Spark confs of an environment in a Git export.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;

use crate::{Error, Result, locate, text};

const SETTINGS: &str = "Setting/Sparkcompute.yml";

/// The rest gives a cluster's size.
#[derive(Deserialize)]
struct SparkCompute {
    spark_conf: Option<BTreeMap<String, Option<String>>>,
}

/// The confs of the environment below `root` that has this `logicalId`, if there is one.
pub fn confs(id: &str, root: &Path) -> Result<Option<BTreeMap<String, String>>> {
    let Some(item) = locate::environment_with_id(id, root)? else { return Ok(None) };
    let file = item.path.join(SETTINGS);
    if !file.exists() {
        return Ok(Some(BTreeMap::new()));
    }
    let settings: Option<SparkCompute> = serde_saphyr::from_str(&text::read(&file)?).map_err(|error| {
        // The library's own message quotes the file, which may hold a key.
        let line = error.location().map(|at| format!(" at line {}", at.line())).unwrap_or_default();
        let advice = "it needs lines of `name: value`, indented with plain spaces";
        Error::Invalid(format!("{} is not valid{line}: {advice}", file.display()))
    })?;
    let confs = settings.and_then(|settings| settings.spark_conf).unwrap_or_default();
    Ok(Some(confs.into_iter().map(|(name, value)| (name, value.unwrap_or_default())).collect()))
}

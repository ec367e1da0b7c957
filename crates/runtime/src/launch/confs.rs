//! Spark's confs: the profile's, those that suit one machine or a cluster, the user's, and the lakehouse's.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::Request;
use crate::profile::Profile;
use crate::{Error, Result, machine};

/// Fixed, since without them Spark has no lakehouse.
const LAKEHOUSE_CONFS: &[(&str, &str)] = &[
    ("spark.delta.logStore.abfs.impl", "localspark.MirrorLogStore"),
    ("spark.delta.logStore.abfss.impl", "localspark.MirrorLogStore"),
    ("spark.hadoop.fs.AbstractFileSystem.abfs.impl", "localspark.MirrorFs"),
    ("spark.hadoop.fs.AbstractFileSystem.abfss.impl", "localspark.MirrorFs"),
    ("spark.hadoop.fs.abfs.impl", "localspark.MirrorFileSystem"),
    ("spark.hadoop.fs.abfss.impl", "localspark.MirrorFileSystem"),
    ("spark.hadoop.fs.lakehouse.impl", "localspark.DefaultFileSystem"),
    ("spark.sql.catalogImplementation", "in-memory"),
];

const LOCAL_CONFS: &[(&str, &str)] = &[
    // Fabric's own table properties, such as delta.parquet.vorder.enabled.
    ("spark.databricks.delta.allowArbitraryProperties.enabled", "true"),
    // Notebooks read these as well as set them. Nothing here heeds them.
    ("spark.microsoft.delta.optimizeWrite.enabled", "false"),
    ("spark.native.enabled", "false"),
    ("spark.sql.parquet.vorder.default", "false"),
    ("spark.sql.parquet.vorder.enabled", "false"),
    // Isolation is for Spark Connect's users, and makes each session compile its generated code anew.
    ("spark.sql.artifact.isolation.enabled", "false"),
    // Spark keeps 100 generated classes, which a few queries and one kind of MERGE already fill.
    ("spark.sql.codegen.cache.maxEntries", "1000"),
    ("spark.ui.enabled", "false"),
    ("spark.ui.showConsoleProgress", "false"),
];

/// Hadoop's own classes for local files need `winutils.exe` and `hadoop.dll` on Windows.
const PLATFORM_CONFS: &[(&str, &str)] = if cfg!(windows) {
    &[
        ("spark.hadoop.fs.AbstractFileSystem.file.impl", "localspark.PlainLocalFileSystem$Context"),
        ("spark.hadoop.fs.file.impl", "localspark.PlainLocalFileSystem"),
    ]
} else {
    &[]
};

/// The profile's Spark on a local folder: none of the user's settings, and no lakehouse.
pub fn for_training(profile: &Profile) -> BTreeMap<String, String> {
    let mut confs = profile.confs();
    confs.extend(LOCAL_CONFS.iter().chain(PLATFORM_CONFS).map(owned).chain(one_machine_confs(1)));
    confs.insert("spark.master".into(), "local[1]".into());
    confs
}

impl Request {
    /// What a cluster's executors need: the way back to this machine, and the jars that Spark does not come with.
    pub(super) fn cluster_confs(&self, jars: &[PathBuf]) -> Result<BTreeMap<String, String>> {
        if self.master.starts_with("local") {
            return Ok(BTreeMap::new());
        }
        let address = self.driver_address.ok_or_else(|| {
            Error::Setting(format!(
                "spark.master is {}, so set spark.driver_address (LOCAL_SPARK_DRIVER_ADDRESS) to the address at which \
                 its workers reach this machine",
                self.master
            ))
        })?;
        // Whoever Spark takes for an executor can read the lakehouse. YARN and Kubernetes make the secret themselves.
        let makes_secret = self.master == "yarn" || self.master.starts_with("k8s:");
        if !makes_secret && !self.extra_configs.contains_key("spark.authenticate") {
            return Err(Error::Setting(format!(
                "anyone who reaches {} could pose as an executor and read your lakehouses: in [spark.extra_configs], \
                 set \"spark.authenticate\" = true and \"spark.authenticate.secret\" to the cluster's secret, or \
                 \"spark.authenticate\" = false if you trust the whole network",
                address.ip()
            )));
        }
        let host = address.ip().to_string();
        let defaults = [
            ("spark.authenticate", "true"),
            ("spark.driver.bindAddress", host.as_str()),
            ("spark.driver.host", &host),
            ("spark.executor.defaultJavaOptions", "-Dfile.encoding=UTF-8 -Duser.timezone=UTC"),
        ];
        let mut confs: BTreeMap<_, _> = defaults.iter().map(owned).collect();
        confs.retain(|key, _| !self.extra_configs.contains_key(key));
        let plugins = [vec!["localspark.ClusterPlugin".to_owned()], self.listed("spark.plugins")].concat();
        let jars: Vec<_> = jars.iter().map(|jar| jar.display().to_string()).collect();
        confs.extend([("spark.plugins".into(), plugins.join(",")), ("spark.jars".into(), jars.join(","))]);
        Ok(confs)
    }

    pub(super) fn confs(&self, profile: &Profile, heap: String) -> BTreeMap<String, String> {
        let mut confs = profile.confs();
        confs.extend(LOCAL_CONFS.iter().chain(PLATFORM_CONFS).map(owned));
        confs.insert("spark.master".into(), self.master.clone());
        confs.insert("spark.sql.warehouse.dir".into(), file_uri(&self.scratch.join("warehouse")));
        if self.master.starts_with("local") {
            confs.extend(one_machine_confs(machine::cores()));
        }

        let mut extensions = Vec::from_iter(confs.remove("spark.sql.extensions"));
        let added: Vec<_> =
            self.listed("spark.sql.extensions").into_iter().filter(|e| !extensions.contains(e)).collect();
        extensions.extend(added.into_iter().chain(["localspark.LakehouseExtension".to_owned()]));

        confs.extend(self.extra_configs.clone());
        // These jars are on the class path already, and Spark would copy each for its executor.
        confs.remove("spark.jars");
        confs.extend(LAKEHOUSE_CONFS.iter().map(owned));
        confs.insert("spark.sql.extensions".into(), extensions.join(","));
        confs.insert("spark.driver.memory".into(), heap);
        confs
    }
}

/// Spark's defaults split work into hundreds or thousands of tasks. These change how many run, and no result.
fn one_machine_confs(cores: usize) -> impl Iterator<Item = (String, String)> {
    /// Spark's own default, which a large machine need not exceed.
    const MOST_PARTITIONS: usize = 200;

    let counts = [
        // A few tasks to a core even out their lengths.
        ("spark.sql.shuffle.partitions", (4 * cores).min(MOST_PARTITIONS)),
        ("spark.databricks.delta.optimizeWrite.maxShufflePartitions", (8 * cores).min(MOST_PARTITIONS)),
        ("spark.sql.sources.parallelPartitionDiscovery.parallelism", 2 * cores),
        // Every query of a table runs a task for each, and even a large log is small data.
        ("spark.databricks.delta.snapshotPartitions", cores.div_ceil(4)),
    ];
    let loopback =
        ["spark.driver.bindAddress", "spark.driver.host"].map(|key| (key.to_owned(), "127.0.0.1".to_owned()));
    counts.into_iter().map(|(key, count)| (key.to_owned(), count.to_string())).chain(loopback)
}

/// As Hadoop takes it, which is not escaped.
fn file_uri(path: &Path) -> String {
    let path = path.display().to_string();
    if cfg!(windows) { format!("file:/{}", path.replace('\\', "/")) } else { format!("file:{path}") }
}

fn owned(&(key, value): &(&str, &str)) -> (String, String) {
    (key.to_owned(), value.to_owned())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::launch::tests::request;
    use crate::profile::PROFILES;

    #[test]
    fn the_users_confs_beat_the_profile_but_keep_the_lakehouse() {
        let request = request(json!({
            "spark.sql.ansi.enabled": "true",
            "spark.sql.extensions": "my.Extension, io.delta.sql.DeltaSparkSessionExtension",
            "spark.hadoop.fs.abfss.impl": "another.FileSystem",
        }));
        let confs = request.confs(&PROFILES[1], "1g".into());
        assert_eq!(confs["spark.sql.ansi.enabled"], "true");
        assert_eq!(confs["spark.hadoop.fs.abfss.impl"], "localspark.MirrorFileSystem");
        assert_eq!(
            confs["spark.sql.extensions"],
            "io.delta.sql.DeltaSparkSessionExtension,my.Extension,localspark.LakehouseExtension"
        );
    }

    #[test]
    fn a_cluster_is_open_to_strangers_only_by_choice() {
        let on = |master: &str, confs| {
            let driver_address = "10.9.0.1:0".parse().ok();
            Request { master: master.into(), driver_address, ..request(confs) }.cluster_confs(&[])
        };
        assert!(on("spark://a:7077", json!({})).unwrap_err().to_string().contains("spark.authenticate.secret"));
        assert_eq!(on("yarn", json!({})).unwrap()["spark.authenticate"], "true");
        let trusting = on("spark://a:7077", json!({"spark.authenticate": "false"})).unwrap();
        assert!(!trusting.contains_key("spark.authenticate"));
    }
}

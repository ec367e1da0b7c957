//! The Fabric runtimes that can be imitated, and which of them is installed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize, Serializer};

use crate::repository::Artifact;
use crate::{Error, Result};

type Confs = &'static [(&'static str, &'static str)];

/// One Fabric runtime. It is installed through the package's extra of the same name.
#[derive(Debug, Serialize)]
pub struct Profile {
    pub name: &'static str,
    pub pyspark: &'static str,
    pub delta_spark: &'static str,
    pub python: &'static str,
    /// Major versions, best first.
    pub java: &'static [u32],
    pub scala: &'static str,
    #[serde(rename = "confs", serialize_with = "with_common_confs")]
    own_confs: Confs,
    /// All that Delta needs beyond the jars that Spark ships.
    #[serde(skip)]
    pub(crate) delta_jars: &'static [Artifact],
    /// The newest Eclipse compiler that runs on the oldest Java above.
    #[serde(skip)]
    pub(crate) compiler: Artifact,
}

/// Fabric's settings in every runtime.
const COMMON_CONFS: Confs = &[
    ("spark.databricks.delta.vacuum.parallelDelete.enabled", "true"),
    ("spark.serializer", "org.apache.spark.serializer.KryoSerializer"),
    ("spark.sql.autoBroadcastJoinThreshold", "26214400"),
    ("spark.sql.catalog.spark_catalog", "org.apache.spark.sql.delta.catalog.DeltaCatalog"),
    ("spark.sql.cbo.enabled", "true"),
    ("spark.sql.cbo.joinReorder.enabled", "true"),
    ("spark.sql.execution.arrow.pyspark.enabled", "true"),
    ("spark.sql.execution.arrow.pyspark.fallback.enabled", "true"),
    ("spark.sql.extensions", "io.delta.sql.DeltaSparkSessionExtension"),
    ("spark.sql.legacy.createHiveTableByDefault", "false"),
    ("spark.sql.legacy.replaceDatabricksSparkAvro.enabled", "false"),
    ("spark.sql.optimizer.dynamicPartitionPruning.reuseBroadcastOnly", "false"),
    ("spark.sql.parquet.outputTimestampType", "TIMESTAMP_MICROS"),
    ("spark.sql.session.timeZone", "UTC"),
    ("spark.sql.sources.default", "delta"),
    ("spark.sql.statistics.fallBackToHdfs", "true"),
];

pub const PROFILES: &[Profile] = &[
    Profile {
        name: "fabric-1.3",
        pyspark: "3.5.5",
        delta_spark: "3.2.0",
        python: "3.11",
        java: &[17, 11, 8],
        scala: "2.12",
        own_confs: &[("spark.databricks.delta.optimizeWrite.enabled", "true")],
        delta_jars: &[
            Artifact {
                coordinates: "io.delta:delta-spark_2.12:3.2.0",
                sha256: "51d473537d1bc10c81f48b03d8e2a6b604e1b421a70835ec12e917a4245a31d5",
            },
            Artifact {
                coordinates: "io.delta:delta-storage:3.2.0",
                sha256: "58aab63eba7736fea9e03eafb0dde6704a34a70f570c1a69ab8e4012c25a95d4",
            },
        ],
        compiler: Artifact {
            coordinates: "org.eclipse.jdt:ecj:3.26.0",
            sha256: "ac0ba5876eaf7ebb47749a0d1be179c51f194b9dd0b875d1c09e1b530f5a2db5",
        },
    },
    Profile {
        name: "fabric-2.0",
        pyspark: "4.1.1",
        delta_spark: "4.2.0",
        // PySpark's workers crash on Windows from Python 3.12 on.
        python: if cfg!(windows) { "3.11" } else { "3.13" },
        java: &[21, 17],
        scala: "2.13",
        own_confs: &[
            ("spark.databricks.delta.properties.defaults.enableDeletionVectors", "true"),
            ("spark.sql.ansi.enabled", "false"),
            ("spark.sql.unionOutputPartitioning", "false"),
        ],
        delta_jars: &[
            Artifact {
                coordinates: "io.delta:delta-spark_4.1_2.13:4.2.0",
                sha256: "8480050a55c7e50427f3bec3af9243f98fc7cbfa453a2ef55e6ea8d0b7b121ff",
            },
            Artifact {
                coordinates: "io.delta:delta-storage:4.2.0",
                sha256: "2d84df76551f2b3cd27b120abec67ccbba324cea6ec45eb659edcc54234f99f3",
            },
            Artifact {
                coordinates: "io.delta:delta-kernel-api:4.2.0",
                sha256: "7c5e742192794b069ac64fb40ab0933e1a70d27f1f32805bdd8c06af1d4df012",
            },
            Artifact {
                coordinates: "io.delta:delta-kernel-defaults:4.2.0",
                sha256: "ce6cfcde63a1642fc71b836b90a4056b9b8c90d22fb66e8d103bf33f750419c7",
            },
            Artifact {
                coordinates: "io.delta:delta-kernel-unitycatalog:4.2.0",
                sha256: "8bbdfe74de90dea403e8c749da045a62f96810378f362ab99e7e030f75963b49",
            },
            Artifact {
                coordinates: "io.unitycatalog:unitycatalog-client:0.4.1",
                sha256: "133ac960d301f2c95ef3c763f88e04939de76938892e144393e4018d29dd3469",
            },
        ],
        compiler: Artifact {
            coordinates: "org.eclipse.jdt:ecj:3.40.0",
            sha256: "05cc22a24e7982970f63a405fc6c820bc80b806f27f3c5a6236fc475f8f7152b",
        },
    },
];

fn with_common_confs<S: Serializer>(own: &Confs, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(COMMON_CONFS.iter().chain(*own).copied())
}

/// The versions in the kernel's Python environment.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Installed {
    pub python: String,
    pub pyspark: Option<String>,
    pub delta_spark: Option<String>,
}

impl Profile {
    /// The Spark confs that Fabric sets in this runtime.
    pub fn confs(&self) -> BTreeMap<String, String> {
        COMMON_CONFS.iter().chain(self.own_confs).map(|&(key, value)| (key.to_owned(), value.to_owned())).collect()
    }

    /// The profile that `installed` belongs to, which must be the `declared` one if there is one.
    pub fn detect(declared: Option<&str>, installed: &Installed) -> Result<&'static Profile> {
        let declared = declared.map(Self::named).transpose()?;
        let refuse = |problem: String| {
            let choices: Vec<_> = match declared {
                Some(profile) => vec![profile.install_line()],
                None => PROFILES.iter().rev().map(Profile::install_line).collect(),
            };
            Error::Profile(format!("{problem}. Start the server with {}", choices.join(" or ")))
        };
        let (Some(pyspark), Some(_)) = (&installed.pyspark, &installed.delta_spark) else {
            let missing = if installed.pyspark.is_none() { "pyspark" } else { "delta-spark" };
            return Err(refuse(format!("{missing} is not installed: local-spark-mcp needs a profile extra")));
        };
        let found = PROFILES.iter().find(|profile| minor_version(profile.pyspark) == minor_version(pyspark));
        match (found, declared) {
            (None, _) => Err(refuse(format!("pyspark {pyspark} is installed, which fits no Fabric runtime"))),
            (Some(found), Some(declared)) if found.name != declared.name => Err(refuse(format!(
                "runtime.profile is {}, but pyspark {pyspark} of {} is installed",
                declared.name, found.name
            ))),
            (Some(found), _) if cfg!(windows) => found.check_for_windows(&installed.python).map(|()| found),
            (Some(found), _) => Ok(found),
        }
    }

    fn check_for_windows(&self, python: &str) -> Result<()> {
        if minor_version(python) == "3.11" {
            return Ok(());
        }
        Err(Error::Profile(format!(
            "on Windows, PySpark's workers crash under Python {python} (SPARK-53759), so it needs Python 3.11. Start the \
             server with {}",
            self.install_line()
        )))
    }

    fn named(name: &str) -> Result<&'static Profile> {
        PROFILES.iter().find(|profile| profile.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
            let known: Vec<_> = PROFILES.iter().map(|profile| profile.name).collect();
            Error::Profile(format!("there is no profile `{name}`: set runtime.profile to {}", known.join(" or ")))
        })
    }

    fn install_line(&self) -> String {
        format!("`uvx --python {} --from 'local-spark-mcp[{}]' local-spark-mcp`", self.python, self.name)
    }

    /// A warning for each version that is not this profile's.
    pub fn differences(&self, installed: &Installed) -> Vec<String> {
        [
            ("Python", Some(minor_version(&installed.python)), self.python),
            ("pyspark", installed.pyspark.as_deref(), self.pyspark),
            ("delta-spark", installed.delta_spark.as_deref(), self.delta_spark),
        ]
        .into_iter()
        .filter_map(|(what, found, wanted)| {
            let found = found.filter(|&found| found != wanted)?;
            Some(format!("{what} is {found} where {} has {wanted}, so results may differ from Fabric's", self.name))
        })
        .collect()
    }
}

/// `3.5` of `3.5.5`.
fn minor_version(version: &str) -> &str {
    version.match_indices('.').nth(1).map_or(version, |(end, _)| &version[..end])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn installed(python: &str, pyspark: &str, delta: &str) -> Installed {
        Installed { python: python.into(), pyspark: Some(pyspark.into()), delta_spark: Some(delta.into()) }
    }

    #[test]
    fn the_exact_versions_give_no_warning() {
        let installed = installed("3.11.9", "3.5.5", "3.2.0");
        let profile = Profile::detect(None, &installed).unwrap();
        assert_eq!(profile.name, "fabric-1.3");
        assert!(profile.differences(&installed).is_empty());
    }

    #[test]
    fn windows_refuses_the_pythons_whose_workers_crash() {
        let refusals = ["3.11.9", "3.12.0", "3.13.1"].map(|python| PROFILES[0].check_for_windows(python).err());
        let names_the_cause = refusals.map(|refusal| refusal.is_some_and(|error| error.to_string().contains("53759")));
        assert_eq!(names_the_cause, [false, true, true]);
    }

    #[test]
    #[cfg(not(windows))]
    fn each_other_version_is_warned_of() {
        let installed = installed("3.12.1", "4.1.2", "4.1.0");
        let warnings = Profile::detect(Some("Fabric-2.0"), &installed).unwrap().differences(&installed);
        assert_eq!(warnings.len(), 3, "{warnings:?}");
        assert!(warnings[1].starts_with("pyspark is 4.1.2 where fabric-2.0 has 4.1.1"));
    }

    #[test]
    fn refusals_say_what_to_install() {
        let refusal = |declared, installed| Profile::detect(declared, &installed).unwrap_err().to_string();
        let missing = refusal(None, Installed::default());
        assert!(missing.contains("local-spark-mcp[fabric-2.0]") && missing.contains("local-spark-mcp[fabric-1.3]"));
        let other = refusal(Some("fabric-2.0"), installed("3.11.9", "3.5.5", "3.2.0"));
        assert!(other.contains("pyspark 3.5.5 of fabric-1.3") && other.contains("[fabric-2.0]"), "{other}");
        assert!(refusal(None, installed("3.11.9", "3.4.1", "2.4.0")).contains("fits no Fabric runtime"));
        assert!(refusal(Some("fabric-9"), Installed::default()).contains("fabric-1.3 or fabric-2.0"));
    }
}

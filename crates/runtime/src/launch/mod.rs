//! Works out the JVM's command line, doing what `spark-submit` would without its second JVM.

mod confs;

use std::collections::BTreeMap;
use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::java::{self, Java};
use crate::packages::Resolver;
use crate::profile::{Installed, Profile};
use crate::repository::Repository;
use crate::{Error, Result, archive, at, classes, machine};

/// The JDK packages whose insides Spark, Kryo and Arrow use.
const OPENED_PACKAGES: &str = "java.io java.lang java.lang.invoke java.lang.reflect java.net java.nio java.util \
    java.util.concurrent java.util.concurrent.atomic jdk.internal.ref sun.nio.ch sun.nio.cs sun.security.action \
    sun.util.calendar";

const FEW_CORES: usize = 4;
/// The optimizing compiler would take a whole core for Spark's planning code. With these it waits for code that is
/// several times hotter, which a loop over rows is within milliseconds.
const FEW_CORES_OPTIONS: [&str; 4] = [
    "-XX:Tier4InvocationThreshold=50000",
    "-XX:Tier4MinInvocationThreshold=6000",
    "-XX:Tier4CompileThreshold=150000",
    "-XX:Tier4BackEdgeThreshold=100000",
];

const LOG_SETTINGS: &str = "rootLogger.level = warn
rootLogger.appenderRef.console.ref = console
appender.console.type = Console
appender.console.name = console
appender.console.target = SYSTEM_ERR
appender.console.layout.type = PatternLayout
appender.console.layout.pattern = %d{yyyy-MM-dd HH:mm:ss} %p %c{1}: %m%n%ex
";

#[derive(Debug, Deserialize)]
pub struct Environment {
    profile: Option<String>,
    java_home: Option<PathBuf>,
    installed: Installed,
}

#[derive(Debug, Serialize)]
pub struct Checked {
    profile: &'static str,
    java_home: PathBuf,
    java_version: String,
    installed: Installed,
    warnings: Vec<String>,
    #[serde(skip)]
    chosen: (&'static Profile, Java),
}

/// Chooses the profile and the Java, without the network.
pub fn check(environment: &Environment) -> Result<Checked> {
    let profile = Profile::detect(environment.profile.as_deref(), &environment.installed)?;
    let java = java::find(profile, environment.java_home.as_deref())?;
    Ok(Checked {
        profile: profile.name,
        java_home: java.home.clone(),
        java_version: java.version.clone(),
        installed: environment.installed.clone(),
        warnings: profile.differences(&environment.installed),
        chosen: (profile, java),
    })
}

#[derive(Debug, Deserialize)]
pub struct Request {
    #[serde(flatten)]
    environment: Environment,
    spark_home: PathBuf,
    state_root: PathBuf,
    /// A private folder that lasts as long as the JVM.
    scratch: PathBuf,
    master: String,
    driver_address: Option<SocketAddr>,
    driver_memory: Option<String>,
    extra_configs: BTreeMap<String, String>,
    extra_jars: Vec<String>,
    extra_packages: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Launch {
    #[serde(flatten)]
    checked: Checked,
    /// `java` and its options, but no class path and no main class.
    command: Vec<String>,
    class_path: String,
    confs: BTreeMap<String, String>,
    /// The jars of the user's settings, with what they depend on.
    user_jars: Vec<PathBuf>,
    ivy_dir: PathBuf,
    /// Present while there is no start-up archive.
    archive_recipe: Option<archive::Recipe>,
}

/// Fetches and compiles whatever is missing, and says how to start Spark.
pub fn prepare(request: &Request) -> Result<Launch> {
    let checked = check(&request.environment)?;
    let (profile, java) = &checked.chosen;
    let heap = request.heap()?;
    let folder = request.state_root.join("runtime");
    // The real path, so that state roots which link to one folder share its archives.
    let folder = fs::create_dir_all(&folder).and_then(|()| dunce::canonicalize(&folder)).map_err(at(&folder))?;

    let mut jars = spark_jars(&request.spark_home.join("jars"))?;
    let ivy_jar =
        jars.iter().find(|jar| jar.file_name().is_some_and(|name| name.to_string_lossy().starts_with("ivy-")));
    let ivy_jar = ivy_jar.cloned().ok_or_else(|| Error::Profile("pyspark lacks its jars: install it again".into()))?;
    let (downloads, central) = (folder.join("jars"), || Repository::central(&ivy_jar));
    let in_spark = jars.len();
    for artifact in profile.delta_jars {
        jars.push(artifact.fetch(&downloads, central)?);
    }
    let compiler = || profile.compiler.fetch(&downloads, central);
    let own_jar = classes::build(profile, java, &jars, &folder.join("classes"), compiler)?;
    let archive = archive::path(java, &jars, &folder.join("archives"));
    let archive_recipe = archive.clone().filter(|archive| !archive.exists()).map(|archive| archive::Recipe {
        java: java.program(),
        jars: jars.clone(),
        own_jar: own_jar.clone(),
        options: training_options(profile, java),
        archive,
    });

    let ivy_dir = request.extra_configs.get("spark.jars.ivy").map_or_else(|| folder.join("ivy"), PathBuf::from);
    let repositories = request.listed("spark.jars.repositories");
    let resolver = Resolver { java, ivy_jar: &ivy_jar, folder: &ivy_dir, repositories: &repositories };
    let packages = [request.extra_packages.clone(), request.listed("spark.jars.packages")].concat();
    let user_jars = [request.own_jars()?, resolver.resolve(&packages)?].concat();
    // After the archived jars, which must be the start of the class path.
    jars.extend([own_jar].into_iter().chain(user_jars.iter().cloned()));
    let cluster_confs = request.cluster_confs(&jars[in_spark..])?;
    jars.extend(request.extra_configs.get("spark.driver.extraClassPath").into_iter().flat_map(std::env::split_paths));

    let mut command = vec![java.program().display().to_string(), format!("-Xmx{heap}")];
    command.extend(scratch_options(&request.scratch)?.into_iter().chain(jvm_options(java)));
    let ready_archive = archive.filter(|_| archive_recipe.is_none());
    command.extend(ready_archive.map(|archive| format!("-XX:SharedArchiveFile={}", archive.display())));
    let (class_path, mut confs) = (java::class_path(&jars)?, request.confs(profile, heap));
    confs.extend(cluster_confs);
    Ok(Launch { checked, command, class_path, confs, user_jars, ivy_dir, archive_recipe })
}

fn spark_jars(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).map_err(at(folder))?.flatten().map(|entry| entry.path());
    let mut jars: Vec<_> =
        entries.filter(|path| path.extension().is_some_and(|extension| extension == "jar")).collect();
    jars.sort();
    Ok(jars)
}

fn scratch_options(scratch: &Path) -> Result<[String; 2]> {
    let log_settings = scratch.join("log4j2.properties");
    fs::write(&log_settings, LOG_SETTINGS).map_err(at(&log_settings))?;
    Ok([
        format!("-Djava.io.tmpdir={}", scratch.display()),
        format!("-Dlog4j2.configurationFile={}", log_settings.display()),
    ])
}

fn training_options(profile: &Profile, java: &Java) -> Vec<String> {
    confs::for_training(profile)
        .iter()
        .map(|(key, value)| format!("-D{key}={value}"))
        .chain(jvm_options(java))
        .collect()
}

fn jvm_options(java: &Java) -> Vec<String> {
    let mut options = vec![
        // As on Fabric, whatever this machine's settings are.
        "-Dfile.encoding=UTF-8".to_owned(),
        "-Duser.timezone=UTC".to_owned(),
        "-Djdk.reflect.useDirectMethodHandle=false".to_owned(),
        "-Dio.netty.tryReflectionSetAccessible=true".to_owned(),
        "-Dio.netty.allocator.type=pooled".to_owned(),
    ];
    options.extend(FEW_CORES_OPTIONS.map(str::to_owned).into_iter().filter(|_| machine::cores() <= FEW_CORES));
    if java.major > 8 {
        let open = |package| format!("--add-opens=java.base/{package}=ALL-UNNAMED");
        options.extend(OPENED_PACKAGES.split_whitespace().map(open));
    }
    options
}

impl Request {
    /// The items of a conf that is a list with commas.
    fn listed(&self, key: &str) -> Vec<String> {
        let items = self.extra_configs.get(key).into_iter().flat_map(|list| list.split(','));
        items.map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect()
    }

    fn heap(&self) -> Result<String> {
        let Some(size) = self.extra_configs.get("spark.driver.memory").or(self.driver_memory.as_ref()) else {
            return Ok(machine::default_heap());
        };
        // Spark also writes `8gb`, which the JVM does not take.
        let lower = size.trim().to_ascii_lowercase();
        let heap = lower.strip_suffix('b').unwrap_or(&lower);
        match heap.strip_suffix(['k', 'm', 'g', 't']).map(str::parse::<u64>) {
            Some(Ok(_)) => Ok(heap.to_owned()),
            _ => Err(Error::Setting(format!("spark.driver_memory is `{size}`: give a size such as 4g or 1500m"))),
        }
    }

    fn own_jars(&self) -> Result<Vec<PathBuf>> {
        let existing = |jar: &String| {
            dunce::canonicalize(jar.strip_prefix("file://").unwrap_or(jar)).map_err(|error| {
                Error::Setting(format!("cannot use {jar} of spark.jars, which takes local files: {error}"))
            })
        };
        self.extra_jars.iter().chain(&self.listed("spark.jars")).map(existing).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    pub fn request(extra_configs: serde_json::Value) -> Request {
        serde_json::from_value(json!({
            "installed": {"python": "3.13.1"}, "spark_home": "spark", "state_root": "state", "scratch": "scratch",
            "master": "local[*]", "extra_configs": extra_configs, "extra_jars": [], "extra_packages": [],
        }))
        .unwrap()
    }

    #[test]
    fn a_heap_is_taken_as_spark_writes_it() {
        let heap = |size| request(json!({"spark.driver.memory": size})).heap();
        assert_eq!(heap("4GB").unwrap(), "4g");
        assert!(heap("lots").unwrap_err().to_string().contains("such as 4g"));
    }
}

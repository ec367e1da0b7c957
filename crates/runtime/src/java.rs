//! Finds a Java that fits a profile.

use std::collections::HashSet;
use std::env::{self, consts::EXE_SUFFIX};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::Serialize;

use crate::profile::Profile;
use crate::{Error, Result, at};

/// A JDK or JRE.
#[derive(Clone, Debug, Serialize)]
pub struct Java {
    pub home: PathBuf,
    /// As the runtime gives it, such as `17.0.15` or `1.8.0_452`.
    pub version: String,
    pub major: u32,
}

/// Folders of Java homes under the user's home folder.
const USER_INSTALLS: &[&str] = &[".version-fox/cache/java", ".vfox/cache/java", ".sdkman/candidates/java", ".jdks"];
const SYSTEM_INSTALLS: &[&str] = &["/usr/lib/jvm", "/Library/Java/JavaVirtualMachines"];
/// Where Windows's installers put them, under `Program Files` or, for one user, `AppData\Local\Programs`.
const WINDOWS_VENDORS: &[&str] = &["Microsoft", "Eclipse Adoptium", "Java", "Amazon Corretto", "Zulu", "BellSoft"];
const INSTALL_ADVICE: &str = if cfg!(windows) {
    "`winget install Microsoft.OpenJDK.17`"
} else if cfg!(target_os = "macos") {
    "`brew install --cask temurin@17`"
} else {
    "on Debian or Ubuntu, `sudo apt install openjdk-17-jre-headless`; Debian 13 has only 21, which suits fabric-2.0"
};

struct Candidate {
    home: PathBuf,
    origin: &'static str,
}

/// The `configured` Java and no other; else `JAVA_HOME` if it fits; else the best on the `PATH` or in the usual places.
pub fn find(profile: &Profile, configured: Option<&Path>) -> Result<Java> {
    let named = |home: PathBuf, origin| Some(Candidate { home, origin });
    match configured {
        Some(home) => choose(profile, named(home.to_owned(), "runtime.java_home"), Vec::new()),
        None => {
            let variable = env::var_os("JAVA_HOME").filter(|home| !home.is_empty());
            choose(profile, variable.and_then(|home| named(home.into(), "JAVA_HOME")), discover())
        }
    }
}

fn choose(profile: &Profile, named: Option<Candidate>, others: Vec<Candidate>) -> Result<Java> {
    let mut refusals = String::new();
    let mut seen = HashSet::new();
    let mut accept = |Candidate { home, origin }| {
        if !seen.insert(home.canonicalize().unwrap_or_else(|_| home.clone())) {
            return None;
        }
        let reason = match inspect(&home) {
            Ok(java) if profile.java.contains(&java.major) => return Some(java),
            Ok(java) => format!("is Java {}", java.major),
            Err(reason) => reason,
        };
        refusals += &format!("\n  {} ({origin}) {reason}", home.display());
        None
    };
    let rank = |java: &Java| profile.java.iter().position(|&major| major == java.major);
    let found = named.and_then(&mut accept).or_else(|| others.into_iter().filter_map(accept).min_by_key(rank));
    found.ok_or_else(|| {
        let versions: Vec<_> = profile.java.iter().map(u32::to_string).collect();
        let tried = if refusals.is_empty() { " No Java is installed.".into() } else { format!(" Refused:{refusals}") };
        Error::Java(format!(
            "{} needs Java {}, and none was found.{tried}\nInstall one (a JRE is enough; {INSTALL_ADVICE}), or point runtime.java_home (LOCAL_SPARK_JAVA_HOME) at it.",
            profile.name,
            versions.join(" or "),
        ))
    })
}

fn discover() -> Vec<Candidate> {
    let path = env::var_os("PATH").unwrap_or_default();
    let on_path = env::split_paths(&path)
        .filter_map(|folder| dunce::canonicalize(folder.join(format!("java{EXE_SUFFIX}"))).ok())
        .filter_map(|program| Some(Candidate { home: program.parent()?.parent()?.to_owned(), origin: "PATH" }));
    let user = env::home_dir().into_iter().flat_map(|home| USER_INSTALLS.iter().map(move |folder| home.join(folder)));
    let own_programs = env::var_os("LOCALAPPDATA").map(|folder| Path::new(&folder).join("Programs"));
    let programs = env::var_os("ProgramFiles").map(PathBuf::from).into_iter().chain(own_programs);
    let installed = user
        .chain(programs.flat_map(|folder| WINDOWS_VENDORS.iter().map(move |vendor| folder.join(vendor))))
        .chain(SYSTEM_INSTALLS.iter().map(PathBuf::from))
        .flat_map(|folder| children(&folder))
        // vfox and macOS keep the home one or two levels further down.
        .flat_map(|install| [vec![install.clone(), install.join("Contents/Home")], children(&install)].concat())
        .filter(|home| program(home).is_file())
        .map(|home| Candidate { home, origin: "installed" });
    on_path.chain(installed).collect()
}

fn children(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

fn program(home: &Path) -> PathBuf {
    home.join("bin").join(format!("java{EXE_SUFFIX}"))
}

/// Fails with the end of a sentence about `home`.
fn inspect(home: &Path) -> Result<Java, String> {
    if !program(home).is_file() {
        return Err(if home.exists() { "has no bin/java" } else { "does not exist" }.to_owned());
    }
    // The release file saves starting a JVM. Some builds of Java 8 and version managers' shims have none.
    let release = fs::read_to_string(home.join("release")).unwrap_or_default();
    let text = match release.lines().find(|line| line.starts_with("JAVA_VERSION=")) {
        Some(line) => line.to_owned(),
        None => {
            let output = Command::new(program(home)).arg("-version").stdin(Stdio::null()).output();
            let output = output.map_err(|error| format!("cannot be run: {error}"))?;
            let printed = String::from_utf8_lossy(&output.stderr);
            printed.lines().find(|line| line.contains(" version \"")).unwrap_or_default().to_owned()
        }
    };
    let version = text.split('"').nth(1).unwrap_or_default();
    let digits = version.strip_prefix("1.").unwrap_or(version).split(|c: char| !c.is_ascii_digit()).next();
    let major = digits.and_then(|digits| digits.parse().ok()).ok_or("does not report a version")?;
    Ok(Java { home: home.to_owned(), version: version.to_owned(), major })
}

impl Java {
    pub fn program(&self) -> PathBuf {
        program(&self.home)
    }

    /// A short-lived JVM, which ends sooner without the optimizing compiler.
    pub(crate) fn tool(&self) -> Command {
        let mut command = Command::new(self.program());
        command.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]);
        command
    }
}

/// Runs a tool to its end. `task` completes "cannot …".
pub(crate) fn run(command: &mut Command, task: &str) -> Result<()> {
    /// Enough for a compiler's or Ivy's summary, which comes last.
    const SHOWN_LINES: usize = 25;

    let output = command.stdin(Stdio::null()).output().map_err(at(Path::new(command.get_program())))?;
    if output.status.success() {
        return Ok(());
    }
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    let lines: Vec<_> = printed.lines().filter(|line| !line.trim().is_empty()).collect();
    Err(Error::Tool { task: task.to_owned(), output: lines[lines.len().saturating_sub(SHOWN_LINES)..].join("\n") })
}

/// Joins paths as `-cp` takes them.
pub(crate) fn class_path(jars: &[PathBuf]) -> Result<String> {
    let jars = if cfg!(windows) { by_folders(jars) } else { jars.to_vec() };
    let joined = env::join_paths(jars).map_err(|error| Error::Setting(format!("a jar's path is unusable: {error}")))?;
    Ok(joined.to_string_lossy().into_owned())
}

/// Writes `folder/*` for a folder's whole content. Spark's jars by name are more than a variable holds on Windows.
fn by_folders(jars: &[PathBuf]) -> Vec<PathBuf> {
    let shorten = |run: &[PathBuf]| match run[0].parent() {
        Some(folder) if run.len() > 1 && children(folder) == run => vec![folder.join("*")],
        _ => run.to_vec(),
    };
    jars.chunk_by(|a, b| a.parent() == b.parent()).flat_map(shorten).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::PROFILES;

    fn install(root: &Path, version: &str) -> Candidate {
        let home = root.join(version);
        fs::create_dir_all(home.join("bin")).unwrap();
        fs::write(program(&home), "").unwrap();
        fs::write(home.join("release"), format!("IMPLEMENTOR=\"x\"\r\nJAVA_VERSION=\"{version}\"\r\n")).unwrap();
        Candidate { home, origin: "installed" }
    }

    #[test]
    fn only_a_whole_folder_of_jars_becomes_a_wildcard() {
        let root = tempfile::tempdir().unwrap();
        let jars = ["a.jar", "b.jar", "c.jar"].map(|name| root.path().join(name));
        jars.iter().for_each(|jar| fs::write(jar, "").unwrap());
        assert_eq!(by_folders(&jars), [root.path().join("*")]);
        assert_eq!(by_folders(&jars[1..]), jars[1..]);
    }

    #[test]
    fn a_named_java_that_fits_beats_a_preferred_version() {
        let root = tempfile::tempdir().unwrap();
        let others = || ["25", "1.8.0_452", "17.0.15"].map(|version| install(root.path(), version)).into();
        let major = |named| choose(&PROFILES[0], Some(install(root.path(), named)), others()).unwrap().major;
        assert_eq!(major("1.8.0_452"), 8);
        assert_eq!(major("21.0.1"), 17);
    }

    #[test]
    fn every_refused_candidate_is_listed_with_its_reason() {
        let root = tempfile::tempdir().unwrap();
        let gone = Candidate { home: root.path().join("gone"), origin: "JAVA_HOME" };
        let empty = Candidate { home: root.path().to_owned(), origin: "PATH" };
        let others = vec![empty, install(root.path(), "11.0.2"), install(root.path(), "11.0.2")];
        let message = choose(&PROFILES[1], Some(gone), others).unwrap_err().to_string();
        assert!(message.starts_with("fabric-2.0 needs Java 21 or 17"), "{message}");
        for reason in ["gone (JAVA_HOME) does not exist", "(PATH) has no bin/java", "(installed) is Java 11"] {
            assert_eq!(message.matches(reason).count(), 1, "{message}");
        }
    }
}

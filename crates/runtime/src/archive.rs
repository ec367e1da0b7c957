//! The start-up archive (AppCDS): Spark's classes, parsed and verified once, which later JVMs map into memory.
//!
//! One JVM does typical Delta work and lists the classes that it loads, and a second archives them. Both run in the
//! background, so no start and no exit waits for them, and each step is kept if the session ends before the next.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::java::{self, Java};
use crate::{Result, at, cache};

/// The first Java that archives an application's classes without a commercial flag.
const OLDEST_JAVA: u32 = 11;
/// Each takes about 200 MB. Four cover both profiles in two environments.
const KEPT: usize = 4;
const EXTENSION: &str = "jsa";

/// All that is needed to make an archive.
#[derive(Debug, Deserialize, Serialize)]
pub struct Recipe {
    pub java: PathBuf,
    /// Spark's and Delta's. A JVM can use the archive if its class path starts with them.
    pub jars: Vec<PathBuf>,
    /// The jar that holds the training program.
    pub own_jar: PathBuf,
    /// For the training JVM, with Spark's confs as system properties.
    pub options: Vec<String>,
    pub archive: PathBuf,
}

/// Where in `folder` the archive for `jars` belongs, if this Java can have one.
pub fn path(java: &Java, jars: &[PathBuf], folder: &Path) -> Option<PathBuf> {
    // The JVM ignores an archive once it or a jar has another path, size or time.
    let stamp =
        |file: &PathBuf| format!("{file:?} {:?}", fs::metadata(file).map(|m| (m.len(), m.modified().ok())).ok());
    let inputs = jars.iter().chain([&java.program()]).map(stamp).chain([java.version.clone()]).collect::<Vec<_>>();
    (java.major >= OLDEST_JAVA).then(|| folder.join(cache::name("spark", inputs, EXTENSION)))
}

/// Makes the archive, at the lowest priority.
pub fn make(recipe: &Recipe) -> Result<()> {
    let class_list = recipe.archive.with_extension("classes");
    cache::ensure(&recipe.archive, |part| {
        cache::ensure(&class_list, |part| train(recipe, part))?;
        prune(&recipe.archive);
        let mut command = background_java(recipe, &recipe.jars)?;
        command.arg("-Xshare:dump").arg(format!("-XX:SharedClassListFile={}", class_list.display()));
        command.arg(format!("-XX:SharedArchiveFile={}", part.display()));
        java::run(&mut command, "make the start-up archive")
    })?;
    let _ = fs::remove_file(class_list);
    Ok(())
}

fn train(recipe: &Recipe, class_list: &Path) -> Result<()> {
    // One fixed name, so that what a killed run left is removed by the next.
    let folder = recipe.archive.with_extension("work");
    let _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(&folder).map_err(at(&folder))?;
    let mut command = background_java(recipe, &[&recipe.jars[..], std::slice::from_ref(&recipe.own_jar)].concat())?;
    command.current_dir(&folder).env("SPARK_LOCAL_IP", "127.0.0.1").args(&recipe.options);
    command.arg(format!("-Djava.io.tmpdir={}", folder.display()));
    command.arg(format!("-XX:DumpLoadedClassList={}", class_list.display()));
    let trained = java::run(command.args(["-XX:TieredStopAtLevel=1", "localspark.Training"]), "train for start-up");
    let _ = fs::remove_dir_all(&folder);
    trained
}

fn background_java(recipe: &Recipe, jars: &[PathBuf]) -> Result<Command> {
    let mut command = Command::new(&recipe.java);
    // Not an option: it is longer than a command line may be on Windows.
    command.env("CLASSPATH", java::class_path(jars)?).arg("-Xmx1g");
    keep_in_background(&mut command);
    Ok(command)
}

/// Leaves room for one more archive, by removing the least recently used.
fn prune(archive: &Path) {
    let entries = archive.parent().and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten().flatten();
    let mut files: Vec<_> = entries
        .filter(|entry| entry.path().extension().is_some_and(|extension| extension == EXTENSION))
        .map(|entry| (entry.metadata().and_then(|m| m.accessed()).unwrap_or(SystemTime::UNIX_EPOCH), entry.path()))
        .collect();
    files.sort();
    for (_, old) in files.iter().rev().skip(KEPT - 1) {
        let _ = fs::remove_file(old);
    }
}

/// Lets the user's work go first, and ends the process with the kernel.
#[cfg(unix)]
fn keep_in_background(command: &mut Command) {
    use std::os::unix::process::CommandExt;

    // SAFETY: both calls are async-signal-safe, and change only the child.
    unsafe {
        command.pre_exec(|| {
            libc::nice(19);
            #[cfg(target_os = "linux")]
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            Ok(())
        });
    }
}

/// Lets the user's work go first. The process ends with the kernel's job.
#[cfg(windows)]
fn keep_in_background(command: &mut Command) {
    let priority = windows_sys::Win32::System::Threading::IDLE_PRIORITY_CLASS;
    std::os::windows::process::CommandExt::creation_flags(command, priority);
}

//! The start-up archive (AppCDS): Spark's classes, parsed and verified once, which later JVMs map into memory.
//!
//! A JVM that has no archive lists the classes that it loads, which costs it next to nothing. The archive is made
//! from that list in the background, so no start and no exit waits for it.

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

/// All that is needed to make an archive.
#[derive(Debug, Deserialize, Serialize)]
pub struct Recipe {
    java: PathBuf,
    class_path: String,
    pub archive: PathBuf,
    /// Where the running JVM lists its classes.
    pub class_list: PathBuf,
}

/// The JVM option that uses the archive for `jars`, or else the one that records for it, with the recipe.
pub fn option(
    java: &Java,
    jars: &[PathBuf],
    folder: &Path,
    scratch: &Path,
) -> Result<(Option<String>, Option<Recipe>)> {
    if java.major < OLDEST_JAVA {
        return Ok((None, None));
    }
    // The JVM ignores an archive once it or a jar has another path, size or time.
    let stamp =
        |file: &PathBuf| format!("{file:?} {:?}", fs::metadata(file).map(|m| (m.len(), m.modified().ok())).ok());
    let inputs = jars.iter().chain([&java.program()]).map(stamp).chain([java.version.clone()]).collect::<Vec<_>>();
    let archive = folder.join(cache::name("spark", inputs, "jsa"));
    if archive.exists() {
        return Ok((Some(format!("-XX:SharedArchiveFile={}", archive.display())), None));
    }
    let class_list = scratch.join("classes.txt");
    let record = format!("-XX:DumpLoadedClassList={}", class_list.display());
    Ok((Some(record), Some(Recipe { java: java.program(), class_path: java::class_path(jars)?, archive, class_list })))
}

/// Makes the archive from the classes listed so far, at the lowest priority.
pub fn dump(recipe: &Recipe) -> Result<()> {
    cache::ensure(&recipe.archive, |part| {
        prune(&recipe.archive);
        // The JVM is still writing, perhaps in the middle of a line.
        let listed = fs::read_to_string(&recipe.class_list).map_err(at(&recipe.class_list))?;
        let whole_lines = recipe.class_list.with_extension("final");
        fs::write(&whole_lines, listed.rsplit_once('\n').unwrap_or_default().0).map_err(at(&whole_lines))?;
        let mut command = Command::new(&recipe.java);
        command.args(["-Xshare:dump", "-Xmx1g", "-cp", &recipe.class_path]);
        command.arg(format!("-XX:SharedClassListFile={}", whole_lines.display()));
        command.arg(format!("-XX:SharedArchiveFile={}", part.display()));
        keep_in_background(&mut command);
        java::run(&mut command, "make the start-up archive")
    })
}

/// Leaves room for one more archive, by removing the least recently used and any that were left half made.
fn prune(archive: &Path) {
    let entries = archive.parent().and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten().flatten();
    let mut files: Vec<_> = entries
        .filter(|entry| entry.path().extension().is_some_and(|extension| extension != "lock"))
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

#[cfg(not(unix))]
fn keep_in_background(_: &mut Command) {}

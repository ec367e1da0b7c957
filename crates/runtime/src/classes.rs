//! Compiles the Java under `jvm/` against the installed Spark, since classes built for one version fail on another.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use crate::java::{self, Java};
use crate::profile::Profile;
use crate::{Result, at, cache};

/// The one Java package, and so the one folder of classes.
const PACKAGE: &str = "localspark";
const COMPILER_CLASS: &str = "org.eclipse.jdt.internal.compiler.batch.Main";

macro_rules! sources {
    ($folder:literal: $($class:ident)*) => {
        &[$((stringify!($class), include_str!(concat!("../../../jvm/", $folder, "/localspark/", stringify!($class), ".java")))),*]
    };
}

/// The name and text of each class.
type Sources = &'static [(&'static str, &'static str)];

const COMMON: Sources = sources!("common":
    Callers ClusterPlugin Connection DaemonException Database DefaultFileSystem FabricSyntax Lakehouse LakehouseCatalog LakehouseExtension
    LakehouseParser MirrorFileSystem MirrorFs MirrorInput MirrorLogStore MirrorOutput Names
    PlainLocalFileSystem PlanFolder RemoteDaemon Scala Sessions TableLocations Training Trees
);
const SPARK_3: Sources = sources!("spark3": SparkVersion);
const SPARK_4: Sources = sources!("spark4": SparkVersion);

/// The jar of our classes in `folder`, compiled first if need be. `compiler` gives ecj, and is not called otherwise.
pub fn build(
    profile: &Profile,
    java: &Java,
    libraries: &[PathBuf],
    folder: &Path,
    compiler: impl FnOnce() -> Result<PathBuf>,
) -> Result<PathBuf> {
    let sources = [COMMON, if profile.pyspark.starts_with("3.") { SPARK_3 } else { SPARK_4 }].concat();
    let major = java.major.to_string();
    // Jars have their versions in their names.
    let versions = libraries.iter().filter_map(|jar| jar.file_name()?.to_str());
    let inputs = sources.iter().map(|&(_, text)| text).chain(versions).chain([major.as_str()]);
    let jar = folder.join(cache::name(profile.name, inputs, "jar"));
    cache::ensure(&jar, |part| {
        let scratch = tempfile::tempdir().map_err(at(&std::env::temp_dir()))?;
        let mut ecj = java.tool();
        // ecj compiles against its own class path. There Java expands Windows's wildcards, which ecj 3.26 cannot.
        let class_path = java::class_path(&[&[compiler()?], libraries].concat())?;
        ecj.current_dir(scratch.path()).env("CLASSPATH", class_path).arg(COMPILER_CLASS);
        ecj.args(["-8", "-g", "-nowarn", "-proc:none", "-encoding", "UTF-8", "-d", "."]);
        for (class, text) in sources {
            let file = scratch.path().join(class).with_extension("java");
            fs::write(&file, text).map_err(at(&file))?;
            ecj.arg(file);
        }
        let task = format!("compile against the installed Spark; {} expects pyspark {}", profile.name, profile.pyspark);
        java::run(&mut ecj, &task)?;
        pack(&scratch.path().join(PACKAGE), part).map_err(at(part))
    })?;
    Ok(jar)
}

/// A JVM refuses its start-up archive if a folder of classes is on its class path.
fn pack(classes: &Path, jar: &Path) -> io::Result<()> {
    let mut writer = ZipWriter::new(File::create(jar)?);
    for class in fs::read_dir(classes)? {
        let class = class?;
        let stored = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
        writer.start_file(format!("{PACKAGE}/{}", class.file_name().display()), stored)?;
        writer.write_all(&fs::read(class.path())?)?;
    }
    writer.finish()?;
    Ok(())
}

//! Resolves `spark.packages` with the Ivy that Spark ships, once for each set of packages.

use std::fs;
use std::path::{Path, PathBuf};

use crate::java::{self, Java};
use crate::relay::Relay;
use crate::repository::{Repository, split_coordinates};
use crate::{Error, Result, at, cache};

pub struct Resolver<'a> {
    pub java: &'a Java,
    pub ivy_jar: &'a Path,
    /// Ivy's cache, and the results.
    pub folder: &'a Path,
    /// URLs to search after the central repository.
    pub repositories: &'a [String],
}

impl Resolver<'_> {
    /// The jars of `packages` and of all that they depend on.
    pub fn resolve(&self, packages: &[String]) -> Result<Vec<PathBuf>> {
        if packages.is_empty() {
            return Ok(Vec::new());
        }
        let module = module(packages)?;
        let listing = self.folder.join(cache::name("resolved", packages, "txt"));
        let read = || {
            let class_path = fs::read_to_string(&listing).map_err(at(&listing))?;
            Ok(std::env::split_paths(class_path.trim()).collect::<Vec<_>>())
        };
        // The listing holds absolute paths, which a moved or pruned cache no longer has.
        if read().is_ok_and(|jars| !jars.iter().all(|jar| jar.is_file())) {
            let _ = fs::remove_file(&listing);
        }
        cache::ensure(&listing, |part| self.run_ivy(&module, &packages.join(", "), part))?;
        read()
    }

    fn run_ivy(&self, module: &str, what: &str, listing: &Path) -> Result<()> {
        let others = self.repositories.iter().map(|root| Repository::at(root, "spark.jars.repositories"));
        let relays = std::iter::once(Repository::central(self.ivy_jar))
            .chain(others)
            .map(|repository| Relay::start(repository?).map_err(at(Path::new("a loopback port"))))
            .collect::<Result<Vec<_>>>()?;
        let scratch = tempfile::tempdir_in(self.folder).map_err(at(self.folder))?;
        for (name, text) in [("ivy.xml", module), ("settings.xml", &settings(&relays))] {
            fs::write(scratch.path().join(name), text).map_err(at(scratch.path()))?;
        }
        let mut ivy = self.java.tool();
        ivy.current_dir(scratch.path()).arg("-jar").arg(self.ivy_jar);
        ivy.args(["-settings", "settings.xml", "-ivy", "ivy.xml", "-error", "-types", "jar", "bundle"]);
        ivy.arg("-cache").arg(self.folder.join("cache")).arg("-cachepath").arg(listing);
        java::run(&mut ivy, &format!("resolve spark.packages ({what})")).map_err(|error| {
            match relays.iter().find_map(Relay::failure) {
                Some(reason) => Error::Download { what: what.to_owned(), reason },
                None => error,
            }
        })
    }
}

fn module(packages: &[String]) -> Result<String> {
    let mut dependencies = String::new();
    for package in packages {
        let [group, name, version] = split_coordinates(package)?;
        dependencies +=
            &format!(r#"<dependency org="{group}" name="{name}" rev="{version}" conf="default->default"/>"#);
    }
    // Each resolution has its own name, under which Ivy writes reports into the shared cache. Spark brings its Scala.
    let name = uuid::Uuid::new_v4();
    Ok(format!(
        r#"<ivy-module version="2.0"><info organisation="localspark" module="{name}"/>
<dependencies>{dependencies}<exclude org="org.scala-lang" module="scala-library"/></dependencies></ivy-module>"#
    ))
}

fn settings(relays: &[Relay]) -> String {
    let resolver = |(n, relay): (usize, &Relay)| {
        format!(r#"<ibiblio name="repository-{n}" m2compatible="true" root="{}"/>"#, relay.url())
    };
    let resolvers: String = relays.iter().enumerate().map(resolver).collect();
    format!(
        r#"<ivysettings><settings defaultResolver="all"/><caches lockStrategy="artifact-lock-nio"/>
<resolvers><chain name="all" returnFirst="true">{resolvers}</chain></resolvers></ivysettings>"#
    )
}

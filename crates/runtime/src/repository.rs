//! Downloads from a Maven repository.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use data_encoding::HEXLOWER;
use lsm_mirror::http::root_cause;
use reqwest::blocking::{Client, Response};
use reqwest::{Method, Url};
use sha2::{Digest, Sha256};

use crate::{Error, Result, at, cache};

/// Spark's own variable for a mirror of the central repository.
const MIRROR_VARIABLE: &str = "DEFAULT_ARTIFACT_REPOSITORY";

/// A jar whose content is known in advance.
#[derive(Debug)]
pub struct Artifact {
    /// `group:name:version`.
    pub coordinates: &'static str,
    pub sha256: &'static str,
}

impl Artifact {
    /// The jar in `folder`, fetched first if need be. `repository` is not called otherwise.
    pub fn fetch(&self, folder: &Path, repository: impl Fn() -> Result<Repository>) -> Result<PathBuf> {
        let [group, name, version] = split_coordinates(self.coordinates)?;
        let file_name = format!("{name}-{version}.jar");
        let jar = folder.join(&file_name);
        cache::ensure(&jar, |part| {
            let failed = |reason| Error::Download { what: self.coordinates.to_owned(), reason };
            let path = format!("{}/{name}/{version}/{file_name}", group.replace('.', "/"));
            let mut response = repository()?.request(Method::GET, &path).map_err(failed)?;
            if !response.status().is_success() {
                return Err(failed(format!("the repository answered {}", response.status())));
            }
            let mut bytes = Vec::new();
            response.read_to_end(&mut bytes).map_err(|error| failed(root_cause(&error)))?;
            if HEXLOWER.encode(&Sha256::digest(&bytes)) != self.sha256 {
                return Err(failed("what arrived has the wrong checksum".to_owned()));
            }
            fs::write(part, bytes).map_err(at(part))
        })?;
        Ok(jar)
    }
}

/// Splits `group:name:version`. The parts end up in URLs and XML, so only Maven's usual characters pass.
pub fn split_coordinates(coordinates: &str) -> Result<[&str; 3]> {
    let plain = |part: &&str| !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || "._-+".contains(c));
    let parts = <[&str; 3]>::try_from(coordinates.split(':').collect::<Vec<_>>()).ok();
    parts.filter(|parts| parts.iter().all(plain)).ok_or_else(|| {
        Error::Setting(format!("`{coordinates}` in spark.packages is not of the form group:name:version"))
    })
}

#[derive(Clone)]
pub struct Repository {
    root: Url,
    client: Client,
}

impl Repository {
    /// The mirror that the environment names, else the default of the Ivy that Spark ships.
    pub fn central(ivy_jar: &Path) -> Result<Self> {
        match std::env::var(MIRROR_VARIABLE) {
            Ok(mirror) if !mirror.is_empty() => Self::at(&mirror, MIRROR_VARIABLE),
            _ => Self::at(&ivy_default(ivy_jar).map_err(at(ivy_jar))?, "Ivy's default repository"),
        }
    }

    /// `origin` says where `root` was set, which is never shown since it may hold a password.
    pub fn at(root: &str, origin: &str) -> Result<Self> {
        let root = Url::parse(&format!("{}/", root.trim_end_matches('/')))
            .map_err(|error| Error::Setting(format!("{origin} is not a URL: {error}")))?;
        let client = lsm_mirror::http::blocking_client().map_err(|error| Error::Setting(error.to_string()))?;
        Ok(Self { root, client })
    }

    /// Fails with the reason, if no answer came.
    pub fn request(&self, method: Method, path: &str) -> Result<Response, String> {
        let sent = self.client.request(method, format!("{}{path}", self.root)).send();
        let host = self.root.host_str().unwrap_or_default();
        sent.map_err(|error| format!("{host}: {}", root_cause(&error.without_url())))
    }
}

fn ivy_default(ivy_jar: &Path) -> std::io::Result<String> {
    let mut jar = zip::ZipArchive::new(File::open(ivy_jar)?)?;
    let properties = std::io::read_to_string(jar.by_name("org/apache/ivy/core/settings/repository.properties")?)?;
    properties
        .lines()
        .filter_map(|line| line.split_once('='))
        .find_map(|(key, value)| (key.trim() == "ivy.ibiblio.default.artifact.root").then(|| value.trim().to_owned()))
        .ok_or_else(|| std::io::Error::other(format!("it names no repository; set {MIRROR_VARIABLE}")))
}

#[cfg(test)]
pub mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;

    use super::*;

    /// A repository on loopback that answers one request, with `body` at `path` and 404 elsewhere.
    pub fn serving(path: &'static str, body: &'static str) -> Repository {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let root = format!("http://{}/m2", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            let (stream, _) = listener.accept().unwrap();
            let head: Vec<_> =
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|l| !l.is_empty()).collect();
            let status = if head[0].contains(&format!(" /m2/{path} ")) { "200 OK" } else { "404 Not Found" };
            write!(&stream, "HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
        });
        Repository::at(&root, "the test").unwrap()
    }

    #[test]
    fn a_jar_is_checked_and_then_used_offline() {
        const PATH: &str = "org/example/lib/1.0/lib-1.0.jar";
        let sha256 = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
        let artifact = Artifact { coordinates: "org.example:lib:1.0", sha256 };
        let folder = tempfile::tempdir().unwrap();
        let fetch = |path, body| artifact.fetch(folder.path(), || Ok(serving(path, body)));

        assert!(fetch("other", "").unwrap_err().to_string().contains("404"));
        assert!(fetch(PATH, "a proxy's sign-in page").unwrap_err().to_string().contains("wrong checksum"));
        let jar = fetch(PATH, "abc").unwrap();
        assert_eq!(artifact.fetch(folder.path(), || panic!("went to the network")).unwrap(), jar);
    }

    #[test]
    fn coordinates_stay_text() {
        assert!(split_coordinates("org.apache.spark:spark-avro_2.13:4.1.1").is_ok());
        for bad in ["a:b", "a:b:c:d", "a::c", "a:b/../c:1", "a:b:1\"/><x"] {
            assert!(split_coordinates(bad).is_err(), "{bad}");
        }
    }
}

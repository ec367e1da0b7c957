//! Versions of files, and the writes that are not yet visible.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use tempfile::{NamedTempFile, TempPath};

use crate::reply::{Failure, Outcome};

pub struct Version {
    /// Without quotes.
    pub etag: String,
    pub is_folder: bool,
    pub size: u64,
    pub created: SystemTime,
    pub modified: SystemTime,
}

impl Version {
    /// The ETag follows a change made directly on disk. A folder's ignores its children.
    pub fn of(metadata: &Metadata) -> Self {
        let is_folder = metadata.is_dir();
        let created = metadata.created().unwrap_or(UNIX_EPOCH);
        let (size, modified) =
            if is_folder { (0, created) } else { (metadata.len(), metadata.modified().unwrap_or(created)) };
        let mut hasher = DefaultHasher::new();
        (size, created, modified).hash(&mut hasher);
        #[cfg(unix)]
        std::os::unix::fs::MetadataExt::ino(metadata).hash(&mut hasher);
        Self { etag: format!("0x{:016X}", hasher.finish()), is_folder, size, created, modified }
    }
}

/// What the service knows of a file besides its bytes.
#[derive(Clone, Default)]
pub struct Properties {
    pub metadata: Vec<(String, String)>,
    pub written_as_blob: bool,
    /// As the last flush gave it. The service does not check it.
    pub content_md5: Option<String>,
}

/// Appended bytes, each at its final offset in a file of their own.
struct Appended {
    file: TempPath,
    /// Start to end.
    ranges: BTreeMap<u64, u64>,
}

/// Keyed by ETag, so that all of it follows a folder's rename and none of it outlives an overwrite.
pub struct Storage {
    /// Under the root, so that a finished file can be renamed into place.
    staging: PathBuf,
    properties: HashMap<String, Properties>,
    appended: HashMap<String, Appended>,
    /// Blocks of the Blob API, by file and block id.
    pub blocks: HashMap<PathBuf, HashMap<String, TempPath>>,
}

impl Storage {
    pub fn new(root: &Path) -> Self {
        let staging = root.join(".staging");
        Self { staging, properties: HashMap::new(), appended: HashMap::new(), blocks: HashMap::new() }
    }

    pub fn stage(&self, chunks: &[Bytes]) -> io::Result<NamedTempFile> {
        fs::create_dir_all(&self.staging)?;
        let mut file = NamedTempFile::new_in(&self.staging)?;
        chunks.iter().try_for_each(|chunk| file.write_all(chunk))?;
        Ok(file)
    }

    pub fn properties(&self, version: &Version) -> Properties {
        self.properties.get(&version.etag).cloned().unwrap_or_default()
    }

    pub fn forget(&mut self, version: &Version) {
        self.properties.remove(&version.etag);
        self.appended.remove(&version.etag);
    }

    /// Makes a staged file the new version of `target` in one step, with any missing parents.
    pub fn publish(&mut self, staged: TempPath, target: &Path, properties: Properties) -> io::Result<Version> {
        target.parent().map_or(Ok(()), fs::create_dir_all)?;
        if let Ok(replaced) = fs::metadata(target) {
            self.forget(&Version::of(&replaced));
        }
        let version = self.stamp(&staged, properties)?;
        staged.persist(target)?;
        Ok(version)
    }

    /// Gives a file a new version. The kernel's own timestamps can be too coarse to tell two writes apart.
    pub fn stamp(&mut self, path: &Path, properties: Properties) -> io::Result<Version> {
        let file = File::options().write(true).open(path)?;
        file.set_modified(SystemTime::now())?;
        let version = Version::of(&file.metadata()?);
        self.properties.insert(version.etag.clone(), properties);
        Ok(version)
    }

    pub fn append(&mut self, version: &Version, position: u64, chunks: &[Bytes]) -> io::Result<()> {
        let mut appended = self.take_appended(version)?;
        let mut file = File::options().write(true).open(&appended.file)?;
        file.seek(SeekFrom::Start(position))?;
        chunks.iter().try_for_each(|chunk| file.write_all(chunk))?;
        appended.ranges.insert(position, file.stream_position()?);
        self.appended.insert(version.etag.clone(), appended);
        Ok(())
    }

    pub fn flush(
        &mut self,
        target: &Path,
        version: &Version,
        length: u64,
        retain: bool,
        content_md5: Option<String>,
    ) -> Outcome<Version> {
        let mut end = version.size;
        while end < length
            && let Some(next) = self.appended.get(&version.etag).and_then(|appended| appended.ranges.get(&end))
        {
            end = *next;
        }
        if end != length {
            let message = "The appended data is not contiguous, or position is not the file's length.";
            return Err(Failure::new(400, "InvalidFlushPosition", message));
        }
        let Appended { file: staged, mut ranges } = self.take_appended(version)?;
        let later = ranges.split_off(&length);
        let retained = if retain && !later.is_empty() {
            let file = self.stage(&[])?.into_temp_path();
            fs::copy(&staged, &file)?;
            Some(Appended { file, ranges: later })
        } else {
            None
        };
        let mut file = File::options().write(true).open(&staged)?;
        io::copy(&mut File::open(target)?.take(version.size), &mut file)?;
        file.set_len(length)?;
        let flushed = self.publish(staged, target, Properties { content_md5, ..self.properties(version) })?;
        self.appended.extend(retained.map(|retained| (flushed.etag.clone(), retained)));
        Ok(flushed)
    }

    fn take_appended(&mut self, version: &Version) -> io::Result<Appended> {
        match self.appended.remove(&version.etag) {
            Some(appended) => Ok(appended),
            None => Ok(Appended { file: self.stage(&[])?.into_temp_path(), ranges: BTreeMap::new() }),
        }
    }
}

//! One table's `_delta_log` as the read-only object store that `delta_kernel` wants.

use std::fmt;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use delta_kernel::object_store::path::Path;
use delta_kernel::object_store::{
    CopyOptions, Error, GetOptions, GetResult, GetResultPayload, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use lsm_mirror::{DELTA_LOG, ErrorKind, Optional};
use lsm_vfs::api::{Client, Entry, EntryKind, Request};

#[derive(Clone)]
pub struct LogStore {
    client: Client,
    table_url: Arc<str>,
    first_failure: Arc<OnceLock<lsm_mirror::Error>>,
}

impl LogStore {
    /// What the kernel is told the table's root is. The real one may hold `%` or `#`, which its URLs would mangle.
    pub const ROOT: &str = "mirror://table/";

    pub fn new(client: &Client, table_url: &str) -> Self {
        Self { client: client.clone(), table_url: table_url.into(), first_failure: Arc::default() }
    }

    /// The daemon's own error, whose kind the kernel would bury. Absent files do not count: it probes for some.
    pub fn first_failure(&self) -> Option<lsm_mirror::Error> {
        self.first_failure.get().cloned()
    }

    /// A checkpoint may name its sidecars by an absolute URL, but they are always inside the log.
    fn url(&self, location: &Path) -> String {
        let location: &str = location.as_ref();
        format!("{}/{}", self.table_url, &location[location.rfind(DELTA_LOG).unwrap_or(0)..])
    }

    /// Runs `call` with the client and the URL of `location`, on a thread that may block.
    async fn ask<T: Send + 'static>(
        &self,
        location: &Path,
        call: impl FnOnce(&Client, String) -> lsm_mirror::Result<T> + Send + 'static,
    ) -> Result<T> {
        let (client, url) = (self.client.clone(), self.url(location));
        let answer = tokio::task::spawn_blocking(move || call(&client, url)).await.map_err(generic)?;
        answer.map_err(|error| match error.kind {
            ErrorKind::NotFound => Error::NotFound { path: self.url(location), source: error.into() },
            _ => generic(self.first_failure.get_or_init(|| error).clone()),
        })
    }

    /// The files of one folder. The kernel lists nothing but the top of the log, and ignores what is deeper.
    fn files(&self, folder: Option<&Path>, after: Option<String>) -> BoxStream<'static, Result<ObjectMeta>> {
        let (store, folder) = (self.clone(), folder.cloned().unwrap_or_default());
        let listing = async move {
            let from = after.clone();
            let list = |client: &Client, path| client.call::<Vec<Entry>>(&Request::List { path, from }).optional();
            let mut entries = store.ask(&folder, list).await?.unwrap_or_default();
            entries.retain(|entry| entry.kind == EntryKind::File && Some(&entry.name) != after.as_ref());
            let file = move |entry: Entry| Ok(meta(folder.clone().join(entry.name), entry.size, entry.modified_ms));
            Ok::<_, Error>(stream::iter(entries).map(file))
        };
        stream::once(listing).try_flatten().boxed()
    }
}

fn meta(location: Path, size: u64, modified_ms: i64) -> ObjectMeta {
    let last_modified = DateTime::<Utc>::from_timestamp_millis(modified_ms).unwrap_or_default();
    ObjectMeta { location, last_modified, size, e_tag: None, version: None }
}

fn generic(source: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::Generic { store: "mirror", source: source.into() }
}

fn unsupported() -> Error {
    Error::NotSupported { source: "this store only reads a Delta log".into() }
}

#[async_trait]
impl ObjectStore for LogStore {
    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        let read = move |client: &Client, path: String| {
            if options.head {
                let entry: Entry = client.call(&Request::Stat { path })?;
                return Ok((entry.size, entry.modified_ms, 0..0, Vec::new()));
            }
            let mut file = client.open(&path)?;
            let range = options.range.map_or(Ok(0..file.size()), |range| range.as_range(file.size()));
            let range = range.map_err(|error| ErrorKind::Io.because(format!("{path} is cut short: {error}")))?;
            let bytes = file.read_at(range.start, (range.end - range.start) as usize)?;
            // The kernel takes times only from listings and `head`.
            Ok((file.size(), 0, range, bytes))
        };
        let (size, modified_ms, range, bytes) = self.ask(location, read).await?;
        Ok(GetResult {
            payload: GetResultPayload::Stream(stream::iter([Ok(bytes::Bytes::from(bytes))]).boxed()),
            meta: meta(location.clone(), size, modified_ms),
            range,
            attributes: Default::default(),
        })
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.files(prefix, None)
    }

    fn list_with_offset(&self, prefix: Option<&Path>, offset: &Path) -> BoxStream<'static, Result<ObjectMeta>> {
        self.files(prefix, offset.filename().filter(|_| prefix != Some(offset)).map(str::to_owned))
    }

    async fn list_with_delimiter(&self, _: Option<&Path>) -> Result<ListResult> {
        Err(unsupported())
    }

    async fn put_opts(&self, _: &Path, _: PutPayload, _: PutOptions) -> Result<PutResult> {
        Err(unsupported())
    }

    async fn put_multipart_opts(&self, _: &Path, _: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        Err(unsupported())
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        Err(unsupported())
    }

    fn delete_stream(&self, locations: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        locations.map(|_| Err(unsupported())).boxed()
    }
}

impl fmt::Display for LogStore {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "the log of {}", self.table_url)
    }
}

impl fmt::Debug for LogStore {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

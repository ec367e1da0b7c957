//! The DFS calls of OneLake and ADLS Gen2, and the one Blob call that does the work of four of them.
//!
//! A retried conditional call fails against its own success when the first reply was lost, so each one that fails
//! looks at what is there before it reports a conflict.

use std::ops::Range;
use std::time::SystemTime;

use azure_core::http::headers::Headers;
use azure_core::http::{Method, RawResponse, Request};
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::pipelines::LARGE_BODY;
use super::{Azure, Service, encode_path, header, with_path, with_query};
use crate::payload::Payload;
use crate::policy::WritePermit;
use crate::store::{Expect, Found, Reach, Remote, Store, stale};
use crate::{ErrorKind, LakePath, Optional, Result, tasks};

pub(super) const STORAGE: Service = Service { name: "OneLake", scope: "https://storage.azure.com/.default" };
pub const API_VERSION: &str = "2021-06-08";
/// Large enough that a request's latency is a fifth of its time, small enough to hold many in memory.
const APPEND_BYTES: u64 = 4 << 20;
/// Sixteen connections fill a link ten times as fast as one of them.
const PARALLEL_APPENDS: usize = 16;
/// How often in a row a body may break off without one byte gained.
const FRUITLESS_READS: u32 = 8;

impl Store for Azure {
    fn list(&self, dir: &LakePath, reach: Reach) -> Result<Found> {
        let (filesystem, directory) = self.split(dir)?;
        let recursive = reach.is_recursive().to_string();
        let mut url = with_query(filesystem, &[("resource", "filesystem"), ("recursive", &recursive)]);
        if !directory.is_empty() {
            url = with_query(url, &[("directory", &directory)]);
        }
        if let Some(size) = reach.limit() {
            url = with_query(url, &[("maxResults", &size.to_string())]);
        }

        let mut found = Found { entries: Vec::new(), complete: true };
        self.continued(Method::Get, &url, &[], |reply| {
            for listed in serde_json::from_slice::<Page>(reply.body())?.paths {
                found.entries.push(listed.into_entry(dir, &directory)?);
            }
            let enough = reach.limit().is_some_and(|size| found.entries.len() >= size);
            found.complete = header(reply.headers(), "x-ms-continuation").is_none();
            Ok(!enough)
        })?;
        Ok(found)
    }

    fn stat(&self, path: &LakePath) -> Result<Option<Remote>> {
        Ok(self.stat_with_md5(path)?.map(|(found, _)| found))
    }

    fn stat_with_md5(&self, path: &LakePath) -> Result<Option<(Remote, Option<String>)>> {
        let Some(reply) = self.call(Method::Head, self.url(path)?, &[]).optional()? else { return Ok(None) };
        let size = header(reply.headers(), "content-length").and_then(|size| size.parse().ok()).unwrap_or(0);
        Ok(Some((described(path, reply.headers(), size)?, header(reply.headers(), "content-md5").map(Into::into))))
    }

    fn read(&self, path: &LakePath, etag: &str, range: Range<u64>, sink: &mut dyn FnMut(&[u8])) -> Result<()> {
        let (mut position, mut fruitless) = (range.start, 0);
        while position < range.end {
            let from = position;
            let conditions = [("range", format!("bytes={from}-{}", range.end - 1)), if_match(etag)];
            let is_ours = |status, headers: &Headers| {
                let starts_right = match header(headers, "content-range") {
                    Some(given) => status == 206 && given.starts_with(&format!("bytes {from}-")),
                    None => status == 200 && from == 0,
                };
                starts_right && header(headers, "etag").is_none_or(|given| bare(given) == etag)
            };
            let reply =
                self.stream(STORAGE, request(Method::Get, self.url(path)?, &conditions), is_ours, &mut |bytes| {
                    let wanted = &bytes[..bytes.len().min((range.end - position) as usize)];
                    position += wanted.len() as u64;
                    sink(wanted);
                });
            match reply {
                Ok(reply) if is_ours(reply.status().into(), reply.headers()) => {}
                Err(error) if !matches!(error.kind, ErrorKind::Conflict | ErrorKind::NotFound) => return Err(error),
                _ => return Err(stale(path)),
            }
            fruitless = if position == from { fruitless + 1 } else { 0 };
            if fruitless == FRUITLESS_READS {
                return Err(ErrorKind::Unavailable.because(format!("the download of {path} keeps breaking off")));
            }
        }
        Ok(())
    }

    fn write(
        &self,
        _: WritePermit,
        path: &LakePath,
        payload: &Payload,
        with_md5: bool,
    ) -> Result<(Remote, Option<String>)> {
        let url = self.url(path)?;
        self.call(Method::Put, with_query(url.clone(), &[("resource", "file")]), &[]).map_err(|error| {
            match error.kind {
                // The name is private and the call has no condition, so only what is above it can be in the way.
                ErrorKind::Conflict => ErrorKind::NotADirectory.because(error.message),
                _ => error,
            }
        })?;

        let positions: Vec<u64> = (0..payload.size).step_by(APPEND_BYTES as usize).collect();
        let md5 = std::thread::scope(|scope| {
            let hashing = (with_md5 && path.is_onelake()).then(|| scope.spawn(|| payload.md5()));
            tasks::try_map(&positions, PARALLEL_APPENDS, |&position| self.append(&url, payload, position))?;
            hashing.and_then(|hashing| hashing.join().ok()).transpose()
        })?;

        let flush = with_query(url, &[("action", "flush"), ("position", &payload.size.to_string()), ("close", "true")]);
        let properties: Vec<_> = md5.iter().map(|md5| ("x-ms-content-md5", md5.clone())).collect();
        let stored = match self.call(Method::Patch, flush, &properties) {
            Ok(reply) => described(path, reply.headers(), payload.size),
            Err(error) if matches!(error.kind, ErrorKind::Invalid | ErrorKind::Conflict) => {
                self.stat(path)?.filter(|stored| stored.size == payload.size).ok_or(error)
            }
            Err(error) => Err(error),
        };
        Ok((stored?, md5))
    }

    fn can_put(&self, path: &LakePath, size: u64) -> bool {
        path.is_onelake() && size <= LARGE_BODY && *self.blob_host_works.lock() != Some(false)
    }

    fn put_new(&self, _: WritePermit, path: &LakePath, payload: &Payload) -> Result<Remote> {
        let host = self.onelake.host_str().unwrap_or_default().replacen(".dfs.", ".blob.", 1);
        let url = with_path(&self.other_host(&host, [".blob", "onelake"])?, path.as_str().split('/'));
        let mut request =
            request(Method::Put, url, &[condition(&Expect::Absent), ("x-ms-blob-type", "BlockBlob".into())]);
        request.set_body(payload.read(0, payload.size)?);
        let reply = self.signed(STORAGE, &mut request, async |request| self.send_once(request).await);

        // A firewall may let only the DFS host through.
        let answered =
            reply.as_ref().err().is_none_or(|error| matches!(error.kind, ErrorKind::Exists | ErrorKind::Conflict));
        let mut works = self.blob_host_works.lock();
        *works = Some(answered || *works == Some(true));
        described(path, reply?.headers(), payload.size)
    }

    fn make_dir(&self, _: WritePermit, path: &LakePath) -> Result<()> {
        let url = with_query(self.url(path)?, &[("resource", "directory")]);
        match self.call(Method::Put, url, &[condition(&Expect::Absent)]) {
            Err(error) if error.kind == ErrorKind::Exists && self.stat(path)?.is_some_and(|found| found.is_dir) => {
                Ok(())
            }
            other => other.map(drop),
        }
    }

    fn rename(
        &self,
        _: WritePermit,
        from: &LakePath,
        source: &Remote,
        to: &LakePath,
        expect: &Expect,
    ) -> Result<Option<Remote>> {
        let (owner, volume, rest) = from.parts();
        let source_path = [owner].into_iter().filter(|_| from.is_onelake()).chain([volume]).chain(rest.split('/'));
        let mut headers = vec![("x-ms-rename-source", encode_path(source_path)), condition(expect)];
        if !source.is_dir {
            headers.push(("x-ms-source-if-match", format!("\"{}\"", source.etag)));
        }
        let is_source = |found: &Remote| found.is_dir == source.is_dir && (found.is_dir || found.size == source.size);
        // OneLake, unlike ADLS, gives a renamed file a new ETag, and the reply need not say which.
        let moved = (source.is_dir || !to.is_onelake()).then(|| source.renamed(to));
        match self.continued(Method::Put, &self.url(to)?, &headers, |_| Ok(true)) {
            Err(error) if matches!(error.kind, ErrorKind::NotFound | ErrorKind::Exists | ErrorKind::Conflict) => {
                let found = if self.stat(from)?.is_none() { self.stat(to)? } else { None };
                found.filter(is_source).map(|_| moved).ok_or(error)
            }
            outcome => outcome.map(|()| moved),
        }
    }

    fn delete(&self, _: WritePermit, path: &LakePath, etag: Option<&str>, recursive: bool) -> Result<()> {
        let url = with_query(self.url(path)?, &[("recursive", &recursive.to_string())]);
        let conditions: Vec<_> = etag.map(if_match).into_iter().collect();
        match self.continued(Method::Delete, &url, &conditions, |_| Ok(true)) {
            Err(error) if error.kind == ErrorKind::Conflict && self.stat(path)?.is_none() => Ok(()),
            other => other.optional().map(drop),
        }
    }
}

impl Azure {
    /// The URL of the filesystem (a workspace or a container), and the path within it.
    fn split(&self, path: &LakePath) -> Result<(Url, String)> {
        let (owner, volume, rest) = path.parts();
        Ok(if path.is_onelake() {
            (with_path(&self.onelake, [owner]), path.as_str()[owner.len() + 1..].to_owned())
        } else {
            (with_path(&self.other_host(owner, [".account", owner])?, [volume]), rest.to_owned())
        })
    }

    fn url(&self, path: &LakePath) -> Result<Url> {
        let (filesystem, within) = self.split(path)?;
        Ok(with_path(&filesystem, within.split('/')))
    }

    fn call(&self, method: Method, url: Url, headers: &[Header]) -> Result<RawResponse> {
        self.send(STORAGE, request(method, url, headers))
    }

    /// Repeats a call while it returns a continuation and `page` wants more.
    fn continued(
        &self,
        method: Method,
        url: &Url,
        headers: &[Header],
        mut page: impl FnMut(&RawResponse) -> Result<bool>,
    ) -> Result<()> {
        let mut next = url.clone();
        loop {
            let reply = self.call(method, next, headers)?;
            match (page(&reply)?, header(reply.headers(), "x-ms-continuation")) {
                (true, Some(token)) => next = with_query(url.clone(), &[("continuation", token)]),
                _ => return Ok(()),
            }
        }
    }

    fn append(&self, url: &Url, payload: &Payload, position: u64) -> Result<()> {
        // Bounds the memory of all large uploads together.
        static LARGE_BODIES: tokio::sync::Semaphore = tokio::sync::Semaphore::const_new(2 * PARALLEL_APPENDS);
        let length = APPEND_BYTES.min(payload.size - position);
        let _room = (length > APPEND_BYTES / 8).then(|| tasks::block_on(LARGE_BODIES.acquire()));

        let url = with_query(url.clone(), &[("action", "append"), ("position", &position.to_string())]);
        let mut request = request(Method::Patch, url, &[]);
        request.set_body(payload.read(position, length)?);
        self.send(STORAGE, request).map(drop)
    }
}

type Header = (&'static str, String);

fn request(method: Method, url: Url, headers: &[Header]) -> Request {
    let mut request = Request::new(url, method);
    request.insert_header("x-ms-version", API_VERSION);
    for (name, value) in headers {
        request.insert_header(*name, value.clone());
    }
    request
}

fn if_match(etag: &str) -> Header {
    ("if-match", format!("\"{etag}\""))
}

fn condition(expect: &Expect) -> Header {
    match expect {
        Expect::Absent => ("if-none-match", "*".into()),
        Expect::Version(etag) => if_match(etag),
    }
}

/// ETags are quoted in headers and bare in listings.
fn bare(etag: &str) -> &str {
    etag.trim_matches('"')
}

fn described(path: &LakePath, headers: &Headers, size: u64) -> Result<Remote> {
    let is_dir = header(headers, "x-ms-resource-type") == Some("directory");
    entry(path.name(), is_dir, size, header(headers, "etag"), header(headers, "last-modified"))
}

fn entry(name: &str, is_dir: bool, size: u64, etag: Option<&str>, modified: Option<&str>) -> Result<Remote> {
    // Without one, two versions of a file could not be told apart.
    let etag = etag
        .or(is_dir.then_some(""))
        .ok_or_else(|| ErrorKind::Io.because(format!("OneLake gave no ETag for {name}")))?;
    let modified = modified.and_then(|text| chrono::DateTime::parse_from_rfc2822(text).ok());
    let modified = modified.map_or(SystemTime::UNIX_EPOCH, SystemTime::from);
    Ok(Remote { name: name.into(), is_dir, size, etag: bare(etag).into(), modified })
}

#[derive(Deserialize)]
struct Page {
    paths: Vec<Listed>,
}

/// OneLake sends every value as a string; the specification has numbers and booleans.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listed {
    name: String,
    #[serde(default)]
    is_directory: Value,
    #[serde(default)]
    content_length: Value,
    etag: Option<String>,
    last_modified: Option<String>,
}

impl Listed {
    fn into_entry(self, dir: &LakePath, directory: &str) -> Result<(String, Remote)> {
        // Counting segments holds even where the service spells the item differently than we asked for it.
        let skipped = directory.split('/').filter(|segment| !segment.is_empty()).count();
        let relative = self.name.splitn(skipped + 1, '/').nth(skipped);
        let relative = relative.ok_or_else(|| ErrorKind::NotADirectory.because(format!("{dir} is a file")))?;
        let (parent, name) = relative.rsplit_once('/').unwrap_or(("", relative));

        let is_dir = self.is_directory == true || self.is_directory == "true";
        let size = self.content_length.as_u64().or_else(|| self.content_length.as_str()?.parse().ok());
        let size = size
            .or(is_dir.then_some(0))
            .ok_or_else(|| ErrorKind::Io.because(format!("OneLake gave no size for {name}")))?;
        Ok((parent.to_owned(), entry(name, is_dir, size, self.etag.as_deref(), self.last_modified.as_deref())?))
    }
}

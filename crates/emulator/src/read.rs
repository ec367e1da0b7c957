//! Conditions, properties and ranged reads, which DFS and Blob share.

use std::fs::File;
use std::ops::Range;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::Operation;
use crate::location::Location;
use crate::reply::{Content, Failure, Outcome, Reply};
use crate::request::{Request, Service};
use crate::storage::Version;
use crate::world::World;

pub fn matches(condition: &str, version: Option<&Version>) -> bool {
    let mut etags = condition.split(',').map(|etag| etag.trim().trim_matches('"'));
    version.is_some_and(|version| etags.any(|etag| etag == "*" || etag == version.etag))
}

/// Checks `If-Match` and `If-None-Match` against what is at the request's path now.
pub fn check_conditions(request: &Request, current: Option<&Version>) -> Outcome<()> {
    let not_met = |status| Failure::new(status, "ConditionNotMet", "The conditional header is not met.");
    if request.header("if-match").is_some_and(|condition| !matches(condition, current)) {
        return Err(not_met(412));
    }
    match request.header("if-none-match").filter(|condition| matches(condition, current)) {
        None => Ok(()),
        Some(_) if !request.operation().is_change() => Err(not_met(304)),
        Some("*") => {
            let code = if request.service == Service::Blob { "BlobAlreadyExists" } else { "PathAlreadyExists" };
            Err(Failure::new(409, code, "The specified path already exists."))
        }
        Some(_) => Err(not_met(412)),
    }
}

/// Answers GET and HEAD.
pub fn serve(world: &World, request: &Request, location: &Location) -> Outcome {
    let is_read = request.operation() == Operation::Read;
    let as_dfs = request.service == Service::Dfs && (is_read || request.query("action").is_some());
    let missing = || Failure::not_found(if as_dfs { "PathNotFound" } else { "BlobNotFound" });
    let mut version = location.version().ok_or_else(missing)?;
    let file = (!version.is_folder).then(|| File::open(&location.disk)).transpose().map_err(|_| missing())?;
    if let Some(file) = &file {
        // The path may have been replaced since it was looked at.
        version = Version::of(&file.metadata()?);
    }
    check_conditions(request, Some(&version))?;

    let mut reply = Reply::new(200)
        .version(&version)
        .header("content-type", "application/octet-stream")
        .header("accept-ranges", "bytes")
        .header("x-ms-creation-time", httpdate::fmt_http_date(version.created))
        .header("x-ms-resource-type", if version.is_folder { "directory" } else { "file" })
        .header("x-ms-blob-type", "BlockBlob")
        .header("x-ms-owner", "$superuser")
        .header("x-ms-group", "$superuser")
        .header("x-ms-permissions", "---------");
    if request.query("action") != Some("getStatus") {
        let properties = world.storage.lock().properties(&version);
        reply = with_metadata(reply, &properties.metadata);
        reply = properties.content_md5.iter().filter(|_| !is_read).fold(reply, |it, md5| it.header("content-md5", md5));
    }
    let Some(file) = file else { return Ok(reply.header("x-ms-meta-hdi_isfolder", "true")) };
    let mut range = 0..version.size;
    if let Some(header) = request.header("x-ms-range").or(request.header("range")).filter(|_| is_read) {
        range = parse_range(header, version.size)?;
        reply = reply.header("content-range", format!("bytes {}-{}/{}", range.start, range.end - 1, version.size));
        reply.status = 206;
    }
    reply.content = Content::File { file, range, etag: version.etag };
    Ok(reply)
}

fn with_metadata(mut reply: Reply, metadata: &[(String, String)]) -> Reply {
    let mut pairs = Vec::new();
    for (name, value) in metadata {
        reply = reply.header(&format!("x-ms-meta-{name}"), value);
        pairs.push(format!("{name}={}", BASE64_STANDARD.encode(value)));
    }
    reply.header("x-ms-properties", pairs.join(","))
}

/// Azure knows `bytes=a-b` and `bytes=a-`, but no suffix range.
fn parse_range(header: &str, size: u64) -> Outcome<Range<u64>> {
    let bounds = header.strip_prefix("bytes=").and_then(|range| range.split_once('-')).and_then(|(first, last)| {
        let last = if last.is_empty() { u64::MAX } else { last.parse().ok()? };
        first.parse::<u64>().ok().filter(|first| *first <= last).zip(Some(last))
    });
    let (first, last) = bounds.ok_or(Failure::new(400, "InvalidHeaderValue", "The Range header is invalid."))?;
    if first >= size {
        return Err(Failure::new(416, "InvalidRange", "The range is invalid for the size of the resource."));
    }
    Ok(first..last.min(size - 1) + 1)
}

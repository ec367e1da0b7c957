//! The ADLS Gen2 (DFS) API, as OneLake serves it.

use std::fs;
use std::time::UNIX_EPOCH;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use crate::Operation;
use crate::listing::{self, Entry, Page, Query, Token};
use crate::location::{Location, not_allowed_on_path};
use crate::read::{self, check_conditions};
use crate::reply::{Failure, Outcome, Reply};
use crate::request::{Request, Service};
use crate::storage::{Properties, Version};
use crate::world::World;

/// From 1601, where `creationTime` starts, to 1970, in its ticks of 100 ns.
const TICKS_BEFORE_1970: u128 = 116_444_736_000_000_000;
const OWNER: &str = "00000000-0000-0000-0000-000000000001";

pub fn serve(world: &World, request: &Request) -> Outcome {
    if request.query("comp").or(request.query("restype")).is_some() {
        return Err(Failure::new(400, "IncorrectEndpointError", "Blob requests must use the Blob endpoint."));
    }
    if request.header("x-ms-version").is_none() {
        return Err(Failure::new(400, "MissingRequiredHeader", "x-ms-version is required with a bearer token."));
    }
    let location = Location::of(world, request)?;
    let operation = request.operation();
    if operation != Operation::Append && request.body_len() > 0 {
        return Err(Failure::new(400, "ContentLengthMustBeZero", "This request takes no body."));
    }
    match operation {
        Operation::List => list(world, request, location),
        Operation::Properties if location.is_managed() && world.options().refuse_managed_head => {
            Err(not_allowed_on_path())
        }
        Operation::Properties | Operation::Read => read::serve(world, request, &location),
        Operation::Create | Operation::Mkdir => create(world, request, &location),
        Operation::Append | Operation::Flush => update(world, request, &location),
        Operation::Rename => rename(world, request, &location),
        Operation::Delete => delete(world, request, &location),
        _ => Err(Failure::unsupported()),
    }
}

fn list(world: &World, request: &Request, location: Location) -> Outcome {
    let query = Query {
        folder: &location,
        recursive: request.required("recursive")?,
        prefix: "",
        from: request.query("beginFrom").filter(|_| world.options().honour_begin_from).unwrap_or(""),
        max_results: request.optional("maxResults")?,
        token: request.query("continuation"),
    };
    let version = location.version().ok_or(Failure::not_found("PathNotFound"))?;
    let page = if version.is_folder {
        listing::page(world, &query)?
    } else {
        Page { entries: vec![Entry { location, version }], token: None }
    };
    let mark_shortcuts = request.flag("getShortcutMetadata")?;
    let paths: Vec<_> = page.entries.iter().map(|entry| entry_json(entry, mark_shortcuts)).collect();
    let body = format!(r#"{{"paths":[{}],"ContinuationToken":null}}"#, paths.join(","));
    let reply = Reply::new(200).text("application/json;charset=utf-8", body);
    Ok(page.token.into_iter().fold(reply, |reply, token| reply.header("x-ms-continuation", token)))
}

/// Every value is a string. Building a JSON tree for each entry would dominate a listing of a million.
fn entry_json(Entry { location, version }: &Entry, mark_shortcuts: bool) -> String {
    let ticks = version.created.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() / 100 + TICKS_BEFORE_1970;
    format!(
        concat!(
            r#"{{"name":{},"creationTime":"{}","lastModified":"{}","etag":"{}","contentLength":"{}",{}{}"#,
            r#""owner":"{owner}","group":"{owner}","permissions":"rw-r-----","expiryTime":"0"}}"#
        ),
        Value::from(location.name.as_str()),
        ticks,
        httpdate::fmt_http_date(version.modified),
        version.etag,
        version.size,
        if version.is_folder { r#""isDirectory":"true","# } else { "" },
        if mark_shortcuts && location.is_shortcut() { r#""isShortcut":"true","# } else { "" },
        owner = OWNER,
    )
}

fn create(world: &World, request: &Request, location: &Location) -> Outcome {
    let mut storage = world.storage.lock();
    check_conditions(request, location.version().as_ref())?;
    location.check_writable(world)?;
    let version = if request.operation() == Operation::Mkdir {
        fs::create_dir_all(&location.disk)?;
        Version::of(&fs::metadata(&location.disk)?)
    } else if location.disk.is_dir() {
        return Err(wrong_type());
    } else {
        let properties = Properties { metadata: metadata(request)?, ..Properties::default() };
        let empty = storage.stage(&[])?.into_temp_path();
        storage.publish(empty, &location.disk, properties)?
    };
    Ok(Reply::new(201).version(&version))
}

fn wrong_type() -> Failure {
    Failure::new(409, "PathConflict", "The path exists with another resource type.")
}

fn metadata(request: &Request) -> Outcome<Vec<(String, String)>> {
    let decode = |pair: &str| {
        let (name, value) = pair.trim().split_once('=')?;
        Some((name.to_owned(), String::from_utf8(BASE64_STANDARD.decode(value).ok()?).ok()?))
    };
    let pairs = request.header("x-ms-properties").unwrap_or("").split_terminator(',');
    pairs.map(decode).collect::<Option<_>>().ok_or(Failure::new(400, "InvalidHeaderValue", "Bad x-ms-properties."))
}

/// Append and Flush, or both at once.
fn update(world: &World, request: &Request, location: &Location) -> Outcome {
    location.check_writable(world)?;
    let position: u64 = request.required("position")?;
    let is_append = request.operation() == Operation::Append;
    let flushes = !is_append || request.flag("flush")?;
    let mut storage = world.storage.lock();
    let version = location.version().ok_or(Failure::not_found("PathNotFound"))?;
    if version.is_folder {
        return Err(wrong_type());
    }
    if storage.properties(&version).written_as_blob {
        return Err(Failure::new(409, "InvalidFlushOperation", "The file was written by the Blob API."));
    }
    if flushes {
        check_conditions(request, Some(&version))?;
    }
    if is_append {
        if request.body_len() == 0 {
            return Err(Failure::new(400, "InvalidHeaderValue", "An append needs a body."));
        }
        if position < version.size {
            return Err(Failure::new(400, "InvalidQueryParameterValue", "Flushed bytes cannot be rewritten."));
        }
        storage.append(&version, position, &request.body)?;
    }
    if flushes {
        let retain = request.flag("retainUncommittedData")?;
        let md5 = request.header("x-ms-content-md5").filter(|_| world.options().keep_md5).map(Into::into);
        let flushed = storage.flush(&location.disk, &version, position + request.body_len(), retain, md5)?;
        if !is_append {
            return Ok(Reply::new(200).version(&flushed));
        }
    }
    Ok(Reply::new(202))
}

/// Work on a folder may have to be continued. Here nothing happens until it is, so a client that stops early is caught.
fn unfinished(world: &World, request: &Request, version: &Version, status: u16) -> Outcome<Option<Reply>> {
    let token = request.query("continuation").map_or_else(|| Ok(Token::at(String::new())), Token::decode)?;
    let next = token.empty_page(world).filter(|_| version.is_folder && request.service == Service::Dfs);
    Ok(next.map(|token| Reply::new(status).header("x-ms-continuation", token)))
}

fn rename(world: &World, request: &Request, destination: &Location) -> Outcome {
    let source = Location::source_of(world, request)?;
    source.check_writable(world)?;
    destination.check_writable(world)?;
    let is_onelake = !request.path.starts_with("/.account/");
    if is_onelake && source.name.split('/').next() != destination.name.split('/').next() {
        return Err(Failure::new(403, "Forbidden", "A path cannot be renamed into another item."));
    }
    let mut storage = world.storage.lock();
    let version = source.version().ok_or(Failure::not_found("SourcePathNotFound"))?;
    if request.header("x-ms-source-if-match").is_some_and(|etags| !read::matches(etags, Some(&version))) {
        return Err(Failure::new(412, "SourceConditionNotMet", "The source's conditional header is not met."));
    }
    let replaced = destination.version();
    check_conditions(request, replaced.as_ref())?;
    if destination.disk.starts_with(&source.disk) {
        return Err(Failure::new(409, "InvalidRenameSourcePath", "A path cannot be moved onto or into itself."));
    }
    match &replaced {
        Some(replaced) if replaced.is_folder != version.is_folder => {
            let message = "The source and the destination are of different resource types.";
            return Err(Failure::new(409, "InvalidSourceOrDestinationResourceType", message));
        }
        Some(replaced) if replaced.is_folder && !destination.children().is_empty() => {
            return Err(Failure::new(409, "PathAlreadyExists", "The destination is a directory that is not empty."));
        }
        _ => {}
    }
    let parent = Location::find(world, request.path.trim_end_matches('/').rsplit_once('/').unwrap_or_default().0)?;
    if !parent.version().is_some_and(|parent| parent.is_folder) {
        return Err(Failure::not_found("RenameDestinationParentPathNotFound"));
    }
    if let Some(reply) = unfinished(world, request, &version, 201)? {
        return Ok(reply);
    }
    // A managed folder exists whether or not it is on disk.
    fs::create_dir_all(&parent.disk)?;
    fs::rename(&source.disk, &destination.disk)?;
    replaced.inspect(|replaced| storage.forget(replaced));
    // As seen on OneLake. ADLS keeps the ETag.
    if is_onelake && !version.is_folder {
        let properties = storage.properties(&version);
        storage.forget(&version);
        storage.stamp(&destination.disk, properties)?;
    }
    Ok(Reply::new(201))
}

/// Deleting a shortcut removes only the link. A path inside one leads to its target, and is deleted there.
pub fn delete(world: &World, request: &Request, location: &Location) -> Outcome {
    location.check_writable(world)?;
    let as_blob = request.service == Service::Blob;
    let mut storage = world.storage.lock();
    let version =
        location.version().ok_or(Failure::not_found(if as_blob { "BlobNotFound" } else { "PathNotFound" }))?;
    check_conditions(request, Some(&version))?;
    if !version.is_folder || location.is_shortcut() {
        fs::remove_file(&location.disk)?;
    } else if as_blob || !request.required::<bool>("recursive")? {
        fs::remove_dir(&location.disk)?;
    } else if let Some(reply) = unfinished(world, request, &version, 200)? {
        return Ok(reply);
    } else {
        fs::remove_dir_all(&location.disk)?;
    }
    storage.forget(&version);
    Ok(Reply::new(if as_blob { 202 } else { 200 }))
}

//! The part of the Blob API that rclone needs, over the same files.

use std::fs::{self, File};
use std::io;

use crate::listing::{self, Entry, Page, Query};
use crate::location::{Location, segments};
use crate::read::{self, check_conditions};
use crate::reply::{Failure, Outcome, Reply, escape_xml};
use crate::request::Request;
use crate::storage::Properties;
use crate::world::World;
use crate::{Operation, dfs};

pub fn serve(world: &World, request: &Request) -> Outcome {
    let location = Location::of(world, request)?;
    match request.operation() {
        Operation::List => list(world, request, location),
        Operation::Properties | Operation::Read => read::serve(world, request, &location),
        Operation::Delete => dfs::delete(world, request, &location),
        Operation::Unsupported => Err(Failure::unsupported()),
        _ => put(world, request, &location),
    }
}

fn list(world: &World, request: &Request, container: Location) -> Outcome {
    let full_prefix = request.query("prefix").unwrap_or("");
    let (folder, prefix) = full_prefix.rsplit_once('/').unwrap_or(("", full_prefix));
    let recursive = request.query("delimiter").is_none_or(str::is_empty);
    let folder = container.descend(&segments(folder)?)?;
    let token = request.query("marker").filter(|marker| !marker.is_empty());
    let query =
        Query { folder: &folder, recursive, prefix, from: "", max_results: request.optional("maxresults")?, token };
    let Page { entries, token } = listing::page(world, &query)?;
    let blobs: String = entries.iter().map(|entry| entry_xml(world, entry, recursive)).collect();
    Ok(Reply::new(200).xml(&format!(
        "<EnumerationResults><Prefix>{}</Prefix><Blobs>{blobs}</Blobs><NextMarker>{}</NextMarker></EnumerationResults>",
        escape_xml(full_prefix),
        token.unwrap_or_default(),
    )))
}

fn entry_xml(world: &World, Entry { location, version }: &Entry, recursive: bool) -> String {
    let name = escape_xml(&location.name);
    if version.is_folder && !recursive {
        return format!("<BlobPrefix><Name>{name}/</Name></BlobPrefix>");
    }
    let mut metadata = world.storage.lock().properties(version).metadata;
    if version.is_folder {
        metadata.push(("hdi_isfolder".into(), "true".into()));
    }
    let metadata: String =
        metadata.iter().map(|(key, value)| format!("<{key}>{}</{key}>", escape_xml(value))).collect();
    format!(
        "<Blob><Name>{name}</Name><Properties><Last-Modified>{}</Last-Modified><Etag>{}</Etag>\
         <Content-Length>{}</Content-Length><Content-Type>application/octet-stream</Content-Type>\
         <BlobType>BlockBlob</BlobType></Properties><Metadata>{metadata}</Metadata></Blob>",
        httpdate::fmt_http_date(version.modified),
        version.etag,
        version.size,
    )
}

fn put(world: &World, request: &Request, location: &Location) -> Outcome {
    location.check_writable(world)?;
    let mut storage = world.storage.lock();
    check_conditions(request, location.version().as_ref())?;
    let metadata: Vec<(String, String)> = request
        .headers
        .iter()
        .filter_map(|(name, value)| {
            Some((name.as_str().strip_prefix("x-ms-meta-")?.into(), value.to_str().ok()?.into()))
        })
        .collect();
    if metadata.iter().any(|(name, _)| name == "hdi_isfolder") {
        fs::create_dir_all(&location.disk)?;
        return Ok(Reply::new(201));
    }
    let properties = Properties { metadata, written_as_blob: true, content_md5: None };
    let staged = match request.operation() {
        Operation::SetMetadata => return Ok(Reply::new(200).version(&storage.stamp(&location.disk, properties)?)),
        Operation::PutBlock => {
            let block = storage.stage(&request.body)?.into_temp_path();
            storage.blocks.entry(location.disk.clone()).or_default().insert(request.required("blockid")?, block);
            return Ok(Reply::new(201));
        }
        Operation::PutBlockList => {
            let mut staged = storage.stage(&[])?;
            for id in block_ids(&String::from_utf8_lossy(&request.body.concat())) {
                let block = storage.blocks.get(&location.disk).and_then(|blocks| blocks.get(id));
                let block = block.ok_or(Failure::new(400, "InvalidBlockList", "A listed block was not uploaded."))?;
                io::copy(&mut File::open(block)?, staged.as_file_mut())?;
            }
            staged
        }
        _ => storage.stage(&request.body)?,
    };
    storage.blocks.remove(&location.disk);
    Ok(Reply::new(201).version(&storage.publish(staged.into_temp_path(), &location.disk, properties)?))
}

/// Block ids are Base64, so they hold no markup.
fn block_ids(xml: &str) -> impl Iterator<Item = &str> {
    xml.split('<').filter_map(|element| element.strip_prefix("Latest>").or(element.strip_prefix("Uncommitted>")))
}

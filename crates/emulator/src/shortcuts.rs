//! Shortcuts, which are symlinks on disk, as Fabric REST describes them.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::catalog::{Item, item_id, workspace_id};
use crate::location::relative;

const CONNECTION: &str = "00000000-0000-0000-0000-000000000002";

pub fn list(root: &Path, item: &Item) -> Vec<Value> {
    let (mut links, mut folders) = (Vec::new(), vec![item.folder.clone()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            match entry.file_type() {
                Ok(kind) if kind.is_symlink() => links.push(entry.path()),
                Ok(kind) if kind.is_dir() => folders.push(entry.path()),
                _ => {}
            }
        }
    }
    links.sort_unstable();
    links.iter().filter_map(|link| describe(root, item, link)).collect()
}

fn describe(root: &Path, item: &Item, link: &Path) -> Option<Value> {
    let inside_item = relative(link, &item.folder)?;
    let (folder, name) = inside_item.rsplit_once('/')?;
    let target = relative(&link.canonicalize().ok()?, root).unwrap_or_default();
    let external = |location: String, subpath: &str| json!({"location": location, "subpath": format!("/{subpath}"), "connectionId": CONNECTION});
    let mut parts = target.splitn(3, '/');
    let target = match [(); 3].map(|()| parts.next().unwrap_or("")) {
        [".s3", bucket, path] => {
            json!({"type": "AmazonS3", "amazonS3": external(format!("https://{bucket}.s3.amazonaws.com"), path)})
        }
        [".account", host, path] => json!({"type": "AdlsGen2", "adlsGen2": external(format!("https://{host}"), path)}),
        [workspace, item, path] if !path.is_empty() => json!({
            "type": "OneLake",
            "oneLake": {"workspaceId": workspace_id(workspace), "itemId": item_id(workspace, item), "path": path},
        }),
        _ => json!({"type": "AdlsGen2", "adlsGen2": external("https://elsewhere.dfs.core.windows.net".into(), name)}),
    };
    Some(json!({"path": format!("/{folder}"), "name": name, "target": target}))
}

//! Finds the items of a Fabric Git export, by path or by display name.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::Value;
use walkdir::{DirEntry, WalkDir};

use crate::{Error, Format, Result, metadata, text};

/// Folders that hold thousands of files and never an item.
const SKIPPED_FOLDERS: [&str; 4] = ["node_modules", "__pycache__", "site-packages", "venv"];

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Item {
    /// The display name, which Fabric does not keep equal to the folder's name.
    pub name: String,
    /// The `logicalId` of its `.platform` file.
    pub id: Option<String>,
    /// A notebook's source file, or another item's folder.
    pub path: PathBuf,
}

/// The notebook that a run names: by a path from the notebook that asks for it, the project or the Git export, else by
/// display name in the export. Without an export, `None` leaves it to the workspace.
pub fn notebook(reference: &str, asker: Option<&Path>, project: &Path, export: Option<&Path>) -> Result<Option<Item>> {
    let bases = [asker.and_then(Path::parent), Some(project), export];
    match bases.into_iter().flatten().find_map(|base| notebook_at(&base.join(reference))) {
        None => export.map(|root| notebook_named(reference, root)).transpose(),
        found => Ok(found),
    }
}

/// The notebook that is this file or folder.
pub fn notebook_at(path: &Path) -> Option<Item> {
    if path.is_dir() {
        return notebook_in(path);
    }
    if !path.is_file() || Format::of(path).is_none() {
        return None;
    }
    Some(match path.parent() {
        Some(folder) if is_content(path) => item(folder, path.to_owned()),
        _ => loose(path),
    })
}

/// Every notebook below `root`: item folders, and `.ipynb` files that stand alone.
pub fn notebooks(root: &Path) -> Result<Vec<Item>> {
    items(root, |entry| match entry.path() {
        folder if entry.file_type().is_dir() => notebook_in(folder),
        file => matches!(Format::of(file), Some(Format::Ipynb)).then(|| loose(file)),
    })
}

/// The notebook below `root` that has this display name.
fn notebook_named(name: &str, root: &Path) -> Result<Item> {
    // `%run` is also written with a leading slash, or with the workspace folder before the name.
    let name = name.rsplit('/').next().unwrap_or(name);
    choose("notebook", name, root, notebooks(root)?)
}

/// The variable library below `root` that has this display name.
pub fn library_named(name: &str, root: &Path) -> Result<Item> {
    let libraries = items(root, |entry| {
        let folder = entry.path();
        (entry.file_type().is_dir() && folder.join("variables.json").is_file()).then(|| item(folder, folder.to_owned()))
    })?;
    choose("variable library", name, root, libraries)
}

/// The environment below `root` that has this `logicalId`.
pub(crate) fn environment_with_id(id: &str, root: &Path) -> Result<Option<Item>> {
    let environments = items(root, |entry| {
        let folder = entry.path();
        let is_environment = folder.extension().is_some_and(|kind| kind.eq_ignore_ascii_case("Environment"));
        (entry.file_type().is_dir() && is_environment).then(|| item(folder, folder.to_owned()))
    })?;
    Ok(environments.into_iter().find(|item| item.id.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(id))))
}

fn items(root: &Path, recognize: impl Fn(&DirEntry) -> Option<Item>) -> Result<Vec<Item>> {
    std::fs::read_dir(root).map_err(|cause| Error::Unreadable { path: root.to_owned(), cause })?;
    let is_skipped = |name: &str| name.starts_with('.') || SKIPPED_FOLDERS.contains(&name);
    let mut walk = WalkDir::new(root)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(|entry| entry.depth() == 0 || !is_skipped(&entry.file_name().to_string_lossy()));
    let mut found = Vec::new();
    while let Some(entry) = walk.next() {
        // A broken link or a private folder elsewhere in the tree must not hide every item.
        let Ok(entry) = entry else { continue };
        if let Some(item) = recognize(&entry) {
            found.push(item);
            if entry.file_type().is_dir() {
                walk.skip_current_dir();
            }
        }
    }
    Ok(found)
}

/// An exact match beats one in another letter case or with stray spaces.
fn choose(what: &str, name: &str, root: &Path, items: Vec<Item>) -> Result<Item> {
    let relaxed = |name: &str| name.trim().to_lowercase();
    let mut matches: Vec<&Item> = items.iter().filter(|item| item.name == name).collect();
    if matches.is_empty() {
        matches = items.iter().filter(|item| relaxed(&item.name) == relaxed(name)).collect();
    }
    match matches[..] {
        [only] => Ok(only.clone()),
        [] => {
            let near = text::suggest(name, items.iter().map(|item| item.name.as_str()));
            Err(Error::NotFound(format!("no {what} is named '{name}' under {}.{near}", root.display())))
        }
        _ => {
            let paths: Vec<_> = matches.iter().map(|item| item.path.display().to_string()).collect();
            Err(Error::Invalid(format!(
                "more than one {what} is named '{name}': {}. Rename one, or set notebooks.root to one workspace's folder.",
                paths.join(", ")
            )))
        }
    }
}

fn is_content(file: &Path) -> bool {
    file.file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case("notebook-content")) && Format::of(file).is_some()
}

fn notebook_in(folder: &Path) -> Option<Item> {
    let content = folder.read_dir().ok()?.flatten().map(|entry| entry.path()).filter(|file| is_content(file)).min()?;
    Some(item(folder, content))
}

fn loose(file: &Path) -> Item {
    Item { name: file.file_stem().unwrap_or_default().to_string_lossy().into_owned(), id: None, path: file.to_owned() }
}

fn item(folder: &Path, path: PathBuf) -> Item {
    let platform: Value = text::read(&folder.join(".platform"))
        .ok()
        .and_then(|text| serde_json::from_str(&text).ok())
        .unwrap_or_default();
    let name = match metadata::text(&platform, "/metadata/displayName") {
        Some(name) => name.to_owned(),
        None => loose(folder).name.replace("&#32;", " "),
    };
    Item { name, id: metadata::text(&platform, "/config/logicalId").map(str::to_owned), path }
}

//! Workspaces and items: the first two levels of folders, with GUIDs derived from their names.

use std::fs;
use std::path::{Path, PathBuf};

use uuid::Uuid;

pub fn workspace_id(name: &str) -> String {
    Uuid::new_v5(&Uuid::NAMESPACE_URL, name.as_bytes()).to_string()
}

/// `item` is the folder's name, such as `Sales.Lakehouse`.
pub fn item_id(workspace: &str, item: &str) -> String {
    workspace_id(&format!("{workspace}/{item}"))
}

pub struct Workspace {
    pub id: String,
    pub name: String,
    pub folder: PathBuf,
}

pub struct Item {
    pub id: String,
    pub name: String,
    pub kind: String,
    pub folder: PathBuf,
}

/// The names in a folder, sorted. A folder that is missing has none.
pub fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort_unstable();
    names
}

fn visible_folders(parent: &Path) -> impl Iterator<Item = (String, PathBuf)> {
    names_in(parent).into_iter().filter_map(move |name| {
        let folder = parent.join(&name);
        (!name.starts_with('.') && folder.is_dir()).then_some((name, folder))
    })
}

pub fn workspaces(root: &Path) -> impl Iterator<Item = Workspace> {
    visible_folders(root).map(|(name, folder)| Workspace { id: workspace_id(&name), name, folder })
}

impl Workspace {
    pub fn items(&self) -> impl Iterator<Item = Item> {
        visible_folders(&self.folder).filter_map(|(full_name, folder)| {
            let (name, kind) = full_name.rsplit_once('.')?;
            Some(Item { id: item_id(&self.name, &full_name), name: name.into(), kind: kind.into(), folder })
        })
    }
}

impl Item {
    pub fn full_name(&self) -> String {
        format!("{}.{}", self.name, self.kind)
    }

    pub fn is_lakehouse(&self) -> bool {
        self.kind == "Lakehouse"
    }

    pub fn has_schemas(&self) -> bool {
        let dbo = self.folder.join("Tables/dbo");
        dbo.is_dir() && !dbo.join("_delta_log").exists()
    }
}

//! Copying files and folders, within the lake and to and from the local disk.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use super::draft::Destination;
use super::{Afterwards, Appends, IfExists};
use crate::error::on_disk;
use crate::payload::Payload;
use crate::{ErrorKind, FileRef, LakePath, Mirror, Node, Result, delta_log, tasks, windows_names};

/// Each copy holds a buffer and may use several connections.
const PARALLEL_COPIES: usize = tasks::MAX_REQUESTS - 8;

pub enum Place {
    Lake(LakePath),
    Disk(PathBuf),
}

pub struct Copying<'a> {
    pub replace: bool,
    /// Stores small new files in one request, after which Hadoop cannot append to them.
    pub fast: bool,
    /// Asked as the copy goes on, which stops once this is false.
    pub is_wanted: &'a (dyn Fn() -> bool + Sync),
}

enum Item {
    Dir,
    File(Original),
    Symlink(std::sync::Arc<str>),
}

enum Original {
    Lake(FileRef),
    Disk(PathBuf),
}

enum Target<'a> {
    Lake(Destination),
    Disk(&'a Path),
}

impl Mirror {
    /// Copies a file, or a folder with all that it holds.
    pub fn copy(&self, from: &Place, to: &Place, how: &Copying) -> Result<()> {
        self.refuse_copy_into_itself(from, to)?;
        let items = match from {
            Place::Lake(root) => self.items_in_lake(root)?,
            Place::Disk(root) => items_on_disk(root)?,
        };
        let (mut dirs, mut links, mut files, mut commits) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (relative, item) in items {
            let place = to.join(&relative)?;
            let is_commit = matches!(&place, Place::Lake(path) if delta_log::is_commit(path));
            match (item, place) {
                (Item::Dir, place) => dirs.push((relative.split_terminator('/').count(), place)),
                (Item::File(original), place) if is_commit => commits.push((original, place)),
                (Item::File(original), place) => files.push((original, place)),
                (Item::Symlink(link), Place::Lake(path)) => links.push((path, link)),
                (Item::Symlink(_), Place::Disk(_)) => {
                    return Err(ErrorKind::NotPermitted.because(format!("{relative} is a symlink; copy it with `cp`")));
                }
            }
        }

        dirs.sort_by_key(|(depth, _)| *depth);
        for level in dirs.chunk_by(|a, b| a.0 == b.0) {
            tasks::try_map(level, PARALLEL_COPIES, |(_, dir)| match dir {
                Place::Lake(dir) => self.make_dirs(dir),
                Place::Disk(dir) => fs::create_dir_all(dir).map_err(on_disk(dir.display())),
            })?;
        }
        links.iter().try_for_each(|(path, link)| self.symlink(path, link))?;
        self.copy_files(&files, how)?;
        // Last and in order, so that a reader of the copy never meets a commit without its files.
        commits.chunks(1).try_for_each(|commit| self.copy_files(commit, how))
    }

    fn refuse_copy_into_itself(&self, from: &Place, to: &Place) -> Result<()> {
        let is_within = match (from, to) {
            (Place::Lake(from), Place::Lake(to)) => self.follow(to)?.starts_with(&self.follow(from)?),
            (Place::Disk(from), Place::Disk(to)) => {
                to.ancestors().any(|above| same_file::is_same_file(from, above).unwrap_or(false))
            }
            _ => false,
        };
        if is_within { Err(ErrorKind::Invalid.because("a path cannot be copied onto or into itself")) } else { Ok(()) }
    }

    fn items_in_lake(&self, root: &LakePath) -> Result<Vec<(String, Item)>> {
        let item = |(path, node): (LakePath, Node)| {
            let item = match node {
                Node::Dir(_) => Item::Dir,
                Node::File(file) => Item::File(Original::Lake(file)),
                Node::Symlink(link, _) => Item::Symlink(link),
            };
            (path.strip_prefix(root).unwrap_or_default().to_owned(), item)
        };
        Ok(self.walk(root)?.into_iter().map(item).collect())
    }

    fn copy_files(&self, files: &[(Original, Place)], how: &Copying) -> Result<()> {
        // Every target is looked at first, since an upload outdates the listing of its folder.
        let if_exists = if how.replace { IfExists::Replace } else { IfExists::Fail };
        let targets = tasks::try_map(files, PARALLEL_COPIES, |(_, place)| match place {
            Place::Lake(path) => self.destination(path, if_exists).map(|(destination, _)| Target::Lake(destination)),
            Place::Disk(path) => Ok(Target::Disk(path)),
        })?;
        let pairs: Vec<_> = files.iter().map(|(original, _)| original).zip(targets).collect();
        let copy = |(original, target): &(&Original, Target)| match original {
            Original::Lake(file) => self.copy_file(&self.payload(file), target, how),
            Original::Disk(path) => {
                if matches!(target, Target::Disk(to) if same_file::is_same_file(path, to).unwrap_or(false)) {
                    return Err(ErrorKind::Invalid.because(format!("{} cannot be copied onto itself", path.display())));
                }
                self.copy_file(&Payload::on_disk(&File::open(path).map_err(on_disk(path.display()))?)?, target, how)
            }
        };
        tasks::try_map(&pairs, PARALLEL_COPIES, copy).map(drop)
    }

    fn copy_file(&self, original: &Payload, target: &Target, how: &Copying) -> Result<()> {
        let go_on = || (how.is_wanted)().then_some(()).ok_or_else(|| ErrorKind::Io.because("the copy was given up"));
        let payload =
            Payload::new(original.size, |offset, length| go_on().and_then(|()| original.read(offset, length as u64)));
        go_on()?;
        match (target, &self.sender) {
            (Target::Lake(to), Some(sender)) => {
                let appends = if how.fast { Appends::NotNeeded } else { Appends::Needed };
                self.send_to(sender, to, &payload, appends, Afterwards::Nothing)
            }
            (Target::Lake(to), None) => {
                let mut draft = self.draft_for(to.clone())?;
                payload.copy(|_, bytes| draft.append(bytes))?;
                self.finish(draft)
            }
            (Target::Disk(path), _) => {
                let failed = on_disk(path.display());
                let mut file =
                    if how.replace { File::create(path) } else { File::create_new(path) }.map_err(&failed)?;
                payload.copy(|_, bytes| file.write_all(bytes).map_err(&failed))
            }
        }
    }
}

impl Place {
    fn join(&self, relative: &str) -> Result<Self> {
        match self {
            Self::Lake(root) => root.join_all(relative).map(Self::Lake),
            Self::Disk(root) if windows_names::fits_on_disk(relative) => {
                let path = if relative.is_empty() { root.clone() } else { root.join(relative) };
                refuse_link_into_mount(&path).map(|()| Self::Disk(path))
            }
            Self::Disk(_) => Err(ErrorKind::Invalid.because(format!("this disk cannot hold the name {relative}"))),
        }
    }
}

/// The caller may have a `/lakehouse` of its own, and here such a link could lead into another sandbox, or to OneLake.
fn refuse_link_into_mount(path: &Path) -> Result<()> {
    let links = path.ancestors().filter_map(|above| Some((above, above.read_link().ok()?)));
    let mut targets = links.flat_map(|(link, target)| [Ok(target), link.canonicalize()]).flatten();
    match targets.find(|target| target.starts_with("/lakehouse")) {
        Some(target) => Err(ErrorKind::NotPermitted.because(format!(
            "a link leads from {} to {}; copy from or to that path itself",
            path.display(),
            target.display()
        ))),
        None => Ok(()),
    }
}

/// Links are followed. As in Hadoop, one that leads nowhere is passed over.
fn items_on_disk(root: &Path) -> Result<Vec<(String, Item)>> {
    let mut items = Vec::new();
    for entry in walkdir::WalkDir::new(root).follow_links(true).sort_by_file_name() {
        let entry = match entry {
            Ok(entry) => entry,
            Err(error) => {
                let (depth, path) = (error.depth(), error.path().unwrap_or(root).to_owned());
                refuse_link_into_mount(&path)?;
                let circle = || std::io::Error::other("this link leads back to a folder above it");
                match on_disk(path.display())(error.into_io_error().unwrap_or_else(circle)) {
                    error if error.kind == ErrorKind::NotFound && depth > 0 => continue,
                    error => return Err(error),
                }
            }
        };
        if entry.path_is_symlink() || entry.depth() == 0 {
            refuse_link_into_mount(entry.path())?;
        }
        let refused = |why: &str| ErrorKind::Invalid.because(format!("{} {why}", entry.path().display()));
        let names = entry.path().strip_prefix(root).into_iter().flatten().map(|name| name.to_str());
        let names = names.collect::<Option<Vec<_>>>().ok_or_else(|| refused("is not named in UTF-8; rename it"))?;
        let item = match entry.file_type() {
            kind if kind.is_dir() => Item::Dir,
            kind if kind.is_file() => Item::File(Original::Disk(entry.path().to_owned())),
            _ => return Err(refused("is neither a file nor a folder, so it cannot be copied")),
        };
        items.push((names.join("/"), item));
    }
    Ok(items)
}

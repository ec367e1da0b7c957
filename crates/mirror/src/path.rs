//! The one spelling of a file's place that the mirror works with.

use std::borrow::Borrow;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{ErrorKind, Result};

pub const ONELAKE_HOST: &str = "onelake.dfs.fabric.microsoft.com";
pub const DELTA_LOG: &str = "_delta_log";

/// Linux's `NAME_MAX`. OneLake counts characters, so it allows longer names than a mount can show.
const MAX_NAME_CHARS: usize = 255;
/// Twice Linux's `PATH_MAX`, and eight times what Azure Storage allows.
const MAX_PATH_BYTES: usize = 8192;

/// `<workspace id>/<item id>/…` in OneLake, or `<account host>/<container>/…` in ADLS Gen2.
///
/// The first two segments are the *volume*. No segment is empty, `.` or `..`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LakePath(Arc<str>);

impl LakePath {
    pub fn volume(owner: &str, name: &str) -> Result<Self> {
        check_name(owner)?;
        Self(owner.into()).join(name)
    }

    /// Appends a name that came from a user.
    pub fn join(&self, name: &str) -> Result<Self> {
        check_name(name)?;
        if self.0.len() + name.len() >= MAX_PATH_BYTES {
            return Err(ErrorKind::NameTooLong.because(format!("a path may have at most {MAX_PATH_BYTES} bytes")));
        }
        Ok(self.child(name))
    }

    /// Appends a relative path that came from a user. `..` may not leave `self`.
    pub fn join_all(&self, relative: &str) -> Result<Self> {
        relative.split('/').try_fold(self.clone(), |path, segment| match segment {
            "" | "." => Ok(path),
            ".." => path.parent().filter(|parent| parent.starts_with(self)).ok_or_else(|| {
                ErrorKind::Invalid.because(format!("`{relative}` leads out of its folder; remove the `..`"))
            }),
            name => path.join(name),
        })
    }

    /// Appends segments that are known to be sound. An empty `relative` appends nothing.
    pub(crate) fn child(&self, relative: &str) -> Self {
        if relative.is_empty() { self.clone() } else { Self([&self.0, "/", relative].concat().into()) }
    }

    pub(crate) fn from_stored(text: &str) -> Self {
        Self(text.into())
    }

    /// The texts between which, in sorted order, all paths below this one lie.
    pub(crate) fn bounds_below(&self) -> (String, String) {
        // `0` is the character after `/`.
        (format!("{}/", self.0), format!("{}0", self.0))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn name(&self) -> &str {
        self.split_last().1
    }

    /// The parent's text and the name, without allocating.
    pub(crate) fn split_last(&self) -> (&str, &str) {
        self.0.rsplit_once('/').unwrap_or(("", &self.0))
    }

    /// `None` for a volume.
    pub fn parent(&self) -> Option<Self> {
        (self.depth() > 0).then(|| Self(self.split_last().0.into()))
    }

    /// The number of segments below the volume.
    pub fn depth(&self) -> usize {
        self.0.bytes().filter(|&byte| byte == b'/').count().saturating_sub(1)
    }

    /// The workspace id or account host, the item id or container, and the rest.
    pub fn parts(&self) -> (&str, &str, &str) {
        let mut parts = self.0.splitn(3, '/');
        let mut next = || parts.next().unwrap_or("");
        (next(), next(), next())
    }

    pub fn root(&self) -> Self {
        let (owner, name, _) = self.parts();
        Self(self.0[..owner.len() + 1 + name.len()].into())
    }

    /// Each folder from the volume down to the parent, with the name that the path takes in it.
    pub(crate) fn steps(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.match_indices('/').skip(1).map(|(at, _)| {
            let below = &self.0[at + 1..];
            (&self.0[..at], below.split('/').next().unwrap_or(below))
        })
    }

    /// The path itself, then each folder above it up to the volume.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> + use<> {
        std::iter::successors(Some(self.clone()), Self::parent)
    }

    /// What follows `base`: empty for `base` itself, `None` outside it.
    pub fn strip_prefix(&self, base: &Self) -> Option<&str> {
        let rest = self.0.strip_prefix(&*base.0)?;
        if rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
    }

    pub fn starts_with(&self, base: &Self) -> bool {
        self.strip_prefix(base).is_some()
    }

    /// Where the path ends up when `from` moves to `to`.
    pub(crate) fn moved(&self, from: &Self, to: &Self) -> Self {
        self.strip_prefix(from).map_or_else(|| self.clone(), |rest| to.child(rest))
    }

    pub fn is_onelake(&self) -> bool {
        !self.parts().0.contains('.')
    }

    /// Whether the service alone may create, rename or delete it: a volume, or an item's first-level folder.
    pub fn is_managed(&self) -> bool {
        self.depth() <= usize::from(self.is_onelake())
    }

    /// The first segment below the volume, such as `Files`.
    pub(crate) fn first_folder(&self) -> &str {
        self.parts().2.split('/').next().unwrap_or_default()
    }

    /// Whether it lies below an item's `Tables`.
    pub fn is_in_tables(&self) -> bool {
        self.is_onelake() && self.depth() > 1 && self.first_folder() == "Tables"
    }

    /// The `_delta_log` that the path is, or lies in.
    pub fn delta_log(&self) -> Option<Self> {
        let (table, name) = self.steps().find(|(_, name)| *name == DELTA_LOG)?;
        Some(Self(self.0[..table.len() + 1 + name.len()].into()))
    }

    pub fn url(&self) -> String {
        let (owner, name, rest) = self.parts();
        let slash = if rest.is_empty() { "" } else { "/" };
        if self.is_onelake() {
            format!("abfss://{owner}@{ONELAKE_HOST}/{name}{slash}{rest}")
        } else {
            format!("abfss://{name}@{owner}/{rest}")
        }
    }
}

/// The short form for messages: people know which lakehouse they asked for, and GUIDs would not tell them.
impl fmt::Display for LakePath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.parts().2 {
            rest if self.is_onelake() && !rest.is_empty() => formatter.write_str(rest),
            _ => formatter.write_str(&self.url()),
        }
    }
}

impl Borrow<str> for LakePath {
    fn borrow(&self) -> &str {
        &self.0
    }
}

pub(crate) fn check_name(name: &str) -> Result<()> {
    if matches!(name, "" | "." | "..") || name.contains(['/', '\0']) {
        Err(ErrorKind::Invalid.because(format!("{name:?} cannot be the name of a file or folder")))
    } else if name.chars().count() > MAX_NAME_CHARS {
        Err(ErrorKind::NameTooLong.because(format!("a name may have at most {MAX_NAME_CHARS} characters")))
    } else {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path(relative: &str) -> LakePath {
        LakePath::volume("w", "i").unwrap().join_all(relative).unwrap()
    }

    #[test]
    fn dots_resolve_but_never_leave_the_base() {
        assert_eq!(path("Files//a/./b/../c/").as_str(), "w/i/Files/a/c");
        assert_eq!(path("Files").join_all("a/../../Tables").unwrap_err().kind, ErrorKind::Invalid);
        assert_eq!(path("").join_all("..").unwrap_err().kind, ErrorKind::Invalid);
    }

    #[test]
    fn a_prefix_ends_at_a_segment() {
        assert_eq!(path("Files/ab/c").strip_prefix(&path("Files/ab")), Some("c"));
        assert_eq!(path("Files/ab").strip_prefix(&path("Files/a")), None);
    }

    #[test]
    fn the_log_is_found_at_any_depth() {
        assert_eq!(path("Files/x/_delta_log/_sidecars/a").delta_log(), Some(path("Files/x/_delta_log")));
        assert_eq!(path("Files/x/_delta_logs").delta_log(), None);
    }
}

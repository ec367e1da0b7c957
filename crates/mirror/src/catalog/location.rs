//! From every spelling of a path to one place, and the folders above the items.

use percent_encoding::percent_decode_str;

use lsm_config::guid;

use crate::report::Workspace;
use crate::{Error, ErrorKind, LakePath, Mirror, Optional, Result};

/// The link to the default lakehouse.
const DEFAULT: &str = "default";
/// The hidden folder of every workspace, and of ADLS Gen2 accounts by host name.
const EVERYTHING: &str = ".onelake";
const ACCOUNT_DOMAIN: &str = ".dfs.core.windows.net";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    /// The top of the mount.
    Top,
    Workspaces,
    /// By id.
    Workspace(String),
    /// By host.
    Account(String),
    Lake(LakePath),
}

/// What a folder above the items holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Branch {
    Folder(Location),
    /// A second name for a lakehouse, as a relative path, so that each file has one place on the mount.
    Link(String),
}

impl Mirror {
    /// Where a relative path, a path under `/lakehouse`, or an ABFS or HTTPS URL leads.
    pub fn locate(&self, text: &str) -> Result<Location> {
        if let Some((scheme, rest)) = text.split_once("://").filter(|(scheme, _)| !scheme.contains('/')) {
            return self.locate_url(&scheme.to_ascii_lowercase(), rest);
        }
        if !text.starts_with('/') {
            return Ok(Location::Lake(self.default_volume()?.join_all(text)?));
        }
        let mut rest = text
            .strip_prefix("/lakehouse")
            .filter(|rest| rest.is_empty() || rest.starts_with('/'))
            .ok_or_else(|| foreign(text))?;
        let mut location = Location::Top;
        loop {
            rest = rest.trim_start_matches('/');
            let (name, below) = rest.split_once('/').unwrap_or((rest, ""));
            location = match (location, name) {
                (Location::Lake(volume), _) => return Ok(Location::Lake(volume.join_all(rest)?)),
                (location, "") => return Ok(location),
                (location, ".") => location,
                (location, name) => self.descend(&location, name)?,
            };
            rest = below;
        }
    }

    /// As [`locate`](Self::locate), for a place in an item.
    pub fn path(&self, text: &str) -> Result<LakePath> {
        match self.locate(text)? {
            Location::Lake(path) => Ok(path),
            _ => Err(ErrorKind::NotPermitted.because(format!("{text} is above the lakehouses; name a path in one"))),
        }
    }

    /// What a folder above the items lists.
    pub fn branches(&self, location: &Location) -> Result<Vec<(String, Branch)>> {
        let home = &self.catalog.home;
        let mut names: Vec<String> = match location {
            Location::Top => {
                let lakehouses = self.catalog.lakehouses(&home.id)?.into_iter().map(|lakehouse| lakehouse.name);
                let attached: Vec<_> = self.catalog.attached.read().iter().map(|found| found.name.clone()).collect();
                lakehouses.chain(attached).chain(self.default_lakehouse().map(|_| DEFAULT.into())).collect()
            }
            Location::Workspaces => self.catalog.workspaces()?.into_iter().map(|workspace| workspace.name).collect(),
            Location::Workspace(id) => {
                self.catalog.items(id)?.into_iter().map(|item| format!("{}.{}", item.name, item.kind)).collect()
            }
            Location::Account(_) | Location::Lake(_) => Vec::new(),
        };
        names.retain(|name| crate::path::check_name(name).is_ok());
        names.sort();
        names.dedup();
        let branch = |name: String| Ok(self.branch(location, &name)?.map(|branch| (name, branch)));
        names.into_iter().map(branch).filter_map(Result::transpose).collect()
    }

    /// What `name` is in a folder above the items.
    pub fn branch(&self, location: &Location, name: &str) -> Result<Option<Branch>> {
        let Some(found) = self.descend(location, name).optional()? else { return Ok(None) };
        let (own, up) = match (&found, location) {
            (Location::Lake(volume), Location::Top) => (self.mount_path(volume)?, ""),
            (Location::Lake(volume), _) => (self.mount_path(volume)?, "../../"),
            (Location::Workspace(id), _) => (self.folder_of(&self.catalog.workspace(Some(id))?), ""),
            _ => return Ok(Some(Branch::Folder(found))),
        };
        let is_own_name = if up.is_empty() { own == name } else { own.ends_with(&format!("/{name}")) };
        Ok(Some(if is_own_name { Branch::Folder(found) } else { Branch::Link(format!("{up}{own}")) }))
    }

    /// Where a path is, relative to the top of the mount.
    pub fn mount_path(&self, path: &LakePath) -> Result<String> {
        let (owner, volume, rest) = path.parts();
        let at_top = match owner == self.catalog.home.id {
            true => self.catalog.lakehouse(owner, volume).optional()?.filter(|found| {
                found.name != DEFAULT && self.catalog.attached(&found.name).is_none_or(|other| other.id == found.id)
            }),
            false => None,
        };
        let root = match at_top {
            Some(lakehouse) => lakehouse.name,
            None if path.is_onelake() => {
                let item = self.catalog.items(owner)?.into_iter().find(|item| item.id == volume);
                let item = item.map_or_else(|| volume.to_owned(), |item| format!("{}.{}", item.name, item.kind));
                format!("{EVERYTHING}/{}/{item}", self.folder_of(&self.catalog.workspace(Some(owner))?))
            }
            None => format!("{EVERYTHING}/{owner}/{volume}"),
        };
        Ok(if rest.is_empty() { root } else { format!("{root}/{rest}") })
    }

    /// For messages and reports: the path on the mount, or the URL if its names cannot be had.
    pub(crate) fn display_path(&self, path: &LakePath) -> String {
        self.mount_path(path).unwrap_or_else(|_| path.url())
    }

    /// Its name, unless that cannot be a folder's or is another workspace's too.
    fn folder_of(&self, workspace: &Workspace) -> String {
        let is_usable = crate::path::check_name(&workspace.name).is_ok()
            && self.catalog.workspace(Some(&workspace.name)).is_ok_and(|found| found.id == workspace.id);
        if is_usable { &workspace.name } else { &workspace.id }.clone()
    }

    fn descend(&self, location: &Location, name: &str) -> Result<Location> {
        let home = &self.catalog.home.id;
        Ok(match (location, name) {
            (Location::Top, DEFAULT) => {
                Location::Lake(self.default_volume().map_err(|error| ErrorKind::NotFound.because(error.message))?)
            }
            (Location::Top, EVERYTHING) => Location::Workspaces,
            (Location::Top, _) => Location::Lake(match self.catalog.attached(name) {
                Some(attached) => attached.volume()?,
                None => LakePath::volume(home, &self.catalog.lakehouse(home, name)?.id)?,
            }),
            (Location::Workspaces, _) => match account(name) {
                Some(host) => Location::Account(host),
                None => Location::Workspace(self.catalog.workspace(Some(name))?.id),
            },
            (Location::Workspace(workspace), _) => {
                let (item, kind) = name.rsplit_once('.').unwrap_or((name, ""));
                let id = match guid(item) {
                    Some(id) => id,
                    None if kind.eq_ignore_ascii_case("lakehouse") => self.catalog.lakehouse(workspace, item)?.id,
                    None if kind.is_empty() => {
                        return Err(ErrorKind::NotFound
                            .because(format!("there is no item {name}; add its type, as in {name}.Lakehouse")));
                    }
                    None => self.catalog.item(workspace, item, kind)?.id,
                };
                Location::Lake(LakePath::volume(workspace, &id)?)
            }
            (Location::Account(host), _) => Location::Lake(container(host, name)?),
            (Location::Lake(path), _) => Location::Lake(path.join(name)?),
        })
    }

    fn locate_url(&self, scheme: &str, rest: &str) -> Result<Location> {
        // What follows `?` can be a signature, which must stay out of messages.
        let rest = if scheme == "https" { rest.split(['?', '#']).next().unwrap_or(rest) } else { rest };
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let (host, filesystem, path) = match (scheme, authority.rsplit_once('@')) {
            ("abfs" | "abfss", Some((filesystem, host))) => (host, decode(filesystem), path.to_owned()),
            ("https", None) => {
                let (filesystem, path) = path.split_once('/').unwrap_or((path, ""));
                (authority, decode(filesystem), decode(path))
            }
            _ => return Err(foreign(&format!("{scheme}://{}", authority.rsplit('@').next().unwrap_or_default()))),
        };
        let host = host.trim_end_matches(":443").to_ascii_lowercase();
        if let Some(account) = account(&host) {
            return Ok(Location::Lake(container(&account, &filesystem)?.join_all(&path)?));
        }
        if ![".fabric.microsoft.com", ".pbidedicated.windows.net"].iter().any(|domain| host.ends_with(domain)) {
            return Err(foreign(&format!("{scheme}://{host}")));
        }
        let workspace =
            guid(&filesystem).map_or_else(|| self.catalog.workspace(Some(&filesystem)).map(|found| found.id), Ok)?;
        let path = path.trim_start_matches('/');
        match (path.split_once('/').unwrap_or((path, "")), Location::Workspace(workspace)) {
            (("", _), workspace) => Ok(workspace),
            ((item, rest), workspace) => match self.descend(&workspace, item)? {
                Location::Lake(volume) => Ok(Location::Lake(volume.join_all(rest)?)),
                other => Ok(other),
            },
        }
    }
}

/// The DFS host of a storage account. Tokens are sent there, so nothing else may pass for one. Nor may
/// capitals, which would give its files a second place in the sandbox.
fn account(host: &str) -> Option<String> {
    let name = host.strip_suffix(ACCOUNT_DOMAIN).or(host.strip_suffix(".blob.core.windows.net"))?;
    (!name.is_empty() && name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit()))
        .then(|| format!("{name}{ACCOUNT_DOMAIN}"))
}

/// Azure allows no other characters, and a name with `%` or `@` would be another one when read back from its URL.
fn container(account: &str, name: &str) -> Result<LakePath> {
    if !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-$".contains(&byte)) {
        return Err(ErrorKind::NotFound
            .because(format!("{account} has no container {name:?}; those have only letters, digits and `-`")));
    }
    LakePath::volume(account, name)
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

fn foreign(text: &str) -> Error {
    ErrorKind::Invalid.because(format!(
        "{text} is not in a lakehouse; use Files/…, Tables/…, /lakehouse/… or an abfss:// URL of OneLake or ADLS Gen2"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_account_has_one_spelling() {
        assert_eq!(account("a1.blob.core.windows.net").unwrap(), "a1.dfs.core.windows.net");
        assert_eq!(account("A1.dfs.core.windows.net"), None);
    }

    #[test]
    fn a_container_has_no_name_that_its_url_would_change() {
        let named = |name| container("a.dfs.core.windows.net", name);
        assert!(named("raw-1").is_ok() && named("$logs").is_ok());
        assert!(named("a%41").is_err() && named("").is_err());
    }
}

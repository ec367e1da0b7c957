//! Workspaces, items and shortcuts: from names in any letter case to ids.

mod location;
mod memo;

use std::sync::Arc;
use std::time::Duration;

pub use location::{Branch, Location};
use lsm_config::{Settings, guid};
use memo::Memo;
use parking_lot::RwLock;

use crate::cache::disk::Disk;
use crate::report::{Item, Lakehouse, Workspace};
use crate::store::{Discovery, LakehouseItem, Shortcut};
use crate::{Error, ErrorKind, LakePath, Optional, Result};

/// Fabric throttles each API by the minute, so it is asked no more often than this even with no listing TTL.
const MIN_AGE: Duration = Duration::from_secs(2);
/// A name that resolved keeps its id this long. Renames are rare, and every path needs one.
const NAME_LIFE: Duration = Duration::from_secs(600);
const NAMES_SUGGESTED: usize = 10;
const NO_WORKSPACE: &str = "00000000-0000-0000-0000-000000000000";

pub(crate) struct Catalog {
    pub discovery: Arc<dyn Discovery>,
    pub home: Workspace,
    /// Lakehouses of any workspace that answer to a bare name, which need not be their own.
    pub attached: RwLock<Vec<Lakehouse>>,
    excluded: Vec<String>,
    max_age: Duration,
    workspaces: Memo<Vec<Workspace>>,
    by_id: Memo<Workspace>,
    items: Memo<Vec<Item>>,
    lakehouses: Memo<Vec<LakehouseItem>>,
    shortcuts: Memo<Vec<Shortcut>>,
}

impl Catalog {
    /// Finds the workspace `home`, a name or an id. A host program may give none, and only attach lakehouses.
    pub fn open(
        settings: &Settings,
        discovery: Arc<dyn Discovery>,
        home: Option<&str>,
        disk: Option<Arc<Disk>>,
    ) -> Result<Self> {
        let scope = |what: &str| format!("{what} {:?} {:?}", settings.endpoints.fabric, settings.workspace.tenant);
        let mut catalog = Self {
            discovery,
            home: Workspace { id: NO_WORKSPACE.into(), name: String::new() },
            attached: RwLock::default(),
            excluded: settings.lakehouses.exclude.iter().map(|name| name.to_lowercase()).collect(),
            max_age: settings.cache.listing_ttl.max(MIN_AGE),
            workspaces: Memo::new(scope("workspaces"), disk.clone()),
            by_id: Memo::new(scope("workspace"), disk.clone()),
            items: Memo::new(scope("items"), disk.clone()),
            lakehouses: Memo::new(scope("lakehouses"), disk.clone()),
            shortcuts: Memo::new(scope("shortcuts"), disk),
        };
        catalog.home = catalog.workspace(home)?;
        Ok(catalog)
    }

    pub fn forget(&self) {
        self.workspaces.clear();
        self.items.clear();
        self.lakehouses.clear();
        self.shortcuts.clear();
    }

    pub fn workspaces(&self) -> Result<Vec<Workspace>> {
        Ok(self.workspaces_within(self.max_age)?.to_vec())
    }

    /// By name or id. `None` is the configured one.
    pub fn workspace(&self, wanted: Option<&str>) -> Result<Workspace> {
        let Some(wanted) = wanted.filter(|wanted| *wanted != self.home.name && *wanted != self.home.id) else {
            return Ok(self.home.clone());
        };
        match guid(wanted) {
            Some(id) => {
                let found = self.by_id.get_or_keep(&id, NAME_LIFE, || self.discovery.workspace(&id));
                Ok((*found.map_err(|error| error.context(format_args!("workspace {id}")))?).clone())
            }
            None => {
                self.named("workspace", wanted, |age| self.workspaces_within(age), |found| (&found.id, &found.name))
            }
        }
    }

    pub fn items(&self, workspace: &str) -> Result<Vec<Item>> {
        Ok(self.items_within(workspace, self.max_age)?.to_vec())
    }

    pub fn item(&self, workspace: &str, wanted: &str, kind: &str) -> Result<Item> {
        let of_kind = |age| {
            let all = self.items_within(workspace, age)?;
            Ok(Arc::new(all.iter().filter(|item| item.kind.eq_ignore_ascii_case(kind)).cloned().collect()))
        };
        self.named(kind, wanted, of_kind, |found: &Item| (&found.id, &found.name))
    }

    /// Without those that the settings hide.
    pub fn lakehouses(&self, workspace: &str) -> Result<Vec<LakehouseItem>> {
        Ok(self.lakehouses_within(workspace, self.max_age)?.to_vec())
    }

    pub fn lakehouse(&self, workspace: &str, wanted: &str) -> Result<LakehouseItem> {
        self.named("lakehouse", wanted, |age| self.lakehouses_within(workspace, age), |found| (&found.id, &found.name))
    }

    pub fn attached(&self, wanted: &str) -> Option<Lakehouse> {
        let attached = self.attached.read();
        attached
            .iter()
            .find(|found| found.name.to_lowercase() == wanted.to_lowercase() || found.id.eq_ignore_ascii_case(wanted))
            .cloned()
    }

    /// Where these cannot be had, a shortcut still reads as the plain folder that OneLake shows.
    pub fn shortcuts(&self, volume: &LakePath) -> Result<Arc<Vec<Shortcut>>> {
        let ask = || match self.ask_shortcuts(volume) {
            Err(error) if error.kind == ErrorKind::Forbidden => Ok(Vec::new()),
            other => other,
        };
        match self.shortcuts.get_or_keep(volume.as_str(), self.max_age, ask) {
            Err(error) if error.kind == ErrorKind::Offline => Ok(Arc::default()),
            other => other,
        }
    }

    /// For decisions that could destroy data, so never an old or a guessed answer.
    pub fn current_shortcuts(&self, volume: &LakePath) -> Result<Arc<Vec<Shortcut>>> {
        let found = self.shortcuts.get(&format!("current {}", volume.as_str()), MIN_AGE, || self.ask_shortcuts(volume));
        found.map_err(|error| error.context("cannot tell which folders are shortcuts"))
    }

    pub fn forget_shortcuts(&self) {
        self.shortcuts.clear();
    }

    fn ask_shortcuts(&self, volume: &LakePath) -> Result<Vec<Shortcut>> {
        match volume.is_onelake().then(|| self.discovery.shortcuts(volume)) {
            // Many kinds of item cannot have any.
            Some(Err(error)) if matches!(error.kind, ErrorKind::NotFound | ErrorKind::Invalid) => Ok(Vec::new()),
            answer => answer.unwrap_or(Ok(Vec::new())),
        }
    }

    fn workspaces_within(&self, age: Duration) -> Result<Arc<Vec<Workspace>>> {
        self.workspaces.get("", age, || self.discovery.workspaces())
    }

    fn items_within(&self, workspace: &str, age: Duration) -> Result<Arc<Vec<Item>>> {
        self.items.get(workspace, age, || self.discovery.items(workspace))
    }

    fn lakehouses_within(&self, workspace: &str, age: Duration) -> Result<Arc<Vec<LakehouseItem>>> {
        if workspace == NO_WORKSPACE {
            return Ok(Arc::default());
        }
        let all = self.lakehouses.get(workspace, age, || self.discovery.lakehouses(workspace))?;
        if self.excluded.is_empty() || workspace != self.home.id {
            return Ok(all);
        }
        Ok(Arc::new(all.iter().filter(|found| !self.excluded.contains(&found.name.to_lowercase())).cloned().collect()))
    }

    fn named<T: Clone>(
        &self,
        what: &str,
        wanted: &str,
        all: impl Fn(Duration) -> Result<Arc<Vec<T>>>,
        id_and_name: impl Fn(&T) -> (&String, &String),
    ) -> Result<T> {
        let among = |all: Arc<Vec<T>>| {
            let by_id = all.iter().find(|found| id_and_name(found).0.eq_ignore_ascii_case(wanted));
            by_id.map_or_else(|| by_name(what, wanted, &all, |found| id_and_name(found).1), Ok).cloned()
        };
        // A name that is missing may be new.
        among(all(NAME_LIFE.max(self.max_age))?).optional()?.map_or_else(|| among(all(self.max_age)?), Ok)
    }
}

/// The one with exactly that name, or else the only one that has it in another letter case.
pub(crate) fn by_name<'a, T>(what: &str, wanted: &str, all: &'a [T], name: impl Fn(&T) -> &str) -> Result<&'a T> {
    let mut found: Vec<_> = all.iter().filter(|candidate| name(candidate) == wanted).collect();
    if found.is_empty() {
        let lower = wanted.to_lowercase();
        found.extend(all.iter().filter(|candidate| name(candidate).to_lowercase() == lower));
    }
    match found[..] {
        [only] => Ok(only),
        [] => Err(unknown(what, wanted, all.iter().map(&name).collect())),
        _ => {
            let names: Vec<_> = found.into_iter().map(name).collect();
            let names = names.join(" and ");
            Err(ErrorKind::Invalid
                .because(format!("the {what} {wanted} could be {names}; give its exact name or its id")))
        }
    }
}

fn unknown(what: &str, wanted: &str, mut names: Vec<&str>) -> Error {
    names.sort_by_cached_key(|name| strsim::levenshtein(&name.to_lowercase(), &wanted.to_lowercase()));
    let known = match names.len() {
        0 => "there is none that this sign-in can see".to_owned(),
        1..=NAMES_SUGGESTED => format!("there are: {}", names.join(", ")),
        count => format!("the nearest of {count} are: {}", names[..NAMES_SUGGESTED].join(", ")),
    };
    ErrorKind::NotFound.because(format!("there is no {what} named {wanted}; {known}"))
}

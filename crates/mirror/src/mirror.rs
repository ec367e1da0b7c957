//! The mirror as a whole: how its parts are put together, and what it says about itself.

use std::collections::BTreeMap;
use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Instant, SystemTime};

use lsm_config::{Settings, WriteMode};
use parking_lot::{Mutex, RwLock};

use crate::azure::{Azure, Credential};
use crate::cache::Cache;
use crate::cache::disk::Disk;
use crate::catalog::Catalog;
use crate::change::{Sender, Uploads};
use crate::guess::Guesser;
use crate::listings::Listings;
use crate::overlay::Overlay;
use crate::policy::{self, WritePermit};
use crate::report::{Definition, Item, Lakehouse, Progress, Traffic, Workspace};
use crate::sandbox::{self, Sandbox};
use crate::shadows::Pinning;
use crate::store::{Discovery, FolderStore, Store};
use crate::{ErrorKind, LakePath, Result};

/// With no workspace configured, the name of the empty one that serves, and of its lakehouse.
const LOCAL: &str = "local";
/// Older notices are dropped if nobody collects them.
const MAX_NOTICES: usize = 100;

/// What a mirror is opened for, which decides when tables are pinned and how long shadows last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Tables are pinned at first touch, and shadows end with the session. Opening it again for the same `owner`
    /// continues a session whose daemon died.
    Session { owner: u32 },
    /// Tables are pinned at first touch, and shadows last.
    LastingSession,
    /// Tables follow OneLake until their first local write, and shadows last.
    Mount,
    /// As `Mount`, for one command that runs no user code. It may ask about the account even with no workspace set.
    Command,
}

type Listener = Box<dyn Fn(LakePath) + Send + Sync>;

pub struct Mirror {
    pub(crate) me: Weak<Self>,
    pub(crate) settings: Settings,
    pub(crate) purpose: Purpose,
    /// The time of folders that have none of their own.
    pub(crate) opened_at: SystemTime,
    pub(crate) azure: Arc<Azure>,
    pub(crate) livy: crate::compute::Sessions,
    pub(crate) catalog: Catalog,
    pub(crate) listings: Arc<Listings>,
    pub(crate) cache: Arc<Cache>,
    pub(crate) guesser: Arc<Guesser>,
    pub(crate) edits: Overlay,
    /// Files written in `writethrough` that OneLake does not have yet.
    pub(crate) journal: Overlay,
    pub(crate) uploads: Uploads,
    /// Only in `writethrough`.
    pub(crate) sender: Option<Sender>,
    pub(crate) pinning: Pinning,
    /// When a look that local work can do without last failed.
    pub(crate) store_failed_at: Mutex<Option<Instant>>,
    pub(crate) progress: Mutex<Progress>,
    default: RwLock<Option<Lakehouse>>,
    notices: Mutex<VecDeque<String>>,
    listener: OnceLock<Listener>,
    /// Last, so that its lock outlives the overlays.
    sandbox: Sandbox,
}

impl Mirror {
    pub fn open(settings: &Settings, sandbox: Sandbox, purpose: Purpose, credential: Credential) -> Result<Arc<Self>> {
        let cache_dir = settings.files.mirror_root.as_ref().unwrap_or(&settings.runtime.state_root).join("cache");
        let disk = Disk::open(&cache_dir, settings.cache.max_size)?;
        let azure = Arc::new(Azure::new(settings, credential)?);
        let (name, id) = (settings.workspace.name.as_deref(), settings.workspace.id.as_deref());
        let (store, discovery, home, records): (Arc<dyn Store>, Arc<dyn Discovery>, _, _) =
            match workspace_folder(settings)? {
                Some(root) => {
                    let folder = Arc::new(FolderStore::new(&root, name, id)?);
                    (folder.clone(), folder.clone(), Some(folder.home().id.clone()), None)
                }
                None => {
                    azure.clone().ask_for_storage_token();
                    (azure.clone(), azure.clone(), id.or(name).map(str::to_owned), Some(disk.clone()))
                }
            };
        let catalog = Catalog::open(settings, discovery, home.as_deref(), records.clone())
            .map_err(|error| advise(error, "set workspace.name (LOCAL_SPARK_WORKSPACE_NAME) or workspace.id"))?;
        let listings = Arc::new(Listings::new(settings, store.clone(), records));
        let cache = Cache::new(disk, store.clone());
        let (edits, journal) =
            (Overlay::open(&sandbox.dir.join(sandbox::EDITS))?, Overlay::open(&sandbox.dir.join(sandbox::JOURNAL))?);
        let sender = WritePermit::grant(settings.runtime.write_mode)
            .map(|permit| Sender::new(permit, store, listings.clone(), &sandbox.dir))
            .transpose()?;

        let mirror = Arc::new_cyclic(|me| Self {
            me: me.clone(),
            settings: settings.clone(),
            purpose: if settings.runtime.persist_shadow && matches!(purpose, Purpose::Session { .. }) {
                Purpose::LastingSession
            } else {
                purpose
            },
            opened_at: SystemTime::now(),
            guesser: Guesser::new(listings.clone(), cache.clone()),
            pinning: Pinning::new(settings),
            azure,
            livy: Default::default(),
            catalog,
            listings,
            cache,
            edits,
            journal,
            uploads: Uploads::default(),
            sender,
            store_failed_at: Mutex::default(),
            progress: Mutex::default(),
            default: RwLock::default(),
            notices: Mutex::default(),
            listener: OnceLock::new(),
            sandbox,
        });
        mirror.close_abandoned_livy();
        mirror
            .set_default(None, None)
            .map_err(|error| advise(error, "set lakehouses.default (LOCAL_SPARK_DEFAULT_LAKEHOUSE)"))?;
        mirror.begin_session()?;
        mirror.resume_uploads()?;
        Ok(mirror)
    }

    /// Waits for uploads, and ends the shadows that end with the session.
    pub fn close(&self) -> Result<()> {
        self.close_all_livy();
        let outcome = self.flush().and(self.end_session());
        self.edits.tidy();
        self.journal.tidy();
        outcome
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn write_mode(&self) -> WriteMode {
        self.settings.runtime.write_mode
    }

    /// Fails in `readonly`.
    pub fn check_mode(&self, path: &LakePath) -> Result<()> {
        policy::check_mode(self.write_mode(), path)
    }

    pub fn sandbox(&self) -> &Sandbox {
        &self.sandbox
    }

    pub fn is_local_only(&self) -> bool {
        is_local_only(&self.settings)
    }

    pub fn traffic(&self) -> Traffic {
        Traffic {
            requests: self.azure.requests(),
            bytes_from_network: self.cache.bytes_from_network.load(Ordering::Relaxed),
            bytes_from_cache: self.cache.bytes_from_cache.load(Ordering::Relaxed),
        }
    }

    pub fn workspace(&self) -> &Workspace {
        &self.catalog.home
    }

    pub fn workspaces(&self) -> Result<Vec<Workspace>> {
        if self.purpose == Purpose::Command && self.is_local_only() {
            self.azure.workspaces()
        } else {
            self.catalog.workspaces()
        }
    }

    pub fn items(&self, workspace: Option<&str>) -> Result<Vec<Item>> {
        self.catalog.items(&self.catalog.workspace(workspace)?.id)
    }

    pub fn definition(&self, workspace: Option<&str>, item: &str, kind: &str) -> Result<Definition> {
        let workspace = self.catalog.workspace(workspace)?.id;
        let item = self.catalog.item(&workspace, item, kind)?;
        self.catalog.discovery.definition(&workspace, &item.id, &item.kind)
    }

    /// They are never kept on disk, since one may be a key.
    pub fn environment_confs(&self, workspace: Option<&str>, item: &str) -> Result<BTreeMap<String, String>> {
        let workspace = self.catalog.workspace(workspace)?.id;
        self.catalog.discovery.environment_confs(&workspace, &self.catalog.item(&workspace, item, "Environment")?.id)
    }

    pub fn default_lakehouse(&self) -> Option<Lakehouse> {
        self.default.read().clone()
    }

    /// With no `lakehouse`, the configured default comes back.
    pub fn set_default(&self, lakehouse: Option<&str>, workspace: Option<&str>) -> Result<Option<Lakehouse>> {
        let configured = self.settings.lakehouses.default.as_deref().or(self.is_local_only().then_some(LOCAL));
        let found = match lakehouse {
            Some(name) => Some(self.lakehouse(name, workspace)?),
            None => configured.map(|name| self.lakehouse_named(name, None)).transpose()?,
        };
        self.default.write().clone_from(&found);
        // Every path in it needs these first.
        if let (Some(mirror), Some(Ok(volume))) = (self.me.upgrade(), found.as_ref().map(Lakehouse::volume)) {
            crate::tasks::spawn(move || drop(mirror.catalog.shortcuts(&volume)));
        }
        Ok(found)
    }

    pub(crate) fn require_default(&self) -> Result<Lakehouse> {
        self.default_lakehouse().ok_or_else(|| {
            ErrorKind::Invalid.because(
                "there is no default lakehouse; name the lakehouse, or set lakehouses.default (LOCAL_SPARK_DEFAULT_LAKEHOUSE)",
            )
        })
    }

    pub(crate) fn default_volume(&self) -> Result<LakePath> {
        self.require_default()?.volume()
    }

    /// A token for a notebook, as far as the write mode allows one.
    pub fn token(&self, audience: &str) -> Result<String> {
        let allowed = &self.settings.runtime.allow_tokens;
        if self.purpose == Purpose::Command && allowed.iter().any(|allowed| allowed == audience) {
            return self.azure.token(&policy::scope_of(audience)?);
        }
        match policy::token_scope(self.write_mode(), allowed, audience)? {
            Some(scope) => self.azure.token(&scope),
            None => Ok(policy::WORTHLESS_TOKEN.into()),
        }
    }

    pub fn secret(&self, vault: &str, name: &str) -> Result<String> {
        self.azure.secret(vault, name)
    }

    /// Forgets what was listed at and below `path`, or everywhere.
    pub fn refresh(&self, path: Option<&LakePath>) -> Result<()> {
        match path {
            Some(path) => {
                self.listings.forget(path);
                self.listings.forget(&self.follow(path)?);
                self.catalog.forget_shortcuts();
            }
            None => {
                self.listings.forget_all();
                self.catalog.forget();
            }
        }
        Ok(())
    }

    /// Messages for the user since the last call.
    pub fn take_notices(&self) -> Vec<String> {
        std::mem::take(&mut *self.notices.lock()).into()
    }

    pub fn notice(&self, text: String) {
        tracing::info!("{text}");
        let mut notices = self.notices.lock();
        if notices.len() == MAX_NOTICES {
            notices.pop_front();
        }
        notices.push_back(text);
    }

    /// `listener` learns of paths that changed as a side effect, such as by a pin or a conflict. It must not block.
    pub fn listen(&self, listener: impl Fn(LakePath) + Send + Sync + 'static) {
        self.listener.get_or_init(|| Box::new(listener));
    }

    pub(crate) fn announce(&self, path: &LakePath) {
        if let Some(listener) = self.listener.get() {
            listener(path.clone());
        }
    }

    /// The local changes that this write mode shows.
    pub(crate) fn layer(&self) -> &Overlay {
        if self.sender.is_some() { &self.journal } else { &self.edits }
    }
}

fn is_local_only(settings: &Settings) -> bool {
    let workspace = &settings.workspace;
    workspace.name.is_none()
        && workspace.id.is_none()
        && workspace.path.is_none()
        && settings.endpoints.host_tokens.is_none()
}

/// The folder that stands in for OneLake, if one does.
fn workspace_folder(settings: &Settings) -> Result<Option<PathBuf>> {
    if !is_local_only(settings) {
        return Ok(settings.workspace.path.clone());
    }
    let root = settings.runtime.state_root.join(LOCAL);
    let lakehouse = settings.lakehouses.default.as_deref().unwrap_or(LOCAL);
    crate::path::check_name(lakehouse)?;
    sandbox::create_private_dir(&root.join(format!("{lakehouse}.Lakehouse")))?;
    Ok(Some(root))
}

/// A setting that names nothing is a mistake to fix, not a missing file.
fn advise(error: crate::Error, advice: &str) -> crate::Error {
    if error.kind == ErrorKind::NotFound { ErrorKind::Invalid.because(format!("{error}; {advice}")) } else { error }
}

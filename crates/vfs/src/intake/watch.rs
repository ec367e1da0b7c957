//! Learns of edits through `notify`, and takes them in once the tree has gone quiet.
//!
//! No answer depends on it: each call of the local API looks at the disk itself. It is what sends an edit to OneLake
//! without being asked.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Weak;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use lsm_mirror::LakePath;
use notify::{Event, RecommendedWatcher, RecursiveMode, Watcher};
use parking_lot::Mutex;

use super::{Depth, Intake, log};

/// Longer than the gaps within one `rm -r` or one save. Only Linux says whether a file is still open, so elsewhere a
/// pause is the only sign that it is finished.
const QUIET: Duration = Duration::from_millis(if cfg!(target_os = "linux") { 250 } else { 2000 });
/// A file that is written without pause holds back the others no longer than this.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
/// How often to look when there is no watcher, or after a failure that may pass.
const POLL: Duration = Duration::from_secs(5);

pub(crate) enum Job {
    /// Something happened at this key.
    Look(String),
    /// The mirror changed here, or anywhere.
    Update(Option<LakePath>),
}

pub(crate) struct Watch {
    jobs: Sender<Job>,
    _watcher: Option<Mutex<RecommendedWatcher>>,
    is_polled: bool,
}

impl Watch {
    /// Watches all of `home`, so that it outlives the removal of the folder `tree` in it.
    pub fn start(home: &Path, tree: &str) -> (Self, Receiver<Job>) {
        let (jobs, queue) = mpsc::channel();
        let (tree, looks) = (home.join(tree), jobs.clone());
        let hear = move |event| keys_of(event, &tree).into_iter().for_each(|key| drop(looks.send(Job::Look(key))));
        let config = notify::Config::default().with_follow_symlinks(false);
        let kinds = notify::EventKindMask::CORE | notify::EventKindMask::ACCESS_CLOSE;
        let watcher = RecommendedWatcher::new(hear, config.with_event_kinds(kinds))
            .and_then(|mut watcher| watcher.watch(home, RecursiveMode::Recursive).map(|()| watcher.into()))
            .inspect_err(|error| tracing::warn!("cannot watch {}, so it is polled: {error}", home.display()));
        (Self { jobs, is_polled: watcher.is_err(), _watcher: watcher.ok() }, queue)
    }

    /// For a presenter that hears of edits itself.
    #[cfg(any(windows, test))]
    pub fn told_through(jobs: Sender<Job>) -> Self {
        Self { jobs, _watcher: None, is_polled: false }
    }

    pub fn update_soon(&self, path: Option<LakePath>) {
        let _ = self.jobs.send(Job::Update(path));
    }
}

/// Where to look. If events were missed, that is everywhere.
fn keys_of(event: notify::Result<Event>, tree: &Path) -> Vec<String> {
    let Some(event) = event.ok().filter(|event| !event.need_rescan()) else { return vec![String::new()] };
    let key = |within: &Path| within.iter().map(|name| name.to_string_lossy()).collect::<Vec<_>>().join("/");
    event.paths.iter().filter_map(|path| path.strip_prefix(tree).ok()).map(key).collect()
}

/// A presenter whose real files follow the mirror.
pub(crate) trait Follower: Send + Sync + 'static {
    fn intake(&self) -> &Intake;

    /// The mirror changed at `path`, or anywhere.
    fn update(&self, path: Option<&LakePath>);
}

/// Does the jobs on a thread of its own, for as long as the follower lives.
pub(crate) fn work(follower: Weak<impl Follower>, jobs: Receiver<Job>) {
    std::thread::spawn(move || {
        let (mut keys, mut since, mut must_poll) = (HashSet::new(), Instant::now(), false);
        loop {
            let job = jobs.recv_timeout(if keys.is_empty() { POLL } else { QUIET });
            let Some(follower) = follower.upgrade() else { return };
            let intake = follower.intake();
            match job {
                Ok(Job::Update(path)) => follower.update(path.as_ref()),
                Ok(Job::Look(key)) if keys.is_empty() => (keys, since) = (HashSet::from([key]), Instant::now()),
                Ok(Job::Look(key)) if since.elapsed() < LONGEST_WAIT => drop(keys.insert(key)),
                Ok(Job::Look(key)) => must_poll = !intake.look(keys.drain().chain([key])),
                Err(RecvTimeoutError::Timeout) => {
                    let everything = (must_poll || intake.watch.is_polled).then(String::new);
                    must_poll = !intake.look(keys.drain().chain(everything));
                }
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    });
}

impl Intake {
    /// Takes in the edits if there is one at any of `keys`. False after a failure that may pass.
    pub fn look(&self, mut keys: impl Iterator<Item = String>) -> bool {
        // Laying out makes events too.
        let mut refusals = self.turn.lock();
        let depth = |key: &str| if key.is_empty() { Depth::All } else { Depth::Entry };
        if !keys.any(|key| self.has_edits(&key, depth(&key)).unwrap_or(true)) {
            return true;
        }
        let failures = self.take_in(&mut refusals, None).unwrap_or_else(|error| vec![(String::new(), error)]);
        failures.iter().for_each(|(_, error)| log(error));
        failures.is_empty()
    }
}

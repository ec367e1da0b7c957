//! Learns of edits through `notify`, and takes them in once the tree has gone quiet.
//!
//! No answer depends on it: each call of the local API looks at the disk itself. It is what sends an edit to OneLake
//! without being asked, and what knows that a file is only half written.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use lsm_mirror::LakePath;
use notify::event::{AccessKind, AccessMode, ModifyKind, RenameMode};
use notify::{Event, EventKind, RecommendedWatcher, RecursiveMode, Watcher};
use parking_lot::{Condvar, Mutex};

use super::{Depth, Intake, log};

/// Only Linux says when a writer closes a file. Elsewhere a pause is the only sign.
const REPORTS_CLOSES: bool = cfg!(target_os = "linux");
/// Longer than the gaps within one `rm -r` or one save.
const QUIET: Duration = Duration::from_millis(if REPORTS_CLOSES { 250 } else { 2000 });
/// A file that is written without pause holds back the others no longer than this.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
/// How often to look when there is no watcher, or after a failure that may pass.
const POLL: Duration = Duration::from_secs(5);
const MARKER: &str = "marker-";

pub(crate) enum Job {
    /// Something happened at this key.
    Look(String),
    /// The mirror changed here, or anywhere.
    Update(Option<LakePath>),
}

#[derive(Default)]
struct Heard {
    /// Written to, and not closed since.
    unclosed: HashSet<String>,
    markers_made: u64,
    last_marker: u64,
}

pub(crate) struct Watch {
    home: PathBuf,
    heard: Arc<(Mutex<Heard>, Condvar)>,
    jobs: Sender<Job>,
    watcher: Option<Mutex<RecommendedWatcher>>,
    is_polled: bool,
}

impl Watch {
    /// Watches all of `home`, so that it outlives the removal of the folder `tree` in it.
    pub fn start(home: &Path, tree: &str) -> (Self, Receiver<Job>) {
        let (heard, (jobs, queue)) = (Arc::<(Mutex<Heard>, Condvar)>::default(), mpsc::channel());
        let listener = Listener { tree: home.join(tree), heard: heard.clone(), jobs: jobs.clone() };
        let config = notify::Config::default().with_follow_symlinks(false);
        let kinds = notify::EventKindMask::CORE | notify::EventKindMask::ACCESS_CLOSE;
        let watcher = RecommendedWatcher::new(move |event| listener.hear(event), config.with_event_kinds(kinds))
            .and_then(|mut watcher| watcher.watch(home, RecursiveMode::Recursive).map(|()| watcher.into()))
            .inspect_err(|error| tracing::warn!("cannot watch {}, so it is polled: {error}", home.display()));
        (Self { home: home.into(), heard, jobs, is_polled: watcher.is_err(), watcher: watcher.ok() }, queue)
    }

    /// For a presenter that hears of edits itself.
    #[cfg(any(windows, test))]
    pub fn told_through(jobs: Sender<Job>) -> Self {
        Self { home: PathBuf::new(), heard: Arc::default(), jobs, watcher: None, is_polled: false }
    }

    pub fn update_soon(&self, path: Option<LakePath>) {
        let _ = self.jobs.send(Job::Update(path));
    }

    pub fn is_being_written(&self, key: &str) -> bool {
        self.heard.0.lock().unclosed.contains(key)
    }

    /// Returns once all that happened before the call has been heard, by making an event and waiting for that.
    pub fn catch_up(&self) {
        if !REPORTS_CLOSES || self.watcher.is_none() {
            return;
        }
        let (heard, arrival) = &*self.heard;
        let mut heard = heard.lock();
        heard.markers_made += 1;
        let (number, marker) = (heard.markers_made, self.home.join(format!("{MARKER}{}", heard.markers_made)));
        if fs::write(&marker, "").and_then(|()| fs::remove_file(&marker)).is_ok() {
            arrival.wait_while_for(&mut heard, |heard| heard.last_marker < number, POLL);
        }
    }
}

struct Listener {
    tree: PathBuf,
    heard: Arc<(Mutex<Heard>, Condvar)>,
    jobs: Sender<Job>,
}

impl Listener {
    fn hear(&self, event: notify::Result<Event>) {
        let mut heard = self.heard.0.lock();
        let Some(event) = event.ok().filter(|event| !event.need_rescan()) else {
            // A close may be among what was missed.
            heard.unclosed.clear();
            let _ = self.jobs.send(Job::Look(String::new()));
            return;
        };
        for path in &event.paths {
            let Ok(within) = path.strip_prefix(&self.tree) else {
                let number = path.file_name().and_then(|name| name.to_str()?.strip_prefix(MARKER)?.parse().ok());
                heard.last_marker = heard.last_marker.max(number.unwrap_or(0));
                self.heard.1.notify_all();
                continue;
            };
            let key = within.iter().map(|name| name.to_string_lossy()).collect::<Vec<_>>().join("/");
            match event.kind {
                EventKind::Modify(ModifyKind::Data(_)) if REPORTS_CLOSES => drop(heard.unclosed.insert(key.clone())),
                EventKind::Access(AccessKind::Close(AccessMode::Write)) => drop(heard.unclosed.remove(&key)),
                EventKind::Remove(_) | EventKind::Modify(ModifyKind::Name(RenameMode::From | RenameMode::To)) => {
                    heard.unclosed.retain(|other| !super::is_within(other, &key));
                }
                _ => {}
            }
            let _ = self.jobs.send(Job::Look(key));
        }
    }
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

//! Learns of edits through `notify`, and takes them in once the tree has gone quiet.
//!
//! No answer about a path depends on it: each call of the local API looks at that path on the disk. It is what sends an
//! edit to OneLake without being asked, and what says where to look in a large tree.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use lsm_mirror::LakePath;
use notify::event::ModifyKind;
use notify::{Event, EventKind, RecommendedWatcher, RecursiveMode, Watcher};
use parking_lot::Mutex;

use super::{Depth, Intake, Noticed};

/// Longer than the gaps within one `rm -r` or one save. Only Linux says whether a file is still open, so elsewhere a
/// pause is the only sign that it is finished.
const QUIET: Duration = Duration::from_millis(if cfg!(target_os = "linux") { 250 } else { 2000 });
/// A file that is written without pause holds back the others no longer than this.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
/// How often to look when there is no watcher, or after a failure that may pass.
const POLL: Duration = Duration::from_secs(5);
/// Notices get lost, as in a folder too new to be watched. So this long after one, the whole tree is looked at.
const RECHECK: Duration = Duration::from_secs(60);
/// After this, walking the tree is the better way to learn what changed.
const PROBE_PATIENCE: Duration = Duration::from_secs(1);
const PROBE: &str = "probe";

pub(crate) enum Job {
    /// Something was noticed.
    Look,
    /// The mirror changed here, or anywhere.
    Update(Option<LakePath>),
}

pub(crate) struct Watch {
    pub(super) noticed: Arc<Noticed>,
    jobs: Sender<Job>,
    source: Source,
}

enum Source {
    /// `probes` gets the files whose events are only asked for, to learn that all earlier ones have come.
    Watcher {
        _watcher: Mutex<RecommendedWatcher>,
        home: PathBuf,
        probes: Mutex<Receiver<PathBuf>>,
    },
    Polling,
    #[cfg(any(windows, test))]
    Presenter,
}

impl Watch {
    /// Watches all of `home`, so that it outlives the removal of the folder `tree` in it.
    pub fn start(home: &Path, tree: &str) -> (Self, Receiver<Job>) {
        let ((jobs, queue), (probed, probes), noticed) = (mpsc::channel(), mpsc::channel(), Arc::<Noticed>::default());
        let hear = {
            let (tree, noticed, jobs) = (home.join(tree), noticed.clone(), jobs.clone());
            move |event: notify::Result<Event>| {
                let Some(event) = event.ok().filter(|event| !event.need_rescan()) else {
                    noticed.add_everything();
                    return drop(jobs.send(Job::Look));
                };
                for path in &event.paths {
                    if let Ok(within) = path.strip_prefix(&tree) {
                        let names: Vec<_> = within.iter().map(|name| name.to_string_lossy()).collect();
                        noticed.add(&names.join("/"), depth_of(event.kind));
                        let _ = jobs.send(Job::Look);
                    } else if path.extension().is_some_and(|extension| extension == PROBE) {
                        let _ = probed.send(path.clone());
                    }
                }
            }
        };
        let config = notify::Config::default().with_follow_symlinks(false);
        let kinds = notify::EventKindMask::CORE | notify::EventKindMask::ACCESS_CLOSE;
        let watcher = RecommendedWatcher::new(hear, config.with_event_kinds(kinds))
            .and_then(|mut watcher| watcher.watch(home, RecursiveMode::Recursive).map(|()| watcher.into()))
            .inspect_err(|error| tracing::warn!("cannot watch {}, so it is polled: {error}", home.display()));
        let source = watcher.map_or(Source::Polling, |_watcher| Source::Watcher {
            _watcher,
            home: home.into(),
            probes: probes.into(),
        });
        (Self { noticed, jobs, source }, queue)
    }

    /// For a presenter that hears of edits itself, before the programs that make them go on.
    #[cfg(any(windows, test))]
    pub fn told_through(noticed: Arc<Noticed>, jobs: Sender<Job>) -> Self {
        Self { noticed, jobs, source: Source::Presenter }
    }

    pub fn update_soon(&self, path: Option<LakePath>) {
        let _ = self.jobs.send(Job::Update(path));
    }

    /// Waits until all that programs have done so far is noticed. False if that cannot be known.
    pub(super) fn catch_up(&self) -> bool {
        match &self.source {
            Source::Watcher { home, probes, .. } => {
                let (probes, probe) = (probes.lock(), home.join(format!("{}.{PROBE}", uuid::Uuid::new_v4())));
                let is_heard = File::create(&probe).is_ok()
                    && std::iter::from_fn(|| probes.recv_timeout(PROBE_PATIENCE).ok())
                        .any(|heard| heard.file_name() == probe.file_name());
                let _ = fs::remove_file(probe);
                is_heard
            }
            Source::Polling => false,
            #[cfg(any(windows, test))]
            Source::Presenter => true,
        }
    }
}

/// Windows reports a folder as modified whenever a name in it changes, and that name has an event of its own.
fn depth_of(event: EventKind) -> Depth {
    match event {
        EventKind::Modify(ModifyKind::Name(_)) => Depth::All,
        EventKind::Modify(_) | EventKind::Access(_) => Depth::Entry,
        _ => Depth::All,
    }
}

/// A presenter whose real files follow the mirror.
pub(crate) trait Follower: AsRef<Intake> + Send + Sync + 'static {
    /// The mirror changed at `path`, or anywhere.
    fn update(&self, path: Option<&LakePath>);

    /// The tree has gone quiet, or has been busy for long.
    fn pause(&self) {}
}

/// Does the jobs on a thread of its own, for as long as the follower lives.
pub(crate) fn work(follower: Weak<impl Follower>, jobs: Receiver<Job>) {
    std::thread::spawn(move || {
        // When the first notice came since the last look, and since the last look at the whole tree.
        let (mut waiting, mut unchecked, mut must_retry) = (None::<Instant>, None::<Instant>, false);
        loop {
            let job = jobs.recv_timeout(if waiting.is_some() { QUIET } else { POLL });
            let Some(follower) = follower.upgrade() else { return };
            let intake: &Intake = (*follower).as_ref();
            let is_due = match job {
                Ok(Job::Update(path)) => {
                    follower.update(path.as_ref());
                    false
                }
                Ok(Job::Look) => {
                    unchecked.get_or_insert_with(Instant::now);
                    waiting.get_or_insert_with(Instant::now).elapsed() >= LONGEST_WAIT
                }
                Err(RecvTimeoutError::Timeout) => {
                    let must_check = unchecked.take_if(|since| since.elapsed() >= RECHECK).is_some()
                        || matches!(intake.watch.source, Source::Polling);
                    // Without the turn, so that nobody waits for the walk.
                    let is_found = must_check && intake.has_edits("", Depth::All).unwrap_or(true);
                    if is_found {
                        intake.watch.noticed.add_everything();
                    }
                    is_found || must_retry || waiting.is_some()
                }
                Err(RecvTimeoutError::Disconnected) => return,
            };
            if is_due {
                (waiting, must_retry) = (None, !intake.look());
                follower.pause();
            }
        }
    });
}

//! Making the kernel forget.
//!
//! Taking back a name needs the lock of its folder, which the kernel holds while it waits for many of our replies.
//! So a thread that serves a call never does that itself.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::OnceLock;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use fuser::{INodeNo, Notifier};

use super::inodes::Stale;

/// How long a call waits for the other thread, which may in turn be waiting for that call.
const PATIENCE: Duration = Duration::from_secs(1);

pub(super) enum Job {
    /// The sender is dropped once it is done.
    Soon(Vec<Stale>, Sender<()>),
    At(Instant, u64),
}

pub(super) struct Forgetter {
    notifier: OnceLock<Notifier>,
    jobs: Sender<Job>,
}

impl Forgetter {
    pub fn new() -> (Self, Receiver<Job>) {
        let (jobs, receiver) = mpsc::channel();
        (Self { notifier: OnceLock::new(), jobs }, receiver)
    }

    pub fn start(&self, notifier: Notifier, jobs: Receiver<Job>) {
        let notifier = self.notifier.get_or_init(|| notifier).clone();
        std::thread::spawn(move || serve(&notifier, &jobs));
    }

    /// While serving a call, only for inodes.
    pub fn now(&self, stale: Vec<Stale>) {
        self.notifier.get().inspect(|notifier| forget(notifier, stale));
    }

    pub fn soon(&self, stale: Vec<Stale>) -> Receiver<()> {
        let (done, receiver) = mpsc::channel();
        let _ = self.jobs.send(Job::Soon(stale, done));
        receiver
    }

    /// As `now`, but safe while serving a call.
    pub fn before_replying(&self, stale: Vec<Stale>) {
        let _ = self.soon(stale).recv_timeout(PATIENCE);
    }

    pub fn at(&self, time: Instant, ino: u64) {
        let _ = self.jobs.send(Job::At(time, ino));
    }
}

fn serve(notifier: &Notifier, jobs: &Receiver<Job>) {
    let mut timers = BinaryHeap::<Reverse<(Instant, u64)>>::new();
    loop {
        while let Some(&Reverse((_, ino))) = timers.peek().filter(|Reverse((due, _))| *due <= Instant::now()) {
            timers.pop();
            forget(notifier, vec![Stale::Inode(ino)]);
        }
        let wait =
            timers.peek().map_or(Duration::MAX, |Reverse((due, _))| due.saturating_duration_since(Instant::now()));
        match jobs.recv_timeout(wait) {
            Ok(Job::Soon(stale, _done)) => forget(notifier, stale),
            Ok(Job::At(due, ino)) => timers.push(Reverse((due, ino))),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}

/// A failure means that the kernel has forgotten it already, or that the mount is gone.
fn forget(notifier: &Notifier, stale: Vec<Stale>) {
    for item in stale {
        let _ = match item {
            Stale::Inode(ino) => notifier.inval_inode(INodeNo(ino), 0, 0),
            // Expiring, which needs Linux 6.2, leaves a working directory inside it intact.
            Stale::Name(parent, name) => match notifier.expire_entry(INodeNo(parent), (*name).as_ref()) {
                Err(error) if error.raw_os_error() == Some(libc::ENOTSUP) => {
                    notifier.inval_entry(INodeNo(parent), (*name).as_ref())
                }
                other => other,
            },
        };
    }
}

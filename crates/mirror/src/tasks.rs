//! Concurrency for a blocking library.
//!
//! The mirror's calls block, as the file calls that they serve do. Only sockets are driven asynchronously.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, OnceLock};

use tokio::runtime::Runtime;

use crate::Result;

/// How many requests may be in flight. Enough to fill a fast link with small files, and far below throttling.
pub const MAX_REQUESTS: usize = 64;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    // The workers only move bytes between sockets and callers, and two do that at gigabytes a second.
    let built = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
    built.expect("the system can start threads")
});

pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    RUNTIME.block_on(future)
}

pub(crate) fn spawn(task: impl FnOnce() + Send + 'static) {
    RUNTIME.spawn_blocking(task);
}

/// Maps `items` on up to `width` threads, and keeps their order.
pub fn parallel_map<'a, T: Sync, R: Send>(items: &'a [T], width: usize, work: impl Fn(&'a T) -> R + Sync) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let done = parking_lot::Mutex::new(Vec::with_capacity(items.len()));
    let worker = || {
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(item) = items.get(index) else { break };
            let result = work(item);
            done.lock().push((index, result));
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..width.min(items.len()) {
            scope.spawn(worker);
        }
        worker();
    });
    let mut done = done.into_inner();
    done.sort_unstable_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, result)| result).collect()
}

/// As [`parallel_map`], but no item is begun after one has failed.
pub fn try_map<'a, T: Sync, R: Send>(
    items: &'a [T],
    width: usize,
    work: impl Fn(&'a T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let failure = OnceLock::new();
    let attempt = |item| work(item).map_err(|error| drop(failure.set(error))).ok();
    let done = parallel_map(items, width, |item| failure.get().is_none().then(|| attempt(item)).flatten());
    failure.into_inner().map_or_else(|| Ok(done.into_iter().flatten().collect()), Err)
}

/// The right to run one guess. There are too few for guesses to delay what callers wait for.
pub(crate) struct Speculation(
    #[expect(dead_code, reason = "held for its release")] tokio::sync::SemaphorePermit<'static>,
);

impl Speculation {
    pub fn reserve() -> Option<Self> {
        static ROOM: tokio::sync::Semaphore = tokio::sync::Semaphore::const_new(MAX_REQUESTS - 8);
        ROOM.try_acquire().ok().map(Self)
    }

    pub fn run(self, task: impl FnOnce() + Send + 'static) {
        spawn(move || {
            task();
            drop(self);
        });
    }
}

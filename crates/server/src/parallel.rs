//! Many small requests to the daemon at once, since each is mostly a wait for OneLake.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

/// Whatever is configured: more threads only queue inside the daemon.
const MOST_WORKERS: usize = 256;

/// Results come in the order of `items`.
pub fn map<T: Sync, R: Send>(items: &[T], workers: usize, work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let take = || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|&index| index < items.len());
    let worker = || std::iter::from_fn(take).map(|index| (index, work(&items[index]))).collect::<Vec<_>>();
    let mut done: Vec<_> = thread::scope(|scope| {
        let threads: Vec<_> =
            (0..workers.clamp(1, MOST_WORKERS).min(items.len())).map(|_| scope.spawn(worker)).collect();
        threads.into_iter().flat_map(|t| t.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    });
    done.sort_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, result)| result).collect()
}

//! Keeps a program's run of calls on the same few threads.
//!
//! The kernel gives each call to the thread that has waited longest, which of many is always one with cold caches.
//! So a thread that is not needed rests here, and is called back when no other is left to take a call.

use std::time::Duration;

use parking_lot::{Condvar, Mutex};

/// A resting thread cannot notice an unmount.
const REST: Duration = Duration::from_millis(100);
/// One to take the next call, and one for a call that comes meanwhile.
const ENOUGH: usize = 2;

pub(super) struct Crew {
    /// The threads that wait for the kernel, or are on their way there.
    listening: Mutex<usize>,
    needed: Condvar,
}

/// The time for which a thread serves one call. It must outlast the reply, since the thread may rest at its end.
pub(super) struct Shift<'a>(&'a Crew);

impl Crew {
    pub fn of(threads: usize) -> Self {
        Self { listening: threads.into(), needed: Condvar::new() }
    }

    pub fn begin(&self) -> Shift<'_> {
        let mut listening = self.listening.lock();
        *listening -= 1;
        if *listening == 0 && self.needed.notify_one() {
            *listening += 1;
        }
        Shift(self)
    }
}

impl Drop for Shift<'_> {
    fn drop(&mut self) {
        let mut listening = self.0.listening.lock();
        // Whoever wakes a thread has counted it.
        if *listening < ENOUGH || self.0.needed.wait_for(&mut listening, REST).timed_out() {
            *listening += 1;
        }
    }
}

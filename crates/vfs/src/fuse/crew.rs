//! Keeps a program's run of calls on one thread.
//!
//! The kernel gives each call to the thread that has waited longest, which of many is always one with cold caches.
//! So a thread that is not needed rests here. Waking one costs as much as a quick call, so while calls come one at a
//! time none is woken: one thread stands by instead, and steps in if it finds nobody left to take a call.

use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

/// A resting thread cannot notice an unmount.
const REST: Duration = Duration::from_millis(100);
/// The longest that a slow call holds up the next.
const WATCH: Duration = Duration::from_millis(1);

pub(super) struct Crew {
    state: Mutex<State>,
    needed: Condvar,
}

struct State {
    /// The threads that wait for the kernel, or are on their way there.
    listening: usize,
    serving: usize,
    has_standby: bool,
}

/// The time for which a thread serves one call. It must outlast the reply, since the thread may rest at its end.
pub(super) struct Shift<'a>(&'a Crew);

impl Crew {
    pub fn of(threads: usize) -> Self {
        Self { state: State { listening: threads, serving: 0, has_standby: false }.into(), needed: Condvar::new() }
    }

    pub fn begin(&self) -> Shift<'_> {
        self.begin_expecting(false)
    }

    /// `others` if more calls are likely to come before this one ends.
    pub fn begin_expecting(&self, others: bool) -> Shift<'_> {
        let mut state = self.state.lock();
        (state.listening, state.serving) = (state.listening - 1, state.serving + 1);
        if state.listening == 0 && (others || state.serving > 1 || !state.has_standby) && self.needed.notify_one() {
            state.listening += 1;
        }
        Shift(self)
    }

    /// Whether another thread woke this one, and so has counted it.
    fn rest(&self, state: &mut MutexGuard<State>) -> bool {
        if std::mem::replace(&mut state.has_standby, true) {
            return !self.needed.wait_for(state, REST).timed_out();
        }
        let (end, mut was_woken) = (Instant::now() + REST, false);
        while !was_woken && state.listening > 0 && Instant::now() < end {
            was_woken = !self.needed.wait_for(state, WATCH).timed_out();
        }
        state.has_standby = false;
        was_woken
    }
}

impl Drop for Shift<'_> {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.serving -= 1;
        if state.listening == 0 || !self.0.rest(&mut state) {
            state.listening += 1;
        }
    }
}

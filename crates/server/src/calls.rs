//! Calls in flight: their turn at the kernel, their cancellation, and their results once nobody waits for them.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use lsm_mirror::report::Traffic;
use parking_lot::{Condvar, Mutex};

use crate::outcome::{Error, Kind, Outcome, Result};

/// More than a client leaves uncollected, and a few megabytes at most.
const RESULTS_KEPT: usize = 20;

#[derive(Debug)]
pub struct Call {
    pub id: u64,
    pub name: &'static str,
    /// Whether a person has agreed to it.
    pub approved: bool,
    pub began: Instant,
    /// Whether it takes a turn at the kernel.
    pub queued: bool,
    /// The daemon's counters when its turn came.
    pub traffic_before: OnceLock<Traffic>,
    stop: OnceLock<Error>,
    outcome: OnceLock<Outcome>,
}

impl Call {
    /// Why it should stop, once someone has asked for that.
    pub fn stop_reason(&self) -> Option<&Error> {
        self.stop.get()
    }

    pub fn check(&self) -> Result<()> {
        self.stop.get().cloned().map_or(Ok(()), Err)
    }

    pub fn outcome(&self) -> Option<&Outcome> {
        self.outcome.get()
    }
}

#[derive(Default)]
pub struct Calls {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    last_id: u64,
    /// Unfinished calls in order of arrival.
    active: Vec<Arc<Call>>,
    /// Calls whose caller gave up waiting, oldest first.
    left: VecDeque<Arc<Call>>,
}

impl State {
    fn at_kernel(&self) -> Option<&Arc<Call>> {
        self.active.iter().find(|call| call.queued)
    }
}

impl Calls {
    /// The order of these calls is the order in which cells run.
    pub fn begin(&self, name: &'static str, queued: bool, approved: bool) -> Arc<Call> {
        let mut state = self.state.lock();
        state.last_id += 1;
        let call = Arc::new(Call {
            id: state.last_id,
            name,
            approved,
            began: Instant::now(),
            queued,
            traffic_before: OnceLock::new(),
            stop: OnceLock::new(),
            outcome: OnceLock::new(),
        });
        state.active.push(call.clone());
        call
    }

    pub fn wait_turn(&self, call: &Call) -> Result<()> {
        let behind = |state: &mut State| state.at_kernel().is_some_and(|first| first.id != call.id);
        self.changed.wait_while(&mut self.state.lock(), |state| call.queued && behind(state) && call.check().is_ok());
        call.check()
    }

    pub fn finish(&self, call: &Call, outcome: Outcome) {
        let mut state = self.state.lock();
        call.outcome.get_or_init(|| outcome);
        state.active.retain(|other| other.id != call.id);
        self.changed.notify_all();
    }

    /// Waits for the result, but no longer than `patience`.
    pub fn wait<'a>(&self, call: &'a Call, patience: Duration) -> Option<&'a Outcome> {
        self.changed.wait_while_for(&mut self.state.lock(), |_| call.outcome().is_none(), patience);
        call.outcome()
    }

    pub fn stop(&self, call: &Call, reason: Error) {
        let _state = self.state.lock();
        call.stop.get_or_init(|| reason);
        self.changed.notify_all();
    }

    pub fn interrupt(&self, call: &Call) {
        self.stop(call, Error::new(Kind::Interrupted, "interrupted"));
    }

    pub fn time_out(&self, call: &Call, limit: Duration) {
        self.stop(call, Error::new(Kind::TimedOut, format!("stopped at the time limit of {} s", limit.as_secs_f64())));
    }

    pub fn active(&self) -> Vec<Arc<Call>> {
        self.state.lock().active.clone()
    }

    /// The call whose turn it is at the kernel.
    pub fn at_kernel(&self) -> Option<Arc<Call>> {
        self.state.lock().at_kernel().cloned()
    }

    /// Keeps the call's result for `get_result`.
    pub fn leave(&self, call: Arc<Call>) {
        let mut state = self.state.lock();
        if state.left.len() == RESULTS_KEPT {
            state.left.pop_front();
        }
        state.left.push_back(call);
    }

    /// The left call with this id, else the latest one.
    pub fn left(&self, id: Option<u64>) -> Option<Arc<Call>> {
        self.state.lock().left.iter().rfind(|call| id.is_none_or(|id| id == call.id)).cloned()
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn turns_follow_arrival_whichever_thread_runs_first() {
        let (calls, order) = (Calls::default(), Mutex::new(Vec::new()));
        let queued: Vec<_> = (0..8).map(|_| calls.begin("run_code", true, false)).collect();
        thread::scope(|scope| {
            for call in queued.iter().rev() {
                scope.spawn(|| {
                    calls.wait_turn(call).unwrap();
                    order.lock().push(call.id);
                    calls.finish(call, Outcome::default());
                });
            }
        });
        assert_eq!(order.into_inner(), [1, 2, 3, 4, 5, 6, 7, 8]);
    }

    #[test]
    fn a_waiting_call_can_be_stopped_and_others_need_no_turn() {
        let calls = Calls::default();
        let (running, waiting) = (calls.begin("run_code", true, false), calls.begin("run_sql", true, false));
        calls.wait_turn(&calls.begin("list_tables", false, false)).unwrap();
        calls.interrupt(&waiting);
        assert_eq!(calls.wait_turn(&waiting).unwrap_err().kind, Kind::Interrupted);
        assert!(running.check().is_ok());
    }
}

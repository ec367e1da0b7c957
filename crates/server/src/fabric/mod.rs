//! Work on Fabric itself, done through the daemon: a Livy session in the kernel's place, and notebook jobs.

mod cells;
pub mod job;
mod livy;
mod notebook;

use std::thread;
use std::time::{Duration, Instant};

pub use self::livy::Livy;
use lsm_mirror::compute::{Order, Start};
use lsm_vfs::api::Request;
use serde::de::DeserializeOwned;

use crate::calls::Call;
use crate::outcome::{Error, Kind, Result};
use crate::session::{Mirror, Session};

const HEARTBEAT: Duration = Duration::from_millis(50);
/// Fabric counts requests by the minute, so a few waits of its choosing are enough unless something else is wrong.
const LONGEST_THROTTLING: Duration = Duration::from_secs(300);
/// Running work is not given up on for a shorter loss of the network.
const LONGEST_OUTAGE: Duration = Duration::from_secs(300);

pub fn order<T: DeserializeOwned>(mirror: &Mirror, order: Order) -> Result<T> {
    mirror.call(Request::Fabric(order))
}

/// Gives an order that starts work. It is given again only when Fabric says that it turned it away.
fn start<T: DeserializeOwned>(session: &Session, call: &Call, mirror: &Mirror, what: &Order) -> Result<T> {
    let began = Instant::now();
    loop {
        call.check()?;
        let wait = match order(mirror, what.clone())? {
            Start::Started(started) => return Ok(started),
            Start::Throttled(seconds) => Duration::from_secs(seconds.max(1)),
        };
        if began.elapsed().saturating_add(wait) > LONGEST_THROTTLING {
            let seconds = wait.as_secs();
            return Err(Error::unavailable(format!("Fabric is throttling, and started nothing; try in {seconds} s")));
        }
        session.notify(format!("Fabric is throttling, and asked for a wait of {} s", wait.as_secs()));
        Follower::new(session, call, None, wait).sleep(wait);
    }
}

/// The pace of looking at running work, and its time limit.
struct Follower<'a> {
    session: &'a Session,
    call: &'a Call,
    limit: Option<Duration>,
    /// When the limit began to count.
    counts_from: Instant,
    began: Instant,
    last_answer: Instant,
    slowest: Duration,
    /// When the call was first seen to be stopped.
    stopped: Option<Instant>,
}

impl<'a> Follower<'a> {
    fn new(session: &'a Session, call: &'a Call, limit: Option<Duration>, slowest: Duration) -> Self {
        let began = Instant::now();
        Self { session, call, limit, counts_from: began, began, last_answer: began, slowest, stopped: None }
    }

    /// A quarter of the time so far, so that short work is seen to end at once and long work costs few requests.
    fn pause(&mut self) -> bool {
        self.sleep((self.stopped.unwrap_or(self.began).elapsed() / 4).clamp(2 * HEARTBEAT, self.slowest))
    }

    /// Returns early, and true, the one time that it finds the call stopped.
    fn sleep(&mut self, time: Duration) -> bool {
        let began = Instant::now();
        loop {
            if let Some(limit) = self.limit.filter(|&limit| self.counts_from.elapsed() > limit) {
                self.session.calls.time_out(self.call, limit);
            }
            if self.stopped.is_none() && self.call.check().is_err() {
                self.stopped = Some(Instant::now());
                return true;
            }
            if began.elapsed() >= time {
                return false;
            }
            thread::sleep(HEARTBEAT);
        }
    }

    /// `None` during an outage that may yet pass.
    fn look<T: DeserializeOwned>(&mut self, mirror: &Mirror, what: Order) -> Result<Option<T>> {
        match order(mirror, what) {
            Ok(seen) => {
                self.last_answer = Instant::now();
                Ok(Some(seen))
            }
            Err(error) => {
                let may_pass = error.kind == Kind::Unavailable && self.last_answer.elapsed() < LONGEST_OUTAGE;
                if may_pass && self.stopped.is_none() && mirror.info().is_ok() { Ok(None) } else { Err(error) }
            }
        }
    }
}

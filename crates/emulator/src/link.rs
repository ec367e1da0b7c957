//! Bandwidth limits. Each is a clock that says when the bytes so far will have passed, so waiting costs no CPU.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use crate::Link;

/// Tokio's timers fire on whole milliseconds, so a shorter wait is carried over to the next chunk.
const TIMER_STEP: Duration = Duration::from_millis(1);
/// How much a clock may catch up after a late timer. Without it, every late wake-up would cost bandwidth.
const CATCH_UP: Duration = Duration::from_millis(4);

pub struct Clock(Mutex<Instant>);

impl Default for Clock {
    fn default() -> Self {
        Self(Mutex::new(Instant::now()))
    }
}

impl Clock {
    fn book(&self, bytes: usize, bytes_per_s: u64, now: Instant) -> Instant {
        if bytes_per_s == 0 {
            return now;
        }
        let mut free_at = self.0.lock();
        *free_at = free_at.max(now - CATCH_UP) + Duration::from_secs_f64(bytes as f64 / bytes_per_s as f64);
        *free_at
    }
}

/// Paces one body. HTTP/1.1 carries one at a time, so this is also its connection's limit.
pub struct Pacer {
    link: Link,
    own: Clock,
    shared: Arc<Clock>,
}

impl Pacer {
    pub fn new(link: Link, shared: Arc<Clock>) -> Self {
        Self { link, own: Clock::default(), shared }
    }

    pub async fn pass(&self, bytes: usize) {
        let now = Instant::now();
        let own = self.own.book(bytes, self.link.connection_bytes_per_s, now);
        let due = own.max(self.shared.book(bytes, self.link.total_bytes_per_s, now));
        if due > now + TIMER_STEP {
            sleep_until(due).await;
        }
    }
}

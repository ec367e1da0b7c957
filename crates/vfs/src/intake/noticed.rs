//! Where programs have done something since edits were last taken in, so that a large tree need not be walked.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Depth;

/// A change that was announced and never confirmed has failed by then.
const LONGEST_CHANGE: Duration = Duration::from_secs(60);

/// Keys, each with how far below it to look.
pub(super) type Places = BTreeMap<String, Depth>;

#[derive(Default)]
pub(crate) struct Noticed {
    places: Mutex<Places>,
    announced: Mutex<HashMap<String, Instant>>,
}

impl Noticed {
    pub fn add(&self, key: &str, depth: Depth) {
        self.places.lock().entry(key.to_owned()).and_modify(|known| *known = depth.max(*known)).or_insert(depth);
    }

    pub fn add_everything(&self) {
        self.add("", Depth::All);
    }

    /// A change is about to be made. Its place is looked at each time, until it is [confirmed](Self::confirm).
    #[cfg(any(windows, test))]
    pub fn announce(&self, key: &str) {
        self.announced.lock().insert(key.to_owned(), Instant::now());
    }

    #[cfg(any(windows, test))]
    pub fn confirm(&self, key: &str) {
        self.add(key, Depth::All);
        self.announced.lock().remove(key);
    }

    pub(super) fn take(&self) -> Places {
        // Held throughout, so that a key which is being confirmed is in one of the two.
        let mut announced = self.announced.lock();
        let mut places = std::mem::take(&mut *self.places.lock());
        places.extend(announced.keys().map(|key| (key.clone(), Depth::All)));
        announced.retain(|_, since| since.elapsed() < LONGEST_CHANGE);
        places
    }

    pub(super) fn put_back(&self, places: &Places) {
        places.iter().for_each(|(key, depth)| self.add(key, *depth));
    }
}

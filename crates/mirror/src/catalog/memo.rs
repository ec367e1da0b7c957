//! Remembering what discovery answered: in memory for a while, and on disk for working offline.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::cache::disk::{Disk, Key};
use crate::{ErrorKind, Result};

type Cell<T> = Arc<Mutex<Option<(Instant, Arc<T>)>>>;

pub(super) struct Memo<T> {
    /// Tells its records on disk from those of other memos, endpoints and tenants.
    scope: String,
    disk: Option<Arc<Disk>>,
    cells: Mutex<HashMap<String, Cell<T>>>,
}

impl<T: Serialize + DeserializeOwned> Memo<T> {
    pub fn new(scope: String, disk: Option<Arc<Disk>>) -> Self {
        Self { scope, disk, cells: Mutex::default() }
    }

    pub fn get(&self, key: &str, max_age: Duration, ask: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        let cell = self.cell(key);
        let mut cell = cell.lock();
        if let Some((_, value)) = cell.as_ref().filter(|(at, _)| at.elapsed() <= max_age) {
            return Ok(value.clone());
        }
        let record = || Key::of(&[&self.scope, key]);
        let value = match (ask(), &self.disk) {
            (Err(error), Some(disk)) if error.kind == ErrorKind::Offline => disk.read_json(record()).ok_or(error)?,
            (answer, disk) => answer.inspect(|value| disk.iter().for_each(|disk| disk.write_json(record(), value)))?,
        };
        Ok(cell.insert((Instant::now(), Arc::new(value))).1.clone())
    }

    /// As `get`, but while the service fails an older answer serves for another `max_age`.
    pub fn get_or_keep(&self, key: &str, max_age: Duration, ask: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        self.get(key, max_age, ask).or_else(|error| {
            let cell = self.cell(key);
            let mut cell = cell.lock();
            let (at, value) = cell.as_mut().ok_or(error)?;
            *at = Instant::now();
            Ok(value.clone())
        })
    }

    pub fn clear(&self) {
        self.cells.lock().clear();
    }

    fn cell(&self, key: &str) -> Cell<T> {
        let mut cells = self.cells.lock();
        cells.get(key).cloned().unwrap_or_else(|| cells.entry(key.to_owned()).or_default().clone())
    }
}
